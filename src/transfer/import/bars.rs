//! Copying another archive's bars into this one.
//!
//! A *bar* is an `erase` leaf that keeps every later version of an erased conversation out of an archive. Copying the
//! bars keeps those conversations out of this archive too.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::ImportEvent;
use crate::archive::{Archive, Change, Reader};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::RomId;
use crate::format::history::{Bar, series_of};
use crate::format::leaf::{EraseLeaf, Erasure};

/// A history that the source has erased.
pub(super) struct ErasedHistory {
    pub(super) id: RomId,
    /// The `conversation` field of its `erase` leaf, which leads to the history's other versions.
    pub(super) conversation: Option<String>,
}

/// The leaves of the bars in `source`. With `only`, just the bars on the conversations of those histories.
pub(super) fn select(source: &Reader, only: Option<&[ErasedHistory]>) -> Result<Vec<EraseLeaf>> {
    let wanted: Option<HashSet<&str>> = only.map(|erased| {
        let names = erased
            .iter()
            .map(|ErasedHistory { id, conversation }| [Some(id.as_str()), series_of(id), conversation.as_deref()]);
        names.flatten().flatten().collect()
    });
    let is_wanted = |(bar, leaf): &(Bar, EraseLeaf)| {
        wanted.as_ref().is_none_or(|wanted| wanted.contains(bar.as_str()) || wanted.contains(barred_conversation(leaf)))
    };
    Ok(source.bar_leaves()?.into_iter().filter(is_wanted).map(|(_, leaf)| leaf).collect())
}

/// Records the bars `leaves` of `source` in `archive`, and gives the failures.
///
/// An import never erases. So if `archive` holds a version of a barred conversation, that conversation's bars are not
/// recorded, and it is reported as a conflict.
pub(super) fn adopt(archive: &Archive, source: &Reader, leaves: Vec<EraseLeaf>) -> Result<Vec<ImportEvent>> {
    // The bars that `archive` does not have yet, each with the conversation that it keeps out.
    let mut missing = HashMap::new();
    for leaf in &leaves {
        if archive.erasure(&leaf.target)?.is_none() {
            missing.insert(&leaf.target, barred_conversation(leaf));
        }
    }
    if missing.is_empty() {
        return Ok(Vec::new());
    }
    let Some(bars) = source.bars().map_err(|error| super::archives::blame(source, error))? else {
        return Ok(Vec::new());
    };
    // The barred conversations of which `archive` holds a version, each with that version's id.
    let mut held = BTreeMap::new();
    let damaged = archive.each_history(|info, history| {
        for bar in bars.against(&history)? {
            if let Some(&conversation) = missing.get(&Erasure::Series(bar)) {
                held.insert(conversation, info.id().clone());
            }
        }
        Ok(())
    })?;
    // A history that cannot be read may be such a version.
    if let Some((_, error)) = damaged.into_iter().next() {
        return Err(error);
    }
    let adopted = leaves
        .iter()
        .filter(|leaf| missing.contains_key(&leaf.target) && !held.contains_key(barred_conversation(leaf)));
    let by = archive.subject().map(str::to_owned);
    let changes: Vec<_> = adopted.map(|leaf| Change::Erase(EraseLeaf { by: by.clone(), ..leaf.clone() })).collect();
    // Only the root key can record an erasure. With any other key, each erased ROM has already been reported as
    // skipped.
    if !changes.is_empty() && archive.public_key() == archive.verifier_key().public_key() {
        archive.commit_all(changes)?;
    }
    let failures = held.into_iter().map(|(conversation, id)| {
        let error = Error::conflict(format!("the source erased every version, but {id} is held here"))
            .with_cause(ErrorCause::VersionsErasedAtSource);
        ImportEvent::Failed { item: conversation.to_owned(), error }
    });
    Ok(failures.collect())
}

/// Names the conversation that a bar keeps out: by the history that the bar was made from, or else by the bar's own
/// text.
pub(super) fn barred_conversation(leaf: &EraseLeaf) -> &str {
    match (&leaf.conversation, &leaf.target) {
        (Some(history), _) => history,
        (None, Erasure::Series(bar)) => bar.as_str(),
        (None, _) => "",
    }
}
