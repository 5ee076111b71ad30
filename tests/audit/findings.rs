//! Each finding says which part of the archive is at fault, and at which leaf.

use romdb::{FindingKind, VerifyOptions};
use serde_json::json;

use crate::forger::{Forgery, Tables};
use crate::site::*;

/// The kind and ledger index of each fault that a deep verification finds.
fn faults(site: &Site) -> Vec<(FindingKind, Option<u64>)> {
    let report = site.reader().verify_with(&VerifyOptions::new().deep(true)).unwrap();
    report.faults().iter().map(|fault| (fault.kind, fault.ledger_index)).collect()
}

fn index_of(site: &Site, rom: &str) -> u64 {
    site.reader().info(id(rom)).unwrap().index()
}

#[test]
fn altered_bytes_are_a_fault_of_content_at_their_leaf() {
    let site = Site::new();
    let index = index_of(&site, CHAT);
    Tables::edit(&site.db(), |tables| tables.overwrite("ends in 4242", "ends in 0000"));
    let found = faults(&site);
    assert!(!found.is_empty() && found.iter().all(|fault| *fault == (FindingKind::Content, Some(index))), "{found:?}");

    let fault = site.run_json(&["verify"]).exits(4).json()["faults"][0].take();
    assert_eq!((&fault["kind"], &fault["ledger_index"]), (&json!(FindingKind::Content.as_str()), &json!(index)));
}

#[test]
fn altered_records_are_a_fault_of_content_and_not_of_the_run() {
    let site = Site::new();
    let index = Forgery::read(&site.db()).position(json!({"run": "done", "seq": 0})) as u64;
    Tables::edit(&site.db(), |tables| tables.overwrite(r#""salt""#, r#""Salt""#));
    let found = faults(&site);
    assert!(!found.is_empty() && found.iter().all(|fault| *fault == (FindingKind::Content, Some(index))), "{found:?}");
}

#[test]
fn a_lost_row_is_a_fault_of_the_part_that_lost_it() {
    let lose = |table: &str, key: &dyn Fn(u64) -> Vec<u8>| {
        let site = Site::new();
        let index = index_of(&site, CHAT);
        Tables::edit(&site.db(), |tables| drop(tables.table(table).remove(&key(index)).unwrap()));
        (faults(&site)[0], index)
    };
    let (fault, index) = lose("paths", &|_| id(CHAT).path().into_bytes());
    assert_eq!(fault, (FindingKind::Index, Some(index)));
    let (fault, index) = lose("ledger", &|index| index.to_be_bytes().into());
    assert_eq!(fault, (FindingKind::Leaf, Some(index)));
    let (fault, index) = lose("signatures", &|index| (index + 2).to_be_bytes().into());
    assert_eq!(fault, (FindingKind::Signature, Some(index)));

    let site = Site::new();
    site.restore(&[&[0; 4096], &site.bytes()[4096..]].concat());
    assert_eq!(faults(&site), [(FindingKind::File, None)]);
}

#[test]
fn an_altered_hash_is_a_fault_of_the_tree() {
    let site = Site::new();
    let index = index_of(&site, CHAT);
    // A tile holds 16 hashes, and the lowest tiles come first.
    let (tile, place) = (index as usize / 16, index as usize % 16);
    Tables::edit(&site.db(), |tables| tables.table("tree").values_mut().nth(tile).unwrap()[place * 32] ^= 1);
    assert!(faults(&site).contains(&(FindingKind::Tree, Some(index))));
}

#[test]
fn a_well_signed_leaf_can_still_be_at_fault() {
    let commit = |who: Who, rom: &str| {
        let site = Site::new();
        let index = site.reader().checkpoint().unwrap().size();
        let leaf = json!({"kind": "rom", "id": rom});
        Forgery::edit(&site.db(), |forgery| forgery.commit(&who.key(), leaf, Some(b"not a plan")));
        (faults(&site), index)
    };
    let (found, index) = commit(Who::Approver, "material://t/new");
    assert_eq!(found, [(FindingKind::Role, Some(index))]);
    let (found, index) = commit(Who::Writer, "dsl://t/new");
    assert_eq!(found, [(FindingKind::InvalidRom, Some(index))]);
}

#[test]
fn a_stolen_keys_work_is_revoked_from_its_first_leaf() {
    let site = Site::new();
    let index = index_of(&site, CHAT);
    site.open(Who::Root).revoke_key_since("build-bot", index).unwrap();
    let report = site.reader().verify().unwrap();
    let found: Vec<_> = report.distrusted().iter().map(|finding| (finding.kind, finding.ledger_index)).collect();
    assert_eq!(found, [(FindingKind::Revoked, Some(index))]);
}

#[test]
fn an_older_copy_is_a_fault_against_the_kept_checkpoint() {
    let site = Site::new();
    let older = site.bytes();
    site.open(Who::Root).save_material(&id("material://t/new"), "new").unwrap();
    let kept = site.reader().checkpoint().unwrap();
    site.restore(&older);
    let report = site.reader().verify_with(&VerifyOptions::new().since(kept)).unwrap();
    let [fault] = report.faults() else { panic!("{report:?}") };
    assert_eq!((fault.kind, fault.ledger_index), (FindingKind::Checkpoint, None));
}
