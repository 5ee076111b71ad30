//! The format version of run records, gate requests and decisions, which lets a later romdb add members to them.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::error::Error;

/// The JSON member `format`. A writer gives the lowest one that has all the members that it writes, so that an earlier
/// romdb reads what it can. A decision has the same format as the request that it answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Format {
    #[default]
    First = 1,
    /// Adds a host's rules, what serves each call, and a request's prompt and materials.
    Second = 2,
}

impl Format {
    pub(super) const LATEST: u64 = Self::Second as u64;

    pub(super) fn numbered(number: u64) -> Option<Self> {
        [Self::First, Self::Second].into_iter().find(|format| *format as u64 == number)
    }

    pub(super) fn second_if(has_later_members: bool) -> Self {
        if has_later_members { Self::Second } else { Self::First }
    }
}

impl Serialize for Format {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(*self as u64)
    }
}

impl<'de> Deserialize<'de> for Format {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = u64::deserialize(deserializer)?;
        Self::numbered(number).ok_or_else(|| D::Error::custom(format_args!("there is no format {number}")))
    }
}

/// Just enough of a request, a decision or a decision's record to find its `format`.
#[derive(Deserialize)]
struct Versioned {
    format: Option<u64>,
    details: Option<Box<Versioned>>,
    decision: Option<Box<Versioned>>,
}

/// The *unsupported version* error for `json`, if it has a later format. `json` is a request, a decision or a
/// decision's record that did not parse.
pub(super) fn later_format(what: &str, json: &[u8]) -> Option<Error> {
    let mut object: Versioned = serde_json::from_slice(json).ok()?;
    while let Some(inner) = object.decision.or(object.details) {
        object = *inner;
    }
    let format = object.format.filter(|format| *format > Format::LATEST)?;
    Some(Error::unsupported(format!("{what} has format {format}; this romdb reads up to {}", Format::LATEST)))
}
