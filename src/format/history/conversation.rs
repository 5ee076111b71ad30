//! What makes histories versions of one conversation, whatever their names.
//!
//! Two histories are versions if their source gives them one id, or if one *continues* the other: it begins with all of
//! the other's messages. Different people can say the same, so continuing also takes a [`Circumstance`] in common.

use super::bar::Bar;
use super::stages::{PLAIN_KEY, ShortHash, Stage, Stages, is_from_user};
use super::{History, Identity};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::time::Timestamp;

/// A history, reduced to what tells its conversation from others.
pub(crate) struct Conversation {
    pub(crate) identity: Identity,
    /// The conversation as it stood after each message.
    stages: Vec<Stage>,
    /// The last beginnings of its [plain form](super::plain_messages).
    plain: Vec<ShortHash>,
    user_messages: usize,
}

/// Messages, with one circumstance in which they were said.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Mark<Hash = ShortHash> {
    pub(crate) messages: Hash,
    pub(super) circumstance: Circumstance,
}

/// Something known of a conversation apart from its messages.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Circumstance {
    Id(Digest),
    StartedAt { time: Timestamp, has_id: bool },
    Dated { has_id: bool },
    Undated { has_id: bool },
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
    pub(crate) fn new(history: &History) -> Result<Self> {
        let identity = Identity::new(history.id(), &history.origin(), &|visit| history.each_turn(visit))?;
        let (mut maker, mut stages, mut user_messages) = (Stages::new(), Vec::new(), 0);
        history.each_turn(&mut |turn| {
            stages.push(maker.after(turn));
            user_messages += usize::from(is_from_user(turn));
        })?;
        stages.shrink_to_fit();
        let plain = history.field(PLAIN_KEY).map(ShortHash::list).unwrap_or_default();
        Ok(Self { identity, stages, plain, user_messages })
    }

    /// How many messages it has.
    pub(crate) fn length(&self) -> usize {
        self.stages.len()
    }

    /// Whether it is one question with no time, with which anyone's chat could begin.
    pub(crate) fn could_open_any_chat(&self) -> bool {
        self.identity.start().is_none() && self.user_messages <= 1
    }

    /// Whether the two differ in a message that both have.
    pub(crate) fn parts_from(&self, other: &Self) -> bool {
        let last_shared = self.length().min(other.length()).checked_sub(1);
        last_shared.is_some_and(|at| self.stages[at].messages != other.stages[at].messages)
    }

    /// The marks by which a history that continues this one finds it.
    pub(crate) fn marks(&self) -> impl Iterator<Item = Mark> {
        self.full_marks()
            .map(|Mark { messages, circumstance }| Mark { messages: ShortHash::of(messages), circumstance })
    }

    fn full_marks(&self) -> impl Iterator<Item = Mark<Digest>> {
        self.stages.last().into_iter().flat_map(|stage| {
            self.identity.circumstances().map(|circumstance| Mark { messages: stage.messages, circumstance })
        })
    }

    /// This one continues any history that has one of these marks. Only messages that are `known` give marks, and the
    /// longest come last.
    pub(crate) fn marks_sought(&self, known: impl Fn(ShortHash) -> bool) -> impl Iterator<Item = Mark> {
        let plain = self.plain.iter().zip(1..).map(|(&messages, place)| (messages, place == self.plain.len()));
        let own =
            self.stages.iter().zip(1..).filter_map(|(stage, length)| stage.beginning(length, length == self.length()));
        let own = own.map(|beginning| (ShortHash::of(beginning.messages), beginning.is_whole));
        plain.chain(own).filter(move |&(messages, _)| known(messages)).flat_map(|(messages, is_whole)| {
            self.identity.circumstances_sought(is_whole).map(move |circumstance| Mark { messages, circumstance })
        })
    }

    /// The bars on its messages, the whole of them first.
    ///
    /// With no id to go by, earlier versions are barred too, unless they end in a short question. A bar confirms a
    /// guess at its messages, and a bar after each one would let a user's few words be guessed on their own.
    pub(crate) fn message_bars(&self, reach: Reach) -> impl Iterator<Item = Bar> {
        let earlier = self.stages.split_last().filter(|_| self.identity.id_bar().is_none());
        let earlier = earlier.map_or(&[][..], |(_, rest)| rest);
        let earlier = earlier.iter().filter(|stage| stage.is_hard_to_guess && !stage.is_greeting).filter_map(|stage| {
            let mark = Mark { messages: stage.messages, circumstance: self.identity.circumstances().next()? };
            Some(Bar::on_messages(mark, Reach::Exact))
        });
        self.full_marks().map(move |mark| Bar::on_messages(mark, reach)).chain(earlier)
    }
}
