//! What is known of a conversation apart from its messages: its ids, its parent and when it began.

use super::agents::CLAUDE_CODE;
use super::bar::Bar;
use super::conversation::{Circumstance, Mark, Reach};
use super::names::series_of;
use super::prefixes::{Beginning, hash_texts, is_from_user};
use super::{EachTurn, HistoryOptions};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::RomId;
use crate::base::time::Timestamp;

/// The key of a subagent's front matter that holds the `source_id` of the conversation which started it.
pub(crate) const PARENT_KEY: &str = "parent_source_id";
/// How the name of a Claude Code subagent's file begins.
const AGENT_FILE: &str = "agent-";
/// A subagent's id of this length is random enough to be unique. A shorter id is combined with the start time.
const UNIQUE_AGENT_BYTES: usize = 16;
/// An id of at most this many digits is taken for a row number. Another file can have the same id for another chat.
const ROW_NUMBER_DIGITS: usize = 9;

/// What tells a conversation from others, apart from its messages.
///
/// A *subagent* is an agent that another conversation, its *parent*, started. It has a history of its own.
pub(crate) struct Identity {
    id: Option<SourceId>,
    /// The [`source_key`](Self::source_key) of the parent, for a subagent.
    parent: Option<Digest>,
    /// A hash of a Claude Code subagent's own id. It is the same whether a history has that id in its `source_id` or,
    /// as romdb 0.1 stored it, only in its name.
    agent: Option<Digest>,
    /// The time of the first message, unless that is a default which stands in for a missing time.
    start: Option<Timestamp>,
}

/// The id that a conversation has in the product that it was exported from.
struct SourceId {
    /// The hash of the id alone.
    bare: Digest,
    /// The hash of the id and the source. For a row number, the user's first message is in it too.
    key: Digest,
    is_row_number: bool,
}

impl Identity {
    /// The identity of the history `name`, which has these `fields` in its front matter and these `turns`.
    pub(crate) fn new(name: &RomId, fields: &HistoryOptions, turns: EachTurn<'_>) -> Result<Self> {
        let (source, id) = (fields.get("source"), fields.get("source_id"));
        let key = |id: &str, detail: &str| {
            hash_texts(&[source.unwrap_or_default().as_bytes(), id.as_bytes(), detail.as_bytes()])
        };
        let row_number = id.filter(|id| is_row_number(id));
        let (mut first_time, mut row_key) = (None, None);
        turns(&mut |turn| {
            first_time.get_or_insert(turn.timestamp);
            if row_key.is_none() && is_from_user(turn) {
                row_key = row_number.map(|number| key(number, turn.content));
            }
        })?;
        // An import writes `started_at` only if the export has a time.
        let is_dated = source.is_none() || fields.get("started_at").is_some();
        let start = first_time.filter(|&time| is_dated && time != Timestamp::UNIX_EPOCH);
        let file_stem = || series_of(name)?.rsplit_once('/')?.1.strip_prefix(AGENT_FILE);
        let agent = if id.is_none() && source == Some(CLAUDE_CODE) { file_stem() } else { agent_id(fields) };
        let agent = agent.and_then(|agent| match agent.len() {
            UNIQUE_AGENT_BYTES.. => Some(key(agent, "agent")),
            _ => Some(key(agent, &start?.stamp())),
        });
        let id = id.map(|id| SourceId {
            bare: Digest::of(id),
            key: row_key.unwrap_or_else(|| key(id, "")),
            is_row_number: row_number.is_some(),
        });
        Ok(Self { id, parent: fields.get(PARENT_KEY).map(|parent| key(parent, "")), agent, start })
    }

    /// Whether `fields` has an id that tells its conversation from all others.
    pub(crate) fn has_unique_id(fields: &HistoryOptions) -> bool {
        fields.get("source_id").is_some_and(|id| !is_row_number(id))
    }

    /// The texts from which an import may have made the name of a version of the conversation.
    pub(super) fn name_stems(fields: &HistoryOptions) -> impl Iterator<Item = String> {
        let id = fields.get("source_id").filter(|id| !is_row_number(id)).map(str::to_owned);
        id.into_iter().chain(agent_id(fields).map(|agent| format!("{AGENT_FILE}{agent}")))
    }

