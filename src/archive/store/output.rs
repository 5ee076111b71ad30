//! One write on its way into the file: laying out its frames, and the single sync that makes them durable.

use xxhash_rust::xxh3::Xxh3;

use super::file::{CHUNK, PAGE};
use super::log::{HEAD_BYTES, Head, Kind, Log, MARK_BYTES, Mark};
use super::rule::Rule;
use super::tail::Seam;
use crate::base::error::{Error, Result};

/// How much a ledger has.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) leaves: u64,
    pub(super) names: u64,
}

/// Its owner holds the append lock. Dropping it before [`commit`](Self::commit) cuts the write off the file.
pub(super) struct Output {
    log: Log,
    /// Where the write begins.
    start: u64,
    /// Bytes that are not in the file yet, and where they go. A small write reaches the file in one piece.
    buffer: Vec<u8>,
    buffer_start: u64,
    /// The position of the frame that is being filled, and the checksum of its content so far.
    open: Option<(u64, Box<Xxh3>)>,
    /// The frame before that. Its head waits until it is known whether the frame ends the write.
    closed: Option<Head>,
    /// The checksum of the last head that was written.
    previous: u64,
    /// The first head is written last, so that other handles see nothing to read until then.
    first_head: Vec<u8>,
    is_in_file: bool,
}

impl Output {
    /// Begins a write at `start`, after the frame whose head has the checksum `previous`.
    pub(super) fn new(log: Log, start: u64, previous: u64) -> Self {
        let buffer = Vec::with_capacity(PAGE as usize);
        let (open, closed, first_head, is_in_file) = Default::default();
        Self { log, start, buffer, buffer_start: start, open, closed, previous, first_head, is_in_file }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.position() == self.start
    }

    /// Where the next byte goes.
    pub(super) fn position(&self) -> u64 {
        self.buffer_start + self.buffer.len() as u64
    }

    /// Begins a frame unless one is being filled, and gives that frame's position.
    pub(super) fn open_frame(&mut self) -> Result<u64> {
        if let Some((position, _)) = &self.open {
            return Ok(*position);
        }
        if let Some(head) = self.closed.take() {
            self.write_head(head)?;
        }
        let position = self.position();
        self.buffer.extend([0; HEAD_BYTES as usize]);
        self.open = Some((position, Box::default()));
        Ok(position)
    }

    /// Adds content to the frame, and gives its position.
    pub(super) fn add_content(&mut self, bytes: &[u8]) -> Result<u64> {
        self.open_frame()?;
        if let Some((_, checksum)) = &mut self.open {
            checksum.update(bytes);
        }
        let position = self.position();
        self.add(bytes).map(|()| position)
    }

    /// Leaves a hole in the frame's content, up to `end`.
    pub(super) fn skip_to(&mut self, end: u64) -> Result<()> {
        self.flush().map(|()| self.buffer_start = end)
    }

    /// Ends the frame with its body. `before` is the ledger before the frame.
    pub(super) fn close_frame(&mut self, kind: Kind, before: Counts, body: &[u8]) -> Result<Head> {
        let (position, body_start) = (self.open_frame()?, self.position());
        let head = Head {
            position,
            kind,
            ends_write: false,
            is_skippable: false,
            write_start: self.start,
            previous: self.previous,
            first: before.leaves,
            names: before.names,
            content_length: body_start - position - HEAD_BYTES,
            body_length: body.len() as u64,
            content_checksum: self.open.take().map_or(0, |(_, checksum)| checksum.digest()),
            body_checksum: self.log.salt.checksum(body_start, body),
            checksum: 0,
        };
        self.add(body)?;
        self.buffer.resize((head.end() - self.buffer_start) as usize, 0);
        Ok(*self.closed.insert(head))
    }

    fn add(&mut self, bytes: &[u8]) -> Result<()> {
        if (self.buffer.len() + bytes.len()) as u64 > CHUNK {
            self.flush()?;
        }
        if (bytes.len() as u64) < CHUNK {
            self.buffer.extend_from_slice(bytes);
            return Ok(());
        }
        self.is_in_file = true;
        self.log.file.write(self.buffer_start, bytes).map(|()| self.buffer_start += bytes.len() as u64)
    }

    /// Puts the bytes so far into the file, where this handle can read them.
    pub(super) fn flush(&mut self) -> Result<()> {
        if !self.buffer.is_empty() {
            self.is_in_file = true;
            self.log.file.write(self.buffer_start, &self.buffer)?;
            self.buffer_start = self.position();
            self.buffer.clear();
        }
        Ok(())
    }

    fn write_head(&mut self, mut head: Head) -> Result<Head> {
        let bytes = head.seal(self.log.salt);
        self.previous = head.checksum;
        match head.position.checked_sub(self.buffer_start) {
            Some(offset) => self.buffer[offset as usize..][..bytes.len()].copy_from_slice(&bytes),
            None if head.position == self.start => self.first_head = bytes,
            None => self.log.file.write(head.position, &bytes)?,
        }
        Ok(head)
    }

    /// Makes the write durable and marks it. `after` is the ledger at its end.
    ///
    /// The file had `length` bytes before. If the write goes past them, it is followed by `spare` zeros.
    /// Gives the last head and the new seam.
    pub(super) fn commit(&mut self, after: Counts, length: u64, spare: u64) -> Result<(Head, Seam)> {
        let last = self.closed.take().filter(|_| self.open.is_none());
        let last = last.ok_or_else(|| Error::internal("a write does not end with a whole frame"))?;
        let last = self.write_head(Head { ends_write: true, ..last })?;
        let (file, blank) = (self.log.file.clone(), vec![0; MARK_BYTES as usize]);
        let mark = Mark { position: last.end(), size: after.leaves, names: after.names, last_head: last.checksum }
            .seal(self.log.salt);
        // The mark's place is part of the write, so that a full disk cannot keep the mark out.
        self.buffer.extend(if file.follows(Rule::MarkAfterSync) { &blank } else { &mark });
        self.flush()?;
        let length = if last.next() <= length { length } else { self.add_spare(spare)? };
        if !self.first_head.is_empty() {
            file.write(self.start, &self.first_head)?;
        }
        file.sync(Rule::SyncWrite)?;
        self.is_in_file = false;
        // The write is durable even if its mark cannot be written. The next writer then marks it.
        Ok((last, Seam::clean(length, &file.write(last.end(), &mark).map_or(blank, |()| mark))))
    }

    /// Adds `spare` zeros to the end of the file, unless the disk has no room for them. Gives the file's length.
    fn add_spare(&self, spare: u64) -> Result<u64> {
        let (file, end) = (&self.log.file, self.position());
        file.write_zeros(end..end + spare).map(|()| end + spare).or_else(|_| file.truncate(end).map(|()| end))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.is_in_file && self.log.file.follows(Rule::TruncateFailedWrite) {
            // If this fails too, the next writer deals with the write as it would after a crash.
            let _ = self.log.file.truncate(self.start);
        }
    }
}
