//! Opens the engine, and adds a remedy to each error.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use penstock_engine::{Engine, Error, OpenError, Options};

use crate::config::Settings;

pub fn open_engine(settings: &Settings) -> Result<Engine> {
    reject_redis_directory(&settings.dir)?;
    if settings.pause_timers {
        tracing::warn!(
            "--pause-timers is set: expiry, retention, dead letters and releases do not run"
        );
    }
    let options = Options {
        durability: settings.appendfsync.into(),
        segment_bytes: settings.segment_size.0 as u64,
        pause_timers: settings.pause_timers,
        ..Options::default()
    };
    Engine::open(&settings.dir, options).map_err(|error| match suggest_remedy(&error) {
        Some(remedy) => anyhow!("{error}; {remedy}"),
        None => anyhow!("{error}"),
    })
}

/// Starting empty beside Redis's files would look like a loss of their data.
fn reject_redis_directory(directory: &Path) -> Result<()> {
    // `Engine::open` reports a directory that cannot be listed.
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let names: Vec<_> = entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    let is_redis_file = |name: &&String| {
        name.ends_with(".rdb") || name.ends_with(".aof") || *name == "appendonlydir"
    };
    if let Some(name) = names.iter().find(is_redis_file)
        && !names.iter().any(|name| name == "manifest")
    {
        bail!(
            "{} has Redis's {name:?} and no data of Penstock, which does not read RDB or AOF files; \
             give --dir a new directory, start Redis on the old one, and move the streams with `penstock copy`",
            directory.display()
        );
    }
    Ok(())
}

/// Returns `None` where no remedy is known, or where the error states it.
fn suggest_remedy(error: &OpenError) -> Option<&'static str> {
    Some(match error {
        OpenError::InUse(_) => "stop that process, or choose another --dir",
        OpenError::UnknownVersion { .. } => "run the version that wrote it, or a later one",
        OpenError::BadOption(_) => "change --segment-size",
        OpenError::Failed(Error::Corrupt(_)) => {
            "list the corrupt files with `penstock check`, then restore a backup or run `penstock repair`"
        }
        OpenError::Failed(Error::Storage(error)) => match error.kind() {
            ErrorKind::PermissionDenied => "give --dir a directory that this user can write",
            ErrorKind::ReadOnlyFilesystem => {
                "give --dir a directory on a writable mount; under systemd, add it to ReadWritePaths="
            }
            ErrorKind::NotADirectory | ErrorKind::AlreadyExists => {
                "give --dir a directory, not a file"
            }
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                "free some space, or choose another --dir"
            }
            ErrorKind::OutOfMemory => {
                "raise the limit on address space (ulimit -v) or on maps (vm.max_map_count)"
            }
            _ => return None,
        },
        _ => return None,
    })
}
