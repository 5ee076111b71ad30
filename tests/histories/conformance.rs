//! The answers that AIKernel.Core gave.

use romdb::{History, HistoryOptions, Result, Turn};
use serde_json::Value;

use crate::time;

fn cases(lines: &str) -> Vec<Value> {
    lines.split_terminator('\n').map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn turns(case: &Value) -> Vec<Turn> {
    let records = case["records"].as_array().unwrap().iter();
    records.map(|it| Turn::new(text(&it["role"]), text(&it["content"]), time(text(&it["timestamp"])))).collect()
}

fn write(case: &Value) -> Result<History> {
    let mut options = HistoryOptions::new()
        .generated_at(time(text(&case["generated_at"])))
        .entity_type(text(&case["entity_type"]))
        .version(text(&case["version"]));
    if let Some(tags) = case["tags"].as_array() {
        options = options.tags(tags.iter().map(text));
    }
    History::from_turns(&text(&case["id"]).parse()?, &turns(case), &options)
}

#[test]
fn written_histories_equal_the_reference_and_read_back() {
    let cases = cases(include_str!("../data/conformance/histories.jsonl"));
    assert_eq!(cases.len(), 76);
    for case in cases {
        let (name, expected) = (text(&case["name"]), &case["expect"]);
        match (write(&case), expected["error_code"].as_str()) {
            (Err(_), Some("UNHANDLED_EXCEPTION")) => {}
            (Err(error), code) => assert_eq!(Some(error.code()), code, "{name}: {error}"),
            (Ok(history), _) => {
                assert_eq!(history.markdown(), expected["markdown"], "{name}");
                assert_eq!(history.rom_hash().to_string(), expected["hash"], "{name}");
                assert_eq!(history.turns().unwrap(), turns(&case), "{name}");
                let copy = History::from_markdown(history.id(), history.markdown()).expect(name);
                assert_eq!(copy.rom_hash(), history.rom_hash(), "{name}");
            }
        }
    }
}

#[test]
fn markdown_is_accepted_and_hashed_as_by_the_reference() {
    let cases = cases(include_str!("../data/conformance/markdown.jsonl"));
    assert_eq!(cases.len(), 60);
    for case in cases {
        let (name, markdown) = (text(&case["name"]), text(&case["markdown"]));
        let read = History::from_markdown(&text(&case["id"]).parse().unwrap(), markdown);
        assert_eq!(read.is_ok(), case.get("ours").unwrap_or(&case["expect"])["valid"], "{name}: {read:?}");
        if let Ok(history) = read {
            assert_eq!(history.markdown(), markdown.trim_start_matches('\u{feff}'), "{name}");
            assert!(case.get("ours").is_some() || history.rom_hash().to_string() == case["expect"]["hash"], "{name}");
        }
    }
}
