//! The screen *Archive*: its checkpoint, verification, size, keys, holds and erasures.

use maud::{Markup, html};

use super::{ARCHIVE, Page, chart, layout, text, verification, widgets, wording};
use crate::base::error::Result;
use crate::format::leaf::HoldTarget;
use crate::server::console::Visit;

/// How many holds, and how many erasures, one page has.
const ROWS: usize = 20;

pub(super) fn page(visit: &Visit) -> Result<Page> {
    let content = html! {
        h1 { "Archive" }
        section.card { h2 { "Checkpoint" } (checkpoint(visit)?) }
        @if visit.view.may_audit() {
            section.card { h2 { "Verification" } (widgets::or_problem(visit, verification::part(visit))) }
            section.card { h2 { "Size" } (widgets::or_problem(visit, chart::part(visit))) }
            section.card { h2 { "Keys" } (widgets::or_problem(visit, keys(visit))) }
            section.card { h2 { "Holds" } (widgets::or_problem(visit, holds(visit))) }
            section.card { h2 { "Erasures" } (widgets::or_problem(visit, erasures(visit))) }
        } @else {
            p.note { "Verification, sizes, keys, holds and erasures are shown to those who may read every namespace." }
        }
    };
    Ok(layout::page(visit, ARCHIVE, "Archive", content))
}

fn checkpoint(visit: &Visit) -> Result<Markup> {
    let (checkpoint, key) = (visit.view.checkpoint()?, visit.view.archive().verifier_key());
    Ok(html! {
        p.dim { "The archive's signed state. Keep a copy elsewhere, and you can later tell whether anything was taken back." }
        dl.facts {
            dt { "Archive" } dd { (text::line(checkpoint.origin())) }
            dt { "Ledger entries" } dd { (wording::number(checkpoint.size())) }
            dt { "Root hash" } dd.hash { (checkpoint.root()) }
            dt { "Verifier key" } dd.hash { (text::line(key)) }
        }
        details { summary { "The checkpoint, to copy" } pre.boxed.code { (checkpoint) } }
    })
}

fn keys(visit: &Visit) -> Result<Markup> {
    let keys = visit.view.keys()?;
    Ok(html! {
        table.list {
            thead { tr { th { "Name" } th { "May" } th { "Public key" } } }
            tbody {
                tr { td.name { "root" } td { "everything" } td.hash { (visit.view.archive().verifier_key().public_key()) } }
                @for key in &keys {
                    tr {
                        td.name { (text::line(&key.name)) }
                        td {
                            (key.roles.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
                            @if let Some(index) = key.revoked { " " span.badge.bad { "revoked from entry " (wording::number(index)) } }
                        }
                        td.hash { (key.key) }
                    }
                }
            }
        }
    })
}

fn holds(visit: &Visit) -> Result<Markup> {
    let page = visit.view.holds(visit.fields.owned("holds"), ROWS)?;
    Ok(html! {
        @if page.items.is_empty() {
            p.dim { "Nothing is held. " code { "romdb hold" } " keeps a record from being erased." }
        } @else {
            table.list {
                thead { tr { th { "Kept from erasure" } th { "Reason" } th { "Placed by" } th { "Placed" } } }
                tbody {
                    @for hold in &page.items {
                        tr.row {
                            td.name { @if let HoldTarget::Id(id) = &hold.target { (widgets::link_to(id.clone())) } @else { (text::line(&hold.target)) } }
                            td { (text::line(&hold.reason)) }
                            td { (text::line(&hold.placed_by)) }
                            td.dim { (wording::time(hold.placed_at)) }
                        }
                    }
                }
            }
        }
        (widgets::pager(&visit.fields, ARCHIVE, "holds", page.next.as_deref()))
    })
}

fn erasures(visit: &Visit) -> Result<Markup> {
    let page = visit.view.erasure_page(visit.fields.owned("erasures"), ROWS)?;
    Ok(html! {
        @if page.items.is_empty() && page.next.is_none() {
            p.dim { "Nothing has been erased." }
        } @else {
            table.list {
                thead { tr { th { "What was erased" } th { "Reason" } th { "Erased by" } th { "Erased" } } }
                tbody {
                    @for erasure in &page.items {
                        tr.row {
                            td.name { (text::line(&erasure.what)) }
                            td { (text::line(&erasure.reason)) }
                            td { (widgets::actor(&erasure.by, &erasure.signed_by)) }
                            td.dim { (wording::time(erasure.at)) }
                        }
                    }
                }
            }
        }
        (widgets::pager(&visit.fields, ARCHIVE, "erasures", page.next.as_deref()))
    })
}
