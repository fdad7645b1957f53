//! A quick run of the fuzzer's body, from a seed. `engine/fuzz` runs it under libFuzzer.

use crate::{readers, sample};

#[test]
fn no_edit_makes_a_reader_panic_or_a_repair_fail() {
    let cases = std::env::var("FUZZ_CASES").map_or(150, |cases| cases.parse().unwrap());
    let sound = sample::files();
    for seed in 0..cases {
        let mut random = fastrand::Rng::with_seed(seed);
        let edits: Vec<_> = (0..6 * random.usize(1..4)).map(|_| random.u8(..)).collect();
        println!("seed {seed}: {edits:?}");
        readers::run_all_readers(&sound, &edits);
    }
}
