//! A dumped run with a model, and code that reads and writes dumps and bundles by the manual, without romdb's own.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::{Cursor, Read, Write};
use std::sync::{Arc, Mutex};

use romdb::{
    Archive, Bundle, Call, CallError, Capability, Digest, Dump, Effect, Environment, Error, ErrorKind, Host, Key,
    Provider, Replay, ReplayStage, Replayer, Result, RomId, Run, Value,
};
use serde_json::{Value as Json, json};
use zip::write::SimpleFileOptions;

pub const PROMPT: &str = "Answer in one line.";
pub const MATERIAL: &str = "Refunds need an approval.";

pub fn id(text: &str) -> RomId {
    text.parse().unwrap()
}

pub fn plan(steps: impl Into<Vec<Json>>) -> String {
    json!({"type": "Pipeline", "steps": steps.into()}).to_string()
}

pub fn call(name: &str) -> Json {
    json!({"type": "CallCapability", "name": name})
}

pub fn suspend() -> Json {
    json!({"type": "Suspend", "reason": "check"})
}

/// The provider that the run locks, with these weights.
pub fn provider(weights: &'static str) -> Provider {
    described("tiny-1", "fp16", "8192").probe(move || Ok(weights.into()))
}

pub fn described(model: &str, quantization: &str, context: &str) -> Provider {
    Provider::new("local", model).quantization_profile(quantization).capacity("context_tokens", context)
}

/// A model whose answer depends on everything that a call is given.
pub fn sample(call: &Call) -> Result<Value, CallError> {
    let materials: Vec<_> = call.materials().iter().map(|material| material.bytes()).collect();
    let given = (call.id(), call.input(), call.environment(), call.prompt(), materials);
    Ok(call.input().with("answer", Digest::of(format!("{given:?}")).to_hex()))
}

/// An archive with the run `r1`, which calls `Sample` (pure) in another plan, `Fetch` (idempotent) and `Send` (once).
pub struct Bench {
    pub archive: Archive,
    pub host: Host,
    pub run: Run,
    pub dump: Dump,
    calls: Arc<Mutex<Vec<String>>>,
    pub folder: tempfile::TempDir,
}

impl Bench {
    pub fn new() -> Self {
        let (folder, calls) = (tempfile::tempdir().unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let archive = Archive::create(folder.path().join("a.romdb"), Key::from_seed(&[1; 32])).unwrap();
        let environment = Environment::new().with_seed(42).with_parameter("temperature", "0.7");
        let environment = environment.with_compute_shape("batch_size", "1").with_compute_shape("tensor_type", "fp16");
        let mut host = Host::new(&archive).environment(environment).provider(provider("weights 1"));
        for (name, effect) in [("Sample", Effect::Pure), ("Fetch", Effect::Idempotent), ("Send", Effect::Once)] {
            let calls = calls.clone();
            let function = move |call: &Call| {
                calls.lock().unwrap().push(name.into());
                if effect == Effect::Pure { sample(call) } else { Ok(call.input().with(name, "done")) }
            };
            host = host.register(name, Capability::new(function).effect(effect));
        }
        archive.save_material(&id("material://docs/policy"), MATERIAL).unwrap();
        host.save_plan(&id("dsl://agent/think"), plan([call("Sample")])).unwrap();
        host.save_plan(&id("dsl://agent/main"), plan([call("Fetch"), call("dsl://agent/think"), call("Send")]))
            .unwrap();
        let run =
            host.run(id("dsl://agent/main")).id("r1".parse().unwrap()).input(Value::new().with("question", "why"));
        let run = run.prompt(PROMPT).material(id("material://docs/policy")).start().unwrap();
        let dump = archive.load_dump(archive.dump(run.id()).unwrap().id()).unwrap();
        calls.lock().unwrap().clear();
        Self { archive, host, run, dump, calls, folder }
    }

    /// Saves a plan as `dsl://more/NAME` and starts it.
    pub fn start(&self, name: &str, steps: impl Into<Vec<Json>>) -> Run {
        let saved = self.host.save_plan(&id(&format!("dsl://more/{name}")), plan(steps)).unwrap();
        self.host.run(saved.id()).start().unwrap()
    }

    /// The capabilities that were called since this was last asked.
    pub fn calls(&self) -> Vec<String> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    pub fn bundle_of(&self, dump: &RomId) -> Result<Vec<u8>> {
        let mut zip = Vec::new();
        self.archive.write_bundle(dump, &mut zip).map(|()| zip)
    }

    pub fn bundle(&self) -> Vec<u8> {
        self.bundle_of(self.dump.id()).unwrap()
    }

    pub fn members(&self) -> Members {
        unzip(self.bundle())
    }

    pub fn replay(&self, replayer: &Replayer) -> Result<Replay> {
        replayer.replay(&self.archive, self.dump.id())
    }

    /// Replays a bundle in full, under this archive's verifier key.
    pub fn replay_zip(&self, zip: Vec<u8>) -> Result<Replay> {
        self.host.replayer().replay_bundle(&Bundle::from_reader(Cursor::new(zip))?, self.archive.verifier_key())
    }
}

pub type Members = BTreeMap<String, Vec<u8>>;

pub fn object(digest: impl ToString) -> String {
    digest.to_string().replace('"', "").replace("sha256:", "objects/")
}

pub fn unzip(zip: Vec<u8>) -> Members {
    let mut zip = zip::ZipArchive::new(Cursor::new(zip)).unwrap();
    let indexes = 0..zip.len();
    let member = |index| {
        let (mut file, mut bytes) = (zip.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        (String::from_utf8(file.name_raw().into()).unwrap(), bytes)
    };
    indexes.map(member).collect()
}

/// An uncompressed zip with sound checksums.
pub fn zip<'a>(members: impl IntoIterator<Item = (&'a String, &'a Vec<u8>)>) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// The key and value of a dump's line, if it is a field.
pub fn field(line: &str) -> Option<(&str, Json)> {
    let (key, value) = line.strip_prefix("* [").map_or_else(|| line.split_once(": "), |it| it.split_once("]: "))?;
    let link = value.strip_prefix("[[").and_then(|link| link.strip_suffix("]]"));
    Some((key, link.map_or_else(|| serde_json::from_str(value).unwrap(), Json::from)))
}

pub fn fields(text: &str) -> Json {
    text.lines().filter_map(field).collect()
}

/// The dump with the outcome hash that follows from its other fields.
pub fn reseal(text: &str) -> String {
    let mut fields = fields(text);
    let covered = fields.as_object_mut().unwrap();
    let (_, old) = (covered.remove("id"), covered.remove("outcome_hash").unwrap());
    let new = Digest::of(serde_json_canonicalizer::to_vec(covered).unwrap());
    text.replace(old.as_str().unwrap(), &new.to_string())
}

/// Asserts that a replay was refused by this stage with this kind of error, and gives the error.
#[track_caller]
pub fn refused(result: Result<impl Debug>, stage: ReplayStage, kind: ErrorKind) -> Error {
    let error = result.unwrap_err();
    assert_eq!((ReplayStage::of(&error), error.kind()), (Some(stage), kind), "{error:?}");
    assert!(error.message().starts_with(&format!("refused at the {stage} stage")), "{error:?}");
    error
}

#[track_caller]
pub fn says(error: &Error, words: &str) {
    assert!(error.message().contains(words), "{error:?} does not say {words:?}");
}
