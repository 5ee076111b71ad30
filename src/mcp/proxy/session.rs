//! Starting the server and the threads, and ending them in order.

use std::io::{self, BufReader};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use process_wrap::std::ChildWrapper;

use super::approvals::Approvals;
use super::events::Recorder;
use super::guards::Guards;
use super::outlet::Outlet;
use super::refusal::Refusal;
use super::relay::Relay;
use super::{Proxy, requests, responses};
use crate::archive::Archive;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::threads::Pause;
use crate::run::wait_until;

const TICK: Duration = Duration::from_millis(10);
/// How long a server gets to exit, before it is sent the next stronger signal.
const GRACE: Duration = Duration::from_secs(2);
/// How long a pipe may be silent after the server's exit. A child of the server can hold the pipe open for ever.
const LINGER: Duration = Duration::from_millis(500);
const PIPE_BYTES: usize = 64 << 10;

/// The server's process. Dropping this kills whatever is left of its group.
struct Server(Box<dyn ChildWrapper>);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.start_kill();
    }
}

pub(super) fn serve(proxy: Proxy, archive: &Archive) -> Result<ExitStatus> {
    let Proxy { server: program, stream, labels, approved_tools, rules, wait, stop } = proxy;
    let recorder = Recorder::start(&archive.labelling(labels.clone()), stream, &program)?;
    let child = program.start(Stdio::inherit()).map_err(|error| Error::new(ErrorKind::Io, error.to_string()))?;
    let mut server = Server(child);
    let (Some(stdin), Some(stdout)) = (server.0.stdin().take(), server.0.stdout().take()) else {
        return Err(Error::internal("the server was started without pipes"));
    };
    let relay = Arc::new(Relay {
        to_client: Outlet::open(io::stdout()).map_err(no_thread)?,
        to_server: Outlet::open(stdin).map_err(no_thread)?,
        recorder,
        guards: Guards::new(approved_tools, rules),
        approvals: Approvals::new(archive, labels, program),
        wait,
        flights: Default::default(),
        questions: Default::default(),
        gated_calls: Default::default(),
        is_ending: Default::default(),
    });
    let progress = Arc::new(AtomicU64::new(0));
    let (shared, counter) = (relay.clone(), progress.clone());
    let from_server = spawn("romdb-server", move || {
        responses::relay_all(&shared, BufReader::with_capacity(PIPE_BYTES, stdout), &counter);
    })?;
    let shared = relay.clone();
    let from_client = spawn("romdb-client", move || {
        requests::relay_all(&shared, BufReader::with_capacity(PIPE_BYTES, io::stdin().lock()));
    })?;

    let session = Session { relay, stop, from_client, from_server, progress };
    let status = session.supervise(&mut server);
    session.await_last_lines();
    drop(server);
    session.wind_up(&status);
    status.map_err(|error| Error::io("lost track of the server", error))
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    std::thread::Builder::new().name(name.into()).spawn(work).map_err(no_thread)
}

fn no_thread(error: io::Error) -> Error {
    Error::io("cannot start a thread", error)
}

struct Session {
    relay: Arc<Relay>,
    stop: Pause,
    from_client: JoinHandle<()>,
    from_server: JoinHandle<()>,
    /// See [`responses::relay_all`].
    progress: Arc<AtomicU64>,
}

impl Session {
    /// Waits for the server to exit. After the end of the input the server may take as long as it likes, as it could
    /// without a proxy. It is stopped only on request, or if it has closed its output.
    fn supervise(&self, server: &mut Server) -> io::Result<ExitStatus> {
        let (relay, mut mute_since) = (&self.relay, None);
        loop {
            if let Some(status) = server.0.inner_mut().try_wait()? {
                return Ok(status);
            }
            if self.from_server.is_finished() {
                mute_since.get_or_insert_with(Instant::now);
                relay.to_server.close();
            }
            if self.stop.is_requested() || mute_since.is_some_and(|since| since.elapsed() >= GRACE) {
                return self.terminate(server);
            }
            if self.from_client.is_finished() || relay.to_client.is_closed() {
                relay.end();
                // A call that was approved before it came is still to be forwarded.
                if !relay.flights.lock().has_held_call() {
                    relay.to_server.close();
                }
            }
            std::thread::sleep(TICK);
        }
    }

    fn terminate(&self, server: &mut Server) -> io::Result<ExitStatus> {
        self.relay.end();
        self.relay.to_server.close();
        #[cfg(unix)]
        let _ = server.0.signal(rustix::process::Signal::TERM.as_raw());
        wait_until(GRACE, || !matches!(server.0.inner_mut().try_wait(), Ok(None)));
        _ = server.0.start_kill();
        server.0.inner_mut().wait()
    }

    /// Waits until what the server wrote before its exit is relayed.
    fn await_last_lines(&self) {
        let (mut seen, mut since, mut stopped_at) = (None, Instant::now(), None);
        while !self.from_server.is_finished() && since.elapsed() < LINGER && !self.is_out_of_patience(&mut stopped_at) {
            let progress = self.progress.load(Ordering::SeqCst);
            if seen.replace(progress) != Some(progress) || progress % 2 == 1 {
                since = Instant::now();
            }
            std::thread::sleep(TICK);
        }
    }

    /// Answers every request that is left, and waits until the client has all its lines.
    fn wind_up(&self, status: &io::Result<ExitStatus>) {
        let relay = &self.relay;
        relay.end();
        relay.to_server.close();
        let status = status.as_ref().map_or(String::new(), |status| format!(" ({status})"));
        let message = format!("the server stopped{status} before it answered, and may have acted on the request");
        let unanswered = relay.flights.lock().close();
        for flight in unanswered {
            relay.lose(flight, &Refusal::new("SERVER_GONE", &message));
        }
        let is_done = || relay.gated_calls.load(Ordering::SeqCst) == 0 && relay.to_client.is_empty();
        let mut stopped_at = None;
        while !is_done() && !self.is_out_of_patience(&mut stopped_at) {
            std::thread::sleep(TICK);
        }
        relay.to_client.close();
    }

    /// Whether a wait has outlasted a request to stop. The client may never read again.
    fn is_out_of_patience(&self, stopped_at: &mut Option<Instant>) -> bool {
        self.stop.is_requested() && stopped_at.get_or_insert_with(Instant::now).elapsed() >= GRACE
    }
}
