//! What is known of a conversation apart from its messages: its ids, its parent and when it began.

use super::bar::{Bar, series_of};
use super::conversation::{Circumstance, Mark, Reach};
use super::stages::{Beginning, hash_texts, is_from_user};
use super::{EachTurn, HistoryOptions};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::RomId;
use crate::base::time::Timestamp;

/// The key of a subagent's front matter that holds the `source_id` of the conversation which started it.
pub(crate) const PARENT_KEY: &str = "parent_source_id";
/// The `source` of the one format whose subagents the first release stored, with no id and no parent.
pub(crate) const CLAUDE_CODE: &str = "claude-code";
/// How the name of a Claude Code subagent's file begins.
const AGENT_FILE: &str = "agent-";
/// An agent's id of this many characters is random enough to need no time beside it.
const UNIQUE_AGENT_BYTES: usize = 16;
/// An id of at most this many digits numbers a row of its file, so another file has the same id for another chat.
const ROW_NUMBER_DIGITS: usize = 9;

pub(crate) struct Identity {
    id: Option<SourceId>,
    /// The [`source_key`](Self::source_key) of the conversation that started it.
    parent: Option<Digest>,
    /// What a Claude Code subagent's histories have in common, whether they have a `source_id` or only a name.
    agent: Option<Digest>,
    /// The time of the first message, unless a default stands in for it.
    start: Option<Timestamp>,
}

struct SourceId {
    /// The hash of the id alone.
    bare: Digest,
    /// The hash of the id and the source. For a row number, the user's first message is in it too.
    key: Digest,
    is_row_number: bool,
}

impl Identity {
    /// `origin` has the keys of the front matter of the history `name`.
    pub(crate) fn new(name: &RomId, origin: &HistoryOptions, turns: EachTurn<'_>) -> Result<Self> {
        let (source, id) = (origin.get("source"), origin.get("source_id"));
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
        let is_dated = source.is_none() || origin.get("started_at").is_some();
        let start = first_time.filter(|&time| is_dated && time != Timestamp::UNIX_EPOCH);
        let file_stem = || series_of(name)?.rsplit_once('/')?.1.strip_prefix(AGENT_FILE);
        let agent = if id.is_none() && source == Some(CLAUDE_CODE) { file_stem() } else { agent_id(origin) };
        let agent = agent.and_then(|agent| match agent.len() {
            UNIQUE_AGENT_BYTES.. => Some(key(agent, "agent")),
            _ => Some(key(agent, &start?.stamp())),
        });
        let id = id.map(|id| SourceId {
            bare: Digest::of(id),
            key: row_key.unwrap_or_else(|| key(id, "")),
            is_row_number: row_number.is_some(),
        });
        Ok(Self { id, parent: origin.get(PARENT_KEY).map(|parent| key(parent, "")), agent, start })
    }

    /// Whether `origin` has an id that tells its conversation from all others.
    pub(crate) fn has_unique_id(origin: &HistoryOptions) -> bool {
        origin.get("source_id").is_some_and(|id| !is_row_number(id))
    }

    /// The texts from which an import may have made the name of a version of the conversation.
    pub(super) fn name_stems(origin: &HistoryOptions) -> impl Iterator<Item = String> {
        let id = origin.get("source_id").filter(|id| !is_row_number(id)).map(str::to_owned);
        id.into_iter().chain(agent_id(origin).map(|agent| format!("{AGENT_FILE}{agent}")))
    }

    /// What it has in common with every history to which its source gives the same id.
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

    /// The bar on its id, if the id alone tells it from other conversations.
    pub(crate) fn id_bar(&self) -> Option<Bar> {
        self.id.as_ref().filter(|id| !id.is_row_number).map(|id| Bar::on_source_id(id.key))
    }

    /// That bar, and the one on a subagent's own id.
    pub(crate) fn id_bars(&self) -> impl Iterator<Item = Bar> {
        self.id_bar().into_iter().chain(self.agent.map(Bar::on_source_id))
    }

    /// The bar on the id of the conversation that started it, which keeps it out too.
    pub(crate) fn parent_bar(&self) -> Option<Bar> {
        self.parent.map(Bar::on_source_id)
    }

    /// The most telling comes first.
    pub(super) fn circumstances(&self) -> impl Iterator<Item = Circumstance> {
        let has_id = self.id.is_some();
        let id = self.id.as_ref().map(|id| Circumstance::Id(id.bare));
        let start = self.start.map(|time| Circumstance::StartedAt { time, has_id });
        let dating = if start.is_some() { Circumstance::Dated { has_id } } else { Circumstance::Undated { has_id } };
        [id, start, Some(dating)].into_iter().flatten()
    }

    /// If a history holds a beginning of this one, and has one of these circumstances, this one continues it.
    ///
    /// Two start times must be equal. Two different ids are one conversation only if the longer began at the same time,
    /// as when a session is forked or resumed under a new id. A subagent may begin with a copy of its parent's
    /// messages, and is a conversation of its own all the same.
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

    /// Any of these bars keeps this history out on account of `beginning`.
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
fn agent_id(origin: &HistoryOptions) -> Option<&str> {
    let id = origin.get("source_id").filter(|_| origin.get("source") == Some(CLAUDE_CODE))?;
    let agent = id.strip_prefix(origin.get(PARENT_KEY)?)?.strip_prefix('/')?;
    Some(agent.strip_prefix(AGENT_FILE).unwrap_or(agent))
}
