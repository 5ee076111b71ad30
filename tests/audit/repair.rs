//! Living with damage, and mending it.

use romdb::{EraseOptions, ErrorCause, ErrorKind, OpenOptions, Reader};
use serde_json::json;

use crate::forger::{Forgery, Tables};
use crate::site::*;

/// Text that only the table `paths` has. Its last block is stored under a material's whole path.
const IN_THE_INDEX: &str = "rom/material/";

/// Changes the first byte of `text` wherever the file has it.
pub fn damage(site: &Site, text: impl AsRef<[u8]>) {
    let (mut bytes, text) = (site.bytes(), text.as_ref());
    let places: Vec<_> = memchr::memmem::find_iter(&bytes, text).collect();
    assert!(!places.is_empty(), "the file has no {}", text.escape_ascii());
    for at in places {
        bytes[at] ^= 1;
    }
    site.restore(&bytes);
}

fn with_backup() -> Site {
    let site = Site::new();
    site.ok(&["backup", "backup.romdb"]);
    site
}

/// The leaf of this ROM as the file holds it. The log must still be whole.
fn leaf_of(site: &Site, rom: &str) -> Vec<u8> {
    Forgery::read(&site.db()).find(json!({"id": rom})).stored()
}

#[test]
fn saving_the_right_bytes_again_mends_a_rom_under_any_name() {
    for name in [POLICY, "material://t/same-bytes"] {
        let site = Site::new();
        damage(&site, POLICY_TEXT);
        let saved = site.json(&["put", name, site.write("right", POLICY_TEXT)]);
        assert_eq!((&saved["mended"], &saved["created"]), (&json!(true), &json!(name != POLICY)));
        assert_eq!(site.ok(&["get", POLICY]), POLICY_TEXT);
        assert!(site.verified().is_ok() && site.json(&["put", name, "right"])["mended"].is_null());
    }
}

#[test]
fn saving_a_folder_again_says_what_it_mended() {
    let site = Site::new();
    site.write("folder/policy", POLICY_TEXT);
    let put = ["put", "material://t/folder/", "folder"];
    site.ok(&put);
    damage(&site, POLICY_TEXT);
    assert!(site.ok(&put).contains("mended material://t/folder/policy"));
    assert!(site.verified().is_ok() && !site.ok(&put).contains("mended"));
}

