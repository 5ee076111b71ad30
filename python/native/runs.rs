//! Looking at runs, and deciding their gates. None of this needs a capability.

use pyo3::prelude::*;
use romdb::{Answer, Decision, Gate, GateRequest, Replayer, Result, RomId, RomRef, RunId, Runs, StatusKind};

use crate::arguments::{Conditions, Parsed, unwrapped};
use crate::call::{json, released, released_json};
use crate::handle::Handle;
use crate::items::Items;
use crate::keys::Signing;

/// What `romdb._runs.Answer` holds.
#[derive(FromPyObject)]
pub struct GivenAnswer {
    approved: bool,
    reason: String,
    /// The JSON of the changes to the run's value.
    changes: Option<Vec<u8>>,
}

impl GivenAnswer {
    fn parse(self) -> Result<Answer> {
        match (self.approved, self.changes) {
            (true, Some(changes)) => Answer::approve_with_json(self.reason, &changes),
            (true, None) => Ok(Answer::approve(self.reason)),
            (false, _) => Ok(Answer::reject(self.reason)),
        }
    }
}

#[pymethods]
impl Handle {
    fn run(&self, py: Python<'_>, run: Parsed<RunId>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || reader.run(&run.0))
    }

    fn runs(
        &self,
        py: Python<'_>,
        status: Option<Parsed<StatusKind>>,
        plan: Option<Parsed<RomId>>,
        conditions: Conditions,
    ) -> PyResult<Items> {
        let runs = unwrapped(status).fold(self.reader(py)?.runs(), Runs::with_status);
        let runs = unwrapped(plan).fold(runs, |runs, plan| runs.of_plan(&plan));
        released(py, || Ok(Items::new(runs.matching(conditions.filter()?))))
    }

    fn timeline(&self, py: Python<'_>, run: Parsed<RunId>) -> PyResult<Vec<String>> {
        let (reader, mut events) = (self.reader(py)?, Vec::new());
        released(py, || reader.timeline(&run.0, |progress| json(progress).map(|event| events.push(event))))?;
        Ok(events)
    }

    fn gate(&self, py: Python<'_>, gate: Parsed<Gate>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || reader.gate(&gate.0))
    }

    fn decide(&self, py: Python<'_>, gate: Parsed<Gate>, answer: GivenAnswer) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || archive.decide(&gate.0, answer.parse()?))
    }

    fn submit(&self, py: Python<'_>, decision: &[u8]) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || archive.submit(&Decision::from_json(decision)?))
    }

    fn cancel(&self, py: Python<'_>, run: Parsed<RunId>, reason: &str) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || archive.cancel(&run.0, reason))
    }

    fn dump(&self, py: Python<'_>, run: Parsed<RunId>) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || archive.dump(&run.0))
    }

    fn replay(&self, py: Python<'_>, dump: Parsed<RomRef>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || Replayer::offline().replay(&reader, dump.0))
    }
}

#[pyfunction]
pub fn parse_gate_request(py: Python<'_>, request: &[u8]) -> PyResult<String> {
    released_json(py, || GateRequest::from_json(request))
}

#[pyfunction]
pub fn sign_decision(py: Python<'_>, request: &[u8], answer: GivenAnswer, signing: Signing) -> PyResult<String> {
    released_json(py, || GateRequest::from_json(request)?.sign(answer.parse()?, signing.signer()))
}
