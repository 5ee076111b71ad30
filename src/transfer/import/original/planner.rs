//! Working out which events a stream needs for a source, and making them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use super::forms::{Content, Forms};
use super::matching::Match;
use super::source::PIECE_OVERHEAD;
use super::{Named, Shape, Source};
use crate::archive::{Archive, NewAppend, NewEvent, Reader};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::limits;
use crate::base::ranges::Ranges;
use crate::base::stream_id::StreamId;

/// The most memory for the events of one commit. If a source has more that is new, its first events go ahead.
const MOST_AT_ONCE: usize = limits::ROM_BYTES + (1 << 20);

/// Which stored events may stand for a source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reuse {
    /// Only those of the present form, because the source is the file as it is now.
    PresentForm,
    /// Also an earlier form that is the same, because the source may be an old copy.
    AnyForm,
}

/// What to do with a source.
pub(crate) struct Plan {
    /// The event of each of the first pieces, which the stream has.
    stored: Vec<u64>,
    /// The numbers of the withheld pieces.
    pub(crate) withheld: Ranges,
    /// Whether the new events begin another form.
    pub(crate) is_rewritten: bool,
}

/// Plans the appends of one commit. It reads each stream once, and counts what it has planned as stored.
pub(crate) struct Planner<'a> {
    reader: &'a Reader,
    streams: HashMap<StreamId, Forms>,
    /// The namespaces in which a stream may have erased events.
    namespaces: Vec<String>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(reader: &'a Reader) -> Result<Self> {
        let namespaces = reader
            .with_ledger(|ledger| if ledger.has_erasures() { ledger.stream_namespaces() } else { Ok(Vec::new()) })?;
        Ok(Self { reader, streams: HashMap::new(), namespaces })
    }

    pub(crate) fn forms(&mut self, stream: &StreamId) -> Result<&mut Forms> {
        Ok(match self.streams.entry(stream.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Forms::read(self.reader, stream)?),
        })
    }

    /// Frees the memory for the streams that have been read. Nothing that was planned may still be uncommitted.
    pub(crate) fn forget(&mut self) {
        self.streams.clear();
    }

    /// The streams of the same conversation, in any namespace, that have erased events.
    pub(crate) fn erasing(&self, named: &Named) -> Result<Vec<StreamId>> {
        if self.namespaces.is_empty() {
            return Ok(Vec::new());
        }
        let mut streams = vec![named.stream.clone()];
        for namespace in &self.namespaces {
            let aliases = named.names().filter_map(|name| StreamId::new(namespace, name).ok());
            streams.extend(aliases.filter(|alias| *alias != named.stream));
        }
        self.reader.with_ledger(|ledger| {
            let erasing = streams.into_iter().map(|it| Ok((!ledger.erased_events(&it)?.is_empty()).then_some(it)));
            erasing.filter_map(Result::transpose).collect()
        })
    }

    /// # Errors
    /// *Conflict* if the stream is another program's. *Erased* if a source that has no lines may hold what was erased.
    pub(crate) fn plan(&mut self, named: &Named, source: &Source, reuse: Reuse) -> Result<Plan> {
        let (stream, pieces) = (&named.stream, &source.pieces);
        let forms = self.forms(stream)?;
        let Match { stored, mut withheld, is_rewritten } = forms.compare(pieces);
        let is_stored = stored == pieces.len() && withheld.is_empty();
        let earlier = (reuse == Reuse::AnyForm && !is_stored).then(|| forms.find(pieces)).flatten();
        if earlier.is_none() && is_rewritten && !forms.is_original {
            return Err(Error::conflict(format!("{stream} is the name for its original, but has other events"))
                .with_help("that stream was not begun by `import` or `hook`; choose another namespace"));
        }
        let (is_stored, is_rewritten) = (is_stored || earlier.is_some(), is_rewritten && earlier.is_none());
        if earlier.is_some() {
            withheld = Ranges::default();
        }
        let stored = earlier.unwrap_or_else(|| forms.present[..stored].iter().map(|(seq, _)| *seq).collect());
        // A line that this stream has, and another has erased, must stay out of a history. A hook makes none.
        let first = if reuse == Reuse::AnyForm { 0 } else { stored.len() as u64 };
        for other in if first == source.len() { Vec::new() } else { self.erasing(named)? } {
            let theirs = if other == *stream { Ranges::default() } else { self.forms(&other)?.withheld(pieces) };
            if source.shape == Shape::Whole && !(is_stored && theirs.is_empty()) {
                return Err(Error::erased(format!(
                    "it may repeat what was erased from {other}; a cleaned copy needs another id"
                )));
            }
            withheld.extend(theirs.without(std::iter::once(0..first)).iter());
        }
        Ok(Plan { stored, withheld, is_rewritten })
    }

    /// Makes the events that `plan` calls for. Gives their append, and the numbers of all that hold the source.
    pub(crate) fn events(
        &mut self,
        archive: &Archive,
        stream: &StreamId,
        source: &Source,
        plan: &Plan,
    ) -> Result<(NewAppend, Vec<Range<u64>>)> {
        let made = make_events(archive, stream, self.forms(stream)?, source, plan);
        // After a failure, the forms may have events that will never be committed.
        made.inspect_err(|_| drop(self.streams.remove(stream)))
    }
}

impl Plan {
    /// How many of the source's pieces get a new event that is not a gap.
    pub(crate) fn new_lines(&self, source: &Source) -> u64 {
        (self.stored.len() as u64..source.len()).filter(|line| !self.withheld.contains(*line)).count() as u64
    }
}

fn make_events(
    archive: &Archive,
    stream: &StreamId,
    forms: &mut Forms,
    source: &Source,
    plan: &Plan,
) -> Result<(NewAppend, Vec<Range<u64>>)> {
    let begin = |forms: &Forms| NewAppend::planned(stream, forms.end, forms.erased.clone());
    let (mut append, mut weight, mut numbers) = (begin(forms), 0, plan.stored.clone());
    let mut line = (plan.is_rewritten || forms.end == 0).then_some(numbers.len() as u64);
    for (number, piece) in (0..).zip(&source.pieces).skip(plan.stored.len()) {
        let bytes = if plan.withheld.contains(number) { Vec::new() } else { source.bytes_of(piece)? };
        if weight + bytes.len() > MOST_AT_ONCE {
            archive.append_one(std::mem::replace(&mut append, begin(forms)))?;
            weight = 0;
        }
        weight += bytes.len() + PIECE_OVERHEAD;
        numbers.push(forms.end);
        forms.add(line, bytes.len() as u64, if bytes.is_empty() { Content::Gap } else { Content::Kept(piece.digest) });
        append.events.push(NewEvent::new(bytes)?.at_line(line.take()));
    }
    // The numbers within a form only go up, so a set keeps their order.
    let shown = (0..).zip(numbers).filter(|(line, _)| !plan.withheld.contains(*line));
    Ok((append, Ranges::from_iter(shown.map(|(_, seq)| seq..seq + 1)).iter().collect()))
}

/// Whether an append was refused because the stream has changed since the append was planned.
pub(crate) fn is_stale(error: &Error) -> bool {
    matches!(error.known_cause(), Some(ErrorCause::NextEvent(_)))
}

/// Fails once an append has been planned in vain so many `times` that another try seems useless.
pub(crate) fn too_contended(times: usize) -> Result<()> {
    if times < 200 {
        return Ok(());
    }
    Err(Error::busy("other writers keep changing the stream of a conversation").with_help("try again"))
}
