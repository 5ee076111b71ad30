//! Remembering where the ROMs are that have been read, so that reading one again needs no look-up.
//!
//! A name is written once and content never moves within a file, so only an erasure makes an answer untrue.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::content::Object;
use super::view::View;
use crate::base::error::Result;
use crate::base::id::RomRef;
use crate::base::random;
use crate::base::sync::Mutex;

/// About how much memory one answer takes, with the room that a hash table keeps free.
const ANSWER_BYTES: usize = 200;

#[derive(Clone, Copy)]
struct Answer {
    object: Object,
    /// Where the log ended in the view that found it. An older view may lack the ROM.
    since: u64,
}

/// What a view and those after it have found, up to the next erasure. The default remembers nothing.
#[derive(Clone, Default)]
pub(super) struct Places {
    /// By a fingerprint of the id or the digest, so that all answers have one size.
    answers: Arc<Mutex<HashMap<u128, Answer>>>,
    /// Has a random key, so that nobody can choose two names with one fingerprint.
    fingerprints: SipHasher13,
    capacity: usize,
}

impl Places {
    pub(super) fn new(bytes: usize) -> Result<Self> {
        let fingerprints = SipHasher13::new_with_key(&random::bytes()?);
        Ok(Self { answers: Arc::default(), fingerprints, capacity: bytes / ANSWER_BYTES })
    }

    /// Begins anew. Older views keep their answers, and can add none here.
    pub(super) fn forget(&mut self) {
        self.answers = Arc::default();
    }
}

impl View {
    /// The content of `rom`, as `find` gives it or has given it before.
    pub(crate) fn remembered(&self, rom: &RomRef, find: impl FnOnce() -> Result<Object>) -> Result<Object> {
        let (Places { answers, capacity, .. }, mut hasher) = (&self.places, self.places.fingerprints);
        rom.hash(&mut hasher);
        let question = hasher.finish128().as_u128();
        if let Some(answer) = answers.lock().get(&question).filter(|answer| answer.since <= self.end) {
            return Ok(answer.object);
        }
        let (object, mut answers) = (find()?, answers.lock());
        if answers.len() >= *capacity {
            answers.clear();
        }
        if *capacity > 0 {
            answers.insert(question, Answer { object, since: self.end });
        }
        Ok(object)
    }
}
