//! A small S3 server in memory, on loopback, whose answers a test can replace.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::thread::{sleep, spawn};
use std::time::Duration;

use romdb::Digest;

use crate::server::{listen, read_head};
use crate::site::Objects;

/// What to do with a request in place of serving it.
pub enum Fault {
    Status(u16),
    /// Answers with this status after a wait.
    Late(Duration, u16),
    /// Never answers.
    Silence,
    /// Sends half of the answer's body, and then nothing.
    Stall,
}

/// Receives the head of each request, and chooses the fault to answer it with, if any.
type Faults = Box<dyn FnMut(&str) -> Option<Fault> + Send>;

pub struct Mock {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

struct State {
    /// The objects, by their names below `s3://fleet/plans/`.
    objects: Objects,
    requests: usize,
    faults: Faults,
}

impl Mock {
    pub fn start() -> Self {
        let (listener, port) = listen();
        let state = Arc::new(Mutex::new(State { objects: Objects::new(), requests: 0, faults: Box::new(|_| None) }));
        let shared = state.clone();
        spawn(move || {
            for client in listener.incoming().flatten() {
                let state = shared.clone();
                spawn(move || converse(client, &state));
            }
        });
        Self { port, state }
    }

    /// Answers the next `times` requests whose head `matches` with a fault.
    pub fn fail(&self, mut times: usize, matches: fn(&str) -> bool, fault: fn() -> Fault) {
        self.state.lock().unwrap().faults = Box::new(move |head| {
            times = times.checked_sub(1).filter(|_| matches(head))?;
            Some(fault())
        });
    }

    pub fn with_objects<T>(&self, body: impl FnOnce(&mut Objects) -> T) -> T {
        body(&mut self.state.lock().unwrap().objects)
    }

    /// How many requests there were since this was last called.
    pub fn take_requests(&self) -> usize {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn converse(client: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let (head, length) = read_head(&mut client)?;
    let mut body = vec![0; length as usize];
    client.read_exact(&mut body)?;
    let mut state = state.lock().unwrap();
    state.requests += 1;
    let fault = (state.faults)(&head);
    let (status, headers, body) = match fault {
        Some(Fault::Status(status) | Fault::Late(_, status)) => (status, String::new(), Vec::new()),
        Some(Fault::Silence) => (0, String::new(), Vec::new()),
        Some(Fault::Stall) | None => serve(&mut state.objects, &head, body),
    };
    drop(state);
    let mut answer = format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\n{headers}").into_bytes();
    answer.extend(format!("content-length: {}\r\n\r\n", body.len()).bytes());
    match fault {
        Some(Fault::Late(wait, _)) => sleep(wait),
        Some(Fault::Silence) => answer.clear(),
        _ => {}
    }
    if !head.starts_with("HEAD") {
        answer.extend(if matches!(fault, Some(Fault::Stall)) { &body[..body.len() / 2] } else { &body });
    }
    client.get_mut().write_all(&answer)?;
    // The connection stays open until the client hangs up.
    client.read_to_end(&mut Vec::new()).map(drop)
}

/// The status, the headers and the body of the answer.
fn serve(objects: &mut Objects, head: &str, body: Vec<u8>) -> (u16, String, Vec<u8>) {
    let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let [method, target, ..] = head.split(' ').collect::<Vec<_>>()[..] else { panic!("{head}") };
    let Some(name) = target.strip_prefix("/fleet/plans/") else {
        let query = url::form_urlencoded::parse(target.split_once('?').unwrap().1.as_bytes()).into_owned().collect();
        return (200, String::new(), list(objects, &query).into_bytes());
    };
    let tag = |bytes: &[u8]| format!("\"{}\"", Digest::of(bytes).to_hex());
    let described = |bytes: &[u8]| format!("etag: {}\r\nlast-modified: Thu, 04 Jun 2026 09:30:00 GMT\r\n", tag(bytes));
    let old = objects.get(name).cloned();
    if header("if-match").is_some_and(|wanted| old.as_deref().map(tag).as_deref() != Some(wanted))
        || header("if-none-match").is_some() && old.is_some()
    {
        return (412, String::new(), Vec::new());
    }
    match (method, old, header("range")) {
        ("PUT", ..) => {
            let headers = described(&body);
            objects.insert(name.to_owned(), body);
            (200, headers, Vec::new())
        }
        (_, None, _) => (404, String::new(), Vec::new()),
        (_, Some(bytes), None) => (200, described(&bytes), bytes),
        (_, Some(bytes), Some(range)) => {
            let start: usize = range["bytes=".len()..].split('-').next().unwrap().parse().unwrap();
            let range = format!("content-range: bytes {start}-{}/{}\r\n", bytes.len() - 1, bytes.len());
            (206, described(&bytes) + &range, bytes[start..].to_vec())
        }
    }
}

fn list(objects: &Objects, query: &HashMap<String, String>) -> String {
    let mut listing = String::from("<ListBucketResult>");
    for (name, bytes) in objects {
        let key = format!("plans/{name}");
        if key.starts_with(&query["prefix"]) && Some(&key) > query.get("start-after") {
            let escape = |c: char| if c.is_control() { format!("&#{};", c as u32) } else { c.to_string() };
            let (key, size) = (key.chars().map(escape).collect::<String>(), bytes.len());
            let modified = "<LastModified>2026-06-04T09:30:00Z</LastModified>";
            listing += &format!("<Contents><Key>{key}</Key>{modified}<Size>{size}</Size></Contents>");
        }
    }
    listing + "</ListBucketResult>"
}
