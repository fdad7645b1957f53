//! The aggregator load: messages join groups, and each full group is announced on a stream.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::driver::StopCondition;
use super::measurement::Measurement;
use super::session::Session;
use super::template::Counter;
use crate::resp::{encode, parse_count};

const GROUP_SIZE: u64 = 10;

/// The least that a script must do for the effect of MG.ADD: refuse a duplicate, store the
/// message, and freeze and announce a full group. It keeps no header and no order of arrival.
const SCRIPT: &str = "
if redis.call('HSETNX', KEYS[1], ARGV[1], cmsgpack.pack(unpack(ARGV, 3))) == 0 then
  return {'duplicate', 0}
end
local size = redis.call('HLEN', KEYS[1])
if size < tonumber(ARGV[2]) then return {'added', size} end
local frozen = KEYS[1] .. ':frozen'
redis.call('RENAME', KEYS[1], frozen)
redis.call('XADD', KEYS[2], '*', 'frozen', frozen, 'group', KEYS[1], 'size', size, 'reason', 'complete')
return {'released', size}";

impl Session {
    pub(super) fn aggregate(&mut self, duration: Duration) -> Result<Measurement> {
        let store = self.keys.format_key("store");
        let done = self.keys.format_stream_key(0);
        let group = "#########";
        let id = "##########";
        let mut client = self.connect()?;
        let request = if client
            .call("COMMAND INFO MG.ADD")?
            .get_item(0)?
            .as_items()
            .is_ok()
        {
            format!("MG.ADD {store} {group} {id} SIZE {GROUP_SIZE} INTO {done} FIELDS")
        } else {
            let mut load = Vec::new();
            encode::write_request_prefix(&mut load, "SCRIPT LOAD", 1);
            encode::write_bulk(&mut load, SCRIPT.as_bytes());
            let digest = client.exchange(&load, 1)?[0]
                .as_bytes()?
                .escape_ascii()
                .to_string();
            format!("EVALSHA {digest} 2 {store}:{group} {done} {id} {GROUP_SIZE}")
        };
        let counters = [
            Counter {
                every: GROUP_SIZE,
                ..Counter::SERIAL
            },
            Counter::SERIAL,
        ];
        let measurement = self.write(
            &request,
            &counters,
            u64::MAX,
            StopCondition::Elapsed(duration),
        )?;
        let released = parse_count(&client.call(&format!("XLEN {done}"))?)?;
        let full = self.tracker.written_count() / GROUP_SIZE;
        ensure!(
            released == full,
            "{released} groups were released, of {full} that are full"
        );
        Ok(measurement)
    }
}
