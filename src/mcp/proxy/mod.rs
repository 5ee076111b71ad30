//! Standing between an MCP client and a stdio server, to record each tool call and to hold some at a gate.
//!
//! # Invariants
//!
//! - A line is forwarded exactly as it came, or not at all.
//! - A line from the client is forwarded only if every reader of JSON would find the same tool calls in it.
//! - A call is committed to the stream before it is forwarded, and its result before it is returned.
//! - A call that needs approval is forwarded only by the driver of its run. The run then rules out a second time.
//!
//! # Threads
//!
//! One thread reads the client (`requests`) and one reads the server (`responses`). Each call at a gate has a thread of
//! its own (`gated`). They share a `Relay`, and write through an `Outlet` for each side, so none of them waits for a
//! side that has stopped reading. The caller's thread looks after the server's process (`session`).

mod approvals;
mod arguments;
mod environment;
mod events;
mod flights;
mod forwarding;
mod gated;
mod guards;
mod message;
mod outlet;
mod refusal;
mod relay;
mod requests;
mod responses;
mod session;

use std::process::ExitStatus;
use std::time::Duration;

use crate::archive::Archive;
use crate::base::error::{Error, Result};
use crate::base::label::Label;
use crate::base::limits;
use crate::base::stream_id::StreamId;
use crate::base::threads::Pause;
use crate::run::{Config, Program, ToolRule};

/// Clients commonly give up on a request after 60 s. The agent must hear of the gate before then.
const DEFAULT_WAIT: Duration = Duration::from_secs(50);
/// The longest line from either side. It leaves room in an event for what is recorded beside the line.
const LINE_BYTES: usize = limits::EVENT_BYTES - (1 << 20);

/// Stands between an MCP client on this process's stdin and stdout, and a server that it starts.
///
/// Messages pass through unchanged. Each tool call is committed to a stream before it is forwarded, and its result
/// before it is returned. A call that needs approval waits at an ordinary [gate](crate::Gate), and goes through once for
/// each approval.
///
/// ```no_run
/// # let archive = romdb::Archive::create("agent.romdb", romdb::Key::generate()?)?;
/// let proxy = romdb::Proxy::new(["python3", "server.py"])?.approve("refund");
/// let status = proxy.stream("stream://shop/calls".parse()?).serve_stdio(&archive)?;
/// std::process::exit(status.code().unwrap_or(1));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing starts until `serve_stdio` is called"]
pub struct Proxy {
    server: Program,
    stream: StreamId,
    labels: Vec<Label>,
    approved_tools: Vec<String>,
    rules: Vec<ToolRule>,
    wait: Duration,
    stop: Pause,
}

impl Proxy {
    /// A proxy for the server that `command` starts: a program and its arguments, which run in the current folder.
    ///
    /// # Errors
    /// *Invalid* if the command names no program; *I/O* if there is no current folder.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let mut words = command.into_iter().map(Into::into);
        let name = words.next().filter(|name| !name.trim().is_empty());
        let name = name.ok_or_else(|| Error::invalid("the server's command names no program"))?;
        let folder = std::env::current_dir().map_err(|error| Error::io("cannot find the current folder", error))?;
        Ok(Self {
            server: Program { name, args: words.collect(), folder, timeout: Duration::MAX },
            stream: StreamId::new("proxy", "calls")?,
            labels: Vec::new(),
            approved_tools: Vec::new(),
            rules: Vec::new(),
            wait: DEFAULT_WAIT,
            stop: Pause::new(),
        })
    }

    /// Makes every call to `tool` wait at a gate.
    ///
    /// If the server lists its tools and `tool` is not among them, the name may be misspelled. Every tool then waits.
    pub fn approve(mut self, tool: impl Into<String>) -> Self {
        self.approved_tools.push(tool.into());
        self
    }

    /// Adds the rules that a `romdb.toml` has for tools: each `[tool.NAME]`, and the approval of each capability that
    /// is an MCP tool.
    pub fn config(mut self, config: &Config) -> Self {
        self.rules.extend_from_slice(config.tool_rules());
        self
    }

    /// Sets how long a call waits for a decision. The agent then gets a tool error, and the gate stays open. The
    /// default is 50 s.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = wait;
        self
    }

    /// Records in `stream`, and not in `stream://proxy/calls`.
    pub fn stream(mut self, stream: StreamId) -> Self {
        self.stream = stream;
        self
    }

    /// Gives `labels` to the stream, and to the run of each call that waits at a gate.
    pub fn labels(mut self, labels: impl IntoIterator<Item = Label>) -> Self {
        self.labels.extend(labels);
        self
    }

    /// Makes the proxy stop its server and return, once `stop` is requested.
    pub fn stop_on(mut self, stop: &Pause) -> Self {
        self.stop = stop.clone();
        self
    }

    /// Starts the server, and relays messages until the server exits. Returns the server's status.
    ///
    /// The end of stdin is passed on to the server. The server shares this process's stderr, and its environment but
    /// for the `ROMDB_` variables. A read of stdin cannot be cancelled, so the process should exit afterwards.
    ///
    /// # Errors
    /// *Untrusted* unless the archive's key has the `write` role; *I/O* if the server cannot be started; any error of
    /// [`Archive::append`] for the session's first event. Later trouble with the archive fails only the call it meets.
    pub fn serve_stdio(self, archive: &Archive) -> Result<ExitStatus> {
        session::serve(self, archive)
    }
}
