//! Sizes, counts, times and names, worded for people.

use std::fmt::Display;

use romdb::Timestamp;

/// A number of bytes for people: `512 B`, `1.5 KiB`, `16 MiB`.
pub fn size(bytes: u64) -> String {
    let power = (bytes.checked_ilog(1024).unwrap_or(0)).min(4);
    let amount = format!("{:.1}", bytes as f64 / 1024_f64.powi(power as i32));
    format!("{} {}", amount.trim_end_matches(".0"), ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}

/// A count and its noun: `1 plan`, `1,200 plans`.
pub fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

/// An instant for people, to the second: `2026-06-04 09:30:00Z`.
pub fn time(instant: Timestamp) -> String {
    format!("{instant:.19}Z").replace('T', " ")
}

/// `word` as a POSIX shell reads it back, for a command that people may paste.
pub fn quote(word: impl Display) -> String {
    let word = word.to_string();
    let plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+./:@,".contains(c));
    if plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Who did something: the subject, and the key that signed for that subject. A key that acts for itself is named once.
pub fn actor(subject: &str, signed_by: &str) -> String {
    if subject == signed_by { subject.to_owned() } else { format!("{subject} (key {signed_by})") }
}
