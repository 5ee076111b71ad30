//! Files, folders and imports, and binary file objects in both directions.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use romdb::{Error, ExportEvent, ImportEvent, ImportOptions, Pause, Result, RomId, RomPrefix, RomReader, RomRef};

use crate::arguments::{Parsed, bytes_from};
use crate::call::{call_back, exception, released, released_json, warn};
use crate::handle::Handle;
use crate::invoke::invoke;
use crate::supervise::supervise;

/// The `read` method of a binary file in Python.
pub struct PythonFile(pub Py<PyAny>);

impl Read for PythonFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = call_back(|py| {
            let bytes = bytes_from("a binary file's read()", &invoke(self.0.bind(py), (buffer.len(),))?)?;
            let too_many = || PyValueError::new_err("the file's read() gave more bytes than it was asked for");
            buffer.get_mut(..bytes.len()).ok_or_else(too_many)?.copy_from_slice(&bytes);
            Ok(bytes.len())
        });
        read.map_err(io::Error::other)
    }
}

#[pyclass(module = "romdb._native")]
pub struct RomFile(RomReader);

#[pymethods]
impl RomFile {
    /// At most `size` bytes from `position` on, and none only at the end.
    fn read(&mut self, py: Python<'_>, position: u64, size: usize) -> PyResult<Vec<u8>> {
        released(py, || {
            self.0.seek(SeekFrom::Start(position)).map_err(|error| Error::io("cannot seek", error))?;
            let checked = self.0.next_bytes()?;
            Ok(checked[..size.min(checked.len())].to_vec())
        })
    }

    fn size(&self) -> u64 {
        self.0.info().size()
    }
}

#[pymethods]
impl Handle {
    fn open_rom(&self, py: Python<'_>, rom: Parsed<RomRef>) -> PyResult<RomFile> {
        let reader = self.reader(py)?;
        released(py, || reader.open_rom(rom.0).map(RomFile))
    }

    fn save_file(&self, py: Python<'_>, id: Parsed<RomId>, path: PathBuf) -> PyResult<String> {
        let (archive, stop) = (self.archive(py)?, Pause::new());
        let save = || {
            let file =
                File::open(&path).map_err(|error| Error::io(format!("cannot read {}", path.display()), error))?;
            archive.saving(&id.0).stop_on(&stop).save_file(&file)
        };
        released_json(py, || supervise(save, &stop, || call_back(|_| Ok(()))))
    }

    fn save_from(&self, py: Python<'_>, id: Parsed<RomId>, read: Py<PyAny>) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || archive.save_from(&id.0, PythonFile(read)))
    }

    fn save_folder(
        &self,
        py: Python<'_>,
        prefix: Parsed<RomPrefix>,
        folder: PathBuf,
        on_failure: Py<PyAny>,
    ) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || archive.save_folder(&prefix.0, folder, |event| report_import(event, &on_failure)))
    }

    fn import_from(
        &self,
        py: Python<'_>,
        path: PathBuf,
        namespace: Option<String>,
        on_failure: Py<PyAny>,
    ) -> PyResult<String> {
        let (archive, options) = (self.archive(py)?, ImportOptions::new());
        let options = namespace.into_iter().fold(options, ImportOptions::namespace);
        released_json(py, || archive.import(path, &options, |event| report_import(event, &on_failure)))
    }

    fn write_folder(
        &self,
        py: Python<'_>,
        prefix: Parsed<RomPrefix>,
        folder: PathBuf,
        on_failure: Py<PyAny>,
    ) -> PyResult<String> {
        let reader = self.reader(py)?;
        let report = |event| match event {
            ExportEvent::Failed { error, .. } => report_failure(&error, &on_failure),
            _ => call_back(|_| Ok(())),
        };
        released_json(py, || reader.write_folder(&prefix.0, folder, report))
    }
}

fn report_import(event: ImportEvent, on_failure: &Py<PyAny>) -> Result<()> {
    match event {
        ImportEvent::Failed { item, error, .. } => return report_failure(&error.with_context(item), on_failure),
        ImportEvent::Skipped { item, reason, .. } => warn(format!("skipped {item}: {reason}")),
        ImportEvent::Note(note) => warn(note),
        // Progress is rare enough to take the GIL for, and so to notice Ctrl-C.
        ImportEvent::Progress { .. } => return call_back(|_| Ok(())),
        _ => {}
    }
    Ok(())
}

fn report_failure(error: &Error, on_failure: &Py<PyAny>) -> Result<()> {
    call_back(|py| invoke(on_failure.bind(py), (exception(py, error).into_value(py),)).map(drop))
}
