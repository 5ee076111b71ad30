//! The program that wrote `tests/data/format-2`. It shows how each file came about, and is a start for the next format's.
//!
//! Salts and times differ on every run, so it cannot write the same files again, and it refuses a folder that exists.

mod answers;
mod erasures;
mod roms;
mod runs;
#[path = "../../../server/wire.rs"]
#[allow(dead_code, reason = "only one request is made")]
mod wire;

use std::fs;

use romdb::{Archive, Digest, OpenOptions, Remote, Role};

use super::RELEASE;
use super::contents::{ERASED_TEXT, RAW, stream, ticket};
use crate::common::Scratch;
use crate::release::{COMPRESSED, files_in, id, key, open, trusting};

/// A larger file is kept compressed.
const MOST_PLAIN_BYTES: usize = 64 << 10;

#[test]
#[ignore = "it wrote tests/data/format-2, once"]
fn write_the_files() {
    fs::create_dir(RELEASE.folder()).expect("a release's files are never written again");
    let scratch = Scratch::new();
    fill(&scratch);
    prove(&scratch);
    keep(&scratch);
    answers::record();
    crate::release::assert_verifies(&open(&RELEASE.copy(), "root"));
}

/// Writes the archive, and on the way its remote, a follower and a backup.
fn fill(scratch: &Scratch) {
    let root = create(scratch);
    let remote = Remote::new(url::Url::from_file_path(scratch.path("remote")).unwrap().as_str()).unwrap();
    let push = || _ = root.push(&remote).unwrap();
    let builder = open(scratch, "builder");
    roms::save_small_ones(scratch, &builder);
    roms::append_events(&builder);
    scratch.write("early.checkpoint", root.checkpoint().unwrap().to_string());
    push();
    let _ = trusting(scratch).pull(scratch.path("follower.romdb"), &remote).unwrap();

    roms::save_large_ones(scratch, &root);
    roms::import(&root, &builder);
    runs::finish_some(scratch);
    erasures::save_what_is_to_go(&builder);
    push();
    erasures::hold_and_release(&root);
    erasures::erase(&open(scratch, "eraser").acting_as("privacy-desk"));
    erasures::recover_from_a_theft(scratch, &root);

    // A change of keys folds the index, so only the log has what comes after it.
    root.revoke_key("retired").unwrap();
    runs::leave_some_unfinished(scratch);
    roms::fail_a_large_save(&builder);
    erasures::erase_a_late_rom(&root);
    builder.append(&stream("late"), "after the last fold").unwrap();
    push();
    let _ = root.backup(scratch.path("backup.romdb")).unwrap();
    root.write_bundle(id("dump://shop/succeeded"), fs::File::create(scratch.path("succeeded.zip")).unwrap()).unwrap();
}

fn create(scratch: &Scratch) -> Archive {
    let root = OpenOptions::new().origin("example.com/format-2").create(scratch.db(), key("root")).unwrap();
    scratch.write("verifier.key", format!("{}\n", root.verifier_key()));
    for (name, roles) in [
        ("builder", &[Role::Write][..]),
        ("reviewer", &[Role::Approve]),
        ("retired", &[Role::Write]),
        ("stolen", &[Role::Write, Role::Approve, Role::Erase]),
    ] {
        root.add_key(name, key(name).public_key(), roles).unwrap();
    }
    root
}

/// Writes each kind of proof, the files that the proofs are of, and some digests to look up.
fn prove(scratch: &Scratch) {
    let romdb = |args: &[&str]| scratch.ok(&[args, &["--trust", "@verifier.key"]].concat());
    scratch.write("rom.proof", romdb(&["prove", RAW.id]));
    scratch.write("event.proof", romdb(&["prove", stream("ticket").as_str(), "--event", "0"]));
    scratch.write("event.txt", &ticket()[0]);
    scratch.write("prefix.proof", romdb(&["prove", "material://docs/"]));
    scratch.run(&["get", "material://docs/", "-o", "docs", "--trust", "@verifier.key"]);
    scratch.write("growth.proof", romdb(&["prove", "--since", "early.checkpoint"]));
    let digests = [RAW.bytes(), ERASED_TEXT.into(), b"never saved".into()].map(Digest::of);
    scratch.write("digests.txt", digests.map(|digest| format!("{digest}\n")).concat());
}

/// Copies the files to the release's folder. A list of mirrors names a path on this machine, and a lock holds nothing.
fn keep(scratch: &Scratch) {
    for (name, bytes) in files_in(scratch.folder()) {
        if name.ends_with(".mirrors") || name.ends_with(".lock") {
            continue;
        }
        let (name, bytes) = match bytes.len() > MOST_PLAIN_BYTES {
            true => (name + COMPRESSED, zstd::bulk::compress(&bytes, 19).unwrap()),
            false => (name, bytes),
        };
        let path = RELEASE.folder().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}
