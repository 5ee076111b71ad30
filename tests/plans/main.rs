//! Plans through the library: the language, its checks and its renderings.

mod approval;
mod calls;
mod conformance;
mod messages;
mod renderings;
mod timeouts;
mod warnings;

use romdb::{Archive, Catalog, Key, RomId};

const EMPTY: &str = r#"{"type":"Pipeline","steps":[]}"#;
const STEP: &str = r#"{"type":"Step","name":"s"}"#;
const GATE: &str = r#"{"type":"Suspend","reason":"ok?"}"#;

fn pipeline(steps: &[&str]) -> String {
    format!(r#"{{"type":"Pipeline","steps":[{}]}}"#, steps.join(","))
}

fn call(name: &str) -> String {
    format!(r#"{{"type":"CallCapability","name":{}}}"#, serde_json::json!(name))
}

fn repeat(times: i64, body: &[&str]) -> String {
    format!(r#"{{"type":"Loop","maxIterations":{times},"body":[{}]}}"#, body.join(","))
}

fn until(timeout: &str, times: i64, body: &[&str]) -> String {
    format!(r#"{{"type":"LoopUntil","timeout":{timeout},"maxIterations":{times},"body":[{}]}}"#, body.join(","))
}

fn id(name: &str) -> RomId {
    format!("dsl://t/{name}").parse().unwrap()
}

fn catalog() -> Catalog {
    Catalog::new().capabilities("Echo Observe Decide ExecutePlan Set Count Clear Fail FailAt BadKey".split(' '))
}

fn archive() -> (tempfile::TempDir, Archive) {
    let folder = tempfile::tempdir().unwrap();
    let archive = Archive::create(folder.path().join("archive.romdb"), Key::from_seed(&[7; 32])).unwrap();
    (folder, archive)
}
