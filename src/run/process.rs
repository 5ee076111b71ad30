//! Starting a program in a session of its own, and collecting what it prints without ever hanging on it.

use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::process::{ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use process_wrap::std::{ChildWrapper, CommandWrap};
#[cfg(unix)]
use rustix::process::Signal;

use super::CallError;
use super::call::Workspace;
use super::liveness::group_is_alive;
use super::wait::wait_until;
use crate::base::sync::Mutex;

/// How much of the end of stderr goes into a message.
const STDERR_TAIL: usize = 2000;
/// How long output may still arrive once a program has exited or been killed.
const LINGER: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(20);

/// A command line from the configuration. No shell reads it.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub(crate) name: String,
    pub(crate) args: Vec<String>,
    pub(crate) folder: PathBuf,
    pub(crate) timeout: Duration,
}

/// A running program. Dropping this kills the program's process group, unless the program has ended by itself.
pub(crate) struct Process {
    child: Box<dyn ChildWrapper>,
    /// The program's name, for the log.
    name: String,
    workspace: Weak<Workspace>,
    stderr: Arc<Mutex<Vec<u8>>>,
    /// Disconnects when every thread that reads the program's output has finished.
    readers: mpsc::Receiver<()>,
    /// Each reading thread holds a clone of this sender. It is dropped before any wait for `readers`.
    new_reader: Option<Sender<()>>,
    has_ended: bool,
    was_killed: bool,
}

/// A program that exited by itself.
pub(super) struct Exited {
    /// The program's exit status. It is `None` if the system discarded the status, as happens in a host that ignores
    /// SIGCHLD.
    pub(super) code: Option<i32>,
    pub(super) stdout: Vec<u8>,
    /// The end of stderr, as a clause to append to a message. It is empty if stderr was.
    pub(super) stderr: String,
}

impl Program {
    /// Starts the program in a session of its own, with pipes for its stdin and stdout.
    pub(crate) fn start(&self, stderr: Stdio) -> Result<Box<dyn ChildWrapper>, CallError> {
        let is_path = self.name.contains(std::path::is_separator);
        let cannot = |error: io::Error| match error.kind() {
            ErrorKind::NotFound if is_path && self.folder.join(&self.name).is_file() => CallError::failed(format!(
                "cannot start `{}`: its interpreter was not found; a `#!` line must not end in CR LF",
                self.name
            )),
            ErrorKind::NotFound => {
                CallError::failed(format!("cannot start `{}`: no such program was found", self.name))
            }
            _ => CallError::failed(format!("cannot start `{}`: {error}", self.name)),
        };
        // Platforms disagree on whether a relative path counts from the child's folder or the parent's.
        let mut command = Command::new(if is_path { self.folder.join(&self.name) } else { self.name.clone().into() });
        command.args(&self.args).current_dir(&self.folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().to_ascii_uppercase().starts_with("ROMDB_") {
                command.env_remove(name);
            }
        }
        let mut command = CommandWrap::from(command);
        // A new session has no terminal, so the program's attempt to open one fails at once. Otherwise, reading the
        // terminal from the background would stop the program until its timeout.
        #[cfg(unix)]
        command.wrap(process_wrap::std::ProcessSession);
        // The program gets SIGKILL when its driver dies. It could handle any other signal, and then act with no driver
        // to record the result.
        #[cfg(target_os = "linux")]
        command.wrap(process_wrap::std::PropagateThreadDeath::new(Signal::KILL.as_raw()).map_err(cannot)?);
        #[cfg(windows)]
        command.wrap(process_wrap::std::JobObject);
        command.spawn().map_err(cannot)
    }

