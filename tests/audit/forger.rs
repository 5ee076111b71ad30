//! Reads an archive and writes it anew, with any change. It knows the file only from docs/format.md, and shares no code with romdb.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use romdb::{Key, Signer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::codecs;
use crate::entries::{COMPACT_EVENT, COMPACT_ROM, Entry, Place, entries, line_of};
use crate::layout::{COMMIT, Counts, File, Rows};
use crate::site::ORIGIN;

type Hash = [u8; 32];

/// How many bytes of salt end an event's content.
pub const SALT_BYTES: usize = 16;

/// An archive's log, and every row that its index should have.
#[derive(Clone)]
pub struct Tables {
    pub rows: Rows,
    pub log: File,
    pub counts: Counts,
    root: Hash,
}

impl Tables {
    pub fn read(path: &Path) -> Self {
        Forgery::read(path).tables()
    }

    pub fn write(&self, path: &Path) {
        let mut file = self.log.clone();
        file.append_index(&self.rows, self.counts, self.root);
        std::fs::write(path, file.bytes).unwrap();
    }

    pub fn edit(path: &Path, edit: impl FnOnce(&mut Self)) {
        let mut tables = Self::read(path);
        edit(&mut tables);
        tables.write(path);
    }

    /// Removes the index row of the newest `keys` leaf.
    pub fn hide_newest_keys(&mut self) {
        let marks = self.table("marks");
        let key = marks.keys().rfind(|key| key.starts_with(b"keys\0")).unwrap().clone();
        marks.remove(&key);
    }

    pub fn table(&mut self, name: &str) -> &mut BTreeMap<Vec<u8>, Vec<u8>> {
        self.rows.get_mut(name).unwrap()
    }

    /// Changes stored content where it lies, and nothing else.
    pub fn overwrite(&mut self, old: &str, new: &str) {
        let at = memchr::memmem::find(&self.log.bytes, old.as_bytes()).unwrap();
        self.log.bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
}

/// A leaf, the bytes that it stands for, and for a commit its signature.
#[derive(Clone, Debug)]
pub struct Item {
    pub leaf: Value,
    pub content: Option<Vec<u8>>,
    pub signature: Option<Vec<u8>>,
    /// How an event's content is stored, unless that is raw.
    pub packed: Option<Packed>,
}

/// Compressed content.
#[derive(Clone, Debug)]
pub struct Packed {
    pub codec: usize,
    pub frame: Vec<u8>,
    /// For a frame that has a prefix, the index of the leaf whose content that is.
    pub link: usize,
}

impl Item {
    pub fn new(leaf: Value, content: Option<&[u8]>) -> Self {
        Self { leaf, content: content.map(Vec::from), signature: None, packed: None }
    }

    /// Whether the `erase` leaf `erasure` takes this leaf's content.
    pub fn is_erased_by(&self, erasure: &Value) -> bool {
        let is_same = |member: &str| erasure[member] == self.leaf[member];
        match self.leaf["kind"].as_str().unwrap() {
            "rom" => is_same("digest"),
            "run" => is_same("run"),
            "event" => {
                is_same("stream")
                    && (erasure["start"].as_u64()..erasure["end"].as_u64()).contains(&self.leaf["seq"].as_u64())
            }
            _ => false,
        }
    }

    pub fn replace(&mut self, old: &str, new: &str) {
        let text = String::from_utf8(self.content.take().unwrap()).unwrap();
        assert!(text.contains(old), "no {old} in {text}");
        (self.content, self.packed) = (Some(text.replace(old, new).into_bytes()), None);
    }

    fn line(&self) -> Vec<u8> {
        let mut leaf = self.leaf.clone();
        if leaf["seq"].as_u64() < Some(1 << 53) {
            return serde_json_canonicalizer::to_vec(&leaf).unwrap();
        }
        // Canonical JSON would round this number.
        leaf.sort_all_objects();
        serde_json::to_vec(&leaf).unwrap()
    }

