//! A pull gives back exactly what was pushed, and the cost of a transfer depends only on what is new.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use romdb::{ErrorKind, Key, OpenOptions, Role, TransferPhase, VerifyOptions};
use serde_json::{Value, json};

use crate::followers::start_gated_run;
use crate::site::Site;
use crate::{Machine, follower_of, id, noise, root, trusting, verifier_key};

#[test]
fn roms_runs_and_keys_come_back_with_only_the_verifier_key() {
    let (site, writer, follower) = (Site::new(), Machine::writer(), Machine::empty());
    let (bot, archive) = (Key::from_seed(&[2; 32]), writer.archive());
    archive.add_key("build-bot", bot.public_key(), &[Role::Write]).unwrap();
    trusting().open(writer.0.db(), bot).unwrap().save_material(&id("stolen"), "by the bot").unwrap();
    archive.revoke_key_since("build-bot", 0).unwrap();
    for (name, bytes) in [("stolen", "by the bot"), ("empty", ""), ("one", "same"), ("two", "same")] {
        archive.save_material(&id(name), bytes).unwrap();
    }
    start_gated_run(&archive);

    let pushed = writer.run(&site, &["push"]).exits(0).json();
    assert_eq!((&pushed["leaves"], &pushed["behind"]), (&json!(writer.size()), &json!(false)));
    let pulled = follower.run(&site, &["pull"]).exits(0).json();
    for field in ["checkpoint", "leaves", "bytes"] {
        assert_eq!(pulled[field], pushed[field]);
    }
    assert_eq!((&pulled["created"], &pulled["follower"]), (&json!(true), &json!(true)));
    follower.assert_mirrors(&writer);
    assert!(follower.reader().verify_with(&VerifyOptions::new().deep(true)).unwrap().is_ok());
    assert_eq!(follower.reader().load(id("stolen")).unwrap().bytes(), b"by the bot");
    assert_eq!(follower.0.lines(&["runs", "--trust", &verifier_key().to_string()])[0]["status"], "suspended");
    let files: Vec<_> = crate::site::files_in(follower.0.folder()).into_keys().collect();
    assert_eq!(files, ["archive.romdb", "archive.romdb.mirrors"]);
}

#[test]
fn only_what_is_new_travels() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.save("large", noise(1, 100_000));
    writer.push(&site);
    let (follower, before) = (follower_of(&site), site.objects());
    let (idle, file) = (writer.push(&site), follower.0.read("archive.romdb"));
    assert_eq!((idle.leaves, idle.bytes, follower.pull(&site).unwrap().leaves), (0, 0, 0));
    assert!(follower.0.read("archive.romdb") == file);

    writer.save("same-bytes", noise(1, 100_000));
    writer.save("small", "new");
    let open_meanwhile = follower.reader();
    let (pushed, pulled) = (writer.push(&site), follower.pull(&site).unwrap());
    assert_eq!((pushed.leaves, pulled.leaves, pulled.created), (4, 4, false));
    assert!(pushed.bytes < 2000 && pulled.bytes < 3000, "{pushed:?} {pulled:?}");
    assert_eq!(open_meanwhile.load(id("same-bytes")).unwrap().bytes(), noise(1, 100_000));
    let after = site.objects();
    assert!(before.iter().all(|(name, bytes)| after[name] == *bytes));
}

#[test]
fn a_commit_larger_than_an_object_is_split_and_reports_progress() {
    let (site, writer, follower) = (Site::new(), Machine::writer(), Machine::empty());
    let mut batch = writer.archive().batch();
    for number in 0..20 {
        batch.add_material(&id(&format!("m{number}")), noise(number, 1 << 20)).unwrap();
    }
    batch.commit().unwrap();
    let told = Arc::new(Mutex::new(Vec::new()));
    let list = told.clone();
    let remote = site.remote().progress(move |phase, done, total| list.lock().unwrap().push((phase, done, total)));
    writer.reader().push(&remote).unwrap();
    trusting().pull(follower.0.db(), &remote).unwrap();
    follower.assert_mirrors(&writer);
    assert_eq!((site.names("ledger").len(), site.names("content").len()), (1, 2));
    use TransferPhase::{Checking, Downloading, Storing, Uploading};
    for phase in [Uploading, Downloading, Storing, Checking] {
        assert!(told.lock().unwrap().contains(&(phase, writer.size(), writer.size())), "{phase:?}");
    }
}

