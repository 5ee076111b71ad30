//! The log that `serve`, `mcp` and `proxy` write on stderr. It shows the library's `tracing` events.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::time::Duration;

use tracing::level_filters::LevelFilter;

/// How many lines may wait to be written.
const QUEUED_LINES: usize = 4096;

/// Writes the log from a thread of its own, so that a stalled stderr cannot stall a server. When the queue is full,
/// lines are dropped, and the log later says how many.
///
/// Dropping this waits up to a second for the queued lines to be written.
#[must_use]
pub struct Log(Queue);

#[derive(Clone)]
struct Queue {
    lines: SyncSender<Line>,
    dropped: Arc<AtomicU64>,
}

struct Line {
    text: Vec<u8>,
    /// A channel that closes once the line has been written.
    _receipt: Option<Sender<()>>,
}

impl Log {
    /// Call this before opening the archive, since opening can log a repair after a crash.
    pub fn start(level: LevelFilter) -> Self {
        let (lines, queued) = mpsc::sync_channel::<Line>(QUEUED_LINES);
        let queue = Queue { lines, dropped: Arc::default() };
        let (writer, dropped) = (queue.clone(), queue.dropped.clone());
        std::thread::spawn(move || {
            for line in queued {
                _ = io::stderr().write_all(&line.text);
                if let count @ 1.. = dropped.swap(0, Ordering::Relaxed) {
                    _ = writeln!(io::stderr(), "{count} lines of this log were dropped while stderr was not read");
                }
            }
        });
        let subscriber = tracing_subscriber::fmt().with_max_level(level).with_target(false).with_ansi(false);
        _ = subscriber.with_writer(move || writer.clone()).try_init();
        Self(queue)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let (receipt, written) = mpsc::channel();
        _ = self.0.lines.try_send(Line { text: Vec::new(), _receipt: Some(receipt) });
        _ = written.recv_timeout(Duration::from_secs(1));
    }
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.lines.try_send(Line { text: line.to_vec(), _receipt: None }).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
