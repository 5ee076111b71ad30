//! Hashing a conversation as it stood after each message.
//!
//! A *prefix* is a conversation's messages up to some point. A *greeting* is a prefix so short that anyone's chat could
//! start with it. A *beginning* is a prefix that could be an earlier version of the conversation: any prefix that is
//! not a greeting, and the whole conversation.

use super::{EachTurn, TurnText};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::time::Timestamp;

/// The key of the front matter that holds [`plain_messages`].
pub(crate) const PLAIN_KEY: &str = "plain_messages";
/// How many beginnings that key lists at most.
const PLAIN_BEGINNINGS: usize = 32;

/// A greeting has fewer than this many bytes from the user, and at most [`GREETING_MESSAGES`] messages apart from
/// system and developer instructions.
const GREETING_BYTES: usize = 8;
const GREETING_MESSAGES: usize = 3;
/// A message of this many bytes counts as too long to guess.
const LONG_MESSAGE_BYTES: usize = 64;

/// A conversation up to one of its messages.
#[derive(Clone, Copy)]
pub(super) struct Prefix {
    /// The hash of every role and content so far. Times are left out, since an import may make up a missing time.
    pub(super) messages: Digest,
    pub(super) is_greeting: bool,
    /// Whether the last message is the assistant's, or is long.
    pub(super) is_hard_to_guess: bool,
}

/// Takes a conversation's turns in order, and gives the prefix that ends in each.
pub(super) struct PrefixHasher {
    messages: Digest,
    /// How many of the messages are not instructions.
    spoken: usize,
    user_bytes: usize,
}

impl PrefixHasher {
    pub(super) fn new() -> Self {
        Self { messages: Digest::of("romdb messages"), spoken: 0, user_bytes: 0 }
    }

    pub(super) fn after(&mut self, turn: TurnText<'_>) -> Prefix {
        self.messages = hash_texts(&[self.messages.as_bytes(), turn.role.as_bytes(), turn.content.as_bytes()]);
        self.spoken += usize::from(!is_instruction(turn));
        self.user_bytes += if is_from_user(turn) { turn.content.len() } else { 0 };
        Prefix {
            messages: self.messages,
            is_greeting: self.user_bytes < GREETING_BYTES && self.spoken <= GREETING_MESSAGES,
            is_hard_to_guess: is_answer(turn) || turn.content.len() >= LONG_MESSAGE_BYTES,
        }
    }
}

impl Prefix {
    /// This prefix of `length` messages as a beginning. A greeting is a beginning only if it is the whole conversation.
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
    let (mut hasher, mut length, mut last) = (PrefixHasher::new(), 0, None);
    let mut give = |prefix: Option<(Prefix, Timestamp)>, length, is_whole| {
        if let Some((prefix, time)) = prefix
            && let Some(beginning) = prefix.beginning(length, is_whole)
        {
            visit(beginning, time);
        }
    };
    // Each prefix is visited one turn late, when it is known whether it is the whole conversation.
    turns(&mut |turn| {
        give(last.replace((hasher.after(turn), turn.timestamp)), length, false);
        length += 1;
    })?;
    give(last, length, true);
    Ok(())
}

/// The first eight bytes of a prefix's hash. They are enough to tell it from all other prefixes in one archive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ShortHash(u64);

impl ShortHash {
    pub(crate) fn of(messages: Digest) -> Self {
        Self(u64::from_be_bytes(std::array::from_fn(|at| messages.as_bytes()[at])))
    }

    /// Reads what [`plain_messages`] gives.
    pub(super) fn list(text: &str) -> Vec<Self> {
        text.split(' ')
            .filter_map(|digits| u64::from_str_radix(digits, 16).ok())
            .take(PLAIN_BEGINNINGS)
            .map(Self)
            .collect()
    }
}

/// The text for [`PLAIN_KEY`], which links a history of the turns `full` to histories of its plain form.
///
/// The *plain form* is the same conversation with only its messages' own text, as romdb 0.1 imported it. The text lists
/// the short hashes of that form's last beginnings, without those that are also beginnings of `full`. It is `None` if
/// that leaves none.
pub(crate) fn plain_messages(full: EachTurn<'_>, plain: EachTurn<'_>) -> Result<Option<String>> {
    let mut last = std::collections::VecDeque::with_capacity(PLAIN_BEGINNINGS + 1);
    each_beginning(plain, &mut |beginning, _| {
        last.push_back(beginning);
        if last.len() > PLAIN_BEGINNINGS {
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
