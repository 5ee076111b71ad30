//! MinIO on loopback, behind a relay that counts requests and can hold them back.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

pub const USER: &str = "romdb-test";
pub const PASSWORD: &str = "romdb-test-password";

pub struct Server {
    program: OsString,
    folder: PathBuf,
    process: Mutex<Option<Child>>,
    port: u16,
    relay: Arc<Mutex<Relay>>,
}

#[derive(Default)]
struct Relay {
    /// MinIO's port, while it runs.
    upstream: Option<u16>,
    /// The first line of each request passed on.
    requests: Vec<String>,
    /// A number of requests and a text. Once that many more requests that begin with the text have been passed on,
    /// every request is held.
    allowed: Option<(usize, String)>,
    held: Vec<TcpStream>,
}

pub fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Reads the head of an HTTP request, and the length of its body.
pub fn read_head(client: &mut impl BufRead) -> io::Result<(String, u64)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if client.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    Ok((head, length.unwrap_or(0)))
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(120), "the wait did not end");
        sleep(Duration::from_millis(5));
    }
}

impl Server {
    pub fn start(program: OsString, folder: &Path) -> Self {
        std::fs::create_dir_all(folder.join("data/fleet")).unwrap();
        let ((listener, port), relay) = (listen(), Arc::<Mutex<Relay>>::default());
        let server = Self { program, folder: folder.into(), process: Mutex::default(), port, relay: relay.clone() };
        spawn(move || {
            for client in listener.incoming().flatten() {
                let relay = relay.clone();
                spawn(move || pass_on(&client, &relay));
            }
        });
        server.revive();
        server
    }

    /// Starts MinIO on its old data.
    pub fn revive(&self) {
        let mut process = self.process.lock().unwrap();
        let mut port = 0;
        wait_until(|| {
            // Another test may have taken the port first.
            if process.as_mut().is_none_or(|child| child.try_wait().unwrap().is_some()) {
                port = listen().1;
                *process = Some(self.command(port).spawn().unwrap());
            }
            is_ready(port).unwrap_or(false)
        });
        self.relay.lock().unwrap().upstream = Some(port);
    }

    fn command(&self, port: u16) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["server", "--address", &format!("127.0.0.1:{port}"), "--certs-dir", "certs", "data"]);
        command.envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)]);
        command.envs(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"].map(|name| (name, "off")));
        command.current_dir(&self.folder).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// Kills MinIO, and hangs up on every client.
    pub fn kill(&self) {
        self.relay.lock().unwrap().upstream = None;
        if let Some(mut child) = self.process.lock().unwrap_or_else(PoisonError::into_inner).take() {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        self.release();
    }

    /// The relay's port.
    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn direct_port(&self) -> u16 {
        self.relay.lock().unwrap().upstream.unwrap()
    }

    /// The requests since this was last called.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.relay.lock().unwrap().requests)
    }

    /// Passes on `allowed` more requests, and holds the later ones. MinIO receives only half of a held request.
    pub fn hold_after(&self, allowed: usize) {
        self.hold_after_those(allowed, "");
    }

    /// As `hold_after`, counting only the requests whose first line begins with `start`.
    pub fn hold_after_those(&self, allowed: usize, start: &str) {
        self.relay.lock().unwrap().allowed = Some((allowed, start.to_owned()));
    }

    pub fn is_holding(&self) -> bool {
        !self.relay.lock().unwrap().held.is_empty()
    }

    /// Hangs up on the requests that are held, and passes on later ones.
    pub fn release(&self) {
        let mut relay = self.relay.lock().unwrap();
        relay.allowed = None;
        for stream in relay.held.drain(..) {
            drop(stream.shutdown(Shutdown::Both));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

fn is_ready(port: u16) -> io::Result<bool> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, [0; 12]);
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    stream.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nhost: 127.0.0.1\r\n\r\n")?;
    stream.read_exact(&mut answer).map(|()| answer.ends_with(b"200"))
}

fn pass_on(client: &TcpStream, relay: &Mutex<Relay>) -> io::Result<()> {
    let port = relay.lock().unwrap().upstream.ok_or(io::ErrorKind::NotConnected)?;
    let mut upstream = TcpStream::connect(("127.0.0.1", port))?;
    client.set_nodelay(true).and(upstream.set_nodelay(true))?;
    let (mut answers, mut back) = (upstream.try_clone()?, client.try_clone()?);
    spawn(move || (io::copy(&mut answers, &mut back), back.shutdown(Shutdown::Both)));
    let mut requests = BufReader::new(client);
    while let Ok((head, length)) = read_head(&mut requests) {
        let mut request = head.as_bytes().chain(requests.by_ref().take(length));
        let mut state = relay.lock().unwrap();
        if matches!(state.allowed, Some((0, _))) {
            state.held.push(upstream.try_clone()?);
            drop(state);
            return io::copy(&mut request.take((head.len() as u64 + length) / 2), &mut upstream).map(drop);
        }
        if let Some((allowed, _)) = state.allowed.as_mut().filter(|(_, start)| head.starts_with(start)) {
            *allowed -= 1;
        }
        state.requests.extend(head.lines().next().map(str::to_owned));
        drop(state);
        io::copy(&mut request, &mut upstream)?;
    }
    upstream.shutdown(Shutdown::Both)
}
