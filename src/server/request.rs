//! Handling one request: checking its browser origin, token, size and time, and then giving it a worker.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tower_http::cors::CorsLayer;
use tracing::Instrument;
use tracing::field::Empty;
use wip_http::{Endpoint, RequestMetadataError, Route};

use super::ServerConfig;
use super::access::Access;
use super::console::{self, Sessions};
use super::metrics::{self, Metrics};
use super::refusal::Refusal;
use super::room::{Room, Share};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::limits;
use crate::worldspace::{Subject, View, Worldspace};

/// A body up to this size needs no share of the [`Room`]. Only a call of an operation may have a larger body.
const SMALL_BYTES: usize = limits::NOTE_BYTES;
/// The [`Room`] holds this many bodies of the largest allowed size.
const LARGEST_BODIES: usize = 4;

/// Work that ends within this time counts as done under the rights with which it began.
const BRIEF: Duration = Duration::from_millis(10);

/// What every route shares.
pub(super) struct Gateway {
    space: Arc<Worldspace>,
    pub(super) config: ServerConfig,
    endpoint: Endpoint,
    workers: Arc<Semaphore>,
    room: Arc<Room>,
    access: Access,
    pub(super) sessions: Arc<Sessions>,
    pub(super) metrics: Metrics,
}

pub(super) fn router(space: Arc<Worldspace>, config: &ServerConfig, sessions: Arc<Sessions>) -> Result<Router> {
    let endpoint = Endpoint::parse("http://localhost/")
        .map_err(|error| Error::internal("the local endpoint is not a URL").with_source(error))?;
    let origins = config.browser_origins.iter().filter_map(|origin| HeaderValue::from_str(origin).ok());
    let cors = CorsLayer::new()
        .allow_origin(origins.collect::<Vec<_>>())
        .allow_methods([Method::POST])
        .allow_headers([header::AUTHORIZATION, header::CONTENT_TYPE])
        .max_age(Duration::from_secs(600));
    let workers = Arc::new(Semaphore::new(config.max_requests));
    let room = Room::new(LARGEST_BODIES * config.max_request_bytes);
    let (config, access, metrics) = (config.clone(), Access::default(), Metrics::new());
    let gateway = Arc::new(Gateway { space, config, endpoint, workers, room, access, sessions, metrics });
    // The listed origins may call the API, and nothing else.
    let routes = Router::new().fallback(handle).layer(cors).merge(console::router()).merge(metrics::router());
    Ok(routes.layer(axum::middleware::from_fn_with_state(gateway.clone(), observe)).with_state(gateway))
}

async fn handle(State(gateway): State<Arc<Gateway>>, request: Request) -> Result<Response, Refusal> {
    if (request.method(), request.uri().path()) == (&Method::GET, "/") {
        return Ok(Redirect::temporary("/ui").into_response());
    }
    gateway.answer(request, Instant::now() + gateway.config.request_timeout).await
}

