//! What the console's forms do. Each calls one operation of the Worldspace.

use axum::response::{IntoResponse, Redirect, Response};

use super::Visit;
use super::fields::link;
use super::pages::{self, ARCHIVE, RUN, WAITING};
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::worldspace::{SettleAs, SettleRequest};

/// Changes a run, as the field `action` says.
pub(super) const DECIDE: &str = "/ui/decide";
pub(super) const VERIFY: &str = "/ui/verify";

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
    let run: RunId = visit.fields.require("id")?;
    let notice = match change(visit, &run) {
        Ok(notice) => notice,
        // The run's page shows what happened since the form's page was made.
        Err(error) => return pages::run::after_refusal(visit, &run, error),
    };
    if let Some(session) = &visit.session {
        *session.notice.lock() = Some(notice);
    }
    // An approved run that nothing will continue by itself is shown, with the button that continues it.
    let needs_resuming = visit.view.archive().run(&run).is_ok_and(|run| pages::run::may_resume(visit, &run));
    let goes_back = visit.fields.get("from") == Some(WAITING) && (visit.resumes || !needs_resuming);
    Ok(Redirect::to(&if goes_back { WAITING.to_owned() } else { link(RUN, "id", &run) }).into_response())
}

/// Does what the form asks, and says what was done.
fn change(visit: &Visit, run: &RunId) -> Result<String> {
    let Visit { view, fields, .. } = visit;
    let (reason, gate) = (fields.owned("reason"), || fields.owned("gate").unwrap_or_default());
    let settle = |settle_as| {
        let (call, since) = (fields.owned("call").unwrap_or_default(), fields.owned("since"));
        view.settle(run, SettleRequest { call, settle_as, since, reason: reason.clone() })
    };
    let needed = |name, what: &str| fields.owned(name).ok_or_else(|| Error::invalid(format!("give {what}")));
    let done = match fields.get("action").unwrap_or_default() {
        "approve" => view.approve(run, gate(), reason).map(|()| "You approved the gate of"),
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
