//! The listings for someone who looks through the archive: by age, by folder, by label and by text.
//!
//! The console's pages and the API's operations both show these, so each listing checks the subject's right itself.

mod by_time;
mod erasures;
mod records;
mod runs;
mod search;
mod survey;
mod verification;

pub use records::Record;
pub use runs::{ListedRun, RunQuery, Waiting};
pub use search::Found;
pub(super) use search::SearchPosition;
pub use survey::SurveyState;
pub(super) use survey::Surveyor;
pub(super) use verification::Verification;
pub use verification::VerificationState;

use super::view::View;
use crate::archive::Filter;
#[cfg(feature = "server")]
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
    /// The query that an operation's arguments give. A date alone stands for that whole day.
    pub(super) fn parse(
        prefix: Option<String>,
        labels: Option<Vec<String>>,
        since: Option<String>,
        until: Option<String>,
    ) -> Result<Self> {
        let since = since.map(|time| Timestamp::start_of(&time).map_err(|error| error.with_context("since")));
        let until = until.map(|time| Timestamp::end_of(&time).map_err(|error| error.with_context("until")));
        let (since, until) = (since.transpose()?, until.transpose()?);
        Ok(Self { prefix: prefix.unwrap_or_default(), labels: parse_labels(labels)?, since, until })
    }

    fn has_span(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// The filter for the labels and the times. It fails if the query is past a limit.
    pub(super) fn filter(&self) -> Result<Filter> {
        limits::check("`prefix`", self.prefix.len(), limits::NOTE_BYTES)?;
        check_label_count(self.labels.len())?;
        let filter = self.labels.iter().cloned().fold(Filter::new(), Filter::label);
        let filter = self.since.into_iter().fold(filter, Filter::since);
        Ok(self.until.into_iter().fold(filter, Filter::until))
    }
}

pub(super) fn parse_labels(labels: Option<Vec<String>>) -> Result<Vec<Label>> {
    let labels = labels.unwrap_or_default();
    check_label_count(labels.len())?;
    labels.iter().map(|label| label.parse()).collect()
}

fn check_label_count(count: usize) -> Result<()> {
    if count > MOST_LABELS {
        return Err(Error::limit(format!("`labels` is past the limit of {MOST_LABELS}")));
    }
    Ok(())
}

impl View {
    /// Refuses to do `what` unless the subject may call the interface `name`.
    pub(super) fn require_right_to(&self, name: &str, what: &str) -> Result<()> {
        match self.space.interfaces.lacking(&self.subject, name) {
            Some(lacking) => Err(self.forbidden(format_args!("{what} without {lacking}"))),
            None => Ok(()),
        }
    }
}
