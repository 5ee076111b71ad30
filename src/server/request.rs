//! Handling one request: checking its browser origin, token, size and time, and then giving it a worker.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tower_http::cors::CorsLayer;
use tracing::Instrument;
use tracing::field::Empty;
use wip_http::{Endpoint, RequestMetadataError, Route};

use super::ServerConfig;
use super::access::Access;
use super::refusal::Refusal;
use super::room::{Room, Share};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::limits;
use crate::worldspace::{Subject, Worldspace};

/// A body up to this size needs no share of the [`Room`]. Only a call of an operation may have a larger body.
const SMALL_BYTES: usize = limits::NOTE_BYTES;
/// The [`Room`] holds this many bodies of the largest allowed size.
const LARGEST_BODIES: usize = 4;

struct Gateway {
    space: Arc<Worldspace>,
    config: ServerConfig,
    endpoint: Endpoint,
    workers: Arc<Semaphore>,
    room: Arc<Room>,
    access: Access,
}

pub(super) fn router(space: Arc<Worldspace>, config: &ServerConfig) -> Result<Router> {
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
    let gateway = Gateway { space, config: config.clone(), endpoint, workers, room, access: Access::default() };
    Ok(Router::new().fallback(handle).layer(cors).with_state(Arc::new(gateway)))
}

async fn handle(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let span = tracing::info_span!("request", subject = Empty, route = Empty, path = Empty, operation = Empty);
    let began = Instant::now();
    let answer = gateway.answer(request, began + gateway.config.request_timeout).instrument(span.clone()).await;
    let _entered = span.enter();
    let mut response = answer.unwrap_or_else(Refusal::into_response);
    tracing::info!(status = response.status().as_u16(), elapsed = ?began.elapsed(), "answered");
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

impl Gateway {
    async fn answer(&self, request: Request, deadline: Instant) -> Result<Response, Refusal> {
        self.check_browser_origin(request.headers())?;
        let token_hash = token_hash(request.headers())?;
        let subject = self.authenticate(token_hash)?;
        let route = self.route(&request)?;
        let span = tracing::Span::current();
        span.record("subject", subject.name()).record("route", route.relative_reference());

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
        let worker = self.await_turn(self.workers.clone().acquire_owned(), deadline).await?;
        // The token may have been revoked while the body arrived.
        let subject = self.authenticate(token_hash)?;

        let space = self.space.clone();
        // The work cannot be stopped when the peer leaves or the time is up. It therefore owns the body's share of the
        // room and the worker's permit until it ends.
        let work = tokio::task::spawn_blocking(move || {
            let _held = (share, worker, span.enter());
            space.answer(&subject, route, body, deadline.into_std())
        });
        match timeout_at(deadline, work).await {
            Ok(Ok(response)) => Ok(response.map(Body::from)),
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
    fn authenticate(&self, token_hash: Digest) -> Result<Arc<Subject>, Refusal> {
        let subject = self.access.subject(&self.config, token_hash).map_err(|error| {
            tracing::error!(%error, "the configuration cannot be used, so its tokens are refused");
            let message = "the server cannot tell from its romdb.toml whether this token holds; its log has the cause";
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, ErrorKind::Io, message)
        })?;
        subject
            .ok_or_else(|| Refusal::unauthorized("no subject has this token; a new one takes a restart of the server"))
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
                let message = "the routes are POST /v1/observe, /v1/fetch_interface and /v1/call_operation";
                Refusal::new(error.status(), ErrorKind::NotFound, message)
            }
            _ => Refusal::new(error.status(), ErrorKind::Invalid, error.to_string()),
        })
    }

    async fn read(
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

fn token_hash(headers: &HeaderMap) -> Result<Digest, Refusal> {
    let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let bearer = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let missing = || Refusal::unauthorized("every request needs the header `Authorization: Bearer TOKEN`");
    bearer.map(|(_, token)| Digest::of(token.trim())).ok_or_else(missing)
}