/// Logs and counts each request, and keeps its answer out of caches.
async fn observe(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let span = tracing::info_span!("request", subject = Empty, route = Empty, path = Empty, operation = Empty);
    let began = Instant::now();
    // These say nothing about who did what, and would crowd out the lines that do.
    let is_routine = request.uri().path() == "/healthz" || console::is_asset(request.uri().path());
    let mut response = next.run(request).instrument(span.clone()).await;
    let _entered = span.enter();
    gateway.metrics.note(response.status(), began.elapsed());
    if !is_routine {
        tracing::info!(status = response.status().as_u16(), elapsed = ?began.elapsed(), "answered");
    }
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

impl Gateway {
    async fn answer(&self, request: Request, deadline: Instant) -> Result<Response, Refusal> {
        self.check_browser_origin(request.headers())?;
        let token_hash = bearer_hash(request.headers())?;
        self.authenticate(token_hash)?;
        let route = self.route(&request)?;
        tracing::Span::current().record("route", route.relative_reference());

        let most =
            self.config.max_request_bytes.min(if route == Route::CallOperation { usize::MAX } else { SMALL_BYTES });
        let declared = request.body().size_hint().exact().map_or(most, |size| size.try_into().unwrap_or(usize::MAX));
        if declared > most {
            return Err(Refusal::too_large(most));
        }
        let share = (declared > SMALL_BYTES).then(|| self.room.share(declared));
        let body = self.read(request.into_body(), most, share.as_ref(), deadline).await?;
        if let Some(share) = &share {
            share.finish();
        }
        let answer = move |view: View| {
            let _held = share;
            view.space.answer(&view, route, body)
        };
        Ok(self.work(token_hash, deadline, answer).await?.map(Body::from))
    }

    /// Does `work` on a worker, for the subject whose token has this hash.
    ///
    /// The work cannot be stopped when the peer leaves or the time is up. It therefore owns the worker's permit, and must
    /// own whatever else bounds it, until it ends.
    pub(super) async fn work<T: Send + 'static>(
        &self,
        token_hash: Digest,
        deadline: Instant,
        work: impl FnOnce(View) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let worker = self.await_turn(self.workers.clone().acquire_owned(), deadline).await?;
        // The token may have been revoked while the request waited.
        let (subject, space, span) = (self.authenticate(token_hash)?, self.space.clone(), tracing::Span::current());
        let (began, rights) = (Instant::now(), subject.clone());
        let work = tokio::task::spawn_blocking(move || {
            let _held = (worker, span.record("subject", subject.name()).enter());
            work(space.view(subject, deadline.into_std()))
        });
        match timeout_at(deadline, work).await {
            // A request that waited for an event may have found one that was written after a revocation.
            Ok(Ok(_)) if began.elapsed() > BRIEF && self.subject(token_hash)?.as_ref() != Some(&rights) => {
                Err(Refusal::unauthorized("the token's rights changed during the request, which may have taken effect"))
            }
            Ok(Ok(done)) => Ok(done),
            // The panic hook reports the cause, which is not for the client.
            Ok(Err(_)) => Err(Refusal::bug()),
            Err(_) => Err(Refusal::timed_out()),
        }
    }

    /// Waits for a worker or for room until half of the request's time has passed. The other half is left for the work.
    async fn await_turn<T>(&self, turn: impl Future<Output = T>, deadline: Instant) -> Result<T, Refusal> {
        let turn = timeout_at(deadline - self.config.request_timeout / 2, turn).await;
        turn.map_err(|_| Refusal::busy("the server has too much to do".into()))
    }

    fn check_browser_origin(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        if headers
            .get_all(header::ORIGIN)
            .iter()
            .all(|origin| self.config.browser_origins.iter().any(|known| origin == known))
        {
            return Ok(());
        }
        let message = "this origin is not among the `origins` in the server's romdb.toml";
        Err(Refusal::new(StatusCode::FORBIDDEN, ErrorKind::Untrusted, message))
    }

    /// Finds the token's subject. Only hashes are compared, so the time that this takes reveals nothing about a token.
    pub(super) fn subject(&self, token_hash: Digest) -> Result<Option<Arc<Subject>>, Refusal> {
        self.access.subject(&self.config, token_hash).map_err(|error| {
            tracing::error!(%error, "the configuration cannot be used, so its tokens are refused");
            let message = "the server cannot tell from its romdb.toml whether this token holds; its log has the cause";
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, ErrorKind::Io, message)
        })
    }

    fn authenticate(&self, token_hash: Digest) -> Result<Arc<Subject>, Refusal> {
        let unknown = || Refusal::unauthorized("no subject has this token; a new one takes a restart of the server");
        self.subject(token_hash)?.ok_or_else(unknown)
    }

    fn route(&self, request: &Request) -> Result<Route, Refusal> {
        let routes = [Route::Observe, Route::FetchInterface, Route::CallOperation];
        let path = request.uri().path().strip_prefix('/');
        let route = routes.into_iter().find(|route| path == Some(route.relative_reference()));
        let checked = route
            .ok_or(RequestMetadataError::NotFound)
            .and_then(|route| wip_http::validate_http_request(&self.endpoint, route, request).map(|()| route));
        checked.map_err(|error| match error {
            RequestMetadataError::NotFound => {
                let message = "the routes are POST /v1/observe, /v1/fetch_interface and /v1/call_operation; the console is at /ui";
                Refusal::new(error.status(), ErrorKind::NotFound, message)
            }
            _ => Refusal::new(error.status(), ErrorKind::Invalid, error.to_string()),
        })
    }

    pub(super) async fn read(
        &self,
        mut body: Body,
        most: usize,
        share: Option<&Share>,
        deadline: Instant,
    ) -> Result<Vec<u8>, Refusal> {
        let (mut bytes, ServerConfig { read_timeout, request_timeout, .. }) = (Vec::new(), &self.config);
        loop {
            let (by, limit) = (Instant::now() + *read_timeout, *read_timeout);
            let (by, limit) = if by < deadline { (by, limit) } else { (deadline, *request_timeout) };
            let frame = timeout_at(by, poll_fn(|context| Pin::new(&mut body).poll_frame(context))).await;
            let Some(frame) = frame.map_err(|_| Refusal::slow("body", limit))? else { return Ok(bytes) };
            let broken =
                |_| Refusal::new(StatusCode::BAD_REQUEST, ErrorKind::Invalid, "the body is cut off or malformed");
            let data = frame.map_err(broken)?.into_data().unwrap_or_default();
            let arrived = bytes.len() + data.len();
            if arrived > most {
                return Err(Refusal::too_large(most));
            }
            if let Some(share) = share.filter(|_| arrived > SMALL_BYTES) {
                self.await_turn(share.grow_to(arrived), deadline).await?;
            }
            bytes.extend_from_slice(&data);
        }
    }
}

/// The hash of the token in a request's `Authorization` header.
pub(super) fn bearer_hash(headers: &HeaderMap) -> Result<Digest, Refusal> {
    let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let bearer = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let missing = || Refusal::unauthorized("every request needs the header `Authorization: Bearer TOKEN`");
    bearer.map(|(_, token)| Digest::of(token.trim())).ok_or_else(missing)
}
