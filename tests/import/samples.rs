//! Importing the sample of each chat format, both unchanged and as other programs would save it.

use std::fs;
use std::path::{Path, PathBuf};

use romdb::Turn;
use serde_json::Value;

use crate::{Bench, sample};

/// Each sample with the conversations that it should give.
fn samples() -> Vec<(PathBuf, Vec<Vec<Turn>>)> {
    let files = fs::read_dir(sample("")).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let samples: Vec<_> = files.filter(|path| !path.to_string_lossy().ends_with(".expected.json")).collect();
    assert_eq!(samples.len(), 13);
    samples.into_iter().map(|path| (path.clone(), expected(&path))).collect()
}

fn expected(sample: &Path) -> Vec<Vec<Turn>> {
    let conversations: Vec<Value> =
        serde_json::from_slice(&fs::read(sample.with_extension("expected.json")).unwrap()).unwrap();
    let turn = |record: &Value| {
        let [role, content, timestamp] = ["role", "content", "timestamp"].map(|key| record[key].as_str().unwrap());
        Turn::new(role, content, timestamp.parse().unwrap())
    };
    conversations.iter().map(|it| it["records"].as_array().unwrap().iter().map(turn).collect()).collect()
}

#[test]
fn every_sample_gives_its_records_and_adds_nothing_the_second_time() {
    let bench = Bench::new();
    for (path, expected) in samples() {
        let first = bench.import(&path);
        first.assert_failed(&[]);
        assert_eq!(first.saved.iter().map(|(id, _)| bench.turns(id)).collect::<Vec<_>>(), expected, "{path:?}");
        let second = bench.import(&path);
        assert_eq!((second.ids(), second.created), (first.ids(), 0), "{path:?}");
    }
}

#[test]
fn byte_order_marks_utf16_and_crlf_change_nothing() {
    let bench = Bench::new();
    for (path, _) in samples().into_iter().filter(|(path, _)| path.extension().unwrap() != "zip") {
        let clean = bench.import(&path);
        let text = fs::read_to_string(&path).unwrap().replace("\r\n", "\n").replace('\n', "\r\n");
        let marked = format!("\u{feff}{}", text.trim_start_matches('\u{feff}'));
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [marked.into_bytes(), utf16] {
            let copy = bench.write(path.file_name().unwrap().to_str().unwrap(), bytes);
            assert_eq!(bench.import(copy).ids(), clean.ids(), "{path:?}");
        }
    }
}

#[test]
fn title_source_and_what_was_dropped_are_kept() {
    let bench = Bench::new();
    let (id, dropped) = bench.import(sample("claude-ai-blocks.json")).saved.remove(0);
    // Ids are made from a hash of the content. If this id changes, every user's next import saves everything again.
    assert_eq!(id.as_str(), "history://chats/7bb52a4a-32e5-4f9f-8cd1-438e02809d5b-b158d88f8ef0");
    let history = bench.archive.load_history(&id).unwrap();
    let fields = ["title", "source", "source_id", "started_at"].map(|key| history.field(key).unwrap());
    assert_eq!(fields, ["Bread", "claude-ai", "7bb52a4a-32e5-4f9f-8cd1-438e02809d5b", "2025-03-01T10:00:00Z"]);
    assert_eq!((dropped.branches, dropped.files), (1, 4));

    // One rewind, and one undone turn.
    for (name, branches) in [("claude-code.jsonl", 1), ("codex.jsonl", 1)] {
        assert_eq!(bench.import(sample(name)).saved[0].1.branches, branches, "{name}");
    }
}
