//! Any bytes, cut anywhere, through the parser and every command. From `daemon/`:
//!
//! ```sh
//! mkdir -p fuzz/corpus/conversation
//! sed -E '/^[=#@ ]/d; s/^[a-z]+: //; s/ ?->.*//' ../tests/transcripts/*.txt | split -l 12 - fuzz/corpus/conversation/
//! cargo fuzz run --sanitizer none conversation -- -max_total_time=300
//! ```

#![no_main]

#[path = "../../tests/conversation/fixture.rs"]
mod fixture;

use std::cell::RefCell;

use fixture::Fixture;

thread_local! {
    static FIXTURE: RefCell<Fixture> = RefCell::new(Fixture::new(true));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let chunk_bytes = 1 + usize::from(bytes.last().copied().unwrap_or_default());
    FIXTURE.with_borrow_mut(|fixture| {
        fixture.exchange_bytes(bytes.chunks(chunk_bytes));
        assert_eq!(
            fixture.exchange_bytes([&b"FLUSHALL\nDBSIZE\n"[..]]),
            b"+OK\r\n:0\r\n"
        );
    });
});
