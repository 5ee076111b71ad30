//! The event that watchers and timelines see for each record.

use super::Execution;
use crate::format::record::{Record, Source};
use crate::run::RunEvent;

impl Execution {
    /// The event for `record`, which was just applied. A clock reading and a repeated cancellation have no event.
    pub(in crate::run) fn event<'a>(&'a self, record: &'a Record) -> Option<RunEvent<'a>> {
        Some(match record {
            Record::Start(start) => RunEvent::Started { input: &start.input },
            Record::Clock(_) => return None,
            Record::Call { effect, .. } => RunEvent::Calling { call: self.call.as_ref()?, effect: *effect },
            Record::Result { error, source, .. } => {
                let (call, result) = (self.call.as_ref()?, error.as_ref().map_or(Ok(self.value()), Err));
                if *source == Source::Person {
                    RunEvent::Settled { call, result }
                } else {
                    RunEvent::Returned { call, result }
                }
            }
            Record::Pause { reason, .. } => RunEvent::Interrupted { reason },
            Record::Doubt { reason, .. } => RunEvent::InDoubt { call: self.call.as_ref()?, reason },
            Record::Recover {} => RunEvent::Recovered,
            Record::Gate { number, reason, .. } => RunEvent::Suspended { number: *number, reason },
            Record::Decision(decision) => RunEvent::Decided { decision },
            Record::Resume { .. } => RunEvent::Resumed,
            Record::Succeed { .. } => RunEvent::Ended { result: Ok(self.value()) },
            Record::Fail { error, .. } => RunEvent::Ended { result: Err(error) },
            Record::Cancel { .. } if self.repeats_cancel => return None,
            Record::Cancel { reason, .. } => RunEvent::Cancelled { reason },
        })
    }
}
