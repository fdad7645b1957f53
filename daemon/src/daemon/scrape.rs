//! Renders the response to `/metrics`.

use anyhow::Result;

use crate::metrics::{
    Exposition, Family, GroupStats, KeyspaceCollector, KeyspaceStats, NameVisibility, OTHER,
    SeriesStats, TopK, Totals,
};
use crate::server::{ProcessUsage, Server};

pub fn render_metrics(
    server: &Server,
    collector: &KeyspaceCollector,
    names: NameVisibility,
) -> Result<String> {
    let keyspace = collector.refresh_stats();
    let mut exposition = Exposition::default();
    let totals = server.meters.sum_totals();
    add_command_metrics(&mut exposition, &totals);
    add_unknown_commands(&mut exposition, server, names);
    add_client_metrics(&mut exposition, &totals, server);
    add_storage_metrics(&mut exposition, server)?;
    add_process_metrics(&mut exposition, server)?;
    let are_names_hidden = names == NameVisibility::Hidden;
    exposition.add_gauges([(
        "penstock_names_hidden",
        "1 if this scrape lacks the password for names.",
        are_names_hidden.into(),
    )]);
    if let Some(keyspace) = keyspace {
        add_keyspace_metrics(&mut exposition, &keyspace);
        add_group_metrics(&mut exposition, &keyspace.groups, names);
        add_store_metrics(&mut exposition, &keyspace, names);
    }
    Ok(exposition.encode()?)
}

fn add_command_metrics(exposition: &mut Exposition, totals: &Totals) {
    let mut calls = exposition.add_counter(
        "penstock_commands_total",
        "Commands run, also those inside EXEC.",
    );
    for (name, command) in &totals.commands {
        calls.add_series(&[("command", name)], command.call_count as f64);
    }
    let help = "Time from reading a request to sending its reply, without time spent blocked.";
    let mut latency = exposition.add_histogram("penstock_command_duration_seconds", help);
    for (name, command) in &totals.commands {
        latency.add_duration_series(&[("command", name)], &command.latency_us);
    }
    let mut blocked_count = exposition.add_histogram(
        "penstock_command_blocked_seconds",
        "Time that commands spent blocked.",
    );
    for (name, command) in totals
        .commands
        .iter()
        .filter(|(_, command)| command.blocked_us.count() > 0)
    {
        blocked_count.add_duration_series(&[("command", name)], &command.blocked_us);
    }
    let mut errors =
        exposition.add_counter("penstock_errors_total", "Error replies, by error code.");
    for (code, count) in &totals.errors {
        errors.add_series(&[("code", code)], *count as f64);
    }
}

fn add_unknown_commands(exposition: &mut Exposition, server: &Server, names: NameVisibility) {
    let counts = server.clients.unknown_commands.get_counts();
    let mut family = exposition.add_counter(
        "penstock_unknown_commands_total",
        "Requests for commands that do not exist here.",
    );
    match names {
        NameVisibility::Visible => counts
            .iter()
            .for_each(|(name, count)| family.add_series(&[("command", name)], *count as f64)),
        NameVisibility::Hidden if counts.is_empty() => {}
        NameVisibility::Hidden => family.add_series(
            &[("command", OTHER)],
            counts.iter().map(|(_, count)| *count as f64).sum(),
        ),
    }
}

