//! Which calls need approval: rules in `romdb.toml`, and names that the server does not have.

use romdb::{Approval, Archive, Capability, Host, RomId};

use crate::common::Scratch;
use crate::support::{Wire, call, gate_of_wait, refund, result, status};

const LARGE: &str = "approval = 'each'\napproval_when = 'double(args.amount) > 100.0'\n";

fn with_rules(toml: &str) -> (Scratch, Wire) {
    let scratch = Scratch::new();
    scratch.write("romdb.toml", toml);
    let wire = Wire::start(&scratch, &["--wait", "0s"]);
    (scratch, wire)
}

#[test]
fn a_condition_lets_small_calls_pass_with_no_run_and_holds_all_others() {
    let (scratch, mut wire) = with_rules(&format!("[tool.refund]\n{LARGE}"));
    wire.passes(&refund(1));
    assert!(scratch.lines(&["runs"]).is_empty());
    for arguments in [
        r#"{"amount":100.01}"#,
        r#"{"amount":1e400}"#,
        r#"{"amount":"NaN"}"#,
        r#"{"amount":"a lot"}"#,
        r#"{"amount":null}"#,
        r#"{"amount":1,"AMOUNT":9999}"#,
        "{}",
    ] {
        wire.meets_gate(&call(2, "refund", arguments));
    }
    wire.server_got_nothing();
    Wire::gating(&scratch, "0s").meets_gate(&refund(1));
    scratch.ok(&["verify", "--deep"]);
}

#[test]
fn the_approval_of_a_capability_guards_its_tool() {
    let table = |tool: &str| format!("[capability.To-{tool}]\nmcp = {{ command = ['true'], tool = '{tool}' }}\n");
    let mapped = "from_value = { cents = 'amount' }\napproval = 'each'\napproval_when = 'int(input.amount) > 100'\n";
    let toml =
        [&table("open"), &table("mail"), "approval = 'required'\n", &table("refund"), LARGE, &table("pay"), mapped];
    let (_scratch, mut wire) = with_rules(&toml.concat());
    wire.passes(&call(1, "open", "{}"));
    wire.meets_gate(&call(2, "mail", "{}"));
    wire.passes(&refund(3));
    wire.meets_gate(&call(4, "refund", r#"{"amount":500}"#));
    wire.passes(&call(5, "pay", r#"{"cents":5}"#));
    wire.meets_gate(&call(6, "pay", r#"{"cents":500,"amount":5}"#));
}

#[test]
fn only_the_named_approver_lets_a_call_through() {
    for toml in [
        "[tool.refund]\napprover = ['carol']",
        "[tool.refund]\napprover = 'other'",
        "[tool.refund]\n[capability.R]\nmcp = { command = ['true'], tool = 'refund' }\napproval = 'other'",
    ] {
        let (scratch, mut wire) = with_rules(toml);
        let (key, trust) = (scratch.json(&["key", "new", "carol.pem"]), scratch.json(&["key", "show"]));
        scratch.ok(&["key", "add", key["public_key"].as_str().unwrap(), "--name", "carol", "--role", "approve"]);
        scratch.run(&["approve", &wire.meets_gate(&refund(1))]);
        let gate = wire.meets_gate(&refund(2));
        scratch.ok(&["--key", "carol.pem", "--trust", trust["verifier_key"].as_str().unwrap(), "approve", &gate]);
        wire.passes(&refund(3));
        wire.returns(&result(3));
    }
}

#[test]
fn a_run_that_someone_else_started_under_the_next_id_approves_nothing() {
    let (scratch, mut wire) = with_rules("[tool.refund]\napprover = 'other'");
    let first = wire.meets_gate(&refund(1));
    scratch.ok(&["reject", &first]);
    let next = first.replace("-1:1", "-2");

    let archive = Archive::open(scratch.db(), scratch.key()).unwrap().acting_as("mallory");
    let lax = Capability::new(|call| Ok(call.input().clone())).approval(Approval::Each);
    let plan: RomId = "dsl://romdb-proxy/refund".parse().unwrap();
    let run = Host::new(&archive).register("refund", lax).run(&plan).id(next.parse().unwrap());
    let run = run.input([("order", "A-17"), ("amount", "12.50")]).start().unwrap();
    archive.approve(run.gate().unwrap(), "").unwrap();

    assert_eq!(wire.meets_gate(&refund(2)), first.replace("-1:1", "-3:1"));
    wire.server_got_nothing();
}

#[test]
fn an_undecided_gate_expires() {
    let scratch = Scratch::new();
    scratch.write("romdb.toml", "[tool.refund]\ngate_timeout = '300ms'");
    let mut wire = Wire::start(&scratch, &["--wait", "1h"]);
    wire.client_sends(refund(1));
    let (text, gate) = (wire.tool_error(), gate_of_wait(&scratch, 0));
    assert!(text.contains(&format!("the gate {gate} expired")), "{text}");
    assert_eq!(status(&scratch, &gate), "cancelled");
    wire.server_got_nothing();
}

#[test]
fn resuming_all_expires_a_gate_at_which_no_call_waits() {
    let (scratch, mut wire) = with_rules("[tool.refund]\ngate_timeout = '2s'");
    let gate = wire.meets_gate(&refund(1));
    std::thread::sleep(std::time::Duration::from_secs(2));
    scratch.run(&["resume", "--all"]);
    assert_eq!(status(&scratch, &gate), "cancelled");
    wire.client_sends(refund(2));
    assert!(wire.tool_error().contains("expired"));
}

#[test]
fn a_key_that_makes_no_sense_for_a_tool_is_refused_with_its_place() {
    let scratch = Scratch::new();
    for setting in [
        "when = 'true'",
        "retry = { attempts = 2 }",
        "on_error = 'pause'",
        "approval = 'required'",
        "approval_when = 'args.amount >'",
        "aprover = 'other'",
    ] {
        scratch.write("romdb.toml", format!("[tool.refund]\n{setting}\n"));
        let error = scratch.error(&["proxy", "--", "cat"], 5);
        assert_eq!((&error["code"], &error["location"]["line"]), (&"INVALID_CONFIG".into(), &2.into()), "{error}");
    }
    assert!(!scratch.db().exists());
}

#[test]
fn a_name_that_the_server_does_not_list_makes_every_tool_wait() {
    let scratch = Scratch::new();
    let mut wire = Wire::start(&scratch, &["--approve", "refnud", "--wait", "0s"]);
    wire.passes("{\"id\":1,\"method\":\"tools/list\"}\n");
    wire.returns("{\"id\":1,\"result\":{\"tools\":[{\"name\":\"refund\"}],\"nextCursor\":\"2\"}}\n");
    wire.passes(&call(2, "look_up", "{}"));
    wire.lists(&["look_up"]);
    assert!(wire.meets_gate(&refund(3)).starts_with("proxy-refund-"));
    wire.meets_gate(&call(4, "look_up", "{}"));

    wire.lists(&["refnud"]);
    wire.passes(&call(5, "look_up", "{}"));
    assert!(
        wire.finish()
            .stderr
            .contains(r#"no tool "refnud" to approve, so every tool needs approval; did you mean "refund"?"#)
    );
}

#[test]
fn a_rule_for_an_unlisted_tool_holds_only_the_tool_that_it_resembles() {
    for name in ["refnud", "mcp__shop__refund", "refund_order"] {
        let (_scratch, mut wire) = with_rules(&format!("[tool.{name}]\n{LARGE}[tool.of_another_server]"));
        wire.lists(&["refund", "look_up"]);
        wire.meets_gate(&refund(1));
        wire.passes(&call(2, "look_up", "{}"));
    }
}
