//! The clients that work until the server dies, and their records of what it confirmed.
//!
//! Producers add to `jobs`. Workers read it and, in one transaction, acknowledge a job and add it
//! to `done`. Mirrors add the same name to `left` and `right` in one transaction. A follower reads
//! `jobs` without a group: what it was shown must be durable as well.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::Scope;

use penstock_tests::{Client, Command, Reply, Server};

const PIPELINE: usize = 4;

#[derive(Default)]
pub struct Confirmed {
    /// The ID and name of each job that a reply mentioned.
    pub jobs: Vec<(String, String)>,
    /// IDs that `>` delivered.
    pub delivered: Vec<String>,
    /// IDs of jobs that were acknowledged and added to `done`.
    pub done: Vec<String>,
    pub mirrored: Vec<String>,
    /// The idempotent add that was sent last, whose reply may never have come.
    unanswered: Option<String>,
}

#[derive(Default)]
pub struct Load {
    confirmed: Mutex<Confirmed>,
}

/// One iteration of a client. A job's name is that of its client, a slash, and a rising number.
type Role = fn(&Load, &mut Client, &str, usize) -> io::Result<()>;

/// A value that follows from the job's name, of a size that now and then spans pages.
pub fn generate_payload(name: &str) -> String {
    let mut rng = fastrand::Rng::with_seed(name.bytes().map(u64::from).sum());
    name.repeat(if rng.u8(..16) == 0 {
        1000
    } else {
        rng.usize(1..10)
    })
}

fn add_job(options: &str, name: &str) -> Command {
    Command::from(format!("XADD jobs {options} * name {name} payload")).arg(generate_payload(name))
}

impl Load {
    pub fn confirmed(&self) -> MutexGuard<'_, Confirmed> {
        self.confirmed.lock().unwrap()
    }

    /// Starts the clients, and returns the count of iterations that each has finished.
    pub fn start<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        server: &Server,
        round: usize,
    ) -> Vec<Arc<AtomicUsize>> {
        let roles: [Role; 8] = [
            Self::produce,
            Self::produce,
            Self::produce_idempotently,
            Self::process_jobs,
            Self::process_jobs,
            Self::add_mirrored,
            Self::add_mirrored,
            Self::read_new_jobs,
        ];
        let start = |(n, role): (usize, Role)| {
            let progress = Arc::new(AtomicUsize::new(0));
            let iteration_count = progress.clone();
            let mut client = server.connect();
            scope.spawn(move || {
                let name = format!("client{round}.{n}");
                let end = loop {
                    match role(self, &mut client, &name, iteration_count.load(Relaxed)) {
                        Ok(()) => iteration_count.fetch_add(1, Relaxed),
                        Err(end) => break end,
                    };
                };
                assert_ne!(end.kind(), ErrorKind::InvalidData, "{end}");
            });
            progress
        };
        roles.into_iter().enumerate().map(start).collect()
    }

    /// Sends the last idempotent add again, as a producer would that got no answer.
    pub fn retry_unconfirmed(&self, client: &mut Client) {
        let name = self.confirmed().unanswered.take().expect("an add was sent");
        self.add_idempotently(client, name).unwrap();
    }

    fn produce(&self, client: &mut Client, client_name: &str, iteration: usize) -> io::Result<()> {
        let names = (0..PIPELINE).map(|n| format!("{client_name}/{}", iteration * PIPELINE + n));
        for name in names.clone() {
            client.send(add_job("", &name))?;
        }
        for name in names {
            let id = client.receive()?.text();
            self.confirmed().jobs.push((id, name));
        }
        Ok(())
    }

    fn produce_idempotently(
        &self,
        client: &mut Client,
        client_name: &str,
        iteration: usize,
    ) -> io::Result<()> {
        let name = format!("{client_name}/{iteration}");
        self.confirmed().unanswered = Some(name.clone());
        self.add_idempotently(client, name)
    }

    fn add_idempotently(&self, client: &mut Client, name: String) -> io::Result<()> {
        let id = client
            .call(add_job(&format!("IDMP careful {name}"), &name))?
            .text();
        self.confirmed().jobs.push((id, name));
        Ok(())
    }

    fn process_jobs(
        &self,
        client: &mut Client,
        client_name: &str,
        _iteration: usize,
    ) -> io::Result<()> {
        let read = format!("XREADGROUP GROUP workers {client_name} COUNT 5 BLOCK 0 STREAMS jobs >");
        let reply = client.call(read)?;
        let ids = self.record_jobs(reply.entries());
        self.confirmed().delivered.extend(ids.clone());
        let finish = |id| {
            [
                format!("XACK jobs workers {id}"),
                format!("XADD done * job {id}"),
            ]
        };
        let reply = client.run_transaction(ids.iter().flat_map(finish))?;
        assert!(
            reply
                .items()
                .iter()
                .step_by(2)
                .all(|acked| acked.integer() == 1),
            "{reply}"
        );
        self.confirmed().done.extend(ids);
        Ok(())
    }

    fn add_mirrored(
        &self,
        client: &mut Client,
        client_name: &str,
        iteration: usize,
    ) -> io::Result<()> {
        let name = format!("{client_name}/{iteration}");
        let adds = ["left", "right"].map(|key| format!("XADD {key} * name {name}"));
        assert_eq!(client.run_transaction(adds)?.items().len(), 2);
        self.confirmed().mirrored.push(name);
        Ok(())
    }

    fn read_new_jobs(
        &self,
        client: &mut Client,
        _client_name: &str,
        _iteration: usize,
    ) -> io::Result<()> {
        self.record_jobs(client.call("XREAD BLOCK 0 STREAMS jobs $")?.entries());
        Ok(())
    }

    /// Records jobs that a read revealed, and returns their IDs.
    fn record_jobs(&self, entries: Vec<&Reply>) -> Vec<String> {
        let job = |entry: &&Reply| (entry[0].text(), entry[1].field("name").text());
        self.confirmed().jobs.extend(entries.iter().map(job));
        entries.iter().map(|entry| entry[0].text()).collect()
    }
}