fn add_client_metrics(exposition: &mut Exposition, totals: &Totals, server: &Server) {
    let traffic = totals.traffic;
    let (connected_count, blocked_count) = server.clients.count_clients();
    exposition.add_counters([
        (
            "penstock_entries_added_total",
            "Entries and messages added.",
            server.engine.stats().entries_added,
        ),
        (
            "penstock_entries_sent_total",
            "Entries in replies.",
            traffic.entries_sent,
        ),
        (
            "penstock_received_bytes_total",
            "Bytes received from clients.",
            traffic.received_bytes,
        ),
        (
            "penstock_sent_bytes_total",
            "Bytes sent to clients.",
            traffic.sent_bytes,
        ),
        (
            "penstock_offloaded_commands_total",
            "Commands that had to wait on a worker.",
            traffic.offloaded_commands,
        ),
        (
            "penstock_connections_total",
            "Clients admitted.",
            traffic.connections,
        ),
        (
            "penstock_connections_refused_total",
            "Clients refused at maxclients.",
            traffic.connections_refused,
        ),
        (
            "penstock_stalled_clients_total",
            "Clients disconnected for holding resources without reading.",
            traffic.stalled_clients,
        ),
    ]);
    let client_memory_limit = server
        .settings
        .limits
        .client_memory
        .map_or(0, |size| size.0);
    let tracking = server.clients.tracking.get_stats();
    exposition.add_gauges([
        (
            "penstock_client_memory_bytes",
            "Memory counted against client-memory.",
            server.memory.get_used_bytes() as u64,
        ),
        (
            "penstock_client_memory_limit_bytes",
            "The setting client-memory.",
            client_memory_limit as u64,
        ),
        (
            "penstock_tracking_clients",
            "Clients with CLIENT TRACKING on.",
            tracking.client_count as u64,
        ),
        (
            "penstock_tracking_keys",
            "Keys whose changes are reported to such clients.",
            tracking.key_count as u64,
        ),
        (
            "penstock_connected_clients",
            "Clients connected.",
            connected_count as u64,
        ),
        (
            "penstock_blocked_clients",
            "Clients waiting in a blocking command.",
            blocked_count as u64,
        ),
        (
            "penstock_max_clients",
            "The limit on connected clients.",
            server.settings.limits.maxclients.get() as u64,
        ),
    ]);
}

fn add_storage_metrics(exposition: &mut Exposition, server: &Server) -> Result<()> {
    let engine = &server.engine;
    let stats = engine.stats();
    let disk = engine.disk_usage()?;
    let recovery = engine.recovery();
    let commits = server.meters.commits.lock().clone();
    exposition
        .add_histogram("penstock_sync_duration_seconds", "Duration of each sync.")
        .add_duration_series(&[], &commits.sync_us);
    exposition
        .add_histogram(
            "penstock_commit_size_bytes",
            "Bytes written by each commit.",
        )
        .add_size_series(&[], &commits.bytes);
    exposition.add_counters([
        (
            "penstock_checkpoints_total",
            "Checkpoints written.",
            stats.checkpoints,
        ),
        (
            "penstock_compactions_total",
            "Compaction steps taken.",
            stats.compactions,
        ),
        (
            "penstock_expired_keys_total",
            "Keys that expired.",
            stats.expired_keys,
        ),
        (
            "penstock_dead_letters_total",
            "Entries moved to a dead-letter stream.",
            stats.dead_letters,
        ),
        (
            "penstock_message_groups_released_total",
            "Message groups released.",
            stats.groups_released,
        ),
        (
            "penstock_trimmed_unconsumed_total",
            "Entries trimmed before every group acked them.",
            stats.trimmed_unconsumed,
        ),
    ]);
    exposition.add_gauges([
        ("penstock_keys", "Keys in all databases.", stats.keys),
        (
            "penstock_segments",
            "Segment files of the log.",
            stats.segments,
        ),
        (
            "penstock_disk_used_bytes",
            "Disk space used by the data directory.",
            disk.used_bytes,
        ),
        (
            "penstock_disk_free_bytes",
            "Free space on the data directory's file system.",
            disk.free_bytes,
        ),
        (
            "penstock_disk_full",
            "1 while new entries are refused for lack of space.",
            stats.is_disk_full.into(),
        ),
        (
            "penstock_recovery_replayed_bytes",
            "Bytes replayed at the last start.",
            recovery.replayed_bytes,
        ),
        (
            "penstock_recovery_cut_bytes",
            "Bytes of a torn tail truncated at the last start.",
            recovery.cut_bytes,
        ),
    ]);
    exposition
        .add_gauge(
            "penstock_recovery_duration_seconds",
            "Duration of the last recovery.",
        )
        .set_value(recovery.took.as_secs_f64());
    Ok(())
}

