//! Flipped bytes, zeroed pages and truncations: every command gives right data or a clear error, and `verify` misses nothing.

use std::collections::{BTreeMap, HashSet};
use std::fs;

use romdb::OpenOptions;
use serde_json::Value;

use crate::common::Scratch;
use crate::specimen::{Damage, Specimen};
use crate::{Ended, romdb, root, scratch_with, streams};

const READS: &[&str] = &[
    "ls --long",
    "ls material://docs/",
    "get material://docs/long",
    "get material://docs/last",
    "get material://docs/compressed",
    "get material://docs/uploaded --range 2097000..2098000",
    "get material://docs/secret",
    "get material://notes/n060",
    "get history://chats/one --records",
    "show dsl://agent/paying",
    "grep note",
    "export out material://docs/l",
    "streams",
    "events stream://agent/log",
    "events stream://agent/state --last 2",
    "prove stream://agent/log --event 2",
    "holds",
    "runs",
    "log done",
    "gate waiting:1",
    "replay dump://runs/done --offline",
    "ledger",
    "checkpoint",
    "prove history://chats/one",
    "prove --since old",
    "key ls",
    "stats",
    "verify --deep --since old",
];

/// Each damaged file gets one of these after the reads.
const WRITES: &[&str] = &[
    "put material://docs/new old",
    "run dsl://agent/plain",
    "approve waiting:1",
    "key add KEY --name reviewer --role approve",
    "erase refused --reason asked",
    "dump refused -o bundle.zip",
    "append stream://agent/new old --label case=10",
    "compact",
    "repair",
    "backup copy.romdb",
];

/// A folder in which to try damaged files, and what each read gives on the whole one.
struct Bench<'a> {
    specimen: &'a Specimen,
    scratch: Scratch,
    right: Vec<Ended>,
}

impl<'a> Bench<'a> {
    fn new(specimen: &'a Specimen) -> Self {
        let mut bench = Self { specimen, scratch: scratch_with(&root()), right: Vec::new() };
        bench.scratch.write("old", &specimen.checkpoint);
        bench.lay_out(&specimen.file);
        bench.right = READS.iter().map(|read| bench.run(read)).collect();
        for (read, right) in READS.iter().zip(&bench.right) {
            let code = if read.ends_with("secret") { 6 } else { 0 };
            assert_eq!(right.status.code(), Some(code), "{read}: {}", right.stderr);
        }
        for write in WRITES {
            bench.lay_out(&specimen.file);
            let ended = bench.run(write);
            assert!(ended.status.success(), "{write}: {}", ended.stderr);
        }
        bench
    }

    fn lay_out(&self, file: &[u8]) {
        // New files, because some file systems flush one that is truncated and rewritten.
        for name in ["archive.romdb", "copy.romdb", "bundle.zip"] {
            let _ = fs::remove_file(self.scratch.path(name));
        }
        self.scratch.write("archive.romdb", file);
    }

    /// Runs a command. What `export` wrote counts as its output, and the file's size as none of that of `stats`.
    fn run(&self, command: &str) -> Ended {
        let command = command.replace("KEY", &romdb::Key::from_seed(&[3; 32]).public_key().to_string());
        let mut ended = romdb(&self.scratch, &command.split(' ').collect::<Vec<_>>());
        if command.starts_with("export") {
            let read = |name| fs::read(self.scratch.path("out/rom/material/docs").join(name)).ok();
            let digests = ["last", "long"].into_iter().filter_map(read).map(romdb::Digest::of);
            ended.stdout = digests.flat_map(|digest| format!("{digest}\n").into_bytes()).collect();
            let _ = fs::remove_dir_all(self.scratch.path("out"));
        } else if let ("stats", Ok(mut stats)) = (&*command, serde_json::from_slice::<Value>(&ended.stdout)) {
            (stats["file_bytes"], stats["disk_bytes"]) = Default::default();
            ended.stdout = stats.to_string().into_bytes();
        }
        ended
    }

    /// Tells how the damage showed, or what went wrong.
    fn try_out(&self, damage: Damage, write: &str) -> Result<&'static str, String> {
        let file = self.specimen.with(damage);
        self.lay_out(&file);
        let verifies = self.verifies()?;
        for (read, right) in READS.iter().zip(&self.right) {
            let is_same = judge(read, &self.run(read), right).map_err(|wrong| format!("`{read}` {wrong}"))?;
            if !is_same && verifies {
                return Err(format!("`verify` passes, but `{read}` fails"));
            }
        }
        self.reads_streams(verifies)?;
        if self.scratch.read("archive.romdb") != file {
            return Err("reading changed the file".into());
        }
        if verifies {
            self.holds_every_rom()?;
        }

