//! Streams: appends beside the peers, and the costs that only romdb has.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use romdb::{Archive, EraseOptions, Label, RomId};

use crate::corpus::Writer;
use crate::measures::*;
use crate::stores::{self, ROMDB, archive_path, in_parallel, open_archive, open_reader, stream_id};
use crate::{Bench, Group};

const EVENT_BYTES: usize = 1000;
const THREADS: usize = 16;
/// How often each short measure is repeated in a round.
const TURNS: u32 = 5;
const VERSIONS: usize = 300;
const CAPTURES: usize = 200;
/// What one label has: a stream of this many events, and a tenth as many ROMs.
const EVENTS_OF_A_LABEL: usize = 100;

/// Messages as JSON, each of exactly `size` bytes.
fn messages(seed: u64, size: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut writer = Writer::new(seed);
    (0..).map(move |number: usize| {
        let start = format!(r#"{{"number":{number},"role":"{}","content":""#, ["user", "assistant"][number % 2]);
        format!(r#"{start}{}"}}"#, writer.text(size - start.len() - 2).replace('\n', " ")).into_bytes()
    })
}

fn file_bytes(folder: &Path) -> Result<f64> {
    Ok(archive_path(folder).metadata()?.len() as f64)
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let started = Instant::now();
    work().map(|answer| (started.elapsed(), answer))
}

/// How many bytes this thread has passed to the system's write calls.
fn written_so_far() -> Result<u64> {
    let counters = std::fs::read_to_string("/proc/thread-self/io")?;
    Ok(counters.lines().find_map(|line| line.strip_prefix("wchar: ")).context("no count of writes")?.parse()?)
}

fn customer(number: usize) -> Result<Label> {
    Ok(Label::new("customer", &number.to_string())?)
}

impl Bench {
    /// One round of each.
    pub fn streams(&mut self) -> Result<()> {
        if self.wants(Group::Saves) {
            self.appends()?;
        }
        if self.wants(Group::Reads) {
            self.tails()?;
            self.growing_state()?;
            self.transcript()?;
            self.labels()?;
        }
        Ok(())
    }

    /// In each turn, every store appends the same events: first to one stream, and then to one for each thread.
    fn appends(&mut self) -> Result<()> {
        let folders = self.stores.iter().map(|_| self.folder()).collect::<Result<Vec<_>>>()?;
        let open =
            |(name, folder): (&&'static str, &tempfile::TempDir)| Ok((*name, stores::open(name, folder.path())?));
        let mut opened = self.stores.iter().zip(&folders).map(open).collect::<Result<Vec<_>>>()?;
        let (count, mut source) = (self.sizes.saves, messages(self.random.u64(..), EVENT_BYTES));
        for turn in 0..TURNS {
            let events = Vec::from_iter(source.by_ref().take(3 * count));
            let (single, threaded) = events.split_at(count);
            for (name, store) in &opened {
                let append_each = |stream: u32, events: &[Vec<u8>]| {
                    let numbered = (turn * count as u32..).zip(events);
                    numbered.map(|(seq, event)| store.append(stream, seq, event).map(|()| 1)).sum()
                };
                self.results.time(APPEND, name, || append_each(0, single))?;
                let shares = Vec::from_iter(threaded.chunks(threaded.len() / THREADS));
                self.results.time(APPEND_THREADS, name, || {
                    in_parallel(THREADS, |thread| append_each(1 + thread as u32, shares[thread]))
                })?;
            }
            opened.rotate_left(1);
        }
        Ok(())
    }

    /// Each stream is in an archive of its own, which is opened anew for every read, so that nothing is cached.
    fn tails(&mut self) -> Result<()> {
        let (stream, mut source) = (stream_id("tail")?, messages(self.random.u64(..), EVENT_BYTES));
        let mut filled = Vec::new();
        for (measure, count) in [(TAIL_LONG, self.sizes.events), (TAIL_SHORT, 1000)] {
            let folder = self.folder()?;
            let archive = open_archive(folder.path(), false)?;
            for _ in 0..count / 1000 {
                archive.append_all(&stream, source.by_ref().take(1000))?;
            }
            drop(archive);
            // A compaction leaves both archives with nothing unfolded, whatever their size.
            open_archive(folder.path(), false)?.compact()?;
            filled.push((measure, count as u64, folder));
        }
        for _ in 0..20 * TURNS {
            for (measure, count, folder) in &filled {
                let reader = open_reader(folder.path())?;
                let read = || reader.events(&stream).keep_last(10).collect::<Result<Vec<_>, _>>();
                let events = self.results.time_once(*measure, ROMDB, read)?;
                ensure!(events.iter().map(|event| event.seq()).eq(count - 10..*count), "these are not the last events");
            }
        }
        Ok(())
    }

    /// Each version is a JSON list with one more message than the last.
    fn growing_state(&mut self) -> Result<()> {
        let (stream, folders) = (stream_id("state")?, [self.folder()?, self.folder()?]);
        let said = Vec::from_iter(messages(self.random.u64(..), EVENT_BYTES - 1).take(VERSIONS));
        let version = |seq: usize| {
            [format!(r#"{{"step":{seq},"messages":["#).as_bytes(), &said[..=seq].join(&b','), b"]}"].concat()
        };
        let rom = |seq: usize| format!("material://bench/{seq}").parse::<RomId>();
        let (events, roms) = (open_archive(folders[0].path(), false)?, open_archive(folders[1].path(), false)?);
        for seq in 0..VERSIONS {
            let bytes = version(seq);
            roms.save_material(&rom(seq)?, &bytes[..])?;
            self.results.time_once(STATE_APPEND, ROMDB, || events.append(&stream, bytes))?;
        }
        drop((events, roms));
        self.results.add(STATE_DISK, ROMDB, file_bytes(folders[0].path())? / 1e6);

        let (events, roms, mut worst) = (open_reader(folders[0].path())?, open_reader(folders[1].path())?, 0.0_f64);
        for seq in 0..VERSIONS {
            let (id, expected, mut times) = (rom(seq)?, version(seq), [Vec::new(), Vec::new()]);
            for _ in 0..TURNS {
                let (event_time, event) = timed(|| Ok(events.event(&stream, seq as u64)?))?;
                ensure!(event.bytes() == Some(&expected), "version {seq} has changed");
                times[0].push(event_time);
                times[1].push(timed(|| Ok(roms.load(&id)?))?.0);
            }
            let [event, rom] = times.map(|mut times| *times.select_nth_unstable(TURNS as usize / 2).1);
            worst = worst.max(event.div_duration_f64(rom));
        }
        self.results.add(STATE_LOAD, ROMDB, worst);
        Ok(())
    }

    /// A session of Claude Code that gains two lines between captures. Each capture opens the archive, as a hook does.
    fn transcript(&mut self) -> Result<()> {
        let folder = self.folder()?;
        let (path, mut texts) = (folder.path().join("session.jsonl"), messages(self.random.u64(..), 4000));
        let (mut file, session, mut parent) = (std::fs::File::create(&path)?, self.uuid(), None);
        for line in 0..2 * CAPTURES {
            let (role, uuid, text) = (["user", "assistant"][line % 2], self.uuid(), texts.next().context("no text")?);
            let content = str::from_utf8(&text[50..50 + self.random.usize(20..2000)])?;
            let json = serde_json::json!({
                "parentUuid": parent.replace(uuid.clone()), "isSidechain": false, "cwd": "/srv/shop", "sessionId": session,
                "type": role, "message": {"role": role, "content": content}, "uuid": uuid,
                "timestamp": format!("2026-06-04T09:{:02}:{:02}.000Z", line / 60, line % 60),
            });
            writeln!(file, "{json}")?;
            if line % 2 == 1 {
                open_archive(folder.path(), false)?.capture_transcript(&path)?;
            }
        }
        ensure!(
            open_reader(folder.path())?.stats()?.events.count == 2 * CAPTURES as u64,
            "a line is missing or repeated"
        );
        self.results.add(HOOK_DISK, ROMDB, file_bytes(folder.path())? / file.metadata()?.len() as f64);
        Ok(())
    }

    fn uuid(&mut self) -> String {
        let hex = format!("{:032x}", self.random.u128(..));
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }

    /// Erases labels of one size among many and among ten, and labels of ten times that size among many.
    fn labels(&mut self) -> Result<()> {
        let (many, turns) = (self.sizes.labels, TURNS as usize);
        let folders = [self.folder()?, self.folder()?];
        let among_many = self.labelled(folders[0].path(), many, |number| if number < turns { 10 } else { 1 })?;
        let among_few = self.labelled(folders[1].path(), 10, |_| 1)?;
        let erase = |archive: &Archive, number: usize| {
            let report = archive.erase([customer(number)?], &EraseOptions::new("asked to"))?;
            Ok(report.events.iter().map(|events| events.end - events.start).sum::<u64>() + report.roms.len() as u64)
        };
        for turn in 0..turns {
            let before = written_so_far()?;
            let (time, erased) = timed(|| erase(&among_many, many / 2 + turn))?;
            ensure!(erased as usize == EVENTS_OF_A_LABEL * 11 / 10, "the erasure took {erased} things");
            self.results.add(
                LABEL_WRITES,
                ROMDB,
                (written_so_far()? - before) as f64 / (erased as usize * EVENT_BYTES) as f64,
            );
            self.results.add_duration(LABEL_ERASE, ROMDB, time);
            self.results.time_once(LABEL_ERASE_FEW, ROMDB, || erase(&among_few, turn))?;
            self.results.time_once(LABEL_ERASE_LARGE, ROMDB, || erase(&among_many, turn))?;
        }
        Ok(())
    }

    /// An archive with `labels` customers, who take turns at writing. `weight` says how many times the usual each has.
    fn labelled(&mut self, folder: &Path, labels: usize, weight: impl Fn(usize) -> usize) -> Result<Archive> {
        let (archive, mut source) = (open_archive(folder, false)?, messages(self.random.u64(..), EVENT_BYTES));
        for turn in 0..EVENTS_OF_A_LABEL / 10 {
            for number in 0..labels {
                let mut batch = archive.labelling([customer(number)?]).batch();
                batch.append_all(&stream_id(number)?, source.by_ref().take(10 * weight(number)))?;
                for (copy, bytes) in source.by_ref().take(weight(number)).enumerate() {
                    batch.add_material(&format!("material://bench/{number}/{turn}-{copy}").parse()?, bytes)?;
                }
                batch.commit()?;
            }
        }
        drop(archive);
        open_archive(folder, false)
    }
}
