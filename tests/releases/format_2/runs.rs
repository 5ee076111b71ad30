//! The release's runs, dumps and bundle, taken up by a host of today.

use romdb::{Bundle, Decision, Settlement, StatusKind};

use super::RELEASE;
use super::shop::{approve_every_gate, host};
use crate::release::{assert_verifies, id, open, run, verifier_key};

#[test]
fn unfinished_runs_go_on_and_repeat_no_recorded_call() {
    let scratch = RELEASE.copy();
    let (builder, reviewer) = (open(&scratch, "builder"), open(&scratch, "reviewer"));
    let (host, calls) = host(&builder);
    builder.submit(&Decision::from_json(&scratch.read("decision.json")).unwrap()).unwrap();
    let doubted = builder.run(&run("in-doubt")).unwrap().call_in_doubt().unwrap().id.clone();
    host.settle(&run("in-doubt"), &doubted, Settlement::Retry).unwrap();
    assert_eq!(calls.take(), "Refund");

    for (name, remaining) in [
        ("in-doubt", "Send"),
        ("suspended", "Refund Send"),
        ("approved", "Refund Send"),
        ("interrupted", "Draft Refund Send"),
        ("crashed", "LookUp Draft Refund Send"),
        ("many-gates", "Refund"),
    ] {
        let status = approve_every_gate(&host, &reviewer, name).status().kind();
        assert_eq!((status, calls.take().as_str()), (StatusKind::Succeeded, remaining), "{name}");
    }
    assert_verifies(&builder);
}

#[test]
fn finished_runs_stay_as_they_ended() {
    let scratch = RELEASE.copy();
    let (host, calls) = host(&open(&scratch, "builder"));
    for (status, names) in [
        (StatusKind::Succeeded, &["succeeded", "settled", "served"][..]),
        (StatusKind::Failed, &["failed", "refused"]),
        (StatusKind::Rejected, &["rejected"]),
        (StatusKind::Cancelled, &["cancelled", "cancelled-in-doubt", "expired"]),
    ] {
        for name in names {
            assert_eq!(host.resume(&run(name)).unwrap().status().kind(), status, "{name}");
        }
    }
    assert_eq!(calls.take(), "");
}

#[test]
fn the_bundle_and_the_dumps_replay() {
    let scratch = RELEASE.copy();
    let builder = open(&scratch, "builder");
    let (host, calls) = host(&builder);
    let bundle = Bundle::open(scratch.path("succeeded.zip")).unwrap();
    let bundled = host.replayer().replay_bundle(&bundle, &verifier_key(&scratch)).unwrap();
    let stored = host.replayer().replay(&builder, id("dump://shop/succeeded")).unwrap();
    assert_eq!(bundled.outcome_hash(), stored.outcome_hash());
    host.replayer().replay(&builder, id("dump://shop/suspended")).unwrap();
    assert_eq!(calls.take(), "Draft Draft Draft");

    let again = builder.dump_as(&run("succeeded"), &id("dump://shop/succeeded")).unwrap();
    assert!(!again.created(), "the same run gives the same dump");
}
