//! Finding a run's [recaps](Recap) in the archive, and following them in place of the segments that they stand for.

use std::sync::Arc;

use super::DecisionInfo;
use super::value_sources::expand;
use crate::archive::Reader;
use crate::base::error::{Error, Result};
use crate::base::key::PublicKey;
use crate::base::time::Timestamp;
use crate::format::leaf::Segment;
use crate::format::record::{
    Approved, Event, Failure, Gate, Leg, Patch, Recap, Record, SUSPENDED, SegmentEnd, Value, Verdict,
};
use crate::machine::{Awaiting, Machine};

/// Whose recaps a reader believes. Every segment after the latest believed recap is checked in full.
#[derive(Clone, Copy)]
pub(super) enum Belief {
    /// Every segment is checked.
    Nobody,
    /// The recaps that this key or the root key wrote. A key checks the earlier segments before it writes a recap. A
    /// driver believes no other recaps, so another key cannot falsely tell it that a gate was approved.
    Own(PublicKey),
    /// The recaps of any key with the `write` role. This is enough for showing a run.
    AnyWriter,
}

/// The recaps that together lead from a run's start to one of its gates.
pub(super) struct Recaps {
    /// The recaps before the latest, oldest first, each with its segment.
    earlier: Vec<(Segment, Arc<Recap>)>,
    latest: (Segment, Arc<Recap>),
    /// The latest segment of each signer so far. These segments are checked, which shows that all earlier signers are
    /// trusted.
    pub(super) signed: Vec<Segment>,
    /// The reason of the latest recap's gate. Only [`Recaps::find`] fills in this field and the next.
    reason: Arc<str>,
    /// The segment of the latest decision before that gate.
    pub(super) decided: Option<u64>,
}

/// How many calls, clock readings and gates a machine went through while it followed recaps.
#[derive(Default)]
pub(super) struct Counts {
    pub(super) calls: u64,
    pub(super) readings: u64,
    pub(super) gates: u64,
}

impl Recaps {
    /// The latest recaps that `belief` accepts, at or before the segment `last`.
    pub(super) fn find(reader: &Reader, last: &Segment, belief: Belief) -> Result<Option<Self>> {
        let believes = |key: PublicKey| match belief {
            Belief::Own(own) => key == own || key == reader.verifier_key().public_key(),
            Belief::Nobody => false,
            Belief::AnyWriter => true,
        };
        let mut next = (!matches!(belief, Belief::Nobody)).then(|| last.clone());
        while let Some(segment) = next {
            let SegmentEnd { record, decided } = reader.end_of(&segment)?;
            let decision = match record {
                Record::Gate { recap: Some(recap), number, reason, .. } if believes(segment.commit.key) => {
                    return Ok(Some(Self { reason, decided, ..Self::gather(reader, segment, recap, number)? }));
                }
                Record::Decision(_) => Some(segment.leaf.seq),
                _ => decided,
            };
            let suspension = decision.and_then(|seq| seq.checked_sub(1));
            next = suspension.map(|seq| reader.numbered_segment(&last.leaf.run, seq)).transpose()?;
        }
        Ok(None)
    }

    /// Loads and checks the segments and earlier recaps that `recap` names. `recap` is at gate number `gate`, in the
    /// segment `suspension`.
    pub(super) fn gather(reader: &Reader, suspension: Segment, recap: Arc<Recap>, gate: u64) -> Result<Self> {
        let mut signed = Vec::new();
        for seq in &recap.signed {
            let segment = named_segment(reader, &suspension, &recap, *seq)?;
            reader.segment_author(&segment)?;
            signed.push(segment);
        }
        let (latest, mut earlier) = ((suspension, recap), Vec::new());
        while let (segment, recap) = earlier.last().unwrap_or(&latest)
            && let Some(after) = recap.after
        {
            let before = named_segment(reader, segment, recap, after)?;
            match reader.end_of(&before)?.record {
                Record::Gate { recap: Some(recap), .. } if after < segment.leaf.seq => earlier.push((before, recap)),
                _ => return Err(damaged(segment)),
            }
        }
        earlier.reverse();
        let recaps = Self { earlier, latest, signed, reason: "".into(), decided: None };
        let begins_rightly = recaps.legs().enumerate().all(|(number, leg)| leg.approval.is_some() == (number > 0));
        if !begins_rightly || recaps.legs().count() as u64 != gate {
            return Err(damaged(recaps.suspension()));
        }
        Ok(recaps)
    }

