//! The screen *Waiting*: open gates and calls in doubt, oldest first.

use maud::{Markup, html};

use super::{Page, RUNS, WAITING, decision, layout, widgets, wording};
use crate::base::error::Result;
use crate::server::console::Visit;
use crate::worldspace::browse::{ListedRun, Waiting};

/// Each entry is a whole request, so a page has fewer than other lists.
const ENTRIES: usize = 10;

pub(super) fn page(visit: &Visit) -> Result<Page> {
    let page = visit.view.waiting_page(visit.fields.owned("after"), ENTRIES)?;
    let content = html! {
        h1 { "Waiting" }
        @if !page.items.is_empty() {
            p.lead { "These runs wait for a person. The oldest is first." }
        } @else if page.next.is_some() {
            (widgets::nothing_yet())
        } @else {
            (widgets::empty("Nothing is waiting", html! {
                "A run shows up here when it needs an approval, or when one of its calls is in doubt. "
                a href=(RUNS) { "See all runs." }
            }))
        }
        @for waiting in page.items { (entry(visit, waiting)) }
        (widgets::pager(&visit.fields, WAITING, "after", page.next.as_deref()))
    };
    Ok(layout::page(visit, WAITING, "Waiting", content))
}

fn entry(visit: &Visit, Waiting { run, since }: Waiting) -> Markup {
    let (id, card) = match run {
        ListedRun::Readable(run) => (run.id().clone(), decision::card(visit, &run, WAITING)),
        ListedRun::Unreadable { id, error } => (id, Err(error)),
    };
    html! {
        article.card.row {
            p.kicker { span { "Run " (widgets::link_to(&id)) } span { "stopped " (wording::relative(since)) } }
            (widgets::or_problem(visit, card))
        }
    }
}
