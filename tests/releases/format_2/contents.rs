//! The bytes that were saved, to compare with what is read. Like the files, these must never change.

use romdb::{Digest, StreamId};

pub const MIB: usize = 1 << 20;

/// A material whose bytes are one line, repeated. Each MiB has a line of its own, so that no two chunks are alike.
pub struct Material {
    pub id: &'static str,
    word: &'static str,
    size: usize,
}

pub const RAW: Material = Material { id: "material://docs/raw.txt", word: "raw", size: 100 };
pub const SHARED: Material = Material { id: "material://docs/copies/raw.txt", ..RAW };
/// JSON escapes the quotes in this name, and its compact leaf has them as they are escaped.
pub const QUOTED: Material = Material { id: "material://odd/\"é\"", word: "quoted", size: 30 };
pub const EMPTY: Material = Material { id: "material://odd/empty", word: "empty", size: 0 };
pub const COMPRESSED: Material = Material { id: "material://docs/compressed.txt", word: "compressed", size: 50_000 };
pub const RAW_CHUNKS: Material = Material { id: "material://large/raw", word: "raw", size: 4 * MIB + 100 };
/// Two pieces, in the archive and on the remote. Its last chunk is too short to compress.
pub const IN_PIECES: Material = Material { id: "material://large/pieces", word: "pieces", size: 17 * MIB + 5 };
pub const MATERIALS: [Material; 7] = [RAW, SHARED, QUOTED, EMPTY, COMPRESSED, RAW_CHUNKS, IN_PIECES];

impl Material {
    pub fn bytes(&self) -> Vec<u8> {
        lines(self.word, self.size)
    }
}

pub fn lines(word: &str, size: usize) -> Vec<u8> {
    let chunk = |start: usize| {
        let (line, length) = (format!("{word}, in MiB {}\n", start / MIB), MIB.min(size - start));
        line.repeat(length / line.len() + 1).as_bytes()[..length].to_vec()
    };
    Vec::from_iter((0..size).step_by(MIB).map(chunk)).concat()
}

pub fn stream(name: &str) -> StreamId {
    format!("stream://support/{name}").parse().unwrap()
}

/// The events of the stream `ticket`, of which one is empty and one compresses well.
pub fn ticket() -> Vec<Vec<u8>> {
    vec![b"Where is my refund?".into(), b"My password is hunter2.".into(), Vec::new(), lines("waiting", 1000)]
}

/// The event of `ticket` that was erased.
pub const PASSWORD: u64 = 1;

/// The events of the stream `state`. Each is the one before and a little more, and only a prefix can make it smaller.
pub fn states() -> Vec<Vec<u8>> {
    let state = |digests: u8| (0..digests).flat_map(|number| *Digest::of([number]).as_bytes()).collect();
    [80, 84, 88, 92].map(state).into()
}

/// A chat export with one conversation, which has an `id` if that is given.
pub fn chat(id: Option<&str>, question: &str) -> String {
    let messages =
        serde_json::json!([{"role": "user", "content": question}, {"role": "assistant", "content": "Noted."}]);
    id.map_or_else(
        || serde_json::json!({"messages": messages}),
        |id| serde_json::json!({"id": id, "messages": messages}),
    )
    .to_string()
}

/// The questions of the conversations that were barred.
pub const BARRED_WITH_ID: &str = "My card ends in 4242.";
pub const BARRED_LATER: &str = "My address is 1 Example Road.";
/// The question of a conversation that was imported, and stays.
pub const KEPT: &str = "Do you ship to Iceland?";

/// The bytes of a material that was erased.
pub const ERASED_TEXT: &str = "A secret that was erased.\n";
