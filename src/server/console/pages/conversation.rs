//! A history, as a conversation.

use maud::{Markup, html};

use super::{PAGE_ROWS, ROM, text, widgets, wording};
use crate::base::error::Result;
use crate::base::id::RomId;
use crate::server::console::Visit;

/// How much of one message is shown.
const SHOWN_BYTES: usize = 32 << 10;

pub(super) fn of(visit: &Visit, history: &RomId) -> Result<Markup> {
    let page = visit.view.messages(history, visit.fields.owned("after"), PAGE_ROWS)?;
    Ok(html! {
        @if let Some(title) = &page.title { h2 { (text::line(title)) } }
        @if page.inferred { p.note { "The messages were told apart by their headings, so one of them may hold several." } }
        ol.conversation {
            @for message in &page.items {
                li.row.own[message.role.eq_ignore_ascii_case("user")] {
                    p.kicker {
                        strong { (text::line(&message.role)) }
                        @if let Ok(time) = message.timestamp.parse() { (wording::time(time)) }
                    }
                    (text::prose(&message.content, SHOWN_BYTES))
                }
            }
        }
        (widgets::pager(&visit.fields, ROM, "after", page.next.as_deref()))
    })
}
