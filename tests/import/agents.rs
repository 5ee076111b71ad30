//! The logs of coding agents: rewinds, subagents, repeats and damaged lines.

use serde_json::{Value, json};

use crate::formats::{lines, transcript};
use crate::{Bench, Report};

/// A line of Claude Code's session `s`.
fn line(uuid: &str, parent: Option<&str>, role: &str, content: impl Into<Value>) -> Value {
    let message = json!({"role": role, "content": content.into()});
    json!({"type": role, "uuid": uuid, "parentUuid": parent, "sessionId": "s", "message": message})
}

/// A line whose text is its uuid.
fn said(uuid: &str, parent: &str, role: &str) -> Value {
    line(uuid, Some(parent), role, uuid)
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn import(objects: &[Value]) -> (Bench, Report) {
    let bench = Bench::new();
    let report = bench.import_text(lines(objects));
    report.assert_failed(&[]);
    (bench, report)
}

/// The contents of the first history, and how many other branches it has.
fn visible(objects: &[Value]) -> (String, u64) {
    let (bench, report) = import(objects);
    let contents: Vec<_> = bench.turns(&report.saved[0].0).iter().map(|turn| turn.content().to_owned()).collect();
    (contents.join(" "), report.saved[0].1.branches)
}

fn item(payload: Value) -> Value {
    json!({"type": "response_item", "payload": payload})
}

fn event(payload: Value) -> Value {
    json!({"type": "event_msg", "payload": payload})
}

#[test]
fn claude_code_rewind_is_two_prompts_after_one_message() {
    let start = [said("a", "", "user"), said("b", "a", "assistant"), said("old", "b", "user")];
    let then = |more: &[Value]| visible(&[&start, more].concat());
    let answer = said("answer", "old", "assistant");
    assert_eq!(then(&[answer.clone(), said("new", "b", "user")]), ("a b new".into(), 1));
    assert_eq!(then(&[said("new", "b", "user"), answer.clone()]), ("a b old answer".into(), 1));

    // A late line of the abandoned turn does not lead the session back to it.
    let hook = json!({"type": "progress", "uuid": "p", "parentUuid": "answer", "data": {"type": "hook_progress"}});
    let late = [answer.clone(), said("new", "b", "user"), hook, said("lost", "never-written", "assistant")];
    assert_eq!(then(&late), ("a b new lost".into(), 1));

    assert_eq!(then(&[said("retry", "b", "assistant")]), ("a b old retry".into(), 0));
    assert_eq!(
        then(&[said("loop", "loop", "user"), line("root", None, "user", "root")]),
        ("a b old loop root".into(), 0)
    );
    let notice = line("n", Some("b"), "user", "<task-notification>");
    assert_eq!(then(&[answer, notice]), ("a b old answer <task-notification>".into(), 0));
}

#[test]
fn claude_code_prompts_that_hang_from_a_tool_call_are_no_edits() {
    let call = line("call", Some("a"), "assistant", json!([{"type": "tool_use", "name": "Edit"}]));
    let session = [said("a", "", "user"), call, said("b", "call", "user"), said("c", "call", "user")];
    assert_eq!(visible(&session), ("a [tool call: Edit]\n{} b c".into(), 0));
}

#[test]
fn claude_code_late_errors_commands_and_a_second_terminal_are_no_rewinds() {
    let turns = [
        line("q1", None, "user", "q1"),
        said("a1", "q1", "assistant"),
        said("q2", "a1", "user"),
        said("a2", "q2", "assistant"),
    ];
    let after = |more: &[Value]| visible(&[&turns[..], more].concat());
    let error = json!({"type": "system", "subtype": "api_error", "uuid": "e", "parentUuid": "a1", "error": "busy"});
    assert_eq!(after(&[error, said("q3", "e", "user")]), ("q1 a1 q2 a2 [api_error]\nbusy q3".into(), 0));
    assert_eq!(after(&[said("q3", "a1", "user"), said("q4", "a2", "user"), said("q5", "q3", "user")]).1, 0);
    let command = line("c", Some("a1"), "user", "<command-name>/model</command-name>");
    assert_eq!(after(std::slice::from_ref(&command)).1, 0);
    assert_eq!(after(&[command, said("q3", "c", "user")]).1, 1);
}

#[test]
fn claude_code_hooks_mentioned_files_and_queued_commands_are_shown_once_with_no_marker() {
    let attached = |attachment| json!({"type": "attachment", "attachment": attachment});
    let objects = [
        json!({"type": "queue-operation", "operation": "enqueue", "sessionId": "s", "content": "/review it"}),
        with(line("q", None, "user", "<command-name>/review</command-name>it"), json!({"promptSource": "typed"})),
        attached(
            json!({"type": "hook_success", "hookName": "Start", "content": "hi", "stdout": "hi\n", "exitCode": 0}),
        ),
        attached(json!({"type": "file", "filename": "a", "content": {"type": "text", "file": {"content": "text"}}})),
    ];
    let expected = "<command-name>/review</command-name>it [context: hook_success Start]\nhi [context: file a]\ntext";
    assert_eq!(visible(&objects).0, expected);
}

#[test]
fn codex_search_and_plan_are_not_repeated_by_their_events() {
    let action = json!({"query": "tides"});
    let answer = json!([{"type": "output_text", "text": "<proposed_plan>\nSail\n</proposed_plan>"}]);
    let objects = [
        event(json!({"type": "web_search_end", "call_id": "w", "query": "tides", "action": action})),
        item(json!({"type": "web_search_call", "action": action})),
        event(json!({"type": "item_completed", "item": {"type": "Plan", "text": "Sail"}})),
        item(json!({"type": "message", "role": "assistant", "content": answer})),
    ];
    let shown = visible(&objects).0;
    assert_eq!([shown.matches("tides").count(), shown.matches("Sail").count()], [1, 1], "{shown}");
}

#[test]
fn claude_code_line_that_is_written_again_is_shown_once_unless_it_differs() {
    let (first, changed) = (said("a", "", "user"), line("a", None, "user", "changed"));
    assert_eq!(visible(&[first.clone(), said("b", "a", "assistant"), first, changed]), ("a b changed".into(), 0));
}

#[test]
fn claude_code_prompt_that_never_leaves_the_queue_is_shown() {
    let queued = |text| json!({"type": "queue-operation", "operation": "enqueue", "sessionId": "s", "content": text});
    let session = [said("a", "", "user"), queued("b"), queued("never"), said("b", "a", "user")];
    assert_eq!(transcript(lines(&session)), ["user: a", "user: [queued]\nnever", "user: b"]);
}

#[test]
fn claude_code_title_is_the_users_else_the_models_else_the_summary() {
    let custom = json!({"type": "custom-title", "customTitle": "Mine", "sessionId": "s"});
    let generated = json!({"type": "ai-title", "aiTitle": "Made", "sessionId": "s"});
    let summary = json!({"type": "summary", "summary": "Summed", "leafUuid": "a"});
    let session = [custom, generated, summary, said("a", "", "user")];
    for (first, title) in ["Mine", "Made", "Summed"].into_iter().enumerate() {
        let (bench, report) = import(&session[first..]);
        assert_eq!(bench.fields(&report, "title"), [title]);
    }
}

#[test]
fn claude_code_subagents_with_no_id_are_told_apart_by_their_links() {
    let side = |uuid, parent, role| with(line(uuid, parent, role, uuid), json!({"isSidechain": true}));
    let (bench, report) = import(&[
        said("a", "", "user"),
        side("x", None, "user"),
        side("y", None, "user"),
        side("x2", Some("x"), "assistant"),
        side("y2", Some("y"), "assistant"),
    ]);
    assert_eq!(bench.transcripts(&report)[1..], [["user: x", "assistant: x2"], ["user: y", "assistant: y2"]]);
    assert_eq!(bench.fields(&report, "parent_source_id"), ["", "s", "s"]);
}

#[test]
fn claude_code_subagent_is_the_same_history_inline_and_in_its_own_file() {
    let own = with(said("x", "", "user"), json!({"isSidechain": true, "agentId": "a1"}));
    let (_, inline) = import(&[said("a", "", "user"), own.clone()]);
    assert_eq!(import(&[own]).1.ids(), inline.ids()[1..]);
}

#[test]
fn claude_code_subagent_of_the_sdk_is_named_by_its_call() {
    let (bench, report) =
        import(&[said("a", "", "user"), with(said("x", "", "assistant"), json!({"parent_tool_use_id": "t"}))]);
    assert_eq!(bench.fields(&report, "source_id"), ["s", "s/t"]);
}

#[test]
fn claude_code_progress_lines_stand_in_for_a_subagents_own() {
    let relay = |message| {
        let data = json!({"type": "agent_progress", "agentId": "a1", "prompt": "task", "message": message});
        json!({"type": "progress", "data": data})
    };
    let mut session = vec![said("a", "", "user"), relay(said("task", "", "user")), relay(said("x", "", "assistant"))];
    let (bench, report) = import(&session);
    assert_eq!(bench.transcripts(&report), [vec!["user: a"], vec!["user: task", "assistant: x"]]);
    assert_eq!(bench.fields(&report, "parent_source_id"), ["", "s"]);

    let own = with(said("own", "", "user"), json!({"isSidechain": true, "agentId": "a1"}));
    bench.write("project/s.jsonl", lines(&session));
    bench.write("project/s/subagents/agent-a1.jsonl", lines(std::slice::from_ref(&own)));
    assert_eq!(bench.transcripts(&bench.import(bench.path("project"))), [["user: own"], ["user: a"]]);

    session.push(own);
    let (bench, report) = import(&session);
    assert_eq!(bench.transcripts(&report), [["user: a"], ["user: own"]]);
}

#[test]
fn codex_undoes_no_more_turns_than_there_are() {
    let said = |role, text| item(json!({"type": "message", "role": role, "content": text}));
    let undo = event(json!({"type": "thread_rolled_back", "num_turns": 1e18}));
    let rollout =
        [said("system", "s"), said("user", "a"), said("assistant", "b"), said("user", "c"), undo, said("user", "d")];
    assert_eq!(visible(&rollout), ("s d".into(), 1));
}

#[test]
fn codex_shows_a_text_again_if_only_an_undone_turn_had_it() {
    let said = |role, text| item(json!({"type": "message", "role": role, "content": text}));
    let context = |text| json!({"type": "turn_context", "payload": {"user_instructions": text}});
    let answer = || event(json!({"type": "agent_message", "message": "b"}));
    let undo = || event(json!({"type": "thread_rolled_back", "num_turns": 1}));

    let instruction = [said("user", "a"), context("rule"), undo(), said("user", "c"), context("rule")];
    assert_eq!(visible(&instruction), ("c [context]\nrule".into(), 1));
    let later_event = [said("user", "a"), said("assistant", "b"), undo(), said("user", "c"), answer()];
    assert_eq!(visible(&later_event), ("c b".into(), 1));
    let earlier_event = [said("user", "a"), answer(), said("user", "c"), said("assistant", "b"), undo()];
    assert_eq!(visible(&earlier_event), ("a b".into(), 1));
}

#[test]
fn codex_rollback_repeats_no_kept_text_and_revives_no_undone_prompt() {
    let prompt = |text| item(json!({"type": "message", "role": "user", "content": text}));
    let typed = |text| event(json!({"type": "user_message", "message": text}));
    let context = || json!({"type": "turn_context", "payload": {"user_instructions": "rule"}});
    let undo = || event(json!({"type": "thread_rolled_back", "num_turns": 1}));

    let kept = [context(), prompt("a"), context(), undo(), prompt("b"), context()];
    assert_eq!(visible(&kept), ("[context]\nrule b".into(), 1));
    assert_eq!(visible(&[typed("a"), prompt("a"), undo(), typed("b"), prompt("b")]), ("b".into(), 1));
    assert_eq!(visible(&[typed("a"), prompt("a"), undo(), typed("a"), prompt("a")]), ("a".into(), 1));
}

#[test]
fn codex_result_is_one_record_that_takes_its_failure_from_the_event() {
    let call = item(json!({"type": "function_call", "call_id": "c", "name": "shell"}));
    let end = |output| event(json!({"type": "exec_command_end", "call_id": "c", "stdout": output, "exit_code": 1}));
    let output = |text| item(json!({"type": "function_call_output", "call_id": "c", "output": text}));
    let results = |more: &[Value]| transcript(lines(&[std::slice::from_ref(&call), more].concat())).split_off(1);
    let failed = |text| format!("tool: [tool result: shell, call id: c, failed]\n{text}");

    assert_eq!(results(&[end("no"), output("no")]), [failed("no")]);
    assert_eq!(results(&[end("no")]), [failed("no")]);
    assert_eq!(results(&[end("no, never"), output("no")]), [failed("no\n\n[not shown: output as displayed]")]);
    let with_code = "Exit code: 1\nOutput:\nno";
    assert_eq!(results(&[output(with_code), end("no")]), [failed(with_code)]);
    let running = "tool: [tool result: shell, call id: c]\nrunning".to_owned();
    assert_eq!(results(&[output("running"), end("no")]), [running, failed("no")]);
}

#[test]
fn codex_subagent_names_its_parent() {
    let source = json!({"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}});
    let header = json!({"type": "session_meta", "payload": {"id": "child", "source": source}});
    let (bench, report) = import(&[header, event(json!({"type": "user_message", "message": "Look"}))]);
    assert_eq!(bench.transcripts(&report), [["user: Look"]]);
    assert_eq!(bench.fields(&report, "parent_source_id"), ["parent"]);
}

#[test]
fn gemini_rewind_takes_out_a_message_and_all_after_it() {
    let header = json!({"sessionId": "g", "projectHash": "h"});
    let said = |id| json!({"id": id, "type": "user", "content": id});
    let rewind = |id| json!({"$rewindTo": id});
    assert_eq!(visible(&[header.clone(), said("a"), said("b"), said("c"), rewind("b"), said("d")]), ("a d".into(), 1));
    assert_eq!(
        visible(&[header.clone(), said("a"), rewind("x")]),
        ("a [not shown: rewind to an unknown message]".into(), 0)
    );

    let call = json!({"id": "m", "type": "gemini", "content": [{"functionCall": {"id": "t", "name": "ls"}}]});
    assert_eq!(visible(&[header, call.clone(), rewind("m"), call]), ("[tool call: ls]\n{}\n[call id: t]".into(), 1));
}

#[test]
fn gemini_session_in_one_object_is_read_and_a_subagents_folder_names_its_parent() {
    let messages = json!([{"id": "1", "type": "user", "content": "Look"}]);
    let session = json!({"sessionId": "child", "projectHash": "h", "kind": "subagent", "messages": messages});
    let bench = Bench::new();
    let report = bench.import(bench.write("chats/parent/child.json", format!("{session:#}")));
    assert_eq!(bench.transcripts(&report), [["user: Look"]]);
    assert_eq!(bench.fields(&report, "parent_source_id"), ["parent"]);
}

#[test]
fn damaged_line_costs_only_itself_in_every_format_and_place() {
    let formats: [fn(&str) -> Value; 4] = [
        |text| line(text, None, "user", text),
        |text| item(json!({"type": "message", "role": "user", "content": text})),
        |text| json!({"id": text, "type": "user", "content": text}),
        |text| json!({"role": "user", "content": text}),
    ];
    let damage: [(&[u8], &str); 6] = [
        (b"\0\0\0\0", "NUL bytes"),
        (b"{\"role\": \"user\", \"content\": \"caf\xe9\"}", "UTF-8"),
        (b"{\"role\": \"us", "cut short"),
        (b"{\"message\":", "cut short"),
        (b"er\", \"content\": \"the end of a line\"}", "malformed"),
        (b"[{\"text\": \"the end of a line\"}]}}", "malformed"),
    ];
    let bench = Bench::new();
    for make in formats {
        for ((bytes, cause), place) in damage.into_iter().flat_map(|it| [0, 1, 2].map(|place| (it, place))) {
            let mut file = vec![make("a").to_string().into_bytes(), make("b").to_string().into_bytes(), Vec::new()];
            let mut expected = vec!["user: a", "user: b"];
            file.insert(place, bytes.into());
            expected.insert(place, "system: [not shown: damaged line]");
            let report = bench.import_text(file.join(&b'\n'));
            assert_eq!(bench.transcripts(&report), [expected], "{}", bytes.escape_ascii());
            assert_eq!(report.saved[0].1.not_shown, 1);
            report.assert_failed(&[(&format!("chat.json: line {}", place + 1), cause)]);
        }
    }
}
