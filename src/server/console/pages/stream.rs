//! One stream. A page that shows the stream's end follows it.

use axum::response::Html;
use maud::{Markup, html};

use super::{NEW_EVENTS, PAGE_ROWS, Page, RECORDS, STREAM, layout, text, widgets, wording};
use crate::base::error::Result;
use crate::base::stream_id::StreamId;
use crate::server::console::Visit;
use crate::server::console::fields::Fields;
use crate::worldspace::{EventItem, EventsRequest};

/// The most content that is read for one page, and the most that is shown of one event.
const PAGE_BYTES: usize = 4 << 20;
const SHOWN_BYTES: usize = 8 << 10;
/// How long a page that follows a stream waits for an event, before it asks again.
const WAIT_MS: u64 = 10_000;

pub(super) fn page(visit: &Visit) -> Result<Page> {
    let id: StreamId = visit.fields.require("id")?;
    let info = visit.view.stream_info(&id)?;
    let from = visit.fields.number("from")?.unwrap_or(info.next.saturating_sub(PAGE_ROWS as u64)).min(info.next);
    let page = visit.view.events(&id, EventsRequest { from, limit: PAGE_ROWS, length: PAGE_BYTES, wait_ms: 0 })?;
    let content = html! {
        (widgets::trail(id.as_str()))
        h1 { (text::line(id.name().rsplit('/').next().unwrap_or_default())) }
        dl.facts {
            dt { "Id" } dd { (text::line(&id)) }
            dt { "Began" } dd { (wording::time(info.first_at)) " by " (widgets::actor(&info.saved_by, &info.signed_by)) }
            @if !info.labels.is_empty() { dt { "Labels" } dd { (widgets::labels(&info.labels, RECORDS)) } }
        }
        @if from > 0 {
            nav.buttons aria-label="Earlier events" {
                a.button href=(at(&id, 0).link(STREAM)) { "First" }
                a.button rel="prev" href=(at(&id, from.saturating_sub(PAGE_ROWS as u64)).link(STREAM)) { "Earlier" }
            }
        }
        (list(&id, &page.items, (!page.more).then_some(page.next_from)))
        @if page.more {
            nav.buttons aria-label="Later events" {
                a.button rel="next" href=(at(&id, page.next_from).link(STREAM)) { "Later" }
                a.button href=(widgets::address_of(&(&id).into())) { "Latest" }
            }
        } @else {
            p #following .note role="status" {}
        }
    };
    Ok(layout::page(visit, RECORDS, id.as_str(), content))
}

/// The events from `from` on, as soon as there are any.
pub(super) fn new_events(visit: &Visit) -> Result<Page> {
    let (id, from) = (visit.fields.require("id")?, visit.fields.number("from")?.unwrap_or(0));
    let page =
        visit.view.events(&id, EventsRequest { from, limit: PAGE_ROWS, length: PAGE_BYTES, wait_ms: WAIT_MS })?;
    Ok(Html(list(&id, &page.items, Some(page.next_from)).into_string()))
}

fn at(id: &StreamId, from: u64) -> Fields {
    Fields::default().with("id", id).with("from", from)
}

/// With `follow_from`, the page's script asks for the events from that number on, and adds them to the list.
fn list(id: &StreamId, events: &[EventItem], follow_from: Option<u64>) -> Markup {
    html! {
        ol #events .events data-follow=[follow_from.map(|from| at(id, from).link(NEW_EVENTS))] {
            @for event in events { (entry(id, event)) }
        }
    }
}

fn entry(id: &StreamId, event: &EventItem) -> Markup {
    html! {
        li.row {
            p.kicker {
                span { strong { "#" (event.seq) } @if let Some(by) = &event.saved_by { " " (widgets::actor(by, event.signed_by.as_ref().unwrap_or(by))) } }
                @if let Some(time) = event.saved_at { (wording::time(time)) }
                @if event.problem.is_none() && !event.erased {
                    span.links { (widgets::downloads(Fields::default().with("id", id).with("seq", event.seq))) }
                }
            }
            @if let Some(problem) = &event.problem {
                p.banner.bad { (text::line(wording::sentence(problem))) }
            } @else if event.erased {
                span.badge { "erased" }
            } @else if let Some(shown) = &event.text {
                div.code { (text::prose(shown.strip_suffix('\n').unwrap_or(shown), SHOWN_BYTES)) }
            } @else {
                span.dim { (wording::size(event.size)) @if event.too_large { ", which is too much to show" } @else { " that are not UTF-8 text" } }
            }
        }
    }
}
