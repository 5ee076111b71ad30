//! What keeps other sites from showing the console, running code in it, or sending its forms.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::Response;

use super::fields::Fields;
use super::sessions::Session;
use crate::base::digest::Digest;
use crate::base::error::ErrorKind;
use crate::server::refusal::Refusal;

/// The name of the hidden field in which each form carries its session's form key.
pub(super) const FORM_KEY: &str = "form_key";

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, a browser would send its forms with the origin `null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub(super) fn with_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Where a browser says that a request began, such as `same-origin`. It says so only over TLS or to this machine.
pub(super) fn fetch_site(headers: &HeaderMap) -> Option<&str> {
    headers.get("sec-fetch-site")?.to_str().ok()
}

/// Refuses a form that a browser sends from another origin. `SameSite` alone would let another port of this host in.
pub(super) fn require_own_page(headers: &HeaderMap) -> Result<(), Refusal> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_own = match (fetch_site(headers), text(header::ORIGIN)) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(header::HOST)),
        (None, None) => true,
    };
    if is_own { Ok(()) } else { Err(forged("this form was sent from another site")) }
}

pub(super) fn require_form_key(session: &Session, form: &Fields) -> Result<(), Refusal> {
    // Hashes are compared, so that the time this takes reveals nothing about the key.
    match form.get(FORM_KEY).map(Digest::of) == Some(Digest::of(&session.form_key)) {
        true => Ok(()),
        false => Err(forged("this form is not from your present session; load its page again")),
    }
}

fn forged(why: &str) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, ErrorKind::Untrusted, format!("nothing was changed: {why}"))
}
