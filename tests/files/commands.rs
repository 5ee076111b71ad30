//! `put`, `get` and `diff` with folders, through the real binary.

use serde_json::json;

use crate::common::Scratch;
use crate::support::{damage, files, noise};

/// A folder whose subfolder `in` is saved as `material://n/v1/`.
fn stocked() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in/a/b.txt", "b");
    scratch.write("in/c", noise(1, 100));
    scratch.ok(&["put", "material://n/v1/", "in"]);
    scratch
}

#[test]
fn a_folder_goes_in_as_an_import_and_out_as_an_export() {
    let scratch = stocked();
    std::fs::create_dir(scratch.path("in/empty")).unwrap();
    let lines = scratch.lines(&["put", "material://n/v2/", "in"]);
    assert_eq!((&lines[0]["id"], &lines[0]["created"]), (&json!("material://n/v2/a/b.txt"), &json!(true)));
    assert_eq!(lines[2..], [json!({"skipped": "empty", "reason": "it is an empty folder"})]);
    assert!(scratch.ok(&["put", "material://n/v2/", "in"]).contains("2 already there, 1 skipped"));

    let totals = scratch.json(&["get", "material://n/v2/", "-o", "out"]);
    assert_eq!(totals, json!({"files": 2, "written": 2, "unchanged": 0, "erased": 0, "failed": 0}));
    assert_eq!(files(&scratch.path("out")), files(&scratch.path("in")));
    assert_eq!(scratch.ok(&["get", "material://n/v2/a/b.txt"]), "b");
}

#[test]
fn failures_are_named_and_set_the_exit_code() {
    let scratch = stocked();
    scratch.write("in/a/b.txt", "edited");
    let lines = scratch.run_json(&["put", "material://n/v1/", "in"]).exits(5).lines();
    assert_eq!((&lines[0]["skipped"], &lines[0]["error"]["kind"]), (&json!("a/b.txt"), &json!("conflict")));
    assert!(scratch.run(&["get", "material://n/v1/", "-o", "in"]).exits(5).stderr.contains("material://n/v1/a/b.txt"));
    assert_eq!(scratch.read("in/a/b.txt"), b"edited");

    scratch.ok(&["erase", "material://n/v1/a/b.txt", "--reason", "a test"]);
    assert!(scratch.run(&["get", "material://n/v1/", "-o", "one"]).exits(0).stderr.contains("a/b.txt is erased"));
    damage(&scratch.db(), &noise(1, 100));
    assert!(scratch.run(&["get", "material://n/v1/", "-o", "none"]).exits(4).stderr.contains("material://n/v1/c"));
}

#[test]
fn a_refused_folder_leaves_no_archive() {
    let scratch = Scratch::new();
    scratch.write("in/a", "x");
    let hash = romdb::Digest::of("x").to_string();
    for prefix in ["material://n/v1", "dsl://n/", "material://", "material://n/../"] {
        scratch.error(&["put", prefix, "in"], 5);
    }
    scratch.error(&["put", "material://n/", "in", "--expect", &hash], 5);
    scratch.error(&["put", "material://n/", "absent"], 6);
    assert!(!scratch.db().exists() && !scratch.key_path().exists());
}

#[test]
fn the_current_folder_is_saved_without_the_archive_and_the_key() {
    let scratch = Scratch::new();
    scratch.write("a", "x");
    let skipped: Vec<_> =
        scratch.lines(&["put", "material://n/", "."]).iter().map(|it| it["skipped"].clone()).collect();
    assert_eq!(skipped, [json!(null), json!("archive.romdb"), json!("config/romdb/key.pem")]);
    scratch.ok(&["diff", "material://n/", "."]);
}

#[test]
fn an_id_with_a_final_slash_still_names_one_rom() {
    let scratch = stocked();
    assert_eq!(scratch.json(&["put", "material://n/one/", "in/a/b.txt"])["id"], "material://n/one");
    assert_eq!(scratch.ok(&["get", "material://n/one/"]), "b");
    scratch.ok(&["get", "material://n/one/", "-o", "copy"]);
    assert_eq!(scratch.read("copy"), b"b");

    assert!(scratch.error(&["get", "material://n/v1/a/"], 5)["help"].to_string().contains("-o FOLDER"));
    scratch.error(&["get", "material://n/v1/", "-o", "out", "--range", "0..1"], 5);
    for absent in ["material://n/v2/", "material://n/v2/a/"] {
        scratch.error(&["get", absent, "-o", "out"], 6);
    }
    assert!(!scratch.path("out").exists());
}

