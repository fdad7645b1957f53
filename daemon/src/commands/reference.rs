//! Writes `docs/commands.md` from the command table.

use std::fmt::Write;

use super::definition::{Definition, Handler};

const INTRODUCTION: &str = "\
# Commands

Every command that Penstock answers. Names and options take any letter case. Replies and error
texts are those of Redis, apart from the differences in [compatibility.md](compatibility.md).
Each command that has subcommands also has `HELP`.

This page is written from the command table in `daemon/src/commands`. After changing the
table, run `UPDATE_DOCS=1 cargo test -p penstock --test reference`.
";

/// The reference page, in Markdown.
pub fn reference_page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for family in super::table::FAMILIES {
        let _ = write!(
            page,
            "\n## {}\n\n| Command | What it does |\n|---|---|\n",
            family.title
        );
        for Definition { command, handler } in family.definitions {
            if !matches!(handler, Handler::Container) && !command.name.ends_with("|help") {
                let usage = command.format_usage().replace('|', "\\|");
                let _ = writeln!(page, "| `{usage}` | {} |", command.summary);
            }
        }
    }
    page
}
