//! Sizes, counts and times, worded for people.

use humansize::{BINARY, format_size};
use maud::{Markup, html};
use thousands::Separable;

use crate::base::time::{TICKS_PER_SECOND, Timestamp};

pub(super) fn size(bytes: u64) -> String {
    format_size(bytes, BINARY.decimal_places(1))
}

pub(super) fn number(number: u64) -> String {
    number.separate_with_commas()
}

/// A count and its noun: `1 run`, `1,200 runs`.
pub(super) fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// One of the library's messages as a sentence. A message may begin with a name, whose first letter stays as it is.
pub(super) fn sentence(message: &str) -> String {
    const OPENINGS: &str = "a an ask cannot find give it its no nothing run the there this use verify write";
    let is_word = OPENINGS.split(' ').any(|word| message.split(' ').next() == Some(word));
    let (head, tail) = message.split_at(usize::from(is_word));
    format!("{}{tail}{}", head.to_uppercase(), if message.ends_with(['.', '?']) { "" } else { "." })
}

/// An instant to the second, in UTC.
pub(super) fn clock(instant: Timestamp) -> String {
    format!("{instant:.19}").replace('T', " ")
}

pub(super) fn time(instant: Timestamp) -> Markup {
    html! { time datetime=(instant) { (clock(instant)) " UTC" } }
}

/// An instant by its distance from now, such as `5 minutes ago` or `in 2 days`.
pub(super) fn relative(instant: Timestamp) -> Markup {
    let seconds = (instant.unix_ticks() - Timestamp::now().unix_ticks()) / TICKS_PER_SECOND;
    let units = [(2 * 86_400, 86_400, "day"), (2 * 3600, 3600, "hour"), (60, 60, "minute"), (0, 1, "second")];
    let (_, unit, name) = units.into_iter().find(|(from, ..)| seconds.unsigned_abs() >= *from).unwrap_or(units[3]);
    let distance = count(seconds.unsigned_abs() / unit, name);
    html! {
        time datetime=(instant) title={ (clock(instant)) " UTC" } {
            @if seconds > 0 { "in " (distance) } @else { (distance) " ago" }
        }
    }
}
