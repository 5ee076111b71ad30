//! One agent's session with a Worldspace, which is in this process or behind a URL.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wip_client::{Client, ClientLimits, Completion, ObservationState, PreparedRequest, SecurityContext, SessionId};
use wip_http::http::{HeaderValue, Request, Response, StatusCode, header};
use wip_http::url::Host;
use wip_http::{DecodedResponse, Endpoint, Route};
use wip_protocol::{
    CallOperationRequest, InterfaceDescriptor, InterfaceReference, InterfaceTarget, Object, ProtocolError,
    ProtocolErrorCode, Target,
};

use super::arguments::Arguments;
use crate::base::error::{Error, Result};
use crate::worldspace::{Subject, Worldspace, wire_limits};

const LOCAL_ENDPOINT: &str = "http://localhost/";
const TIMEOUT: Duration = Duration::from_secs(60);
/// The session forgets all objects once it knows more than this many. `wip-client` evicts objects at twice this number,
/// and could then drop part of a tree that is being shown.
const KNOWN_OBJECTS: usize = 1024;

/// Text for the agent, about what went wrong.
pub(super) type ToolError = String;

/// How requests reach the Worldspace.
#[derive(Clone)]
pub(super) enum Link {
    Local(Arc<Worldspace>, Arc<Subject>),
    Remote { agent: ureq::Agent, endpoint: Endpoint, authorization: HeaderValue },
}

impl Link {
    pub(super) fn remote(url: &str, token: &str) -> Result<Self> {
        let endpoint = Endpoint::parse(url.trim()).ok().filter(|it| matches!(it.as_url().scheme(), "http" | "https"));
        let endpoint = endpoint.ok_or_else(|| {
            Error::invalid(format!("`{url:.200}` is not a server's URL")).with_help("write it as http://127.0.0.1:7668")
        })?;
        let authorization = HeaderValue::from_str(&format!("Bearer {}", token.trim())).ok();
        let mut authorization = authorization
            .filter(|_| !token.trim().is_empty())
            .ok_or_else(|| Error::invalid("the token is empty or has a control character"))?;
        authorization.set_sensitive(true);
        // Idle connections are not kept: one that the server has just closed would leave a call's outcome unknown.
        let mut config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(0)
            .timeout_global(Some(TIMEOUT));
        let is_loopback = match endpoint.as_url().host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        if is_loopback {
            config = config.proxy(None);
        }
        Ok(Self::Remote { agent: config.build().into(), endpoint, authorization })
    }

    pub(super) fn endpoint(&self) -> &str {
        if let Self::Remote { endpoint, .. } = self { endpoint.as_url().as_str() } else { LOCAL_ENDPOINT }
    }

    fn send(&self, route: Route, mut request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>, ToolError> {
        let (agent, authorization) = match self {
            Self::Local(space, subject) => {
                return Ok(space.answer(
                    &space.view(subject.clone(), Instant::now() + TIMEOUT),
                    route,
                    request.into_body(),
                ));
            }
            Self::Remote { agent, authorization, .. } => (agent, authorization),
        };
        request.headers_mut().insert(header::AUTHORIZATION, authorization.clone());
        let unreachable = |error: ureq::Error| format!("no answer from {}: {error}", self.endpoint());
        let (head, mut body) = agent.run(request).map_err(unreachable)?.into_parts();
        let body = body.with_config().limit(wire_limits().max_response_bytes() as u64).read_to_vec();
        let body = body.map_err(unreachable)?;
        // The HTTP server's own refusals have a `kind`, which WIP's errors lack. WIP's codec would lose their message.
        let refusal = (!head.status.is_success()).then(|| serde_json::from_slice(&body).ok()).flatten();
        match refusal.as_ref().and_then(|body: &serde_json::Value| body.get("error")) {
            Some(error) if error.get("kind").is_some() => {
                Err(format!("{}: {:.500}", head.status, error["message"].as_str().unwrap_or_default()))
            }
            _ => Ok(Response::from_parts(head, body)),
        }
    }
}

/// A call that is ready to be sent.
///
/// Calls use WIP's codec without `wip-client`, which keeps several copies of the arguments and the result as trees.
pub(super) struct PreparedCall {
    request: Request<Vec<u8>>,
    outline: CallOperationRequest,
    descriptor: InterfaceDescriptor,
}

/// A WIP client, and what it remembers: the objects that it has seen (WIP's *Known Space*) and their interfaces.
pub(super) struct Session {
    link: Link,
    pub(super) client: Client,
    pub(super) id: SessionId,
    /// What the agent is told when it tries to run a plan without the right.
    pub(super) run_help: String,
}

impl Session {
    pub(super) fn new(link: Link, run_help: String) -> Result<Self> {
        let limits = ClientLimits {
            sessions: 1,
            objects_per_session: 2 * KNOWN_OBJECTS,
            interfaces_per_session: 256,
            in_flight: 4,
            history: 1,
        };
        let mut client = Client::new(limits, wire_limits());
        let id = client.open_session(link.endpoint(), SecurityContext::new("agent"));
        Ok(Self { id: id.map_err(|error| Error::invalid(error.detail))?, client, link, run_help })
    }

