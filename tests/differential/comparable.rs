//! Keeps out the commands whose outcome depends on timing or on a deliberate difference.

use penstock_tests::Command;

/// No episode lasts this long, so a duration above it has not run out on either server.
const LONG_MS: i64 = 600_000;

const LARGEST_ID: &str = "18446744073709551615-18446744073709551615";

pub fn is_comparable(command: &Command) -> bool {
    let is_short = |index, unit_ms| {
        let value = command.keyword(index).parse::<i64>();
        value.is_ok_and(|value| (1..LONG_MS / unit_ms).contains(&value))
    };
    let is_short_after = |option, unit_ms| {
        command
            .positions(option)
            .any(|index| is_short(index + 1, unit_ms))
    };
    let is_timing_dependent = match command.keyword(0).as_str() {
        "XCLAIM" | "XAUTOCLAIM" => is_short(4, 1) || is_short_after("IDLE", 1),
        "XPENDING" => is_short_after("IDLE", 1),
        "XREADGROUP" => is_short_after("CLAIM", 1) || claims_after_history(command),
        "XCFGSET" => is_short_after("IDMP-DURATION", 1000),
        "EXPIRE" => is_short(2, 1000),
        "PEXPIRE" => is_short(2, 1),
        _ => false,
    };
    !is_timing_dependent
}

/// Redis lets a history ID turn CLAIM off for the streams after it.
fn claims_after_history(command: &Command) -> bool {
    let Some(streams) = command.positions("STREAMS").next() else {
        return false;
    };
    let ids = (streams + 1 + command.arguments.len()) / 2..command.arguments.len();
    let is_new = ids.map(|index| [">", LARGEST_ID].contains(&command.keyword(index).as_str()));
    command.has("CLAIM") && is_new.skip_while(|&new| new).any(|new| new)
}
