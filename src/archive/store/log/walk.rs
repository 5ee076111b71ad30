//! Going through the log from one end to the other, past any damage.

use std::ops::Range;

use super::frame::{ALIGNMENT, TAG};
use super::{HEAD_BYTES, Head, LOG_START, Log, MARK_BYTES, Mark};
use crate::archive::store::fault::unless_damaged;
use crate::archive::store::file::{CHUNK, PAGE};
use crate::base::error::Result;

/// A valid head or mark, found by searching.
#[derive(Clone, Copy)]
enum Landmark {
    Head(Head),
    Mark(Mark),
}

impl Log {
    /// The first valid head or mark from `position` on.
    fn next_landmark(&self, mut position: u64) -> Result<Option<Landmark>> {
        let length = self.file.len()?;
        let mut step = PAGE;
        while position < length {
            let mut bytes = vec![0; (step + HEAD_BYTES) as usize];
            if unless_damaged(self.file.read_up_to(position, &mut bytes))?.is_none() {
                (position, step) = (if step == PAGE { (position + 1).next_multiple_of(PAGE) } else { position }, PAGE);
                continue;
            }
            for offset in memchr::memmem::find_iter(&bytes, TAG) {
                let (at, bytes) = (position + offset as u64, &bytes[offset..]);
                let head = Head::parse(self.salt, at, bytes).map(Landmark::Head);
                let found = head.or_else(|| Mark::parse(self.salt, at, bytes).map(Landmark::Mark));
                if found.is_some() && (offset as u64) < step {
                    return Ok(found);
                }
            }
            (position, step) = (position + step, (2 * step).min(CHUNK));
        }
        Ok(None)
    }

    /// A position after `start` up to which some head or mark proves the log to be durable.
    pub(crate) fn durable_after(&self, start: u64) -> Result<Option<u64>> {
        let mut position = start;
        loop {
            position = match self.next_landmark(position)? {
                Some(Landmark::Mark(mark)) => return Ok(Some(mark.position + MARK_BYTES)),
                Some(Landmark::Head(head)) if head.write_start > start => return Ok(Some(head.write_start)),
                Some(Landmark::Head(head)) => head.end(),
                None => return Ok(None),
            };
        }
    }
}

/// A part of the log.
pub(crate) enum Passage {
    /// A frame whose head and body match their checksums.
    Frame(Head, Vec<u8>),
    Damaged(Range<u64>),
}

/// The passages of the log, in order.
pub(crate) struct Walk<'l> {
    log: &'l Log,
    unread: Range<u64>,
    /// The most leaves that the heads and marks so far prove to have been durable.
    pub(crate) durable_leaves: u64,
    /// The same for ROMs.
    pub(crate) durable_names: u64,
}

impl<'l> Walk<'l> {
    pub(crate) fn new(log: &'l Log, end: u64) -> Self {
        Self { log, unread: LOG_START..end, durable_leaves: 0, durable_names: 0 }
    }

    pub(crate) fn next(&mut self) -> Result<Option<Passage>> {
        let start = self.unread.start;
        if self.unread.is_empty() {
            return Ok(None);
        }
        let Some(head) = unless_damaged(self.log.head(start))?.flatten() else {
            self.unread.start = match self.log.next_landmark(start + ALIGNMENT)? {
                Some(Landmark::Head(head)) => head.position,
                Some(Landmark::Mark(mark)) => self.pass(mark),
                None => self.unread.end,
            };
            return Ok(Some(Passage::Damaged(start..self.unread.start)));
        };
        self.unread.start = head.next();
        if head.write_start == head.position {
            self.durable_leaves = self.durable_leaves.max(head.first);
            self.durable_names = self.durable_names.max(head.names);
        }
        if let Some(body) = unless_damaged(self.log.body(&head))?.flatten() {
            return Ok(Some(Passage::Frame(head, body)));
        }
        if let Some(mark) = self.log.mark(head.end())? {
            self.pass(mark);
        }
        Ok(Some(Passage::Damaged(start..head.next())))
    }

    /// Notes what `mark` proves, and gives the position after it.
    fn pass(&mut self, mark: Mark) -> u64 {
        self.durable_leaves = self.durable_leaves.max(mark.size);
        self.durable_names = self.durable_names.max(mark.names);
        mark.position + MARK_BYTES
    }
}
