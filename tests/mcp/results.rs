//! What a result does to the value.

use serde_json::{Value as Json, json};

use crate::support::*;

fn text(words: &str) -> Json {
    json!({"type": "text", "text": words})
}

fn output_for(result: impl std::fmt::Display) -> Json {
    output(Bench::new(&giving(result)).call())
}

#[test]
fn results_keep_their_digits_at_any_depth() {
    let members =
        r#"{"big": 100000000000000000000000007, "price": 10.10, "deep": {"z": [1e400, {"y": 0.10}], "a": -0}}"#;
    assert_eq!(
        output_for(format!(r#"{{"content": [], "structuredContent": {members}}}"#)),
        json!({"big": "100000000000000000000000007", "price": "10.10", "deep": r#"{"a":-0,"z":[1e400,{"y":0.10}]}"#})
    );
    assert_eq!(output_for(r#"{"content": [], "structuredContent": [2.50]}"#), json!({"result": "[2.50]"}));
}

#[test]
fn a_null_removes_its_key() {
    let bench = Bench::new(r#"on_call() { structured '{"customer": "second", "account": null}'; }"#);
    let run = bench.run(&["T"], r#"{"customer": "first", "account": "111", "other": "stays"}"#);
    assert_eq!(output(run), json!({"customer": "second", "other": "stays"}));
}

#[test]
fn a_declared_member_that_is_left_out_removes_its_key() {
    let schema = json!({"$ref": "#/$defs/C", "$defs": {"C": {"properties": {"customer": {}, "account": {}}}}});
    let bench = Bench::new(&(promising(&schema) + r#"on_call() { structured '{"customer": "second"}'; }"#));
    let run = bench.run(&["T"], r#"{"customer": "first", "account": "111", "other": "stays"}"#);
    assert_eq!(output(run), json!({"customer": "second", "other": "stays"}));
}

/// The first call finds a customer with an account, and every later one a customer with none.
const LOOK_UP: &str = r#"on_call() {
    if [ -e looked ]; then structured '{"customer": "second"}'
    else : > looked; structured '{"customer": "first", "account": "111"}'; fi
}"#;

#[test]
fn a_second_result_keeps_nothing_of_the_first() {
    let expected = json!({"customer": "second", "other": "stays"});
    assert_eq!(output(Bench::new(LOOK_UP).run(&["T", "T"], r#"{"other": "stays"}"#)), expected);

    // The first result does not change this account, but must still count as having written it.
    let bench = Bench::with(LOOK_UP, "effect = 'pure'");
    bench.run(&["T", "gate", "T"], r#"{"other": "stays", "account": "111"}"#);
    bench.0.ok(&["approve", "r:1"]);
    assert_eq!(output(bench.0.json(&["resume", "r"])), expected);
    bench.0.ok(&["dump", "r", "--id", "dump://t/r"]);
    std::fs::remove_file(bench.0.path("looked")).unwrap();
    assert_eq!(bench.0.json(&["replay", "dump://t/r"])["calls_repeated"], 2);
}

#[test]
fn what_another_capability_or_an_approver_wrote_stays() {
    assert_eq!(output(Bench::new(LOOK_UP).run(&["T", "Twin"], "{}"))["account"], "111");
    let bench = Bench::new(LOOK_UP);
    bench.run(&["T", "gate", "T"], "{}");
    bench.0.ok(&["approve", "r:1", "--input", r#"{"account": "222"}"#]);
    assert_eq!(output(bench.0.json(&["resume", "r"]))["account"], "222");
}

#[test]
fn no_content_is_dropped() {
    let blocks = json!([
        {"type": "resource", "resource": {"uri": "repo://a", "text": "BODY"}},
        {"type": "resource", "resource": {"uri": "repo://b", "blob": "AAE="}},
        {"type": "resource_link", "uri": "repo://c", "name": "c"},
        {"type": "image", "data": "AAI=", "mimeType": "image/png"},
        {"type": "audio", "data": "AAM=", "mimeType": "audio/wav"},
        {"type": "hologram", "frames": 3},
    ]);
    let content = [&[text("downloaded")], &blocks.as_array().unwrap()[..]].concat();
    let kept = blocks.to_string();
    assert_eq!(output_for(json!({"content": content})), json!({"result": "downloaded\nBODY", "result_content": kept}));
    assert_eq!(
        output_for(json!({"content": content, "structuredContent": {"files": 2}})),
        json!({"files": "2", "result_text": "downloaded\nBODY", "result_content": kept})
    );
}

#[test]
fn text_beside_a_structured_result_is_kept_unless_it_repeats_it() {
    let cases = [
        (json!({"a": 1, "b": [2]}), vec![r#"{ "b": [2], "a": 1 }"#], false),
        (json!({"result": "done"}), vec!["done"], false),
        (json!({"result": ["tea", {"cups": 2}]}), vec!["tea", r#"{"cups": 2}"#], false),
        (json!({"result": "done"}), vec!["done", "but only in part"], true),
        (json!({"id": 9007199254740992_u64}), vec![r#"{"id": 9007199254740993}"#], true),
    ];
    for (structured, texts, is_kept) in cases {
        let content: Vec<_> = texts.iter().copied().map(text).collect();
        let output = output_for(json!({"content": content, "structuredContent": structured}));
        assert_eq!(output["result_text"], json!(is_kept.then(|| texts.join("\n"))), "{structured}");
    }
}

#[test]
fn content_of_an_earlier_call_does_not_pass_for_a_later_ones() {
    let first = json!({"content": [text("see"), {"type": "image", "data": "AA=="}], "structuredContent": {"a": 1}});
    let bench = Bench::new(&format!("on_call() {{ if [ $calls = 1 ]; then result '{first}'; else text plain; fi; }}"));
    assert_eq!(output(bench.run(&["T", "Twin"], "{}")), json!({"a": "1", "result": "plain"}));
}

#[test]
fn a_result_that_fits_its_output_schema_is_taken() {
    let schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "properties": {
        "price": {"type": "number", "multipleOf": 0.01},
        "big": {"type": "integer"},
        "name": {"type": "string", "pattern": "^(?!-)[a-z-]+$"},
        "at": {"type": "string", "format": "date-time"},
    }});
    let members =
        r#"{"price": 19.990, "big": 100000000000000000000000007, "name": "a-b", "at": "2026-01-02T03:04:05"}"#;
    let output = output(Bench::new(&(promising(&schema) + &format!("on_call() {{ structured '{members}'; }}"))).call());
    assert_eq!([&output["price"], &output["big"]], ["19.990", "100000000000000000000000007"]);
}

/// `first-release.zip` is the bundle that romdb 0.1.0 wrote for a run of `T` and `T`, pure, with these habits.
#[test]
fn a_dump_from_the_first_release_replays_while_the_tool_answers_the_same() {
    let habits = include_str!("first-release.sh");
    let replay = |habits: &str| {
        let scratch = Bench::with(habits, "effect = 'pure'").0;
        let bundle = scratch.write("r.zip", include_bytes!("first-release.zip"));
        scratch.run_json(&["replay", bundle, "--trust", include_str!("first-release.key").trim()])
    };
    assert_eq!(replay(habits).exits(0).json()["calls_repeated"], 2);
    replay(&habits.replace("10.10", "10.20")).exits(4);
}
