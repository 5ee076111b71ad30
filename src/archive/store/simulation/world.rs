//! An archive on a simulated disk, with two writers and a reader, and the steps that the writers take.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;

use super::disk::{Disk, Failure};
use super::promises::{Fact, Promises, Secret};
use super::streams::Events;
use crate::archive::store::rule::Rule;
use crate::archive::store::{Ending, Note};
use crate::base::sync::Mutex;
use crate::{Archive, EraseOptions, Error, ErrorKind, Host, Key, OpenOptions, Reader, Result, Role, RomId, RunId};

const PLAN: &str = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "check"}]}"#;
const FAILURES: [Failure; 4] = [Failure::Full, Failure::Sync, Failure::Kill, Failure::SyncThenKill];

/// The root key, also of the format 1 archive among the tests' data.
pub(super) fn root() -> Key {
    Key::from_seed(&[1; 32])
}

/// One thing that a user does. Folds and new extents happen inside any of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Save,
    /// A save whose writer is killed at its first operation, which mostly tears the write.
    KilledSave,
    /// A save from a stream, in pieces.
    LargeSave,
    /// A large save with a sync that fails, often that of its commit.
    FailedLargeSave,
    /// Erases content that is in pieces.
    LargeErase,
    /// A write of several frames, as a pull makes.
    Notes,
    Run,
    AddKey,
    Erase,
    /// One event or several, appended again if the first try fails.
    Append,
    /// Events that are stored against earlier ones.
    Grow,
    /// Events for two streams, a ROM and their labels, in one batch.
    LabelledBatch,
    Hold,
    /// Erases a range of events.
    EraseEvents,
    EraseLabel,
    /// Saves while the reader is in the middle of one read.
    SaveBesideRead,
    Close,
    Compact,
    /// The first write to a format 1 file.
    Upgrade,
    /// The first write after a power loss.
    Recover,
}

/// How many faults were tried inside each kind of step.
pub(super) type Points = BTreeMap<Step, usize>;

/// What a dead writer may have left at the end of the log, until another writer recovers it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Leftover {
    Nothing,
    Unsynced,
    /// A write whose sync has failed. No reader can tell, so one may be shown it, and a power loss may take it back. That
    /// is the one promise which the store does not make.
    Dropped,
}

impl Leftover {
    fn after(self, failure: Option<Failure>) -> Self {
        match (self, failure) {
            (_, Some(Failure::SyncThenKill)) | (Self::Unsynced, Some(Failure::Sync)) => Self::Dropped,
            (Self::Nothing, Some(Failure::Kill)) => Self::Unsynced,
            _ => self,
        }
    }
}

/// What the steps share with whatever happens between two of their operations.
pub(super) struct Shared {
    pub(super) promises: Promises,
    reader: Option<Reader>,
    step: Step,
    leftover: Leftover,
    points: Points,
    verdict: Result<()>,
    rng: Rng,
}

pub(super) struct World {
    pub(super) disk: Arc<Disk>,
    pub(super) shared: Arc<Mutex<Shared>>,
    pub(super) path: PathBuf,
    options: OpenOptions,
    writers: [Option<Archive>; 2],
    /// The content that the next erasure is for.
    secret: Secret,
    pub(super) events: Events,
    pub(super) rng: Rng,
    _folder: tempfile::TempDir,
}

impl World {
    /// Puts `file` on a new disk. The power is cut before one in `stride` of its operations.
    pub(super) fn new(file: &[u8], promises: Promises, without: Option<Rule>, stride: u32, mut rng: Rng) -> Self {
        let (folder, disk) = (tempfile::tempdir().unwrap(), Disk::new(without, &mut rng));
        let path = folder.path().join("archive.romdb");
        std::fs::write(&path, file).unwrap();
        let mut options = OpenOptions::new().trust_root(root().public_key());
        options.settings.disk = Some(disk.clone());
        let (points, verdict) = (Points::new(), Ok(()));
        let shared = Shared {
            promises,
            reader: None,
            step: Step::Save,
            leftover: Leftover::Nothing,
            points,
            verdict,
            rng: rng.fork(),
        };
        let shared = Arc::new(Mutex::new(shared));
        let watching = Arc::downgrade(&shared);
        *disk.watcher.lock() = Some(Box::new(move |disk| {
            if let Some(shared) = watching.upgrade() {
                shared.lock().interrupt(disk, without, stride);
            }
        }));
        let secret = Secret::new(rng.u32(..9_999_999), 40);
        Self {
            disk,
            shared,
            path,
            options,
            writers: [None, None],
            secret,
            events: Events::default(),
            rng,
            _folder: folder,
        }
    }

