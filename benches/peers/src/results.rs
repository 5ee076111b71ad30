//! The samples of a run, their medians, and the ratios that romdb's targets are stated in.

use std::time::Instant;

use anyhow::Result;
use serde::Serialize;

use crate::stores::{LMDB, ROMDB, SQLITE, SQLITE_MAPPED};

pub const SHA2: &str = "sha2";

/// What is measured, and in which unit.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Measure {
    pub name: &'static str,
    pub unit: &'static str,
}

macro_rules! measures {
    ($($constant:ident: $name:literal in $unit:literal,)*) => {
        $(pub const $constant: Measure = Measure { name: $name, unit: $unit };)*
        const MEASURES: &[Measure] = &[$($constant),*];
    };
}

measures! {
    VERIFY_1: "Verify, 1 thread" in "MB/s",
    VERIFY_2: "Verify, 2 threads" in "MB/s",
    VERIFY_MEMORY: "Verify, peak memory" in "MiB",
    FIRST_LOAD: "Load by id, first time" in "k/s",
    LOAD: "Load by id, again" in "k/s",
    FIRST_LOAD_BATCHED: "Load in batches, first time" in "k/s",
    LOAD_BATCHED: "Load in batches, again" in "k/s",
    INGEST: "Batched ingest" in "MB/s",
    SAVE: "Single saves" in "/s",
    SAVE_EXCLUSIVE: "Single saves, exclusive mode" in "/s",
    SAVE_THREADS: "Single saves, 16 threads" in "/s",
    DISK: "Disk ÷ payload" in "×",
    STEPS: "Executor" in "MB/s",
    STEPS_MEMORY: "Executor, peak memory" in "MiB",
    CALLS: "Durable calls" in "/s",
    CALLS_BASE: "Saves beside the calls" in "/s",
    HISTORY_SAVE: "History save" in "MB/s",
    HISTORY_LOAD: "History load" in "MB/s",
    SMALL_INGEST: "Small objects: ingest" in "k/s",
    SMALL_VERIFY: "Small objects: verify, 1 thread" in "k/s",
    SMALL_LOAD: "Small objects: load by id" in "k/s",
    SMALL_DISK: "Small objects: disk ÷ payload" in "×",
    SMALL_OPEN: "Small objects: open and get" in "µs",
    TENTH_INGEST: "A tenth of them: ingest" in "k/s",
    TENTH_VERIFY: "A tenth of them: verify, 1 thread" in "k/s",
    TENTH_OPEN: "A tenth of them: open and get" in "µs",
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

/// romdb's measure, what it is divided by, and what the quotient should be.
type Target = (Measure, Option<(Measure, &'static str)>, Goal);

const TARGETS: &[Target] = &[
    (VERIFY_1, Some((VERIFY_1, LMDB)), Goal::AtLeast(1.0)),
    (VERIFY_1, Some((VERIFY_1, SQLITE)), Goal::AtLeast(1.5)),
    (VERIFY_1, Some((VERIFY_1, SQLITE_MAPPED)), Goal::AtLeast(1.5)),
    (VERIFY_1, Some((VERIFY_1, SHA2)), Goal::AtLeast(0.85)),
    (VERIFY_2, Some((VERIFY_2, LMDB)), Goal::AtLeast(1.0)),
    (VERIFY_2, Some((VERIFY_2, SQLITE)), Goal::AtLeast(1.5)),
    (VERIFY_2, Some((VERIFY_2, SQLITE_MAPPED)), Goal::AtLeast(1.5)),
    (VERIFY_MEMORY, None, Goal::AtMost(64.0)),
    (FIRST_LOAD, Some((FIRST_LOAD, SQLITE)), Goal::AtLeast(1.1)),
    (FIRST_LOAD, Some((FIRST_LOAD, SQLITE_MAPPED)), Goal::AtLeast(1.1)),
    (LOAD, Some((LOAD, SQLITE)), Goal::AtLeast(1.1)),
    (LOAD, Some((LOAD, SQLITE_MAPPED)), Goal::AtLeast(1.1)),
    (FIRST_LOAD_BATCHED, Some((FIRST_LOAD_BATCHED, LMDB)), Goal::AtLeast(0.8)),
    (LOAD_BATCHED, Some((LOAD_BATCHED, LMDB)), Goal::AtLeast(0.8)),
    (INGEST, Some((INGEST, SQLITE)), Goal::AtLeast(1.5)),
    (INGEST, Some((INGEST, SQLITE_MAPPED)), Goal::AtLeast(1.5)),
    (INGEST, Some((INGEST, LMDB)), Goal::AtLeast(0.8)),
    (SAVE_EXCLUSIVE, Some((SAVE, LMDB)), Goal::AtLeast(0.9)),
    (SAVE_THREADS, Some((SAVE_THREADS, SQLITE)), Goal::AtLeast(1.0)),
    (SAVE_THREADS, Some((SAVE_THREADS, SQLITE_MAPPED)), Goal::AtLeast(1.0)),
    (DISK, None, Goal::AtMost(1.1)),
    (STEPS, Some((STEPS, SHA2)), Goal::AtLeast(0.35)),
    (STEPS_MEMORY, None, Goal::AtMost(256.0)),
    (CALLS, Some((CALLS_BASE, ROMDB)), Goal::AtLeast(0.85)),
    (HISTORY_SAVE, Some((HISTORY_SAVE, SHA2)), Goal::AtLeast(0.25)),
    (HISTORY_LOAD, Some((HISTORY_SAVE, SHA2)), Goal::AtLeast(0.25)),
    (SMALL_VERIFY, Some((TENTH_VERIFY, ROMDB)), Goal::AtLeast(0.7)),
    (SMALL_INGEST, Some((TENTH_INGEST, ROMDB)), Goal::AtLeast(0.7)),
    (SMALL_OPEN, Some((TENTH_OPEN, ROMDB)), Goal::AtMost(2.0)),
];

#[derive(Serialize)]
struct Series {
    measure: Measure,
    subject: &'static str,
    median: f64,
    samples: Vec<f64>,
}

#[derive(Serialize)]
struct Verdict {
    measure: &'static str,
    against: String,
    value: f64,
    goal: Goal,
    met: bool,
}

#[derive(Default)]
pub struct Results(Vec<Series>);

impl Results {
    pub fn add(&mut self, measure: Measure, subject: &'static str, sample: f64) {
        let known = self.0.iter().position(|series| (series.measure, series.subject) == (measure, subject));
        let at = known.unwrap_or_else(|| {
            self.0.push(Series { measure, subject, median: sample, samples: Vec::new() });
            self.0.len() - 1
        });
        let Series { samples, median, .. } = &mut self.0[at];
        samples.push(sample);
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        *median = f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2]);
    }

    /// Times `work`, which answers how many bytes or items it handled, and adds the rate in the measure's unit.
    pub fn time(&mut self, measure: Measure, subject: &'static str, work: impl FnOnce() -> Result<u64>) -> Result<()> {
        let started = Instant::now();
        let per_second = work()? as f64 / started.elapsed().as_secs_f64();
        let sample = match measure.unit {
            "MB/s" => per_second / 1e6,
            "k/s" => per_second / 1e3,
            "µs" => 1e6 / per_second,
            _ => per_second,
        };
        self.add(measure, subject, sample);
        Ok(())
    }

    pub fn median(&self, measure: Measure, subject: &str) -> Option<f64> {
        self.0.iter().find(|series| series.measure == measure && series.subject == subject).map(|series| series.median)
    }

    fn verdicts(&self) -> Vec<Verdict> {
        let judge = |&(measure, base, goal): &Target| {
            let value =
                self.median(measure, ROMDB)? / base.map_or(Some(1.0), |(base, subject)| self.median(base, subject))?;
            let against = match base {
                Some((base, ROMDB)) => format!("÷ {}", base.name.to_lowercase()),
                Some((_, subject)) => format!("÷ {subject}"),
                None => measure.unit.to_owned(),
            };
            let met = match goal {
                Goal::AtLeast(least) => value >= least,
                Goal::AtMost(most) => value <= most,
            };
            Some(Verdict { measure: measure.name, against, value, goal, met })
        };
        TARGETS.iter().filter_map(judge).collect()
    }

    /// The medians and the targets as Markdown tables.
    pub fn tables(&self) -> String {
        let subjects = [&crate::stores::NAMES[..], &[SHA2]].concat();
        let mut lines = vec![
            format!("| Median | Unit | {} |", subjects.join(" | ")),
            format!("|---|---|{}", "--:|".repeat(subjects.len())),
        ];
        for &measure in MEASURES.iter().filter(|measure| self.0.iter().any(|series| series.measure == **measure)) {
            let cells: Vec<_> =
                subjects.iter().map(|subject| self.median(measure, subject).map(figure).unwrap_or_default()).collect();
            lines.push(format!("| {} | {} | {} |", measure.name, measure.unit, cells.join(" | ")));
        }
        lines.extend(["", "| romdb | As | Measured | Target | Met |", "|---|---|--:|--:|---|"].map(String::from));
        for Verdict { measure, against, value, goal, met } in self.verdicts() {
            let goal = match goal {
                Goal::AtLeast(least) => format!("≥ {least}"),
                Goal::AtMost(most) => format!("≤ {most}"),
            };
            lines.push(format!(
                "| {measure} | {against} | {} | {goal} | {} |",
                figure(value),
                if met { "yes" } else { "**no**" }
            ));
        }
        lines.join("\n")
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::json!({ "series": self.0, "targets": self.verdicts() })
    }
}

/// A number with about three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}
