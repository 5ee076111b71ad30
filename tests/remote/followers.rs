//! A follower takes no writes and makes no calls until it takes over.

use std::sync::{Arc, Mutex};

use romdb::{Archive, Call, Host, Run, Status};

use crate::site::Site;
use crate::{GATED_PLAN, Machine, follower_of, id, root, trusting, verifier_key};

/// A host, and the capabilities that it has called.
fn host(archive: &Archive) -> (Host, Arc<Mutex<Vec<String>>>) {
    let calls = Arc::<Mutex<Vec<String>>>::default();
    let host = ["Before", "After"].into_iter().fold(Host::new(archive), |host, name| {
        let calls = calls.clone();
        host.capability(name, move |call: &Call| {
            calls.lock().unwrap().push(name.into());
            Ok(call.input().with("answer", "a private answer"))
        })
    });
    (host, calls)
}

pub fn start_gated_run(archive: &Archive) -> Run {
    let (host, _) = host(archive);
    let plan = host.save_plan(&"dsl://agent/gated".parse().unwrap(), GATED_PLAN).unwrap();
    host.run(plan.id()).start().unwrap()
}

pub fn approve(archive: &Archive, run: &Run) -> romdb::Result<()> {
    let Status::Suspended(gate) = run.status() else { panic!("{run:?}") };
    archive.approve(gate, "fine").map(drop)
}

pub fn finish(archive: &Archive, run: &Run) {
    approve(archive, run).and_then(|()| host(archive).0.resume(run.id())).unwrap();
}

#[test]
fn a_follower_makes_no_call_until_it_takes_over_and_then_repeats_none() {
    let (site, writer) = (Site::new(), Machine::writer());
    let run = start_gated_run(&writer.archive());
    writer.push(&site);
    let follower = follower_of(&site);
    assert_eq!(approve(&follower.archive(), &run).unwrap_err().code(), "FOLLOWER");
    approve(&writer.archive(), &run).unwrap();
    writer.push(&site);
    follower.pull(&site).unwrap();

    let archive = follower.archive();
    let (host, calls) = host(&archive);
    assert_eq!(host.resume(run.id()).unwrap_err().code(), "FOLLOWER");
    assert_eq!(host.run("dsl://agent/gated".parse::<romdb::RomId>().unwrap()).start().unwrap_err().code(), "FOLLOWER");
    assert_eq!(archive.save_material(&id("own"), "own").unwrap_err().code(), "FOLLOWER");
    assert_eq!(archive.revoke_key("any").unwrap_err().code(), "FOLLOWER");
    assert!(calls.lock().unwrap().is_empty());

    assert_eq!(follower.run(&site, &["pull", "--take-over"]).exits(0).json()["follower"], false);
    // The old writer may have made the call after its last push.
    let call = host.resume(run.id()).unwrap().call_in_doubt().unwrap().id.clone();
    assert!(calls.lock().unwrap().is_empty());
    assert_eq!(host.settle(run.id(), &call, romdb::Settlement::Retry).unwrap().status().as_str(), "succeeded");
    assert_eq!(*calls.lock().unwrap(), ["After"]);
    follower.push(&site);
    assert!(!follower.pull(&site).unwrap().follower);

    // The old writer comes back: it is warned, and a pull makes it the follower.
    assert!(writer.run(&site, &["push"]).exits(0).stderr.contains("another copy is being written"));
    assert!(writer.pull(&site).unwrap().follower);
    writer.assert_mirrors(&follower);
    assert!(writer.reader().is_follower().unwrap());
}

#[test]
fn a_take_over_that_is_refused_leaves_a_follower() {
    let (site, writer, fresh) = (Site::new(), Machine::writer(), Machine::empty());
    writer.push(&site);
    let follower = follower_of(&site);
    writer.save("a", "a");
    writer.push(&site);
    trusting().take_over(fresh.0.db(), &site.remote()).unwrap();
    fresh.save("b", "b");
    site.set(&site.names("content")[0], None);
    follower.run(&site, &["pull", "--take-over"]).exits(4);
    assert!(follower.reader().is_follower().unwrap());
}

#[test]
fn a_host_with_its_own_archive_imports_from_a_follower() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.save("policy", "Refunds need an approval.");
    writer.push(&site);
    let host = follower_of(&site).0;
    let (trust, policy) = (verifier_key().to_string(), id("policy"));
    root().save(host.path("root.pem")).unwrap();
    let refused = host.error(&["put", id("own").as_str(), host.write("own", "own"), "--key", "root.pem"], 5);
    assert_eq!(refused["code"], "FOLLOWER");
    host.ok(&["--db", "own.romdb", "import", "archive.romdb", "--source-trust", &trust]);
    assert_eq!(host.ok(&["--db", "own.romdb", "get", policy.as_str()]), "Refunds need an approval.");
}

#[test]
fn a_damaged_archive_is_repaired_from_its_mirror_and_stays_what_it_was() {
    let (site, writer) = (Site::new(), Machine::writer());
    for name in ["first", "second", "third"] {
        writer.save(name, format!("the {name} text"));
    }
    writer.push(&site);
    for (machine, is_follower) in [(follower_of(&site), true), (writer, false)] {
        let (ledger, mut bytes) = (machine.reader().checkpoint().unwrap(), machine.0.read("archive.romdb"));
        for text in ["the first text", id("second").as_str()] {
            let at = memchr::memmem::find(&bytes, text.as_bytes()).unwrap();
            bytes[at] ^= 1;
        }
        machine.0.write("archive.romdb", bytes);
        let report = machine.run(&site, &["repair", "--from"]).exits(0).json();
        assert_eq!(report["restored"], serde_json::json!([id("first"), id("second")]));
        let reader = machine.reader();
        assert_eq!((reader.checkpoint().unwrap(), reader.is_follower().unwrap()), (ledger, is_follower));
        assert!(reader.verify().unwrap().is_ok() && !machine.0.path("archive.romdb.pull").exists());
    }
}

#[test]
fn a_file_that_is_cut_short_is_still_a_follower_or_a_writer_after_its_repair() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.save("first", "the first text");
    writer.push(&site);
    let promoted = follower_of(&site);
    promoted.run(&site, &["pull", "--take-over"]).exits(0);
    for (machine, is_follower) in [(follower_of(&site), true), (promoted, false), (writer, false)] {
        machine.0.write("archive.romdb", &machine.0.read("archive.romdb")[..8300]);
        machine.run(&site, &["repair", "--from"]).exits(0);
        assert_eq!(machine.reader().is_follower().unwrap(), is_follower);
    }
}

#[test]
fn a_plain_copy_that_takes_over_with_nothing_to_pull_knows_that_it_is_a_copy() {
    let (site, writer) = (Site::new(), Machine::writer());
    let run = start_gated_run(&writer.archive());
    approve(&writer.archive(), &run).unwrap();
    writer.push(&site);
    let copy = writer.duplicate();
    assert_eq!(copy.run(&site, &["pull", "--take-over"]).exits(0).json()["leaves"], 0);
    assert!(host(&copy.archive()).0.resume(run.id()).unwrap().call_in_doubt().is_some());
}
