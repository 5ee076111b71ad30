//! Committing the batches of an import, and making an event for each item.

use std::collections::HashMap;

use super::original::{self, Imported};
use super::pipeline::Work;
use super::report::{Dropped, ImportEvent};
use super::{bars, streams};
use crate::archive::{Archive, Batch, Change, NewRom, Reader, Saved, StreamInfo};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::label::Label;
use crate::base::stream_id::StreamId;
use crate::format::leaf::{EraseLeaf, Provenance, Role};
use crate::format::plan::{Catalog, Linked, Plan};

/// The archive that an import writes to.
pub(crate) enum Destination<'a> {
    Existing(Archive),
    /// The archive does not exist yet. This function creates it once there is something to save.
    New(&'a mut dyn FnMut() -> Result<Archive>),
}

/// The committing thread's end of the pipeline.
pub(super) struct Committer<'a, 'd> {
    destination: Destination<'d>,
    catalog: &'a Catalog,
    /// What is staged for the next commit.
    batch: Option<Batch>,
    conversations: Vec<Imported>,
    /// The labels of another archive's ROMs that are not saved yet.
    labels: HashMap<RomId, Vec<Label>>,
    /// Those of the ROMs that are saved, which are committed next.
    due_labels: Vec<Change>,
    /// The source's plans that were not saved. The plans that call them are not saved either.
    left_out: HashMap<RomId, LeftOut>,
}

/// Why a plan of the source was not saved.
enum LeftOut {
    /// The archive has a different plan under its id, or under the id of a plan that it calls.
    Conflict,
    /// It failed for another reason, or it is erased.
    Other,
}

/// An item of the batch.
struct Item {
    name: String,
    id: RomId,
    dropped: Dropped,
    original: Option<StreamId>,
    /// Whether it is only the name and digest of a ROM that the source has erased.
    is_erased: bool,
}

/// The place of one piece of work among the batch's events.
enum Slot {
    /// The commit decides the item's outcome.
    Staged(Item),
    /// The same for a history that is saved with its original.
    Conversation(Item),
    /// There is nothing to report.
    Silent,
    /// The outcome is known before the commit.
    Decided(ImportEvent),
    /// Another archive's bars, which are adopted after the batch is committed.
    Bars { source: Reader, leaves: Vec<EraseLeaf> },
    /// Another archive's streams, which are copied after the batch is committed.
    Streams { source: Reader, streams: Vec<StreamInfo> },
}

impl<'a, 'd> Committer<'a, 'd> {
    pub(super) fn new(destination: Destination<'d>, catalog: &'a Catalog) -> Result<Self> {
        if let Destination::Existing(archive) = &destination {
            archive.require_role(Role::Write)?;
        }
        let (batch, conversations, labels, due_labels, left_out) = Default::default();
        Ok(Self { destination, catalog, batch, conversations, labels, due_labels, left_out })
    }

    /// The archive, which is created now if it does not exist yet.
    fn archive(&mut self) -> Result<Archive> {
        let archive = match &mut self.destination {
            Destination::Existing(archive) => return Ok(archive.clone()),
            Destination::New(create) => create()?,
        };
        self.destination = Destination::Existing(archive.clone());
        Ok(archive)
    }

    fn batch(&mut self) -> Result<&mut Batch> {
        let archive = self.archive()?;
        Ok(self.batch.get_or_insert_with(|| archive.compressing_by_default().batch()))
    }

    /// Commits one batch, and gives its events in the order of `work`. An error ends the whole import.
    pub(super) fn commit(&mut self, work: Vec<Work>) -> Result<Vec<ImportEvent>> {
        let slots = work.into_iter().map(|work| self.stage(work)).collect::<Result<Vec<_>>>()?;
        let outcomes = match self.batch.take() {
            Some(batch) if !batch.is_empty() => batch.commit_each()?,
            _ => Vec::new(),
        };
        let conversations = match std::mem::take(&mut self.conversations) {
            none if none.is_empty() => Vec::new(),
            some => original::save_all(&self.archive()?.compressing_by_default(), &some)?,
        };
        let (mut outcomes, mut conversations) = (outcomes.into_iter(), conversations.into_iter());
        let no_outcome = || Error::internal("a commit gave no outcome for a ROM");
        let mut events = Vec::with_capacity(slots.len());
        for slot in slots {
            match slot {
                Slot::Decided(event) => events.push(event),
                Slot::Staged(item) => events.push(self.event_for(item, outcomes.next().ok_or_else(no_outcome)?)?),
                Slot::Conversation(item) => {
                    events.push(self.event_for(item, conversations.next().ok_or_else(no_outcome)?)?)
                }
                Slot::Silent => {}
                Slot::Streams { source, streams } => events.extend(streams::copy(&self.archive()?, &source, streams)?),
                Slot::Bars { source, leaves } => events.extend(bars::adopt(&self.archive()?, &source, leaves)?),
            }
        }
        if !self.due_labels.is_empty() {
            let labels = std::mem::take(&mut self.due_labels);
            self.archive()?.commit_all(labels)?;
        }
        debug_assert!(outcomes.next().is_none(), "each staged item has exactly one outcome");
        Ok(events)
    }

