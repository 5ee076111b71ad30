//! Instants, with the resolution and range of AIKernel's .NET times: *ticks* of 100 ns, in the years 1 to 9999.

use std::fmt;
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, datetime};
use jiff::fmt::temporal::{DateTimeParser, Pieces};

use crate::base::error::{Error, Result};

/// Ticks of 100 ns in a second.
pub(crate) const TICKS_PER_SECOND: i64 = 10_000_000;

// AIKernel allows the last day of 9999, which `jiff::Timestamp` cannot hold. jiff's civil times can hold it.
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
const FIRST_TICK: i64 = -62_135_596_800 * TICKS_PER_SECOND;
const LAST_TICK: i64 = 253_402_300_800 * TICKS_PER_SECOND - 1;

/// An instant in the years 1 to 9999, in steps of 100 ns.
///
/// It displays as RFC 3339 in UTC. It parses from seconds since the Unix epoch, and from RFC 3339 with `T` or a space
/// before the time. A time with no offset is taken as UTC.
///
/// ```
/// let time: romdb::Timestamp = "2026-06-04 18:30:00.50+09:00".parse()?;
/// assert_eq!(time.to_string(), "2026-06-04T09:30:00.5Z");
/// assert_eq!("1780565400.5".parse::<romdb::Timestamp>()?, time);
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// 1970-01-01T00:00:00Z.
    pub const UNIX_EPOCH: Self = Self(0);

    /// The system clock's time.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// The instant `ticks` × 100 ns after the Unix epoch.
    ///
    /// # Errors
    /// *Invalid* outside the years 1 to 9999.
    pub fn from_unix_ticks(ticks: i64) -> Result<Self> {
        Self::checked(ticks.into())
    }

    /// Steps of 100 ns since the Unix epoch.
    pub fn unix_ticks(self) -> i64 {
        self.0
    }

    /// The first instant of `text`, which is a time in RFC 3339 or a date. A date, or a time with no offset, is in UTC.
    ///
    /// This is for the start of a span that a person typed. Unlike parsing, it refuses a bare number, since `2026` and
    /// `20260101` are not meant as seconds since 1970.
    ///
    /// ```
    /// use romdb::Timestamp;
    ///
    /// assert_eq!(Timestamp::start_of("2026-03-31")?.to_string(), "2026-03-31T00:00:00Z");
    /// assert_eq!(Timestamp::end_of("2026-03-31")?.to_string(), "2026-03-31T23:59:59.9999999Z");
    /// assert_eq!(Timestamp::end_of("2026-03-31T18:30:00+09:00")?.to_string(), "2026-03-31T09:30:00Z");
    /// assert!(Timestamp::start_of("2026").is_err());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Invalid* for any other text.
    pub fn start_of(text: &str) -> Result<Self> {
        Self::of_date_or_time(text, Time::MIN)
    }

    /// As [`start_of`](Self::start_of), but a date gives the last instant of that day.
    ///
    /// # Errors
    /// As `start_of`.
    pub fn end_of(text: &str) -> Result<Self> {
        Self::of_date_or_time(text, Time::MAX)
    }

    /// Reads a time, or a date that stands for `time_of_day` on that day.
    fn of_date_or_time(text: &str, time_of_day: Time) -> Result<Self> {
        let text = text.trim();
        // A zone's name, as in `[Asia/Tokyo]`, would be passed over, and the time taken as UTC.
        let is_plain = text.as_bytes().get(4) == Some(&b'-') && !text.contains('[');
        let pieces = DateTimeParser::new().parse_pieces(text).ok().filter(|_| is_plain).ok_or_else(|| {
            Error::invalid(format!("`{text:.80}` is neither a date nor a time"))
                .with_help("write a date as 2026-06-04, or a time as 2026-06-04T09:30:00Z")
        })?;
        let time = pieces.time().unwrap_or(time_of_day);
        Self::checked(since_epoch(&pieces.with_time(time)).as_nanos().div_euclid(100))
    }

    /// The instant `ticks` later, clamped to the years 1 to 9999.
    pub(crate) fn saturating_add_ticks(self, ticks: i128) -> Self {
        Self(ticks.saturating_add(self.0.into()).clamp(FIRST_TICK.into(), LAST_TICK.into()) as i64)
    }

    /// The time as AIKernel writes it: `2026-06-04T09:30:00.5000000+00:00`, always 33 bytes.
    pub(crate) fn stamp(self) -> String {
        let civil = self.civil();
        let mut stamp = *b"0000-00-00T00:00:00.0000000+00:00";
        // Each field's value, and the offset in `stamp` at which its digits end.
        let fields = [
            (4, i32::from(civil.year())),
            (7, civil.month().into()),
            (10, civil.day().into()),
            (13, civil.hour().into()),
            (16, civil.minute().into()),
            (19, civil.second().into()),
            (27, civil.subsec_nanosecond() / 100),
        ];
        for (end, value) in fields {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(value).as_bytes();
            stamp[end - digits.len()..end].copy_from_slice(digits);
        }
        String::from_utf8_lossy(&stamp).into_owned()
    }

    fn checked(ticks: i128) -> Result<Self> {
        i64::try_from(ticks)
            .ok()
            .filter(|ticks| (FIRST_TICK..=LAST_TICK).contains(ticks))
            .map(Self)
            .ok_or_else(|| Error::invalid("the time is outside the years 1 to 9999"))
    }

    fn civil(self) -> DateTime {
        let nanos = self.0.rem_euclid(TICKS_PER_SECOND) as i32 * 100;
        EPOCH.saturating_add(SignedDuration::new(self.0.div_euclid(TICKS_PER_SECOND), nanos))
    }
}

