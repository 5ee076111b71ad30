//! The archive as a Worldspace of the Web Interface Protocol (WIP), and the HTTP server in front of it.

mod answer;
mod call;
mod documents;
mod drivers;
mod operations;
mod paging;
mod raw_json;
mod read_cache;
mod state;
mod subject;
mod tree;
mod values;
mod view;

pub(crate) use drivers::STACK_BYTES;
pub(crate) use state::Worldspace;
pub use subject::{Right, Subject};
pub(crate) use values::BUG_MESSAGE;
#[cfg(feature = "mcp")]
pub(crate) use {
    operations::APPROVAL,
    raw_json::{Members, is_string, require_small, write_json},
    state::wire_limits,
    tree::path_of,
    values::from_json,
};
