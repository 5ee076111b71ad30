//! A running proxy, with both of its sides in the test's hands.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::common::{Done, Scratch};

pub const STREAM: &str = "stream://proxy/calls";
const PATIENCE: Duration = Duration::from_secs(60);
/// The server only joins its stdin and stdout to two named pipes. A variable of the terminal's session names them, so
/// that every proxy counts as having the same server.
const SERVER: &str = r#"cat < "$TERM_SESSION_ID.out" & cat > "$TERM_SESSION_ID.in"; exit 7"#;

pub struct Wire {
    pub proxy: Child,
    requests: Option<ChildStdin>,
    to_client: Receiver<Vec<u8>>,
    to_server: Receiver<Vec<u8>>,
    responses: File,
}

fn lines(source: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut source, mut line) = (BufReader::new(source), Vec::new());
        while source.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            _ = sender.send(std::mem::take(&mut line));
        }
    });
    lines
}

impl Wire {
    pub fn start(scratch: &Scratch, options: &[&str]) -> Self {
        Self::start_with_variables(scratch, options, &[])
    }

    fn start_with_variables(scratch: &Scratch, options: &[&str], variables: &[(&str, &str)]) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);

        let pipes = format!("pipes-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let [input, output] = ["in", "out"].map(|end| scratch.path(&format!("{pipes}.{end}")));
        assert!(Command::new("mkfifo").args([&input, &output]).status().unwrap().success());
        let mut command = scratch.command(&[&["proxy"], options, &["--", "sh", "-c", SERVER]].concat());
        command.envs(variables.iter().copied());
        let mut proxy = command.env("TERM_SESSION_ID", pipes).stdin(Stdio::piped()).spawn().unwrap();

        let (sender, opened) = mpsc::channel();
        std::thread::spawn(move || sender.send((File::open(input), File::options().write(true).open(output))));
        let (heard, responses) = opened.recv_timeout(PATIENCE).expect("the server did not start");
        let (requests, to_client) = (proxy.stdin.take(), lines(proxy.stdout.take().unwrap()));
        Self { proxy, requests, to_client, to_server: lines(heard.unwrap()), responses: responses.unwrap() }
    }

    /// A proxy at whose gate each call to `refund` waits this long.
    pub fn gating(scratch: &Scratch, wait: &str) -> Self {
        Self::start(scratch, &["--approve", "refund", "--wait", wait])
    }

    /// A proxy with more variables in its environment, at whose gate no call to `refund` waits for a decision.
    pub fn with_variables(scratch: &Scratch, variables: &[(&str, &str)]) -> Self {
        Self::start_with_variables(scratch, &["--approve", "refund", "--wait", "0s"], variables)
    }

    pub fn client_sends(&mut self, bytes: impl AsRef<[u8]>) {
        self.requests.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn server_sends(&mut self, bytes: impl AsRef<[u8]>) {
        self.responses.write_all(bytes.as_ref()).unwrap();
    }

    #[track_caller]
    pub fn server_gets(&self) -> String {
        String::from_utf8(self.to_server.recv_timeout(PATIENCE).expect("the server got nothing")).unwrap()
    }

    #[track_caller]
    pub fn client_gets(&self) -> String {
        String::from_utf8(self.to_client.recv_timeout(PATIENCE).expect("the client got nothing")).unwrap()
    }

    #[track_caller]
    pub fn reply(&self) -> Value {
        serde_json::from_str(&self.client_gets()).unwrap()
    }

    /// The text of the tool error that the client gets next.
    #[track_caller]
    pub fn tool_error(&self) -> String {
        let reply = self.reply();
        assert_eq!(reply["result"]["isError"], true, "{reply}");
        reply["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// Sends a line to the server, and asserts that the server gets just that next.
    #[track_caller]
    pub fn passes(&mut self, line: &str) {
        self.client_sends(line);
        assert_eq!(self.server_gets(), line);
    }

    /// Sends a line to the client, and asserts that the client gets just that next.
    #[track_caller]
    pub fn returns(&mut self, line: &str) {
        self.server_sends(line);
        assert_eq!(self.client_gets(), line);
    }

    /// Asserts that the server has got nothing that the test has not read.
    #[track_caller]
    pub fn server_got_nothing(&mut self) {
        self.passes("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/marker\"}\n");
    }

    /// Sends a call that is to time out at a gate, and gives that gate.
    #[track_caller]
    pub fn meets_gate(&mut self, line: &str) -> String {
        self.client_sends(line);
        let text = self.tool_error();
        assert!(text.contains("no decision came"), "{text}");
        text.split("the gate ").nth(1).unwrap().split(',').next().unwrap().to_owned()
    }

    pub fn lists(&mut self, tools: &[&str]) {
        self.passes("{\"jsonrpc\":\"2.0\",\"id\":\"list\",\"method\":\"tools/list\"}\n");
        let tools: Vec<_> = tools.iter().map(|name| json!({"name": name})).collect();
        self.returns(&format!("{}\n", json!({"jsonrpc": "2.0", "id": "list", "result": {"tools": tools}})));
    }

    pub fn end_input(&mut self) {
        self.requests = None;
    }

    /// The server's next line, if it comes within `patience`.
    pub fn server_may_get(&self, patience: Duration) -> Option<Vec<u8>> {
        self.to_server.recv_timeout(patience).ok()
    }

    /// Ends the input, and waits for the proxy.
    pub fn finish(mut self) -> Done {
        self.end_input();
        Done::wait(self.proxy)
    }

    /// Kills the proxy. Returns the lines that had reached the server and the client, and that were not read.
    pub fn kill(mut self) -> [Vec<Vec<u8>>; 2] {
        self.proxy.kill().unwrap();
        self.proxy.wait().unwrap();
        [self.to_server.iter().collect(), self.to_client.iter().collect()]
    }
}

pub fn call(id: u32, tool: &str, arguments: &str) -> String {
    let params = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"tools/call\",\"params\":{params}}}\n")
}

pub fn refund(id: u32) -> String {
    call(id, "refund", r#"{"order":"A-17","amount":12.50}"#)
}

pub fn result(id: u32) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{{\"content\":[]}}}}\n")
}

pub fn cancellation(id: u32) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\",\"params\":{{\"requestId\":{id}}}}}\n")
}

/// The stream's events after the first, which is a session's start.
pub fn events(scratch: &Scratch) -> Vec<Value> {
    scratch
        .ok(&["events", STREAM, "--raw", "--from", "1"])
        .lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect()
}

/// The kinds of those events, with the code of each that has one.
pub fn story(scratch: &Scratch) -> String {
    let name = |event: &Value| [&event["event"], &event["code"]].map(|it| it.as_str().unwrap_or_default()).join(" ");
    events(scratch).iter().map(|event| name(event).trim().to_owned()).collect::<Vec<_>>().join(", ")
}

pub fn run_of(gate: &str) -> &str {
    gate.rsplit_once(':').unwrap().0
}

pub fn status(scratch: &Scratch, gate: &str) -> String {
    let run = scratch.lines(&["runs"]).into_iter().find(|run| run["run"] == run_of(gate)).unwrap();
    run["status"].as_str().unwrap().to_owned()
}

#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "it did not happen");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The gate of wait number `position` in the stream, once that wait has begun.
#[track_caller]
pub fn gate_of_wait(scratch: &Scratch, position: usize) -> String {
    let wait = eventually(|| events(scratch).into_iter().filter(|event| event["event"] == "waiting").nth(position));
    wait["gate"].as_str().unwrap().to_owned()
}
