//! What a person is shown of an open gate or a call in doubt, and the form with which they decide.

use maud::{Markup, html};

use super::{text, widgets, wording};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::RomId;
use crate::format::record::{CapabilityChange, GateRequest, ServedBy, Value};
use crate::run::{Call, CallInDoubt, Run};
use crate::server::console::Visit;
use crate::server::console::actions::DECIDE;
use crate::server::console::downloads::DOWNLOAD;
use crate::server::console::fields::link;
use crate::worldspace::OpenGate;

/// The most that is shown of a value, of args or of a prompt.
const REVIEWED_BYTES: usize = 64 << 10;
/// The longest value that the field for a result begins with. A form has a limit, and its encoding triples the text.
const EDITABLE_BYTES: usize = 16 << 10;

/// The card for a run that waits for a person. `from` is the path of the page that shows it.
pub(super) fn card(visit: &Visit, run: &Run, from: &str) -> Result<Markup> {
    match (run.gate(), run.call_in_doubt()) {
        (Some(_), _) => Ok(gate(visit, run, visit.view.open_gate(run.id())?, from)),
        (_, Some(doubted)) => Ok(doubt(visit, run, doubted, &visit.view.call_in_doubt(run.id())?, from)),
        _ => Ok(html! {}),
    }
}

fn gate(
    visit: &Visit,
    run: &Run,
    OpenGate { request, changed_now, approving, rejecting }: OpenGate,
    from: &str,
) -> Markup {
    let recorded = request.changed();
    let (may_approve, may_reject) = (approving.is_ok(), rejecting.is_ok());
    html! {
        h2 { (text::line(request.reason())) }
        @if !request.edited_by().is_empty() {
            p.banner.warn { "The value was changed by hand, by " (text::line(request.edited_by().join(" and "))) "." }
        }
        (changes(recorded.iter().chain(changed_now.iter().filter(|change| !recorded.contains(change)))))
        dl.facts {
            (origin(run))
            @if let Some(approver) = request.approver() { dt { "To be approved by" } dd { (text::line(approver)) } }
            @if let Some(deadline) = request.expires_at() { dt { "Expires" } dd { (wording::relative(deadline)) } }
            (covered_calls(&request))
            (given(request.value(), request.call().map(|call| &call.args), request.prompt(), request.materials()))
        }
        @if may_approve || may_reject {
            form.decide method="post" action=(DECIDE) {
                (common_fields(visit, run, from))
                input type="hidden" name="gate" value=(request.gate());
                input type="hidden" name="changes" value=[fingerprint(&changed_now)];
                div.buttons {
                    @if may_approve { button.primary name="action" value="approve" { "Approve" } }
                    @if may_reject { button.danger name="action" value="reject" { "Reject" } }
                }
            }
        }
        @if let Err(why) = approving { div.note { (widgets::explanation(visit, why)) } }
        p.note { a href=(link(DOWNLOAD, "id", run.id())) { "Download the whole request" } }
    }
}

fn doubt(visit: &Visit, run: &Run, doubted: &CallInDoubt, call: &Call, from: &str) -> Markup {
    let headline = if doubted.error.is_some() { " has failed" } else { " may or may not have happened" };
    html! {
        h2 { "The call to " (text::line(call.capability())) (headline) }
        (changes(call.changed().iter()))
        dl.facts {
            dt { "Why it waits" } dd { (text::prose(run.message().unwrap_or_default(), REVIEWED_BYTES)) }
            (origin(run))
            (one_call(call.capability(), &doubted.id, call.served_by(), call.args()))
            (given(call.input(), Some(call.args()), call.prompt(), run.materials()))
        }
        @match visit.view.check_settling(run.id()) {
            Ok(()) => (settlement_form(visit, run, doubted, call, from)),
            Err(why) => div.note { (widgets::explanation(visit, why)) },
        }
    }
}

