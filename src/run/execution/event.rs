//! The event that watchers and timelines see for each record.

use super::Execution;
use crate::format::record::{Record, Source};
use crate::run::RunEvent;

impl Execution {
    /// The event for `record`, which was just applied. A clock reading and a repeated cancellation have no event, and
    /// the gate that follows stands for an `ask`.
    pub(in crate::run) fn event<'a>(&'a self, record: &'a Record) -> Option<RunEvent<'a>> {
        Some(match record {
            Record::Start(start) => RunEvent::Started { input: &start.input },
            Record::Clock(_) | Record::Ask(_) => return None,
            Record::Retry { error, .. } => {
                let call = self.call.as_ref()?;
                let wait = self.start().policy(call.capability())?.rules.retry.as_ref()?.wait_after(self.retries);
                RunEvent::Retrying { call, attempt: self.retries, error, wait }
            }
            Record::Call { effect, .. } => RunEvent::Calling { call: self.call.as_ref()?, effect: *effect },
            Record::Result { error, source, .. } => {
                let (call, result) = (self.call.as_ref()?, error.as_ref().map_or(Ok(self.value()), Err));
                match source {
                    Source::Person => RunEvent::Settled { call, result },
                    Source::Skipped => RunEvent::Skipped { call },
                    Source::Capability | Source::Policy => RunEvent::Returned { call, result },
                }
            }
            Record::Pause { reason, .. } => RunEvent::Interrupted { reason },
            Record::Doubt { error, reason, .. } => {
                RunEvent::InDoubt { call: self.call.as_ref()?, reason, error: error.as_ref() }
            }
            Record::Settle { reason } => RunEvent::Settling { reason },
            Record::Recover {} => RunEvent::Recovered,
            Record::Gate { call, number, reason, .. } => {
                RunEvent::Suspended { number: *number, reason, call: call.and(self.call.as_ref()) }
            }
            Record::Decision(decision) => RunEvent::Decided { decision },
            Record::Resume { .. } => RunEvent::Resumed,
            Record::Succeed { .. } => RunEvent::Ended { result: Ok(self.value()) },
            Record::Fail { error, .. } => RunEvent::Ended { result: Err(error) },
            Record::Cancel { .. } if self.repeats_cancel => return None,
            Record::Cancel { reason, .. } => RunEvent::Cancelled { reason },
        })
    }
}
