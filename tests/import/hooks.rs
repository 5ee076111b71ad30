//! `romdb hook`, as an agent runs it, and the commands that read what it has stored.

use std::io::Write;
use std::process::{Child, Stdio};

use romdb::{Archive, OpenOptions};
use serde_json::json;

use crate::common::{Done, Scratch};
use crate::sample;
use crate::transcripts::*;

fn call(scratch: &Scratch, file: &str) -> String {
    json!({"session_id": SESSION, "hook_event_name": "Stop", "transcript_path": scratch.path(file)}).to_string()
}

#[track_caller]
fn hook(scratch: &Scratch, file: &str) {
    assert_eq!(scratch.pipe(&["hook"], call(scratch, file)).exits(0).text(), "");
}

fn start(mut command: std::process::Command, input: &str) -> Child {
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child
}

fn open(scratch: &Scratch) -> Archive {
    OpenOptions::new().open(scratch.db(), scratch.key()).unwrap()
}

#[test]
fn a_hook_stores_complete_lines_and_an_import_adds_only_the_history() {
    let (scratch, whole) = (Scratch::new(), lines(&["a", "b"]));
    // A session may begin with lines that show no format.
    let settings = "{\"type\":\"mode\"}\n";
    hook(&scratch, scratch.write(FILE, settings));
    hook(&scratch, scratch.write(FILE, settings.to_owned() + &whole[..whole.len() - 1]));
    assert_eq!(open(&scratch).stream_info(&stream()).unwrap().next, 2);
    let whole = settings.to_owned() + &whole;
    hook(&scratch, scratch.write(FILE, &whole));
    assert_eq!(scratch.lines(&["ls"]).len(), 0);

    let saved = scratch.lines(&["import", stream().as_str()]).remove(0);
    let again = scratch.lines(&["import", FILE, "--label", "customer=4711"]).remove(0);
    assert_eq!((&again["id"], &again["created"], &again["original"]), (&saved["id"], &json!(false), &json!(stream())));
    assert_eq!(Vec::from_iter(open(&scratch).streams("").map(|info| info.unwrap().next)), [3]);
    assert_eq!(open(&scratch).labelled(&"customer=4711".parse().unwrap()).unwrap().len(), 2);

    let history = saved["id"].as_str().unwrap();
    assert_eq!(scratch.ok(&["get", history, "--original"]), whole);
    scratch.ok(&["get", history, "--original", "-o", "copy.jsonl"]);
    assert_eq!(scratch.read("copy.jsonl"), whole.as_bytes());
    scratch.error(&["get", history, "--original", "--expect", &format!("sha256:{}", "0".repeat(64))], 4);
    scratch.ok(&["erase", history, "--reason", "asked"]);
    assert_eq!(scratch.error(&["get", history, "--original"], 6)["kind"], "erased");
    assert!(scratch.pipe(&["hook"], call(&scratch, FILE)).exits(0).stderr.contains("left out 3 lines"));
    scratch.error(&["import", "stream://chats/none"], 6);
}

