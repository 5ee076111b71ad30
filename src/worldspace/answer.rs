//! Answering WIP's three kinds of request, from a request's body to its response. Only the archive does I/O here.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use wip_host::{
    CallErrorKind, ExecutionContext, InterfaceRef, ObjectProvider, ProviderResult, PublishedObject, WipObject,
};
use wip_http::Route;
use wip_http::http::{HeaderValue, Response, StatusCode, header};
use wip_protocol::ProtocolErrorCode as Code;
use wip_protocol::{ObjectObservation, ProtocolError, ProtocolInteraction};

use super::Subject;
use super::call::CallBody;
use super::operations::{Interfaces, Target};
use super::raw_json::{require_small, write_json};
use super::state::{Worldspace, wire_limits};
use super::tree::Node;
use super::values::{BUG_MESSAGE, to_json};
use super::view::View;
use crate::base::error::{Error, ErrorKind, Result};

type WireResult = Result<Response<Vec<u8>>, ProtocolError>;

impl Worldspace {
    /// The Worldspace as `subject` may see it, for one request.
    pub(crate) fn view(self: &Arc<Self>, subject: Arc<Subject>, deadline: Instant) -> View {
        self.read_cache.sweep();
        View { space: self.clone(), host: self.host.acting_as(subject.name()), subject, deadline }
    }

    /// Answers one request. The body is dropped as soon as it is decoded.
    pub(crate) fn answer(&self, view: &View, route: Route, body: Vec<u8>) -> Response<Vec<u8>> {
        let (interaction, answer) = match route {
            Route::Observe => (ProtocolInteraction::Observe, self.observe(view, &body)),
            Route::FetchInterface => (ProtocolInteraction::FetchInterface, self.fetch_interface(&body)),
            Route::CallOperation => (ProtocolInteraction::CallOperation, self.call_operation(view, body)),
        };
        answer.unwrap_or_else(|error| {
            wip_http::encode_protocol_error_response(interaction, &error, wire_limits()).unwrap_or_else(|cause| {
                tracing::error!(%cause, "an error cannot be encoded");
                let mut response = Response::default();
                *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
                response
            })
        })
    }

    fn observe(&self, view: &View, body: &[u8]) -> WireResult {
        require_small("the request", body).map_err(malformed)?;
        let request = wip_http::decode_observe_request(body, wire_limits()).map_err(malformed)?;
        tracing::Span::current().record("path", tracing::field::debug(format!("{:.600}", request.path)));
        let observation = self.walk(view, &request.path, resolve(view, &request.path)?, request.depth)?;
        wip_http::encode_observe_response(&request, &observation, wire_limits()).map_err(unwritable(Code::Internal))
    }

    /// Observes `node`, and its children down to `depth`. The tree is three levels deep and each node has a bounded
    /// number of children, so any depth is safe.
    fn walk(&self, view: &View, path: &str, node: Node, depth: u32) -> Result<ObjectObservation, ProtocolError> {
        let mut children = None;
        if let Some(depth) = depth.checked_sub(1) {
            let parent = path.trim_end_matches('/');
            let child = |(name, node)| self.walk(view, &format!("{parent}/{name}"), node, depth);
            children = Some(node.children(view).map_err(unreadable)?.into_iter().map(child).collect::<Result<_, _>>()?);
        }
        let published = self.interfaces.publish(Target::new(view, path, node)).map_err(unreadable)?;
        let mut object = published.protocol_object_at(path).map_err(|error| error.protocol_error())?;
        object.interfaces.retain(|interface| self.interfaces.lacking(&view.subject, &interface.name).is_none());
        Ok(ObjectObservation { object, children })
    }

    fn fetch_interface(&self, body: &[u8]) -> WireResult {
        require_small("the request", body).map_err(malformed)?;
        let request = wip_http::decode_fetch_interface_request(body, wire_limits()).map_err(malformed)?;
        let response = self.interfaces.fetch(&request.interface)?.protocol_response()?;
        wip_http::encode_fetch_interface_response(&request, &response, wire_limits())
            .map_err(unwritable(Code::Internal))
    }

