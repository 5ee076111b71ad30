//! Real files: one very large file, a source tree, and an auditor's look-ups.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use romdb::{Digest, Presence, RomId, VerifyOptions};
use tempfile::NamedTempFile;

use crate::Bench;
use crate::compare::hash_each;
use crate::corpus::Object;
use crate::measures::*;
use crate::memory::Job;
use crate::stores::{ROMDB, archive_path, open_archive, open_reader};

const MIB: usize = 1 << 20;
/// How many parts of the large file are read, and how many ROMs of 1 MiB.
const READS: usize = 100;

fn id(name: impl std::fmt::Display) -> Result<RomId> {
    Ok(format!("material://bench/{name}").parse()?)
}

pub fn save_large(folder: &Path, file: &Path) -> Result<()> {
    Ok(open_archive(folder, false)?.save_file(&id("large")?, file).map(drop)?)
}

/// The sources that Cargo has unpacked, which include those of this benchmark's own dependencies.
pub fn unpacked_crates() -> Result<PathBuf> {
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    Ok(home.context("Cargo's folder is unknown; give --tree")?.join("registry").join("src"))
}

impl Bench {
    /// A file of noise, which stays in the page cache.
    pub fn large_file(&mut self) -> Result<NamedTempFile> {
        let (mut file, mut block) = (NamedTempFile::new_in(&self.out)?, vec![0; MIB]);
        for start in (0..self.sizes.file_bytes).step_by(MIB) {
            self.random.fill(&mut block);
            file.write_all(&block[..MIB.min((self.sizes.file_bytes - start) as usize)])?;
        }
        file.as_file().sync_all()?;
        Ok(file)
    }

    /// One round on the large file.
    pub fn large(&mut self, file: &Path) -> Result<()> {
        self.yardsticks()?;
        self.save_beside_writer(file)?;
        let (folder, bytes) = (self.folder()?, self.sizes.file_bytes);
        let cost = Job::SaveFile { folder: folder.path().to_owned(), file: file.to_owned() }.cost()?;
        self.results.add_rate(LARGE_SAVE, ROMDB, bytes, cost.elapsed);
        self.results.add(LARGE_SAVE_MEMORY, ROMDB, cost.peak_mib);

        let (reader, large) = (open_reader(folder.path())?, id("large")?);
        // This first pass also makes sure that the page cache has the archive.
        let memory = Job::Verify { folder: folder.path().to_owned() }.cost()?.peak_mib;
        self.results.add(LARGE_VERIFY_MEMORY, ROMDB, memory);
        let verify = |threads| Ok(reader.verify_with(&VerifyOptions::new().threads(threads))?.into_result()?.bytes());
        let cores = std::thread::available_parallelism()?.get();
        self.results.time(LARGE_VERIFY_1, ROMDB, || verify(1))?;
        self.results.time(LARGE_VERIFY_EACH, ROMDB, || Ok(verify(cores)? / cores as u64))?;
        self.results
            .time(LARGE_READ, ROMDB, || Ok(std::io::copy(&mut reader.open_rom(&large)?, &mut std::io::sink())?))?;
        self.parts(folder.path())
    }

    /// Hashes as many bytes as the large file has, in memory, and writes as many to a file that is then synced.
    fn yardsticks(&mut self) -> Result<()> {
        let (mut block, blocks) = (vec![0; MIB], self.sizes.file_bytes as usize / MIB);
        self.random.fill(&mut block);
        let started = Instant::now();
        let bytes = hash_each(std::iter::repeat_n(&block[..], blocks))?;
        let hashing = started.elapsed();

        let (folder, started) = (self.folder()?, Instant::now());
        let mut plain = File::create(folder.path().join("plain"))?;
        (0..blocks).try_for_each(|_| plain.write_all(&block)).and_then(|()| plain.sync_data())?;
        let writing = started.elapsed();
        self.results.add_rate(LARGE_SAVE, SHA2, bytes, hashing);
        self.results.add_rate(PLAIN_WRITE, ROMDB, bytes, writing);
        self.results.add_rate(LARGE_SAVE_BASE, ROMDB, bytes, hashing.max(writing));
        Ok(())
    }

