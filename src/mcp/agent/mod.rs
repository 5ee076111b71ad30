//! Serving the [Worldspace](crate::worldspace) to an agent as three MCP tools: `tree`, `inspect` and `invoke`.
//!
//! The tools are a client of the Worldspace, which is either in this process or behind a URL. The Worldspace checks all
//! rights.
//!
//! Invariants:
//! - The interface that decides gates is never offered, whatever rights the subject has.
//! - A JSON document in a tool's arguments reaches the operation exactly as the agent wrote it.
//! - Only JSON-RPC messages are written to stdout.

mod arguments;
mod explorer;
mod lines;
mod outcome;
mod session;
mod tools;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

use self::lines::Stdio;
use self::session::{Link, Session};
use self::tools::Tools;
use crate::base::error::{Error, Result};
use crate::base::sync::Mutex;
use crate::base::threads::Pause;
use crate::run::Host;
use crate::worldspace::{STACK_BYTES, Subject, Worldspace};

const STOP_POLL: Duration = Duration::from_millis(50);

/// An MCP server with the tools `tree`, `inspect` and `invoke`. It never decides a gate, whatever its subject may do.
///
/// ```no_run
/// use romdb::{Archive, Host, Key, McpServer, Right, Subject};
///
/// let archive = Archive::open("agent.romdb", Key::load("host.pem")?)?;
/// let subject = Subject::new("agent")?.rights([Right::Read, Right::Propose]).namespace("agent")?;
/// McpServer::local(&Host::new(&archive), subject)?.serve_stdio()?;
/// # Ok::<(), romdb::Error>(())
/// ```
pub struct McpServer {
    link: Link,
    stop: Pause,
    run_help: String,
}

impl McpServer {
    fn new(link: Link) -> Self {
        Self { link, stop: Pause::new(), run_help: "Running takes the right `run`.".into() }
    }

    /// Serves a host's archive as `subject` sees it.
    ///
    /// # Errors
    /// *Untrusted* if the archive is unpinned.
    pub fn local(host: &Host, subject: Subject) -> Result<Self> {
        let space = Worldspace::new(host, Worldspace::DEFAULT_MAX_RUNS, Worldspace::DEFAULT_MAX_REQUESTS)?;
        Ok(Self::new(Link::Local(space, Arc::new(subject))))
    }

    /// Serves what the romdb server at `url` shows to the holder of `token`. Nothing is sent before the first tool call.
    ///
    /// # Errors
    /// *Invalid* if `url` is not an `http` or `https` URL, or if `token` is empty or has a control character.
    pub fn remote(url: &str, token: &str) -> Result<Self> {
        Link::remote(url, token).map(Self::new)
    }

    /// Also ends [`serve_stdio`](Self::serve_stdio) when this switch is turned on, as by a signal handler.
    #[must_use]
    pub fn stop_on(mut self, stop: &Pause) -> Self {
        self.stop = stop.clone();
        self
    }

    /// Sets the sentence that an agent gets when it tries to start or steer a run and may not. A host can say here how
    /// its user grants [`Right::Run`](crate::Right::Run). The default only names that right.
    #[must_use]
    pub fn run_help(mut self, help: impl Into<String>) -> Self {
        self.run_help = help.into();
        self
    }

    /// Speaks MCP on stdin and stdout until the client closes stdin. Local runs then finish their current call and
    /// are left as interrupted. It blocks, so an async host calls it from a thread of its own.
    ///
    /// # Errors
    /// *Invalid* if the client does not open with MCP's handshake; *I/O*.
    pub fn serve_stdio(self) -> Result<()> {
        let tools = Tools(Arc::new(Mutex::new(Session::new(self.link.clone(), self.run_help.clone())?)));
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().thread_stack_size(STACK_BYTES).build();
        let runtime = runtime.map_err(|error| Error::io("cannot start the MCP server", error))?;
        let served = runtime.block_on(async {
            let transport = Stdio::open()?;
            let mut stopped = Box::pin(stopped(self.stop.clone(), self.link.clone()));
            let opened = tokio::select! {
                opened = tools.serve(transport) => opened,
                () = &mut stopped => return Ok(()),
            };
            match opened {
                Ok(service) => {
                    let token = service.cancellation_token();
                    tokio::spawn(async move {
                        stopped.await;
                        token.cancel();
                    });
                    service
                        .waiting()
                        .await
                        .map(drop)
                        .map_err(|error| Error::internal("serving MCP panicked").with_source(error))
                }
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(Error::invalid(format!("the client does not speak MCP: {:.300}", error.to_string()))),
            }
        });
        if let Link::Local(space, _) = &self.link {
            space.stop();
        }
        // A call to a server that does not answer cannot be cancelled, so it is not waited for.
        runtime.shutdown_background();
        served
    }
}

/// Completes once `stop` is on and the local runs have paused. Waiting for the runs lets the tool calls that wait on
/// them be answered.
async fn stopped(stop: Pause, link: Link) {
    while !stop.is_requested() {
        tokio::time::sleep(STOP_POLL).await;
    }
    if let Link::Local(space, _) = link {
        _ = tokio::task::spawn_blocking(move || space.stop()).await;
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpServer").field(&self.link.endpoint()).finish()
    }
}
