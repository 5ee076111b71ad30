//! The checks that only a deep verification makes.

use crate::archive::Reader;
use crate::archive::check::{FindingKind, Findings, Site};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::RomKind;
use crate::format::history::History;
use crate::format::leaf::{Leaf, RomLeaf};
use crate::format::plan::Plan;
use crate::{replay, run};

/// Parses each ROM in the first `size` leaves as its kind, and re-executes each run.
pub(super) fn check(reader: &Reader, size: u64, faults: &mut Findings) -> Result<()> {
    for entry in reader.ledger(0).take(size as usize) {
        let Some(entry) = faults.note(FindingKind::Leaf, Site::AfterLeaves, entry)? else { break };
        let (kind, checked) = match &entry.leaf {
            _ if !entry.has_content() => continue,
            Leaf::Rom(rom) => (FindingKind::InvalidRom, parse_again(reader, entry.index(), rom)),
            Leaf::Run(segment) if segment.seq == 0 => {
                (FindingKind::Run, run::reexecute(reader, &segment.run).map(drop))
            }
            _ => continue,
        };
        // What rests on erased content cannot be checked, and the scan has listed a revoked key's work as distrusted.
        if let Err(error) = checked
            && error.kind() != ErrorKind::Erased
            && !error.has_cause(&ErrorCause::KeyRevoked)
        {
            // Bytes that cannot be read say nothing about whether they were a valid ROM or run.
            let kind = if error.has_cause(&ErrorCause::ArchiveDamaged) { FindingKind::Content } else { kind };
            faults.add_error(kind, Site::Leaf(entry.index()), entry.leaf.content_id(), error)?;
        }
        if faults.is_full() {
            break;
        }
    }
    Ok(())
}

fn parse_again(reader: &Reader, index: u64, rom: &RomLeaf) -> Result<()> {
    let bytes = || reader.with_ledger(|ledger| ledger.content_at(index, &Leaf::Rom(rom.clone())));
    let agrees = match rom.id.kind() {
        RomKind::Plan => Plan::parse(&bytes()?).map(|plan| plan.digest() == rom.digest),
        RomKind::History => History::from_stored(&rom.id, bytes()?, rom.turns.as_deref())
            .map(|history| Some(history.rom_hash()) == rom.rom_hash),
        RomKind::Dump => replay::check_dump(reader, rom, &bytes()?).map(|()| true),
        RomKind::Material => Ok(true),
    };
    match agrees {
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::corrupt(format!("{} does not have the hash that its leaf gives", rom.id))),
        Err(error) => Err(error.with_context(format_args!("{} is not a valid {}", rom.id, rom.id.kind()))),
    }
}
