//! Accepting connections, and bounding how many there are and how long a peer can hold one.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::ServerConfig;
use super::refusal::Refusal;

const HEADER_BYTES: usize = 32 << 10;
/// How long a refused peer may go on sending. Closing a socket that has unread data resets the connection, and the peer
/// would never see the refusal.
const LINGER: Duration = Duration::from_secs(1);
/// How many peers past the limit of connections can be sent a refusal at one time. Any more are disconnected without
/// one.
const REFUSALS: usize = 64;

#[derive(Clone, Copy)]
struct Timeouts {
    read: Duration,
    request: Duration,
}

/// Lets a long answer tell its connection that the peer is still reading. Every request has one among its extensions.
#[derive(Clone)]
pub(super) struct Liveness(Arc<Notify>);

impl Liveness {
    pub(super) fn note_progress(&self) {
        self.0.notify_one();
    }
}

/// Serves until `stopping` turns true, and then lets the requests under way finish.
pub(super) async fn accept(
    listener: TcpListener,
    router: Router,
    config: &ServerConfig,
    mut stopping: watch::Receiver<bool>,
) {
    let (mut connections, mut refusals, subscription) = (JoinSet::new(), JoinSet::new(), stopping.clone());
    let timeouts = Timeouts { read: config.read_timeout, request: config.request_timeout };
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stopping.changed() => break,
        };
        while connections.try_join_next().or_else(|| refusals.try_join_next()).is_some() {}
        match accepted {
            Ok((stream, _)) if connections.len() < config.max_connections => {
                connections.spawn(serve(stream, router.clone(), timeouts, subscription.clone()));
            }
            Ok((stream, _)) if refusals.len() < REFUSALS => {
                let refusal =
                    Refusal::busy(format!("the server has its limit of {} connections", config.max_connections));
                refusals.spawn(close(stream, Some(refusal)));
            }
            Ok(_) => {}
            Err(error) => {
                // Most likely there is no file descriptor left, which only time can mend.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    _ = timeout(config.request_timeout + LINGER, async { while connections.join_next().await.is_some() {} }).await;
}

async fn serve(stream: TcpStream, router: Router, timeouts: Timeouts, mut stopping: watch::Receiver<bool>) {
    _ = stream.set_nodelay(true);
    let (service, progress) = (TowerToHyperService::new(router), Arc::new(Notify::new()));
    let service = service_fn(|mut request: hyper::Request<_>| {
        progress.notify_one();
        request.extensions_mut().insert(Liveness(progress.clone()));
        Box::pin(service.call(request))
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(timeouts.read).max_header_size(HEADER_BYTES).half_close(true);
    let mut connection = builder.serve_connection(TokioIo::new(stream), service);
    let ended = loop {
        tokio::select! {
            ended = &mut connection => break ended,
            Ok(()) = stopping.changed() => std::pin::Pin::new(&mut connection).graceful_shutdown(),
            () = progress.notified() => {}
            // This is enough time for a request, its response and the wait for the next request. If no new request has
            // come by then, the peer has stopped reading.
            () = sleep(2 * timeouts.request + timeouts.read) => return,
        }
    };
    let parts = connection.into_parts();
    match ended {
        // A timeout with an empty buffer is only an idle connection, which gets no refusal.
        Err(error) if error.is_timeout() && !parts.read_buf.is_empty() => {
            close(parts.io.into_inner(), Some(Refusal::slow("headers", timeouts.read))).await;
        }
        _ if *stopping.borrow() => {}
        _ => close(parts.io.into_inner(), None).await,
    }
}

async fn close(mut stream: TcpStream, refusal: Option<Refusal>) {
    let farewell = async {
        if let Some(refusal) = refusal {
            stream.write_all(refusal.into_bare_response().as_bytes()).await?;
        }
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    _ = timeout(LINGER, farewell).await;
}
