//! Power losses, failed syncs, full disks and kills, simulated beneath both the log and the index.
//!
//! Everything follows from a seed except salts, origins and times, which change where a checksum lands but not what is
//! done. The ignored test is the long run of `.ci/checks/faults`.

mod disk;
mod medium;
mod promises;
mod streams;
mod world;

use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use disk::{Attached, Disk, Operation};
use fastrand::Rng;
use promises::{ErasedEvent, Fact, Promises, Secret};
use world::{Points, Step, World, root};

use super::rule::Rule;
use crate::{Archive, Result};

const FORMAT_1: &[u8] = include_bytes!("../../../../tests/data/bars-0.1.0.romdb");

/// The steps to choose from. The commonest are listed several times.
const STEPS: [Step; 13] = {
    use Step::*;
    [Save, Save, Save, Save, KilledSave, Erase, Erase, Notes, Run, AddKey, SaveBesideRead, Close, Compact]
};

/// The steps of the seeds that save large content. They have seeds of their own, since each check must hash all of it.
const LARGE_STEPS: [Step; 7] = {
    use Step::*;
    [LargeSave, LargeSave, FailedLargeSave, LargeErase, Save, Close, Compact]
};

/// The steps of the seeds that write streams.
const STREAM_STEPS: [Step; 10] = {
    use Step::*;
    [Append, Append, Grow, LabelledBatch, Hold, EraseEvents, EraseLabel, KilledSave, Close, Compact]
};

/// Takes a seed's steps, cutting the power before one in `stride` of their operations.
fn simulate(seed: u64, without: Option<Rule>, stride: u32, steps: &[Step]) -> Result<Points> {
    let mut rng = Rng::with_seed(seed);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("start.romdb");
    match steps.contains(&Step::Upgrade) {
        true => std::fs::write(&path, FORMAT_1).unwrap(),
        false => drop(Archive::create(&path, root())?),
    }
    let promises = Promises { shown: Some(Archive::open(&path, root())?.checkpoint()?), ..Promises::default() };
    let mut world = World::new(&std::fs::read(&path).unwrap(), promises, without, stride, rng.fork());
    while world.is_format1()? {
        world.take(Step::Upgrade, true)?;
    }
    for _ in 0..if steps.contains(&Step::FailedLargeSave) { 4 } else { 10 } {
        world.take(
            *rng.choice(steps.iter().filter(|step| **step != Step::Upgrade).collect::<Vec<_>>()).unwrap(),
            true,
        )?;
    }
    world.end()
}

