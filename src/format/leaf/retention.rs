//! The leaves that say what belongs together, and what must be kept: labels and holds.

use std::fmt;

use serde::Serialize;

use crate::base::age::Age;
use crate::base::label::Label;
use crate::base::stream_id::AnyId;

/// Puts a label on a ROM, a run or a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LabelLeaf {
    pub(crate) id: AnyId,
    pub(crate) label: Label,
    /// The subject for whom the signing key says that it acted.
    pub(crate) by: Option<String>,
}

/// Places a hold, or releases one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HoldLeaf {
    pub(crate) target: HoldTarget,
    pub(crate) reason: String,
    /// The subject for whom the signing key says that it acted.
    pub(crate) by: Option<String>,
}

/// What a hold keeps from being erased. In JSON it has one of the members `id`, `label` and `least_age`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HoldTarget {
    /// One ROM, run or stream.
    Id(AnyId),
    /// Whatever has this label, now or later.
    Label(Label),
    /// Whatever is younger than this. An archive has one least age at a time.
    LeastAge(Age),
}

impl<T: Into<AnyId>> From<T> for HoldTarget {
    fn from(id: T) -> Self {
        Self::Id(id.into())
    }
}

impl From<Label> for HoldTarget {
    fn from(label: Label) -> Self {
        Self::Label(label)
    }
}

impl fmt::Display for HoldTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Label(label) => write!(f, "the label {label}"),
            Self::LeastAge(age) => write!(f, "everything younger than {age}"),
        }
    }
}
