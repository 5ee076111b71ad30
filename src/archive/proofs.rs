//! Making proofs from the ledger. Each proof is checked before it is returned, so a damaged archive gives none.

use std::collections::BTreeSet;

use super::ledger::Ledger;
use super::{Reader, RomInfo};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::RomRef;
use crate::base::limits;
use crate::base::prefix::RomPrefix;
use crate::format::leaf::Leaf;
use crate::format::proof::{ConsistencyProof, Evidence, PrefixProof, Proof, SignedTree, require_origin};
use crate::format::tlog::{Checkpoint, Signature};

impl Reader {
    /// Proves a ROM, erased or not, under the newest checkpoint.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// archive.save_material(&id, "No refunds.")?;
    /// let proof = archive.prove(&id)?;
    /// assert_eq!(proof.check(archive.verifier_key(), b"No refunds.")?.id, id);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`info`](Self::info).
    pub fn prove(&self, rom: impl Into<RomRef>) -> Result<Proof> {
        let proof = self.with_ledger(|ledger| Proof::of(ledger, ledger.rom(&rom.into())?.index))?;
        proof.check_leaf(self.verifier_key())?;
        Ok(proof)
    }

    /// Proves every ROM under `prefix`, erased or not, under the newest checkpoint. [`PrefixProof`] has an example, and
    /// says what such a proof cannot show.
    ///
    /// A ROM that a distrusted key saved is left out once it is erased.
    ///
    /// # Errors
    /// *Not found* if there is no such ROM; *limit* past [`limits::PROOF_ROMS`] or [`limits::PROOF_BYTES`]; otherwise as
    /// [`info`](Self::info) for any of the ROMs.
    pub fn prove_prefix(&self, prefix: &RomPrefix) -> Result<PrefixProof> {
        let listed_from = self.checkpoint()?.size();
        let mut roms = BTreeSet::new();
        for rom in self.list(prefix.as_str()) {
            roms.insert(rom?.index);
            require_few_enough(&roms, prefix)?;
        }
        let proof = self.with_ledger(|ledger| {
            // The listing took many transactions, so it may lack a ROM that this checkpoint covers.
            for index in listed_from..ledger.head.size() {
                if matches!(ledger.row(index)?.0.leaf()?, Leaf::Rom(rom) if prefix.strip(&rom.id).is_some()) {
                    roms.insert(index);
                    require_few_enough(&roms, prefix)?;
                }
            }
            let shown = ledger.leaves_to_show(&roms)?;
            if shown.is_empty() {
                let message = format!("the archive has no ROM under {prefix}");
                return Err(Error::not_found(message).with_cause(ErrorCause::RomNotFound));
            }
            PrefixProof::of(ledger, prefix, shown)
        })?;
        limits::check(format_args!("the proof of {prefix}"), proof.to_string().len(), limits::PROOF_BYTES)
            .map_err(|error| error.with_help(SPLIT))?;
        proof.check_leaves(self.verifier_key())?;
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

const SPLIT: &str = "prove each of its subfolders by itself";

fn require_few_enough(roms: &BTreeSet<u64>, prefix: &RomPrefix) -> Result<()> {
    if roms.len() <= limits::PROOF_ROMS {
        return Ok(());
    }
    let message = format!("{prefix} has more ROMs than the limit of {} for one proof", limits::PROOF_ROMS);
    Err(Error::limit(message).with_help(SPLIT))
}

impl Ledger<'_> {
    /// The leaves that prove the ROMs at `roms`: their own, and the erasure of each that is erased.
    fn leaves_to_show(&self, roms: &BTreeSet<u64>) -> Result<Vec<u64>> {
        let mut shown = Vec::with_capacity(roms.len());
        for &index in roms {
            let signed = self.signed(index)?;
            let rom = RomInfo::new(self, &signed)?;
            match (rom.is_erased(), signed.standing) {
                (false, standing) => shown.push(standing.map(|()| index)?),
                (true, Ok(())) => {
                    shown.push(index);
                    for erasure in &PrefixProof::erasures_of(&rom.leaf) {
                        // If a stolen key signed the first erasure, only the root's acknowledgement can be shown.
                        shown.extend(self.view.erasure_indexes(erasure)?.last().transpose()?);
                    }
                }
                // Erasing a forged ROM is how its owner deals with it. No proof can show its leaf.
                (true, Err(_)) => {}
            }
        }
        Ok(shown)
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
