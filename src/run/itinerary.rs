//! A short account of a run so far, from which the run's [recaps](Recap) are made.
//!
//! A [leg](Leg) is the stretch of a run up to one gate. A recap lists the legs since an earlier recap. A new recap
//! absorbs each earlier recap that has no more legs than the new one. After N gates a reader therefore needs about log
//! N recaps, and each leg has been stored about log N times.

use std::collections::{BTreeMap, BTreeSet};

use super::recaps::Recaps;
use crate::base::digest::Digest;
use crate::base::key::PublicKey;
use crate::base::time::Timestamp;
use crate::format::leaf::RunLeaf;
use crate::format::record::{Approved, Decision, Event, Failure, Leg, Output, Patch, Recap, Value};
use crate::format::trace::{LogHash, ROM_KEYS};

/// The gates from one recap to the next.
const GATES_PER_RECAP: usize = 8;
/// A recap repeats the short texts of the value. While those texts come to more than this many bytes for each gate
/// since the last recap, the next recap waits for more gates.
const BYTES_PER_GATE: usize = 8 << 10;

/// Everything that a recap at the next gate would need, except the value.
#[derive(Default)]
pub(super) struct Itinerary {
    /// A leg for each gate so far.
    legs: Vec<Leg>,
    /// How many of the legs were taken from recaps, and not from records.
    believed: usize,
    /// The approval with which the open leg began. The open leg is the one that has not reached its gate.
    approval: Option<Approved>,
    /// The events of the open leg so far.
    events: Vec<Event>,
    /// The recaps that together lead from the start to the latest one, oldest first.
    recaps: Vec<Mark>,
    /// The leaf hashes of committed segments, by number.
    leaves: BTreeMap<u64, Digest>,
    /// For each pair of a committing key and a decider's key, the latest segment that the pair signed.
    signed: BTreeMap<(PublicKey, Option<PublicKey>), u64>,
}

/// A recap's segment, and the number of the gate that the recap leads to.
#[derive(Clone, Copy)]
struct Mark {
    segment: u64,
    gate: usize,
}

/// Where a gate's recap stands in the chain of recaps.
pub(super) struct RecapPlace {
    pub(super) segment: u64,
    /// The segment of the recap that this recap continues.
    pub(super) after: Option<u64>,
}

impl Itinerary {
    /// The itinerary at the gate that `recaps` lead to.
    pub(super) fn after(recaps: &Recaps) -> Self {
        let mut itinerary = Self::default();
        for (segment, recap) in recaps.chain() {
            itinerary.legs.extend_from_slice(&recap.legs);
            itinerary.recaps.push(Mark { segment: segment.leaf.seq, gate: itinerary.legs.len() });
        }
        itinerary.leaves.extend(recaps.latest().leaves.iter().copied());
        for segment in recaps.chain().map(|(segment, _)| segment).chain(&recaps.signed) {
            itinerary.note_segment(&segment.leaf, segment.hash, segment.commit.key);
        }
        Self { believed: itinerary.legs.len(), ..itinerary }
    }

    pub(super) fn note_segment(&mut self, leaf: &RunLeaf, hash: Digest, committer: PublicKey) {
        self.leaves.insert(leaf.seq, hash);
        let latest = self.signed.entry((committer, leaf.decider)).or_default();
        *latest = leaf.seq.max(*latest);
    }

    /// Notes a decision. `at` is the time of its commit, and `subject` is the subject for whom its signer acted.
    pub(super) fn note_decision(&mut self, decision: &Decision, at: Timestamp, subject: Option<&str>) {
        let (by, keys) = (subject.map(str::to_owned), rom_keys(&decision.change()));
        self.approval =
            Some(Approved { at, by, key: decision.key(), keys, origin: None, reason: decision.reason().into() });
    }

    /// Notes the time from which timeouts count in the open leg.
    pub(super) fn note_resumption(&mut self, timeouts_from: Timestamp) {
        if let Some(approval) = &mut self.approval {
            approval.origin = Some(timeouts_from);
        }
    }

    pub(super) fn note_reading(&mut self, now: Timestamp) {
        self.events.push(Event::Clock(now));
    }

