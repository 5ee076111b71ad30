//! The version that a gate request and a decision carry, which leaves room for later ones to hold more.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::error::Error;

const FORMAT: u64 = 1;

/// A member `format` that is 1. A decision has the format of the request that it may answer.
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

#[derive(Deserialize)]
struct Versioned {
    format: Option<u64>,
    details: Option<Box<Versioned>>,
    decision: Option<Box<Versioned>>,
}

/// The error for a request, a decision or a decision's record that does not parse because its format is a later one.
pub(super) fn later_format(what: &str, json: &[u8]) -> Option<Error> {
    let mut object: Versioned = serde_json::from_slice(json).ok()?;
    while let Some(inner) = object.decision.or(object.details) {
        object = *inner;
    }
    let format = object.format.filter(|format| *format > FORMAT)?;
    Some(Error::unsupported(format!("{what} has format {format}; this romdb reads {FORMAT}")))
}
