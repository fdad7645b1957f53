//! Checks `docs/commands.md` against the command table.

use std::collections::BTreeSet;
use std::{env, fs};

use penstock::commands::{get_registry, reference_page};

const PAGE_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
/// The page is generated up to this heading, and edited directly from there on.
const REPLIES_HEADING: &str = "\n## Replies and errors of Penstock's own commands\n";

#[test]
fn the_reference_page_matches_the_command_table_and_describes_each_command_that_redis_lacks() {
    let page = fs::read_to_string(PAGE_PATH).unwrap();
    let (_, replies) = page
        .split_once(REPLIES_HEADING)
        .expect("the page has the section on replies");
    let expected = format!("{}{REPLIES_HEADING}{replies}", reference_page());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE_PATH, expected).unwrap();
    } else {
        assert!(
            page == expected,
            "docs/commands.md is out of date: run this test with UPDATE_DOCS=1"
        );
    }
    let is_extension =
        |name: &&str| name.starts_with("mg.") || ["xretain", "xgroup|config"].contains(name);
    for name in get_registry()
        .iter()
        .map(|command| command.name)
        .filter(is_extension)
    {
        let heading = format!("### {}\n", name.to_uppercase().replace('|', " "));
        assert!(
            replies.contains(&heading),
            "docs/commands.md lacks the section {heading}"
        );
    }
}

#[test]
fn every_command_is_listed_once_with_a_summary_and_is_found_in_upper_case() {
    let mut names = BTreeSet::new();
    for command in get_registry().iter() {
        assert!(
            names.insert(command.name),
            "{} is listed twice",
            command.name
        );
        assert!(
            command.summary.ends_with('.'),
            "{} has no summary",
            command.name
        );
        assert_eq!(
            get_registry()
                .find_command(command.name.to_uppercase().as_bytes())
                .map(|it| it.name),
            Some(command.name)
        );
        assert!(
            command
                .get_parent_name()
                .is_none_or(|parent| names.contains(parent)),
            "{} has no parent",
            command.name
        );
    }
}
