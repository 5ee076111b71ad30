//! Copying another archive's streams, with their labels and the links that make them the originals of histories.
//!
//! Every event keeps its number. So a stream is copied only as far as each of its events can be.

use std::ops::Range;

use super::ImportEvent;
use super::archives::{blame, require_proper};
use super::from_stream::first_conversation;
use super::histories::HistoryMaker;
use super::original::{Forms, Named, Planner};
use crate::archive::{
    Archive, ArchiveBars, Change, ErasedEvents, Event, NewAppend, NewEvent, Reader, RomInfo, StreamInfo,
};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result, if_readable};
use crate::base::id::RomId;
use crate::base::ranges::Ranges;
use crate::base::stream_id::StreamId;
use crate::base::time::Timestamp;
use crate::format::leaf::{Erasure, EventRange, OriginalLeaf};

/// About how much memory the events of one commit take.
const COMMIT_BYTES: usize = 16 << 20;
/// About how much memory an event takes beside its bytes.
const EVENT_OVERHEAD: usize = 512;

/// One stream, and how its copy is going.
struct Progress {
    info: StreamInfo,
    /// The source's `original` leaves that name it, oldest first.
    links: Vec<OriginalLeaf>,
    is_changed: bool,
    /// Why the rest of it is left out.
    refusal: Option<Error>,
}

struct Copier<'a> {
    archive: &'a Archive,
    source: &'a Reader,
    bars: Option<ArchiveBars>,
    /// Finds the streams that have erased events here.
    planner: Planner<'a>,
    streams: Vec<Progress>,
    /// The changes for the next commit, and the place in `streams` of each one's stream.
    changes: Vec<Change>,
    owners: Vec<usize>,
    bytes: usize,
}

/// Copies `streams` from `source`, after its ROMs, and gives the events to report. An error ends the import.
pub(super) fn copy(archive: &Archive, source: &Reader, streams: Vec<StreamInfo>) -> Result<Vec<ImportEvent>> {
    let begin = |info| Progress { info, links: Vec::new(), is_changed: false, refusal: None };
    let (bars, streams) = (archive.bars()?, streams.into_iter().map(begin).collect());
    let planner = Planner::new(archive)?;
    let mut copier =
        Copier { archive, source, bars, planner, streams, changes: Vec::new(), owners: Vec::new(), bytes: 0 };
    // Labels and links can name only events that are committed.
    for step in [Copier::stage_events, Copier::stage_labels_and_links] {
        for number in 0..copier.streams.len() {
            match step(&mut copier, number) {
                Err(error) if error.is_incidental() => return Err(error),
                Err(error) => _ = copier.streams[number].refusal.get_or_insert(error),
                Ok(()) => {}
            }
        }
        copier.commit()?;
    }
    Ok(copier.streams.into_iter().filter_map(Progress::event).collect())
}

