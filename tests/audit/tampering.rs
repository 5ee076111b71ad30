//! Someone edits the log or the index, and recomputes every checksum and hash that needs no key.

use romdb::{Answer, EraseOptions, ErrorKind, Gate, Key, OpenOptions, Reader, Status, VerifyReport};
use serde_json::{Value, json};

use crate::forger::{Forgery, Tables};
use crate::layout::File;
use crate::site::*;

/// The report on a tampered archive, which must go on failing whatever its honest users do next.
#[track_caller]
pub fn caught(site: &Site) -> VerifyReport {
    let report = site.reader().verify().unwrap();
    assert!(!report.is_ok(), "the tampering was missed");
    let tampered = site.bytes();
    write_honestly(site);
    assert!(!site.reader().verify().unwrap().is_ok(), "an honest write covered it up: {:?}", report.faults());
    site.restore(&tampered);
    report
}

/// Tries every kind of write, with the old content too, since that is what could fill a hole. Any may be refused.
fn write_honestly(site: &Site) {
    let root = site.open(Who::Root);
    let _ = host(&root).save_plan(&id(PLAN), PLAN_JSON);
    for (name, text) in [(POLICY, POLICY_TEXT), (NOTES, NOTES_TEXT), ("material://t/new", "new")] {
        let _ = root.save_material(&id(name), text);
    }
    let _ = root.approve(&gate(), "fine");
    let _ = root.revoke_key("retired");
    assert_eq!(kind(root.compact()), ErrorKind::Corrupt, "compacting would rebuild the indexes");
    let _ = root.erase([id("material://t/new")], &EraseOptions::new("tidy up"));
    assert!(root.backup(site.path("backup.romdb")).is_err() && !site.path("backup.romdb").exists());
}

fn gate() -> Gate {
    "waiting:1".parse().unwrap()
}

/// Checks an edit of one leaf's content twice: under the old signatures, and signed anew by a stranger's key.
fn forge(leaf: Value, old: &str, new: &str, check: impl Fn(&Site, &VerifyReport)) {
    for signer in [None, Some(Who::Stranger.key())] {
        let site = Site::new();
        Forgery::edit(&site.db(), |forgery| {
            let index = forgery.position(leaf.clone());
            forgery.0[index].replace(old, new);
            signer.inspect(|key| forgery.sign_from(index, key));
        });
        check(&site, &caught(&site));
    }
}

pub fn says(report: &VerifyReport, words: &str) -> bool {
    report.faults().iter().any(|fault| fault.message.contains(words))
}

/// Without this, the other tests might only be catching a clumsy forger.
#[test]
fn the_forger_rebuilds_every_frame_and_row_exactly_and_can_commit_with_a_trusted_key() {
    let site = Site::new();
    {
        let root = site.open(Who::Root);
        let mut batch = root.batch();
        for number in 0..300 {
            batch.add_material(&id(&format!("material://t/{number}")), vec![number as u8; 250]).unwrap();
        }
        batch.add_material(&id("material://t/large"), vec![7; 100_000]).unwrap();
        batch.add_history(history("history://t/old-0123456789ab", "old")).unwrap();
        batch.commit().unwrap();
        root.dump(&run_id("done")).unwrap();
        root.erase([run_id("done")], &EraseOptions::new("request 2")).unwrap();
        root.erase([id("history://t/old-0123456789ab")], &EraseOptions::new("request 3").all_versions(true)).unwrap();
    }
    let leaves =
        |path| Vec::from_iter(Forgery::read(path).0.into_iter().map(|item| (item.leaf, item.content, item.signature)));
    let (db, in_place) = (site.db(), site.path("in-place.romdb"));
    std::fs::copy(&db, &in_place).unwrap();
    site.open(Who::Root).compact().unwrap();
    assert!(leaves(&in_place) == leaves(&db));
    let (tables, file) = (Tables::read(&db), File::parse(site.bytes()));
    assert!(tables.rows == file.index());
    for part in [0..512, 2688..4096, 8192..tables.log.bytes.len()] {
        assert!(tables.log.bytes[part.clone()] == file.bytes[part]);
    }

    let leaf = json!({"kind": "rom", "id": "material://t/outside"});
    Forgery::edit(&site.db(), |forgery| forgery.commit(&Who::Writer.key(), leaf, Some(b"by another program")));
    assert_eq!(site.verified().roms(), 309);
    assert_eq!(site.reader().load(id("material://t/outside")).unwrap().bytes(), b"by another program");
}

