//! Direct calls on runs.

use std::sync::Arc;

use super::result_of;
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::format::leaf::Role;
use crate::format::record::{CapabilityChange, GateRequest, Start, Verdict};
use crate::run::{Call, Progress, Run, call_in_doubt, check_verdict};
use crate::worldspace::browse::Page;
use crate::worldspace::documents::ValueText;
use crate::worldspace::operations::APPROVAL;
use crate::worldspace::operations::control::{Approval, Control};
use crate::worldspace::view::View;

/// An open gate, and what the subject may do about it.
pub(crate) struct OpenGate {
    pub(crate) request: GateRequest,
    /// The capabilities that this server would serve otherwise than when the run began.
    pub(crate) changed_now: Vec<CapabilityChange>,
    /// The error that approving would give now, if any.
    pub(crate) approving: Result<()>,
    pub(crate) rejecting: Result<()>,
}

/// The arguments of the operation `settle`.
pub(crate) struct SettleRequest {
    pub(crate) call: String,
    pub(crate) settle_as: SettleAs,
    pub(crate) updated_at: Option<String>,
    pub(crate) reason: Option<String>,
}

pub(crate) enum SettleAs {
    Retry,
    /// The JSON of the call's output.
    Result(String),
    /// An error code.
    Fail(String),
}

impl View {
    pub(crate) fn run(&self, id: &RunId) -> Result<Run> {
        self.object(id, "run")?;
        self.archive().run(id)
    }

    /// What the run froze.
    pub(crate) fn start_of(&self, id: &RunId) -> Result<Arc<Start>> {
        self.object(id, "run")?;
        self.archive().start_of(&self.archive().numbered_segment(id, 0)?)
    }

    /// A page of the run's events, each as `item` makes it.
    pub(crate) fn timeline<T>(
        &self,
        id: &RunId,
        after: Option<String>,
        limit: usize,
        item: impl Fn(&Progress<'_>) -> (T, usize),
    ) -> Result<Page<T>> {
        let page = self.object(id, "run")?.timeline_page(after, Some(limit), |event| Ok(item(event)));
        page.map(|(items, next)| Page { items, next })
    }

    pub(crate) fn open_gate(&self, id: &RunId) -> Result<OpenGate> {
        let target = self.object(id, "run")?;
        let shown = target.shown_gate()?;
        let may_give = |verdict| {
            self.require_right_to(APPROVAL, "decide a gate")?;
            self.require_server_key(Role::Approve.into(), "decide gates")?;
            if verdict == Verdict::Approved {
                target.require_other_starter("approve")?;
            }
            check_verdict(self.archive(), shown.request.gate(), verdict)
        };
        let (approving, rejecting) = (may_give(Verdict::Approved), may_give(Verdict::Rejected));
        Ok(OpenGate { request: shown.request, changed_now: shown.changed_now, approving, rejecting })
    }

    /// The call that waits to be settled, with what it was given. The timeline shows the same.
    pub(crate) fn call_in_doubt(&self, id: &RunId) -> Result<Call> {
        self.object(id, "run")?;
        call_in_doubt(self.archive(), id)?
            .ok_or_else(|| Error::conflict(format!("run {id} has no call in doubt any more")))
    }

    /// The error that settling the run's call would give for who the subject is, if any.
    pub(crate) fn check_settling(&self, id: &RunId) -> Result<()> {
        self.object(id, APPROVAL)?.require_settler()?;
        self.require_server_key(Role::Write.into(), "settle calls")
    }

    /// Whether the subject may resume and cancel runs.
    pub(crate) fn may_control(&self) -> bool {
        self.may_call("control") && self.archive().require_role(Role::Write).is_ok()
    }

    /// Whether the subject may resume `run`, and this server has every capability that it needs.
    pub(crate) fn can_resume(&self, run: &Run) -> bool {
        let has_all = |start: Arc<Start>| {
            start.capabilities.iter().all(|it| self.host.toolbox().capabilities.contains_key(&it.name))
        };
        self.may_control() && self.start_of(run.id()).is_ok_and(has_all)
    }

    pub(crate) fn approve(&self, id: &RunId, gate: String, reason: Option<String>) -> Result<()> {
        result_of(self.object(id, APPROVAL)?.approve(gate, reason, None)).map(drop)
    }

    pub(crate) fn reject(&self, id: &RunId, gate: String, reason: Option<String>) -> Result<()> {
        result_of(self.object(id, APPROVAL)?.reject(gate, reason)).map(drop)
    }

    pub(crate) fn settle(&self, id: &RunId, request: SettleRequest) -> Result<()> {
        let SettleRequest { call, settle_as, updated_at, reason } = request;
        let (retry, result, fail) = match settle_as {
            SettleAs::Retry => (Some(true), None, None),
            SettleAs::Result(json) => (None, Some(ValueText::from(json)), None),
            SettleAs::Fail(code) => (None, None, Some(code)),
        };
        result_of(self.object(id, APPROVAL)?.settle(call, retry, result, fail, reason, updated_at, None)).map(drop)
    }

    pub(crate) fn resume(&self, id: &RunId) -> Result<()> {
        result_of(self.object(id, "control")?.resume(None)).map(drop)
    }

    pub(crate) fn cancel(&self, id: &RunId, reason: Option<String>) -> Result<()> {
        result_of(self.object(id, "control")?.cancel(reason)).map(drop)
    }
}
