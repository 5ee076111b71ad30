//! The archive as a whole: its identity, its checkpoints, its leaves, its size and its verification.

use wip_interface::{OperationResult, WipType, interface};

use super::Target;
use crate::base::error::Result;
use crate::format::tlog::Checkpoint;
use crate::worldspace::browse::{Page, SurveyState, VerificationState};
use crate::worldspace::paging::{DEFAULT_LIMIT, Row};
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

    /// Begins a verification and does not wait for it. `verification` tells how it stands.
    fn begin_verification(
        &self,
        /// Also execute every run again from its records. No capability is called.
        deep: Option<bool>,
    ) -> OperationResult<Outcome<VerificationStatus>>;

    /// Tells how far the verification under way has come, or else gives the last one's report.
    fn verification(&self) -> OperationResult<Outcome<VerificationStatus>>;

    /// Gives what the archive holds, the space that each kind takes, and its growth. Counting a large archive for the
    /// first time takes a while: call again while there is `progress`.
    fn usage(&self) -> OperationResult<Outcome<UsageStatus>>;

    /// Lists the erasures, newest first. Each has `what`, `reason`, `at`, `by` and `signed_by`.
    fn erasures(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<ErasurePage>>;

    /// Lists every key that the root has trusted, revoked ones too, oldest first.
    fn keys(&self) -> OperationResult<Outcome<Json>>;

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

#[derive(WipType)]
pub struct ErasurePage {
    items: Vec<Json>,
    next: Option<String>,
}

/// How many of the ledger's leaves have been read.
#[derive(WipType)]
pub struct LeafProgress {
    done: u64,
    total: u64,
}

#[derive(WipType)]
pub struct UsageStatus {
    /// `stats` and `growth`, as of the last count.
    latest: Option<Json>,
    /// While a count is under way.
    progress: Option<LeafProgress>,
}

/// It is empty if there has been no verification, or if the keys have changed since the last.
#[derive(Default, WipType)]
pub struct VerificationStatus {
    /// While one is under way.
    progress: Option<LeafProgress>,
    report: Option<Json>,
    finished_at: Option<String>,
}

impl VerificationStatus {
    fn of(state: VerificationState) -> Result<Self> {
        Ok(match state {
            VerificationState::Idle => Self::default(),
            VerificationState::Running { done, total } => {
                Self { progress: Some(LeafProgress { done, total }), ..Self::default() }
            }
            VerificationState::Finished { report, at } => {
                Self { progress: None, report: Some(Json::of(&report?)?), finished_at: Some(at.to_string()) }
            }
        })
    }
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

    fn begin_verification(&self, deep: Option<bool>) -> OperationResult<Outcome<VerificationStatus>> {
        attempt(|| {
            self.view.begin_verification(deep.unwrap_or(false))?;
            VerificationStatus::of(self.view.verification()?)
        })
    }

    fn verification(&self) -> OperationResult<Outcome<VerificationStatus>> {
        attempt(|| VerificationStatus::of(self.view.verification()?))
    }

    fn usage(&self) -> OperationResult<Outcome<UsageStatus>> {
        attempt(|| {
            let SurveyState { latest, progress } = self.view.survey()?;
            let progress = progress.map(|(done, total)| LeafProgress { done, total });
            Ok(UsageStatus { latest: latest.as_ref().map(Json::of).transpose()?, progress })
        })
    }

    fn erasures(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<ErasurePage>> {
        attempt(|| {
            let Page { items, next } = self.view.erasure_page(after, limit.unwrap_or(DEFAULT_LIMIT))?;
            Ok(ErasurePage { items: items.iter().map(Json::of).collect::<Result<_>>()?, next })
        })
    }

    fn keys(&self) -> OperationResult<Outcome<Json>> {
        attempt(|| Json::of(&self.view.archive().keys()?))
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
