//! XTRIM, and the trimming options that XADD shares with it.

use penstock_engine::{Engine, References, Threshold, Trim, Txn};

use super::delete::parse_references;
use crate::commands::args::{Args, Keyword};
use crate::commands::error::{CommandError, CommandResult, require};
use crate::commands::{Call, ids};

/// The most blocks that `~` removes at once, unless LIMIT says otherwise.
const DEFAULT_LIMIT_BLOCKS: u64 = 100;

#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    approximate: bool,
    limit: Option<u64>,
    references: Option<References>,
}

impl TrimOptions {
    /// Reads the option `name` and its values, and returns whether it is a trimming option.
    pub fn parse_option(&mut self, name: &[u8], args: &mut Args<'_>) -> CommandResult<bool> {
        match (name, args.len()) {
            (b"MAXLEN" | b"MINID", 1..) => {
                let message =
                    "syntax error, MAXLEN and MINID options at the same time are not compatible";
                require(self.threshold.is_none(), message)?;
                self.approximate =
                    args.len() >= 2 && !args.take_keyword("=") && args.take_keyword("~");
                self.threshold = Some(match name {
                    b"MAXLEN" => Threshold::MaxLen(
                        args.take_at_least(0, "The MAXLEN argument must be >= 0.")?,
                    ),
                    _ => Threshold::MinId(ids::parse_exact_id(args.take_required()?)?),
                });
            }
            (b"LIMIT", 1..) => {
                self.limit = Some(args.take_at_least(0, "The LIMIT argument must be >= 0.")?)
            }
            _ if let (None, policy @ Some(_)) = (self.references, parse_references(name)) => {
                self.references = policy
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    pub fn finish(self, engine: &Engine) -> CommandResult<Option<Trim>> {
        let Self {
            threshold,
            approximate,
            limit,
            references,
        } = self;
        let message = "syntax error, LIMIT cannot be used without specifying a trimming strategy";
        require(threshold.is_some() || limit.unwrap_or(0) == 0, message)?;
        require(
            approximate || limit.is_none(),
            "syntax error, LIMIT cannot be used without the special ~ option",
        )?;
        let get_default_limit = || {
            engine
                .get_stream_defaults()
                .trim_block_entries
                .get()
                .saturating_mul(DEFAULT_LIMIT_BLOCKS)
        };
        let limit = approximate
            .then(|| limit.unwrap_or_else(get_default_limit))
            .filter(|&limit| limit > 0);
        Ok(threshold.map(|threshold| Trim {
            threshold,
            approximate,
            limit,
            references: references.unwrap_or_default(),
        }))
    }
}

pub fn xtrim(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let (key, mut args) = call.split_key()?;
    let mut options = TrimOptions::default();
    while let Some(argument) = args.take_optional() {
        if !options.parse_option(Keyword::from_argument(argument).as_bytes(), &mut args)? {
            return Err(CommandError::invalid_syntax());
        }
    }
    if options.threshold.is_none() {
        // Redis reports the missing strategy before it rejects a LIMIT of zero.
        options.limit.take_if(|limit| *limit == 0);
    }
    let trim = options.finish(&call.server.engine)?.ok_or_else(|| {
        CommandError::from_message("syntax error, XTRIM must be called with a trimming strategy")
    })?;
    call.reply.write_integer(txn.trim_stream(key, trim)?);
    Ok(())
}
