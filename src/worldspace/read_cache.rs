//! A cache of what clients are reading in parts or pages, so that each item is loaded and checked only once.
//!
//! The cache only saves work. Rights, trust and erasure are still checked at every request.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::archive::{Reader, Rom, RomInfo};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::{RomId, RunId};
use crate::base::limits;
use crate::base::sync::Mutex;
use crate::format::history::Turn;
use crate::replay::{DumpObject, find_object};
use crate::run::RunLog;
use crate::transfer::Lines;

const MOST_BYTES: usize = 2 * limits::ROM_BYTES;
const MOST_ITEMS: usize = 1024;
/// An item that has not been used for this long is dropped.
const IDLE_LIFE: Duration = Duration::from_secs(300);
/// An estimate of a run log's memory for each entry.
const LOG_ENTRY_BYTES: usize = 32;
/// An estimate of a run log's fixed memory, for its program and values.
const LOG_BYTES: usize = 16 << 20;

/// The cached items, the most recently used first.
///
/// This is not a `quick_cache`, which has no expiry, and which under pressure evicts new items before old ones. Here
/// the newest item is the one that the next page needs.
#[derive(Default)]
pub struct ReadCache(Mutex<VecDeque<Item>>);

struct Item {
    key: CacheKey,
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
    used_at: Instant,
}

/// Identifies a cached value by everything that the value depends on.
#[derive(Clone, PartialEq)]
enum CacheKey {
    Bytes(Digest),
    /// A history's turns, by the ledger index of the history's leaf. That leaf says where each turn ends.
    Turns(u64),
    /// A run's log, by the leaf hash of the run's last segment. The second field is [`Reader::keys_changed_at`] from
    /// when the segments were found trusted, so a change of keys misses the cache.
    Log(Digest, Option<u64>),
    /// Bytes that a dump refers to, by their digest. The second field is as in `Log`, for the dump and its run.
    DumpObject(Digest, Option<u64>),
    /// A search inside a ROM, by the ROM and the line at which a page ended.
    Search(RomId, Digest, u64),
}

/// A value of which a request reads a part. The value stays cached only if [`ReadCache::keep_if`] is told that there is
/// more to read.
pub struct Lease<T> {
    key: CacheKey,
    value: Arc<T>,
    bytes: usize,
}

/// A history's messages.
pub struct Turns {
    pub turns: Vec<Turn>,
    pub are_inferred: bool,
    pub title: Option<String>,
}

impl ReadCache {
    /// A ROM with the same bytes as `id`. It may have been cached under another name.
    pub fn rom(&self, reader: &Reader, id: &RomId) -> Result<Lease<Rom>> {
        let info = reader.info(id)?;
        self.lease(CacheKey::Bytes(info.digest()), info.is_erased(), || reader.load(id), |rom| rom.bytes().len())
    }

    pub fn turns(&self, reader: &Reader, id: &RomId) -> Result<Lease<Turns>> {
        let info = reader.info(id)?;
        let load = || {
            let history = reader.load_history(id)?;
            let title = history.field("title").map(ToString::to_string);
            Ok(Turns { turns: history.turns()?, are_inferred: history.turns_are_inferred(), title })
        };
        self.lease(CacheKey::Turns(info.index()), info.is_erased(), load, |_| info.size() as usize)
    }

    pub fn log(&self, reader: &Reader, run: &RunId) -> Result<Lease<RunLog>> {
        let (keys_changed_at, last) = (reader.keys_changed_at()?, reader.newest_segment(run)?);
        let is_gone = last.erased || reader.link_run(&reader.numbered_segment(run, 0)?).is_err();
        let weigh = |log: &RunLog| LOG_BYTES + LOG_ENTRY_BYTES * log.hash().count() as usize;
        self.lease(CacheKey::Log(last.hash, keys_changed_at), is_gone, || reader.run_log(run), weigh)
    }

    /// The lines of a ROM, positioned at `line` or earlier. The caller has checked that the ROM is trusted and not
    /// erased.
    pub fn lines(&self, reader: &Reader, rom: &RomInfo, line: u64) -> Result<Lines> {
        let key = CacheKey::Search(rom.id().clone(), rom.digest(), line);
        match self.remove(&key).and_then(|lines| lines.downcast_ref::<Lines>().cloned()) {
            Some(lines) => Ok(lines),
            None => Lines::new(reader, rom),
        }
    }

