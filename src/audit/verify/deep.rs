//! The checks that only a deep verification makes.

use super::MOST_FINDINGS;
use super::report::Findings;
use crate::archive::Reader;
use crate::archive::store::Place;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::RomKind;
use crate::format::history::History;
use crate::format::leaf::{Leaf, RomLeaf};
use crate::format::plan::Plan;

/// Checks redb's page checksums, and reads everything in the first `size` leaves as its kind.
pub(super) fn check(reader: &Reader, size: u64, faults: &mut Findings) -> Result<()> {
    faults.note(
        size,
        None,
        reader.store().check_pages().map_err(|error| error.with_context("redb's page checksums")),
    )?;
    for entry in reader.ledger(0).take(size as usize) {
        let Some(entry) = faults.note(size, None, entry)? else { break };
        let checked = match &entry.leaf {
            _ if entry.place == Place::Nowhere => Ok(()),
            Leaf::Rom(rom) => parse_again(reader, entry.index(), rom),
            Leaf::Run(segment) if segment.seq == 0 => reader.reexecute(&segment.run).map(drop),
            _ => Ok(()),
        };
        // What is erased cannot be checked, and what is distrusted is listed apart.
        if !matches!(&checked, Err(error) if error.kind() == ErrorKind::Erased || error.has_cause(&ErrorCause::KeyRevoked))
        {
            faults.note(entry.index(), entry.leaf.subject(), checked)?;
        }
        if faults.weight >= MOST_FINDINGS {
            break;
        }
    }
    Ok(())
}

fn parse_again(reader: &Reader, index: u64, rom: &RomLeaf) -> Result<()> {
    let bytes =
        || reader.with_ledger(|ledger| ledger.content(&Leaf::Rom(rom.clone()), ledger.view.ledger_row(index)?.place));
    let agrees = match rom.id.kind() {
        RomKind::Plan => Plan::parse(&bytes()?).map(|plan| plan.digest() == rom.digest),
        RomKind::History => History::from_stored(&rom.id, bytes()?, rom.turns.as_deref())
            .map(|history| Some(history.rom_hash()) == rom.rom_hash),
        RomKind::Dump => reader.check_dump(rom, &bytes()?).map(|()| true),
        RomKind::Material => Ok(true),
    };
    match agrees {
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::corrupt(format!("{} does not have the hash that its leaf gives", rom.id))),
        Err(error) => Err(error.with_context(format_args!("{} is not a valid {}", rom.id, rom.id.kind()))),
    }
}
