//! The commands, as templates: `(a|b)` is a choice, and `{name}` a rule below or a value that the
//! generator keeps. A choice that is repeated is that much more likely.

use fastrand::Rng;

/// Each template with its weight.
const COMMANDS: &[(u32, &str)] = &[
    (160, "XADD {key} {next}(|||-0|-1|-*) {fields}"),
    (
        15,
        "XADD {key} (|NOMKSTREAM) ({newest}-*|{newest}-2|{id}) {fields}",
    ),
    (
        15,
        "XADD {key} (|NOMKSTREAM) ({policy} {trim}|{trim} {policy}) {next} {fields}",
    ),
    (15, "XTRIM {key} ({policy} {trim}|{trim} {policy})"),
    (10, "XLEN {key}"),
    (20, "XRANGE {key} {start} {end} (|{count})"),
    (15, "XREVRANGE {key} {end} {start} (|{count})"),
    (
        15,
        "XREAD (|{count}) STREAMS ({key} {after}|{key} {other} {after} {after})",
    ),
    (
        70,
        "XREADGROUP {reader} (|{count}|{count}) (||||NOACK) STREAMS {key} >",
    ),
    (
        25,
        "XREADGROUP (|{count}) {reader} (|||NOACK|{claim}) STREAMS {key} (0|{id})",
    ),
    (
        35,
        "XREADGROUP {reader} ({claim} (|{count})|{count} {claim}) (|||NOACK) STREAMS {key} >",
    ),
    (
        20,
        "XREADGROUP {reader} (|{count}) (||{claim}) STREAMS {key} {other} (>|>|0) (>|>|0)",
    ),
    (35, "XACK {key} {group} {ids}"),
    (
        30,
        "XNACK {key} {group} (SILENT|FAIL|FATAL) ({nack} {counted}|{counted} {nack})",
    ),
    (
        20,
        "XACKDEL {key} {group} ({policy} {counted}|{counted} {policy})",
    ),
    (15, "XDEL {key} {ids}"),
    (20, "XDELEX {key} ({policy} {counted}|{counted} {policy})"),
    (10, "XPENDING {key} {group}"),
    (
        25,
        "XPENDING {key} {group} (||IDLE {idle}) {start} {end} (100|100|2|0|-1) (|{consumer})",
    ),
    (
        45,
        "XCLAIM {key} {group} {consumer} {idle} {ids} {stamp} {nack} (|JUSTID) (||||LASTID {id})",
    ),
    (
        25,
        "XAUTOCLAIM {key} {group} {consumer} {idle} {start} (|COUNT (1|2|5)) (|JUSTID)",
    ),
    (
        30,
        "XGROUP CREATE {key} {group} (0|0|$|{id}) (|MKSTREAM) {read}",
    ),
    (12, "XGROUP SETID {key} {group} (0|$|{id}|{id}|-) {read}"),
    (5, "XGROUP DESTROY {key} {group}"),
    (
        8,
        "XGROUP (CREATECONSUMER|DELCONSUMER) {key} {group} {consumer}",
    ),
    (20, "XINFO STREAM {key} (|FULL|FULL COUNT (1|3|0|-1))"),
    (30, "XINFO GROUPS {key}"),
    (10, "XINFO CONSUMERS {key} {group}"),
    (
        10,
        "XSETID {key} ({next}|{id}) (|ENTRIESADDED (0|{ms}|500)) (|MAXDELETEDID (0|{id}))",
    ),
    (3, "XCFGSET {key} {settings}"),
    (2, "(DEL|UNLINK) {key} (||{other})"),
    (2, "RENAME {key} {other}"),
    (
        8,
        "(EXISTS {key} {other}|TYPE {key}|DBSIZE|KEYS {key}*|PERSIST {key})",
    ),
    (6, "(EXPIRE {key} {ttl}|PEXPIRE {key} {ttl}000) {condition}"),
    (
        3,
        "(EXPIREAT {key} 9999999(0|5)00|PEXPIREAT {key} 9999999(000|499|500)999) {condition}",
    ),
    (6, "(TTL|PTTL|EXPIRETIME|PEXPIRETIME) {key}"),
    (1, "(FLUSHDB|FLUSHALL|EXPIRE {key} -1|PEXPIREAT {key} 1)"),
    (2, "SELECT (0|0|0|1)"),
    (2, "(PING|PING {value}|ECHO {value}|UNWATCH)"),
];

