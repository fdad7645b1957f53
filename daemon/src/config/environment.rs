//! The `PENSTOCK_*` variables: which are settings, which Kubernetes injects, and which are mistakes.

use std::ffi::{OsStr, OsString};

use anyhow::{Result, ensure};
use clap::{Arg, Args, Command};

use super::{Settings, redis};

const PREFIX: &str = "PENSTOCK_";
/// Read by `penstock copy`, which may share an environment with the daemon.
const COPY_VARIABLES: [&str; 2] = ["PENSTOCK_FROM_PASSWORD", "PENSTOCK_TO_PASSWORD"];
const PASSWORD_MARKERS: [&str; 5] = ["PASS", "PWD", "SECRET", "AUTH", "TOKEN"];
const SERVICE_PROTOCOLS: [&str; 3] = ["tcp", "udp", "sctp"];

/// Makes `setting` read its variable, unless Kubernetes has set that to a Service's URL.
pub(super) fn attach_variable(setting: Arg) -> Arg {
    let name = get_variable_name(&setting);
    let is_injected = std::env::var_os(&name).is_some_and(|value| is_service_link(&name, &value));
    if is_injected {
        setting
    } else {
        setting.env(name)
    }
}

fn get_variable_name(setting: &Arg) -> String {
    format!("{PREFIX}{}", setting.get_id().as_str().to_uppercase())
}

/// Recognizes what Kubernetes injects for a Service named `penstock` or `penstock-*`: `<SERVICE>_PORT=tcp://…`,
/// `<SERVICE>_SERVICE_HOST`, `<SERVICE>_SERVICE_PORT[_<NAME>]` and `<SERVICE>_PORT_6379_TCP[_PROTO|_PORT|_ADDR]`.
fn is_service_link(name: &str, value: &OsStr) -> bool {
    let is_protocol = |text: &str| {
        SERVICE_PROTOCOLS
            .iter()
            .any(|protocol| text.eq_ignore_ascii_case(protocol))
    };
    let is_url = value
        .to_string_lossy()
        .split_once("://")
        .is_some_and(|(scheme, _)| is_protocol(scheme));
    let parts: Vec<_> = name.split('_').collect();
    (name.ends_with("_PORT") && is_url)
        || parts
            .array_windows()
            .any(|window| matches!(window, ["SERVICE", "HOST" | "PORT"]))
        || parts.array_windows().any(|&[label, port, protocol]| {
            label == "PORT" && port.parse::<u16>().is_ok() && is_protocol(protocol)
        })
}

/// Returns a warning for each `PENSTOCK_*` variable that has no effect. Values are never quoted.
///
/// Fails if the name of such a variable suggests a password and `settings` has none, since the daemon would be open.
pub fn check_variables(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    settings: &Settings,
) -> Result<Vec<String>> {
    let command = Settings::augment_args(Command::new("penstock"));
    let known_names: Vec<_> = command.get_arguments().map(get_variable_name).collect();
    let mut warnings = Vec::new();
    for (name, value) in variables {
        let name = name.to_string_lossy().into_owned();
        if name == "PENSTOCK_REQUIREPASS" && value.to_string_lossy().ends_with(char::is_whitespace)
        {
            warnings.push(format!(
                "{name} ends with a newline or a space, which is part of the password"
            ));
        }
        let is_expected = known_names.contains(&name)
            || COPY_VARIABLES.contains(&name.as_str())
            || is_service_link(&name, &value);
        let uppercase_name = name.to_uppercase();
        let Some(suffix) = uppercase_name.strip_prefix(PREFIX).filter(|_| !is_expected) else {
            continue;
        };
        let name = name.escape_debug();
        ensure!(
            settings.security.has_password()
                || !PASSWORD_MARKERS
                    .iter()
                    .any(|marker| suffix.contains(marker)),
            "{name} is not a setting, so the daemon would start without a password; \
             set PENSTOCK_REQUIREPASS or PENSTOCK_REQUIREPASS_FILE, or unset {name}"
        );
        let redis_setting = redis::find_setting(&suffix.to_lowercase().replace('_', "-"));
        let advice = redis_setting.map_or("`penstock --help` lists the variables", |setting| {
            setting.advice
        });
        warnings.push(format!("{name} is not a setting and is ignored: {advice}"));
    }
    Ok(warnings)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_one_variable(name: &str, value: &str, flags: &[&str]) -> Result<Vec<String>> {
        check_variables([(name.into(), value.into())], &Settings::from_flags(flags)?)
    }

    #[test]
    fn settings_and_the_variables_of_kubernetes_and_of_copy_cause_no_warning() {
        for (name, value) in [
            ("PENSTOCK_MAX_REQUEST_SIZE", "1mb"),
            ("PENSTOCK_TO_PASSWORD", "hunter2"),
            ("PENSTOCK_SERVICE_HOST", "10.0.0.11"),
            ("PENSTOCK_SERVICE_PORT_METRICS", "9379"),
            ("PENSTOCK_PORT_6379_TCP_ADDR", "10.0.0.11"),
            ("PENSTOCK_AUTH_PORT", "tcp://10.0.0.11:80"),
            ("DATABASE_PASSWORD", "hunter2"),
        ] {
            assert_eq!(
                check_one_variable(name, value, &[]).unwrap(),
                [""; 0],
                "{name}"
            );
        }
    }

    #[test]
    fn an_unknown_variable_is_named_in_a_warning() {
        for (name, value, expected) in [
            ("PENSTOCK_PROT", "1", "PENSTOCK_PROT is not a setting"),
            ("penstock_port", "1", "penstock_port is not a setting"),
            ("PENSTOCK_LOGLEVEL", "debug", "--log-level"),
            ("PENSTOCK_\x1b[2J", "1", "PENSTOCK_\\u{1b}[2J"),
            ("PENSTOCK_REQUIREPASS", "hunter2\n", "ends with a newline"),
        ] {
            let warnings = check_one_variable(name, value, &[]).unwrap().concat();
            assert!(warnings.contains(expected), "{warnings}");
        }
    }

    #[test]
    fn a_misnamed_password_is_an_error_unless_a_password_is_set() {
        for name in [
            "PENSTOCK_PASSWORD",
            "PENSTOCK_REQUIRE_PASS",
            "PENSTOCK_AUTH",
            "penstock_requirepass",
        ] {
            let error = check_one_variable(name, "hunter2", &[])
                .unwrap_err()
                .to_string();
            assert!(
                error.starts_with(name) && !error.contains("hunter2"),
                "{error}"
            );
            assert_eq!(
                check_one_variable(name, "hunter2", &["--requirepass", "other"])
                    .unwrap()
                    .len(),
                1
            );
        }
    }
}
