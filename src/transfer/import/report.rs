//! What an import tells its caller.

use crate::archive::Saved;
use crate::base::error::Error;
use crate::base::stream_id::StreamId;

/// Something that happened during an import. Items are reported in order, each once its outcome is durable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ImportEvent {
    /// An item was saved, or was already in the archive.
    #[non_exhaustive]
    Saved {
        /// The ROM that holds it.
        saved: Saved,
        /// What the source has and the ROM does not.
        dropped: Dropped,
        /// For a conversation: the stream that has its source.
        original: Option<StreamId>,
    },
    /// A stream of another archive was copied, or was already here. The original of a history is not reported.
    #[non_exhaustive]
    Stream {
        /// Its id.
        stream: StreamId,
        /// How many events it has in the other archive.
        next: u64,
        /// Whether any of them is new here.
        created: bool,
    },
    /// An item was left out for a harmless reason: it is empty, erased or not a ROM.
    #[non_exhaustive]
    Skipped {
        /// The file, conversation or ROM.
        item: String,
        /// Why it was left out.
        reason: String,
    },
    /// An item was refused or could not be read. The others are not affected.
    #[non_exhaustive]
    Failed {
        /// The file, conversation or ROM.
        item: String,
        /// The cause.
        error: Error,
    },
    /// Something that people should know, such as a default that stood in for missing timestamps.
    Note(String),
    /// How much of the source has been read: bytes of an export, or ROMs of a tree or an archive.
    #[non_exhaustive]
    Progress {
        /// The amount so far.
        done: u64,
        /// The whole, where that is known.
        total: Option<u64>,
    },
}

/// Counts of what a conversation has and its history does not keep. Its [original](crate::Reader::original) has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Dropped {
    /// Branches other than the visible one: edited prompts, regenerated answers and undone turns.
    pub branches: u64,
    /// Images and attachments. The history has their names, and any text that the export extracted from them.
    pub files: u64,
    /// Lines, blocks and keys of which the history has only a `[not shown: …]` marker.
    pub not_shown: u64,
}

impl Dropped {
    pub(super) fn add(&mut self, other: Self) {
        self.branches += other.branches;
        self.files += other.files;
        self.not_shown += other.not_shown;
    }
}

/// The totals of an import.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[must_use = "an import succeeds even if some items failed"]
#[non_exhaustive]
pub struct ImportSummary {
    /// ROMs that are new.
    pub created: u64,
    /// ROMs that were already there.
    pub unchanged: u64,
    /// Streams of another archive that gave new events, apart from the originals of histories.
    pub streams: u64,
    /// Items left out for a harmless reason.
    pub skipped: u64,
    /// Items that were refused or could not be read.
    pub failed: u64,
    /// What the saved conversations do not keep.
    pub dropped: Dropped,
}

impl ImportSummary {
    pub(super) fn count(&mut self, event: &ImportEvent) {
        match event {
            ImportEvent::Saved { saved, dropped, .. } => {
                if saved.created() {
                    self.created += 1;
                } else {
                    self.unchanged += 1;
                }
                self.dropped.add(*dropped);
            }
            ImportEvent::Stream { created, .. } => self.streams += u64::from(*created),
            ImportEvent::Skipped { .. } => self.skipped += 1,
            ImportEvent::Failed { .. } => self.failed += 1,
            ImportEvent::Note(_) | ImportEvent::Progress { .. } => {}
        }
    }
}