#[test]
fn altered_content_is_caught_and_never_loaded() {
    forge(json!({"id": POLICY}), "need an approval", "need no approval", |site, report| {
        assert!(affected(report.faults()).contains(&POLICY));
        assert_eq!(site.run(&["get", POLICY]).exits(4).stdout, b"");
        assert_eq!(site.run_json(&["verify"]).exits(4).json()["ok"], false);
    });
}

#[test]
fn a_historys_altered_tags_are_caught_although_its_own_hash_still_holds() {
    let honest = history(CHAT, CHAT_TEXT);
    let retagged = romdb::History::from_markdown(&id(CHAT), honest.markdown().replace("secret", "public")).unwrap();
    assert_eq!(retagged.rom_hash(), honest.rom_hash());
    forge(json!({"id": CHAT}), "secret", "public", |site, report| {
        assert!(affected(report.faults()).contains(&CHAT));
        assert!(site.reader().load_history(id(CHAT)).is_err());
    });
}

#[test]
fn a_capabilitys_altered_output_is_caught_and_the_run_does_not_go_on() {
    forge(json!({"run": "waiting"}), OBSERVED, "balance 999", |site, report| {
        assert!(affected(report.faults()).contains(&"waiting"));
        assert!(site.reader().gate(&gate()).is_err());
        assert!(site.open(Who::Approver).approve(&gate(), "fine").is_err());
    });
}

#[test]
fn a_path_pointed_at_another_rom_is_caught_and_never_yields_its_bytes() {
    let site = Site::new();
    Tables::edit(&site.db(), |tables| {
        let other = tables.table("paths")[id(NOTES).path().as_bytes()].clone();
        tables.table("paths").insert(id(POLICY).path().into_bytes(), other);
    });
    assert_eq!(affected(caught(&site).faults()), [POLICY]);
    assert_eq!(kind(site.reader().read(id(POLICY))), ErrorKind::Corrupt);
    assert_eq!(kind(site.reader().load(id(POLICY))), ErrorKind::Corrupt);
}

#[test]
fn a_path_that_names_its_own_leaf_but_another_record_is_caught_and_never_yields_other_bytes() {
    let site = Site::new();
    Tables::edit(&site.db(), |tables| {
        let other = tables.table("paths")[id(NOTES).path().as_bytes()].clone();
        tables.table("paths").get_mut(id(POLICY).path().as_bytes()).unwrap()[8..].copy_from_slice(&other[8..]);
    });
    assert_eq!(affected(caught(&site).faults()), [POLICY]);
    assert_eq!(kind(site.reader().read(id(POLICY))), ErrorKind::Corrupt);
}

#[test]
fn a_value_of_the_wrong_length_is_caught_in_every_index() {
    for table in ["links", "marks", "objects", "paths", "replay"] {
        let site = Site::new();
        Tables::edit(&site.db(), |tables| {
            let (key, value) = tables.table(table).iter_mut().next().unwrap();
            value.extend(key.last_chunk::<8>().unwrap());
        });
        assert!(!site.reader().verify().unwrap().is_ok(), "{table}");
    }
}

#[test]
fn two_leaves_with_their_names_swapped_are_caught() {
    let site = Site::new();
    Forgery::edit(&site.db(), |forgery| {
        let [policy, notes] = [POLICY, NOTES].map(|name| forgery.position(json!({"id": name})));
        (forgery.0[policy].leaf["id"], forgery.0[notes].leaf["id"]) = (NOTES.into(), POLICY.into());
    });
    assert!(says(&caught(&site), "signature that does not match"));
    assert_eq!(kind(site.reader().load(id(POLICY))), ErrorKind::Corrupt);
}

/// Appends an approval of the open gate, in a commit that `committer` really signs.
fn with_approval(committer: Who, decision: impl FnOnce(&Site) -> Value) -> Site {
    let site = Site::new();
    let decision = decision(&site);
    let records = format!("{}\n{}\n", json!({"format": 1, "salt": "0".repeat(32)}), json!({"decision": decision}));
    Forgery::edit(&site.db(), |forgery| {
        let seq = forgery.find(json!({"run": "waiting"})).leaf["seq"].as_u64().unwrap() + 1;
        let leaf =
            json!({"kind": "run", "run": "waiting", "seq": seq, "status": "approved", "decider": decision["key"]});
        forgery.commit(&committer.key(), leaf, Some(records.as_bytes()));
    });
    site
}

