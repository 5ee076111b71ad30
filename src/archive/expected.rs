//! Holding a ROM to a hash that the caller knows from elsewhere, before it is saved or after it is loaded.

use super::RomInfo;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind};
use crate::format::history::History;

impl RomId {
    /// Checks, before saving, that `bytes` have the digest that their sender gave. For a plan, give its
    /// [text](crate::Plan::text). For a history, use [`History::expect_hash`].
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let id: romdb::RomId = "material://docs/policy".parse()?;
    /// let expected = romdb::Digest::of("Refunds need an approval.");
    /// assert!(id.expect_digest(b"Refunds are free.", expected).is_err());
    ///
    /// id.expect_digest(b"Refunds need an approval.", expected)?;
    /// archive.save_material(&id, "Refunds need an approval.")?;
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Corrupt* if the bytes have another digest.
    pub fn expect_digest(&self, bytes: &[u8], expected: Digest) -> Result<()> {
        let digest = Digest::of(bytes);
        if digest == expected { Ok(()) } else { Err(not_to_be_saved(self, digest, expected)) }
    }
}

impl History {
    /// Checks, before saving, that `expected` is the history's ROM hash or the digest of its Markdown.
    ///
    /// # Errors
    /// *Corrupt* if it is neither.
    pub fn expect_hash(&self, expected: Digest) -> Result<()> {
        if expected == self.rom_hash() || expected == Digest::of(self.markdown()) {
            return Ok(());
        }
        Err(not_to_be_saved(self.id(), self.rom_hash(), expected))
    }
}

impl RomInfo {
    /// Checks that `expected` is the ROM's digest or its ROM hash, without reading its bytes.
    ///
    /// # Errors
    /// *Corrupt* if it is neither.
    pub fn expect_hash(&self, expected: Digest) -> Result<()> {
        self.require_hash(expected)
    }

    /// *Corrupt* unless `expected` is the ROM's digest or its ROM hash.
    pub(crate) fn require_hash(&self, expected: Digest) -> Result<()> {
        if self.has_hash(expected) {
            return Ok(());
        }
        let message = format!("{} has the hash {}, not the expected {expected}", self.id(), self.rom_hash());
        Err(mismatch(self.id().kind(), message))
    }
}

pub(super) fn not_to_be_saved(id: &RomId, found: Digest, expected: Digest) -> Error {
    mismatch(id.kind(), format!("{id} would have the hash {found}, not the expected {expected}"))
        .with_help("nothing was saved")
}

fn mismatch(kind: RomKind, message: String) -> Error {
    kind.with_aikernel_code(Error::corrupt(message).with_code("HASH_MISMATCH"))
}
