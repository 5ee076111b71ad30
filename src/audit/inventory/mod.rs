//! Lists of digests that other tools read and write. `write` makes an inventory, and `read` takes a list in.

mod read;
mod write;

pub use read::parse_digest_list;
pub use write::{Inventory, InventoryFormat};
