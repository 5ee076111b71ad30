//! A run's events, with what each call changed.

use maud::{Markup, html};

use super::{RUN, decision, text, widgets, wording};
use crate::base::error::Result;
use crate::base::id::RunId;
use crate::format::record::{Failure, Value, Verdict};
use crate::run::{Call, Progress, RunEvent};
use crate::server::console::Visit;
use crate::server::console::fields::Fields;

const EVENTS: usize = 200;
/// The most that is shown of one event's values.
const SHOWN_BYTES: usize = 4 << 10;
/// The most changed keys that are shown of one call.
const SHOWN_CHANGES: usize = 32;

pub(super) fn list(visit: &Visit, run: &RunId, query: &Fields) -> Result<Markup> {
    let weighed = |progress: &Progress<'_>| {
        let entry = entry(progress);
        let bytes = entry.0.len();
        (entry, bytes)
    };
    let page = visit.view.timeline(run, query.owned("after"), EVENTS, weighed)?;
    Ok(html! {
        ol.timeline { @for entry in page.items { (entry) } }
        (widgets::pager(query, RUN, "after", page.next.as_deref()))
    })
}

fn entry(progress: &Progress<'_>) -> Markup {
    let by = widgets::actor(progress.by, progress.signed_by);
    let named = |call: &Call| html! { strong { (text::line(call.capability())) } };
    let said = |reason: &str| html! { @if !reason.is_empty() { (text::prose(reason, SHOWN_BYTES)) } };
    let (tone, headline, details) = match progress.event {
        RunEvent::Started { input } => ("", html! { "Started by " (by) }, values(input)),
        RunEvent::Calling { call, .. } => ("", html! { "Calling " (named(call)) }, made_with(call)),
        RunEvent::Returned { call, result } => outcome(named(call), call, result),
        RunEvent::Settling { reason } => ("", html! { (by) " settles the call" }, said(reason)),
        RunEvent::Settled { call, result } => {
            outcome(html! { (named(call)) ", as settled by " (by) "," }, call, result)
        }
        RunEvent::Skipped { call } => ("", html! { (named(call)) " was skipped, as its condition is false" }, html! {}),
        RunEvent::Retrying { call, attempt, error, .. } => {
            let headline = html! { "Attempt " (attempt) " at " (named(call)) " failed with " (text::line(error.code())) ", and is retried" };
            ("warn", headline, said(error.message()))
        }
        RunEvent::Interrupted { reason } => ("warn", html! { "Interrupted" }, said(reason)),
        RunEvent::InDoubt { call, reason, .. } => ("bad", html! { (named(call)) " waits to be settled" }, said(reason)),
        RunEvent::Recovered => ("", html! { "Taken up again by " (by) }, html! {}),
        RunEvent::Suspended { number, reason, call } => (
            "warn",
            html! { "Stopped at gate " (number) },
            html! { (said(reason)) @if let Some(call) = call { (made_with(call)) } },
        ),
        RunEvent::Decided { decision } => {
            let removed = decision.removed_keys().map(|key| Change { key, was: None, is: None });
            let set = decision.input().iter().map(|(key, is)| Change { key, was: None, is: Some(is) });
            let headline = html! { "Gate " (decision.gate().number()) " " (decision.verdict()) " by " (by) };
            let tone = if decision.verdict() == Verdict::Approved { "good" } else { "bad" };
            (tone, headline, html! { (said(decision.reason())) (changes(set.chain(removed))) })
        }
        RunEvent::Resumed => ("", html! { "Continued by " (by) }, html! {}),
        RunEvent::Ended { result: Ok(_) } => ("good", html! { "Succeeded" }, html! {}),
        RunEvent::Ended { result: Err(failure) } => {
            ("bad", html! { "Failed with " (text::line(failure.code())) }, html! {})
        }
        RunEvent::Cancelled { reason } => ("bad", html! { "Cancelled by " (by) }, said(reason)),
        RunEvent::Stepping => ("", html! { (wording::count(progress.steps, "step")) }, html! {}),
    };
    html! { li.(tone) { p.kicker { span.headline { (headline) } (wording::time(progress.time)) } (details) } }
}

fn values(value: &Value) -> Markup {
    html! { @if !value.is_empty() { (widgets::members(value.iter(), SHOWN_BYTES)) } }
}

fn made_with(call: &Call) -> Markup {
    html! { (values(call.args())) (decision::changes(call.changed().iter())) }
}

fn outcome(name: Markup, call: &Call, result: Result<&Value, &Failure>) -> (&'static str, Markup, Markup) {
    let input = call.input();
    match result {
        Ok(output) if output == input => ("good", html! { (name) " returned, and changed nothing" }, html! {}),
        Ok(output) => {
            let set = output.iter().map(|(key, is)| Change { key, was: input.get(key), is: Some(is) });
            let removed = input.iter().filter(|(key, _)| output.get(key).is_none());
            let removed = removed.map(|(key, was)| Change { key, was: Some(was), is: None });
            ("good", html! { (name) " returned" }, changes(set.filter(|it| it.was != it.is).chain(removed)))
        }
        Err(failure) => {
            let headline = html! { (name) " failed with " (text::line(failure.code())) };
            ("bad", headline, text::prose(failure.message(), SHOWN_BYTES))
        }
    }
}

/// What became of one key of the run's value.
struct Change<'a> {
    key: &'a str,
    was: Option<&'a str>,
    is: Option<&'a str>,
}

fn changes<'a>(changes: impl Iterator<Item = Change<'a>>) -> Markup {
    let mut changes = changes.peekable();
    html! {
        @if changes.peek().is_some() {
            dl.members {
                @for Change { key, was, is } in changes.by_ref().take(SHOWN_CHANGES) {
                    dt { (text::line(key)) }
                    dd {
                        @if let Some(was) = was { del { (text::exact(was, SHOWN_BYTES / 4)) } }
                        @if let Some(is) = is { ins { (text::exact(is, SHOWN_BYTES)) } } @else { span.dim { "(removed)" } }
                    }
                }
            }
        }
        @if changes.peek().is_some() { p.cut { "Cut here: " (wording::count(changes.count() as u64, "more key")) " changed." } }
    }
}
