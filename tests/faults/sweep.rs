//! Every byte of a small archive flipped in turn, and every page zeroed, met through the library.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use romdb::{
    Archive, EraseOptions, ErrorKind, Host, ImportEvent, ImportOptions, Key, OpenOptions, Reader, Result, Role, RomId,
    VerifyOptions,
};

use crate::common::Scratch;
use crate::{root, streams};

const PAGE: usize = 4096;
const PLAN: &str = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "check"}]}"#;

fn options() -> OpenOptions {
    OpenOptions::new().trust_root(root().public_key())
}

fn material(name: impl std::fmt::Display) -> RomId {
    format!("material://t/{name}").parse().unwrap()
}

/// What a [`Sample`] is like.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// It has streams, labels and holds too. It was compacted, which leaves one version of the index, and moves the
    /// commits before it.
    Dense,
    /// Each commit lies where it was written.
    InPlace,
}

/// An archive whose older commits are in its index and whose newer ones are not, and a backup of it.
struct Sample {
    shape: Shape,
    scratch: Scratch,
    file: Vec<u8>,
    /// Each material, and the part of the file that its commit took.
    commits: Vec<(RomId, Range<usize>)>,
    answers: Vec<String>,
    ledger: Vec<String>,
}

impl Sample {
    fn new(saves: usize, shape: Shape) -> Result<Self> {
        let (scratch, service) = (Scratch::new(), Key::from_seed(&[2; 32]));
        let archive = Archive::create(scratch.db(), root())?;
        archive.add_key("service", service.public_key(), &[Role::Write])?;
        let (writer, mut commits) = (options().open(scratch.db(), service)?, Vec::new());
        // The log ends with a mark at a multiple of eight. Any zeros after that are spare room.
        let log_end = || scratch.read("archive.romdb").chunks(8).rposition(|word| word != [0; 8]).unwrap() * 8 + 8;
        let mut save = |archive: &Archive, numbers: Range<usize>| {
            numbers.into_iter().try_for_each(|number| {
                let (id, start) = (material(number), log_end());
                archive.save_material(&id, format!("<{number}>").repeat([5, 60, 400, 30][number % 4]))?;
                commits.push((id, start..log_end()));
                Ok::<_, romdb::Error>(())
            })
        };
        save(&writer, 0..saves / 2)?;
        drop(writer);
        let host = Host::new(&archive);
        let _ = host.run(host.save_plan(&"dsl://t/plan".parse()?, PLAN)?.id()).id("waiting".parse()?).start()?;
        archive
            .erase([archive.save_material(&material("secret"), "to be erased")?.id()], &EraseOptions::new("asked"))?;
        // Either of these brings the index up to date.
        match shape {
            Shape::Dense => streams::write_older(&archive)
                .and_then(|()| archive.compact())
                .and_then(|_| streams::write_newer(&archive))?,
            Shape::InPlace => archive.revoke_key("service")?,
        }
        save(&archive, saves / 2..saves)?;
        let _ = archive.approve(&"waiting:1".parse()?, "fine")?;
        let _ = archive.backup(scratch.path("backup.romdb"))?;
        let ledger = leaves(&archive)?;
        let answers = answers(&archive, saves, shape).into_iter().map(Result::unwrap).collect();
        drop((host, archive));
        Ok(Self { file: scratch.read("archive.romdb"), shape, scratch, commits, answers, ledger })
    }

    /// Puts a damaged copy of the file into `folder`.
    fn lay_out(&self, folder: &Scratch, damage: impl FnOnce(&mut [u8])) -> PathBuf {
        let mut file = self.file.clone();
        damage(&mut file);
        // A new file, because some file systems flush one that is truncated and rewritten.
        let _ = std::fs::remove_file(folder.db());
        folder.write("archive.romdb", file);
        folder.db()
    }

    /// Whether every read is right. It panics unless each of the others is a clear error.
    fn reads_whole(&self, reader: &Reader, count: usize) -> bool {
        let answers = answers(reader, self.commits.len(), self.shape).into_iter().zip(&self.answers).take(count);
        let refused = answers.filter(|(answer, right)| match answer {
            Ok(answer) => (answer != *right) && panic!("{answer:.200} is not {right:.200}"),
            Err(error) => (error.kind() == ErrorKind::Corrupt) || panic!("{error:?}"),
        });
        refused.count() == 0
    }

    /// Reads, verifies and writes to the damaged file at `path`, and tells whether the damage was found.
    fn use_damaged(&self, path: &PathBuf, write: usize) -> bool {
        let reader = options().open_reader(path).unwrap();
        let verifies = reader.verify_with(&VerifyOptions::new().threads(1)).unwrap().is_ok();
        assert!(self.reads_whole(&reader, usize::MAX) || !verifies, "it verifies, but cannot be read");
        drop(reader);
        let archive = Archive::open(path, root()).unwrap();
        let written = match write % 7 {
            0 => archive.save_material(&material("new"), "new").map(drop),
            1 => archive.add_key("another", Key::from_seed(&[3; 32]).public_key(), &[Role::Write]),
            2 => archive
                .save_material(&material("new"), "new")
                .and_then(|new| archive.erase([new.id()], &EraseOptions::new("asked")).map(drop)),
            3 if self.shape == Shape::Dense => streams::grow(&archive),
            4 if self.shape == Shape::Dense => streams::erase_by_label(&archive),
            5 => archive.hold(material(0), "sued").map(drop),
            _ => archive.cancel(&"waiting".parse().unwrap(), "asked").map(drop),
        };
        assert!(
            written.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Corrupt && !verifies),
            "{written:?}"
        );
        assert!(self.reads_whole(&archive, 2 * self.commits.len()) || !verifies, "a write harmed it");
        !verifies
    }

    fn repair(&self, path: &PathBuf) {
        let backup = options().open_reader(self.scratch.path("backup.romdb")).unwrap();
        let _ = options().repair(path, Some(&backup)).unwrap().into_result().unwrap();
        let reader = options().open_reader(path).unwrap();
        assert!(leaves(&reader).unwrap() == self.ledger && self.reads_whole(&reader, usize::MAX));
    }
}

