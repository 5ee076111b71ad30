//! What the console's forms do. Each calls one operation of the Worldspace.

use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Redirect, Response};

use super::Visit;
use super::fields::link;
use super::pages::{self, ARCHIVE, RUN, WAITING};
use super::sessions::Change;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::worldspace::{SettleAs, SettleRequest};

/// Changes a run, as the field `action` says.
pub(super) const DECIDE: &str = "/ui/decide";
pub(super) const VERIFY: &str = "/ui/verify";
/// The same form again within this time gets the same answer, and is not carried out twice.
const DOUBLE_CLICK: Duration = Duration::from_secs(2);

pub(super) fn act(visit: &Visit, path: &str) -> Result<Response> {
    match path {
        DECIDE => decide(visit),
        VERIFY => {
            visit.view.begin_verification(visit.fields.get("deep").is_some())?;
            Ok(Redirect::to(ARCHIVE).into_response())
        }
        _ => Err(pages::no_such_page()),
    }
}

fn decide(visit: &Visit) -> Result<Response> {
    let (run, form): (RunId, _) = (visit.fields.require("id")?, Digest::of(visit.fields.link("")));
    let mut last = visit.session.as_ref().map(|session| session.last_change.lock());
    let repeated = last.as_mut().and_then(|last| last.take_if(|it| it.form == form && it.at.elapsed() < DOUBLE_CLICK));
    let done = match repeated.map_or_else(|| carry_out(visit, &run, form), Ok) {
        Ok(done) => done,
        // The run's page shows what happened since the form's page was made.
        Err(error) => return pages::run::after_refusal(visit, &run, error),
    };
    let answer = Redirect::to(&done.next).into_response();
    if let Some((session, last)) = visit.session.as_ref().zip(last.as_mut()) {
        *session.notice.lock() = Some(done.notice.clone());
        **last = Some(done);
    }
    Ok(answer)
}

fn carry_out(visit: &Visit, run: &RunId, form: Digest) -> Result<Change> {
    let notice = change(visit, run)?;
    // An approved run that nothing will continue by itself is shown, with the button that continues it.
    let needs_resuming = visit.view.archive().run(run).is_ok_and(|run| pages::run::may_resume(visit, &run));
    let goes_back = visit.fields.get("from") == Some(WAITING) && (visit.resumes || !needs_resuming);
    let next = match (goes_back, visit.fields.get("place")) {
        (true, Some(place)) => link(WAITING, "after", place),
        (true, None) => WAITING.to_owned(),
        (false, _) => link(RUN, "id", run),
    };
    Ok(Change { form, at: Instant::now(), notice, next })
}

/// Refuses a form whose page did not show how the gate's capabilities differ now. A decision cannot sign that.
fn require_changes_seen(visit: &Visit, run: &RunId) -> Result<()> {
    // If the gate is closed, the decision's own error says why.
    let Ok(gate) = visit.view.open_gate(run) else { return Ok(()) };
    match pages::fingerprint(&gate.changed_now).is_none_or(|now| visit.fields.get("changes") == Some(&now)) {
        true => Ok(()),
        false => {
            Err(Error::conflict("a capability of the run has changed meanwhile")
                .with_help("see below what has changed"))
        }
    }
}

/// Does what the form asks, and says what was done.
fn change(visit: &Visit, run: &RunId) -> Result<String> {
    let Visit { view, fields, .. } = visit;
    let (reason, gate) = (fields.owned("reason"), || fields.owned("gate").unwrap_or_default());
    let settle = |settle_as| {
        let (call, updated_at) = (fields.owned("call").unwrap_or_default(), fields.owned("updated_at"));
        view.settle(run, SettleRequest { call, settle_as, updated_at, reason: reason.clone() })
    };
    let needed = |name, what: &str| fields.owned(name).ok_or_else(|| Error::invalid(format!("give {what}")));
    let done = match fields.get("action").unwrap_or_default() {
        "approve" => require_changes_seen(visit, run)
            .and_then(|()| view.approve(run, gate(), reason))
            .map(|()| "You approved the gate of"),
        "reject" => view.reject(run, gate(), reason).map(|()| "You rejected the gate of"),
        "retry" => settle(SettleAs::Retry).map(|()| "You retried the call of"),
        "result" => settle(SettleAs::Result(needed("result", "the call's result")?)).map(|()| "You gave a result to"),
        "fail" => settle(SettleAs::Fail(needed("code", "an error code")?)).map(|()| "You failed the call of"),
        "resume" => view.resume(run).map(|()| "You continued"),
        "cancel" => view.cancel(run, reason).map(|()| "You cancelled"),
        _ => Err(Error::invalid("the form names no action")),
    }?;
    Ok(format!("{done} run {run}."))
}
