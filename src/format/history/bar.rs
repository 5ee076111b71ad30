//! Bars: the texts in `erase` leaves that keep an erased conversation from being saved again.

use super::conversation::{Circumstance, Mark, Reach};
use super::names::series_of;
use super::prefixes::hash_texts;
use crate::base::digest::Digest;
use crate::base::id::RomId;

const ON_SOURCE_ID: &str = "source-id:";
const ON_MESSAGES: &str = "messages:";
const ON_NAME: &str = "name:";
const ON_SERIES: &str = "history://";

/// A bar, as the text in the `series` field of an `erase` leaf. `docs/format.md` defines its four forms.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Bar(String);

impl Bar {
    /// The prefixes of the bars that are hashes of a history's source id or messages.
    pub(crate) const BY_CONTENT: [&str; 2] = [ON_SOURCE_ID, ON_MESSAGES];
    /// The prefixes of the bars that only name erased histories. [`Remains`](super::Remains) matches those.
    pub(crate) const BY_REMAINS: [&str; 2] = [ON_NAME, ON_SERIES];

    /// Takes a leaf's text as it is. A form that is not known bars nothing.
    pub(crate) fn from_text(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub(super) fn on_source_id(key: Digest) -> Self {
        Self(format!("{ON_SOURCE_ID}{}", key.to_hex()))
    }

    pub(super) fn on_messages(Mark { messages, circumstance }: Mark<Digest>, reach: Reach) -> Self {
        let id = |has_id| if has_id { "id" } else { "no id" };
        let circumstance = match circumstance {
            Circumstance::Id(id) => id.to_string(),
            Circumstance::StartedAt { time, has_id } => format!("{}, {}", time.stamp(), id(has_id)),
            Circumstance::Dated { has_id } => format!("dated, {}", id(has_id)),
            Circumstance::Undated { has_id } => format!("undated, {}", id(has_id)),
        };
        let reach = if reach == Reach::Onward { "onward" } else { "exact" };
        let tag = hash_texts(&[messages.as_bytes(), reach.as_bytes(), circumstance.as_bytes()]);
        Self(format!("{}{:.16}", Self::start_for(messages), tag.to_hex()))
    }

    /// The prefix that all bars on these messages share. One look-up of it shows whether there is any such bar.
    pub(crate) fn start_for(messages: Digest) -> String {
        format!("{ON_MESSAGES}{}:", messages.to_hex())
    }

    /// The bar on any history that continues the erased import `id`. `None` if `id` is not an import's name.
    pub(crate) fn on_name(id: &RomId) -> Option<Self> {
        series_of(id).map(|_| Self(format!("{ON_NAME}{id}")))
    }

    /// The bar on the series of `id`. It keeps out each import whose source id gives the same stem, and any history
    /// that continues an erased one of the series.
    pub(crate) fn on_series(id: &RomId) -> Option<Self> {
        series_of(id).map(Self::from_text)
    }

    /// The id of the erased history, if this is a bar on a name.
    pub(crate) fn name(&self) -> Option<RomId> {
        self.0.strip_prefix(ON_NAME)?.parse().ok()
    }

    /// The series, if this is a bar on a series.
    pub(crate) fn series(&self) -> Option<&str> {
        self.0.starts_with(ON_SERIES).then_some(&self.0)
    }

    /// Whether the bar keeps out every history with a certain source id, whatever its messages are.
    pub(crate) fn goes_by_id(&self) -> bool {
        self.0.starts_with(ON_SOURCE_ID) || self.0.starts_with(ON_SERIES)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}
