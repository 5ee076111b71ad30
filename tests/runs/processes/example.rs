//! `examples/publish` and `examples/refund`, with the commands of their READMEs.

use std::path::Path;

use super::shop::assert_says;
use crate::common::Scratch;

/// A copy of an example with these `files` of its own, and the `romdb` commands of its README.
fn copy(example: &str, files: &[&str]) -> (Scratch, Vec<String>) {
    let (scratch, example) = (Scratch::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(example));
    for name in ["plan.json", "romdb.toml"].iter().chain(files) {
        std::fs::copy(example.join(name), scratch.path(name)).unwrap();
    }
    let readme = std::fs::read_to_string(example.join("README.md")).unwrap();
    (scratch, readme.lines().filter_map(|line| Some(line.strip_prefix("romdb ")?.to_owned())).collect())
}

fn words(command: &str) -> Vec<&str> {
    // Every second piece is inside quotes.
    let words = |(at, piece)| if at % 2 == 1 { vec![piece] } else { str::split_whitespace(piece).collect() };
    command.split('#').next().unwrap().split('\'').enumerate().flat_map(words).collect()
}

#[test]
fn a_small_refund_passes_a_large_one_waits_for_a_second_person_and_an_undecided_one_expires() {
    let (scratch, commands) = copy("refund", &["shop.sh"]);
    let text = |name| String::from_utf8(scratch.read(name)).unwrap();
    let (small, large, mut key) = ("A-17 12.50 EUR\n", "B-42 480.00 EUR\n", String::new());
    assert_eq!(commands.len(), 12);
    for command in &commands {
        let code = command.split_once("# exits with ").map_or(0, |(_, code)| code.parse().unwrap());
        let printed = scratch.run(&words(&command.replace("ed25519:HEX", &key))).exits(code).text();
        if command.starts_with("key new") {
            key = printed.split_whitespace().find(|word| word.starts_with("ed25519:")).unwrap().to_owned();
        } else if command.starts_with("submit") {
            assert_eq!(text("refunds.log"), small);
        }
    }
    assert_eq!(text("refunds.log"), [small, large].concat());
    let events = |run| {
        let name = |event: serde_json::Value| event["event"].as_str().unwrap().to_owned();
        scratch.lines(&["log", run, "--events"]).into_iter().map(name).collect::<Vec<_>>().join(" ")
    };
    let look_up = "started calling retrying calling returned";
    assert_eq!(events("small"), format!("{look_up} calling returned calling returned ended"));
    assert_eq!(events("large"), format!("{look_up} suspended decided resumed calling returned skipped ended"));

    let start = |id, order: &str| {
        scratch.run_json(&[
            "run",
            "dsl://shop/refund",
            "--run-id",
            id,
            "--input",
            &format!(r#"{{"order": "{order}"}}"#),
        ])
    };
    assert_eq!(start("unknown", "C-1").exits(1).json()["error_code"], "404");
    assert_eq!(events("unknown"), format!("{look_up} ended"));

    start("edited", "B-42").exits(3);
    let trust = scratch.json(&["key", "show"])["verifier_key"].as_str().unwrap().to_owned();
    let manager = |args: &[&str]| scratch.run(&[&["--key", "manager.pem", "--trust", &trust], args].concat());
    scratch.ok(&["gate", "edited:1", "-o", "edit.json"]);
    let signed = manager(&["approve", "--request", "edit.json", "-o", "signed.json", "--input", r#"{"amount": 9999}"#]);
    assert!(signed.exits(0).text().contains("amount = 9999"));
    scratch.ok(&["submit", "signed.json"]);
    scratch.run(&["resume", "edited"]).exits(3);
    manager(&["approve", "edited:2"]).exits(4);
    scratch.run(&["approve", "edited:2"]).exits(4);

    scratch.write("romdb.toml", text("romdb.toml").replace(r#""2d""#, r#""1ms""#));
    start("forgotten", "B-42").exits(3);
    assert!(manager(&["approve", "forgotten:1"]).exits(5).stderr.contains("expired"));
    let resumed = scratch.run_json(&["resume", "--all"]).exits(1).json();
    assert_eq!((&resumed["run"], &resumed["status"]), (&"forgotten".into(), &"cancelled".into()));
    assert_eq!(text("refunds.log"), [small, large].concat());
    scratch.ok(&["verify", "--deep"]);
}

#[test]
fn the_price_list_is_published_only_after_approval_and_as_it_was_shown() {
    let (scratch, commands) = copy("publish", &["prices.sh", "prices.csv"]);
    let text = |name| String::from_utf8(scratch.read(name)).unwrap();
    let prices = text("prices.csv");
    assert_eq!(commands.len(), 6);
    for (number, command) in commands.iter().enumerate() {
        let args = words(command);
        scratch.run(&args).exits(if args[0] == "run" { 3 } else { 0 });
        assert_eq!(scratch.path("site/prices.csv").exists(), number >= 3, "{command}");
    }
    assert_eq!(text("site/prices.csv"), prices);

    scratch.write("prices.csv", prices.replace("2.40", "2.50"));
    scratch.run(&["run", "dsl://shop/publish", "--run-id", "tuesday"]).exits(3);
    let shown = scratch.ok(&["gate", "tuesday:1"]);
    assert!(shown.contains("│ -espresso,2.40\n") && shown.contains("│ +espresso,2.50\n"), "{shown}");
    scratch.write("prices.csv", prices.replace("2.40", "2,40"));
    scratch.ok(&["approve", "tuesday:1", "--resume"]);
    assert_eq!(text("site/prices.csv"), prices.replace("2.40", "2.50"));
    assert_says(&scratch.run_json(&["run", "dsl://shop/publish"]).exits(1).json(), "line 2 of prices.csv");
}
