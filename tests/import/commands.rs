//! `import`, `export` and `grep` on the command line.

use serde_json::json;

use crate::common::Scratch;
use crate::{plan, sample};

#[test]
fn each_item_gets_a_line_and_only_unreadable_ones_change_the_exit_code() {
    let scratch = Scratch::new();
    let (good, empty) = (json!({"messages": [{"role": "user", "content": "hi"}]}), json!({"messages": []}));
    let done = scratch.run_json(&["import", scratch.write("a.json", json!([good, empty]).to_string())]).exits(0);
    let lines = done.lines();
    assert_eq!(
        (&lines[0]["created"], &lines[0]["dropped"]),
        (&json!(true), &json!({"branches": 0, "files": 0, "not_shown": 0}))
    );
    assert_eq!(lines[1], json!({"skipped": "a.json: conversation 2", "reason": "it has no visible message"}));
    assert!(done.stderr.contains("Unix epoch"), "{}", done.stderr);

    let bad = json!({"messages": ["hi"]});
    let done = scratch.run_json(&["import", scratch.write("b.json", json!([bad, good]).to_string())]).exits(5);
    assert!(done.lines()[0]["reason"].as_str().unwrap().contains("not an object"));
    assert_eq!((&done.lines()[1]["created"], &done.error()["kind"]), (&json!(true), &json!("invalid")));
    assert_eq!(scratch.error(&["import", scratch.write("c.csv", "a,b")], 5)["code"], "UNKNOWN_FORMAT");
}

#[test]
fn put_warns_of_keys_that_it_does_not_save_and_refuses_them_when_strict() {
    let scratch = Scratch::new();
    let record = json!({"role": "assistant", "content": "", "timestamp": 0, "tool_calls": [{"id": "a"}]});
    let file = scratch.write("records.json", json!([record, record]).to_string());
    let refusal = scratch.error(&["put", "history://n/a", file, "--strict"], 5);
    assert!(refusal["message"].as_str().unwrap().contains("`tool_calls` of 2 records") && !scratch.db().exists());
    assert!(scratch.run(&["put", "history://n/a", file]).exits(0).stderr.contains("`tool_calls` of 2 records"));
}

#[test]
fn subagent_is_linked_by_its_folder_even_if_the_path_does_not_name_that() {
    let scratch = Scratch::new();
    let header = json!({"sessionId": "sub", "projectHash": "h", "kind": "subagent"});
    scratch.write("parent/sub.jsonl", format!("{header}\n{}\n", json!({"id": "m", "type": "user", "content": "Hi"})));
    let mut import = scratch.command(&["import", "sub.jsonl", "--db", "../archive.romdb"]);
    assert!(import.current_dir(scratch.path("parent")).output().unwrap().status.success());
    let id = scratch.lines(&["ls"])[0]["id"].as_str().unwrap().to_owned();
    assert!(scratch.ok(&["get", &id]).contains("parent_source_id: 'parent'"));
}

#[test]
fn refusals_that_need_no_archive_create_none() {
    let scratch = Scratch::new();
    let file = scratch.write("a.json", "[]");
    scratch.error(&["import", "missing.zip"], 6);
    for option in ["--namespace=a/b", "--generated-at=yesterday", "--prefix=dsl://"] {
        scratch.error(&["import", file, option], 5);
    }
    assert!(!scratch.db().exists());
}

#[test]
fn people_are_told_what_only_the_original_has() {
    let done = Scratch::new().pipe(&["import", "-"], std::fs::read(sample("claude-ai-blocks.json")).unwrap()).exits(0);
    assert!(done.text().contains("saved history://chats/7bb52a4a"), "{}", done.text());
    assert!(
        done.stderr.contains("only in the originals: 1 other branch, 4 images and attached files"),
        "{}",
        done.stderr
    );
}

#[test]
fn chat_text_does_not_reach_the_terminal_raw() {
    let scratch = Scratch::new();
    let text = "needle\u{1b}[2J\u{9b}\u{202e}";
    let chat = |role| json!({"id": text, "title": text, "messages": [{"role": role, "content": text}]});
    let file = scratch.write("a.json", json!([chat("user"), chat(text), {"id": text, "messages": [1]}]).to_string());
    let imported = scratch.run(&["import", file]).exits(5);
    let id = scratch.lines(&["grep", "-l", "needle"])[0]["id"].as_str().unwrap().to_owned();
    let shown = [scratch.ok(&["grep", "needle"]), scratch.ok(&["ls", "--long"]), scratch.ok(&["show", &id])];
    for output in shown.iter().chain([&imported.text(), &imported.stderr]) {
        assert!(output.contains("needle") && !output.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{output:?}");
    }
    assert_eq!(scratch.lines(&["grep", "^needle"])[0]["text"], text);
}

#[test]
fn tree_goes_in_and_out_with_its_capabilities() {
    let scratch = Scratch::new();
    scratch.write("in/rom/dsl/n/a.json", plan(&["Observe"]));
    scratch.error(&["import", "in"], 5);
    assert_eq!(scratch.lines(&["import", "in", "--capability", "Observe"])[0]["path"], "rom/dsl/n/a.json");
    assert_eq!(scratch.json(&["export", "out"])["files"], 1);
    assert_eq!(scratch.read("out/rom/dsl/n/a.json"), scratch.read("in/rom/dsl/n/a.json"));
    scratch.write("out/rom/dsl/n/a.json", "edited");
    assert_eq!(scratch.run_json(&["export", "out"]).exits(5).json()["failed"], 1);
}

#[test]
fn someone_elses_archive_needs_its_verifier_key() {
    let (theirs, ours) = (Scratch::new(), Scratch::new());
    let key = theirs.json(&["init"])["verifier_key"].as_str().unwrap().to_owned();
    theirs.ok(&["put", "material://n/a", theirs.write("a", "x")]);
    let wrong = ours.json(&["init"])["verifier_key"].as_str().unwrap().to_owned();
    let db = theirs.db();
    let source = db.to_str().unwrap();
    assert!(ours.error(&["import", source], 4)["help"].as_str().unwrap().contains("--source-trust"));
    ours.error(&["import", source, "--source-trust", &wrong], 4);
    assert_eq!(ours.lines(&["import", source, "--source-trust", &key])[0]["id"], "material://n/a");
    // No `--source-trust` is needed when the user's key is the source's root.
    assert_eq!(theirs.lines(&["import", source, "--db", "second.romdb"])[0]["created"], true);
}

#[test]
fn refused_import_creates_no_archive_and_no_key() {
    let scratch = Scratch::new();
    scratch.write("table.csv", "a,b\n1,2\n");
    scratch.write("odd.json", r#"{"messages": ["Hello"]}"#);
    scratch.write("tree/rom/dsl/app/main.json", crate::plan(&["dsl://app/absent"]));
    for source in ["table.csv", "odd.json", "tree", "-"] {
        scratch.run(&["import", source]).exits(5);
        assert!(!scratch.db().exists() && !scratch.key_path().exists(), "{source}");
    }
    scratch.ok(&["import", scratch.write("empty.json", "[]")]);
    assert_eq!(scratch.lines(&["ls"]).len(), 0);
}
