//! The HTTP server in front of the [Worldspace](crate::worldspace). This file starts it and shuts it down.
//!
//! `connection` accepts a peer, and `request` checks each request and passes it to the Worldspace on a blocking thread.
//! A request that is turned away first gets a `refusal`. If so configured, the `resumer` continues runs with no request.
//! The `console` serves web pages on the same Worldspace, and `metrics` answers whatever watches the server.
//!
//! Invariants:
//! - No body is read before the request's token is accepted, except a console's small form. The server keeps only the
//!   hashes of tokens.
//! - Connections, working requests, the memory for bodies and every wait have a bound.
//! - Which subject may do what is decided in the Worldspace, not here.

mod access;
mod agenda;
mod config;
mod connection;
mod console;
mod metrics;
mod refusal;
mod request;
mod resumer;
mod room;
mod token;

use std::fmt;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::sync::watch;

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork::Homebound;
use crate::base::threads::Pause;
use crate::run::Host;
use crate::worldspace::{STACK_BYTES, Worldspace};

use console::Sessions;
use resumer::Resumer;

pub use config::ServerConfig;
pub use token::Token;

/// Serves a host's archive over HTTP, on threads of its own, until the server is dropped. Clients speak the Web
/// Interface Protocol (WIP), which shows the archive as a tree of objects with operations.
///
/// Dropping the server blocks while it shuts down. Requests under way are answered, and each run finishes its current
/// call and is left as interrupted. The server logs through `tracing`.
///
/// ```
/// use romdb::{Archive, Host, Key, Right, Server, ServerConfig, Subject, Token};
///
/// # let folder = tempfile::tempdir().unwrap();
/// let archive = Archive::create(folder.path().join("agent.romdb"), Key::generate()?)?;
/// let token = Token::generate()?;
/// let subject = Subject::new("build-bot")?.rights([Right::Read, Right::Propose]).namespace("agent")?;
/// let config = ServerConfig::new().listen("127.0.0.1:0").subject(subject, token.hash())?;
///
/// let server = Server::start(&Host::new(&archive), &config)?;
/// println!("POST {}/v1/observe with the bearer token {}", server.url(), token.secret());
/// # Ok::<(), romdb::Error>(())
/// ```
#[must_use = "the server stops when it is dropped"]
pub struct Server {
    address: SocketAddr,
    sessions: Arc<Sessions>,
    /// A forked child does not have the thread, so it must not wait for it.
    _serving: Homebound<Serving>,
}

/// The server's thread. Dropping this stops it.
struct Serving {
    pause: Pause,
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Listens and begins to serve. It may be called from inside an async runtime.
    ///
    /// # Errors
    /// *Invalid* if the configuration has no subject, or if its address is malformed; *I/O* if the address cannot be
    /// used; as any write if the server is to [resume](ServerConfig::resume) runs, and its key or archive cannot write.
    pub fn start(host: &Host, config: &ServerConfig) -> Result<Self> {
        if !config.has_subjects() {
            return Err(Error::invalid("the server has no subject, so it could answer nobody"));
        }
        let space = Worldspace::new(host, config.max_runs, config.max_requests)?;
        let pause = space.drivers.pause.clone();
        let resumer = config.resumes.then(|| Resumer::new(&space)).transpose()?;
        let unusable = |error: std::io::Error| {
            let kind =
                if error.kind() == std::io::ErrorKind::InvalidInput { ErrorKind::Invalid } else { ErrorKind::Io };
            Error::new(kind, format!("cannot listen on {:.200}", config.listen))
                .with_source(error)
                .with_help("give a free HOST:PORT, such as 127.0.0.1:0 for any port")
        };
        let listener = TcpListener::bind(config.listen.trim()).map_err(unusable)?;
        let address = listener.set_nonblocking(true).and_then(|()| listener.local_addr()).map_err(unusable)?;

        let sessions = Arc::new(Sessions::new(address.port()));
        let (service, config) = (request::router(space.clone(), config, sessions.clone())?, config.clone());
        let (stop, stopping) = watch::channel(false);
        // The thread sends an error if it cannot start, and otherwise closes this channel.
        let (report, started) = std::sync::mpsc::channel();
        // The caller may be inside an async runtime, where another runtime cannot be dropped. This thread therefore
        // both creates and drops the server's runtime.
        let serve = move || {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            builder.enable_all().thread_name("romdb-serve").thread_stack_size(STACK_BYTES);
            let ready = builder.max_blocking_threads(config.max_requests).build().and_then(|runtime| {
                let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
                Ok((listener, runtime, resumer.map(Resumer::spawn).transpose()?))
            });
            let Ok((listener, runtime, resuming)) = ready.map_err(|error| report.send(error)) else { return };
            drop(report);
            runtime.block_on(connection::accept(listener, service, &config, stopping));
            drop(runtime);
            space.stop();
            _ = resuming.map(JoinHandle::join);
            tracing::info!("stopped");
        };
        let failed = |error| Error::io("cannot start the server", error);
        let thread = std::thread::Builder::new().name("romdb-serve".into()).spawn(serve).map_err(failed)?;
        if let Ok(error) = started.recv() {
            return Err(failed(error));
        }
        tracing::info!(%address, "listening");
        Ok(Self { address, sessions, _serving: Homebound::new(Serving { pause, stop, thread: Some(thread) }) })
    }

    /// The address on which the server listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL to give to a client, such as `http://127.0.0.1:7668`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A link to the web console that signs in, for the next 15 minutes, as the subject whose token has this
    /// [hash](Token::hash). Anyone with a token can also sign in at `/ui`.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// use romdb::{Host, Right, Server, ServerConfig, Subject, Token};
    ///
    /// let token = Token::generate()?;
    /// let auditor = Subject::new("auditor")?.rights([Right::Read]).namespace("*")?;
    /// let config = ServerConfig::new().listen("127.0.0.1:0").subject(auditor, token.hash())?;
    /// let server = Server::start(&Host::new(&archive), &config)?;
    /// assert!(server.sign_in_link(token.hash())?.starts_with(&server.url()));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *I/O* if the system gives no random bytes.
    pub fn sign_in_link(&self, token_hash: Digest) -> Result<String> {
        // A browser cannot go to "every address".
        let host = if self.address.ip().is_unspecified() {
            format!("localhost:{}", self.address.port())
        } else {
            self.address.to_string()
        };
        Ok(format!("http://{host}{}?code={}", console::SIGN_IN, self.sessions.add_link(token_hash)?))
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.pause.request();
        self.stop.send_replace(true);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.address).finish()
    }
}