    fn stage(&mut self, work: Work) -> Result<Slot> {
        let new_item = |name, id| Item { name, id, dropped: Dropped::default(), original: None, is_erased: false };
        let (item, staged) = match work {
            Work::Event(event) => return Ok(Slot::Decided(event)),
            Work::Bars { source, leaves } => return Ok(Slot::Bars { source, leaves }),
            Work::Streams { source, streams } => return Ok(Slot::Streams { source, streams }),
            Work::Labels { id, labels } => {
                self.labels.insert(id, labels);
                return Ok(Slot::Silent);
            }
            Work::Conversation { item, imported, dropped, .. } => {
                let (id, original) = (imported.history.id().clone(), Some(imported.origin.stream().clone()));
                self.conversations.push(*imported);
                return Ok(Slot::Conversation(Item { dropped, original, ..new_item(item, id) }));
            }
            Work::Lines { item, reason, lines } => {
                return Ok(Slot::Decided(match original::save_lines(&self.archive()?, &lines.0, &lines.1) {
                    Err(error) if ends_import(&error) => return Err(error),
                    Err(error) if error.kind() != ErrorKind::Erased => ImportEvent::Failed { item, error },
                    _ => ImportEvent::Skipped { item, reason },
                }));
            }
            Work::Large { rom, from } => {
                let (id, digest) = (rom.info().id().clone(), rom.info().digest());
                let archive = self.archive()?.compressing_by_default();
                let saved = archive.saving(&id).expect(digest).imported(from).save_from(rom);
                return self.slot_for_large(new_item(id.to_string(), id), saved);
            }
            Work::LargeFile { item, id, file } => {
                let saved = self.archive()?.compressing_by_default().saving(&id).save_file(&file);
                return self.slot_for_large(new_item(item, id), saved);
            }
            Work::Rom { item, rom, dropped } => {
                (Item { dropped, ..new_item(item, rom.id.clone()) }, self.batch()?.stage(rom))
            }
            Work::Plan { item, id, plan, from } => match plan.and_then(|plan| self.checked_plan(&id, plan, from)) {
                Ok(rom) => (new_item(item, id), self.batch()?.stage(rom)),
                Err(error) => (new_item(item, id), Err(error)),
            },
            Work::Dump { item, id, bytes, from } => {
                let staged = crate::replay::add_dump(self.batch()?, &id, &bytes, from);
                (new_item(item, id), staged)
            }
            Work::Erased { leaf, erasure } => {
                let item = Item { is_erased: true, ..new_item(leaf.id.to_string(), leaf.id.clone()) };
                self.batch()?.stage_erased(*leaf, erasure);
                (item, Ok(()))
            }
        };
        match staged {
            Ok(()) => Ok(Slot::Staged(item)),
            Err(error) => self.event_for(item, Err(error)).map(Slot::Decided),
        }
    }

    /// A large ROM has a commit of its own, so its outcome is known at once.
    fn slot_for_large(&mut self, item: Item, saved: Result<Saved>) -> Result<Slot> {
        match saved {
            Err(error) if ends_import(&error) => Err(error),
            saved => self.event_for(item, saved).map(Slot::Decided),
        }
    }

    /// Checks a plan against the catalog and the plans that it calls.
    ///
    /// An imported plan must do what it did in the source. So it is refused if one of its callees in the source was not
    /// saved here with the same text.
    fn checked_plan(&self, id: &RomId, plan: Plan, from: Option<Provenance>) -> Result<NewRom> {
        let missing = |message: String| Error::invalid(message).with_code("DSL_COMPILE_ERROR");
        Linked::admit(Some(id.clone()), plan.clone(), self.catalog, |callee| match self.left_out.get(callee) {
            Some(LeftOut::Conflict) => {
                Err(RomKind::Plan.with_aikernel_code(Error::conflict("it differs in this archive")))
            }
            Some(LeftOut::Other) => Err(missing("it was not imported".into())),
            None => match &self.destination {
                Destination::New(_) => Err(missing("the source does not have it".into())),
                Destination::Existing(archive) => archive.load_plan(callee).map_err(|error| match error.kind() {
                    ErrorKind::Erased => missing(error.to_string()),
                    _ => error,
                }),
            },
        })?;
        Ok(NewRom { digest: Some(plan.digest()), from, ..NewRom::new(id.clone(), plan.text().into()) })
    }

    /// Reports an item as saved, skipped or failed. A busy archive is no fault of the item, so it ends the import
    /// instead.
    fn event_for(&mut self, item: Item, outcome: Result<Saved>) -> Result<ImportEvent> {
        let Item { name: item, id, dropped, original, is_erased } = item;
        let labels = self.labels.remove(&id).filter(|_| outcome.is_ok()).into_iter().flatten();
        self.due_labels.extend(labels.map(|label| Change::Label((&id).into(), label)));
        let kind = id.kind();
        if kind == RomKind::Plan && (is_erased || outcome.is_err()) {
            let is_conflict = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict);
            self.left_out.insert(id, if is_conflict { LeftOut::Conflict } else { LeftOut::Other });
        }
        let reason = match outcome {
            Ok(_) if is_erased => "it is erased at the source, and recorded as erased here".into(),
            Ok(saved) => return Ok(ImportEvent::Saved { saved, dropped, original }),
            Err(error) => match error.kind() {
                ErrorKind::Busy => return Err(error),
                ErrorKind::Untrusted if is_erased => {
                    "it is erased at the source; only the root key can record that".into()
                }
                ErrorKind::Erased => error.to_string(),
                // The dump's run, or a ROM that the dump refers to, is not in this archive.
                ErrorKind::NotFound if kind == RomKind::Dump && !error.has_cause(&ErrorCause::FileNotFound) => {
                    format!("{error:#}")
                }
                _ => return Ok(ImportEvent::Failed { item, error }),
            },
        };
        Ok(ImportEvent::Skipped { item, reason })
    }
}

/// Whether a large ROM's save failed because of the archive, as when its disk is full. The next ROM would fail too.
pub(super) fn ends_import(error: &Error) -> bool {
    error.kind() == ErrorKind::Busy
        || (error.kind() == ErrorKind::Io && !error.has_cause(&ErrorCause::SourceUnreadable))
}
