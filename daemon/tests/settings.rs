//! Checks `docs/operations.md` and the sample file against the definitions of the settings.

use std::collections::BTreeSet;
use std::{env, fs};

use clap::{Arg, Command};
use penstock::config::{Settings, declare_settings};

const HEADER: &str = "| Setting | Default | Meaning |\n|---|---|---|\n";

fn list_definitions() -> Vec<Arg> {
    declare_settings(Command::new("penstock"))
        .get_arguments()
        .cloned()
        .collect()
}

fn format_row(setting: &Arg) -> String {
    let name = setting.get_long().unwrap();
    let default = match setting.get_default_values() {
        _ if name == "threads" => "one per core".into(),
        _ if name == "client-memory" => "automatic".into(),
        [value] => format!("`{}`", value.display()),
        _ => "none".into(),
    };
    let choices = if setting.is_hide_possible_values_set() {
        Vec::new()
    } else {
        setting.get_possible_values()
    };
    let choices: Vec<_> = choices
        .iter()
        .map(|it| format!("`{}`", it.get_name()))
        .collect();
    let choices = if choices.is_empty() {
        String::new()
    } else {
        format!(" ({})", choices.join(", "))
    };
    format!(
        "| `{name}` | {default} | {}{choices} |\n",
        setting.get_help().unwrap()
    )
}

#[test]
fn the_table_of_settings_matches_their_definitions() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/operations.md");
    let page = fs::read_to_string(path).unwrap();
    let (before, after_header) = page.split_once(HEADER).unwrap();
    let rows: String = list_definitions().iter().map(format_row).collect();
    let expected = format!(
        "{before}{HEADER}{rows}\n{}",
        after_header.split_once("\n\n").unwrap().1
    );
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &expected).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == expected,
        "{path} is out of date: run this test with UPDATE_DOCS=1"
    );
}

#[test]
fn the_sample_file_has_every_setting_at_its_default() {
    let sample =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../ops/penstock.toml")).unwrap();
    let keys = sample
        .lines()
        .filter(|line| !line.starts_with("# "))
        .map(|line| line.trim_start_matches('#'));
    let uncommented = keys
        .filter(|line| line.contains(" = "))
        .collect::<Vec<_>>()
        .join("\n");
    let names: BTreeSet<_> = uncommented
        .lines()
        .filter_map(|line| line.split(' ').next())
        .collect();
    let definitions = list_definitions();
    assert_eq!(
        names,
        definitions
            .iter()
            .filter_map(Arg::get_long)
            .filter(|&name| name != "config")
            .collect()
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &uncommented).unwrap();
    let parse_flags =
        |flags: &[&str]| toml::Table::try_from(Settings::from_flags(flags).unwrap()).unwrap();
    let sample_values = parse_flags(&["--config", file.path().to_str().unwrap()]);
    for (name, default) in parse_flags(&[])
        .iter()
        .filter(|(name, _)| !["dir", "threads"].contains(&name.as_str()))
    {
        assert_eq!(&sample_values[name], default, "{name}");
    }
}
