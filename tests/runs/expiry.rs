//! Gates that stay undecided.

use std::time::Duration;

use romdb::{Answer, Approval, Effect, ErrorKind, Host, Role, Run, Status};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

fn start(bench: &Bench, timeout: Duration) -> (Host, Run) {
    let refund = bench.noted(Effect::Once).approval(Approval::Each).gate_timeout(timeout);
    let host = bench.host(Effect::Once).register("Refund", refund);
    let run = host.run(save(&host, "p", [call("Refund")])).start().unwrap();
    (host, run)
}

#[test]
fn an_expired_gate_cannot_be_decided_and_its_run_is_cancelled_by_the_next_writer() {
    let bench = Bench::new();
    let reviewer = bench.member("reviewer", Role::Approve);
    let writers: [fn(&Host, &Run); 3] = [
        |host, run| drop(host.resume(run.id()).unwrap()),
        |host, _| assert_eq!(host.resume_all().count(), 1),
        |host, run| drop(refused(host.archive().approve(run.gate().unwrap(), ""), ErrorKind::Conflict, "expired")),
    ];
    let (_, patient) = start(&bench, HOUR);
    for write in writers {
        let (host, run) = start(&bench, Duration::ZERO);
        let gate = run.gate().unwrap();
        assert_eq!(refused(reviewer.approve(gate, ""), ErrorKind::Conflict, "expired").code(), "GATE_EXPIRED");
        refused(bench.archive.gate(gate), ErrorKind::Conflict, "expired");
        assert!(bench.archive.run(run.id()).unwrap().has_expired_gate());
        write(&host, &run);
        let cancelled = bench.archive.run(run.id()).unwrap();
        assert_eq!((cancelled.status(), cancelled.log_hash()), (&Status::Cancelled, run.log_hash()));
        assert_eq!(refused(reviewer.approve(gate, ""), ErrorKind::Conflict, "expired").code(), "GATE_EXPIRED");
    }
    assert_eq!((bench.archive.run(patient.id()).unwrap(), &*bench.called()), (patient, ""));
    bench.verify();
}

#[test]
fn a_gate_that_is_decided_in_time_goes_on() {
    let bench = Bench::new();
    let (host, run) = start(&bench, HOUR);
    let request = bench.archive.gate(run.gate().unwrap()).unwrap();
    let left = request.expires_at().unwrap().unix_ticks() - run.started_at().unix_ticks();
    assert!(run.gate_expires_at() == request.expires_at() && (3600..3700).contains(&(left / 10_000_000)));
    let approved = bench.archive.submit(&request.sign(Answer::approve(""), &Bench::root()).unwrap()).unwrap();
    assert_eq!((approved.gate_expires_at(), host.resume(run.id()).unwrap().status()), (None, &Status::Succeeded));
    bench.verify();
}

#[test]
fn a_plan_s_gate_has_the_shortest_timeout_of_the_calls_that_it_guards() {
    let bench = Bench::new();
    let timed = |approval, timeout| bench.noted(Effect::Once).approval(approval).gate_timeout(timeout);
    let host = Host::new(&bench.archive)
        .register("Slow", timed(Approval::Required, HOUR))
        .register("Hasty", timed(Approval::Required, Duration::ZERO))
        .register("Own", timed(Approval::Each, Duration::ZERO).when("false".parse().unwrap()));
    let steps = [suspend(), call("Own"), suspend(), call("Slow"), suspend(), call("Slow"), call("Hasty")];
    let first = host.run(save(&host, "p", steps)).start().unwrap();
    let second = approve(&host, &first);
    let third = approve(&host, &second);
    let expiry = [first, second, third].map(|run| (run.gate_expires_at().is_some(), run.has_expired_gate()));
    assert_eq!(expiry, [(false, false), (true, false), (true, true)]);
    bench.verify();
}
