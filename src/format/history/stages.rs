//! Hashing a conversation as it stood after each message.

use super::{EachTurn, TurnText};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::time::Timestamp;

/// The key of the front matter that holds [`plain_messages`].
pub(crate) const PLAIN_KEY: &str = "plain_messages";
/// How many stages that key lists.
const PLAIN_STAGES: usize = 32;

/// A greeting has fewer bytes than this from the user, in at most [`GREETING_MESSAGES`] after the system prompt.
const GREETING_BYTES: usize = 8;
const GREETING_MESSAGES: usize = 3;
/// A message of this many bytes counts as too long to guess.
const LONG_MESSAGE_BYTES: usize = 64;

/// A conversation up to one of its messages.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    /// The hash of every role and content so far. Times are left out, since an import may supply them.
    pub(super) messages: Digest,
    pub(super) is_greeting: bool,
    /// Whether its last message is an answer, or long.
    pub(super) is_hard_to_guess: bool,
}

/// Makes the stage after each turn that it is given.
pub(super) struct Stages {
    messages: Digest,
    spoken: usize,
    user_bytes: usize,
}

impl Stages {
    pub(super) fn new() -> Self {
        Self { messages: Digest::of("romdb messages"), spoken: 0, user_bytes: 0 }
    }

    pub(super) fn after(&mut self, turn: TurnText<'_>) -> Stage {
        self.messages = hash_texts(&[self.messages.as_bytes(), turn.role.as_bytes(), turn.content.as_bytes()]);
        self.spoken += usize::from(!is_instruction(turn));
        self.user_bytes += if is_from_user(turn) { turn.content.len() } else { 0 };
        Stage {
            messages: self.messages,
            is_greeting: self.user_bytes < GREETING_BYTES && self.spoken <= GREETING_MESSAGES,
            is_hard_to_guess: is_answer(turn) || turn.content.len() >= LONG_MESSAGE_BYTES,
        }
    }
}

impl Stage {
    /// Nothing continues a mere greeting, so one is a beginning only if it is the whole conversation.
    pub(super) fn beginning(self, length: usize, is_whole: bool) -> Option<Beginning> {
        (is_whole || !self.is_greeting).then_some(Beginning { messages: self.messages, length, is_whole })
    }
}

/// Some or all of the first messages of a conversation: what an earlier version of it would hold.
#[derive(Clone, Copy)]
pub(crate) struct Beginning {
    pub(crate) messages: Digest,
    pub(super) length: usize,
    pub(super) is_whole: bool,
}

/// Visits each beginning, shortest first, with the time of its last turn.
pub(crate) fn each_beginning(turns: EachTurn<'_>, visit: &mut dyn FnMut(Beginning, Timestamp)) -> Result<()> {
    let (mut stages, mut length, mut last) = (Stages::new(), 0, None);
    let mut give = |stage: Option<(Stage, Timestamp)>, length, is_whole| {
        if let Some((stage, time)) = stage
            && let Some(beginning) = stage.beginning(length, is_whole)
        {
            visit(beginning, time);
        }
    };
    turns(&mut |turn| {
        give(last.replace((stages.after(turn), turn.timestamp)), length, false);
        length += 1;
    })?;
    give(last, length, true);
    Ok(())
}

/// The start of the hash of some messages, which is enough to tell them from all others in one archive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ShortHash(u64);

impl ShortHash {
    pub(crate) fn of(messages: Digest) -> Self {
        Self(u64::from_be_bytes(std::array::from_fn(|at| messages.as_bytes()[at])))
    }

    /// Reads what [`plain_messages`] gives.
    pub(super) fn list(text: &str) -> Vec<Self> {
        text.split(' ').filter_map(|digits| u64::from_str_radix(digits, 16).ok()).take(PLAIN_STAGES).map(Self).collect()
    }
}

/// What leads from a history of the turns `full` to histories of their *plain form*: the same conversation with only
/// its messages' own text, as the first release imported it. It is the short hashes of that form's last beginnings,
/// but for those that `full` has too. `None` if it has them all.
pub(crate) fn plain_messages(full: EachTurn<'_>, plain: EachTurn<'_>) -> Result<Option<String>> {
    let mut last = std::collections::VecDeque::with_capacity(PLAIN_STAGES + 1);
    each_beginning(plain, &mut |beginning, _| {
        last.push_back(beginning);
        if last.len() > PLAIN_STAGES {
            last.pop_front();
        }
    })?;
    each_beginning(full, &mut |own, _| {
        if last.front().is_some_and(|first| first.messages == own.messages) {
            last.pop_front();
        }
    })?;
    let hashes: Vec<_> = last.iter().map(|beginning| format!("{:016x}", ShortHash::of(beginning.messages).0)).collect();
    Ok((!hashes.is_empty()).then(|| hashes.join(" ")))
}

/// Whether a turn is neither an instruction nor an answer.
pub(super) fn is_from_user(turn: TurnText<'_>) -> bool {
    !is_instruction(turn) && !is_answer(turn)
}

fn is_instruction(turn: TurnText<'_>) -> bool {
    ["system", "developer"].iter().any(|role| turn.role.eq_ignore_ascii_case(role))
}

fn is_answer(turn: TurnText<'_>) -> bool {
    turn.role.eq_ignore_ascii_case("assistant")
}

/// Hashes three texts, each after its length, so that no other three give the same bytes.
pub(super) fn hash_texts(texts: &[&[u8]; 3]) -> Digest {
    let lengths = texts.map(|text| (text.len() as u64).to_be_bytes());
    Digest::of_parts(&[&lengths[0], texts[0], &lengths[1], texts[1], &lengths[2], texts[2]])
}
