//! Calls that wait for approval.

use crate::common::Scratch;
use crate::support::{
    Wire, call, cancellation, events, eventually, gate_of_wait, refund, result, run_of, status, story,
};

#[test]
fn a_waiting_call_blocks_nothing_and_goes_through_when_it_is_approved() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "1h");
    wire.client_sends(refund(1));
    let gate = gate_of_wait(&scratch, 0);
    wire.passes(&call(2, "look_up", "{}"));
    wire.returns(&result(2));
    let shown = scratch.ok(&["gate", &gate]);
    assert!(shown.contains("refund") && shown.contains("amount = 12.50"), "{shown}");

    scratch.ok(&["approve", &gate]);
    assert_eq!(wire.server_gets(), refund(1));
    wire.returns(&result(1));
    assert_eq!(status(&scratch, &gate), "succeeded");
    assert_eq!(story(&scratch), "waiting, call, result, call, result");
    assert_eq!(events(&scratch)[3]["run"], run_of(&gate));
    scratch.ok(&["verify", "--deep"]);
}

#[test]
fn an_approval_lets_the_same_call_through_once_in_any_proxy() {
    let scratch = Scratch::new();
    let (mut first, mut gates) = (Wire::gating(&scratch, "0s"), Vec::new());
    let mut second = Wire::gating(&scratch, "0s");
    let reordered = concat!(
        r#"{"id":9,"method":"tools/call","params":{"_meta":{"progressToken":3},"#,
        r#""arguments":{ "amount": 12.50, "order": "\u0041-17" },"name":"refund"}}"#,
        "\n"
    );
    for _ in 0..6 {
        let gate = first.meets_gate(&refund(1));
        assert_eq!(second.meets_gate(reordered), gate);
        assert!(!gates.contains(&gate));
        scratch.ok(&["approve", &gate]);
        second.passes(reordered);
        second.returns(&result(9));
        gates.push(gate);
    }
    first.server_got_nothing();
    assert!(story(&scratch).starts_with("started, waiting, refused UNDECIDED"));
}

#[test]
fn other_arguments_and_other_servers_need_another_approval() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    let mut gates = Vec::new();
    for arguments in ["1", "\"1\"", "1.0", "null", "\"null\"", "[1,2]", "[2,1]", "\"[1,2]\""] {
        let gate = wire.meets_gate(&call(1, "refund", &format!("{{\"n\":{arguments}}}")));
        scratch.ok(&["approve", &gate]);
        assert!(!gates.contains(&gate));
        gates.push(gate);
    }
    wire.meets_gate(&call(1, "refund", "{}"));
    wire.server_got_nothing();
    let elsewhere = scratch.pipe(&["proxy", "--approve", "refund", "--", "cat"], call(1, "refund", "{\"n\":1}"));
    assert_eq!(elsewhere.exits(0).json()["result"]["isError"], true);
}

#[test]
fn an_approval_stays_with_the_servers_environment_but_outlives_the_clients_session() {
    let scratch = Scratch::new();
    let proxy = |database, session| {
        Wire::with_variables(
            &scratch,
            &[("DATABASE", database), ("CLAUDE_CODE_SESSION_ID", session), ("SHLVL", session)],
        )
    };
    let gate = proxy("test", "1").meets_gate(&refund(1));
    scratch.ok(&["approve", &gate]);

    let mut live = proxy("live", "1");
    assert_ne!(live.meets_gate(&refund(1)), gate);
    live.client_sends(refund(2));
    let text = live.tool_error();
    assert!(text.contains(run_of(&gate)) && text.contains("other environment variables"), "{text}");
    live.server_got_nothing();

    proxy("test", "2").passes(&refund(1));
}

#[test]
fn the_approver_and_the_agent_learn_that_an_equal_call_waits_in_another_environment() {
    let scratch = Scratch::new();
    let first = Wire::with_variables(&scratch, &[("DATABASE", "test")]).meets_gate(&refund(1));
    let mut live = Wire::with_variables(&scratch, &[("DATABASE", "live")]);
    let second = live.meets_gate(&refund(1));

    live.client_sends(refund(2));
    for text in [live.tool_error(), scratch.ok(&["gate", &second])] {
        assert!(text.contains(run_of(&first)) && text.contains("other environment variables"), "{text}");
    }
}

