//! The first start of a format 1 directory, interrupted at every call.

use std::fs;
use std::os::unix::fs::FileExt;

use penstock_engine::Disk;

use crate::disk::{Fault, FaultyDisk};
use crate::host::Host;

#[allow(dead_code, reason = "the tests of real directories use the rest")]
#[path = "../directories/contents.rs"]
mod contents;

fn create_format_1_host(seed: u64) -> Host {
    let mut host = Host::new(seed);
    host.options = contents::options();
    for entry in fs::read_dir(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/directories/format-1"
    ))
    .unwrap()
    {
        let entry = entry.unwrap();
        let file = host
            .disk
            .create(entry.file_name().to_str().unwrap())
            .unwrap();
        file.write_at(&fs::read(entry.path()).unwrap(), 0).unwrap();
        file.sync().unwrap();
    }
    host.disk.sync().unwrap();
    host
}

/// The format version in a file's header.
fn read_version(disk: &FaultyDisk, name: &str) -> u8 {
    let machine = &mut *disk.machine();
    let mut version = [0];
    machine
        .inode(machine.names[name])
        .cache
        .read_exact_at(&mut version, 8)
        .unwrap();
    version[0]
}

#[test]
fn an_upgrade_that_is_interrupted_at_any_call_loses_nothing_and_changes_the_manifest_first() {
    let expected = Vec::from_iter(include_str!("../directories/format-1.txt").lines());
    let mut manifest_versions = Vec::new();
    for call_count in 0.. {
        let mut host = create_format_1_host(call_count.into());
        host.disk.schedule(Fault::Halt, call_count);
        let is_complete = host.try_start().map(|engine| host.kill(engine)).is_ok();
        host.cut_power(None);
        manifest_versions.push(read_version(&host.disk, "manifest"));
        if manifest_versions.last() == Some(&1) {
            let names = host
                .disk
                .list()
                .unwrap()
                .into_iter()
                .filter(|name| name != "manifest.new");
            names.for_each(|name| {
                assert_eq!(
                    read_version(&host.disk, &name),
                    1,
                    "{name} after {call_count} calls"
                )
            });
        }
        let engine = host.start();
        assert_eq!(contents::list_engine(&engine).unwrap(), expected);
        if is_complete {
            break;
        }
    }
    assert_eq!(
        (manifest_versions.first(), manifest_versions.last()),
        (Some(&1), Some(&2))
    );
}
