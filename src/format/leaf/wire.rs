//! A leaf as the line of canonical JSON that is hashed.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    ArchiveLeaf, CommitLeaf, EraseLeaf, Erasure, EventLeaf, EventRange, HoldLeaf, HoldTarget, LabelLeaf, Leaf,
    OriginalLeaf, PlainEvent, PlainRom, Provenance, RomLeaf, RunLeaf, TrustedKey,
};
use crate::base::age::Age;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind, RunId};
use crate::base::key::PublicKey;
use crate::base::label::Label;
use crate::base::status::StatusKind;
use crate::base::stream_id::{AnyId, StreamId};
use crate::base::time::Timestamp;
use crate::format::history::Bar;

/// Declares `Wire` and `Unread`, which both have the JSON members of every kind of leaf.
///
/// Canonical JSON (RFC 8785) sorts members by name, and serde_json writes fields in the order of their declaration.
/// The members must therefore be listed in ascending order, with `kind` in its place among them.
macro_rules! wire {
    ($($before:ident: $before_type:ty),*; kind; $($after:ident: $after_type:ty),*) => {
        #[derive(Default, Serialize, Deserialize)]
        struct Wire<'a> {
            $(#[serde(skip_serializing_if = "Option::is_none")] $before: Option<$before_type>,)*
            #[serde(borrow)]
            kind: Cow<'a, str>,
            $(#[serde(skip_serializing_if = "Option::is_none")] $after: Option<$after_type>,)*
        }

        /// The same members as raw JSON, so that a member of an unexpected type is not yet an error.
        #[derive(Deserialize)]
        struct Unread<'a> {
            $(#[serde(borrow)] $before: Option<&'a RawValue>,)*
            #[serde(borrow)]
            kind: Cow<'a, str>,
            $(#[serde(borrow)] $after: Option<&'a RawValue>,)*
        }

        impl<'a> Unread<'a> {
            /// Parses the members that `members` names, and drops the others.
            fn read(self, members: &[&str]) -> serde_json::Result<Wire<'a>> {
                Ok(Wire {
                    $($before: member(members, stringify!($before), self.$before)?,)*
                    kind: self.kind,
                    $($after: member(members, stringify!($after), self.$after)?,)*
                })
            }
        }
    };
}

wire! {
    acknowledges: u64, by: String, conversation: String, decider: PublicKey, digest: Digest, end: u64, endorses: u64,
    events: Vec<(u64, u64)>, first: u64, from: Provenance, id: RomId, key: PublicKey, keys: Vec<ListedKey>, keys_at: u64;
    kind;
    label: Label, least_age: u64, line: u64, nonce: Digest, origin: String, plan: RomId, prev: Digest, reason: String,
    repeats: u64, rom_hash: Digest, root: PublicKey, run: RunId, seq: u64, series: String, size: u64, start: u64,
    states: Digest, status: StatusKind, stream: StreamId, time: Timestamp, turns: Vec<u64>, uses: Vec<Digest>
}

/// The members that a kind of leaf has, if the kind is known.
fn members_of(kind: &str) -> Option<&'static [&'static str]> {
    Some(match kind {
        "archive" => &["nonce", "origin", "root"],
        "rom" => &["by", "digest", "endorses", "from", "id", "rom_hash", "run", "size", "states", "turns"],
        "run" => &["by", "decider", "digest", "plan", "prev", "run", "seq", "size", "status", "uses"],
        "event" => &["by", "digest", "line", "repeats", "seq", "size", "stream"],
        "original" => &["events", "id", "stream"],
        "label" => &["by", "id", "label", "run", "stream"],
        "hold" | "release" => &["by", "id", "label", "least_age", "reason", "run", "stream"],
        "keys" => &["keys"],
        "erase" => {
            &["acknowledges", "by", "conversation", "digest", "end", "id", "reason", "run", "series", "start", "stream"]
        }
        "commit" => &["first", "key", "keys_at", "time"],
        _ => return None,
    })
}

