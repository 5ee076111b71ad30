//! Eight processes append to one stream, and are killed at random.
//!
//! Each event is a line that no other has. An event is *acknowledged* once a receipt for it has been printed.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;

use crate::common::Scratch;
use crate::{Live, STREAM, with_lines};

const PROCESSES: usize = 8;
const SIGKILL: Option<i32> = Some(9);
const CONFLICT: Option<i32> = Some(5);
const BUSY: Option<i32> = Some(7);

/// One of the eight, which starts one process after another.
struct Writer<'a> {
    scratch: &'a Scratch,
    name: String,
    rng: Rng,
    kills_left: usize,
    /// How long its last whole command took. Kills are spread over that time.
    usual: Option<Duration>,
    given: Vec<String>,
    /// Each acknowledged event, and the number that its receipt gave it.
    acknowledged: Vec<(String, u64)>,
}

impl Writer<'_> {
    fn new_event(&mut self) -> String {
        let event = format!("{}-{} {}\n", self.name, self.given.len(), "x".repeat(self.rng.usize(..3000)));
        self.given.push(event.clone());
        event
    }

    /// Appends `event` with one process, which may be killed. Gives its status, and the last JSON that it printed.
    fn attempt(&mut self, event: &str, options: &[&str]) -> (ExitStatus, Value) {
        let arguments = [&["append", STREAM, "--json", self.scratch.write(&self.name, event)], options].concat();
        let (started, mut child) = (Instant::now(), self.scratch.spawn(&arguments));
        // The commit comes near the end of a command, so that is where most kills are aimed.
        if let Some(usual) = self.usual.filter(|_| self.kills_left > 0 && self.rng.bool()) {
            kill_after(&mut child, usual.mul_f64(self.rng.f64().sqrt()));
        }
        let output = child.wait_with_output().unwrap();
        match output.status.signal() {
            SIGKILL => self.kills_left -= 1,
            _ => self.usual = Some(started.elapsed()),
        }
        let printed = serde_json::from_slice(if output.stdout.is_empty() { &output.stderr } else { &output.stdout });
        (output.status, printed.unwrap_or_default())
    }

    /// Never repeats an append, so a killed one may be there or not.
    fn append_plainly(&mut self) {
        let event = self.new_event();
        let (status, printed) = self.attempt(&event, &[]);
        assert!(status.success() || status.signal() == SIGKILL || status.code() == BUSY, "{status}: {printed}");
        self.acknowledged.extend(printed["first"].as_u64().map(|seq| (event, seq)));
    }

    /// Repeats an append at the same number until its outcome is known, so the event must be there exactly once.
    fn append_at_a_number(&mut self) {
        let (event, mut at) = (self.new_event(), self.acknowledged.last().map_or(0, |(_, seq)| seq + 1));
        loop {
            match self.attempt(&event, &["--at", &at.to_string()]) {
                (status, _) if status.success() => return self.acknowledged.push((event, at)),
                (status, error) if status.code() == CONFLICT => {
                    at = error["error"]["cause"]["detail"].as_u64().unwrap()
                }
                (status, error) => assert!(status.signal() == SIGKILL || status.code() == BUSY, "{status}: {error}"),
            }
        }
    }

    /// Feeds lines to one process, and kills it while it is busy with the last of them.
    fn append_lines(&mut self) {
        let mut append = Live::start(self.scratch, "append stream://t/s --lines --receipts --json");
        let (mut input, start, mut receipts) = (append.child().stdin.take().unwrap(), self.given.len(), String::new());
        for lines_left in (0..self.rng.usize(2..6)).rev() {
            input.write_all(self.new_event().as_bytes()).unwrap();
            if lines_left > 0 && append.stdout.as_mut().unwrap().read_line(&mut receipts).unwrap() == 0 {
                break;
            }
        }
        kill_after(append.child(), Duration::from_micros(self.rng.u64(..10_000)));
        let status = append.child().wait().unwrap();
        assert!(status.signal() == SIGKILL || status.code() == BUSY, "{status}");
        self.kills_left -= 1;
        append.stdout.as_mut().unwrap().read_line(&mut receipts).unwrap();
        let numbers =
            receipts.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["first"].as_u64().unwrap());
        self.acknowledged.extend(self.given[start..].iter().cloned().zip(numbers));
    }
}

fn kill_after(child: &mut Child, delay: Duration) {
    std::thread::sleep(delay);
    child.kill().unwrap();
}

fn kill_appenders(kills_each: usize) {
    let scratch = &with_lines("first\n");
    let writers: Vec<_> = std::thread::scope(|scope| {
        let start = |number: usize| {
            scope.spawn(move || {
                let (name, rng, (given, acknowledged)) =
                    (format!("w{number}"), Rng::with_seed(number as u64), Default::default());
                let mut writer =
                    Writer { scratch, name, rng, kills_left: kills_each, usual: None, given, acknowledged };
                while writer.kills_left > 0 {
                    [Writer::append_plainly, Writer::append_at_a_number, Writer::append_lines][number % 3](&mut writer);
                }
                writer
            })
        };
        Vec::from_iter((0..PROCESSES).map(start)).into_iter().map(|writer| writer.join().unwrap()).collect()
    });

    let given: HashSet<_> = writers.iter().flat_map(|writer| &writer.given).map(String::as_str).collect();
    let (events, mut numbers) = (scratch.lines(&["events", STREAM, "--from", "1"]), HashMap::new());
    for (seq, event) in (1..).zip(&events) {
        let text = event["text"].as_str().unwrap();
        assert!(event["seq"] == seq && given.contains(text), "event {seq} is {event}");
        assert_eq!(numbers.insert(text, seq), None, "{text:.20} is there twice");
    }
    for writer in &writers {
        assert!(!writer.acknowledged.is_empty(), "{} appended nothing", writer.name);
        for (event, seq) in &writer.acknowledged {
            assert_eq!(numbers.get(event.as_str()), Some(seq), "{event:.20} was acknowledged");
        }
    }
    scratch.ok(&["verify", "--deep"]);
    println!("{} kills, {} events", PROCESSES * kills_each, events.len());
}

#[test]
fn killed_appenders_lose_no_acknowledged_event_and_repeat_none() {
    kill_appenders(3);
}

#[test]
#[ignore = "takes a minute"]
fn long_kills() {
    kill_appenders(std::env::var("KILLS").map_or(400, |kills| kills.parse::<usize>().unwrap()).div_ceil(PROCESSES));
}
