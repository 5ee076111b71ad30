//! Labels, holds and erasure.

use pyo3::prelude::*;
use romdb::{AnyId, EraseOptions, EraseTarget, EventRange, HoldTarget, Label, Result};

use crate::arguments::{Conditions, Parsed};
use crate::call::{released, released_json};
use crate::handle::Handle;

/// What `romdb._retention.Erasure` holds.
#[derive(FromPyObject)]
struct Erasure {
    ids: Vec<String>,
    ranges: Vec<(String, u64, u64)>,
    /// With these, the ids only say where to look.
    conditions: Option<Conditions>,
    all_names: bool,
    all_versions: bool,
    this_name: bool,
    skip_held: bool,
}

impl Erasure {
    fn parse(self, reason: &str) -> Result<(Vec<EraseTarget>, EraseOptions)> {
        let mut targets = match self.conditions {
            Some(conditions) => EraseTarget::matching_within(&self.ids, conditions.filter()?)?,
            None => self.ids.iter().map(|id| id.parse()).collect::<Result<_>>()?,
        };
        for (stream, start, end) in self.ranges {
            targets.push(EventRange::new(&stream.parse()?, start..end).into());
        }
        let options = EraseOptions::new(reason).all_names(self.all_names).all_versions(self.all_versions);
        Ok((targets, options.this_name(self.this_name).skip_held(self.skip_held)))
    }
}

/// What a hold keeps, from the name that its kind has in JSON and its text.
fn hold_target(kind: &str, text: &str) -> Result<HoldTarget> {
    match kind {
        "label" => text.parse().map(HoldTarget::Label),
        "least_age" => text.parse().map(HoldTarget::LeastAge),
        _ => text.parse().map(HoldTarget::Id),
    }
}

#[pymethods]
impl Handle {
    fn label(&self, py: Python<'_>, id: Parsed<AnyId>, labels: Vec<Parsed<Label>>) -> PyResult<bool> {
        let archive = self.archive(py)?;
        released(py, || labels.iter().try_fold(false, |added, label| Ok(archive.label(&id.0, &label.0)? | added)))
    }

    fn labels(&self, py: Python<'_>, id: Parsed<AnyId>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || reader.labels(id.0))
    }

    fn labelled(&self, py: Python<'_>, label: Parsed<Label>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || reader.labelled(&label.0))
    }

    fn hold(&self, py: Python<'_>, kind: &str, target: &str, reason: &str) -> PyResult<bool> {
        let archive = self.archive(py)?;
        released(py, || archive.hold(hold_target(kind, target)?, reason))
    }

    fn release(&self, py: Python<'_>, kind: &str, target: &str, reason: &str) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || archive.release(hold_target(kind, target)?, reason))
    }

    fn holds(&self, py: Python<'_>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || reader.holds())
    }

    fn erase(&self, py: Python<'_>, erasure: Erasure, reason: &str) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || erasure.parse(reason).and_then(|(targets, options)| archive.erase(targets, &options)))
    }

    fn erase_dry_run(&self, py: Python<'_>, erasure: Erasure) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || erasure.parse("").and_then(|(targets, options)| reader.erase_dry_run(targets, &options)))
    }

    fn acknowledge(&self, py: Python<'_>, indexes: Vec<u64>, reason: &str) -> PyResult<()> {
        let archive = self.archive(py)?;
        released(py, || archive.acknowledge(indexes, reason))
    }
}
