//! Resolves each setting, in order of precedence: flag, variable, TOML file, default.

use std::ffi::OsString;

use anyhow::{Context, Result};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::{Settings, config_file, environment, normalize_arguments};

const METRICS_LISTENER_IDS: [&str; 2] = ["metrics_port", "metrics_bind"];

/// Adds every setting to `command`, as a flag with its variable.
pub fn declare_settings(command: Command) -> Command {
    Settings::augment_args(command).mut_args(environment::attach_variable)
}

pub fn is_setting_name(name: &str) -> bool {
    declare_settings(Command::new("penstock"))
        .get_arguments()
        .any(|setting| setting.get_long() == Some(name))
}

/// Returns the settings for `arguments`, which must have parsed to `matches`.
pub fn resolve_settings(matches: &ArgMatches, arguments: &[OsString]) -> Result<Settings> {
    let mut settings = Settings::from_arg_matches(matches)?;
    let mut is_metrics_port_requested = METRICS_LISTENER_IDS
        .iter()
        .any(|id| matches.value_source(id) != Some(ValueSource::DefaultValue));
    if let Some(path) = &settings.config {
        // The file's values become the flags' defaults, so they are read by the same rules.
        let mut command = declare_settings(Command::new("penstock"));
        let values = config_file::read_values(path, &command)
            .with_context(|| format!("in {}", path.display()))?;
        for (id, value) in values {
            is_metrics_port_requested |= METRICS_LISTENER_IDS.contains(&id.as_str());
            command = command.mut_arg(id, |arg| arg.default_value(value));
        }
        settings = Settings::from_arg_matches(&command.try_get_matches_from(arguments)?)?;
    }
    if !settings.is_tcp_enabled() && !is_metrics_port_requested {
        settings.monitoring.metrics_port = 0;
    }
    Ok(settings)
}

impl Settings {
    /// Reads settings from flags, as the command line does.
    pub fn from_flags<T: Into<OsString>>(flags: impl IntoIterator<Item = T>) -> Result<Self> {
        let flags = flags.into_iter().map(Into::into);
        let arguments =
            normalize_arguments(std::iter::once("penstock".into()).chain(flags).collect())?;
        let matches =
            declare_settings(Command::new("penstock")).try_get_matches_from(&arguments)?;
        resolve_settings(&matches, &arguments)
    }
}
