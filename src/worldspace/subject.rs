//! Subjects, their rights, and the namespaces in which those rights apply.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind};
use crate::format::trust;

/// Something that a [`Subject`] may do in its namespaces. No right includes another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Right {
    /// See ROMs, runs and streams. A subject needs this right to find a plan to run, a gate to decide, or anything to
    /// label later, erase or hold.
    Read,
    /// Validate and save plans, and save histories.
    Propose,
    /// Start, resume, cancel and dump runs.
    Run,
    /// Decide gates.
    Approve,
    /// Append events to streams, and so make streams.
    Append,
    /// Give labels, with a write or later. A label can get something erased by whoever erases by that label, or held.
    Label,
    /// Erase for good, if the server's key has the role `erase`. Without every namespace, only streams can be erased.
    Erase,
    /// Place and release holds, if the server's key is the root. It takes every namespace.
    Hold,
}

impl Right {
    /// Every right, including those that erase and that release holds.
    pub const ALL: &[Self] =
        &[Self::Read, Self::Propose, Self::Run, Self::Approve, Self::Append, Self::Label, Self::Erase, Self::Hold];
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Read => "read",
            Self::Propose => "propose",
            Self::Run => "run",
            Self::Approve => "approve",
            Self::Append => "append",
            Self::Label => "label",
            Self::Erase => "erase",
            Self::Hold => "hold",
        })
    }
}

impl FromStr for Right {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|right| right.to_string() == text).ok_or_else(|| {
            Error::invalid(format!("`{text:.80}` is not a right"))
                .with_help("use read, propose, run, approve, append, label, erase or hold")
        })
    }
}

/// A person, program or agent to whom the archive is served. The subject's name is recorded in whatever it saves,
/// starts and decides.
///
/// ```
/// use romdb::{Right, Subject};
///
/// let subject = Subject::new("build-bot")?.rights([Right::Read, Right::Propose]).namespace("agent")?;
/// assert_eq!(subject.name(), "build-bot");
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Subject {
    name: String,
    pub(super) rights: BTreeSet<Right>,
    /// `None` stands for every namespace.
    pub(super) namespaces: Option<BTreeSet<String>>,
    pub(super) approves_own: bool,
}

impl Subject {
    /// A subject with no right and no namespace.
    ///
    /// # Errors
    /// *Invalid* for an empty name, a control character or a space at an end; *limit* past 240 bytes.
    pub fn new(name: impl Into<String>) -> Result<Self> {
        let name = name.into();
        trust::check_name("the subject's name", &name)?;
        Ok(Self { name, rights: BTreeSet::new(), namespaces: Some(BTreeSet::new()), approves_own: false })
    }

    /// Adds rights.
    pub fn rights(mut self, rights: impl IntoIterator<Item = Right>) -> Self {
        self.rights.extend(rights);
        self
    }

    /// Adds a namespace, for plans, histories, materials and streams alike. `*` adds every namespace, present and
    /// future.
    ///
    /// # Errors
    /// *Invalid* or *limit* if no ROM could have this namespace, or if it has a `*` among other characters.
    pub fn namespace(mut self, namespace: &str) -> Result<Self> {
        let id = RomId::new(RomKind::Material, namespace, "name")?;
        match (id.namespace(), &mut self.namespaces) {
            ("*", namespaces) => *namespaces = None,
            (pattern, _) if pattern.contains('*') => {
                return Err(Error::invalid(format!("the namespace `{pattern}` looks like a pattern"))
                    .with_help("name each namespace, or give `*` alone for all of them"));
            }
            (namespace, Some(namespaces)) => _ = namespaces.insert(namespace.to_owned()),
            // The subject already has every namespace.
            (_, None) => {}
        }
        Ok(self)
    }

    /// Whether the subject may approve a run that it started, or settle one of that run's calls. Off by default.
    pub fn approve_own(mut self, allowed: bool) -> Self {
        self.approves_own = allowed;
        self
    }

    /// The subject's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// This subject, with only the rights and namespaces that `other` also has.
    #[cfg(feature = "server")]
    pub(crate) fn limited_to(&self, other: &Self) -> Self {
        let namespaces = match (&self.namespaces, &other.namespaces) {
            (Some(ours), Some(theirs)) => Some(ours & theirs),
            (ours, theirs) => ours.as_ref().or(theirs.as_ref()).cloned(),
        };
        let (rights, approves_own) = (&self.rights & &other.rights, self.approves_own && other.approves_own);
        Self { name: self.name.clone(), rights, namespaces, approves_own }
    }

    pub(super) fn may(&self, right: Right) -> bool {
        self.rights.contains(&right)
    }

    pub(super) fn has_namespace(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(namespace))
    }

    pub(super) fn reads_everything(&self) -> bool {
        self.may(Right::Read) && self.namespaces.is_none()
    }

    pub(super) fn namespace_names(&self) -> Vec<String> {
        self.namespaces.as_ref().map_or_else(|| vec!["*".into()], |names| names.iter().cloned().collect())
    }
}
