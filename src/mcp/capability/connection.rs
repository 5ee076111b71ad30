//! JSON-RPC with a child process.
//!
//! One thread writes and another reads. No wait can therefore outlast its deadline, and the server's pings are answered
//! even between calls.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{ChildStdin, ChildStdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::line::{self, Answer, Message, Response};
use crate::base::error::Error;
use crate::base::limits;
use crate::run::{Call, CallError, Process, Program, wait_until};

/// How long a server gets to exit by itself once its stdin is closed, and again after SIGTERM.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long to wait for a sound answer after a doubtful one. [`Connection::await_answer`] defines both.
const AFTER_DOUBTFUL_ANSWER: Duration = Duration::from_millis(500);
/// How long output may still arrive from a server that has exited.
const LINGER: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(50);
/// The first request id. It is large because a server that is itself a client may log the answers that it gets, which
/// have small ids.
const FIRST_ID: u64 = 700_000_001;

/// When a wait ends.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    began: Instant,
    patience: Duration,
}

impl Deadline {
    pub(super) fn after(patience: Duration) -> Self {
        Self { began: Instant::now(), patience }
    }

    pub(super) fn has_passed(self) -> bool {
        self.began.elapsed() >= self.patience
    }
}

/// Why a request has no answer.
pub(super) enum Silence {
    TimedOut(Duration),
    Closed,
    Flooded(Error),
    Unreadable(String),
    Unwritable(serde_json::Error),
}

impl fmt::Display for Silence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut(patience) => write!(f, "no answer within {patience:?}"),
            Self::Closed => f.write_str("the server exited or closed its output"),
            Self::Flooded(error) => f.write_str(error.message()),
            Self::Unreadable(why) => write!(f, "its answer cannot be read, as {why}"),
            Self::Unwritable(error) => write!(f, "the request cannot be written: {error}"),
        }
    }
}

/// A running server. Dropping it stops the server.
pub(super) struct Connection {
    /// `None` once the server is stopped.
    process: Option<Process>,
    outbox: Outbox,
    inbox: Receiver<Result<Response, Silence>>,
    state: Arc<State>,
    next_id: u64,
}

/// What the reading thread shares with the caller.
#[derive(Default)]
struct State {
    /// The bytes that the server has printed since [`Connection::allow_output`].
    printed: AtomicUsize,
    /// How many lines were sent to the server since the last request ended.
    sent: AtomicUsize,
    tools_changed: AtomicBool,
    is_closed: AtomicBool,
}

/// Queues lines for the writing thread.
#[derive(Clone)]
struct Outbox(Sender<Outgoing>, Arc<State>);

enum Outgoing {
    Line(Vec<u8>),
    Close,
}

impl Outbox {
    /// Queues a message. If the server is dead, the message is dropped, and the reading thread reports the death.
    fn send(&self, message: &impl Serialize) -> serde_json::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.1.sent.fetch_add(1, SeqCst);
        let _ = self.0.send(Outgoing::Line(line));
        Ok(())
    }
}

impl Connection {
    pub(super) fn open(program: &Program, call: &Call) -> Result<Self, CallError> {
        let (process, stdin, stdout) = program.spawn(&call.workspace)?;
        let ((lines, queued), (heard, inbox), state) = (mpsc::channel(), mpsc::channel(), Arc::<State>::default());
        let outbox = Outbox(lines, state.clone());
        let reader = Reader { outbox: outbox.clone(), heard, state: state.clone() };
        std::thread::Builder::new().spawn(move || write_lines(stdin, &queued))?;
        std::thread::Builder::new().spawn(move || reader.read_lines(stdout))?;
        Ok(Self { process: Some(process), outbox, inbox, state, next_id: FIRST_ID })
    }

    pub(super) fn is_open(&mut self) -> bool {
        !self.state.is_closed.load(SeqCst) && !self.has_exited()
    }

    fn has_exited(&mut self) -> bool {
        self.process.as_mut().is_none_or(Process::has_exited)
    }

    /// Whether the server has said that its tools changed since this was last asked.
    pub(super) fn take_tools_changed(&self) -> bool {
        self.state.tools_changed.swap(false, SeqCst)
    }

    /// Resets the count of printed bytes, so that the limit on output applies afresh.
    pub(super) fn allow_output(&self) {
        self.state.printed.store(0, SeqCst);
    }

    pub(super) fn notify(&self, method: &str, params: serde_json::Value) -> Result<(), Silence> {
        self.outbox.send(&json!({"jsonrpc": "2.0", "method": method, "params": params})).map_err(Silence::Unwritable)
    }

    pub(super) fn request(
        &mut self,
        method: &str,
        params: &impl Serialize,
        deadline: Deadline,
    ) -> Result<Answer, Silence> {
        #[derive(Serialize)]
        struct Request<'a, P> {
            jsonrpc: &'a str,
            id: u64,
            method: &'a str,
            params: P,
        }

