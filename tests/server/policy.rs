//! A host's policy as the server's subjects meet it: gates of one call, their approvers, retries and expiry.

use std::time::Duration;

use romdb::{Answer, Approval, Approver, Call, CallError, Capability, GateRequest, Key, Retry, Role};
use serde_json::{Value, json};

use crate::support::{ALL, Served, World, assert_says, column, id, subject, text};

/// A world with `dsl://team/pay`, whose one call has the rules that `rules` gives it.
pub fn paying(rules: impl FnOnce(Capability) -> Capability) -> World {
    let mut world = World::new();
    let pay = Capability::new(|call: &Call| Ok(call.input().with("paid", call.input().get("sum").unwrap_or("0"))));
    world.host = world.host.register("Pay", rules(pay));
    world.plan("dsl://team/pay", &["Pay"]);
    world
}

/// Serves alice, bob and carol. Alice has `approve_own`, so only the policy can refuse her.
fn serve_team(world: &World) -> Served {
    let [bob, carol, alice] = ["bob", "carol", "alice"].map(|name| subject(name, ALL, &["team"]));
    world.serve(&format!("{bob}{carol}{alice}approve_own = true"))
}

fn approval(run: &Value) -> Value {
    json!({"gate": run["gate"]})
}

/// Signs the `request` that the server gave with a new key, and gives the arguments of `submit`.
fn signed(world: &World, request: &Value) -> Value {
    let key = Key::generate().unwrap();
    world.archive.add_key("reviewer", key.public_key(), &[Role::Approve]).unwrap();
    let request = GateRequest::from_json(request.to_string().as_bytes()).unwrap();
    json!({"decision": json!(request.sign(Answer::approve(""), &key).unwrap()).to_string()})
}

#[test]
fn of_two_subjects_at_the_gate_of_a_call_only_the_one_who_did_not_start_the_run_approves() {
    let world = paying(|pay| pay.approver(Approver::Other));
    let server = serve_team(&world);
    let (alice, bob) = (server.user("alice"), server.user("bob"));
    let run = alice.drive("/rom/dsl/team/pay", "launch.start", json!({"input": {"sum": 12.5}}));
    let path = text(&run["entry"]);

    let refusal = alice.problem(path, "approval.approve", approval(&run));
    assert_eq!((text(&refusal["kind"]), text(&refusal["code"])), ("untrusted", "WRONG_APPROVER"));
    assert_says(&refusal["message"], "alice started the run");
    bob.ok(path, "approval.approve", approval(&run));
    assert_eq!(alice.drive(path, "control.resume", json!({}))["output"]["paid"], "12.5");
}

#[test]
fn an_edit_needs_a_second_person_from_the_list() {
    let world = paying(|pay| pay.approver(Approver::named(["bob", "carol"])));
    let server = serve_team(&world);
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| server.user(name));
    let run = alice.drive("/rom/dsl/team/pay", "launch.start", json!({"input": {"sum": 12.5}}));
    let path = text(&run["entry"]);
    assert_says(&alice.problem(path, "approval.reject", approval(&run)), "only bob or carol may decide");

    bob.ok(path, "approval.approve", json!({"gate": run["gate"], "input": {"sum": 9999}}));
    let again = bob.drive(path, "control.resume", json!({}));
    let request = carol.ok(path, "run.gate", json!({}));
    assert_eq!((&request["edited_by"], &request["value"]), (&json!(["bob"]), &json!({"sum": "9999"})));
    let refusal = bob.problem(path, "approval.approve", approval(&again));
    assert_eq!(refusal["code"], "WRONG_APPROVER");
    assert_says(&refusal["message"], "bob changed the run's value");

    carol.ok(path, "approval.approve", approval(&again));
    assert_eq!(carol.drive(path, "control.resume", json!({}))["output"]["paid"], "9999");
}

