//! What the file keeps for the drivers of runs: their locks, and notes of the processes that they have at work.

use super::store::{Access, Ending, Note, RunLocks};
use super::{Archive, Reader};
use crate::base::error::Result;
use crate::base::id::RunId;

impl Reader {
    /// The run's locks, to be tested.
    pub(crate) fn run_locks_to_test(&self, run: &RunId) -> Result<RunLocks> {
        self.store().run_locks(run, Access::Read)
    }

    /// What the run's last driver noted about its processes.
    pub(crate) fn processes_of(&self, run: &RunId) -> Result<Option<Vec<u8>>> {
        self.with_view(|view| view.note(Note::Processes(run)))
    }

    /// If the file is a backup, or a follower that took over, the size that the ledger had then.
    pub(crate) fn copied_at(&self) -> Result<Option<u64>> {
        self.with_view(|view| view.copied_at())
    }
}

impl Archive {
    /// The run's locks, to be taken. They belong to the file, so a file that is about to be replaced is replaced first.
    pub(crate) fn run_locks_to_take(&self, run: &RunId) -> Result<RunLocks> {
        self.upgrade()?;
        self.store().run_locks(run, Access::Shared)
    }

    /// Whether `locks` are those of the file that the archive's path names now.
    pub(crate) fn still_has(&self, locks: &RunLocks) -> Result<bool> {
        self.store().still_has(locks)
    }

    /// Notes the processes that the run's driver has at work. An empty note says that there is none.
    pub(crate) fn note_processes(&self, run: &RunId, note: &[u8]) -> Result<()> {
        self.with_writer(|writer| writer.append(|to| to.set_note(Note::Processes(run), note).map(Ending::Commit)))
    }
}
