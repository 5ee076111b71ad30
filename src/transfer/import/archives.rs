//! Reading the ROMs of another archive, and choosing its streams.

use std::collections::{BTreeSet, HashSet};

use super::Dropped;
use super::bars::{self, ErasedHistory};
use super::pipeline::{Feed, Work};
use super::plan_order::WaitingPlans;
use super::stop::ReadError;
use crate::archive::{NewRom, Reader, RomInfo, StreamInfo};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::label::Label;
use crate::base::limits;
use crate::base::stream_id::StreamId;
use crate::format::history::History;
use crate::format::leaf::{EraseLeaf, Erasure, Provenance, RomLeaf};
use crate::format::plan::Plan;

/// How many streams are copied, and reported, together.
const STREAMS_AT_ONCE: usize = 1024;

/// Feeds the ROMs under `prefixes`, or all ROMs if there is no prefix. ROMs that depend on nothing come first, then the
/// bars, then the plans that call other plans, then the dumps, and then the streams.
pub(super) fn read(source: &Reader, prefixes: &[String], feed: &mut Feed<'_>) -> Result<(), ReadError> {
    let salvaged = source.salvage().map_err(|error| blame(source, error))?;
    for _ in 0..salvaged.as_ref().map_or(0, |salvaged| salvaged.lost_roms) {
        let error =
            Error::corrupt("a ROM is lost with its commit, and so is its name").with_cause(ErrorCause::ArchiveDamaged);
        feed.fail(source.path().display().to_string(), blame(source, error))?;
    }
    if let Some(leaves) = salvaged.as_ref().map(|salvaged| salvaged.lost_leaves).filter(|leaves| *leaves > 0) {
        let path = source.path().display();
        feed.note(format!(
            "{path} has lost {leaves} of its leaves, so labels and the last events of streams may be missing"
        ))?;
    }
    let source = salvaged.as_ref().map_or(source, |salvaged| &salvaged.reader);
    if prefixes.is_empty() && source.run_ids(&[], None, 1).is_ok_and(|runs| !runs.is_empty()) {
        feed.note(format!(
            "runs and their records stay behind in {}; only ROMs and streams are imported",
            source.path().display()
        ))?;
    }
    if source.holds().is_ok_and(|holds| !holds.is_empty()) {
        feed.note(format!("holds stay behind in {}; place them here too if they apply", source.path().display()))?;
    }
    let key = source.verifier_key().to_string();
    let mut copier = Copier {
        source,
        key,
        waiting: WaitingPlans::default(),
        callees: Vec::new(),
        dumps: Vec::new(),
        erased: Vec::new(),
        originals: (!prefixes.is_empty()).then(BTreeSet::new),
    };
    // Only a plan, or a ROM under several prefixes, can come up twice. Other ids are not remembered, to save memory.
    let mut seen = HashSet::new();
    let mut is_new = |id: &RomId| (id.kind() != RomKind::Plan && prefixes.len() < 2) || seen.insert(id.clone());
    let everything = [String::new()];
    for prefix in if prefixes.is_empty() { &everything } else { prefixes } {
        let mut listed = source.list(prefix).peekable();
        if listed.peek().is_none() && !prefix.is_empty() && source.streams(prefix).next().is_none() {
            let message = format!("{} has no ROM with this prefix, and no stream", source.path().display());
            feed.fail(prefix, Error::not_found(message))?;
        }
        for info in listed {
            match info {
                Ok(info) if !is_new(info.id()) => {}
                Ok(info) => copier.copy(&info, feed)?,
                Err(error) => feed.fail(source.path().display().to_string(), blame(source, error))?,
            }
        }
    }
    while let Some(callee) = copier.callees.pop() {
        if is_new(&callee) {
            match source.info(&callee) {
                Ok(info) => copier.copy(&info, feed)?,
                Err(error) => feed.push(work_for_error(source, callee, error))?,
            }
        }
    }
    let only = (!prefixes.is_empty()).then_some(&copier.erased[..]);
    let leaves = bars::select(source, only).map_err(|error| blame(source, error))?;
    let leaves = proper_bars(source, leaves, feed)?;
    if !leaves.is_empty() {
        feed.push(Work::Bars { source: source.clone(), leaves })?;
    }
    copier.waiting.feed(feed, RomId::to_string, |id| {
        let plan = source.load_plan(id).map_err(|error| blame(source, error));
        (plan, source.info(id).ok().map(|info| copier.provenance(&info)))
    })?;
    feed.flush()?;
    for id in &copier.dumps {
        feed.push(copier.dump(id).unwrap_or_else(|error| work_for_error(source, id.clone(), error)))?;
    }
    feed.flush()?;
    feed_streams(source, prefixes, copier.originals, feed)
}

