//! An archive in a temporary folder, the test capabilities, and a short way to write plans.

use std::sync::{Arc, Mutex};

use romdb::{
    Archive, Call, CallError, Capability, Effect, ErrorKind, Host, Key, OpenOptions, Role, RomId, Run, Value,
    VerifyOptions,
};
use serde_json::{Value as Json, json};

pub fn plan(steps: impl Into<Vec<Json>>) -> Json {
    json!({"type": "Pipeline", "steps": steps.into()})
}

pub fn step(name: &str) -> Json {
    json!({"type": "Step", "name": name})
}

pub fn call(name: &str) -> Json {
    json!({"type": "CallCapability", "name": name})
}

pub fn call_with(name: &str, args: Json) -> Json {
    json!({"type": "CallCapability", "name": name, "args": args})
}

pub fn suspend() -> Json {
    json!({"type": "Suspend", "reason": "check"})
}

pub fn repeat(times: u32, body: impl Into<Vec<Json>>) -> Json {
    json!({"type": "Loop", "maxIterations": times, "body": body.into()})
}

pub fn until(seconds: f64, times: u32, body: impl Into<Vec<Json>>) -> Json {
    json!({"type": "LoopUntil", "timeout": seconds, "maxIterations": times, "body": body.into()})
}

pub const CAPABILITIES: [&str; 10] =
    ["Echo", "Observe", "Decide", "ExecutePlan", "Set", "Count", "Clear", "Fail", "FailAt", "BadKey"];

/// What each of [`CAPABILITIES`] does. Any other name echoes.
pub fn behave(call: &Call) -> Result<Value, CallError> {
    let (input, args) = (call.input(), call.args());
    let count = input.get("n").unwrap_or("0");
    match call.capability() {
        "Set" => Ok(input.with_all(args)),
        "Clear" => Ok(Value::new()),
        "BadKey" => Ok(input.with(" ", "x")),
        "Fail" => Err(CallError::new(args.get("code").unwrap_or("FAILED"), "failed on purpose")),
        "FailAt" if args.get("n") == Some(count) => Err(CallError::new("LIMIT", "reached the limit")),
        "Count" | "FailAt" => Ok(input.with("n", (count.parse::<i64>()? + 1).to_string())),
        _ => Ok(input.clone()),
    }
}

/// An archive whose root key is [`Bench::root`].
pub struct Bench {
    pub archive: Archive,
    calls: Arc<Mutex<Vec<Call>>>,
    pub folder: tempfile::TempDir,
}

impl Bench {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let archive = Archive::create(folder.path().join("archive.romdb"), Self::root()).unwrap();
        Self { archive, calls: Arc::default(), folder }
    }

    pub fn root() -> Key {
        Key::from_seed(&[1; 32])
    }

    /// A capability that acts as [`behave`] says, and whose calls are noted.
    pub fn noted(&self, effect: Effect) -> Capability {
        self.noting(behave).effect(effect)
    }

    /// A capability that acts as `function` says, and whose calls are noted.
    pub fn noting(&self, function: impl Fn(&Call) -> Result<Value, CallError> + Send + Sync + 'static) -> Capability {
        let calls = self.calls.clone();
        Capability::new(move |call| {
            calls.lock().unwrap().push(call.clone());
            function(call)
        })
    }

    /// A host with each of [`CAPABILITIES`].
    pub fn host(&self, effect: Effect) -> Host {
        CAPABILITIES.iter().fold(Host::new(&self.archive), |host, name| host.register(*name, self.noted(effect)))
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// The names of the calls so far, joined by spaces.
    pub fn called(&self) -> String {
        self.calls().iter().map(Call::capability).collect::<Vec<_>>().join(" ")
    }

    /// The names of the events in a run's timeline, joined by spaces.
    pub fn events(&self, run: &Run) -> String {
        let mut names = Vec::new();
        let keep = |progress: &romdb::Progress<'_>| {
            names.push(json!(progress)["event"].as_str().unwrap().to_owned());
            Ok(())
        };
        self.archive.timeline(run.id(), keep).unwrap();
        names.join(" ")
    }

    /// A handle for a new key with this name and role.
    pub fn member(&self, name: &str, role: Role) -> Archive {
        let key = Key::generate().unwrap();
        self.archive.add_key(name, key.public_key(), &[role]).unwrap();
        OpenOptions::new().trust(self.archive.verifier_key().clone()).open(self.archive.path(), key).unwrap()
    }

    /// Re-executes every run from its records.
    #[track_caller]
    pub fn verify(&self) {
        let report = self.archive.verify_with(&VerifyOptions::new().deep(true)).unwrap();
        assert!(report.is_ok(), "{:?}", report.faults());
    }
}

/// Saves a plan as `dsl://t/NAME`.
pub fn save(host: &Host, name: &str, steps: impl Into<Vec<Json>>) -> RomId {
    let id = format!("dsl://t/{name}").parse().unwrap();
    host.save_plan(&id, plan(steps).to_string()).unwrap();
    id
}

/// Approves the run's gate and resumes it.
pub fn approve(host: &Host, run: &Run) -> Run {
    host.archive().approve(run.gate().unwrap(), "approved").unwrap();
    host.resume(run.id()).unwrap()
}

/// Asserts that `result` is an error of this kind, whose message holds `words`.
#[track_caller]
pub fn refused<T: std::fmt::Debug>(result: romdb::Result<T>, kind: ErrorKind, words: &str) -> romdb::Error {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.message().contains(words), "{error:?}");
    error
}

/// Unwinds through a driver as a crash would: what is not committed is lost, and the lock is released.
pub fn crash() -> ! {
    std::panic::resume_unwind(Box::new("crash"))
}

/// Does `work`, and gives nothing if it crashed.
pub fn survive<T>(work: impl FnOnce() -> T) -> Option<T> {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)) {
        Err(panic) if panic.downcast_ref() != Some(&"crash") => std::panic::resume_unwind(panic),
        done => done.ok(),
    }
}
