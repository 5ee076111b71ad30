//! The release's backup, follower and remote, and its archive after a kill or with a damaged index.

use romdb::ErrorKind;

use super::RELEASE;
use super::contents::IN_PIECES;
use super::shop::host;
use super::stored::assert_has_the_contents;
use crate::common::Scratch;
use crate::layout::File;
use crate::release::{assert_verifies, id, key, run, trusting};

const FREED: u8 = 6;

/// Overwrites every page of the index of the archive `name`, as the header's two index records list them.
fn destroy_the_index(scratch: &Scratch, name: &str) {
    let mut bytes = scratch.read(name);
    let header = bytes[..8192].to_vec();
    let position = |word: &[u8]| u64::from_be_bytes(word.try_into().unwrap()) as usize;
    for extent in header.chunks(4096).flat_map(|page| page[1024 + 12 * 8..][..96 * 16].chunks(16)) {
        bytes[position(&extent[..8])..position(&extent[8..])].fill(0xff);
    }
    scratch.write(name, bytes);
}

/// Asserts that the archive `name` knows that it is a copy: a run stops before a call that the original may have made.
fn assert_is_a_copy(scratch: &Scratch, name: &str) {
    let (host, calls) = host(&trusting(scratch).open(scratch.path(name), key("builder")).unwrap());
    assert!(host.resume(&run("approved")).unwrap().call_in_doubt().is_some());
    assert_eq!(calls.take(), "");
}

fn assert_is_a_follower(scratch: &Scratch) {
    let follower = trusting(scratch).open(scratch.path("follower.romdb"), key("builder"));
    let saved = follower.and_then(|follower| follower.save_material(&id("material://t/a"), "a"));
    assert_eq!(saved.unwrap_err().code(), "FOLLOWER");
}

/// Repairs the archive `name` from its log alone, and asserts that its ledger is the same afterwards.
fn rebuild_the_index(scratch: &Scratch, name: &str) {
    let reader = || trusting(scratch).open_reader(scratch.path(name)).unwrap();
    let checkpoint = reader().checkpoint().unwrap();
    destroy_the_index(scratch, name);
    let report = trusting(scratch).repair(scratch.path(name), None).unwrap();
    assert!(report.is_ok() && !report.repaired.is_empty(), "{report:?}");
    assert_eq!(reader().checkpoint().unwrap(), checkpoint);
}

#[test]
fn a_repair_rebuilds_the_index_from_the_log() {
    let scratch = RELEASE.copy();
    rebuild_the_index(&scratch, "archive.romdb");
    let repaired = trusting(&scratch).open_reader(scratch.db()).unwrap();
    assert_verifies(&repaired);
    assert_has_the_contents(&repaired);
}

#[test]
fn the_backup_has_everything_and_knows_that_it_is_a_copy() {
    let scratch = RELEASE.copy();
    let backup = trusting(&scratch).open_reader(scratch.path("backup.romdb")).unwrap();
    assert_verifies(&backup);
    assert_has_the_contents(&backup);
    assert_is_a_copy(&scratch, "backup.romdb");
}

#[test]
fn the_follower_takes_no_writes_even_after_a_repair() {
    let scratch = RELEASE.copy();
    assert_is_a_follower(&scratch);
    rebuild_the_index(&scratch, "follower.romdb");
    assert_is_a_follower(&scratch);
}

#[test]
fn the_next_writer_frees_the_piece_that_a_killed_one_left() {
    let scratch = RELEASE.copy();
    let archive = trusting(&scratch).open(scratch.path("killed.romdb"), key("builder")).unwrap();
    assert_eq!(archive.read(id(IN_PIECES.id)).unwrap_err().kind(), ErrorKind::NotFound);
    archive.save_material(&id("material://t/a"), "a").unwrap();
    assert_verifies(&archive);
    drop(archive);
    assert!(File::parse(scratch.read("killed.romdb")).frames().iter().any(|frame| frame.kind == FREED));
}

#[cfg(feature = "s3")]
mod remote {
    use super::*;

    fn remote(scratch: &Scratch) -> romdb::Remote {
        romdb::Remote::new(url::Url::from_file_path(scratch.path("remote")).unwrap().as_str()).unwrap()
    }

    #[test]
    fn the_follower_catches_up_with_the_archive() {
        let scratch = RELEASE.copy();
        let _ = trusting(&scratch).pull(scratch.path("follower.romdb"), &remote(&scratch)).unwrap();
        let [archive, follower] =
            ["archive.romdb", "follower.romdb"].map(|name| trusting(&scratch).open_reader(scratch.path(name)).unwrap());
        assert_eq!(follower.checkpoint().unwrap(), archive.checkpoint().unwrap());
        assert_has_the_contents(&follower);
    }

    #[test]
    fn a_new_writer_takes_over_from_the_remote_and_pushes_more() {
        let scratch = RELEASE.copy();
        let _ = trusting(&scratch).take_over(scratch.path("new.romdb"), &remote(&scratch)).unwrap();
        assert_is_a_copy(&scratch, "new.romdb");
        let writer = trusting(&scratch).open_reader(scratch.path("new.romdb")).unwrap();
        assert_verifies(&writer);
        let pushed = writer.push(&remote(&scratch).check_all(true)).unwrap();
        assert!(pushed.leaves > 0 && pushed.mended.is_empty(), "{pushed:?}");
    }
}
