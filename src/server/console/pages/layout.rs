//! The frame around every page.

use axum::response::Html;
use maud::{DOCTYPE, Markup, html};

use super::{ARCHIVE, Page, RECORDS, RUNS, WAITING, text, widgets};
use crate::server::console::Visit;
use crate::server::console::sign_in::SIGN_OUT;

const SCREENS: [(&str, &str); 4] = [(WAITING, "Waiting"), (RUNS, "Runs"), (RECORDS, "Records"), (ARCHIVE, "Archive")];

/// A page for someone who is signed in. `screen` is the path of the screen that it belongs to.
pub(super) fn page(visit: &Visit, screen: &str, title: &str, content: Markup) -> Page {
    let notice = visit.session.as_ref().and_then(|session| session.notice.lock().take());
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header.top {
            a.brand href=(WAITING) { img src="/ui/icon.svg" alt="" width="22" height="22"; "romdb" }
            nav aria-label="Screens" {
                @for (path, name) in SCREENS { a href=(path) aria-current=[(path == screen).then_some("page")] { (name) } }
            }
            form.who method="post" action=(SIGN_OUT) {
                (widgets::form_key(visit))
                (text::line(visit.view.subject.name()))
                @if visit.session.is_some() { button.quiet { "Sign out" } }
            }
        }
        main #content tabindex="-1" {
            @if let Some(notice) = notice { p.banner.good role="status" { (text::line(notice)) } }
            (content)
        }
    };
    document(title, html! { script src="/ui/console.js" defer {} }, body)
}

/// A page that shows nothing of the archive.
pub(super) fn bare(title: &str, head: Markup, content: Markup) -> Page {
    let body = html! {
        main.narrow { p.brand { img src="/ui/icon.svg" alt="" width="22" height="22"; "romdb" } (content) }
    };
    document(title, head, body)
}

fn document(title: &str, head: Markup, body: Markup) -> Page {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                // A phone would otherwise make links of stored numbers and addresses.
                meta name="format-detection" content="telephone=no, email=no, address=no, date=no";
                title { (text::title(title)) " · romdb" }
                link rel="icon" href="/ui/icon.svg";
                link rel="stylesheet" href="/ui/console.css";
                (head)
            }
            body { (body) }
        }
    };
    Html(document.into_string())
}
