//! The transparency log's formats: RFC 6962 trees, their tiles, and C2SP checkpoints.

mod checkpoint;
mod merkle;
mod tile;

pub use checkpoint::Checkpoint;
pub(crate) use checkpoint::{Signature, signed_text};
pub(crate) use merkle::*;
pub(crate) use tile::{Frontier, Tile, TileId};
