//! Saving, reading, listing and checking, when all goes well or a hash is wrong.

use romdb::{Archive, Digest, EraseOptions, History, HistoryOptions, RomId, Timestamp, Turn};
use serde_json::{Value, json};

use crate::common::Scratch;
use crate::{EMPTY, PLAN, RECORDS, assert_says, ids, stocked};

#[test]
fn a_rom_is_saved_once_and_read_by_id_path_or_digest() {
    let (scratch, digest) = (Scratch::new(), Digest::of(PLAN));
    let put = ["put", "dsl://agent/p", scratch.write("p.json", PLAN), "--capability", "Observe"];
    let mut expected = json!({
        "id": "dsl://agent/p", "path": "rom/dsl/agent/p.json", "digest": digest, "rom_hash": digest.to_hex(),
        "size": PLAN.len(), "created": true,
    });
    assert_eq!(scratch.json(&put), expected);
    expected["created"] = false.into();
    assert_eq!(scratch.json(&put), expected);
    assert_eq!(scratch.pipe(&["--json", "put", "dsl://agent/p", "-"], EMPTY).exits(5).error()["kind"], "conflict");
    for name in ["dsl://agent/p", "rom/dsl/agent/p.json", &digest.to_string()] {
        assert_eq!(scratch.ok(&["get", name]), PLAN);
    }
    assert_eq!(scratch.error(&["get", "dsl://agent/q"], 6)["kind"], "not_found");

    let shown = scratch.json(&["show", "dsl://agent/p"]);
    let keys = ["call", "hash", "path", "namespace", "name"].map(|key| shown[format!("dsl_rom_{key}")].clone());
    assert_eq!(json!(keys), json!(["dsl://agent/p", digest.to_hex(), "rom/dsl/agent/p.json", "agent", "p"]));
    assert_eq!(shown["key"], json!(scratch.key().public_key()));
    assert_eq!(shown["created_at"], scratch.json(&["ls"])["saved_at"]);
    assert!(scratch.ok(&["show", "dsl://agent/p"]).ends_with("│  └─ call Observe\n└─ suspend for 承認\n"));
    assert!(scratch.ok(&["show", "dsl://agent/p", "--mermaid"]).starts_with("flowchart TD\n"));
}

#[test]
fn put_ls_and_show_print_the_librarys_json() {
    let scratch = crate::stocked();
    let put = scratch.json(&["put", "material://t/m", "m"]);
    let (listed, mut shown) = (scratch.json(&["ls"]), scratch.json(&["show", "material://t/m"]));
    let archive = romdb::Archive::open(scratch.db(), scratch.key()).unwrap();
    let saved = archive.save_material(&"material://t/m".parse().unwrap(), "first").unwrap();
    let info = archive.info(saved.id()).unwrap();
    assert_eq!((put, listed), (json!(saved), json!(info)));

    let own = ["key", "created_at", "ledger_index", "labels"].map(|name| shown.as_object_mut().unwrap().remove(name));
    assert_eq!(json!(own), json!([info.key(), info.saved_at(), info.index(), []]));
    assert_eq!(shown, json!(info));
}

#[test]
fn a_material_keeps_every_byte() {
    let scratch = Scratch::new();
    let bytes: Vec<u8> = [0xff, 0xfe].into_iter().chain(0..=255).collect();
    scratch.pipe(&["put", "material://t/all", "-"], &bytes).exits(0);
    assert_eq!(scratch.run(&["get", "material://t/all"]).exits(0).stdout, bytes);
    scratch.ok(&["get", "material://t/all", "-o", scratch.write("copy", "older")]);
    assert_eq!(scratch.read("copy"), bytes);
}