fn settlement_form(visit: &Visit, run: &Run, doubted: &CallInDoubt, call: &Call, from: &str) -> Markup {
    let json = Some(call.input()).filter(|value| value.size() <= EDITABLE_BYTES);
    let json = json.and_then(|value| serde_json::to_string_pretty(value).ok()).map(|json| text::editable_json(&json));
    // What was typed into a form that was refused is kept. A link cannot fill the form in.
    let typed = |name| visit.fields.get(name).filter(|_| visit.is_form);
    let tried = typed("action");
    html! {
        form.decide method="post" action=(DECIDE) {
            (common_fields(visit, run, from))
            input type="hidden" name="call" value=(doubted.id);
            input type="hidden" name="updated_at" value=(run.updated_at());
            @if !run.status().is_finished() && !run.is_proxied() {
                @if doubted.error.is_some() {
                    div.buttons { button.primary name="action" value="retry" { "Try the call again" } }
                } @else {
                    // Nobody knows which answer is right, so none is offered before the others.
                    details {
                        summary { "It did not happen: make the call" }
                        div.buttons { button name="action" value="retry" { "Make the call again" } }
                    }
                }
            }
            details open[tried == Some("result")] {
                summary { "It happened: give its result" }
                label {
                    "The run's whole value after the call, as JSON"
                    @if json.is_none() { ". The present value is too large to edit here; “romdb resume --result” takes a file" }
                    textarea name="result" rows="6" spellcheck="false" {
                        (typed("result").or(json.as_deref()).unwrap_or_default())
                    }
                }
                div.buttons { button name="action" value="result" { "Record this result" } }
            }
            details open[tried == Some("fail")] {
                summary { "Give up: fail the run" }
                label {
                    "Error code"
                    input name="code" value=(doubted.error.as_ref().map_or("NOT_DONE".into(), |error| text::title(error.code())));
                }
                div.buttons { button.danger name="action" value="fail" { "Fail the call" } }
            }
        }
    }
}

/// The fields of every form that changes a run.
pub(super) fn common_fields(visit: &Visit, run: &Run, from: &str) -> Markup {
    html! {
        (widgets::form_key(visit))
        input type="hidden" name="id" value=(run.id());
        input type="hidden" name="from" value=(from);
        input type="hidden" name="place" value=[visit.fields.get("after")];
        // Enter in a field presses a form's first button. This one does nothing, so that only a choice decides.
        button hidden disabled {}
        label { "Your reason" input name="reason" value=[visit.fields.get("reason").filter(|_| visit.is_form)] autocomplete="off"; }
    }
}

fn origin(run: &Run) -> Markup {
    html! {
        dt { "Asked by" } dd { (widgets::actor(run.started_by(), run.signed_by())) }
        dt { "Plan" } dd { (widgets::link_to(run.plan())) }
    }
}

fn covered_calls(request: &GateRequest) -> Markup {
    if let Some(call) = request.call() {
        return one_call(&call.capability, &call.id, call.served_by.as_ref(), &call.args);
    }
    let room = (4 * REVIEWED_BYTES / request.upcoming_args().len().max(4)).max(256);
    html! {
        dt { "May call" }
        dd {
            @if request.upcoming_calls().is_empty() { span.dim { "Nothing, before the next gate or the end" } }
            @for call in request.upcoming_args() {
                p { strong { (text::line(&call.capability)) } }
                @if !call.args.is_empty() { (widgets::members(call.args.iter(), room)) }
            }
            @if !request.upcoming_calls().is_empty() { p.note { "If the plan has a loop, it may make each of these calls many times." } }
            @if request.upcoming_args_omitted() > 0 {
                p.cut {
                    "Cut here: " (wording::count(request.upcoming_args_omitted(), "more call")) " not shown, among "
                    (text::line(request.upcoming_calls().join(", "))) "."
                }
            }
        }
    }
}

fn one_call(capability: &str, id: &str, served_by: Option<&ServedBy>, args: &Value) -> Markup {
    html! {
        dt { "One call to" }
        dd {
            strong { (text::line(capability)) }
            @if let Some(served_by) = served_by { span.dim { ", served by " (text::line(served_by)) } }
            p.dim.hash { "id " (id) }
        }
        @if !args.is_empty() { dt { "Arguments" } dd { (widgets::members(args.iter(), REVIEWED_BYTES)) } }
    }
}

/// What every call of the run is given. The value of a call through a proxy is its `args`, and is not shown twice.
fn given<'a>(
    value: &Value,
    args: Option<&Value>,
    prompt: Option<&str>,
    materials: impl ExactSizeIterator<Item = (&'a RomId, Digest)>,
) -> Markup {
    html! {
        @if value.is_empty() || args != Some(value) { dt { "Value" } dd { (widgets::members(value.iter(), REVIEWED_BYTES)) } }
        @if let Some(prompt) = prompt { dt { "Prompt" } dd { div.boxed { (text::exact(prompt, REVIEWED_BYTES)) } } }
        @if materials.len() > 0 {
            dt { "Materials" }
            dd { @for (id, digest) in materials { p { (widgets::link_to(id)) } p.dim.hash { (digest) } } }
        }
    }
}

/// What a form says of the changes that its page showed. `None` if there are none.
pub(in crate::server::console) fn fingerprint(changes: &[CapabilityChange]) -> Option<String> {
    (!changes.is_empty()).then(|| Digest::of(format!("{changes:?}")).to_hex())
}

pub(super) fn changes<'a>(changes: impl Iterator<Item = &'a CapabilityChange>) -> Markup {
    html! {
        @for change in changes {
            div.banner.warn {
                p { strong { (text::line(&change.capability)) } " has changed since the run began:" }
                @for difference in change.differences() { p { (text::line(difference)) } }
            }
        }
    }
}