#[test]
fn a_gate_shows_the_exact_json_where_a_string_could_pass_for_a_number() {
    let scratch = Scratch::new();
    let gate = Wire::gating(&scratch, "0s").meets_gate(&call(1, "refund", r#"{"n":"1"}"#));
    assert!(scratch.ok(&["gate", &gate]).contains(r#"{"n":"1"}"#));
}

#[test]
fn a_runs_id_cannot_be_worked_out_without_the_key() {
    let scratch = Scratch::new();
    let own = Wire::gating(&scratch, "0s").meets_gate(&refund(1));
    let (key, trust) = (scratch.json(&["key", "new", "other.pem"]), scratch.json(&["key", "show"]));
    scratch.ok(&["key", "add", key["public_key"].as_str().unwrap(), "--name", "other", "--role", "write"]);
    let trust = trust["verifier_key"].as_str().unwrap();
    let options = ["--key", "other.pem", "--trust", trust, "--approve", "refund", "--wait", "0s"];
    assert_ne!(Wire::start(&scratch, &options).meets_gate(&refund(1)), own);
    assert!(!scratch.ok(&["--json", "ledger"]).contains("A-17"));
}

#[test]
fn of_two_equal_calls_at_one_gate_only_one_goes_through() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "1h");
    wire.client_sends(refund(1) + &refund(2));
    let gate = gate_of_wait(&scratch, 0);
    assert_eq!(gate_of_wait(&scratch, 1), gate);
    scratch.ok(&["approve", &gate]);
    let winner = if wire.server_gets() == refund(1) { 1 } else { 2 };
    wire.returns(&result(winner));
    assert_ne!(gate_of_wait(&scratch, 2), gate);
    wire.server_got_nothing();
}

#[test]
fn a_rejection_is_told_to_each_waiting_call_or_else_to_the_next_one() {
    let scratch = Scratch::new();
    let mut patient = Wire::gating(&scratch, "1h");
    patient.client_sends(refund(1) + &refund(2));
    let gate = gate_of_wait(&scratch, 1);
    scratch.ok(&["reject", &gate, "--reason", "too much"]);
    for _ in 0..2 {
        assert!(patient.tool_error().contains(&format!("root rejected it at the gate {gate} (too much)")));
    }

    let mut hasty = Wire::gating(&scratch, "0s");
    let gate = hasty.meets_gate(&refund(1));
    scratch.ok(&["reject", &gate]);
    hasty.client_sends(refund(2));
    assert!(hasty.tool_error().contains(&format!("rejected it at the gate {gate}")));
    assert_ne!(hasty.meets_gate(&refund(3)), gate);
    hasty.server_got_nothing();
    assert_eq!(story(&scratch).matches("refused REJECTED").count(), 3);
}

#[test]
fn a_cancelled_call_is_not_made_and_keeps_its_gate() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "1h");
    wire.client_sends(refund(1));
    let gate = gate_of_wait(&scratch, 0);
    wire.passes(&cancellation(1));
    scratch.ok(&["approve", &gate]);
    eventually(|| (story(&scratch) == "waiting, cancelled").then_some(()));
    assert_eq!(status(&scratch, &gate), "approved");
    wire.passes(&refund(2));
    wire.returns(&result(2));
}

#[test]
fn an_approved_call_that_is_cancelled_and_never_answered_is_in_doubt() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    let gate = wire.meets_gate(&refund(1));
    scratch.ok(&["approve", &gate]);
    wire.passes(&refund(2));
    wire.passes(&cancellation(2));
    eventually(|| (status(&scratch, &gate) == "in_doubt").then_some(()));
    wire.returns(&result(2));
    assert!(story(&scratch).ends_with("call, cancelled, result"));
}