/// Gives the bars that may be copied, and fails each conversation that has another.
fn proper_bars(source: &Reader, leaves: Vec<EraseLeaf>, feed: &mut Feed<'_>) -> Result<Vec<EraseLeaf>, ReadError> {
    let faults = source.with_ledger(|ledger| ledger.faults_in_bars(&leaves)).map_err(|error| blame(source, error))?;
    let (mut proper, mut failed) = (Vec::new(), HashSet::new());
    for (leaf, fault) in leaves.into_iter().zip(faults) {
        let conversation = bars::barred_conversation(&leaf).to_owned();
        match fault {
            None => proper.push(leaf),
            Some(fault) if failed.insert(conversation.clone()) => {
                feed.fail(conversation, improper(source, "its bar", &fault))?
            }
            Some(_) => {}
        }
    }
    Ok(proper)
}

/// Refuses an improper erasure. Recorded here it would be a proper one, and keep out the content of a good backup.
pub(super) fn require_proper(source: &Reader, target: &Erasure) -> Result<()> {
    let fault = source.with_ledger(|ledger| ledger.fault_in_erasure(target)).map_err(|error| blame(source, error))?;
    fault.map_or(Ok(()), |fault| Err(improper(source, "its erasure", &fault)))
}

fn improper(source: &Reader, what: &str, fault: &str) -> Error {
    let path = source.path().display();
    Error::untrusted(format!("{what} is not recorded here, because in {path} {fault}"))
        .with_cause(ErrorCause::ImproperErasure)
        .with_help(format!("import the content from a backup, or acknowledge the erasure in {path} and import again"))
}

/// Feeds the streams under `prefixes` and the `originals`, or with no prefix all streams.
fn feed_streams(
    source: &Reader,
    prefixes: &[String],
    originals: Option<BTreeSet<StreamId>>,
    feed: &mut Feed<'_>,
) -> Result<(), ReadError> {
    let everything = [String::new()];
    let prefixes = if prefixes.is_empty() { &everything } else { prefixes };
    let first_prefix = |stream: &StreamId| prefixes.iter().position(|prefix| stream.as_str().starts_with(prefix));
    let listed = prefixes.iter().enumerate().flat_map(|(number, prefix)| {
        let is_due = move |info: &StreamInfo| first_prefix(&info.stream) == Some(number);
        source.streams(prefix).filter(move |info| info.as_ref().map_or(true, is_due))
    });
    let others = originals.into_iter().flatten().filter(|stream| first_prefix(stream).is_none());
    let mut all = listed.chain(others.map(|stream| source.stream_info(&stream))).peekable();
    while all.peek().is_some() {
        let mut streams = Vec::new();
        for info in all.by_ref().take(STREAMS_AT_ONCE) {
            match info {
                Ok(info) => streams.push(info),
                // The listing does not say which stream it cannot read, but its error does.
                Err(error) => feed.fail(StreamId::PREFIX, blame(source, error))?,
            }
        }
        feed.push(Work::Streams { source: source.clone(), streams })?;
        feed.flush()?;
    }
    Ok(())
}

struct Copier<'a> {
    source: &'a Reader,
    /// The source's verifier key, as the new leaves record it.
    key: String,
    waiting: WaitingPlans,
    /// Plans that are called and may lie outside the prefixes.
    callees: Vec<RomId>,
    /// Dumps, which are fed last.
    dumps: Vec<RomId>,
    erased: Vec<ErasedHistory>,
    /// If there are prefixes: the streams that hold the originals of the histories under them.
    originals: Option<BTreeSet<StreamId>>,
}

