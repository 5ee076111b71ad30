//! Runs that outlast a request, their limit, and shutting down beside them.

use std::sync::{Arc, Mutex, mpsc};

use romdb::{Answer, Bundle, Call, CallError, Host, Key, OpenOptions, Replayer, Role, Status};
use serde_json::json;

use crate::support::{ALL, World, assert_says, column, id, subject, text};
use crate::wire::parsed;

/// A world with the capability `Wait`. A call to it signals the receiver, and returns once the sender sends.
pub fn waiting() -> (World, mpsc::Receiver<()>, mpsc::Sender<()>) {
    let ((begin, begun), (release, released)) = (mpsc::channel(), mpsc::channel());
    let (mut world, released) = (World::new(), Arc::new(Mutex::new(released)));
    world.host = world.host.capability("Wait", move |call: &Call| {
        _ = begin.send(());
        _ = released.lock().unwrap().recv_timeout(std::time::Duration::from_secs(60));
        Ok(call.input().clone())
    });
    world.plan("dsl://team/slow", &["Wait", "Send"]);
    (world, begun, release)
}

#[test]
fn a_long_run_holds_no_request_open_and_one_past_the_limit_is_not_started() {
    let (world, _, release) = waiting();
    let server = world.serve("[server]\nmax_runs = 1");
    let user = server.user("admin");

    let run = user.ok("/rom/dsl/team/slow", "launch.start", json!({"wait_ms": 0}));
    assert_eq!(run["status"], "running");
    assert_eq!(user.problem("/rom/dsl/team/slow", "launch.start", json!({}))["kind"], "busy");
    assert_eq!(user.all("/runs", "runs.list", json!({})).len(), 1);
    assert_eq!(user.ok(text(&run["entry"]), "control.resume", json!({"wait_ms": 0}))["status"], "running");
    release.send(()).unwrap();
    assert_eq!(user.drive(text(&run["entry"]), "run.inspect", json!({}))["output"], json!({"sent": "yes"}));
}

#[test]
fn shutting_down_lets_the_current_call_finish_and_leaves_the_run_resumable() {
    let (world, begun, release) = waiting();
    let server = world.serve("");
    let run = server.user("admin").ok("/rom/dsl/team/slow", "launch.start", json!({"wait_ms": 0}));
    begun.recv().unwrap();
    let mut idle = server.user("admin").connect();
    idle.observe("/", 0);

    let stopping = std::thread::spawn(move || drop(server));
    // Runs are paused before connections are closed, so this waits for the pause.
    assert!(idle.is_closed());
    assert!(!stopping.is_finished());
    release.send(()).unwrap();
    stopping.join().unwrap();
    assert_eq!(*world.archive.run(&text(&run["run"]).parse().unwrap()).unwrap().status(), Status::Interrupted);

    let resumed = world.serve("").user("admin").drive(text(&run["entry"]), "control.resume", json!({}));
    assert_eq!(resumed["status"], "succeeded");
    assert!(begun.try_recv().is_err(), "the call was made again");
}

