//! Bundles that were changed, forged or made to expand.

use std::io::{Cursor, Write};

use romdb::{Bundle, Digest, Dump, ErrorKind, Key, ReplayStage::Integrity, Replayer, VerifierKey};

use crate::support::*;

#[test]
fn a_bundle_that_is_packed_again_still_replays() {
    let bench = Bench::new();
    let mut members = bench.members();
    members.insert("objects/".into(), Vec::new());
    assert_eq!(bench.replay_zip(zip(members.iter().rev())).unwrap().outcome_hash(), bench.dump.outcome_hash());
}

#[test]
fn changing_any_byte_of_any_member_is_refused() {
    let (bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(5));
    let mut members = bench.members();
    for (name, bytes) in members.clone() {
        for (at, &byte) in bytes.iter().enumerate() {
            members.get_mut(&name).unwrap()[at] ^= 1 << random.u8(..8);
            let error = bench.replay_zip(zip(&members)).expect_err(&format!("byte {at} of {name}"));
            assert_eq!(romdb::ReplayStage::of(&error), Some(Integrity), "byte {at} of {name}: {error:?}");
            members.get_mut(&name).unwrap()[at] = byte;
        }
        for changed in [[&bytes[..], b"\n"].concat(), bytes[..bytes.len() - 1].to_vec(), Vec::new()] {
            members.insert(name.clone(), changed);
            refused(bench.replay_zip(zip(&members)), Integrity, ErrorKind::Corrupt);
        }
        members.insert(name, bytes);
    }
    assert!(bench.calls().is_empty());
}

#[test]
fn a_damaged_zip_is_refused_unless_its_members_are_whole() {
    let (bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(7));
    let sound = bench.bundle();
    for _ in 0..400 {
        let (mut zip, at) = (sound.clone(), random.usize(..sound.len()));
        refused(bench.replay_zip(zip[..at].to_vec()), Integrity, ErrorKind::Corrupt);
        zip[at] ^= random.u8(1..);
        match bench.replay_zip(zip.clone()) {
            Ok(_) => assert_eq!(unzip(zip), unzip(sound.clone())),
            Err(error) => assert_eq!(romdb::ReplayStage::of(&error), Some(Integrity), "{error:?}"),
        }
    }
}

#[test]
fn dropping_any_member_is_refused() {
    let bench = Bench::new();
    let members = bench.members();
    for name in members.keys() {
        let rest = zip(members.iter().filter(|(other, _)| *other != name));
        says(&refused(bench.replay_zip(rest), Integrity, ErrorKind::Corrupt), &format!("lacks {name}"));
    }
}

#[test]
fn adding_a_member_is_refused() {
    let bench = Bench::new();
    let (members, extra) = (bench.members(), b"extra".to_vec());
    for name in [&*object(Digest::of(&extra)), "notes.txt", "../dump.md", "DUMP.md", "objects/", "other/"] {
        let more = zip(members.iter().chain([(&name.to_owned(), &extra)]));
        says(&refused(bench.replay_zip(more), Integrity, ErrorKind::Corrupt), name);
    }
    let mut twice = zip([(&"dump.mX".to_owned(), &extra)].into_iter().chain(&members));
    while let Some(at) = memchr::memmem::find(&twice, b"dump.mX") {
        twice[at + 6] = b'd';
    }
    says(&refused(bench.replay_zip(twice), Integrity, ErrorKind::Corrupt), "two members of one name");
}

/// Replaces `from` by `to` in every member, and then each digest that this changes, until all agree again.
fn forge(members: &mut Members, from: &str, to: &str, in_proof: bool) {
    let mut edits = vec![(from.to_owned(), to.to_owned())];
    while !edits.is_empty() {
        let (from, to) = edits.remove(0);
        for (name, old) in members.clone().into_iter().filter(|(name, _)| in_proof || name != "proof") {
            let new = str::from_utf8(&old).unwrap().replace(&from, &to);
            let new = if name == "dump.md" { reseal(&new) } else { new };
            if new.as_bytes() != old {
                edits.push((Digest::of(&old).to_hex(), Digest::of(&new).to_hex()));
                members.remove(&name);
                members.insert(if name.starts_with("objects/") { object(Digest::of(&new)) } else { name }, new.into());
            }
        }
    }
}

