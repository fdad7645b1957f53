//! Markdown tables that also line up in a terminal, and the numbers in them.

use std::fmt;

use indicatif::HumanCount;

/// The first column is text; the others are aligned to the right.
pub struct Table {
    lines: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item: Into<String>>) -> Self {
        let mut table = Self { lines: Vec::new() };
        table.push(headings);
        table
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item: Into<String>>) {
        self.lines.push(cells.into_iter().map(Into::into).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        let width = |column: usize| {
            self.lines
                .iter()
                .map(|line| line[column].chars().count())
                .fold(2, usize::max)
        };
        let widths = Vec::from_iter((0..self.lines[0].len()).map(width));
        for (number, line) in self.lines.iter().enumerate() {
            write!(output, "| {:1$} |", line[0], widths[0])?;
            for (cell, width) in line.iter().zip(&widths).skip(1) {
                write!(output, " {cell:>width$} |")?;
            }
            if number == 0 {
                write!(output, "\n| {} |", "-".repeat(widths[0]))?;
                widths[1..]
                    .iter()
                    .try_for_each(|width| write!(output, " {:->width$} |", ":"))?;
            }
            writeln!(output)?;
        }
        Ok(())
    }
}

/// Three significant digits, which is more than a benchmark can promise; a dash for no value.
pub fn format_number(value: impl Into<Option<f64>>) -> String {
    match value.into().filter(|value| value.is_finite()) {
        None => "-".into(),
        Some(0.0) => "0".into(),
        Some(value) => match value.abs().log10().floor() as i32 - 2 {
            exponent @ ..0 => format!("{value:.*}", exponent.unsigned_abs().min(3) as usize),
            exponent => {
                let step = 10_f64.powi(exponent);
                let sign = if value < 0.0 { "-" } else { "" };
                format!(
                    "{sign}{}",
                    HumanCount(((value.abs() / step).round() * step) as u64)
                )
            }
        },
    }
}

pub fn format_ratio(value: impl Into<Option<f64>>) -> String {
    value
        .into()
        .map_or("-".into(), |value| format!("{value:.2}x"))
}

pub fn format_verdict(met: impl Into<Option<bool>>) -> String {
    met.into()
        .map_or("-", |met| if met { "met" } else { "MISSED" })
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_significant_digits() {
        let shown = [1_234_567.0, 123.4, 12.34, 0.1234, 0.0, -4567.0, f64::NAN].map(format_number);
        assert_eq!(
            shown,
            ["1,230,000", "123", "12.3", "0.123", "0", "-4,570", "-"]
        );
    }

    #[test]
    fn a_table_is_markdown_with_its_columns_lined_up() {
        let mut table = Table::new(["Load", "µs"]);
        table.push(["a", "1,000"]);
        let expected = "| Load |    µs |\n| ---- | ----: |\n| a    | 1,000 |\n";
        assert_eq!(table.to_string(), expected);
    }
}
