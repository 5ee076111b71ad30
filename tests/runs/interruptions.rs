//! Random plans under random policies, crashed or paused at each record in turn, end as if nothing had happened.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fastrand::Rng;
use romdb::{
    Answer, Approval, Approver, Archive, Call, CallError, Capability, Clock, Effect, Gate, Host, OnError, Pause,
    Progress, Retry, RomId, Run, RunEvent, RunId, Settlement, Status, Timestamp, Value,
};
use serde_json::{Value as Json, json};

use crate::support::*;

const BUSY: &str = "BUSY";
const PLANS: u64 = 20;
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

/// Random rules for a capability. No condition or approver depends on whether the run was interrupted.
fn rules(rng: &mut Rng, mut capability: Capability) -> Capability {
    const CONDITIONS: [&str; 5] =
        ["true", "false", "!has(input.n) || int(input.n) % 2 == 0", "size(args) == 0", "int(input.n) < 2"];
    let condition = |rng: &mut Rng| CONDITIONS[rng.usize(..CONDITIONS.len())].parse().unwrap();
    if rng.u8(..4) == 0 {
        capability = capability.when(condition(rng));
    }
    capability = match rng.u8(..8) {
        0 => capability.approval(Approval::Each),
        1 => capability.approval_when(condition(rng)),
        2 => capability.approver(Approver::Other),
        3 => capability.approver(Approver::named(["alice", "bob"])).approval_when(condition(rng)),
        _ => capability,
    };
    let retry = Retry::attempts(rng.u32(1..4)).backoff(Duration::ZERO);
    capability = match rng.u8(..4) {
        0 | 2 => capability,
        1 => capability.retry(retry.codes([BUSY])),
        _ => capability.retry(retry),
    };
    if rng.bool() {
        capability = capability.gate_timeout(Duration::from_secs(3600));
    }
    capability.on_error(if rng.bool() { OnError::Pause } else { OnError::Fail })
}

/// How many attempts at `call` are recorded as failed.
fn recorded_failures(archive: &Archive, call: &Call) -> u64 {
    let mut failures = 0;
    let count = |progress: &Progress<'_>| {
        if let RunEvent::Retrying { call: failed, .. } | RunEvent::InDoubt { call: failed, error: Some(_), .. } =
            progress.event
        {
            failures += u64::from(failed.number() == call.number());
        }
        Ok(())
    };
    archive.timeline(call.run(), count).unwrap();
    failures
}

/// What a call gives. One to `Count` that has an odd number is busy until that failure is recorded.
fn behave_flakily(archive: &Archive, call: &Call) -> Result<Value, CallError> {
    match call.capability() == "Count" && call.number() % 2 == 1 && recorded_failures(archive, call) == 0 {
        true => Err(CallError::new(BUSY, "not now")),
        false => behave(call),
    }
}

/// Approves `gate` as whoever may. Each of the plan's own gates, and every fourth other one, gets an edit.
fn decide(bench: &Bench, gate: &Gate) -> Run {
    let request = bench.archive.gate(gate).unwrap();
    let edit = (request.call().is_none() || gate.number() % 4 == 1).then(|| ("gate", gate.number().to_string()));
    let name = ["alice", "bob"].into_iter().find(|name| request.edited_by().iter().all(|editor| editor != name));
    let answer = Answer::approve_with("fine", edit.into_iter().collect());
    bench.archive.acting_as(name.unwrap_or("alice")).decide(gate, answer).unwrap()
}

/// What an operator does about a call that waits. A crash before the call leaves an attempt that the bench never saw.
fn settlement(bench: &Bench, run: &Run) -> Settlement {
    let doubted = run.call_in_doubt().unwrap();
    let made: Vec<_> = bench.calls().into_iter().filter(|call| call.id() == doubted.id).collect();
    match (&doubted.error, made.first()) {
        (Some(error), _) if error.code() == BUSY => Settlement::Retry,
        (Some(error), _) => Settlement::Fail(error.code().into()),
        (None, Some(call)) if made.len() as u64 > recorded_failures(&bench.archive, call) => {
            match behave_flakily(&bench.archive, call) {
                Ok(output) => Settlement::Result(output),
                Err(_) if call.capability() == "Count" => Settlement::Fail(BUSY.into()),
                Err(_) => Settlement::Fail("LIMIT".into()),
            }
        }
        (None, _) => Settlement::Retry,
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
            Status::Suspended(gate) => decide(bench, gate),
            Status::InDoubt => host.settle(&id, &run.call_in_doubt().unwrap().id, settlement(bench, &run)).unwrap(),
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

/// Returns the kinds of event in the run that was not interrupted.
fn check(seed: u64, pauses: bool) -> Vec<String> {
    let (bench, mut rng) = (Bench::new(), Rng::with_seed(seed));
    let effects = CAPABILITIES.map(|name| (name, [Effect::Once, Effect::Idempotent, Effect::Pure][rng.usize(..3)]));
    let effects = BTreeMap::from(effects);
    let host = effects.iter().fold(Host::new(&bench.archive), |host, (name, effect)| {
        let archive = bench.archive.clone();
        let flaky = bench.noting(move |call| behave_flakily(&archive, call)).effect(*effect);
        let capability = match (seed % 4, *name) {
            (0, _) => flaky,
            // A failure that no retry mends is rare among random rules.
            (1, "Count") => flaky.on_error(OnError::Pause),
            _ => rules(&mut rng, flaky),
        };
        host.register(*name, capability)
    });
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
        let expected = tally(&bench, &whole);
        for (number, (times, _)) in
            calls.iter_mut().filter(|(_, (_, name))| !pauses && effects[&**name] != Effect::Once)
        {
            *times = expected[number].0.min(*times);
        }
        assert_eq!(calls, expected, "seed {seed}, record {at}");
    }
    bench.verify();
    let replay = romdb::Replayer::offline().replay(&bench.archive, bench.archive.dump(whole.id()).unwrap().id());
    assert_eq!(replay.unwrap().output(), whole.output());

    let mut kinds = Vec::new();
    let keep = |progress: &Progress<'_>| {
        let is_call_gate = matches!(progress.event, RunEvent::Suspended { call: Some(_), .. });
        let json = json!(progress);
        kinds.push(if is_call_gate { "call's gate" } else { json["event"].as_str().unwrap() }.to_owned());
        Ok(())
    };
    bench.archive.timeline(whole.id(), keep).unwrap();
    kinds
}

fn check_all(seeds: std::ops::Range<u64>, pauses: bool) {
    let kinds: BTreeSet<_> = seeds.flat_map(|seed| check(seed, pauses)).collect();
    for kind in ["skipped", "retrying", "call's gate", "in_doubt"] {
        assert!(kinds.contains(kind), "no seed drew {kind}, only {kinds:?}");
    }
}

#[test]
fn a_crash_at_any_record_changes_neither_log_nor_output_and_repeats_no_once_call() {
    check_all(0..PLANS, false);
}

#[test]
fn a_pause_at_any_record_changes_neither_log_nor_output_and_repeats_no_call() {
    check_all(PLANS..PLANS + PLANS / 2, true);
}
