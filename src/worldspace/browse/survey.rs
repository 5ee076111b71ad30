//! Keeping the archive's counts, its growth and its timeline up to date.
//!
//! The first *pass* reads the whole ledger, on a thread of its own. Each later pass reads only the new leaves. An erasure
//! changes what older leaves count for, so a pass that meets one starts again from the first leaf.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::Query;
use crate::archive::{Census, Growth, Reader, Stats, Timeline};
use crate::base::error::{Error, Result};
use crate::base::threads::Pause;
use crate::format::leaf::Leaf;
use crate::worldspace::background::Background;
use crate::worldspace::view::View;

/// How long a request waits for the pass that it began. That is enough to catch up with a busy archive.
const PATIENCE: Duration = Duration::from_millis(250);
const LEAVES_PER_REPORT: u64 = 1024;

/// What the archive held when a pass ended.
#[derive(Serialize)]
pub struct Survey {
    pub stats: Stats,
    /// At most 200 points, oldest first.
    pub growth: Vec<Growth>,
}

pub struct SurveyState {
    /// `None` until the first pass has ended.
    pub latest: Option<Arc<Survey>>,
    /// While a pass is under way: how many leaves are counted, and how many there are.
    pub progress: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct Surveyor(Background<Results>);

#[derive(Default)]
struct Results {
    /// Where the next pass goes on. A pass under way has taken it.
    census: Census,
    latest: Option<Arc<Survey>>,
    timeline: Arc<Timeline>,
    progress: (u64, u64),
    /// Why the last pass failed.
    failure: Option<Error>,
}

impl Surveyor {
    /// Waits until no pass is under way.
    pub fn join(&self) {
        self.0.join();
    }

    /// Begins a pass, unless one is under way or nothing is new. True if it began one.
    fn catch_up(&self, view: &View) -> Result<bool> {
        let (reader, stop) = (view.archive().reader().clone(), view.space.drivers.pause.clone());
        let (size, mut state) = (reader.checkpoint()?.size(), self.0.lock());
        if state.is_at_work() || state.latest.as_ref().is_some_and(|survey| survey.stats.leaves.count >= size) {
            return Ok(false);
        }
        state.progress = (state.census.size(), size);
        self.0.begin(&mut state, "romdb-survey", &stop.clone(), move |shared| {
            let mut census = std::mem::take(&mut shared.lock().census);
            let counted = count(&reader, &mut census, &stop, |done| shared.lock().progress = (done, size.max(done)));
            let mut state = shared.lock();
            if counted.is_ok() {
                state.latest = Some(Arc::new(Survey { stats: census.stats.clone(), growth: census.timeline.growth() }));
                state.timeline = Arc::new(census.timeline.clone());
            }
            (state.census, state.failure) = (census, counted.err());
        })?;
        Ok(true)
    }
}

/// Adds the leaves that `census` lacks.
fn count(reader: &Reader, census: &mut Census, stop: &Pause, report: impl Fn(u64)) -> Result<()> {
    let is_first_pass = census.size() == 0;
    for entry in reader.ledger(census.size()) {
        stop.require_off()?;
        let entry = entry?;
        if !is_first_pass && matches!(entry.leaf, Leaf::Erase(_)) {
            *census = Census::default();
            return count(reader, census, stop, report);
        }
        census.add(reader, &entry)?;
        if census.size().is_multiple_of(LEAVES_PER_REPORT) {
            report(census.size());
        }
    }
    census.stats.finish(reader)
}

impl View {
    /// The latest counts. If the archive has grown since, this begins a pass, and waits for it only briefly.
    pub fn survey(&self) -> Result<SurveyState> {
        self.require_right_to("audit", "survey the archive")?;
        let surveyor = &self.space.surveyor;
        let patience = if surveyor.catch_up(self)? { self.time_to_wait(PATIENCE) } else { Duration::ZERO };
        let state = surveyor.0.wait(patience);
        match &state.failure {
            Some(error) if !state.is_at_work() => Err(error.clone()),
            _ => {
                Ok(SurveyState { latest: state.latest.clone(), progress: state.is_at_work().then_some(state.progress) })
            }
        }
    }

    /// The timeline as far as it is known, if the query has a span. It only saves work, so this does not wait for a pass.
    pub(super) fn timeline_for(&self, query: &Query) -> Result<Arc<Timeline>> {
        if !query.has_span() {
            return Ok(Arc::default());
        }
        self.space.surveyor.catch_up(self).map_err(|error| self.redacted(error))?;
        Ok(self.space.surveyor.0.lock().timeline.clone())
    }
}
