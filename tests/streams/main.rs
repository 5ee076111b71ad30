//! Streams, labels, holds and erasure by label and age, through the real binary.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;

mod appending;
mod erasing;
mod holds;
#[cfg(unix)]
mod kills;
mod labels;
mod proofs;
mod reading;
mod searching;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use common::{Done, Scratch};
use serde_json::Value;

const STREAM: &str = "stream://t/s";
const PLAN: &str = r#"{"type": "Pipeline", "steps": [{"type": "Step", "name": "only"}]}"#;

/// The arguments in `command`, none of which has a space.
fn words(command: &str) -> Vec<&str> {
    command.split(' ').collect()
}

/// Runs `command`, which must succeed, with this input and `--json`.
#[track_caller]
fn feed(scratch: &Scratch, command: &str, input: impl AsRef<[u8]>) -> Value {
    scratch.pipe(&words(&format!("--json {command}")), input).exits(0).json()
}

/// A folder whose archive has [`STREAM`], with an event for each of `lines`.
fn with_lines(lines: &str) -> Scratch {
    let scratch = Scratch::new();
    feed(&scratch, "append stream://t/s --lines", lines);
    scratch
}

/// One field of each line that `command` prints.
#[track_caller]
fn column(scratch: &Scratch, command: &str, field: &str) -> Value {
    scratch.lines(&words(command)).iter().map(|row| row[field].clone()).collect()
}

/// Checks that `command` fails with `exit`, and that its message or its help says `text`.
#[track_caller]
fn assert_fails(scratch: &Scratch, command: &str, exit: i32, text: &str) -> Value {
    let error = scratch.error(&words(command), exit);
    let says = |field: &str| error[field].as_str().is_some_and(|said| said.contains(text));
    assert!(says("message") || says("help"), "{command}: {error}");
    error
}

/// Adds the key `NAME.pem` with one role, and gives the options with which a command uses it.
fn add_key(scratch: &Scratch, name: &str, role: &str) -> String {
    let key = scratch.json(&["key", "new", &format!("{name}.pem")]);
    scratch.ok(&["key", "add", key["public_key"].as_str().unwrap(), "--name", name, "--role", role]);
    format!("--key {name}.pem --trust {}", verifier_key(scratch))
}

fn verifier_key(scratch: &Scratch) -> String {
    scratch.json(&["key", "show"])["verifier_key"].as_str().unwrap().to_owned()
}

fn is_in_file(scratch: &Scratch, text: &str) -> bool {
    memchr::memmem::find(&scratch.read("archive.romdb"), text.as_bytes()).is_some()
}

/// A command that goes on running, with a pipe at each end. Dropping it ends it.
struct Live {
    child: Option<Child>,
    stdout: Option<BufReader<std::process::ChildStdout>>,
}

impl Live {
    fn start(scratch: &Scratch, command: &str) -> Self {
        let mut child = scratch.command(&words(command)).stdin(Stdio::piped()).spawn().unwrap();
        Self { stdout: child.stdout.take().map(BufReader::new), child: Some(child) }
    }

    fn child(&mut self) -> &mut Child {
        self.child.as_mut().unwrap()
    }

    /// Waits for the next line of JSON.
    #[track_caller]
    fn next(&mut self) -> Value {
        let mut line = String::new();
        self.stdout.as_mut().unwrap().read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// Closes both pipes, and waits for the command to end.
    fn close(mut self) -> Done {
        self.stdout = None;
        Done::wait(self.child.take().unwrap())
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            _ = child.kill().and_then(|()| child.wait());
        }
    }
}