impl Leaf {
    /// The bytes that are hashed.
    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self {
            Self::Rom(rom) if let Some(rom) = PlainRom::of(rom) => {
                bytes.reserve_exact(rom.most_bytes());
                rom.write(&mut bytes);
            }
            Self::Event(event) if let Some(event) = PlainEvent::of(event) => {
                bytes.reserve_exact(event.most_bytes());
                event.write(&mut bytes);
            }
            _ => return self.encode_json(),
        }
        Ok(bytes)
    }

    pub(super) fn encode_json(&self) -> Result<Vec<u8>> {
        let blank = Wire { kind: self.kind().into(), ..Wire::default() };
        let wire = match self.clone() {
            Self::Archive(ArchiveLeaf { origin, root, nonce }) => {
                Wire { origin: Some(origin), root: Some(root), nonce: Some(nonce), ..blank }
            }
            Self::Rom(RomLeaf { id, digest, size, states, rom_hash, turns, run, endorses, from, by }) => {
                let (id, digest, size) = (Some(id), Some(digest), Some(size));
                Wire { id, digest, size, states, rom_hash, turns, run, endorses, from, by, ..blank }
            }
            Self::Run(RunLeaf { run, seq, digest, size, stage, prev, plan, uses, decider, by }) => {
                let (run, seq, digest, size) = (Some(run), Some(seq), Some(digest), Some(size));
                let uses = (!uses.is_empty()).then_some(uses);
                Wire { run, seq, digest, size, status: Some(stage), prev, plan, uses, decider, by, ..blank }
            }
            Self::Event(EventLeaf { stream, seq, digest, size, repeats, line, by }) => {
                let (stream, seq, digest, size) = (Some(stream), Some(seq), Some(digest), Some(size));
                Wire { stream, seq, digest, size, repeats, line, by, ..blank }
            }
            Self::Original(OriginalLeaf { id, stream, events }) => {
                let events = Some(events.into_iter().map(|range| (range.start, range.end)).collect());
                Wire { id: Some(id), stream: Some(stream), events, ..blank }
            }
            Self::Label(LabelLeaf { id, label, by }) => Wire { label: Some(label), by, ..blank }.about(id),
            Self::Hold(HoldLeaf { target, reason, by }) | Self::Release(HoldLeaf { target, reason, by }) => {
                let blank = Wire { reason: Some(reason), by, ..blank };
                match target {
                    HoldTarget::Id(id) => blank.about(id),
                    HoldTarget::Label(label) => Wire { label: Some(label), ..blank },
                    HoldTarget::LeastAge(age) => Wire { least_age: Some(age.seconds()), ..blank },
                }
            }
            Self::Keys(keys) => Wire { keys: Some(keys.into_iter().map(ListedKey::new).collect()), ..blank },
            Self::Erase(EraseLeaf { target, reason, conversation, acknowledges, by }) => {
                let blank = Wire { reason: Some(reason), conversation, acknowledges, by, ..blank };
                match target {
                    Erasure::Content(digest) => Wire { digest: Some(digest), ..blank },
                    Erasure::Name(id) => Wire { id: Some(id), ..blank },
                    Erasure::Run(run) => Wire { run: Some(run), ..blank },
                    Erasure::Events(EventRange { stream, start, end }) => {
                        Wire { stream: Some(stream), start: Some(start), end: Some(end), ..blank }
                    }
                    Erasure::Series(bar) => Wire { series: Some(bar.as_str().to_owned()), ..blank },
                }
            }
            Self::Commit(CommitLeaf { first, time, key, keys_at }) => {
                Wire { first: Some(first), time: Some(time), key: Some(key), keys_at, ..blank }
            }
        };
        let mut bytes = Vec::with_capacity(256);
        serde_json::to_writer(&mut bytes, &wire)
            .map_err(|error| Error::internal("cannot encode a ledger leaf").with_source(error))?;
        Ok(bytes)
    }

    /// Reads a leaf, and ignores members that its kind does not have.
    ///
    /// An unknown kind of leaf, status of a run or scheme of an id gives the error *unsupported version*.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let event = || PlainEvent::parse(bytes)?.to_leaf().map(Self::Event);
        let plain = PlainRom::parse(bytes).and_then(PlainRom::to_leaf).map(Self::Rom).or_else(event);
        plain.map_or_else(|| Self::decode_json(bytes), Ok)
    }

    pub(super) fn decode_json(bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|_| Error::corrupt("a ledger leaf is not UTF-8"))?;
        match serde_json::from_str::<Wire<'_>>(text).map(Wire::into_leaf) {
            Ok(Some(leaf)) => Ok(leaf),
            _ => decode_by_kind(text),
        }
    }
}