    /// The decisions on the gates before the gate that these recaps lead to.
    pub(super) fn decisions(&self, reader: &Reader) -> Result<Vec<DecisionInfo>> {
        let (keyring, run) = (reader.keyring()?, &self.suspension().leaf.run);
        let decision = |(Approved { at, by, key, reason, .. }, number): (&Approved, u64)| {
            let is_vouched_for = self.signed.iter().any(|segment| segment.leaf.decider == Some(*key));
            let name = keyring.name_of(key).filter(|_| is_vouched_for).ok_or_else(|| damaged(self.suspension()))?;
            Ok(DecisionInfo {
                gate: Gate::new(run.clone(), number),
                verdict: Verdict::Approved,
                by: by.as_deref().unwrap_or(name).to_owned(),
                signed_by: name.to_owned(),
                key: *key,
                at: *at,
                reason: Some(reason.to_string()),
            })
        };
        self.legs().filter_map(|leg| leg.approval.as_ref()).zip(1..).map(decision).collect()
    }

    /// The run's value at the gate that these recaps lead to. `input` is the run's first value.
    pub(super) fn value(&self, reader: &Reader, input: &Value) -> Result<Value> {
        let (suspension, recap) = &self.latest;
        expand(reader, input, &recap.value, |seq| named_segment(reader, suspension, recap, seq))
    }

    /// Each recap with its segment, oldest first.
    pub(super) fn chain(&self) -> impl Iterator<Item = (&Segment, &Recap)> {
        self.earlier.iter().chain([&self.latest]).map(|(segment, recap)| (segment, &**recap))
    }

    /// The segment of the gate that these recaps lead to.
    pub(super) fn suspension(&self) -> &Segment {
        &self.latest.0
    }

    pub(super) fn latest(&self) -> &Recap {
        &self.latest.1
    }

    /// Returns `segment`, if the latest recap lists its leaf hash. Any other segment is *corrupt*.
    pub(super) fn confirm(&self, segment: Segment) -> Result<Segment> {
        confirm(self.suspension(), self.latest(), segment)
    }

    fn legs(&self) -> impl Iterator<Item = &Leg> {
        self.chain().flat_map(|(_, recap)| &recap.legs)
    }

    /// Drives a new machine through every leg. Returns `None` if the machine's plan does not do what the legs say.
    ///
    /// A recap holds only the ROM keys of each change, so the caller must then restore the rest of the machine's value.
    pub(super) fn drive(&self, machine: &mut Machine) -> Result<Option<Counts>> {
        let (mut counts, unchanged) = (Counts::default(), Patch::default());
        let suspension = Failure { code: SUSPENDED.into(), message: self.reason.clone() };
        for leg in self.legs() {
            if let Some(Approved { keys, origin, reason, .. }) = &leg.approval {
                machine.resume(
                    reason,
                    keys.as_deref().unwrap_or(&unchanged),
                    origin.unwrap_or(Timestamp::UNIX_EPOCH),
                )?;
            }
            machine.assume_inner(&leg.inner);
            for event in &leg.events {
                let (calls, result) = match event {
                    Event::Calls(calls) => (*calls, Ok(&unchanged)),
                    Event::Keys(keys) => (1, Ok(&**keys)),
                    Event::Suspended {} | Event::Asked {} => (1, Err(&suspension)),
                    Event::Clock(now) => {
                        let Awaiting::Clock = machine.advance(u64::MAX)? else { return Ok(None) };
                        machine.read(*now)?;
                        counts.readings += 1;
                        continue;
                    }
                };
                for _ in 0..calls {
                    let Awaiting::Call { .. } = machine.advance(u64::MAX)? else { return Ok(None) };
                    machine.answer(result)?;
                    // A call that the policy stopped is still to be made, under the same number.
                    counts.calls += u64::from(*event != Event::Asked {});
                }
            }
            let Awaiting::Approval(_) = machine.advance(u64::MAX)? else { return Ok(None) };
            machine.assume(leg.log);
            counts.gates += 1;
        }
        Ok(Some(counts))
    }
}