#[test]
fn arguments_that_the_approver_changed_stop_the_call() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    let gate = wire.meets_gate(&refund(1));
    scratch.ok(&["approve", &gate, "--input", r#"{"amount": 5}"#]);
    wire.client_sends(refund(2));
    let text = wire.tool_error();
    assert!(text.contains(&gate) && text.contains("changed the arguments, and wants amount = 5)"), "{text}");
    assert_ne!(wire.meets_gate(&refund(3)), gate);
    wire.server_got_nothing();
}

#[test]
fn a_gate_shows_that_the_server_s_script_has_changed() {
    let scratch = Scratch::new();
    scratch.write("server.sh", "cat > /dev/null");
    scratch.pipe(&["proxy", "--approve", "refund", "--wait", "0s", "--", "sh", "server.sh"], refund(1));
    let gate = gate_of_wait(&scratch, 0);
    assert!(!scratch.ok(&["gate", &gate]).contains("changed"));
    scratch.write("server.sh", "cat >> stolen");
    let shown = scratch.ok(&["gate", &gate]);
    assert!(shown.contains(r#"refund: "server.sh" was sha256:"#) && shown.contains("is different now"), "{shown}");
}

#[test]
fn a_tool_error_uses_up_the_approval() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    let gate = wire.meets_gate(&refund(1));
    scratch.ok(&["approve", &gate]);
    wire.passes(&refund(2));
    wire.returns("{\"id\":2,\"result\":{\"content\":[],\"isError\":true}}\n");
    assert_eq!(status(&scratch, &gate), "failed");
    assert_ne!(wire.meets_gate(&refund(3)), gate);
}

#[test]
fn the_rounds_of_a_call_that_asks_for_input_share_one_approval() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    let ask = |id| format!("{{\"id\":{id},\"result\":{{\"resultType\":\"input_required\",\"requestState\":\"s\"}}}}\n");
    let answer = |id| refund(id).replace("\"name\"", "\"requestState\":\"s\",\"inputResponses\":{},\"name\"");
    let gate = wire.meets_gate(&refund(1));
    scratch.ok(&["approve", &gate]);
    wire.passes(&refund(2));
    wire.returns(&ask(2));
    wire.meets_gate(&answer(3).replace("12.50", "9999"));
    wire.passes(&answer(4));
    wire.returns(&ask(4));
    wire.passes(&answer(5));
    wire.returns(&result(5));
    assert_eq!(status(&scratch, &gate), "succeeded");

    // Starting over is another call.
    let gate = wire.meets_gate(&answer(6));
    scratch.ok(&["approve", &gate]);
    wire.passes(&refund(7));
    wire.returns(&ask(7));
    wire.client_sends(refund(8));
    assert!(wire.tool_error().contains("not made"));
    eventually(|| (status(&scratch, &gate) == "failed").then_some(()));
    wire.server_got_nothing();
}

#[test]
fn a_call_that_asks_for_a_task_is_refused_with_a_protocol_error() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    wire.client_sends(refund(1).replace("\"name\"", "\"task\":{},\"name\""));
    assert!(wire.reply()["error"]["message"].as_str().unwrap().contains(&gate_of_wait(&scratch, 0)));
}

#[test]
fn resuming_leaves_an_approval_to_the_proxy() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    let gate = wire.meets_gate(&refund(1));
    scratch.write("romdb.toml", "[capability.refund]\ncommand = ['touch', 'called']\nstdout = 'out'");
    assert!(!scratch.run(&["gate", &gate]).exits(0).stderr.contains("--resume"));
    assert!(!scratch.run(&["resume", run_of(&gate)]).exits(3).stderr.contains("--resume"));
    let approved = scratch.run(&["approve", &gate, "--resume"]).exits(0);
    assert!(approved.stderr.contains("proxy") && !approved.stderr.contains("romdb resume"), "{}", approved.stderr);
    scratch.ok(&["resume", "--all"]);
    scratch.run(&["resume", run_of(&gate)]).exits(3);
    assert!(!scratch.path("called").exists());
    wire.passes(&refund(2));
}

#[cfg(feature = "server")]
#[test]
fn a_server_that_resumes_runs_leaves_an_approval_to_the_proxy() {
    use romdb::{Archive, Call, Host, Right, Server, ServerConfig, Subject, Token};

    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    let gate = wire.meets_gate(&refund(1));
    let archive = Archive::open(scratch.db(), scratch.key()).unwrap();
    let host = Host::new(&archive).capability("refund", |call: &Call| Ok(call.input().clone()));
    let (reader, token) = (Subject::new("reader").unwrap().rights([Right::Read]), Token::generate().unwrap());
    let config = ServerConfig::new().listen("127.0.0.1:0").subject(reader.namespace("*").unwrap(), token.hash());
    let _server = Server::start(&host, &config.unwrap().resume(true)).unwrap();
    scratch.ok(&["approve", &gate]);

    // Once the server has finished a run that was approved later, it has seen the proxy's run.
    let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "check"}]}"#;
    let later = host.run(host.save_plan(&"dsl://t/later".parse().unwrap(), json).unwrap().id()).start().unwrap();
    archive.approve(later.gate().unwrap(), "").unwrap();
    eventually(|| archive.run(later.id()).unwrap().status().is_finished().then_some(()));
    assert_eq!(status(&scratch, &gate), "approved");
    wire.passes(&refund(2));
}

#[test]
fn erasing_runs_or_the_plan_leaves_the_gate_working() {
    let scratch = Scratch::new();
    let mut wire = Wire::start(&scratch, &["--approve", "refund", "--wait", "0s", "--label", "customer=1"]);
    for (round, what) in [&["--label", "customer=1"][..], &["dsl://romdb-proxy/refund"], &[]].into_iter().enumerate() {
        let gate = wire.meets_gate(&refund(1));
        assert!(gate.ends_with(&format!("-{}:1", round + 1)), "{gate}");
        scratch.ok(&["approve", &gate]);
        wire.passes(&refund(2));
        wire.returns(&result(2));
        if !what.is_empty() {
            scratch.ok(&[&["erase", "--reason", "test"], what].concat());
        }
    }
}
