//! Naming the stream that holds a conversation's source. A name depends only on the file, so a hook and an import agree.
//!
//! Archives hold erasures under these names, so the name of a given source must never change.

use std::path::Path;

use super::Shape;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::stream_id::StreamId;
use crate::base::time::Timestamp;
use crate::format::history::{BEFORE_HASH, HistoryOptions, Identity, stream_name_by_content};
use crate::transfer::import::chat::{Conversation, Format};

/// The longest id that is kept as it is.
const ID_BYTES: usize = 200;

/// A conversation's stream, and the other streams that may have erased its lines.
#[derive(Clone)]
pub(crate) struct Named {
    pub(crate) stream: StreamId,
    /// The names that its ids give.
    pub(super) aliases: Vec<String>,
}

impl Named {
    /// `conversation` is the first of those that were read from a source of this `shape`, in a file named `stem`.
    pub(crate) fn new(
        namespace: &str,
        conversation: &Conversation,
        format: Format,
        stem: &str,
        shape: Shape,
    ) -> Result<Self> {
        let fields = conversation.front_matter(format);
        let id = fields.get("source_id").filter(|_| Identity::has_unique_id(&fields));
        // The file of a session that is resumed begins with copies of lines that have the earlier session's id.
        let own_id = Some(stem).filter(|stem| format == Format::ClaudeCode && is_uuid(stem));
        let mut aliases = Vec::from_iter(own_id.into_iter().chain(id).map(|id| name_of_id(format, id)));
        aliases.dedup();
        let name = match aliases.first() {
            Some(name) => name.clone(),
            None => format!("{}/{}", format.name(), name_of_content(conversation, &fields, stem, shape)?),
        };
        Ok(Self { stream: StreamId::new(namespace, &name)?, aliases })
    }

    /// The conversation of a stream that exists.
    pub(crate) fn of_stream(stream: &StreamId) -> Self {
        Self { stream: stream.clone(), aliases: Vec::new() }
    }

    /// Each name that a stream of the conversation may have, in any namespace.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let own = self.stream.name();
        std::iter::once(own).chain(self.aliases.iter().map(String::as_str).filter(move |alias| *alias != own))
    }

    /// Whether the name comes from an id, and so stays the same whatever messages follow.
    pub(crate) fn is_by_id(&self) -> bool {
        !self.aliases.is_empty()
    }

    /// What the name of `stream` says of its conversation: the stem of its file, and its id if it has one.
    pub(crate) fn stem_and_id(stream: &StreamId, format: Format) -> (&str, Option<&str>) {
        let own = stream.name().strip_prefix(format.name()).and_then(|rest| rest.strip_prefix('/'));
        let last = stream.name().rsplit('/').next().unwrap_or_default();
        (last.rsplit_once(BEFORE_HASH).map_or(last, |(stem, _)| stem), own.filter(|id| is_plain(id)))
    }
}

/// The stream of the conversation to which `format` gives this id.
pub(crate) fn stream_of_id(namespace: &str, format: Format, id: &str) -> Result<Named> {
    let name = name_of_id(format, id);
    Ok(Named { stream: StreamId::new(namespace, &name)?, aliases: vec![name] })
}

/// The stream of a transcript whose lines show no format. `path` is canonical, and `stem` is from its file's name.
pub(crate) fn stream_of_unknown(namespace: &str, path: &Path, stem: &str) -> Result<Named> {
    // Only Claude Code names a file by a UUID alone, and its first lines may be mere settings.
    if is_uuid(stem) {
        return stream_of_id(namespace, Format::ClaudeCode, stem);
    }
    let name = format!("transcripts/{}", with_hash(stem, path.as_os_str().as_encoded_bytes()));
    Ok(Named { stream: StreamId::new(namespace, &name)?, aliases: vec![name] })
}

fn name_of_id(format: Format, id: &str) -> String {
    format!("{}/{}", format.name(), if is_plain(id) { id.to_owned() } else { with_hash(id, id.as_bytes()) })
}

/// A transcript is named by its file and its opening, which stay the same while it grows. Any other source may be one
/// of many rows with the same opening, so it is named by all its messages.
fn name_of_content(conversation: &Conversation, fields: &HistoryOptions, stem: &str, shape: Shape) -> Result<String> {
    let turns = conversation.turns(Timestamp::UNIX_EPOCH);
    let prompt = turns.clone().position(|turn| turn.role == "user").filter(|_| shape == Shape::Lines);
    let (count, untitled) = (prompt.map_or(usize::MAX, |prompt| prompt + 1), fields.without("title"));
    stream_name_by_content(fields.get("source_id").unwrap_or(stem), &untitled, &|visit| {
        for turn in turns.clone().take(count) {
            visit(turn);
        }
        Ok(())
    })
}

/// As much of `text` as is safe in a name, and then a hash of `identity`.
fn with_hash(text: &str, identity: &[u8]) -> String {
    let safe: String = text.chars().take(ID_BYTES).map(|c| if is_plain_char(c) { c } else { '_' }).collect();
    format!("{safe}{BEFORE_HASH}{:.24}", Digest::of(identity).to_hex())
}

/// Whether an id can be part of a name as it is. A subagent's id has a slash.
fn is_plain(id: &str) -> bool {
    let is_segment = |text: &str| !text.is_empty() && !text.starts_with('.') && text.chars().all(is_plain_char);
    id.len() <= ID_BYTES && id.split('/').all(is_segment)
}

fn is_plain_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.bytes().all(|c| c == b'-' || c.is_ascii_hexdigit())
}
