//! The bodies of the fuzz targets in `fuzz/`: one function for each parser.
//!
//! Each function returns whether its parser accepted the bytes. It panics if an accepted value changes when it is
//! written and read again, or breaks the rule that the function's comment states.

mod frames;
mod remote;
#[cfg(test)]
mod seeds;
mod streams;

use std::fmt::{Debug, Display};
use std::io::{Cursor, Write};
use std::str::FromStr;
use std::sync::LazyLock;

pub use frames::frames;
pub use remote::remote;

use crate::format::leaf::{Leaf, PlainEvent, PlainRom};
use crate::format::plan::{Linked, Node};
use crate::format::record::{Record, SegmentFacts, SegmentText};
use crate::run::Reexecution;
use crate::{
    Bundle, Catalog, Checkpoint, ConsistencyProof, Decision, Digest, Dump, Error, Gate, GateRequest, History,
    HistoryOptions, Key, Plan, PrefixProof, Proof, PublicKey, Replayer, RomId, RomRef, RunId, Timestamp, Value,
    VerifierKey,
};

/// The origin of the archive that the seeds come from. Its ROMs are `MATERIAL`, `PACKED`, `PLAN` and dumps.
const ORIGIN: &str = "example.com/fuzz";
const MATERIAL: (&str, &str) = ("material://docs/policy", "Refunds need an approval.");
/// Compressed materials, one whole and one in chunks, with the length of each. Every byte is 7.
const PACKED: [(&str, usize); 2] =
    [("material://packed/small", 300), ("material://packed/large", crate::limits::CHUNKED_BYTES + 1)];
const PLAN: (&str, &str) = (
    "dsl://agent/refund",
    r#"{"type": "Pipeline", "steps": [
        {"type": "LoopUntil", "timeout": 5, "maxIterations": 2, "body": [{"type": "CallCapability", "name": "Pay"}]},
        {"type": "Suspend", "reason": "check"},
        {"type": "Step", "name": "end"}]}"#,
);

fn root() -> Key {
    Key::from_seed(&[1; 32])
}

fn service() -> Key {
    Key::from_seed(&[2; 32])
}

static SERVICE: LazyLock<PublicKey> = LazyLock::new(|| service().public_key());

fn trust() -> VerifierKey {
    VerifierKey::new(ORIGIN, root().public_key()).unwrap()
}

fn history_id() -> RomId {
    "history://agent/demo".parse().unwrap()
}

fn displays_as_itself<T: Display + FromStr<Err = Error> + PartialEq + Debug>(value: &T) {
    assert_eq!(value.to_string().parse::<T>().unwrap(), *value);
}

fn text_of<T: Display + FromStr<Err = Error> + PartialEq + Debug>(text: &str) -> bool {
    text.parse::<T>().inspect(displays_as_itself).is_ok()
}

fn json_of<T: serde::Serialize + PartialEq + Debug>(read: impl Fn(&[u8]) -> crate::Result<T>, bytes: &[u8]) -> bool {
    read(bytes).inspect(|value| assert_eq!(read(&serde_json::to_vec(value).unwrap()).unwrap(), *value)).is_ok()
}

/// A plan. An accepted plan is valid JSON, and means the same once its type names are normalised.
pub fn plan(bytes: &[u8]) -> bool {
    let Ok(plan) = Plan::parse(bytes) else { return false };
    serde_json::from_str::<serde::de::IgnoredAny>(plan.text()).unwrap();
    assert_eq!(plan.digest(), Digest::of(plan.text()));
    let normal = Plan::parse(plan.normalized()).unwrap();
    assert_eq!((normal.root(), normal.normalized()), (plan.root(), plan.normalized()));
    assert!(!(plan.tree() + &plan.mermaid()).contains(|c: char| c.is_control() && c != '\n'));
    let _ = plan.check(&Catalog::new().capabilities(plan.capabilities()).require_approval("Pay"));
    true
}

