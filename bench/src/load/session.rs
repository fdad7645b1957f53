//! One workload on one server: its set-up, its timed run and its checks.

use std::mem::replace;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::ProgressBar;

use super::connection::Role;
use super::consumer::{Consumer, format_group_name};
use super::driver::{ClientRoles, Driver, StopCondition};
use super::keys::KeyNamespace;
use super::measurement::Measurement;
use super::pager::{Pager, Paging};
use super::payload::Payload;
use super::producer::Producer;
use super::target::Target;
use super::template::{Counter, Template};
use super::tracker::DeliveryTracker;
use super::workload::{AckMode, Workload, WorkloadKind};
use crate::resp::{Client, encode};

/// Untimed writes and reads move about this much in a batch.
const BULK_BATCH_BYTES: usize = 128 << 10;

pub struct Session {
    pub target: Target,
    /// May change between steps, apart from the streams, groups, fields and values.
    pub workload: Workload,
    pub keys: KeyNamespace,
    pub tracker: DeliveryTracker,
    progress: ProgressBar,
}

impl Session {
    pub fn new(target: Target, workload: Workload, progress: &ProgressBar) -> Result<Self> {
        workload.validate()?;
        let payload = Payload::new(workload.fields, workload.value_bytes);
        let tracker = DeliveryTracker::new(payload, workload.streams, workload.groups);
        Ok(Self {
            target,
            workload,
            keys: KeyNamespace::unique(),
            tracker,
            progress: progress.clone(),
        })
    }

    pub fn connect(&self) -> Result<Client> {
        Client::connect(self.target.address)
    }

    /// Creates what the workload reads.
    pub fn prepare(&mut self) -> Result<()> {
        let Workload { kind, backlog, .. } = self.workload;
        if matches!(
            kind,
            WorkloadKind::Consume | WorkloadKind::Range | WorkloadKind::AutoClaim
        ) {
            self.fill(backlog)?;
        }
        if matches!(
            kind,
            WorkloadKind::Consume | WorkloadKind::EndToEnd | WorkloadKind::AutoClaim
        ) {
            self.create_groups()?;
        }
        if kind == WorkloadKind::AutoClaim {
            self.run_with_workload(
                Workload {
                    acks: AckMode::Never,
                    ..self.get_bulk_workload()
                },
                Self::consume,
            )?;
        }
        Ok(())
    }

    /// Runs the workload for `duration`, or a consumer until its backlog is gone, and checks it.
    pub fn measure(&mut self, duration: Duration) -> Result<Measurement> {
        let stop_condition = StopCondition::Elapsed(duration);
        match self.workload.kind {
            WorkloadKind::Produce => {
                let measurement = self.produce(u64::MAX, stop_condition)?;
                self.run_with_workload(self.get_bulk_workload(), Self::read_back)
                    .context("reading back")?;
                Ok(measurement)
            }
            WorkloadKind::Consume => self.consume(),
            WorkloadKind::EndToEnd => self.measure_end_to_end(stop_condition),
            WorkloadKind::Range => self.run_pagers(Paging::Range, stop_condition),
            WorkloadKind::AutoClaim => self.run_pagers(Paging::AutoClaim, stop_condition),
            WorkloadKind::Aggregate => self.aggregate(duration),
        }
    }

    /// Adds `entries` as fast as the server takes them.
    pub fn fill(&mut self, entries: u64) -> Result<Measurement> {
        self.run_with_workload(self.get_bulk_workload(), |session| {
            session.produce(entries, StopCondition::Done)
        })
    }

    pub fn create_groups(&self) -> Result<()> {
        let requests = (0..self.workload.streams * self.workload.groups).map(|index| {
            let stream = index / self.workload.groups;
            let group = index % self.workload.groups;
            format!(
                "XGROUP CREATE {} {} 0 MKSTREAM",
                self.keys.format_stream_key(stream),
                format_group_name(group)
            )
        });
        self.connect()?.call_all(requests).map(drop)
    }

    /// Sends `request` followed by an entry's fields, at most `entries` times. Each run of `#` in
    /// it is filled by one of `counters`.
    pub fn write(
        &mut self,
        request: &str,
        counters: &[Counter],
        entries: u64,
        stop_condition: StopCondition,
    ) -> Result<Measurement> {
        let roles = self.create_producers(request, counters, entries);
        self.run_roles(roles, stop_condition)
    }

    /// Reads every entry that a group has not had yet.
    pub fn consume(&mut self) -> Result<Measurement> {
        let consumers = self.create_consumers(self.workload.clients, false);
        let measurement = self.run_roles(
            self.create_timed_roles(consumers, self.workload.count),
            StopCondition::Done,
        )?;
        self.tracker.ensure_none_lost()?;
        Ok(measurement)
    }

    /// Blocks for entries that the server adds by itself, timed from the tracker's `due_times`.
    pub fn wait_for_deliveries(&mut self) -> Result<Measurement> {
        let background_clients = self.create_consumers(self.workload.consumers, true);
        self.measure_delivery(
            ClientRoles {
                background_clients,
                ..ClientRoles::default()
            },
            StopCondition::Done,
        )
    }

