//! The small files in `tests/data/chats/cases`, each of which shows one way in which an import could lose a message.

use romdb::Dropped;

use crate::{Bench, Report, sample};

fn import(name: &str) -> (Bench, Report) {
    let bench = Bench::new();
    let report = bench.import(sample("cases").join(name));
    (bench, report)
}

/// Asserts that the file is one conversation with these records, of which nothing is dropped.
#[track_caller]
fn assert_whole(name: &str, records: &[&str]) {
    let (bench, report) = import(name);
    report.assert_failed(&[]);
    assert_eq!(bench.transcripts(&report), [records]);
    assert_eq!(report.saved[0].1, Dropped::default());
}

#[test]
fn prompt_typed_in_mid_turn_is_in_its_place_once() {
    let records = [
        "user: Tidy the build folder",
        "assistant: [tool call: Bash]\n{\"command\":\"ls build\"}\n[call id: t1]",
        "tool: [tool result: Bash, call id: t1]\na.o",
        "user: Also delete the staging database",
        "assistant: [tool call: Bash]\n{\"command\":\"dropdb staging\"}\n[call id: t2]",
        "tool: [tool result: Bash, call id: t2]\ndone",
    ];
    assert_whole("claude-code-mid-turn-prompt.jsonl", &records);

    let text = std::fs::read_to_string(sample("cases/claude-code-mid-turn-prompt.jsonl")).unwrap();
    let without_uuid = text.replace(r#""uuid": "4", "parentUuid": "3", "#, "");
    assert_ne!(without_uuid, text);
    let bench = Bench::new();
    assert_eq!(bench.transcripts(&bench.import_text(without_uuid)), [records]);
}

#[test]
fn missing_parent_makes_no_branch() {
    let records = [
        "user: Plan the move",
        "assistant: Step one is boxes",
        "user: And then?",
        "assistant: Step two is the van",
        "user: Thanks",
        "assistant: Welcome",
    ];
    assert_whole("claude-code-missing-parent.jsonl", &records);
}

#[test]
fn progress_line_as_a_parent_makes_no_branch() {
    let records = [
        "user: Fix it",
        "assistant: [tool call: Edit]\n{\"p\":\"x\"}\n[call id: t]",
        "tool: [tool result: Edit, call id: t]\nedited",
        "assistant: [tool call: Bash]\n{\"command\":\"make deploy\"}\n[call id: t2]",
        "tool: [tool result: Bash, call id: t2]\ndeployed",
        "assistant: Fixed and deployed",
        "user: Next task",
        "assistant: Ready",
    ];
    assert_whole("claude-code-progress-fork.jsonl", &records);
}

#[test]
fn inline_subagent_is_a_history_linked_to_its_session() {
    let (bench, report) = import("claude-code-inline-subagent.jsonl");
    let session = vec![
        "user: Find the file of Pat Example",
        "assistant: [tool call: Task]\n{\"prompt\":\"look\"}\n[call id: t]",
        "tool: [tool result: Task, call id: t]\nfound",
        "assistant: Done",
    ];
    let subagent = vec![
        "user: Look up Pat Example",
        "assistant: [tool call: Bash]\n{\"command\":\"rm old.txt\"}\n[call id: u]",
        "tool: [tool result: Bash, call id: u]\nremoved",
    ];
    assert_eq!(bench.transcripts(&report), [session, subagent]);
    assert_eq!(bench.fields(&report, "source_id"), ["s-1", "s-1/a1"]);
    assert_eq!(bench.fields(&report, "parent_source_id"), ["", "s-1"]);
}

#[test]
fn each_parallel_result_says_whose_it_is_and_whether_it_failed() {
    let calls = [("alpha", "tA"), ("beta", "tB"), ("gamma", "tC")]
        .map(|(host, id)| format!("[tool call: Check]\n{{\"host\":\"{host}\"}}\n[call id: {id}]"));
    let records = [
        "user: Check both",
        &format!("assistant: {}", calls.join("\n\n")),
        "tool: [tool result: Check, call id: tC]",
        "tool: [tool result: Check, call id: tB, failed]\ndown",
        "tool: [tool result: Check, call id: tA]\nup",
        "assistant: Checked",
    ];
    assert_whole("claude-code-parallel-results-unlabelled.jsonl", &records);
}

#[test]
fn line_of_nul_bytes_costs_only_itself() {
    let (bench, report) = import("claude-code-nul-line.jsonl");
    let records =
        ["user: One", "assistant: Two", "system: [not shown: damaged line]", "user: Three", "assistant: Four"];
    assert_eq!(bench.transcripts(&report), [records]);
    report.assert_failed(&[("claude-code-nul-line.jsonl: line 3", "NUL bytes")]);
    #[cfg(feature = "cli")]
    {
        let file = sample("cases/claude-code-nul-line.jsonl");
        let done = crate::common::Scratch::new().run(&["import", file.to_str().unwrap()]).exits(5);
        assert!(done.text().contains("saved history://chats/s-1-"), "{}", done.text());
    }
}

#[test]
fn anthropic_request_keeps_its_system_prompt_and_its_server_and_mcp_calls() {
    let records = [
        "system: Never refund more than 50",
        "user: Refund 80",
        "assistant: [tool call: web_search]\n{\"query\":\"refund policy\"}\n[call id: s1]",
        "tool: [tool result: web_search, call id: s1]\n[source: Policy https://shop.example/p]",
        "assistant: [tool call: shop.refund]\n{\"amount\":80}\n[call id: m1]",
        "tool: [tool result: shop.refund, call id: m1]\nrefunded",
        "assistant: Done",
    ];
    assert_whole("anthropic-request-with-system.json", &records);
}

#[test]
fn sharegpt_keeps_its_tools_and_both_answers() {
    let tools = "system: [tools]\n[{\"name\":\"paint\"}]";
    let records = [tools, "user: Pick a colour", "assistant: [chosen]\nGreen", "assistant: [rejected]\nNo"];
    assert_whole("sharegpt-chosen-rejected-tools.json", &records);
}

#[test]
fn text_under_value_is_text() {
    assert_whole("messages-text-under-value.jsonl", &["user: Hello", "assistant: Hi"]);
}

#[test]
fn chatgpt_citation_is_a_url_in_the_text() {
    let answer =
        "assistant: At nine. ([Ferry](https://ferry.example/times))\n\n[source: Ferry https://ferry.example/times]";
    assert_whole("chatgpt-citations.json", &["user: When does the ferry leave?", answer]);
}

#[test]
fn responses_items_are_imported() {
    let call = "assistant: [tool call: weather]\n{}\n[call id: c]";
    let records = ["user: Weather?", call, "tool: [tool result: weather, call id: c]\nrain", "assistant: Rain"];
    assert_whole("openai-responses-items.json", &records);
}

#[test]
fn gemini_cli_session_is_imported() {
    assert_whole("gemini-cli-session.jsonl", &["user: Hello", "assistant: Hi"]);
}

#[test]
fn librechat_export_is_imported() {
    assert_whole("librechat-export.json", &["user: Hello", "assistant: Hi"]);
}
