//! From a metrics page to the text on the screen.

use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::*;

/// A page after `fast_count` adds of 80 µs and `slow_count` ones of 4 ms, with groups of these streams and lags.
fn format_page(fast_count: u64, slow_count: u64, lags: &[(&str, f64)]) -> String {
    let total = fast_count + slow_count;
    let mut page = format!(
        r#"penstock_build_info 1
penstock_entries_added_total {total}
# TYPE penstock_command_duration_seconds histogram
penstock_command_duration_seconds_bucket{{command="xadd",le="0.0001"}} {fast_count}
penstock_command_duration_seconds_bucket{{command="xadd",le="0.005"}} {total}
penstock_command_duration_seconds_bucket{{command="xadd",le="+Inf"}} {total}
"#
    );
    for (stream, lag) in lags {
        let stream = stream.replace('"', "\\\"");
        page += &format!(
            "penstock_group_lag_entries{{db=\"0\",stream=\"{stream}\",group=\"g\"}} {lag}\n"
        );
    }
    page
}

/// A dashboard that scraped these pages two seconds apart.
fn create_dashboard(previous: &str, current: &str) -> Dashboard {
    let start = Instant::now();
    let mut dashboard = Dashboard::new("test", ScrapeResult::parse(previous, start).unwrap());
    dashboard.record_scrape(ScrapeResult::parse(current, start + Duration::from_secs(2)));
    dashboard
}

/// The screen's text, with each run of spaces as one.
fn render_screen(dashboard: &Dashboard, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    let frame = terminal.draw(|frame| view::draw(frame, dashboard)).unwrap();
    let text: String = frame
        .buffer
        .content
        .iter()
        .map(|cell| cell.symbol())
        .collect();
    text.split(' ')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn rates_and_percentiles_are_those_of_the_last_interval() {
    let screen = render_screen(
        &create_dashboard(&format_page(0, 5_000, &[]), &format_page(180, 5_020, &[])),
        100,
        24,
    );
    assert!(
        screen.contains("Entries added: 100/s") && screen.contains("xadd 100 ≤100 µs ≤5 ms"),
        "{screen}"
    );
}

#[test]
fn counters_start_again_after_a_restart() {
    let screen = render_screen(
        &create_dashboard(&format_page(9_000, 0, &[]), &format_page(0, 20, &[])),
        100,
        24,
    );
    assert!(
        screen.contains("Entries added: 10/s") && screen.contains("xadd 10 ≤5 ms ≤5 ms"),
        "{screen}"
    );
}

#[test]
fn groups_come_by_lag_and_their_names_stay_text() {
    let hostile_name = "a\x1b[2J\",b=\"}";
    let dashboard = create_dashboard(
        &format_page(0, 0, &[(hostile_name, 9.0), ("far", 20_000.0)]),
        &format_page(0, 0, &[(hostile_name, 5.0), ("far", 20_100.0)]),
    );
    let screen = render_screen(&dashboard, 100, 24);
    let find_row = |row| {
        screen
            .find(row)
            .unwrap_or_else(|| panic!("no {row} in {screen}"))
    };
    assert!(find_row("far g 20.1k +50") < find_row("a\u{fffd}[2J\",b=\"} g 5 -2"));
}

#[test]
fn a_page_of_another_program_is_reported_and_the_previous_values_stay() {
    let dashboard = create_dashboard(&format_page(0, 0, &[("kept", 7.0)]), "up 1\n");
    let text = render_screen(&dashboard, 100, 24);
    assert!(
        text.contains("not Penstock's metrics") && text.contains("kept g 7"),
        "{text}"
    );
    assert_eq!(render_screen(&dashboard, 3, 1), "No");
}

#[test]
fn hidden_names_come_with_the_flag_that_shows_them() {
    let hidden = format_page(0, 0, &[]) + "penstock_names_hidden 1\n";
    assert!(
        render_screen(&create_dashboard(&hidden, &hidden), 100, 24)
            .contains("names need --password-file")
    );
}
