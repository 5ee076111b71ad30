//! `log` on a bundle, and `--events`.

use romdb::{Answer, Archive, Call, Host, Key, Value};
use serde_json::json;

use crate::common::Scratch;
use crate::support::{call, id, plan, suspend, unzip, zip};

const REASON: &str = "fine\n2026-01-01 00:00:00Z  mallory  \u{1b}[2J";

/// A folder with the run `r1`, which `alice` approved, and its bundles `r1.zip` and `gate.zip`; and the verifier key.
fn approved() -> (Scratch, String) {
    let home = Scratch::new();
    let trust = home.json(&["init"])["verifier_key"].as_str().unwrap().to_owned();
    let archive = Archive::open(home.db(), home.key()).unwrap();
    let host = Host::new(&archive).capability("Refund", |call: &Call| Ok(call.input().with("refunded", "yes")));
    let mut refund = call("Refund");
    refund["args"] = json!({"currency": "EUR"});
    host.save_plan(&id("dsl://a/refund"), plan([suspend(), refund])).unwrap();
    let run = host.run(id("dsl://a/refund")).id("r1".parse().unwrap()).input(Value::new().with("order", "A-17"));
    let run = run.start().unwrap();
    home.ok(&["dump", "r1", "-o", "gate.zip"]);
    let answer = Answer::approve_with(REASON, Value::new().with("limit", "5"));
    archive.acting_as("alice").decide(run.gate().unwrap(), answer).unwrap();
    host.resume(run.id()).unwrap();
    home.ok(&["dump", "r1", "-o", "r1.zip"]);
    (home, trust)
}

#[test]
fn events_have_times_people_arguments_and_values() {
    let (home, _) = approved();
    let events = home.lines(&["log", "r1", "--events"]);
    let names = Vec::from_iter(events.iter().map(|event| event["event"].as_str().unwrap()));
    assert_eq!(names, ["started", "suspended", "decided", "resumed", "calling", "returned", "ended"]);
    assert_eq!(events[0]["input"], json!({"order": "A-17"}));
    let decision = &home.lines(&["runs"])[0]["decisions"][0];
    assert_eq!(
        json!([events[2]["by"], events[2]["signed_by"], events[2]["time"]]),
        json!(["alice", "root", decision["at"]])
    );
    assert_eq!(events[4]["call"]["args"], json!({"currency": "EUR"}));
    assert_eq!(events[6]["output"], json!({"limit": "5", "order": "A-17", "refunded": "yes"}));

    let text = home.ok(&["log", "r1", "--events"]);
    let lines = Vec::from_iter(text.lines());
    assert!(lines.len() == events.len() && !text.contains('\u{1b}'), "{text}");
    assert!(lines[2].contains("gate 1 approved by alice (key root)") && lines[2].ends_with(r#"sets {"limit":"5"}"#));
    assert!(lines[4].ends_with(r#"args {"currency":"EUR"}"#), "{text}");
}

#[test]
fn an_outsider_reads_from_a_bundle_what_the_archive_shows() {
    let ((home, trust), away) = (approved(), Scratch::new());
    away.write("r1.zip", home.read("r1.zip"));
    for flags in [&["--events", "--json"][..], &["--events"], &["--json"]] {
        let stored = home.ok(&[&["log", "r1"], flags].concat());
        assert_eq!(away.ok(&[&["log", "r1.zip", "--trust", &trust], flags].concat()), stored);
        let piped = away.pipe(&[&["log", "-", "--trust", &trust], flags].concat(), home.read("r1.zip"));
        assert_eq!(piped.exits(0).text(), stored);
    }
    let shown = away.ok(&["log", "r1.zip", "--trust", &trust]);
    assert!(shown.strip_prefix(&home.ok(&["log", "r1"])).unwrap().contains("trusted as of"), "{shown}");
    assert_eq!(std::fs::read_dir(away.folder()).unwrap().count(), 1);
}

#[test]
fn a_bundle_from_a_gate_ends_there_and_says_so() {
    let done = approved().0.run_json(&["log", "gate.zip", "--events"]).exits(0);
    assert_eq!(done.lines().last().unwrap()["event"], "suspended");
    assert!(done.stderr.contains("may have gone on"), "{}", done.stderr);
}

#[test]
fn nothing_is_shown_of_a_bundle_that_is_altered_or_not_trusted() {
    let ((home, trust), away) = (approved(), Scratch::new());
    let refused =
        |args: &[&str]| assert_eq!(away.run(&[&["log", "r1.zip", "--events"], args].concat()).exits(4).text(), "");
    away.write("r1.zip", home.read("r1.zip"));
    refused(&[]);
    let origin = trust.parse::<romdb::VerifierKey>().unwrap().origin().to_owned();
    let other = romdb::VerifierKey::new(&origin, Key::from_seed(&[9; 32]).public_key()).unwrap();
    refused(&["--trust", &other.to_string()]);

    // The change is in the run's last records, after everything that an unchecked reading would have shown.
    let mut members = unzip(home.read("r1.zip"));
    let is_records = |bytes: &&mut Vec<u8>| memchr::memmem::find(bytes, br#"{"succeed""#).is_some();
    let records = members.values_mut().find(is_records).unwrap();
    let at = memchr::memmem::rfind(records, b"yes").unwrap();
    records[at] = b'Y';
    away.write("r1.zip", zip(&members));
    refused(&["--trust", &trust]);
}

#[test]
fn a_run_of_the_archive_wins_over_a_file_of_its_name() {
    let (home, _) = approved();
    let stored = home.ok(&["log", "r1", "--events"]);
    home.write("r1", home.read("gate.zip"));
    assert_eq!(home.ok(&["log", "r1", "--events"]), stored);
    assert_eq!(home.ok(&["log", "./r1", "--events"]).lines().count(), 2);
    assert_eq!(home.error(&["log", "r2"], 6)["cause"]["name"], "run_not_found");
    assert_eq!(home.error(&["log", "r2.zip"], 6)["cause"]["name"], "file_not_found");
}