#[test]
fn a_request_shows_its_context_only_to_a_reader_of_every_pin_and_can_be_signed() {
    let world = paying(|pay| pay.approver(Approver::Other).gate_timeout(Duration::from_secs(3600)));
    let digest = world.material("material://legal/terms", "no refunds");
    let run = world.host.run(id("dsl://team/pay")).id("r".parse().unwrap());
    let run = run.prompt("refund it").material(id("material://legal/terms")).start().unwrap();
    let server = world.serve(&(subject("member", ALL, &["team"]) + &subject("lawyer", ALL, &["team", "legal"])));
    let (member, lawyer) = (server.user("member"), server.user("lawyer"));

    for operation in ["run.gate", "run.timeline"] {
        assert_eq!(member.call("/runs/r", operation, json!({})), member.call("/runs/none", operation, json!({})));
    }
    let request = lawyer.ok("/runs/r", "run.gate", json!({}));
    assert_eq!(["prompt", "approver"].map(|name| text(&request[name])), ["refund it", "other"]);
    assert_eq!(request["call"]["capability"], "Pay");
    assert_eq!(request["materials"], json!([{"id": "material://legal/terms", "digest": digest}]));
    assert_eq!(request["expires_at"], json!(run.gate_expires_at().unwrap()));
    assert_eq!(lawyer.ok("/runs/r", "approval.submit", signed(&world, &request))["status"], "approved");
}

#[test]
fn a_gate_shows_what_has_changed_on_the_server_and_can_still_be_signed() {
    let mut world = paying(|pay| pay.approval(Approval::Each));
    world.run("dsl://team/pay", "r");
    assert_eq!(world.serve("").user("admin").ok("/runs/r", "run.gate", json!({})).get("changed_now"), None);

    let config = romdb::Config::parse("[capability.Pay]\ncommand = [\"./pay\"]", ".").unwrap();
    world.host = world.host.config(&config);
    let server = world.serve("");
    let request = server.user("admin").ok("/runs/r", "run.gate", json!({}));
    let change = &request["changed_now"][0];
    assert_eq!(json!(GateRequest::from_json(request.to_string().as_bytes()).unwrap().changed_now()), json!([change]));
    assert_eq!((&change["capability"], &change["now"]["command"]), (&json!("Pay"), &json!(["./pay"])));
    assert_eq!(server.user("admin").ok("/runs/r", "approval.submit", signed(&world, &request))["status"], "approved");
}

#[test]
fn an_expired_gate_is_refused_by_name_and_its_run_is_cancelled() {
    let world = paying(|pay| pay.approval(Approval::Each).gate_timeout(Duration::ZERO));
    world.run("dsl://team/pay", "r");
    let server = serve_team(&world);
    let bob = server.user("bob");

    for (operation, arguments) in [("run.gate", json!({})), ("approval.approve", json!({"gate": "r:1"}))] {
        let refusal = bob.problem("/runs/r", operation, arguments);
        assert_eq!((text(&refusal["kind"]), text(&refusal["code"])), ("conflict", "GATE_EXPIRED"));
        assert_says(&refusal["message"], "r:1 expired at");
    }
    assert_eq!(bob.ok("/runs/r", "run.inspect", json!({}))["status"], "cancelled");
}

#[test]
fn a_timeline_comes_in_pages_with_its_skipped_calls_and_retries() {
    let mut world = paying(|pay| pay.when("false".parse().unwrap()));
    let flaky = Capability::new(|_: &Call| Err(CallError::new("503", "try later")));
    world.host = world.host.register("Look", flaky.retry(Retry::attempts(2).backoff(Duration::ZERO)));
    world.plan("dsl://team/both", &["Pay", "Look"]);
    world.run("dsl://team/both", "r");
    let server = serve_team(&world);
    let bob = server.user("bob");

    let events = bob.all("/runs/r", "run.timeline", json!({"limit": 2}));
    assert_eq!(column(&events, "event"), ["started", "skipped", "calling", "retrying", "calling", "returned", "ended"]);
    assert_eq!(events[3]["error"]["code"], "503");
    assert_eq!(bob.ok("/runs/r", "run.timeline", json!({"limit": 7})), json!({"items": events}));
    assert_eq!(bob.problem("/runs/r", "run.timeline", json!({"limit": 0}))["kind"], "limit");
}

#[test]
fn the_guide_says_which_capabilities_need_no_suspend_for_their_approval() {
    let world = paying(|pay| pay.approval(Approval::Each));
    let guide = world.serve("").user("admin").ok("/rom/dsl", "plans.guide", json!({}));
    let entry = |name, each| json!({"name": name, "requires_approval": false, "approves_each_call": each});
    assert_eq!(guide["capabilities"], json!([entry("Pay", true), entry("Send", false)]));
}
