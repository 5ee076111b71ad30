//! The responses to requests that get no answer from the Worldspace.

use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::base::error::{Error, ErrorKind};
use crate::worldspace::BUG_MESSAGE;

/// An HTTP error that is not one of WIP's own. Its JSON body has the same shape as the command line's errors.
pub(super) struct Refusal {
    status: StatusCode,
    error: Error,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { status, error: Error::new(kind, message) }
    }

    pub(super) fn unauthorized(message: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, ErrorKind::Untrusted, message)
    }

    pub(super) fn too_large(most: usize) -> Self {
        let message = format!("the request is larger than the limit of {most} bytes");
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, ErrorKind::Limit, message)
    }

    pub(super) fn slow(part: &str, limit: Duration) -> Self {
        let message = format!("the request's {part} did not arrive within the limit of {limit:?}");
        Self::new(StatusCode::REQUEST_TIMEOUT, ErrorKind::Limit, message)
    }

    pub(super) fn busy(why: String) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, ErrorKind::Busy, why + "; nothing was done, so try again")
    }

    pub(super) fn timed_out() -> Self {
        let message = "the request took longer than the server allows; it may still take effect";
        Self::new(StatusCode::GATEWAY_TIMEOUT, ErrorKind::Io, message)
    }

    pub(super) fn bug() -> Self {
        let message = format!("{BUG_MESSAGE}; the request may have taken effect");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, ErrorKind::Internal, message)
    }

    /// Logs the refusal, and gives its status and its error.
    pub(super) fn logged(&self) -> (StatusCode, Error) {
        tracing::warn!(status = self.status.as_u16(), "{}", self.error.message());
        (self.status, self.error.clone())
    }

    /// Logs the refusal, and gives its body.
    fn report(&self) -> String {
        let (_, error) = self.logged();
        let (kind, code, message) = (error.kind().as_str(), error.code(), error.message());
        serde_json::json!({"error": {"kind": kind, "code": code, "message": message}}).to_string()
    }

    /// The whole HTTP response as text, for a connection on which no request was read.
    pub(super) fn into_bare_response(self) -> String {
        let (status, body, json) = (self.status, self.report(), wip_http::JSON_CONTENT_TYPE);
        format!(
            "HTTP/1.1 {status}\r\ncontent-type: {json}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
            body.len()
        )
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::METHOD_NOT_ALLOWED => Some([(header::ALLOW, "POST")]),
            StatusCode::TOO_MANY_REQUESTS => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        let headers = [(header::CONTENT_TYPE, wip_http::JSON_CONTENT_TYPE), (header::CONNECTION, "close")];
        (self.status, advice, headers, self.report()).into_response()
    }
}
