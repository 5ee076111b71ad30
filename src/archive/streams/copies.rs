//! Committing the parts of streams that come from another archive.

use std::ops::Bound;

use super::NewAppend;
use crate::archive::commit::{Change, OnRefusal};
use crate::archive::{Archive, Ledger};
use crate::base::error::Result;
use crate::base::stream_id::StreamId;
use crate::format::leaf::{EraseLeaf, EventLeaf};

/// Consecutive events that another archive has erased. They are recorded without content, so that later events keep
/// their numbers.
pub(crate) struct ErasedEvents {
    pub(crate) stream: StreamId,
    pub(crate) events: Vec<EventLeaf>,
    /// The other archive's erasure, which covers all of them.
    pub(crate) erasure: EraseLeaf,
}

impl Archive {
    /// Commits those of `changes` that are allowed, in one transaction, and says of each whether it added an event.
    ///
    /// Once a change to a stream's events is refused, so are the later ones to that stream.
    pub(crate) fn commit_each(&self, mut changes: Vec<Change>) -> Result<Vec<Result<bool>>> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let appends = changes.iter_mut().filter_map(|change| match change {
            Change::Append(append) => Some(append),
            _ => None,
        });
        NewAppend::pack_all(self, &mut Vec::from_iter(appends), 1)?;
        let outcomes = self.commit_job(changes, OnRefusal::WriteTheRest)?.outcomes;
        Ok(outcomes.into_iter().map(|outcome| Ok(outcome?.events.is_some_and(|events| events.created))).collect())
    }
}

impl Ledger<'_> {
    /// The namespaces that have a stream, in the order of their streams.
    pub(crate) fn stream_namespaces(&self) -> Result<Vec<String>> {
        let (mut namespaces, mut from) = (Vec::new(), String::new());
        while let Some(stream) = self.view.next_stream(Bound::Included(&from))? {
            // `0` is the character that sorts just after `/`.
            from = format!("{}{}0", StreamId::PREFIX, stream.namespace());
            namespaces.push(stream.namespace().to_owned());
        }
        Ok(namespaces)
    }

    /// Whether anything was ever erased.
    pub(crate) fn has_erasures(&self) -> bool {
        self.view.has_erasures()
    }
}
