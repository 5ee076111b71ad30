//! Verification, proofs and upkeep.
