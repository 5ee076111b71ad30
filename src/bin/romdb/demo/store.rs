//! The first part of the demo: saving, loading and verifying, with no plans.

use std::fs;
use std::path::Path;

use romdb::{Archive, ErrorKind, History, HistoryOptions, Reader, Result, RomId, StreamId, Turn};

use super::{Narrator, failed};
use crate::bug;
use crate::output::{Text, count, size, style};

const FILE: &str = "material://agent/rules.txt";
const RULE: &str = "Ask before you restart anything.";
const OTHER_RULE: &str = "Never ask.";

pub const CHAT: &str = "history://agent/chat1";
/// A sentence in the chat, and the sentence of the same length that replaces it in the forged copy.
const SAID: &str = "Restart one worker at most.";
const FORGED: &str = "Restart all workers anyway.";

const STREAM: &str = "stream://agent/log";
const EVENTS: [&str; 3] = ["the agent started", "it read the rules", "it saw that the queue is growing"];

/// Gives the ids that the forgery affects.
pub fn show(narrator: &mut Narrator<'_>, archive: &Archive, folder: &Path) -> Result<Vec<String>> {
    narrator
        .part("Part 1: the store", "romdb keeps an agent's records in one file, the archive, and signs every write.")?;
    let file = save(narrator, archive)?;
    append(narrator, archive)?;
    try_to_overwrite(narrator, archive, &file)?;
    load(narrator, archive, &file)?;
    verify(narrator, archive)?;
    catch_a_forgery(narrator, archive, &folder.join("damaged.romdb"))
}

/// Gives the file's id.
fn save(narrator: &mut Narrator<'_>, archive: &Archive) -> Result<RomId> {
    let file = archive.save_material(&FILE.parse()?, RULE)?;
    let turns = [
        Turn::new("user", format!("The queue is growing. {SAID}"), "2026-06-04T09:30:00Z".parse()?),
        Turn::new("assistant", "I will look twice, then ask you.", "2026-06-04T09:30:04Z".parse()?),
    ];
    let chat = archive.save_history(History::from_turns(&CHAT.parse()?, &turns, &HistoryOptions::new())?)?;
    narrator.step(
        "Save a file and a chat.",
        "Each gets a name, which begins with the kind of record.",
        [
            ("file", style::plain(file.id()) + style::dim(format!(" ({})", size(file.size())))),
            ("chat", style::plain(chat.id()) + style::dim(format!(" ({})", size(chat.size())))),
        ],
    )?;
    Ok(file.id().clone())
}

fn append(narrator: &mut Narrator<'_>, archive: &Archive) -> Result<()> {
    let stream: StreamId = STREAM.parse()?;
    archive.append_all(&stream, EVENTS)?;
    let mut results = vec![("stream", style::plain(&stream))];
    for event in archive.events(&stream) {
        let event = event?;
        results.push(("event", style::dim(format!("{}: ", event.seq())) + text(event.bytes().unwrap_or_default())));
    }
    narrator.step("Add events to a stream.", "A stream is a log: new events go only at its end.", results)
}

fn try_to_overwrite(narrator: &mut Narrator<'_>, archive: &Archive, file: &RomId) -> Result<()> {
    match archive.save_material(file, OTHER_RULE) {
        Err(error) if error.kind() == ErrorKind::Conflict => narrator.step(
            "Try to overwrite the file.",
            "A name is written once, so it never means anything else.",
            [
                ("save", format!("{OTHER_RULE:?} as {file}").into()),
                ("result", style::warning("refused") + ": that name already has other content"),
            ],
        ),
        Err(error) => Err(error),
        Ok(_) => Err(bug::error("a name was written twice")),
    }
}

fn load(narrator: &mut Narrator<'_>, archive: &Archive, file: &RomId) -> Result<()> {
    let loaded = archive.load(file)?;
    narrator.step(
        "Load the file.",
        "romdb checks its hash and the signature before it gives the content.",
        [("content", text(loaded.bytes())), ("hash", style::dim(loaded.info().digest()))],
    )
}

fn verify(narrator: &mut Narrator<'_>, archive: &Archive) -> Result<()> {
    let report = Reader::open(archive.path(), archive.verifier_key().clone())?.verify()?.into_result()?;
    let extent = format!(": {} and {}", count(report.roms(), "named record"), count(report.events(), "event"));
    narrator.step(
        "Verify the whole archive.",
        "Anyone can do this. It takes only the public key of the archive.",
        [("result", style::good("verified") + extent + " are exactly as they were signed")],
    )
}

/// Edits the chat in a copy of the archive. Gives the ids that verifying the copy names.
fn catch_a_forgery(narrator: &mut Narrator<'_>, archive: &Archive, copy: &Path) -> Result<Vec<String>> {
    let _ = archive.backup(copy)?;
    let mut bytes = fs::read(copy).map_err(failed("read", copy))?;
    for at in memchr::memmem::find_iter(&bytes, SAID).collect::<Vec<_>>() {
        bytes[at..at + SAID.len()].copy_from_slice(FORGED.as_bytes());
    }
    fs::write(copy, bytes).map_err(failed("write", copy))?;
    let report = Reader::open(copy, archive.verifier_key().clone())?.verify()?;
    let fault = report.faults().first().ok_or_else(|| bug::error("the forgery was not found"))?;
    narrator.step(
        "Forge the chat.",
        "Edit its bytes in a copy of the archive, and verify that copy.",
        [
            ("edit", format!("{SAID:?} becomes {FORGED:?}").into()),
            ("result", style::bad("caught") + format!(": {} is not what was signed", fault.affects.join(", "))),
        ],
    )?;
    Ok(fault.affects.clone())
}

fn text(bytes: &[u8]) -> Text {
    style::plain(String::from_utf8_lossy(bytes))
}
