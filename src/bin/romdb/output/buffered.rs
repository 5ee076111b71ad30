//! Output that comes in many small pieces, and may go on for as long as anyone reads it.

use std::io::{self, IsTerminal};
use std::time::Duration;

use romdb::Result;
use serde::Serialize;

use super::{Output, Text, json_line, text};

/// How much is gathered for one write.
const WRITE_BYTES: usize = 64 << 10;
/// How long a follower waits before it looks again whether its output is still read.
const PATIENCE: Duration = Duration::from_millis(250);

/// Gathers results for stdout. Nothing is sure to be printed before [`flush`](Self::flush).
pub struct Buffered<'a> {
    out: &'a Output,
    is_terminal: bool,
    bytes: Vec<u8>,
    /// Whether `bytes` may have colours, which some terminals need translated.
    is_styled: bool,
}

impl Output {
    pub fn buffered(&self) -> Buffered<'_> {
        Buffered { out: self, is_terminal: io::stdout().is_terminal(), bytes: Vec::new(), is_styled: false }
    }

    /// Calls `wait`, which gives up after the time that it is given, until it succeeds or the output [is
    /// closed](Self::is_closed).
    pub fn wait_while_open(&self, mut wait: impl FnMut(Duration) -> Result<bool>) -> Result<()> {
        while !self.is_closed() && !wait(PATIENCE)? {
            self.closed.fetch_or(has_no_reader(), std::sync::atomic::Ordering::Relaxed);
        }
        Ok(())
    }
}

impl Buffered<'_> {
    /// As [`Output::json`].
    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.push(json_line(value)?.as_bytes())
    }

    /// As [`Output::line`].
    pub fn line(&mut self, line: Text) -> Result<()> {
        self.is_styled = self.out.stdout_colour;
        self.push(text::render([line], self.is_styled).as_bytes())
    }

    /// As [`Output::document`].
    pub fn document(&mut self, bytes: &[u8]) -> Result<()> {
        if self.is_terminal { self.flush().and_then(|()| self.out.document(bytes)) } else { self.push(bytes) }
    }

    pub fn flush(&mut self) -> Result<()> {
        let bytes = std::mem::take(&mut self.bytes);
        if self.is_styled { self.out.write(anstream::stdout(), &bytes) } else { self.out.bytes(&bytes) }
    }

    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() < WRITE_BYTES { Ok(()) } else { self.flush() }
    }
}

/// Whether stdout is a pipe that its reader has closed. A write would tell, but there may be nothing to write for days.
#[cfg(unix)]
fn has_no_reader() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

#[cfg(not(unix))]
fn has_no_reader() -> bool {
    false
}