/// A timeout, as a JSON string and as a number. Written out as `DAYS.H:M:S.FRACTION`, it has the same value.
pub fn timeout(bytes: &[u8]) -> bool {
    let ticks = |json: &str| {
        let node = format!(r#"{{"type":"LoopUntil","maxIterations":1,"body":[],"timeout":{json}}}"#);
        match Plan::parse(format!(r#"{{"type":"Pipeline","steps":[{node}]}}"#)).ok()?.root().children() {
            [Node::LoopUntil { timeout_ticks, .. }] => Some(*timeout_ticks),
            _ => None,
        }
    };
    let Ok(text) = str::from_utf8(bytes) else { return false };
    let Some(read) = ticks(&serde_json::to_string(text).unwrap()).into_iter().chain(ticks(text)).max() else {
        return false;
    };
    let (all, fraction) = (read / 10_000_000, read % 10_000_000);
    let (days, hours, minutes, seconds) = (all / 86_400, all / 3600 % 24, all / 60 % 60, all % 60);
    assert_eq!(ticks(&format!(r#""{days}.{hours}:{minutes}:{seconds}.{fraction:07}""#)), Some(read));
    true
}

/// A history's Markdown. A fuzzer would never guess the hash in the front matter, so a wrong hash is corrected first.
pub fn markdown(bytes: &[u8]) -> bool {
    let read = |bytes: &[u8]| History::from_bytes(&history_id(), bytes, &HistoryOptions::new());
    let signed = read(bytes).or_else(|error| {
        let (text, message) = (String::from_utf8_lossy(bytes), error.to_string());
        let claimed = text.find("sha256:").and_then(|at| text.get(at..at + 71));
        match claimed.zip(message.rsplit_once("but it is ")) {
            Some((claimed, (_, real))) => read(text.replacen(claimed, real, 1).as_bytes()),
            None => Err(error),
        }
    });
    signed.map(is_stored_as_it_is).is_ok()
}

/// A history's JSON records. Its turns read back exactly, and so does the Markdown that is written for them.
pub fn records(bytes: &[u8]) -> bool {
    let options = HistoryOptions::new();
    let Ok(history) = History::from_bytes(&history_id(), bytes, &options) else { return false };
    if !history.turns_are_inferred() {
        let again = History::from_turns(&history_id(), &history.turns().unwrap(), &options).unwrap();
        assert_eq!(again.markdown(), history.markdown());
    }
    is_stored_as_it_is(history);
    true
}

fn is_stored_as_it_is(history: History) {
    let (hash, turns) = (history.rom_hash(), history.turns().unwrap());
    let (id, bytes, boundaries) = history.into_parts();
    let stored = History::from_stored(&id, bytes, boundaries.as_deref()).unwrap();
    assert_eq!((stored.rom_hash(), stored.turns().unwrap()), (hash, turns));
}

/// A chat export, by itself or in a zip. Every history in it passes the checks that a stored history must pass.
pub fn chat(bytes: &[u8]) -> bool {
    crate::transfer::parse_chats(bytes).is_ok_and(|histories| histories > 0)
}

/// Ids, labels, ages, digests, public keys and times.
pub fn name(bytes: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(bytes) else { return false };
    if let Ok(id) = text.parse::<RomId>() {
        assert!(id.path().split('/').all(|segment| !["", ".", ".."].contains(&segment)));
        assert!(id.path().split(['/', '\\']).all(|segment| segment.trim() != ".."));
        assert_eq!(id.path().parse::<RomId>().unwrap(), id);
    }
    if let Ok(prefix) = text.parse::<crate::RomPrefix>()
        && let Ok(id) = prefix.join("a/b")
    {
        assert_eq!(prefix.strip(&id), Some("a/b"));
    }
    if let Ok(stream) = text.parse::<crate::StreamId>() {
        assert_eq!(crate::StreamId::new(stream.namespace(), stream.name()).unwrap(), stream);
    }
    // A zero byte ends an id or a label in a key of the index.
    assert!(text.parse::<crate::AnyId>().map_or(true, |id| !id.as_str().contains('\0')));
    if let Ok(label) = text.parse::<crate::Label>() {
        assert!(!label.as_str().contains('\0') && crate::Label::new(label.key(), label.value()).unwrap() == label);
    }
    let parsers = [
        text_of::<RomId>,
        text_of::<crate::RomPrefix>,
        text_of::<RomRef>,
        text_of::<RunId>,
        text_of::<crate::StreamId>,
        text_of::<crate::AnyId>,
        text_of::<crate::Label>,
        text_of::<crate::Age>,
        text_of::<Gate>,
        text_of::<Digest>,
        text_of::<PublicKey>,
        text_of::<VerifierKey>,
        text_of::<Timestamp>,
    ];
    parsers.iter().filter(|parse| parse(text)).count() > 0
}

/// A signed checkpoint. Only a checkpoint with the archive's origin can have the root key's valid signature.
pub fn note(bytes: &[u8]) -> bool {
    let Ok(checkpoint) = Checkpoint::from_bytes(bytes) else { return false };
    displays_as_itself(&checkpoint);
    assert!(checkpoint.signature_by(&root().public_key()).is_none() || checkpoint.origin() == ORIGIN);
    true
}

/// Whether the seeds' archive has that ROM.
fn is_seeded(id: &crate::RomId, digest: Digest) -> bool {
    let is_text = |(seeded, text): (&str, &str)| id.as_str() == seeded && digest == Digest::of(text);
    let is_packed = |(seeded, length): (&str, usize)| id.as_str() == seeded && digest == Digest::of(vec![7; length]);
    is_text(MATERIAL) || is_text(PLAN) || PACKED.into_iter().any(is_packed) || id.kind() == crate::RomKind::Dump
}

/// A proof of any kind. A proof that passes its check is of a ROM or an event that the archive really has.
pub fn proof(bytes: &[u8]) -> bool {
    if let Ok(proof) = ConsistencyProof::from_bytes(bytes) {
        displays_as_itself(&proof);
        let _ = proof.check(&trust(), proof.checkpoint());
        return true;
    }
    if let Ok(proof) = PrefixProof::from_bytes(bytes) {
        displays_as_itself(&proof);
        let Ok(proven) = proof.check_leaves(&trust()) else { return false };
        for file in proven.files {
            assert!(is_seeded(&file.id, file.digest));
            assert!(!file.erased && [proven.prefix.as_str(), &file.path].concat().starts_with(file.id.as_str()));
        }
        return true;
    }
    let checks = |proof: &Proof| {
        displays_as_itself(proof);
        let Ok(rom) = proof.check_leaf(&trust()) else { return streams::event_proof(&proof.to_string()) };
        assert!(is_seeded(&rom.id, rom.digest));
        true
    };
    // Base64 hides the structure of `extra` from the fuzzer, so the input may give `extra` unencoded, after a NUL.
    let Some(at) = bytes.iter().position(|byte| *byte == 0) else {
        return Proof::from_bytes(bytes).is_ok_and(|proof| checks(&proof));
    };
    let extra = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &bytes[at + 1..]);
    let text = String::from_utf8_lossy(&bytes[..at]).replacen('\n', &format!("\nextra {extra}\n"), 1);
    text.parse().is_ok_and(|proof| checks(&proof))
}

/// A ledger leaf. One that would be stored in a compact form comes back from that form byte for byte.
pub fn leaf(bytes: &[u8]) -> bool {
    let mut written = Vec::new();
    match (PlainRom::parse(bytes), PlainEvent::parse(bytes)) {
        (Some(rom), _) => rom.write(&mut written),
        (_, Some(event)) => event.write(&mut written),
        (None, None) => written.extend(bytes),
    }
    assert_eq!(written, bytes);
    Leaf::decode(bytes).inspect(|leaf| assert_eq!(Leaf::decode(&leaf.encode().unwrap()).unwrap(), *leaf)).is_ok()
}

/// A decision, a request for one, or a value.
pub fn decision(bytes: &[u8]) -> bool {
    let _ = Decision::from_json(bytes).map(|decision| decision.check_signature(ORIGIN));
    json_of(Decision::from_json, bytes) | json_of(GateRequest::from_json, bytes) | json_of(Value::from_json, bytes)
}

/// A run's stored records, which are then re-executed. Each segment follows its leaf's line and ends with a NUL.
pub fn segment(bytes: &[u8]) -> bool {
    let facts = |piece: &[u8]| {
        let (line, bytes) = piece.split_at(piece.iter().position(|byte| *byte == b'\n')? + 1);
        for record in SegmentText::parse(bytes).ok()?.records().flatten() {
            assert_eq!(serde_json::from_slice::<Record>(&serde_json::to_vec(&record).unwrap()).unwrap(), record);
        }
        let Ok(Leaf::Run(leaf)) = Leaf::decode(line) else { return None };
        let (hash, time) = (crate::format::tlog::leaf_hash(line.trim_ascii_end()), Timestamp::UNIX_EPOCH);
        Some(Ok(SegmentFacts { leaf, hash, time, key: *SERVICE, signer: "service".into(), bytes: bytes.to_vec() }))
    };
    let segments: Vec<_> = bytes.split(|byte| *byte == 0).filter_map(facts).collect();
    let (id, plan, catalog) = (PLAN.0.parse().unwrap(), Plan::parse(PLAN.1).unwrap(), Catalog::new().capability("Pay"));
    let linked = Linked::admit(Some(id), plan, &catalog, |_: &RomId| Err(Error::not_found("no plan"))).unwrap();
    Reexecution::new(&linked, ORIGIN, Digest::of("")).run(segments).is_ok()
}

/// A dump's Markdown. An accepted dump has one canonical text, which also passes the checks of a stored dump.
pub fn dump(bytes: &[u8]) -> bool {
    let is_canonical = |dump: &Dump| assert_eq!(Dump::from_stored(dump.text().as_bytes()).unwrap().text(), dump.text());
    Dump::parse(bytes).inspect(is_canonical).is_ok()
}

/// A bundle, which is then replayed. A bundle whose replay matches is of the archive's plan.
///
/// A zip's checksums hide its members from the fuzzer, so the input may instead give the members unzipped. Each
/// is then a line with its name, its content, and a NUL.
pub fn bundle(bytes: &[u8]) -> bool {
    let zipped = || {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        for (name, content) in str::from_utf8(bytes).ok()?.split('\0').filter_map(|member| member.split_once('\n')) {
            zip.start_file(name, stored).ok()?;
            zip.write_all(content.as_bytes()).ok()?;
        }
        zip.finish().ok()
    };
    let Ok(bundle) = Bundle::from_reader(zipped().unwrap_or_else(|| Cursor::new(bytes.to_vec()))) else { return false };
    let replay = Replayer::offline().replay_bundle(&bundle, &trust());
    replay.inspect(|replay| assert_eq!(replay.dump().plan().as_str(), PLAN.0)).is_ok()
}
