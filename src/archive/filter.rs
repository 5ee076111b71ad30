//! Choosing among ROMs, runs and streams by their labels, by when they were written, and by whom.

use super::{Reader, RomInfo, StreamInfo};
use crate::base::age::Age;
use crate::base::error::Result;
use crate::base::label::Label;
use crate::base::stream_id::AnyId;
use crate::base::time::Timestamp;

/// Keeps what has some labels, or was written in some span of time, or by someone. Whatever is set must all hold.
///
/// In a listing, the time and the writer of a ROM are those of its save, and those of a run are those of its start. A
/// stream is kept if the time from its first event to its last meets the span, and its writer is that of its first event.
/// [An erasure](crate::EraseTarget::Matching) takes only what lies wholly within the span. Times are by the writer's clock.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// use romdb::{Filter, Timestamp};
///
/// archive.acting_as("alice").save_material(&"material://docs/policy".parse()?, "No refunds.")?;
/// let recent = Filter::new().since(Timestamp::start_of("2020-03-01")?).by("alice");
/// assert_eq!(archive.list("").matching(recent).count(), 1);
/// assert_eq!(archive.list("").matching(Filter::new().label("customer=4711".parse()?)).count(), 0);
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Filter {
    since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
    by: Option<String>,
    pub(crate) labels: Vec<Label>,
}

impl Filter {
    /// A filter that keeps everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only what was written at `time` or later.
    pub fn since(mut self, time: Timestamp) -> Self {
        self.since = self.since.max(Some(time));
        self
    }

    /// Keeps only what was written at `time` or earlier.
    pub fn until(mut self, time: Timestamp) -> Self {
        self.until = Some(self.until.map_or(time, |until| until.min(time)));
        self
    }

    /// Keeps only what is at least this old now.
    pub fn older_than(self, age: Age) -> Self {
        self.until(age.before(Timestamp::now()))
    }

    /// Keeps only what the key of exactly this name signed, or what any key signed for the subject of this name.
    pub fn by(mut self, name: impl Into<String>) -> Self {
        self.by = Some(name.into());
        self
    }

    /// Keeps only what has this label. Calling it again adds another that must be there too.
    pub fn label(mut self, label: Label) -> Self {
        self.labels.push(label);
        self
    }

    /// Whether the filter keeps this ROM of `archive`.
    ///
    /// # Errors
    /// If the ROM's labels are needed and cannot be read.
    pub fn keeps(&self, archive: &Reader, rom: &RomInfo) -> Result<bool> {
        Ok(self.keeps_labels(archive, &rom.id().into())? && self.keeps_save(rom))
    }

    /// Whether `id` has all the labels.
    pub(crate) fn keeps_labels(&self, archive: &Reader, id: &AnyId) -> Result<bool> {
        for label in &self.labels {
            if !archive.with_ledger(|ledger| ledger.has_label(id, label))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The ids that begin with `prefix` and have all the labels, in the order of their text. `None` if there is no label.
    pub(crate) fn labelled_ids(&self, archive: &Reader, prefix: &str) -> Result<Option<Vec<AnyId>>> {
        let Some((first, others)) = self.labels.split_first() else { return Ok(None) };
        archive.with_ledger(|ledger| {
            let mut ids = ledger.labelled(first, prefix)?;
            for label in others {
                let kept = ids
                    .into_iter()
                    .filter_map(|id| ledger.has_label(&id, label).map(|has| has.then_some(id)).transpose());
                ids = kept.collect::<Result<_>>()?;
            }
            Ok(Some(ids))
        })
    }

    /// Whether the time or the writer can keep anything out.
    pub(crate) fn is_about_writes(&self) -> bool {
        self.since.is_some() || self.until.is_some() || self.by.is_some()
    }

    /// Whether the time and the writer of this ROM are as they should be.
    pub(crate) fn keeps_save(&self, rom: &RomInfo) -> bool {
        self.keeps_write(rom.saved_at(), rom.signed_by(), rom.saved_by())
    }

    /// The same for a stream.
    pub(crate) fn keeps_stream(&self, stream: &StreamInfo) -> bool {
        let nearest = self.since.map_or(stream.first_at, |since| since.max(stream.first_at).min(stream.last_at));
        self.keeps_write(nearest, &stream.signed_by, &stream.saved_by)
    }

    /// Whether the filter keeps what the key named `key_name` wrote at `time`, for `subject`.
    pub(crate) fn keeps_write(&self, time: Timestamp, key_name: &str, subject: &str) -> bool {
        self.keeps_time(time) && self.by.as_deref().is_none_or(|name| name == key_name || name == subject)
    }

    pub(crate) fn keeps_time(&self, time: Timestamp) -> bool {
        self.meets(time, time)
    }

    /// False if the filter keeps no time from `least` to `greatest`.
    pub(super) fn meets(&self, least: Timestamp, greatest: Timestamp) -> bool {
        self.since.is_none_or(|since| since <= greatest) && self.until.is_none_or(|until| least <= until)
    }
}