    /// Takes a step, in which the disk fails if `may_fail` and chance will have it.
    pub(super) fn take(&mut self, step: Step, may_fail: bool) -> Result<()> {
        let who = self.rng.usize(..2);
        if matches!(step, Step::Compact | Step::Upgrade) {
            self.close();
        } else if step != Step::Recover {
            self.unwatched(|world| {
                let mut shared = world.shared.lock();
                // The reader may not have seen a compaction, which needs every other handle closed.
                shared.reader = Some(shared.reader.take().map_or_else(|| world.options.open_reader(&world.path), Ok)?);
                Ok::<_, Error>(())
            })?;
        }
        self.shared.lock().step = step;
        if may_fail && self.rng.u8(..5) < 2 {
            let failure = self.rng.choice(FAILURES).unwrap();
            let most = if matches!(failure, Failure::Sync | Failure::SyncThenKill) { 4 } else { 14 };
            let is_long = matches!(step, Step::LargeSave | Step::LargeErase | Step::EraseEvents | Step::EraseLabel);
            let most = if is_long { 3 * most } else { most };
            let most = self.rng.usize(1..=most);
            self.disk.plan(failure, self.rng.usize(..most));
        }
        let outcome = self.perform(step, who);
        let struck = self.disk.struck();
        if matches!(struck, Some(Failure::Kill | Failure::SyncThenKill)) {
            self.writers[who] = None;
        }
        self.disk.mend();
        let mut shared = self.shared.lock();
        *shared.points.entry(step).or_default() += usize::from(struck.is_some());
        let has_recovered = outcome.is_ok() && step != Step::Close;
        shared.leftover = if has_recovered && struck != Some(Failure::Kill) {
            Leftover::Nothing
        } else {
            shared.leftover.after(struck)
        };
        let outcome = outcome
            .or_else(|error| if struck.is_some() && error.kind() == ErrorKind::Io { Ok(()) } else { Err(error) });
        shared
            .verdict
            .clone()
            .and(outcome)
            .map_err(|error| error.with_context(format_args!("{step:?}, with {struck:?}")))
    }

    /// Closes every handle, and gives the faults that were tried.
    pub(super) fn end(mut self) -> Result<Points> {
        self.close();
        let shared = self.shared.lock();
        shared.verdict.clone().map(|()| shared.points.clone())
    }

    pub(super) fn is_format1(&mut self) -> Result<bool> {
        self.unwatched(|world| world.options.open_reader(&world.path)?.store().is_format1())
    }

    fn close(&mut self) {
        self.writers = [None, None];
        self.shared.lock().reader = None;
    }

    /// Runs `body` with no failure and no power loss.
    fn unwatched<T>(&mut self, body: impl FnOnce(&Self) -> T) -> T {
        let watcher = self.disk.watcher.lock().take();
        let value = body(self);
        *self.disk.watcher.lock() = watcher;
        value
    }

