//! Logs and hashes equal AIKernel.Core's.

use std::time::Duration;

use romdb::{Effect, Host, RomId, Run, Value};
use serde_json::{Value as Json, json};

use crate::support::*;

fn cases() -> impl Iterator<Item = Json> {
    include_str!("../data/conformance/runs.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

fn run_case(host: &Host, case: &Json) -> Run {
    let mut last = None;
    for rom in case["roms"].as_array().unwrap() {
        let id: RomId = rom["id"].as_str().unwrap().parse().unwrap();
        assert_eq!(host.save_plan(&id, rom["text"].as_str().unwrap()).unwrap().rom_hash(), rom["hash"]);
        last = Some(id);
    }
    let input: Value = serde_json::from_value(case["input"].clone()).unwrap();
    let start = case["clock"]["start"].as_str().unwrap().parse().unwrap();
    let tick = Duration::from_millis(case["clock"]["step_ms"].as_u64().unwrap());
    host.run(last.unwrap()).input(input).fixed_clock(start, tick).start().unwrap()
}

#[test]
fn every_run_case_gives_the_reference_s_outcome_and_entries() {
    assert_eq!(cases().count(), 163);
    for case in cases() {
        let (bench, name, expected) = (Bench::new(), &case["name"], &case["expect"]);
        let run = run_case(&bench.host(Effect::Pure), &case);
        let summary = json!(run);
        for field in ["status", "error_code", "output", "replay_log_count", "replay_log_hash"] {
            assert_eq!(summary[field], expected[field], "{field} of {name}");
        }
        let entries: Vec<_> = bench.archive.run_log(run.id()).unwrap().entries().collect();
        assert_eq!(entries.len(), expected["replay_log_count"], "{name}");
        if let Some(expected) = expected.get("entries") {
            assert_eq!(&json!(entries), expected, "{name}");
        }
    }
}

#[test]
fn a_loop_of_a_thousand_steps_has_the_reference_s_hash() {
    let bench = Bench::new();
    let host = bench.host(Effect::Pure);
    let run = host.run(save(&host, "loop", [repeat(1000, [step("s")])])).start().unwrap();
    let hash = "replay:sha256:a14a4dd61a935b08950c4cc2688d2e0d9f0e1ed9f987780a228530f6c7bf231e";
    assert_eq!(run.log_hash().unwrap().to_string(), hash);
}

#[test]
fn the_specification_s_example_resumes_with_the_reference_s_step_id() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let run = run_case(&host, &cases().find(|case| case["name"] == "spec-complete-example").unwrap());
    let run = approve(&host, &run);
    let entries: Vec<_> = bench.archive.run_log(run.id()).unwrap().entries().collect();
    assert_eq!(entries[8].step_id, "step:sha256:a3506e356a2d5ea481a92fbcd9b5d87980c6abcff4161ec53f5879175008eb6e");
    assert_eq!((run.status().as_str(), entries.len()), ("succeeded", 10));
    assert_eq!(bench.called(), "Observe Decide Observe Decide ExecutePlan");
    bench.verify();
}
