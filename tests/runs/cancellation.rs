//! What becomes of a call that is under way, or in doubt, when its run is cancelled.

use romdb::{
    Archive, CallError, Capability, Effect, EraseOptions, ErrorKind, Replayer, Run, RunEvent, RunId, Settlement,
    Status, Value,
};

use crate::support::*;

/// Runs `Count`, `Pay` and `Echo`. `Pay` cancels the run, does `then`, and gives its result.
fn cancelled_in_a_call(bench: &Bench, effect: Effect, then: fn(&Archive, &RunId) -> Result<Value, CallError>) -> Run {
    let archive = bench.archive.clone();
    let pay = Capability::new(move |call| {
        assert_eq!(archive.cancel(call.run(), "withdrawn")?.status(), &Status::Cancelled);
        then(&archive, call.run())
    });
    let host = bench.host(Effect::Once).register("Pay", pay.effect(effect));
    let run = host.run(save(&host, "p", [call("Count"), call("Pay"), until(9.0, 1, [call("Echo")])])).start().unwrap();
    assert_eq!((run.status(), &*bench.called()), (&Status::Cancelled, "Count"));
    run
}

/// The timeline's cancellations, and the outcome of each call to `Pay`.
fn story(bench: &Bench, run: &Run) -> Vec<String> {
    let mut told = Vec::new();
    let tell = |progress: &romdb::Progress<'_>| {
        match progress.event {
            RunEvent::Cancelled { reason, .. } => told.push(reason.to_owned()),
            RunEvent::Returned { call, result, .. } | RunEvent::Settled { call, result, .. }
                if call.capability() == "Pay" =>
            {
                told.push(result.map_or_else(|failure| failure.code(), |value| value.get("receipt").unwrap()).into());
            }
            _ => {}
        }
        Ok(())
    };
    bench.archive.timeline(run.id(), tell).unwrap();
    told
}

#[test]
fn the_result_of_a_call_that_was_under_way_is_recorded_whatever_its_effect() {
    for effect in [Effect::Once, Effect::Idempotent, Effect::Pure] {
        let bench = Bench::new();
        let run = cancelled_in_a_call(&bench, effect, |_, _| Ok([("receipt", "R-1")].into()));
        assert_eq!((run.message(), run.call_in_doubt()), (Some("withdrawn"), None));
        assert_eq!(story(&bench, &run), ["withdrawn", "R-1"]);
        let dump = bench.archive.dump(run.id()).unwrap();
        assert_eq!(Replayer::offline().replay(&bench.archive, dump.id()).unwrap().calls_from_record(), 2);
        bench.verify();
    }
}

#[test]
fn a_failure_that_comes_late_is_recorded_and_an_earlier_dump_still_replays() {
    let bench = Bench::new();
    let run = cancelled_in_a_call(&bench, Effect::Once, |archive, run| {
        archive.dump_as(run, &"dump://t/early".parse()?)?;
        Err(CallError::new("DECLINED", ""))
    });
    assert_eq!(story(&bench, &run), ["withdrawn", "DECLINED"]);
    Replayer::offline().replay(&bench.archive, "dump://t/early".parse::<romdb::RomId>().unwrap()).unwrap();
    bench.verify();
}

#[test]
fn a_result_that_comes_after_its_run_was_erased_is_not_stored() {
    let bench = Bench::new();
    let run = cancelled_in_a_call(&bench, Effect::Once, |archive, run| {
        archive.erase([run.clone()], &EraseOptions::new("on request"))?;
        Ok([("receipt", "a private receipt")].into())
    });
    let file = std::fs::read(bench.archive.path()).unwrap();
    assert!(run.is_erased() && memchr::memmem::find(&file, b"a private receipt").is_none());
    bench.verify();
}

#[test]
fn the_call_that_a_cancelled_run_has_in_doubt_can_be_settled_once_and_never_retried() {
    let happened = Settlement::Result([("receipt", "R-2")].into());
    for (settlement, outcome) in [(happened, "R-2"), (Settlement::Fail("LOST".into()), "LOST")] {
        let bench = Bench::new();
        let run = cancelled_in_a_call(&bench, Effect::Once, |_, _| Err(CallError::unknown("no reply")));
        let (host, call) = (bench.host(Effect::Once), &run.call_in_doubt().unwrap().id);
        refused(host.settle(run.id(), call, Settlement::Retry), ErrorKind::Conflict, "not made again");
        refused(host.settle(run.id(), "another", settlement.clone()), ErrorKind::Conflict, "not for the call");

        let settled = host.settle(run.id(), call, settlement.clone()).unwrap();
        assert_eq!((settled.status(), settled.call_in_doubt()), (&Status::Cancelled, None));
        assert_eq!((settled.ended_at(), &*bench.called()), (run.ended_at(), "Count"));
        assert_eq!(story(&bench, &run), ["withdrawn", outcome]);
        refused(host.settle(run.id(), call, settlement), ErrorKind::Conflict, "no call in doubt");
        bench.verify();
    }
}