    /// Caches `lines` for the page that begins after `line`. They must not have been read past that line.
    pub fn keep_lines(&self, rom: &RomInfo, line: u64, lines: Lines) {
        let bytes = lines.held_bytes();
        self.insert(CacheKey::Search(rom.id().clone(), rom.digest(), line), Arc::new(lines), bytes);
    }

    /// The bytes that a dump refers to by `digest`. Only the runs that `may_read` accepts count.
    pub fn dump_object(
        &self,
        reader: &Reader,
        digest: Digest,
        may_read: impl Fn(&RunId) -> Result<bool>,
    ) -> Result<Lease<DumpObject>> {
        let key = CacheKey::DumpObject(digest, reader.keys_changed_at()?);
        let is_still_readable = |object: Arc<DumpObject>| -> Result<bool> {
            Ok(may_read(object.run())?
                && !reader.is_run_erased(object.run())?
                && !reader.info(object.dump())?.is_erased())
        };
        let is_readable = self.get(&key).map_or(Ok(false), is_still_readable)?;
        self.lease(key, !is_readable, || find_object(reader, digest, &may_read), |object| object.bytes().len())
    }

    /// Keeps a leased value if there is more of it to read, and otherwise drops it.
    pub fn keep_if<T: Any + Send + Sync>(&self, lease: &Lease<T>, has_more: bool) {
        if has_more {
            self.insert(lease.key.clone(), lease.value.clone(), lease.bytes);
        } else {
            self.remove(&lease.key);
        }
    }

    /// Drops the items that have been idle for [`IDLE_LIFE`].
    pub fn sweep(&self) {
        let mut items = self.0.lock();
        while items.pop_back_if(|item| item.used_at.elapsed() > IDLE_LIFE).is_some() {}
    }

    /// Drops every item.
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Gives the cached value, or loads it. If the value `is_gone` from the archive, its cached copy is dropped, and
    /// `load` then gives the error that says why.
    fn lease<T: Any + Send + Sync>(
        &self,
        key: CacheKey,
        is_gone: bool,
        load: impl FnOnce() -> Result<T>,
        weigh: impl FnOnce(&T) -> usize,
    ) -> Result<Lease<T>> {
        if is_gone {
            self.remove(&key);
        }
        let value = self.get(&key).map_or_else(|| load().map(Arc::new), Ok)?;
        Ok(Lease { key, bytes: weigh(&value), value })
    }

    fn get<T: Any + Send + Sync>(&self, key: &CacheKey) -> Option<Arc<T>> {
        self.0.lock().iter().find(|item| item.key == *key)?.value.clone().downcast().ok()
    }

    fn insert(&self, key: CacheKey, value: Arc<dyn Any + Send + Sync>, bytes: usize) {
        let mut items = self.0.lock();
        items.retain(|item| item.key != key);
        let (mut count, mut total) = (1, bytes);
        items.retain(|item| {
            (count, total) = (count + 1, total + item.bytes);
            count <= MOST_ITEMS && total <= MOST_BYTES
        });
        items.push_front(Item { key, value, bytes, used_at: Instant::now() });
    }

    fn remove(&self, key: &CacheKey) -> Option<Arc<dyn Any + Send + Sync>> {
        let mut items = self.0.lock();
        let position = items.iter().position(|item| item.key == *key)?;
        items.remove(position).map(|item| item.value)
    }
}

