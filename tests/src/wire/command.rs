//! A request: a list of binary arguments.

use std::fmt;
use std::str::FromStr;

use super::quoting;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub arguments: Vec<Vec<u8>>,
}

impl Command {
    /// Appends one argument as it is, with no splitting or unquoting.
    pub fn arg(mut self, argument: impl Into<Vec<u8>>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Argument `index` in upper case, or an empty string past the end.
    pub fn keyword(&self, index: usize) -> String {
        let argument = self.arguments.get(index).map_or(&[][..], Vec::as_slice);
        String::from_utf8_lossy(argument).to_uppercase()
    }

    /// The indexes of `keyword` (given in upper case), in any letter case.
    pub fn positions<'a>(&'a self, keyword: &'a str) -> impl Iterator<Item = usize> + 'a {
        (0..self.arguments.len()).filter(move |&index| self.keyword(index) == keyword)
    }

    pub fn has(&self, keyword: &str) -> bool {
        self.positions(keyword).next().is_some()
    }

    /// The request as an array of bulk strings.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        penstock_resp::encode::write_request(&mut bytes, &self.arguments);
        bytes
    }
}

impl FromStr for Command {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let mut arguments = Vec::new();
        let mut rest = line.trim();
        while !rest.is_empty() {
            arguments.push(quoting::parse_argument(&mut rest, "")?);
            rest = rest.trim_start();
        }
        Ok(Self { arguments })
    }
}

/// For commands written in a test, where a bad quote is a bug in that test.
impl From<&str> for Command {
    fn from(line: &str) -> Self {
        line.parse()
            .unwrap_or_else(|error| panic!("{line}: {error}"))
    }
}

impl From<String> for Command {
    fn from(line: String) -> Self {
        line.as_str().into()
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, bytes) in self.arguments.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { " " })?;
            quoting::write_argument(f, bytes, |text| text != "->")?;
        }
        Ok(())
    }
}