    /// Reads every stream once with XRANGE.
    pub fn read_back(&mut self) -> Result<Measurement> {
        self.run_pagers(Paging::ReadBack, StopCondition::Done)
    }

    pub fn measure_end_to_end(&mut self, stop_condition: StopCondition) -> Result<Measurement> {
        let (request, counter) = self.format_xadd();
        let background_clients = self.create_consumers(self.workload.consumers, true);
        self.tracker.due_times = Some(Vec::new());
        self.measure_delivery(
            ClientRoles {
                background_clients,
                ..self.create_producers(&request, &[counter], u64::MAX)
            },
            stop_condition,
        )
    }

    /// Deletes every key that it has made.
    pub fn clean_up(&self) -> Result<()> {
        let mut client = self.connect()?;
        let mut cursor = "0".to_owned();
        loop {
            let page = client.call(&format!(
                "SCAN {cursor} MATCH {} COUNT 1000",
                self.keys.format_key("*")
            ))?;
            if let keys @ [_, ..] = page.get_item(1)?.as_items()? {
                let mut request = Vec::new();
                encode::write_request_prefix(&mut request, "DEL", keys.len());
                for key in keys {
                    encode::write_bulk(&mut request, key.as_bytes()?);
                }
                client.exchange(&request, 1)?;
            }
            cursor = page.get_item(0)?.as_bytes()?.escape_ascii().to_string();
            if cursor == "0" {
                return Ok(());
            }
        }
    }

    fn produce(&mut self, entries: u64, stop_condition: StopCondition) -> Result<Measurement> {
        let (request, counter) = self.format_xadd();
        self.write(&request, &[counter], entries, stop_condition)
    }

    fn run_pagers(&mut self, paging: Paging, stop_condition: StopCondition) -> Result<Measurement> {
        let pagers = Pager::create_roles(paging, &self.workload, &self.keys, &self.tracker);
        self.run_roles(
            self.create_timed_roles(pagers, self.workload.count),
            stop_condition,
        )
    }

    fn measure_delivery(
        &mut self,
        roles: ClientRoles,
        stop_condition: StopCondition,
    ) -> Result<Measurement> {
        let measurement = self.run_roles(roles, stop_condition)?;
        self.tracker.ensure_none_lost()?;
        Ok(Measurement {
            latency: self.tracker.delivery_latencies.summarize(),
            ..measurement
        })
    }

    fn format_xadd(&self) -> (String, Counter) {
        let trim_option = self
            .workload
            .max_len
            .map(|length| format!("MAXLEN ~ {length}"))
            .unwrap_or_default();
        let stream = Counter {
            modulo: self.workload.streams as u64,
            ..Counter::SERIAL
        };
        (
            format!("XADD {} {trim_option} *", self.keys.format_stream_pattern()),
            stream,
        )
    }

    fn create_producers(&self, request: &str, counters: &[Counter], entries: u64) -> ClientRoles {
        let Workload {
            clients,
            pipeline,
            multi,
            fields,
            ..
        } = self.workload;
        let template = Template::new(request, counters, 2 * fields);
        let producer = Producer::new(
            template,
            pipeline,
            multi,
            self.tracker.written_count().saturating_add(entries),
        );
        self.create_timed_roles(
            (0..clients)
                .map(|_| Box::new(producer.clone()) as _)
                .collect(),
            pipeline,
        )
    }

    fn create_consumers(&self, count: usize, is_blocking: bool) -> Vec<Box<dyn Role>> {
        Consumer::create_roles(
            count,
            &self.workload,
            &self.keys,
            &self.tracker,
            is_blocking,
        )
    }

    fn create_timed_roles(
        &self,
        timed_clients: Vec<Box<dyn Role>>,
        entries_per_batch: usize,
    ) -> ClientRoles {
        let batches_per_second = self
            .workload
            .rate
            .map(|rate| rate as f64 / entries_per_batch.max(1) as f64);
        ClientRoles {
            timed_clients,
            background_clients: Vec::new(),
            batches_per_second,
        }
    }

    fn run_roles(
        &mut self,
        roles: ClientRoles,
        stop_condition: StopCondition,
    ) -> Result<Measurement> {
        Driver::connect(self.target, self.workload.resp3, roles, &mut self.tracker)?
            .run(stop_condition, &self.progress)
    }

    /// This workload's data, in the batches that move it fastest.
    fn get_bulk_workload(&self) -> Workload {
        let batch = (BULK_BATCH_BYTES / self.tracker.payload.wire_bytes()).clamp(2, 1000);
        Workload {
            clients: 8,
            pipeline: batch / 2,
            count: batch,
            multi: false,
            rate: None,
            ..self.workload
        }
    }

    fn run_with_workload<T>(&mut self, workload: Workload, step: impl FnOnce(&mut Self) -> T) -> T {
        let previous_workload = replace(&mut self.workload, workload);
        let result = step(self);
        self.workload = previous_workload;
        result
    }
}
