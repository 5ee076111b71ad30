//! Calls whose outcome is unknown, and what each effect allows afterwards.

use std::time::Duration;

use romdb::{Call, CallError, Capability, Effect, ErrorKind, Host, RunEvent, RunId, Settlement, Status};

use crate::support::*;

/// A host whose `Echo` never learns how its calls ended, and gives their ids as the reason.
fn unreachable(bench: &Bench, effect: Effect) -> Host {
    bench.host(effect).register("Echo", Capability::new(|call| Err(CallError::unknown(call.id()))).effect(effect))
}

/// Starts `Count`, `Echo` under `effect`, and crashes as `Echo` returns.
fn crashed(bench: &Bench, effect: Effect, host: Host) -> RunId {
    let host = host.register("Echo", bench.noted(effect)).watch(|progress| {
        if matches!(progress.event, RunEvent::Returned { call, .. } if call.capability() == "Echo") {
            crash();
        }
    });
    let driver = host.run(save(&host, "p", [call("Count"), call("Echo")])).begin().unwrap();
    let id = driver.id().clone();
    assert!(survive(|| driver.drive()).is_none());
    id
}

#[test]
fn an_unknown_outcome_of_a_once_call_waits_for_a_settlement() {
    let bench = Bench::new();
    let (host, lost) = (bench.host(Effect::Once), unreachable(&bench, Effect::Once));
    let run = lost.run(save(&host, "p", [call("Echo")])).start().unwrap();
    let id = run.message().unwrap();
    let doubted = run.call_in_doubt().unwrap();
    assert_eq!((run.status(), &*doubted.capability, &*doubted.id), (&Status::InDoubt, "Echo", id));
    assert_eq!(host.resume(run.id()).unwrap().status(), &Status::InDoubt);
    assert_eq!(lost.settle(run.id(), id, Settlement::Retry).unwrap().call_in_doubt(), Some(doubted));

    refused(host.settle(run.id(), id, Settlement::Result([(" ", "x")].into())), ErrorKind::Invalid, "blank key");
    refused(host.settle(run.id(), id, Settlement::Fail("SUSPENDED".into())), ErrorKind::Invalid, "cannot be the code");
    assert_eq!(bench.called(), "");
    assert_eq!(host.settle(run.id(), id, Settlement::Retry).unwrap().status(), &Status::Succeeded);
    refused(host.settle(run.id(), id, Settlement::Retry), ErrorKind::Conflict, "no call in doubt");
    assert_eq!(bench.calls().iter().map(Call::id).collect::<Vec<_>>(), [id]);
    bench.verify();
}

#[test]
fn an_unknown_outcome_of_any_other_call_is_retried_by_resuming() {
    for effect in [Effect::Idempotent, Effect::Pure] {
        let bench = Bench::new();
        let host = bench.host(effect);
        let run = unreachable(&bench, effect).run(save(&host, "p", [call("Count"), call("Echo")])).start().unwrap();
        assert_eq!(run.status(), &Status::Interrupted);
        refused(
            host.settle(run.id(), run.message().unwrap(), Settlement::Retry),
            ErrorKind::Conflict,
            "it is interrupted",
        );
        assert_eq!(host.resume(run.id()).unwrap().status(), &Status::Succeeded);
        assert_eq!((&*bench.called(), Some(&*bench.calls()[1].id())), ("Count Echo", run.message()));
        bench.verify();
    }
}

#[test]
fn a_panic_or_an_unusable_output_is_no_failure_of_a_call_that_may_have_acted() {
    for (effect, status) in [(Effect::Once, Status::InDoubt), (Effect::Idempotent, Status::Interrupted)] {
        let bench = Bench::new();
        let huge = Capability::new(|call| Ok(call.input().with("k", "x".repeat(romdb::limits::VALUE_BYTES))));
        let host = (bench.host(effect))
            .register("Panic", Capability::new(|_| panic!("paid, and then lost")).effect(effect))
            .register("Huge", huge.effect(effect));
        for (name, words) in [("Panic", "paid, and then lost"), ("BadKey", "blank key"), ("Huge", "limit of 64 MiB")] {
            let run = host.run(save(&host, name, [call(name), call("Count")])).start().unwrap();
            assert!(*run.status() == status && run.message().unwrap().contains(words), "{run:?}");
        }
        assert_eq!(bench.called(), "BadKey");
        bench.verify();
    }
}

