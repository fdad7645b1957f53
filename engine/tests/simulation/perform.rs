//! Runs an operation on the engine.

use penstock_engine::{
    AddOptions, AutoClaim, Deliveries, EntryId, GroupRead, HeaderUpdate, Idempotent, Key, Locking,
    NewGroup, NewMessage, Removal, Result, SetId, Txn,
};

use crate::observe::{self, messages, rows};
use crate::op::{Action, GroupAction, Name, Op, Reply, StoreAction, StreamAction};

pub fn perform(txn: &mut Txn<'_>, db: u8, op: &Op) -> Result<Reply> {
    let key = Key {
        db,
        name: op.key.as_bytes(),
    };
    match &op.action {
        Action::Delete => return Ok(Reply::Count(txn.delete_key(key)?.into())),
        Action::Rename { to } => txn.rename_key(
            key,
            Key {
                db,
                name: to.as_bytes(),
            },
        )?,
        Action::Expire { at_ms } => txn.set_expiry(key, *at_ms)?,
        Action::Flush => txn.flush_keys(Some(db))?,
        Action::Stream(action) => return perform_stream_action(txn, key, action),
        Action::Group(group, action) => return perform_group_action(txn, key, group, action),
        Action::Store(group, action) => return perform_store_action(txn, key, group, action),
    }
    Ok(Reply::Done)
}

fn perform_stream_action(txn: &mut Txn<'_>, key: Key<'_>, action: &StreamAction) -> Result<Reply> {
    Ok(match action {
        StreamAction::Add {
            id,
            fields,
            trim,
            token,
        } => {
            let idempotent = token.as_ref().map(|token| Idempotent {
                producer: b"p",
                token: Some(std::slice::from_ref(token)),
            });
            let add = AddOptions {
                id: *id,
                trim: *trim,
                idempotent,
                only_if_exists: false,
            };
            Reply::Id(
                txn.add_with(key, &add, &Vec::from_iter(fields.split(' ')))?
                    .expect("the stream is created"),
            )
        }
        StreamAction::Range {
            ids,
            direction,
            count,
        } => Reply::Rows(rows(txn.read_range(
            key,
            ids.clone(),
            *direction,
            Some(*count),
        )?)?),
        StreamAction::Inspect => Reply::Stream(observe::stream(txn, key)?),
        StreamAction::Trim(trim) => Reply::Count(txn.trim_stream(key, *trim)?),
        StreamAction::Remove {
            ids,
            references,
            acknowledging,
        } => Reply::Deletions(match acknowledging {
            Some(group) => txn.acknowledge_and_delete(key, group, ids, *references)?,
            None => txn.delete_entries(key, ids, *references)?,
        }),
        StreamAction::SetId(last_id) => txn
            .set_stream_id(
                key,
                SetId {
                    last_id: *last_id,
                    ..SetId::default()
                },
            )
            .map(|()| Reply::Done)?,
        StreamAction::Retain(retention) => {
            txn.set_retention(key, *retention).map(|()| Reply::Done)?
        }
    })
}

fn perform_group_action(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: Name,
    action: &GroupAction,
) -> Result<Reply> {
    let done = |()| Reply::Done;
    Ok(match *action {
        GroupAction::Create(start) => done(txn.create_group(
            key,
            group,
            NewGroup {
                start,
                ..NewGroup::default()
            },
        )?),
        GroupAction::Destroy => Reply::Count(txn.destroy_group(key, group)?.into()),
        GroupAction::Move(start) => done(txn.move_group(key, group, start, None)?),
        GroupAction::Configure(ref policy) => {
            done(txn.set_delivery_policy(key, group, policy.clone())?)
        }
        GroupAction::DeleteConsumer(consumer) => {
            Reply::Count(txn.delete_consumer(key, group, consumer)?)
        }
        GroupAction::Read {
            consumer,
            from,
            count,
            claim_idle_ms,
            no_ack,
        } => {
            let read = GroupRead {
                claim_idle_ms,
                no_ack,
                ..GroupRead::new(group, consumer, count)
            };
            let served = txn.read_group(&read, &[(key, from)])?.streams.pop();
            Reply::Rows(rows(
                served.map(|served| served.entries).unwrap_or_default(),
            )?)
        }
        GroupAction::Acknowledge(ref ids) => Reply::Count(txn.acknowledge(key, group, ids)?),
        GroupAction::Release(ref ids, release) => {
            let count = txn.nack(key, group, ids, release)?;
            Reply::Released {
                count,
                still_pending: txn.summarize_pending(key, group)?.count,
            }
        }
        GroupAction::Claim {
            consumer,
            ref ids,
            options,
        } => Reply::Rows(rows(
            txn.claim(key, group, consumer, ids, options)?.entries,
        )?),
        GroupAction::AutoClaim {
            consumer,
            min_idle_ms,
        } => {
            let all = AutoClaim {
                min_idle_ms,
                start: EntryId::MIN,
                count: 1 << 20,
                deliveries: Deliveries::Increment,
            };
            Reply::Rows(rows(
                txn.auto_claim(key, group, consumer, all)?.claimed.entries,
            )?)
        }
    })
}

fn perform_store_action(
    txn: &mut Txn<'_>,
    key: Key<'_>,
    group: Name,
    action: &StoreAction,
) -> Result<Reply> {
    Ok(match *action {
        StoreAction::Add {
            ref message,
            expected,
            deadline,
            ref target,
        } => {
            let id = Some(message.id.as_bytes());
            let seq = *message.seq;
            let new = NewMessage {
                id,
                seq,
                expected,
                deadline,
                target: target.as_ref(),
            };
            Reply::Added(
                txn.add_message(key, group, &new, &Vec::from_iter(message.fields.split(' ')))?
                    .0,
            )
        }
        StoreAction::Amend { complete, deadline } => {
            txn.update_group_header(
                key,
                group,
                HeaderUpdate {
                    complete,
                    deadline,
                    ..HeaderUpdate::default()
                },
            )?;
            let header = txn.get_group_header(key, group)?;
            Reply::Size((header.version > 0).then_some(header.size))
        }
        StoreAction::Remove { first } => {
            let removal = first.map_or(Removal::Group, Removal::First);
            Reply::Messages(messages(
                txn.remove_messages(key, group, removal, true)?.messages,
            )?)
        }
        StoreAction::Release => Reply::Count(txn.release_group(key, group, None)?.0),
        StoreAction::Lock { owner, ttl_ms } => Reply::Count(
            matches!(txn.lock_group(key, group, owner, ttl_ms)?, Locking::Held(_)).into(),
        ),
        StoreAction::Collect => {
            let first = observe::list_frozen_groups(txn, key)?
                .into_iter()
                .min_by_key(|it| it.1[0].fields.clone());
            let Some((name, _)) = first else {
                return Ok(Reply::Done);
            };
            Reply::Messages(messages(
                txn.remove_messages(key, name, Removal::Group, true)?
                    .messages,
            )?)
        }
    })
}
