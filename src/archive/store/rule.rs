//! The rules that make the file survive a crash, by name.
//!
//! The store always follows all of them. They have names so that the fault simulation can take each one out in turn, and
//! show that something is then lost.

/// A sync, or a step that must come before another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// A write is synced before it is acknowledged.
    SyncWrite,
    /// A write gets its mark only after its sync.
    MarkAfterSync,
    /// A write that fails is cut off the file before anyone can read it.
    TruncateFailedWrite,
    /// A last write with no mark counts only if its content matches its checksum.
    CheckUnmarkedContent,
    /// A reader ignores a write with no mark while a writer is at work.
    HideWriteInProgress,
    /// A reader syncs a write with no mark before it shows that write.
    SyncBeforeShowing,
    /// The next writer writes an unmarked write again, since a failed sync may have dropped it.
    RewriteUnmarked,
    /// The next writer syncs an unmarked write before it marks that write.
    SyncUnmarked,
    /// The next writer cuts an unfinished write off the file.
    TruncateUnfinished,
    /// A fold writes the header's record of the present index again, since a failed sync may have dropped it.
    RewriteIndexRecord,
    /// A fold syncs that record before it reuses the pages of an older index.
    SyncIndexRecord,
    /// A fold leaves alone the pages of an index that a reader has pinned.
    KeepPinnedPages,
    /// A fold syncs its pages before the header names them.
    SyncPages,
    /// A failed commit is durably gone before the pieces that it took are freed.
    SyncBeforeFreeing,
    /// Bytes that are erased, freed or mended in place are synced before that is reported.
    SyncOverwrite,
    /// The next writer repeats an erasure that has no frame after it.
    RepeatErasure,
    /// A new file is synced before it takes the old file's name.
    SyncDraft,
    /// The folder is synced before anything is written to a file that has a new name.
    SyncFolder,
}
