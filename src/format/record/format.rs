//! The format version of gate requests and decisions, which lets a later romdb add members to them.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::error::Error;

const FORMAT: u64 = 1;

/// The JSON member `format`, which must be 1. A decision has the same format as the request that it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format;

impl Serialize for Format {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(FORMAT)
    }
}

impl<'de> Deserialize<'de> for Format {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u64::deserialize(deserializer)? {
            FORMAT => Ok(Self),
            other => Err(D::Error::custom(format_args!("there is no format {other}"))),
        }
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
    let format = object.format.filter(|format| *format > FORMAT)?;
    Some(Error::unsupported(format!("{what} has format {format}; this romdb reads {FORMAT}")))
}
