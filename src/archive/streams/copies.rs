//! Committing the parts of streams that come from another archive.

use std::ops::Bound;

use super::NewAppend;
use crate::archive::commit::{Change, OnRefusal};
use crate::archive::{Archive, Ledger};
use crate::base::error::{Result, if_readable};
use crate::base::stream_id::StreamId;
use crate::format::leaf::{EraseLeaf, EventLeaf, Leaf};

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

    /// Whether an import or a hook began `stream`. They give the first event's `line`, and nothing else does.
    ///
    /// A stream whose first leaf is damaged does not count, so that it stops the erasure of nothing else.
    pub(crate) fn is_original(&self, stream: &StreamId) -> Result<bool> {
        if self.stream_end(stream)? == 0 {
            return Ok(false);
        }
        let first = if_readable(self.numbered_event(stream, 0))?;
        Ok(first.is_some_and(|first| matches!(first.leaf, Leaf::Event(event) if event.line == Some(0))))
    }

    /// The [originals](Self::is_original) that have `name` in any of `namespaces`.
    pub(crate) fn originals_named(&self, namespaces: &[String], name: &str) -> Result<Vec<StreamId>> {
        let streams = namespaces.iter().filter_map(|namespace| StreamId::new(namespace, name).ok());
        streams.map(|it| Ok(self.is_original(&it)?.then_some(it))).filter_map(Result::transpose).collect()
    }

    /// The [originals](Self::is_original) whose names begin with `start` in any of `namespaces`.
    pub(crate) fn originals_under(&self, namespaces: &[String], start: &str) -> Result<Vec<StreamId>> {
        let mut found = Vec::new();
        for prefix in namespaces.iter().map(|namespace| format!("{}{namespace}/{start}", StreamId::PREFIX)) {
            let mut next = self.view.next_stream(Bound::Included(&prefix))?;
            while let Some(stream) = next.filter(|stream| stream.as_str().starts_with(&prefix)) {
                next = self.view.next_stream(Bound::Excluded(stream.as_str()))?;
                found.extend(self.is_original(&stream)?.then_some(stream));
            }
        }
        Ok(found)
    }

    /// Whether anything was ever erased.
    pub(crate) fn has_erasures(&self) -> bool {
        self.view.has_erasures()
    }
}
