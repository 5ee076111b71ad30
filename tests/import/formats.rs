//! The rules of each chat format that its sample does not show.

use serde_json::{Value, json};

use crate::Bench;

/// The one conversation in `export`, as `role: content`.
#[track_caller]
fn transcript(export: impl ToString) -> Vec<String> {
    let bench = Bench::new();
    let report = bench.import_text(export.to_string());
    report.assert_failed(&[]);
    assert_eq!(report.saved.len(), 1, "{report:?}");
    bench.transcripts(&report).remove(0)
}

fn lines(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

fn node(parent: Option<&str>, text: &str, time: Option<u32>) -> Value {
    json!({"parent": parent, "message": {"author": {"role": "user"}, "create_time": time, "content": {"parts": [text]}}})
}

#[test]
fn unpaired_surrogates_become_replacement_characters() {
    let export = r#"[{"role": "user", "content": "a\ud83d\n\ud83d\ud83d\ude00 \ude00 힣 \\ud83d\ud83d", "\ud83d": 1}]"#;
    assert_eq!(transcript(export), ["user: a\u{fffd}\n\u{fffd}😀 \u{fffd} 힣 \\ud83d\u{fffd}"]);
}

#[test]
fn arguments_are_compact_sorted_and_exact() {
    let input = r#"{"😀": 0, "\ue000": [1.50, 123456789012345678901234567890, -0, null, true, false], "a": 1, "a": "\u00e9\u001B\/\u007f"}"#;
    let export = format!(
        r#"[{{"role": "assistant", "content": [{{"type": "tool_use", "name": "t", "input": {input}}},
        {{"type": "tool_use", "name": "none"}}, {{"type": "tool_use", "name": "scalar", "input": "12"}}]}}]"#
    );
    let written =
        "{\"a\":\"é\\u001b/\u{7f}\",\"\u{e000}\":[1.5,123456789012345678901234567890,0,null,true,false],\"😀\":0}";
    let expected =
        format!("assistant: [tool call: t]\n{written}\n\n[tool call: none]\n{{}}\n\n[tool call: scalar]\n\"12\"");
    assert_eq!(transcript(export), [expected]);
}

#[test]
fn blocks_become_pieces_and_results_split_their_message() {
    let export = json!([{"role": "USER", "content": [
        {"type": "document", "title": "a.txt", "source": {"type": "text", "data": " x\r\n"}},
        {"type": "document", "source": {"type": "base64", "data": "AAAA"}},
        {"type": "tool_result", "content": [{"type": "image", "source": {"url": "https://example.com/i"}}]},
        {"type": "tool_result", "content": " "},
        {"type": "input_audio"}, {"type": "file", "file": {"file_id": "f1"}}, {"type": "redacted_thinking", "data": "A"},
        {"type": "input_image", "image_url": "data:image/gif,AAAA"}, {"type": "voice_note", "transcript": "hi"},
    ]}]);
    let expected = [
        "user: [attachment: a.txt]\nx\n\n[attachment: unnamed]",
        "tool: [image: https://example.com/i]",
        "user: [attachment: unnamed]\n\n[attachment: f1]\n\n[image: data:image/gif]\n\nhi",
    ];
    assert_eq!(transcript(export), expected);
}