/// Never mutated: a mutation could make it block for ever.
pub const BLOCKING_READ: &str = "(XREAD BLOCK 1 STREAMS {key} {after}|XREADGROUP {reader} BLOCK 1 (|{claim}) STREAMS {key} (>|0))";

/// Commands for the key whose generated IDs do not depend on the clock.
pub const FUTURE: &str = "(XADD {key} (|{idmp}|{idmp}|{idmp}) (|||MAXLEN 3) * {fields}\
    |XADD {key} {idmp} * (a 1 b 2|b 2 a 1|a 2 b 1|a 1 a 1|a 1)\
    |XADD {key} {idmp} * f v\
    |XIDMPRECORD {key} (p|q) (i|j|k|\"\") 9000000000000-(0|1|2|3|4|5|6)\
    |(XCFGSET {key} {settings}|XINFO STREAM {key}|XDEL {key} 9000000000000-(1|2|3)))";

pub fn get_rule(name: &str) -> &'static str {
    match name {
        "other" => "(s|s|t|t|t|u)",
        "group" => "(g|g|g|h)",
        "consumer" => "(a|a|a|b|b|b|c|\"\")",
        "reader" => "GROUP {group} {consumer}",
        "value" => r#"(v|v|v|1|-7|007|""|"two words"|"\x00\xff\r\n")"#,
        "fields" => "(f v|f {value}|f {value} {value} {value})",
        "id" => "({ms}|{ms}|{ms}|{ms}-0|{ms}-1)",
        "ids" => "({id}|{id} {id}|{id} {id} {id} {id})",
        "counted" => "IDS (1 {id}|2 {id} {id}|4 {id} {id} {id} {id})",
        "start" => "(-|-|0|{id}|{exclusive}{id})",
        "end" => "(+|+|+|{id}|{exclusive}{id})",
        "after" => "(0|$|+|{id}|{id})",
        "count" => "COUNT (1|1|2|2|3|10|0|-1)",
        "trim" => "(MAXLEN (|=) (0|3|8|20|20)|MINID (|=) {id})",
        "policy" => "(|KEEPREF|DELREF|ACKED)",
        // Thresholds lie halfway between the idle times that `stamp` sets.
        "idle" => "(0|0|0|1800000|5400000)",
        "stamp" => "(|||IDLE (3600000|7200000|0)|TIME (1000|2000|99999999999999))",
        "claim" => "CLAIM {idle}",
        "nack" => "(|||RETRYCOUNT (0|5)) (|||FORCE)",
        "read" => "(||ENTRIESREAD (-1|0|{ms}))",
        "condition" => "(|||NX|XX|GT|LT)",
        "idmp" => "(IDMP (p|q) (i|j|k)|IDMP p (i|j|k)|IDMPAUTO (p|q))",
        "settings" => {
            "(IDMP-MAXSIZE (1|2|100)|IDMP-DURATION 900|IDMP-DURATION 1000 IDMP-MAXSIZE 2)"
        }
        _ => panic!("the grammar has no rule {name}"),
    }
}

pub fn pick_template(rng: &mut Rng) -> &'static str {
    let mut offset = rng.u32(..COMMANDS.iter().map(|command| command.0).sum::<u32>());
    let selected = COMMANDS.iter().find(|&&(weight, _)| {
        let is_selected = offset < weight;
        offset = offset.saturating_sub(weight);
        is_selected
    });
    selected.expect("the offset is below the total weight").1
}

/// Splits text that starts with a bracket into that group's branches and what follows it.
pub fn split_group(text: &str) -> (Vec<&str>, &str) {
    let mut branches = Vec::new();
    let mut start = 1;
    let mut depth = 0;
    for (index, character) in text.char_indices() {
        match character {
            '(' | '{' => depth += 1,
            ')' | '}' | '|' if depth == 1 => {
                branches.push(&text[start..index]);
                start = index + 1;
                if character != '|' {
                    return (branches, &text[start..]);
                }
            }
            ')' | '}' => depth -= 1,
            _ => {}
        }
    }
    panic!("unclosed bracket in {text}");
}
