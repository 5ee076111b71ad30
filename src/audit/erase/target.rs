//! What an erasure is asked to take.

use std::fmt;
use std::str::FromStr;

use crate::archive::Filter;
use crate::base::error::{Error, Result};
use crate::base::id::{RomRef, RunId};
use crate::base::label::Label;
use crate::base::stream_id::{AnyId, StreamId};
use crate::format::leaf::EventRange;

/// Something to erase. It parses from a ROM's id, path or `sha256:HEX`, or from a run's or a stream's id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EraseTarget {
    /// A ROM's bytes. If several names have those bytes, a digest counts as naming none of them, so the erasure needs
    /// [`all_names`](super::EraseOptions::all_names) or the names themselves.
    Rom(RomRef),
    /// A finished run's records.
    Run(RunId),
    /// A stream's events so far. Later appends go on from the next number.
    Stream(StreamId),
    /// Some of a stream's events.
    Events(EventRange),
    /// Every ROM, run and event that `filter` keeps, and no other name. A [`Filter`] or a [`Label`] converts into this.
    ///
    /// A run counts only if all of it lies within the filter's span of time. What is old enough but still needed is
    /// [left](super::EraseReport::left) for a later erasure. Such a target cannot be mixed with the other kinds.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// use romdb::{EraseOptions, EraseTarget, Filter};
    ///
    /// archive.append(&"stream://support/ticket-17".parse()?, "opened")?;
    /// let filter = Filter::new().older_than("90d".parse()?);
    /// let old = EraseTarget::Matching { scope: "stream://support/".into(), filter };
    /// assert!(archive.erase([old], &EraseOptions::new("kept for 90 days"))?.streams.is_empty());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    Matching {
        /// Where to look: one id, the start of ids up to a slash, or the whole archive if it is empty.
        scope: String,
        /// What to take there.
        filter: Filter,
    },
}

impl<T: Into<RomRef>> From<T> for EraseTarget {
    fn from(rom: T) -> Self {
        Self::Rom(rom.into())
    }
}

macro_rules! target_from {
    ($($type:ty => $make:expr),*) => {$(
        impl From<$type> for EraseTarget {
            fn from(value: $type) -> Self {
                $make(value)
            }
        }

        impl From<&$type> for EraseTarget {
            fn from(value: &$type) -> Self {
                value.clone().into()
            }
        }
    )*};
}

target_from!(
    RunId => Self::Run,
    StreamId => Self::Stream,
    EventRange => Self::Events,
    Filter => Self::anything_matching,
    Label => Self::anything_labelled
);

impl EraseTarget {
    /// Whatever `filter` keeps within `scopes`, each of which is an id or a prefix. With no scope, that is the whole
    /// archive.
    ///
    /// # Errors
    /// *Invalid* for an empty scope, so that a variable which was left unset does not come to mean the whole archive.
    pub fn matching_within(scopes: &[String], filter: Filter) -> Result<Vec<Self>> {
        if scopes.iter().any(String::is_empty) {
            return Err(Error::invalid("a target is empty").with_help("to look in the whole archive, give no target"));
        }
        if scopes.is_empty() {
            return Ok(vec![filter.into()]);
        }
        Ok(scopes.iter().map(|scope| Self::Matching { scope: scope.clone(), filter: filter.clone() }).collect())
    }

    fn anything_matching(filter: Filter) -> Self {
        Self::Matching { scope: String::new(), filter }
    }

    fn anything_labelled(label: Label) -> Self {
        Filter::new().label(label).into()
    }
}

impl From<AnyId> for EraseTarget {
    fn from(id: AnyId) -> Self {
        match id {
            AnyId::Rom(id) => id.into(),
            AnyId::Run(id) => id.into(),
            AnyId::Stream(id) => id.into(),
        }
    }
}

impl fmt::Display for EraseTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rom(rom) => rom.fmt(f),
            Self::Run(run) => run.fmt(f),
            Self::Stream(stream) => stream.fmt(f),
            Self::Events(events) => events.fmt(f),
            Self::Matching { scope, .. } if scope.is_empty() => f.write_str("whatever matches"),
            Self::Matching { scope, .. } => write!(f, "whatever matches in {scope}"),
        }
    }
}

impl FromStr for EraseTarget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.starts_with("sha256:") { text.parse().map(Self::Rom) } else { text.parse::<AnyId>().map(Self::from) }
    }
}
