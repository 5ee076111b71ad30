//! Proofs that a stranger can check with an archive's verifier key alone.

mod consistency;
mod evidence;
mod rom;
mod wire;

pub use consistency::ConsistencyProof;
pub use evidence::AsOf;
pub(crate) use evidence::{Evidence, SignedTree, require_origin};
pub use rom::{Proof, ProvenRom};
