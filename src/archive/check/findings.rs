//! What is wrong with an archive, gathered as it is found.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::base::error::{Error, ErrorCause, Result};

/// After this many messages and affected ids, a check stops and says so.
const MOST_FINDINGS: usize = 100_000;

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Which part of the archive is at fault.
    pub kind: FindingKind,
    /// The index of the leaf where it was found, or of the first such leaf. `None` if it is about no one leaf.
    pub ledger_index: Option<u64>,
    /// What is wrong.
    pub message: String,
    /// The ids of the ROMs, runs and streams that it bears on.
    pub affects: Vec<String>,
}

/// Which part of an archive a [`Finding`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// The bytes of a ROM, an event or a run's records are altered, unreadable, missing, or still there after an erasure.
    Content,
    /// A leaf is missing or unreadable, or says something that no leaf may say in its place.
    Leaf,
    /// The Merkle tree's stored hashes do not match the leaves or each other.
    Tree,
    /// A commit's signature is missing, or does not match the ledger.
    Signature,
    /// A key signed something that its roles do not allow.
    Role,
    /// A key signed something at a point of the ledger where it is revoked.
    Revoked,
    /// An erasure broke a hold or the least age, or a stolen key signed it. The root key can acknowledge that.
    Erasure,
    /// An index lacks a row, or has one that no leaf made.
    Index,
    /// A run's segments do not form a chain, or its records are not what its plan would have made.
    Run,
    /// A plan, a history or a dump is not valid as its kind. Only a deep verification finds this.
    InvalidRom,
    /// The file's own structure, such as its header or the head of a frame, is damaged.
    File,
    /// The archive does not extend an earlier checkpoint: it is an older copy, or a fork.
    Checkpoint,
    /// There were too many faults to list, so the rest of the archive was not checked.
    TooMany,
}

impl FindingKind {
    /// The kind's stable name, such as `invalid_rom`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Content => "content",
            Self::Leaf => "leaf",
            Self::Tree => "tree",
            Self::Signature => "signature",
            Self::Role => "role",
            Self::Revoked => "revoked",
            Self::Erasure => "erasure",
            Self::Index => "index",
            Self::Run => "run",
            Self::InvalidRom => "invalid_rom",
            Self::File => "file",
            Self::Checkpoint => "checkpoint",
            Self::TooMany => "too_many",
        }
    }
}

/// Where a finding belongs in a report. Findings are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Site {
    /// About the archive as a whole, and worth reading before what it may explain.
    First,
    Leaf(u64),
    /// About the archive as a whole, and perhaps only the result of a fault at some leaf.
    AfterLeaves,
    Last,
}

/// Findings being gathered. Those with one message become one.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    by_message: BTreeMap<String, Gathered>,
    /// How many messages and ids have been added, which is what their memory grows with.
    weight: usize,
}

#[derive(Debug)]
struct Gathered {
    kind: FindingKind,
    first_site: Site,
    affects: BTreeSet<String>,
}

impl Findings {
    pub(crate) fn add(
        &mut self,
        kind: FindingKind,
        site: Site,
        message: impl Into<String>,
        affects: impl IntoIterator<Item = String>,
    ) {
        let new = Gathered { kind, first_site: site, affects: BTreeSet::new() };
        let gathered = self.by_message.entry(message.into()).or_insert(new);
        let before = gathered.affects.len();
        gathered.affects.extend(affects);
        // Threads finish in any order, and the report must not depend on that.
        if site < gathered.first_site {
            (gathered.kind, gathered.first_site) = (kind, site);
        }
        self.weight += (gathered.affects.len() - before).max(1);
    }

    /// Records `error` as a finding. An error that says nothing about the archive is returned, and ends the check.
    pub(crate) fn add_error(
        &mut self,
        kind: FindingKind,
        site: Site,
        affects: Option<&str>,
        error: Error,
    ) -> Result<()> {
        if error.is_incidental() {
            return Err(error);
        }
        self.add(kind, site, format!("{error:#}"), affects.map(str::to_owned));
        Ok(())
    }

    /// Gives the value of `outcome`, or treats its error as [`add_error`](Self::add_error) does.
    pub(crate) fn note<T>(&mut self, kind: FindingKind, site: Site, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) => self.add_error(kind, site, None, error).map(|()| None),
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        for (message, Gathered { kind, first_site, affects }) in other.by_message {
            self.add(kind, first_site, message, affects);
        }
    }

    /// Drops each finding that begins at a leaf for which `is_explained` holds.
    pub(super) fn drop_at_leaves(&mut self, is_explained: impl Fn(u64) -> bool) {
        self.by_message.retain(|_, it| !matches!(it.first_site, Site::Leaf(index) if is_explained(index)));
    }

    /// The empty `affects` of each fault of a leaf that names no ROM or run, by the index of that leaf.
    pub(super) fn unnamed_leaves(&mut self) -> BTreeMap<u64, &mut BTreeSet<String>> {
        let unnamed = self.by_message.values_mut().filter(|it| it.kind == FindingKind::Leaf && it.affects.is_empty());
        unnamed
            .filter_map(|it| if let Site::Leaf(index) = it.first_site { Some((index, &mut it.affects)) } else { None })
            .collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_message.is_empty()
    }

    /// How many more messages and ids may be added before the check should stop.
    pub(super) fn room(&self) -> usize {
        MOST_FINDINGS.saturating_sub(self.weight)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.room() == 0
    }

    pub(crate) fn into_sorted(self) -> Vec<Finding> {
        let mut findings: Vec<_> = self.by_message.into_iter().collect();
        findings.sort_by_key(|(_, gathered)| gathered.first_site);
        let finding = |(message, Gathered { kind, first_site, affects })| {
            let ledger_index = if let Site::Leaf(index) = first_site { Some(index) } else { None };
            Finding { kind, ledger_index, message, affects: affects.into_iter().collect() }
        };
        findings.into_iter().map(finding).collect()
    }
}

/// The first of `faults`, and how many more there are. `None` if there is none.
pub(crate) fn summary(faults: &[Finding]) -> Option<String> {
    let Finding { message, affects, .. } = faults.first()?;
    let affected = match &affects[..] {
        [] => String::new(),
        [id] => format!(" (affects {id})"),
        [id, others @ ..] => format!(" (affects {id} and {} more)", others.len()),
    };
    let more = match faults.len() - 1 {
        0 => String::new(),
        1 => ", and 1 more fault".into(),
        more => format!(", and {more} more faults"),
    };
    Some(format!("{message}{affected}{more}"))
}

/// The error for an archive whose faults have this [`summary`].
pub(crate) fn does_not_verify(summary: &str) -> Error {
    Error::corrupt(format!("the archive does not verify: {summary}")).with_cause(ErrorCause::VerificationFailed)
}