#[test]
fn a_follower_feeds_a_second_remote_whose_segments_end_elsewhere() {
    let (first, second, writer) = (Site::new(), Site::in_folder(), Machine::writer());
    writer.save("a", "a");
    writer.push(&first);
    let (early, relay) = (follower_of(&first), follower_of(&first));
    writer.save("b", "b");
    writer.push(&first);
    relay.pull(&first).unwrap();
    relay.push(&second);
    assert_eq!(second.names("ledger").len(), 1);
    assert_eq!(early.pull(&second).unwrap().leaves, 2);
    early.assert_mirrors(&writer);
}

#[test]
fn the_end_of_the_remote_is_found_from_far_ahead() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.save("a", "a");
    writer.push(&site);
    writer.save("b", "b");
    writer.push(&site);
    let mut batch = writer.archive().batch();
    for number in 0..1100 {
        batch.add_material(&id(&format!("m{number}")), "m").unwrap();
    }
    batch.commit().unwrap();
    assert_eq!(writer.push(&site).leaves, 1101);
    assert_eq!(follower_of(&site).pull(&site).unwrap().leaves, 0);
}

#[test]
fn a_transfer_needs_the_right_trusted_key() {
    let (site, writer, follower) = (Site::new(), Machine::writer(), Machine::empty());
    assert_eq!(follower.pull(&site).unwrap_err().kind(), ErrorKind::NotFound);
    let unpinned = OpenOptions::new().open_reader(writer.0.db()).unwrap();
    assert_eq!(unpinned.push(&site.remote()).unwrap_err().kind(), ErrorKind::Untrusted);
    writer.push(&site);
    let other = Key::from_seed(&[9; 32]).public_key();
    let named = |origin, key| OpenOptions::new().trust(romdb::VerifierKey::new(origin, key).unwrap());
    let wrong =
        [named(crate::ORIGIN, other), named("other", root().public_key()), OpenOptions::new().trust_root(other)];
    for options in wrong.into_iter().chain([OpenOptions::new()]) {
        assert_eq!(options.pull(follower.0.db(), &site.remote()).unwrap_err().kind(), ErrorKind::Untrusted);
        assert_eq!(std::fs::read_dir(follower.0.folder()).unwrap().count(), 0);
    }
    OpenOptions::new().trust_root(root().public_key()).pull(follower.0.db(), &site.remote()).unwrap();
}

#[tokio::test]
async fn a_transfer_can_be_called_inside_an_async_runtime() {
    let (site, writer) = (Site::in_folder(), Machine::writer());
    writer.push(&site);
    follower_of(&site).assert_mirrors(&writer);
}

/// Runs the optimised binary, and gives its output and the requests that it made.
fn measured(machine: &Machine, site: &Site, args: &[&str]) -> (Vec<Value>, usize) {
    let mut command = Command::new(std::env::var_os("ROMDB").expect("ROMDB names no program"));
    command.args(args).arg("--json").current_dir(machine.0.folder()).env("XDG_CONFIG_HOME", machine.0.path("config"));
    command.env("ROMDB_TRUST", verifier_key().to_string());
    let (began, output) = (Instant::now(), site.configure(&mut command).output().unwrap());
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    let lines: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout).into_iter().flatten().collect();
    let requests = site.server().take_requests();
    if !requests.is_empty() {
        let count = |start: &str| requests.iter().filter(|request| request.starts_with(start)).count();
        let (lists, gets, puts) = (count("GET /fleet?"), count("GET /fleet/"), count("PUT"));
        let (command, leaves, bytes, time) = (args[0], &lines[0]["leaves"], &lines[0]["bytes"], began.elapsed());
        println!("{command}: {leaves} leaves, {bytes} bytes, {lists} LIST, {gets} GET, {puts} PUT, {time:.2?}");
    }
    (lines, requests.len())
}

