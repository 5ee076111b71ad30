//! Prints the demo's parts and numbered steps. With `--json` it prints nothing.

use romdb::Result;

use crate::output::{Output, Text, style};

pub struct Narrator<'a> {
    out: &'a Output,
    steps_told: u32,
}

impl<'a> Narrator<'a> {
    pub fn new(out: &'a Output) -> Self {
        Self { out, steps_told: 0 }
    }

    /// Begins a part of the tour.
    pub fn part(&self, title: &str, introduction: &str) -> Result<()> {
        if self.out.is_json() {
            return Ok(());
        }
        self.out.lines([style::accent(title), introduction.into(), "".into()])
    }

    /// Tells what was done and why, and then what came of it.
    pub fn step<'n>(
        &mut self,
        done: &str,
        why: &str,
        results: impl IntoIterator<Item = (&'n str, Text)>,
    ) -> Result<()> {
        if self.out.is_json() {
            return Ok(());
        }
        self.steps_told += 1;
        self.out.lines([style::bold(format!("{}. {done}", self.steps_told)) + format!(" {why}")])?;
        self.out.fields(results)?;
        self.out.line("")
    }
}
