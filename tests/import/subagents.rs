//! A subagent's history is erased, and kept out, together with its parent's.

use romdb::{EraseOptions, RomId};
use serde_json::json;

use crate::{Bench, source};

fn reason() -> EraseOptions {
    EraseOptions::new("request")
}

/// A Claude Code session with one message at each of these minutes, or its subagent `agent`.
fn session(id: &str, agent: Option<&str>, minutes: &[u8]) -> String {
    let line = |minute| {
        let mut line = json!({
            "type": "user", "uuid": format!("u{minute}"), "parentUuid": null, "sessionId": id,
            "timestamp": format!("2026-03-01T10:{minute:02}:00Z"),
            "message": {"role": "user", "content": format!("Message {minute} of {id} {agent:?}")},
        });
        if let Some(agent) = agent {
            (line["isSidechain"], line["agentId"]) = (true.into(), json!(agent));
        }
        line.to_string() + "\n"
    };
    minutes.iter().map(line).collect()
}

/// A Codex rollout, which `parent` started if there is one.
fn rollout(id: &str, parent: Option<&str>) -> String {
    let source = parent.map(|parent| json!({"subagent": {"thread_spawn": {"parent_thread_id": parent, "depth": 1}}}));
    let header = json!({"type": "session_meta", "payload": {"id": id, "source": source}});
    let message = json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": id}]});
    format!("{header}\n{}\n", json!({"type": "response_item", "payload": message}))
}

impl Bench {
    fn import_one(&self, text: String) -> RomId {
        self.import_text(text).saved.pop().unwrap().0
    }
}

#[test]
fn subagent_in_its_own_file_is_linked_to_its_session_and_erased_with_it() {
    let mut bench = Bench::new();
    // The file is searched for plain text.
    bench.archive = bench.archive.compressing(false);
    let stranger = bench.import_one(session("s-2", Some("a2"), &[0]));
    let report = bench.import(source("claude-code-subagent-folder"));
    let [subagent, session] = [0, 1].map(|at| bench.archive.load_history(&report.saved[at].0).unwrap());
    assert_eq!((subagent.field("parent_source_id"), session.field("source_id")), (Some("s-1"), Some("s-1")));
    assert!(subagent.markdown().contains("rm old.txt"));

    let erased = bench.archive.erase([session.id()], &reason()).unwrap();
    assert_eq!((erased.roms.len(), &erased.subagents[..]), (2, &[subagent.id().clone()][..]));
    assert!(!bench.archive.info(&stranger).unwrap().is_erased());
    assert!(memchr::memmem::find(&std::fs::read(bench.path("archive.romdb")).unwrap(), b"Pat Example").is_none());
    assert_eq!(bench.import(source("claude-code-subagent-folder")).saved, []);
}

#[test]
fn subagent_that_an_erasure_would_have_taken_is_skipped_until_a_version_of_its_parent_is_held() {
    let bench = Bench::new();
    bench.archive.erase([&bench.import_one(session("s", None, &[0, 2]))], &reason()).unwrap();
    let subagent = session("s", Some("a"), &[1]);
    assert!(bench.import_text(&subagent).skipped[0].1.contains("subagent of history://chats/s-"));
    bench.import_one(session("s", None, &[0, 2, 3]));
    assert_eq!(bench.import_text(&subagent).created, 1);
}

#[test]
fn subagent_is_erased_without_its_parent() {
    let bench = Bench::new();
    bench.import_one(session("s", None, &[0, 2]));
    let subagent = bench.import_one(session("s", Some("a"), &[1]));
    assert_eq!(bench.archive.erase([&subagent], &reason()).unwrap().roms, [subagent]);
}

#[test]
fn subagents_go_at_any_depth_and_stay_out_once_their_parent_is_barred() {
    let bench = Bench::new();
    let ids = [("top", None), ("child", Some("top")), ("grandchild", Some("child")), ("other", None)];
    let [top, child, grandchild, _] = ids.map(|(id, parent)| bench.import_one(rollout(id, parent)));
    let erased = bench.archive.erase([&top], &reason().all_versions(true)).unwrap();
    assert_eq!((erased.roms.len(), erased.subagents), (3, vec![child, grandchild]));
    for parent in ["top", "grandchild"] {
        let late = bench.import_text(rollout("late", Some(parent)));
        assert!(late.saved.is_empty() && late.skipped[0].1.contains("erased"), "{late:?}");
    }
    assert_eq!(bench.import_text(rollout("late", Some("other"))).created, 1);
}

#[test]
fn subagent_stays_with_a_version_of_its_parent_that_had_started_it() {
    let bench = Bench::new();
    let [_, longer] = [&[0, 2][..], &[0, 2, 4]].map(|minutes| bench.import_one(session("s", None, minutes)));
    let [early, late] =
        [("early", 1), ("late", 3)].map(|(agent, at)| bench.import_one(session("s", Some(agent), &[at])));
    let erased = bench.archive.erase([&longer], &reason().this_name(true)).unwrap();
    assert_eq!(erased.subagents, [late]);
    assert!(erased.kept_by.contains(&early), "{erased:?}");
}
