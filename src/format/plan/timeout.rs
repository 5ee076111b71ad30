//! A `LoopUntil` timeout: seconds as a number, or the text of a .NET `TimeSpan`.

use crate::base::time::TICKS_PER_SECOND;

/// A timeout as it was read.
pub(super) struct Timeout {
    /// In units of 100 ns.
    pub(super) ticks: i64,
    /// Whether the first field counts days where a person would expect seconds or hours, as in `"10"` or `"24:00:00"`.
    pub(super) reads_as_days: bool,
}

/// Reads a JSON number of seconds. The multiplication is in floating point, as AIKernel's is, so `0.57` comes out one
/// tick short.
pub(super) fn from_seconds(number: &str) -> Option<Timeout> {
    let ticks = number.parse::<f64>().ok()? * TICKS_PER_SECOND as f64;
    (ticks.abs() <= i64::MAX as f64).then_some(Timeout { ticks: ticks as i64, reads_as_days: false })
}

/// Reads `d`, `h:m`, `d.h:m`, `h:m:s`, `d.h:m:s` or `d:h:m:s`; those with seconds may end in a fraction.
pub(super) fn from_text(text: &str) -> Option<Timeout> {
    let text = text.trim();
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (fields, fraction) = match text.rsplit_once('.') {
        Some((fields, fraction)) if !fraction.contains(':') => (fields, Some(fraction)),
        _ => (text, None),
    };
    let (dotted_days, fields) = fields.split_once('.').map_or((None, fields), |(days, rest)| (Some(days), rest));
    let ([days, hours, minutes, seconds], surprising) =
        match (dotted_days, &fields.splitn(5, ':').collect::<Vec<_>>()[..], fraction) {
            (None, &[d], None) => ([d, "0", "0", "0"], true),
            (d, &[h, m], None) => ([d.unwrap_or("0"), h, m, "0"], false),
            (None, &[d, h, m], None) if integer(d)? > 23 => ([d, h, m, "0"], true),
            (d, &[h, m, s], _) => ([d.unwrap_or("0"), h, m, s], false),
            (None, &[d, h, m, s], _) => ([d, h, m, s], false),
            _ => return None,
        };
    let seconds = if seconds.is_empty() && fraction.is_some() { "0" } else { seconds };
    let up_to = |field, most| integer(field).filter(|&value| value <= most);
    let days = integer(days)?;
    let seconds = ((days * 24 + up_to(hours, 23)?) * 60 + up_to(minutes, 59)?) * 60 + up_to(seconds, 59)?;
    let ticks = seconds * i128::from(TICKS_PER_SECOND) + fraction.map_or(Some(0), fraction_ticks)?;
    Some(Timeout { ticks: (sign * ticks).try_into().ok()?, reads_as_days: surprising && days > 0 })
}

/// Reads a run of ASCII digits. A number that overflows `u32` is refused, since it is past every field's limit anyway.
fn integer(digits: &str) -> Option<i128> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse::<u32>().ok()).flatten().map(i128::from)
}

/// The digits after the decimal point, rounded to ticks.
fn fraction_ticks(digits: &str) -> Option<i128> {
    // .NET takes more than seven digits only after a leading zero, and no number past 28 bits.
    let most = if digits.starts_with('0') { (1 << 28) - 1 } else { TICKS_PER_SECOND - 1 };
    let value = integer(digits).filter(|&value| value <= most.into())?;
    // Significant digits that start past the twentieth place round to zero, whatever the exact scale.
    let scale = 10_i128.pow(digits.len().min(30) as u32);
    Some((value * i128::from(TICKS_PER_SECOND) + scale / 2) / scale)
}

/// A timeout in words, such as `1d 2h 0.5s`.
pub(super) fn describe(ticks: i64) -> String {
    let (seconds, fraction) = (ticks / TICKS_PER_SECOND, ticks % TICKS_PER_SECOND);
    let whole = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm')];
    let mut parts: Vec<_> = whole.iter().filter(|(n, _)| *n > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
    if parts.is_empty() || seconds % 60 > 0 || fraction > 0 {
        let exact = format!("{}.{fraction:07}", seconds % 60);
        parts.push(format!("{}s", exact.trim_end_matches('0').trim_end_matches('.')));
    }
    parts.join(" ")
}