/// Times outside the years 1 to 9999 become the nearest one inside.
impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let nanos = match time.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        };
        Self::UNIX_EPOCH.saturating_add_ticks(nanos.div_euclid(100))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}Z", self.civil()))
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let since_epoch = if unsigned.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            format!("{text}s").parse::<SignedDuration>()
        } else {
            DateTimeParser::new().parse_pieces(text).map(|pieces| since_epoch(&pieces))
        };
        let help = "write it as 2026-06-04T09:30:00Z, or as seconds (not milliseconds) since 1970";
        let since_epoch =
            since_epoch.map_err(|_| Error::invalid(format!("`{text:.80}` is not a timestamp")).with_help(help))?;
        Self::checked(since_epoch.as_nanos().div_euclid(100))
            .map_err(|error| error.with_context(format_args!("`{text:.80}`")).with_help(help))
    }
}

fn since_epoch(pieces: &Pieces<'_>) -> SignedDuration {
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = pieces.to_numeric_offset().map_or(0, |offset| offset.seconds());
    local.duration_since(EPOCH) - SignedDuration::from_secs(offset.into())
}

crate::base::text::as_string!(Timestamp);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_instant() {
        let spellings = [
            "2026-06-04T09:30:00Z",
            "2026-06-04 09:30:00",
            "2026-06-04t09:30:00z",
            " 2026-06-04T06:00:00-03:30 ",
            "2026-06-04T09:30:00.00000009Z",
            "1780565400",
            "1780565400.0",
        ];
        for text in spellings {
            assert_eq!(text.parse::<Timestamp>().unwrap().stamp(), "2026-06-04T09:30:00.0000000+00:00", "{text}");
        }
    }

    #[test]
    fn first_and_last_instants_survive_a_round_trip() {
        for text in ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.9999999Z", "1969-12-31T23:59:59.5Z"] {
            let time: Timestamp = text.parse().unwrap();
            assert_eq!(time.to_string(), text);
            assert_eq!(time.stamp().parse::<Timestamp>().unwrap(), time);
        }
    }

    #[test]
    fn ambiguous_and_impossible_times_are_refused() {
        for text in ["", "01/02/2024", "2026-02-30T00:00:00Z", "1780565400000", "0001-01-01T00:00:00+01:00", "1.2.3"] {
            assert!(text.parse::<Timestamp>().is_err(), "{text}");
        }
    }
}