fn leaves(reader: &Reader) -> Result<Vec<String>> {
    reader.ledger(0).map(|leaf| Ok(leaf?.json().to_owned())).collect()
}

/// What each kind of read gives. The first two answers for each material are those that no later write changes.
fn answers(reader: &Reader, materials: usize, shape: Shape) -> Vec<Result<String>> {
    let loads =
        (0..materials).map(|number| reader.load(material(number)).map(|rom| format!("{rom:?} {:?}", rom.bytes())));
    let reads = (0..materials).map(|number| reader.read(material(number)).map(|bytes| format!("{bytes:?}")));
    let refusal = |id, kind| match reader.read(id) {
        Err(error) if error.kind() == kind => Ok(error.to_string()),
        other => other.map(|bytes| format!("{bytes:?}")),
    };
    let others = [
        refusal(material("secret"), ErrorKind::Erased),
        refusal(material("absent"), ErrorKind::NotFound),
        reader.list("").collect::<Result<Vec<_>>>().map(|roms| format!("{roms:?}")),
        reader.runs().collect::<Result<Vec<_>>>().map(|runs| serde_json::to_string(&runs).unwrap()),
        reader.keys().map(|keys| format!("{keys:?}")),
        reader.checkpoint().map(|checkpoint| checkpoint.to_string()),
        reader.prove(material(0)).map(|proof| proof.to_string()),
        leaves(reader).map(|leaves| leaves.concat()),
    ];
    let of_streams = if shape == Shape::Dense { streams::answers(reader) } else { Vec::new() };
    loads.chain(reads).chain(others).chain(of_streams).collect()
}

/// Flips one bit in every `stride`th byte.
fn flip_bytes(stride: usize) {
    let sample = Sample::new(4, Shape::Dense).unwrap();
    let flip = |first: usize| {
        let (folder, mut counts) = (Scratch::new(), BTreeMap::new());
        for (turn, at) in (first * stride..sample.file.len()).step_by(2 * stride).enumerate() {
            let damage = |file: &mut [u8]| file[at] ^= 1 << (turn % 7 + first);
            let tried = std::panic::catch_unwind(|| {
                let is_found = sample.use_damaged(&sample.lay_out(&folder, damage), turn);
                if is_found && turn % 16 == 0 {
                    sample.repair(&sample.lay_out(&folder, damage));
                }
                is_found
            });
            *counts.entry(tried.unwrap_or_else(|_| panic!("byte {at} was flipped"))).or_insert(0) += 1;
        }
        counts
    };
    let halves =
        std::thread::scope(|scope| [0, 1].map(|first| scope.spawn(move || flip(first))).map(|it| it.join().unwrap()));
    let [harmless, found] =
        [false, true].map(|is_found| halves.iter().filter_map(|half| half.get(&is_found)).sum::<usize>());
    println!("of {} bytes, {found} flips were found and {harmless} were harmless", sample.file.len());
    assert!(found > harmless);
}

#[test]
fn a_flipped_bit_gives_right_data_or_a_clear_error() {
    flip_bytes(701);
}

#[test]
#[ignore = "takes minutes"]
fn long_every_byte_is_flipped() {
    flip_bytes(std::env::var("FLIP_STRIDE").map_or(61, |stride| stride.parse().unwrap()));
}

#[test]
fn a_lost_page_costs_only_the_commits_that_touch_it_until_a_backup_gives_them_back() {
    let (sample, folder) = (Sample::new(24, Shape::InPlace).unwrap(), Scratch::new());
    let mut pages_that_cost = 0;
    for start in (0..sample.file.len()).step_by(PAGE) {
        println!("the page at {start} is zeroed");
        let page = start..sample.file.len().min(start + PAGE);
        let lay_out = || sample.lay_out(&folder, |file| file[page.clone()].fill(0));
        sample.use_damaged(&lay_out(), start / PAGE);

        let new = Archive::create(folder.path(&format!("{start}.romdb")), root()).unwrap();
        let mut failed_streams = 0;
        let count = |event| {
            let is_stream = matches!(event, ImportEvent::Failed { item, .. } if item.starts_with("stream://"));
            failed_streams += u64::from(is_stream);
            Ok(())
        };
        let summary =
            new.import_archive(&options().open_reader(lay_out()).unwrap(), &ImportOptions::new(), count).unwrap();
        let failed_roms = summary.failed - failed_streams;
        let lost: Vec<_> = sample.commits.iter().filter(|(id, _)| new.load(id).is_err()).collect();
        assert!(lost.iter().all(|(_, commit)| commit.start < page.end && page.start < commit.end), "{lost:?}");
        let damaged = options().open_reader(lay_out()).unwrap();
        assert!(sample.commits.iter().all(|(id, _)| damaged.load(id).is_ok() == new.load(id).is_ok()));
        drop(damaged);
        // The archive also has a plan and an erased material.
        assert_eq!(summary.created + summary.skipped + failed_roms, sample.commits.len() as u64 + 2, "{summary:?}");
        assert!(failed_roms >= lost.len() as u64, "{summary:?}");
        assert!(new.verify().unwrap().is_ok());
        pages_that_cost += usize::from(!lost.is_empty());

        sample.repair(&lay_out());
    }
    assert!(pages_that_cost >= 4);
}
