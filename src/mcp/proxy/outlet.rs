//! Writing lines to one side from a thread of its own, so that a side which stops reading blocks no other thread.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, MutexGuard, PoisonError};

use crate::base::sync::Mutex;

/// How much may wait to be written before [`Outlet::wait_for_room`] holds up the side that sends it.
const QUEUED_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(super) struct Outlet(Arc<Shared>);

#[derive(Default)]
struct Shared {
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
    pub(super) fn open(sink: impl Write + Send + 'static) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let outlet = Self(shared.clone());
        std::thread::Builder::new().name("romdb-outlet".into()).spawn(move || shared.write_to(sink))?;
        Ok(outlet)
    }

    /// Queues a line, and never waits. A closed outlet drops the line.
    pub(super) fn send(&self, mut line: Vec<u8>) {
        let mut queue = self.0.queue.lock();
        if queue.is_closed {
            return;
        }
        if queue.is_midline {
            line.insert(0, b'\n');
        }
        queue.is_midline = !line.ends_with(b"\n");
        queue.bytes += line.len();
        queue.lines.push_back(line);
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

    fn write_to(&self, mut sink: impl Write) {
        while let Some(line) = self.next_line() {
            let written = sink.write_all(&line).and_then(|()| sink.flush());
            let mut queue = self.queue.lock();
            match written {
                Ok(()) => queue.bytes -= line.len(),
                Err(_) => *queue = Queue { is_closed: true, ..Queue::default() },
            }
            self.has_room.notify_all();
        }
    }
}