    /// Saves the file in another process, while this one saves small ROMs.
    fn save_beside_writer(&mut self, file: &Path) -> Result<()> {
        let folder = self.folder()?;
        let (archive, mut slowest) = (open_archive(folder.path(), false)?, Duration::ZERO);
        let job = Job::SaveFile { folder: folder.path().to_owned(), file: file.to_owned() };
        std::thread::scope(|scope| {
            let large = scope.spawn(|| job.cost());
            for number in (0_u64..).take_while(|_| !large.is_finished()) {
                let started = Instant::now();
                archive.save_material(&id(number)?, number.to_string())?;
                slowest = slowest.max(started.elapsed());
                std::thread::sleep(Duration::from_millis(10));
            }
            large.join().expect("the job's thread does not panic")
        })?;
        self.results.add_duration(LARGE_WAIT, ROMDB, slowest);
        Ok(())
    }

    /// Reads parts from the middle half of the large file, and loads ROMs of 1 MiB, each for the first time.
    fn parts(&mut self, folder: &Path) -> Result<()> {
        let (archive, large, mut block) = (open_archive(folder, false)?, id("large")?, vec![0; MIB]);
        for number in 0..READS {
            self.random.fill(&mut block);
            archive.save_material(&id(number)?, &block[..])?;
        }
        let quarter = self.sizes.file_bytes / 4;
        let starts = Vec::from_iter((0..READS).map(|_| self.random.u64(quarter..3 * quarter)));
        let read_part = |start: &u64| {
            let mut rom = archive.open_rom(&large)?;
            Ok(rom.seek(SeekFrom::Start(*start)).and_then(|_| rom.read_exact(&mut [0; 100])).map(|()| 1)?)
        };
        self.results.time(LARGE_PART, ROMDB, || starts.iter().map(read_part).sum())?;
        self.results.time(MIB_LOAD, ROMDB, || (0..READS).map(|at| Ok(archive.load(id(at)?).map(|_| 1)?)).sum())
    }

    /// Saves `tree`, writes it back, and saves it again under another prefix.
    pub fn tree(&mut self, tree: &Path) -> Result<()> {
        let (folder, [first, second]) =
            (self.folder()?, ["material://tree/1/".parse()?, "material://tree/2/".parse()?]);
        let files = walkdir::WalkDir::new(tree).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let sizes = files.map(|file| Ok(file.metadata()?.len())).collect::<Result<Vec<_>>>()?;
        let bytes: u64 = sizes.iter().sum();
        let save = |prefix| {
            ensure!(open_archive(folder.path(), false)?.save_folder(prefix, tree, |_| Ok(()))?.failed == 0);
            Ok(bytes)
        };
        let share = || Ok::<_, anyhow::Error>(archive_path(folder.path()).metadata()?.len() as f64 / bytes as f64);
        self.results.add(TREE_FILES, ROMDB, sizes.len() as f64);
        self.results.time(TREE_SAVE, ROMDB, || save(&first))?;
        let once = share()?;
        self.results.time(TREE_WRITE, ROMDB, || {
            let summary = open_reader(folder.path())?.write_folder(&first, folder.path().join("back"), |_| Ok(()))?;
            ensure!(summary.files() == sizes.len() as u64, "not every file came back");
            Ok(bytes)
        })?;
        save(&second)?;
        self.results.add(TREE_DISK, ROMDB, once);
        self.results.add(TREE_AGAIN, ROMDB, share()? - once);
        Ok(())
    }

    /// Looks up a hundredth of `objects` by digest, and lists all of them. Each begins by opening the archive.
    pub fn look_up_and_list(&mut self, folder: &Path, objects: &[Object]) -> Result<()> {
        let pick = |_| Digest::of(&objects[self.random.usize(..objects.len())].bytes);
        let digests = Vec::from_iter((0..objects.len() / 100).map(pick));
        self.results.time(SMALL_HAS, ROMDB, || {
            for found in open_reader(folder)?.look_up(digests) {
                ensure!(found?.status() == Presence::Present);
            }
            Ok(1)
        })?;
        self.results.time(SMALL_LIST, ROMDB, || {
            Ok(open_reader(folder)?.list("").try_for_each(|it| it.map(drop)).map(|()| 1)?)
        })
    }
}
