//! The index rows that each leaf makes, for the forger. It knows them only from docs/format.md.

use serde_json::Value;

use crate::forger::{Tables, raw_digest, sha256};

/// Each of `texts`, with a zero byte after it.
pub fn key_of(texts: &[&str]) -> Vec<u8> {
    texts.iter().flat_map(|text| text.bytes().chain([0])).collect()
}

impl Tables {
    pub fn put(&mut self, table: &str, key: &[&[u8]], value: impl Into<Vec<u8>>) {
        self.table(table).insert(key.concat(), value.into());
    }

    /// Adds the rows of `leaf`, whose record is at `location`.
    pub fn index(&mut self, index: [u8; 8], location: &[u8], leaf: &Value) {
        let (text, raw) = (|name: &str| leaf[name].as_str().map(str::as_bytes), raw_digest);
        let (word, number) =
            (|name: &str| leaf[name].as_str().unwrap(), |name: &str| leaf[name].as_u64().unwrap().to_be_bytes());
        if leaf["kind"] == "erase" {
            self.put("marks", &[b"erasure\0", &index], []);
        }
        match leaf["kind"].as_str().unwrap() {
            "rom" => {
                let id: romdb::RomId = leaf["id"].as_str().unwrap().parse().unwrap();
                self.put("paths", &[id.path().as_bytes()], [&index, location].concat());
                self.put("objects", &[&raw(&leaf["digest"])[..6], &index], []);
                text("states").inspect(|_| self.put("marks", &[b"size\0", &number("size"), &index], []));
                text("run").inspect(|run| self.put("links", &[&sha256(&[b"run\0", run]), &index], []));
            }
            "run" => {
                self.put("replay", &[text("run").unwrap(), b"\0", &number("seq")], index);
                let status = text("status").unwrap();
                let is_over = [&b"succeeded"[..], b"failed", b"rejected", b"cancelled"].contains(&status);
                self.table("stages").remove(&[b"unfinished\0", text("run").unwrap()].concat());
                if is_over {
                    self.put("stages", &[status, b"\0", text("run").unwrap()], []);
                    self.put("marks", &[b"end\0", status, b"\0", &index], []);
                } else {
                    self.put("stages", &[b"unfinished\0", text("run").unwrap()], index);
                }
                if leaf["seq"] == 0 {
                    self.put("marks", &[b"start\0", &index], []);
                }
                let uses = leaf["uses"].as_array().into_iter().flatten();
                uses.for_each(|digest| self.put("links", &[&raw(digest), &index], []));
            }
            "event" => {
                self.put("events", &[&key_of(&[word("stream")]), &number("seq"), &index], []);
                if leaf["repeats"].is_u64() {
                    self.put(
                        "marks",
                        &[&key_of(&["repeats", word("stream")]), &number("repeats"), &number("seq"), &index],
                        [],
                    );
                }
            }
            "original" => {
                self.put("marks", &[&key_of(&["original", word("id")]), &index], []);
                self.put("marks", &[&key_of(&["made-from", word("stream")]), &index], []);
            }
            "label" => {
                let id = ["id", "run", "stream"].into_iter().find_map(|name| leaf[name].as_str()).unwrap();
                self.put("marks", &[&key_of(&["label", word("label"), id]), &index], []);
                self.put("marks", &[&key_of(&["labels-of", id, word("label")]), &index], []);
            }
            "hold" | "release" => self.put("marks", &[b"hold\0", &index], []),
            "erase" if leaf["stream"].is_string() => {
                self.put(
                    "marks",
                    &[&key_of(&["erased-events", word("stream")]), &number("end"), &number("start"), &index],
                    [],
                );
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
