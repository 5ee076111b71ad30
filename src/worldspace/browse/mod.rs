//! The listings for someone who looks through the archive: by age, by folder, by label and by text.
//!
//! The console's pages and the API's operations both show these, so each listing checks the subject's right itself.

#![allow(dead_code, unused_imports, reason = "only the console shows these listings")]

mod by_time;
mod erasures;
mod records;
mod runs;
mod search;
mod survey;
mod verification;

pub use erasures::ErasureInfo;
pub use records::Record;
pub use runs::{ListedRun, RunQuery, Waiting};
pub use search::Found;
pub(super) use search::SearchPosition;
pub(super) use survey::Surveyor;
pub use survey::{Survey, SurveyState};
pub(super) use verification::Verification;
pub use verification::VerificationState;

use super::view::View;
use crate::archive::Filter;
pub(crate) use crate::archive::Growth;
use crate::base::error::{Error, Result};
use crate::base::label::Label;
use crate::base::limits;
use crate::base::time::Timestamp;

/// The most labels in one request.
const MOST_LABELS: usize = 64;

/// A part of a listing. It can be short or empty although more follows.
pub struct Page<T> {
    pub items: Vec<T>,
    /// What to pass as `after` for the rest, unless the listing has ended.
    pub next: Option<String>,
}

impl<T> From<(Vec<T>, Option<String>)> for Page<T> {
    fn from((items, next): (Vec<T>, Option<String>)) -> Self {
        Self { items, next }
    }
}

/// What a listing keeps. Whatever is set must all hold.
#[derive(Default)]
pub struct Query {
    /// The start of an id.
    pub prefix: String,
    pub labels: Vec<Label>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Query {
    fn has_span(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// The filter for the labels and the times. It fails if the query is past a limit.
    fn filter(&self) -> Result<Filter> {
        limits::check("`prefix`", self.prefix.len(), limits::NOTE_BYTES)?;
        check_label_count(self.labels.len())?;
        let filter = self.labels.iter().cloned().fold(Filter::new(), Filter::label);
        let filter = self.since.into_iter().fold(filter, Filter::since);
        Ok(self.until.into_iter().fold(filter, Filter::until))
    }
}

pub(super) fn check_label_count(count: usize) -> Result<()> {
    if count > MOST_LABELS {
        return Err(Error::limit(format!("`labels` is past the limit of {MOST_LABELS}")));
    }
    Ok(())
}

impl View {
    /// Refuses to do `what` unless the subject may call the interface `name`.
    fn require_right_to(&self, name: &str, what: &str) -> Result<()> {
        match self.space.interfaces.lacking(&self.subject, name) {
            Some(lacking) => Err(self.forbidden(format_args!("{what} without {lacking}"))),
            None => Ok(()),
        }
    }
}