#[test]
fn a_damaged_rom_stops_no_erasure_not_even_its_own() {
    let site = Site::new();
    let (other, plan) = ("history://t/other", "dsl://t/unused");
    let root = site.open(Who::Root);
    root.save_history(history(other, "Something else.")).unwrap();
    host(&root).save_plan(&id(plan), r#"{"type": "Pipeline", "steps": []}"#).unwrap();
    drop(root);
    damage(&site, CHAT_TEXT);
    damage(&site, r#""name": "Refund""#);

    assert_eq!(site.json(&["erase", other, "--reason", "asked"])["not_examined"], json!([CHAT]));
    assert_eq!(site.json(&["erase", plan, "--reason", "asked"])["not_examined"], json!([PLAN]));
    assert_eq!(site.json(&["erase", CHAT, "--reason", "asked"])["roms"], json!([CHAT]));
    assert!(!contains(&site.bytes(), &CHAT_TEXT[1..]) && !contains(&site.bytes(), "Something else."));
    assert_eq!(affected(site.reader().verify().unwrap().faults()), ["done", PLAN, "waiting"]);
}

#[test]
fn a_backup_takes_the_rest_names_what_it_lacks_and_can_be_mended_too() {
    let site = Site::new();
    damage(&site, CHAT_TEXT);
    let error = site.error(&["backup", "copy.romdb"], 4);
    assert!(error["message"].as_str().unwrap().ends_with(CHAT) && error["cause"]["name"] == "content_lost", "{error}");
    let copy = OpenOptions::new().trust(trust()).open(site.path("copy.romdb"), Who::Writer.key()).unwrap();
    assert_eq!(copy.read(id(POLICY)).unwrap(), POLICY_TEXT.as_bytes());
    assert_eq!(affected(copy.verify().unwrap().faults()), [CHAT]);
    assert!(copy.save_history(history(CHAT, CHAT_TEXT)).unwrap().mended() && copy.verify().unwrap().is_ok());
}

#[test]
fn a_damaged_index_says_so_and_is_made_anew_with_no_copy_and_no_secret_key() {
    let site = Site::new();
    let (ledger, trusted) = (site.ok(&["ledger"]), trust().to_string());
    damage(&site, IN_THE_INDEX);
    assert_eq!(site.error(&["ls"], 4)["cause"]["name"], "index_damaged");
    assert_eq!(site.ok(&["get", NOTES]), NOTES_TEXT);
    let faults = site.run_json(&["verify"]).exits(4).json()["faults"].take();
    assert_eq!((faults.as_array().unwrap().len(), &faults[0]["kind"]), (1, &json!("index")));

    std::fs::remove_file(site.key_path()).unwrap();
    site.error(&["repair"], 4);
    let report = site.json(&["repair", "--trust", &trusted]);
    assert_eq!((&report["repaired"], &report["faults"]), (&faults, &json!([])));
    assert!(site.verified().is_ok() && site.ok(&["ledger", "--trust", &trusted]) == ledger);
}

#[test]
fn bytes_leaves_and_records_come_back_from_an_older_backup_and_what_was_erased_since_does_not() {
    let site = with_backup();
    site.ok(&["put", "material://t/later", site.write("later", "saved after the backup")]);
    site.ok(&["erase", CHAT, "--reason", "asked"]);
    let ledger = site.ok(&["ledger"]);
    for leaf in [NOTES, CHAT].map(|rom| leaf_of(&site, rom)) {
        damage(&site, leaf);
    }
    // The last two are in the records of the runs `done` and `waiting`.
    for text in [POLICY_TEXT, "within the policy", &format!(r#""id":"{NOTES}""#)] {
        damage(&site, text);
    }
    let report = site.json(&["repair", "--from", "backup.romdb"]);
    assert_eq!(
        (&report["restored"], &report["faults"]),
        (&json!(["done", CHAT, NOTES, POLICY, "waiting"]), &json!([]))
    );
    assert!(site.verified().is_ok() && site.ok(&["ledger"]) == ledger && !contains(&site.bytes(), CHAT_TEXT));
}

#[test]
fn content_that_no_copy_has_stays_a_fault_and_keeps_what_is_left_of_it() {
    let site = with_backup();
    site.ok(&["put", "material://t/later", site.write("later", "saved after the backup")]);
    damage(&site, "saved after the backup");
    damage(&site, CHAT_TEXT);
    let report = site.run_json(&["repair", "--from", "backup.romdb"]).exits(4).json();
    assert_eq!((&report["repaired"][0]["affects"], &report["replaced"]), (&json!([CHAT]), &json!(true)));
    assert_eq!(report["faults"][0]["affects"], json!(["material://t/later"]));
    assert!(contains(&site.bytes(), "aved after the backup"));
    let help = site.run_json(&["repair", "--from", "backup.romdb"]).exits(4).error()["help"].take();
    assert!(help.as_str().unwrap().starts_with("the copy lacks these bytes too"), "{help}");
}

#[test]
fn a_verification_names_the_rom_whose_leaf_is_damaged() {
    let site = Site::new();
    site.ok(&["compact"]);
    damage(&site, leaf_of(&site, CHAT));
    assert_eq!(affected(site.reader().verify().unwrap().faults()), [CHAT]);
}

#[test]
fn what_was_erased_after_lost_leaves_is_not_called_damaged() {
    let site = with_backup();
    for (name, repeats) in [("material://t/ann", 300), ("material://t/lost", 300), ("material://t/last", 300)] {
        site.ok(&["put", name, site.write("later", name.to_uppercase().repeat(repeats))]);
    }
    site.ok(&["erase", "material://t/ann", "--reason", "asked"]);
    damage(&site, leaf_of(&site, "material://t/lost"));
    site.error(&["get", "material://t/ann"], 6);
    let said = site.run(&["verify"]).exits(4).text();
    assert!(said.contains("lost with their names: 1") && !said.contains("material://t/ann"), "{said}");
}

#[test]
fn lost_leaves_leave_the_file_as_it_is_and_an_import_salvages_the_rest() {
    let site = with_backup();
    // The first is long enough that the second begins in another page.
    for (name, repeats) in [("material://t/lost", 300), ("material://t/last", 1)] {
        site.ok(&["put", name, site.write("later", name.to_uppercase().repeat(repeats))]);
    }
    damage(&site, leaf_of(&site, "material://t/lost"));
    let damaged = site.bytes();
    assert_eq!(kind(site.open(Who::Root).save_material(&id("material://t/new"), "new")), ErrorKind::Corrupt);
    assert_eq!(site.ok(&["get", "material://t/last"]), "MATERIAL://T/LAST");
    let said = site.run(&["verify"]).exits(4).text();
    assert!(said.contains("lost with their names: 1; ROMs that are left: 6"), "{said}");
    for unknown in ["material://t/lost", "material://t/never-saved"] {
        site.error(&["get", unknown], 4);
    }
    for repair in [&["repair"][..], &["repair", "--from", "backup.romdb"]] {
        let done = site.run_json(repair).exits(4);
        assert!(done.json()["replaced"] == false && done.error()["help"].as_str().unwrap().contains("import"));
    }
    assert!(site.bytes() == damaged && !site.path("archive.romdb.rewrite").exists());

    // The advice for a backup that is too old works.
    let help = site.run_json(&["repair", "--from", "backup.romdb"]).error()["help"].take();
    assert!(["restore this copy", "revocation"].iter().all(|said| help.as_str().unwrap().contains(said)), "{help}");
    let import = ["--db", "backup.romdb", "import", "archive.romdb", "--prefix", "material://"];
    site.run(&import).exits(4);
    assert_eq!(site.ok(&["--db", "backup.romdb", "get", "material://t/last"]), "MATERIAL://T/LAST");
    site.ok(&["--db", "backup.romdb", "verify"]);

    let rescue = ["--db", "new.romdb", "import", "archive.romdb", "--capability", "Observe", "--capability", "Refund"];
    let done = site.run(&rescue).exits(4);
    let said = &done.stderr;
    assert!(said.contains("1 item could not") && said.contains("runs and their records stay behind"), "{said}");
    assert_eq!(site.lines(&["--db", "new.romdb", "ls"]).len(), 6);
    assert_eq!(site.ok(&["--db", "new.romdb", "get", "material://t/last"]), "MATERIAL://T/LAST");
    assert_eq!(site.error(&["--db", "new.romdb", "get", "material://t/gone"], 6)["kind"], "erased");
}

#[test]
fn a_fork_or_another_archive_repairs_nothing() {
    for later_saves in [0, 1] {
        let site = with_backup();
        for (db, text) in [("archive.romdb", "ours"), ("backup.romdb", "theirs")] {
            for name in ["material://t/forked", "material://t/later"].into_iter().take(1 + later_saves) {
                site.ok(&["--db", db, "put", name, site.write("text", format!("{text} {name}"))]);
            }
        }
        damage(&site, leaf_of(&site, "material://t/forked"));
        let damaged = site.bytes();
        let report = site.run_json(&["repair", "--from", "backup.romdb"]).exits(4).json();
        assert!(report["replaced"] == false && report["faults"][0]["message"].as_str().unwrap().contains("a fork"));
        site.ok(&["--db", "other.romdb", "init"]);
        for source in ["other.romdb", "archive.romdb", "."] {
            site.error(&["repair", "--from", source], 5);
        }
        assert!(site.bytes() == damaged);
    }
}

#[test]
fn a_file_that_is_cut_short_is_not_taken_for_an_older_archive() {
    let site = with_backup();
    let (whole, ledger) = (site.bytes(), site.ok(&["ledger"]));
    for length in [whole.len() - 1, whole.len() - 3000, whole.len() / 2, 8192, 5000] {
        site.restore(&whole[..length]);
        assert!(site.error(&["ls"], 4)["message"].as_str().unwrap().contains("cut short"));
        site.ok(&["repair", "--from", "backup.romdb"]);
        assert_eq!(site.ok(&["ledger"]), ledger);
    }
}

/// Approves the run `waiting` and resumes it. Tells whether it stopped in doubt before its `once` call.
fn stops_in_doubt(site: &Site) -> bool {
    site.ok(&["approve", "waiting:1"]);
    host(&site.open(Who::Writer)).resume(&run_id("waiting")).unwrap().call_in_doubt().is_some()
}

#[test]
fn a_backup_that_has_lost_its_notes_still_knows_that_it_is_a_copy() {
    for is_backup in [true, false] {
        let site = with_backup();
        if is_backup {
            site.restore(&site.read("backup.romdb"));
            damage(&site, "copied");
            // The file's end is whole, and one page of the header is enough.
            site.restore(&[&[0; 4096], &site.bytes()[4096..]].concat());
        } else {
            damage(&site, IN_THE_INDEX);
        }
        site.ok(&["repair", "--from", "backup.romdb"]);
        assert_eq!(stops_in_doubt(&site), is_backup);
    }
}

#[test]
fn a_file_that_has_lost_its_end_takes_all_that_the_copy_has_and_repeats_no_call() {
    let site = Site::new();
    // While a writer has the file open, the header does not know of its commits.
    let (length, root) = (site.bytes().len(), site.open(Who::Root));
    root.save_material(&id("material://t/later"), "saved by a writer that never closed").unwrap();
    root.erase([id(CHAT)], &EraseOptions::new("asked")).unwrap();
    site.ok(&["backup", "backup.romdb"]);
    let (left, ledger) = (site.bytes(), site.ok(&["ledger"]));
    drop(root);

    site.restore(&left[..length - 100]);
    let report = site.json(&["repair", "--from", "backup.romdb"]);
    assert!(report["restored"].as_array().unwrap().contains(&json!("material://t/later")), "{report}");
    assert!(site.verified().is_ok() && site.ok(&["ledger"]) == ledger && !contains(&site.bytes(), CHAT_TEXT));
    assert!(stops_in_doubt(&site));
}

#[test]
fn a_file_that_cannot_be_repaired_says_to_restore_it() {
    let site = with_backup();
    site.restore(&[&[0; 8192], &site.bytes()[8192..]].concat());
    let help = site.error(&["repair", "--from", "backup.romdb"], 5)["help"].take();
    assert!(help.as_str().unwrap().contains("put a backup in its place"), "{help}");
}

#[test]
fn an_erasure_that_the_index_would_make_miss_is_refused() {
    let site = Site::new();
    let digest = romdb::Digest::of(POLICY_TEXT);
    Tables::edit(&site.db(), |tables| {
        tables.table("objects").retain(|key, _| !key.starts_with(&digest.as_bytes()[..6]));
        tables.table("replay").retain(|key, _| *key != [b"done\0", &1_u64.to_be_bytes()[..]].concat());
    });
    let (root, options) = (site.open(Who::Root), EraseOptions::new("asked"));
    for refusal in [root.erase([id(POLICY)], &options), root.erase([run_id("done")], &options)] {
        assert_eq!(refusal.unwrap_err().known_cause(), Some(&ErrorCause::ArchiveDamaged));
    }
}

#[test]
fn a_backup_beside_erasures_has_each_rom_whole_or_erased() {
    let site = Site::new();
    let (root, reader) = (site.open(Who::Root), site.reader());
    let secrets: Vec<_> =
        (0..40).map(|number| (id(&format!("material://secret/{number}")), format!("<secret {number}>"))).collect();
    for (name, text) in &secrets {
        root.save_material(name, text.repeat(2000)).unwrap();
    }
    std::thread::scope(|scope| {
        let erasing = scope.spawn(|| {
            for (name, _) in &secrets {
                root.erase([name], &EraseOptions::new("asked")).unwrap();
            }
        });
        for number in (0..).take_while(|number| *number == 0 || !erasing.is_finished()) {
            let path = site.path(&format!("{number}.romdb"));
            assert!(reader.backup(&path).unwrap().is_ok());
            let (copy, bytes) = (Reader::open(&path, trust()).unwrap(), std::fs::read(&path).unwrap());
            assert!(secrets.iter().all(|(name, text)| copy.info(name).unwrap().is_erased() != contains(&bytes, text)));
        }
    });
}

#[test]
fn a_leaf_that_its_signer_had_no_right_to_stays_a_fault_and_does_not_hold_up_the_repair_of_the_rest() {
    let (site, slipped) = (Site::new(), "material://t/slipped");
    let leaf = json!({"kind": "rom", "id": slipped});
    Forgery::edit(&site.db(), |forgery| forgery.commit(&Who::Approver.key(), leaf, Some(b"text")));
    damage(&site, IN_THE_INDEX);
    let report = OpenOptions::new().trust(trust()).repair(site.db(), None).unwrap();
    assert_eq!((report.replaced, report.repaired.len(), affected(&report.faults)), (true, 1, vec![slipped]));
    assert_eq!(kind(site.reader().load(id(slipped))), ErrorKind::Untrusted);
}

#[test]
fn the_first_commit_and_the_index_can_both_be_lost() {
    let site = with_backup();
    let ledger = site.ok(&["ledger"]);
    let mut bytes = site.bytes();
    let first_leaf = r#""kind":"archive""#;
    for at in Vec::from_iter(memchr::memmem::find_iter(&bytes, first_leaf).filter(|at| *at >= 8192)) {
        bytes[at / 4096 * 4096..][..4096].fill(0);
    }
    site.restore(&bytes);
    assert_eq!(site.ok(&["get", POLICY]), POLICY_TEXT);
    site.ok(&["repair", "--from", "backup.romdb"]);
    assert_eq!(site.ok(&["ledger"]), ledger);
}
