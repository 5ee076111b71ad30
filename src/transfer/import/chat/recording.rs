//! Keeping the bytes of a file as they were before any decoding, so that each conversation's source can be stored.

use std::cell::RefCell;
use std::io::{self, Read};
use std::ops::Range;
use std::rc::Rc;

use crate::base::error::Result;
use crate::base::limits;
use crate::transfer::import::original::{Encoding, Spool};

/// The most bytes that wait to be claimed. That is room for the largest conversation, in UTF-16, and for reading ahead.
const MOST_UNCLAIMED: usize = 5 * limits::ROM_BYTES;

/// What has been read from a file. Its clones share one state.
///
/// It keeps every byte until the file's format is known. It then keeps either [slices](Self::keep_slices) or the
/// [whole](Self::keep_whole).
#[derive(Clone, Default)]
pub(super) struct Recording(Rc<RefCell<State>>);

#[derive(Default)]
struct State {
    /// The file's first bytes, which show its encoding.
    head: Vec<u8>,
    /// The bytes from the place `offset` on. Those before the place `wanted` are no longer needed.
    bytes: Vec<u8>,
    offset: u64,
    wanted: u64,
    keeps: Keeps,
}

#[derive(Default)]
enum Keeps {
    #[default]
    Everything,
    Slices,
    Whole(Spool),
}

impl Recording {
    /// A recording of a file of which no byte will be claimed.
    pub(super) fn unwanted() -> Self {
        let recording = Self::default();
        recording.keep_slices();
        recording
    }

    /// A reader that gives the bytes of `file`, and records them.
    pub(super) fn of<R: Read>(&self, file: R) -> Recorder<R> {
        Recorder { file, recording: self.clone() }
    }

    /// The place in the file at which its decoded text begins.
    pub(super) fn start_of_text(&self) -> u64 {
        match self.0.borrow().head[..] {
            [0xEF, 0xBB, 0xBF, ..] => 3,
            // The decoder drops a second byte order mark too.
            [0xFF, 0xFE, 0xFF, 0xFE] | [0xFE, 0xFF, 0xFE, 0xFF] => 4,
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => 2,
            _ => 0,
        }
    }

    /// How many bytes of the file were decoded to `text`.
    pub(super) fn size_of(&self, text: &[u8]) -> u64 {
        if Encoding::of(&self.0.borrow().head) == Encoding::Utf8 {
            return text.len() as u64;
        }
        // A character of four bytes in UTF-8 has four in UTF-16, and any other has two.
        let size = |byte: &u8| match byte {
            0x80..=0xBF => 0,
            0xF0.. => 4,
            _ => 2,
        };
        text.iter().map(size).sum()
    }

    /// From now on, only bytes that have not been [passed](Self::pass) are kept.
    pub(super) fn keep_slices(&self) {
        self.0.borrow_mut().keeps = Keeps::Slices;
    }

    /// Notes that no slice begins before `place`.
    pub(super) fn pass(&self, place: u64) {
        let state = &mut *self.0.borrow_mut();
        if matches!(state.keeps, Keeps::Slices) {
            state.wanted = place;
        }
    }

    /// The bytes at `places`. No later slice may begin before their end.
    pub(super) fn slice(&self, places: Range<u64>) -> Spool {
        let state = &mut *self.0.borrow_mut();
        let index = |place: u64| place.saturating_sub(state.offset).min(state.bytes.len() as u64) as usize;
        let (start, end) = (index(places.start), index(places.end.max(places.start)));
        if end - start <= state.bytes.len() / 2 {
            return state.bytes[start..end].to_vec().into();
        }
        // A large slice is moved, not copied.
        let rest = state.bytes.split_off(end);
        let mut slice = std::mem::replace(&mut state.bytes, rest);
        state.offset += end as u64;
        slice.drain(..start);
        slice.shrink_to_fit();
        slice.into()
    }

    /// From now on, the whole file is kept, and on disk if it is large.
    pub(super) fn keep_whole(&self) {
        let state = &mut *self.0.borrow_mut();
        state.keeps = Keeps::Whole(std::mem::take(&mut state.bytes).into());
    }

    /// Everything that has been read. No slice may have been taken.
    pub(super) fn whole(&self) -> Spool {
        let state = &mut *self.0.borrow_mut();
        match std::mem::take(&mut state.keeps) {
            Keeps::Whole(spool) => spool,
            _ => std::mem::take(&mut state.bytes).into(),
        }
    }
}

impl State {
    fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.head.extend(bytes.iter().take(4 - self.head.len()));
        if let Keeps::Whole(spool) = &mut self.keeps {
            return spool.add(bytes);
        }
        let unwanted = self.wanted.saturating_sub(self.offset).min(self.bytes.len() as u64);
        self.bytes.drain(..unwanted as usize);
        self.offset += unwanted;
        self.bytes.extend_from_slice(bytes);
        limits::check("what comes before the first conversation", self.bytes.len(), MOST_UNCLAIMED)
    }
}

/// See [`Recording::of`].
pub(super) struct Recorder<R> {
    file: R,
    recording: Recording,
}

impl<R: Read> Read for Recorder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(buffer)?;
        self.recording.0.borrow_mut().add(&buffer[..read]).map_err(io::Error::other)?;
        Ok(read)
    }
}