    /// The leaf as a record holds it.
    pub fn stored(&self) -> Vec<u8> {
        let number = |member: &str| self.leaf[member].as_u64().map(|number| number_bytes(number as usize));
        let (form, rest) = match (number("size"), number("seq"), self.leaf["id"].as_str(), self.leaf["stream"].as_str())
        {
            (Some(size), _, Some(id), _) => (COMPACT_ROM, [size, id.into()].concat()),
            (Some(size), Some(seq), _, Some(stream)) => (COMPACT_EVENT, [size, seq, stream.into()].concat()),
            _ => return self.line(),
        };
        let compact = [vec![form], raw_digest(&self.leaf["digest"]), rest].concat();
        if line_of(&compact) == self.line() { compact } else { self.line() }
    }

    fn hash(&self) -> Hash {
        sha256(&[&[0], &self.line()])
    }
}

/// An archive as a list of leaves, from which every digest, chain, tree hash and index row is computed anew.
#[derive(Clone, Debug)]
pub struct Forgery(pub Vec<Item>, u64);

impl Forgery {
    pub fn read(path: &Path) -> Self {
        let (file, mut items) = (File::parse(std::fs::read(path).unwrap()), Vec::<Item>::new());
        for Entry { place, leaf, signature, .. } in entries(&file) {
            let content = place.and_then(|Place { codec, stored, size, link, .. }| match codec {
                codecs::PREFIXED => codecs::decode_after(items.get(link)?.content.as_ref()?, stored),
                _ => codecs::decode(&file.bytes, codec, stored, size, &leaf),
            });
            let packed = place.filter(|place| place.codec != 0 && leaf["kind"] == "event");
            let packed = packed.map(|Place { codec, stored, link, .. }| Packed { codec, frame: stored.to_vec(), link });
            items.push(Item { leaf, content, signature: signature.map(Vec::from), packed });
        }
        let erasures: Vec<_> =
            items.iter().map(|item| item.leaf.clone()).filter(|leaf| leaf["kind"] == "erase").collect();
        for item in &mut items {
            if erasures.iter().any(|erasure| item.is_erased_by(erasure)) {
                item.content = None;
            }
        }
        Self(items, file.salt)
    }

    pub fn edit(path: &Path, edit: impl FnOnce(&mut Self)) {
        let mut forgery = Self::read(path);
        edit(&mut forgery);
        forgery.tables().write(path);
    }

    /// The index of the last leaf that has all of `members`.
    pub fn position(&self, members: Value) -> usize {
        let members = members.as_object().unwrap();
        self.0.iter().rposition(|item| members.iter().all(|(name, value)| item.leaf[name] == *value)).unwrap()
    }

    pub fn find(&mut self, members: Value) -> &mut Item {
        let index = self.position(members);
        &mut self.0[index]
    }

    /// Appends a commit of one leaf, as the holder of `key` could with no regard for the rules.
    pub fn commit(&mut self, key: &Key, leaf: Value, content: Option<&[u8]>) {
        self.commit_all(key, vec![Item::new(leaf, content)]);
    }

    /// As [`commit`](Self::commit), for several leaves.
    pub fn commit_all(&mut self, key: &Key, items: Vec<Item>) {
        let first = self.0.len();
        self.0.extend(items);
        let (keys_at, time) = (self.position(json!({"kind": "keys"})), "2026-01-01T00:00:00Z");
        let leaf = json!({"kind": "commit", "first": first, "keys_at": keys_at, "time": time});
        self.0.push(Item::new(leaf, None));
        self.sign_from(first, key);
    }

