//! A seeded mix of every kind of write, which notes what each commit holds and when it was acknowledged.

use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::disk::{Event, SimulatedDisk};
use super::medium::Medium;
use crate::format::history::Turn;
use crate::{
    Archive, Call, Error, History, HistoryOptions, Host, Key, OpenOptions, Reader, Result, Role, RomId, RunId,
    Timestamp,
};

const PLAN: &str = r#"{"type": "Pipeline", "steps": [
    {"type": "CallCapability", "name": "Pay"}, {"type": "Suspend", "reason": "check"}, {"type": "Step", "name": "end"}]}"#;

/// Something that a commit adds.
#[derive(Clone)]
pub(super) enum Fact {
    Rom(RomId, Arc<[u8]>),
    Segment(RunId, u64),
    Key(String),
    Revoked(String),
}

/// One thing that a user does.
#[derive(Clone)]
pub(super) enum Step {
    Materials(Vec<(RomId, Arc<[u8]>)>),
    History(Box<History>),
    /// Starts a run, approves its gate and resumes it.
    Run,
    /// Adds a key and revokes it.
    Keys(String, Key),
    /// Closes a handle, so that its next use opens it again.
    Close,
}

/// What each attempted commit holds, by its number.
#[derive(Clone, Default)]
pub(super) struct Commits(Arc<Mutex<Vec<Vec<Fact>>>>);

impl Commits {
    pub(super) fn add(&self, facts: Vec<Fact>) -> usize {
        let mut commits = self.0.lock();
        commits.push(facts);
        commits.len() - 1
    }

    pub(super) fn all(&self) -> Vec<Vec<Fact>> {
        self.0.lock().clone()
    }
}

pub(super) fn root() -> Key {
    Key::from_seed(&[1; 32])
}

/// Options for an archive on `disk`.
pub(super) fn options(disk: &Arc<SimulatedDisk>, exclusive: bool) -> OpenOptions {
    let mut options = OpenOptions::new().trust_root(root().public_key()).exclusive(exclusive);
    options.settings.disk = Some(disk.clone());
    options
}

/// Every kind of step, in a seeded order and with seeded sizes.
pub(super) fn steps(rng: &mut Rng) -> Vec<Step> {
    let mut count = 0;
    let mut materials = |sizes: Vec<usize>, rng: &mut Rng| {
        let materials = sizes.into_iter().map(|size| {
            // Few seeds, so that small materials often have the same bytes.
            let mut bytes = vec![0; size];
            Rng::with_seed(rng.u64(..4)).fill(&mut bytes);
            count += 1;
            (format!("material://t/{}-{count}", rng.u16(..)).parse().unwrap(), bytes.into())
        });
        Step::Materials(materials.collect())
    };
    let turns = [Turn::new("user", "words ".repeat(rng.usize(1..200)), Timestamp::UNIX_EPOCH)];
    let history = History::from_turns(&"history://t/chat".parse().unwrap(), &turns, &HistoryOptions::new());
    let mut steps = vec![
        materials(vec![rng.usize(..3000)], rng),
        materials(vec![rng.usize(20_000..50_000)], rng),
        materials(vec![rng.usize(100_000..700_000)], rng),
        materials((0..rng.usize(2..6)).map(|_| rng.usize(..20_000)).collect(), rng),
        materials((0..rng.usize(10..25)).map(|_| rng.usize(..4) * 100).collect(), rng),
        Step::History(history.unwrap().into()),
        Step::Run,
        Step::Keys("service".into(), Key::from_seed(&[2; 32])),
        Step::Close,
    ];
    rng.shuffle(&mut steps);
    steps
}

/// An archive on a simulated disk, with one exclusive handle or two shared ones.
pub(super) struct Workload {
    pub(super) disk: Arc<SimulatedDisk>,
    pub(super) commits: Commits,
    /// The disk before its first event.
    pub(super) start: Medium,
    pub(super) path: PathBuf,
    options: OpenOptions,
    handles: Vec<Option<Archive>>,
    runs: u32,
    _folder: tempfile::TempDir,
}

