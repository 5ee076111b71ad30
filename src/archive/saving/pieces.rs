//! Reading a source into pieces, and writing those into the log.
//!
//! One thread reads and hashes a piece while another writes the piece before it. No lock is held while input is awaited.
//! What is hashed is what is written, so a source that changes cannot be stored under a wrong digest.

use std::io::{self, Read};
use std::sync::mpsc::{channel, sync_channel};

use super::Saving;
use crate::archive::store::{Piece, Upload};
use crate::base::error::{Error, Result};
use crate::base::threads::Pause;
use crate::format::chunks::{CHUNK_BYTES, Chain, Hashed};

impl Saving<'_> {
    /// Writes `source` into the log in pieces.
    pub(super) fn upload(&self, source: impl Read) -> Result<(Upload, Hashed)> {
        let (archive, compression) = (self.archive, self.archive.compression());
        // Two buffers go round between the threads.
        let ((to_write, pieces), (to_refill, written)) = (sync_channel::<Vec<u8>>(0), channel());
        _ = to_refill.send(Vec::new());
        let write_pieces = move || {
            let mut upload = Upload::default();
            for plain in pieces {
                let piece = Piece::new(&plain, compression);
                archive
                    .with_writer(|writer| writer.require_room().and_then(|()| writer.add_piece(&mut upload, &piece)))?;
                _ = to_refill.send(plain);
            }
            Result::Ok(upload)
        };
        std::thread::scope(|scope| {
            let writer = std::thread::Builder::new().spawn_scoped(scope, write_pieces);
            let writer = writer.map_err(|error| Error::io("cannot start a thread", error))?;
            let hashed = self.hash(source, move |piece| {
                let empty = to_write.send(piece).ok().and_then(|()| written.recv().ok());
                empty.ok_or_else(|| Error::internal("the thread that writes pieces has ended"))
            });
            // If writing has failed, that is why hashing has.
            Ok((writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, hashed?))
        })
    }

    /// Reads and hashes `source`. `take` gets each piece, and gives a buffer for the next.
    pub(super) fn hash(
        &self,
        mut source: impl Read,
        mut take: impl FnMut(Vec<u8>) -> Result<Vec<u8>>,
    ) -> Result<Hashed> {
        let (mut chain, mut piece, mut size) = (Chain::default(), Vec::new(), 0);
        let piece_bytes = self.archive.store().settings().piece_bytes();
        loop {
            piece.resize(piece_bytes, 0);
            // Each chunk is hashed as soon as it is read, while it is in the processor's cache.
            for start in (0..piece_bytes).step_by(CHUNK_BYTES as usize) {
                let chunk = &mut piece[start..][..CHUNK_BYTES as usize];
                let count = read_up_to(&mut source, chunk).map_err(|error| self.unreadable(error))?;
                size += count as u64;
                self.require_within_limit(size)?;
                (self.progress)(size);
                self.stop.iter().try_for_each(Pause::require_off)?;
                if count < chunk.len() {
                    let hashed = chain.finish(&chunk[..count]);
                    piece.truncate(start + count);
                    return if piece.is_empty() { Ok(hashed) } else { take(piece).map(|_| hashed) };
                }
                chain.push(chunk);
            }
            piece = take(piece)?;
        }
    }
}

/// Fills `buffer` as far as `source` goes, and tells how many bytes that was.
fn read_up_to(source: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match source.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
