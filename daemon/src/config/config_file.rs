//! The TOML file of settings. No error quotes a line of it, since that may hold the password.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, Command, ValueHint};
use toml::Value;

use super::password::is_invisible;
use super::read_text_file;
use super::redis::{self, REDIS_CONF_ADVICE};

/// Returns the ID in `command` of each setting in the file, with its validated value as a flag would give it.
pub(super) fn read_values(path: &Path, command: &Command) -> Result<Vec<(String, String)>> {
    // Invalid bytes become U+FFFD, which does no harm in a comment.
    let text = read_text_file(path).context("cannot read the file given by --config")?;
    let table: toml::Table = text
        .parse()
        .map_err(|error| explain_syntax_error(&text, &error, command))?;
    let mut values = Vec::new();
    for (key, value) in table {
        if let Some(setting) = find_setting(command, &key) {
            let value = convert_value(setting, &key, value)?;
            check_value(setting, &value).with_context(|| format!("{key} is invalid"))?;
            values.push((setting.get_id().to_string(), value));
        } else if let Some(setting) = redis::find_setting(&key.replace('_', "-")) {
            setting.check_value(
                &key,
                &value
                    .as_str()
                    .map_or_else(|| value.to_string(), String::from),
            )?;
        } else {
            bail!("there is no setting {key:?}; `penstock --help` lists them");
        }
    }
    Ok(values)
}

fn find_setting<'a>(command: &'a Command, key: &str) -> Option<&'a Arg> {
    let id = key.replace('-', "_");
    command
        .get_arguments()
        .find(|setting| setting.get_id() == &id && id != "config")
}

fn explain_syntax_error(text: &str, error: &toml::de::Error, command: &Command) -> anyhow::Error {
    let offset = error.span().map_or(0, |span| span.start);
    let line_index = text
        .bytes()
        .take(offset)
        .filter(|&byte| byte == b'\n')
        .count();
    let line = text.lines().nth(line_index).unwrap_or_default();
    let is_redis_directive =
        line.trim_start()
            .split_once([' ', '\t'])
            .is_some_and(|(name, value)| {
                let is_setting =
                    find_setting(command, name).is_some() || redis::find_setting(name).is_some();
                is_setting && !value.trim_start().starts_with('=')
            });
    let line_number = line_index + 1;
    if is_redis_directive {
        return anyhow!("line {line_number} has no `=`: {REDIS_CONF_ADVICE}");
    }
    let hint = match line {
        _ if line.contains('\u{a0}') => "; the line has a no-break space",
        _ if line.contains(['“', '”', '‘', '’']) => "; the line has typographic quotes",
        _ if line.starts_with("```") => "; the line is a Markdown code fence",
        _ => "",
    };
    anyhow!("line {line_number}: {}{hint}", error.message())
}

fn convert_value(setting: &Arg, key: &str, value: Value) -> Result<String> {
    let is_password = setting.get_id() == "requirepass";
    let text = match value {
        Value::String(text) => text,
        // TOML reads 1_000 and 0x3e8 as 1000, and drops what follows a #.
        other if is_password || setting.get_value_hint() == ValueHint::AnyPath => {
            bail!(
                "{key} is a TOML {}, which may differ from what was typed; put it in quotes",
                other.type_str()
            )
        }
        Value::Integer(number) => number.to_string(),
        Value::Boolean(flag) => flag.to_string(),
        Value::Array(items) if key.ends_with("bind") => {
            let addresses: Option<Vec<_>> = items.iter().map(Value::as_str).collect();
            addresses
                .with_context(|| format!("{key} takes an array of strings"))?
                .join(" ")
        }
        other => bail!(
            "{key} takes a string or an integer, not a TOML {}",
            other.type_str()
        ),
    };
    ensure!(
        !text.contains(char::REPLACEMENT_CHARACTER),
        "{key} is not UTF-8; save the file as UTF-8"
    );
    if is_password && let Some(character) = text.chars().find(|&it| is_invisible(it)) {
        let code = u32::from(character);
        bail!(
            "{key} has the invisible character U+{code:04X}; remove it, or use single quotes to keep a backslash"
        );
    }
    Ok(text)
}

