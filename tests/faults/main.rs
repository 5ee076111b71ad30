//! Damaged files and killed processes, mostly met through the binary.
//!
//! The ignored tests are the long runs of `.ci/checks/faults`. `$ROMDB` names another binary to test.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod damage;
#[cfg(unix)]
mod kills;
mod specimen;
#[path = "../common/states.rs"]
mod states;
mod streams;
mod sweep;

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use common::Scratch;

/// Longer than any command here takes on a loaded machine.
const HANG: Duration = Duration::from_secs(120);

/// A command that has been started with `--json`.
struct Running {
    child: Child,
    output: [File; 2],
}

struct Ended {
    status: ExitStatus,
    stdout: Vec<u8>,
    stderr: String,
}

impl Running {
    fn start(scratch: &Scratch, args: &[&str]) -> Self {
        let usual = scratch.command(&["--json"]);
        let mut command = Command::new(std::env::var_os("ROMDB").unwrap_or(usual.get_program().into()));
        for (name, value) in usual.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        // Files, unlike pipes, never make the command wait for this process.
        let output = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdin(Stdio::null()).stdout(output[0].try_clone().unwrap()).stderr(output[1].try_clone().unwrap());
        Self { child: command.arg("--json").args(args).current_dir(scratch.folder()).spawn().unwrap(), output }
    }

    /// Waits for the command, and kills it if it is still there after `patience`.
    fn end_within(mut self, patience: Duration) -> Ended {
        let started = Instant::now();
        while self.child.try_wait().unwrap().is_none() && started.elapsed() < patience {
            std::thread::sleep(Duration::from_micros(300));
        }
        self.child.kill().unwrap();
        let status = self.child.wait().unwrap();
        let [stdout, stderr] = self.output.map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            bytes
        });
        Ended { status, stdout, stderr: String::from_utf8_lossy(&stderr).into() }
    }
}

fn romdb(scratch: &Scratch, args: &[&str]) -> Ended {
    Running::start(scratch, args).end_within(HANG)
}

/// A folder whose default key is `key`.
fn scratch_with(key: &romdb::Key) -> Scratch {
    let scratch = Scratch::new();
    std::fs::create_dir_all(scratch.key_path().parent().unwrap()).unwrap();
    key.save(scratch.key_path()).unwrap();
    scratch
}

fn root() -> romdb::Key {
    romdb::Key::from_seed(&[1; 32])
}