impl Copier<'_> {
    fn copy(&mut self, info: &RomInfo, feed: &mut Feed<'_>) -> Result<(), ReadError> {
        feed.done += 1;
        let work = match self.labels_and_originals(info.id()) {
            Ok(labels) if labels.is_empty() => self.work(info),
            Ok(labels) => feed.push(Work::Labels { id: info.id().clone(), labels }).map(|()| self.work(info))?,
            Err(error) => Err(error),
        };
        match work {
            Ok(Some(work)) => feed.push(work)?,
            Ok(None) => {}
            Err(error) if error.kind() == ErrorKind::Busy => return Err(error.into()),
            Err(error) => feed.push(work_for_error(self.source, info.id().clone(), error))?,
        }
        Ok(())
    }

    /// Gives a ROM's labels, and notes the streams that have its original.
    fn labels_and_originals(&mut self, id: &RomId) -> Result<Vec<Label>> {
        self.source.with_ledger(|ledger| {
            if let (Some(streams), RomKind::History) = (&mut self.originals, id.kind()) {
                streams.extend(ledger.originals_of(id)?.into_iter().map(|leaf| leaf.stream));
            }
            ledger.labels_of(&id.into(), u64::MAX)
        })
    }

    /// The work for a ROM, or `None` if the ROM is put aside until those that it depends on are fed.
    fn work(&mut self, info: &RomInfo) -> Result<Option<Work>> {
        let (id, item, from) = (info.id().clone(), info.id().to_string(), Some(self.provenance(info)));
        if info.is_erased() {
            return self.erased(&id).map(Some);
        }
        let rom = match id.kind() {
            RomKind::Plan => {
                let plan = self.source.load_plan(&id)?;
                return Ok(self.plan(id, plan, from));
            }
            RomKind::Dump => {
                self.dumps.push(id);
                return Ok(None);
            }
            RomKind::History => History::try_from(self.source.load(&id)?)?.into(),
            RomKind::Material if info.size() > limits::CHUNKED_BYTES as u64 => {
                return Ok(Some(Work::Large { rom: Box::new(self.source.open_rom(&id)?), from }));
            }
            RomKind::Material => NewRom::new(id.clone(), self.source.load(&id)?.into_bytes()),
        };
        Ok(Some(Work::Rom {
            item,
            rom: NewRom { from, digest: Some(info.digest()), ..rom },
            dropped: Dropped::default(),
        }))
    }

    fn plan(&mut self, id: RomId, plan: Plan, from: Option<Provenance>) -> Option<Work> {
        if plan.callees().is_empty() {
            return Some(Work::Plan { item: id.to_string(), id, plan: Ok(plan), from });
        }
        self.callees.extend(plan.callees().into_iter().cloned());
        self.waiting.add(id, &plan);
        None
    }

    fn dump(&self, id: &RomId) -> Result<Work> {
        let rom = self.source.load(id)?;
        let from = Some(self.provenance(rom.info()));
        Ok(Work::Dump { item: id.to_string(), id: id.clone(), bytes: rom.into_bytes(), from })
    }

    fn erased(&mut self, id: &RomId) -> Result<Work> {
        // Unlike a listing, `info` refuses a ROM whose signer is distrusted.
        let info = self.source.info(id)?;
        let erasure = self.source.erasure_of(&info)?;
        let erasure = erasure.ok_or_else(|| Error::corrupt("no erasure accounts for its missing content"))?;
        require_proper(self.source, &erasure.target)?;
        if id.kind() == RomKind::History {
            self.erased.push(ErasedHistory { id: id.clone(), conversation: erasure.conversation.clone() });
        }
        let leaf = RomLeaf { from: Some(self.provenance(&info)), ..info.leaf.clone() };
        Ok(Work::Erased { leaf: Box::new(leaf), erasure: Box::new(erasure) })
    }

    fn provenance(&self, info: &RomInfo) -> Provenance {
        Provenance { archive: self.key.clone(), index: info.index(), leaf: info.leaf_hash }
    }
}

/// The work that reports a ROM which cannot be read. A plan's failure is sent as a plan, so that the committer leaves
/// out the plan's callers too.
fn work_for_error(source: &Reader, id: RomId, error: Error) -> Work {
    let (item, error) = (id.to_string(), blame(source, error));
    match id.kind() {
        RomKind::Plan => Work::Plan { item, id, plan: Err(error), from: None },
        _ if error.kind() == ErrorKind::Erased => {
            Work::Event(super::ImportEvent::Skipped { item, reason: error.to_string() })
        }
        _ => Work::Event(super::ImportEvent::Failed { item, error }),
    }
}

/// Names `source` in the advice for damage that was met while reading it. The general advice would send the user to the
/// archive that is imported into, which is sound.
pub(super) fn blame(source: &Reader, error: Error) -> Error {
    if !error.has_cause(&ErrorCause::ArchiveDamaged) && !error.has_cause(&ErrorCause::IndexDamaged) {
        return error;
    }
    let path = source.path().display();
    error.with_help(format!(
        "verify the source, {path}, to list what is affected; repair it, or import those from a backup of it"
    ))
}
