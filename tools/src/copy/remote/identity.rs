//! Checks that a copy between two servers is safe, and detects their capabilities and clock offset.

use anyhow::{Result, ensure};
use penstock_resp::Command;

use super::{Endpoint, Server, Source, Target, reply};

/// The first version to report `entries-added` and `entries-read`, and to let a client set them.
const MIN_MAJOR_VERSION: u32 = 7;

/// The reply to INFO.
struct Info(String);

impl Info {
    fn get(&self, field: &str) -> Option<&str> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
    }

    fn has_same_field(&self, other: &Self, field: &str) -> bool {
        self.get(field).is_some() && self.get(field) == other.get(field)
    }
}

/// Connects to both servers. It refuses a target whose writes would reach the source.
pub fn connect_servers(from: &Endpoint, to: &Endpoint) -> Result<(Source, Target)> {
    let mut source = Source::connect("source", from)?;
    let mut target = Target::connect("target", to)?;
    let source_info = source.check_server()?;
    let target_info = target.check_server()?;
    let server_pair = format!("{} and {}", source.description, target.description);
    ensure!(
        !source_info.has_same_field(&target_info, "run_id"),
        "{server_pair} are the same server"
    );
    ensure!(
        !source_info.has_same_field(&target_info, "master_replid"),
        "{server_pair} replicate the same data"
    );

    source.check_replication()?;
    target.capabilities.has_xnack = target.has_command("xnack")?;
    target.capabilities.has_xcfgset = target.has_command("xcfgset")?;

    // Clocks that agree as far as a round trip can tell get no shift, and times are then copied exactly.
    let before = source.read_time_ms()?;
    let target_now = target.read_time_ms()?;
    let after = source.read_time_ms()?;
    source.clock_shift_ms = target_now - target_now.max(before).min(after);
    Ok((source, target))
}

impl<Access> Server<Access> {
    /// Refuses a replica that does not receive its primary's writes.
    pub fn check_replication(&mut self) -> Result<()> {
        let info = self.read_info()?;
        ensure!(
            info.get("master_link_status")
                .is_none_or(|status| status == "up"),
            "{} is a replica whose link to its primary is down, so its data may be stale or missing: \
             copy from the primary, or promote it with REPLICAOF NO ONE",
            self.description
        );
        Ok(())
    }

    /// The databases other than the selected one that have keys, as in `db3`.
    pub fn list_other_databases(&mut self) -> Result<Vec<String>> {
        let info = self.read_info()?;
        let databases = info.0.lines().filter_map(|line| {
            line.strip_prefix("db")?
                .split_once(":keys=")?
                .0
                .parse()
                .ok()
        });
        Ok(databases
            .filter(|&database: &i64| database != self.database)
            .map(|database| format!("db{database}"))
            .collect())
    }

    fn read_info(&mut self) -> Result<Info> {
        Ok(Info(
            String::from_utf8_lossy(&self.read_one(Command::new("INFO"), reply::parse_bytes)?)
                .into(),
        ))
    }

    fn has_command(&mut self, name: &str) -> Result<bool> {
        self.read_one(Command::new("COMMAND").arg("INFO").arg(name), |info| {
            Ok(!info.get_item(0)?.is_null())
        })
    }

    fn check_server(&mut self) -> Result<Info> {
        let info = self.read_info()?;
        let major = info
            .get("redis_version")
            .and_then(|version| version.split('.').next()?.parse().ok());
        ensure!(
            major >= Some(MIN_MAJOR_VERSION),
            "{} is older than Redis {MIN_MAJOR_VERSION}.0",
            self.description
        );
        ensure!(
            info.get("cluster_enabled") != Some("1"),
            "{} is part of a cluster, which is not supported",
            self.description
        );
        self.capabilities.has_policies = info.get("penstock_version").is_some();
        self.capabilities.has_store_dumps =
            self.capabilities.has_policies && self.has_command("mg.dump")?;
        // These options cannot be probed. They were added together with MG.DUMP.
        self.capabilities.has_delays = self.capabilities.has_store_dumps;
        Ok(info)
    }

    pub fn read_time_ms(&mut self) -> Result<i64> {
        self.read_one(Command::new("TIME"), reply::parse_time_ms)
    }
}
