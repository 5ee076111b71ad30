//! What `romdb proxy` adds to a tool call, as a multiple of one durable append.
//!
//! Three things take turns in short blocks: a call straight to a server, the same call through the proxy, and an append
//! of the same request to an archive in the same folder. The server is this program, and answers at once.
//!
//! With `--quick`, or under `cargo test`, there are only a few calls. `TMPDIR` chooses the file system.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use fastrand::Rng;
use romdb::{Archive, Key, StreamId};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SERVE: &str = "--answer-calls";
const TEXT_BYTES: usize = 200;
const BLOCK: usize = 50;

/// Answers each call with its own text.
fn serve() -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    for line in std::io::stdin().lock().lines() {
        let request: serde_json::Value = serde_json::from_str(&line?)?;
        let (id, text) = (&request["id"], &request["params"]["arguments"]["text"]);
        let result = format!(r#"{{"content":[{{"type":"text","text":{text}}}]}}"#);
        stdout.write_all(format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n").as_bytes())?;
    }
    Ok(())
}

struct Client {
    child: Child,
    requests: ChildStdin,
    responses: BufReader<ChildStdout>,
}

impl Client {
    fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (requests, responses) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
        Ok(Self { child, requests, responses: BufReader::new(responses) })
    }

    fn call(&mut self, request: &str) -> Result<()> {
        let mut response = String::new();
        self.requests.write_all(request.as_bytes())?;
        self.responses.read_line(&mut response)?;
        if response.contains("\"result\"") && !response.contains("isError") { Ok(()) } else { Err(response.into()) }
    }

    fn stop(mut self) -> Result<()> {
        drop(self.requests);
        if self.child.wait()?.success() { Ok(()) } else { Err("a server or the proxy failed".into()) }
    }
}

fn request(id: usize, random: &mut Rng) -> String {
    let text: String = (0..TEXT_BYTES).map(|_| random.lowercase()).collect();
    let params = format!(r#"{{"name":"echo","arguments":{{"text":"{text}"}}}}"#);
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"tools/call\",\"params\":{params}}}\n")
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn mean(times: &[Duration]) -> Duration {
    times.iter().sum::<Duration>() / times.len() as u32
}

fn main() -> Result<()> {
    let has = |flag| std::env::args().any(|argument| argument == flag);
    if has(SERVE) {
        return serve();
    }
    let blocks = if has("--bench") && !has("--quick") { 100 } else { 1 };
    let (folder, own_file) = (tempfile::tempdir()?, std::env::current_exe()?);
    let (db, key_file, key) = (folder.path().join("proxy.romdb"), folder.path().join("key.pem"), Key::generate()?);
    key.save(&key_file)?;
    let recorded = Archive::create(&db, key.clone())?;
    let (archive, stream) =
        (Archive::create(folder.path().join("plain.romdb"), key)?, StreamId::new("proxy", "calls")?);

    let mut direct = Client::start(Command::new(&own_file).arg(SERVE))?;
    let mut proxy = Command::new(env!("CARGO_BIN_EXE_romdb"));
    proxy.current_dir(folder.path()).env("ROMDB_DB", &db).env("ROMDB_KEY", &key_file);
    // With a guarded tool, each call's name is checked too.
    let mut proxied = Client::start(proxy.args(["proxy", "--approve", "refund", "--"]).arg(&own_file).arg(SERVE))?;

    let (mut times, mut random) = ([const { Vec::new() }; 3], Rng::with_seed(1));
    for block in 0..=blocks {
        let requests: Vec<_> = (0..BLOCK).map(|number| request(block * BLOCK + number, &mut random)).collect();
        for (side, times) in times.iter_mut().enumerate() {
            for request in &requests {
                let began = Instant::now();
                match side {
                    0 => direct.call(request)?,
                    1 => proxied.call(request)?,
                    _ => drop(archive.append(&stream, request.as_str())?),
                }
                // The first block waits for the programs to start.
                times.extend((block > 0).then(|| began.elapsed()));
            }
        }
    }
    direct.stop()?;
    proxied.stop()?;
    let calls = (blocks + 1) * BLOCK;
    assert_eq!(recorded.events(&stream).count(), 1 + 2 * calls, "each call and each result is an event");

    println!("{} calls of {TEXT_BYTES} bytes, one at a time", blocks * BLOCK);
    println!("{:8}{:>12}{:>12}{:>12}   added by the proxy", "", "direct", "proxied", "append");
    let means = times.each_ref().map(|times| mean(times));
    for (name, [direct, proxied, append]) in [("median", times.map(median)), ("mean", means)] {
        let appends = proxied.saturating_sub(direct).div_duration_f64(append);
        println!("{name:8}{direct:>12.1?}{proxied:>12.1?}{append:>12.1?}   {appends:.2} appends (target: at most 3)");
    }
    Ok(())
}