        let written = self.run(write);
        if !written.status.success() {
            clear_error(&written).map_err(|wrong| format!("`{write}` {wrong}"))?;
        }
        if self.verifies().map_err(|wrong| format!("after `{write}`, {wrong}"))? {
            let is_whole = self.holds_every_rom().and_then(|()| self.reads_streams(true));
            is_whole.map_err(|wrong| format!("after `{write}`, {wrong}"))?;
        }
        Ok(if verifies { "harmless" } else { "caught" })
    }

    fn verifies(&self) -> Result<bool, String> {
        let ended = self.run("verify");
        if ended.status.success() {
            return Ok(true);
        }
        clear_error(&ended).map(|_| false).map_err(|wrong| format!("`verify` {wrong}"))
    }

    /// Each answer must be right. Unless the file `verifies`, it may instead say that the file is damaged.
    fn reads_streams(&self, verifies: bool) -> Result<(), String> {
        let answers = match OpenOptions::new().trust_root(root().public_key()).open_reader(self.scratch.db()) {
            Ok(reader) => streams::answers(&reader),
            Err(_) if !verifies => return Ok(()),
            Err(error) => vec![Err(error)],
        };
        let is_wrong = |(answer, right): &(romdb::Result<String>, &String)| match answer {
            Ok(answer) => answer != *right,
            Err(error) => verifies || error.kind() != romdb::ErrorKind::Corrupt,
        };
        let wrong = answers.into_iter().zip(&self.specimen.of_streams).find(is_wrong);
        wrong.map_or(Ok(()), |(answer, right)| {
            Err(format!("{:.300} is read in place of {right:.300}", format!("{answer:?}")))
        })
    }

    fn holds_every_rom(&self) -> Result<(), String> {
        let reader = OpenOptions::new().trust_root(root().public_key()).open_reader(self.scratch.db()).unwrap();
        for (id, bytes) in &self.specimen.roms {
            let by_digest = reader.read(romdb::Digest::of(bytes));
            if !reader.load(id).is_ok_and(|rom| rom.bytes() == bytes) || by_digest.ok().as_ref() != Some(bytes) {
                return Err(format!("`verify` passes, but {id} reads differently"));
            }
        }
        Ok(())
    }
}

/// True for the right answer, and false for a clear error after no wrong output.
fn judge(read: &str, ended: &Ended, right: &Ended) -> Result<bool, String> {
    if (ended.status, &ended.stdout, &ended.stderr) == (right.status, &right.stdout, &right.stderr) {
        return Ok(true);
    }
    if ended.status.success() {
        return Err(format!("succeeds with other output; {:.300}", ended.stderr));
    }
    let kind = clear_error(ended)?;
    if kind == "not_found" {
        return Err(format!("denies what is there: {:.300}", ended.stderr));
    }
    let lines = |ended: &Ended| String::from_utf8_lossy(&ended.stdout).lines().map(str::to_owned).collect();
    let (printed, true_lines): (HashSet<_>, HashSet<_>) = (lines(ended), lines(right));
    match printed.difference(&true_lines).next() {
        _ if read.starts_with("get") && !printed.is_empty() => Err("fails after printing a part".into()),
        // These two report a failure on stdout too.
        Some(line) if !line.contains(r#""ok":false"#) && !line.contains(r#""matched":false"#) => {
            Err(format!("prints the wrong line {line:.300}"))
        }
        _ => Ok(false),
    }
}

/// The kind of the error with which a command ended.
fn clear_error(ended: &Ended) -> Result<String, String> {
    let last: Value = serde_json::from_str(ended.stderr.lines().last().unwrap_or_default()).unwrap_or_default();
    match (ended.status.code(), last["error"]["kind"].as_str()) {
        (Some(4..=6), Some(kind)) if !ended.stderr.contains("panic") => Ok(kind.to_owned()),
        _ => Err(format!("ends with {}: {:.300}", ended.status, ended.stderr)),
    }
}

/// Tries each damage, and counts how they showed.
fn survey(damages: impl Fn(&Specimen) -> Vec<Damage>) -> BTreeMap<&'static str, usize> {
    const WRONG: &str = "wrong";
    let specimen = Specimen::new().unwrap();
    let damages: Vec<_> = damages(&specimen).into_iter().zip(WRITES.iter().cycle()).collect();
    let share = |damages: &[(Damage, &&str)]| -> Vec<_> {
        let bench = Bench::new(&specimen);
        let try_out = |(damage, write): &(Damage, &&str)| {
            bench.try_out(*damage, write).unwrap_or_else(|wrong| {
                println!("{damage:?}: {}", wrong.trim_end());
                WRONG
            })
        };
        damages.iter().map(try_out).collect()
    };
    let mut counts = BTreeMap::new();
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            damages.chunks(damages.len().div_ceil(2)).map(|half| scope.spawn(|| share(half))).collect();
        for outcome in threads.into_iter().flat_map(|thread| thread.join().unwrap()) {
            *counts.entry(outcome).or_default() += 1;
        }
    });
    println!("{} damaged files: {counts:?}", damages.len());
    if let Some(wrong) = counts.get(WRONG) {
        // Its salts and times are its own, so only this file is sure to show the same again.
        let kept = concat!(env!("CARGO_TARGET_TMPDIR"), "/specimen.romdb");
        fs::write(kept, &specimen.file).unwrap();
        panic!("{wrong} went wrong on {kept}");
    }
    counts
}

#[test]
fn damage_gives_right_data_or_a_clear_error() {
    assert!(survey(|specimen| (0..20).map(|seed| specimen.damage(seed)).collect())["caught"] >= 4);
}

#[test]
#[ignore = "takes minutes"]
fn long_many_damaged_files() {
    let files = std::env::var("DAMAGED_FILES").map_or(250, |files| files.parse().unwrap());
    assert!(survey(|specimen| (1000..).take(files).map(|seed| specimen.damage(seed)).collect())["caught"] >= files / 2);
}
