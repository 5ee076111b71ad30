//! What a report says about damaged content, and what stays usable.

use romdb::{ErrorKind, VerifyOptions};
use serde_json::json;

use crate::forger::Tables;
use crate::site::*;

fn with_two_damaged_roms() -> Site {
    let site = Site::new();
    site.open(Who::Writer).save_material(&id("material://t/policy-copy"), POLICY_TEXT).unwrap();
    Tables::edit(&site.db(), |tables| {
        for text in [POLICY_TEXT, NOTES_TEXT] {
            tables.overwrite(text, &text.to_uppercase());
        }
    });
    site
}

#[test]
fn one_report_names_both_damaged_roms_and_their_runs_and_the_rest_stays_readable() {
    let site = with_two_damaged_roms();
    let report = site.run_json(&["verify"]).exits(4).json();
    let affects: Vec<_> = report["faults"].as_array().unwrap().iter().map(|fault| &fault["affects"]).collect();
    assert_eq!(affects, [&json!([NOTES, "waiting"]), &json!(["done", POLICY, "material://t/policy-copy"])]);
    let shown = site.run(&["verify"]).exits(4).text();
    assert!([NOTES, POLICY, "done", "waiting"].iter().all(|name| shown.contains(name)), "{shown}");

    assert_eq!(kind(site.reader().read(id(POLICY))), ErrorKind::Corrupt);
    assert_eq!(site.run(&["get", NOTES]).exits(4).stdout, b"");
    assert_eq!(site.ok(&["get", PLAN]), PLAN_JSON);
    assert_eq!(site.ok(&["get", CHAT]), history(CHAT, CHAT_TEXT).markdown());
}

#[test]
fn the_whole_roms_of_a_damaged_archive_can_be_imported_into_a_new_one() {
    let site = with_two_damaged_roms();
    let rescue = ["--db", "new.romdb", "import", "archive.romdb", "--capability", "Observe", "--capability", "Refund"];
    assert_ne!(site.run(&rescue).code, Some(0));
    assert_eq!(site.ok(&["--db", "new.romdb", "get", PLAN]), PLAN_JSON);
    site.error(&["--db", "new.romdb", "get", POLICY], 6);
    site.ok(&["--db", "new.romdb", "verify"]);
}

#[test]
fn damaged_records_name_their_run() {
    let site = Site::new();
    Tables::edit(&site.db(), |tables| tables.overwrite("within the policy", "beyond the policy"));
    assert_eq!(affected(site.reader().verify().unwrap().faults()), ["done"]);
}

#[test]
fn a_long_ledger_gives_the_same_report_on_any_number_of_threads() {
    let site = Site::new();
    let mut batch = site.open(Who::Writer).batch();
    for number in 0..5000 {
        batch.add_material(&id(&format!("material://many/{number}")), format!("<page {number}>")).unwrap();
    }
    batch.commit().unwrap();
    assert_eq!(site.verified().roms(), 5005);
    Tables::edit(&site.db(), |tables| {
        tables.overwrite("<page 7>", "<page 8>");
        tables.table("paths").remove(&b"rom/material/many/4500"[..]).unwrap();
    });
    let [one, three] = [1, 3].map(|threads| site.reader().verify_with(&VerifyOptions::new().threads(threads)).unwrap());
    assert_eq!(affected(one.faults()), ["material://many/4500", "material://many/7"]);
    assert_eq!(json!(one), json!(three));
}