fn check_value(setting: &Arg, value: &str) -> Result<()> {
    let flag = format!("--{}={value}", setting.get_long().unwrap_or_default());
    let command = Command::new("penstock")
        .disable_help_flag(true)
        .arg(setting.clone());
    match command.try_get_matches_from(["penstock", &flag]) {
        Ok(_) => Ok(()),
        Err(error) => bail!(
            "{}",
            error.to_string().trim_start_matches("error: ").trim_end()
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{AppendFsync, Settings, Size};

    fn load_settings(file: impl AsRef<[u8]>, flags: &[&str]) -> Result<Settings, String> {
        let path = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&path, file).unwrap();
        let config = ["--config", path.path().to_str().unwrap()];
        Settings::from_flags(config.iter().chain(flags)).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_flag_overrides_the_file_which_overrides_the_default() {
        let settings = load_settings("port = 1\nappendfsync = 'no'", &["--port", "2"]).unwrap();
        assert_eq!((settings.port, settings.appendfsync), (2, AppendFsync::No));
    }

    #[test]
    fn a_file_saved_with_a_byte_order_mark_and_crlf_reads_the_same() {
        let file = "\u{feff}max-request-size = \"1 MiB\"\r\nmax_multi_size = 4096\r\n";
        let limits = load_settings(file, &[]).unwrap().limits;
        assert_eq!(limits.max_request_size, Size(1 << 20));
        assert_eq!(limits.max_multi_size, Size(4096));
    }

    #[test]
    fn utf_16_and_a_latin_1_comment_are_read_but_a_latin_1_value_is_refused() {
        let utf_16: Vec<_> = "\u{feff}dir = 'köln'\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        assert_eq!(load_settings(utf_16, &[]).unwrap().dir, Path::new("köln"));
        assert_eq!(load_settings(b"# k\xf6ln\nport = 7", &[]).unwrap().port, 7);
        assert!(
            load_settings(b"dir = 'k\xf6ln'", &[])
                .err()
                .unwrap()
                .contains("dir is not UTF-8")
        );
    }

    #[test]
    fn errors_in_the_file_are_named_but_a_password_is_not_shown() {
        let get_error = |file| load_settings(file, &[]).err().unwrap();
        assert!(get_error("prot = 1").contains("no setting \"prot\""));
        assert!(get_error("port = 'high'").contains("port is invalid"));
        assert!(get_error("port\u{a0}= 1").contains("no-break space"));
        let unquoted = get_error("\nrequirepass = hunter2");
        assert!(unquoted.contains("line 2") && !unquoted.contains("hunter2"));
    }

    #[test]
    fn a_password_or_path_that_toml_would_change_is_refused() {
        for (file, expected) in [
            ("requirepass = 1_000", "quotes"),
            ("requirepass = 0x1000", "quotes"),
            ("requirepass = 1000#hunter2", "quotes"),
            ("requirepass = true", "quotes"),
            ("dir = 2027_01", "quotes"),
            (r#"requirepass = "hunter2\new""#, "single quotes"),
            ("requirepass = '''\nhunter2\n'''", "U+000A"),
        ] {
            let error = load_settings(file, &[]).err().unwrap();
            let (_, message) = error.split_once(": ").unwrap();
            assert!(
                message.contains(expected)
                    && !message.contains("hunter2")
                    && !message.contains("1000"),
                "{error}"
            );
        }
        let settings = load_settings(r"requirepass = '1_000\n #'", &[]).unwrap();
        assert!(
            settings
                .security
                .requirepass
                .unwrap()
                .matches(br"1_000\n #")
        );
    }

    #[test]
    fn a_redis_conf_and_redis_settings_get_advice() {
        let get_error = |file| load_settings(file, &[]).err().unwrap();
        assert!(
            get_error("# Redis\nbind 127.0.0.1 -::1\nport 6379\n")
                .contains("does not read a redis.conf")
        );
        assert!(get_error("tcp-backlog 511\n").contains("does not read a redis.conf"));
        assert!(get_error("maxmemory = '1gb'").contains("XRETAIN"));
        assert_eq!(
            load_settings("appendonly = true\nsave = ''\nport = 7", &[])
                .unwrap()
                .port,
            7
        );
    }

    #[test]
    fn bind_takes_an_array() {
        assert_eq!(
            load_settings("bind = ['127.0.0.2', '[::1]']", &[])
                .unwrap()
                .bind
                .to_string(),
            "127.0.0.2 ::1"
        );
    }

    #[test]
    fn without_tcp_the_metrics_port_opens_only_on_request() {
        let get_metrics_port =
            |file, flags| load_settings(file, flags).unwrap().monitoring.metrics_port;
        assert_eq!(get_metrics_port("port = 0\nunixsocket = 's'", &[]), 0);
        assert_eq!(
            get_metrics_port("port = 0\nunixsocket = 's'\nmetrics-port = 9379", &[]),
            9379
        );
        assert_eq!(
            get_metrics_port("port = 0\nunixsocket = 's'", &["--metrics-bind", "::1"]),
            9379
        );
        assert_eq!(get_metrics_port("port = 0", &[]), 9379);
    }
}
