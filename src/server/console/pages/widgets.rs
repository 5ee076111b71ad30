//! The parts that several pages share.

use axum::http::StatusCode;
use maud::{Markup, html};

use super::{RECORDS, ROM, RUN, STREAM, status_of, text, wording};
use crate::base::error::{Error, Result};
use crate::base::label::Label;
use crate::base::status::StatusKind;
use crate::base::stream_id::AnyId;
use crate::base::time::Timestamp;
use crate::server::console::Visit;
use crate::server::console::downloads::DOWNLOAD;
use crate::server::console::fields::{Fields, link};
use crate::server::console::protection::FORM_KEY;
use crate::worldspace::browse::Query;

/// What one member of a value counts against its page's room, beside its text.
const MEMBER_BYTES: usize = 64;

/// The hidden field that every form which changes something must have.
pub(super) fn form_key(visit: &Visit) -> Markup {
    html! { @if let Some(session) = &visit.session { input type="hidden" name=(FORM_KEY) value=(session.form_key); } }
}

/// An error, as far as the subject may know of it.
pub(super) fn problem(visit: &Visit, error: Error) -> Markup {
    html! { div.banner.bad role="alert" { (explanation(visit, error)) } }
}

pub(super) fn explanation(visit: &Visit, error: Error) -> Markup {
    let error = visit.view.for_client(error);
    html! {
        p { (text::line(wording::sentence(error.message()))) }
        @if let Some(help) = error.help() { p { (text::line(wording::sentence(help))) } }
    }
}

/// A part of a page, or why it cannot be shown. The rest of the page is of use either way.
pub(super) fn or_problem(visit: &Visit, part: Result<Markup>) -> Markup {
    part.unwrap_or_else(|error| problem(visit, error))
}

/// As [`or_problem`], for the part that a page is about. Also gives the page's status.
pub(super) fn with_status(visit: &Visit, part: Result<Markup>) -> (StatusCode, Markup) {
    (part.as_ref().map_or_else(status_of, |_| StatusCode::OK), or_problem(visit, part))
}

/// What is said of something erased. `error` is what reading it gave, which has the reason.
pub(super) fn erasure(visit: &Visit, error: Option<Error>) -> Markup {
    html! {
        @if let Some(error) = error { (text::line(wording::sentence(visit.view.for_client(error).message()))) " " }
        "Only what the ledger says about it is left."
    }
}

/// What stands in place of a list with nothing in it.
pub(super) fn empty(headline: &str, advice: Markup) -> Markup {
    html! { div.empty { p.headline { (headline) } p { (advice) } } }
}

/// A link to the page of a ROM, a run or a stream.
pub(super) fn link_to(id: impl Into<AnyId>) -> Markup {
    let id = id.into();
    html! { a href=(address_of(&id)) { (text::line(&id)) } }
}

pub(super) fn address_of(id: &AnyId) -> String {
    let path = match id {
        AnyId::Rom(_) => ROM,
        AnyId::Run(_) => RUN,
        AnyId::Stream(_) => STREAM,
    };
    link(path, "id", id)
}

/// Links to the bytes that `fields` name, and to their proof.
pub(super) fn downloads(fields: Fields) -> Markup {
    html! {
        a.button href=(fields.link(DOWNLOAD)) { "Download" }
        a.button href=(fields.with("proof", 1).link(DOWNLOAD)) { "Proof" }
    }
}

/// Who did something: the subject, and the key that signed for that subject.
pub(super) fn actor(subject: &str, signed_by: &str) -> Markup {
    html! { (text::line(subject)) @if subject != signed_by { span.dim { " (key " (text::line(signed_by)) ")" } } }
}

pub(super) fn status(status: StatusKind) -> Markup {
    let tone = match status {
        StatusKind::Succeeded => "good",
        StatusKind::Failed | StatusKind::InDoubt => "bad",
        _ if status.is_finished() => "",
        _ => "warn",
    };
    html! { span.badge.(tone) { (status.as_str().replace('_', " ")) } }
}

