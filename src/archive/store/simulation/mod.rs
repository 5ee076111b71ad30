//! Power loss, a full disk and failed syncs, simulated under redb.
//!
//! Everything follows from a seed except the archive's random origin, its salts and its times, which do not change what
//! is written where. The ignored tests are the long runs of `.ci/checks/faults`.

mod check;
mod disk;
mod medium;
mod workload;

use std::ops::Range;

use fastrand::Rng;

use crate::{EraseOptions, Error, ErrorKind, Result, RomId};
use check::{Checker, survivors};
use disk::{Event, Failure};
use workload::{Fact, Step, Workload, options, root, steps};

const FAILURES: [Failure; 3] = [Failure::Full, Failure::Sync, Failure::Gone];

/// Even seeds use two shared handles, and odd seeds an exclusive one.
fn begin(seed: u64) -> (Workload, Rng) {
    let mut rng = Rng::with_seed(seed);
    (Workload::new(seed % 2 == 1, &mut rng), rng)
}

fn without_failures(seed: u64) -> (Workload, Rng) {
    let (mut workload, mut rng) = begin(seed);
    for step in &steps(&mut rng) {
        workload.perform(step, &mut rng).unwrap();
    }
    workload.close();
    (workload, rng)
}

/// Whether this is a moment to cut the power: whatever can be left between two syncs can be left during the second,
/// when the most has been acknowledged.
fn is_sync(event: &Event) -> bool {
    matches!(event, Event::Sync | Event::FailedSync)
}

/// Cuts the power at one in `stride` of a workload's syncs, and tells how many files were checked.
fn lose_power(seed: u64, stride: u32) -> Result<usize> {
    let (workload, mut rng) = without_failures(seed);
    let (mut checker, mut chooser) = (Checker::new(workload.commits.all()), rng.fork());
    let chosen = |_, event: &Event| is_sync(event) && chooser.u32(..stride) == 0;
    checker.cut_power(workload.start, &workload.disk.events(), &mut rng, chosen).map(|()| checker.files)
}

/// Makes the disk fail in the middle of steps and goes on with the same handles. Then cuts the power soon after each
/// failure, and tells how many failures and files there were.
fn fail_and_go_on(seed: u64, failure: Failure, most: usize) -> Result<usize> {
    let (mut workload, mut rng) = begin(seed);
    let mut failed_at = Vec::new();
    for step in steps(&mut rng) {
        let spread = match (&step, failure) {
            (Step::Run, Failure::Sync) => 8,
            (_, Failure::Sync) => 3,
            (Step::Run, _) => 80,
            _ => 24,
        };
        if failed_at.len() < most {
            let operations = rng.usize(1..=spread);
            workload.disk.fail_after(rng.usize(..operations.max(2)), failure);
        }
        let outcome = workload.perform(&step, &mut rng);
        if workload.disk.has_struck() {
            failed_at.push(workload.disk.events().len());
        }
        match outcome {
            Err(error) if error.kind() != ErrorKind::Io || !workload.disk.has_struck() => return Err(error),
            Err(_) if failure == Failure::Full => read_on_a_full_disk(&workload)?,
            _ => {}
        }
        let has_struck = workload.disk.has_struck();
        workload.disk.mend();
        // A caller who tries again may be told that nothing was left to do, which acknowledges the failed commit.
        if has_struck && rng.bool() {
            workload.perform(&step, &mut rng).map_err(|error| error.with_context("trying again"))?;
        }
    }
    let commits = workload.commits.all();
    survivors(workload.handle(&mut rng)?.reader(), &commits, &acknowledged(&workload), true)?;
    workload.close();

    let (mut checker, mut chooser) = (Checker::new(commits), rng.fork());
    let (mut failures, mut syncs_since) = (failed_at.iter().peekable(), u32::MAX);
    let chosen = |position, event: &Event| {
        while failures.next_if(|failed| **failed <= position).is_some() {
            syncs_since = 0;
        }
        syncs_since = syncs_since.saturating_add(is_sync(event).into());
        is_sync(event) && syncs_since <= 8 && chooser.u32(..=syncs_since / 2) == 0
    };
    checker.cut_power(workload.start, &workload.disk.events(), &mut rng, chosen)?;
    Ok(failed_at.len() + checker.files)
}

