//! Proofs that a stranger can check with an archive's verifier key alone.
//!
//! A [`Proof`] shows that a ROM is in the archive. A [`PrefixProof`] shows that for many ROMs under one prefix, and an
//! [`EventProof`] for one event of a stream. A [`ConsistencyProof`] shows that the archive has only grown since a
//! checkpoint. All rest on *evidence*: some of the ledger's leaves, with the hashes and signatures that link those leaves
//! to the root key. A replay bundle carries evidence too.
//!
//! Parsing a proof checks only its form. Nothing in a proof may be believed until its `check` method succeeds.

mod consistency;
mod event;
mod evidence;
mod kind;
mod prefix;
mod rom;
mod wire;

pub use consistency::ConsistencyProof;
pub use event::{EventProof, ProvenEvent};
pub use evidence::AsOf;
pub(crate) use evidence::{Evidence, SignedTree, require_origin};
pub use kind::ProofKind;
pub use prefix::{PrefixProof, ProvenFile, ProvenPrefix};
pub use rom::{Proof, ProvenRom};
