//! Starting, resuming, naming and cancelling runs, with a new process for each step.

use serde_json::json;

use super::shop::*;
use crate::common::Done;
use crate::support::*;

#[test]
fn a_run_resumed_by_a_new_process_makes_each_call_once() {
    let shop = Shop::new(&[("SendMail", ""), ("Archive", "")]);
    shop.save("p", [call("SendMail"), suspend(), call("Archive")]);
    let run = shop.exits(3, &["run", "dsl://t/p", "--input", r#"{"to": "A-17"}"#]);
    let (id, gate) = (run["run"].as_str().unwrap(), run["gate"].as_str().unwrap());
    assert_eq!(shop.exits(3, &["resume", id]), run);

    let request = shop.json(&["gate", gate]);
    assert_eq!(request["value"], json!({"to": "A-17", "SendMail": "done"}));
    assert_eq!((&request["reason"], &request["upcoming_calls"]), (&json!("check"), &json!(["Archive"])));
    assert_eq!((&request["plan"], &request["plan_digest"]), (&run["plan"], &run["plan_digest"]));
    assert_eq!(shop.json(&["approve", gate, "--reason", "fine", "--input", r#"{"cc": 2}"#])["status"], "approved");
    assert_eq!(shop.called(), "SendMail");

    let done = shop.json(&["resume", id]);
    assert_eq!(done["output"], json!({"to": "A-17", "cc": "2", "SendMail": "done", "Archive": "done"}));
    assert_eq!((&done["decisions"][0]["reason"], &done["decisions"][0]["by"]), (&json!("fine"), &json!("root")));
    assert_eq!((shop.json(&["resume", id]), shop.listed(id)), (done.clone(), done));
    assert_eq!(shop.called(), "SendMail Archive");
    let kinds: Vec<_> = shop.lines(&["log", id]).into_iter().map(|mut entry| entry["kind"].take()).collect();
    assert_eq!(kinds, ["execute", "suspend", "resume", "execute"]);
    shop.verify();
}

#[test]
fn a_loop_of_three_charges_takes_three_approvals() {
    let shop = Shop::new(&[("Charge", "")]);
    shop.save("p", [repeat(3, [call("Charge"), suspend()])]);
    shop.exits(3, &["run", "dsl://t/p", "--run-id", "r"]);
    for (gate, code, charges) in [("r:1", 3, 2), ("r:2", 3, 3), ("r:3", 0, 3)] {
        shop.exits(code, &["approve", gate, "--resume"]);
        assert_says(&shop.error(&["approve", gate, "--resume"], 5), "already approved by root");
        assert_eq!(shop.calls().len(), charges);
    }
}

#[test]
fn a_run_id_makes_starting_safe_to_repeat() {
    let shop = Shop::new(&[("Charge", "")]);
    shop.save("p", [call("Charge")]);
    shop.save("other", []);
    let start = ["run", "dsl://t/p", "--run-id", "order-17", "--input", r#"{"a": "1", "b": "2"}"#];
    let first = shop.json(&start);
    assert_eq!(shop.json(&[&start[..5], &[r#"{"b":2,"a":1}"#]].concat()), first);
    assert_says(&shop.error(&start[..4], 5), "already exists, with another input");
    assert_says(&shop.error(&["run", "dsl://t/other", "--run-id", "order-17"], 5), "with another plan");
    assert_says(&shop.error(&["run", "dsl://t/p", "--run-id", "../up"], 5), "run id");
    assert_eq!((&*shop.called(), shop.lines(&["runs"]).len()), ("Charge", 1));
}

#[test]
fn a_run_that_is_refused_stores_and_calls_nothing() {
    let shop = Shop::new(&[("Charge", "")]);
    shop.save("p", [call("Charge")]);
    let (before, zeros) = (shop.ok(&["checkpoint"]), "0".repeat(64));
    let cases = [
        (["--input", r#"{"a": null}"#], 5, "`a` is null"),
        (["--input", "[1]"], 5, "a JSON object"),
        (["--input", r#"{"a": 1, "a": 2}"#], 5, "repeated"),
        (["--input", "@missing.json"], 6, "missing.json"),
        (["--expect", &zeros], 4, "dsl://t/p"),
        (["--material", "material://t/none"], 6, "material://t/none"),
        (["--config", shop.write("empty.toml", "")], 5, "Charge"),
        (["--config", shop.write("bad.toml", "[capability.Charge]\ncomand = []")], 5, "comand"),
    ];
    for (option, code, words) in cases {
        assert_says(&shop.error(&[&["run", "dsl://t/p"], &option[..]].concat(), code), words);
    }
    assert_eq!((shop.ok(&["checkpoint"]), &*shop.called()), (before, ""));
}

#[test]
fn a_fixed_clock_and_a_step_limit_go_on_in_the_next_process() {
    let shop = Shop::new(&[]);
    shop.save("p", [until(60.0, 1, []), suspend(), until(60.0, 9, [])]);
    let clock = ["--clock", "2026-06-04T00:00:00Z", "--tick", "1500"];
    shop.exits(3, &[&["run", "dsl://t/p", "--run-id", "r", "--max-steps", "5"], &clock[..]].concat());
    assert_eq!(shop.exits(1, &["approve", "r:1", "--resume"])["error_code"], "STEP_LIMIT");
    assert_eq!(shop.lines(&["log", "r"])[4]["metadata"]["loop_timestamp"], "2026-06-04T00:00:01.5000000+00:00");
}

#[test]
fn cancelling_from_another_process_ends_a_run_and_keeps_the_result_of_its_call() {
    let shop = Shop::new(&[("Slow", ""), ("Charge", "")]);
    shop.save("p", [call("Slow"), call("Charge")]);
    let driver = shop.held_in("Slow", &["run", "dsl://t/p", "--run-id", "r"]);
    assert_eq!(shop.json(&["cancel", "r", "--reason", "withdrawn"])["status"], "cancelled");
    shop.release("Slow");
    let run = Done::wait(driver).exits(1).json();
    assert_eq!((&run["status"], &run["call_in_doubt"]), (&json!("cancelled"), &json!(null)));
    assert!(shop.ok(&["log", "r"]).contains("Slow = done"));
    assert_says(&shop.exits(1, &["resume", "r"]), "withdrawn");
    assert_says(&shop.error(&["cancel", "nothing"], 6), "no run nothing");
    assert_eq!(shop.called(), "Slow");
    shop.verify();

    shop.ok(&["dump", "r", "-o", "r.zip"]);
    assert_eq!(shop.json(&["replay", "r.zip"])["calls_from_record"], 1);
    #[cfg(feature = "s3")]
    {
        let remote = format!("file://{}", shop.path("remote").display());
        shop.ok(&["push", &remote]);
        shop.ok(&["--db", "follower.romdb", "pull", &remote]);
        shop.ok(&["--db", "follower.romdb", "verify", "--deep"]);
        assert_eq!(shop.lines(&["--db", "follower.romdb", "runs"]), [run]);
    }
    shop.ok(&["erase", "r", "--reason", "on request"]);
    assert_eq!(shop.listed("r")["status"], "cancelled");
    shop.verify();
}

#[test]
fn other_processes_work_while_a_run_sits_in_a_call() {
    let shop = Shop::new(&[("Slow", "")]);
    shop.save("slow", [call("Slow")]);
    shop.save("gated", [suspend()]);
    shop.exits(3, &["run", "dsl://t/gated", "--run-id", "gated"]);
    let mut driver = shop.held_in("Slow", &["run", "dsl://t/slow", "--run-id", "slow"]);

    // The call ends only after all of these, so any of them that waited for it would fail as busy.
    assert_eq!(shop.listed("slow")["status"], "running");
    assert_eq!(shop.lines(&["ls"]).len(), 2);
    assert!(shop.ok(&["log", "slow"]).contains("calling Slow"));
    shop.verify();
    shop.ok(&["put", "material://t/m", shop.write("m", "text")]);
    assert_eq!(shop.json(&["approve", "gated:1", "--resume"])["status"], "succeeded");
    assert_eq!(shop.error(&["resume", "slow"], 7)["kind"], "busy");
    assert_eq!(shop.exits(3, &["run", "dsl://t/slow", "--run-id", "slow"])["status"], "running");

    assert!(driver.try_wait().unwrap().is_none());
    shop.release("Slow");
    assert_eq!((Done::wait(driver).exits(0).json()["status"].take(), &*shop.called()), (json!("succeeded"), "Slow"));
}

#[test]
fn an_erased_run_troubles_neither_resume_all_nor_the_listing() {
    let (shop, key) = (Shop::new(&[]), romdb::Key::generate().unwrap());
    shop.save("p", [suspend()]);
    for run in ["distrusted", "plain"] {
        shop.exits(3, &["run", "dsl://t/p", "--run-id", run]);
    }
    shop.ok(&["approve", "plain:1", "--resume"]);
    let archive = shop.archive();
    archive.add_key("stolen", key.public_key(), &[romdb::Role::Approve]).unwrap();
    let theft = archive.checkpoint().unwrap().size();
    let thief = romdb::OpenOptions::new().trust(archive.verifier_key().clone()).open(shop.db(), key).unwrap();
    thief.approve(&"distrusted:1".parse().unwrap(), "").unwrap();
    archive.revoke_key_since("stolen", theft).unwrap();
    drop((archive, thief));
    shop.run(&["runs"]).exits(4);

    shop.ok(&["erase", "distrusted", "plain", "--reason", "not needed"]);
    shop.run(&["resume", "--all"]).exits(0);
    let runs = shop.lines(&["runs"]);
    assert_eq!((runs.len(), &runs[0]["run"], &runs[0]["erased"]), (1, &json!("plain"), &json!(true)));
}