fn signed_by(who: Who, site: &Site) -> Value {
    json!(site.reader().gate(&gate()).unwrap().sign(Answer::approve("fine"), &who.key()).unwrap())
}

#[test]
fn a_forged_approval_is_caught_and_opens_no_gate() {
    let resume = |site: &Site| host(&site.open(Who::Writer)).resume(gate().run());
    let genuine = with_approval(Who::Writer, |site| signed_by(Who::Approver, site));
    assert_eq!(*resume(&genuine).unwrap().status(), Status::Succeeded);
    assert!(genuine.verified().is_ok());

    let in_the_approvers_name = |site: &Site| {
        let mut decision = signed_by(Who::Writer, site);
        decision["key"] = json!(Who::Approver.key().public_key());
        decision
    };
    let from_a_rejection = |site: &Site| {
        let request = site.reader().gate(&gate()).unwrap();
        let mut decision = json!(request.sign(Answer::reject("no"), &Who::Approver.key()).unwrap());
        decision["verdict"] = "approved".into();
        decision
    };
    let of_another_run = |site: &Site| {
        let records = Forgery::read(&site.db()).find(json!({"status": "approved"})).content.take().unwrap();
        let last = String::from_utf8(records).unwrap().lines().last().unwrap().to_owned();
        serde_json::from_str::<Value>(&last).unwrap()["decision"].take()
    };
    let forgeries = [
        (with_approval(Who::Stranger, |site| signed_by(Who::Stranger, site)), "does not trust the key"),
        (with_approval(Who::Writer, |site| signed_by(Who::Stranger, site)), "does not trust the key"),
        (with_approval(Who::Writer, |site| signed_by(Who::Writer, site)), "lacks the role `approve`"),
        (with_approval(Who::Writer, in_the_approvers_name), "does not match it"),
        (with_approval(Who::Writer, from_a_rejection), "does not match it"),
        (with_approval(Who::Writer, of_another_run), "a decision on another run"),
    ];
    for (site, why) in forgeries {
        let report = caught(&site);
        assert!(says(&report, why) && affected(report.faults()) == ["waiting"], "{why}: {:?}", report.faults());
        assert!(matches!(kind(resume(&site)), ErrorKind::Untrusted | ErrorKind::Corrupt), "{why}");
    }
}

/// Deletes each row of `table` in turn.
/// The key of the run `waiting` in the table `stages`.
const WAITING_ROW: &[u8] = b"unfinished\0waiting";

#[test]
fn a_wrong_row_of_an_unfinished_run_is_caught_until_the_run_goes_on() {
    for value in [None, Some(vec![]), Some(1_u64.to_be_bytes().to_vec())] {
        let site = Site::new();
        Tables::edit(&site.db(), |tables| {
            assert!(tables.table("stages").remove(WAITING_ROW).is_some());
            tables.table("stages").extend(value.map(|value| (WAITING_ROW.to_vec(), value)));
        });
        assert!(says(&site.reader().verify().unwrap(), "the index `stages` lacks a row for run waiting"));
        assert_eq!(kind(site.open(Who::Root).compact()), ErrorKind::Corrupt);
        site.open(Who::Root).approve(&gate(), "fine").unwrap();
        assert!(site.reader().verify().unwrap().is_ok());
    }
}

fn each_deleted_row_is_caught(table: &str) {
    let site = Site::new();
    let mut whole = Tables::read(&site.db());
    let keys: Vec<_> = whole.table(table).keys().cloned().collect();
    assert!(!keys.is_empty());
    // An honest write makes the row of an unfinished run anew, so that row has a test of its own.
    for key in keys.into_iter().filter(|key| key != WAITING_ROW) {
        println!("without {key:?}");
        let mut tables = whole.clone();
        tables.table(table).remove(&key);
        tables.write(&site.db());
        drop(caught(&site));
    }
}

macro_rules! deleted_rows {
    ($($table:ident),*) => {
        mod a_deleted_row_is_caught_in {
            $(#[test]
            fn $table() {
                super::each_deleted_row_is_caught(stringify!($table));
            })*

            #[test]
            fn every_table_that_has_rows() {
                let rows = super::File::parse(super::Site::new().bytes()).index().into_keys();
                // `forged_events.rs` has the rows of streams.
                let rows = rows.filter(|name| !["events", "notes", "uploads"].contains(&name.as_str()));
                assert!(rows.eq([$(stringify!($table)),*]));
            }
        }
    };
}

