//! The archive as a whole: its identity, its checkpoints, its leaves and its verification.

use wip_interface::{OperationResult, WipType, interface};

use super::Target;
use crate::format::tlog::Checkpoint;
use crate::worldspace::paging::Row;
use crate::worldspace::values::{Json, Outcome, attempt};

/// The archive.
#[interface]
pub trait Archive {
    /// Tells which archive this is, who you are, and what you may do where.
    fn about(&self) -> OperationResult<Outcome<About>>;
}

/// The signed log of every change.
#[interface]
pub trait Ledger {
    /// Gives the newest signed checkpoint. Keep it to find out later whether the archive was rolled back.
    fn checkpoint(&self) -> OperationResult<Outcome<String>>;

    /// Gives a proof that the archive has only grown since an earlier checkpoint.
    fn prove_since(&self, checkpoint: String) -> OperationResult<Outcome<String>>;
}

/// Auditing the whole archive.
#[interface]
pub trait Audit {
    /// Checks every object, record, leaf and signature. If that takes long it answers `busy` and goes on: call again.
    fn verify(&self) -> OperationResult<Outcome<Json>>;

    /// Lists the ledger's leaves, exactly as hashed.
    fn leaves(
        &self,
        /// The index of the last leaf that you have.
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<LeafPage>>;
}

#[derive(WipType)]
pub struct About {
    origin: String,
    /// As this server states it. To rely on a proof, get the key some other way.
    verifier_key: String,
    subject: String,
    rights: Vec<String>,
    /// `*` is every namespace.
    namespaces: Vec<String>,
}

#[derive(WipType)]
pub struct LeafPage {
    items: Vec<String>,
    next: Option<String>,
}

impl Archive for Target {
    fn about(&self) -> OperationResult<Outcome<About>> {
        attempt(|| {
            let (key, subject) = (self.view.archive().verifier_key(), &self.view.subject);
            Ok(About {
                origin: key.origin().into(),
                verifier_key: key.to_string(),
                subject: subject.name().into(),
                rights: subject.rights.iter().map(ToString::to_string).collect(),
                namespaces: subject.namespace_names(),
            })
        })
    }
}

impl Ledger for Target {
    fn checkpoint(&self) -> OperationResult<Outcome<String>> {
        attempt(|| Ok(self.view.archive().checkpoint()?.to_string()))
    }

    fn prove_since(&self, checkpoint: String) -> OperationResult<Outcome<String>> {
        attempt(|| Ok(self.view.archive().prove_since(&Checkpoint::from_bytes(checkpoint.as_bytes())?)?.to_string()))
    }
}

impl Audit for Target {
    fn verify(&self) -> OperationResult<Outcome<Json>> {
        attempt(|| Json::of(&self.view.verify()?))
    }

    fn leaves(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<LeafPage>> {
        attempt(|| {
            let from = self.view.position::<u64>(after)?.map_or(0, |index| index.saturating_add(1));
            let rows = self.view.archive().ledger(from).map(|leaf| {
                leaf.map(|leaf| Row::shown(leaf.index(), Some(leaf.json().to_owned())).weighing(leaf.json().len()))
            });
            self.view.page(limit, rows).map(|(items, next)| LeafPage { items, next })
        })
    }
}
