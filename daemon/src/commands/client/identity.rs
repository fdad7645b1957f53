//! CLIENT ID, SETNAME, GETNAME and SETINFO: the identity that a client reports.

use crate::commands::Call;
use crate::commands::args::Keyword;
use crate::commands::error::{CommandError, CommandResult};
use crate::resp::Reply;

/// The limit on a client's name, library and version, which CLIENT LIST and each slow log entry copy.
const MAX_LABEL_BYTES: usize = 1 << 10;

pub fn get_id(call: &mut Call<'_>) -> CommandResult {
    call.reply.write_integer(call.session.client.id);
    Ok(())
}

pub fn get_name(call: &mut Call<'_>) -> CommandResult {
    call.reply.write_optional(
        call.session.client.activity.lock().name.as_ref(),
        Reply::write_bulk,
    );
    Ok(())
}

pub fn set_name(call: &mut Call<'_>) -> CommandResult {
    call.session.client.activity.lock().name = parse_client_name(call.get_args().take_required()?)?;
    call.reply.write_ok();
    Ok(())
}

pub fn set_library_info(call: &mut Call<'_>) -> CommandResult {
    let mut args = call.get_args();
    let attribute = args.take_required()?;
    let value = args.take_required()?;
    let activity = &mut *call.session.client.activity.lock();
    let slot = match Keyword::from_argument(attribute).as_bytes() {
        b"LIB-NAME" => &mut activity.library,
        b"LIB-VER" => &mut activity.library_version,
        _ => {
            return Err(CommandError::from_template(
                "Unrecognized option '{}'",
                &[attribute],
            ));
        }
    };
    *slot = parse_label(value, attribute)?;
    call.reply.write_ok();
    Ok(())
}

/// An empty name removes the name.
pub fn parse_client_name(argument: &[u8]) -> CommandResult<Option<String>> {
    Ok(Some(parse_label(argument, b"Client names")?).filter(|name| !name.is_empty()))
}

/// CLIENT LIST separates its fields with spaces and its clients with newlines.
fn parse_label(argument: &[u8], subject: &[u8]) -> CommandResult<String> {
    if argument.len() > MAX_LABEL_BYTES {
        let template = format!(
            "{{}} cannot be longer than {MAX_LABEL_BYTES} bytes, and this one has {}",
            argument.len()
        );
        return Err(CommandError::from_template(&template, &[subject]));
    }
    if argument.iter().all(u8::is_ascii_graphic) {
        return Ok(String::from_utf8_lossy(argument).into_owned());
    }
    Err(CommandError::from_template(
        "{} cannot contain spaces, newlines or special characters.",
        &[subject],
    ))
}
