//! An archive remembers its mirrors, so that an erasure can name them.

use std::sync::{Arc, OnceLock};

use romdb::{EraseOptions, TransferPhase};
use serde_json::{Value, json};

use crate::mock::Mock;
use crate::site::Site;
use crate::{Machine, follower_of, id};

const LIST: &str = "archive.romdb.mirrors";

fn listed(machine: &Machine) -> Vec<Value> {
    let list = machine.0.read(LIST);
    let entries = serde_json::Deserializer::from_slice(&list).into_iter::<Value>().map(Result::unwrap);
    entries.map(|entry| json!([entry["url"], entry["endpoint"], entry["leaves"]])).collect()
}

#[test]
fn a_mirror_is_noted_before_anything_is_uploaded() {
    let (site, writer, seen) = (Site::in_folder(), Machine::writer(), Arc::new(OnceLock::new()));
    writer.save("a", "a");
    let (list, first_seen) = (writer.0.path(LIST), seen.clone());
    let watching = site.remote().progress(move |phase, _, _| {
        first_seen.get_or_init(|| (phase, std::fs::read(&list).unwrap()));
    });
    assert!(writer.reader().push(&watching).unwrap().remembered);
    assert_eq!(seen.get(), Some(&(TransferPhase::Uploading, writer.0.read(LIST))));
    assert_eq!(listed(&writer), [json!([site.url(), null, 4])]);
}

#[test]
fn each_mirror_is_listed_once_with_its_server_and_no_credentials() {
    let (mock, writer) = (Mock::start(), Machine::writer());
    let (server, folder) = (Site::on(&mock), Site::in_folder());
    for site in [&server, &folder, &server] {
        writer.save(&format!("m{}", writer.size()), "m");
        writer.push(site);
    }
    let on_server = json!([server.url(), format!("http://127.0.0.1:{}", mock.port), 8]);
    assert_eq!(listed(&writer), [on_server.clone(), json!([folder.url(), null, 6])]);
    assert_eq!(listed(&follower_of(&server)), [on_server]);
    assert!(!writer.holds(crate::server::USER.as_bytes()));
}

#[test]
fn pushes_to_different_mirrors_at_once_are_all_noted() {
    let (writer, sites) = (Machine::writer(), [(); 8].map(|()| Site::in_folder()));
    std::thread::scope(|scope| {
        for site in &sites {
            scope.spawn(|| writer.push(site));
        }
    });
    assert_eq!(listed(&writer).len(), sites.len());
}

#[test]
fn a_push_that_cannot_write_the_list_works_and_says_so() {
    let (site, writer) = (Site::new(), Machine::writer());
    // A folder in the list's place makes the write fail even for root, which a read-only folder would not.
    std::fs::create_dir(writer.0.path(LIST)).unwrap();
    let done = writer.run(&site, &["push"]).exits(0);
    assert!(done.stderr.contains(LIST), "{}", done.stderr);
    assert_eq!((&done.json()["remembered"], &done.json()["checked_all"]), (&json!(false), &json!(true)));
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn an_erasure_names_the_mirrors_that_hold_the_bytes() {
    let (early, site, writer, heir) = (Site::in_folder(), Site::in_folder(), Machine::writer(), Machine::empty());
    writer.push(&early);
    writer.save("secret", "secret");
    writer.push(&site);
    heir.run(&site, &["pull", "--take-over"]).exits(0);
    for machine in [&writer, &heir] {
        let report = machine.archive().erase([id("secret")], &EraseOptions::new("on request")).unwrap();
        assert_eq!(report.mirrors, [site.url()]);
    }
}
