//! Parsing the times in exports.

use std::borrow::Cow;

use crate::base::time::Timestamp;

/// Reads epoch seconds, epoch milliseconds or RFC 3339.
pub(super) fn parse(text: &str) -> Option<Timestamp> {
    from_epoch(text).or_else(|| from_rfc_3339(text))
}

/// Reads seconds since the epoch, or milliseconds if the number is above 10^11.
///
/// The time is rounded to a microsecond, with halves going up. The rounding works on the decimal digits, so that the
/// errors of binary fractions play no part.
fn from_epoch(number: &str) -> Option<Timestamp> {
    const NANO: i128 = 1_000_000_000;
    let plain: Cow<'_, str> =
        if number.contains(['e', 'E']) { number.parse::<f64>().ok()?.to_string().into() } else { number.into() };
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let whole_billionths = i128::from(whole.parse::<i64>().ok()?) * NANO;
    let mut digits = fraction.chars().chain(std::iter::repeat('0')).take(9);
    let fraction = digits.try_fold(0, |sum, digit| Some(sum * 10 + i128::from(digit.to_digit(10)?)))?;
    let billionths = if whole.starts_with('-') { whole_billionths - fraction } else { whole_billionths + fraction };
    let per_microsecond = if billionths > 100_000_000_000 * NANO { 1_000_000 } else { 1_000 };
    let microseconds = (billionths + per_microsecond / 2).div_euclid(per_microsecond);
    Timestamp::from_unix_ticks((microseconds * 10).try_into().ok()?).ok()
}

fn from_rfc_3339(text: &str) -> Option<Timestamp> {
    // The parser refuses more than nine digits of a fraction, and a timestamp keeps only seven, so the rest are cut.
    let Some((seconds, rest)) = text.split_once('.') else { return text.parse().ok() };
    let (digits, offset) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    format!("{seconds}.{digits:.7}{offset}").parse().ok()
}
