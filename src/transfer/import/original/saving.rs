//! Committing histories together with their originals, and again if another writer has changed a stream first.

use std::ops::Range;
use std::sync::Arc;

use super::{Named, Planner, Reuse, Source, is_stale, too_contended};
use crate::archive::{Archive, NewAppend, NewOriginal, NewRom, Saved};
use crate::base::error::{Error, Result};
use crate::base::ranges::Ranges;
use crate::base::stream_id::StreamId;
use crate::format::history::History;
use crate::transfer::import::commit::ends_import;

/// What a history was made from. The histories of a session and of the subagents in its file share one.
pub(crate) enum Origin {
    /// A source, less the lines that are `withheld`.
    Source { named: Named, source: Source, withheld: Ranges },
    /// Events that a stream has.
    Events { stream: StreamId, events: Vec<Range<u64>> },
}

impl Origin {
    pub(crate) fn stream(&self) -> &StreamId {
        match self {
            Self::Source { named: Named { stream, .. }, .. } | Self::Events { stream, .. } => stream,
        }
    }

    /// About how much memory it takes to store.
    pub(crate) fn weight(&self) -> usize {
        if let Self::Source { source, .. } = self { source.weight() } else { 0 }
    }
}

/// A history that is to be saved with its original.
pub(crate) struct Imported {
    pub(crate) history: History,
    pub(crate) origin: Arc<Origin>,
}

/// Saves each of `imports` or refuses it, and gives the outcomes in order. An error ends the import.
pub(crate) fn save_all(archive: &Archive, imports: &[Imported]) -> Result<Vec<Result<Saved>>> {
    let mut outcomes = Vec::from_iter(imports.iter().map(|_| None));
    let mut vain_rounds = 0;
    loop {
        let waiting = Vec::from_iter(imports.iter().zip(&mut outcomes).filter(|(_, outcome)| outcome.is_none()));
        if waiting.is_empty() {
            return Ok(outcomes.into_iter().flatten().collect());
        }
        too_contended(vain_rounds)?;
        let (imports, places): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
        vain_rounds += 1;
        for (place, outcome) in places.into_iter().zip(try_all(archive, &imports)?) {
            if !outcome.as_ref().is_err_and(is_stale) {
                (*place, vain_rounds) = (Some(outcome), 0);
            }
        }
    }
}

/// Plans and makes one commit.
fn try_all(archive: &Archive, imports: &[&Imported]) -> Result<Vec<Result<Saved>>> {
    let (mut planner, mut batch, mut staged) = (Planner::new(archive)?, archive.batch(), Vec::new());
    for group in imports.chunk_by(|a, b| Arc::ptr_eq(&a.origin, &b.origin)) {
        let mut original = original_of(archive, &mut planner, &group[0].origin);
        for Imported { history, .. } in group {
            // The group's first history takes the new events. The others only name them.
            let original = original.as_mut().map_err(|error| error.clone()).map(|NewOriginal { append, events }| {
                let rest = append.after();
                Box::new(NewOriginal { append: std::mem::replace(append, rest), events: events.clone() })
            });
            let stage = |original| batch.stage(NewRom { original: Some(original), ..history.clone().into() });
            match original.and_then(stage) {
                Err(error) if ends_import(&error) => return Err(error),
                outcome => staged.push(outcome),
            }
        }
    }
    drop(planner);
    let mut committed = if batch.is_empty() { Vec::new() } else { batch.commit_each()? }.into_iter();
    let mut next = || committed.next().unwrap_or_else(|| Err(Error::internal("a commit gave no outcome for a ROM")));
    Ok(staged.into_iter().map(|staged| staged.and_then(|()| next())).collect())
}

fn original_of(archive: &Archive, planner: &mut Planner<'_>, origin: &Origin) -> Result<NewOriginal> {
    match origin {
        Origin::Events { stream, events } => {
            let append = NewAppend::new(stream, None, Vec::<Vec<u8>>::new())?;
            Ok(NewOriginal { append, events: events.clone() })
        }
        Origin::Source { named, source, withheld } => {
            let plan = planner.plan(named, source, Reuse::AnyForm)?;
            if plan.withheld != *withheld {
                return Err(Error::erased(format!("it may have lines that were erased from {}", named.stream)));
            }
            let (append, events) = planner.events(archive, &named.stream, source, &plan)?;
            Ok(NewOriginal { append, events })
        }
    }
}

/// Stores what is new in a source from which no history is made.
pub(crate) fn save_lines(archive: &Archive, named: &Named, source: &Source) -> Result<()> {
    let mut vain_rounds = 0;
    loop {
        let mut planner = Planner::new(archive)?;
        let plan = planner.plan(named, source, Reuse::AnyForm)?;
        let append = planner.events(archive, &named.stream, source, &plan);
        match append.and_then(|(append, _)| archive.append_one(append)) {
            Err(error) if is_stale(&error) => vain_rounds += 1,
            outcome => return outcome.map(drop),
        }
        too_contended(vain_rounds)?;
    }
}
