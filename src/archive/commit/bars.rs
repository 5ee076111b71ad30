//! Whether a history is a version of a conversation that an archive has barred.

use std::ops::Bound;

use crate::error::Result;
use crate::history::{Bar, Conversation, History, Remains, series_of};
use crate::leaf::{Erasure, Leaf, RomLeaf};
use crate::store::{Table, View, owner};

/// An archive's bars, ready for many histories to be checked. A check takes about one look-up a message.
pub(crate) struct Bars {
    has_bars_by_content: bool,
    remains: Remains,
}

impl Bars {
    pub(crate) fn load(view: &View<'_>) -> Result<Self> {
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

    /// The bars that keep `history` out. `view` is of the archive that they were loaded from.
    pub(crate) fn against(&self, view: &View<'_>, history: &History) -> Result<Vec<Bar>> {
        let turns = history.turns()?;
        let conversation = Conversation::new(history, &turns);
        let mut sought = Vec::from_iter(conversation.id_bar());
        for beginning in conversation.beginnings().take_while(|_| self.has_bars_by_content) {
            if view.bars(&Bar::start_for(beginning.messages))?.next().transpose()?.is_some() {
                sought.extend(conversation.bars_sought(beginning));
            }
        }
        let mut found = Vec::from_iter(self.remains.find(history, &turns, &conversation).cloned());
        for bar in sought {
            if view.erasure_index(&Erasure::Series(bar.clone()))?.is_some() {
                found.push(bar);
            }
        }
        Ok(found)
    }
}

/// The erased histories that a bar on a name or a series covers. The bar's own leaf is at `bar_index`.
fn covered(view: &View<'_>, bar: &Bar, bar_index: u64) -> Result<Vec<RomLeaf>> {
    let mut indexes = Vec::from_iter(bar.name().map(|id| view.rom_index(&id)).transpose()?.flatten());
    if let Some(series) = bar.series() {
        // `.` is the character after `-`.
        let [first, end] = ['-', '.'].map(|next| format!("rom/{}{next}", series.replacen("://", "/", 1)));
        for row in view.range(Table::Paths, (Bound::Included(first.as_bytes()), Bound::Excluded(end.as_bytes())))? {
            indexes.push(owner(&row?.1)?);
        }
    }
    let mut roms = Vec::new();
    for index in indexes.into_iter().filter(|&index| index < bar_index) {
        let row = view.ledger_row(index)?;
        if let Leaf::Rom(rom) = row.leaf()?
            && row.place.extent().is_none()
            && bar.series().is_none_or(|series| series_of(&rom.id) == Some(series))
        {
            roms.push(rom);
        }
    }
    Ok(roms)
}