#[test]
fn records_read_back_exactly_and_their_markdown_can_be_saved_elsewhere() {
    let scratch = Scratch::new();
    let saved = scratch.json(&["put", "history://t/h", scratch.write("r.json", RECORDS), "--tag", "b", "--tag", "a"]);
    assert_eq!(scratch.json(&["get", "history://t/h", "--records"]), serde_json::from_str::<Value>(RECORDS).unwrap());
    assert!(scratch.ok(&["get", "history://t/h"]).contains("  tags:\n    - 'a'\n    - 'b'\n"));
    assert_eq!(scratch.json(&["show", "history://t/h"])["history_rom_hash"], saved["rom_hash"]);

    scratch.ok(&["get", "history://t/h", "-o", "h.md"]);
    assert_eq!(scratch.json(&["put", "history://t/h", "h.md", "--db", "other.romdb"]), saved);
    assert!(scratch.run(&["get", "history://t/h", "--records", "--db", "other.romdb"]).stderr.contains("inferred"));
}

#[test]
fn an_expected_hash_is_checked_before_anything_is_stored_or_printed() {
    let wrong = Digest::of("other").to_string();
    let kinds = [("dsl://t/x", EMPTY, "DSL_ROM_ERROR"), ("history://t/x", RECORDS, "HISTORY_ROM_ERROR")];
    for (id, content, code) in kinds.into_iter().chain([("material://t/x", "bytes", "HASH_MISMATCH")]) {
        let scratch = Scratch::new();
        assert_eq!(scratch.error(&["put", id, scratch.write("in", content), "--expect", &wrong], 4)["code"], code);
        assert!(!scratch.db().exists() && !scratch.key_path().exists());

        let saved = scratch.json(&["put", id, "in"]);
        for hash in [&saved["digest"], &saved["rom_hash"]].map(|hash| hash.as_str().unwrap().to_uppercase()) {
            scratch.ok(&["put", id, "in", "--expect", &hash]);
            assert_eq!(Digest::of(scratch.ok(&["get", id, "--expect", &hash])).to_string(), saved["digest"]);
        }
        assert_eq!(scratch.run(&["get", id, "--expect", &wrong]).exits(4).text(), "");
        assert_eq!(
            scratch.error(&["get", id, "--expect", &wrong, "-o", scratch.write("out", "kept")], 4)["code"],
            code
        );
        assert_eq!(scratch.read("out"), b"kept");
    }
}

#[test]
fn ls_goes_in_path_order_and_with_long_gives_titles() {
    let scratch = stocked();
    let archive = Archive::open(scratch.db(), scratch.key()).unwrap();
    let turns = [Turn::new("user", "hi", Timestamp::UNIX_EPOCH)];
    let options = HistoryOptions::new().field("title", "Trip to Kyōto").field("source_id", "c1");
    archive.save_history(History::from_turns(&"history://t/h".parse().unwrap(), &turns, &options).unwrap()).unwrap();
    for id in ["dsl://u/a", "dsl://t/計画"] {
        scratch.pipe(&["put", id, "-"], EMPTY).exits(0);
    }
    assert_eq!(ids(&scratch, &["ls"]), ["dsl://t/計画", "dsl://u/a", "history://t/h", "material://t/m"]);
    assert_eq!(ids(&scratch, &["ls", "dsl://u"]), ["dsl://u/a"]);
    assert_eq!(ids(&scratch, &["ls", "rom/dsl/t/"]), ["dsl://t/計画"]);
    assert_eq!(scratch.ok(&["ls", "dump://"]), "");

    let long = scratch.json(&["ls", "history://", "--long"]);
    assert_eq!([&long["title"], &long["source_id"]], ["Trip to Kyōto", "c1"]);
    assert!(scratch.ok(&["ls", "--long"]).contains("Trip to Kyōto\n"));
    assert!(scratch.ok(&["show", "history://t/h"]).contains("Trip to Kyōto\n"));

    let table = scratch.ok(&["ls", "dsl://"]);
    let starts: Vec<_> = table.lines().map(|line| &line[..line.find(['B', 'Z']).unwrap()]).collect();
    assert_eq!(starts, ["ID            SI", "dsl://t/計画  30 ", "dsl://u/a     30 "]);
}

