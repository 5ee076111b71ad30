//! Reading a stream as the forms that a source has had.

use std::collections::{HashMap, HashSet};

use crate::archive::Reader;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::ranges::Ranges;
use crate::base::stream_id::StreamId;
use crate::format::leaf::{EventLeaf, Leaf};

/// What is known of an event's bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Kept(Digest),
    /// They were this many. Their digest was salted, so it says nothing.
    Erased(u64),
    /// The event keeps the place of a line that was withheld.
    Gap,
    /// The event is damaged, or a stolen key signed it. It matches nothing, so its line is stored anew.
    Unusable,
}

/// The forms of a source that a stream has.
#[derive(Default)]
pub(crate) struct Forms {
    /// The number that the stream's next event gets.
    pub(super) end: u64,
    /// The number and the content of each event of the present form.
    pub(super) present: Vec<(u64, Content)>,
    /// The size and the content of every event, by its number.
    pub(super) all: Vec<(u64, Content)>,
    /// Each kept event, by the event before it in its form and by its digest.
    pub(super) following: HashMap<(Option<u64>, Digest), u64>,
    /// The digests of the kept events.
    pub(super) kept: HashSet<Digest>,
    /// The numbers of the erased events, and their sizes.
    pub(super) erased: Ranges,
    pub(super) erased_sizes: HashSet<u64>,
    /// Whether an import or a hook began the stream. They give the first event's `line`, and nothing else does.
    pub(super) is_original: bool,
    /// The index of the last event's leaf.
    pub(crate) last_leaf: Option<u64>,
}

impl Forms {
    /// Reads every event of `stream`, which need not exist.
    pub(crate) fn read(reader: &Reader, stream: &StreamId) -> Result<Self> {
        let (end, erased) =
            reader.with_ledger(|ledger| Ok((ledger.stream_end(stream)?, ledger.erased_events(stream)?)))?;
        let (mut forms, mut events) = (Self { erased, ..Self::default() }, reader.events(stream).ending_before(end));
        for seq in 0..end {
            let (leaf, index, content) = match events.next() {
                Some(Ok(event)) => {
                    let content =
                        event.bytes().map_or(Content::Erased(event.size()), |bytes| Content::Kept(Digest::of(bytes)));
                    let index = event.index();
                    (event.leaf, index, content)
                }
                Some(Err(error)) if error.is_incidental() => return Err(error),
                _ => leaf_of(reader, stream, seq).map(|(leaf, index)| (leaf, index, Content::Unusable))?,
            };
            forms.add(leaf.line, leaf.size, content);
            forms.last_leaf = Some(index);
        }
        Ok(forms)
    }

    /// Adds the stream's next event.
    pub(super) fn add(&mut self, line: Option<u64>, size: u64, content: Content) {
        self.is_original |= self.end == 0 && line.is_some();
        self.present.truncate(line.and_then(|line| line.try_into().ok()).unwrap_or(usize::MAX));
        let content = if size == 0 && self.is_original { Content::Gap } else { content };
        match content {
            Content::Kept(digest) => {
                self.following.insert((self.present.last().map(|(seq, _)| *seq), digest), self.end);
                self.kept.insert(digest);
            }
            Content::Erased(size) => _ = self.erased_sizes.insert(size),
            Content::Gap | Content::Unusable => {}
        }
        self.present.push((self.end, content));
        self.all.push((size, content));
        self.end += 1;
    }

    /// The number of each event of the present form, or `None` in the place of a line that was erased or withheld.
    pub(crate) fn present_events(&self) -> impl Iterator<Item = Option<u64>> {
        self.present.iter().map(|(seq, content)| (!content.is_missing()).then_some(*seq))
    }

    /// As [`present_events`](Self::present_events), with `None` also for an event that cannot be read.
    pub(crate) fn readable_events(&self) -> impl Iterator<Item = Option<u64>> {
        self.present.iter().map(|(seq, content)| matches!(content, Content::Kept(_)).then_some(*seq))
    }
}

impl Content {
    /// Whether the event's line was erased or withheld.
    pub(super) fn is_missing(self) -> bool {
        matches!(self, Self::Erased(_) | Self::Gap)
    }
}

/// The leaf of an event, whoever signed it, and its index.
fn leaf_of(reader: &Reader, stream: &StreamId, seq: u64) -> Result<(EventLeaf, u64)> {
    let signed = reader.with_ledger(|ledger| ledger.numbered_event(stream, seq))?;
    match signed.leaf {
        Leaf::Event(leaf) => Ok((leaf, signed.index)),
        _ => Err(Error::internal("an event has another kind of leaf")),
    }
}