#[test]
#[ignore = "needs MinIO and an optimised binary: .ci/checks/s3"]
fn a_hundred_thousand_roms_take_under_a_thousand_requests_and_one_more_under_twenty() {
    let (site, writer, follower) = (Site::new(), Machine::writer(), Machine::empty());
    let (mut sizes, folder) = (fastrand::Rng::with_seed(9), writer.0.path("tree/rom/material/docs"));
    std::fs::create_dir_all(&folder).and(std::fs::create_dir_all(writer.0.path("config/romdb"))).unwrap();
    root().save(writer.0.key_path()).unwrap();
    for number in 0..100_000 {
        std::fs::write(folder.join(format!("m{number}")), noise(number, sizes.usize(1000..=15_000))).unwrap();
    }
    measured(&writer, &site, &["import", "tree"]);
    std::fs::remove_dir_all(folder).unwrap();
    start_gated_run(&writer.archive());

    let round_trip =
        || measured(&writer, &site, &["push", site.url()]).1 + measured(&follower, &site, &["pull", site.url()]).1;
    let assert_mirrored = |roms: u64| {
        let report = measured(&follower, &site, &["verify", "--deep"]).0.remove(0);
        assert_eq!((&report["roms"], &report["runs"]), (&json!(roms), &json!(1)));
        assert_eq!(report["checkpoint"], json!(writer.reader().checkpoint().unwrap()));
    };
    assert!((100..1000).contains(&round_trip()));
    assert!(site.names("ledger").len() > 1);
    assert_mirrored(100_001);
    assert_eq!(measured(&follower, &site, &["runs"]).0[0]["status"], "suspended");
    for number in 0..2 {
        writer.save(&format!("more-{number}"), noise(u64::MAX - number, 8000));
        assert!((4..20).contains(&round_trip()));
    }
    assert!(round_trip() <= 10);

    measured(&writer, &site, &["erase", id("m500").as_str(), "--reason", "on request"]);
    assert!(round_trip() < 30);
    assert_mirrored(100_003);
    follower.0.run(&["get", id("m500").as_str(), "--trust", &verifier_key().to_string()]).exits(6);

    // No remote segment may end between the erased ROM and its erasure, however far apart they are.
    let again = format!("{}/again", site.url());
    measured(&follower, &site, &["push", &again]);
    assert_eq!(site.names("again/ledger").len(), 1);
}

#[test]
#[ignore = "needs MinIO: .ci/checks/s3"]
fn requests_do_not_grow_with_the_number_of_segments() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.push(&site);
    let (follower, archive) = (follower_of(&site), writer.archive());
    let round_trip = |name: &str| {
        archive.save_material(&id(name), name).unwrap();
        site.server().take_requests();
        writer.push(&site);
        follower.pull(&site).unwrap();
        site.server().take_requests().len()
    };
    let (early, folder) = (round_trip("early"), Site::in_folder());
    // The test needs more remote segments than one listing request returns. They are quickest to make in a folder.
    folder.restore(&site.objects());
    for number in 0..1050 {
        archive.save_material(&id(&format!("m{number}")), "m").unwrap();
        archive.push(&folder.remote()).unwrap();
    }
    site.restore(&folder.objects());
    assert_eq!(follower.pull(&site).unwrap().leaves, 2100);
    // The page that a push checks no longer includes the tip. Checking the tip as well takes three more listings.
    assert!((0..6).map(|number| round_trip(&format!("later-{number}"))).all(|requests| requests <= early + 3));
    assert!(!writer.push(&site).checked_all);
}