#[test]
fn a_lost_connection_that_is_passed_on_with_a_question_mark_leaves_a_once_call_in_doubt() {
    use std::io::{Error, ErrorKind::*};

    let bench = Bench::new();
    for (kind, status) in
        [(TimedOut, Status::InDoubt), (ConnectionReset, Status::InDoubt), (ConnectionRefused, Status::Failed)]
    {
        for is_wrapped in [false, true] {
            let send = move || Err(if is_wrapped { Error::other(Error::new(kind, "no reply")) } else { kind.into() });
            let host = Host::new(&bench.archive).capability("Pay", move |_| Ok(send()?));
            assert_eq!(host.run(save(&host, "p", [call("Pay")])).start().unwrap().status(), &status, "{kind}");
        }
    }
}

#[test]
fn the_stricter_effect_holds_when_the_configuration_changed_after_a_crash() {
    use Effect::{Idempotent, Once, Pure};
    for (then, now) in [(Once, Idempotent), (Once, Pure), (Idempotent, Once), (Pure, Once)] {
        let bench = Bench::new();
        let id = crashed(&bench, then, bench.host(Once));
        let run = bench.host(now).resume(&id).unwrap();
        assert_eq!((run.status(), &*bench.called()), (&Status::InDoubt, "Count Echo"), "{then} then, {now} now");
        let run = bench
            .host(now)
            .settle(&id, &run.call_in_doubt().unwrap().id, Settlement::Result([("by", "hand")].into()))
            .unwrap();
        assert_eq!((run.output(), &*bench.called()), (Some(&[("by", "hand")].into()), "Count Echo"));
        bench.verify();
    }
}

#[test]
fn the_result_of_a_slow_pure_call_is_not_lost_in_a_later_crash() {
    let bench = Bench::new();
    let slow = Capability::new(|call| {
        std::thread::sleep(Duration::from_millis(110));
        Ok(call.input().with("paid", "once"))
    });
    let id = crashed(&bench, Effect::Pure, bench.host(Effect::Pure).register("Count", slow.effect(Effect::Pure)));
    let run = bench.host(Effect::Pure).resume(&id).unwrap();
    assert_eq!((run.output(), &*bench.called()), (Some(&[("paid", "once")].into()), "Echo Echo"));
}

#[test]
fn a_settlement_that_is_delivered_twice_does_not_settle_the_next_call() {
    let bench = Bench::new();
    let host = unreachable(&bench, Effect::Once);
    let run = host.run(save(&host, "p", [call("Echo"), call("Echo")])).start().unwrap();
    let (first, happened) = (&run.call_in_doubt().unwrap().id, Settlement::Result([("paid", "yes")].into()));
    let next = host.settle(run.id(), first, happened.clone()).unwrap();

    let before = bench.archive.checkpoint().unwrap();
    for settlement in [happened, Settlement::Retry, Settlement::Fail("LOST".into())] {
        refused(host.settle(run.id(), first, settlement), ErrorKind::Conflict, &next.call_in_doubt().unwrap().id);
    }
    assert_eq!(bench.archive.checkpoint().unwrap(), before);
}

#[test]
fn cancelling_keeps_a_once_call_whose_outcome_is_unknown_in_doubt() {
    for effect in [Effect::Once, Effect::Idempotent] {
        let bench = Bench::new();
        let in_mid_call = crashed(&bench, effect, bench.host(effect));
        let expected = (effect == Effect::Once).then(|| bench.calls()[1].id());
        let run = bench.archive.cancel(&in_mid_call, "").unwrap();
        assert_eq!((run.status(), run.call_in_doubt().map(|call| call.id.clone())), (&Status::Cancelled, expected));

        let stopped = unreachable(&bench, effect).run(run.plan()).start().unwrap();
        assert_eq!(bench.archive.cancel(stopped.id(), "").unwrap().call_in_doubt(), stopped.call_in_doubt());
        assert_eq!(stopped.call_in_doubt().is_some(), effect == Effect::Once);
    }
}
