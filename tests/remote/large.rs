//! Very large ROMs, which a remote keeps in pieces, and the other leaves that need its format 2.

use std::sync::Once;

use romdb::{EraseOptions, ErrorCause, TransferPhase};

use crate::site::Site;
use crate::{Machine, follower_of, id, noise, trusting};

const MIB: usize = 1 << 20;

/// A writer that has pushed a ROM of two pieces.
fn pushed_large(site: &Site) -> (Machine, Vec<u8>) {
    let (writer, bytes) = (Machine::writer(), noise(1, 16 * MIB + 5000));
    writer.archive().save_from(&id("large"), &bytes[..]).unwrap();
    writer.push(site);
    (writer, bytes)
}

pub fn formats(site: &Site) -> Vec<u64> {
    let segments = site.objects().into_iter().filter(|(name, _)| name.starts_with("ledger/"));
    segments
        .map(|(_, json)| serde_json::from_slice::<serde_json::Value>(&json).unwrap()["format"].as_u64().unwrap())
        .collect()
}

#[test]
fn large_roms_reach_new_and_old_followers_once_each_and_mend_a_damaged_archive() {
    let site = Site::new();
    let (writer, bytes) = pushed_large(&site);
    let follower = follower_of(&site);
    writer.save("twin", &bytes[..]);
    writer.save("in-one-record", &bytes[..5 * MIB]);
    writer.save("folder/compressed", noise(2, 17 * MIB));
    writer.push(&site);
    assert_eq!(site.names("pieces").len(), 4);
    follower.pull(&site).unwrap();
    follower.assert_mirrors(&writer);
    assert!(follower.reader().read(id("twin")).unwrap() == bytes);
    assert!(follower.reader().stats().unwrap().materials.stored_bytes < 22 * MIB as u64);
    assert_eq!(follower.push(&site).bytes, 0);

    let mut file = writer.0.read("archive.romdb");
    file[3 * MIB] ^= 1;
    writer.0.write("archive.romdb", file);
    assert_eq!(
        trusting().repair_from_remote(writer.0.db(), &site.remote()).unwrap().restored,
        [id("large").to_string()]
    );
    writer.assert_mirrors(&follower);
}

#[test]
fn only_a_segment_that_the_first_release_cannot_read_has_format_2() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.save("chunked", noise(1, 5 * MIB));
    writer.save("twin", noise(1, 5 * MIB));
    writer.push(&site);
    let follower = follower_of(&site);
    writer.save("nested/name", "text");
    writer.push(&site);
    writer.archive().erase([id("chunked")], &EraseOptions::new("asked").this_name(true)).unwrap();
    writer.push(&site);
    assert_eq!(formats(&site), [1, 2, 2]);
    assert_eq!(follower.pull(&site).unwrap().erased, [id("chunked").to_string()]);
    for follower in [follower, follower_of(&site)] {
        assert!(follower.reader().info(id("chunked")).unwrap().is_erased());
        assert!(follower.reader().read(id("twin")).unwrap() == noise(1, 5 * MIB));
    }
}

#[test]
fn a_missing_short_or_altered_piece_stops_a_pull_and_is_mended_by_a_push() {
    let site = Site::new();
    let (writer, bytes) = pushed_large(&site);
    assert_eq!(formats(&site), [2]);
    let (name, good) = site.objects().into_iter().find(|(_, object)| object.len() == 5000).unwrap();
    assert_eq!(good, bytes[16 * MIB..]);
    let behind = writer.duplicate();
    writer.save("later", "text");
    writer.push(&site);
    for damaged in [None, Some(&good[1..]), Some(&[0; 5000][..])] {
        site.set(&name, damaged);
        assert_eq!(Machine::empty().pull(&site).unwrap_err().known_cause(), Some(&ErrorCause::RemoteDamaged));
        let remote = site.remote().check_all(damaged.is_some_and(|damaged| damaged.len() == good.len()));
        assert_eq!(behind.reader().push(&remote).unwrap_err().known_cause(), Some(&ErrorCause::RemoteDamaged));
        assert_eq!(writer.reader().push(&remote).unwrap().mended, std::slice::from_ref(&name));
    }
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn an_archive_that_is_behind_checks_the_pieces_of_later_leaves() {
    let (site, writer) = (Site::new(), Machine::writer());
    let behind = writer.duplicate();
    writer.save("large", noise(1, 16 * MIB + 5000));
    writer.push(&site);
    let remote = site.remote().check_all(true);
    assert!(behind.reader().push(&remote).unwrap().behind);
    let (name, _) = site.objects().into_iter().find(|(_, object)| object.len() == 5000).unwrap();
    site.set(&name, Some(&[0; 5000]));
    assert_eq!(behind.reader().push(&remote).unwrap_err().known_cause(), Some(&ErrorCause::RemoteDamaged));
}

#[test]
fn erased_pieces_leave_the_remote_and_its_followers_even_after_a_restore() {
    let site = Site::new();
    let (writer, bytes) = pushed_large(&site);
    let (follower, before) = (follower_of(&site), site.objects());
    writer.erase(id("large"));
    writer.push(&site);
    assert!(!site.holds(&bytes[..64]));
    for (name, object) in before.iter().filter(|(name, _)| name.starts_with("pieces/")) {
        site.set(name, Some(object));
    }
    follower.pull(&site).unwrap();
    assert!(!follower.holds(&bytes[..64]) && !follower_of(&site).holds(&bytes[..64]));
    writer.push(&site);
    assert!(!site.holds(&bytes[..64]));
}

#[test]
fn an_erasure_during_the_push_is_published_and_no_piece_stays() {
    let (site, writer, bytes) = (Site::new(), Machine::writer(), noise(1, 17 * MIB));
    writer.save("large", &bytes[..]);
    let (archive, once) = (writer.archive(), Once::new());
    let remote = site.remote().progress(move |phase, done, _| {
        if phase == TransferPhase::Uploading && done > 0 {
            once.call_once(|| drop(archive.erase([id("large")], &EraseOptions::new("asked")).unwrap()));
        }
    });
    writer.reader().push(&remote).unwrap();
    assert!(!site.holds(&bytes[..64]));
    follower_of(&site).assert_mirrors(&writer);
}
