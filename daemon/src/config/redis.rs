//! Redis's settings that Penstock does not have. One is accepted if its value describes what Penstock does anyway.
//! Any other value is an error that says what to do.

use anyhow::{Result, bail};

pub(super) const REDIS_CONF_ADVICE: &str = "Penstock does not read a redis.conf; write the settings as TOML \
    (port = 6379, dir = \"/var/lib/penstock\") and pass that file to --config; `penstock --help` lists them";

pub(super) struct RedisSetting {
    /// Separated by spaces. A trailing `*` matches any suffix.
    names: &'static str,
    /// The values that describe Penstock. CONFIG GET reports the first.
    accepted_values: &'static [&'static str],
    pub advice: &'static str,
}

const fn define_setting(
    names: &'static str,
    accepted_values: &'static [&'static str],
    advice: &'static str,
) -> RedisSetting {
    RedisSetting {
        names,
        accepted_values,
        advice,
    }
}

const NO_EVICTION: &str = "data is on disk and is never evicted; bound streams with XRETAIN or MAXLEN, and memory with --client-memory";

#[rustfmt::skip]
const REDIS_SETTINGS: &[RedisSetting] = &[
    define_setting("appendonly", &["yes", "true"], "every write is logged; for fewer syncs, set --appendfsync to everysec or no"),
    define_setting("save", &[""], "every write is logged, so there are no snapshots; remove it, and use `penstock backup` for copies"),
    define_setting("dbfilename appendfilename appenddirname aof-* auto-aof-* rdb* no-appendfsync-on-rewrite stop-writes-on-bgsave-error",
        &[], "there are no RDB or AOF files; remove it, and choose the data directory with --dir"),
    define_setting("maxmemory", &["0"], NO_EVICTION),
    define_setting("maxmemory-policy", &["noeviction"], NO_EVICTION),
    define_setting("maxmemory-clients", &[], "use --client-memory"),
    define_setting("daemonize", &["no", "false"], "the daemon stays in the foreground; run it under systemd or in a container"),
    define_setting("supervised", &["auto", "systemd", "no"], "systemd is notified whenever it starts the daemon; remove it"),
    define_setting("pidfile", &[], "no PID file is written; remove it, and let the service manager track the process"),
    define_setting("logfile", &[""], "the log goes to standard error; redirect that"),
    define_setting("syslog-*", &[], "the log goes to standard error; redirect that"),
    define_setting("loglevel", &[], "use --log-level"),
    define_setting("protected-mode", &["yes", "true"], "an address beyond loopback always needs --requirepass or --tls-ca-cert-file; remove it"),
    define_setting("databases", &["16"], "there are always 16 databases; remove it"),
    define_setting("timeout", &["0"], "idle clients are never disconnected; --stall-timeout applies to those that stop reading"),
    define_setting("io-threads io-threads-do-reads", &[], "use --threads"),
    define_setting("proto-max-bulk-len", &[], "use --max-request-size"),
    define_setting("client-query-buffer-limit client-output-buffer-limit", &[], "use --max-client-buffer or --client-memory"),
    define_setting("unixsocketperm", &["660"], "the socket's mode is 660; add its clients to the daemon's group"),
    define_setting("tls-port", &[], "use --port, which speaks only TLS once --tls-cert-file is set"),
    define_setting("tls-auth-clients", &[], "client certificates are required if and only if --tls-ca-cert-file is set; remove it"),
    define_setting("tls-key-file-pass", &[], "decrypt the key with `openssl pkey`, and restrict the file's permissions"),
    define_setting("tls-protocols tls-ciphers tls-ciphersuites tls-dh-params-file tls-prefer-server-ciphers tls-session-*",
        &[], "TLS 1.2 and 1.3 are served with fixed cipher suites; remove it"),
    define_setting("user aclfile", &[], "there is one user; set its password with --requirepass-file"),
    define_setting("replicaof slaveof masterauth masteruser replica-* repl-* min-replicas-* tls-replication",
        &[], "there is no replication; `penstock copy --follow` copies streams from another server"),
    define_setting("cluster-enabled", &["no", "false"], "there is no cluster mode; remove it"),
    define_setting("include", &[], "use --config, with one TOML file"),
    define_setting("stream-node-max-bytes", &[], "approximate trims follow --stream-node-max-entries alone; remove it"),
    define_setting("cluster-* loadmodule rename-command notify-keyspace-events enable-* hz dynamic-hz tcp-backlog tcp-keepalive \
        always-show-logo activedefrag activerehashing lazyfree-* latency-* maxmemory-samples hash-max-* list-* set-max-* zset-max-*",
        &[], "Penstock has no equivalent; remove it"),
];

pub(super) fn find_setting(name: &str) -> Option<&'static RedisSetting> {
    let is_match = |pattern: &str| {
        pattern
            .strip_suffix('*')
            .map_or(pattern == name, |prefix| name.starts_with(prefix))
    };
    REDIS_SETTINGS
        .iter()
        .find(|setting| setting.names.split(' ').any(is_match))
}

impl RedisSetting {
    /// The error omits `value`, which may be a password.
    pub fn check_value(&self, name: &str, value: &str) -> Result<()> {
        if self
            .accepted_values
            .iter()
            .any(|accepted| accepted.eq_ignore_ascii_case(value))
        {
            return Ok(());
        }
        let name = name.escape_debug();
        match self.accepted_values.first() {
            Some(accepted) => bail!(
                "Redis's setting {name} can only be {accepted:?} here: {}",
                self.advice
            ),
            None => bail!(
                "Redis's setting {name} does not apply here: {}",
                self.advice
            ),
        }
    }
}

/// Lists the names of Redis's settings that have a value that describes Penstock, with that value.
pub fn list_fixed_values() -> impl Iterator<Item = (&'static str, &'static str)> {
    REDIS_SETTINGS
        .iter()
        .filter_map(|setting| Some((setting.names, *setting.accepted_values.first()?)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{DATABASE_COUNT, declare_settings};

    #[test]
    fn no_pattern_matches_a_setting_of_penstock() {
        for setting in declare_settings(clap::Command::new("penstock")).get_arguments() {
            let name = setting.get_long().unwrap();
            assert!(find_setting(name).is_none(), "{name}");
        }
    }

    #[test]
    fn fixed_values_have_one_name_each_and_match_the_constants() {
        assert!(list_fixed_values().all(|(name, _)| !name.contains([' ', '*'])));
        assert!(list_fixed_values().any(|pair| pair == ("databases", &DATABASE_COUNT.to_string())));
    }
}