/// The slow way to decode: reads the leaf's kind first, and then only the members of that kind.
///
/// This tells a leaf that a later romdb may have written from a damaged leaf.
#[cold]
fn decode_by_kind(text: &str) -> Result<Leaf> {
    let malformed = |error| Error::corrupt("a ledger leaf is malformed").with_source(error);
    let later = |what: &str, name: &str| {
        Error::unsupported(format!("the ledger has {what} `{name:.40}`"))
            .with_help("a later version of romdb may have written it")
    };
    let unread: Unread<'_> = serde_json::from_str(text).map_err(malformed)?;
    let members = members_of(&unread.kind).ok_or_else(|| later("a leaf of the unknown kind", &unread.kind))?;
    let string = |name, raw| member::<String>(members, name, raw).ok().flatten();
    if let Some(status) = string("status", unread.status)
        && member::<StatusKind>(members, "status", unread.status).is_err()
    {
        return Err(later("a run with the unknown status", &status));
    }
    if let Some(id) = string("id", unread.id).or_else(|| string("plan", unread.plan))
        && let Some((scheme, _)) = id.split_once("://")
        && RomKind::from_scheme(scheme).is_none()
    {
        return Err(later("an id with the unknown scheme", scheme));
    }
    let leaf = unread.read(members).map_err(malformed)?.into_leaf();
    leaf.ok_or_else(|| Error::corrupt("a ledger leaf lacks a member that its kind requires"))
}

/// Reads the member `name`, if it is one of `members`.
fn member<T: DeserializeOwned>(members: &[&str], name: &str, raw: Option<&RawValue>) -> serde_json::Result<Option<T>> {
    raw.filter(|_| members.contains(&name)).map(|raw| serde_json::from_str(raw.get())).transpose()
}

/// A key as a `keys` leaf lists it, with roles that this romdb may not know.
#[derive(Serialize, Deserialize)]
struct ListedKey {
    added: u64,
    key: PublicKey,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    revoked: Option<u64>,
    roles: Vec<String>,
}

impl ListedKey {
    fn new(TrustedKey { added, key, name, revoked, roles, later_roles }: TrustedKey) -> Self {
        Self { added, key, name, revoked, roles: roles.iter().map(ToString::to_string).chain(later_roles).collect() }
    }

    fn into_trusted(self) -> TrustedKey {
        let Self { added, key, name, revoked, roles: listed } = self;
        let (mut roles, mut later_roles) = (Vec::new(), Vec::new());
        for role in listed {
            match role.parse() {
                Ok(known) => roles.push(known),
                Err(_) => later_roles.push(role),
            }
        }
        TrustedKey { added, key, name, revoked, roles, later_roles }
    }
}

/// The id that one of the members `id`, `run` and `stream` gives. `None` unless the leaf has exactly one of them.
fn only_id(id: Option<RomId>, run: Option<RunId>, stream: Option<StreamId>) -> Option<AnyId> {
    let mut ids = [id.map(AnyId::Rom), run.map(AnyId::Run), stream.map(AnyId::Stream)].into_iter().flatten();
    ids.next().filter(|_| ids.next().is_none())
}

