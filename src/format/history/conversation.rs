//! What makes histories versions of one conversation, whatever their names.
//!
//! Two histories are versions if their source gives them the same id, or if one *continues* the other, by beginning
//! with all of the other's messages. Different people can say the same things, so to continue a history also needs a
//! [`Circumstance`] in common with it, such as the start time.

use super::bar::Bar;
use super::prefixes::{PLAIN_KEY, Prefix, PrefixHasher, ShortHash, is_from_user};
use super::{History, Identity};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::time::Timestamp;

/// A history, reduced to what tells its conversation from others.
pub(crate) struct Conversation {
    pub(crate) identity: Identity,
    /// The conversation as it stood after each message.
    prefixes: Vec<Prefix>,
    /// The last beginnings of the conversation's [plain form](super::plain_messages).
    plain: Vec<ShortHash>,
    user_messages: usize,
}

/// A key by which versions find each other: the hash of some messages, and one circumstance in which they were said.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Mark<Hash = ShortHash> {
    pub(crate) messages: Hash,
    pub(super) circumstance: Circumstance,
}

/// A fact about a conversation other than its messages. `has_id` is whether its source gave it an id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Circumstance {
    /// Its source gave it the id with this hash.
    Id(Digest),
    /// Its first message has this time.
    StartedAt { time: Timestamp, has_id: bool },
    /// Its start time is known, whatever that time is.
    Dated { has_id: bool },
    /// Its start time is not known.
    Undated { has_id: bool },
}

/// Which later histories a bar on some messages keeps out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Histories with exactly these messages.
    Exact,
    /// Histories that begin with these messages.
    Onward,
}

impl Conversation {
    pub(crate) fn new(history: &History) -> Result<Self> {
        let identity = Identity::new(history.id(), &history.identity_fields(), &|visit| history.each_turn(visit))?;
        let (mut hasher, mut prefixes, mut user_messages) = (PrefixHasher::new(), Vec::new(), 0);
        history.each_turn(&mut |turn| {
            prefixes.push(hasher.after(turn));
            user_messages += usize::from(is_from_user(turn));
        })?;
        prefixes.shrink_to_fit();
        let plain = history.field(PLAIN_KEY).map(ShortHash::list).unwrap_or_default();
        Ok(Self { identity, prefixes, plain, user_messages })
    }

    /// How many messages it has.
    pub(crate) fn length(&self) -> usize {
        self.prefixes.len()
    }

    /// Whether the conversation has no start time and at most one message from the user. Anyone's chat could begin so.
    pub(crate) fn could_open_any_chat(&self) -> bool {
        self.identity.start().is_none() && self.user_messages <= 1
    }

    /// Whether the two differ in a message that both have.
    pub(crate) fn parts_from(&self, other: &Self) -> bool {
        let last_shared = self.length().min(other.length()).checked_sub(1);
        last_shared.is_some_and(|at| self.prefixes[at].messages != other.prefixes[at].messages)
    }

    /// The marks by which a history that continues this one finds it.
    pub(crate) fn marks(&self) -> impl Iterator<Item = Mark> {
        self.full_marks()
            .map(|Mark { messages, circumstance }| Mark { messages: ShortHash::of(messages), circumstance })
    }

    fn full_marks(&self) -> impl Iterator<Item = Mark<Digest>> {
        self.prefixes.last().into_iter().flat_map(|prefix| {
            self.identity.circumstances().map(|circumstance| Mark { messages: prefix.messages, circumstance })
        })
    }

    /// The marks to look up: this conversation continues any history that has one of them. Beginnings whose hash is not
    /// `known` are skipped. The marks of the longest beginnings come last.
    pub(crate) fn marks_sought(&self, known: impl Fn(ShortHash) -> bool) -> impl Iterator<Item = Mark> {
        let plain = self.plain.iter().zip(1..).map(|(&messages, place)| (messages, place == self.plain.len()));
        let own = self
            .prefixes
            .iter()
            .zip(1..)
            .filter_map(|(prefix, length)| prefix.beginning(length, length == self.length()));
        let own = own.map(|beginning| (ShortHash::of(beginning.messages), beginning.is_whole));
        plain.chain(own).filter(move |&(messages, _)| known(messages)).flat_map(|(messages, is_whole)| {
            self.identity.circumstances_sought(is_whole).map(move |circumstance| Mark { messages, circumstance })
        })
    }

    /// The bars that keep these messages from being saved again. The bars on the whole conversation come first.
    ///
    /// If the conversation has no id that can be barred, its earlier versions are barred too. Greetings, and versions
    /// that end in a short question, are left out. The reason is that a bar confirms a guess at its messages, so a bar
    /// after every message would let someone guess a user's few words one message at a time.
    pub(crate) fn message_bars(&self, reach: Reach) -> impl Iterator<Item = Bar> {
        let earlier = match self.prefixes.split_last() {
            Some((_, earlier)) if self.identity.id_bar().is_none() => earlier,
            _ => &[],
        };
        let earlier =
            earlier.iter().filter(|prefix| prefix.is_hard_to_guess && !prefix.is_greeting).filter_map(|prefix| {
                let mark = Mark { messages: prefix.messages, circumstance: self.identity.circumstances().next()? };
                Some(Bar::on_messages(mark, Reach::Exact))
            });
        self.full_marks().map(move |mark| Bar::on_messages(mark, reach)).chain(earlier)
    }
}