#[test]
fn an_input_arrives_exactly_or_is_refused() {
    let world = World::new();
    world.plan("dsl://team/empty", &[]);
    let server = world.serve("");
    let (user, path) = (server.user("admin"), "/rom/dsl/team/empty");
    let output = |input| user.drive(path, "launch.start", json!({"input": input}))["output"].take();

    assert_eq!(
        output(json!({"a": "text", "b": 19.99, "c": [1, true]})),
        json!({"a": "text", "b": "19.99", "c": "[1,true]"})
    );
    assert_eq!(output(json!(r#"{"id": 12345678901234567891}"#)), json!({"id": "12345678901234567891"}));
    let written = |input: &str| {
        let arguments = format!(r#"{{"input": {input}, "wait_ms": 10000}}"#);
        parsed(user.connect().call_as_written(path, "launch.start", &arguments)).1["result"]["value"].take()
    };
    let exact = json!({"a": "1234567890.123456789", "b": "123456789012345678901234567", "c": "1e999",
        "d": r#"{"z": 10.10, "a": -0, "a": 1}"#});
    let input = r#"{"a": 1234567890.123456789, "b": 123456789012345678901234567, "c": 1e999,
        "d": {"z": 10.10, "a": -0, "a": 1}}"#;
    assert_eq!(written(input)["output"], exact);
    assert_says(&written(r#"{"a": 1, "a": 2}"#), "repeated");
    assert_says(&user.problem(path, "launch.start", json!({"input": [1]})), "input");
}

#[test]
fn an_approval_and_a_settlement_keep_their_digits_and_their_nulls_clear_keys() {
    let mut world = World::new();
    world.host = world.host.capability("Pay", |_: &Call| Err(CallError::unknown("no answer")));
    world.plan("dsl://team/gated", &["gate"]);
    world.plan("dsl://team/pay", &["Pay"]);
    let server = world.serve("");
    let user = server.user("admin");
    let start = |plan, run: &str| {
        world.host.run(id(plan)).id(run.parse().unwrap()).input([("account", "111")]).start().unwrap()
    };
    let decide = |path, operation, arguments: String| {
        let (_, answer) = parsed(user.connect().call_as_written(path, operation, &arguments));
        assert_eq!(answer["result"]["$case"], "ok", "{answer}");
        user.drive(path, "run.inspect", json!({}));
        user.drive(path, "control.resume", json!({}))["output"].take()
    };
    let (value, expected) =
        (r#"{"account": null, "sum": 1234567890.123456780}"#, json!({"sum": "1234567890.123456780"}));

    start("dsl://team/gated", "a");
    assert_eq!(decide("/runs/a", "approval.approve", format!(r#"{{"gate": "a:1", "input": {value}}}"#)), expected);
    let call = json!(start("dsl://team/pay", "b").call_in_doubt().unwrap().id);
    assert_eq!(decide("/runs/b", "approval.settle", format!(r#"{{"call": {call}, "result": {value}}}"#)), expected);
}

#[test]
fn a_plans_runs_are_found_past_many_runs_of_the_same_bytes_under_another_name() {
    let world = World::new();
    world.plan("dsl://team/plan", &["Send"]);
    world.plan("dsl://team/twin", &["Send"]);
    world.run("dsl://team/plan", "first");
    // More than one transaction follows.
    for number in 0..130 {
        world.run("dsl://team/twin", &format!("twin-{number}"));
    }
    world.run("dsl://team/plan", "last");
    let server = world.serve("");
    assert_eq!(
        column(&server.user("admin").all("/rom/dsl/team/plan", "plan.runs", json!({})), "run"),
        ["first", "last"]
    );
}

#[test]
fn relations_lead_from_a_plan_to_its_runs_and_their_dumps_and_back() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let world = World::new();
    world.plan("dsl://team/inner", &["Send"]);
    world.plan("dsl://team/outer", &["dsl://team/inner", "Send", "gate"]);
    for (plan, run) in [("outer", "b"), ("inner", "c"), ("outer", "a")] {
        world.run(&format!("dsl://team/{plan}"), run);
    }
    let server = world.serve("");
    let user = server.user("admin");

    assert_eq!(user.ok("/rom/dsl/team/outer", "plan.callees", json!({})), json!(["/rom/dsl/team/inner"]));
    assert_eq!(column(&user.all("/rom/dsl/team/outer", "plan.runs", json!({"limit": 1})), "run"), ["b", "a"]);
    assert_eq!(column(&user.all("/rom/dsl/team/inner", "plan.runs", json!({})), "run"), ["c"]);
    assert_eq!(
        column(&user.all("/runs", "runs.list", json!({"status": "suspended", "limit": 1})), "gate"),
        ["a:1", "b:1"]
    );
    assert_eq!(user.ok("/runs/a", "run.plan", json!({})), "/rom/dsl/team/outer");
    let gate = user.ok("/runs/a", "run.gate", json!({}));
    assert_eq!((&gate["format"], &gate["started_by"], &gate["upcoming_args"]), (&json!(1), &json!("root"), &json!([])));
    let log = world.archive.run_log(&"a".parse().unwrap()).unwrap();
    assert_eq!(json!(user.all("/runs/a", "run.log", json!({"limit": 2}))), json!(log.entries().collect::<Vec<_>>()));

    let first = user.ok("/runs/a", "control.dump", json!({}))["entry"].take();
    user.ok("/runs/a", "control.cancel", json!({"reason": "not needed"}));
    let second = user.ok("/runs/a", "control.dump", json!({}))["entry"].take();
    assert_eq!(user.all("/runs/a", "run.dumps", json!({"limit": 1})), [first.clone(), second]);
    assert_eq!(user.ok(text(&first), "dump.run", json!({})), "/runs/a");
    let zip = BASE64_STANDARD.decode(text(&user.ok(text(&first), "dump.bundle", json!({})))).unwrap();
    let bundle = Bundle::from_reader(std::io::Cursor::new(zip)).unwrap();
    assert!(Replayer::offline().replay_bundle(&bundle, world.archive.verifier_key()).unwrap().is_offline());
}

#[test]
fn a_settlement_must_name_the_call_in_doubt() {
    let world = crate::rights::world();
    world.plan("dsl://team/pay", &["Pay", "Pay"]);
    let run = world.run("dsl://team/pay", "r");
    let server = world.serve("");
    let (user, settlement) = (server.user("admin"), json!({"call": run.call_in_doubt().unwrap().id, "result": {}}));

    assert_says(&user.call("/runs/r", "approval.settle", json!({"retry": true})).1, "call");
    assert_eq!(user.drive("/runs/r", "approval.settle", settlement.clone())["status"], "in_doubt");
    assert_eq!(user.problem("/runs/r", "approval.settle", settlement)["kind"], "conflict");
}

#[test]
fn listings_flag_a_distrusted_run_and_get_past_it() {
    let (world, key) = (World::new(), romdb::Key::generate().unwrap());
    world.plan("dsl://team/gated", &["gate"]);
    let [_, b, _] = ["a", "b", "c"].map(|run| world.run("dsl://team/gated", run));
    world.archive.add_key("stolen", key.public_key(), &[romdb::Role::Approve]).unwrap();
    let theft = world.archive.checkpoint().unwrap().size();
    let decision = world.archive.gate(b.gate().unwrap()).unwrap().sign(romdb::Answer::approve(""), &key).unwrap();
    world.archive.submit(&decision).unwrap();
    world.archive.revoke_key_since("stolen", theft).unwrap();
    let server = world.serve(&subject("member", &["read"], &["team"]));

    for user in ["admin", "member"].map(|name| server.user(name)) {
        for (path, operation) in [("/runs", "runs.list"), ("/rom/dsl/team/gated", "plan.runs")] {
            let rows = user.all(path, operation, json!({"limit": 1}));
            assert_eq!(column(&rows, "status"), ["suspended", "unreadable", "suspended"]);
            assert_says(&rows[1]["problem"], "`stolen` is revoked");
        }
        assert_eq!(column(&user.all("/runs", "runs.list", json!({"status": "suspended"})), "run"), ["a", "c"]);
        assert_eq!(user.ok("/runs", "runs.list", json!({"status": "suspended"}))["unreadable"], json!(["/runs/b"]));
    }
}

#[test]
fn a_position_in_a_log_is_good_for_that_run_only() {
    let world = World::new();
    world.plan("dsl://team/plan", &["Send", "Send"]);
    let [_, _] = ["a", "b"].map(|run| world.run("dsl://team/plan", run));
    let server = world.serve("");
    let user = server.user("admin");

    let page = user.ok("/runs/a", "run.log", json!({"limit": 1}));
    let rest = user.ok("/runs/a", "run.log", json!({"after": page["next"]}));
    assert_eq!(rest["items"][0]["parent_step_id"], page["items"][0]["step_id"]);
    assert_says(&user.problem("/runs/b", "run.log", json!({"after": page["next"]})), "not the `next` of a page");
}

#[test]
fn a_summary_has_the_members_of_the_librarys_json() {
    let world = World::new();
    world.plan("dsl://team/gated", &["gate", "Send"]);
    let gate = world.run("dsl://team/gated", "r").gate().unwrap().clone();
    world.archive.approve(&gate, "fine").unwrap();
    let mut expected = json!(world.host.resume(gate.run()).unwrap());
    expected["entry"] = json!("/runs/r");

    let mut summary = world.serve("").user("admin").ok("/runs/r", "run.inspect", json!({}));
    for object in [&mut expected, &mut summary] {
        object.as_object_mut().unwrap().retain(|_, member| !member.is_null());
    }
    assert_eq!(summary, expected);
}

#[test]
fn a_key_that_started_a_run_for_no_subject_does_not_approve_it_through_submit() {
    let world = World::new();
    world.plan("dsl://team/gated", &["gate"]);
    let key = || Key::from_seed(&[7; 32]);
    world.archive.add_key("alice", key().public_key(), &[Role::Write, Role::Approve]).unwrap();
    let alice =
        OpenOptions::new().trust(world.archive.verifier_key().clone()).open(world.archive.path(), key()).unwrap();
    let run = Host::new(&alice).run(id("dsl://team/gated")).id("r".parse().unwrap()).start().unwrap();
    let request = alice.gate(run.gate().unwrap()).unwrap();
    let signed = |answer| json!({"decision": json!(request.sign(answer, &key()).unwrap()).to_string()});

    let server = world.serve("");
    let admin = server.user("admin");
    assert_says(&admin.problem("/runs/r", "approval.submit", signed(Answer::approve(""))), "a run that alice started");
    assert_eq!(admin.ok("/runs/r", "approval.submit", signed(Answer::reject("")))["status"], "rejected");
}

#[test]
fn a_server_whose_key_has_the_starters_name_approves_for_nobody_else() {
    let world = World::new();
    world.plan("dsl://team/gated", &["gate"]);
    world.host.acting_as("root").run(id("dsl://team/gated")).id("r".parse().unwrap()).start().unwrap();
    let server = world.serve(&(subject("solo", ALL, &["*"]) + "approve_own = true"));
    for name in ["admin", "solo"] {
        let problem = server.user(name).problem("/runs/r", "approval.approve", json!({"gate": "r:1"}));
        assert_says(&problem, "the server's key has that name");
    }
}