/// Simulates one seed after another, on every core, until `least` faults have been tried. Of eight seeds, one upgrades,
/// one saves large content, and two write streams.
fn try_faults(first_seed: u64, least: usize, stride: u32) -> Points {
    let (next_seed, total) = (AtomicU64::new(first_seed), crate::base::sync::Mutex::new(Points::new()));
    let work = || {
        while total.lock().values().sum::<usize>() < least {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            let steps = match seed % 8 {
                0 => [&STEPS[..], &[Step::Upgrade]].concat(),
                1 => LARGE_STEPS.to_vec(),
                6 | 7 => STREAM_STEPS.to_vec(),
                _ => STEPS.to_vec(),
            };
            let points = simulate(seed, None, stride, &steps).unwrap_or_else(|error| panic!("seed {seed}: {error:#}"));
            for (step, points) in points {
                *total.lock().entry(step).or_default() += points;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    total.into_inner()
}

#[test]
fn every_promise_survives_every_fault() {
    let points = try_faults(0, 300, 3);
    assert!(
        [Step::Save, Step::LargeSave, Step::Erase, Step::Upgrade, Step::Recover].iter().all(|step| points[step] > 0),
        "{points:?}"
    );
}

#[test]
fn every_promise_about_streams_survives_every_fault() {
    use Step::*;
    let mut untried = vec![Append, Grow, LabelledBatch, Hold, EraseEvents, EraseLabel];
    for seed in 0..20 {
        let points = simulate(seed, None, 8, &STREAM_STEPS).unwrap_or_else(|error| panic!("seed {seed}: {error:#}"));
        untried.retain(|step| points.get(step).is_none_or(|count| *count == 0));
        if untried.is_empty() {
            return;
        }
    }
    panic!("no fault was tried in {untried:?}");
}

#[test]
#[ignore = "takes minutes"]
fn long_every_promise_survives_every_fault() {
    let least = std::env::var("FAULT_POINTS").map_or(5000, |count| count.parse().unwrap());
    let points = try_faults(1000, least, 1);
    println!("{} fault points: {points:?}", points.values().sum::<usize>());
    let steps = [&STEPS[..], &LARGE_STEPS, &STREAM_STEPS, &[Step::Upgrade, Step::Recover]].concat();
    assert!(steps.iter().all(|step| points[step] > 0));
}

/// Each rule, with the steps in which its absence shows soonest. Those on which erased events rest come twice.
const RULES: [(Rule, &[Step]); 20] = {
    use Step::*;
    [
        (Rule::SyncWrite, &[Save]),
        (Rule::MarkAfterSync, &[Save]),
        (Rule::TruncateFailedWrite, &[Save]),
        (Rule::CheckUnmarkedContent, &[Save]),
        (Rule::HideWriteInProgress, &[Save]),
        (Rule::SyncBeforeShowing, &[Save]),
        (Rule::RewriteUnmarked, &[Save]),
        (Rule::SyncUnmarked, &[Save]),
        (Rule::TruncateUnfinished, &[KilledSave, KilledSave, Erase]),
        (Rule::RewriteIndexRecord, &[AddKey]),
        (Rule::SyncIndexRecord, &[AddKey]),
        (Rule::KeepPinnedPages, &[SaveBesideRead]),
        (Rule::SyncPages, &[AddKey]),
        (Rule::SyncBeforeFreeing, &[FailedLargeSave]),
        (Rule::SyncOverwrite, &[Erase]),
        (Rule::SyncOverwrite, &[EraseEvents]),
        (Rule::RepeatErasure, &[Erase]),
        (Rule::RepeatErasure, &[EraseEvents]),
        (Rule::SyncDraft, &[Upgrade, Compact]),
        (Rule::SyncFolder, &[Upgrade, Compact, Save]),
    ]
};

#[test]
#[ignore = "takes minutes"]
fn long_a_promise_breaks_without_any_one_rule() {
    let breaks = |(rule, steps): &(Rule, &[Step])| {
        let broken = (0..300).find_map(|seed| simulate(seed, Some(*rule), 1, steps).err().map(|error| (seed, error)));
        broken.inspect(|(seed, error)| println!("without {rule:?}, seed {seed}: {error}")).is_some()
    };
    let needless: Vec<_> = std::thread::scope(|scope| {
        let halves = RULES.chunks(RULES.len().div_ceil(2));
        let threads: Vec<_> =
            halves.map(|rules| scope.spawn(|| Vec::from_iter(rules.iter().filter(|rule| !breaks(rule))))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(needless.is_empty(), "nothing broke without {needless:?}");
}

#[test]
fn a_promise_breaks_without_the_sync_of_a_write() {
    for step in [Step::Save, Step::Append] {
        assert!(simulate(0, Some(Rule::SyncWrite), 1, &[step]).is_err(), "{step:?}");
    }
}

#[test]
fn a_lost_write_a_partial_one_wrong_bytes_and_a_kept_secret_are_each_caught() {
    let folder = tempfile::tempdir().unwrap();
    let archive = Archive::create(folder.path().join("a.romdb"), root()).unwrap();
    archive.save_material(&"material://t/a".parse().unwrap(), "one").unwrap();
    let rom = |name, text: &str| Fact::Rom(format!("material://t/{name}").parse().unwrap(), text.as_bytes().into());
    let complaint = |promises: Promises, file: &[u8]| promises.check(&archive, file).err().unwrap().to_string();
    let acknowledged = |facts| Promises { writes: vec![(facts, true)], ..Promises::default() };
    assert!(complaint(acknowledged(vec![rom("b", "two")]), b"").contains("is lost"));
    assert!(complaint(acknowledged(vec![rom("a", "one"), rom("b", "two")]), b"").contains("in part"));
    assert!(complaint(acknowledged(vec![rom("a", "uno")]), b"").contains("other bytes"));
    let secret = Secret { is_reported_erased: true, ..Secret::new(1, 9) };
    let erased = Promises { erasures: vec![secret.clone()], ..Promises::default() };
    assert!(complaint(erased, &secret.bytes[5..40]).contains("is in the file"));
}

#[test]
fn a_lost_event_a_repeated_one_an_unasked_erasure_and_a_kept_salt_are_each_caught() {
    let (folder, stream) = (tempfile::tempdir().unwrap(), "stream://t/a".parse().unwrap());
    let archive = Archive::create(folder.path().join("a.romdb"), root()).unwrap();
    archive.append_all(&stream, ["a", "bb"]).unwrap();
    archive.erase([crate::EventRange::new(&stream, 1..2)], &crate::EraseOptions::new("asked")).unwrap();
    let complaint = |promises: Promises, file: &[u8]| promises.check(&archive, file).err().unwrap().to_string();
    let acknowledged = |text: &str| Promises {
        writes: vec![(vec![Fact::Event(stream.clone(), text.as_bytes().into())], true)],
        ..Promises::default()
    };
    for (text, words) in [("ccc", "is lost"), ("x", "other bytes"), ("bb", "nobody asked")] {
        assert!(complaint(acknowledged(text), b"").contains(words), "{text}");
    }
    let erased_events = vec![ErasedEvent { content: b"a<sixteen of salt".as_slice().into(), is_reported_erased: true }];
    let erased = Promises { erased_events, ..acknowledged("a") };
    assert!(complaint(erased.clone(), b"..<sixteen of salt..").contains("is in the file"));
    assert!(complaint(erased, b"").contains("no longer erased"));
    archive.append(&stream, "bb").unwrap();
    assert!(complaint(Promises::default(), b"").contains("is repeated"));
}

#[test]
fn a_mend_whose_sync_fails_can_be_repeated() {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), Secret::large(1).bytes);
    let (path, id) = (folder.path().join("a.romdb"), "material://t/a".parse().unwrap());
    Archive::create(&path, root()).unwrap().compressing(true).save_from(&id, &bytes[..]).unwrap();
    let mut file = std::fs::read(&path).unwrap();
    // The first chunk's frame, and the last state in the table.
    for needle in [&b"\x28\xb5\x2f\xfd"[..], crate::Digest::of(&bytes).as_bytes()] {
        let at = memchr::memmem::find(&file, needle).unwrap();
        file[at] ^= 1;
    }
    std::fs::write(&path, file).unwrap();
    let (mut options, disk) = (crate::OpenOptions::new(), Disk::new(None, &mut Rng::with_seed(1)));
    options.settings.disk = Some(disk.clone());
    let archive = options.open(&path, root()).unwrap();
    // Only a watched disk fails.
    *disk.watcher.lock() = Some(Box::new(|_| ()));
    disk.plan(disk::Failure::Sync, 0);
    assert!(archive.save_material(&id, &bytes[..]).is_err() && !archive.verify().unwrap().is_ok());
    disk.mend();
    assert!(archive.save_material(&id, &bytes[..]).unwrap().mended() && archive.verify().unwrap().is_ok());
}