    fn call_operation(&self, view: &View, body: Vec<u8>) -> WireResult {
        let request = CallBody::read(&body).map_err(malformed)?;
        drop(body);
        let call = request.metadata().map_err(malformed)?;
        let (path, operation) = (&call.target.path, &call.operation);
        tracing::Span::current()
            .record("path", tracing::field::debug(format!("{path:.600}")))
            .record("operation", tracing::field::debug(format!("{operation:.80}")));
        let published = self.interfaces.publish(Target::new(view, path, resolve(view, path)?)).map_err(unreadable)?;
        let provider = Resolved { interfaces: &self.interfaces, published };

        // `wip-host` drops the reason why arguments do not decode, and a caller needs it.
        let mut bad_arguments = None;
        let result = provider.call_operation_with_context_and_decoder(
            &ExecutionContext::new().with_deadline(view.deadline),
            call.target.clone(),
            call.interface.clone(),
            operation.clone(),
            |descriptor| request.into_arguments(descriptor).map_err(|error| bad_arguments = Some(error)),
        );
        let response = result.map_err(|error| {
            let message = match (error.kind(), bad_arguments) {
                (CallErrorKind::PermissionDenied, _) => {
                    let lacking = self.interfaces.lacking(&view.subject, &call.interface.reference.name);
                    format!("{} lacks {}", view.subject.name(), lacking.unwrap_or_default())
                }
                // Operations return their errors as results, so only a panic or a mistyped result ends up here.
                (CallErrorKind::Internal | CallErrorKind::OperationOutcomeUnknown, _) => {
                    tracing::error!(cause = error.message(), "an operation met a bug");
                    BUG_MESSAGE.into()
                }
                (_, Some(cause)) => format!("{:.300}", cause.to_string()),
                _ => error.message().into(),
            };
            ProtocolError { message, ..error.protocol_error() }
        })?;

        // The response is written here, because `wip-http` would copy the result first, and a run's output can be as
        // large as the request. Nothing else of `wip-http` is needed: `wip-host` has checked the result against its
        // type, and no object has a validator (WIP's version tag) to send.
        let body = BTreeMap::from([("result", to_json(response.result))]);
        let body = write_json("it", &body, wire_limits().max_response_bytes());
        let mut response = Response::new(body.map_err(unwritable(Code::OperationOutcomeUnknown))?);
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(wip_http::JSON_CONTENT_TYPE));
        Ok(response)
    }
}

/// Gives `wip-host` the object of one call, which was looked up beforehand. Names are written once, so the object
/// cannot go stale in between.
struct Resolved<'a> {
    interfaces: &'a Interfaces,
    published: PublishedObject<Target>,
}

impl ObjectProvider for Resolved<'_> {
    type Object = Target;

    fn with_object<R>(
        &self,
        _: &ExecutionContext,
        _: &str,
        operation: impl FnOnce(&PublishedObject<Target>) -> R,
    ) -> ProviderResult<R> {
        ProviderResult::Found(operation(&self.published))
    }

    fn authorize(&self, _: &str, target: &Target, interface: &InterfaceRef, _: &str) -> bool {
        self.interfaces.lacking(&target.view.subject, interface.as_str()).is_none()
    }
}

impl WipObject for Target {
    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn description(&self) -> Option<&str> {
        Some(&self.description)
    }

    fn reference(&self) -> Option<&str> {
        self.reference.as_deref()
    }
}

fn resolve(view: &View, path: &str) -> Result<Node, ProtocolError> {
    let missing = || ProtocolError { code: Code::NotFound, message: "there is no object at this path".into() };
    Node::at(view, path).map_err(unreadable)?.ok_or_else(missing)
}

fn malformed(error: impl Display) -> ProtocolError {
    ProtocolError { code: Code::InvalidRequest, message: format!("{:.300}", error.to_string()) }
}

fn unreadable(error: Error) -> ProtocolError {
    tracing::error!(?error, "an object cannot be read");
    let (code, message) = match error.kind() {
        ErrorKind::Busy => (Code::ResourceLimitExceeded, "the archive is busy; try again".into()),
        ErrorKind::Internal => (Code::Internal, BUG_MESSAGE.into()),
        kind => (Code::Internal, format!("the archive cannot be read ({kind}); the server's log has the cause")),
    };
    ProtocolError { code, message }
}

fn unwritable<E: Display>(code: Code) -> impl FnOnce(E) -> ProtocolError {
    move |error| ProtocolError { code, message: format!("the answer cannot be written: {:.300}", error.to_string()) }
}
