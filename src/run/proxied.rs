//! The runs that stand for tool calls which a proxy holds at a gate.
//!
//! Only the proxy can make such a run's call, and only while the agent asks for it. Every other host leaves the run as
//! it stands, so that no approval is used up. Any host may end the run, or record what became of a call in doubt.

use super::resume::{Settling, claim_any};
use super::{CallError, Capability, Host, Run, RunDriver, Settlement, expiry};
use crate::archive::Reader;
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::format::record::GateRequest;

/// The namespace of the plans that a proxy saves. Each plan makes one call.
pub(crate) const PROXY_NAMESPACE: &str = "romdb-proxy";

impl Run {
    /// Whether the run stands for a tool call that a proxy holds at a gate.
    ///
    /// The proxy makes the call when its agent asks again after the approval. [`Host::resume`] only reports such a run,
    /// and [`Host::resume_all`] leaves it out unless it is in doubt or its gate has expired.
    /// A call in doubt can be given a result or failed,
    /// but not retried.
    pub fn is_proxied(&self) -> bool {
        self.plan().namespace() == PROXY_NAMESPACE
    }
}

impl GateRequest {
    /// Whether the gate's run [stands for a call that a proxy holds](Run::is_proxied).
    pub fn is_proxied(&self) -> bool {
        self.plan().namespace() == PROXY_NAMESPACE
    }
}

impl Host {
    /// As [`claim`](Self::claim), for the proxy that has the run's call in hand.
    pub(crate) fn claim_as_proxy(&self, run: &RunId) -> Result<RunDriver> {
        claim_any(self, run, None)
    }
}

pub(super) fn is_proxied(reader: &Reader, run: &RunId) -> Result<bool> {
    Ok(reader.segment(run, 0)?.and_then(|first| first.leaf.plan).is_some_and(|it| it.namespace() == PROXY_NAMESPACE))
}

/// What a claim on a proxy's run comes to for any other host. The driver never makes a call.
pub(super) fn claim_from_outside(host: &Host, id: &RunId, settling: Option<Settling<'_>>) -> Result<RunDriver> {
    let archive = host.archive();
    let run = super::summarize::current(archive, expiry::cancel_if_expired(archive, archive.newest_segment(id)?)?)?;
    let Some(settling) = settling else { return Ok(RunDriver::reporting(run)) };
    let Some(call) = run.call_in_doubt() else { return Err(super::resume::not_in_doubt(id, run.status().kind())) };
    if settling.settlement == Settlement::Retry {
        return Err(Error::invalid(format!(
            "the call of run {id} came through a proxy, so only its agent can repeat it"
        ))
        .with_help("if the call did not happen, fail it; the agent can then ask for a new approval"));
    }
    // A driver needs each capability of its run. The settlement answers the only call, so this one is never invoked.
    let absent = Capability::new(|_| Err(CallError::failed("only the proxy can make this call")));
    claim_any(&host.clone().register(&call.capability, absent), id, Some(settling))
}
