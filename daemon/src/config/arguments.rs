//! Accepts the command lines that people write for `redis-server`.

use std::ffi::OsString;

use anyhow::{Result, bail};

use super::redis::{self, REDIS_CONF_ADVICE};

/// Checks and removes Redis's own flags, and joins the addresses that follow `--bind` into one value.
/// The arguments of a subcommand are returned unchanged.
pub fn normalize_arguments(arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    match arguments.get(1).and_then(|first| first.to_str()) {
        Some(first) if first.starts_with("--") => {}
        Some(path) if path.ends_with(".conf") => bail!("cannot use {path:?}: {REDIS_CONF_ADVICE}"),
        Some(path) if path.ends_with(".toml") => {
            bail!("a file of settings is passed as --config {path:?}")
        }
        _ => return Ok(arguments),
    }
    let mut normalized = Vec::new();
    let mut remaining = arguments.into_iter().peekable();
    while let Some(argument) = remaining.next() {
        let flag = argument
            .to_str()
            .and_then(|text| text.strip_prefix("--"))
            .unwrap_or_default();
        let (name, inline_value) = flag
            .split_once('=')
            .map_or((flag, None), |(name, value)| (name, Some(value)));
        let mut take_values = || {
            let mut values = Vec::from_iter(inline_value.map(String::from));
            while let Some(value) = remaining.next_if(|next| !is_flag(next)) {
                values.push(value.to_string_lossy().into_owned());
            }
            values.join(" ")
        };
        if let Some(setting) = redis::find_setting(name) {
            setting.check_value(name, &take_values())?;
        } else if matches!(name, "bind" | "metrics-bind") {
            normalized.push(format!("--{name}={}", take_values()).into());
        } else {
            normalized.push(argument);
        }
    }
    Ok(normalized)
}

/// A single hyphen does not make a flag: `-::1` is an optional address.
fn is_flag(argument: &OsString) -> bool {
    argument.as_encoded_bytes().starts_with(b"--") || argument == "-h" || argument == "-V"
}

#[cfg(test)]
mod tests {
    use crate::config::Settings;

    #[test]
    fn redis_flags_that_describe_penstock_are_accepted() {
        let flags = [
            "--appendonly",
            "YES",
            "--save",
            "",
            "--bind",
            "127.0.0.2",
            "-::1",
            "--daemonize=no",
            "--port=7",
        ];
        let settings = Settings::from_flags(flags).unwrap();
        assert_eq!(settings.bind.to_string(), "127.0.0.2 -::1");
        assert_eq!(settings.port, 7);
    }

    #[test]
    fn other_redis_flags_are_refused_with_advice_and_without_their_value() {
        for (flags, expected) in [
            (&["--appendonly", "no"][..], "--appendfsync"),
            (&["--port", "1", "--save", "60", "1"], "penstock backup"),
            (&["--maxmemory=2gb"], "XRETAIN"),
            (&["--loglevel", "warning"], "--log-level"),
            (&["--masterauth", "hunter2"], "no replication"),
            (
                &["/etc/redis/redis.conf", "--port", "1"],
                "does not read a redis.conf",
            ),
            (&["penstock.toml"], "--config"),
        ] {
            let error = Settings::from_flags(flags).err().unwrap().to_string();
            assert!(
                error.contains(expected) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
