//! Making histories from the present form of a stream, such as one that a hook has filled.

use std::ops::Range;

use super::ImportOptions;
use super::chat::{self, Conversation, Format, Found, NoRelatedFiles};
use super::conversations::{Converter, Place};
use super::original::{Encoding, Forms, Named, Origin, Planner, Spool};
use super::pipeline::Feed;
use super::stop::ReadError;
use crate::archive::{Reader, no_such_stream};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::ranges::Ranges;
use crate::base::stream_id::StreamId;

pub(super) fn read(
    archive: &Reader,
    stream: &StreamId,
    options: &ImportOptions,
    feed: &mut Feed<'_>,
) -> Result<(), ReadError> {
    let (item, present) = (stream.as_str(), shown_events(archive, stream)?);
    if present.is_empty() {
        return Err(no_such_stream(stream).into());
    }
    let events = ranges_of(&present);
    if events.is_empty() {
        return Ok(feed.skip(item, "its lines were erased, here or from its copy in another namespace")?);
    }
    if present.contains(&None) {
        feed.note(format!("{item}: its erased lines are left out"))?;
    }
    let text = text_of(archive, stream, &present, &events)?;
    let mut converter = Converter::new(options, Some(archive))?;
    converter.begin(Origin::Events { stream: stream.clone(), events });
    // The conversation's id may have been on a line that is erased.
    let (mut may_lack_id, mut is_empty) = (present.contains(&None), true);
    let outcome = chat::read(text.read_from(0), &NoRelatedFiles, &mut |found| {
        let mut place = Place { item, stem: "", related: &NoRelatedFiles };
        is_empty = false;
        match found {
            Found::Source(..) => Ok(()),
            Found::Conversation { label, format, read } => {
                let (stem, id) = Named::stem_and_id(stream, format);
                let known = Conversation::with_id(id.filter(|_| std::mem::take(&mut may_lack_id)));
                place.stem = stem;
                let read = read.map(|conversation| conversation.with_ids_of(known));
                converter.take(Found::Conversation { label, format, read }, place, feed)
            }
            found => converter.take(found, place, feed),
        }
    });
    match outcome {
        Err(ReadError::Fault(error)) => return Err(error.with_context(item).into()),
        outcome => outcome?,
    }
    if is_empty {
        feed.skip(item, "it holds no conversation")?;
    }
    Ok(converter.finish(feed)?)
}

/// The events of the present form, with `None` for each line that this stream or another of its conversation has erased.
fn shown_events(archive: &Reader, stream: &StreamId) -> Result<Vec<Option<u64>>> {
    let (forms, mut withheld) = (Forms::read(archive, stream)?, Ranges::default());
    if archive.with_ledger(|ledger| ledger.is_original(stream))? {
        for twin in Planner::new(archive)?.erasing(&Named::of_stream(stream))?.iter().filter(|twin| *twin != stream) {
            withheld.extend(forms.erased_in(&Forms::read(archive, twin)?).iter());
        }
    }
    Ok(forms.present_events().map(|seq| seq.filter(|seq| !withheld.contains(*seq))).collect())
}

/// The first conversation in what can be read of `stream`, which has these `forms`.
pub(super) fn first_conversation(
    archive: &Reader,
    stream: &StreamId,
    forms: &Forms,
) -> Result<Option<(Format, Conversation)>> {
    let (present, mut first) = (Vec::from_iter(forms.readable_events()), None);
    let text = text_of(archive, stream, &present, &ranges_of(&present))?;
    let outcome = chat::read(text.read_from(0), &NoRelatedFiles, &mut |found| {
        if let Found::Conversation { format, read: Ok(conversation), .. } = found {
            let id = Named::stem_and_id(stream, format).1.filter(|_| present.contains(&None));
            first.get_or_insert_with(|| (format, conversation.with_ids_of(Conversation::with_id(id))));
        }
        Ok(())
    });
    match outcome {
        Err(ReadError::Fault(error)) if error.is_incidental() => Err(error),
        _ => Ok(first),
    }
}

fn ranges_of(present: &[Option<u64>]) -> Vec<Range<u64>> {
    Ranges::from_iter(present.iter().flatten().map(|&seq| seq..seq + 1)).iter().collect()
}

/// The text that the `present` form makes. `events` are the numbers that it has, as ranges.
fn text_of(archive: &Reader, stream: &StreamId, present: &[Option<u64>], events: &[Range<u64>]) -> Result<Spool> {
    let events =
        events.iter().flat_map(|range| archive.events(stream).starting_at(range.start).ending_before(range.end));
    let erased = || Error::erased(format!("events of {stream} have just been erased"));
    let mut events = events.map(|event| event?.into_bytes().ok_or_else(erased)).peekable();
    let first = events.peek().and_then(|first| first.as_deref().ok()).unwrap_or_default();
    let mut text = Spool::default();
    // Only a file's first piece has its byte order mark, and that piece may be missing.
    let encoding = match first {
        [b'{', 0, ..] => Encoding::Utf16Le,
        [0, b'{', ..] => Encoding::Utf16Be,
        _ => Encoding::of(first),
    };
    if encoding != Encoding::of(first) && present.first() != Some(&None) {
        text.add(&encoding.encode("\u{feff}"))?;
    }
    let mut lacks_line_end = false;
    for run in present.chunk_by(|a, b| a.is_none() && b.is_none()) {
        // A program that appends one object at a time need not end each with a line end.
        if std::mem::take(&mut lacks_line_end) {
            text.add(b"\n")?;
        }
        let bytes = match run {
            [Some(_)] => events.next().unwrap_or_else(|| Err(erased()))?,
            _ => encoding.erased_line(text.size() == 0),
        };
        lacks_line_end = encoding == Encoding::Utf8 && bytes.len() < limits::EVENT_BYTES && bytes.ends_with(b"}");
        text.add(&bytes)?;
    }
    Ok(text)
}
