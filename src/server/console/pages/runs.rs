//! The screen *Runs*: a list with filters, newest first.

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use super::{PAGE_ROWS, RUNS, layout, text, widgets, wording};
use crate::base::error::Result;
use crate::base::status::StatusKind;
use crate::server::console::Visit;
use crate::worldspace::browse::{ListedRun, RunQuery};

const FILTERS: [&str; 7] = ["status", "prefix", "plan", "by", "label", "since", "until"];

pub(super) fn page(visit: &Visit) -> Result<Response> {
    let is_filtered = FILTERS.iter().any(|name| visit.fields.get(name).is_some());
    let (status, list) = widgets::with_status(visit, list(visit, is_filtered));
    let content = html! {
        h1 { "Runs" }
        details.filters open[is_filtered] {
            summary { "Filter" }
            form action=(RUNS) {
                label {
                    "Status"
                    select name="status" {
                        option value="" { "any" }
                        @for status in StatusKind::ALL.iter().map(|status| status.as_str()) {
                            option value=(status) selected[visit.fields.get("status") == Some(status)] { (status.replace('_', " ")) }
                        }
                    }
                }
                (widgets::filter_field(visit, "prefix", "Id begins with", "text", ""))
                (widgets::filter_field(visit, "plan", "Plan", "text", "dsl://…"))
                (widgets::filter_field(visit, "by", "Started by", "text", ""))
                (widgets::query_fields(visit))
                div.buttons { button.primary { "Show" } @if is_filtered { a.button href=(RUNS) { "Clear" } } }
            }
        }
        (list)
    };
    Ok((status, layout::page(visit, RUNS, "Runs", content)).into_response())
}

fn list(visit: &Visit, is_filtered: bool) -> Result<Markup> {
    let fields = &visit.fields;
    let query = RunQuery {
        query: widgets::query(fields)?,
        status: fields.read("status", str::parse)?,
        plan: fields.read("plan", str::parse)?,
        by: fields.get("by").map(|name| name.trim().to_owned()),
    };
    let page = visit.view.run_page(&query, fields.owned("after"), PAGE_ROWS)?;
    Ok(html! {
        @if !page.items.is_empty() {
            table.list {
                thead { tr { th { "Run" } th { "Status" } th { "Plan" } th { "Started by" } th { "Started" } } }
                tbody { @for run in page.items { (row(run)) } }
            }
        } @else if page.next.is_some() {
            (widgets::nothing_yet())
        } @else if is_filtered {
            (widgets::empty("No run matches", html! { a href=(RUNS) { "Clear the filter" } " to see them all." }))
        } @else {
            (widgets::empty("There are no runs yet", html! { "Start one with " code { "romdb run" } ", or through the API." }))
        }
        (widgets::pager(&visit.fields, RUNS, "after", page.next.as_deref()))
    })
}

fn row(run: ListedRun) -> Markup {
    html! {
        tr.row {
            @match run {
                ListedRun::Readable(run) => {
                    td.name { (widgets::link_to(run.id())) }
                    td {
                        (widgets::status(run.status().kind()))
                        @if run.is_erased() { " " span.badge { "erased" } }
                        @if run.has_expired_gate() { " " span.badge { "expired" } }
                    }
                    td { (text::line(run.plan())) }
                    td { (widgets::actor(run.started_by(), run.signed_by())) }
                    td.dim { (wording::time(run.started_at())) }
                }
                ListedRun::Unreadable { id, error } => {
                    td.name { (text::line(id)) }
                    td { span.badge.bad { "unreadable" } }
                    td colspan="3" { (text::line(error.message())) }
                }
            }
        }
    }
}
