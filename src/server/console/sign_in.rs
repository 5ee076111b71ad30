//! Signing in with a token or a link, and signing out.

use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};

use super::fields::Fields;
use super::pages::{self, WAITING};
use super::protection::fetch_site;
use crate::base::digest::Digest;
use crate::server::refusal::Refusal;
use crate::server::request::Gateway;

pub(in crate::server) const SIGN_IN: &str = "/ui/sign-in";
pub(super) const SIGN_OUT: &str = "/ui/sign-out";

/// The answer to a request of someone who is not signed in.
pub(super) fn ask(head: &Parts) -> Response {
    let wanted = head.uri.path_and_query().filter(|_| head.method == Method::GET);
    let problem = wanted.is_none().then_some("You are no longer signed in, so nothing was changed.");
    // A browser holds the cookie back from a link on another site, even if its user is signed in.
    let may_have_cookie = fetch_site(&head.headers) == Some("cross-site");
    let form = pages::SignIn { next: own_page(wanted.map(|it| it.as_str())), problem, may_have_cookie };
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], form.page()).into_response()
}

/// Shows the form, or signs in with the form's token or a link's code.
pub(super) fn answer(gateway: &Gateway, head: &Parts, fields: &Fields) -> Result<Response, Refusal> {
    let next = own_page(fields.get("next"));
    let form = |problem| pages::SignIn { next, problem, may_have_cookie: false }.page();
    let (token_hash, problem) = match (&head.method, fields.get("code")) {
        (&Method::POST, _) => (
            fields.get("token").map(|token| Digest::of(token.trim())),
            "Nobody has this token. A new one works once the server has been restarted.",
        ),
        (_, Some(code)) => (
            gateway.sessions.follow_link(code),
            "This link has expired. Sign in with a token, or restart the server for a new link.",
        ),
        _ => return Ok(form(None).into_response()),
    };
    let subject = token_hash.map(|token_hash| gateway.subject(token_hash)).transpose()?.flatten();
    let (Some(token_hash), Some(subject)) = (token_hash, subject) else {
        return Ok((StatusCode::FORBIDDEN, form(Some(problem))).into_response());
    };
    tracing::Span::current().record("subject", subject.name());
    gateway.sessions.end(&head.headers);
    let cookie = gateway.sessions.begin(token_hash, is_tls(&head.headers)).map_err(|_| Refusal::bug())?;
    let cookie = [(header::SET_COOKIE, cookie)];
    // After a link from elsewhere, a redirect would still count as coming from there, and would go without the cookie.
    Ok(match fetch_site(&head.headers) {
        Some("cross-site") => (cookie, pages::signed_in(next)).into_response(),
        _ => (cookie, Redirect::to(next)).into_response(),
    })
}

pub(super) fn leave(gateway: &Gateway, headers: &HeaderMap) -> Response {
    ([(header::SET_COOKIE, gateway.sessions.end(headers))], Redirect::to(SIGN_IN)).into_response()
}

/// `wanted`, if that is one of the console's pages. Anything else could lead a person to another site.
fn own_page(wanted: Option<&str>) -> &str {
    wanted.filter(|it| it.starts_with("/ui/") && it.bytes().all(|byte| byte.is_ascii_graphic())).unwrap_or(WAITING)
}

/// Whether the browser reaches the server through a TLS proxy.
fn is_tls(headers: &HeaderMap) -> bool {
    ["origin", "x-forwarded-proto"]
        .iter()
        .filter_map(|name| headers.get(*name))
        .any(|it| it.as_bytes().starts_with(b"https"))
}
