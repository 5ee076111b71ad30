//! The rules of each chat format that its sample does not show.

use serde_json::{Value, json};

use crate::Bench;

/// The one conversation in `export`, as `role: content`.
#[track_caller]
pub(crate) fn transcript(export: impl ToString) -> Vec<String> {
    let bench = Bench::new();
    let report = bench.import_text(export.to_string());
    report.assert_failed(&[]);
    assert_eq!(report.saved.len(), 1, "{report:?}");
    bench.transcripts(&report).remove(0)
}

pub(crate) fn lines(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

fn node(parent: Option<&str>, text: &str, time: Option<u32>) -> Value {
    json!({"parent": parent, "message": {"author": {"role": "user"}, "create_time": time, "content": {"parts": [text]}}})
}

#[test]
fn unpaired_surrogates_become_replacement_characters() {
    let export = r#"[{"role": "user", "content": "a\ud83d\n\ud83d\ud83d\ude00 \ude00 힣 \\ud83d\ud83d", "\ud83d": 1}]"#;
    assert_eq!(
        transcript(export),
        ["user: a\u{fffd}\n\u{fffd}😀 \u{fffd} 힣 \\ud83d\u{fffd}\n\n[not shown: \u{fffd}]"]
    );
}

#[test]
fn arguments_are_compact_sorted_and_exact() {
    let input = r#"{"😀": 0, "\ue000": [1.50, 1234567890.123456789, 123456789012345678901234567890, -0, null, true, false], "a": 1, "a": "\u00e9\u001B\/\u007f"}"#;
    let export = format!(
        r#"[{{"role": "assistant", "content": [{{"type": "tool_use", "name": "t", "input": {input}}},
        {{"type": "tool_use", "name": "none"}}, {{"type": "tool_use", "name": "scalar", "input": "12"}}]}}]"#
    );
    let written = "{\"a\":1,\"a\":\"é\\u001b/\u{7f}\",\"\u{e000}\":[1.5,1234567890.123456789,123456789012345678901234567890,0,null,true,false],\"😀\":0}";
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
        "tool: [tool result]",
        "user: [attachment: unnamed]\n\n[attachment: f1]\n\n[not shown: block redacted_thinking]\n\n[image: data:image/gif]\n\nhi",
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
fn odd_links_in_a_tree_of_messages_lose_none() {
    let mapping = json!({
        "a": node(None, "first", Some(1)), "b": node(Some("gone"), "orphan", Some(2)),
        "c": node(Some("d"), "round", Some(3)), "d": node(Some("c"), "and round", Some(4)),
    });
    let expected = ["user: first", "user: orphan", "user: round", "user: and round"];
    assert_eq!(transcript(json!([{"current_node": "b", "mapping": mapping}])), expected);

    let message = |id, parent, sender| json!({"uuid": id, "parent_message_uuid": parent, "sender": sender, "text": id});
    let messages = [message("a", "0", "human"), message("b", "0", "assistant"), message("c", "gone", "human")];
    assert_eq!(transcript(json!([{"chat_messages": messages}])), ["user: a", "assistant: b", "user: c"]);
}

#[test]
fn chatgpt_marks_are_resolved_in_answers_only() {
    let mark = "\u{e200}cite\u{e202}turn0\u{e201}";
    let export =
        |role| json!([{"mapping": {"a": {"message": {"author": {"role": role}, "content": {"parts": [mark]}}}}}]);
    assert_eq!(transcript(export("assistant")), ["assistant: [cite: turn0]"]);
    assert_eq!(transcript(export("user")), [format!("user: {mark}")]);
}

#[test]
fn librechat_keeps_the_newest_answer_and_links_its_subagent() {
    let message = |id, parent, content| json!({"messageId": id, "parentMessageId": parent, "isCreatedByUser": id == "1", "content": content});
    let call = json!({"id": "t", "name": "subagent", "subagent_content": [{"type": "text", "text": "inside"}]});
    let messages = [
        message("1", "0", json!("ask")),
        message("2", "1", json!("regenerated")),
        message("3", "1", json!([{"type": "tool_call", "tool_call": call}])),
    ];
    let bench = Bench::new();
    let report = bench.import_text(json!({"conversationId": "c", "messages": messages}).to_string());
    let parent = vec!["user: ask", "assistant: [tool call: subagent]\n{}\n[call id: t]"];
    assert_eq!(bench.transcripts(&report), [parent, vec!["assistant: inside"]]);
    assert_eq!(report.saved[0].1.branches, 1);
    assert_eq!(bench.fields(&report, "parent_source_id"), ["", "c"]);
}

#[test]
fn messages_are_found_wherever_an_api_lists_them() {
    let message = json!({"role": "assistant", "content": "Hi"});
    for key in ["messages", "contents", "conversations", "history", "input", "output"] {
        assert_eq!(transcript(json!({key: [message]})), ["assistant: Hi"], "{key}");
    }
    assert_eq!(transcript(json!({"choices": [{"message": message}]})), ["assistant: Hi"]);
}

#[test]
fn marker_names_what_is_not_shown_and_dropped_counts_it() {
    let blocks = json!([{"type": "hologram", "of": "x"}, {"type": "hologram"}, "Hi"]);
    let bench = Bench::new();
    let report = bench.import_text(json!([{"role": "user", "content": blocks, "mood": 1, "none": null}]).to_string());
    assert_eq!(bench.transcripts(&report), [["user: [not shown: block hologram ×2]\n\nHi\n\n[not shown: mood]"]]);
    assert_eq!(report.saved[0].1.not_shown, 3);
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

/// Parsing the long message once for each of its siblings would take minutes.
#[test]
fn long_message_with_many_siblings_is_read_once() {
    let long = "x".repeat(2 << 20);
    let mut mapping = json!({"a": node(None, "root", None), "b": node(Some("a"), &long, Some(9))});
    for sibling in 0..20_000 {
        mapping[format!("c{sibling}")] = json!({"parent": "a"});
    }
    assert_eq!(transcript(json!([{"mapping": mapping}])), ["user: root".into(), format!("user: {long}")]);
}

#[test]
fn deep_nesting_leaves_a_marker() {
    let nested = |opening: &str, closing: &str| format!("{}1{}", opening.repeat(10_000), closing.repeat(10_000));
    let message = |rest: String| transcript(format!(r#"[{{"role": "user", {rest}}}]"#)).pop().unwrap();
    let lists = nested("[", "]");
    assert_eq!(message(format!(r#""content": "x", "other": {lists}"#)), "user: x\n\n[not shown: other]");
    let call = message(format!(r#""content": [{{"type": "tool_use", "input": {lists}}}]"#));
    assert_eq!(call, "user: [tool call: unnamed]\n…\n\n[not shown: value of too many levels]");
    let results = nested(r#"{"type": "tool_result", "content": "#, "}");
    assert_eq!(message(format!(r#""content": {results}"#)), "tool: [not shown: content of too many levels]");
    let citations = nested(r#"{"items": "#, "}");
    assert_eq!(message(format!(r#""content": "x", "citations": {citations}"#)), "user: x\n\n[not shown: items]");
}
