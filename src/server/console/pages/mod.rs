//! The console's pages. A template escapes every text that is put into it.

mod archive;
mod chart;
mod conversation;
mod decision;
mod layout;
mod plan;
mod records;
mod rom;
pub(super) mod run;
mod runs;
mod sign_in;
mod stream;
mod text;
mod timeline;
mod verification;
mod waiting;
mod widgets;
mod wording;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::html;

use super::Visit;
use crate::base::error::{Error, ErrorKind, Result};
pub(super) use decision::fingerprint;
pub(super) use sign_in::{SignIn, signed_in};

pub(super) const WAITING: &str = "/ui";
const RUNS: &str = "/ui/runs";
pub(super) const RUN: &str = "/ui/run";
const RECORDS: &str = "/ui/records";
const ROM: &str = "/ui/rom";
const STREAM: &str = "/ui/stream";
/// Only the events of a stream from some number on, for a page that follows the stream.
const NEW_EVENTS: &str = "/ui/stream/new";
pub(super) const ARCHIVE: &str = "/ui/archive";

/// How many rows a list has on one page.
const PAGE_ROWS: usize = 50;

type Page = Html<String>;

pub(super) fn show(visit: &Visit, path: &str) -> Result<Response> {
    let page = match path {
        WAITING => waiting::page(visit),
        RUNS => return runs::page(visit),
        RUN => run::page(visit),
        RECORDS => return records::page(visit),
        ROM => rom::page(visit),
        STREAM => stream::page(visit),
        NEW_EVENTS => stream::new_events(visit),
        ARCHIVE => archive::page(visit),
        _ => Err(no_such_page()),
    };
    page.map(IntoResponse::into_response)
}

pub(super) fn no_such_page() -> Error {
    Error::not_found("there is no such page")
}

/// The page for a request that failed.
pub(super) fn failed(visit: &Visit, error: Error) -> Response {
    let (status, title) = (status_of(&error), title_of(&error));
    let content = html! { h1 { (title) } (widgets::problem(visit, error)) };
    (status, layout::page(visit, "", title, content)).into_response()
}

/// The page for a request that was turned away before any subject's work began.
pub(super) fn refused(error: &Error) -> Page {
    let content = html! {
        h1 { "The server turned this down" }
        p.banner.bad role="alert" { (wording::sentence(error.message())) }
        p { a href=(WAITING) { "Back to the console" } }
    };
    layout::bare("Turned down", html! {}, content)
}

fn status_of(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Erased => StatusCode::GONE,
        ErrorKind::Untrusted => StatusCode::FORBIDDEN,
        ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::Invalid | ErrorKind::Limit => StatusCode::BAD_REQUEST,
        ErrorKind::Busy => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn title_of(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::NotFound => "Not found",
        ErrorKind::Erased => "Erased",
        ErrorKind::Untrusted if error.code() == "PERMISSION_DENIED" => "Not allowed",
        ErrorKind::Untrusted => "Not to be trusted",
        ErrorKind::Corrupt => "Damaged",
        ErrorKind::Busy => "Busy",
        _ => "That did not work",
    }
}
