//! Choosing among ROMs and runs by when they were written, and by whom.

use super::RomInfo;
use crate::base::time::Timestamp;

/// Keeps what was written in some span of time, or by someone. Whatever is set must all hold.
///
/// For a ROM, that is about its save. For a run, it is about its start: see [`Runs::matching`](crate::Runs::matching).
/// Times are by the writer's clock.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// use romdb::{Filter, Timestamp};
///
/// let saved = archive.acting_as("alice").save_material(&"material://docs/policy".parse()?, "No refunds.")?;
/// let info = archive.info(saved.id())?;
/// assert!(Filter::new().since(Timestamp::start_of("2020-03-01")?).by("alice").keeps(&info));
/// assert!(!Filter::new().until(Timestamp::end_of("2020-03-31")?).keeps(&info));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Filter {
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    by: Option<String>,
}

impl Filter {
    /// A filter that keeps everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only what was written at `time` or later.
    pub fn since(mut self, time: Timestamp) -> Self {
        self.since = Some(time);
        self
    }

    /// Keeps only what was written at `time` or earlier.
    pub fn until(mut self, time: Timestamp) -> Self {
        self.until = Some(time);
        self
    }

    /// Keeps only what the key of exactly this name signed, or what any key signed for the subject of this name.
    pub fn by(mut self, name: impl Into<String>) -> Self {
        self.by = Some(name.into());
        self
    }

    /// Whether the filter keeps this ROM.
    pub fn keeps(&self, rom: &RomInfo) -> bool {
        self.keeps_write(rom.saved_at(), rom.signed_by(), rom.saved_by())
    }

    /// Whether the filter keeps what the key named `key_name` wrote at `time`, for `subject`.
    pub(crate) fn keeps_write(&self, time: Timestamp, key_name: &str, subject: &str) -> bool {
        self.since.is_none_or(|since| since <= time)
            && self.until.is_none_or(|until| time <= until)
            && self.by.as_deref().is_none_or(|name| name == key_name || name == subject)
    }
}
