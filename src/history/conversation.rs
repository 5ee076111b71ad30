//! What makes histories versions of one conversation, whatever their names.
//!
//! Two histories are versions if their source gives them one id, or if one *continues* the other: it begins with all of
//! the other's messages. Different people can say the same, so continuing also takes a [`Circumstance`] in common.

use super::bar::Bar;
use super::{History, Turn};
use crate::digest::Digest;
use crate::time::Timestamp;

/// An id of at most this many digits numbers a row of its file, so another file has the same id for another chat.
const ROW_NUMBER_DIGITS: usize = 9;
/// A greeting has fewer bytes than this from the user, in at most [`GREETING_MESSAGES`] after the system prompt.
const GREETING_BYTES: usize = 8;
const GREETING_MESSAGES: usize = 3;
/// A message of this many bytes counts as too long to guess.
const LONG_MESSAGE_BYTES: usize = 64;

/// A history, reduced to what tells its conversation from others.
pub(crate) struct Conversation {
    id: Option<SourceId>,
    /// The time of the first message, unless a default stands in for it.
    start: Option<Timestamp>,
    /// The conversation as it stood after each message.
    stages: Vec<Stage>,
    user_messages: usize,
}

struct SourceId {
    /// The hash of the id alone.
    bare: Digest,
    /// The hash of the id and the source. For a row number, the user's first message is in it too.
    key: Digest,
    is_row_number: bool,
}

#[derive(Clone, Copy)]
struct Stage {
    /// The hash of every role and content so far. Times are left out, since an import may supply them.
    messages: Digest,
    is_greeting: bool,
    /// Whether its last message is an answer, or long.
    is_hard_to_guess: bool,
}

/// Messages, with one circumstance in which they were said.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Mark {
    pub(super) messages: Digest,
    pub(super) circumstance: Circumstance,
}

impl Mark {
    pub(crate) fn messages(&self) -> Digest {
        self.messages
    }
}

/// Something known of a conversation apart from its messages.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Circumstance {
    Id(Digest),
    StartedAt { time: Timestamp, has_id: bool },
    Dated { has_id: bool },
    Undated { has_id: bool },
}

/// Some or all of the first messages of a conversation: what an earlier version of it would hold.
#[derive(Clone, Copy)]
pub(crate) struct Beginning {
    pub(crate) messages: Digest,
    pub(super) length: usize,
    pub(super) is_whole: bool,
}

/// Which later histories a bar on some messages keeps out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Those with just these messages.
    Exact,
    /// Those that begin with them.
    Onward,
}

impl Conversation {
    pub(crate) fn new(history: &History, turns: &[Turn]) -> Self {
        let is_instruction = |turn: &Turn| has_role(turn, &["system", "developer"]);
        let is_answer = |turn: &Turn| has_role(turn, &["assistant"]);
        let (mut stages, mut messages) = (Vec::with_capacity(turns.len()), Digest::of("romdb messages"));
        let (mut spoken, mut user_bytes, mut user_messages, mut first_from_user) = (0, 0, 0, None);
        for turn in turns {
            messages = hash_texts(&[messages.as_bytes(), turn.role().as_bytes(), turn.content().as_bytes()]);
            spoken += usize::from(!is_instruction(turn));
            if !is_instruction(turn) && !is_answer(turn) {
                (user_bytes, user_messages) = (user_bytes + turn.content().len(), user_messages + 1);
                first_from_user.get_or_insert(turn.content());
            }
            let is_greeting = user_bytes < GREETING_BYTES && spoken <= GREETING_MESSAGES;
            let is_hard_to_guess = is_answer(turn) || turn.content().len() >= LONG_MESSAGE_BYTES;
            stages.push(Stage { messages, is_greeting, is_hard_to_guess });
        }
        let source = history.field("source");
        let id = history.field("source_id").map(|id| {
            let is_row_number = id.len() <= ROW_NUMBER_DIGITS && id.bytes().all(|byte| byte.is_ascii_digit());
            let opening = first_from_user.filter(|_| is_row_number).unwrap_or_default();
            let key = hash_texts(&[source.unwrap_or_default().as_bytes(), id.as_bytes(), opening.as_bytes()]);
            SourceId { bare: Digest::of(id), key, is_row_number }
        });
        // An import writes `started_at` only if the export has a time.
        let is_dated = source.is_none() || history.field("started_at").is_some();
        let start = turns.first().map(Turn::timestamp).filter(|&time| is_dated && time != Timestamp::UNIX_EPOCH);
        Self { id, start, stages, user_messages }
    }

    /// What it has in common with every history to which its source gives the same id.
    pub(crate) fn source_key(&self) -> Option<Digest> {
        self.id.as_ref().map(|id| id.key)
    }

