//! Reads an archive and writes it anew, with any change. It knows the file only from docs/format.md, and shares no code with romdb.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use romdb::{Key, Signer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::codecs;
use crate::layout::{COMMIT, Counts, File, Rows};
use crate::site::ORIGIN;

type Hash = [u8; 32];

/// The first byte of a leaf in its compact form.
const COMPACT: u8 = 1;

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

    pub fn table(&mut self, name: &str) -> &mut BTreeMap<Vec<u8>, Vec<u8>> {
        self.rows.get_mut(name).unwrap()
    }

    /// Changes stored content where it lies, and nothing else.
    pub fn overwrite(&mut self, old: &str, new: &str) {
        let at = memchr::memmem::find(&self.log.bytes, old.as_bytes()).unwrap();
        self.log.bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }

    fn put(&mut self, table: &str, key: &[&[u8]], value: impl Into<Vec<u8>>) {
        self.table(table).insert(key.concat(), value.into());
    }

    fn index(&mut self, index: [u8; 8], location: &[u8], leaf: &Value) {
        let (text, raw) = (|name: &str| leaf[name].as_str().map(str::as_bytes), raw_digest);
        match leaf["kind"].as_str().unwrap() {
            "rom" => {
                let id: romdb::RomId = leaf["id"].as_str().unwrap().parse().unwrap();
                self.put("paths", &[id.path().as_bytes()], [&index, location].concat());
                self.put("objects", &[&raw(&leaf["digest"])[..6], &index], []);
                text("states").inspect(|_| {
                    self.put("marks", &[b"size\0", &leaf["size"].as_u64().unwrap().to_be_bytes(), &index], [])
                });
                text("run").inspect(|run| self.put("links", &[&sha256(&[b"run\0", run]), &index], []));
            }
            "run" => {
                self.put("replay", &[text("run").unwrap(), b"\0", &leaf["seq"].as_u64().unwrap().to_be_bytes()], index);
                let status = text("status").unwrap();
                let is_over = [&b"succeeded"[..], b"failed", b"rejected", b"cancelled"].contains(&status);
                self.table("stages").remove(&[b"unfinished\0", text("run").unwrap()].concat());
                self.put("stages", &[if is_over { status } else { b"unfinished" }, b"\0", text("run").unwrap()], []);
                let uses = leaf["uses"].as_array().into_iter().flatten();
                uses.for_each(|digest| self.put("links", &[&raw(digest), &index], []));
            }
            "keys" => self.put("marks", &[b"keys\0", &index], []),
            "erase" => match (text("run"), text("series"), text("id")) {
                (.., Some(id)) => self.put("marks", &[b"erased-name\0", id, b"\0", &index], []),
                (Some(run), ..) => self.put("marks", &[b"erased-run\0", run, b"\0", &index], []),
                (_, Some(series), _) => self.put("marks", &[b"erased-series\0", series, b"\0", &index], []),
                _ => self.put("marks", &[b"erased-content\0", &raw(&leaf["digest"]), &index], []),
            },
            _ => {}
        }
    }
}

/// A leaf, the bytes that it stands for, and for a commit its signature.
#[derive(Clone, Debug)]
pub struct Item {
    pub leaf: Value,
    pub content: Option<Vec<u8>>,
    pub signature: Option<Vec<u8>>,
}

impl Item {
    pub fn replace(&mut self, old: &str, new: &str) {
        let text = String::from_utf8(self.content.take().unwrap()).unwrap();
        assert!(text.contains(old), "no {old} in {text}");
        self.content = Some(text.replace(old, new).into_bytes());
    }

    fn line(&self) -> Vec<u8> {
        serde_json_canonicalizer::to_vec(&self.leaf).unwrap()
    }

    /// The leaf as a record holds it.
    pub fn stored(&self) -> Vec<u8> {
        let Some((id, size)) = self.leaf["id"].as_str().zip(self.leaf["size"].as_u64()) else { return self.line() };
        let digest = raw_digest(&self.leaf["digest"]);
        let compact = [&[COMPACT], &digest[..], &number_bytes(size as usize), id.as_bytes()].concat();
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
        for frame in file.frames().into_iter().filter(|frame| frame.kind == COMMIT) {
            let (records, signature) = frame.body.split_at(frame.body.len() - 64);
            let mut at = 1 + 32 * usize::from(records[0]);
            while at < records.len() {
                let [length, checksum] =
                    [at, at + 4].map(|at| u32::from_be_bytes(records[at..at + 4].try_into().unwrap()));
                let mut rest = &records[at + 8..][..length as usize];
                assert_eq!(checksum, file.checksum(frame.body_at + at, rest) as u32);
                at += 8 + rest.len();
                let place = (take_number(&mut rest) != 0).then(|| {
                    let [codec, position, length] = std::array::from_fn(|_| take_number(&mut rest));
                    let [size, _link] =
                        std::array::from_fn(|_| if codec == 0 { length } else { take_number(&mut rest) });
                    (codec, &file.bytes[position..][..length], size)
                });
                let leaf = serde_json::from_slice(&line_of(rest)).unwrap();
                let content =
                    place.and_then(|(codec, stored, size)| codecs::decode(&file.bytes, codec, stored, size, &leaf));
                let signature = (at == records.len()).then(|| signature.to_vec());
                items.push(Item { leaf, content, signature });
            }
        }
        let erasures: Vec<_> =
            items.iter().map(|item| item.leaf.clone()).filter(|leaf| leaf["kind"] == "erase").collect();
        for item in &mut items {
            let by = if item.leaf["kind"] == "run" { "run" } else { "digest" };
            item.content.take_if(|_| erasures.iter().any(|erasure| erasure[by] == item.leaf[by]));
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
        let first = self.0.len();
        self.0.push(Item { leaf, content: content.map(Vec::from), signature: None });
        let (keys_at, time) = (self.position(json!({"kind": "keys"})), "2026-01-01T00:00:00Z");
        let leaf = json!({"kind": "commit", "first": first, "keys_at": keys_at, "time": time});
        self.0.push(Item { leaf, content: None, signature: None });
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
                (item.leaf["digest"], item.leaf["size"]) = (written(sha256(&[content])), content.len().into());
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

/// The JSON of a leaf that a record holds in either form.
fn line_of(stored: &[u8]) -> Vec<u8> {
    let [COMPACT, members @ ..] = stored else { return stored.to_vec() };
    let (digest, mut rest) = members.split_at(32);
    let (hex, size) = (const_hex::encode(digest), take_number(&mut rest));
    let id = str::from_utf8(rest).unwrap();
    format!(r#"{{"digest":"sha256:{hex}","id":"{id}","kind":"rom","size":{size}}}"#).into_bytes()
}

fn sha256(parts: &[&[u8]]) -> Hash {
    Sha256::digest(parts.concat()).into()
}

fn raw_digest(written: &Value) -> Vec<u8> {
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

fn take_number(bytes: &mut &[u8]) -> usize {
    match *bytes.split_off_first().unwrap() {
        small @ ..251 => small.into(),
        tag => bytes
            .split_off(..2_usize << (tag - 251))
            .unwrap()
            .iter()
            .rfold(0, |high, low| high << 8 | usize::from(*low)),
    }
}

fn number_bytes(number: usize) -> Vec<u8> {
    let bytes = number.to_le_bytes();
    match number {
        ..251 => vec![bytes[0]],
        251..65_536 => [&[251], &bytes[..2]].concat(),
        _ => [&[252], &bytes[..4]].concat(),
    }
}
