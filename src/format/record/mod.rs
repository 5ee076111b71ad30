//! What a run records: values, its environment, decisions, and the segments that hold them.
//!
//! A *record* states one fact about a run that the run's plan does not determine. A *segment* holds the records of one
//! commit, as lines of JSON. `docs/run-records.md` specifies the format. Nothing here does I/O.
//!
//! Every struct that is stored declares its fields in sorted order and holds no float. `serde_json` therefore writes
//! canonical JSON (RFC 8785) directly. Field names are stored, and never change.

mod decision;
mod document;
mod environment;
mod format;
mod gate;
mod line;
mod oversight;
mod policy;
mod recap;
mod request;
mod segment;
mod served_by;
mod value;

pub(crate) use decision::Party;
pub use decision::{Answer, Decision, Verdict};
pub use environment::{Approval, Effect, Environment, LockedProvider};
pub(crate) use format::Format;
pub use gate::Gate;
pub use line::Failure;
pub(crate) use line::{FixedClock, MAX_INTEGER, Output, Pin, Record, SUSPENDED, Source, Start, Trust};
pub(crate) use oversight::{Ask, Oversight};
pub use policy::{Approver, OnError, Retry};
pub(crate) use policy::{Millis, Policy, Rules};
pub(crate) use recap::{Approved, Event, Leg, Recap};
pub use request::{GateRequest, GatedCall, UpcomingArgs};
pub(crate) use segment::{SegmentBuffer, SegmentEnd, SegmentFacts, SegmentText, check_segment};
pub use served_by::{CapabilityChange, ServedBy};
pub(crate) use value::Patch;
pub use value::Value;