#[test]
fn a_hook_and_an_import_agree_on_codex_and_on_subagents() {
    let scratch = Scratch::new();
    let rollout = scratch.write("files/rollout-1.jsonl", std::fs::read(sample("codex.jsonl")).unwrap());
    let subagent = line("search").replacen('{', r#"{"isSidechain":true,"agentId":"a1","#, 1);
    let subagent = scratch.write("files/agent-a1.jsonl", subagent);
    let both = json!({"transcript_path": scratch.path(rollout), "agent_transcript_path": scratch.path(subagent)});
    scratch.pipe(&["hook", "--label", "project=apollo"], both.to_string()).exits(0);
    let streams = || Vec::from_iter(open(&scratch).streams("").map(Result::unwrap));
    let hooked = streams();
    assert_eq!(hooked[0].stream.name(), format!("claude-code/{SESSION}/a1"));
    assert!(hooked.len() == 2 && hooked.iter().all(|info| info.labels.len() == 1));
    scratch.ok(&["import", "files"]);
    assert_eq!(streams(), hooked);
}

#[test]
fn hooks_that_run_at_once_create_one_archive_and_store_each_line_once() {
    let (scratch, texts) = (Scratch::new(), Vec::from_iter((0..24).map(|number| format!("message {number}"))));
    let mut file = std::fs::File::create(scratch.path(FILE)).unwrap();
    for round in texts.chunks(8) {
        let hooks = Vec::from_iter(round.iter().map(|text| {
            file.write_all(line(text).as_bytes()).unwrap();
            start(scratch.command(&["hook"]), &call(&scratch, FILE))
        }));
        for hook in hooks {
            Done::wait(hook).exits(0);
        }
    }
    assert_eq!(said(&open(&scratch)), texts);
    assert_verifies(&open(&scratch));
}

#[test]
fn a_transcript_that_is_not_written_yet_is_no_failure() {
    let scratch = Scratch::new();
    for input in [call(&scratch, FILE), r#"{"transcript_path": null}"#.into()] {
        let done = scratch.pipe(&["hook"], input).exits(0);
        assert_eq!((done.text(), done.stderr, scratch.db().exists()), ("".into(), "".into(), false));
    }
}

#[test]
fn every_failure_is_a_message_and_exit_1() {
    let scratch = Scratch::new();
    let (good, folder) = (call(&scratch, scratch.write(FILE, line("a"))), call(&scratch, ""));
    let export = call(&scratch, scratch.write("export.json", "[{\"role\": \"user\", \"content\": \"a\"}]\n"));
    scratch.write("junk", "neither a key nor an archive");
    let zip = call(&scratch, scratch.write("export.zip", crate::zip(&[("chat.jsonl", line("a"))])));
    let unended = call(&scratch, scratch.write("unended.json", r#"[{"role": "user", "content": "a"}]"#));
    let returns = call(&scratch, scratch.write("returns.jsonl", lines(&["a", "b"]).replace('\n', "\r")));
    let cases: [(&[&str], &str); 20] = [
        (&["hook"], "{}"),
        (&["hook"], r#"{"transcriptPath": "chat.jsonl"}"#),
        (&["hook"], &zip),
        (&["hook"], &unended),
        (&["hook"], &returns),
        (&["hook", "--db", "missing/archive.romdb", "--settings", "codex"], ""),
        (&["hook"], ""),
        (&["hook"], "not JSON"),
        (&["hook"], r#"{"transcript_path": 7}"#),
        (&["hook"], &folder),
        (&["hook"], &export),
        (&["hook", "--unknown"], &good),
        (&["--unknown", "hook"], &good),
        (&["--db", "hook"], &good),
        (&["--db", "import", "--json", "hook", "extra"], &good),
        (&["hook", "--label", "no value"], &good),
        (&["hook", "--settings", "other"], &good),
        (&["hook", "--key", "junk"], &good),
        (&["hook", "--db", "junk"], &good),
        (&["hook", "--trust", "junk"], &good),
    ];
    for (arguments, input) in cases {
        let done = scratch.pipe(arguments, input).exits(1);
        assert!(done.stdout.is_empty() && done.stderr.contains("error"), "{arguments:?}: {}", done.stderr);
    }
    for arguments in [&["import", "hook", "--unknown"], &["--db", "hook", "get"]] {
        scratch.run(arguments).exits(2);
    }
}

#[cfg(unix)]
#[test]
fn the_command_in_the_settings_works_from_any_folder_with_any_path() {
    for agent in ["claude-code", "codex"] {
        let (scratch, elsewhere, db) = (Scratch::new(), Scratch::new(), "it's $(a) `db` \"1\".romdb");
        let arguments = ["--db", db, "hook", "--settings", agent, "--namespace", "code", "--label", "project=apollo"];
        let settings = scratch.run(&arguments).exits(0).json();
        let handler = &settings["hooks"]["Stop"][0]["hooks"][0];
        assert_eq!(handler["type"], "command");
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-c", handler["command"].as_str().unwrap()]).current_dir(elsewhere.folder()).env_clear();
        shell.stdout(Stdio::piped()).stderr(Stdio::piped());
        Done::wait(start(shell, &call(&scratch, scratch.write(FILE, line("a"))))).exits(0);
        let archive = OpenOptions::new().open(scratch.path(db), scratch.key()).unwrap();
        let labelled = archive.labelled(&"project=apollo".parse().unwrap()).unwrap();
        assert_eq!(labelled[0].as_str(), format!("stream://code/claude-code/{SESSION}"));
    }
}

/// Lines as Claude Code writes them, whose texts are parts of this project's manual and source.
#[cfg(feature = "zstd")]
fn realistic_lines(count: usize) -> Vec<String> {
    let (prose, code) = (include_str!("../../docs/runs.md"), include_str!("../../src/transfer/api.rs"));
    let (mut random, mut parent) = (fastrand::Rng::with_seed(1), String::new());
    let lines = (0..count).map(|number| {
        let mut part = |text: &str, longest| {
            let skipped = random.usize(..text.len() / 2);
            String::from_iter(text.chars().skip(skipped).take(random.usize(20..longest)))
        };
        let (text, output) = (part(prose, 400), part(code, 1600));
        let mut id = || format!("{:032x}", random.u128(..));
        let (role, content) = match number % 4 {
            0 => ("user", json!(text)),
            1 => ("assistant", json!([{"type": "tool_use", "id": id(), "name": "Read", "input": {"path": "api.rs"}}])),
            2 => ("user", json!([{"type": "tool_result", "tool_use_id": id(), "content": output}])),
            _ => ("assistant", json!([{"type": "text", "text": text}])),
        };
        let mut line = json!({
            "parentUuid": parent, "isSidechain": false, "userType": "external", "cwd": "/home/ada/project",
            "sessionId": SESSION, "version": "2.1.0", "gitBranch": "main", "type": role, "uuid": id(),
            "timestamp": format!("2026-03-01T10:{:02}:{:02}.000Z", number / 60 % 60, number % 60),
            "message": {"role": role, "content": content},
        });
        if role == "assistant" {
            line["requestId"] = json!(id());
            line["message"]["usage"] = json!({"input_tokens": number, "cache_read_input_tokens": 90 * number});
        }
        parent = line["uuid"].as_str().unwrap().to_owned();
        format!("{line}\n")
    });
    lines.collect()
}

#[cfg(feature = "zstd")]
#[test]
fn a_transcript_captured_by_200_hooks_takes_at_most_one_and_a_half_times_its_size() {
    let (scratch, lines) = (Scratch::new(), realistic_lines(600));
    for calls in 1..=200 {
        hook(&scratch, scratch.write(FILE, lines[..3 * calls].concat()));
    }
    let (archive, transcript) = (scratch.read("archive.romdb").len(), lines.concat().len());
    assert_eq!(open(&scratch).stream_info(&stream()).unwrap().next, 600);
    assert!(2 * archive <= 3 * transcript, "an archive of {archive} bytes for {transcript}");
}
