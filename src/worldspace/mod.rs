//! The archive as a tree of objects with operations, and the rights to call them. HTTP and MCP both serve this tree.
//!
//! The tree is published through the *Web Interface Protocol* (WIP), which the `wip-*` crates implement. A *Worldspace*
//! is WIP's name for a tree of *objects*, each at a path such as `/rom/dsl/agent/plan1`. An object has *interfaces*,
//! and an interface is a set of typed *operations*. A client makes three kinds of request: it observes an object,
//! fetches the description of an interface, or calls an operation.
//!
//! A [`Subject`] is the person or service that makes a request. It has [`Right`]s in some namespaces.
//!
//! Invariants:
//! - An operation finds ROMs, runs and streams through [`view::View`]. Whatever the subject may not read gets the same
//!   answer as what does not exist.
//! - Rights, trust and erasure are checked at every request, even if the content comes from the cache.
//! - A request takes memory in proportion to its size, or to the number of ids with a label that it names, or to the
//!   number of unfinished runs, or to what it erases. Nothing that is kept between requests grows with the archive.
//! - The text of an I/O error or of a bug goes to the log, and never to the client.
//! - Nothing here is async or touches the network. `server` and `mcp` carry the requests.

mod answer;
mod background;
pub(crate) mod browse;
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
mod waiters;

pub(crate) use drivers::STACK_BYTES;
#[cfg(feature = "server")]
pub(crate) use operations::direct::{EventItem, EventsRequest, OpenGate, Part, SettleAs, SettleRequest};
pub(crate) use state::Worldspace;
pub use subject::{Right, Subject};
pub(crate) use values::BUG_MESSAGE;
#[cfg(feature = "server")]
pub(crate) use view::View;
#[cfg(feature = "mcp")]
pub(crate) use {
    operations::APPROVAL,
    raw_json::{Members, is_string, require_small, write_json},
    state::wire_limits,
    tree::{path_of, path_of_stream},
    values::from_json,
};
