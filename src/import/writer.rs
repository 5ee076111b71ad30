//! Committing one batch of an import, and telling what became of each item.

use std::collections::{BTreeMap, HashMap};

use super::pipeline::Work;
use super::report::{Dropped, ImportEvent};
use crate::archive::{Archive, Batch, Change, NewRom, Saved};
use crate::dsl::{Catalog, Linked, Plan};
use crate::error::{Error, ErrorKind, Result};
use crate::id::{RomId, RomKind};
use crate::leaf::{EraseLeaf, Provenance, series_of};

pub(super) struct Writer<'a> {
    archive: &'a Archive,
    catalog: &'a Catalog,
    /// The source's plans that were not saved, each with whether a conflict was the cause.
    left_out: HashMap<RomId, bool>,
    /// Erasures of every version of a conversation, to be committed after the batch.
    series: BTreeMap<String, EraseLeaf>,
}

/// An item of the batch.
struct Item {
    name: String,
    id: RomId,
    dropped: Dropped,
    /// Whether it is only the name and digest of a ROM that the source has erased.
    is_erased: bool,
}

enum Slot {
    Staged(Item),
    Settled(ImportEvent),
}

impl<'a> Writer<'a> {
    pub(super) fn new(archive: &'a Archive, catalog: &'a Catalog) -> Self {
        Self { archive, catalog, left_out: HashMap::new(), series: BTreeMap::new() }
    }

    /// Gives the events in the order of the work. An error concerns the whole import.
    pub(super) fn commit(&mut self, work: Vec<Work>) -> Result<Vec<ImportEvent>> {
        let mut batch = self.archive.batch();
        let slots = work.into_iter().map(|work| self.stage(&mut batch, work)).collect::<Result<Vec<_>>>()?;
        let mut outcomes = if batch.is_empty() { Vec::new() } else { batch.commit_each()? }.into_iter();
        let events = slots.into_iter().map(|slot| match slot {
            Slot::Settled(event) => Ok(event),
            Slot::Staged(item) => {
                self.settle(item, outcomes.next().ok_or_else(|| Error::corrupt("a commit gave no outcome for a ROM"))?)
            }
        });
        let mut events = events.collect::<Result<Vec<_>>>()?;
        events.extend(self.erase_series()?);
        Ok(events)
    }

    fn stage(&mut self, batch: &mut Batch, work: Work) -> Result<Slot> {
        let whole = |name, id| Item { name, id, dropped: Dropped::default(), is_erased: false };
        let (item, staged) = match work {
            Work::Event(event) => return Ok(Slot::Settled(event)),
            Work::Rom { item, rom, dropped } => (Item { dropped, ..whole(item, rom.id.clone()) }, batch.stage(rom)),
            Work::Plan { item, id, plan, from } => {
                let staged = plan.and_then(|plan| self.checked_plan(&id, plan, from)).and_then(|rom| batch.stage(rom));
                (whole(item, id), staged)
            }
            Work::Dump { item, id, bytes, from } => {
                let staged = batch.add_dump_from(&id, &bytes, from);
                (whole(item, id), staged)
            }
            Work::Erased { leaf, reason, series } => {
                let item = Item { is_erased: true, ..whole(leaf.id.to_string(), leaf.id.clone()) };
                self.series.extend(series_of(&leaf.id).map(str::to_owned).zip(series));
                batch.stage_erased(*leaf, reason);
                (item, Ok(()))
            }
        };
        match staged {
            Ok(()) => Ok(Slot::Staged(item)),
            Err(error) => self.settle(item, Err(error)).map(Slot::Settled),
        }
    }

    /// A plan is saved only if each callee that the source has is here with the same text, so that it does the same.
    fn checked_plan(&self, id: &RomId, plan: Plan, from: Option<Provenance>) -> Result<NewRom> {
        let missing = |message: String| Error::invalid(message).with_code("DSL_COMPILE_ERROR");
        Linked::admit(Some(id.clone()), plan.clone(), self.catalog, |callee| match self.left_out.get(callee) {
            Some(true) => Err(RomKind::Plan.coded(Error::conflict("it differs in this archive"))),
            Some(false) => Err(missing("it was not imported".into())),
            None => self.archive.load_plan(callee).map_err(|error| match error.kind() {
                ErrorKind::Erased => missing(error.to_string()),
                _ => error,
            }),
        })?;
        Ok(NewRom { digest: Some(plan.digest()), from, ..NewRom::new(id.clone(), plan.text().into()) })
    }

    fn settle(&mut self, item: Item, outcome: Result<Saved>) -> Result<ImportEvent> {
        let Item { name: item, id, dropped, is_erased } = item;
        let kind = id.kind();
        if kind == RomKind::Plan && (is_erased || outcome.is_err()) {
            self.left_out.insert(id, outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict));
        }
        let reason = match outcome {
            Ok(_) if is_erased => "it is erased at the source, and recorded as erased here".into(),
            Ok(saved) => return Ok(ImportEvent::Saved { saved, dropped }),
            Err(error) => match error.kind() {
                ErrorKind::Busy => return Err(error),
                ErrorKind::Untrusted if is_erased => {
                    "it is erased at the source; only the root key can record that".into()
                }
                ErrorKind::Erased => error.to_string(),
                ErrorKind::NotFound if kind == RomKind::Dump => format!("{error:#}"),
                _ => return Ok(ImportEvent::Failed { item, error }),
            },
        };
        Ok(ImportEvent::Skipped { item, reason })
    }

    /// Keeps out the later versions of conversations that the source erased for good, and gives the failures.
    fn erase_series(&mut self) -> Result<Vec<ImportEvent>> {
        let (mut failures, mut changes) = (Vec::new(), Vec::new());
        for (series, erasure) in std::mem::take(&mut self.series) {
            let versions = self.archive.list(&format!("{series}-")).collect::<Result<Vec<_>>>()?;
            match versions.iter().find(|rom| !rom.is_erased() && series_of(rom.id()) == Some(&series)) {
                Some(held) => {
                    let error =
                        Error::conflict(format!("the source erased every version, but {} is held here", held.id()))
                            .with_help("`romdb erase --all-versions` removes it");
                    failures.push(ImportEvent::Failed { item: series, error });
                }
                None => {
                    changes.push(Change::Erase(EraseLeaf { by: self.archive.subject().map(str::to_owned), ..erasure }))
                }
            }
        }
        // With any other key, each erased ROM has been reported as not recorded.
        if !changes.is_empty() && self.archive.public_key() == self.archive.verifier_key().public_key() {
            self.archive.commit_changes(changes, true)?.0.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        }
        Ok(failures)
    }
}
