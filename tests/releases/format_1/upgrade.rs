//! The release's archive is read as it is, and upgraded by its first write.

use std::time::{Duration, Instant};

use super::copy;
use crate::common::{Done, Scratch};
use crate::release::key;

const PUT: [&str; 5] = ["put", "material://t/new", "reply.json", "--key", "root.pem"];

fn format(scratch: &Scratch) -> u64 {
    scratch.json(&["stats", "--key", "root.pem"])["format"].as_u64().unwrap()
}

/// The ledger, and what a verification says.
fn contents(scratch: &Scratch) -> (String, serde_json::Value) {
    let verified = scratch.run_json(&["verify", "--deep", "--key", "root.pem"]).exits(4).json();
    assert_eq!(verified["faults"], serde_json::json!([]));
    (scratch.ok(&["ledger", "--key", "root.pem"]), verified)
}

#[test]
fn reading_changes_nothing_and_the_first_write_or_compaction_upgrades_and_says_so() {
    for write in [&PUT[..], &["compact", "--key", "root.pem"], &["repair", "--key", "root.pem"]] {
        let scratch = copy();
        let (file, (ledger, verified)) = (scratch.read("archive.romdb"), contents(&scratch));
        key("retired").save(scratch.path("retired.pem")).unwrap();
        scratch.ok(&["backup", "copy.romdb", "--key", "root.pem"]);
        scratch.error(&["put", PUT[1], "reply.json", "--key", "retired.pem", "--trust", "@verifier.key"], 4);
        assert!(format(&scratch) == 1 && scratch.read("archive.romdb") == file);

        let said = scratch.run(write).exits(0).stderr;
        assert_eq!(said.matches("upgrading archive.romdb to format 2").count(), usize::from(write[0] != "repair"));
        let (new_ledger, new_verified) = contents(&scratch);
        assert!(format(&scratch) == 2 && new_ledger.starts_with(&ledger));
        assert_eq!(new_verified == verified, write != PUT);
        assert!(!scratch.run(write).exits(0).stderr.contains("upgrading"));
    }
}

#[test]
fn a_handle_that_was_open_before_goes_on_in_the_new_file() {
    let scratch = copy();
    let reader = romdb::OpenOptions::new().trust_root(key("root").public_key()).open_reader(scratch.db()).unwrap();
    scratch.ok(&PUT);
    assert_eq!(reader.load(PUT[1].parse::<romdb::RomId>().unwrap()).unwrap().bytes(), scratch.read("reply.json"));
}

#[test]
fn writers_that_race_to_upgrade_all_succeed() {
    let scratch = copy();
    let names = ["a", "b", "c", "d"].map(|name| format!("material://race/{name}"));
    for writer in names.each_ref().map(|name| scratch.spawn(&["put", name, "reply.json", "--key", "root.pem"])) {
        Done::wait(writer).exits(0);
    }
    assert_eq!(scratch.lines(&["ls", "material://race/", "--key", "root.pem"]).len(), 4);
}

#[test]
fn a_kill_at_any_point_of_the_upgrade_leaves_the_old_file_or_the_new_one() {
    let scratch = copy();
    let (old, (ledger, _), draft) =
        (scratch.read("archive.romdb"), contents(&scratch), scratch.path("archive.romdb.rewrite"));
    // Gives the command once it has begun to write the new file, or has ended.
    let upgrading = || {
        scratch.write("archive.romdb", &old);
        let mut child = scratch.spawn(&PUT);
        while !draft.exists() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(200));
        }
        child
    };
    let (child, began) = (upgrading(), Instant::now());
    Done::wait(child).exits(0);
    let (duration, mut leftovers) = (began.elapsed(), 0);

    for step in 0..14 {
        let mut child = upgrading();
        std::thread::sleep(duration * step / 12);
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(
            scratch.read("archive.romdb") == old
                || (format(&scratch) == 2 && contents(&scratch).0.starts_with(&ledger))
        );
        leftovers += usize::from(draft.exists());
        scratch.ok(&PUT);
        assert!(!draft.exists());
    }
    assert!(leftovers > 0, "no kill came in the middle");
}