fn cut_power_now(workload: &Workload, rng: &mut Rng) -> Result<()> {
    let events = workload.disk.events();
    let last = |position, _: &Event| position + 1 == events.len();
    Checker::new(workload.commits.all()).cut_power(workload.start.clone(), &events, rng, last)
}

fn acknowledged(workload: &Workload) -> Vec<usize> {
    let events = workload.disk.events().into_iter();
    events.filter_map(|event| if let Event::Acknowledged(commit) = event { Some(commit) } else { None }).collect()
}

fn read_on_a_full_disk(workload: &Workload) -> Result<()> {
    let (commits, acknowledged) = (workload.commits.all(), acknowledged(workload));
    let read =
        workload.open_handles().try_for_each(|reader| survivors(reader, &commits, &acknowledged, false).map(drop));
    read.map_err(|error| error.with_context("reading on a full disk"))
}

/// Makes the disk fail during an erasure, which must then have happened or not, and works at the next attempt.
fn fail_while_erasing(seed: u64, failure: Failure) -> Result<usize> {
    let (mut workload, mut rng) = begin(seed);
    let (secret, kept): (RomId, RomId) = ("material://t/secret".parse()?, "material://t/kept".parse()?);
    for (id, bytes) in [(&secret, &[1; 100][..]), (&kept, &[2; 70_000])] {
        workload.perform(&Step::Materials(vec![(id.clone(), bytes.into())]), &mut rng)?;
    }
    workload.close();
    let (archive, others) = (workload.handle(&mut rng)?, workload.commits.all().split_off(1));
    let erase = || archive.erase([&secret], &EraseOptions::new("asked"));
    workload.disk.fail_after(rng.usize(..if failure == Failure::Sync { 22 } else { 70 }), failure);
    let (outcome, has_struck) = (erase(), workload.disk.has_struck());
    workload.disk.mend();
    survivors(&archive, &others, &[0], true)?;
    match (outcome, archive.read(&secret)) {
        (Err(error), _) if error.kind() != ErrorKind::Io => return Err(error),
        (Err(_), Ok(bytes)) if bytes == [1; 100] => {}
        (_, Err(error)) if error.kind() == ErrorKind::Erased => {}
        (outcome, read) => return Err(Error::corrupt(format!("erasing gave {outcome:?}, and reading {read:?}"))),
    }
    erase()?;
    assert!(archive.info(&secret)?.is_erased());
    assert!(!workload.path.with_extension("romdb.rewrite").exists());
    Ok(has_struck.into())
}