deleted_rows!(ledger, links, marks, objects, paths, replay, signatures, stages, tree);

#[test]
fn a_row_that_no_leaf_made_is_caught_in_each_index() {
    let site = Site::new();
    let whole = Tables::read(&site.db());
    for table in ["links", "marks", "objects", "paths", "replay", "stages"] {
        let mut tables = whole.clone();
        let (mut key, value) =
            tables.table(table).first_key_value().map(|(key, value)| (key.clone(), value.clone())).unwrap();
        *key.last_mut().unwrap() ^= 0x10;
        key.extend((table == "stages").then_some(b'x'));
        assert_eq!(tables.table(table).insert(key, value), None);
        tables.write(&site.db());
        assert!(says(&caught(&site), &format!("the index `{table}` has a row that no leaf made")));
    }
}

#[test]
fn an_altered_tile_is_caught_at_every_level_of_the_tree() {
    let site = Site::new();
    let mut batch = site.open(Who::Writer).batch();
    (0..300).for_each(|number| batch.add_material(&id(&format!("material://t/{number}")), "page").unwrap());
    batch.commit().unwrap();
    let mut whole = Tables::read(&site.db());
    let keys: Vec<_> = whole.table("tree").keys().cloned().collect();
    assert_eq!(keys.last().unwrap()[0], 2);
    for key in keys {
        let mut tables = whole.clone();
        *tables.table("tree").get_mut(&key).unwrap().last_mut().unwrap() ^= 1;
        tables.write(&site.db());
        assert!(!site.reader().verify().unwrap().is_ok(), "{key:?}");
    }
}

#[test]
fn a_removed_signature_is_caught_and_blames_only_its_own_commit() {
    let site = Site::new();
    Forgery::edit(&site.db(), |forgery| {
        let commit = forgery.position(json!({"id": POLICY})) + 1;
        forgery.0[commit].signature.take().unwrap();
    });
    assert_eq!(affected(caught(&site).faults()), [POLICY]);
    assert_eq!(kind(site.reader().load(id(POLICY))), ErrorKind::Corrupt);
    assert!(site.reader().load(id(CHAT)).is_ok());
}

#[test]
fn no_writer_signs_on_top_of_leaves_that_lack_a_signature() {
    let site = Site::new();
    Forgery::edit(&site.db(), |forgery| {
        forgery.commit(&Who::Stranger.key(), json!({"kind": "rom", "id": "material://t/planted"}), Some(b"planted"));
        forgery.0.pop();
    });
    assert_eq!(affected(caught(&site).faults()), ["material://t/planted"]);
    assert_eq!(kind(site.open(Who::Root).save_material(&id("material://t/new"), "new")), ErrorKind::Corrupt);
}

#[test]
fn a_revocation_hidden_from_the_index_is_caught_and_still_binds() {
    let site = Site::new();
    Tables::edit(&site.db(), Tables::hide_newest_keys);
    assert!(says(&caught(&site), "the index `marks` lacks a row"));
    assert_eq!(kind(site.open(Who::Retired).save_material(&id("material://t/new"), "new")), ErrorKind::Untrusted);
}

#[test]
fn a_revocation_cut_out_of_its_leaf_is_caught_even_if_the_revoked_key_signs() {
    for signer in [None, Some(Who::Retired.key())] {
        let site = Site::new();
        Forgery::edit(&site.db(), |forgery| {
            let index = forgery.position(json!({"kind": "keys"}));
            forgery.0[index].leaf["keys"][2].as_object_mut().unwrap().remove("revoked").unwrap();
            signer.inspect(|key| forgery.sign_from(index, key));
        });
        drop(caught(&site));
        assert!(site.open(Who::Retired).save_material(&id("material://t/new"), "new").is_err());
    }
}

#[test]
fn a_revoked_key_that_commits_under_the_older_list_of_keys_is_caught() {
    let site = Site::new();
    Forgery::edit(&site.db(), |forgery| {
        let older = forgery.find(json!({"kind": "keys"})).leaf["keys"][2]["added"].clone();
        forgery.commit(&Who::Retired.key(), json!({"kind": "rom", "id": "material://t/late"}), Some(b"late"));
        forgery.find(json!({"kind": "commit"})).leaf["keys_at"] = older;
        forgery.sign_from(forgery.0.len() - 1, &Who::Retired.key());
    });
    assert_eq!(kind(site.reader().load(id("material://t/late"))), ErrorKind::Untrusted);
    Tables::edit(&site.db(), Tables::hide_newest_keys);
    assert!(says(&caught(&site), "the index `marks` lacks a row"));
}

