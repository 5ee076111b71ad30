//! What must hold of the file that a failure leaves.

use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;

use super::disk::Event;
use super::medium::Medium;
use super::workload::{Fact, options, root};
use crate::{Error, ErrorKind, Reader, Result, RomId, VerifyOptions};

/// Checks files against the commits that were attempted, and counts them.
pub(super) struct Checker {
    commits: Vec<Vec<Fact>>,
    path: PathBuf,
    pub(super) files: usize,
    _folder: tempfile::TempDir,
}

impl Checker {
    pub(super) fn new(commits: Vec<Vec<Fact>>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { commits, path: folder.path().join("survivor.romdb"), files: 0, _folder: folder }
    }

    /// Cuts the power at each of `events` that `chosen` picks, and checks what is left.
    pub(super) fn cut_power(
        &mut self,
        mut medium: Medium,
        events: &[Event],
        rng: &mut Rng,
        mut chosen: impl FnMut(usize, &Event) -> bool,
    ) -> Result<()> {
        for (position, event) in events.iter().enumerate() {
            // A sync is cut short, but an acknowledgement has been given.
            let is_sync = matches!(event, Event::Sync | Event::FailedSync);
            if !is_sync {
                medium.advance(event, rng);
            }
            if chosen(position, event) {
                let checked = self.check(medium.after_power_loss(rng), &medium.acknowledged, rng);
                checked.map_err(|error| error.with_context(format_args!("power lost at event {position}")))?;
            }
            if is_sync {
                medium.advance(event, rng);
            }
        }
        Ok(())
    }

    /// Reads `file` without changing it, then recovers it and writes to it, and now and then cuts the power again.
    fn check(&mut self, file: Vec<u8>, acknowledged: &[usize], rng: &mut Rng) -> Result<()> {
        self.files += 1;
        let seen = self.read_only(&file, acknowledged).map_err(|error| error.with_context("read-only"))?;
        let disk = Arc::default();
        let mut writable = || {
            let archive = options(&disk, rng.bool()).open(&self.path, root())?;
            let id: RomId = format!("material://t/after-{}", self.files).parse()?;
            archive.save_material(&id, "written after recovery")?;
            archive.load(&id)?;
            // What a reader was shown must not be taken back by the recovery.
            match survivors(&archive, &self.commits, &seen, false)? == seen {
                true => Ok(()),
                false => Err(Error::corrupt("recovery kept a commit that the reader did not see")),
            }
        };
        writable().map_err(|error| error.with_context("writable"))?;
        if rng.u8(..5) > 0 {
            return Ok(());
        }
        let events = disk.events();
        let cut = rng.usize(..events.len());
        let cut = cut + events[cut..].iter().position(|event| matches!(event, Event::Sync)).unwrap_or(0);
        let again = self.cut_power(Medium::new(file, seen), &events, rng, |position, _| position == cut);
        again.map_err(|error| error.with_context("after a recovery"))
    }

    fn read_only(&self, file: &[u8], acknowledged: &[usize]) -> Result<Vec<usize>> {
        // A new file, because some file systems flush one that is truncated and rewritten.
        let _ = std::fs::remove_file(&self.path);
        std::fs::write(&self.path, file).unwrap();
        let seen =
            survivors(&options(&Arc::default(), false).open_reader(&self.path)?, &self.commits, acknowledged, true)?;
        match std::fs::read(&self.path).unwrap() == file {
            true => Ok(seen),
            false => Err(Error::corrupt("reading changed the file")),
        }
    }
}

/// The commits that the archive holds. It must verify, have each of `acknowledged`, and no other in part.
pub(super) fn survivors(
    reader: &Reader,
    commits: &[Vec<Fact>],
    acknowledged: &[usize],
    deep: bool,
) -> Result<Vec<usize>> {
    let _ = reader.verify_with(&VerifyOptions::new().threads(1).deep(deep))?.into_result()?;
    let mut whole = Vec::new();
    for (number, facts) in commits.iter().enumerate() {
        let held = facts.iter().map(|fact| holds(reader, fact).map(usize::from)).sum::<Result<usize>>()?;
        if held == facts.len() {
            whole.push(number);
        } else if held > 0 {
            return Err(Error::corrupt(format!("commit {number} is there in part")));
        } else if acknowledged.contains(&number) {
            return Err(Error::corrupt(format!("commit {number} was acknowledged and is lost")));
        }
    }
    Ok(whole)
}

fn holds(reader: &Reader, fact: &Fact) -> Result<bool> {
    match fact {
        Fact::Rom(id, bytes) => match reader.read(id) {
            Ok(stored) if *stored == **bytes => Ok(true),
            Ok(_) => Err(Error::corrupt(format!("{id} has other bytes"))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        },
        Fact::Segment(run, seq) => {
            reader.segment(run, *seq)?.map_or(Ok(false), |segment| reader.segment_bytes(&segment).map(|_| true))
        }
        Fact::Key(name) => Ok(reader.keys()?.iter().any(|key| key.name == *name)),
        Fact::Revoked(name) => Ok(reader.keys()?.iter().any(|key| key.name == *name && key.revoked.is_some())),
    }
}
