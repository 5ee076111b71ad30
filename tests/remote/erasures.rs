//! Erased bytes leave the remote with a push, and a follower with a pull.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use romdb::{EraseOptions, ErrorKind, Key, Role, TransferPhase};
use serde_json::json;

use crate::followers::{finish, start_gated_run};
use crate::site::Site;
use crate::{Machine, follower_of, id, noise, trusting, verifier_key};

pub const SECRET: &[u8] = b"the customer's home address";

/// A writer that has pushed three ROMs. The middle one is the secret to erase.
pub fn pushed_secret(site: &Site) -> Machine {
    let writer = Machine::writer();
    writer.push(site);
    for (name, bytes) in [("before", &b"kept"[..]), ("secret", SECRET), ("after", b"also kept")] {
        writer.save(name, bytes);
    }
    writer.push(site);
    assert!(site.holds(SECRET));
    writer
}

#[test]
fn an_erased_rom_and_run_leave_the_remote_and_every_follower() {
    let site = Site::new();
    let (writer, answer) = (pushed_secret(&site), b"a private answer");
    let run = start_gated_run(&writer.archive());
    writer.save("same-bytes", SECRET);
    writer.push(&site);
    finish(&writer.archive(), &run);
    writer.push(&site);
    let (follower, before) = (follower_of(&site), site.objects());
    assert!(follower.holds(SECRET) && follower.holds(answer) && site.holds(answer));

    writer.erase(id("same-bytes"));
    writer.erase(run.id().clone());
    writer.push(&site);
    assert!(!site.holds(SECRET) && !site.holds(answer));
    let after = site.objects();
    let segment = site.names("ledger").pop().unwrap().replace("ledger", "purged");
    let checkpoint = romdb::Digest::of(writer.reader().checkpoint().unwrap().to_string());
    assert!(after.contains_key(&format!("{segment}-{}", checkpoint.to_hex())));
    assert!(before.iter().all(|(name, bytes)| name.starts_with("content/") || after[name] == *bytes));
    follower.pull(&site).unwrap();
    for follower in [follower, follower_of(&site)] {
        follower.assert_mirrors(&writer);
        assert!(!follower.holds(SECRET) && !follower.holds(answer) && follower.reader().is_follower().unwrap());
        assert_eq!(follower.reader().load(id("secret")).unwrap_err().kind(), ErrorKind::Erased);
        assert_eq!(follower.reader().load(id("after")).unwrap().bytes(), b"also kept");
    }
}

#[test]
fn a_pull_names_what_it_erases_from_a_follower() {
    let site = Site::new();
    let writer = pushed_secret(&site);
    let run = start_gated_run(&writer.archive());
    finish(&writer.archive(), &run);
    writer.save("same-bytes", SECRET);
    writer.push(&site);
    let follower = follower_of(&site);
    writer.save("never-held", "never held");
    writer.erase(id("secret"));
    writer.erase(id("never-held"));
    writer.erase(run.id());
    writer.push(&site);

    let mut erased = [id("same-bytes").to_string(), id("secret").to_string(), run.id().to_string()];
    erased.sort();
    let in_words = follower.duplicate();
    assert_eq!(follower.run(&site, &["pull"]).exits(0).json()["erased"], json!(erased));
    for machine in [&follower, &Machine::empty()] {
        assert_eq!(machine.run(&site, &["pull"]).exits(0).json()["erased"], json!([]));
    }
    let mut command = in_words.0.command(&["pull", site.url(), "--trust", &verifier_key().to_string()]);
    let printed = String::from_utf8(site.configure(&mut command).output().unwrap().stdout).unwrap();
    assert_eq!(printed.lines().filter_map(|line| line.strip_prefix("erased ")).collect::<Vec<_>>(), erased);
}

#[test]
fn what_is_erased_before_a_push_is_never_uploaded() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.save("secret", SECRET);
    writer.erase(id("secret"));
    writer.push(&site);
    assert!(!site.holds(SECRET));
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn a_copy_from_before_the_erasure_does_not_bring_the_bytes_back() {
    let site = Site::new();
    let writer = pushed_secret(&site);
    let stale = writer.duplicate();
    writer.erase(id("secret"));
    writer.push(&site);
    assert!(stale.push(&site).behind);
    assert!(!site.holds(SECRET));
}

