//! One run: where it stands, what it waits for, and its timeline beside its plan.

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use super::{Page, RUN, RUNS, decision, layout, plan, status_of, text, timeline, widgets, wording};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::RunId;
use crate::run::{Run, Status};
use crate::server::console::Visit;
use crate::server::console::actions::DECIDE;
use crate::server::console::fields::Fields;

const SHOWN_BYTES: usize = 16 << 10;

pub(super) fn page(visit: &Visit) -> Result<Page> {
    with_banner(visit, &visit.fields.require("id")?, html! {})
}

/// The run as it stands now, under the reason why a form was refused.
pub(in crate::server::console) fn after_refusal(visit: &Visit, id: &RunId, error: Error) -> Result<Response> {
    // After any other error, it is not known whether the change was made.
    let headline = match error.kind() {
        ErrorKind::Conflict if error.code() == "GATE_EXPIRED" => "Your decision came too late.",
        ErrorKind::Conflict => "Nothing was changed, because the page that you saw was out of date.",
        ErrorKind::Io | ErrorKind::Internal => "That did not work. The run is shown as it stands now.",
        _ => "Nothing was changed.",
    };
    let status = status_of(&error);
    let banner =
        html! { div.banner.bad role="alert" { p { strong { (headline) } } (widgets::explanation(visit, error)) } };
    Ok((status, with_banner(visit, id, banner)?).into_response())
}

fn with_banner(visit: &Visit, id: &RunId, banner: Markup) -> Result<Page> {
    let run = visit.view.run(id)?;
    let waits = !run.is_erased() && !run.has_expired_gate() && (run.gate().is_some() || run.call_in_doubt().is_some());
    let goes_on = *run.status() == Status::Running || (*run.status() == Status::Approved && visit.resumes);
    let address = fields_of(visit, id).link(RUN);
    let content = html! {
        (banner)
        div #run data-refresh=[goes_on.then_some(address)] {
            h1 { "Run " (text::line(id)) " " (widgets::status(run.status().kind())) }
            (summary(visit, &run)?)
            @if waits { article.card { (widgets::or_problem(visit, decision::card(visit, &run, RUN))) } }
            (controls(visit, &run))
            @if run.is_erased() {
                (widgets::empty("This run is erased", html! { (widgets::erasure(visit, visit.view.start_of(id).err())) }))
            } @else {
                div.beside {
                    section { h2 { "Timeline" } (widgets::or_problem(visit, timeline::list(visit, id, &fields_of(visit, id)))) }
                    section { h2 { "Plan" } (widgets::or_problem(visit, plan::of_run(visit, &run))) }
                }
            }
        }
    };
    Ok(layout::page(visit, RUNS, &format!("Run {id}"), content))
}

/// The query of the run's page. A refused form shows that page too, and has other fields.
fn fields_of(visit: &Visit, run: &RunId) -> Fields {
    if visit.is_form { Fields::default().with("id", run) } else { visit.fields.clone() }
}

fn summary(visit: &Visit, run: &Run) -> Result<Markup> {
    let labels = visit.view.labels(&run.id().into())?;
    let message = run.message().filter(|it| !it.is_empty() && run.gate().is_none() && run.call_in_doubt().is_none());
    Ok(html! {
        dl.facts {
            dt { "Plan" } dd { (widgets::link_to(run.plan())) }
            dt { "Started" } dd { (wording::time(run.started_at())) " by " (widgets::actor(run.started_by(), run.signed_by())) }
            @if let Some(ended) = run.ended_at() { dt { "Ended" } dd { (wording::time(ended)) } }
            @if let Some(deadline) = run.gate_expires_at().filter(|_| run.has_expired_gate()) {
                dt { "Its gate expired" } dd { (wording::time(deadline)) }
            }
            @if let Some(decision) = run.decisions().last() {
                dt { "Latest decision" }
                dd { (decision.verdict) " by " (widgets::actor(&decision.by, &decision.signed_by)) ", " (wording::relative(decision.at)) }
            }
            @if let Some(failure) = run.failure() { dt { "Error" } dd { (text::line(failure.code())) } }
            @if let Some(message) = message { dt { "Reason" } dd { (text::prose(message, SHOWN_BYTES)) } }
            @if !labels.is_empty() { dt { "Labels" } dd { (widgets::labels(&labels, RUNS)) } }
            @if let Some(output) = run.output() { dt { "Output" } dd { (widgets::members(output.iter(), SHOWN_BYTES)) } }
        }
    })
}

/// Whether the subject can continue `run` on this server.
pub(in crate::server::console) fn may_resume(visit: &Visit, run: &Run) -> bool {
    matches!(run.status(), Status::Approved | Status::Interrupted) && visit.view.can_resume(run)
}

fn controls(visit: &Visit, run: &Run) -> Markup {
    html! {
        @if may_resume(visit, run) {
            form.buttons method="post" action=(DECIDE) {
                (widgets::form_key(visit))
                input type="hidden" name="id" value=(run.id());
                button.primary name="action" value="resume" { "Continue the run" }
            }
        } @else if *run.status() == Status::Approved {
            p.note {
                @if run.is_proxied() { "The call is made when the agent asks for it." }
                @else { "It goes on when the program that started it, or anyone who may, resumes it." }
            }
        }
        @if visit.view.may_control() && !run.status().is_finished() && !run.is_erased() {
            details {
                summary { "Cancel this run" }
                form.decide method="post" action=(DECIDE) {
                    (decision::common_fields(visit, run, RUN))
                    div.buttons { button.danger name="action" value="cancel" { "Cancel it for good" } }
                }
            }
        }
    }
}