/// Each label, as a link to what else has it in the `list` at this path.
pub(super) fn labels(labels: &[Label], list: &str) -> Markup {
    html! { @for label in labels { a.badge href=(link(list, "label", label)) { (text::line(label)) } " " } }
}

/// The keys and texts of a value, exactly. Each text is cut so that all of them fit in about `room` bytes, and a long one
/// takes no room from the short ones.
pub(super) fn members<'a>(members: impl IntoIterator<Item = (&'a str, &'a str)>, room: usize) -> Markup {
    let mut members: Vec<_> = members.into_iter().collect();
    let left_out = members.split_off(members.len().min(room / MEMBER_BYTES)).len();
    let mut lengths: Vec<_> = members.iter().map(|(_, text)| text.len()).collect();
    lengths.sort_unstable();
    let (mut left, mut most) = (room, room);
    for (length, remaining) in lengths.iter().zip((1..=members.len()).rev()) {
        most = left / remaining;
        left -= most.min(*length);
    }
    html! {
        @if members.is_empty() { span.dim { "(empty)" } } @else {
            dl.members { @for (key, text) in members { dt { (text::line(key)) } dd { (text::exact(text, most)) } } }
        }
        @if left_out > 0 { p.cut { "Cut here: " (wording::count(left_out as u64, "more key")) " not shown." } }
    }
}

/// The links to a list's next page and back to its first. `name` is the field that holds the position.
pub(super) fn pager(query: &Fields, path: &str, name: &str, next: Option<&str>) -> Markup {
    let first = query.get(name).map(|_| query.clone().without(name).link(path));
    html! {
        @if next.is_some() || first.is_some() {
            nav.buttons aria-label="Pages" {
                @if let Some(first) = first { a.button href=(first) { "Back to the start" } }
                @if let Some(next) = next { a.button rel="next" href=(query.clone().with(name, next).link(path)) { "Next page" } }
            }
        }
    }
}

/// What a page of a list says when it has no row, but the list goes on.
pub(super) fn nothing_yet() -> Markup {
    empty(
        "Nothing so far",
        html! { "Only a part of the archive was looked through. The next page goes on from there." },
    )
}

/// A field of a filter, with what the visit's query has in it.
pub(super) fn filter_field(visit: &Visit, name: &str, title: &str, kind: &str, example: &str) -> Markup {
    html! {
        label {
            (title)
            input type=(kind) name=(name) value=[visit.fields.get(name)] placeholder=(example) autocapitalize="none" spellcheck="false";
        }
    }
}

/// The fields that [`query`] reads, apart from the prefix.
pub(super) fn query_fields(visit: &Visit) -> Markup {
    html! {
        (filter_field(visit, "label", "Label", "text", "customer=4711"))
        (filter_field(visit, "since", "From (UTC)", "date", ""))
        (filter_field(visit, "until", "To (UTC)", "date", ""))
    }
}

pub(super) fn query(fields: &Fields) -> Result<Query> {
    Ok(Query {
        prefix: fields.get("prefix").unwrap_or_default().trim_start().to_owned(),
        labels: fields.read("label", |label| label.trim().parse())?.into_iter().collect(),
        since: fields.read("since", Timestamp::start_of)?,
        until: fields.read("until", Timestamp::end_of)?,
    })
}

/// Links to each folder that an id, or the start of one, is in.
pub(super) fn trail(id: &str) -> Markup {
    let scheme_end = id.find("://").map_or(0, |at| at + 3);
    let ends = id.match_indices('/').map(|(at, _)| at + 1).filter(|end| *end >= scheme_end.max(1));
    let mut start = 0;
    html! {
        nav.trail aria-label="Folders" {
            a href=(RECORDS) { "Records" }
            @for end in ends {
                span aria-hidden="true" { " › " }
                a href=(link(RECORDS, "prefix", &id[..end])) {
                    (text::line(id[std::mem::replace(&mut start, end)..end].trim_end_matches(['/', ':'])))
                }
            }
        }
    }
}
