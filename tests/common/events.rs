//! Collects what the library reports through `tracing`.

use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, Once};

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct ToLog;

impl Write for ToLog {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The events that `work` causes and that name `folder`. Other tests log at the same time, about other folders.
pub fn events(folder: &Path, work: impl FnOnce()) -> String {
    static START: Once = Once::new();
    START.call_once(|| tracing_subscriber::fmt().with_ansi(false).with_writer(|| ToLog).init());
    let start = LOG.lock().unwrap().len();
    work();
    let name = folder.file_name().unwrap().to_str().unwrap();
    let log = String::from_utf8(LOG.lock().unwrap()[start..].to_vec()).unwrap();
    log.lines().filter(|line| line.contains(name)).collect::<Vec<_>>().join("\n")
}
