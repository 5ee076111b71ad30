//! Which members a bundle has, and how large they may be. Reading and writing a bundle both follow these rules.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::format::dump::Dump;

pub(super) const DUMP: &str = "dump.md";
pub(super) const PROOF: &str = "proof";
pub(super) const OBJECTS: &str = "objects/";

const PROOF_BYTES: usize = 256 << 20;
/// An object may hold a run's value as JSON, whose escapes can take six bytes for each byte of the value.
const OBJECT_BYTES: usize = 8 * limits::VALUE_BYTES;

pub(super) fn object_name(digest: Digest) -> String {
    format!("{OBJECTS}{}", digest.to_hex())
}

/// Refuses a bundle that lacks a member of `dump`, has any other member, or is past a limit. `sizes` holds each
/// member's name and expanded size.
pub(super) fn check_layout(dump: &Dump, sizes: &BTreeMap<String, u64>) -> Result<()> {
    let records = object_name(dump.fields().records_hash);
    let mut wanted: BTreeSet<_> = dump.objects().into_iter().map(object_name).collect();
    wanted.extend([DUMP.to_owned(), PROOF.to_owned()]);
    for (name, &size) in sizes {
        if !wanted.remove(name) {
            return Err(Error::corrupt(format!("the bundle has `{name:.200}`, which its dump does not refer to")));
        }
        if *name != records {
            let limit = if name == PROOF { PROOF_BYTES } else { OBJECT_BYTES };
            limits::check(format_args!("the bundle's {name}"), saturate(size), limit)?;
        }
    }
    if sizes.values().fold(0_u64, |sum, size| sum.saturating_add(*size)) > limits::BUNDLE_BYTES {
        return Err(Error::limit(format!("the bundle expands past the limit of {} GiB", limits::BUNDLE_BYTES >> 30)));
    }
    wanted.first().map_or(Ok(()), |name| Err(lacks(name)))
}

pub(super) fn saturate(size: u64) -> usize {
    usize::try_from(size).unwrap_or(usize::MAX)
}

pub(super) fn lacks(name: &str) -> Error {
    Error::corrupt(format!("the bundle lacks {name}"))
}