#[test]
fn timestamps_round_as_written_and_fill_in_from_before() {
    let cases = [
        ("null", "2025-03-01T10:00:00Z"),
        ("1740823200.0000005", "2025-03-01T10:00:00.000001Z"),
        ("1740823200.9999996", "2025-03-01T10:00:01Z"),
        ("1740823207500.25", "2025-03-01T10:00:07.50025Z"),
        ("1.7408232e9", "2025-03-01T10:00:00Z"),
        ("100000000000", "5138-11-16T09:46:40Z"),
        ("-0.0000015", "1969-12-31T23:59:59.999999Z"),
        (r#""2025-03-01T19:00:00.123456789012+09:00""#, "2025-03-01T10:00:00.1234567Z"),
        (r#""2025-03-01 10:00:05""#, "2025-03-01T10:00:05Z"),
        ("null", "2025-03-01T10:00:05Z"),
    ];
    let messages = cases.map(|(time, _)| format!(r#"{{"role": "user", "content": "x", "timestamp": {time}}}"#));
    let bench = Bench::new();
    let report = bench.import_text(format!(r#"{{"created_at": 1740823200, "messages": [{}]}}"#, messages.join(",\n")));
    let times: Vec<_> = bench.turns(&report.saved[0].0).iter().map(|turn| turn.timestamp().to_string()).collect();
    assert_eq!(times, cases.map(|(_, time)| time));
}

#[test]
fn chatgpt_without_a_current_node_takes_the_newest_leaf() {
    let mapping = json!({
        "root": node(Some("gone"), "root", Some(9)), "z": node(Some("root"), "undated", None),
        "a": node(Some("root"), "tied", Some(5)), "b": node(Some("root"), "greater id", Some(5)),
    });
    let export = json!({"user": {"id": 1}, "conversations": [{"current_node": "gone", "mapping": mapping}], "end": 1});
    assert_eq!(transcript(export), ["user: root", "user: greater id"]);
}

#[test]
fn chatgpt_audio_parts_are_attachments() {
    let parts = json!([
        {"content_type": "audio_transcription", "text": "said"},
        {"content_type": "audio_asset_pointer", "asset_pointer": "s://1"},
        {"content_type": "real_time_user_audio_video_asset_pointer", "audio_asset_pointer": {"asset_pointer": "s://2"}},
    ]);
    let export = json!([{"mapping": {"a": {"message": {"author": {"role": "user"}, "content": {"parts": parts}}}}}]);
    assert_eq!(transcript(export), ["user: said\n\n[attachment: s://1]\n\n[attachment: s://2]"]);
}

#[test]
fn claude_ai_follows_the_named_leaf_or_else_the_last_of_the_newest() {
    let message =
        |id, parent| json!({"uuid": id, "parent_message_uuid": parent, "sender": "human", "text": id, "created_at": 5});
    let messages = [message("a", "0"), message("b", "a"), message("c", "0")];
    assert_eq!(transcript(json!([{"chat_messages": messages}])), ["user: c"]);
    assert_eq!(
        transcript(json!([{"chat_messages": messages, "current_leaf_message_uuid": "b"}])),
        ["user: a", "user: b"]
    );
}

#[test]
fn sharegpt_lines_are_not_a_wrapped_list() {
    let calls = r#"[{"name": "a", "arguments": {}}, {"name": "b", "arguments": "{\"x\": 1}"}]"#;
    let turns = json!([{"from": "function_call", "value": calls}, {"from": "function_call", "value": "[]"}]);
    let expected = ["assistant: [tool call: a]\n{}\n\n[tool call: b]\n{\"x\":1}", "assistant: []"];
    assert_eq!(transcript(lines(&[json!({"conversations": []}), json!({"conversations": turns})])), expected);
    assert_eq!(transcript(json!({"id": 7, "conversations": turns})), expected);
}

#[test]
fn claude_code_keeps_a_sub_agents_own_file_and_ignores_faults_off_the_branch() {
    let line = |id, parent: Option<&str>, role| json!({"type": "user", "uuid": id, "parentUuid": parent, "isSidechain": true, "message": {"role": role, "content": id}});
    let export =
        lines(&[line("a", None, "user"), line("rewound", Some("a"), "narrator"), line("b", Some("a"), "user")]);
    assert_eq!(transcript(export), ["user: a", "user: b"]);
}

#[test]
fn codex_undoes_no_more_turns_than_there_are() {
    let said =
        |role, text| json!({"type": "response_item", "payload": {"type": "message", "role": role, "content": text}});
    let undo = json!({"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1e18}});
    let export = [
        said("system", "<turn_aborted>"),
        said("user", "a"),
        said("assistant", "b"),
        said("user", "c"),
        undo,
        said("user", "d"),
    ];
    assert_eq!(transcript(lines(&export)), ["system: <turn_aborted>", "user: d"]);
}

#[test]
fn scraper_rom_is_checked_against_its_own_hash() {
    let body = "# ROM:ChatHistory\r\n\r\n## Turn:1\r\n@role: user\r\n@time: 2025-03-01T10:00:01Z\r\n\r\nhi\r\n";
    let hash = romdb::Digest::of(format!("a\nb\n{body}"));
    let rom = format!("---\r\nrom_id: 'a'\r\ngenerated_at: 'b'\r\nsignature:\r\n  hash: '{hash}'\r\n---\r\n{body}");
    assert_eq!(transcript(&rom), ["user: hi"]);
    assert_eq!(transcript(body), ["user: hi"]);
    let bench = Bench::new();
    bench.import_text(rom.replace("hi\r", "ho\r")).assert_failed(&[("chat.json", "does not match the scraper's hash")]);
    let signed = crate::history("history://a/b", "hi");
    bench.import_text(signed.markdown()).assert_failed(&[("chat.json", "signed HistoryROM")]);
}

#[test]
fn deep_branch_needs_no_stack() {
    const DEPTH: usize = 100_000;
    let message = r#""message":{"author":{"role":"user"},"content":{"text":"x"}}"#;
    let nodes: Vec<_> = (0..DEPTH).map(|node| format!(r#""{node}":{{"parent":"{}",{message}}}"#, node + 1)).collect();
    assert_eq!(transcript(format!(r#"[{{"mapping":{{{}}}}}]"#, nodes.join(","))).len(), DEPTH);
}

#[test]
fn deep_nesting_is_passed_over_or_refused() {
    let deep = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
    assert_eq!(transcript(format!(r#"[{{"role": "user", "content": "x", "other": {deep}}}]"#)), ["user: x"]);
    let call = format!(r#"[{{"role": "user", "content": [{{"type": "tool_use", "input": {deep}}}]}}]"#);
    Bench::new().import_text(call).assert_failed(&[("chat.json", "deeper than 128 levels")]);
}
