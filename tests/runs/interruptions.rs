//! Random plans, crashed or paused at each record in turn, end as if nothing had happened.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use romdb::{Answer, Clock, Effect, Host, Pause, RomId, Run, RunId, Settlement, Status, Timestamp};
use serde_json::{Value as Json, json};

use crate::support::*;

const PLANS: u64 = 16;
/// How many records a random plan's run may have. Any other plan is drawn again, because each record costs a whole run.
const RECORDS: std::ops::RangeInclusive<usize> = 8..=20;

fn nodes(rng: &mut Rng, depth: u32, callees: &[RomId]) -> Vec<Json> {
    let mut node = |_| match rng.u32(..if depth == 0 { 8 } else { 12 }) {
        0 => step("s"),
        1 => suspend(),
        2 => call_with("Set", json!({format!("k{}", rng.u8(..2)): "x".repeat(rng.usize(..600))})),
        3 => call_with("FailAt", json!({"n": rng.u8(1..4)})),
        4 => call("Clear"),
        5 | 6 if !callees.is_empty() => call(callees[rng.usize(..callees.len())].as_str()),
        5..=7 => call("Count"),
        8 | 9 => repeat(rng.u32(..4), nodes(rng, depth - 1, callees)),
        _ => until(rng.u32(..4).into(), rng.u32(..4), nodes(rng, depth - 1, callees)),
    };
    (0..3).map(&mut node).collect()
}

/// Counts a run's records, and interrupts the run at one of them.
struct Wire {
    seen: AtomicUsize,
    at: usize,
    /// The pause to request. With none, the interruption is a crash.
    pause: Option<Pause>,
}

impl Wire {
    fn new(at: usize, pause: Option<Pause>) -> Arc<Self> {
        Arc::new(Self { seen: AtomicUsize::new(0), at, pause })
    }

    fn pass(&self) {
        if self.seen.fetch_add(1, Ordering::Relaxed) == self.at {
            self.pause.as_ref().map_or_else(|| crash(), Pause::request);
        }
    }
}

/// Readings are a second apart. They are the only records that watchers are not told about.
struct Seconds(Arc<Wire>);

impl Clock for Seconds {
    fn read(&self, number: u64) -> Timestamp {
        self.0.pass();
        self.origin(number)
    }

    fn origin(&self, next: u64) -> Timestamp {
        Timestamp::from_unix_ticks(next as i64 * 10_000_000).unwrap()
    }
}

/// Takes a run to its end as an operator would: approves every gate, and looks up what became of each call in doubt.
fn finish(bench: &Bench, host: &Host, plan: &RomId, wire: &Arc<Wire>) -> Run {
    let watched = wire.clone();
    let host = host.clone().clock(Seconds(wire.clone())).watch(move |_| watched.pass());
    let pausing = wire.pause.iter().fold(host.clone(), Host::pause_on);
    let id: RunId = format!("r{}", bench.archive.checkpoint().unwrap().size()).parse().unwrap();
    let mut stopped = survive(|| pausing.run(plan).id(id.clone()).start().unwrap());
    loop {
        let run = stopped.unwrap_or_else(|| bench.archive.run(&id).unwrap());
        stopped = survive(|| match run.status() {
            Status::Suspended(gate) => {
                let input = [("gate", gate.number().to_string())].into();
                bench.archive.decide(gate, Answer::approve_with("fine", input)).unwrap()
            }
            Status::InDoubt => {
                let doubted = &run.call_in_doubt().unwrap().id;
                let made = bench.calls().into_iter().find(|call| call.id() == *doubted);
                let settlement = match made.as_ref().map(behave) {
                    None => Settlement::Retry,
                    Some(Ok(output)) => Settlement::Result(output),
                    Some(Err(_)) => Settlement::Fail("LIMIT".into()),
                };
                host.settle(&id, doubted, settlement).unwrap()
            }
            Status::Approved => pausing.resume(&id).unwrap(),
            _ => host.resume(&id).unwrap(),
        });
        if run.status().is_finished() {
            return run;
        }
    }
}

/// How often each of a run's calls was made, and its capability.
fn tally(bench: &Bench, run: &Run) -> BTreeMap<u64, (usize, String)> {
    let mut tally = BTreeMap::new();
    for call in bench.calls().iter().filter(|call| call.run() == run.id()) {
        tally.entry(call.number()).or_insert((0, call.capability().to_owned())).0 += 1;
    }
    tally
}

fn check(seed: u64, pauses: bool) {
    let (bench, mut rng) = (Bench::new(), Rng::with_seed(seed));
    let effects = CAPABILITIES.map(|name| (name, [Effect::Once, Effect::Idempotent, Effect::Pure][rng.usize(..3)]));
    let effects = BTreeMap::from(effects);
    let host =
        effects.iter().fold(Host::new(&bench.archive), |host, (name, it)| host.register(*name, bench.noted(*it)));
    let mut callees = Vec::new();
    for name in ["inner", "middle"] {
        callees.push(save(&host, name, nodes(&mut rng, 0, &callees)));
    }
    let mut draw = |number: u32| {
        let (plan, wire) =
            (save(&host, &number.to_string(), nodes(&mut rng, 1, &callees)), Wire::new(usize::MAX, None));
        let whole = finish(&bench, &host, &plan, &wire);
        Some((plan, whole, wire.seen.load(Ordering::Relaxed))).filter(|(.., records)| RECORDS.contains(records))
    };
    let (plan, whole, records) = (0..100).find_map(&mut draw).unwrap();

    let outcome = |run: &Run| (run.log_hash(), run.output().cloned(), run.error_code().map(str::to_owned));
    for at in 0..records {
        let wire = Wire::new(at, pauses.then(Pause::new));
        let run = finish(&bench, &host, &plan, &wire);
        assert!(wire.seen.load(Ordering::Relaxed) > at, "seed {seed} never reached record {at}");
        assert_eq!(outcome(&run), outcome(&whole), "seed {seed}, record {at}");
        let mut calls = tally(&bench, &run);
        let repeatable = calls.values_mut().filter(|(_, name)| !pauses && effects[&**name] != Effect::Once);
        repeatable.for_each(|(times, _)| *times = 1);
        assert_eq!(calls, tally(&bench, &whole), "seed {seed}, record {at}");
    }
    bench.verify();
}

#[test]
fn a_crash_at_any_record_changes_neither_log_nor_output_and_repeats_no_once_call() {
    (0..PLANS).for_each(|seed| check(seed, false));
}

#[test]
fn a_pause_at_any_record_changes_neither_log_nor_output_and_repeats_no_call() {
    (PLANS..PLANS + PLANS / 2).for_each(|seed| check(seed, true));
}