    pub(super) fn note_result(&mut self, result: Result<&Patch, &Failure>) {
        match (result.map(rom_keys), self.events.last_mut()) {
            (Ok(None), Some(Event::Calls(calls))) => *calls += 1,
            (Ok(None), _) => self.events.push(Event::Calls(1)),
            (Ok(Some(keys)), _) => self.events.push(Event::Keys(keys)),
            // A failure either opens a gate or ends the run. A leg that ends the run is never recapped.
            (Err(_), _) => self.events.push(Event::Suspended {}),
        }
    }

    pub(super) fn note_ask(&mut self) {
        self.events.push(Event::Asked {});
    }

    /// Closes the open leg at a gate, which may have a recap.
    pub(super) fn note_gate(&mut self, inner: Vec<LogHash>, log: LogHash, recap: Option<RecapPlace>) {
        self.legs.push(self.open_leg(inner, log));
        (self.approval, self.events) = (None, Vec::new());
        if let Some(RecapPlace { segment, after }) = recap {
            self.recaps.retain(|mark| Some(mark.segment) <= after);
            self.recaps.push(Mark { segment, gate: self.legs.len() });
        }
    }

    /// The open leg, as it would end at a gate with these logs.
    pub(super) fn open_leg(&self, inner: Vec<LogHash>, log: LogHash) -> Leg {
        let reads_clock = self.events.iter().any(|event| matches!(event, Event::Clock(_)));
        let approval = self.approval.clone().map(|it| Approved { origin: it.origin.filter(|_| reads_clock), ..it });
        Leg { approval, events: self.events.clone(), inner, log }
    }

    /// Whether the gate that ends the open leg should have a recap. `value_bytes` gives how much of the value that
    /// recap would repeat.
    pub(super) fn is_recap_due(&self, value_bytes: impl FnOnce() -> usize) -> bool {
        let gates = self.legs.len() + 1 - self.believed;
        gates >= GATES_PER_RECAP && value_bytes() / BYTES_PER_GATE <= gates
    }

    /// The segment of the recap that the next recap should continue. That is the latest recap which has more legs than
    /// have come after it.
    pub(super) fn next_after(&self) -> Option<u64> {
        let (mut marks, gate) = (&self.recaps[..], self.legs.len() + 1);
        while let [earlier @ .., mark] = marks {
            if mark.gate - earlier.last().map_or(0, |earlier| earlier.gate) > gate - mark.gate {
                return Some(mark.segment);
            }
            marks = earlier;
        }
        None
    }

    /// The recap that continues the recap in segment `after` and ends with `last_leg`. `None` if that segment's recap
    /// is not in the current chain.
    pub(super) fn recap(&self, after: Option<u64>, last_leg: Leg, value: Output, writers: Value) -> Option<Recap> {
        let recapped = match after {
            Some(after) => self.recaps.iter().find(|mark| mark.segment == after)?.gate,
            None => 0,
        };
        let legs = self.legs[recapped..].iter().cloned().chain([last_leg]).collect();
        let signed: BTreeSet<u64> = self.signed.values().copied().collect();
        let mut named = signed.clone();
        named.extend(value.from.iter().map(|(_, segment)| *segment).chain(after).chain([0]));
        // The gate's own segment may be named for a long text. That segment has no leaf yet, so it is left out.
        let leaves = named.into_iter().filter_map(|segment| Some((segment, *self.leaves.get(&segment)?))).collect();
        Some(Recap {
            after,
            leaves,
            legs,
            oversight: Default::default(),
            signed: signed.into_iter().collect(),
            value,
            writers,
        })
    }
}

/// The part of a change that concerns the ROM keys, if there is any.
fn rom_keys(change: &Patch) -> Option<Box<Patch>> {
    let set = ROM_KEYS.into_iter().filter_map(|key| Some((key, change.set.shared(key)?.clone()))).collect();
    let unset = change.unset.iter().filter(|key| ROM_KEYS.contains(&&***key)).cloned().collect();
    Some(Patch { set, unset }).filter(|keys| !keys.is_empty()).map(Box::new)
}
