//! A second reader and writer of the layout, which knows only what `docs/remote-format.md` says.

use base64::prelude::{BASE64_STANDARD, Engine};
use romdb::{Digest, Key, Signer};
use serde_json::{Value, json};

use crate::site::{Objects, Site, files_in};
use crate::{Machine, ORIGIN, follower_of, id, root};

fn tree_root(leaves: &[String]) -> Digest {
    if let [leaf] = leaves {
        return Digest::of([b"\0", leaf.as_bytes()].concat());
    }
    let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
    Digest::of([&[1][..], tree_root(left).as_bytes(), tree_root(right).as_bytes()].concat())
}

fn object_name(folder: &str, first: usize, digest: &Value) -> Option<String> {
    Some(format!("{folder}/{first:020}-{}", digest.as_str()?.strip_prefix("sha256:")?))
}

/// Every leaf of a remote, and its content by the index of the leaf.
fn read(objects: &Objects) -> (Vec<String>, Vec<(usize, &[u8])>) {
    let (mut leaves, mut content) = (Vec::new(), Vec::new());
    while let Some(segment) = objects.get(&format!("ledger/{:020}", leaves.len())) {
        let (segment, first): (Value, _) = (serde_json::from_slice(segment).unwrap(), leaves.len());
        for part in segment["parts"].as_array().unwrap() {
            let text = str::from_utf8(&objects[&object_name("leaves", first, &part["leaves"]).unwrap()]).unwrap();
            leaves.extend(text.lines().filter(|line| !line.starts_with("signature ")).map(str::to_owned));
            let mut rest = object_name("content", first, &part["content"]).map_or(&[][..], |name| &objects[&name]);
            while !rest.is_empty() {
                let [index, size] = [0, 8].map(|at| u64::from_be_bytes(rest[at..at + 8].try_into().unwrap()) as usize);
                content.push((index, &rest[16..16 + size]));
                rest = &rest[16 + size..];
            }
        }
        let checkpoint: romdb::Checkpoint = segment["checkpoint"].as_str().unwrap().parse().unwrap();
        assert_eq!((checkpoint.size(), checkpoint.root()), (leaves.len() as u64, tree_root(&leaves)));
    }
    (leaves, content)
}

pub fn rom_leaf(name: &str, bytes: &[u8]) -> Value {
    json!({"digest": Digest::of(bytes), "id": id(name), "kind": "rom", "size": bytes.len()})
}

