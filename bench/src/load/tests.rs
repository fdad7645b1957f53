//! Whole sessions against a fake server that can misbehave.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use indicatif::ProgressBar;
use penstock_resp::ScanError;

use super::{Measurement, Session, Target, Workload, WorkloadKind};
use crate::resp::{Scanner, encode};

/// What the fake does with the fifth entry that it is sent.
#[derive(Clone, Copy)]
enum Fault {
    None,
    Lose,
    Duplicate,
    Corrupt,
    Stall(Duration),
}

/// One stream with one group. An entry's ID is its index.
struct FakeServer {
    fault: Fault,
    add_count: usize,
    entries: Vec<Vec<u8>>,
    delivered: usize,
}

impl FakeServer {
    fn handle_request(&mut self, request: &[&[u8]], output: &mut Vec<u8>) {
        match request {
            [b"XADD", _, _, field, value] => {
                self.add_entry(field, value);
                encode::write_bulk(output, b"0");
            }
            [b"XRANGE", _, b"-", ..] => self.write_entries(0, output),
            [b"XREADGROUP", .., key, b">"] => {
                output.extend(b"%1\r\n");
                encode::write_bulk(output, key);
                self.write_entries(self.delivered, output);
                self.delivered = self.entries.len();
            }
            [b"XACK", _, _, ids @ ..] => output.extend(format!(":{}\r\n", ids.len()).bytes()),
            _ => output.extend(b"+OK\r\n"),
        }
    }

    fn add_entry(&mut self, field: &[u8], value: &[u8]) {
        let mut fields = b"*2\r\n".to_vec();
        encode::write_bulk(&mut fields, field);
        encode::write_bulk(&mut fields, value);
        self.add_count += 1;
        match if self.add_count == 5 {
            self.fault
        } else {
            Fault::None
        } {
            Fault::None => {}
            Fault::Lose => return,
            Fault::Duplicate => self.entries.push(fields.clone()),
            Fault::Corrupt => fields[60] ^= 1,
            Fault::Stall(duration) => thread::sleep(duration),
        }
        self.entries.push(fields);
    }

    fn write_entries(&self, first: usize, output: &mut Vec<u8>) {
        encode::write_array_header(output, self.entries.len() - first);
        for (id, fields) in self.entries.iter().enumerate().skip(first) {
            encode::write_request_prefix(output, &id.to_string(), 1);
            output.extend(fields);
        }
    }
}

fn serve_connection(mut socket: TcpStream, fake_server: &Mutex<FakeServer>) {
    fn parse_request<'a>(input: &mut Scanner<'a>) -> Result<Vec<&'a [u8]>, ScanError> {
        (0..input.read_array_length()?)
            .map(|_| input.read_bulk())
            .collect()
    }
    let mut received = Vec::new();
    let mut chunk = [0; 4096];
    while let Ok(bytes @ 1..) = socket.read(&mut chunk) {
        received.extend(&chunk[..bytes]);
        let mut input = Scanner::new(&received);
        let mut output = Vec::new();
        while let Ok(request) = input.scan_atomically(parse_request) {
            fake_server
                .lock()
                .unwrap()
                .handle_request(&request, &mut output);
        }
        received = input.remaining().to_vec();
        if socket.write_all(&output).is_err() {
            return;
        }
    }
}

fn run_workload(fault: Fault, workload: Workload) -> Result<Measurement, String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let target = Target {
        address: listener.local_addr().unwrap(),
        process: None,
    };
    let fake_server = Arc::new(Mutex::new(FakeServer {
        fault,
        add_count: 0,
        entries: Vec::new(),
        delivered: 0,
    }));
    thread::spawn(move || {
        for socket in listener.incoming() {
            let fake_server = fake_server.clone();
            thread::spawn(move || serve_connection(socket.unwrap(), &fake_server));
        }
    });
    let mut session = Session::new(target, workload, &ProgressBar::hidden()).unwrap();
    session.prepare().unwrap();
    session
        .measure(Duration::from_millis(100))
        .map_err(|error| format!("{error:#}"))
}

/// Each of these moves 50 entries.
const PRODUCE: Workload = Workload {
    clients: 1,
    rate: Some(500),
    ..Workload::BASE
};
const CONSUME: Workload = Workload {
    kind: WorkloadKind::Consume,
    clients: 2,
    backlog: 50,
    ..Workload::BASE
};

#[test]
fn a_correct_server_passes() {
    for workload in [PRODUCE, CONSUME] {
        assert_eq!(run_workload(Fault::None, workload).unwrap().entries, 50);
    }
}

#[test]
fn a_lost_duplicated_or_corrupt_entry_fails_the_run() {
    for (fault, workload, expected_message) in [
        (Fault::Lose, PRODUCE, "returned 49 entries of 50"),
        (Fault::Lose, CONSUME, "missing: 1, of 50"),
        (Fault::Duplicate, PRODUCE, "entry 4 was delivered twice"),
        (Fault::Duplicate, CONSUME, "entry 4 was delivered twice"),
        (Fault::Corrupt, PRODUCE, "never written"),
        (Fault::Corrupt, CONSUME, "never written"),
    ] {
        let error = run_workload(fault, workload).err().expect(expected_message);
        assert!(error.contains(expected_message), "{error}");
    }
}

#[test]
fn a_stall_at_a_fixed_rate_counts_against_every_request_that_it_delayed() {
    let measurement = run_workload(Fault::Stall(Duration::from_millis(300)), PRODUCE).unwrap();
    // Only one request was in flight, but the 45 behind it were due within the first 100 ms.
    assert_eq!(measurement.entries, 50);
    assert!(measurement.get_microseconds_at(50.0).unwrap() >= 200_000.0);
}
