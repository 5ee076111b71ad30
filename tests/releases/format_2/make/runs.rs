//! Makes runs that have every kind of record and every status between them. Each run is named for what becomes of it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use romdb::{
    Answer, Archive, Call, CallError, Config, Digest, Host, Pause, Run, RunBuilder, Server, ServerConfig, Settlement,
};
use serde_json::{Value, json};

use super::wire::Connection;
use crate::common::Scratch;
use crate::format_2::contents::RAW;
use crate::format_2::shop::{approve_every_gate, capability, host};
use crate::release::{id, key, open, run};

/// Amounts below and above the one from which a refund waits at a gate.
const SMALL: &str = "20";
const LARGE: &str = "480";

/// Capabilities that programs serve. `rustc` is the one program that is sure to be there, and `Search` is always skipped.
const PROGRAMS: &str = r#"
[capability.Version]
command = ["rustc", "--version"]
stdout = "version"

[capability.Confirm]
command = ["rustc", "--version"]
stdout = "confirmed"
approver = ["reviewer"]

[capability.Search]
mcp = { command = ["rustc"], tool = "search" }
approval = "other"
when = "has(input.query)"
"#;

fn call(name: &str) -> Value {
    json!({"type": "CallCapability", "name": name, "args": {"currency": "EUR"}})
}

fn suspend() -> Value {
    json!({"type": "Suspend", "reason": "read the reply"})
}

fn save(host: &Host, name: &str, steps: &[Value]) {
    host.save_plan(&id(&format!("dsl://shop/{name}")), json!({"type": "Pipeline", "steps": steps}).to_string())
        .unwrap();
}

fn save_plans(host: &Host) {
    let plan = |name: &str| json!({"type": "CallCapability", "name": format!("dsl://shop/{name}")});
    save(host, "draft", &[json!({"type": "LoopUntil", "timeout": 3600, "maxIterations": 1, "body": [call("Draft")]})]);
    save(host, "refund", &[call("LookUp"), plan("draft"), call("Notify"), call("Refund"), suspend(), call("Send")]);
    save(host, "review", &[plan("draft"), suspend()]);
    save(host, "rounds", &[json!({"type": "Loop", "maxIterations": 13, "body": [plan("review"), call("Refund")]})]);
}

fn refund(host: &Host, name: &str, amount: &str) -> RunBuilder {
    let builder = host.run(id("dsl://shop/refund")).id(run(name)).input([("amount", amount), ("notify", "false")]);
    builder.fixed_clock("2026-06-04T09:30:00Z".parse().unwrap(), Duration::from_millis(500))
}

/// A host on which the capability `name` always fails with `error`.
fn failing(builder: &Archive, name: &str, error: CallError) -> Host {
    host(builder).0.register(name, capability(name, move |_| Err(error.clone())))
}

/// Decides the run's gate as a reviewer on another machine would.
fn submit(builder: &Archive, run: &Run, answer: Answer) {
    builder.submit(&builder.gate(run.gate().unwrap()).unwrap().sign(answer, &key("reviewer")).unwrap()).unwrap();
}

pub fn finish_some(scratch: &Scratch) {
    let (builder, reviewer) = (open(scratch, "builder"), open(scratch, "reviewer"));
    let (host, _) = host(&builder);
    save_plans(&host);
    succeed(&builder, &reviewer);
    refund(&failing(&builder, "LookUp", CallError::new("404", "no such order")), "failed", SMALL).start().unwrap();
    // Without `notify`, the condition of `Notify` cannot be evaluated.
    refund(&host, "refused", SMALL).input([("amount", SMALL)]).start().unwrap();
    reviewer.reject(refund(&host, "rejected", LARGE).start().unwrap().gate().unwrap(), "too much").unwrap();
    for name in ["cancelled", "erased"] {
        builder.cancel(refund(&host, name, LARGE).start().unwrap().id(), "withdrawn").unwrap();
    }
    expire(&builder);
    settle_after_cancelling(&builder);
    settle_through_the_server(scratch, &builder, &reviewer);
    call_programs(scratch, &builder, &reviewer);
}

