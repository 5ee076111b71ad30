//! The rounds in which the stores take turns at the same work.

mod cold;
mod fill;
mod huge;
mod live;
mod reads;
mod saves;

use std::hint::black_box;

use anyhow::Result;
use sha2::{Digest, Sha256};

use self::fill::Filled;
pub use self::huge::ingest_huge;
pub use self::saves::save_singly;
use crate::corpus::Object;
use crate::measures::*;
use crate::memory::Job;
use crate::stores::ROMDB;
use crate::{Bench, Group};

/// How often each short measure is repeated in a round.
const TURNS: usize = 3;

pub fn payload(objects: &[Object]) -> u64 {
    objects.iter().map(|object| object.bytes.len() as u64).sum()
}

/// Hashes each of `messages` in memory, and gives their bytes.
pub fn hash_each<'a>(messages: impl Iterator<Item = &'a [u8]>) -> Result<u64> {
    Ok(messages.inspect(|message| _ = black_box(Sha256::digest(message))).map(|message| message.len() as u64).sum())
}

impl Bench {
    /// One round on the mixed corpus. Saves come last, so that the other measures meet the corpus alone.
    pub fn mixed(&mut self, objects: &[Object]) -> Result<()> {
        let mut filled = self.fill_all(objects, &fill::MIXED)?;
        if self.wants(Group::Reads) {
            self.first_reads(&filled, objects)?;
            self.repeated_reads(&filled, objects)?;
        }
        if self.wants(Group::Verify) {
            (0..TURNS).try_for_each(|_| self.verify_mixed(&filled, objects))?;
        }
        if self.wants(Group::Cold) {
            filled = filled.into_iter().map(|one| self.verify_cold(one)).collect::<Result<_>>()?;
        }
        if self.wants(Group::Live) {
            (0..TURNS).try_for_each(|_| self.reads_beside_writer(&filled, objects))?;
        }
        if self.wants(Group::Saves) {
            (0..TURNS).try_for_each(|_| self.saves(&mut filled))?;
        }
        Ok(())
    }

    /// One round on the small objects, and on a tenth of them for romdb.
    pub fn small(&mut self, objects: &[Object]) -> Result<()> {
        let few = &objects[..objects.len() / 10];
        let filled = self.fill_all(objects, &fill::SMALL)?;
        let tenth = self.fill(ROMDB, few, &fill::TENTH)?;
        if self.wants(Group::Reads) {
            self.first_small_reads(&filled, objects)?;
            for _ in 0..TURNS {
                self.open_and_get(SMALL_OPEN, romdb_among(&filled).folder.path(), objects)?;
                self.open_and_get(TENTH_OPEN, tenth.folder.path(), few)?;
                self.look_up_and_list(romdb_among(&filled).folder.path(), objects)?;
            }
        }
        if self.wants(Group::Verify) {
            for _ in 0..TURNS {
                self.time_each(SMALL_VERIFY, &filled, |one| one.scan(1).map(|_| objects.len() as u64))?;
                self.results.time(TENTH_VERIFY, ROMDB, || tenth.scan(1).map(|_| few.len() as u64))?;
            }
        }
        Ok(())
    }

    fn verify_mixed(&mut self, filled: &[Filled], objects: &[Object]) -> Result<()> {
        self.results.time(VERIFY_1, SHA2, || hash_each(objects.iter().map(|object| &object.bytes[..])))?;
        self.time_each(VERIFY_1, filled, |one| one.scan(1))?;
        self.time_each(VERIFY_2, filled, |one| one.scan(2))?;
        let folder = romdb_among(filled).folder.path().to_owned();
        self.results.add(VERIFY_MEMORY, ROMDB, Job::Verify { folder }.cost()?.peak_mib);
        Ok(())
    }

    /// Times `work` on each store in turn.
    fn time_each(&mut self, measure: Measure, filled: &[Filled], work: impl Fn(&Filled) -> Result<u64>) -> Result<()> {
        filled.iter().try_for_each(|one| self.results.time(measure, one.name, || work(one)))
    }
}

fn romdb_among(filled: &[Filled]) -> &Filled {
    filled.iter().find(|one| one.name == ROMDB).expect("romdb is in every run")
}