        // A response that arrived before this request cannot answer it.
        self.inbox.try_iter().try_for_each(|earlier| earlier.map(drop))?;
        let id = self.next_id;
        self.next_id += 1;
        self.outbox.send(&Request { jsonrpc: "2.0", id, method, params }).map_err(Silence::Unwritable)?;
        let answer = self.await_answer(&id.to_string(), deadline);
        self.state.sent.store(0, SeqCst);
        // The protocol forbids cancelling `initialize`.
        if matches!(answer, Err(Silence::TimedOut(_))) && method != "initialize" {
            self.notify("notifications/cancelled", json!({"requestId": id, "reason": "timed out"}))?;
        }
        answer
    }

    /// Waits for the answer to request `id`.
    ///
    /// An answer is *sound* if it is readable, has that id and is alone on its line. A sound answer ends the wait. Any
    /// other answer is *doubtful*, because it may be a line of the server's log. A doubtful answer counts only if no
    /// sound answer follows it.
    fn await_answer(&mut self, id: &str, deadline: Deadline) -> Result<Answer, Silence> {
        let (mut doubtful, mut decide, mut linger) = (None, None, None);
        let silence = loop {
            match self.inbox.recv_timeout(TICK) {
                Ok(Ok(Response { id: Some(other), .. })) if other != id => {}
                Ok(Ok(Response { id: Some(_), answer: Ok(answer), is_alone: true })) => return Ok(answer),
                Ok(Ok(response)) => {
                    if let Some(answer) = self.doubtful(response) {
                        doubtful = Some(answer);
                        decide.get_or_insert(Deadline::after(AFTER_DOUBTFUL_ANSWER));
                    }
                }
                Ok(Err(silence)) => break silence,
                Err(RecvTimeoutError::Disconnected) => break Silence::Closed,
                // A child of the server may hold its output open.
                Err(RecvTimeoutError::Timeout) if self.has_exited() => {
                    if linger.get_or_insert(Deadline::after(LINGER)).has_passed() {
                        break Silence::Closed;
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            if deadline.has_passed() || decide.is_some_and(Deadline::has_passed) {
                break Silence::TimedOut(deadline.patience);
            }
        };
        doubtful.unwrap_or(Err(silence))
    }

    /// What a doubtful response would mean for the open request. `None` if the response cannot be about that request.
    fn doubtful(&self, response: Response) -> Option<Result<Answer, Silence>> {
        match (response.id, response.answer) {
            (_, Err(why)) => Some(Err(Silence::Unreadable(why))),
            (Some(_), Ok(answer)) => Some(Ok(answer)),
            // An error with no id may be about any line that the server was sent. It counts only if the request was the
            // only such line.
            (None, Ok(error @ Answer::Error(_))) => {
                (response.is_alone && self.state.sent.load(SeqCst) == 1).then_some(Ok(error))
            }
            (None, Ok(Answer::Result(result))) => {
                response.is_alone.then(|| Err(Silence::Unreadable(format!("it has no id: {:.2000}", result.get()))))
            }
        }
    }

    /// Stops the server and its whole process group. Returns the end of stderr, as a clause to append to a message.
    pub(super) fn stop(&mut self) -> String {
        let Some(mut process) = self.process.take() else { return String::new() };
        let _ = self.outbox.0.send(Outgoing::Close);
        wait_until(EXIT_GRACE, || process.has_exited());
        process.terminate(EXIT_GRACE)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.stop();
    }
}

fn write_lines(mut stdin: ChildStdin, queued: &Receiver<Outgoing>) -> io::Result<()> {
    while let Ok(Outgoing::Line(line)) = queued.recv() {
        stdin.write_all(&line)?;
    }
    Ok(())
}

/// The reading thread.
struct Reader {
    outbox: Outbox,
    heard: Sender<Result<Response, Silence>>,
    state: Arc<State>,
}

impl Reader {
    fn read_lines(self, stdout: ChildStdout) {
        let mut stdout = BufReader::with_capacity(64 << 10, stdout);
        let silence = loop {
            let mut line = Vec::new();
            let read = (&mut stdout).take(limits::VALUE_BYTES as u64 + 1).read_until(b'\n', &mut line);
            let Ok(length @ 1..) = read else { break Silence::Closed };
            let printed = self.state.printed.fetch_add(length, SeqCst) + length;
            if let Err(flood) = limits::check("its output", printed, limits::VALUE_BYTES) {
                break Silence::Flooded(flood);
            }
            for message in line::messages(&line) {
                self.handle(message);
            }
        };
        self.state.is_closed.store(true, SeqCst);
        let _ = self.heard.send(Err(silence));
    }

    fn handle(&self, message: Message) {
        #[derive(Serialize)]
        struct Reply<'a> {
            jsonrpc: &'a str,
            id: &'a RawValue,
            #[serde(flatten)]
            answer: serde_json::Value,
        }

        match message {
            Message::Response(response) => _ = self.heard.send(Ok(response)),
            Message::Notification { method } => {
                self.state.tools_changed.fetch_or(method == "notifications/tools/list_changed", SeqCst);
            }
            Message::Request { id, method } => {
                let answer = match method.as_str() {
                    "ping" => json!({"result": {}}),
                    _ => json!({"error": {"code": -32601, "message": "romdb answers only ping"}}),
                };
                let _ = self.outbox.send(&Reply { jsonrpc: "2.0", id: &id, answer });
            }
        }
    }
}
