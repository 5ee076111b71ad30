//! Keeping a run's way so far in brief, and making [recaps](Recap) of it.
//!
//! A recap lists the legs since an earlier one, and takes in each earlier one that is no longer than itself. After N
//! gates a reader thus needs about log N recaps, and each leg has been stored about log N times.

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
/// A recap repeats the short texts of the value. If they come to more than this for each gate, it waits for more gates.
const BYTES_PER_GATE: usize = 8 << 10;

/// All that a recap at the next gate would need, but for the value.
#[derive(Default)]
pub(super) struct Itinerary {
    /// A leg for each gate so far.
    legs: Vec<Leg>,
    /// How many of those were taken from recaps.
    believed: usize,
    /// The start of the open leg, and its events so far.
    approval: Option<Approved>,
    events: Vec<Event>,
    /// The recaps that together lead from the start to the latest one, oldest first.
    recaps: Vec<Mark>,
    /// The leaf hashes of committed segments, by number.
    leaves: BTreeMap<u64, Digest>,
    /// The latest segment of each pair of a committing key and a decider.
    signed: BTreeMap<(PublicKey, Option<PublicKey>), u64>,
}

/// Where a recap is.
#[derive(Clone, Copy)]
struct Mark {
    segment: u64,
    gate: usize,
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

    /// Notes a decision that was committed `at` that time, by its signer acting for `subject`.
    pub(super) fn note_decision(&mut self, decision: &Decision, at: Timestamp, subject: Option<&str>) {
        let (by, keys) = (subject.map(str::to_owned), rom_keys(&decision.change()));
        self.approval =
            Some(Approved { at, by, key: decision.key(), keys, origin: None, reason: decision.reason().into() });
    }

    pub(super) fn note_origin(&mut self, origin: Timestamp) {
        self.approval.iter_mut().for_each(|approval| approval.origin = Some(origin));
    }

    pub(super) fn note_reading(&mut self, now: Timestamp) {
        self.events.push(Event::Clock(now));
    }

    pub(super) fn note_result(&mut self, result: Result<&Patch, &Failure>) {
        match (result.map(rom_keys), self.events.last_mut()) {
            (Ok(None), Some(Event::Calls(calls))) => *calls += 1,
            (Ok(None), _) => self.events.push(Event::Calls(1)),
            (Ok(Some(keys)), _) => self.events.push(Event::Keys(keys)),
            // Any other failure ends the run, and with it this leg.
            (Err(_), _) => self.events.push(Event::Suspended {}),
        }
    }

    /// Closes the open leg. If the gate has a recap, `recap` is its segment and its `after`.
    pub(super) fn note_gate(&mut self, inner: Vec<LogHash>, log: LogHash, recap: Option<(u64, Option<u64>)>) {
        self.legs.push(self.open_leg(inner, log));
        (self.approval, self.events) = (None, Vec::new());
        if let Some((segment, after)) = recap {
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

    /// Whether the gate that ends the open leg should have a recap, which would repeat `value_bytes` of the value.
    pub(super) fn is_recap_due(&self, value_bytes: impl FnOnce() -> usize) -> bool {
        let gates = self.legs.len() + 1 - self.believed;
        gates >= GATES_PER_RECAP && value_bytes() / BYTES_PER_GATE <= gates
    }

    /// The segment whose recap the next one should follow: the latest that is longer than all that comes after it.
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

    /// The recap that follows the one in segment `after` and ends with `last_leg`, if that is one to follow.
    pub(super) fn recap(&self, after: Option<u64>, last_leg: Leg, value: Output, writers: Value) -> Option<Recap> {
        let recapped = match after {
            Some(after) => self.recaps.iter().find(|mark| mark.segment == after)?.gate,
            None => 0,
        };
        let legs = self.legs[recapped..].iter().cloned().chain([last_leg]).collect();
        let signed: BTreeSet<u64> = self.signed.values().copied().collect();
        let mut named = signed.clone();
        named.extend(value.from.iter().map(|(_, segment)| *segment).chain(after).chain([0]));
        // The gate's own segment may hold a long text, and has no leaf yet.
        let leaves = named.into_iter().filter_map(|segment| Some((segment, *self.leaves.get(&segment)?))).collect();
        Some(Recap { after, leaves, legs, signed: signed.into_iter().collect(), value, writers })
    }
}

/// The part of a change that concerns the ROM keys, if there is any.
fn rom_keys(change: &Patch) -> Option<Box<Patch>> {
    let set = ROM_KEYS.into_iter().filter_map(|key| Some((key, change.set.shared(key)?.clone()))).collect();
    let unset = change.unset.iter().filter(|key| ROM_KEYS.contains(&&***key)).cloned().collect();
    Some(Patch { set, unset }).filter(|keys| !keys.is_empty()).map(Box::new)
}