impl<T> std::ops::Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Archive, EraseOptions, ErrorKind, History, HistoryOptions, Host, OpenOptions, Role, Timestamp};

    fn id(text: &str) -> RomId {
        text.parse().unwrap()
    }

    /// An archive, a handle on it with the key `stolen`, and the index from which that key signs.
    fn archive(folder: &tempfile::TempDir) -> (Archive, Archive, u64) {
        let key = crate::Key::generate().unwrap();
        let archive = Archive::create(folder.path().join("a.romdb"), crate::Key::generate().unwrap()).unwrap();
        archive.add_key("stolen", key.public_key(), &[Role::Write]).unwrap();
        let thief = OpenOptions::new().trust(archive.verifier_key().clone()).open(archive.path(), key).unwrap();
        let since = archive.checkpoint().unwrap().size();
        (archive, thief, since)
    }

    impl ReadCache {
        fn keep<T: Any + Send + Sync>(&self, lease: Result<Lease<T>>) -> Arc<T> {
            let lease = lease.unwrap();
            self.keep_if(&lease, true);
            lease.value
        }
    }

    #[test]
    fn roms_that_are_read_by_turns_are_each_loaded_once_and_still_refused_when_distrusted_or_erased() {
        let (folder, cache) = (tempfile::tempdir().unwrap(), ReadCache::default());
        let (archive, thief, since) = archive(&folder);
        let [own, stolen] = ["material://t/own", "material://t/stolen"].map(id);
        archive.save_material(&own, "one").unwrap();
        thief.save_material(&stolen, "two").unwrap();
        drop(thief);

        let first = [&own, &stolen].map(|id| cache.keep(cache.rom(&archive, id)));
        assert!(Arc::ptr_eq(&first[0], &cache.keep(cache.rom(&archive, &own))));
        assert!(Arc::ptr_eq(&first[1], &cache.keep(cache.rom(&archive, &stolen))));
        cache.keep_if(&cache.rom(&archive, &stolen).unwrap(), false);
        assert_eq!(Arc::strong_count(&first[1]), 1);

        cache.keep(cache.rom(&archive, &stolen));
        archive.revoke_key_since("stolen", since).unwrap();
        assert_eq!(cache.rom(&archive, &stolen).err().unwrap().kind(), ErrorKind::Untrusted);
        archive.erase([own.clone()], &EraseOptions::new("asked to")).unwrap();
        assert_eq!(cache.rom(&archive, &own).err().unwrap().kind(), ErrorKind::Erased);
        assert_eq!(Arc::strong_count(&first[0]), 1);
    }

    #[test]
    fn a_history_is_split_once_until_it_is_erased() {
        let (folder, cache, chat) = (tempfile::tempdir().unwrap(), ReadCache::default(), id("history://t/chat"));
        let (archive, _, _) = archive(&folder);
        let turns = [Turn::new("user", "Hello", Timestamp::UNIX_EPOCH)];
        archive.save_history(History::from_turns(&chat, &turns, &HistoryOptions::new()).unwrap()).unwrap();
        assert!(Arc::ptr_eq(&cache.keep(cache.turns(&archive, &chat)), &cache.keep(cache.turns(&archive, &chat))));
        archive.erase([chat.clone()], &EraseOptions::new("asked to")).unwrap();
        assert_eq!(cache.turns(&archive, &chat).err().unwrap().kind(), ErrorKind::Erased);
    }

    #[test]
    fn a_log_is_rebuilt_only_when_its_run_goes_on_or_a_key_is_revoked() {
        let (folder, cache, plan) = (tempfile::tempdir().unwrap(), ReadCache::default(), id("dsl://t/gates"));
        let (archive, thief, since) = archive(&folder);
        let gate = r#"{"type": "Suspend", "reason": "review"}"#;
        let host = Host::new(&archive);
        host.save_plan(&plan, format!(r#"{{"type": "Pipeline", "steps": [{gate}, {gate}]}}"#)).unwrap();
        let run = host.run(&plan).start().unwrap();
        let log = || cache.log(&archive, run.id());
        let first = cache.keep(log());
        assert!(Arc::ptr_eq(&first, &cache.keep(log())));

        // The stolen key signs neither the first segment nor the last.
        archive.approve(run.gate().unwrap(), "fine").unwrap();
        let resumed = Host::new(&thief).resume(run.id()).unwrap();
        archive.approve(resumed.gate().unwrap(), "fine").unwrap();
        assert!(cache.keep(log()).hash().count() > first.hash().count());
        archive.revoke_key_since("stolen", since).unwrap();
        assert_eq!(log().err().unwrap().kind(), ErrorKind::Untrusted);
    }

    #[test]
    fn the_least_recently_used_makes_room() {
        let cache = ReadCache::default();
        for index in [1, 2, 1, 3] {
            cache.insert(CacheKey::Turns(index), Arc::new(()), limits::ROM_BYTES);
        }
        assert_eq!([1, 2, 3].map(|index| cache.remove(&CacheKey::Turns(index)).is_some()), [true, false, true]);
    }
}
