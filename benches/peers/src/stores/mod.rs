//! The job that every store does, and each store's way of doing it.

mod fjall;
mod lmdb;
mod redb;
mod romdb;
mod sqlite;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

pub use self::romdb::{Romdb, archive_path, open_archive, open_reader, stream_id};
use crate::corpus::Object;

pub type Sha256Digest = [u8; 32];

/// Objects kept by SHA-256 under write-once names, with a log row for each save.
pub trait Store: Sync {
    /// Saves `objects` in one transaction, which is durable on return.
    fn save(&self, objects: &[Object]) -> Result<()>;

    /// Appends one event, which is durable on return. A peer only inserts a row, whose key is `stream` and `seq`.
    fn append(&self, stream: u32, seq: u32, event: &[u8]) -> Result<()>;

    /// Reads `objects` by name from one snapshot. Each is copied out and checked against its digest.
    fn read(&self, objects: &[&Object]) -> Result<Vec<Vec<u8>>>;

    /// Reads one object by its digest. The object is copied out and checked against that digest.
    fn read_by_digest(&self, digest: &Sha256Digest) -> Result<Vec<u8>>;

    /// Reads one object by name with every check that the store has. A peer has no more checks than a read makes.
    fn load(&self, object: &Object) -> Result<Vec<u8>> {
        self.read(&[object])?.pop().context("an object is missing")
    }

    /// As [`load`](Self::load), by digest.
    fn load_by_digest(&self, digest: &Sha256Digest) -> Result<Vec<u8>> {
        self.read_by_digest(digest)
    }

    /// A connection for one reading thread, or `None` if threads can read through this handle at the same time.
    fn connection_for_thread(&self) -> Result<Option<Box<dyn Store>>> {
        Ok(None)
    }

    /// Checks every object against its digest on `threads` threads, and gives the bytes hashed.
    fn scan(&self, threads: usize) -> Result<u64>;

    /// As [`scan`](Self::scan), with a thread for each core.
    fn scan_on_every_core(&self) -> Result<u64> {
        self.scan(std::thread::available_parallelism()?.get())
    }
}

pub const ROMDB: &str = "romdb";
pub const SQLITE: &str = "SQLite";
pub const SQLITE_MAPPED: &str = "SQLite mmap";
pub const LMDB: &str = "LMDB";
pub const FJALL: &str = "fjall";
pub const REDB: &str = "redb";
pub const NAMES: [&str; 6] = [ROMDB, SQLITE, SQLITE_MAPPED, LMDB, FJALL, REDB];

/// Opens the store in `folder`, creating it if the folder is empty.
pub fn open(name: &str, folder: &Path) -> Result<Box<dyn Store>> {
    Ok(match name {
        SQLITE | SQLITE_MAPPED => Box::new(sqlite::Sqlite::open(folder, name == SQLITE_MAPPED)?),
        LMDB => Box::new(lmdb::Lmdb::open(folder)?),
        FJALL => Box::new(fjall::Fjall::open(folder)?),
        REDB => Box::new(redb::Redb::open(folder)?),
        _ => Box::new(Romdb(open_archive(folder, false)?)),
    })
}

pub fn sha256(bytes: &[u8]) -> Sha256Digest {
    Sha256::digest(bytes).into()
}

/// Checks `bytes` against `digest`, and gives them back.
fn checked<'a>(digest: &[u8], bytes: &'a [u8]) -> Result<&'a [u8]> {
    ensure!(sha256(bytes) == digest, "an object does not match its digest");
    Ok(bytes)
}

/// What a peer's log says about a save.
fn log_row(object: &Object, digest: &Sha256Digest) -> Vec<u8> {
    [digest, &(object.bytes.len() as u64).to_be_bytes()[..], object.id.as_str().as_bytes()].concat()
}

/// The key of a peer's row for an event.
fn event_key(stream: u32, seq: u32) -> u64 {
    u64::from(stream) << 32 | u64::from(seq)
}

/// The digests that thread `part` of `parts` scans, as bounds on keys.
fn digest_range(part: usize, parts: usize) -> (Vec<u8>, Vec<u8>) {
    let bound = |part: usize| u8::try_from(part * 256 / parts).map_or(vec![0xff; 33], |first| vec![first]);
    (bound(part), bound(part + 1))
}

/// Runs `work` for each part on a thread of its own, and adds up the results.
pub fn in_parallel(parts: usize, work: impl Fn(usize) -> Result<u64> + Sync) -> Result<u64> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..parts).map(|part| scope.spawn(move || work(part))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a benchmark thread panicked")).sum()
    })
}
