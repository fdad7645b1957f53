//! The HELP subcommand, which every command with subcommands has.

use super::call::Call;
use super::error::CommandResult;

pub fn list_subcommands(call: &mut Call<'_>) -> CommandResult {
    let parent = call.command.get_parent_name();
    let name = parent.unwrap_or_default().to_uppercase();
    let mut lines = vec![format!(
        "{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"
    )];
    for command in call
        .session
        .registry
        .iter()
        .filter(|command| command.get_parent_name() == parent)
    {
        lines.push(command.format_usage().split_off(name.len() + 1));
        lines.push(format!("    {}", command.summary));
    }
    call.reply
        .write_list(&lines, |reply, line| reply.write_status(line));
    Ok(())
}
