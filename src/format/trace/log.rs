//! A replay log held compactly, and its hash.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::facts::{Chain, Entry, Facts, LogEntry, NodeText, RomKeys};
use crate::base::digest::Digest;
use crate::base::time::Timestamp;

/// The length and hash of a replay log. It displays as AIKernel's `replay:sha256:HEX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogHash {
    count: u64,
    hash: Digest,
}

impl LogHash {
    /// The number of entries.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The hash.
    pub fn digest(&self) -> Digest {
        self.hash
    }
}

impl fmt::Display for LogHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "replay:{}", self.hash)
    }
}

/// The entries of one plan's execution.
///
/// The hashed text begins with the number of entries, so the hash cannot be updated as entries arrive. Appending
/// therefore hashes nothing, and step ids are computed in the same pass as the log hash.
#[derive(Default)]
pub(crate) struct Log {
    entries: Vec<Entry>,
    /// The position and error code of each failed entry.
    failures: Vec<(usize, Arc<str>)>,
    /// The position and clock reading of each transition of a `LoopUntil`.
    readings: Vec<(usize, Timestamp)>,
    /// The reason of each resumption, and the hash of the log just before it.
    resumes: Vec<(Arc<str>, LogHash)>,
    /// Each distinct set of ROM keys, numbered from 1.
    keys: Vec<Arc<RomKeys>>,
    key_numbers: HashMap<Arc<RomKeys>, NonZeroU32>,
    /// The hash that was last computed or assumed. It is valid while the log has that many entries.
    known: Option<LogHash>,
}

impl Log {
    pub(crate) fn len(&self) -> u64 {
        self.entries.len() as u64
    }

    /// Appends an entry. A failed entry has an error `code`. A timed transition, and no other entry, has a clock
    /// `reading`.
    pub(crate) fn push(&mut self, entry: Entry, reading: Option<Timestamp>, code: Option<&Arc<str>>) {
        debug_assert_eq!(reading.is_some(), matches!(entry, Entry::Transition { timed: true, .. }));
        if let Some(code) = code {
            self.failures.push((self.entries.len(), code.clone()));
        }
        if let Some(reading) = reading {
            self.readings.push((self.entries.len(), reading));
        }
        self.entries.push(entry);
    }

    /// The entry for a call whose result holds `keys`.
    pub(crate) fn call(&mut self, node_text: u32, keys: RomKeys) -> Entry {
        if keys.iter().all(Option::is_none) {
            return Entry::Call { node_text, keys: None };
        }
        let number = self.key_numbers.get(&keys).copied().unwrap_or_else(|| {
            let (keys, number) = (Arc::new(keys), NonZeroU32::MIN.saturating_add(self.keys.len() as u32));
            self.keys.push(keys.clone());
            self.key_numbers.insert(keys, number);
            number
        });
        Entry::Call { node_text, keys: Some(number) }
    }

    fn rom_keys(&self, number: NonZeroU32) -> &RomKeys {
        &self.keys[number.get() as usize - 1]
    }

    /// How many bytes of the plan's text, and of a call's result, are hashed for `entry`.
    pub(crate) fn text_bytes(&self, entry: Entry, node_texts: &[NodeText]) -> u64 {
        match entry {
            Entry::Step { node_text } | Entry::Suspend { node_text } => node_texts[node_text as usize].bytes,
            Entry::Call { node_text, keys } => {
                let of_result =
                    keys.map_or(0, |number| self.rom_keys(number).iter().flatten().map(|text| text.len() as u64).sum());
                node_texts[node_text as usize].bytes + of_result
            }
            Entry::Transition { .. } | Entry::BadInput | Entry::Resume { .. } => 0,
        }
    }

    /// The entry for resuming after a suspension. It records the hash of the log so far.
    pub(crate) fn resume(&mut self, reason: &Arc<str>, node_texts: &[NodeText]) -> Entry {
        let reason = if reason.trim().is_empty() { "Pipeline resumed.".into() } else { reason.clone() };
        let previous = self.hash(node_texts);
        self.resumes.push((reason, previous));
        Entry::Resume { index: self.resumes.len() as u32 - 1 }
    }

    /// Trusts `hash`, from a signed record, as the hash of the log at that length. This saves hashing every entry
    /// again.
    pub(crate) fn assume(&mut self, hash: LogHash) {
        self.known = Some(hash);
    }

    pub(crate) fn hash(&mut self, node_texts: &[NodeText]) -> LogHash {
        let count = self.len();
        if let Some(known) = self.known.filter(|known| known.count == count) {
            return known;
        }
        let mut hasher = Sha256::new();
        hasher.update(b"aikernel.result-step.replay-log.v1\n");
        hasher.update(itoa::Buffer::new().format(count));
        hasher.update(b"\n");
        let mut chain = Chain::default();
        for (facts, code) in self.facts(node_texts, 0) {
            chain.push(facts, code);
            chain.feed(&mut hasher);
        }
        *self.known.insert(LogHash { count, hash: Digest::from_bytes(hasher.finalize().into()) })
    }

    /// The entries in their public form, one at a time. To continue an earlier listing, `after` gives how many entries
    /// to skip, and the digest in the step id of the last one skipped. Skipped entries are not hashed.
    pub(crate) fn entries<'a>(
        &'a self,
        node_texts: &'a [NodeText],
        after: Option<(usize, Digest)>,
    ) -> impl Iterator<Item = LogEntry> + 'a {
        let (seen, mut chain) = after.map_or_else(Default::default, |(seen, step)| (seen, Chain::after(step)));
        self.facts(node_texts, seen).map(move |(facts, code)| {
            chain.push(facts, code);
            chain.describe(facts, code)
        })
    }

    /// What each entry from the position `first` on says, and its error code.
    fn facts<'a>(
        &'a self,
        node_texts: &'a [NodeText],
        first: usize,
    ) -> impl Iterator<Item = (Facts<'a>, Option<&'a str>)> {
        let mut failures = self.failures[self.failures.partition_point(|(at, _)| *at < first)..].iter().peekable();
        let readings = &self.readings[self.readings.partition_point(|(at, _)| *at < first)..];
        let mut readings = readings.iter().map(|(_, reading)| *reading);
        self.entries.iter().enumerate().skip(first).map(move |(position, entry)| {
            let facts = match *entry {
                Entry::Step { node_text } => Facts::Step(&node_texts[node_text as usize]),
                Entry::Call { node_text, keys } => {
                    Facts::Call(&node_texts[node_text as usize], keys.map(|number| self.rom_keys(number)))
                }
                Entry::Transition { iteration, decision, timed } => {
                    Facts::Transition(iteration, decision, if timed { readings.next() } else { None })
                }
                Entry::Suspend { node_text } => Facts::Suspend(&node_texts[node_text as usize]),
                Entry::BadInput => Facts::BadInput,
                Entry::Resume { index } => {
                    let (reason, previous) = &self.resumes[index as usize];
                    Facts::Resume(reason, *previous)
                }
            };
            (facts, failures.next_if(|(at, _)| *at == position).map(|(_, code)| &**code))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_takes_twelve_bytes() {
        assert_eq!(size_of::<Entry>(), 12);
    }

    #[test]
    fn repeated_rom_keys_are_held_once() {
        let mut log = Log::default();
        for name in ["a", "b", "a", "b"] {
            log.call(0, [Some(name.into()), None, None, None, None, None, None]);
        }
        assert_eq!(log.keys.len(), 2);
    }
}
