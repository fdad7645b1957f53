//! One test for each file in `transcripts/`.

use std::fs;
use std::path::Path;

use penstock_tests::transcript;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/transcripts");

fn play_file(name: &str) {
    let text = fs::read_to_string(Path::new(DIRECTORY).join(name).with_extension("txt")).unwrap();
    let failures = transcript::play(&text);
    assert!(failures.is_empty(), "{name}.txt\n\n{}", failures.join("\n"));
}

macro_rules! transcripts {
    ($($name:ident)*) => {
        const LISTED: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            fn $name() {
                play_file(stringify!($name));
            }
        )*
    };
}

transcripts! {
    blocking budgets connection deletion expiry idempotence keys lag restart server transactions
    xadd xautoclaim xclaim xgroup xinfo xnack xpending xrange xread xreadgroup xreadgroup_claim
    xsetid xtrim delivery_policy retention mg_store mg_release mg_lock
}

#[test]
fn every_transcript_is_played() {
    for file in fs::read_dir(DIRECTORY).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        if let Some(name) = name.strip_suffix(".txt") {
            assert!(
                LISTED.contains(&name),
                "add {name} to the list in {}",
                file!()
            );
        }
    }
}

#[test]
fn the_recipes_in_the_manual_work() {
    let page = include_str!("../../docs/patterns.md");
    let recipes = page.split("\n## ").skip(1).map(|section| {
        let blocks: String = section.split("```").skip(1).step_by(2).collect();
        format!(
            "== {}\n@differs Redis lacks these commands\n{blocks}",
            section.lines().next().unwrap()
        )
    });
    let script: String = recipes.collect();
    assert!(script.contains("MG.ADD"));
    let failures = transcript::play(&script);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_wrong_expectation_fails_its_case() {
    let failures = transcript::play(
        "== wrong reply\nPING -> +PING\n\
         == failed set-up\nXGROUP CREATE s g 0\n\
         == does not close\nPING -> closes\n\
         == right\nPING -> +PONG\n",
    );
    assert_eq!(failures.len(), 3, "{failures:?}");
}
