//! Draws the screen.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Min};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Cell, Paragraph, RenderDirection, Row, Sparkline, Table};

use super::Dashboard;
use super::interval::{GroupStats, Interval};
use super::scrape::get_label;
use super::units::{format_age, format_bound, format_bytes, format_count};

pub fn draw(frame: &mut Frame<'_>, dashboard: &Dashboard) {
    let [title, body] = Layout::vertical([Length(1), Fill(1)]).areas(frame.area());
    let [charts, middle, bottom] = Layout::vertical([Length(5), Length(9), Fill(1)]).areas(body);
    let halves = Layout::horizontal([Fill(1), Min(43)]);
    let [added, sent] = halves.areas(charts);
    let [left, right] = halves.areas(middle);
    let interval = dashboard.get_interval();
    frame.render_widget(build_heading(dashboard), title);
    draw_chart(
        frame,
        added,
        "Entries added",
        Color::Green,
        dashboard.history.iter().map(|rates| rates.added),
    );
    draw_chart(
        frame,
        sent,
        "Entries sent",
        Color::Cyan,
        dashboard.history.iter().map(|rates| rates.sent),
    );
    frame.render_widget(build_command_table(interval), left);
    frame.render_widget(build_server_panel(interval), right);
    frame.render_widget(build_group_table(interval), bottom);
}

fn build_heading(dashboard: &Dashboard) -> Line<'_> {
    if let Some(last_error) = &dashboard.last_error {
        return format!(" No answer, so these figures are old: {last_error}")
            .red()
            .bold()
            .into();
    }
    let build = |name| {
        dashboard
            .current
            .iter_series("penstock_build_info")
            .map(|item| get_label(item, name))
            .collect::<String>()
    };
    let uptime = format_age(dashboard.current.sum_series("penstock_uptime_seconds"));
    Line::from(vec![
        format!(" Penstock {}", build("version")).bold(),
        format!("  {}  {}  up {uptime}", dashboard.address, build("driver")).into(),
        "  q quits".dim(),
    ])
}

fn build_panel(title: String) -> Block<'static> {
    Block::bordered()
        .border_style(Style::new().dark_gray())
        .title(format!(" {title} ").fg(Color::Reset).bold())
}

/// `rates` has the newest first.
fn draw_chart(
    frame: &mut Frame<'_>,
    area: Rect,
    name: &str,
    color: Color,
    rates: impl Iterator<Item = f64>,
) {
    let rates: Vec<_> = rates.take(area.width.saturating_sub(2).into()).collect();
    let title = format!(
        "{name}: {}/s",
        format_count(rates.first().copied().unwrap_or(0.0))
    );
    let bars = Sparkline::default().data(rates.iter().map(|rate| rate.ceil() as u64));
    frame.render_widget(
        bars.direction(RenderDirection::RightToLeft)
            .fg(color)
            .block(build_panel(title)),
        area,
    );
}

/// A row of names on the left and values on the right.
fn build_row<T: Into<Line<'static>>>(
    names: impl IntoIterator<Item = T>,
    values: impl IntoIterator<Item = T>,
) -> Row<'static> {
    let values = values.into_iter().map(|value| value.into().right_aligned());
    Row::new(
        names
            .into_iter()
            .map(Into::into)
            .chain(values)
            .map(Cell::from),
    )
}

fn build_command_table(interval: Interval<'_>) -> Table<'static> {
    let latencies = interval
        .compute_latencies("penstock_command_duration_seconds")
        .into_iter();
    let rows = latencies.map(|item| {
        build_row(
            [item.name],
            [
                format_count(item.per_second),
                format_bound(item.median),
                format_bound(item.p99),
            ],
        )
    });
    Table::new(rows, [Fill(1), Length(7), Length(7), Length(7)])
        .header(build_row(["command"], ["calls/s", "median", "p99"]).yellow())
        .block(build_panel("Latency".into()))
}

fn build_server_panel(interval: Interval<'_>) -> Paragraph<'static> {
    let total = |metric| interval.current.sum_series(metric);
    let rate = |counter| interval.compute_rate(counter);
    let number = |metric| format_count(total(metric));
    let size = |metric| format_bytes(total(metric));
    let syncs = match interval
        .compute_latencies("penstock_sync_duration_seconds")
        .first()
    {
        Some(syncs) => format!(
            "{}/s, p99 {}",
            format_count(syncs.per_second),
            format_bound(syncs.p99)
        ),
        None => "0/s".into(),
    };
    let disk = Span::from(format!(
        "{} used, {} free",
        size("penstock_disk_used_bytes"),
        size("penstock_disk_free_bytes")
    ));
    let disk = if total("penstock_disk_full") > 0.0 {
        format!("FULL: {disk}").red().bold()
    } else {
        disk
    };
    let clients = format!(
        "{}, {} blocked",
        number("penstock_connected_clients"),
        number("penstock_blocked_clients")
    );
    let [received, sent] = ["penstock_received_bytes_total", "penstock_sent_bytes_total"]
        .map(|item| format_bytes(rate(item)));
    let cpu_percent = 100.0 * rate("process_cpu_seconds_total");
    let lines = [
        ("clients", clients.into()),
        ("net/s", format!("{received} in, {sent} out").into()),
        (
            "errors",
            format!("{}/s", format_count(rate("penstock_errors_total"))).into(),
        ),
        ("syncs", syncs.into()),
        ("disk", disk),
        (
            "process",
            format!(
                "{cpu_percent:.0}% CPU, {} heap",
                size("penstock_heap_bytes")
            )
            .into(),
        ),
        ("keys", number("penstock_keys").into()),
    ];
    let lines = lines.map(|(name, value)| Line::from(vec![format!("{name:8}").yellow(), value]));
    Paragraph::new(lines.to_vec()).block(build_panel("Server".into()))
}

fn build_group_table(interval: Interval<'_>) -> Table<'static> {
    let survey_age = match interval.current.sum_series("penstock_survey_age_seconds") {
        seconds @ 1.0.. => format!(", {} ago", format_age(seconds)),
        _ => String::new(),
    };
    let are_names_hidden = interval.current.sum_series("penstock_names_hidden") > 0.0;
    let title = if are_names_hidden {
        "All groups (names need --password-file)"
    } else {
        "Groups with most lag"
    };
    let columns = [
        "lag", "lag/s", "oldest", "pending", "oldest", "redeliv", "dead",
    ];
    let widths = [Fill(1), Fill(1)]
        .into_iter()
        .chain(columns.map(|_| Length(7)));
    Table::new(
        interval.list_groups().into_iter().map(build_group_row),
        widths,
    )
    .header(build_row(["stream", "group"], columns).yellow())
    .block(build_panel(format!("{title}{survey_age}")))
}

fn build_group_row(group: GroupStats) -> Row<'static> {
    let trend = match group.lag_per_second {
        Some(change @ 1.0..) => format!("+{}", format_count(change)).red(),
        Some(change @ ..=-1.0) => format_count(change).green(),
        _ => "-".into(),
    };
    let values = [
        format_count(group.lag).bold(),
        trend,
        format_age(group.oldest_unread_seconds).into(),
        format_count(group.pending).into(),
        format_age(group.oldest_pending_seconds).into(),
        format_count(group.redelivered).into(),
        format_count(group.dead_letters).into(),
    ];
    build_row([group.stream.into(), group.name.into()], values)
}
