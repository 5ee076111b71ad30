//! The `erase` leaf, and what it can remove.

use std::collections::{HashMap, HashSet};

use super::EventRange;
use crate::base::digest::Digest;
use crate::base::id::{RomId, RunId};
use crate::base::ranges::Ranges;
use crate::base::stream_id::StreamId;
use crate::format::history::Bar;

/// Records that something was erased, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EraseLeaf {
    pub(crate) target: Erasure,
    pub(crate) reason: String,
    /// If the target is a history's content: a bar or an id by which the history's other versions can be found.
    /// If the target is a bar: the id of the history from which the bar was made.
    pub(crate) conversation: Option<String>,
    /// The index of an earlier, improper `erase` leaf with the same target. With this leaf the root accepts that one.
    pub(crate) acknowledges: Option<u64>,
    /// The subject for whom the signing key says that it acted.
    pub(crate) by: Option<String>,
}

/// What an `erase` leaf removes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Erasure {
    /// These bytes, under every name.
    Content(Digest),
    /// This name alone. Its bytes stay in the file, for the other names that have them.
    Name(RomId),
    /// Every segment of this run.
    Run(RunId),
    /// These events. No two ranges that are erased overlap, unless one acknowledges the other.
    Events(EventRange),
    /// Every later history that matches this *bar*, which is a rule that keeps an erased conversation from returning.
    Series(Bar),
}

impl Erasure {
    /// Whether this removes all that `other` does.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Events(own), Self::Events(other)) => {
                own.stream == other.stream && own.start <= other.start && other.end <= own.end
            }
            _ => self == other,
        }
    }

    /// Whether it takes any bytes out of the file.
    pub(crate) fn removes_content(&self) -> bool {
        matches!(self, Self::Content(_) | Self::Run(_) | Self::Events(_))
    }
}

/// A set of erasures.
#[derive(Default)]
pub(crate) struct Erasures {
    all: HashSet<Erasure>,
    events: HashMap<StreamId, Ranges>,
}

impl Erasures {
    /// Whether the set removes the content of one leaf, for which `erasure` is [`erased_by`](super::Leaf::erased_by).
    pub(crate) fn covers(&self, erasure: &Erasure) -> bool {
        match erasure {
            Erasure::Events(one) => self.events.get(&one.stream).is_some_and(|erased| erased.contains(one.start)),
            _ => self.all.contains(erasure),
        }
    }

    #[cfg(feature = "s3")]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Erasure> {
        self.all.iter()
    }
}

impl Extend<Erasure> for Erasures {
    fn extend<I: IntoIterator<Item = Erasure>>(&mut self, erasures: I) {
        for erasure in erasures {
            if let Erasure::Events(events) = &erasure {
                self.events.entry(events.stream.clone()).or_default().insert(events.numbers());
            }
            self.all.insert(erasure);
        }
    }
}
