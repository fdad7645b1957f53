//! What the first start of a format 1 directory or of a backup changes: one atomic replacement of the manifest.

use crate::error::{Result, StorageError};
use crate::log::directory::{DataDirectory, FORMAT_VERSION, FileName};
use crate::log::manifest::{Manifest, ManifestExtension};

/// The least jump of the version counter at the first start of a backup.
const BACKUP_VERSION_MARGIN: u64 = 1 << 32;

/// Makes `manifest` a durable format 2 manifest that is not a backup's, and returns the last version that counts as
/// issued.
///
/// It must precede every other format 2 write: releases that read only format 1 refuse a directory by its manifest.
pub fn upgrade_manifest(
    directory: &DataDirectory,
    manifest: &mut Manifest,
    last_version: u64,
    now_ms: u64,
) -> Result<u64> {
    if let Some(ManifestExtension {
        is_backup: false,
        version_floor,
    }) = manifest.extension
    {
        return Ok(last_version.max(version_floor));
    }
    let stored = manifest.get_extension(&directory.list()?);
    let mut version_floor = stored.version_floor;
    if stored.is_backup {
        // The time in microseconds also passes the versions that an earlier restore of the same backup has issued.
        let after_source = last_version
            .max(version_floor)
            .saturating_add(BACKUP_VERSION_MARGIN);
        version_floor = after_source.max(now_ms.saturating_mul(1000));
    }
    let was_format_1 = manifest
        .extension
        .replace(ManifestExtension {
            is_backup: false,
            version_floor,
        })
        .is_none();
    write_using_ballast(directory, manifest)?;
    if was_format_1 {
        tracing::info!("upgraded the data directory from format 1 to format {FORMAT_VERSION}");
    }
    if stored.is_backup {
        tracing::info!(
            "first start of a backup: versions and fencing tokens continue above {version_floor}"
        );
    }
    Ok(last_version.max(version_floor))
}

fn write_using_ballast(directory: &DataDirectory, manifest: &Manifest) -> Result<(), StorageError> {
    match manifest.write(directory) {
        Err(error) if error.is_full() => {
            directory.remove(FileName::Ballast)?;
            manifest.write(directory)?;
        }
        written => written?,
    }
    directory.sync()
}
