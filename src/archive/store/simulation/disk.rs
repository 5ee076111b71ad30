//! A disk that can fail, and that knows what a power loss would leave.
//!
//! Real files stand for the system's cache: reads and locks go to them, and so does every write. The disk only keeps
//! track of what would be durable.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use fastrand::Rng;

use super::medium::{Change, Medium};
use crate::archive::store::Settings;
use crate::archive::store::rule::Rule;
use crate::base::sync::Mutex;

/// Something that the store is about to do to a file.
pub(crate) enum Operation {
    Write(u64, Arc<[u8]>),
    Truncate(u64),
    Sync,
    /// The file takes the archive's name.
    Rename,
    SyncFolder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// A write is cut short, and no later one succeeds.
    Full,
    /// One sync fails.
    Sync,
    /// The process dies, perhaps in the middle of a write.
    Kill,
    /// A sync fails, and the process dies before it can do anything about that.
    SyncThenKill,
}

/// Is called before each operation. Whatever it does to the disk neither fails nor calls it again.
pub(super) type Watcher = Box<dyn FnMut(&Disk) + Send>;

pub(crate) struct Disk {
    pub(crate) writes_between_folds: u64,
    pub(crate) writes_before_spare: u64,
    /// The rule that the store breaks.
    without: Option<Rule>,
    state: Mutex<State>,
    pub(super) watcher: Mutex<Option<Watcher>>,
}

struct State {
    /// By inode. Each file is kept open, so that no later one gets its inode.
    files: HashMap<u64, (Medium, File)>,
    /// The file that durably has the archive's name, and one that has taken the name since.
    named: Option<u64>,
    renamed: Option<u64>,
    /// A failure, and how many more operations that it could strike pass before it does.
    planned: Option<(Failure, usize)>,
    struck: Option<Failure>,
    rng: Rng,
}

impl std::fmt::Debug for Disk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Disk").field("without", &self.without).finish_non_exhaustive()
    }
}

impl Disk {
    /// The first file that is opened on the disk is the archive. What a file has when it is first opened is durable.
    pub(super) fn new(without: Option<Rule>, rng: &mut Rng) -> Arc<Self> {
        let state =
            State { files: HashMap::new(), named: None, renamed: None, planned: None, struck: None, rng: rng.fork() };
        Arc::new(Self {
            writes_between_folds: rng.u64(..6),
            writes_before_spare: rng.u64(..4),
            without,
            state: Mutex::new(state),
            watcher: Mutex::default(),
        })
    }

    pub(super) fn plan(&self, failure: Failure, after: usize) {
        self.state.lock().planned = Some((failure, after));
    }

    /// The failure that has struck since the disk was last mended.
    pub(super) fn struck(&self) -> Option<Failure> {
        self.state.lock().struck
    }

    pub(super) fn mend(&self) {
        let mut state = self.state.lock();
        (state.planned, state.struck) = (None, None);
    }

    /// The archive's file after a power loss now.
    pub(super) fn after_power_loss(&self, rng: &mut Rng) -> Vec<u8> {
        let state = self.state.lock();
        let named = state.renamed.filter(|_| rng.bool()).or(state.named).unwrap();
        state.files[&named].0.after_power_loss(rng)
    }

    fn before(&self, inode: u64, operation: Operation, file: &File) -> io::Result<()> {
        let watcher = self.watcher.lock().take();
        let is_watchers_own = watcher.is_none();
        if let Some(mut watcher) = watcher {
            if !matches!(self.struck(), Some(Failure::Kill | Failure::SyncThenKill)) {
                watcher(self);
            }
            *self.watcher.lock() = Some(watcher);
        }
        let mut state = self.state.lock();
        if !is_watchers_own {
            state.fail_if_due(inode, &operation, file)?;
        }
        match operation {
            Operation::Write(at, bytes) => state.medium(inode).change(Change::Write(at as usize, bytes)),
            Operation::Truncate(length) => state.medium(inode).change(Change::Truncate(length as usize)),
            Operation::Sync => state.medium(inode).sync(),
            Operation::Rename => state.renamed = Some(inode),
            Operation::SyncFolder => state.named = state.renamed.take().or(state.named),
        }
        Ok(())
    }
}

impl State {
    fn medium(&mut self, inode: u64) -> &mut Medium {
        &mut self.files.get_mut(&inode).unwrap().0
    }

    fn fail_if_due(&mut self, inode: u64, operation: &Operation, file: &File) -> io::Result<()> {
        let can_strike = |failure| match failure {
            Failure::Full => matches!(operation, Operation::Write(..)),
            Failure::Sync | Failure::SyncThenKill => matches!(operation, Operation::Sync),
            Failure::Kill => true,
        };
        match (self.struck, &mut self.planned) {
            (Some(Failure::Kill | Failure::SyncThenKill), _) => return Err(io::Error::other("the process is dead")),
            (Some(Failure::Full), _) if can_strike(Failure::Full) => return Err(io::ErrorKind::StorageFull.into()),
            (_, Some((failure, after @ 1..))) if can_strike(*failure) => *after -= 1,
            (_, Some((failure, 0))) if can_strike(*failure) => {
                let (failure, mut rng) = (*failure, self.rng.fork());
                (self.struck, self.planned) = (Some(failure), None);
                match operation {
                    Operation::Write(at, bytes) => {
                        let part = &bytes[..rng.usize(..bytes.len())];
                        file.write_all_at(part, *at)?;
                        if !part.is_empty() {
                            self.medium(inode).change(Change::Write(*at as usize, part.into()));
                        }
                    }
                    Operation::Sync if failure != Failure::Kill => self.medium(inode).fail_to_sync(&mut rng),
                    _ => {}
                }
                return Err(io::Error::other(format!("a simulated failure: {failure:?}")));
            }
            _ => {}
        }
        Ok(())
    }
}

/// The disk under one open file, if that is a simulated one.
#[derive(Debug)]
pub(crate) struct Attached(Option<(Arc<Disk>, u64)>);

impl Attached {
    pub(crate) fn new(settings: &Settings, file: &File) -> io::Result<Self> {
        let Some(disk) = &settings.disk else { return Ok(Self(None)) };
        let (metadata, mut state) = (file.metadata()?, disk.state.lock());
        if let std::collections::hash_map::Entry::Vacant(entry) = state.files.entry(metadata.ino()) {
            let mut bytes = vec![0; metadata.len() as usize];
            file.read_exact_at(&mut bytes, 0)?;
            entry.insert((Medium::new(bytes), file.try_clone()?));
        }
        state.named.get_or_insert(metadata.ino());
        Ok(Self(Some((disk.clone(), metadata.ino()))))
    }

    pub(crate) fn is_simulated(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn follows(&self, rule: Rule) -> bool {
        self.0.as_ref().is_none_or(|(disk, _)| disk.without != Some(rule))
    }

    /// Notes an operation on `file`, or makes it fail.
    pub(crate) fn before(&self, operation: Operation, file: &File) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |(disk, inode)| disk.before(*inode, operation, file))
    }
}
