//! Random mutations that make a command invalid or unusual.

use fastrand::Rng;
use penstock_tests::Command;

/// Leaves out `*`, `~` and BLOCK, whose effects can be compared only where they are planned.
const RANDOM_ARGUMENTS: &str = "x 0 1 2 -1 1.5 +1 01 1- -0 1-1-1 1-* (1 ( - + $ > = \"\" s g \
    9223372036854775807 9223372036854775808 18446744073709551616 \
    18446744073709551615-18446744073709551615 \
    COUNT STREAMS GROUP NOACK CLAIM MAXLEN MINID LIMIT NOMKSTREAM KEEPREF DELREF ACKED IDMP \
    IDMPAUTO IDS IDLE TIME RETRYCOUNT FORCE JUSTID LASTID MKSTREAM ENTRIESREAD FULL NX GT";

/// Drops, repeats, swaps, replaces or adds an argument, or truncates the command.
pub fn mutate_command(command: &mut Command, rng: &mut Rng) {
    let random_argument = rng
        .choice(Command::from(RANDOM_ARGUMENTS).arguments)
        .expect("the list is not empty");
    let arguments = &mut command.arguments;
    if arguments.len() == 1 {
        return arguments.push(random_argument);
    }
    let index = rng.usize(1..arguments.len());
    let other = rng.usize(1..arguments.len());
    match rng.u8(..8) {
        0 => drop(arguments.remove(index)),
        1 => arguments.insert(index, arguments[index].clone()),
        2 => arguments.swap(index, other),
        3 => arguments.truncate(index),
        4 => arguments.insert(index + 1, random_argument),
        5 => arguments.push(random_argument),
        _ => arguments[index] = random_argument,
    }
}

/// Keys, groups and values are in lower case already, so only keywords change.
pub fn lowercase_keywords(command: &mut Command) {
    command
        .arguments
        .iter_mut()
        .for_each(|argument| argument.make_ascii_lowercase());
}
