//! Calling the operations from inside the server, with Rust's types in place of the wire's. The console does that.
//!
//! Each method finds its object in the tree and passes the interface's access rule, as a client's call does.

mod records;
mod runs;

use wip_interface::OperationResult;

use super::Target;
use crate::base::error::{Error, Result};
use crate::base::stream_id::AnyId;
use crate::format::leaf::TrustedKey;
use crate::format::tlog::Checkpoint;
use crate::worldspace::tree::{Node, path_of, path_of_stream};
use crate::worldspace::values::{self, Outcome};
use crate::worldspace::view::View;

pub(crate) use records::{EventItem, EventsRequest, Part};
pub(crate) use runs::{OpenGate, SettleAs, SettleRequest};

impl View {
    /// The object `id`, if the subject may call `interface` on it.
    fn object(&self, id: impl Into<AnyId>, interface: &str) -> Result<Target> {
        let id = id.into();
        let (kind, path) = match &id {
            AnyId::Rom(rom) => ("ROM", path_of(rom)),
            AnyId::Run(run) => ("run", format!("/runs/{run}")),
            AnyId::Stream(stream) => ("stream", path_of_stream(stream)),
        };
        let missing = || {
            Error::not_found(format!("there is no {kind} {id}"))
                .with_help("it may be in a namespace that you may not read")
        };
        let node = Node::at(self, &path)?.filter(Node::has_id).ok_or_else(missing)?;
        self.require_right_to(interface, "do this")?;
        Ok(Target::new(self, &path, node))
    }

    fn may_call(&self, interface: &str) -> bool {
        self.space.interfaces.lacking(&self.subject, interface).is_none()
    }

    /// Whether the subject may look at the archive as a whole.
    pub(crate) fn may_audit(&self) -> bool {
        self.may_call("audit")
    }

    pub(crate) fn checkpoint(&self) -> Result<Checkpoint> {
        self.require_right_to("ledger", "read the ledger")?;
        self.archive().checkpoint()
    }

    pub(crate) fn keys(&self) -> Result<Vec<TrustedKey>> {
        self.require_right_to("audit", "list the keys")?;
        self.archive().keys()
    }

    /// What the subject may be told of `error`.
    pub(crate) fn for_client(&self, error: Error) -> Error {
        values::for_client(self.redacted_if_damage(error))
    }
}

/// The value or the error of an operation.
fn result_of<T>(called: OperationResult<Outcome<T>>) -> Result<T> {
    called.map_err(|_| Error::internal("an operation did not give its error as a result"))?.into_result()
}
