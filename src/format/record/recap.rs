//! A recap is a short account of a run up to a gate. A reader who believes the recap need not read the earlier
//! segments.
//!
//! The replay log is hashed from its first entry at every gate, so a snapshot of the run's state would not be enough. A
//! recap instead lists the events that shaped the log, and a reader executes the plan against that list. The folder
//! `run` makes and follows recaps.
//!
//! The *ROM keys* are the `dsl_rom_` keys that a call to a plan writes. They are the only part of a run's value that
//! the log holds, so a recap lists changes to them and to nothing else.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::policy::is_default;
use super::{Output, Oversight, Patch, Value};
use crate::base::digest::Digest;
use crate::base::key::PublicKey;
use crate::base::time::Timestamp;
use crate::format::trace::LogHash;

/// An optional part of a gate's record. The records before the gate determine the whole recap, and deep verification
/// checks that they do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Recap {
    /// The segment whose recap has the legs before `legs`. If this is `None`, `legs` begin at the run's start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) after: Option<u64>,
    /// The number and leaf hash of the run's first segment, and of each earlier segment that this recap names. A reader
    /// finds segments through an index, which is not trusted, and checks them against these hashes.
    pub(crate) leaves: Vec<(u64, Digest)>,
    pub(crate) legs: Vec<Leg>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) oversight: Oversight,
    /// For each pair of a committing key and a decider (or no decider), the latest earlier segment that the pair
    /// signed. A revocation applies from one ledger index onwards. So if these segments are trusted, all earlier
    /// segments are.
    pub(crate) signed: Vec<u64>,
    /// The run's value at the gate.
    pub(crate) value: Output,
    /// For each key of the value whose text came from a capability, the name of that capability.
    pub(crate) writers: Value,
}

/// The stretch of a run from its start or an approval to its next gate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Leg {
    /// The approval with which the leg begins. Only the run's first leg has none.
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
    /// The approval's change to the ROM keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) keys: Option<Box<Patch>>,
    /// The time from which timeouts count. It is stored only if the leg reads the clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<Timestamp>,
    pub(crate) reason: Arc<str>,
}

/// Something that the interpreter was given during a leg.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Event {
    Clock(Timestamp),
    /// This many calls in a row succeeded, and changed no ROM key.
    Calls(u64),
    /// A call succeeded, and did this to the ROM keys.
    Keys(Box<Patch>),
    /// A call failed with the code `SUSPENDED`, which opened the gate.
    Suspended {},
    /// The host's policy stopped a call before it was made, which opened the gate.
    Asked {},
}
