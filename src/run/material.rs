//! Materials: the ROMs that a run hands to its capabilities.

use std::fmt;
use std::sync::Arc;

use crate::archive::Reader;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::{RomId, RomRef};

/// A ROM that was pinned to a run when it started.
#[derive(Clone)]
pub struct Material {
    pub(crate) id: RomId,
    pub(crate) digest: Digest,
    pub(crate) bytes: Arc<Vec<u8>>,
}

impl Material {
    /// The ROM's id.
    pub fn id(&self) -> &RomId {
        &self.id
    }

    /// The digest of its bytes.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for Material {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Material").field(&self.id).field(&self.digest).finish()
    }
}

/// Loads a ROM as a material, with every check.
pub(super) fn load(reader: &Reader, rom: impl Into<RomRef>) -> Result<Material> {
    let rom = reader.load(rom)?;
    let (id, digest) = (rom.info().id().clone(), rom.info().digest());
    Ok(Material { id, digest, bytes: Arc::new(rom.into_bytes()) })
}
