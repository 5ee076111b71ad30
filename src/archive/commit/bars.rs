//! Whether a history is a version of a conversation that an archive has barred.
//!
//! A *bar* is an `erase` leaf that keeps every version of a conversation out. `format::history` says what each kind
//! of bar matches.

use std::ops::Bound;

use crate::archive::store::View;
use crate::base::error::Result;
use crate::base::id::RomId;
use crate::format::history::{Bar, EachTurn, History, HistoryOptions, Identity, Remains, each_beginning, series_of};
use crate::format::leaf::{Erasure, Leaf, RomLeaf};

/// An archive's bars, ready for many histories to be checked. A check takes about one look-up a message.
pub(crate) struct Bars {
    has_bars_by_content: bool,
    remains: Remains,
}

impl Bars {
    pub(crate) fn load(view: &View) -> Result<Self> {
        let mut bars = Self { has_bars_by_content: false, remains: Remains::default() };
        for start in Bar::BY_CONTENT {
            bars.has_bars_by_content |= view.bars(start)?.next().transpose()?.is_some();
        }
        for start in Bar::BY_REMAINS {
            for bar in view.bars(start)? {
                let (bar, index) = bar?;
                bars.remains.add_stem(&bar);
                for rom in covered(view, &bar, index)? {
                    bars.remains.add_history(&rom.id, rom.turns.as_deref(), &bar);
                }
            }
        }
        Ok(bars)
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.has_bars_by_content && self.remains.is_empty()
    }

    /// The bars that keep `history` out. `view` must show the archive that the bars were loaded from.
    pub(crate) fn against(&self, view: &View, history: &History) -> Result<Vec<Bar>> {
        self.against_turns(view, history.id(), &history.identity_fields(), &|visit| history.each_turn(visit))
    }

    /// The bars that would keep out a history with this name, these keys in its front matter and these turns.
    pub(crate) fn against_turns(
        &self,
        view: &View,
        name: &RomId,
        fields: &HistoryOptions,
        turns: EachTurn<'_>,
    ) -> Result<Vec<Bar>> {
        let identity = Identity::new(name, fields, turns)?;
        let mut sought = Vec::from_iter(identity.id_bars().chain(identity.parent_bar()));
        if self.has_bars_by_content {
            let mut looked_up = Ok(());
            each_beginning(turns, &mut |beginning, _| match view
                .bars(&Bar::start_for(beginning.messages))
                .and_then(|mut bars| bars.next().transpose())
            {
                Ok(Some(_)) => sought.extend(identity.bars_sought(beginning)),
                Ok(None) => {}
                Err(error) => looked_up = Err(error),
            })?;
            looked_up?;
        }
        let by_remains = [self.remains.find(fields, turns)?, self.remains.find_parent(fields)];
        let mut found = Vec::from_iter(by_remains.into_iter().flatten().cloned());
        for bar in sought {
            if view.erasure_index(&Erasure::Series(bar.clone()))?.is_some() {
                found.push(bar);
            }
        }
        Ok(found)
    }
}

/// The erased histories that a bar on a name or a series covers. The bar's own leaf is at `bar_index`.
fn covered(view: &View, bar: &Bar, bar_index: u64) -> Result<Vec<RomLeaf>> {
    let mut indexes = Vec::from_iter(bar.name().map(|id| view.rom_index(&id)).transpose()?.flatten());
    if let Some(series) = bar.series() {
        // The names of a series begin with `SERIES-`, and `.` is the character that sorts just after `-`.
        let [first, end] = ['-', '.'].map(|next| format!("rom/{}{next}", series.replacen("://", "/", 1)));
        for row in view.names((Bound::Included(first.as_bytes()), Bound::Excluded(end.as_bytes())))? {
            indexes.push(row?.index()?);
        }
    }
    let mut roms = Vec::new();
    for index in indexes.into_iter().filter(|&index| index < bar_index) {
        let row = view.ledger_row(index)?;
        if let Leaf::Rom(rom) = row.leaf()?
            && (row.place.extent().is_none() || view.is_name_erased(&rom.id)?)
            && bar.series().is_none_or(|series| series_of(&rom.id) == Some(series))
        {
            roms.push(rom);
        }
    }
    Ok(roms)
}
