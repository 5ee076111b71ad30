//! A server that continues runs and expires gates by itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use romdb::{
    Approval, Archive, Call, CallError, Capability, Effect, ErrorKind, Host, Key, OpenOptions, Role, Run, Server,
    ServerConfig, Status,
};
use serde_json::json;

use crate::policy::paying;
use crate::runs::waiting;
use crate::support::{ALL, World, id, subject};

const RESUME: &str = "[server]\nresume = true\n";

#[track_caller]
fn await_status(world: &World, run: &Run, status: &Status) {
    let began = Instant::now();
    loop {
        let now = world.archive.run(run.id()).unwrap();
        if now.status() == status {
            return;
        }
        assert!(began.elapsed() < Duration::from_secs(120), "{} is {}, and not {status}", run.id(), now.status());
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn approved(world: &World, plan: &str, run: &str) -> Run {
    world.archive.approve(world.run(plan, run).gate().unwrap(), "").unwrap()
}

/// Another handle on the world's archive, whose key has these roles.
fn opened_with(world: &World, roles: &[Role]) -> Archive {
    let key = Key::generate().unwrap();
    world.archive.add_key("other", key.public_key(), roles).unwrap();
    OpenOptions::new().trust(world.archive.verifier_key().clone()).open(world.archive.path(), key).unwrap()
}

#[test]
fn a_run_goes_on_whether_it_was_approved_before_the_start_through_the_server_or_elsewhere() {
    let world = paying(|pay| pay.approval(Approval::Each));
    let before = approved(&world, "dsl://team/pay", "before");
    drop(world.serve(""));
    assert_eq!(world.archive.run(before.id()).unwrap().status(), &Status::Approved);

    let server = world.serve(RESUME);
    await_status(&world, &before, &Status::Succeeded);
    let [through, elsewhere] = ["through", "elsewhere"].map(|run| world.run("dsl://team/pay", run));
    server.user("admin").ok("/runs/through", "approval.approve", json!({"gate": "through:1"}));
    await_status(&world, &through, &Status::Succeeded);
    opened_with(&world, &[Role::Approve]).approve(elsewhere.gate().unwrap(), "").unwrap();
    await_status(&world, &elsewhere, &Status::Succeeded);
}

#[test]
fn a_slow_run_holds_up_no_other_and_gates_expire_while_every_seat_is_taken() {
    let (mut world, begun, release) = waiting();
    let pay = Capability::new(|call: &Call| Ok(call.input().clone())).approval(Approval::Each);
    world.host = world.host.register("Pay", pay.gate_timeout(Duration::from_millis(300)));
    world.plan("dsl://team/pay", &["Pay"]);
    world.plan("dsl://team/late", &["gate", "Wait"]);
    world.plan("dsl://team/quick", &["gate", "Send"]);
    let _server = world.serve(&format!("{RESUME}max_runs = 2"));

    approved(&world, "dsl://team/late", "a");
    begun.recv().unwrap();
    await_status(&world, &approved(&world, "dsl://team/quick", "b"), &Status::Succeeded);
    approved(&world, "dsl://team/late", "c");
    begun.recv().unwrap();
    let queued = approved(&world, "dsl://team/quick", "d");
    await_status(&world, &world.run("dsl://team/pay", "e"), &Status::Cancelled);
    assert_eq!(world.archive.run(queued.id()).unwrap().status(), &Status::Approved);

    (0..2).for_each(|_| release.send(()).unwrap());
    await_status(&world, &queued, &Status::Succeeded);
}

#[test]
fn shutting_down_lets_a_resumed_call_finish_and_the_next_server_goes_on() {
    let (world, begun, release) = waiting();
    world.plan("dsl://team/late", &["gate", "Wait", "Send"]);
    let (run, server) = (approved(&world, "dsl://team/late", "r"), world.serve(RESUME));
    begun.recv().unwrap();
    let mut idle = server.user("admin").connect();
    idle.observe("/", 0);

    let stopping = std::thread::spawn(move || drop(server));
    // Runs are paused before connections are closed, so this waits for the pause.
    assert!(idle.is_closed());
    release.send(()).unwrap();
    stopping.join().unwrap();
    assert_eq!(world.archive.run(run.id()).unwrap().status(), &Status::Interrupted);

    let _server = world.serve(RESUME);
    await_status(&world, &run, &Status::Succeeded);
    assert!(begun.try_recv().is_err(), "the call was made again");
}

#[test]
fn a_run_whose_driver_dies_or_that_is_interrupted_again_is_tried_until_it_ends() {
    let (mut world, calls) = (World::new(), AtomicU32::new(0));
    let look = Capability::new(move |call: &Call| match calls.fetch_add(1, Ordering::Relaxed) {
        0 | 1 => Err(CallError::unknown("no answer")),
        _ => Ok(call.input().clone()),
    });
    world.host = world.host.register("Look", look.effect(Effect::Idempotent));
    world.plan("dsl://team/look", &["Look"]);
    world.plan("dsl://team/quick", &["gate"]);
    let driver = world.host.run(id("dsl://team/look")).id("a".parse().unwrap()).begin().unwrap();
    let (run, later) = (world.archive.run(driver.id()).unwrap(), approved(&world, "dsl://team/quick", "b"));
    let _server = world.serve(RESUME);
    // The server looks at runs in the order of their ids, so by now it has seen the first with a living driver.
    await_status(&world, &later, &Status::Succeeded);

    drop(driver);
    await_status(&world, &run, &Status::Succeeded);
}

#[test]
fn runs_that_cannot_go_on_are_left_as_they_are_and_keep_no_other_waiting() {
    let (mut world, calls) = (World::new(), Arc::new(AtomicU32::new(0)));
    let counted = calls.clone();
    world.host = world.host.capability("Pay", move |_: &Call| {
        counted.fetch_add(1, Ordering::Relaxed);
        Err(CallError::unknown("no answer"))
    });
    let served = world.host.clone();
    world.host = world.host.capability("Gone", |call: &Call| Ok(call.input().clone()));
    for (name, steps) in [("pay", &["Pay"][..]), ("gone", &["gate", "Gone"]), ("quick", &["gate"])] {
        world.plan(&format!("dsl://team/{name}"), steps);
    }
    let stuck = [world.run("dsl://team/pay", "a"), approved(&world, "dsl://team/gone", "b")];
    let (stolen, distrusted) = (opened_with(&world, &[Role::Approve]), world.run("dsl://team/quick", "c"));
    let theft = world.archive.checkpoint().unwrap().size();
    stolen.approve(distrusted.gate().unwrap(), "").unwrap();
    world.archive.revoke_key_since("other", theft).unwrap();
    let last = approved(&world, "dsl://team/quick", "d");

    world.host = served;
    let _server = world.serve(&format!("{RESUME}max_runs = 1"));
    await_status(&world, &last, &Status::Succeeded);
    assert_eq!(stuck.each_ref().map(|run| world.archive.run(run.id()).unwrap()), stuck);
    assert_eq!(world.archive.run(distrusted.id()).unwrap_err().kind(), ErrorKind::Untrusted);
    assert_eq!(calls.load(Ordering::Relaxed), 1);
}

#[test]
fn a_server_whose_key_cannot_write_refuses_to_resume() {
    let world = World::new();
    let host = Host::new(&opened_with(&world, &[Role::Approve]));
    let config = ServerConfig::parse(subject("admin", ALL, &["*"])).unwrap().listen("127.0.0.1:0");
    drop(Server::start(&host, &config).unwrap());
    let error = Server::start(&host, &config.resume(true)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Untrusted);
    assert!(error.message().contains("`resume = true` needs a server that can write"), "{error}");
}
