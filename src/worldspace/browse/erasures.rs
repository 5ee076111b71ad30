//! Listing what was erased, why, and by whom.

use serde::Serialize;

use super::Page;
use crate::archive::Series;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::time::Timestamp;
use crate::format::leaf::{EraseLeaf, Erasure};
use crate::worldspace::paging::{Row, in_chunks};
use crate::worldspace::view::View;

const LEAVES_PER_READ: usize = 128;
/// Of more names for the same bytes, only the number is given.
const MOST_NAMES: usize = 3;

/// One order to erase something.
#[derive(Serialize)]
pub struct ErasureInfo {
    /// In plain words, with ids.
    pub what: String,
    pub reason: String,
    pub at: Timestamp,
    /// The subject, on the word of the key `signed_by`.
    pub by: String,
    pub signed_by: String,
}

impl View {
    /// The erasures, newest first.
    pub fn erasure_page(&self, after: Option<String>, limit: usize) -> Result<Page<ErasureInfo>> {
        self.require_right_to("audit", "list erasures")?;
        let leaves = in_chunks(self.position::<u64>(after)?, |before| {
            self.archive().series_before(Series::Erasures, before.copied().unwrap_or(u64::MAX), LEAVES_PER_READ)
        });
        let rows = leaves.map(|index| {
            let index = index?;
            let (leaf, commit) = self.archive().erase_leaf(index)?;
            let (what, by) = (self.what_went(&leaf)?, leaf.by.unwrap_or_else(|| commit.name.clone()));
            let info = ErasureInfo { what, reason: leaf.reason, at: commit.time, by, signed_by: commit.name };
            Ok(Row::shown(index, Some(info)))
        });
        self.page(Some(limit), rows).map(Page::from)
    }

    fn what_went(&self, leaf: &EraseLeaf) -> Result<String> {
        let what = match (&leaf.target, &leaf.conversation) {
            (Erasure::Content(digest), _) => self.names_in_words(*digest)?,
            (Erasure::Name(id), _) => format!("the name {id}, but not its bytes"),
            (Erasure::Run(run), _) => format!("run {run}"),
            (Erasure::Events(events), _) => match events.end.saturating_sub(1) {
                last if last > events.start => format!("events {} to {last} of {}", events.start, events.stream),
                _ => events.to_string(),
            },
            (Erasure::Series(_), Some(history)) => format!("any later version of {history}"),
            (Erasure::Series(_), None) => "any later version of a conversation".into(),
        };
        Ok(if leaf.acknowledges.is_some() { format!("{what} (the root accepts its earlier erasure)") } else { what })
    }

    fn names_in_words(&self, digest: Digest) -> Result<String> {
        let names = self.archive().names_of(digest)?;
        let shown = Vec::from_iter(names.iter().take(MOST_NAMES).map(|id| id.as_str())).join(", ");
        Ok(match names.len() {
            0 => format!("the bytes {digest}"),
            1..=MOST_NAMES => shown,
            count => format!("{shown} and {} more with the same bytes", count - MOST_NAMES),
        })
    }
}