    /// Makes `key` the signer of every commit that covers leaf `first`.
    pub fn sign_from(&mut self, first: usize, key: &Key) {
        let commits: Vec<_> = (first..self.0.len()).filter(|index| self.0[*index].leaf["kind"] == "commit").collect();
        for index in &commits {
            self.0[*index].leaf["key"] = json!(key.public_key());
        }
        let hashes = self.rehash();
        for index in commits {
            let text = format!("{ORIGIN}\n{}\n{}\n", index + 1, BASE64_STANDARD.encode(root(&hashes[..=index])));
            self.0[index].signature = Some(key.sign(text.as_bytes()).unwrap().into());
        }
    }

    /// The checkpoint of the last commit.
    pub fn checkpoint(&mut self) -> String {
        let (hashes, last) = (self.rehash(), self.0.last().unwrap());
        let key = const_hex::decode(last.leaf["key"].as_str().unwrap().strip_prefix("ed25519:").unwrap()).unwrap();
        let note = [&sha256(&[ORIGIN.as_bytes(), b"\n\x01", &key])[..4], last.signature.as_ref().unwrap()].concat();
        let [root, note] = [&root(&hashes)[..], &note].map(|bytes| BASE64_STANDARD.encode(bytes));
        format!("{ORIGIN}\n{}\n{root}\n\n— {ORIGIN} {note}\n", hashes.len())
    }

    /// The RFC 6962 consistency proof from the first `old` leaves, one hash a line.
    pub fn consistency_path(&mut self, old: usize) -> String {
        let path = subproof(old, &self.rehash(), true);
        path.iter().map(|hash| BASE64_STANDARD.encode(hash) + "\n").collect()
    }

    /// Brings each leaf's digest, size and link to its run's previous segment up to date, and gives the leaf hashes.
    fn rehash(&mut self) -> Vec<Hash> {
        let mut previous = BTreeMap::new();
        let written = |hash: Hash| json!(format!("sha256:{}", const_hex::encode(hash)));
        for item in &mut self.0 {
            if let Some(content) = &item.content {
                let size = content.len() - if item.leaf["kind"] == "event" { SALT_BYTES } else { 0 };
                (item.leaf["digest"], item.leaf["size"]) = (written(sha256(&[content])), size.into());
            }
            if item.leaf["kind"] == "run" {
                let run = item.leaf["run"].to_string();
                previous.get(&run).inspect(|hash| item.leaf["prev"] = written(**hash));
                previous.insert(run, item.hash());
            }
        }
        self.0.iter().map(Item::hash).collect()
    }