    /// The bar on its id, if the id alone tells it from other conversations.
    pub(crate) fn id_bar(&self) -> Option<Bar> {
        self.id.as_ref().filter(|id| !id.is_row_number).map(|id| Bar::on_source_id(id.key))
    }

    /// How many messages it has.
    pub(crate) fn length(&self) -> usize {
        self.stages.len()
    }

    /// Whether it is one question with no time, with which anyone's chat could begin.
    pub(crate) fn could_open_any_chat(&self) -> bool {
        self.start.is_none() && self.user_messages <= 1
    }

    /// Whether the two differ in a message that both have.
    pub(crate) fn parts_from(&self, other: &Self) -> bool {
        let last_shared = self.length().min(other.length()).checked_sub(1);
        last_shared.is_some_and(|at| self.stages[at].messages != other.stages[at].messages)
    }

    /// The marks by which a history that continues this one finds it.
    pub(crate) fn marks(&self) -> impl Iterator<Item = Mark> {
        let whole = self.stages.last().into_iter();
        whole.flat_map(|stage| self.circumstances().map(|circumstance| Mark { messages: stage.messages, circumstance }))
    }

    /// The most telling comes first.
    fn circumstances(&self) -> impl Iterator<Item = Circumstance> {
        let has_id = self.id.is_some();
        let id = self.id.as_ref().map(|id| Circumstance::Id(id.bare));
        let start = self.start.map(|time| Circumstance::StartedAt { time, has_id });
        let dating = if start.is_some() { Circumstance::Dated { has_id } } else { Circumstance::Undated { has_id } };
        [id, start, Some(dating)].into_iter().flatten()
    }

    /// What the histories that this one continues would hold, shortest first. Nothing continues a mere greeting.
    pub(crate) fn beginnings(&self) -> impl Iterator<Item = Beginning> {
        self.stages.iter().zip(1..).filter_map(|(stage, length)| {
            let is_whole = length == self.length();
            (is_whole || !stage.is_greeting).then_some(Beginning { messages: stage.messages, length, is_whole })
        })
    }

    /// If a history has one of these marks, it holds `beginning` and this one continues it.
    ///
    /// Two start times must be equal. Two different ids are one conversation only if the longer began at the same time,
    /// as when a session is forked or resumed under a new id.
    pub(crate) fn marks_sought(&self, beginning: Beginning) -> impl Iterator<Item = Mark> {
        let same_id = self.id.as_ref().map(|id| Circumstance::Id(id.bare));
        let by_time = [false, true].map(|has_id| {
            let both_have_ids = has_id && self.id.is_some();
            let dated = match self.start {
                Some(time) => {
                    (!both_have_ids || !beginning.is_whole).then_some(Circumstance::StartedAt { time, has_id })
                }
                None => (!both_have_ids).then_some(Circumstance::Dated { has_id }),
            };
            [dated, (!both_have_ids).then_some(Circumstance::Undated { has_id })]
        });
        let circumstances = by_time.into_iter().flatten().chain([same_id]).flatten();
        circumstances.map(move |circumstance| Mark { messages: beginning.messages, circumstance })
    }

    /// The bars on its messages, the whole of them first.
    ///
    /// With no id to go by, earlier versions are barred too, unless they end in a short question. A bar confirms a
    /// guess at its messages, and a bar after each one would let a user's few words be guessed on their own.
    pub(crate) fn message_bars(&self, reach: Reach) -> impl Iterator<Item = Bar> {
        let earlier = self.stages.split_last().filter(|_| self.id_bar().is_none()).map_or(&[][..], |(_, rest)| rest);
        let earlier = earlier.iter().filter(|stage| stage.is_hard_to_guess && !stage.is_greeting).filter_map(|stage| {
            let mark = Mark { messages: stage.messages, circumstance: self.circumstances().next()? };
            Some(Bar::on_messages(mark, Reach::Exact))
        });
        self.marks().map(move |mark| Bar::on_messages(mark, reach)).chain(earlier)
    }

    /// Any of these bars keeps this history out on account of `beginning`.
    pub(crate) fn bars_sought(&self, beginning: Beginning) -> impl Iterator<Item = Bar> {
        self.marks_sought(beginning).flat_map(move |mark| {
            let reaches = [Reach::Onward].into_iter().chain(beginning.is_whole.then_some(Reach::Exact));
            reaches.map(move |reach| Bar::on_messages(mark, reach))
        })
    }
}

fn has_role(turn: &Turn, roles: &[&str]) -> bool {
    roles.iter().any(|role| turn.role().eq_ignore_ascii_case(role))
}

/// Hashes three texts, each after its length, so that no other three give the same bytes.
pub(super) fn hash_texts(texts: &[&[u8]; 3]) -> Digest {
    let lengths = texts.map(|text| (text.len() as u64).to_be_bytes());
    Digest::of_parts(&[&lengths[0], texts[0], &lengths[1], texts[1], &lengths[2], texts[2]])
}