impl Workload {
    pub(super) fn new(exclusive: bool, rng: &mut Rng) -> Self {
        let (folder, disk) = (tempfile::tempdir().unwrap(), Arc::default());
        let path = folder.path().join("archive.romdb");
        drop(options(&Arc::default(), true).create(&path, root()).unwrap());
        // With a small cache, pages are written out in the middle of a transaction.
        let options = options(&disk, exclusive).cache_bytes(if rng.bool() { 64 << 10 } else { 8 << 20 });
        let start = Medium::new(std::fs::read(&path).unwrap(), Vec::new());
        let handles = vec![None; if exclusive { 1 } else { 2 }];
        Self { disk, commits: Commits::default(), start, path, options, handles, runs: 0, _folder: folder }
    }

    /// One of the handles, opened if need be.
    pub(super) fn handle(&mut self, rng: &mut Rng) -> Result<Archive> {
        let chosen = rng.usize(..self.handles.len());
        match &mut self.handles[chosen] {
            Some(archive) => Ok(archive.clone()),
            closed => Ok(closed.insert(self.options.open(&self.path, root())?).clone()),
        }
    }

    pub(super) fn open_handles(&self) -> impl Iterator<Item = &Reader> {
        self.handles.iter().flatten().map(Archive::reader)
    }

    pub(super) fn close(&mut self) {
        self.handles.fill(None);
    }

    pub(super) fn perform(&mut self, step: &Step, rng: &mut Rng) -> Result<()> {
        match step {
            Step::Materials(materials) => {
                let mut batch = self.handle(rng)?.batch();
                materials.iter().try_for_each(|(id, bytes)| batch.add_material(id, &**bytes))?;
                let facts = materials.iter().map(|(id, bytes)| Fact::Rom(id.clone(), bytes.clone()));
                self.commit(facts.collect(), || batch.commit())
            }
            Step::History(history) => {
                let fact = Fact::Rom(history.id().clone(), history.markdown().as_bytes().into());
                let archive = self.handle(rng)?;
                self.commit(vec![fact], || archive.save_history(History::clone(history)))
            }
            Step::Keys(name, key) => {
                let archive = self.handle(rng)?;
                if archive.keys()?.iter().all(|key| key.revoked.is_none()) {
                    let add = || archive.add_key(name, key.public_key(), &[Role::Write]);
                    self.commit(vec![Fact::Key(name.clone())], add)?;
                }
                self.commit(vec![Fact::Revoked(name.clone())], || archive.revoke_key(name))
            }
            Step::Run => self.run(rng),
            Step::Close => {
                self.handles[0] = None;
                Ok(())
            }
        }
    }

    fn commit<T>(&self, facts: Vec<Fact>, write: impl FnOnce() -> Result<T>) -> Result<()> {
        let number = self.commits.add(facts);
        write().map(|_| self.disk.note(Event::Acknowledged(number)))
    }

    fn run(&mut self, rng: &mut Rng) -> Result<()> {
        self.runs += 1;
        let (archive, approver) = (self.handle(rng)?, self.handle(rng)?);
        let (plan, id): (RomId, RunId) = ("dsl://t/plan".parse()?, format!("run-{}", self.runs).parse()?);
        let acknowledge = {
            let (archive, id, commits, disk) = (archive.clone(), id.clone(), self.commits.clone(), self.disk.clone());
            move || {
                let last = archive.last_segment(&id)?.ok_or_else(|| Error::corrupt("the run has no segment"))?;
                disk.note(Event::Acknowledged(commits.add(vec![Fact::Segment(id.clone(), last.leaf.seq)])));
                Ok::<_, Error>(())
            }
        };
        // Calling a capability says that the start of the call is durable.
        let on_call = acknowledge.clone();
        let host = Host::new(&archive).capability("Pay", move |call: &Call| {
            on_call()?;
            Ok(call.input().with("paid", "yes"))
        });
        self.commit(vec![Fact::Rom(plan.clone(), PLAN.as_bytes().into())], || host.save_plan(&plan, PLAN))?;
        let run = host.run(&plan).id(id.clone()).start()?;
        acknowledge()?;
        approver.approve(run.gate().ok_or_else(|| Error::corrupt("the run did not reach its gate"))?, "fine")?;
        acknowledge()?;
        host.resume(&id)?;
        acknowledge()
    }
}
