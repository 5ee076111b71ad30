//! Drives the `romdb` binary in a scratch folder that has its own archive, key and configuration.

#![allow(dead_code, reason = "each test binary uses its own share")]

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use romdb::Key;
use serde_json::Value;

/// An empty folder, removed when dropped, in which commands run.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// Where the default archive is.
    pub fn db(&self) -> PathBuf {
        self.path("archive.romdb")
    }

    /// Where the default key is.
    pub fn key_path(&self) -> PathBuf {
        self.path("config/romdb/key.pem")
    }

    /// The default key, once a command has made it.
    pub fn key(&self) -> Key {
        Key::load(self.key_path()).unwrap()
    }

    /// Writes a file, with any folders above it, and gives back its name.
    pub fn write<'a>(&self, name: &'a str, content: impl AsRef<[u8]>) -> &'a str {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        name
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// The command, not yet started: no stdin, piped output, no colour and none of the caller's `ROMDB_*` variables.
    pub fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_romdb"));
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("ROMDB_")) {
            command.env_remove(name);
        }
        command.env("XDG_CONFIG_HOME", self.path("config")).env("APPDATA", self.path("config")).env("NO_COLOR", "1");
        command.args(args).current_dir(self.folder());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Starts a command. [`Done::wait`] collects it.
    pub fn spawn(&self, args: &[&str]) -> Child {
        self.command(args).spawn().unwrap()
    }

    /// Runs a command to its end, whatever its exit code.
    pub fn run(&self, args: &[&str]) -> Done {
        Done { what: format!("{args:?}"), ..Done::wait(self.spawn(args)) }
    }

    /// Runs a command with `stdin` as its standard input.
    pub fn pipe(&self, args: &[&str], stdin: impl AsRef<[u8]>) -> Done {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let (mut pipe, bytes) = (child.stdin.take().unwrap(), stdin.as_ref());
        std::thread::scope(|scope| {
            // A command may refuse its input without reading all of it.
            scope.spawn(move || _ = pipe.write_all(bytes));
            Done { what: format!("{args:?}"), ..Done::wait(child) }
        })
    }

    /// Runs a command that must succeed, and gives its stdout.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.run(args).exits(0).text()
    }

    /// Runs a command with `--json`, whatever its exit code.
    pub fn run_json(&self, args: &[&str]) -> Done {
        self.run(&[&["--json"], args].concat())
    }

    /// The JSON object of a command that must succeed.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run_json(args).exits(0).json()
    }

    /// The JSON lines of a command that must succeed.
    #[track_caller]
    pub fn lines(&self, args: &[&str]) -> Vec<Value> {
        self.run_json(args).exits(0).lines()
    }

    /// The `kind`, `code` and `message` of a command that must fail with `exit`.
    #[track_caller]
    pub fn error(&self, args: &[&str], exit: i32) -> Value {
        self.run_json(args).exits(exit).error()
    }
}

/// A command that has ended.
pub struct Done {
    what: String,
    /// `None` after death by a signal.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Done {
    pub fn wait(child: Child) -> Self {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        Self { what: String::new(), code: status.code(), stdout, stderr: String::from_utf8_lossy(&stderr).into() }
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "romdb {:.300}\n{:.2000}\n{:.2000}", self.what, self.text(), self.stderr);
        self
    }

    /// Stdout as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into()
    }

    /// Stdout as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        parse(&self.text())
    }

    /// Stdout as one JSON value a line.
    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        self.text().lines().map(parse).collect()
    }

    /// The error on the last line of stderr.
    #[track_caller]
    pub fn error(&self) -> Value {
        let error = parse(self.stderr.lines().last().unwrap_or_default())["error"].take();
        assert!(error.is_object(), "no error in {}", self.stderr);
        error
    }
}

#[track_caller]
fn parse(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(value) => value,
        Err(error) => panic!("{error} in {text:.2000}"),
    }
}