/// Adds a remote segment of one commit. The commit names the key `claimed`, and is signed by `signer`.
pub fn append_commit(site: &Site, leaf: &Value, content: Option<&[u8]>, claimed: &Key, signer: &Key) {
    let (mut leaves, key) = (read(&site.objects()).0, claimed.public_key());
    let first = leaves.len();
    leaves.push(leaf.to_string());
    let mut commit = json!({"first": first, "key": key, "kind": "commit", "time": "2026-06-04T09:30:00Z"});
    if let Some(index) = leaves.iter().rposition(|leaf| leaf.contains(r#""kind":"keys""#)) {
        commit["keys_at"] = index.into();
    }
    leaves.push(commit.to_string());
    let text = format!("{ORIGIN}\n{}\n{}\n", leaves.len(), BASE64_STANDARD.encode(tree_root(&leaves).as_bytes()));
    let signature = signer.sign(text.as_bytes()).unwrap();
    let key_id = Digest::of([ORIGIN.as_bytes(), b"\n\x01", key.as_bytes()].concat());
    let note = BASE64_STANDARD.encode([&key_id.as_bytes()[..4], &signature].concat());
    let upload = |folder: &str, bytes: Vec<u8>| {
        let digest = json!(Digest::of(&bytes));
        site.set(&object_name(folder, first, &digest).unwrap(), Some(&bytes));
        digest
    };
    let lines = format!("{leaf}\n{commit}\nsignature {}\n", BASE64_STANDARD.encode(signature));
    let record = |bytes: &[u8]| [&(first as u64).to_be_bytes(), &(bytes.len() as u64).to_be_bytes(), bytes].concat();
    let content = content.map(|bytes| upload("content", record(bytes)));
    let part = json!({"content": content, "count": 2, "leaves": upload("leaves", lines.into())});
    let checkpoint = format!("{text}\n— {ORIGIN} {note}\n");
    let segment = json!({"checkpoint": checkpoint, "first": first, "format": 1, "parts": [part]});
    site.set(&format!("ledger/{first:020}"), Some(segment.to_string().as_bytes()));
}

#[test]
fn another_reader_and_writer_agree_with_romdb() {
    let (site, writer) = (Site::new(), Machine::writer());
    for (name, bytes) in [("a", "first"), ("b", "first"), ("c", "second")] {
        writer.save(name, bytes);
        writer.push(&site);
    }
    let objects = site.objects();
    let ledger: Vec<_> = writer.reader().ledger(0).map(|entry| entry.unwrap().json().to_owned()).collect();
    assert_eq!(read(&objects), (ledger, vec![(2, &b"first"[..]), (6, b"second")]));
    append_commit(&site, &rom_leaf("d", b"third"), Some(b"third"), &root(), &root());
    assert_eq!(follower_of(&site).reader().load(id("d")).unwrap().bytes(), b"third");
}

/// The folder `format-1` is never regenerated. It stands for the remotes that earlier releases wrote.
#[test]
fn a_remote_of_format_1_is_pulled_and_extended() {
    let (site, heir) = (Site::new(), Machine::empty());
    site.restore(&files_in(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/remote/format-1").as_ref()));
    heir.run(&site, &["pull", "--take-over"]).exits(0);
    assert_eq!(heir.reader().load(id("after")).unwrap().bytes(), b"also kept");
    assert_eq!(heir.reader().load(id("secret")).unwrap_err().kind(), romdb::ErrorKind::Erased);
    assert_eq!(heir.0.lines(&["runs", "--trust", &crate::verifier_key().to_string()])[0]["status"], "suspended");
    heir.erase(id("after"));
    heir.push(&site);
    assert!(!site.holds(b"also kept"));
    follower_of(&site).assert_mirrors(&heir);
}

#[test]
fn a_later_format_is_named_and_left_alone() {
    let (site, writer) = (Site::new(), Machine::writer());
    site.set(&format!("ledger/{:020}", 0), Some(br#"{"format": 3}"#));
    for (machine, command) in [(&writer, "push"), (&Machine::empty(), "pull")] {
        assert_eq!(machine.run(&site, &[command]).exits(5).error()["kind"], "unsupported_version");
    }
    assert_eq!(site.objects().len(), 1);
}

#[test]
fn a_later_kind_of_rom_or_status_is_named_and_a_later_member_is_ignored() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.push(&site);
    let (objects, digest) = (site.objects(), Digest::of(""));
    let run = |status, plan| json!({"digest": digest, "kind": "run", "plan": plan, "run": "r", "seq": 0, "size": 0, "status": status});
    for (leaf, named) in [
        (json!({"digest": digest, "id": "skill://t/a", "kind": "rom", "size": 0}), "`skill`"),
        (run("expired", "dsl://t/a"), "`expired`"),
        (run("running", "wasm://t/a"), "`wasm`"),
    ] {
        append_commit(&site, &leaf, Some(b""), &root(), &root());
        let error = Machine::empty().pull(&site).unwrap_err();
        assert!(error.kind() == romdb::ErrorKind::UnsupportedVersion && error.message().contains(named), "{error:?}");
        site.restore(&objects);
    }
    append_commit(&site, &json!({"keys": [], "kind": "keys", "reason": {"ticket": 7}}), None, &root(), &root());
    assert_eq!(follower_of(&site).size(), 4);
}

#[test]
fn files_that_romdb_did_not_write_are_ignored_and_kept() {
    let (site, writer) = (Site::new(), Machine::writer());
    let strays = ["README", "ledger/.DS_Store", "content/notes.txt", "ledger/old/00000000000000000009"];
    for name in &strays {
        site.set(name, Some(b"stray"));
    }
    writer.save("a", "a");
    writer.push(&site);
    follower_of(&site).assert_mirrors(&writer);
    assert_eq!(site.objects().values().filter(|bytes| *bytes == b"stray").count(), strays.len());
}
