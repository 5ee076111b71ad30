//! Verification, proofs and upkeep.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use romdb::{
    Checkpoint, ConsistencyProof, Error, ErrorKind, EventProof, Pause, PrefixProof, Proof, ProofKind, Result,
    RomPrefix, RomRef, StreamId, VerifyOptions,
};

use crate::arguments::{Parsed, verifier_key};
use crate::call::{call_back, locked, released, released_json};
use crate::files::PythonFile;
use crate::handle::Handle;
use crate::invoke::invoke;
use crate::supervise::supervise;

#[pymethods]
impl Handle {
    fn verify(
        &self,
        py: Python<'_>,
        deep: bool,
        since: Option<&[u8]>,
        threads: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<String> {
        let (reader, stop, reached) = (self.reader(py)?, Pause::new(), Arc::new(Mutex::new(None)));
        let newest = reached.clone();
        let options = VerifyOptions::new().deep(deep).threads(threads).stop_on(&stop);
        let options = options.progress(move |done, total| *locked(&newest) = Some((done, total)));
        let tick = || {
            let reached = locked(&reached).take();
            call_back(|py| {
                progress.iter().zip(reached).try_for_each(|(tell, reached)| invoke(tell.bind(py), reached).map(drop))
            })
        };
        released_json(py, || {
            let options =
                since.map(Checkpoint::from_bytes).transpose()?.into_iter().fold(options, VerifyOptions::since);
            supervise(|| reader.verify_with(&options), &stop, tick)
        })
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released(py, || Ok(reader.checkpoint()?.to_string()))
    }

    fn prove(&self, py: Python<'_>, rom: Parsed<RomRef>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released(py, || Ok(reader.prove(rom.0)?.to_string()))
    }

    fn prove_event(&self, py: Python<'_>, stream: Parsed<StreamId>, seq: u64) -> PyResult<String> {
        let reader = self.reader(py)?;
        released(py, || Ok(reader.prove_event(&stream.0, seq)?.to_string()))
    }

    fn prove_prefix(&self, py: Python<'_>, prefix: Parsed<RomPrefix>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released(py, || Ok(reader.prove_prefix(&prefix.0)?.to_string()))
    }

    fn prove_since(&self, py: Python<'_>, checkpoint: &[u8]) -> PyResult<String> {
        let reader = self.reader(py)?;
        released(py, || Ok(reader.prove_since(&Checkpoint::from_bytes(checkpoint)?)?.to_string()))
    }

    fn stats(&self, py: Python<'_>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || reader.stats())
    }

    fn backup(&self, py: Python<'_>, path: PathBuf) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || reader.backup(path))
    }

    fn compact(&self, py: Python<'_>) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || archive.compact())
    }
}

/// Parses a proof for the function `checker`. A sound proof of another kind must not look like a forged one.
fn of_kind<T>(proof: &[u8], checker: &str, from_bytes: fn(&[u8]) -> Result<T>) -> Result<T> {
    let parsed = from_bytes(proof);
    if parsed.as_ref().is_err_and(|error| error.kind() == ErrorKind::Limit) {
        return parsed;
    }
    let text = romdb::decode_text("the proof", proof)?;
    let right = match ProofKind::of(&text) {
        ProofKind::Prefix => "check_prefix_proof",
        ProofKind::Event => "check_event_proof",
        ProofKind::Consistency => "check_consistency_proof",
        _ if checker != "check_proof" && text.parse::<Proof>().is_ok() => "check_proof",
        _ => checker,
    };
    if right != checker {
        return Err(Error::new(ErrorKind::Invalid, format!("this proof is of the kind that {right}() checks")));
    }
    parsed
}

#[pyfunction]
pub fn check_proof(py: Python<'_>, proof: &[u8], trust: &[u8], read: Py<PyAny>) -> PyResult<String> {
    released_json(py, || {
        of_kind(proof, "check_proof", Proof::from_bytes)?.check_file(&verifier_key(trust)?, PythonFile(read))
    })
}

#[pyfunction]
pub fn check_event_proof(py: Python<'_>, proof: &[u8], trust: &[u8], data: &[u8]) -> PyResult<String> {
    released_json(py, || {
        of_kind(proof, "check_event_proof", EventProof::from_bytes)?.check(&verifier_key(trust)?, data)
    })
}

#[pyfunction]
pub fn check_prefix_proof(py: Python<'_>, proof: &[u8], trust: &[u8], folder: PathBuf) -> PyResult<String> {
    released_json(py, || {
        let proven =
            of_kind(proof, "check_prefix_proof", PrefixProof::from_bytes)?.check_leaves(&verifier_key(trust)?)?;
        proven.compare_folder(folder)?.into_result().map(|_| proven)
    })
}

#[pyfunction]
pub fn check_consistency_proof(py: Python<'_>, proof: &[u8], trust: &[u8], checkpoint: &[u8]) -> PyResult<String> {
    released_json(py, || {
        of_kind(proof, "check_consistency_proof", ConsistencyProof::from_bytes)?
            .check(&verifier_key(trust)?, &Checkpoint::from_bytes(checkpoint)?)
    })
}
