//! Checking some of the ledger's leaves on one thread, as a push does before it sends them and a pull after it stores them.

use std::ops::Range;

use super::Tally;
use super::findings::{does_not_verify, summary};
use super::leaves::Baseline;
use super::stretch::Stretch;
use crate::archive::store::View;
use crate::archive::{Identity, Ledger};
use crate::base::error::Result;

/// Fails unless the leaves at `indexes`, with their signatures, roles and content, have no fault.
pub(crate) fn require_sound(ledger: &Ledger<'_>, indexes: Range<u64>) -> Result<()> {
    match first_faults(ledger.view, &ledger.head.identity, indexes.clone(), |_| ())? {
        Some(summary) => Err(does_not_verify(&summary)),
        None => ledger.require_proper_erasures(indexes),
    }
}

/// Describes the faults of the first stretch of `indexes` that has any. `reached` is told how far the check has come.
///
/// It also works in a write transaction, on leaves that are not committed yet.
pub(in crate::archive) fn first_faults(
    view: &View,
    identity: &Identity,
    mut indexes: Range<u64>,
    reached: impl Fn(u64),
) -> Result<Option<String>> {
    let baseline = Baseline::load(view, identity)?;
    while !indexes.is_empty() {
        let stretch = Stretch::read(view, indexes.clone());
        indexes.start = stretch.indexes.end;
        let mut tally = stretch.check(view, &baseline)?;
        tally.check_large_roms(view, 1, || ())?;
        let Tally { mut faults, altered, .. } = tally;
        faults.absorb(altered);
        if let Some(summary) = summary(&faults.into_sorted()) {
            return Ok(Some(summary));
        }
        reached(indexes.start);
    }
    Ok(None)
}
