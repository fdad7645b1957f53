//! CONFIG GET, SET and RESETSTAT.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::commands::error::{CommandError, CommandResult};
use crate::commands::{Call, args, glob};
use crate::config::{StreamSettings, is_setting_name, list_fixed_values};
use crate::server::{CredentialKind, Server};

/// Each pattern is matched against each setting, on the reactor's thread.
const MAX_PATTERN_BYTES: usize = 16 << 10;
const IMMUTABLE: &str = "can't set immutable config";

/// An integer setting that can change while the daemon runs.
struct MutableSetting {
    name: &'static str,
    range: RangeInclusive<i64>,
    get_value: fn(&Server) -> i64,
    /// Called only with a value in `range`.
    set_value: fn(&Server, i64),
}

static MUTABLE_SETTINGS: [MutableSetting; 5] = [
    MutableSetting {
        name: "slowlog-log-slower-than",
        range: -1..=i64::MAX,
        get_value: |server| server.slowlog.threshold_us(),
        set_value: |server, value| server.slowlog.set_threshold_us(value),
    },
    MutableSetting {
        name: "slowlog-max-len",
        range: 0..=i64::MAX,
        get_value: |server| server.slowlog.capacity().try_into().unwrap_or(i64::MAX),
        set_value: |server, value| server.slowlog.set_capacity(value as usize),
    },
    MutableSetting {
        name: "stream-node-max-entries",
        range: StreamSettings::NODE_MAX_ENTRIES_RANGE,
        get_value: |server| server.get_stream_settings().stream_node_max_entries as i64,
        set_value: |server, value| {
            server.update_stream_settings(|it| it.stream_node_max_entries = value as u64)
        },
    },
    MutableSetting {
        name: "stream-idmp-duration",
        range: StreamSettings::IDMP_DURATION_RANGE,
        get_value: |server| server.get_stream_settings().stream_idmp_duration as i64,
        set_value: |server, value| {
            server.update_stream_settings(|it| it.stream_idmp_duration = value as u64)
        },
    },
    MutableSetting {
        name: "stream-idmp-maxsize",
        range: StreamSettings::IDMP_MAXSIZE_RANGE,
        get_value: |server| server.get_stream_settings().stream_idmp_maxsize as i64,
        set_value: |server, value| {
            server.update_stream_settings(|it| it.stream_idmp_maxsize = value as u64)
        },
    },
];

/// Returns the credential that is read from the file that the setting `name` gives.
fn find_credential_kind(name: &str) -> Option<CredentialKind> {
    match name {
        "requirepass-file" => Some(CredentialKind::Password),
        "metrics-password-file" => Some(CredentialKind::MetricsPassword),
        "tls-cert-file" | "tls-key-file" | "tls-ca-cert-file" => Some(CredentialKind::Tls),
        _ => None,
    }
}

fn collect_values(server: &Server) -> CommandResult<BTreeMap<String, String>> {
    let settings = toml::Table::try_from(&server.settings);
    let settings = settings.map_err(|error| CommandError::from_message(&error.to_string()))?;
    let format_value = |(name, value)| match value {
        toml::Value::String(text) => (name, text),
        toml::Value::Boolean(flag) => (name, if flag { "yes" } else { "no" }.into()),
        other => (name, other.to_string()),
    };
    let mut values: BTreeMap<_, _> = settings.into_iter().map(format_value).collect();
    values.extend(list_fixed_values().map(|(name, value)| (name.into(), value.into())));
    values.extend(
        MUTABLE_SETTINGS
            .iter()
            .map(|it| (it.name.into(), (it.get_value)(server).to_string())),
    );
    Ok(values)
}

pub fn get_settings(call: &mut Call<'_>) -> CommandResult {
    if call
        .get_args()
        .0
        .iter()
        .map(|pattern| pattern.len() + 1)
        .sum::<usize>()
        > MAX_PATTERN_BYTES
    {
        return Err(CommandError::from_message(&format!(
            "the patterns of CONFIG GET exceed {MAX_PATTERN_BYTES} bytes"
        )));
    }
    let patterns: Vec<_> = call
        .get_args()
        .0
        .iter()
        .map(|pattern| pattern.to_ascii_lowercase())
        .collect();
    let mut values = collect_values(call.server)?;
    values.retain(|name, _| {
        patterns
            .iter()
            .any(|pattern| glob::is_match(pattern, name.as_bytes()))
    });
    call.reply.begin_map(values.len());
    for (name, value) in values {
        call.reply.write_field(&name).write_bulk(value);
    }
    Ok(())
}

/// Applies all of the pairs or none. Setting an immutable setting to its current value succeeds, and if that value is
/// the path of a password or TLS file, the file is read again.
pub fn set_settings(call: &mut Call<'_>) -> CommandResult {
    let (pairs, []) = call.get_args().0.as_chunks() else {
        return Err(CommandError::invalid_syntax());
    };
    let current_values = collect_values(call.server)?;
    let mut seen_names = Vec::new();
    let mut changes = Vec::new();
    let mut reloaded_kinds = Vec::new();
    let mut first_reloaded_argument = None;
    for &[argument, value] in pairs {
        let name = String::from_utf8_lossy(argument).to_ascii_lowercase();
        let Some(current_value) = current_values.get(&name) else {
            // CONFIG GET omits the password, and a setting that has no value.
            if is_setting_name(&name) {
                return Err(create_set_error(argument, IMMUTABLE));
            }
            return Err(CommandError::from_template(
                "Unknown option or number of arguments for CONFIG SET - '{}'",
                &[argument],
            ));
        };
        if seen_names.contains(&name) {
            return Err(create_set_error(argument, "duplicate parameter"));
        }
        if let Some(setting) = MUTABLE_SETTINGS.iter().find(|setting| setting.name == name) {
            let value = parse_integer(value, &setting.range)
                .map_err(|reason| create_set_error(argument, &reason))?;
            changes.push((setting, value));
        } else if current_value.as_bytes() != value {
            return Err(create_set_error(argument, IMMUTABLE));
        } else if let Some(kind) =
            find_credential_kind(&name).filter(|kind| !reloaded_kinds.contains(kind))
        {
            reloaded_kinds.push(kind);
            first_reloaded_argument.get_or_insert(argument);
        }
        seen_names.push(name);
    }
    if let Some(argument) = first_reloaded_argument {
        let result = call.server.credentials.reload(&reloaded_kinds);
        result.map_err(|error| create_set_error(argument, &format!("{error:#}")))?;
    }
    for (setting, value) in changes {
        (setting.set_value)(call.server, value);
    }
    call.reply.write_ok();
    Ok(())
}

fn parse_integer(text: &[u8], range: &RangeInclusive<i64>) -> Result<i64, String> {
    match args::parse_integer(text) {
        Some(value) if range.contains(&value) => Ok(value),
        Some(_) => Err(format!(
            "argument must be between {} and {} inclusive",
            range.start(),
            range.end()
        )),
        None => Err("argument couldn't be parsed into an integer".into()),
    }
}

fn create_set_error(argument: &[u8], reason: &str) -> CommandError {
    CommandError::from_template(
        "CONFIG SET failed (possibly related to argument '{}') - {}",
        &[argument, reason.as_bytes()],
    )
}

pub fn reset_stats(call: &mut Call<'_>) -> CommandResult {
    call.server.meters.reset();
    call.server.clients.unknown_commands.reset();
    call.reply.write_ok();
    Ok(())
}
