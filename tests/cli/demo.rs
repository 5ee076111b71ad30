//! `demo`.

use serde_json::json;

use crate::common::Scratch;

#[test]
fn the_demo_shows_the_store_and_then_plans_and_leaves_nothing_behind() {
    let scratch = Scratch::new();
    let story = scratch.ok(&["demo"]);
    let mut rest = &story[..];
    let store = ["material://agent/rules.txt", "stream://agent/log", "refused", "Ask before", "verified", "caught"];
    for event in store.into_iter().chain(["dsl://agent/plan1", "suspended", "approved", "succeeded", "matched"]) {
        rest = rest.split_once(event).unwrap_or_else(|| panic!("no {event} in its place in\n{story}")).1;
    }
    assert_eq!(story.lines().find(|line| line.chars().count() > 100), None);
    assert_eq!(std::fs::read_dir(scratch.folder()).unwrap().count(), 0);
}

#[test]
fn the_commands_agree_with_the_demo_about_the_files_that_it_keeps() {
    let scratch = Scratch::new();
    let told = scratch.json(&["demo", "--keep", "tour"]);
    assert_eq!(told["damaged"], json!(["history://agent/chat1"]));
    assert_eq!((&told["run"]["run"], &told["run"]["status"]), (&json!("demo"), &json!("succeeded")));
    let on = |db: &str, args: &[&str]| scratch.run_json(&[&["--db", db, "--key", "tour/key.pem"], args].concat());
    on("tour/archive.romdb", &["verify", "--deep"]).exits(0);
    assert_eq!(on("tour/archive.romdb", &["events", "stream://agent/log"]).exits(0).lines().len(), 3);
    on("tour/archive.romdb", &["gate", "refund-B-42:1"]).exits(0);
    assert_eq!(on("tour/damaged.romdb", &["verify"]).exits(4).json()["faults"][0]["affects"], told["damaged"]);
    let replayed = on("tour/archive.romdb", &["replay", "--offline", "tour/demo.zip"]).exits(0).json();
    assert_eq!(replayed["outcome_hash"], told["outcome_hash"]);

    let before = scratch.read("tour/archive.romdb");
    assert!(scratch.run(&["demo", "--keep", "tour"]).stderr.contains("cannot create tour"));
    assert_eq!(scratch.read("tour/archive.romdb"), before);
}
