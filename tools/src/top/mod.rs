//! `penstock top`: a live view of a daemon, from its metrics port.

mod interval;
mod scrape;
#[cfg(test)]
mod tests;
mod units;
mod view;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use self::interval::Interval;
use self::scrape::ScrapeResult;

/// More than a chart has columns.
const HISTORY_LENGTH: usize = 512;
/// The longest delay before a signal is handled.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The recent scrapes of one daemon, and the view of them.
pub struct Dashboard {
    address: String,
    password: Option<String>,
    previous: Option<ScrapeResult>,
    current: ScrapeResult,
    /// The newest first.
    history: VecDeque<EntryRates>,
    /// Why the last scrape failed, if it did.
    last_error: Option<String>,
}

struct EntryRates {
    added: f64,
    sent: f64,
}

impl Dashboard {
    pub fn connect(address: &str, password: Option<String>) -> Result<Self> {
        let first = fetch_metrics(address, password.as_deref()).with_context(|| {
            format!(
                "cannot read metrics from {address:?}, which must be the daemon's --metrics-bind and --metrics-port"
            )
        })?;
        Ok(Self {
            password,
            ..Self::new(address, first)
        })
    }

    fn new(address: &str, current: ScrapeResult) -> Self {
        Self {
            address: address.to_owned(),
            password: None,
            previous: None,
            current,
            history: VecDeque::new(),
            last_error: None,
        }
    }

    /// Shows a new scrape each `period`, until the user quits or `stop` is set.
    pub fn run(self, period: Duration, stop: &AtomicBool) -> Result<()> {
        let mut terminal = ratatui::try_init().context("cannot set up the terminal")?;
        let outcome = self.run_event_loop(&mut terminal, period, stop);
        ratatui::restore();
        outcome
    }

    fn run_event_loop(
        mut self,
        terminal: &mut DefaultTerminal,
        period: Duration,
        stop: &AtomicBool,
    ) -> Result<()> {
        let mut last_scrape_time = Instant::now();
        while !stop.load(Ordering::Relaxed) {
            terminal.draw(|frame| view::draw(frame, &self))?;
            if event::poll(
                period
                    .saturating_sub(last_scrape_time.elapsed())
                    .min(SIGNAL_POLL_INTERVAL),
            )? && is_quit(&event::read()?)
            {
                break;
            }
            if last_scrape_time.elapsed() >= period {
                last_scrape_time = Instant::now();
                self.record_scrape(fetch_metrics(&self.address, self.password.as_deref()));
            }
        }
        Ok(())
    }

    fn record_scrape(&mut self, scrape: Result<ScrapeResult>) {
        self.last_error = scrape.as_ref().err().map(ToString::to_string);
        if let Ok(scrape) = scrape {
            self.previous = Some(std::mem::replace(&mut self.current, scrape));
            let rate = |counter| self.get_interval().compute_rate(counter);
            let rates = EntryRates {
                added: rate("penstock_entries_added_total"),
                sent: rate("penstock_entries_sent_total"),
            };
            self.history.push_front(rates);
            self.history.truncate(HISTORY_LENGTH);
        }
    }

    fn get_interval(&self) -> Interval<'_> {
        Interval {
            previous: self.previous.as_ref().unwrap_or(&self.current),
            current: &self.current,
        }
    }
}

/// Takes `HOST:PORT`, or the URL that a browser would show.
fn fetch_metrics(address: &str, password: Option<&str>) -> Result<ScrapeResult> {
    let host = address
        .trim_start_matches("http://")
        .trim_end_matches('/')
        .trim_end_matches("/metrics");
    ScrapeResult::fetch(&format!("http://{host}/metrics"), password)
}

fn is_quit(event: &Event) -> bool {
    event
        .as_key_press_event()
        .is_some_and(|key| match key.code {
            KeyCode::Char('c') => key.modifiers.contains(KeyModifiers::CONTROL),
            code => matches!(code, KeyCode::Char('q') | KeyCode::Esc),
        })
}
