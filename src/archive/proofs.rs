//! Making proofs from the ledger. Each proof is checked before it is returned, so a damaged archive gives none.

use super::Reader;
use super::ledger::Ledger;
use crate::base::error::Result;
use crate::base::id::RomRef;
use crate::format::proof::{ConsistencyProof, Evidence, Proof, SignedTree, require_origin};
use crate::format::tlog::{Checkpoint, Signature};

impl Reader {
    /// Proves a ROM, erased or not, under the newest checkpoint.
    ///
    /// # Errors
    /// As [`info`](Self::info).
    pub fn prove(&self, rom: impl Into<RomRef>) -> Result<Proof> {
        let proof = self.with_ledger(|ledger| Proof::of(ledger, ledger.rom(&rom.into())?.index))?;
        proof.check_leaf(self.verifier_key())?;
        Ok(proof)
    }

    /// Proves that the newest checkpoint extends `old`.
    ///
    /// # Errors
    /// *Diverged* if the file is older than `old` or a fork of it, and *untrusted* if `old` is not this archive's.
    pub fn prove_since(&self, old: &Checkpoint) -> Result<ConsistencyProof> {
        require_origin(old, self.verifier_key())?;
        let proof = self.with_ledger(|ledger| ConsistencyProof::of(ledger, old))?;
        proof.check(self.verifier_key(), old)?;
        Ok(proof)
    }

    /// Evidence for the leaves at `indexes` under the newest checkpoint. It fails unless every one is trusted.
    pub(crate) fn prove_leaves(&self, indexes: impl IntoIterator<Item = u64>) -> Result<Evidence> {
        let evidence = self.with_ledger(|ledger| Evidence::gather(ledger, indexes))?;
        evidence.check(self.verifier_key())?;
        Ok(evidence)
    }
}

impl SignedTree for Ledger<'_> {
    fn checkpoint(&self) -> Checkpoint {
        Ledger::checkpoint(self)
    }

    fn keys_at(&self) -> Option<u64> {
        self.head.keys_at
    }

    fn leaf_bytes(&self, index: u64) -> Result<Vec<u8>> {
        Ok(self.row(index)?.0.bytes().to_vec())
    }

    fn signature_covering(&self, index: u64) -> Result<(u64, Signature)> {
        self.view.signature_covering(index)
    }
}
