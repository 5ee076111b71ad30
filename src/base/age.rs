//! How old something is, for retention.

use std::fmt;
use std::str::FromStr;

use crate::base::error::{Error, Result};
use crate::base::text::as_string;
use crate::base::time::{TICKS_PER_SECOND, Timestamp};

const DAY: u64 = 86_400;
/// The units in which an age is shown, largest first, with their seconds.
const UNITS: [(&str, u64); 4] = [("d", DAY), ("h", 3600), ("min", 60), ("s", 1)];
/// No two timestamps are further apart.
const MOST_SECONDS: u64 = 10_000 * 366 * DAY;

/// A length of time in whole seconds, written as `45s`, `30min`, `12h`, `90d`, `2w` or `7y`.
///
/// A year counts as 366 days, so that nothing is ever erased early. Months are refused because they differ in length,
/// and so is `6m`, which may mean months or minutes.
///
/// ```
/// let age: romdb::Age = "2 weeks".parse()?;
/// assert_eq!((age.to_string(), age.seconds()), ("14d".to_owned(), 1_209_600));
/// assert!("6m".parse::<romdb::Age>().is_err());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Age(u64);

impl Age {
    /// An age of this many seconds, or of 10,000 years if that is less.
    pub fn from_seconds(seconds: u64) -> Self {
        Self(seconds.min(MOST_SECONDS))
    }

    /// The age in seconds.
    pub fn seconds(self) -> u64 {
        self.0
    }

    /// The instant that is this long before `time`.
    pub(crate) fn before(self, time: Timestamp) -> Timestamp {
        time.saturating_add_ticks(-i128::from(self.0) * i128::from(TICKS_PER_SECOND))
    }
}

impl FromStr for Age {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::invalid(format!("`{text:.80}` {why}")).with_help("write an age as 30min, 12h, 90d, 2w or 7y")
        };
        let lower = text.trim().to_lowercase();
        let (number, unit) = lower.split_at(lower.find(|it: char| !it.is_ascii_digit()).unwrap_or(lower.len()));
        let number: u64 = number.parse().map_err(|_| invalid("is not an age"))?;
        let seconds = match unit.trim_start() {
            "s" | "sec" | "second" | "seconds" => 1,
            "min" | "minute" | "minutes" => 60,
            "h" | "hour" | "hours" => 3600,
            "d" | "day" | "days" => DAY,
            "w" | "week" | "weeks" => 7 * DAY,
            "y" | "year" | "years" => 366 * DAY,
            "" => return Err(invalid("has no unit")),
            "m" => return Err(invalid("may mean minutes or months")),
            "mo" | "month" | "months" => return Err(invalid("is in months, which differ in length")),
            _ => return Err(invalid("is not a whole number of one unit")),
        };
        Ok(Self::from_seconds(number.saturating_mul(seconds)))
    }
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fits = |(_, seconds): &(&str, u64)| self.0 >= *seconds && self.0.is_multiple_of(*seconds);
        let (unit, seconds) = UNITS.into_iter().find(fits).unwrap_or(("s", 1));
        f.pad(&format!("{}{unit}", self.0 / seconds))
    }
}

as_string!(Age);
