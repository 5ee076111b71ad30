//! The console: web pages at `/ui`, on which people approve calls and audit the archive.
//!
//! This file turns an HTTP request into a [`Visit`], and gives that to a page or an action on a worker. `pages` are
//! templates that escape whatever goes into them. `actions` are what a form can do.
//!
//! Invariants:
//! - The console has no rules of its own. It finds every object, and makes every change, through the Worldspace.
//! - A session stands for a token, which is checked at every request.
//! - Only a POST changes anything, and only if it comes from one of the console's own pages.
//! - Stored text reaches a page only through `pages::text`, and a download is never shown as a page.

mod actions;
mod downloads;
mod fields;
mod pages;
mod protection;
mod sessions;
mod sign_in;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use tokio::time::Instant;

use super::refusal::Refusal;
use super::request::{Gateway, bearer_hash};
use crate::base::digest::Digest;
use crate::base::error::ErrorKind;
use crate::base::limits;
use crate::worldspace::View;
use fields::Fields;
use sessions::Session;
pub(super) use sessions::Sessions;
pub(super) use sign_in::SIGN_IN;

/// Each file's path, media type and text.
const ASSETS: [(&str, &str, &str); 3] = [
    ("/ui/console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("/ui/console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("/ui/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// Whether `path` is one of the [`ASSETS`].
pub(super) fn is_asset(path: &str) -> bool {
    ASSETS.iter().any(|(asset, ..)| *asset == path)
}

/// One request by someone who is signed in.
struct Visit {
    view: View,
    /// A request that carries its token in a header has no session.
    session: Option<Arc<Session>>,
    /// The query of a GET, or the form of a POST.
    fields: Fields,
    is_form: bool,
    /// Whether the server continues runs by itself.
    resumes: bool,
}

pub(super) fn router() -> Router<Arc<Gateway>> {
    let pages = Router::new().route("/ui", any(handle)).route("/ui/", any(handle)).route("/ui/{*page}", any(handle));
    let with_assets = ASSETS.into_iter().fold(pages, |router, (path, media_type, text)| {
        router.route(path, get(async move || ([(header::CONTENT_TYPE, media_type)], text)))
    });
    with_assets.layer(axum::middleware::map_response(async |response| protection::with_headers(response)))
}

async fn handle(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    answer(&gateway, request).await.unwrap_or_else(|refusal| {
        let (status, error) = refusal.logged();
        (status, [(header::CONNECTION, "close")], pages::refused(&error)).into_response()
    })
}

async fn answer(gateway: &Arc<Gateway>, request: Request) -> Result<Response, Refusal> {
    let (deadline, (head, body)) = (Instant::now() + gateway.config.request_timeout, request.into_parts());
    let path = head.uri.path().trim_end_matches('/').to_owned();
    // The query is not logged, since it may hold a sign-in code or the words of a search.
    tracing::Span::current().record("route", tracing::field::debug(format!("{path:.80}")));
    let is_change = head.method == Method::POST;
    let fields = match head.method {
        Method::GET | Method::HEAD => Fields::parse(head.uri.query().unwrap_or_default().as_bytes()),
        Method::POST => {
            protection::require_own_page(&head.headers)?;
            Fields::parse(&gateway.read(body, limits::NOTE_BYTES, None, deadline).await?)
        }
        _ => return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, ErrorKind::Invalid, "use GET or POST")),
    };
    if path == SIGN_IN {
        return sign_in::answer(gateway, &head, &fields);
    }
    let Some(Identity { token_hash, session }) = identify(gateway, &head.headers)? else {
        return Ok(sign_in::ask(&head));
    };
    if let Some(session) = session.as_ref().filter(|_| is_change) {
        protection::require_form_key(session, &fields)?;
    }
    let resumes = gateway.config.resumes;
    let visit = move |view| Visit { view, session, fields, is_form: is_change, resumes };
    match (&*path, is_change) {
        (sign_in::SIGN_OUT, true) => Ok(sign_in::leave(gateway, &head.headers)),
        (downloads::DOWNLOAD, false) => downloads::answer(gateway, token_hash, visit, &head).await,
        _ => {
            let respond = move |view| {
                let visit = visit(view);
                let answered = if is_change { actions::act(&visit, &path) } else { pages::show(&visit, &path) };
                answered.unwrap_or_else(|error| pages::failed(&visit, error))
            };
            gateway.work(token_hash, deadline, respond).await
        }
    }
}

/// The token that a request stands on, and the session that names it, if one does.
struct Identity {
    token_hash: Digest,
    session: Option<Arc<Session>>,
}

/// `None` if the request has no token that holds.
fn identify(gateway: &Gateway, headers: &HeaderMap) -> Result<Option<Identity>, Refusal> {
    let (token_hash, session) = match (gateway.sessions.find(headers), bearer_hash(headers)) {
        (Some(session), _) => (session.token_hash, Some(session)),
        (None, Ok(token_hash)) => (token_hash, None),
        (None, Err(_)) => return Ok(None),
    };
    Ok(gateway.subject(token_hash)?.map(|_| Identity { token_hash, session }))
}
