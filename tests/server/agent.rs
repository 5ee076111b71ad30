//! `romdb mcp`, spoken to as an MCP client would.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::common::{Done, Scratch};

struct Agent {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Agent {
    fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut agent = Self { answers: BufReader::new(child.stdout.take().unwrap()), child };
        let client = json!({"name": "test", "version": "1"});
        agent.ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
        agent.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        agent
    }

    fn send(&mut self, message: Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["result"].take()
    }

    fn tool(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let result = self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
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
            "list(prefix?, after?, limit?)",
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

    assert!(remote("wrong").tool("tree", json!({})).unwrap_err().contains("no subject has this token"));
    assert!(elsewhere.run(&["mcp", "--url", &url]).exits(4).stderr.contains("ROMDB_TOKEN"));
}

#[cfg(unix)]
#[test]
fn a_signal_lets_the_current_call_finish_and_leaves_the_run_resumable() {
    use rustix::process::{Pid, Signal, kill_process};
    let scratch = archive();
    let script = "touch begun; while [ ! -e released ]; do sleep 0.05; done";
    scratch.write("romdb.toml", format!("[capability.Wait]\ncommand = ['sh', '-c', '{script}']\nstdout = 'out'"));
    let wait = json!({"type": "CallCapability", "name": "Wait"});
    let plan = json!({"type": "Pipeline", "steps": [wait, wait]});
    scratch.ok(&["put", "dsl://team/slow", scratch.write("plan.json", plan.to_string())]);

    for signal in [Signal::TERM, Signal::INT] {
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
    assert_eq!(runs.iter().map(|run| &run["replay_log_count"]).collect::<Vec<_>>(), [1, 1]);
}