#[test]
fn recomputing_every_unkeyed_hash_after_an_edit_is_refused() {
    let bench = Bench::new();
    let answer = bench.run.output().unwrap().get("answer").unwrap();
    let edits =
        [("\"0.7\"", "\"0.9\""), ("tiny-1", "huge-9"), ("one line", "two line"), ("an approval", "no approval")];
    for (from, to) in edits.into_iter().chain([(answer, &*"0".repeat(64)), ("Fetch", "Steal")]) {
        for (in_proof, cause) in [(false, "not the one that was signed"), (true, "the signature over")] {
            let mut members = bench.members();
            forge(&mut members, from, to, in_proof);
            // Every unkeyed hash agrees again, so only a signature can reveal the edit.
            assert_ne!(Dump::parse(&members["dump.md"]).unwrap(), bench.dump);
            assert!(members.iter().all(|(name, it)| !name.starts_with("objects/") || *name == object(Digest::of(it))));
            Bundle::from_reader(Cursor::new(zip(&members))).unwrap();
            says(&refused(bench.replay_zip(zip(&members)), Integrity, ErrorKind::Corrupt), cause);
        }
    }
}

#[test]
fn a_bundle_is_refused_under_any_other_verifier_key() {
    let bench = Bench::new();
    let (own, bundle) = (bench.archive.verifier_key(), Bundle::from_reader(Cursor::new(bench.bundle())).unwrap());
    let stranger = Key::from_seed(&[9; 32]).public_key();
    for other in [VerifierKey::new(own.origin(), stranger), VerifierKey::new("other", own.public_key())] {
        refused(Replayer::offline().replay_bundle(&bundle, &other.unwrap()), Integrity, ErrorKind::Untrusted);
    }
}

#[test]
fn a_sound_proof_of_another_dump_is_refused() {
    let bench = Bench::new();
    let other = bench.archive.dump_as(bench.run.id(), &id("dump://again/r1")).unwrap();
    let mut members = bench.members();
    members.insert("proof".into(), unzip(bench.bundle_of(other.id()).unwrap()).remove("proof").unwrap());
    says(&refused(bench.replay_zip(zip(&members)), Integrity, ErrorKind::Corrupt), "does not show dump://r1/");
}

/// The members as a zip in which those that `names` picks are one MiB of deflated zeros, declared as `size` bytes.
fn declaring(members: &Members, names: impl Fn(&str) -> bool, size: u64) -> Vec<u8> {
    const REAL: u64 = 1 << 20;
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(name, zip::write::SimpleFileOptions::default().large_file(true)).unwrap();
        writer.write_all(&if names(name) { vec![0; REAL as usize] } else { bytes.clone() }).unwrap();
    }
    let mut zip = writer.finish().unwrap().into_inner();
    // The size comes first in the zip64 field, whose tag is 1 and whose length is 16.
    let field = [&[1, 0, 16, 0][..], &REAL.to_le_bytes()].concat();
    let places: Vec<_> = memchr::memmem::find_iter(&zip, &field).collect();
    assert!(places.len() >= 2);
    for at in places {
        zip[at + 4..at + 12].copy_from_slice(&size.to_le_bytes());
    }
    zip
}

#[test]
fn a_bundle_that_expands_past_the_limits_is_refused() {
    let bench = Bench::new();
    let (members, fields) = (bench.members(), fields(bench.dump.text()));
    for (name, size, limit) in [
        ("dump.md", 16 << 20, "16 MiB"),
        ("proof", 256 << 20, "256 MiB"),
        (&object(&fields["expression"]), 512 << 20, "512 MiB"),
        (&object(&fields["records_hash"]), romdb::limits::BUNDLE_BYTES, "16 GiB"),
    ] {
        let zip = declaring(&members, |it| it == name, size + 1);
        says(&refused(bench.replay_zip(zip), Integrity, ErrorKind::Limit), limit);
    }
}

#[test]
fn a_member_that_expands_past_its_declared_size_is_refused() {
    let bench = Bench::new();
    let members = bench.members();
    for (name, bytes) in &members {
        let zip = declaring(&members, |it| it == name, bytes.len() as u64);
        refused(bench.replay_zip(zip), Integrity, ErrorKind::Corrupt);
    }
}