    /// Lays the commits out as one write, as a compaction does. A missing signature becomes zeros.
    pub fn tables(&mut self) -> Tables {
        let names = [
            "ledger",
            "tree",
            "signatures",
            "objects",
            "paths",
            "replay",
            "events",
            "links",
            "marks",
            "stages",
            "notes",
            "uploads",
        ];
        let (rows, mut hashes) =
            (names.into_iter().map(|name| (name.to_owned(), BTreeMap::new())).collect(), self.rehash());
        let mut tables = Tables { rows, log: File::new(self.1), counts: Counts::default(), root: root(&hashes) };
        let (mut stored, mut last_page) = (BTreeMap::new(), 0);
        for commit in self.0.split_inclusive(|item| item.leaf["kind"] == "commit") {
            let (before, mut content) = (tables.counts, Vec::<u8>::new());
            let mut place = |item: &Item| {
                let Some(bytes) = item.content.clone() else { return vec![0] };
                let length = bytes.len();
                if let Some(Packed { codec, frame, link }) = &item.packed {
                    let at = tables.log.next_content() + content.len();
                    content.extend(frame);
                    return [1, *codec, at, frame.len(), length, *link].map(number_bytes).concat();
                }
                let earlier = stored.get(&bytes).copied().filter(|_| item.leaf["kind"] == "rom");
                let at = earlier.unwrap_or_else(|| {
                    let at = tables.log.next_content() + content.len();
                    content.extend(&bytes);
                    *stored.entry(bytes).insert_entry(at).get()
                });
                [if earlier.is_some() { 2 } else { 1 }, 0, at, length].map(number_bytes).concat()
            };
            let entries: Vec<_> = commit.iter().map(|item| [place(item), item.stored()].concat()).collect();

            let page = tables.log.bytes.len() / 4096;
            let is_first_in_page = std::mem::replace(&mut last_page, page) != page;
            let peaks = if is_first_in_page { peaks(&hashes[..before.leaves as usize]) } else { Vec::new() };
            let mut body = [vec![peaks.len() as u8], peaks.concat()].concat();
            for (item, entry) in commit.iter().zip(entries) {
                let (position, index) = (tables.log.next_content() + content.len() + body.len(), tables.counts.leaves);
                let (length, header) = ((entry.len() as u32).to_be_bytes(), [2688, 4096 + 2688]);
                body.extend(tables.log.record(position, &entry));
                for at in header.into_iter().filter(|_| index == 0) {
                    let record = tables.log.record(at, &entry);
                    tables.log.bytes[at..][..record.len()].copy_from_slice(&record);
                }
                let copy = if item.content.is_none() { &entry[..] } else { &[] };
                let location = [&(position as u64).to_be_bytes()[..], &length].concat();
                tables.put("ledger", &[&index.to_be_bytes()], [&location, copy].concat());
                tables.index(index.to_be_bytes(), &location, &item.leaf);
                tables.counts.leaves += 1;
                tables.counts.roms += u64::from(item.leaf["kind"] == "rom" && item.leaf["endorses"].is_null());
            }
            let signature = commit.last().unwrap().signature.clone().unwrap_or(vec![0; 64]);
            body.extend(&signature);
            let after = tables.counts;
            tables.put("signatures", &[&after.leaves.to_be_bytes()], signature);
            tables.log.append(
                (COMMIT, 0),
                &content,
                &body,
                before,
                (after.leaves == hashes.len() as u64).then_some(after),
            );
        }
        for level in 0..16 {
            for (tile, number) in hashes.chunks(16).zip(0_u64..) {
                tables.put("tree", &[&[level], &number.to_be_bytes()], tile.concat());
            }
            hashes = hashes.chunks_exact(16).map(root).collect();
        }
        tables
    }
}

pub fn sha256(parts: &[&[u8]]) -> Hash {
    Sha256::digest(parts.concat()).into()
}

pub fn raw_digest(written: &Value) -> Vec<u8> {
    const_hex::decode(written.as_str().unwrap().strip_prefix("sha256:").unwrap()).unwrap()
}

fn root(hashes: &[Hash]) -> Hash {
    if let [only] = hashes {
        return *only;
    }
    let (left, right) = hashes.split_at(hashes.len().next_power_of_two() / 2);
    sha256(&[&[1], &root(left), &root(right)])
}

/// The roots of the fewest complete subtrees that cover the leaves, largest first.
fn peaks(hashes: &[Hash]) -> Vec<Hash> {
    let Some(height) = hashes.len().checked_ilog2() else { return Vec::new() };
    let (left, right) = hashes.split_at(1 << height);
    [vec![root(left)], peaks(right)].concat()
}

fn subproof(old: usize, hashes: &[Hash], is_known: bool) -> Vec<Hash> {
    if old == hashes.len() {
        return if is_known { Vec::new() } else { vec![root(hashes)] };
    }
    let (left, right) = hashes.split_at(hashes.len().next_power_of_two() / 2);
    if old <= left.len() {
        [subproof(old, left, is_known), vec![root(right)]].concat()
    } else {
        [subproof(old - left.len(), right, false), vec![root(left)]].concat()
    }
}

fn number_bytes(number: usize) -> Vec<u8> {
    let bytes = number.to_le_bytes();
    match number {
        ..251 => vec![bytes[0]],
        251..65_536 => [&[251], &bytes[..2]].concat(),
        _ if u32::try_from(number).is_ok() => [&[252], &bytes[..4]].concat(),
        _ => [&[253], &bytes[..]].concat(),
    }
}
