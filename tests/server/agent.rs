//! `romdb mcp`, spoken to as an MCP client would.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::common::{Done, Scratch};

pub struct Agent {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Agent {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut agent = Self { answers: BufReader::new(child.stdout.take().unwrap()), child };
        let client = json!({"name": "test", "version": "1"});
        agent.ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
        agent.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        agent
    }

    #[cfg(all(feature = "server", target_os = "linux"))]
    pub fn process(&self) -> u32 {
        self.child.id()
    }

    fn send(&mut self, message: impl Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    fn ask(&mut self, method: &str, params: impl Display) -> Value {
        self.send(format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "{method}", "params": {params}}}"#));
        self.receive()["result"].take()
    }

    fn tool(&mut self, name: &str, arguments: impl Display) -> Result<String, String> {
        let result = self.ask("tools/call", format!(r#"{{"name": "{name}", "arguments": {arguments}}}"#));
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    pub fn invoke_as_written(&mut self, path: &str, operation: &str, arguments: &str) -> Result<String, String> {
        self.tool("invoke", format!(r#"{{"path": "{path}", "operation": "{operation}", "arguments": {arguments}}}"#))
    }

    /// Checks that documents which come as JSON, and not as strings, are kept as they are written.
    fn assert_keeps_spelling(&mut self, scratch: &Scratch) {
        scratch.ok(&["put", "dsl://team/empty", scratch.write("plan.json", r#"{"type": "Pipeline", "steps": []}"#)]);
        let value = r#"{"z": 10.10, "a": 123456789012345678901234567, "m": {"y": 1e999, "b": 0.10}}"#;
        let plan = format!(
            r#"{{"type": "Pipeline", "steps": [{{"type": "CallCapability", "name": "dsl://team/empty", "args": {value}}}]}}"#
        );
        let validated = self.invoke_as_written("/rom/dsl", "validate", &format!(r#"{{"plan": {plan}}}"#)).unwrap();
        assert!(validated.contains(&romdb::Digest::of(&plan).to_string()), "{validated}");
        self.invoke_as_written("/rom/dsl", "propose", &format!(r#"{{"id": "dsl://team/exact", "plan": {plan}}}"#))
            .unwrap();
        assert_eq!(scratch.ok(&["get", "dsl://team/exact"]), plan);

        let run =
            self.invoke_as_written("dsl://team/empty", "start", &format!(r#"{{"input": {value}, "wait_ms": 10000}}"#));
        let output = json!({"z": "10.10", "a": "123456789012345678901234567", "m": r#"{"y": 1e999, "b": 0.10}"#});
        assert_eq!(serde_json::from_str::<Value>(&run.unwrap()).unwrap()["output"], output);

        let records = r#"[{"role": "user", "content": "Hi", "timestamp": 1780565400.1234569}]"#;
        self.invoke_as_written(
            "/rom/history",
            "save",
            &format!(r#"{{"id": "history://team/a", "content": {records}}}"#),
        )
        .unwrap();
        assert!(scratch.ok(&["get", "history://team/a"]).contains(":00.1234569"));

        for (path, operation, arguments) in [
            ("/rom/dsl", "validate", r#"{"plan": {"type": "Pipeline", "steps": [1], "steps": []}}"#),
            ("/rom", "list", r#"{"limit": 1, "limit": 2}"#),
            ("dsl://team/empty", "start", r#"{"input": {"sum": 1, "sum": 2}}"#),
        ] {
            let error = self.invoke_as_written(path, operation, arguments).unwrap_err();
            assert!(error.contains("is repeated"), "{error}");
        }
    }

    fn invoke(&mut self, path: &str, operation: &str, arguments: Value) -> Result<Value, String> {
        let text = self.tool("invoke", json!({"path": path, "operation": operation, "arguments": arguments}))?;
        Ok(serde_json::from_str(&text).unwrap())
    }

    fn propose(&mut self, id: &str) -> Result<Value, String> {
        let plan = json!({"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "review"}]});
        self.invoke("/rom/dsl", "propose", json!({"id": id, "plan": plan}))
    }

    fn assert_cannot_decide(&mut self, run: &str) {
        let path = format!("/runs/{run}");
        assert!(!self.tool("inspect", json!({"path": path})).unwrap().contains("::approval"));
        for operation in ["approve", "reject", "submit", "settle"] {
            let call = json!({"path": path, "interface": "approval", "operation": operation, "arguments": {"gate": format!("{run}:1")}});
            assert!(self.tool("invoke", call).unwrap_err().contains("a person's"));
        }
        assert_eq!(self.invoke(&path, "inspect", json!({"wait_ms": 10_000})).unwrap()["status"], "suspended");
    }
}

fn archive() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&["init"]);
    scratch
}

#[test]
fn by_default_an_agent_reads_and_proposes_in_its_namespaces_and_runs_nothing() {
    let scratch = archive();
    scratch.ok(&["put", "material://secret/notes", scratch.write("notes", "notes")]);
    let mut agent = Agent::start(scratch.command(&["mcp", "--namespace", "team", "--subject", "planner"]));
    let tools = agent.ask("tools/list", json!({}));
    assert_eq!(
        tools["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["tree", "inspect", "invoke"]
    );

    assert_eq!(agent.propose("dsl://team/plan").unwrap()["entry"], "/rom/dsl/team/plan");
    assert!(agent.propose("dsl://secret/plan").unwrap_err().contains("PERMISSION_DENIED"));
    let tree = agent.tool("tree", json!({})).unwrap();
    assert!(tree.contains("\"/rom/dsl/team\"") && !tree.contains("team/plan") && !tree.contains("secret"), "{tree}");
    assert!(agent.invoke("dsl://team/plan", "start", json!({})).unwrap_err().contains("--allow-run"));
    assert!(agent.tool("tree", json!({})).unwrap().contains("earlier calls:\n\"/rom/dsl/team/plan\""));

    Done::wait(agent.child).exits(0);
    assert_eq!(scratch.lines(&["ls", "dsl://"])[0]["saved_by"], "planner");
    assert!(scratch.lines(&["runs"]).is_empty());
}

#[test]
fn the_log_goes_to_stderr_and_never_to_stdout() {
    let scratch = archive();
    let mut agent = Agent::start(scratch.command(&["mcp"]));
    agent.send(r#"{"jsonrpc": "1.0", "method": "notifications/initialized"}"#);
    assert_eq!(agent.ask("ping", json!({})), json!({}));
    let Agent { child, answers } = agent;
    let stderr = Done::wait(child).exits(0).stderr;
    assert!(stderr.contains("WARN a notification cannot be read"), "{stderr}");
    assert_eq!(answers.lines().count(), 0);
}

#[test]
fn with_the_flag_it_runs_and_still_never_decides() {
    let scratch = archive();
    let mut agent = Agent::start(scratch.command(&["mcp", "--allow-run"]));
    agent.propose("dsl://team/plan").unwrap();
    let started = agent.invoke("/rom/dsl/team/plan", "start", json!({"run_id": "first", "input": null})).unwrap();
    let run = started["run"].as_str().unwrap();
    agent.assert_cannot_decide(run);
    scratch.ok(&["approve", &format!("{run}:1")]);
    assert_eq!(
        agent.invoke(&format!("/runs/{run}"), "resume", json!({"wait_ms": 10_000})).unwrap()["status"],
        "succeeded"
    );
}

#[test]
fn with_the_flags_it_appends_and_labels_and_still_cannot_erase() {
    let scratch = archive();
    let large = "x".repeat(40_000);
    let append = format!(r#"{{"id": "stream://team/a/b ", "events": [{{"z": 0.10}}, "{large}"], "labels": ["a=1"]}}"#);
    let appending = |flags: &[&str]| {
        let mut agent = Agent::start(scratch.command(&[&["mcp"], flags].concat()));
        agent.invoke_as_written("/streams", "append", &append).map(|_| agent)
    };
    assert!(appending(&[]).err().unwrap().contains("takes the right `append`"));
    assert!(appending(&["--allow-append"]).err().unwrap().contains("without the right `label`"));
    let mut agent = appending(&["--allow-append", "--allow-label"]).unwrap();

    for path in ["stream://team/a/b ", "/streams/team/a/b "] {
        let items = agent.invoke(path, "events", json!({})).unwrap()["items"].take();
        assert_eq!((&items[0]["text"], &items[1]["too_large"]), (&json!(r#"{"z": 0.10}"#), &json!(true)));
    }
    let found = agent.invoke("/", "labelled", json!({"label": "a=1"})).unwrap()["items"][0]["entry"].take();
    assert_eq!(agent.invoke(found.as_str().unwrap(), "read", json!({"seq": 1})).unwrap()["next_offset"], 32_000);
    assert!(agent.tool("inspect", json!({"path": found})).unwrap().contains("pass `next_from` as `from`"));
    assert!(agent.tool("tree", json!({})).unwrap().contains("\"/streams/team\""));
    let erasure = json!({"labels": ["a=1"], "reason": "asked to"});
    assert!(agent.invoke("/", "erase", erasure).unwrap_err().contains("takes the right `erase`"));
}

#[test]
fn mistakes_are_explained_and_large_content_comes_in_parts() {
    let scratch = archive();
    scratch.ok(&["put", "material://docs/long", scratch.write("long", "é".repeat(100_000))]);
    let mut agent = Agent::start(scratch.command(&["mcp"]));
    for (tool, arguments, words) in [
        ("inspect", json!({}), "missing field `path`"),
        ("inspect", json!({"path": "/nowhere"}), "not_found"),
        ("invoke", json!({"path": "rom/", "operation": "ls"}), "only [list, search]"),
        ("invoke", json!({"path": "/rom", "operation": "search"}), "`pattern` is missing"),
        (
            "invoke",
            json!({"path": "/rom", "operation": "list", "arguments": {"max": 1}}),
            "list(prefix?, labels?, after?, limit?)",
        ),
        ("invoke", json!({"path": "/rom", "operation": "list", "arguments": {"limit": "1"}}), "a whole number"),
    ] {
        let error = agent.tool(tool, arguments).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
    assert_eq!(agent.invoke("material://docs/long", "read", json!({})).unwrap()["next_offset"], 32_000);
    let whole = json!({"path": "material://docs/long", "operation": "read", "arguments": {"length": 200_000}});
    assert!(agent.tool("invoke", whole).unwrap().contains("[cut off: "));
}

#[test]
fn a_document_that_comes_as_json_is_kept_as_it_is_written() {
    let scratch = archive();
    Agent::start(scratch.command(&["mcp", "--allow-run"])).assert_keeps_spelling(&scratch);
}

#[test]
fn a_result_that_is_cut_off_still_tells_the_status_of_its_run() {
    let scratch = archive();
    let mut agent = Agent::start(scratch.command(&["mcp", "--allow-run"]));
    agent.invoke("/rom/dsl", "propose", json!({"id": "dsl://a/b", "plan": {"type": "Pipeline", "steps": []}})).unwrap();
    let arguments = json!({"input": {"long": "x".repeat(200_000)}, "wait_ms": 10_000}).to_string();
    let result = agent.invoke_as_written("dsl://a/b", "start", &arguments).unwrap();
    assert!(result.contains("[cut off: ") && result.contains(r#""status":"succeeded""#), "{result:.500}");
}

#[test]
fn a_line_that_cannot_be_read_gets_an_error_and_the_next_is_served() {
    let scratch = archive();
    let mut agent = Agent::start(scratch.command(&["mcp"]));
    let id_first = |params: &str| format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{params}}}"#);
    let id_last = |params: &str| format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":"last"}}"#);
    let nan = r#"{"name":"tree","arguments":{"depth":NaN}}"#;
    for (line, code, id) in [
        ("not JSON".into(), -32700, json!(null)),
        (id_first(nan), -32700, json!(7)),
        (id_last(nan), -32700, json!("last")),
        (id_first(r#"{"name":"\ud83d"}"#), -32600, json!(7)),
        (id_first(r#"{"name":"tree","name":"invoke"}"#), -32600, json!(7)),
        (id_last(&" ".repeat(33 << 20)), -32600, json!("last")),
        (r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#.into(), -32600, json!(null)),
        ("[]".into(), -32600, json!(null)),
    ] {
        agent.send(&line);
        agent.send(r#"{"jsonrpc":"2.0","id":8,"method":"ping"}"#);
        let reply = agent.receive();
        assert_eq!((&reply["error"]["code"], &reply["id"]), (&json!(code), &id), "{line:.100}: {reply}");
        assert_eq!(agent.receive()["id"], 8);
    }
    let half = agent.invoke_as_written("/rom/dsl", "validate", r#"{"plan": "\ud83d"}"#).unwrap_err();
    assert!(half.contains("half of a surrogate pair"), "{half}");
}

#[cfg(feature = "server")]
#[test]
fn behind_a_url_it_has_its_tokens_rights_except_to_decide() {
    let scratch = archive();
    let serving = crate::command::Serving::start(&scratch);
    let [url, token] = ["url", "token"].map(|field| serving.announced[field].as_str().unwrap().to_owned());
    let elsewhere = Scratch::new();
    let remote = |token: &str| {
        let mut command = elsewhere.command(&["mcp", "--url", &url]);
        command.env("ROMDB_TOKEN", token);
        Agent::start(command)
    };
    let mut agent = remote(&token);
    agent.propose("dsl://team/plan").unwrap();
    assert_eq!(agent.invoke("/rom/dsl/team/plan", "start", json!({})).unwrap()["started_by"], "operator");
    scratch.run(&["run", "dsl://team/plan", "--run-id", "others"]).exits(3);
    agent.assert_cannot_decide("others");
    agent.assert_keeps_spelling(&scratch);

    assert!(remote("wrong").tool("tree", json!({})).unwrap_err().contains("no subject has this token"));
    assert!(elsewhere.run(&["mcp", "--url", &url]).exits(4).stderr.contains("ROMDB_TOKEN"));
}

#[cfg(unix)]
#[test]
fn a_signal_lets_the_current_call_finish_and_leaves_the_run_resumable() {
    use rustix::process::{Pid, kill_process};
    let scratch = archive();
    let script = "touch begun; while [ ! -e released ]; do sleep 0.05; done";
    scratch.write("romdb.toml", format!("[capability.Wait]\ncommand = ['sh', '-c', '{script}']\nstdout = 'out'"));
    let wait = json!({"type": "CallCapability", "name": "Wait"});
    let plan = json!({"type": "Pipeline", "steps": [wait, wait]});
    scratch.ok(&["put", "dsl://team/slow", scratch.write("plan.json", plan.to_string())]);

    let signals = crate::stop_signals();
    for &signal in &signals {
        let mut agent = Agent::start(scratch.command(&["mcp", "--allow-run"]));
        agent.invoke("dsl://team/slow", "start", json!({"wait_ms": 0})).unwrap();
        let began = std::time::Instant::now();
        while std::fs::remove_file(scratch.path("begun")).is_err() {
            assert!(began.elapsed().as_secs() < 60, "the call never began");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        // With stdin still open, only the signal can end it.
        let _stdin = agent.child.stdin.take();
        kill_process(Pid::from_child(&agent.child), signal).unwrap();
        scratch.write("released", "");
        Done::wait(agent.child).exits(0);
        std::fs::remove_file(scratch.path("released")).unwrap();
    }
    let runs = scratch.lines(&["runs", "--status", "interrupted"]);
    assert_eq!(runs.iter().map(|run| &run["replay_log_count"]).collect::<Vec<_>>(), vec![1; signals.len()]);
}

#[test]
fn an_agent_reaches_a_nested_material_by_its_id_or_its_path() {
    let scratch = Scratch::new();
    scratch.pipe(&["put", "material://n/a/b ", "-"], "nested").exits(0);
    let mut agent = Agent::start(scratch.command(&["mcp"]));
    for path in ["material://n/a/b ", "/rom/material/n/a/b "] {
        assert_eq!(agent.invoke(path, "read", json!({})).unwrap()["text"], "nested");
    }
    assert_eq!(agent.invoke("/rom/material/n/a/", "list", json!({})).unwrap()["items"][0]["id"], "material://n/a/b ");
}
