//! COMMAND and every HELP: the command table, as clients see it.

use crate::commands::error::{CommandError, CommandResult, require};
use crate::commands::spec::Keys;
use crate::commands::{Call, Command, Flags, Registry, glob};
use crate::resp::Reply;

/// The limits on a request. Each name can add kilobytes to the reply, and the pattern is matched against every command.
const MAX_NAME_COUNT: usize = 1024;
const MAX_PATTERN_BYTES: usize = 1024;

fn iter_top_level_commands(registry: &Registry) -> impl Iterator<Item = &Command> {
    registry
        .iter()
        .filter(|command| command.get_parent_name().is_none())
}

/// The commands that the arguments name, or all.
fn find_requested_commands(call: &Call<'_>) -> CommandResult<Vec<Option<&'static Command>>> {
    match call.get_args().0 {
        [] => Ok(iter_top_level_commands(call.session.registry)
            .map(Some)
            .collect()),
        names if names.len() > MAX_NAME_COUNT => Err(CommandError::from_message(&format!(
            "at most {MAX_NAME_COUNT} command names can be given, not {}",
            names.len()
        ))),
        names => Ok(names
            .iter()
            .map(|name| call.session.registry.find_command(name))
            .collect()),
    }
}

pub fn count_commands(call: &mut Call<'_>) -> CommandResult {
    call.reply
        .write_integer(iter_top_level_commands(call.session.registry).count());
    Ok(())
}

pub fn list_commands(call: &mut Call<'_>) -> CommandResult {
    let mut args = call.get_args();
    let is_filtered =
        args.len() == 3 && args.take_keyword("FILTERBY") && args.take_keyword("PATTERN");
    let pattern = if is_filtered {
        args.take_required()?.to_ascii_lowercase()
    } else {
        b"*".into()
    };
    args.expect_end()?;
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(CommandError::from_message(&format!(
            "the pattern has {} bytes, over the limit of {MAX_PATTERN_BYTES}",
            pattern.len()
        )));
    }
    let names = call.session.registry.iter().map(|command| command.name);
    let names: Vec<_> = names
        .filter(|name| glob::is_match(&pattern, name.as_bytes()))
        .collect();
    call.reply.write_list(names, Reply::write_bulk);
    Ok(())
}

pub fn describe_commands(call: &mut Call<'_>) -> CommandResult {
    let registry = call.session.registry;
    let commands = find_requested_commands(call)?;
    call.reply.write_list(commands, |reply, command| {
        reply.write_optional(command, |reply, command| {
            write_info(reply, command, registry)
        })
    });
    Ok(())
}

fn write_info(reply: &mut Reply, command: &Command, registry: &Registry) {
    let mut flags: Vec<_> = command
        .flags
        .get_public()
        .iter_names()
        .map(|(name, _)| name.to_lowercase())
        .collect();
    if matches!(command.keys, Keys::Movable(_)) {
        flags.push("movablekeys".into());
    }
    let categories = [
        (command.flags.contains(Flags::WRITE), "@write"),
        (command.flags.contains(Flags::READONLY), "@read"),
        (command.flags.contains(Flags::ADMIN), "@admin"),
        (command.group == "stream", "@stream"),
        (command.flags.contains(Flags::FAST), "@fast"),
        (!command.flags.contains(Flags::FAST), "@slow"),
        (command.flags.contains(Flags::BLOCKING), "@blocking"),
    ];
    let categories: Vec<_> = categories.iter().filter(|(applies, _)| *applies).collect();
    let first_last_step = match command.keys {
        Keys::At(index) => [index.into(), index.into(), 1],
        Keys::FirstTwo => [1, 2, 1],
        Keys::AllArguments => [1, -1, 1],
        Keys::None | Keys::KeyIndex | Keys::Everything | Keys::Movable(_) => [0i64; 3],
    };
    reply.begin_array(10);
    reply.write_bulk(command.name);
    reply.write_integer(command.arity);
    reply.begin_set(flags.len());
    flags.iter().for_each(|flag| reply.write_status(flag));
    first_last_step
        .into_iter()
        .for_each(|number| reply.write_integer(number));
    reply.begin_set(categories.len());
    categories
        .iter()
        .for_each(|(_, name)| reply.write_status(name));
    // Tips and key specifications, which serve only to route requests in a cluster.
    reply.begin_set(0);
    reply.begin_set(0);
    reply.write_list(registry.list_subcommands(command), |reply, command| {
        write_info(reply, command, registry)
    });
}

pub fn get_docs(call: &mut Call<'_>) -> CommandResult {
    let commands: Vec<_> = find_requested_commands(call)?
        .into_iter()
        .flatten()
        .collect();
    write_docs(call.reply, &commands, call.session.registry);
    Ok(())
}

fn write_docs(reply: &mut Reply, commands: &[&Command], registry: &Registry) {
    reply.begin_map(commands.len());
    for command in commands {
        let subcommands = registry.list_subcommands(command);
        reply
            .write_field(command.name)
            .begin_map(2 + usize::from(!subcommands.is_empty()));
        reply.write_field("summary").write_bulk(command.summary);
        reply.write_field("group").write_bulk(command.group);
        if !subcommands.is_empty() {
            write_docs(reply.write_field("subcommands"), &subcommands, registry);
        }
    }
}

pub fn get_keys(call: &mut Call<'_>) -> CommandResult {
    let arguments = call.get_args().0;
    let registry = call.session.registry;
    let command = registry
        .find_command(arguments[0])
        .and_then(|named| registry.resolve_command(named, arguments));
    let command = command.ok_or_else(|| CommandError::from_message("Invalid command specified"))?;
    let has_keys = !matches!(command.keys, Keys::None | Keys::KeyIndex | Keys::Everything);
    require(has_keys, "The command has no key arguments")?;
    require(
        command.accepts_argument_count(arguments.len()),
        "Invalid number of arguments specified for command",
    )?;
    let keys = &arguments[command.keys.find_indexes(arguments)];
    require(!keys.is_empty(), "Invalid arguments specified for command")?;
    call.reply.write_list(keys, Reply::write_bulk);
    Ok(())
}
