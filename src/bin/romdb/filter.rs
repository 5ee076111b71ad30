//! The options with which a listing is narrowed to a span of time, a signer or some labels.

use romdb::{Error, ErrorKind, Filter, Result, Timestamp};

use crate::retention::parse_labels;

#[derive(clap::Args)]
pub struct Filters {
    /// Only what was saved, started or appended to at this time or later: RFC 3339, or a date from the start of that day in UTC
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only what was saved, started or appended to at this time or earlier; a date includes all of that day
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only what the key of this name signed, or what any key signed for this subject
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Only what has this label (repeats, and all must be there)
    #[arg(long = "label", value_name = "KEY=VALUE")]
    labels: Vec<String>,
}

impl Filters {
    pub fn are_given(&self) -> bool {
        self.since.is_some() || self.until.is_some() || self.by.is_some() || !self.labels.is_empty()
    }

    pub fn parse(&self) -> Result<Filter> {
        let since = self.since.as_deref().map(Timestamp::start_of).transpose();
        let since = since.map_err(|error| error.with_context("--since"))?;
        let until = self.until.as_deref().map(Timestamp::end_of).transpose();
        let until = until.map_err(|error| error.with_context("--until"))?;
        if let Some((since, until)) = since.zip(until).filter(|(since, until)| since > until) {
            return Err(Error::new(ErrorKind::Invalid, format!("--since, {since}, is later than --until, {until}")));
        }
        let filter = since.into_iter().fold(Filter::new(), Filter::since);
        let filter = until.into_iter().fold(filter, Filter::until);
        let filter = parse_labels(&self.labels)?.into_iter().fold(filter, Filter::label);
        Ok(self.by.iter().fold(filter, Filter::by))
    }
}
