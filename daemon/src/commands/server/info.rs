//! INFO: Redis's sections and field names, with Penstock's true values.

use std::cell::LazyCell;
use std::fmt::{Display, Write};
use std::time::SystemTime;

use penstock_engine::Txn;

use crate::commands::Call;
use crate::commands::error::{CommandError, CommandResult};
use crate::config::DATABASE_COUNT;
use crate::metrics::Totals;
use crate::server::{ProcessUsage, Server};

/// The version whose stream commands Penstock implements. Clients choose features by it.
pub const REDIS_VERSION: &str = "8.10.0";

type Section = fn(&mut InfoWriter<'_, '_>);

/// Each section's title, whether INFO without arguments includes it, and its writer.
const SECTIONS: [(&str, bool, Section); 13] = [
    ("Server", true, write_server_section),
    ("Clients", true, write_clients_section),
    ("Memory", true, write_memory_section),
    ("Persistence", true, write_persistence_section),
    ("Stats", true, write_stats_section),
    ("Replication", true, write_replication_section),
    ("CPU", true, write_cpu_section),
    ("Modules", true, |_| {}),
    ("Commandstats", false, write_command_stats_section),
    ("Errorstats", true, write_error_stats_section),
    ("Latencystats", false, write_latency_stats_section),
    ("Cluster", true, |writer| {
        writer.write_field("cluster_enabled", 0)
    }),
    ("Keyspace", true, write_keyspace_section),
];

struct InfoWriter<'a, 'e> {
    text: String,
    server: &'a Server,
    /// Summing the meters merges every thread's histograms, so only the sections that show them pay for it.
    totals: &'a LazyCell<Totals, &'a dyn Fn() -> Totals>,
    usage: &'a ProcessUsage,
    txn: &'a mut Txn<'e>,
}

impl InfoWriter<'_, '_> {
    fn write_field(&mut self, name: impl Display, value: impl Display) {
        write!(self.text, "{name}:{value}\r\n").expect("a string takes any write");
    }
}

pub fn handle_info(call: &mut Call<'_>, txn: &mut Txn<'_>) -> CommandResult {
    let requested_sections = call.get_args().0;
    let is_requested = |name: &str| {
        requested_sections
            .iter()
            .any(|section| section.eq_ignore_ascii_case(name.as_bytes()))
    };
    let includes_all = is_requested("all") || is_requested("everything");
    let includes_default = requested_sections.is_empty() || is_requested("default");
    let usage = ProcessUsage::read()
        .map_err(|error| CommandError::from_message(&format!("cannot read /proc/self: {error}")))?;
    let sum_meters: &dyn Fn() -> Totals = &|| call.server.meters.sum_totals();
    let totals = LazyCell::new(sum_meters);
    let mut writer = InfoWriter {
        text: String::new(),
        server: call.server,
        totals: &totals,
        usage: &usage,
        txn,
    };
    for (title, is_default, write_section) in SECTIONS {
        if includes_all || (includes_default && is_default) || is_requested(title) {
            let separator = if writer.text.is_empty() { "" } else { "\r\n" };
            writer.text += &format!("{separator}# {title}\r\n");
            write_section(&mut writer);
        }
    }
    call.reply.write_text(&writer.text);
    Ok(())
}

fn write_server_section(writer: &mut InfoWriter<'_, '_>) {
    let server = writer.server;
    let system = rustix::system::uname();
    let os =
        [system.sysname(), system.release(), system.machine()].map(|part| part.to_string_lossy());
    let uptime_s = server.start_time.elapsed().as_secs();
    writer.write_field("redis_version", REDIS_VERSION);
    writer.write_field("penstock_version", env!("CARGO_PKG_VERSION"));
    writer.write_field("redis_mode", "standalone");
    writer.write_field("os", os.join(" "));
    writer.write_field("arch_bits", usize::BITS);
    writer.write_field("multiplexing_api", server.settings.driver);
    writer.write_field("threads", server.settings.threads);
    writer.write_field("process_id", std::process::id());
    writer.write_field("run_id", &server.run_id);
    writer.write_field("tcp_port", server.settings.port);
    writer.write_field(
        "server_time_usec",
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_micros(),
    );
    writer.write_field("uptime_in_seconds", uptime_s);
    writer.write_field("uptime_in_days", uptime_s / (24 * 60 * 60));
}

fn write_clients_section(writer: &mut InfoWriter<'_, '_>) {
    let (connected, blocked) = writer.server.clients.count_clients();
    writer.write_field("connected_clients", connected);
    writer.write_field("maxclients", writer.server.settings.limits.maxclients);
    writer.write_field("blocked_clients", blocked);
    writer.write_field(
        "tracking_clients",
        writer.server.clients.tracking.get_stats().client_count,
    );
}