impl Wire<'_> {
    /// Puts `id` into the member for its kind.
    fn about(self, id: AnyId) -> Self {
        match id {
            AnyId::Rom(id) => Self { id: Some(id), ..self },
            AnyId::Run(run) => Self { run: Some(run), ..self },
            AnyId::Stream(stream) => Self { stream: Some(stream), ..self },
        }
    }

    /// `None` if the kind is unknown, or if the members do not make a leaf of that kind.
    fn into_leaf(self) -> Option<Leaf> {
        let Self { by, digest, endorses, from, keys_at, plan, prev, rom_hash, run, states, turns, .. } = self;
        Some(match &*self.kind {
            "archive" => Leaf::Archive(ArchiveLeaf { origin: self.origin?, root: self.root?, nonce: self.nonce? }),
            "rom" => {
                let (id, digest, size) = (self.id?, digest?, self.size?);
                Leaf::Rom(RomLeaf { id, digest, size, states, rom_hash, turns, run, endorses, from, by })
            }
            "run" => {
                let (run, seq, digest, size, stage) = (run?, self.seq?, digest?, self.size?, self.status?);
                let (uses, decider) = (self.uses.unwrap_or_default(), self.decider);
                Leaf::Run(RunLeaf { run, seq, digest, size, stage, prev, plan, uses, decider, by })
            }
            "event" => {
                let (stream, seq, digest, size) = (self.stream?, self.seq?, digest?, self.size?);
                Leaf::Event(EventLeaf { stream, seq, digest, size, repeats: self.repeats, line: self.line, by })
            }
            "original" => {
                let events = self.events?.into_iter().map(|(start, end)| start..end).collect();
                Leaf::Original(OriginalLeaf { id: self.id?, stream: self.stream?, events })
            }
            "label" => Leaf::Label(LabelLeaf { id: only_id(self.id, run, self.stream)?, label: self.label?, by }),
            kind @ ("hold" | "release") => {
                let has_id = self.id.is_some() || run.is_some() || self.stream.is_some();
                let target = match (has_id, self.label, self.least_age) {
                    (true, None, None) => HoldTarget::Id(only_id(self.id, run, self.stream)?),
                    (false, Some(label), None) => HoldTarget::Label(label),
                    (false, None, Some(seconds)) => HoldTarget::LeastAge(Age::from_seconds(seconds)),
                    _ => return None,
                };
                let leaf = HoldLeaf { target, reason: self.reason?, by };
                if kind == "hold" { Leaf::Hold(leaf) } else { Leaf::Release(leaf) }
            }
            "keys" => Leaf::Keys(self.keys?.into_iter().map(ListedKey::into_trusted).collect()),
            "erase" => {
                let target = match (digest, run, self.series, self.id) {
                    (Some(digest), None, None, _) => Erasure::Content(digest),
                    (None, Some(run), None, _) => Erasure::Run(run),
                    (None, None, Some(series), _) => Erasure::Series(Bar::from_text(series)),
                    (None, None, None, Some(id)) => Erasure::Name(id),
                    (None, None, None, None) => {
                        Erasure::Events(EventRange { stream: self.stream?, start: self.start?, end: self.end? })
                    }
                    _ => return None,
                };
                let (conversation, acknowledges) = (self.conversation, self.acknowledges);
                Leaf::Erase(EraseLeaf { target, reason: self.reason?, conversation, acknowledges, by })
            }
            "commit" => Leaf::Commit(CommitLeaf { first: self.first?, time: self.time?, key: self.key?, keys_at }),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::ErrorKind;
    use crate::format::leaf::Role;

    fn one_of_each() -> Vec<Leaf> {
        let (digest, key, by) =
            (Digest::of("x"), PublicKey::from_bytes([7; 32]), Some("\"é\u{7f}\u{1f}😀\n".to_owned()));
        let (id, run): (RomId, RunId) = ("history://a/b".parse().unwrap(), "r1".parse().unwrap());
        let erase = |target| {
            let (conversation, acknowledges) = (by.clone(), Some(3));
            Leaf::Erase(EraseLeaf { target, reason: "asked".into(), conversation, acknowledges, by: by.clone() })
        };
        let (stream, label): (StreamId, Label) = ("stream://a/b".parse().unwrap(), "k=é".parse().unwrap());
        let hold = |target| HoldLeaf { target, reason: "sued".into(), by: by.clone() };
        let event = EventLeaf { stream: stream.clone(), seq: 2, digest, size: 1, repeats: None, line: None, by: None };
        vec![
            Leaf::Event(EventLeaf { repeats: Some(1), line: Some(0), by: by.clone(), ..event.clone() }),
            Leaf::Event(event),
            Leaf::Original(OriginalLeaf { id: id.clone(), stream: stream.clone(), events: vec![0..2, 5..6] }),
            Leaf::Label(LabelLeaf { id: (&id).into(), label: label.clone(), by: by.clone() }),
            Leaf::Label(LabelLeaf { id: (&stream).into(), label: label.clone(), by: None }),
            Leaf::Hold(hold((&run).into())),
            Leaf::Hold(hold(HoldTarget::LeastAge(Age::from_seconds(9)))),
            Leaf::Release(hold(label.into())),
            erase(Erasure::Events(EventRange::new(&stream, 1..3))),
            Leaf::Archive(ArchiveLeaf { origin: "example.com/a".into(), root: key, nonce: digest }),
            Leaf::Rom(RomLeaf {
                id: id.clone(),
                digest,
                size: 1,
                states: Some(digest),
                rom_hash: Some(digest),
                turns: Some(vec![1, 2]),
                run: Some(run.clone()),
                endorses: Some(3),
                from: Some(Provenance { archive: "other".into(), index: 4, leaf: digest }),
                by: by.clone(),
            }),
            Leaf::Run(RunLeaf {
                run: run.clone(),
                seq: 0,
                digest,
                size: 1,
                stage: StatusKind::InDoubt,
                prev: Some(digest),
                plan: Some(id),
                uses: vec![digest],
                decider: Some(key),
                by: by.clone(),
            }),
            Leaf::Keys(vec![TrustedKey {
                added: 2,
                key,
                name: "ci".into(),
                revoked: Some(9),
                roles: vec![Role::Write],
                later_roles: vec!["audit".into()],
            }]),
            erase(Erasure::Content(digest)),
            erase(Erasure::Name("material://a/b".parse().unwrap())),
            erase(Erasure::Run(run)),
            erase(Erasure::Series(Bar::from_text("history://a/b"))),
            Leaf::Commit(CommitLeaf { first: 1, time: Timestamp::UNIX_EPOCH, key, keys_at: Some(2) }),
        ]
    }

    #[test]
    fn every_kind_is_canonical_json_and_reads_back() {
        for leaf in one_of_each() {
            let bytes = leaf.encode().unwrap();
            let value: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
            assert_eq!(serde_json_canonicalizer::to_vec(&value).unwrap(), bytes);
            assert_eq!(Leaf::decode(&bytes).unwrap(), leaf);
            assert_eq!(decode_by_kind(str::from_utf8(&bytes).unwrap()).unwrap(), leaf);
        }
    }

    #[test]
    fn unknown_members_are_ignored_and_unknown_kinds_are_a_later_version() {
        assert_eq!(Leaf::decode(br#"{"keys":[],"kind":"keys","later":{"a":1}}"#).unwrap(), Leaf::Keys(Vec::new()));
        assert_eq!(Leaf::decode(br#"{"id":7,"kind":"later"}"#).unwrap_err().kind(), ErrorKind::UnsupportedVersion);
    }

    #[test]
    fn a_member_that_is_missing_repeated_or_of_another_type_is_damage() {
        for leaf in [r#"{"kind":"rom"}"#, r#"{"keys":[],"keys":[],"kind":"keys"}"#, r#"{"kind":"run","status":7}"#] {
            assert_eq!(Leaf::decode(leaf.as_bytes()).unwrap_err().kind(), ErrorKind::Corrupt, "{leaf}");
        }
    }
}