#[test]
fn compression_follows_the_options() {
    let text = b"All work and no play makes Jack a dull boy. ".repeat(1000);
    let cases: [(&[&str], bool); 4] = [
        (&["material://n/", "in"], true),
        (&["material://n/", "in", "--no-compress"], false),
        (&["material://n/a", "in/a"], false),
        (&["material://n/a", "in/a", "--compress"], true),
    ];
    for (arguments, is_compressed) in cases {
        let scratch = Scratch::new();
        scratch.write("in/a", &text);
        scratch.ok(&[&["put"], arguments].concat());
        assert_eq!(
            memchr::memmem::find(&scratch.read("archive.romdb"), &text).is_none(),
            is_compressed,
            "{arguments:?}"
        );
        assert_eq!(scratch.run(&["get", "material://n/a"]).stdout, text);
    }
}

#[test]
fn diff_exits_1_with_a_line_for_each_difference() {
    let scratch = stocked();
    assert_eq!(scratch.ok(&["diff", "material://n/v1/", "in"]), "");
    scratch.write("in/a/b.txt", "B");
    scratch.write("in/new", "");
    scratch.ok(&["put", "material://n/v2/", "in"]);
    let diff = |first, second| scratch.run_json(&["diff", first, second]).exits(1).lines();
    let changes = |change| [json!({"path": "a/b.txt", "change": "changed"}), json!({"path": "new", "change": change})];
    assert_eq!(diff("material://n/v1/", "in"), changes("added"));
    assert_eq!(diff("material://n/v1/", "material://n/v2/"), changes("added"));
    assert_eq!(diff("in", "material://n/v1/"), changes("removed"));
    assert_eq!(scratch.run(&["diff", "material://n/v1/", "in"]).text(), "changed a/b.txt\nadded   new\n");

    scratch.error(&["diff", "material://n/v1/", "material://n/typo/"], 6);
    scratch.error(&["diff", "material://n/v1/", "absent"], 6);
    scratch.error(&["diff", "material://n/v1", "in"], 5);
    scratch.error(&["diff", "in", "in"], 5);
}

#[test]
fn diff_holds_each_archive_to_its_own_key() {
    let (scratch, other) = (stocked(), Scratch::new());
    scratch.ok(&["backup", "backup.romdb"]);
    assert!(!scratch.run(&["diff", "archive.romdb", "backup.romdb"]).exits(0).stderr.contains("unpinned"));

    let key = other.json(&["init"])["verifier_key"].as_str().unwrap().to_owned();
    let theirs = other.db().display().to_string();
    assert!(scratch.run(&["diff", "archive.romdb", &theirs]).exits(1).stderr.contains("unpinned"));
    let pinned = scratch.run_json(&["diff", "archive.romdb", &theirs, "--other-trust", &key]).exits(1);
    assert_eq!(pinned.lines()[0], json!({"path": "rom/material/n/v1/a/b.txt", "change": "removed"}));
    assert_eq!(pinned.stderr, "");
    scratch.error(&["diff", "archive.romdb", "backup.romdb", "--other-trust", &key], 4);
    let one_key = scratch.run(&["diff", &theirs, "archive.romdb", "--trust", &key]).exits(4);
    assert!(one_key.stderr.contains("--other-trust"), "{}", one_key.stderr);
}

#[test]
fn a_slash_too_many_or_too_few_and_a_bare_digest_get_the_answer_that_was_meant() {
    let scratch = Scratch::new();
    scratch.write("tree/a", "text");
    scratch.ok(&["put", "material://n/v1/", "tree"]);
    for args in [&["get", "material://n/v1/"][..], &["put", "material://n/v1/", "tree/a"]] {
        assert!(scratch.error(args, 5)["message"].as_str().unwrap().contains("is a prefix"));
    }
    for command in ["get", "prove"] {
        assert!(scratch.error(&[command, "material://n/v1"], 6)["help"].as_str().unwrap().contains("material://n/v1/"));
    }
    let digest = romdb::Digest::of("text").to_hex();
    assert_eq!(scratch.json(&["ls", &digest])["id"], "material://n/v1/a");
    assert_eq!(scratch.json(&["has", &digest])["status"], "present");
    scratch.write("tree/a", "edited");
    assert!(scratch.run(&["put", "material://n/v1/", "tree"]).exits(5).stderr.contains("under a new prefix"));
}