#[test]
fn an_erasure_that_was_published_but_not_carried_out_is_finished_by_the_next_push() {
    let site = Site::new();
    let (writer, mut objects) = (pushed_secret(&site), site.objects());
    writer.erase(id("secret"));
    writer.push(&site);
    objects.extend(site.objects().into_iter().filter(|(name, _)| name.starts_with("le")));
    site.restore(&objects);
    assert!(site.holds(SECRET) && !follower_of(&site).holds(SECRET));
    writer.save("later", "later");
    writer.push(&site);
    assert!(!site.holds(SECRET));
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn a_segment_that_replaces_a_deleted_one_has_its_own_erasures_carried_out() {
    let site = Site::new();
    let writer = pushed_secret(&site);
    writer.erase(id("after"));
    writer.push(&site);
    site.set(site.names("ledger").last().unwrap(), None);
    writer.erase(id("secret"));
    writer.push(&site);
    assert!(!site.holds(SECRET));
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn erased_bytes_that_a_backup_brings_back_reach_no_follower_and_leave_with_the_next_push() {
    let site = Site::new();
    let (writer, backup) = (pushed_secret(&site), site.objects());
    writer.erase(id("secret"));
    writer.push(&site);
    writer.save("later", "later");
    writer.push(&site);
    for (name, bytes) in &backup {
        site.set(name, Some(bytes));
    }
    let leftover = format!("content/{:020}-{}", 2, "0".repeat(64));
    site.set(&leftover, Some(SECRET));
    assert!(!follower_of(&site).holds(SECRET));
    writer.run(&site, &["push"]).exits(0);
    assert!(!site.holds(SECRET));
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn an_erasure_reaches_an_object_that_is_damaged() {
    let site = Site::new();
    let writer = pushed_secret(&site);
    let name = site.names("content").remove(0);
    let mut object = site.objects().remove(&name).unwrap();
    object.pop();
    site.set(&name, Some(&object));
    writer.erase(id("secret"));
    writer.run(&site, &["push"]).exits(0);
    assert!(!site.holds(SECRET));
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn what_an_interrupted_push_left_is_erased_too() {
    for site in [Site::new(), Site::in_folder()] {
        let writer = pushed_secret(&site);
        site.set(&site.names("ledger")[1], None);
        if site.url().starts_with("file:") {
            site.set(&format!("{}#1", site.names("content")[0]), Some(SECRET));
        }
        writer.erase(id("secret"));
        writer.push(&site);
        assert!(!site.holds(SECRET));
        follower_of(&site).assert_mirrors(&writer);
    }
}

#[test]
fn what_a_stopped_pull_left_in_free_pages_is_erased_too() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.save("kept", noise(1, 3 << 20));
    writer.push(&site);
    let (follower, stopped) = (follower_of(&site), Machine::empty());
    writer.save("secret", SECRET.repeat(100_000));
    writer.push(&site);
    // This copies the file as a killed pull would leave it: the content is stored, but not committed.
    let (from, to) = (follower.0.db(), stopped.0.db());
    let copying = site.remote().progress(move |phase, _, _| {
        if phase == TransferPhase::Checking {
            std::fs::copy(&from, &to).unwrap();
        }
    });
    trusting().cache_bytes(1 << 20).pull(follower.0.db(), &copying).unwrap();
    assert!(stopped.holds(SECRET) && stopped.size() < writer.size());

    writer.erase(id("secret"));
    writer.push(&site);
    stopped.pull(&site).unwrap();
    stopped.assert_mirrors(&writer);
    assert!(!stopped.holds(SECRET));
}

#[test]
fn an_erasure_that_lands_during_a_pull_is_not_taken_for_damage() {
    let site = Site::new();
    let (writer, follower, remote) = (pushed_secret(&site), Machine::empty(), site.remote());
    writer.erase(id("secret"));
    let (reader, pushed) = (writer.reader(), AtomicBool::new(false));
    let racing = site.remote().progress(move |phase, _, _| {
        if phase == TransferPhase::Downloading && !pushed.swap(true, Ordering::Relaxed) {
            reader.push(&remote).unwrap();
        }
    });
    trusting().pull(follower.0.db(), &racing).unwrap();
    follower.assert_mirrors(&writer);
}

#[test]
fn an_erasure_that_lands_during_a_push_leaves_nothing_on_the_remote() {
    let (site, writer) = (Site::new(), Machine::writer());
    let archive = trusting().busy_timeout(Duration::from_secs(300)).open(writer.0.db(), crate::root()).unwrap();
    // Each of the four uploading threads fills a part before any of them comes to the last ROM.
    let mut batch = archive.batch();
    batch.add_material(&id("secret"), SECRET).unwrap();
    for number in 0..4 {
        batch.add_material(&id(&format!("m{number}")), noise(number, 16 << 20)).unwrap();
    }
    batch.add_material(&id("last"), "last").unwrap();
    batch.commit().unwrap();
    let (eraser, once) = (archive.clone(), Once::new());
    let racing = site.remote().progress(move |_, done, _| {
        if done > 0 {
            once.call_once(|| drop(eraser.erase([id("secret"), id("last")], &EraseOptions::new("asked")).unwrap()));
        }
    });
    assert_eq!(archive.push(&racing).unwrap().checkpoint, archive.checkpoint().unwrap());
    assert!(!site.holds(SECRET));
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn a_follower_loses_content_while_it_is_open_elsewhere() {
    let site = Site::new();
    let (writer, follower) = (pushed_secret(&site), follower_of(&site));
    writer.erase(id("secret"));
    writer.push(&site);
    let open = follower.reader();
    assert!(open.read(id("secret")).is_ok());
    follower.pull(&site).unwrap();
    assert_eq!(open.read(id("secret")).unwrap_err().kind(), ErrorKind::Erased);
    assert!(!follower.holds(SECRET));
}

#[test]
fn an_erasure_travels_while_a_stolen_keys_rom_awaits_review() {
    let (site, bot) = (Site::new(), || Key::from_seed(&[2; 32]));
    let writer = pushed_secret(&site);
    writer.archive().add_key("build-bot", bot().public_key(), &[Role::Write]).unwrap();
    trusting().open(writer.0.db(), bot()).unwrap().save_material(&id("stolen"), "by a thief").unwrap();
    writer.push(&site);
    let (follower, fresh) = (follower_of(&site), Machine::empty());
    writer.archive().revoke_key_since("build-bot", 0).unwrap();
    writer.erase(id("secret"));
    site.set(site.names("content").last().unwrap(), None);
    writer.push(&site);
    for machine in [&follower, &fresh] {
        machine.pull(&site).unwrap();
        let report = machine.reader().verify().unwrap();
        assert!(report.faults().is_empty() && !report.is_ok() && !machine.holds(SECRET));
    }
}
