//! Listing runs, by status, plan, label, time and starter.

use super::{Run, summarize};
use crate::archive::{Filter, Reader};
use crate::base::error::{ErrorKind, Result};
use crate::base::id::{RomId, RunId};
use crate::base::status::StatusKind;
use crate::base::stream_id::AnyId;
use crate::format::leaf::Segment;

const PAGE: usize = 256;

/// The runs of an archive in the order of their ids, read in short transactions. [`Reader::runs`] makes one.
///
/// A run that cannot be read gives an error item, and the other runs still follow. An *untrusted* run is left out once
/// it is erased.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// # let host = romdb::Host::new(&archive);
/// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
/// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
/// use romdb::StatusKind;
///
/// let run = host.run(plan.id()).start()?;
/// let waiting = archive.runs().with_status(StatusKind::Suspended).collect::<romdb::Result<Vec<_>>>()?;
/// assert_eq!(waiting, [run]);
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "iterators are lazy"]
pub struct Runs {
    reader: Reader,
    after: Option<RunId>,
    page: std::vec::IntoIter<RunId>,
    is_last_page: bool,
    statuses: Vec<StatusKind>,
    plan: Option<RomId>,
    filter: Option<Filter>,
}

impl Runs {
    pub(super) fn new(reader: &Reader) -> Self {
        let (after, page, statuses, plan, filter) = Default::default();
        Self { reader: reader.clone(), after, page, is_last_page: false, statuses, plan, filter }
    }

    /// Begins after this id, for paging.
    pub fn after(mut self, run: &RunId) -> Self {
        (self.after, self.page, self.is_last_page) = (Some(run.clone()), Default::default(), false);
        self
    }

    /// Keeps only runs with this status. Calling it again adds another status. A finished run that is left out costs
    /// nothing.
    pub fn with_status(mut self, status: StatusKind) -> Self {
        self.statuses.push(status);
        self
    }

    /// Keeps only runs of this plan. Every run is still looked at.
    pub fn of_plan(mut self, plan: &RomId) -> Self {
        self.plan = Some(plan.clone());
        self
    }

    /// Keeps only runs that `filter` keeps: by their labels, by [`started_at`](Run::started_at), and by
    /// [`signed_by`](Run::signed_by) or [`started_by`](Run::started_by). Who decided a gate does not count.
    pub fn matching(mut self, filter: Filter) -> Self {
        self.filter = Some(filter).filter(|filter| *filter != Filter::new());
        self
    }

    /// Whether the run's first leaf has the plan, the time and the starter that are asked for. No record is read.
    fn has_wanted_start(&self, id: &RunId) -> Result<bool> {
        if self.plan.is_none() && self.filter.is_none() {
            return Ok(true);
        }
        let Segment { leaf, commit, .. } = self.reader.numbered_segment(id, 0)?;
        let subject = leaf.by.as_deref().unwrap_or(&commit.name);
        Ok((self.plan.is_none() || leaf.plan == self.plan)
            && self.filter.as_ref().is_none_or(|filter| filter.keeps_write(commit.time, &commit.name, subject)))
    }

    /// Finds the next ids. If the filter has labels, all the runs that have those make one page.
    fn turn_page(&mut self) -> Result<()> {
        let labelled = self.filter.as_ref().map(|filter| filter.labelled_ids(&self.reader, "")).transpose()?.flatten();
        let ids = if let Some(labelled) = labelled {
            let runs = labelled.into_iter().filter_map(|id| if let AnyId::Run(run) = id { Some(run) } else { None });
            runs.filter(|run| Some(run) > self.after.as_ref()).collect()
        } else {
            let ids = self.reader.run_ids(&self.statuses, self.after.as_ref(), PAGE)?;
            (self.is_last_page, self.after) = (ids.len() < PAGE, ids.last().cloned());
            ids
        };
        self.page = ids.into_iter();
        Ok(())
    }

    /// The run `id`, if it is wanted for all but its labels.
    pub(crate) fn read(&self, id: &RunId) -> Result<Option<Run>> {
        match self.read_if_wanted(id) {
            Err(error) if error.kind() == ErrorKind::Untrusted && self.reader.is_run_erased(id)? => Ok(None),
            read => read,
        }
    }

    fn read_if_wanted(&self, id: &RunId) -> Result<Option<Run>> {
        let wanted = |status: StatusKind| self.statuses.is_empty() || self.statuses.contains(&status);
        let last = self.reader.newest_segment(id)?;
        let may_be_wanted = match last.leaf.stage {
            // Such a run's status depends on its last record, and on whether its driver is alive.
            StatusKind::Running => {
                [StatusKind::Running, StatusKind::Interrupted, StatusKind::InDoubt].into_iter().any(wanted)
            }
            stage => wanted(stage),
        };
        if !may_be_wanted || !self.has_wanted_start(id)? {
            return Ok(None);
        }
        Ok(Some(summarize::current(&self.reader, last)?).filter(|run| wanted(run.status.kind())))
    }
}

impl Iterator for Runs {
    type Item = Result<Run>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.page.next() {
                Some(id) => {
                    let read = self.read(&id).map_err(|error| error.with_context(format_args!("run {id}")));
                    if let Some(item) = read.transpose() {
                        return Some(item);
                    }
                }
                None if self.is_last_page => return None,
                None => {
                    self.is_last_page = true;
                    if let Err(error) = self.turn_page() {
                        return Some(Err(error));
                    }
                }
            }
        }
    }
}

impl std::fmt::Debug for Runs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Runs").field("after", &self.after).field("statuses", &self.statuses).finish_non_exhaustive()
    }
}
