//! Reading a directory past any corruption, in three passes.
//!
//! | Module    | Job                                                                     |
//! |-----------|-------------------------------------------------------------------------|
//! | `source`  | reads files, and notes each damaged place                               |
//! | `commits` | first pass: where the commits end, and which of them are not complete      |
//! | `keys`    | second pass: the keys, from the checkpoint and the records that survive |
//! | `fit`     | makes up what a record needs, when the record before it is lost         |
//! | `entries` | third pass: finds each live entry, and names those that it cannot find  |

mod commits;
mod entries;
mod fit;
mod keys;
mod source;

pub use entries::EntrySink;
pub use source::Source;

use super::Result;
use super::report::Report;
use crate::id::KeyId;
use crate::keyspace::object::Object;
use crate::log::manifest::ManifestExtension;

/// Lost records may have drawn versions, which must never repeat. No directory has given out this many since.
const VERSION_MARGIN: u64 = 1 << 40;

pub struct Salvaged {
    pub report: Report,
    /// The keys, with locators that lead to where the sink put their entries.
    pub objects: Vec<Object>,
    pub next_key: KeyId,
    pub last_version: u64,
    pub extension: ManifestExtension,
}

/// Passes the live entries that survive to `sink`, in order within each key.
pub fn salvage(source: &mut Source<'_>, sink: Option<&mut dyn EntrySink>) -> Result<Salvaged> {
    source.report.commit = commits::find_last_commit(source)?;
    let keys::Keys {
        objects,
        next_key,
        last_version,
    } = keys::rebuild(source)?;
    let objects = entries::collect_entries(source, objects, sink)?;
    let report = source.finish()?;
    let extension = source
        .manifest
        .as_ref()
        .map_or_default(|manifest| manifest.get_extension(&source.names));
    let last_version = last_version.max(extension.version_floor);
    let margin = if report.possible_losses.is_empty() {
        0
    } else {
        VERSION_MARGIN
    };
    Ok(Salvaged {
        report,
        objects,
        next_key,
        last_version: last_version.saturating_add(margin),
        extension,
    })
}
