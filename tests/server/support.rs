//! An archive with a host, and a server in front of it whose tokens are its subjects' names.

use std::net::SocketAddr;

use romdb::{Archive, Call, Digest, Host, Key, RomId, Run, Server, ServerConfig, StreamId};
use serde_json::{Value, json};

use crate::wire::Connection;

pub const ALL: &[&str] = &["read", "propose", "run", "approve", "append", "label", "erase", "hold"];
pub const RECORDS: &str = r#"[{"role": "user", "content": "Hello", "timestamp": "2026-06-04T09:30:00Z"},
    {"role": "assistant", "content": "Hi", "timestamp": "2026-06-04T09:30:05Z"}]"#;

pub struct World {
    pub host: Host,
    pub archive: Archive,
    _folder: tempfile::TempDir,
}

impl World {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let archive = Archive::create(folder.path().join("archive.romdb"), Key::generate().unwrap()).unwrap();
        let host = Host::new(&archive).capability("Send", |call: &Call| Ok(call.input().with("sent", "yes")));
        Self { host, archive, _folder: folder }
    }

    pub fn plan(&self, name: &str, steps: &[&str]) -> Digest {
        self.host.save_plan(&id(name), plan(steps)).unwrap().digest()
    }

    pub fn material(&self, name: &str, bytes: impl Into<Vec<u8>>) -> Digest {
        self.archive.save_material(&id(name), bytes).unwrap().digest()
    }

    pub fn run(&self, plan: &str, run: &str) -> Run {
        self.host.run(id(plan)).id(run.parse().unwrap()).start().unwrap()
    }

    /// Serves with these lines of `romdb.toml`, and the subject `admin`.
    pub fn serve(&self, toml: &str) -> Served {
        let config = ServerConfig::parse(toml.to_owned() + "\n" + &subject("admin", ALL, &["*"])).unwrap();
        Served(Server::start(&self.host, &config.listen("127.0.0.1:0")).unwrap())
    }
}

pub fn id(text: &str) -> RomId {
    text.parse().unwrap()
}

/// The stream `NAMESPACE/NAME`.
pub fn stream(name: &str) -> StreamId {
    format!("stream://{name}").parse().unwrap()
}

/// A plan of calls, in which `gate` stands for a `Suspend`.
pub fn plan(steps: &[&str]) -> String {
    let step = |name: &&str| match *name {
        "gate" => json!({"type": "Suspend", "reason": "review"}),
        name => json!({"type": "CallCapability", "name": name}),
    };
    json!({"type": "Pipeline", "steps": steps.iter().map(step).collect::<Vec<_>>()}).to_string()
}

pub fn subject(name: &str, rights: &[&str], namespaces: &[&str]) -> String {
    let hash = Digest::of(name);
    format!("[subject.{name}]\ntoken_hash = \"{hash}\"\nrights = {rights:?}\nnamespaces = {namespaces:?}\n")
}

pub struct Served(pub Server);

impl Served {
    pub fn user(&self, name: &str) -> User {
        User(self.0.address(), name.into())
    }
}

/// Makes each request on a new connection.
pub struct User(pub SocketAddr, pub String);

impl User {
    pub fn connect(&self) -> Connection {
        Connection::open(self.0, &self.1)
    }

    pub fn observe(&self, path: &str, depth: u32) -> (u16, Value) {
        self.connect().observe(path, depth)
    }

    pub fn call(&self, path: &str, operation: &str, arguments: Value) -> (u16, Value) {
        self.connect().call(path, operation, arguments)
    }

    #[track_caller]
    fn outcome(&self, case: &str, path: &str, operation: &str, arguments: Value) -> Value {
        let (status, mut body) = self.call(path, operation, arguments);
        assert_eq!((status, body["result"]["$case"].as_str()), (200, Some(case)), "{operation} on {path}: {body}");
        body["result"]["value"].take()
    }

    #[track_caller]
    pub fn ok(&self, path: &str, operation: &str, arguments: Value) -> Value {
        self.outcome("ok", path, operation, arguments)
    }

    #[track_caller]
    pub fn problem(&self, path: &str, operation: &str, arguments: Value) -> Value {
        self.outcome("error", path, operation, arguments)
    }

    /// The items of every page.
    #[track_caller]
    pub fn all(&self, path: &str, operation: &str, mut arguments: Value) -> Vec<Value> {
        let mut items = Vec::new();
        loop {
            let page = self.ok(path, operation, arguments.clone());
            items.extend(page["items"].as_array().unwrap().iter().cloned());
            let Some(next) = page.get("next") else { return items };
            arguments["after"] = next.clone();
        }
    }

    /// Calls an operation that drives a run, and waits until that has stopped.
    #[track_caller]
    pub fn drive(&self, path: &str, operation: &str, arguments: Value) -> Value {
        let mut run = self.ok(path, operation, arguments);
        while run["status"] == "running" {
            run = self.ok(text(&run["entry"]), "run.inspect", json!({"wait_ms": 5000}));
        }
        run
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

pub fn column<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    items.iter().map(|item| text(&item[field])).collect()
}

#[track_caller]
pub fn assert_says(value: &Value, words: &str) {
    assert!(value.to_string().contains(words), "{value} does not say {words:?}");
}
