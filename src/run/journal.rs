//! Appending a driver's records to the archive, a segment at a time.

use std::time::{Duration, Instant};

use crate::archive::{Archive, NewSegment};
use crate::base::digest::Digest;
use crate::base::error::{ErrorKind, Result};
use crate::base::id::RunId;
use crate::format::leaf::Segment;
use crate::format::record::{Patch, Record, SegmentBuffer, Source, Start};

/// How long records may wait, so that several can share one commit.
const PATIENCE: Duration = Duration::from_millis(100);
/// How many bytes of records may wait.
const BUFFER_BYTES: usize = 4 << 20;
/// How often a commit is tried while the archive is busy. Giving up may put a call in doubt, so a driver waits longer
/// than other writers do.
const BUSY_ATTEMPTS: u32 = 5;

/// The records that a driver has made and not yet committed, and the segment that they will follow.
pub(super) struct Journal {
    archive: Archive,
    run: RunId,
    /// The run's newest segment.
    pub(super) last: Option<Segment>,
    buffer: SegmentBuffer,
    /// The records since the last successful commit. They are kept in case a cancellation takes the place of the next
    /// commit.
    uncommitted: Vec<Record>,
    /// Whether the buffer holds the result of a call that is not pure. A crash would lose that result for good.
    pub(super) holds_effect: bool,
    committed_at: Instant,
}

impl Journal {
    pub(super) fn new(archive: &Archive, run: &RunId, last: Option<Segment>) -> Self {
        let (archive, run, buffer) = (archive.clone(), run.clone(), SegmentBuffer::default());
        Self { archive, run, last, buffer, uncommitted: Vec::new(), holds_effect: false, committed_at: Instant::now() }
    }

    /// The number of the segment being filled.
    pub(super) fn seq(&self) -> u64 {
        self.last.as_ref().map_or(0, |last| last.leaf.seq + 1)
    }

    pub(super) fn push(&mut self, record: &Record) -> Result<()> {
        self.uncommitted.push(record.clone());
        self.buffer.push(record)
    }

    /// The records that a failed commit lost, up to and including the last result among them. A failure that was to be
    /// retried, or left to a person, is given as its call's result.
    pub(super) fn lost_results(&self) -> Vec<Record> {
        let as_result = |record: &Record| match record.clone() {
            Record::Retry { error, number, unknown: false } | Record::Doubt { error: Some(error), number, .. } => {
                Record::Result { error: Some(error), number, patch: Patch::default(), source: Source::Capability }
            }
            other => other,
        };
        let mut lost: Vec<_> = self.uncommitted.iter().map(as_result).collect();
        lost.truncate(
            lost.iter().rposition(|record| matches!(record, Record::Result { .. })).map_or(0, |last| last + 1),
        );
        lost
    }

    /// Whether the waiting records are old enough, or large enough, to be committed.
    pub(super) fn is_due(&self) -> bool {
        self.buffer.len() > 0 && (self.buffer.len() > BUFFER_BYTES || self.committed_at.elapsed() >= PATIENCE)
    }

    /// Commits the waiting records as one segment. `decided` is the segment of the run's latest decision. *Conflict* if
    /// someone else has added to the run.
    pub(super) fn commit(&mut self, start: &Start, decided: Option<u64>) -> Result<()> {
        let Some((stage, mut bytes)) = self.buffer.take(decided)? else { return Ok(()) };
        let (seq, prev) = (self.seq(), self.last.as_ref().map(|last| last.hash));
        // Nothing is lost if a run's start is refused. A start therefore gets one attempt, and its bytes are not
        // copied.
        let attempts = if seq == 0 { 1 } else { BUSY_ATTEMPTS };
        let mut attempt = 1;
        let segment = loop {
            let plan = start.plans.first().filter(|_| seq == 0).map(|pin| pin.id.clone());
            let uses = if seq == 0 { start.uses() } else { Vec::new() };
            let (run, copy) =
                (self.run.clone(), if attempts == 1 { std::mem::take(&mut bytes) } else { bytes.clone() });
            let segment = NewSegment { run, seq, prev, stage, plan, uses, decider: None, bytes: copy };
            match self.archive.append_segment(segment) {
                Err(error) if error.kind() == ErrorKind::Busy && attempt < attempts => attempt += 1,
                // An earlier attempt that timed out may have gone through, and would then be the cause of this
                // conflict.
                Err(error) if error.kind() == ErrorKind::Conflict && attempt > 1 => {
                    let stored = self.archive.segment(&self.run, seq)?;
                    break stored.filter(|stored| stored.leaf.digest == Digest::of(&bytes)).ok_or(error)?;
                }
                result => break result?,
            }
        };
        self.uncommitted.clear();
        (self.last, self.holds_effect, self.committed_at) = (Some(segment), false, Instant::now());
        Ok(())
    }
}

/// Commits one record that needs no driver: a decision or a cancellation. `decided` is the segment of the run's latest
/// decision. *Conflict* unless `last` is still the run's last segment.
///
/// The record is taken by value and dropped early, because a decision's input may be large.
pub(super) fn append_one(archive: &Archive, last: &Segment, record: Record, decided: Option<u64>) -> Result<Segment> {
    debug_assert!(matches!(record, Record::Decision(_) | Record::Cancel { .. }), "only a driver writes other records");
    let decider = if let Record::Decision(decision) = &record { Some(decision.key()) } else { None };
    let (stage, bytes) = (record.stage(), SegmentBuffer::single(&record, decided)?);
    drop(record);
    archive.append_segment(NewSegment {
        run: last.leaf.run.clone(),
        seq: last.leaf.seq + 1,
        prev: Some(last.hash),
        stage,
        plan: None,
        uses: Vec::new(),
        decider,
        bytes,
    })
}