    fn perform(&mut self, step: Step, who: usize) -> Result<()> {
        if step == Step::Close {
            self.writers[who] = None;
            return Ok(());
        }
        let archive = match &mut self.writers[who] {
            Some(archive) => archive.clone(),
            closed => closed.insert(self.options.open(&self.path, root())?).clone(),
        };
        let name = format!("n{}", self.rng.u64(..));
        let run: RunId = name.parse()?;
        match step {
            Step::Notes => {
                let runs = [run, format!("{name}-too").parse()?];
                self.write(runs.clone().map(Fact::Note).into(), || {
                    let notes = |to: &mut crate::archive::store::Appender<'_>| {
                        runs.iter().try_for_each(|run| to.set_note(Note::Processes(run), b"1:1")).map(Ending::Commit)
                    };
                    archive.with_writer(|writer| writer.append(notes))
                })
            }
            Step::Run => {
                let (host, plan): (_, RomId) = (Host::new(&archive), "dsl://simulation/plan".parse()?);
                host.save_plan(&plan, PLAN)?;
                self.write(vec![Fact::Run(run.clone())], || host.run(&plan).id(run).start())
            }
            Step::AddKey => {
                let key = Key::from_seed(&std::array::from_fn(|_| self.rng.u8(..))).public_key();
                self.write(vec![Fact::Key(name.clone())], || archive.add_key(&name, key, &[Role::Write]))
            }
            Step::Erase => self.erase(&archive, &name),
            Step::Append => self.append(&archive),
            Step::Grow => self.grow(&archive).map(drop),
            Step::LabelledBatch => self.labelled_batch(&archive, &name).map(drop),
            Step::Hold => self.hold(&archive, &name),
            Step::EraseEvents => self.erase_events(&archive),
            Step::EraseLabel => self.erase_label(&archive, &name),
            Step::LargeSave => {
                // Few different ones, so that some repeat bytes that the archive has.
                let large = Secret::large(self.rng.u32(..3));
                self.save_large(&archive, &name, &large.bytes).map(drop)
            }
            Step::FailedLargeSave => {
                // Its three pieces take a sync each, and a fold between them takes two more.
                self.disk.plan(Failure::Sync, self.rng.choice([3, 3, 5]).unwrap());
                let large = Secret::large(self.rng.u32(3..9_999_999));
                self.save_large(&archive, &name, &large.bytes).map(drop)
            }
            Step::LargeErase => {
                let secret = Secret::large(self.rng.u32(3..9_999_999));
                let id = self.save_large(&archive, &name, &secret.bytes)?;
                self.erase_saved(&archive, &id, secret)
            }
            Step::SaveBesideRead => {
                let reader = self.unwatched(|world| world.options.open_reader(&world.path))?;
                reader.with_view(|view| {
                    (0..3).try_for_each(|_| self.save(&archive).and_then(|()| archive.with_writer(|it| it.fold())))?;
                    view.check_pages()
                })
            }
            Step::KilledSave => {
                self.disk.plan(Failure::Kill, 0);
                self.save(&archive)
            }
            Step::Compact => archive.compact().map(drop),
            Step::Save | Step::Upgrade | Step::Recover | Step::Close => self.save(&archive),
        }
    }

    pub(super) fn write<T>(&self, facts: Vec<Fact>, write: impl FnOnce() -> Result<T>) -> Result<()> {
        let number = self.shared.lock().promises.writes.len();
        self.shared.lock().promises.writes.push((facts, false));
        write().map(|_| self.shared.lock().promises.writes[number].1 = true)
    }

    /// Saves a batch. Some of its ROMs have the bytes of earlier ones, and one may be the next secret.
    fn save(&mut self, archive: &Archive) -> Result<()> {
        let mut contents: Vec<Arc<[u8]>> = Vec::new();
        for _ in 0..self.rng.usize(1..4) {
            let mut bytes = vec![0; self.rng.choice([0, 100, 100, 700, 3000, 20_000]).unwrap()];
            Rng::with_seed(self.rng.u64(..20)).fill(&mut bytes);
            contents.push(bytes.into());
        }
        contents.extend(self.rng.bool().then(|| self.secret.bytes.clone()));
        self.rng.shuffle(&mut contents);
        let (mut batch, mut facts) = (archive.batch(), Vec::new());
        for bytes in contents {
            let id = format!("material://simulation/{}", self.rng.u64(..)).parse()?;
            batch.add_material(&id, &*bytes)?;
            facts.push(Fact::Rom(id, bytes));
        }
        self.write(facts, || batch.commit())
    }

    fn erase(&mut self, archive: &Archive, name: &str) -> Result<()> {
        let (id, bytes): (RomId, _) = (format!("material://simulation/{name}").parse()?, self.secret.bytes.clone());
        self.write(vec![Fact::Rom(id.clone(), bytes.clone())], || archive.save_material(&id, &*bytes))?;
        let next = Secret::new(self.rng.u32(..9_999_999), self.rng.choice([40, 600]).unwrap());
        let secret = std::mem::replace(&mut self.secret, next);
        self.erase_saved(archive, &id, secret)
    }

    /// Saves `bytes` from a stream. They are compressed, which keeps the file small.
    fn save_large(&mut self, archive: &Archive, name: &str, bytes: &Arc<[u8]>) -> Result<RomId> {
        let id: RomId = format!("material://simulation/{name}").parse()?;
        let save = || archive.compressing(true).save_from(&id, &bytes[..]);
        self.write(vec![Fact::Rom(id.clone(), bytes.clone())], save).map(|()| id)
    }

    fn erase_saved(&self, archive: &Archive, id: &RomId, secret: Secret) -> Result<()> {
        let erase = || archive.erase([id], &EraseOptions::new("asked").all_names(true));
        self.erasing(secret, |world| world.try_twice(erase).map(drop))
    }

    /// Runs `erase`, which is to take `secret`.
    pub(super) fn erasing(&self, secret: Secret, erase: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let number = self.shared.lock().promises.erasures.len();
        self.shared.lock().promises.erasures.push(secret);
        erase(self)?;
        self.shared.lock().promises.erasures[number].is_reported_erased = true;
        Ok(())
    }
}

