//! The commands to time. The stream is `s`, its group `g`, and the oldest entries are pending
//! with consumer `c`. In a request:
//!
//! - `{pending}` is a pending ID that no case has used, from all over the pending entries;
//! - `{any}` is an ID from all over the stream;
//! - `{oldest}` and `{shorter}` are an ID and a length that trim one more entry each time;
//! - `{n}` counts the requests.

pub struct Case {
    pub title: &'static str,
    pub request: &'static str,
    /// Untimed requests, one of each for every timed one.
    pub before: Option<&'static str>,
    pub after: Option<&'static str>,
    /// Whether 0, null or nothing is a right answer. Otherwise it shows that no work was timed.
    pub may_be_empty: bool,
}

const fn create_case(title: &'static str, request: &'static str) -> Case {
    Case {
        title,
        request,
        before: None,
        after: None,
        may_be_empty: false,
    }
}

const CREATE_GROUP: &str = "XGROUP CREATE s g{n} {any}";
const DESTROY_GROUP: &str = "XGROUP DESTROY s g{n}";
const CREATE_CONSUMER: &str = "XGROUP CREATECONSUMER s g c{n}";
const DELETE_CONSUMER: &str = "XGROUP DELCONSUMER s g c{n}";

/// In an order that leaves each case the entries that it needs: reads, writes, then deletions.
#[rustfmt::skip]
pub const CASES: &[Case] = &[
    create_case("XLEN", "XLEN s"),
    create_case("XRANGE COUNT 10", "XRANGE s {any} + COUNT 10"),
    create_case("XREVRANGE COUNT 10", "XREVRANGE s {any} - COUNT 10"),
    create_case("XREAD COUNT 10", "XREAD COUNT 10 STREAMS s {any}"),
    create_case("XREAD +", "XREAD STREAMS s +"),
    create_case("XPENDING", "XPENDING s g"),
    create_case("XPENDING range", "XPENDING s g {pending} + 10"),
    create_case("XPENDING of a consumer", "XPENDING s g {pending} + 10 c"),
    create_case("XINFO STREAM", "XINFO STREAM s"),
    create_case("XINFO STREAM FULL", "XINFO STREAM s FULL"),
    create_case("XINFO GROUPS", "XINFO GROUPS s"),
    create_case("XINFO CONSUMERS", "XINFO CONSUMERS s g"),
    create_case("XREADGROUP >", "XREADGROUP GROUP g c COUNT 1 STREAMS s >"),
    create_case("XREADGROUP history", "XREADGROUP GROUP g c COUNT 1 STREAMS s {pending}"),
    create_case("XREADGROUP CLAIM", "XREADGROUP GROUP g d COUNT 1 CLAIM 0 STREAMS s >"),
    create_case("XCLAIM", "XCLAIM s g d 0 {pending}"),
    create_case("XAUTOCLAIM COUNT 1", "XAUTOCLAIM s g d 0 {pending} COUNT 1"),
    create_case("XNACK", "XNACK s g FAIL IDS 1 {pending}"),
    create_case("XACK", "XACK s g {pending}"),
    Case { after: Some(DESTROY_GROUP), ..create_case("XGROUP CREATE", CREATE_GROUP) },
    Case { before: Some(CREATE_GROUP), after: Some(DESTROY_GROUP), ..create_case("XGROUP SETID", "XGROUP SETID s g{n} {pending}") },
    Case { before: Some(CREATE_GROUP), ..create_case("XGROUP DESTROY", DESTROY_GROUP) },
    Case { after: Some(DELETE_CONSUMER), ..create_case("XGROUP CREATECONSUMER", CREATE_CONSUMER) },
    Case { before: Some(CREATE_CONSUMER), may_be_empty: true, ..create_case("XGROUP DELCONSUMER", DELETE_CONSUMER) },
    create_case("XADD", "XADD s * field value"),
    create_case("XADD IDMP", "XADD s IDMP producer {n} * field value"),
    create_case("XIDMPRECORD", "XIDMPRECORD s recorder {n} {pending}"),
    create_case("XCFGSET", "XCFGSET s IDMP-DURATION 1{n}"),
    create_case("XSETID", "XSETID s 9000000000000-{n}"),
    create_case("XACKDEL", "XACKDEL s g IDS 1 {pending}"),
    create_case("XDEL", "XDEL s {pending}"),
    create_case("XDELEX DELREF", "XDELEX s DELREF IDS 1 {pending}"),
    Case { may_be_empty: true, ..create_case("XTRIM MINID", "XTRIM s MINID {oldest}") },
    create_case("XTRIM MAXLEN", "XTRIM s MAXLEN {shorter}"),
    create_case("XADD MAXLEN ~", "XADD s MAXLEN ~ {shorter} * field value"),
];
