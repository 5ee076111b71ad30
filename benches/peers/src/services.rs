//! The measures that only romdb has: its executor, durable calls and histories.

use anyhow::{Result, ensure};
use romdb::{Archive, Call, History, HistoryOptions, Host, LogEntry, Run};

use crate::Bench;
use crate::compare::{hash_each, save_singly};
use crate::corpus;
use crate::measures::*;
use crate::memory::Job;
use crate::stores::{ROMDB, Romdb, open_archive};

fn run(archive: &Archive, name: &str, iterations: u64, node: &str, max_steps: u64) -> Result<Run> {
    let host = Host::new(archive).capability("Echo", |call: &Call| Ok(call.input().clone()));
    let id = format!("dsl://bench/{name}-{iterations}").parse()?;
    host.save_plan(&id, corpus::looping_plan(iterations, node))?;
    let run = host.run(&id).max_steps(max_steps).start()?;
    ensure!(run.output().is_some(), "the run did not succeed: {:?}", run.message());
    Ok(run)
}

/// Runs a loop of `Step`s that logs `entries` entries: a step and a transition for each iteration.
pub fn run_steps(archive: &Archive, entries: u64) -> Result<Run> {
    run(archive, "steps", entries / 2, corpus::STEP, entries)
}

/// The bytes hashed for an entry: its facts after a label for its step id, and again after that id for the log hash.
fn hashed_bytes(entry: &LogEntry) -> u64 {
    let outcome = if entry.success { "success" } else { "failure" };
    let (code, pairs) = (entry.error_code.as_deref().unwrap_or_default(), entry.metadata.len().to_string());
    let items =
        [&entry.parent_step_id, outcome, code, entry.label, entry.kind, entry.origin_step, entry.semantic_slot, &pairs];
    let facts = items.iter().map(|item| item.len() + 1).sum::<usize>()
        + entry.metadata.iter().map(|(key, value)| key.len() + value.len() + 2).sum::<usize>();
    ("aikernel.result-step.v1\n".len() + entry.step_id.len() + 1 + 2 * facts) as u64
}

impl Bench {
    /// One round of each.
    pub fn services(&mut self) -> Result<()> {
        let folder = self.folder()?;
        let store = Romdb(open_archive(folder.path(), false)?);
        self.executor(&store.0)?;
        let entries = self.sizes.entries;
        self.results.add(
            STEPS_MEMORY,
            ROMDB,
            Job::Steps { folder: folder.path().to_owned(), entries }.cost()?.peak_mib,
        );
        for _ in 0..3 {
            self.calls(&store)?;
            self.histories(&store.0)?;
        }
        Ok(())
    }

    fn executor(&mut self, archive: &Archive) -> Result<()> {
        let entries = self.sizes.entries;
        let bytes: u64 =
            archive.run_log(run_steps(archive, entries)?.id())?.entries().map(|entry| hashed_bytes(&entry)).sum();
        self.results.time(STEPS, ROMDB, || run_steps(archive, entries).map(|_| bytes))?;
        let block = vec![b'x'; 1 << 20];
        self.results.time(STEPS, SHA2, || hash_each(std::iter::repeat_n(&block[..], (bytes >> 20) as usize)))
    }

    fn calls(&mut self, store: &Romdb) -> Result<()> {
        let (objects, calls) = (corpus::small(self.random.u64(..), self.sizes.calls), self.sizes.calls as u64);
        self.results.time(CALLS_BASE, ROMDB, || save_singly(store, &objects))?;
        self.results.time(CALLS, ROMDB, || run(&store.0, "calls", calls, corpus::CALL, 2 * calls).map(|_| calls))
    }

    fn histories(&mut self, archive: &Archive) -> Result<()> {
        let conversations = corpus::conversations(self.random.u64(..), self.sizes.conversations);
        self.results.time(HISTORY_SAVE, ROMDB, || {
            let mut batch = archive.batch();
            for (id, turns) in &conversations {
                batch.add_history(History::from_turns(id, turns, &HistoryOptions::new())?)?;
            }
            Ok(batch.commit()?.iter().map(romdb::Saved::size).sum())
        })?;
        let load = |(id, _): &(_, _)| Ok(archive.load_history(id)?.markdown().len() as u64);
        self.results.time(HISTORY_LOAD, ROMDB, || conversations.iter().map(load).sum())?;
        let texts = conversations.iter().map(|(id, _)| archive.read(id)).collect::<Result<Vec<_>, _>>()?;
        self.results.time(HISTORY_SAVE, SHA2, || hash_each(texts.iter().map(Vec::as_slice)))
    }
}