#[cfg(unix)]
#[test]
fn hard_links_that_keep_the_old_file_are_counted_and_named() {
    let scratch = copy();
    let (near, far) = (scratch.path("snapshots/monday"), scratch.path("a/b/c/d/e/tuesday"));
    for link in [&near, &far] {
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::fs::hard_link(scratch.db(), link).unwrap();
    }
    let erase = ["erase", "dump://shop/succeeded", "--reason=request", "--key", "root.pem"];
    let inode = std::os::unix::fs::MetadataExt::ino(&far.metadata().unwrap());
    assert!(
        scratch.run(&[&erase[..], &["--dry-run"]].concat()).exits(0).stderr.contains(&format!("-xdev -inum {inode}"))
    );
    let done = scratch.run_json(&erase).exits(0);
    let links = done.json()["hard_links"].take();
    assert_eq!((&links["count"], &links["paths"]), (&2.into(), &serde_json::json!([near.canonicalize().unwrap()])));
    assert!(done.stderr.contains("2 other hard links"));
}

/// Flips a bit in every copy of `text` that the archive's file has.
fn damage(scratch: &Scratch, text: &[u8]) {
    let mut bytes = scratch.read("archive.romdb");
    for at in Vec::from_iter(memchr::memmem::find_iter(&bytes, text)) {
        bytes[at + text.len() - 1] ^= 1;
    }
    scratch.write("archive.romdb", bytes);
}

#[test]
fn damaged_content_is_upgraded_with_the_rest_and_a_damaged_index_only_by_a_repair() {
    let scratch = copy();
    let (ledger, _) = contents(&scratch);
    scratch.ok(&["backup", "copy.romdb", "--key", "root.pem"]);
    let dump = scratch.ok(&["get", "dump://shop/suspended", "--key", "root.pem"]);
    let released = scratch.read("archive.romdb");
    damage(&scratch, &dump.as_bytes()[..300]);
    scratch.error(&["compact", "--key", "root.pem"], 4);
    assert_eq!(format(&scratch), 2);
    scratch.error(&["get", "dump://shop/suspended", "--key", "root.pem"], 4);
    scratch.ok(&["repair", "--from", "copy.romdb", "--key", "root.pem"]);
    assert!(contents(&scratch).0.starts_with(&ledger));

    scratch.write("archive.romdb", released);
    damage(&scratch, b"rom/dump/shop/suspended.md");
    assert!(scratch.error(&PUT, 4)["help"].as_str().unwrap().contains("romdb repair"));
    scratch.ok(&["repair", "--key", "root.pem"]);
    assert_eq!((format(&scratch), contents(&scratch).0), (2, ledger));
}

#[test]
fn a_repair_after_the_loss_of_any_page_gives_the_whole_ledger_or_leaves_the_file() {
    let scratch = copy();
    let (released, options) = (scratch.read("archive.romdb"), romdb::OpenOptions::new());
    let options = options.trust_root(key("root").public_key());
    scratch.write("copy.romdb", &released);
    let copy = options.open_reader(scratch.path("copy.romdb")).unwrap();
    for start in (0..released.len()).step_by(4096) {
        let mut damaged = released.clone();
        damaged[start..][..4096].fill(0);
        scratch.write("archive.romdb", &damaged);
        let opens = options.open_reader(scratch.db()).is_ok();
        match options.repair(scratch.db(), Some(&copy)) {
            Ok(report) => {
                let repaired = options.open_reader(scratch.db()).unwrap().checkpoint().unwrap();
                assert!(report.is_ok() && repaired == copy.checkpoint().unwrap(), "at {start}: {repaired}");
            }
            Err(error) => {
                assert!(!opens && error.help().unwrap().contains("put a backup in its place"), "at {start}: {error:?}");
                assert!(scratch.read("archive.romdb") == damaged);
            }
        }
    }
}

#[test]
fn a_repair_does_not_guess_whether_the_file_is_a_follower() {
    let scratch = copy();
    damage(&scratch, b"follower");
    let error = scratch.error(&["repair", "--key", "root.pem"], 4);
    assert!(error["message"].as_str().unwrap().contains("whether it is a follower"), "{error}");
}