    fn forget(&mut self) {
        if let Ok(fresh) = Self::new(self.link.clone(), self.run_help.clone()) {
            *self = fresh;
        }
    }

    /// Observes the object at `path`. This always asks the Worldspace, since what the session remembers may be out of
    /// date.
    pub(super) fn observe(&mut self, path: &str, depth: u32) -> Result<Object, ToolError> {
        if self.client.known_space(&self.id).is_some_and(|known| known.len() > KNOWN_OBJECTS) {
            self.forget();
        }
        let request = self.client.refresh_observed(&self.id, path, depth).map_err(|error| error.detail)?;
        match self.exchange(Route::Observe, request)? {
            Completion::Object(observation) => observation.object.ok_or_else(unexpected),
            _ => Err(unexpected()),
        }
    }

    pub(super) fn descriptor(&mut self, interface: &InterfaceReference) -> Result<InterfaceDescriptor, ToolError> {
        if self.client.interface(&self.id, interface).is_none_or(|known| known.state != ObservationState::Fresh) {
            let request = self.client.prepare_interface(&self.id, interface.clone()).map_err(|error| error.detail)?;
            self.exchange(Route::FetchInterface, request)?;
        }
        self.client.interface(&self.id, interface).and_then(|known| known.descriptor.clone()).ok_or_else(unexpected)
    }

    /// Encodes a call to `object`, which was observed at `path`.
    pub(super) fn prepare_call(
        &mut self,
        path: &str,
        object: &Object,
        interface: &InterfaceReference,
        operation: &str,
        arguments: &Arguments<'_>,
    ) -> Result<PreparedCall, ToolError> {
        let descriptor = self.descriptor(interface)?;
        let known = self.client.interface(&self.id, interface).ok_or_else(unexpected)?;
        let (scope_ref, validator) = (known.scope_ref.clone(), known.validator.clone());
        let outline = CallOperationRequest {
            target: Target { path: path.into(), validator: object.validator.clone() },
            interface: InterfaceTarget { reference: interface.clone(), scope_ref, validator },
            operation: operation.into(),
            arguments: arguments.outline.clone(),
        };
        let endpoint = Endpoint::parse(self.link.endpoint()).map_err(|error| error.to_string())?;
        let request = wip_http::encode_call_operation_request(&endpoint, &outline, &descriptor, wire_limits());
        let mut request = request.map_err(|error| format!("{:.300}", error.to_string()))?;
        *request.body_mut() = arguments.fill(request.body())?;
        Ok(PreparedCall { request, outline, descriptor })
    }

    /// Makes the call, and gives the body of its answer.
    pub(super) fn call(&mut self, call: PreparedCall) -> Result<Vec<u8>, ToolError> {
        let failure = match self.link.send(Route::CallOperation, call.request) {
            Ok(response) if response.status() == StatusCode::OK => return Ok(response.into_body()),
            Ok(response) => {
                match wip_http::decode_call_operation_response(
                    &call.outline,
                    &call.descriptor,
                    &response,
                    wire_limits(),
                ) {
                    Ok(DecodedResponse::ProtocolFailure { error, .. }) => match error.code {
                        ProtocolErrorCode::OperationOutcomeUnknown => outcome_unknown(refused(&error)),
                        _ => refused(&error),
                    },
                    Ok(_) => outcome_unknown(unexpected()),
                    Err(error) => outcome_unknown(error.to_string()),
                }
            }
            Err(cause) => outcome_unknown(cause),
        };
        // The server may have been replaced by one with other interfaces.
        self.forget();
        Err(failure)
    }

    fn exchange(&mut self, route: Route, prepared: PreparedRequest) -> Result<Completion, ToolError> {
        let response = self.link.send(route, prepared.request);
        let completion =
            response.and_then(|response| self.client.complete(prepared.id, response).map_err(|error| error.detail));
        match completion.inspect_err(|_| self.forget())? {
            Completion::ProtocolFailure(error) => Err(refused(&error)),
            completion => Ok(completion),
        }
    }
}

fn refused(error: &ProtocolError) -> ToolError {
    format!("{}: {}", wip_http::error_code_name(error.code), error.message)
}

pub(super) fn outcome_unknown(cause: ToolError) -> ToolError {
    format!("{cause}\nThe operation may have taken effect: look before you repeat it.")
}

fn unexpected() -> ToolError {
    "the server's answer does not fit the request".into()
}
