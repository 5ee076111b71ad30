//! Edits an archive through redb itself. It knows the file only from docs/format.md, and shares no code with romdb.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableHandle};
use romdb::{Key, Signer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::site::ORIGIN;

const PACK_BYTES: usize = 32_748;

type Hash = [u8; 32];

/// Every row of every table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tables(pub BTreeMap<String, BTreeMap<Vec<u8>, Vec<u8>>>);

fn definition(name: &str) -> TableDefinition<'_, &'static [u8], &'static [u8]> {
    TableDefinition::new(name)
}

impl Tables {
    pub fn read(path: &Path) -> Self {
        let database = Database::open(path).unwrap();
        let transaction = database.begin_read().unwrap();
        let rows = |name: &str| {
            let table = transaction.open_table(definition(name)).unwrap();
            let rows = table.iter().unwrap().map(Result::unwrap);
            rows.map(|(key, value)| (key.value().to_vec(), value.value().to_vec())).collect()
        };
        Self(transaction.list_tables().unwrap().map(|table| (table.name().to_owned(), rows(table.name()))).collect())
    }

    pub fn write(&self, path: &Path) {
        let database = Database::open(path).unwrap();
        let transaction = database.begin_write().unwrap();
        for (name, rows) in &self.0 {
            transaction.delete_table(definition(name)).unwrap();
            let mut table = transaction.open_table(definition(name)).unwrap();
            for (key, value) in rows {
                table.insert(&key[..], &value[..]).unwrap();
            }
        }
        transaction.commit().unwrap();
    }

    pub fn edit(path: &Path, edit: impl FnOnce(&mut Self)) {
        let mut tables = Self::read(path);
        edit(&mut tables);
        tables.write(path);
    }

    pub fn table(&mut self, name: &str) -> &mut BTreeMap<Vec<u8>, Vec<u8>> {
        self.0.get_mut(name).unwrap()
    }

    /// Changes stored content where it lies, and nothing else.
    pub fn overwrite(&mut self, old: &str, new: &str) {
        let mut packs = self.table("packs").values_mut();
        let (at, pack) = packs.find_map(|pack| Some((memchr::memmem::find(pack, old.as_bytes())?, pack))).unwrap();
        pack[at..at + old.len()].copy_from_slice(new.as_bytes());
    }

    fn put(&mut self, table: &str, key: &[&[u8]], value: impl Into<Vec<u8>>) {
        self.table(table).insert(key.concat(), value.into());
    }

    fn index(&mut self, index: [u8; 8], leaf: &Value, place: &[u8]) {
        let (text, raw) = (|name: &str| leaf[name].as_str().map(str::as_bytes), raw_digest);
        match leaf["kind"].as_str().unwrap() {
            "rom" => {
                let id: romdb::RomId = leaf["id"].as_str().unwrap().parse().unwrap();
                self.put("paths", &[id.path().as_bytes()], index);
                self.put("objects", &[&raw(&leaf["digest"]), &index], [&index, place].concat());
                text("run").inspect(|run| self.put("links", &[&sha256(&[b"run\0", run]), &index], index));
            }
            "run" => {
                self.put("replay", &[text("run").unwrap(), b"\0", &leaf["seq"].as_u64().unwrap().to_be_bytes()], index);
                let uses = leaf["uses"].as_array().into_iter().flatten();
                uses.for_each(|digest| self.put("links", &[&raw(digest), &index], index));
            }
            "keys" => self.put("marks", &[b"keys\0", &index], index),
            "erase" => match (text("run"), text("series")) {
                (Some(run), _) => self.put("marks", &[b"erased-run\0", run, b"\0", &index], index),
                (_, Some(series)) => self.put("marks", &[b"erased-series\0", series, b"\0", &index], index),
                _ => self.put("marks", &[b"erased-content\0", &raw(&leaf["digest"]), &index], index),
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

    fn hash(&self) -> Hash {
        sha256(&[&[0], &self.line()])
    }
}

/// An archive as a list of leaves, from which every digest, chain, tree hash and index row is computed anew.
#[derive(Clone, Debug)]
pub struct Forgery(pub Vec<Item>);

impl Forgery {
    pub fn read(path: &Path) -> Self {
        let mut tables = Tables::read(path);
        let packs = tables.table("packs").values().flatten().copied().collect::<Vec<_>>();
        let signatures = tables.table("signatures").clone();
        let items = tables.table("ledger").values().zip(1_u64..).map(|(row, size)| {
            let mut rest = &row[..];
            let content = (take_number(&mut rest) != 0).then(|| {
                let [_codec, pack, offset, length] = std::array::from_fn(|_| take_number(&mut rest));
                packs[pack * PACK_BYTES + offset..][..length].to_vec()
            });
            let signature = signatures.get(&size.to_be_bytes()[..]).cloned();
            Item { leaf: serde_json::from_slice(rest).unwrap(), content, signature }
        });
        Self(items.collect())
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

    pub fn tables(&mut self) -> Tables {
        let names = ["romdb", "packs", "ledger", "tree", "signatures", "objects", "paths", "replay", "links", "marks"];
        let mut tables = Tables(names.into_iter().map(|name| (name.to_owned(), BTreeMap::new())).collect());
        tables.put("romdb", &[b"magic"], *b"romdb archive");
        tables.put("romdb", &[b"format"], 1_u64.to_be_bytes());
        tables.put("romdb", &[b"follower"], [0]);

        let (mut hashes, mut packs, mut stored) = (self.rehash(), Vec::<u8>::new(), BTreeMap::new());
        for (item, index) in self.0.iter().zip(0_u64..) {
            let place = item.content.as_ref().map_or(vec![0], |content| {
                let tag = if stored.contains_key(content) { 2 } else { 1 };
                let at = *stored.entry(content).or_insert_with(|| {
                    packs.extend(content);
                    packs.len() - content.len()
                });
                [tag, 0, at / PACK_BYTES, at % PACK_BYTES, content.len()].map(number_bytes).concat()
            });
            tables.put("ledger", &[&index.to_be_bytes()], [place.clone(), item.line()].concat());
            tables.index(index.to_be_bytes(), &item.leaf, &place);
            item.signature.iter().for_each(|bytes| tables.put("signatures", &[&(index + 1).to_be_bytes()], &bytes[..]));
        }
        packs
            .chunks(PACK_BYTES)
            .zip(0_u64..)
            .for_each(|(pack, number)| tables.put("packs", &[&number.to_be_bytes()], pack));
        for level in 0..16 {
            for (tile, number) in hashes.chunks(16).zip(0_u64..) {
                tables.put("tree", &[&[level], &number.to_be_bytes()], tile.concat());
            }
            hashes = hashes.chunks_exact(16).map(root).collect();
        }
        tables
    }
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
