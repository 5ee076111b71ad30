//! SQLite with a write-ahead log, full syncs and a 64 MiB cache, reading by system calls or from a mapping.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use rusqlite::Connection;

use super::{Sha256Digest, Store, checked, event_key, in_parallel, log_row, sha256};
use crate::corpus::Object;

/// Writers queue on a mutex, which is quicker than SQLite's sleeping busy handler.
pub struct Sqlite {
    path: PathBuf,
    is_mapped: bool,
    connection: Mutex<Connection>,
}

fn connect(path: &Path, is_mapped: bool) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.execute_batch(
        "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         PRAGMA cache_size = -65536;",
    )?;
    connection.pragma_update(None, "mmap_size", if is_mapped { 2_000_000_000 } else { 0 })?;
    Ok(connection)
}

impl Sqlite {
    pub fn open(folder: &Path, is_mapped: bool) -> Result<Self> {
        let path = folder.join("bench.sqlite");
        let connection = connect(&path, is_mapped)?;
        connection.execute_batch(
            "CREATE TABLE IF NOT EXISTS objects (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, bytes BLOB NOT NULL);
             CREATE TABLE IF NOT EXISTS paths (path TEXT PRIMARY KEY, object INTEGER NOT NULL) WITHOUT ROWID;
             CREATE TABLE IF NOT EXISTS log (id INTEGER PRIMARY KEY, entry BLOB NOT NULL);
             CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);",
        )?;
        Ok(Self { path, is_mapped, connection: Mutex::new(connection) })
    }
}

impl Store for Sqlite {
    fn save(&self, objects: &[Object]) -> Result<()> {
        let digests: Vec<_> = objects.iter().map(|object| sha256(&object.bytes)).collect();
        let mut connection = self.connection.lock().expect("no writer panics");
        let transaction = connection.transaction()?;
        {
            let mut add_object = transaction.prepare_cached("INSERT INTO objects (digest, bytes) VALUES (?, ?)")?;
            let mut add_path = transaction.prepare_cached("INSERT INTO paths VALUES (?, ?)")?;
            let mut add_log = transaction.prepare_cached("INSERT INTO log (entry) VALUES (?)")?;
            for (object, digest) in objects.iter().zip(&digests) {
                let row = add_object.insert((digest, &object.bytes))?;
                add_path.execute((object.id.as_str(), row))?;
                add_log.execute([log_row(object, digest)])?;
            }
        }
        Ok(transaction.commit()?)
    }

    fn append(&self, stream: u32, seq: u32, event: &[u8]) -> Result<()> {
        let connection = self.connection.lock().expect("no writer panics");
        connection
            .prepare_cached("INSERT INTO events VALUES (?, ?)")?
            .execute((event_key(stream, seq) as i64, event))?;
        Ok(())
    }

    fn read(&self, objects: &[&Object]) -> Result<Vec<Vec<u8>>> {
        let connection = self.connection.lock().expect("no reader panics");
        // One statement is a snapshot by itself.
        let _snapshot = (objects.len() > 1).then(|| connection.unchecked_transaction()).transpose()?;
        let mut select =
            connection.prepare_cached("SELECT digest, bytes FROM paths JOIN objects ON id = object WHERE path = ?")?;
        let read = |object: &&Object| {
            let (digest, bytes): ([u8; 32], Vec<u8>) = select.query_row([object.id.as_str()], |row| row.try_into())?;
            checked(&digest, &bytes)?;
            Ok(bytes)
        };
        objects.iter().map(read).collect()
    }

    fn read_by_digest(&self, digest: &Sha256Digest) -> Result<Vec<u8>> {
        let connection = self.connection.lock().expect("no reader panics");
        let mut select = connection.prepare_cached("SELECT bytes FROM objects WHERE digest = ?")?;
        let bytes: Vec<u8> = select.query_row([digest], |row| row.get(0))?;
        checked(digest, &bytes)?;
        Ok(bytes)
    }

    fn connection_for_thread(&self) -> Result<Option<Box<dyn Store>>> {
        let connection = Mutex::new(connect(&self.path, self.is_mapped)?);
        Ok(Some(Box::new(Self { path: self.path.clone(), is_mapped: self.is_mapped, connection })))
    }

    fn scan(&self, threads: usize) -> Result<u64> {
        in_parallel(threads, |part| {
            let connection = connect(&self.path, self.is_mapped)?;
            let rows: i64 = connection.query_row("SELECT max(id) FROM objects", [], |row| row.get(0))?;
            let mut select = connection.prepare("SELECT digest, bytes FROM objects WHERE id > ? AND id <= ?")?;
            let mut selected = select.query([part, part + 1].map(|part| rows * part as i64 / threads as i64))?;
            let mut bytes = 0;
            while let Some(row) = selected.next()? {
                bytes += checked(row.get_ref(0)?.as_blob()?, row.get_ref(1)?.as_blob()?)?.len() as u64;
            }
            Ok(bytes)
        })
    }
}
