//! The formats of the transparency log, which shows that an archive's ledger has only ever grown.
//!
//! The ledger's leaves are hashed into a Merkle tree, as RFC 6962 defines. A *complete subtree* covers 2^`height`
//! leaves, starting at leaf `number` × 2^`height`. Its hash never changes as the tree grows, and every root and proof
//! is computed from such hashes. A *tile* is a group of hashes that is stored together. A *checkpoint* is a tree's size
//! and root, signed, in the format of <https://c2sp.org/tlog-checkpoint>.

mod checkpoint;
mod merkle;
mod peaks;
mod tile;

pub use checkpoint::Checkpoint;
pub(crate) use checkpoint::{Signature, signed_text};
pub(crate) use merkle::*;
pub(crate) use peaks::Peaks;
pub(crate) use tile::{Frontier, Tile, TileId};