/// Adds up the fault points of each seed's trial.
fn total(seeds: Range<u64>, trial: impl Fn(u64) -> Result<usize>) -> usize {
    seeds.map(|seed| trial(seed).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{error:?}"))).sum()
}

#[test]
fn power_loss_keeps_every_acknowledged_commit() {
    assert!(total(0..2, |seed| lose_power(seed, 3)) >= 15);
}

#[test]
fn the_same_handles_go_on_after_a_failure() {
    for failure in FAILURES {
        assert!(total(0..2, |seed| fail_and_go_on(seed, failure, 2)) >= 8, "{failure:?}");
    }
}

#[test]
fn a_failed_erasure_leaves_the_old_archive_or_the_new() {
    assert!(total(0..6, |seed| fail_while_erasing(seed, FAILURES[seed as usize % 3])) >= 3);
}

/// The next sync succeeds without writing what the failed one lost, so nothing may come to rest on that.
#[test]
fn a_commit_whose_sync_failed_is_durable_once_it_is_acknowledged() {
    for (seed, syncs) in (0..8).flat_map(|seed| [(seed, 0), (seed, 1)]) {
        let (mut workload, mut rng) = begin(seed);
        (0..8).for_each(|_| drop(workload.handle(&mut rng).unwrap()));
        let step = Step::Materials(vec![("material://t/a".parse().unwrap(), [7; 40_000].into())]);
        // A sync that has failed tends to fail again, in the recovery.
        for syncs in [syncs, 0].into_iter().take(1 + seed as usize / 4) {
            workload.disk.fail_after(syncs, Failure::Sync);
            let _ = workload.perform(&step, &mut rng);
        }
        workload.disk.mend();
        workload.perform(&step, &mut rng).unwrap();
        let checked = (0..2).try_for_each(|_| cut_power_now(&workload, &mut rng));
        checked.unwrap_or_else(|error| panic!("seed {seed}, sync {syncs}: {error}"));
    }
}

/// A checkpoint that a reader has handed out would otherwise come to look like a fork.
#[test]
fn what_a_reader_saw_of_a_killed_writer_survives_a_power_loss() {
    let mut seen_unacknowledged = 0;
    for (seed, operations) in (0..2).flat_map(|seed| (0..24).map(move |operations| (seed, operations))) {
        let (mut workload, mut rng) = begin(seed);
        (0..8).for_each(|_| drop(workload.handle(&mut rng).unwrap()));
        workload.disk.fail_after(operations, Failure::Gone);
        let step = Step::Materials(vec![("material://t/a".parse().unwrap(), [7; 100].into())]);
        let outcome = workload.perform(&step, &mut rng);
        workload.close();
        workload.disk.mend();
        let (commits, reader) =
            (workload.commits.all(), options(&workload.disk, false).open_reader(&workload.path).unwrap());
        if outcome.is_err() && survivors(&reader, &commits, &[], false).unwrap() == [0] {
            seen_unacknowledged += 1;
            workload.disk.note(Event::Acknowledged(0));
            (0..6).try_for_each(|_| cut_power_now(&workload, &mut rng)).unwrap();
        }
    }
    assert!(seen_unacknowledged >= 2);
}

#[test]
fn a_disk_that_lies_about_syncs_is_caught() {
    for seed in 0..2 {
        let (workload, mut rng) = without_failures(seed);
        let events: Vec<_> = workload.disk.events().into_iter().filter(|event| !is_sync(event)).collect();
        let acknowledgements = |_, event: &Event| matches!(event, Event::Acknowledged(_));
        let checked =
            Checker::new(workload.commits.all()).cut_power(workload.start, &events, &mut rng, acknowledgements);
        assert_eq!(checked.unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn a_lost_commit_a_partial_batch_and_wrong_bytes_are_each_caught() {
    let folder = tempfile::tempdir().unwrap();
    let archive = options(&Default::default(), false).create(folder.path().join("a.romdb"), root()).unwrap();
    archive.save_material(&"material://t/a".parse().unwrap(), "one").unwrap();
    let rom =
        |name: &str, text: &str| Fact::Rom(format!("material://t/{name}").parse().unwrap(), text.as_bytes().into());
    let complaint = |facts| survivors(&archive, &[facts], &[0], false).unwrap_err().to_string();
    assert!(complaint(vec![rom("b", "two")]).contains("is lost"));
    assert!(complaint(vec![rom("a", "one"), rom("b", "two")]).contains("in part"));
    assert!(complaint(vec![rom("a", "uno")]).contains("other bytes"));
}

#[test]
#[ignore = "takes minutes"]
fn long_power_loss_at_every_sync() {
    let points = total(100..160, |seed| lose_power(seed, 1));
    println!("power loss: {points} fault points");
    assert!(points >= 2500);
}

#[test]
#[ignore = "takes minutes"]
fn long_full_disks_and_failed_syncs() {
    let points = FAILURES.map(|failure| {
        let points = total(200..230, |seed| fail_and_go_on(seed, failure, usize::MAX))
            + total(300..340, |seed| fail_while_erasing(seed, failure));
        println!("{failure:?}: {points} fault points");
        points
    });
    assert!(points.iter().sum::<usize>() >= 2500);
}
