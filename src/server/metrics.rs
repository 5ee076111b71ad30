//! `/healthz` and `/metrics`, for whatever watches the server.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use super::refusal::Refusal;
use super::request::{Gateway, bearer_hash};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::status::StatusKind;
use crate::worldspace::View;

/// What the server counts as it answers.
#[derive(Clone)]
pub(super) struct Metrics {
    requests: Family<[(&'static str, u16); 1], Counter>,
    seconds: Histogram,
}

impl Metrics {
    pub(super) fn new() -> Self {
        Self { requests: Family::default(), seconds: Histogram::new(exponential_buckets(0.000_25, 4.0, 9)) }
    }

    pub(super) fn note(&self, status: StatusCode, took: Duration) {
        self.requests.get_or_create(&[("status", status.as_u16())]).inc();
        self.seconds.observe(took.as_secs_f64());
    }

    /// The metrics that the subject may see. Those about the archive's content take every namespace.
    fn text(self, view: &View) -> Result<String> {
        let (mut registry, archive) = (Registry::with_prefix("romdb"), view.archive());
        registry.register("ledger_leaves", "Leaves in the ledger", ConstGauge::new(view.checkpoint()?.size()));
        registry.register("requests", "Requests answered, by HTTP status", self.requests);
        registry.register("request_duration_seconds", "How long requests took", self.seconds);
        if view.may_audit() {
            let disk = ConstGauge::new(archive.file_size()?.on_disk);
            registry.register("archive_disk_bytes", "The space that the archive takes on disk", disk);
            let unfinished = || StatusKind::ALL.iter().copied().filter(|status| !status.is_finished());
            let runs = unfinished().fold(archive.runs(), |runs, status| runs.with_status(status));
            let counts = Family::<[(&str, &str); 1], prometheus_client::metrics::gauge::Gauge>::default();
            for status in unfinished().map(StatusKind::as_str).chain(["unreadable"]) {
                counts.get_or_create(&[("status", status)]).set(0);
            }
            for run in runs.filter(|run| !run.as_ref().is_ok_and(|run| run.is_erased())) {
                counts.get_or_create(&[("status", run.map_or("unreadable", |run| run.status().as_str()))]).inc();
            }
            registry.register("unfinished_runs", "Runs that are not over, by status", counts);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).map_err(Error::internal)?;
        Ok(text)
    }
}

pub(super) fn router() -> Router<Arc<Gateway>> {
    let metrics = async |state, headers| answer(state, headers).await.into_response();
    Router::new().route("/healthz", get(async || "ok\n")).route("/metrics", get(metrics))
}

async fn answer(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Result<Response, Refusal> {
    tracing::Span::current().record("route", "metrics");
    let (metrics, deadline) = (gateway.metrics.clone(), Instant::now() + gateway.config.request_timeout);
    let write = move |view: View| metrics.text(&view).map_err(|error| view.for_client(error));
    let text = gateway.work(bearer_hash(&headers)?, deadline, write).await?.map_err(|error| {
        let status =
            if error.kind() == ErrorKind::Untrusted { StatusCode::FORBIDDEN } else { StatusCode::SERVICE_UNAVAILABLE };
        Refusal::new(status, error.kind(), error.message())
    })?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}