fn add_keyspace_metrics(exposition: &mut Exposition, keyspace: &KeyspaceStats) {
    exposition.add_gauges([
        (
            "penstock_streams",
            "Streams in all databases.",
            keyspace.stream_count,
        ),
        (
            "penstock_streams_retention_suspended",
            "Streams whose retention trims nothing because they have no group.",
            keyspace.suspended_retention_count,
        ),
        (
            "penstock_consumer_groups",
            "Consumer groups of all streams.",
            keyspace.groups.count(),
        ),
        (
            "penstock_stores",
            "Message stores in all databases.",
            keyspace.stores.count(),
        ),
        (
            "penstock_survey_unreadable_keys",
            "Keys that the survey failed to read.",
            keyspace.unreadable_key_count,
        ),
    ]);
    exposition
        .add_gauge(
            "penstock_survey_age_seconds",
            "Time since the start of the survey that is shown.",
        )
        .set_value(keyspace.start_time.elapsed().as_secs_f64());
    exposition
        .add_gauge(
            "penstock_survey_duration_seconds",
            "Duration of the survey.",
        )
        .set_value(keyspace.duration.as_secs_f64());
}

fn add_group_metrics(
    exposition: &mut Exposition,
    groups: &TopK<GroupStats>,
    names: NameVisibility,
) {
    let family = exposition.add_gauge(
        "penstock_group_lag_entries",
        "Entries that the group has not been delivered.",
    );
    add_top_series(family, groups, names, |group| group.lag as f64);
    let family = exposition.add_gauge(
        "penstock_group_pending_entries",
        "Entries delivered and not acknowledged.",
    );
    add_top_series(family, groups, names, |group| group.pending as f64);
    let family = exposition.add_gauge(
        "penstock_group_oldest_unread_age_seconds",
        "Age of the first unread entry, by its ID.",
    );
    add_top_series(family, groups, names, |group| {
        group.oldest_unread_ms as f64 / 1e3
    });
    let family = exposition.add_gauge(
        "penstock_group_oldest_pending_age_seconds",
        "Longest time since a pending entry's delivery.",
    );
    add_top_series(family, groups, names, |group| {
        group.oldest_pending_ms as f64 / 1e3
    });
    let family = exposition.add_counter(
        "penstock_group_redeliveries_total",
        "Deliveries after an entry's first.",
    );
    add_top_series(family, groups, names, |group| group.redelivered as f64);
    let family = exposition.add_counter(
        "penstock_group_dead_letters_total",
        "Entries moved to the group's dead-letter stream.",
    );
    add_top_series(family, groups, names, |group| group.dead_lettered as f64);
}

fn add_store_metrics(
    exposition: &mut Exposition,
    KeyspaceStats { stores, .. }: &KeyspaceStats,
    names: NameVisibility,
) {
    add_top_series(
        exposition.add_gauge("penstock_store_groups", "Message groups, frozen ones too."),
        stores,
        names,
        |it| it.0.groups as f64,
    );
    add_top_series(
        exposition.add_gauge("penstock_store_messages", "Messages held."),
        stores,
        names,
        |it| it.0.messages as f64,
    );
    add_top_series(
        exposition.add_gauge("penstock_store_timers", "Pending deadlines."),
        stores,
        names,
        |it| it.0.timers as f64,
    );
    add_top_series(
        exposition.add_gauge("penstock_store_locks", "Locks held."),
        stores,
        names,
        |it| it.0.locks as f64,
    );
}

fn add_top_series<F: SeriesStats>(
    mut family: Family<'_>,
    top_k: &TopK<F>,
    names: NameVisibility,
    get_value: fn(&F) -> f64,
) {
    top_k
        .list_series(names)
        .into_iter()
        .for_each(|(labels, stats)| family.add_series(&labels, get_value(stats)));
}

fn add_process_metrics(exposition: &mut Exposition, server: &Server) -> Result<()> {
    let usage = ProcessUsage::read()?;
    let driver = server.settings.driver.to_string();
    let labels = [("version", env!("CARGO_PKG_VERSION")), ("driver", &driver)];
    exposition
        .add_gauge("penstock_build_info", "The version and the driver in use.")
        .add_series(&labels, 1.0);
    exposition.add_gauges([
        (
            "penstock_uptime_seconds",
            "Time since the start.",
            server.start_time.elapsed().as_secs(),
        ),
        (
            "penstock_heap_bytes",
            "Resident memory that is not a mapped file.",
            usage.heap_bytes,
        ),
        (
            "process_resident_memory_bytes",
            "Resident memory, with mapped data files.",
            usage.resident_bytes,
        ),
    ]);
    exposition
        .add_counter("process_cpu_seconds_total", "User and system CPU time.")
        .set_value(usage.user_seconds + usage.system_seconds);
    Ok(())
}