fn write_memory_section(writer: &mut InfoWriter<'_, '_>) {
    for (name, bytes) in [
        ("used_memory", writer.usage.heap_bytes),
        ("used_memory_rss", writer.usage.resident_bytes),
    ] {
        writer.write_field(name, bytes);
        writer.write_field(
            format_args!("{name}_human"),
            format_args!("{:.2}M", bytes as f64 / f64::from(1 << 20)),
        );
    }
    writer.write_field("mem_clients_normal", writer.server.memory.get_used_bytes());
    if let Some(limit) = &writer.server.settings.limits.client_memory {
        writer.write_field("maxmemory_clients", limit.0);
    }
    writer.write_field("maxmemory", 0);
    writer.write_field("maxmemory_policy", "noeviction");
}

fn write_persistence_section(writer: &mut InfoWriter<'_, '_>) {
    let stats = writer.server.engine.stats();
    writer.write_field("loading", 0);
    writer.write_field("aof_enabled", 1);
    writer.write_field(
        "aof_last_write_status",
        if stats.is_disk_full { "err" } else { "ok" },
    );
    writer.write_field("confirmed_commit", stats.confirmed);
    writer.write_field("synced_commit", stats.synced);
    writer.write_field("log_segments", stats.segments);
    writer.write_field("checkpoints", stats.checkpoints);
    writer.write_field("compactions", stats.compactions);
}

fn write_stats_section(writer: &mut InfoWriter<'_, '_>) {
    let Totals {
        commands,
        errors,
        traffic,
    } = &**writer.totals;
    writer.write_field("total_connections_received", traffic.connections);
    writer.write_field(
        "total_commands_processed",
        commands
            .values()
            .map(|command| command.call_count)
            .sum::<u64>(),
    );
    writer.write_field("total_net_input_bytes", traffic.received_bytes);
    writer.write_field("total_net_output_bytes", traffic.sent_bytes);
    writer.write_field("rejected_connections", traffic.connections_refused);
    writer.write_field("expired_keys", writer.server.engine.stats().expired_keys);
    writer.write_field("evicted_keys", 0);
    let tracking = writer.server.clients.tracking.get_stats();
    writer.write_field("tracking_total_keys", tracking.key_count);
    writer.write_field("tracking_total_prefixes", tracking.prefix_count);
    writer.write_field("total_error_replies", errors.values().sum::<u64>());
    writer.write_field(
        "total_entries_added",
        writer.server.engine.stats().entries_added,
    );
    writer.write_field("total_entries_sent", traffic.entries_sent);
}

fn write_replication_section(writer: &mut InfoWriter<'_, '_>) {
    writer.write_field("role", "master");
    writer.write_field("connected_slaves", 0);
}

fn write_cpu_section(writer: &mut InfoWriter<'_, '_>) {
    let usage = writer.usage;
    writer.write_field("used_cpu_sys", format_args!("{:.6}", usage.system_seconds));
    writer.write_field("used_cpu_user", format_args!("{:.6}", usage.user_seconds));
}

fn write_command_stats_section(writer: &mut InfoWriter<'_, '_>) {
    for (name, command) in writer
        .totals
        .commands
        .iter()
        .filter(|(_, command)| command.call_count + command.rejection_count > 0)
    {
        let calls = command.call_count;
        let rejected = command.rejection_count;
        let failed = command.failure_count;
        let usec = command.execution_time.as_micros();
        let usec_per_call = command.execution_time.as_secs_f64() * 1e6 / calls.max(1) as f64;
        writer.write_field(
            format_args!("cmdstat_{name}"),
            format_args!(
                "calls={calls},usec={usec},usec_per_call={usec_per_call:.2},rejected_calls={rejected},failed_calls={failed}"
            ),
        );
    }
}

fn write_error_stats_section(writer: &mut InfoWriter<'_, '_>) {
    for (code, count) in &writer.totals.errors {
        writer.write_field(
            format_args!("errorstat_{code}"),
            format_args!("count={count}"),
        );
    }
}

fn write_latency_stats_section(writer: &mut InfoWriter<'_, '_>) {
    for (name, command) in writer
        .totals
        .commands
        .iter()
        .filter(|(_, command)| command.latency_us.count() > 0)
    {
        let format_percentile = |percentile| {
            format!(
                "p{percentile}={}.000",
                command.latency_us.get_percentile(percentile)
            )
        };
        writer.write_field(
            format_args!("latency_percentiles_usec_{name}"),
            [50.0, 99.0, 99.9].map(format_percentile).join(","),
        );
    }
}

fn write_keyspace_section(writer: &mut InfoWriter<'_, '_>) {
    for db in 0..DATABASE_COUNT {
        let count = writer.txn.count_keys(db);
        if count.keys > 0 {
            let keys = count.keys;
            let expires = count.expiring;
            let ttl_ms = count.mean_ttl_ms(writer.txn.now_ms());
            writer.write_field(
                format_args!("db{db}"),
                format_args!("keys={keys},expires={expires},avg_ttl={ttl_ms}"),
            );
        }
    }
}
