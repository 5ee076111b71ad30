//! A made-up session of Claude Code, and ways to look at what an archive has of it.

use romdb::{Archive, EraseOptions, EraseReport, EventRange, RomId, StreamId};
use serde_json::json;

pub const SESSION: &str = "6f1d2c3b-0000-4000-8000-00000000abcd";
pub const FILE: &str = "6f1d2c3b-0000-4000-8000-00000000abcd.jsonl";

pub fn stream() -> StreamId {
    format!("stream://chats/claude-code/{SESSION}").parse().unwrap()
}

/// The line of a message that says `text`, whatever its place in the file.
pub fn line(text: &str) -> String {
    let message = json!({"role": "user", "content": text});
    format!(
        "{}\n",
        json!({"type": "user", "sessionId": SESSION, "timestamp": "2026-03-01T10:00:00Z", "message": message})
    )
}

pub fn lines(texts: &[&str]) -> String {
    texts.iter().map(|text| line(text)).collect()
}

pub fn original(archive: &Archive, history: &RomId) -> Vec<u8> {
    archive.original(history).unwrap().flat_map(Result::unwrap).collect()
}

/// What each event of the session says: its message, `erased`, or nothing for a gap.
pub fn said(archive: &Archive) -> Vec<String> {
    let text = |bytes: &[u8]| match serde_json::from_slice::<serde_json::Value>(bytes) {
        Ok(line) => line["message"]["content"].as_str().unwrap().to_owned(),
        Err(_) => String::from_utf8_lossy(bytes).into(),
    };
    archive.events(&stream()).map(|event| event.unwrap().bytes().map_or("erased".into(), text)).collect()
}

/// Whether any event or history that can be read has `text`.
pub fn holds(archive: &Archive, text: &str) -> bool {
    let events = archive.streams("").flat_map(|info| archive.events(&info.unwrap().stream));
    let roms = archive.list("").map(Result::unwrap).filter(|info| !info.is_erased());
    let roms = roms.map(|info| archive.load(info.id()).unwrap().into_bytes());
    let mut all = events.filter_map(|event| event.unwrap().into_bytes()).chain(roms);
    all.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

pub fn why() -> EraseOptions {
    EraseOptions::new("a test")
}

pub fn erase_events(archive: &Archive, stream: &StreamId, numbers: std::ops::Range<u64>) -> EraseReport {
    archive.erase([EventRange::new(stream, numbers)], &why()).unwrap()
}

#[track_caller]
pub fn assert_verifies(archive: &Archive) {
    let report = archive.verify().unwrap();
    assert!(report.is_ok(), "{report:#?}");
}
