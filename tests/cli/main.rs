//! The command line's ROM commands, global options and output, through the real binary.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;

mod advice;
mod bad_input;
#[cfg(unix)]
mod config;
mod demo;
mod encodings;
mod keys;
mod pinning;
#[cfg(unix)]
mod privacy;
mod roms;
mod terminal;
mod usage;

const EMPTY: &str = r#"{"type":"Pipeline","steps":[]}"#;

const PLAN: &str = r#"{
  "type": "Pipeline",
  "steps": [
    {"type": "Loop", "maxIterations": 2, "body": [{"type": "CapabilityCall", "name": "Observe"}]},
    {"type": "Suspend", "reason": "承認"}
  ]
}
"#;

const RECORDS: &str = r#"[
  {"role": "user", "content": "Héllo\n\n## Turn:2", "timestamp": "2026-06-04T09:30:00Z"},
  {"role": "assistant", "content": "こんにちは", "timestamp": "2026-06-04T09:31:00Z"}
]
"#;

/// A folder whose archive holds `material://t/m`.
fn stocked() -> common::Scratch {
    let scratch = common::Scratch::new();
    scratch.ok(&["put", "material://t/m", scratch.write("m", "first")]);
    scratch
}

/// Saves a ROM as `id`, and gives the bytes of the archive with one bit of that ROM flipped.
fn with_damaged_rom(scratch: &common::Scratch, id: &str) -> Vec<u8> {
    let content = "a sentence that appears nowhere else";
    scratch.pipe(&["put", id, "-"], content).exits(0);
    let mut file = scratch.read("archive.romdb");
    for at in memchr::memmem::find_iter(&file, content).collect::<Vec<_>>() {
        file[at] ^= 1;
    }
    file
}

fn ids(scratch: &common::Scratch, args: &[&str]) -> Vec<String> {
    scratch.lines(args).iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_says(error: &serde_json::Value, words: &str) {
    assert!(error["message"].as_str().unwrap().contains(words), "{error}");
}