/// Segment `seq`, checked against the leaf hash that `recap` gives for it. `suspension` is the recap's own segment.
fn named_segment(reader: &Reader, suspension: &Segment, recap: &Recap, seq: u64) -> Result<Segment> {
    if seq == suspension.leaf.seq {
        return Ok(suspension.clone());
    }
    confirm(suspension, recap, reader.numbered_segment(&suspension.leaf.run, seq)?)
}

fn confirm(suspension: &Segment, recap: &Recap, segment: Segment) -> Result<Segment> {
    let found = recap.leaves.binary_search(&(segment.leaf.seq, segment.hash));
    found.map(|_| segment).map_err(|_| damaged(suspension))
}

fn damaged(suspension: &Segment) -> Error {
    let (seq, run) = (suspension.leaf.seq, &suspension.leaf.run);
    Error::corrupt(format!("the recap in segment {seq} of run {run} does not fit the segments before it"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::{Archive, OpenOptions};
    use crate::audit::VerifyOptions;
    use crate::base::error::ErrorKind;
    use crate::base::key::Key;
    use crate::format::leaf::Role;
    use crate::run::Host;
    use crate::run::journal::Journal;
    use crate::run::restore::restore;

    #[test]
    fn a_false_recap_misleads_neither_another_key_s_driver_nor_deep_verification() {
        let (folder, key) = (tempfile::tempdir().unwrap(), Key::generate().unwrap());
        let root = Archive::create(folder.path().join("archive.romdb"), Key::generate().unwrap()).unwrap();
        root.add_key("forger", key.public_key(), &[Role::Write]).unwrap();
        let forger = OpenOptions::new().trust(root.verifier_key().clone()).open(root.path(), key).unwrap();
        let host = Host::new(&root);
        let json = r#"{"type": "Pipeline", "steps": [
            {"type": "Loop", "maxIterations": 9, "body": [{"type": "Suspend", "reason": "check"}]}]}"#;
        let run = host.run(host.save_plan(&"dsl://t/p".parse().unwrap(), json).unwrap().id()).start().unwrap();
        for number in 1..=7 {
            host.resume(run.id()).unwrap();
            root.approve(&Gate::new(run.id().clone(), number), "with care").unwrap();
        }

        // The forger drives to gate 8, and misquotes the first approval there.
        let last = forger.newest_segment(run.id()).unwrap();
        let mut execution = restore(&forger, &last, Belief::Nobody, None).unwrap();
        let resume = Record::Resume { origin: Timestamp::now() };
        execution.apply(&resume, last.leaf.seq + 1).unwrap();
        let awaiting = execution.machine.advance(u64::MAX).unwrap();
        let gate = execution.stop(awaiting).unwrap();
        let mut gate = execution.with_recap_if_due(gate);
        let Record::Gate { recap: Some(recap), .. } = &mut gate else { panic!("no recap in {gate}") };
        Arc::make_mut(recap).legs[1].approval.as_mut().unwrap().reason = "anything goes".into();
        let mut journal = Journal::new(&forger, run.id(), Some(last));
        [resume, gate].iter().try_for_each(|record| journal.push(record)).unwrap();
        journal.commit(execution.start(), execution.decided).unwrap();

        root.approve(&Gate::new(run.id().clone(), 8), "").unwrap();
        let error = host.resume(run.id()).unwrap_err();
        assert!(error.kind() == ErrorKind::Diverged && error.message().contains("recap at gate 8"), "{error}");
        assert!(!root.verify_with(&VerifyOptions::new().deep(true)).unwrap().is_ok());
    }
}