#[test]
fn a_file_swapped_for_one_under_another_root_is_refused() {
    let (site, stranger) = (Site::new(), Who::Stranger.key());
    Forgery::edit(&site.db(), |forgery| {
        forgery.0.truncate(forgery.position(json!({"id": POLICY})) + 2);
        forgery.find(json!({"id": POLICY})).replace("an approval", "no approval");
        forgery.0[0].leaf["root"] = json!(stranger.public_key());
        forgery.sign_from(0, &stranger);
    });
    assert_eq!(kind(Reader::open(site.db(), trust())), ErrorKind::Untrusted);
    assert_eq!(kind(romdb::Archive::open(site.db(), Who::Root.key())), ErrorKind::Untrusted);
    assert_eq!(kind(OpenOptions::new().open_reader(site.db()).unwrap().verify()), ErrorKind::Untrusted);
    assert_eq!(site.error(&["verify"], 4)["kind"], "untrusted");
    assert_eq!(site.error(&["verify", "--unpinned", "--trust", &trust().to_string()], 4)["kind"], "untrusted");

    // The forgery agrees with itself, which is why a verification needs a key from outside.
    let report = site.json(&["verify", "--unpinned"]);
    assert_eq!((&report["ok"], &report["pinned"]), (&json!(true), &json!(false)));
}

#[test]
fn a_plan_slipped_in_by_an_approver_does_not_run_even_after_honest_commits() {
    let (site, slipped) = (Site::new(), "dsl://t/slipped");
    let plan = br#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Refund"}]}"#;
    let leaf = json!({"kind": "rom", "id": slipped});
    Forgery::edit(&site.db(), |forgery| forgery.commit(&Who::Approver.key(), leaf, Some(plan)));
    for who in [Who::Writer, Who::Root] {
        let archive = site.open(who);
        assert!(archive.save_material(&id(&format!("material://t/{who:?}")), "honest").unwrap().created());
        assert_eq!(kind(host(&archive).run(id(slipped)).start()), ErrorKind::Untrusted);
        assert_eq!(kind(host(&archive).run(romdb::Digest::of(plan)).start()), ErrorKind::Untrusted);
        assert_eq!(kind(archive.prove(id(slipped))), ErrorKind::Untrusted);
    }
    assert_eq!(affected(caught(&site).faults()), [slipped]);
}

#[test]
fn a_write_key_cannot_do_what_is_the_roots() {
    let outcome = |edit: &dyn Fn(&mut Forgery, &Key)| {
        let site = Site::new();
        Forgery::edit(&site.db(), |forgery| edit(forgery, &Who::Writer.key()));
        let report = caught(&site);
        assert!(
            says(&report, "lacks the role `erase`")
                || says(&report, "only the root key")
                || site.reader().keys().is_err()
        );
        site.reader().load(id(POLICY)).unwrap_err().kind()
    };
    let erase = |forgery: &mut Forgery, key: &Key| {
        let policy = forgery.find(json!({"id": POLICY}));
        policy.content = None;
        let leaf = json!({"kind": "erase", "digest": policy.leaf["digest"], "reason": "inconvenient"});
        forgery.commit(key, leaf, None);
    };
    let promote = |forgery: &mut Forgery, key: &Key| {
        let mut leaf = forgery.find(json!({"kind": "keys"})).leaf.clone();
        leaf["keys"][0]["roles"] = json!(["write", "approve"]);
        forgery.commit(key, leaf, None);
    };
    assert_eq!([outcome(&erase), outcome(&promote)], [ErrorKind::Untrusted; 2]);
}

#[test]
fn a_write_key_cannot_take_over_a_trusted_name() {
    for (text, endorses) in [("Refunds are free.", false), ("Refunds are free.", true), (NOTES_TEXT, true)] {
        let site = Site::new();
        Forgery::edit(&site.db(), |forgery| {
            let mut leaf = json!({"kind": "rom", "id": NOTES});
            if endorses {
                leaf["endorses"] = forgery.position(json!({"id": NOTES})).into();
            }
            forgery.commit(&Who::Writer.key(), leaf, Some(text.as_bytes()));
        });
        assert_eq!(affected(caught(&site).faults()), [NOTES]);
    }
}

