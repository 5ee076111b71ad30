//! Verification, proofs and upkeep.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use pyo3::prelude::*;
use romdb::{
    Checkpoint, ConsistencyProof, Error, EventProof, Pause, PrefixProof, Proof, Result, RomPrefix, RomRef, StreamId,
    VerifyOptions,
};

use crate::arguments::{Parsed, verifier_key};
use crate::call::{bug, call_back, locked, released, released_json, without_panic};
use crate::files::PythonFile;
use crate::handle::Handle;

/// How often a long call looks for Ctrl-C, and reports its progress.
const TICK: Duration = Duration::from_millis(50);

/// Runs `work` on a thread of its own, since Python handles signals only on its main thread. This thread calls `tick`
/// meanwhile. If that fails, `stop` is requested, and `work` is waited for.
fn supervise<T: Send>(
    work: impl FnOnce() -> Result<T> + Send,
    stop: &Pause,
    tick: impl Fn() -> Result<()>,
) -> Result<T> {
    std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn_scoped(scope, move || drop(sender.send(without_panic(work))));
        thread.map_err(|error| Error::io("cannot start a thread", error))?;
        loop {
            match receiver.recv_timeout(TICK) {
                Ok(outcome) => return tick().and(outcome),
                Err(mpsc::RecvTimeoutError::Timeout) => tick().inspect_err(|_| stop.request())?,
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(bug("a thread ended without a result")),
            }
        }
    })
}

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
                progress.iter().zip(reached).try_for_each(|(tell, reached)| tell.call1(py, reached).map(drop))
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

#[pyfunction]
pub fn check_proof(py: Python<'_>, proof: &[u8], trust: &[u8], file: Py<PyAny>) -> PyResult<String> {
    released_json(py, || Proof::from_bytes(proof)?.check_reader(&verifier_key(trust)?, PythonFile(file)))
}

#[pyfunction]
pub fn check_event_proof(py: Python<'_>, proof: &[u8], trust: &[u8], data: &[u8]) -> PyResult<String> {
    released_json(py, || EventProof::from_bytes(proof)?.check(&verifier_key(trust)?, data))
}

#[pyfunction]
pub fn check_prefix_proof(py: Python<'_>, proof: &[u8], trust: &[u8], folder: PathBuf) -> PyResult<String> {
    released_json(py, || {
        let proven = PrefixProof::from_bytes(proof)?.check_leaves(&verifier_key(trust)?)?;
        proven.compare_folder(folder)?.into_result().map(|_| proven)
    })
}

#[pyfunction]
pub fn check_consistency_proof(py: Python<'_>, proof: &[u8], trust: &[u8], checkpoint: &[u8]) -> PyResult<String> {
    released_json(py, || {
        ConsistencyProof::from_bytes(proof)?.check(&verifier_key(trust)?, &Checkpoint::from_bytes(checkpoint)?)
    })
}
