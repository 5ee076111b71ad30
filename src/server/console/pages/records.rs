//! The screen *Records*: browsing and searching ROMs, folders and streams.

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use super::{PAGE_ROWS, RECORDS, STREAM, layout, text, widgets, wording};
use crate::base::error::Result;
use crate::base::stream_id::AnyId;
use crate::server::console::Visit;
use crate::server::console::fields::{Fields, link};
use crate::worldspace::browse::{Found, Query, Record};

const FILTERS: [&str; 3] = ["label", "since", "until"];
/// What each kind of id stands for.
const SCHEMES: [(&str, &str); 5] = [
    ("dsl://", "Plans"),
    ("history://", "Chat histories"),
    ("material://", "Files"),
    ("dump://", "Replay dumps"),
    ("stream://", "Streams"),
];

pub(super) fn page(visit: &Visit) -> Result<Response> {
    let (prefix, is_filtered) =
        (visit.fields.get("prefix"), FILTERS.iter().any(|name| visit.fields.get(name).is_some()));
    let results = widgets::query(&visit.fields).and_then(|query| match visit.fields.get("text") {
        Some(wanted) => search(visit, &query, wanted),
        None => list(visit, &query, is_filtered),
    });
    let (status, results) = widgets::with_status(visit, results);
    let content = html! {
        h1 { "Records" }
        form action=(RECORDS) role="search" {
            div.search {
                (widgets::filter_field(visit, "text", if prefix.is_some() { "Search in this folder" } else { "Search the content" }, "search", ""))
                button.primary { "Search" }
            }
            details.filters open[is_filtered] {
                summary { "Filter" }
                div {
                    (widgets::filter_field(visit, "prefix", "Id begins with", "text", "material://docs/"))
                    (widgets::query_fields(visit))
                    div.buttons { button { "Show" } a.button href=(RECORDS) { "Clear" } }
                }
            }
        }
        @if let Some(prefix) = prefix { (widgets::trail(prefix)) }
        (results)
    };
    Ok((status, layout::page(visit, RECORDS, "Records", content)).into_response())
}

fn list(visit: &Visit, query: &Query, is_filtered: bool) -> Result<Markup> {
    let page = visit.view.record_page(query, visit.fields.owned("after"), PAGE_ROWS)?;
    let folder = &query.prefix[..query.prefix.rfind('/').map_or(0, |at| at + 1)];
    Ok(html! {
        @if !page.items.is_empty() {
            table.list {
                thead { tr { th { "Name" } th { "Holds" } th { "Saved by" } th { "Saved" } } }
                tbody { @for record in &page.items { tr.row { (cells(record, folder)) } } }
            }
        } @else if page.next.is_some() {
            (widgets::nothing_yet())
        } @else if is_filtered || !query.prefix.is_empty() {
            (widgets::empty("No record matches", html! { "An id begins with its kind, as in " code { "material://docs/" } ". " a href=(RECORDS) { "Start from the top." } }))
        } @else {
            (widgets::empty("There are no records yet", html! { "Save some with " code { "romdb put" } ", " code { "romdb import" } " or " code { "romdb append" } "." }))
        }
        (widgets::pager(&visit.fields, RECORDS, "after", page.next.as_deref()))
    })
}

/// A record's row, with its name as seen from `folder`.
fn cells(record: &Record, folder: &str) -> Markup {
    let name = |id: &str| text::line(id.strip_prefix(folder).filter(|rest| !rest.is_empty()).unwrap_or(id));
    html! {
        @match record {
            Record::Folder(prefix) => {
                td.name { a.folder href=(link(RECORDS, "prefix", prefix)) { (name(prefix)) } }
                td.dim colspan="3" { (SCHEMES.iter().find(|(scheme, _)| scheme == prefix).map_or("Folder", |(_, what)| what)) }
            }
            Record::Rom(rom) => {
                td.name { a href=(widgets::address_of(&rom.id().into())) { (name(rom.id().as_str())) } }
                td {
                    @if rom.is_erased() { span.badge { "erased" } } @else { (wording::size(rom.size())) }
                    @if !rom.is_trusted() { " " span.badge.bad { "not trusted" } }
                }
                td { (widgets::actor(rom.saved_by(), rom.signed_by())) }
                td.dim { (wording::time(rom.saved_at())) }
            }
            Record::Stream(info) => {
                td.name { a href=(widgets::address_of(&(&info.stream).into())) { (name(info.stream.as_str())) } }
                td { (wording::count(info.next, "event")) @if info.erased > 0 { " " span.badge { (wording::number(info.erased)) " erased" } } }
                td { (widgets::actor(&info.saved_by, &info.signed_by)) }
                td.dim { (wording::time(info.last_at)) }
            }
        }
    }
}

fn search(visit: &Visit, query: &Query, wanted: &str) -> Result<Markup> {
    let (page, unsearched) = visit.view.search_page(query, wanted, visit.fields.owned("after"), PAGE_ROWS)?;
    Ok(html! {
        @if !unsearched.is_empty() {
            div.banner.warn {
                p { (wording::count(unsearched.len() as u64, "record")) " could not be searched, being damaged or not to be trusted:" }
                @for id in unsearched.into_iter().take(PAGE_ROWS) { p { (widgets::link_to(id)) } }
            }
        }
        @if !page.items.is_empty() {
            ol.hits { @for found in &page.items { (hit(found)) } }
        } @else if page.next.is_some() {
            (widgets::nothing_yet())
        } @else {
            (widgets::empty("Nothing has this text", html! { "The search ignores case, and looks in ROMs and in the events of streams." }))
        }
        (widgets::pager(&visit.fields, RECORDS, "after", page.next.as_deref()))
    })
}

fn hit(Found { id, position, before, matched, after }: &Found) -> Markup {
    let (address, place) = match id {
        AnyId::Stream(_) => (Fields::default().with("id", id).with("from", position).link(STREAM), "event"),
        _ => (widgets::address_of(id), "line"),
    };
    html! {
        li.row {
            p.kicker { a href=(address) { (text::line(id)) } span { (place) " " (position) } }
            p { (text::line(before)) mark { (text::line(matched)) } (text::line(after)) }
        }
    }
}
