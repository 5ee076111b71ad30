//! Finding the streams that hold lines of a conversation, although none of its histories was made from them.
//!
//! A *twin* of an original is the original of the same name in another namespace. A hook leaves such streams, and those
//! of subagents, with no history. Only a stream that an import or a hook began counts, whatever the names of others are.
//! What is erased, damaged or signed by a stolen key leads to no other stream, and stops no erasure.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::events::is_in_parents_stream;
use crate::archive::{Reader, RomInfo};
use crate::base::error::{Result, if_readable};
use crate::base::id::{RomId, RomKind};
use crate::base::stream_id::StreamId;
use crate::format::history::{CLAUDE_CODE, CODEX, Identity, codex_parent, is_stream_name_by_content};

/// The twins and the subagents' streams of some conversations.
#[derive(Default)]
pub(super) struct Relatives {
    /// Those that are of the same conversations.
    pub(super) certain: BTreeSet<StreamId>,
    /// Twins with no id that open alike but go on differently, and so may be other people's chats.
    pub(super) possible: BTreeSet<StreamId>,
}

impl Relatives {
    /// The relatives of the histories among `roms`. Without `may_scan`, only names are looked up.
    pub(super) fn of_histories(reader: &Reader, roms: &BTreeMap<RomId, RomInfo>, may_scan: bool) -> Result<Self> {
        let (mut originals, mut names) = (BTreeSet::new(), BTreeSet::new());
        for history in roms.keys().filter(|id| id.kind() == RomKind::History) {
            let links = reader.with_ledger(|ledger| ledger.originals_of(history))?;
            originals.extend(links.into_iter().filter(|link| !is_in_parents_stream(link)).map(|link| link.stream));
            names.extend(name_by_id(reader, history)?);
        }
        let mut found = Self::of_streams(reader, &originals)?;
        names.extend(originals.iter().map(|stream| stream.name().to_owned()));
        if names.is_empty() {
            return Ok(found);
        }
        let namespaces = reader.with_ledger(|ledger| ledger.stream_namespaces())?;
        for name in names.iter().filter(|name| !is_stream_name_by_content(name)) {
            found.certain.extend(reader.with_ledger(|ledger| ledger.originals_named(&namespaces, name))?);
            if name.split('/').next() == Some(CLAUDE_CODE) {
                found.certain.extend(originals_under(reader, &namespaces, &format!("{name}/"))?);
            }
        }
        let threads = Vec::from_iter(names.into_iter().filter(|name| name.starts_with(&codex_name(""))));
        if may_scan && !threads.is_empty() {
            found.certain.extend(codex_subagents(reader, &namespaces, threads)?);
        }
        Ok(found)
    }

    /// The twins of those `streams` that are originals.
    pub(super) fn of_streams<'s>(reader: &Reader, streams: impl IntoIterator<Item = &'s StreamId>) -> Result<Self> {
        let (mut found, mut namespaces) = (Self::default(), Vec::new());
        for stream in streams {
            let twins = reader.with_ledger(|ledger| {
                if !ledger.is_original(stream)? {
                    return Ok(Vec::new());
                }
                if namespaces.is_empty() {
                    namespaces = ledger.stream_namespaces()?;
                }
                ledger.originals_named(&namespaces, stream.name())
            })?;
            for twin in twins.into_iter().filter(|twin| twin != stream) {
                let is_certain = !is_stream_name_by_content(stream.name()) || go_on_alike(reader, stream, &twin)?;
                if is_certain { &mut found.certain } else { &mut found.possible }.insert(twin);
            }
        }
        Ok(found)
    }

    pub(super) fn into_all(self) -> impl Iterator<Item = StreamId> {
        self.certain.into_iter().chain(self.possible)
    }
}

/// The name that a hook gives the stream of `history`, which may have been saved with no original.
fn name_by_id(reader: &Reader, history: &RomId) -> Result<Option<String>> {
    let Some(history) = if_readable(reader.load_history(history))? else { return Ok(None) };
    let id = history.field("source_id").filter(|_| Identity::has_unique_id(&history.identity_fields()));
    Ok(history.field("source").zip(id).map(|(source, id)| format!("{source}/{id}")))
}

/// Whether one stream begins with all the events of the other, as far as erasures still let that be seen.
fn go_on_alike(reader: &Reader, one: &StreamId, other: &StreamId) -> Result<bool> {
    for (one, other) in reader.events(one).zip(reader.events(other)) {
        let (Some(one), Some(other)) = (if_readable(one)?, if_readable(other)?) else { return Ok(false) };
        // An empty event keeps the place of a line that was left out.
        let is_gap = one.size() == 0 || other.size() == 0;
        if !is_gap && (one.size() != other.size() || one.bytes().zip(other.bytes()).is_some_and(|(a, b)| a != b)) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn originals_under(reader: &Reader, namespaces: &[String], start: &str) -> Result<Vec<StreamId>> {
    reader.with_ledger(|ledger| ledger.originals_under(namespaces, start))
}

/// The name of a Codex thread's stream.
fn codex_name(thread: &str) -> String {
    format!("{CODEX}/{thread}")
}

/// The streams of the subagents of the `threads`, at any depth. Only its first line says whose a Codex subagent is.
fn codex_subagents(reader: &Reader, namespaces: &[String], mut threads: Vec<String>) -> Result<Vec<StreamId>> {
    let mut children: HashMap<String, Vec<StreamId>> = HashMap::new();
    for stream in originals_under(reader, namespaces, &codex_name(""))? {
        let first = if_readable(reader.event(&stream, 0))?;
        let header = first.and_then(|event| serde_json::from_slice::<serde_json::Value>(event.bytes()?).ok());
        let payload = header.as_ref().and_then(|header| header.get("payload"));
        let parent =
            codex_parent(|way, key| way.iter().try_fold(payload?, |it, next| it.get(next))?.get(key)?.as_str());
        if let Some(parent) = parent {
            children.entry(codex_name(parent)).or_default().push(stream);
        }
    }
    let mut found = Vec::new();
    while let Some(thread) = threads.pop() {
        for child in children.remove(&thread).into_iter().flatten() {
            threads.push(child.name().to_owned());
            found.push(child);
        }
    }
    for child in std::mem::take(&mut found) {
        // A twin's own first line may be erased.
        found.extend(reader.with_ledger(|ledger| ledger.originals_named(namespaces, child.name()))?);
    }
    Ok(found)
}