/// A run with two retries, a skipped call, a gate for one call, and an approval that edits the value. It is dumped.
fn succeed(builder: &Archive, reviewer: &Archive) {
    let attempts = AtomicU32::new(0);
    let look_up = move |call: &Call| match attempts.fetch_add(1, Ordering::Relaxed) {
        0 => Err(CallError::new("503", "busy")),
        1 => Err(CallError::unknown("no answer")),
        _ => Ok(call.input().with("LookUp", "done ")),
    };
    let builder = builder.acting_as("alice").labelling(["customer=4711".parse().unwrap()]);
    let host = host(&builder).0.register("LookUp", capability("LookUp", look_up));
    let started = refund(&host, "succeeded", LARGE).prompt("Refund what arrived broken.").material(id(RAW.id)).start();
    submit(&builder, &started.unwrap(), Answer::approve("it was broken"));
    let gate = host.resume(&run("succeeded")).unwrap().gate().unwrap().clone();
    let edit = Answer::approve_with_json("reads well", br#"{"greeting": "Dear Ann", "notify": null}"#).unwrap();
    reviewer.acting_as("bob").decide(&gate, edit).unwrap();
    approve_every_gate(&host, reviewer, "succeeded");
    builder.dump_as(&run("succeeded"), &id("dump://shop/succeeded")).unwrap();
}

fn expire(builder: &Archive) {
    let hasty = capability("Refund", |call| Ok(call.input().clone())).gate_timeout(Duration::from_secs(1));
    let host = host(builder).0.register("Refund", hasty);
    refund(&host, "expired", LARGE).start().unwrap();
    std::thread::sleep(Duration::from_millis(1500));
    host.resume(&run("expired")).unwrap();
}

/// The only way for a segment to follow a finished one.
fn settle_after_cancelling(builder: &Archive) {
    let host = failing(builder, "Refund", CallError::unknown("the connection was lost"));
    let doubted = refund(&host, "cancelled-in-doubt", SMALL).start().unwrap();
    builder.cancel(doubted.id(), "withdrawn").unwrap();
    host.settle(doubted.id(), &doubted.call_in_doubt().unwrap().id, Settlement::Fail("NOT_PAID".into())).unwrap();
}

/// Only the server records why a call was settled.
fn settle_through_the_server(scratch: &Scratch, builder: &Archive, reviewer: &Archive) {
    let paused =
        refund(&failing(builder, "Refund", CallError::new("402", "declined")), "settled", SMALL).start().unwrap();
    let subject = format!(
        "[subject.carol]\ntoken_hash = \"{}\"\nrights = [\"read\", \"run\", \"approve\"]\nnamespaces = [\"*\"]",
        Digest::of("token")
    );
    let config = ServerConfig::parse(subject).unwrap().listen("127.0.0.1:0");
    let server = Server::start(&host(&open(scratch, "root")).0, &config).unwrap();
    let call = &paused.call_in_doubt().unwrap().id;
    let arguments =
        json!({"call": call, "result": r#"{"receipt": "R-1"}"#, "reason": "paid by hand", "wait_ms": 30_000});
    let (_, answer) = Connection::open(server.address(), "token").call("/runs/settled", "approval.settle", arguments);
    assert_eq!(answer["result"]["value"]["status"], "suspended", "{answer}");
    approve_every_gate(&host(builder).0, reviewer, "settled");
}

/// A run whose programs change while it waits at its first gate.
fn call_programs(scratch: &Scratch, builder: &Archive, reviewer: &Archive) {
    let host = |toml: &str| Host::new(builder).config(&Config::parse(toml, scratch.folder()).unwrap());
    let (before, after) = (host(PROGRAMS), host(&PROGRAMS.replace("--version", "-V")));
    save(&before, "programs", &[call("Version"), suspend(), call("Search"), call("Version"), call("Confirm")]);
    let started = before.run(id("dsl://shop/programs")).id(run("served")).start().unwrap();
    reviewer.approve(started.gate().unwrap(), "go on").unwrap();
    submit(builder, &after.resume(started.id()).unwrap(), Answer::approve("the change is harmless"));
    after.resume(started.id()).unwrap();
}

/// Also writes the request of the suspended run's gate, and a decision on it that is yet to be submitted.
pub fn leave_some_unfinished(scratch: &Scratch) {
    let (builder, reviewer) = (open(scratch, "builder"), open(scratch, "reviewer"));
    let (host, _) = host(&builder);
    let suspended = refund(&host, "suspended", LARGE).prompt("Refund it.").material(id(RAW.id)).start().unwrap();
    let request = builder.gate(suspended.gate().unwrap()).unwrap();
    scratch.write("request.json", request.to_json().unwrap());
    scratch.write("decision.json", request.sign(Answer::approve("fine"), &key("reviewer")).unwrap().to_json().unwrap());
    builder.dump_as(suspended.id(), &id("dump://shop/suspended")).unwrap();

    reviewer.approve(refund(&host, "approved", LARGE).start().unwrap().gate().unwrap(), "fine").unwrap();
    refund(&failing(&builder, "Refund", CallError::unknown("the connection was lost")), "in-doubt", SMALL)
        .start()
        .unwrap();
    drop(refund(&host, "crashed", SMALL).begin().unwrap());
    interrupt(&builder);

    // Every eighth gate has a recap, and the third recap refers to an earlier one.
    let rounds = host.run(id("dsl://shop/rounds")).id(run("many-gates")).input([("amount", LARGE)]);
    let mut rounds =
        rounds.fixed_clock("2026-06-04T09:30:00Z".parse().unwrap(), Duration::from_secs(1)).start().unwrap();
    for _ in 0..24 {
        reviewer.approve(rounds.gate().unwrap(), "fine").unwrap();
        rounds = host.resume(rounds.id()).unwrap();
    }
}

/// A run that is paused after its first call.
fn interrupt(builder: &Archive) {
    let pause = Pause::new();
    let host = host(builder).0.pause_on(&pause);
    let look_up = move |call: &Call| {
        pause.request();
        Ok(call.input().with("LookUp", "done "))
    };
    refund(&host.register("LookUp", capability("LookUp", look_up)), "interrupted", SMALL).start().unwrap();
}