impl Shared {
    /// What may happen between any two operations of a writer: the reader reads, or the power is cut.
    fn interrupt(&mut self, disk: &Disk, without: Option<Rule>, stride: u32) {
        if self.verdict.is_ok() && self.rng.u8(..3) == 0 {
            self.verdict = self.read(disk).map_err(|error| error.with_context("reading beside a writer"));
        }
        if self.verdict.is_ok() && self.rng.u32(..stride) == 0 {
            self.verdict = self.lose_power(disk, without).map_err(|error| error.with_context("after a power loss"));
        }
    }

    fn read(&mut self, disk: &Disk) -> Result<()> {
        let shown = self.reader.as_ref().map(Reader::checkpoint).transpose()?;
        if shown.is_some() && self.leftover.after(disk.struck()) != Leftover::Dropped {
            self.promises.shown = shown;
        }
        Ok(())
    }

    /// Reads what a power loss leaves, and then recovers it. Now and then the power is cut during that recovery too.
    fn lose_power(&mut self, disk: &Disk, without: Option<Rule>) -> Result<()> {
        *self.points.entry(self.step).or_default() += 1;
        let file = disk.after_power_loss(&mut self.rng);
        let stride = if self.step != Step::Recover && self.rng.u8(..4) == 0 { 4 } else { u32::MAX };
        let mut world = World::new(&file, Promises::default(), without, stride, self.rng.fork());
        let check = |world: &World, promises: &Promises| {
            promises.check(&world.options.open_reader(&world.path)?, &std::fs::read(&world.path).unwrap())
        };
        let seen = world.unwatched(|world| check(world, &self.promises))?;
        if std::fs::read(&world.path).unwrap() != file {
            return Err(Error::new(ErrorKind::Internal, "reading changed the file"));
        }
        world.shared.lock().promises = seen;
        world.take(Step::Recover, false)?;
        let promises = world.shared.lock().promises.clone();
        world.unwatched(|world| check(world, &promises)).map_err(|error| error.with_context("after the recovery"))?;
        world.unwatched(|world| {
            promises.check_freed(&world.options.open_reader(&world.path)?, &std::fs::read(&world.path).unwrap())
        })?;
        for (step, points) in world.end()? {
            *self.points.entry(step).or_default() += points;
        }
        Ok(())
    }
}
