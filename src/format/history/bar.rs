//! Bars: the texts in `erase` leaves that keep an erased conversation from being saved again.

use std::collections::HashMap;

use super::conversation::{Circumstance, Mark, Reach};
use super::options::Fingerprint;
use super::stages::{each_beginning, hash_texts};
use super::{EachTurn, HistoryOptions, Identity, PARENT_KEY};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::{RomId, RomKind};

const ON_SOURCE_ID: &str = "source-id:";
const ON_MESSAGES: &str = "messages:";
const ON_NAME: &str = "name:";
const ON_SERIES: &str = "history://";

/// Bytes of a source id or file stem that go into a name. This leaves room for the hash in any file system's names.
const STEM_BYTES: usize = 200;
/// Hex digits of the fingerprint that ends an imported conversation's name.
const FINGERPRINT_DIGITS: usize = 12;

/// The `series` of an `erase` leaf. `docs/format.md` defines its four forms.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Bar(String);

impl Bar {
    /// How the bars begin that are made from a history's content.
    pub(crate) const BY_CONTENT: [&str; 2] = [ON_SOURCE_ID, ON_MESSAGES];
    /// How the bars begin that go by [`Remains`].
    pub(crate) const BY_REMAINS: [&str; 2] = [ON_NAME, ON_SERIES];