    /// Starts the program. Its process group is noted in the archive, so that the next driver notices if the
    /// group outlives this driver.
    pub(crate) fn spawn(&self, workspace: &Weak<Workspace>) -> Result<(Process, ChildStdin, ChildStdout), CallError> {
        let (new_reader, readers) = mpsc::channel();
        let mut process = Process {
            child: self.start(Stdio::piped())?,
            name: self.name.clone(),
            workspace: workspace.clone(),
            stderr: Arc::default(),
            readers,
            new_reader: Some(new_reader),
            has_ended: false,
            was_killed: false,
        };
        process.note(true).map_err(|error| self.lost(&error))?;
        let child = &mut process.child;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin().take(), child.stdout().take(), child.stderr().take())
        else {
            return Err(self.lost(&ErrorKind::BrokenPipe.into()));
        };
        let keep_tail = |tail: &mut Vec<u8>| {
            tail.drain(..tail.len().saturating_sub(STDERR_TAIL));
            true
        };
        process.collect(stderr, process.stderr.clone(), keep_tail).map_err(|error| self.lost(&error))?;
        Ok((process, stdin, stdout))
    }

    /// The error for trouble after the program has started. The program may have acted by then, so the outcome is
    /// unknown.
    fn lost(&self, error: &io::Error) -> CallError {
        CallError::unknown(format!("lost track of `{}`: {error}", self.name))
    }

    /// Runs the program to its end, and collects at most `limit` bytes of stdout. `feed` writes the program's stdin,
    /// which the program need not read.
    pub(super) fn run(
        &self,
        workspace: &Weak<Workspace>,
        limit: usize,
        feed: impl FnOnce(ChildStdin) -> io::Result<()> + Send + 'static,
    ) -> Result<Exited, CallError> {
        let (name, began) = (&self.name, Instant::now());
        let (mut process, stdin, stdout) = self.spawn(workspace)?;
        let lost = |error: io::Error| self.lost(&error);
        let output = Arc::<Mutex<Vec<u8>>>::default();
        process.collect(stdout, output.clone(), move |output| output.len() <= limit).map_err(lost)?;
        std::thread::Builder::new().spawn(move || feed(stdin)).map_err(lost)?;

        let floods = || output.lock().len() > limit;
        let mut has_exited = false;
        while !has_exited && !floods() {
            if began.elapsed() >= self.timeout {
                let (timeout, stderr) = (self.timeout, process.kill());
                return Err(CallError::unknown(format!("`{name}` timed out after {timeout:?} and was killed{stderr}")));
            }
            let patience = if process.is_drained(TICK) { TICK } else { Duration::ZERO };
            wait_until(patience, || process.has_exited());
            has_exited = process.has_exited();
        }
        // A child that the program left running may hold the pipes open. Such a child is killed.
        process.has_ended = has_exited && process.is_drained(LINGER);
        let stderr = if process.has_ended { process.stderr() } else { process.kill() };
        if let Err(flood) =
            crate::base::limits::check(format_args!("the output of `{name}`"), output.lock().len(), limit)
        {
            return Err(CallError::unknown(format!("{}, so it was killed{stderr}", flood.message())));
        }
        let status = process.status().ok().flatten();
        if let Some(status) = status.filter(|status| status.code().is_none()) {
            process.kill();
            return Err(CallError::unknown(format!("`{name}` was killed ({status}){stderr}")));
        }
        Ok(Exited { code: status.and_then(|status| status.code()), stdout: std::mem::take(&mut output.lock()), stderr })
    }
}

impl Process {
    /// Reads `pipe` into `bytes` on a thread, until it ends or `goes_on` says to stop.
    fn collect(
        &self,
        mut pipe: impl Read + Send + 'static,
        bytes: Arc<Mutex<Vec<u8>>>,
        goes_on: impl Fn(&mut Vec<u8>) -> bool + Send + 'static,
    ) -> io::Result<()> {
        let at_work = self.new_reader.clone();
        let read = move || {
            let (_at_work, mut chunk) = (at_work, vec![0; 64 << 10]);
            loop {
                let length = match pipe.read(&mut chunk) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => return,
                    Ok(length) => length,
                };
                let mut bytes = bytes.lock();
                bytes.extend_from_slice(&chunk[..length]);
                if !goes_on(&mut bytes) {
                    return;
                }
            }
        };
        std::thread::Builder::new().spawn(read).map(drop)
    }

    /// Waits up to `patience` for the program's output to end, and tells whether it has.
    fn is_drained(&mut self, patience: Duration) -> bool {
        self.new_reader = None;
        self.readers.recv_timeout(patience) == Err(RecvTimeoutError::Disconnected)
    }

    /// The exit status of the program itself, if it has exited. Waiting for the whole group could lose that status
    /// where orphans become this process's children, as they do for process 1 or a subreaper.
    fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.inner_mut().try_wait()
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        !matches!(self.status(), Ok(None))
    }

    /// Asks the group to exit, gives it `grace` to do so, and then does as [`kill`](Self::kill).
    pub(crate) fn terminate(&mut self, grace: Duration) -> String {
        #[cfg(unix)]
        let _ = self.child.signal(Signal::TERM.as_raw());
        wait_until(grace, || self.has_exited() && !group_is_alive(self.child.id()));
        self.kill()
    }

    /// Kills the process group. Returns the end of stderr, as a clause to append to a message.
    pub(crate) fn kill(&mut self) -> String {
        let group = self.child.id();
        if !self.was_killed && (!self.has_exited() || group_is_alive(group)) {
            tracing::warn!(program = ?self.name, group, "killing a program's process group");
        }
        // The group may be gone already, and a process that cannot be killed is not waited for.
        let _ = self.child.start_kill();
        wait_until(LINGER, || self.has_exited());
        self.is_drained(LINGER);
        (self.has_ended, self.was_killed) = (true, true);
        self.stderr()
    }

    fn stderr(&self) -> String {
        match String::from_utf8_lossy(&self.stderr.lock()).trim() {
            "" => String::new(),
            text if text.contains("/dev/tty") => format!("; it has no terminal to ask at, and its stderr ends: {text}"),
            text => format!("; its stderr ends: {text}"),
        }
    }

    /// Adds the program's process group to the run's note in the archive, or removes the group.
    fn note(&self, at_work: bool) -> io::Result<()> {
        let workspace = self.workspace.upgrade();
        let lock = workspace.as_ref().and_then(|workspace| workspace.lock.as_ref());
        lock.map_or(Ok(()), |lock| lock.note_group(self.child.id(), at_work).map_err(io::Error::other))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.has_ended {
            self.kill();
        }
        // This reaps any dead members of the group that have become this process's children.
        let _ = self.child.try_wait();
        // A group that survives being killed stays in the note. A stale entry is harmless, because the next driver
        // checks whether the group is alive.
        let _ = self.note(self.was_killed && group_is_alive(self.child.id()));
    }
}
