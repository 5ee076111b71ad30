//! Writing lines to one side from a thread of its own, so that a side which stops reading blocks no other thread.
//!
//! Waking that thread takes time, so the sender itself writes a line that cannot block.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, MutexGuard, PoisonError, Weak};

use crate::base::sync::Mutex;

/// How much may wait to be written before [`Outlet::wait_for_room`] holds up the side that sends it.
const QUEUED_BYTES: usize = 64 << 20;

/// Where an outlet's lines go.
pub(super) trait Sink: Write + Send + 'static {
    /// Whether a write of so many bytes is sure not to block.
    fn has_room_for(&self, bytes: usize) -> bool;

    fn write_line(&mut self, line: &[u8]) -> io::Result<()> {
        self.write_all(line).and_then(|()| self.flush())
    }
}

#[cfg(unix)]
impl<T: Write + Send + std::os::fd::AsFd + 'static> Sink for T {
    fn has_room_for(&self, bytes: usize) -> bool {
        use io::IsTerminal;
        use rustix::event::{PollFd, PollFlags, Timespec, poll};

        /// A pipe or a socket that is ready takes this much. A terminal makes no such promise.
        const PIPE_BUF: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

        let mut polled = [PollFd::new(self, PollFlags::OUT)];
        bytes <= PIPE_BUF
            && !self.as_fd().is_terminal()
            && poll(&mut polled, Some(&Timespec::default())).is_ok_and(|_| polled[0].revents() == PollFlags::OUT)
    }
}

#[cfg(not(unix))]
impl<T: Write + Send + 'static> Sink for T {
    fn has_room_for(&self, _: usize) -> bool {
        false
    }
}

#[derive(Clone)]
pub(super) struct Outlet(Arc<Shared>);

struct Shared {
    /// The writing thread owns it.
    sink: Weak<Mutex<Box<dyn Sink>>>,
    queue: Mutex<Queue>,
    /// Wakes the writing thread.
    has_work: Condvar,
    has_room: Condvar,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<Vec<u8>>,
    /// The size of `lines`, and of the line that is being written.
    bytes: usize,
    /// Whether the latest line had no line end. Only the last line of a side's output can lack one.
    is_midline: bool,
    /// Whether no more lines are taken.
    is_closed: bool,
}

impl Outlet {
    /// Starts to write to `sink`, which is dropped once the outlet is closed and empty.
    pub(super) fn open(sink: impl Sink) -> io::Result<Self> {
        let sink = Arc::new(Mutex::new(Box::new(sink) as Box<dyn Sink>));
        let (queue, has_work, has_room) = Default::default();
        let shared = Arc::new(Shared { sink: Arc::downgrade(&sink), queue, has_work, has_room });
        let outlet = Self(shared.clone());
        std::thread::Builder::new().name("romdb-outlet".into()).spawn(move || shared.write_to(&sink))?;
        Ok(outlet)
    }

    /// Writes or queues a line, and never waits. A closed outlet drops the line.
    pub(super) fn send(&self, mut line: Vec<u8>) {
        let mut queue = self.0.queue.lock();
        if queue.is_closed {
            return;
        }
        if queue.is_midline {
            line.insert(0, b'\n');
        }
        queue.is_midline = !line.ends_with(b"\n");
        match (queue.bytes == 0).then(|| self.0.write_at_once(&line)).flatten() {
            Some(Ok(())) => return,
            Some(Err(_)) => queue.is_closed = true,
            None => {
                queue.bytes += line.len();
                queue.lines.push_back(line);
            }
        }
        drop(queue);
        self.0.has_work.notify_one();
    }

    pub(super) fn wait_for_room(&self) {
        drop(self.0.wait_while(&self.0.has_room, |queue| queue.bytes > QUEUED_BYTES && !queue.is_closed));
    }

    /// Takes no more lines. The queued ones are still written.
    pub(super) fn close(&self) {
        self.0.queue.lock().is_closed = true;
        self.0.has_work.notify_one();
        self.0.has_room.notify_all();
    }

    /// Whether the outlet was closed, or its reader has gone.
    pub(super) fn is_closed(&self) -> bool {
        self.0.queue.lock().is_closed
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.queue.lock().bytes == 0
    }
}

impl Shared {
    fn wait_while(&self, change: &Condvar, holds: impl FnMut(&mut Queue) -> bool) -> MutexGuard<'_, Queue> {
        change.wait_while(self.queue.lock(), holds).unwrap_or_else(PoisonError::into_inner)
    }

    fn next_line(&self) -> Option<Vec<u8>> {
        self.wait_while(&self.has_work, |queue| queue.lines.is_empty() && !queue.is_closed).lines.pop_front()
    }

    /// Writes `line`, unless that might block. No other line may be waiting or being written.
    fn write_at_once(&self, line: &[u8]) -> Option<io::Result<()>> {
        let sink = self.sink.upgrade()?;
        let mut sink = sink.lock();
        sink.has_room_for(line.len()).then(|| sink.write_line(line))
    }

    fn write_to(&self, sink: &Mutex<Box<dyn Sink>>) {
        while let Some(line) = self.next_line() {
            let written = sink.lock().write_line(&line);
            let mut queue = self.queue.lock();
            match written {
                Ok(()) => queue.bytes -= line.len(),
                Err(_) => *queue = Queue { is_closed: true, ..Queue::default() },
            }
            self.has_room.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_that_no_sender_waits(reader: impl io::Read, writer: impl Sink) {
        let (outlet, mut random) = (Outlet::open(writer).unwrap(), fastrand::Rng::with_seed(1));
        let lines =
            Vec::from_iter((0..2000).map(|number| format!("{number:length$}\n", length = random.usize(..4090))));
        // Nothing is read until every line is sent.
        for line in &lines {
            outlet.send(line.clone().into_bytes());
        }
        outlet.close();
        assert!(io::read_to_string(reader).unwrap() == lines.concat());
    }

    #[test]
    fn a_side_that_does_not_read_blocks_no_sender_and_later_gets_every_line_in_order() {
        let (reader, writer) = io::pipe().unwrap();
        check_that_no_sender_waits(reader, writer);
        #[cfg(unix)]
        {
            let (reader, writer) = std::os::unix::net::UnixStream::pair().unwrap();
            check_that_no_sender_waits(reader, writer);
        }
    }
}
