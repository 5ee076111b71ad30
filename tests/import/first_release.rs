//! Archives of romdb 0.1, which stored less of a conversation. What that version imported keeps its name, and what it
//! erased stays out.

use romdb::{Archive, EraseOptions, ImportOptions, Key};
use serde_json::{Value, json};

use crate::{Bench, sample};

/// Ways to write a question and its answer that romdb 0.1 read as just those two texts.
fn fuller_forms(question: &str, answer: &str) -> [Value; 4] {
    let (asked, answered) =
        (json!({"role": "user", "content": question}), json!({"role": "assistant", "content": answer}));
    let searched = json!([
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
        {"type": "text", "text": answer, "citations": [{"url": "https://example.com"}]},
    ]);
    [
        json!({"system": "Be brief", "tools": [{"name": "look"}], "messages": [asked, answered]}),
        json!({"messages": [{"role": "user", "name": "alice", "content": question, "mood": "calm"}, answered]}),
        json!({"messages": [asked, {"role": "assistant", "content": searched}]}),
        json!({"messages": [asked, {"role": "tool", "tool_call_id": "c", "content": ""}, answered]}),
    ]
}

fn plain_form(question: &str, answer: &str) -> String {
    json!({"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}).to_string()
}

fn restored(archive: &[u8]) -> Bench {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("archive.romdb");
    std::fs::write(&path, archive).unwrap();
    Bench { archive: Archive::open(path, Key::from_seed(&[1; 32])).unwrap(), folder }
}

/// romdb 0.1.0 made this archive. It imported `claude-code-missing-parent.jsonl` as `s-1`, and erased that history by
/// name. The archive holds the session `s-2`, the subagent `b2` that got its prompt from `s-2`, and a subagent `c3`
/// that began at the same time.
fn sessions() -> Bench {
    restored(include_bytes!("../data/sessions-0.1.0.romdb"))
}

#[test]
fn session_that_the_first_release_misread_and_erased_stays_out_until_it_goes_on() {
    let (bench, session) =
        (sessions(), std::fs::read_to_string(sample("cases/claude-code-missing-parent.jsonl")).unwrap());
    assert!(bench.import_text(&session).skipped[0].1.contains("erased from this archive as history://chats/s-1-"));
    let message = json!({"role": "user", "content": "One more thing"});
    let later = json!({"type": "user", "sessionId": "s-1", "timestamp": "2099-01-01T00:00:00Z", "message": message});
    assert_eq!(bench.import_text(format!("{session}{later}\n")).created, 1);
}

#[test]
fn unlinked_subagent_goes_with_the_session_that_gave_its_prompt() {
    let bench = sessions();
    let [own, other, session] = ["agent-b2", "agent-c3", "s-2"]
        .map(|stem| bench.archive.list(&format!("history://chats/{stem}-")).next().unwrap().unwrap().id().clone());
    let erased = bench.archive.erase([&session], &EraseOptions::new("request")).unwrap();
    assert_eq!((erased.subagents, erased.possible_subagents), (vec![own], vec![other]));
}

/// A name ends in a hash of the history's content, so the same name means the same bytes.
#[test]
fn conversation_that_shows_nothing_more_keeps_its_name() {
    let names = [
        ("aikernel-markdown.md", "aikernel-markdown-e99419759100"),
        ("aikernel-records.json", "aikernel-records-9501ed0ac66a"),
        ("aikernel-rom.rom", "aikernel-rom-a8a771623ae6"),
        ("chatgpt-split.zip", "264d2907-9140-4bd8-b1a9-eb45351b8b11-492ee8194cb3"),
        ("chatgpt-tree.json", "4bdfae5d-248a-48a1-8769-c41544bbca1f-9f39d574d3a6"),
        ("claude-ai-flat.json", "c029e3fb-43fd-493e-a05c-b629f7484b5c-a6dea2c5c449"),
        ("openai-lines.jsonl", "openai-lines-fcef818b09b8"),
        ("sharegpt.json", "k3_7-80d7d8520321"),
    ];
    let bench = Bench::new();
    for (file, name) in names {
        let report = bench.try_import(sample(file), &ImportOptions::new()).unwrap();
        assert_eq!(report.saved.last().unwrap().0.name(), name);
    }
}

/// romdb 0.1.0 made this archive, and erased every version of Alice's chat, which has no id.
#[test]
fn fuller_form_of_a_chat_that_the_first_release_erased_stays_out() {
    let bench = restored(include_bytes!("../data/bars-0.1.0.romdb"));
    let import = |chat: Value| bench.try_import(bench.write("alice.json", chat.to_string()), &ImportOptions::new());
    for (erased, other) in fuller_forms("I am Alice", "Hello").into_iter().zip(fuller_forms("I am Allie", "Hello")) {
        let report = import(erased).unwrap();
        assert!(report.saved.is_empty() && report.skipped[0].1.contains("erased"), "{report:?}");
        assert_eq!(import(other).unwrap().saved.len(), 1);
    }
}

#[test]
fn fuller_form_of_a_history_that_was_erased_with_no_bar_stays_out() {
    let with_id = |mut chat: Value| {
        chat["id"] = "ticket-17".into();
        chat.to_string()
    };
    let bench = Bench::new();
    let plain = bench.import_text(with_id(plain_form("My card is 4111", "Noted").parse().unwrap())).saved.remove(0).0;
    bench.archive.erase([&plain], &EraseOptions::new("request")).unwrap();
    for fuller in fuller_forms("My card is 4111", "Noted") {
        let report = bench.import_text(with_id(fuller));
        assert!(report.saved.is_empty() && report.skipped[0].1.contains(plain.as_str()), "{report:?}");
    }
    let [redacted, ..] = fuller_forms("My card is XXXX", "Noted");
    assert!(bench.import_text(with_id(redacted.clone())).skipped[0].1.contains("may repeat what was erased"));
    assert_eq!(bench.import_text(with_id(redacted).replace("ticket-17", "ticket-17-redacted")).created, 1);
}

/// romdb 0.1 kept ChatGPT's marks of citations as they were.
#[test]
fn chatgpt_answer_is_known_by_its_unresolved_marks() {
    let answer = "At nine. \u{e200}cite\u{e202}turn0\u{e201}";
    let node = |parent, role, text| json!({"parent": parent, "message": {"author": {"role": role}, "content": {"parts": [text]}}});
    let export =
        json!([{"mapping": {"a": node("", "user", "When is the ferry?"), "b": node("a", "assistant", answer)}}]);
    let bench = Bench::new();
    let plain = bench.import_text(plain_form("When is the ferry?", answer)).saved.remove(0).0;
    bench.archive.erase([&plain], &EraseOptions::new("request").all_versions(true)).unwrap();
    assert_eq!(bench.import_text(export.to_string()).saved, []);
}

#[test]
fn plain_and_fuller_histories_are_versions_of_each_other() {
    let every_version = EraseOptions::new("request").all_versions(true);
    let plain = plain_form("My card is 4111", "Noted");
    for (fuller, named) in fuller_forms("My card is 4111", "Noted").iter().zip([0, 1, 0, 1]) {
        let (bench, files) = (Bench::new(), [plain.clone(), fuller.to_string()]);
        let ids = files.each_ref().map(|file| bench.import_text(file).saved.remove(0).0);
        assert_eq!(bench.archive.erase([&ids[named]], &every_version).unwrap().roms.len(), 2, "{fuller}");
        for file in files {
            assert_eq!(bench.import(bench.write("renamed.json", file)).saved, [], "{fuller}");
        }
    }
}
