//! The samples of a run, their medians, and the ratios that romdb's targets are stated in.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use crate::measures::{MEASURES, Measure, SHA2};
use crate::stores::ROMDB;
use crate::targets::{Goal, TARGETS, Target};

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
        let amount = work()?;
        self.add_rate(measure, subject, amount, started.elapsed());
        Ok(())
    }

    /// Adds the time that `work` takes, and gives its answer.
    pub fn time_once<T>(&mut self, measure: Measure, subject: &'static str, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let answer = work();
        self.add_duration(measure, subject, started.elapsed());
        answer
    }

    pub fn add_duration(&mut self, measure: Measure, subject: &'static str, duration: Duration) {
        self.add_rate(measure, subject, 1, duration);
    }

    /// Adds that `amount` bytes or items took `elapsed`. A measure whose unit is a time gets the time for each item.
    pub fn add_rate(&mut self, measure: Measure, subject: &'static str, amount: u64, elapsed: Duration) {
        let per_second = amount as f64 / elapsed.as_secs_f64();
        let sample = match measure.unit {
            "MB/s" => per_second / 1e6,
            "k/s" => per_second / 1e3,
            "/s" => per_second,
            "s" => 1.0 / per_second,
            "ms" => 1e3 / per_second,
            "µs" => 1e6 / per_second,
            unit => panic!("{unit} is neither a rate nor a time"),
        };
        self.add(measure, subject, sample);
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
        let mut subjects = [&crate::stores::NAMES[..], &[SHA2]].concat();
        subjects.retain(|subject| self.0.iter().any(|series| series.subject == *subject));
        let mut lines = vec![
            format!("| Median | Unit | {} |", subjects.join(" | ")),
            format!("|---|---|{}", "--:|".repeat(subjects.len())),
        ];
        for &measure in MEASURES.iter().filter(|measure| self.0.iter().any(|series| series.measure == **measure)) {
            let cells: Vec<_> =
                subjects.iter().map(|subject| self.median(measure, subject).map(figure).unwrap_or_default()).collect();
            lines.push(format!("| {} | {} | {} |", measure.name, measure.unit, cells.join(" | ")));
        }
        let verdicts = self.verdicts();
        if !verdicts.is_empty() {
            lines.extend(["", "| romdb | As | Measured | Target | Met |", "|---|---|--:|--:|---|"].map(String::from));
        }
        for Verdict { measure, against, value, goal, met } in verdicts {
            let goal = match goal {
                Goal::AtLeast(least) => format!("≥ {least}"),
                Goal::AtMost(most) => format!("≤ {most}"),
            };
            // A miss gets more digits, so that a near one does not look like its target.
            let (value, met) = if met { (figure(value), "yes") } else { (format!("{value:.3}"), "**no**") };
            lines.push(format!("| {measure} | {against} | {value} | {goal} | {met} |"));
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