    /// Takes a leaf's text as it is. A form that is not known bars nothing.
    pub(crate) fn from_text(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub(super) fn on_source_id(key: Digest) -> Self {
        Self(format!("{ON_SOURCE_ID}{}", key.to_hex()))
    }

    pub(super) fn on_messages(Mark { messages, circumstance }: Mark<Digest>, reach: Reach) -> Self {
        let id = |has_id| if has_id { "id" } else { "no id" };
        let circumstance = match circumstance {
            Circumstance::Id(id) => id.to_string(),
            Circumstance::StartedAt { time, has_id } => format!("{}, {}", time.stamp(), id(has_id)),
            Circumstance::Dated { has_id } => format!("dated, {}", id(has_id)),
            Circumstance::Undated { has_id } => format!("undated, {}", id(has_id)),
        };
        let reach = if reach == Reach::Onward { "onward" } else { "exact" };
        let tag = hash_texts(&[messages.as_bytes(), reach.as_bytes(), circumstance.as_bytes()]);
        Self(format!("{}{:.16}", Self::start_for(messages), tag.to_hex()))
    }

    /// How every bar on these messages begins, so that one look-up tells that there is none.
    pub(crate) fn start_for(messages: Digest) -> String {
        format!("{ON_MESSAGES}{}:", messages.to_hex())
    }

    /// The bar on whatever continues the erased import `id`.
    pub(crate) fn on_name(id: &RomId) -> Option<Self> {
        series_of(id).map(|_| Self(format!("{ON_NAME}{id}")))
    }

    /// The bar on every import whose id gives the stem of `id`, and on whatever continues one erased with that stem.
    pub(crate) fn on_series(id: &RomId) -> Option<Self> {
        series_of(id).map(Self::from_text)
    }

    /// The history that a bar on a name names.
    pub(crate) fn name(&self) -> Option<RomId> {
        self.0.strip_prefix(ON_NAME)?.parse().ok()
    }

    /// The series that a bar on a series names.
    pub(crate) fn series(&self) -> Option<&str> {
        self.0.starts_with(ON_SERIES).then_some(&self.0)
    }

    /// Whether it keeps out every history with some id.
    pub(crate) fn goes_by_id(&self) -> bool {
        self.0.starts_with(ON_SOURCE_ID) || self.0.starts_with(ON_SERIES)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// The name of an imported conversation, which changes whenever its content does.
pub(crate) fn imported_name(id_or_file_stem: &str, options: &HistoryOptions, turns: EachTurn<'_>) -> Result<String> {
    let mut last_time = None;
    turns(&mut |turn| last_time = Some(turn.timestamp))?;
    let mut fingerprint = options.fingerprint(last_time);
    turns(&mut |turn| fingerprint.add(turn.trimmed()))?;
    Ok(format!("{}-{}", stem(id_or_file_stem), digits(fingerprint)))
}

/// The id of a history without its `-` and fingerprint, if it ends as an imported conversation's does.
pub(crate) fn series_of(id: &RomId) -> Option<&str> {
    split_name(id).map(|(series, _)| series)
}

fn split_name(id: &RomId) -> Option<(&str, &str)> {
    let (series, digits) = id.as_str().rsplit_once('-')?;
    let is_hex = digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    (is_hex && digits.len() == FINGERPRINT_DIGITS && id.kind() == RomKind::History).then_some((series, digits))
}

fn digits(fingerprint: Fingerprint) -> String {
    format!("{:.FINGERPRINT_DIGITS$}", fingerprint.finish().to_hex())
}

/// Makes a text one path segment that every common file system can hold and that shows as it is.
fn stem(text: &str) -> String {
    let unsafe_in_name = |c: char| {
        c.is_control() || r#"/\:*?"<>|"#.contains(c) || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let text = text.trim();
    text[..text.floor_char_boundary(STEM_BYTES)].replace(unsafe_in_name, "_")
}

/// What the ledger still tells of imported conversations whose content is gone: their names and their turns' lengths.
#[derive(Default)]
pub(crate) struct Remains {
    stems: HashMap<String, Bar>,
    /// By the lengths of a history's turns, then by its fingerprint. A history saved as Markdown has no lengths.
    fingerprints: HashMap<Option<Digest>, HashMap<String, Bar>>,
}

impl Remains {
    pub(crate) fn is_empty(&self) -> bool {
        self.stems.is_empty() && self.fingerprints.is_empty()
    }

    /// Adds the stem of a bar on a series.
    pub(crate) fn add_stem(&mut self, bar: &Bar) {
        let stem = bar.series().and_then(|series| series.rsplit_once('/'));
        self.stems.extend(stem.map(|(_, stem)| (stem.to_owned(), bar.clone())));
    }

    /// Adds an erased history that `bar` covers.
    pub(crate) fn add_history(&mut self, id: &RomId, boundaries: Option<&[u64]>, bar: &Bar) {
        let Some((_, digits)) = split_name(id) else { return };
        let shape = boundaries.map(|boundaries| boundaries.as_chunks().0.iter().copied().fold(NO_SHAPE, shape_after));
        self.fingerprints.entry(shape).or_default().insert(digits.to_owned(), bar.clone());
    }

    /// The bar on the series of the conversation that started a subagent with this origin.
    pub(crate) fn find_parent(&self, origin: &HistoryOptions) -> Option<&Bar> {
        self.stems.get(&stem(origin.get(PARENT_KEY)?))
    }

    /// The bar of an erased history of which a history with this origin and these turns is a version.
    pub(crate) fn find(&self, origin: &HistoryOptions, turns: EachTurn<'_>) -> Result<Option<&Bar>> {
        if self.is_empty() {
            return Ok(None);
        }
        if let Some(bar) = Identity::name_stems(origin).find_map(|text| self.stems.get(&stem(&text))) {
            return Ok(Some(bar));
        }
        // A fingerprint takes a pass over its turns, so it is made only where the lengths fit.
        let (mut shape, mut length, mut fitting) = (NO_SHAPE, 0, HashMap::new());
        turns(&mut |turn| {
            (shape, length) = (shape_after(shape, [turn.role.len() as u64, turn.content.len() as u64]), length + 1);
            fitting.extend(self.fingerprints.get(&Some(shape)).map(|known| (length, known)));
        })?;
        let mut candidates = Vec::new();
        each_beginning(turns, &mut |beginning, last_time| {
            let without_lengths = self.fingerprints.get(&None).filter(|_| beginning.is_whole);
            let known = fitting.get(&beginning.length).copied().into_iter().chain(without_lengths);
            candidates.extend(known.map(|known| (beginning.length, last_time, known)));
        })?;
        for (mut left, last_time, known) in candidates {
            let mut fingerprint = origin.fingerprint(Some(last_time));
            turns(&mut |turn| {
                if left > 0 {
                    fingerprint.add(turn);
                    left -= 1;
                }
            })?;
            if let Some(bar) = known.get(&digits(fingerprint)) {
                return Ok(Some(bar));
            }
        }
        Ok(None)
    }
}

/// A *shape* is a hash of the lengths of some turns.
const NO_SHAPE: Digest = Digest::from_bytes([0; 32]);

fn shape_after(shape: Digest, [role, content]: [u64; 2]) -> Digest {
    Digest::of_parts(&[shape.as_bytes(), &role.to_be_bytes(), &content.to_be_bytes()])
}
