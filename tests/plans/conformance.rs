//! AIKernel's answers for documents and names, and properties that hold for any document.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use romdb::{ErrorKind, Plan, RomId, RomKind, limits};
use serde_json::{Value, json};

use crate::{EMPTY, STEP, archive, call, catalog, id, pipeline};

fn cases(lines: &str) -> Vec<Value> {
    lines.split_terminator('\n').map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn documents() -> Vec<Value> {
    cases(include_str!("../data/conformance/documents.jsonl"))
}

#[test]
fn documents_are_saved_or_refused_as_aikernel_does() {
    let ((_folder, archive), cases) = (archive(), documents());
    assert_eq!(cases.len(), 111);
    for (number, case) in cases.iter().enumerate() {
        let (name, text, expected) = (&case["name"], case["text"].as_str().unwrap(), &case["expect"]);
        let valid = case.get("ours").unwrap_or(expected)["valid"] == true;
        // A refused case leaves `doc` free for the next one, and one of them calls itself by that name.
        let id = if valid { id(&number.to_string()) } else { id("doc") };
        match archive.save_plan(&id, text, &catalog()) {
            Ok(saved) => {
                assert!(valid, "{name} was accepted");
                assert!(case.get("ours").is_some() || saved.rom_hash() == expected["hash"], "{name}");
                assert_eq!(archive.read(&id).unwrap(), text.trim_start_matches('\u{feff}').as_bytes(), "{name}");
            }
            Err(error) => {
                assert!(!valid, "{name}: {error}");
                let code = expected["error_code"].as_str().filter(|code| *code != "UNHANDLED_EXCEPTION");
                assert_eq!(error.code(), code.unwrap_or("INVALID_DSL"), "{name}: {error}");
                assert_eq!(archive.info(&id).unwrap_err().kind(), ErrorKind::NotFound, "{name}");
            }
        }
    }
}

#[test]
fn names_are_normalised_or_refused_as_aikernel_does() {
    let ((_folder, archive), cases) = (archive(), cases(include_str!("../data/conformance/names.jsonl")));
    assert_eq!(cases.len(), 38);
    for case in cases {
        let expected = if case.get("ours").is_some() { &Value::Null } else { &case["expect"] };
        match RomId::new(RomKind::Plan, case["namespace"].as_str().unwrap(), case["segment"].as_str().unwrap()) {
            Ok(id) => {
                let saved = archive.save_plan(&id, EMPTY, &catalog()).unwrap();
                assert_eq!(&json!({ "id": saved.id(), "path": saved.id().path() }), expected, "{}", case["name"]);
            }
            Err(error) => assert_eq!((error.code(), expected), ("DSL_ROM_ERROR", &Value::Null), "{}", case["name"]),
        }
    }
}

#[test]
fn members_may_come_in_any_order() {
    let usual = r#"{"type":"Pipeline","steps":[{"type":"LoopUntil","timeout":"0:1","maxIterations":2,"body":[
        {"type":"CallCapability","name":"Echo","args":{"a":"]}\"","b":[1, {"type":2}]}}]}]}"#;
    let reversed = r#"{"steps":[{"body":[{"args":{"b":[1, {"type":2}],"a":"]}\""},"name":"Echo",
        "type":"CallCapability"}],"maxIterations":2,"timeout":"0:1","type":"LoopUntil"}],"type":"Pipeline"}"#;
    let tree = "pipeline\n└─ loop until 1m, at most 2 times\n   └─ call Echo (a: ]}\", b: [1, {\"type\":2}])\n";
    assert_eq!([usual, reversed].map(|text| Plan::parse(text).unwrap().tree()), [tree, tree]);
}

#[test]
fn a_malformed_node_is_reported_before_an_earlier_fault_of_compilation() {
    let faults = [crate::repeat(-1, &[]), crate::until("-1", 1, &[]), call("dsl://a/b/c")];
    for fault in &faults {
        assert_eq!(Plan::parse(pipeline(&[fault, STEP])).unwrap_err().code(), "DSL_COMPILE_ERROR");
        assert_eq!(Plan::parse(pipeline(&[fault, "{}"])).unwrap_err().code(), "INVALID_DSL");
    }
}

#[test]
fn repeated_keys_are_found_after_unescaping_and_only_in_nodes_and_args() {
    let refused = [
        r#"{"type":"Step","name":"a","n\u0061me":"b"}"#,
        r#"{"type":"Step","x":1,"name":"a","x":2}"#,
        r#"{"type":"CallCapability","name":"Echo","args":{"a":1,"b":2,"\u0061":3}}"#,
    ];
    for node in refused {
        assert!(Plan::parse(pipeline(&[node])).unwrap_err().message().contains("repeated"), "{node}");
    }
    let nested = r#"{"type":"CallCapability","name":"Echo","args":{"a":{"k":1,"k":2}},"x":{"k":1,"k":2}}"#;
    assert_eq!(Plan::parse(pipeline(&[nested])).unwrap().capabilities(), ["Echo"]);
}

#[test]
fn args_count_towards_the_nesting_limit() {
    let plan = |levels: usize| {
        let value = "[".repeat(levels - 4) + &"]".repeat(levels - 4);
        Plan::parse(pipeline(&[&format!(r#"{{"type":"CallCapability","name":"Echo","args":{{"a":{value}}}}}"#)]))
    };
    plan(limits::NESTING).unwrap();
    for levels in [limits::NESTING + 1, 100_000] {
        let error = plan(levels).unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Limit, "INVALID_DSL"));
    }
}

#[test]
fn the_size_limit_also_holds_for_what_utf16_becomes() {
    let name = "計".repeat(limits::PLAN_BYTES / 3);
    let text = format!("\u{feff}{}", pipeline(&[&format!(r#"{{"type":"Step","name":"{name}"}}"#)]));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(utf16.len() < limits::PLAN_BYTES);
    assert_eq!(Plan::parse(utf16).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn a_mutated_document_is_json_if_accepted_and_located_if_refused() {
    let pieces =
        &["\"", "\\", "{", "}", "[", "]", ",", ":", "\n", "é", "0", "-", "\\ud800", "\"type\":", "\"x\":1,", ""];
    let documents = documents();
    // An edit replaces up to two bytes, at some place, by a piece.
    let edits = prop::collection::vec((any::<Index>(), 0..3_usize, prop::sample::select(pieces)), 1..3);
    let mutants = (any::<Index>(), edits).prop_map(|(document, edits)| {
        let mut text = document.get(&documents)["text"].as_str().unwrap().to_owned();
        for (place, length, piece) in edits {
            let from = text.floor_char_boundary(place.index(text.len() + 1));
            text.replace_range(from..text.floor_char_boundary(from + length), piece);
        }
        text
    });
    let config = Config { cases: 10_000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() };
    let accepted = Cell::new(0);
    let outcome = TestRunner::new(config).run(&mutants, |text| {
        match Plan::parse(&text) {
            Ok(plan) => {
                serde_json::from_str::<serde::de::IgnoredAny>(plan.text()).unwrap();
                prop_assert_eq!(Plan::parse(plan.normalized()).unwrap().tree(), plan.tree());
                accepted.set(accepted.get() + 1);
            }
            Err(error) if error.code() == "DSL_ROM_ERROR" => prop_assert_eq!(text.trim(), ""),
            Err(error) => prop_assert!(error.location().unwrap().line <= text.split('\n').count()),
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(accepted.get() > 100, "{accepted:?}");
}
