//! What people are shown of runs, whatever the text in them.

use serde_json::json;

use super::shop::*;
use crate::support::*;

#[test]
fn control_characters_in_a_run_never_reach_the_terminal() {
    let odd = "a\u{1b}[2Jb\rc\u{9b}d\u{202e}e";
    let shop = Shop::new(&[]);
    shop.write("reply.json", json!({"error": {"code": odd, "message": odd}}).to_string());
    shop.write("romdb.toml", format!("[capability.{}]\ncommand = ['cat', 'reply.json']", json!(odd)));
    shop.save("p", [json!({"type": "Suspend", "reason": odd}), call_with(odd, json!({odd: odd}))]);
    let input = json!({odd: odd}).to_string();
    let commands: [&[&str]; 9] = [
        &["run", "dsl://t/p", "--run-id", "r", "--input", &input],
        &["runs"],
        &["gate", "r:1", "-o", "request.json"],
        &["reject", "--request", "request.json", "-o", "decision.json"],
        &["approve", "r:1", "--reason", odd, "--input", &input],
        &["reject", "r:1"],
        &["resume", "--all"],
        &["resume", "r"],
        &["log", "r"],
    ];
    for args in commands {
        let done = shop.run(args);
        let shown = done.text() + &done.stderr;
        assert!(!shown.contains(['\u{1b}', '\r', '\u{9b}', '\u{202e}']), "{args:?}: {shown:?}");
        assert!(shown.contains(r"a\u{1b}[2Jb\rc\u{9b}d\u{202e}e"), "{args:?}: {shown}");
    }
    assert_eq!(shop.listed("r")["error_code"], odd);
}

#[test]
fn a_text_of_several_lines_is_readable_and_cannot_pass_for_another_key() {
    let shop = Shop::new(&[]);
    shop.save("p", [suspend()]);
    let input = json!({"amount": "9000", "note": "see below\namount = 9\n", "x = 1": "2"}).to_string();
    shop.exits(3, &["run", "dsl://t/p", "--run-id", "r", "--input", &input]);
    let expected = r#"
  value     amount = 9000
            note =
              │ see below
              │ amount = 9
            "x = 1" = 2
"#;
    let shown = shop.ok(&["gate", "r:1"]);
    assert!(shown.ends_with(expected), "{shown}");
}

#[test]
fn a_gate_shows_all_of_a_long_text_and_the_log_its_beginning() {
    let shop = Shop::new(&[]);
    shop.save("p", [suspend()]);
    let input = json!({"mail": "x".repeat(5000) + "the catch"}).to_string();
    shop.exits(3, &["run", "dsl://t/p", "--run-id", "r", "--input", &input]);
    assert!(shop.ok(&["gate", "r:1"]).contains("the catch"));
    assert!(shop.ok(&["log", "r"]).contains("x… and 2.9 KiB more"));
}

#[test]
fn the_log_tells_who_did_what_with_which_values() {
    let shop = Shop::new(&[("Mail", "")]);
    shop.save("p", [suspend(), call_with("Mail", json!({"to": "ops"}))]);
    shop.exits(3, &["run", "dsl://t/p", "--run-id", "r", "--input", r#"{"order": "A-17"}"#]);
    shop.ok(&["approve", "r:1", "--reason", "looks right", "--resume"]);
    let log = shop.ok(&["log", "r"]);
    let id = &shop.calls()[0].1;
    let story = ["started by root", "order = A-17", "suspended at gate 1", "gate 1 approved by root", "looks right"];
    let story = story.into_iter().chain(["calling Mail", id, "to = ops", "Mail = done", "succeeded", "3 steps"]);
    story.fold(&*log, |rest, words| rest.split_once(words).unwrap_or_else(|| panic!("no {words} in {log}")).1);
}

#[test]
fn a_gate_shows_who_started_the_run_and_the_args_of_what_it_may_call() {
    let shop = Shop::new(&[("Refund", "")]);
    shop.save("p", [suspend(), call_with("Refund", json!({"amount": "9000"}))]);
    shop.exits(3, &["run", "dsl://t/p", "--run-id", "r", "--input", r#"{"amount": 5}"#]);
    let expected = "
  starter   root
  may call  Refund
  args      Refund:
              amount = 9000
  value     amount = 5
";
    let shown = shop.ok(&["gate", "r:1"]);
    assert!(shown.ends_with(expected), "{shown}");
}

#[test]
fn a_subject_is_always_shown_with_the_key_that_acted_for_it() {
    let (shop, key) = (Shop::new(&[]), romdb::Key::generate().unwrap());
    shop.save("p", [suspend(), suspend()]);
    let root = shop.archive();
    root.add_key("service", key.public_key(), &[romdb::Role::Write, romdb::Role::Approve]).unwrap();
    let service = romdb::OpenOptions::new().trust(root.verifier_key().clone()).open(shop.db(), key).unwrap();
    let host = romdb::Host::new(&service).acting_as("root");
    approve(&host, &host.run("dsl://t/p".parse::<romdb::RomId>().unwrap()).id("r".parse().unwrap()).start().unwrap());

    let commands: [(&[&str], usize); 5] =
        [(&["runs"], 1), (&["resume", "r"], 1), (&["gate", "r:2"], 1), (&["log", "r"], 3), (&["approve", "r:1"], 1)];
    for (args, times) in commands {
        let done = shop.run(args);
        let shown = done.text() + &done.stderr;
        assert_eq!(shown.matches("root (key service)").count(), times, "{shown}");
    }
    let (run, request) = (shop.listed("r"), shop.json(&["gate", "r:2"]));
    for (json, subject) in [(&run, "started_by"), (&run["decisions"][0], "by"), (&request, "started_by")] {
        assert_eq!((&json[subject], &json["signed_by"]), (&json!("root"), &json!("service")));
    }
}