#[test]
fn content_removed_without_an_erasure_is_caught() {
    let site = Site::new();
    Forgery::edit(&site.db(), |forgery| forgery.find(json!({"id": CHAT})).content = None);
    assert_eq!(affected(caught(&site).faults()), [CHAT]);
    assert_eq!(kind(site.reader().load(id(CHAT))), ErrorKind::Corrupt);
}

#[test]
fn an_unknown_kind_of_leaf_is_a_later_version_only_under_a_trusted_signature() {
    let with_unknown_leaf = |who: Who| {
        let site = Site::new();
        Forgery::edit(&site.db(), |forgery| forgery.commit(&who.key(), json!({"kind": "later"}), None));
        site
    };
    assert_eq!(kind(with_unknown_leaf(Who::Writer).reader().verify()), ErrorKind::UnsupportedVersion);
    drop(caught(&with_unknown_leaf(Who::Stranger)));
}

#[test]
fn only_a_deep_verification_finds_a_writers_records_that_the_plan_does_not_bear_out() {
    let site = Site::new();
    Forgery::edit(&site.db(), |forgery| {
        let index = forgery.position(json!({"run": "waiting"}));
        forgery.0[index].replace("\"reason\":\"check\"", "\"reason\":\"other\"");
        forgery.sign_from(index, &Who::Writer.key());
        forgery.commit(&Who::Writer.key(), json!({"kind": "rom", "id": "dsl://t/broken"}), Some(b"{}"));
    });
    site.ok(&["verify"]);
    let report = site.reader().verify_with(&romdb::VerifyOptions::new().deep(true)).unwrap();
    assert_eq!(affected(report.faults()), ["dsl://t/broken", "waiting"]);
}

#[test]
fn a_follower_flag_that_no_frame_set_is_caught() {
    let site = Site::new();
    Tables::edit(&site.db(), |tables| drop(tables.table("notes").insert(b"follower".into(), vec![1])));
    assert!(says(&site.reader().verify().unwrap(), "the log does not give it"));
}

#[test]
fn the_next_writer_finishes_an_erasure_only_if_its_signer_may_erase() {
    for (who, is_wiped) in [(Who::Root, true), (Who::Writer, false)] {
        let site = Site::new();
        let mut forgery = Forgery::read(&site.db());
        let digest = forgery.find(json!({"id": CHAT})).leaf["digest"].clone();
        forgery.commit(&who.key(), json!({"kind": "erase", "digest": digest, "reason": "asked"}), None);
        site.restore(&forgery.tables().log.bytes);
        let report = site.reader().verify().unwrap();
        assert!(report.is_ok() == is_wiped && report.unfinished_erasures().contains(&CHAT.to_owned()));

        site.open(Who::Writer).save_material(&id("material://t/new"), "new").unwrap();
        assert_eq!(memchr::memmem::find(&site.bytes(), CHAT_TEXT.as_bytes()).is_none(), is_wiped);
        assert!(site.reader().verify().unwrap().unfinished_erasures().is_empty());
    }
}

#[test]
fn content_that_is_still_there_after_its_erasure_is_caught() {
    let site = Site::new();
    Forgery::edit(&site.db(), |forgery| {
        let digest = forgery.find(json!({"id": CHAT})).leaf["digest"].clone();
        forgery.commit(&Who::Root.key(), json!({"kind": "erase", "digest": digest, "reason": "asked"}), None);
    });
    assert!(says(&caught(&site), "is still there after its erasure"));
    assert_eq!(kind(site.reader().load(id(CHAT))), ErrorKind::Erased);
    assert!(OpenOptions::new().trust(trust()).repair(site.db(), None).unwrap().is_ok());
    assert!(memchr::memmem::find(&site.bytes(), CHAT_TEXT.as_bytes()).is_none());
}

#[test]
fn a_frame_of_an_unknown_kind_is_a_later_version_unless_it_may_be_skipped() {
    for flags in [0, 2] {
        let site = Site::new();
        let Tables { mut log, counts, .. } = Tables::read(&site.db());
        log.append((99, flags), b"later", b"later", counts, Some(counts));
        site.restore(&log.bytes);
        let verified = Reader::open(site.db(), trust()).and_then(|reader| reader.verify()?.into_result());
        assert_eq!(verified.err().map(|error| error.kind()), (flags == 0).then_some(ErrorKind::UnsupportedVersion));
    }
}
