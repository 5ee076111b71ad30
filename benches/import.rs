//! Import rates as ratios to `sha2`: a generated ChatGPT export, histories, and the round trip of a tree.
//!
//! `ROMDB_BENCH_MB` is the size of the export (default 1000), and `ROMDB_BENCH_ROMS` the number of ROMs in the tree
//! (default 100,000). Everything is written to the temporary folder.

use std::error::Error;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use fastrand::Rng;
use romdb::{Archive, Catalog, History, HistoryOptions, ImportOptions, Key, RomId, Timestamp, Turn};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const WORDS: &str = "the plan runs until a person approves it and every step is written to the log so that anyone \
    can check what was done, when and by whom. Nothing here is secret; each record has one name and never changes.";
/// What prose has now and then, and JSON or the canonical hash must escape.
const MARKS: [&str; 8] = ["\n", "\n\n", "\n- ", "it's ", "\"quoted\" ", "`code` ", "café ", "会話 "];

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, without `--bench`.
    let is_full = std::env::args().any(|argument| argument == "--bench");
    let setting =
        |name, full, quick| std::env::var(name).map_or(Ok(if is_full { full } else { quick }), |it| it.parse());
    let (megabytes, roms): (u64, u64) =
        (setting("ROMDB_BENCH_MB", 1000, 1)?, setting("ROMDB_BENCH_ROMS", 100_000, 100)?);

    let block = vec![7; 1 << 20];
    let fastest = (0..50).map(|_| timed(|| black_box(Sha256::digest(black_box(&block)))).1).fold(f64::MAX, f64::min);
    let sha2 = block.len() as f64 / fastest;
    println!("sha2 in memory: {:.0} MB/s", sha2 / 1e6);
    // The peak of memory only ever rises, so the export goes first.
    chat_export(megabytes * 1_000_000, sha2)?;
    histories(roms / 10, sha2)?;
    round_trip(roms)
}

fn chat_export(size: u64, sha2: f64) -> Result<()> {
    let (folder, archive) = scratch()?;
    let path = folder.path().join("conversations.json");
    let (mut file, mut random) = (BufWriter::new(File::create(&path)?), Rng::with_seed(1));
    let (mut written, mut conversations) = (0, 0);
    while written < size {
        let text = conversation(&mut random).to_string();
        write!(file, "{}{text}", if written == 0 { "[" } else { "," })?;
        (written, conversations) = (written + text.len() as u64 + 1, conversations + 1);
    }
    file.write_all(b"]")?;
    file.into_inner()?.sync_all()?;

    let (summary, seconds) = timed(|| archive.import(&path, &ImportOptions::new(), |_| Ok(())));
    assert_eq!(summary?.created, conversations);
    report(&format!("import of a ChatGPT export, {conversations} conversations"), written, seconds, sha2);
    println!(
        "archive, with the originals: {:.2} × the export",
        archive.path().metadata()?.len() as f64 / written as f64
    );
    println!("peak memory: {}", peak_memory().unwrap_or_else(|| "not known on this system".into()));
    Ok(())
}

/// A conversation of 2 to 60 messages, in which one answer in ten was regenerated.
fn conversation(random: &mut Rng) -> Value {
    let uuid = |random: &mut Rng| format!("{:032x}", random.u128(..));
    let (mut mapping, mut parent) = (Map::new(), uuid(random));
    mapping.insert(parent.clone(), json!({"id": parent, "message": null, "parent": null, "children": []}));
    for turn in 0..2 * random.u32(1..=30) {
        let (role, longest) = if turn % 2 == 0 { ("user", 600) } else { ("assistant", 4000) };
        let above = parent.clone();
        for _ in 0..1 + u8::from(role == "assistant" && random.u8(..10) == 0) {
            parent = uuid(random);
            let length = random.usize(20..longest);
            let message = json!({
                "id": parent, "author": {"role": role, "name": null, "metadata": {}},
                "create_time": 1.74e9 + f64::from(turn) + random.f64(), "update_time": null,
                "content": {"content_type": "text", "parts": [prose(random, length)]},
                "status": "finished_successfully", "end_turn": true, "weight": 1.0, "recipient": "all",
                "metadata": {"model_slug": "example", "request_id": uuid(random), "citations": []},
            });
            mapping.insert(parent.clone(), json!({"id": parent, "message": message, "parent": above, "children": []}));
        }
    }
    json!({"id": uuid(random), "title": prose(random, 30), "create_time": 1.74e9, "current_node": parent, "mapping": mapping})
}