#[test]
fn an_erased_rom_is_listed_and_shown_but_not_read() {
    let scratch = Scratch::new();
    let digest = scratch.json(&["put", "history://t/h", scratch.write("r.json", RECORDS)])["digest"].take();
    let id: RomId = "history://t/h".parse().unwrap();
    Archive::open(scratch.db(), scratch.key()).unwrap().erase([id], &EraseOptions::new("on request")).unwrap();
    assert_eq!(scratch.json(&["ls", "--long"])["erased"], true);
    assert_eq!(scratch.run_json(&["show", "history://t/h"]).exits(6).json()["digest"], digest);
    assert_says(&scratch.error(&["get", "history://t/h"], 6), "on request");
}

#[test]
fn stats_counts_each_kind_and_equal_bytes_once() {
    let scratch = stocked();
    scratch.ok(&["put", "material://t/copy", "m"]);
    scratch.pipe(&["put", "dsl://t/p", "-"], EMPTY).exits(0);
    let stats = scratch.json(&["stats"]);
    assert_eq!(
        stats["materials"],
        json!({ "count": 2, "erased": 0, "plain_bytes": 10, "bytes": 5, "stored_bytes": 5 })
    );
    assert_eq!(stats["plans"]["bytes"], EMPTY.len());
    assert!(
        scratch.ok(&["stats"]).lines().any(|line| line.split_whitespace().eq("materials 2 0 10 B 5 B 5 B".split(' ')))
    );
}

#[test]
fn check_reports_on_a_plan_and_creates_nothing() {
    let scratch = Scratch::new();
    let check = ["check", scratch.write("p.json", PLAN), "--capability", "Observe"];
    let expected = json!({
        "digest": Digest::of(PLAN), "capabilities": ["Observe"], "called_plans": [], "most_steps": 6, "most_gates": 1,
        "warnings": [],
    });
    assert_eq!(scratch.json(&check), expected);
    assert_eq!(scratch.ok(&[&check[..], &["--normalize"]].concat()), PLAN.replace("CapabilityCall", "CallCapability"));
    assert_eq!(std::fs::read_dir(scratch.folder()).unwrap().count(), 1);
}

#[test]
fn check_finds_called_plans_in_the_archive_and_capabilities_in_the_configuration() {
    let scratch = Scratch::new();
    scratch.write("romdb.toml", "[capability.Observe]\ncommand = [\"observe\"]\n");
    let caller = r#"{"type":"Pipeline","steps":[{"type":"CallCapability","name":"dsl://t/p"}]}"#;
    assert_says(&scratch.error(&["check", scratch.write("caller.json", caller)], 5), "dsl://t/p is not saved");
    scratch.ok(&["put", "dsl://t/p", scratch.write("p.json", PLAN)]);
    let report = scratch.json(&["check", "caller.json"]);
    assert_eq!([&report["capabilities"][0], &report["called_plans"][0]], ["Observe", "dsl://t/p"]);

    scratch.write("gated.toml", "[capability.Observe]\ncommand = [\"observe\"]\napproval = \"required\"\n");
    let gated = ["check", "caller.json", "--config", "gated.toml", "--capability", "Observe"];
    assert_eq!(scratch.error(&gated, 5)["code"], "APPROVAL_REQUIRED");
}

#[test]
fn a_warning_goes_to_stderr_and_strict_makes_it_an_error() {
    let scratch = Scratch::new();
    scratch.write("p.json", r#"{"type":"Pipeline","steps":[],"step":[]}"#);
    assert_eq!(scratch.json(&["check", "p.json"])["warnings"][0]["path"], "$.step");
    assert_says(&scratch.error(&["check", "p.json", "--strict"], 5), "no field `step`");
    assert_says(&scratch.error(&["put", "dsl://t/p", "p.json", "--strict"], 5), "no field `step`");
    assert!(scratch.run(&["put", "dsl://t/p", "p.json"]).exits(0).stderr.contains("warning: a Pipeline has no field"));
}

#[test]
fn schema_prints_the_same_document_for_people_and_on_one_line() {
    let scratch = Scratch::new();
    let schema: Value = serde_json::from_str(romdb::Plan::SCHEMA).unwrap();
    assert_eq!(scratch.run(&["schema"]).exits(0).json(), schema);
    assert_eq!(scratch.lines(&["schema"]), [schema]);
}