    /// A hash that is the same for all histories to which one source gives the same id.
    pub(crate) fn source_key(&self) -> Option<Digest> {
        self.id.as_ref().map(|id| id.key)
    }

    /// Histories that share one of these are versions.
    pub(crate) fn keys(&self) -> impl Iterator<Item = Digest> {
        self.source_key().into_iter().chain(self.agent)
    }

    pub(crate) fn parent_key(&self) -> Option<Digest> {
        self.parent
    }

    pub(crate) fn start(&self) -> Option<Timestamp> {
        self.start
    }

    /// The bar on the conversation's id, if the id alone tells the conversation from others.
    pub(crate) fn id_bar(&self) -> Option<Bar> {
        self.id.as_ref().filter(|id| !id.is_row_number).map(|id| Bar::on_source_id(id.key))
    }

    /// The [`id_bar`](Self::id_bar), and the bar on a subagent's own id.
    pub(crate) fn id_bars(&self) -> impl Iterator<Item = Bar> {
        self.id_bar().into_iter().chain(self.agent.map(Bar::on_source_id))
    }

    /// The bar on the parent's id. That bar keeps the parent's subagents out too.
    pub(crate) fn parent_bar(&self) -> Option<Bar> {
        self.parent.map(Bar::on_source_id)
    }

    /// The circumstances that are true of this conversation, the most specific first.
    pub(super) fn circumstances(&self) -> impl Iterator<Item = Circumstance> {
        let has_id = self.id.is_some();
        let id = self.id.as_ref().map(|id| Circumstance::Id(id.bare));
        let start = self.start.map(|time| Circumstance::StartedAt { time, has_id });
        let dating = if start.is_some() { Circumstance::Dated { has_id } } else { Circumstance::Undated { has_id } };
        [id, start, Some(dating)].into_iter().flatten()
    }

    /// The circumstances that make another history an earlier version of this conversation, given that its messages are
    /// a beginning of this one's. `is_whole` is whether that beginning is the whole conversation.
    ///
    /// - The same id always suffices.
    /// - Otherwise, if both start times are known, they must be equal.
    /// - Histories with different ids are versions only if they began at the same time and this one is longer. That
    ///   happens when a session is forked or resumed under a new id.
    /// - A subagent is never such a fork, although it may begin with a copy of its parent's messages.
    pub(super) fn circumstances_sought(&self, is_whole: bool) -> impl Iterator<Item = Circumstance> {
        let same_id = self.id.as_ref().map(|id| Circumstance::Id(id.bare));
        let may_be_a_fork = !is_whole && self.parent.is_none();
        let by_time = [false, true].map(|has_id| {
            let both_have_ids = has_id && self.id.is_some();
            let dated = match self.start {
                Some(time) => (!both_have_ids || may_be_a_fork).then_some(Circumstance::StartedAt { time, has_id }),
                None => (!both_have_ids).then_some(Circumstance::Dated { has_id }),
            };
            [dated, (!both_have_ids).then_some(Circumstance::Undated { has_id })]
        });
        by_time.into_iter().flatten().chain([same_id]).flatten()
    }

    /// The bars on `beginning` that would keep this history out of an archive.
    pub(crate) fn bars_sought(&self, beginning: Beginning) -> impl Iterator<Item = Bar> {
        self.circumstances_sought(beginning.is_whole).flat_map(move |circumstance| {
            let mark = Mark { messages: beginning.messages, circumstance };
            let reaches = [Reach::Onward].into_iter().chain(beginning.is_whole.then_some(Reach::Exact));
            reaches.map(move |reach| Bar::on_messages(mark, reach))
        })
    }
}

fn is_row_number(id: &str) -> bool {
    id.len() <= ROW_NUMBER_DIGITS && id.bytes().all(|byte| byte.is_ascii_digit())
}

/// The `AGENT` of a Claude Code subagent's `source_id`, which is `SESSION/AGENT`.
fn agent_id(fields: &HistoryOptions) -> Option<&str> {
    let id = fields.get("source_id").filter(|_| fields.get("source") == Some(CLAUDE_CODE))?;
    let agent = id.strip_prefix(fields.get(PARENT_KEY)?)?.strip_prefix('/')?;
    Some(agent.strip_prefix(AGENT_FILE).unwrap_or(agent))
}