/// Histories of about 8 KiB: written from turns and saved in one batch, then loaded and checked one by one.
fn histories(count: u64, sha2: f64) -> Result<()> {
    let ((_folder, archive), mut random) = (scratch()?, Rng::with_seed(2));
    let inputs = (0..count).map(|number| Ok((format!("history://bench/{number}").parse()?, turns(&mut random, 8))));
    let inputs: Vec<(RomId, _)> = inputs.collect::<Result<_>>()?;
    let (saved, seconds) = timed(|| {
        let (mut batch, options) = (archive.batch(), HistoryOptions::new());
        inputs.iter().try_for_each(|(id, turns)| batch.add_history(History::from_turns(id, turns, &options)?))?;
        batch.commit()
    });
    let bytes = saved?.iter().map(|saved| saved.size()).sum();
    report("save of histories", bytes, seconds, sha2);
    let (loaded, seconds) = timed(|| inputs.iter().try_for_each(|(id, _)| archive.load_history(id).map(drop)));
    loaded?;
    report("load of histories", bytes, seconds, sha2);
    Ok(())
}

/// A third each of plans, histories and materials. Nine plans in ten call one whose file comes later.
fn round_trip(roms: u64) -> Result<()> {
    let ((folder, archive), mut random) = (scratch()?, Rng::with_seed(3));
    let (source, copy) = (folder.path().join("source"), folder.path().join("copy"));
    let name = |scheme, number: u64| format!("{scheme}://n{}/{number:07}", number / 3000).parse::<RomId>();
    let mut paths = Vec::new();
    for number in 0..roms {
        let id = name(["dsl", "history", "material"][(number % 3) as usize], number)?;
        let content = match number % 3 {
            0 => {
                let calls_next = number % 30 != 27 && number + 3 < roms;
                let callee = if calls_next { name("dsl", number + 3)?.to_string() } else { "Echo".into() };
                let steps = json!([{"type": "Step", "name": prose(&mut random, 300)}, {"type": "CallCapability", "name": callee}]);
                json!({"type": "Pipeline", "steps": steps}).to_string()
            }
            1 => History::from_turns(&id, &turns(&mut random, 4), &HistoryOptions::new())?.markdown().into(),
            _ => prose(&mut random, 2000),
        };
        let path = source.join(id.path());
        fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
        fs::write(path, content)?;
        paths.push(id.path());
    }

    let options = ImportOptions::new().catalog(Catalog::new().capability("Echo"));
    let (imported, import_seconds) = timed(|| archive.import(&source, &options, |_| Ok(())));
    let (exported, export_seconds) = timed(|| archive.export(&copy, "", |_| Ok(())));
    assert_eq!((imported?.created, exported?.written), (roms, roms));
    for path in paths {
        assert!(fs::read(source.join(&path))? == fs::read(copy.join(&path))?, "{path} changed");
    }
    println!("tree of {roms} ROMs: import {import_seconds:.1} s, export {export_seconds:.1} s, the same bytes");
    Ok(())
}

fn turns(random: &mut Rng, count: usize) -> Vec<Turn> {
    (0..count)
        .map(|turn| Turn::new(["user", "assistant"][turn % 2], prose(random, 900), Timestamp::UNIX_EPOCH))
        .collect()
}

fn prose(random: &mut Rng, length: usize) -> String {
    let mut text = String::new();
    while text.len() < length {
        let start = random.usize(..WORDS.len() / 2);
        text.extend([&WORDS[start..start + random.usize(10..WORDS.len() / 2)], MARKS[random.usize(..MARKS.len())]]);
    }
    text
}

fn scratch() -> Result<(tempfile::TempDir, Archive)> {
    let folder = tempfile::tempdir()?;
    let archive = Archive::create(folder.path().join("bench.romdb"), Key::generate()?)?;
    Ok((folder, archive))
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}

fn report(what: &str, bytes: u64, seconds: f64, sha2: f64) {
    let (megabytes, ratio) = (bytes as f64 / 1e6, bytes as f64 / seconds / sha2);
    println!("{what}: {megabytes:.0} MB in {seconds:.1} s, {:.0} MB/s, {ratio:.2} × sha2", megabytes / seconds);
}

fn peak_memory() -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(format!("{} MiB", line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? / 1024))
}
