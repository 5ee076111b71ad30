//! The archive as a Worldspace of the Web Interface Protocol (WIP), and the HTTP server in front of it.

mod call;
mod documents;
mod drivers;
mod kept;
mod operations;
mod paging;
mod subject;
mod tree;
mod values;
mod view;
mod worldspace;
mod written;

pub(crate) use drivers::STACK_BYTES;
pub use subject::{Right, Subject};
pub(crate) use worldspace::Worldspace;
#[cfg(feature = "mcp")]
pub(crate) use {
    operations::APPROVAL,
    tree::path_of,
    values::from_json,
    worldspace::wire_limits,
    written::{Members, is_string, require_small, write_json},
};