impl Copier<'_> {
    fn stage_events(&mut self, number: usize) -> Result<()> {
        let (source, StreamInfo { stream, next, .. }) = (self.source, self.streams[number].info.clone());
        let blamed = |error| blame(source, error);
        let links = source.with_ledger(|ledger| ledger.originals_in(&stream, u64::MAX)).map_err(blamed)?;
        links.iter().try_for_each(|link| self.require_not_erased(&link.id))?;
        self.streams[number].links = links;
        let erased_here = self.archive.with_ledger(|ledger| ledger.erased_events(&stream))?;
        let erased_there = source.with_ledger(|ledger| ledger.erased_events(&stream)).map_err(blamed)?;
        let first_erased_only_here = erased_here.clone().without(erased_there.iter()).iter().next();
        let end_here = self.archive.with_ledger(|ledger| ledger.stream_end(&stream))?;
        if self.bars.is_some()
            && (end_here < next || first_erased_only_here.is_some())
            && source.with_ledger(|ledger| ledger.is_original(&stream)).map_err(blamed)?
        {
            let forms = Forms::read(source, &stream).map_err(blamed)?;
            self.require_admitted(&stream, &forms)?;
            self.require_no_erased_line(&stream, &forms, end_here)?;
        }
        for Range { start, end } in Ranges::from(0..next).without(erased_here.iter()).iter() {
            for event in source.events(&stream).starting_at(start).ending_before(end) {
                let event = event.map_err(blamed)?;
                if first_erased_only_here.is_some() && event.seq() >= end_here && event.leaf.line.is_some() {
                    return Err(Error::erased("its file was rewritten, and may repeat lines that were erased here"));
                }
                if self.streams[number].refusal.is_some() {
                    return Ok(());
                }
                self.stage_event(number, event)?;
            }
        }
        // An append of nothing gives the stream the handle's labels.
        self.stage(number, Change::Append(NewAppend::new(&stream, None, Vec::<Vec<u8>>::new())?));
        Ok(())
    }

    /// Refuses the original of a history that the source holds, and that this archive has erased or barred.
    fn require_not_erased(&self, history: &RomId) -> Result<()> {
        let Some(bars) = &self.bars else { return Ok(()) };
        if info_of(self.source, history)?.is_none_or(|info| info.is_erased()) {
            return Ok(());
        }
        let is_refused = match info_of(self.archive, history)? {
            Some(info) => info.is_erased(),
            None => !bars.is_empty() && !bars.against(&self.source.load_history(history)?)?.is_empty(),
        };
        if is_refused {
            return Err(Error::erased(format!("it is the original of {history}, which is erased from this archive")));
        }
        Ok(())
    }

    /// Refuses the original of a conversation that this archive has erased or barred, even if no history links to it.
    fn require_admitted(&self, stream: &StreamId, forms: &Forms) -> Result<()> {
        let first = first_conversation(self.source, stream, forms).map_err(|error| blame(self.source, error))?;
        let Some((format, conversation)) = first else { return Ok(()) };
        let stem = Named::stem_and_id(stream, format).0;
        let maker = |archive| HistoryMaker::new(stream.namespace(), Timestamp::UNIX_EPOCH, archive);
        let here = maker(Some(self.archive))?;
        match here.admit(&conversation, format, stem) {
            Err(error) if error.kind() == ErrorKind::Erased => {
                let history = maker(None)?.make(&conversation, format, stem);
                let is_barred = history.is_ok_and(|history| here.require_unbarred(history).is_err());
                // Short of a bar, the source chose to keep this stream beside its own erasure, and a copy keeps it too.
                let is_erased_there = maker(Some(self.source))?.admit(&conversation, format, stem).is_err();
                if is_barred || !is_erased_there { Err(error) } else { Ok(()) }
            }
            Err(error) if error.is_incidental() => Err(error),
            _ => Ok(()),
        }
    }

    /// Refuses an original whose events from `first` on may have a line that this archive alone has erased.
    fn require_no_erased_line(&self, stream: &StreamId, forms: &Forms, first: u64) -> Result<()> {
        for twin in self.planner.erasing(&Named::of_stream(stream))? {
            let erased = |archive: &Reader| archive.with_ledger(|ledger| ledger.erased_events(&twin));
            let erased_there = erased(self.source).map_err(|error| blame(self.source, error))?;
            if !erased(self.archive)?.without(erased_there.iter()).is_empty()
                && forms.erased_in(&Forms::read(self.archive, &twin)?).overlaps(&(first..u64::MAX))
            {
                return Err(Error::erased(format!("it may have lines that were erased from {twin}")));
            }
        }
        Ok(())
    }

    /// Adds `event` to the last change if it continues that one, and else begins another.
    fn stage_event(&mut self, number: usize, event: Event) -> Result<()> {
        let (leaf, seq) = (event.leaf.clone(), event.seq());
        let last = self.changes.last_mut().filter(|_| self.owners.last() == Some(&number));
        self.bytes += EVENT_OVERHEAD + event.bytes().map_or(0, <[u8]>::len);
        let this = Erasure::Events(EventRange::of_one(&leaf.stream, seq));
        match (event.into_bytes().map(NewEvent::new).transpose()?, last) {
            (Some(new), Some(Change::Append(last))) if last.after().at == Some(seq) => {
                last.may_repeat |= leaf.repeats.is_some();
                last.events.push(new.at_line(leaf.line));
            }
            (Some(new), _) => {
                let (events, may_repeat) = (vec![new.at_line(leaf.line)], leaf.repeats.is_some());
                let append = NewAppend { stream: leaf.stream, at: Some(seq), events, may_repeat, erased_seen: None };
                self.stage(number, Change::Append(append));
            }
            (None, Some(Change::ErasedEvents(last)))
                if last.erasure.target.covers(&this) && last.events.last().is_some_and(|it| it.seq + 1 == seq) =>
            {
                last.events.push(leaf);
            }
            (None, _) => {
                let erasure = self.source.erasure(&this).map_err(|error| blame(self.source, error))?;
                let erasure = erasure.ok_or_else(|| Error::corrupt("no erasure accounts for a missing event"))?;
                require_proper(self.source, &erasure.target)?;
                let erased = ErasedEvents { stream: leaf.stream.clone(), events: vec![leaf], erasure };
                self.stage(number, Change::ErasedEvents(Box::new(erased)));
            }
        }
        if self.bytes >= COMMIT_BYTES { self.commit() } else { Ok(()) }
    }

    fn stage_labels_and_links(&mut self, number: usize) -> Result<()> {
        let Progress { info, links, refusal, .. } = &self.streams[number];
        // Even a part of the stream gets its labels, so that an erasure by label finds that part.
        if refusal.is_some() && !self.has_begun(&info.stream)? {
            return Ok(());
        }
        let labels = info.labels.iter().map(|label| Change::Label((&info.stream).into(), label.clone()));
        let mut changes = Vec::from_iter(labels);
        for link in links.iter().filter(|_| refusal.is_none()) {
            let digest = |archive| Ok::<_, Error>(info_of(archive, &link.id)?.map(|info| info.digest()));
            if digest(self.archive)?.is_some() && digest(self.archive)? == digest(self.source)? {
                changes.push(Change::Original(link.clone()));
            }
        }
        for change in changes {
            self.stage(number, change);
        }
        Ok(())
    }

    /// Whether this archive's `stream` begins as the source's does.
    fn has_begun(&self, stream: &StreamId) -> Result<bool> {
        let both = if_readable(self.archive.event(stream, 0).and_then(|own| Ok((own, self.source.event(stream, 0)?))))?;
        Ok(both.is_some_and(|(own, theirs)| own.size() == theirs.size() && own.bytes() == theirs.bytes()))
    }

    fn stage(&mut self, number: usize, change: Change) {
        self.changes.push(change);
        self.owners.push(number);
    }

    fn commit(&mut self) -> Result<()> {
        self.bytes = 0;
        let (owners, changes) = (std::mem::take(&mut self.owners), std::mem::take(&mut self.changes));
        for (number, outcome) in owners.into_iter().zip(self.archive.commit_each(changes)?) {
            let stream = &mut self.streams[number];
            match outcome {
                Ok(is_changed) => stream.is_changed |= is_changed,
                Err(error) => _ = stream.refusal.get_or_insert(error),
            }
        }
        Ok(())
    }
}

impl Progress {
    /// What to report. An original is part of its history, so only its refusal is reported.
    fn event(self) -> Option<ImportEvent> {
        let Self { info: StreamInfo { stream, next, .. }, links, is_changed, refusal } = self;
        let item = stream.to_string();
        match refusal {
            None => links.is_empty().then_some(ImportEvent::Stream { stream, next, created: is_changed }),
            Some(error) if error.kind() == ErrorKind::Erased => {
                Some(ImportEvent::Skipped { item, reason: error.to_string() })
            }
            Some(error) if matches!(error.known_cause(), Some(ErrorCause::NextEvent(_))) => {
                let error = error.with_help("this archive has another stream of that name; import into a new archive");
                Some(ImportEvent::Failed { item, error })
            }
            Some(error) => Some(ImportEvent::Failed { item, error }),
        }
    }
}

/// What `archive` has under a history's name, if that may be acted on.
fn info_of(archive: &Reader, history: &RomId) -> Result<Option<RomInfo>> {
    match archive.info(history) {
        Ok(info) => Ok(Some(info)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Untrusted) => Ok(None),
        Err(error) => Err(error),
    }
}
