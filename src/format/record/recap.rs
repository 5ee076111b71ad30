//! A recap: a run's way to a gate in brief, which spares later readers the segments before it.
//!
//! The replay log is hashed from its first entry at every gate, so a recap cannot be a mere snapshot. It lists what
//! shaped the log, and a reader executes the plan against that list. [`crate::run`] makes and follows recaps.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Output, Patch, Value};
use crate::base::digest::Digest;
use crate::base::key::PublicKey;
use crate::base::time::Timestamp;
use crate::format::trace::LogHash;

/// A part of a gate's record. It follows wholly from the records before it, and deep verification checks that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Recap {
    /// The segment whose recap has the legs before these. Without one, they begin at the run's start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) after: Option<u64>,
    /// The leaf hash of the first segment and of each earlier one that is named here, since indexes are not trusted.
    pub(crate) leaves: Vec<(u64, Digest)>,
    pub(crate) legs: Vec<Leg>,
    /// For each pair of a committing key and a decider or none, its latest earlier segment. A key is revoked from a
    /// ledger index on, so if these segments are trusted then all are.
    pub(crate) signed: Vec<u64>,
    /// The run's value at the gate.
    pub(crate) value: Output,
    /// For each key of the value that a capability wrote last, that capability.
    pub(crate) writers: Value,
}

/// The stretch of a run from its start or an approval to its next gate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Leg {
    /// Only the first leg has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Approved>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) events: Vec<Event>,
    /// `inner` and `log` are as in the gate's record.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) inner: Vec<LogHash>,
    pub(crate) log: LogHash,
}

/// The approval with which a leg begins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Approved {
    /// When it was committed.
    pub(crate) at: Timestamp,
    /// The subject for whom `key` committed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<String>,
    pub(crate) key: PublicKey,
    /// What it did to the ROM keys, which are the only part of a value that the log holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) keys: Option<Box<Patch>>,
    /// Where timeouts count from, if the leg reads the clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<Timestamp>,
    pub(crate) reason: Arc<str>,
}

/// What the plan was told during a leg.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Event {
    Clock(Timestamp),
    /// So many calls in a row succeeded, and changed no ROM key.
    Calls(u64),
    /// A call succeeded, and did this to the ROM keys.
    Keys(Box<Patch>),
    /// A call opened the gate.
    Suspended {},
}
