//! Saves ROMs and events, in each way that the file can store them.

use std::io::{self, Read};
use std::time::Duration;

use romdb::{Archive, Digest, History, HistoryOptions, ImportOptions, OpenOptions, Role, Turn};
use serde_json::json;

use crate::common::Scratch;
use crate::format_2::contents::*;
use crate::release::{id, key, open};

pub fn save_small_ones(scratch: &Scratch, builder: &Archive) {
    let mut batch = builder.compressing(false).batch();
    for material in [RAW, QUOTED, EMPTY] {
        batch.add_material(&id(material.id), material.bytes()).unwrap();
    }
    batch.commit().unwrap();
    open(scratch, "retired").save_material(&id(SHARED.id), SHARED.bytes()).unwrap();
    builder.compressing(true).save_material(&id(COMPRESSED.id), COMPRESSED.bytes()).unwrap();

    let turns = [
        Turn::new("user", "Where is my refund?", "2026-06-04T09:30:00Z".parse().unwrap()),
        Turn::new("assistant", "It is on its way. 🚚", "2026-06-04T09:30:04Z".parse().unwrap()),
    ];
    let history = History::from_turns(&id("history://support/chat"), &turns, &HistoryOptions::new()).unwrap();
    builder.acting_as("alice").labelling(["customer=4711".parse().unwrap()]).save_history(history).unwrap();
}

pub fn append_events(builder: &Archive) {
    let labelling = builder.acting_as("alice").labelling(["customer=4711".parse().unwrap()]);
    labelling.append_all(&stream("ticket"), ticket()).unwrap();
    for state in states() {
        builder.append(&stream("state"), state).unwrap();
    }
}

/// Also writes `killed.romdb`: the file as a kill between two pieces would leave it.
pub fn save_large_ones(scratch: &Scratch, root: &Archive) {
    let between_the_pieces = Interlude(|| {
        // Another thread is writing the first piece.
        std::thread::sleep(Duration::from_secs(3));
        // A change of keys folds the index, which then lists the open upload.
        root.add_key("eraser", key("eraser").public_key(), &[Role::Erase]).unwrap();
        // A busy writer keeps spare room at the end of the file.
        for number in 0..40 {
            root.append(&stream("ticks"), number.to_string()).unwrap();
        }
        std::fs::copy(scratch.db(), scratch.path("killed.romdb")).unwrap();
    });
    let bytes = IN_PIECES.bytes();
    let (first_piece, rest) = bytes.split_at(16 * MIB);
    root.compressing(true).save_from(&id(IN_PIECES.id), first_piece.chain(between_the_pieces).chain(rest)).unwrap();
    root.compressing(false).save_material(&id(RAW_CHUNKS.id), RAW_CHUNKS.bytes()).unwrap();
}

/// A source with no bytes, which calls its function when it is read.
struct Interlude<F>(F);

impl<F: FnMut()> Read for Interlude<F> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        (self.0)();
        Ok(0)
    }
}

/// Leaves a freed upload of two pieces.
pub fn fail_a_large_save(builder: &Archive) {
    let (builder, bytes) = (builder.compressing(true), lines("freed", 17 * MIB));
    builder.saving(&id("material://large/freed")).expect(Digest::of("other bytes")).save_from(&bytes[..]).unwrap_err();
}

pub fn import_chat(builder: &Archive, chat: &str) {
    let _ = builder.import_chats("chat.json", chat.as_bytes(), &ImportOptions::new(), |_| Ok(())).unwrap();
}

/// Imports a chat with its original, an archive, and a transcript that is then rewritten.
pub fn import(root: &Archive, builder: &Archive) {
    import_chat(builder, &chat(Some("kept"), KEPT));

    // Only romdb 0.1 made the bars that name a series, and an import by the root brings them along.
    let sources = Scratch::new();
    sources.write("archive.romdb", include_bytes!("../../../data/bars-0.1.0.romdb"));
    let old = OpenOptions::new().trust_root(key("root").public_key()).open_reader(sources.db()).unwrap();
    let _ = root.import_archive(&old, &ImportOptions::new(), |_| Ok(())).unwrap();

    let line = |uuid: &str, text: &str| {
        let message = json!({"role": "user", "content": text});
        let time = "2026-06-04T09:30:00Z";
        format!(
            "{}\n",
            json!({"type": "user", "uuid": uuid, "sessionId": "s-1", "timestamp": time, "message": message})
        )
    };
    for second_line in ["Pack the boxes.", "Book the van."] {
        let transcript = sources.write("session.jsonl", line("1", "Plan the move.") + &line("2", second_line));
        let _ = builder.capture_transcript(sources.path(transcript)).unwrap();
    }
}
