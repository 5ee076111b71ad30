//! Capabilities: what they answer, and how an answer becomes a record.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Call;
use crate::base::error::Error;
use crate::format::record::{Approval, Effect, Failure, Patch, Value};
use crate::machine::RUNTIME_ERROR;

/// The code of a failure for which the capability gave no code.
pub(crate) const CAPABILITY_FAILED: &str = "CAPABILITY_FAILED";
const UNHANDLED_EXCEPTION: &str = "UNHANDLED_EXCEPTION";

type Function = dyn Fn(&Call) -> Result<Output, CallError> + Send + Sync;

/// The result of a call that succeeded.
pub(crate) struct Output {
    pub(crate) value: Value,
    /// Members that the call's record lists as written even if their text did not change. A record otherwise lists only
    /// changes.
    pub(crate) restated: Value,
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        Self { value, restated: Value::new() }
    }
}

/// Something that plans can call, with the rules for calling it.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// use romdb::{Call, CallError, Capability, Effect, Host};
///
/// let total = Capability::new(|call: &Call| {
///     let nights: u64 = call.input().get("nights").ok_or(CallError::new("NO_NIGHTS", "how long?"))?.parse()?;
///     Ok(call.input().with("total", (nights * 90).to_string()))
/// });
/// let host = Host::new(&archive).register("Total", total.effect(Effect::Pure));
/// let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Total"}]}"#;
/// let plan = host.save_plan(&"dsl://travel/quote".parse()?, json)?;
///
/// let run = host.run(plan.id()).input([("nights", "2")]).start()?;
/// assert_eq!(run.output().and_then(|output| output.get("total")), Some("180"));
/// assert_eq!(host.run(plan.id()).start()?.error_code(), Some("NO_NIGHTS"));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Capability {
    function: Arc<Function>,
    pub(crate) effect: Effect,
    pub(crate) approval: Option<Approval>,
    /// Why this build cannot make the call, if it cannot. A plan that names the capability can then be saved but not
    /// run.
    pub(crate) unavailable: Option<Error>,
}

impl Capability {
    /// A capability that needs no approval, and whose effect is [`Once`](Effect::Once).
    ///
    /// What `function` returns becomes the run's value. A panic in `function` does not reach the host. The panic fails
    /// a pure call, and leaves the outcome of any other call [unknown](CallError::unknown).
    pub fn new(function: impl Fn(&Call) -> Result<Value, CallError> + Send + Sync + 'static) -> Self {
        Self::with_output(move |call| function(call).map(Output::from))
    }

    pub(crate) fn with_output(function: impl Fn(&Call) -> Result<Output, CallError> + Send + Sync + 'static) -> Self {
        Self { function: Arc::new(function), effect: Effect::Once, approval: None, unavailable: None }
    }

    /// Says what a call does to the world.
    #[must_use]
    pub fn effect(mut self, effect: Effect) -> Self {
        self.effect = effect;
        self
    }

    /// Lets plans reach this capability only through an approved gate.
    #[must_use]
    pub fn approval(mut self, approval: Approval) -> Self {
        self.approval = Some(approval);
        self
    }

    /// Calls the function, and classifies how the call ended.
    pub(super) fn invoke(&self, call: &Call) -> Reply {
        match catch_unwind(AssertUnwindSafe(|| (self.function)(call))) {
            Ok(Ok(Output { value, restated })) => call.change_to(&value).map_or_else(Reply::Unusable, |mut patch| {
                patch.set.overwrite(&restated);
                Reply::Changed(patch)
            }),
            Ok(Err(CallError { failure, ending })) => match ending {
                Ending::Failed => Reply::Failed(failure),
                Ending::Unusable => Reply::Unusable(failure),
                Ending::Crashed => Reply::Crashed(failure),
                Ending::Unknown => Reply::Unknown(failure.message().to_owned()),
            },
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                let message = format!("{} panicked: {}", call.capability(), text.unwrap_or("no message"));
                Reply::Unusable(Failure::new(UNHANDLED_EXCEPTION, &message))
            }
        }
    }
}

impl fmt::Debug for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capability").field("effect", &self.effect).field("approval", &self.approval).finish()
    }
}

/// How a call ended.
pub(crate) enum Reply {
    /// The call succeeded, and changed the value in this way.
    Changed(Patch),
    /// The capability said that the call failed, or the call never began.
    Failed(Failure),
    /// The capability gave nothing that the run can use. A pure call then fails. Any other call may have acted, so its
    /// outcome is unknown.
    Unusable(Failure),
    /// A program ended without saying what became of the call, so its outcome is unknown.
    Crashed(Failure),
    /// No answer came.
    Unknown(String),
}

impl Call {
    /// The patch that turns the call's input into `output`. It is a failure if `output` cannot be a run's value.
    pub(super) fn change_to(&self, output: &Value) -> Result<Patch, Failure> {
        let (patch, name) = (self.input.diff(output), self.capability());
        if patch.set.has_blank_key() {
            return Err(Failure::new(RUNTIME_ERROR, &format!("the output of {name} has a blank key")));
        }
        output.check_size("its output").map_err(|error| Failure::new(error.code(), &format!("{name}: {error}")))?;
        Ok(patch)
    }
}

/// Why a call gave no value.
///
/// `?` turns any error into a `CallError` with the code `CAPABILITY_FAILED`. There is one exception: an error that is,
/// or wraps, an I/O error for a timeout or a broken connection. Such an error leaves the outcome
/// [unknown](Self::unknown), unless the call is pure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallError {
    failure: Failure,
    ending: Ending,
}

/// Which [`Reply`] an error makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Failed,
    Unusable,
    Crashed,
    Unknown,
}

impl CallError {
    /// The call failed, and the run fails with `code`. A blank code becomes `CAPABILITY_FAILED`.
    ///
    /// With the code `SUSPENDED` the run stops at a gate instead, and makes the call anew once the gate is approved.
    pub fn new(code: impl AsRef<str>, message: impl AsRef<str>) -> Self {
        let code = Some(code.as_ref()).filter(|code| !code.trim().is_empty()).unwrap_or(CAPABILITY_FAILED);
        Self { failure: Failure::new(code, message.as_ref()), ending: Ending::Failed }
    }

    /// The call may or may not have taken effect, as after a timeout or a lost connection. A run is then in doubt if
    /// the capability's effect is [`Once`](Effect::Once), and interrupted otherwise.
    pub fn unknown(message: impl AsRef<str>) -> Self {
        Self { ending: Ending::Unknown, ..Self::failed(message) }
    }

    /// The capability's code broke off where it did not mean to, as with an exception in another language. This counts
    /// as a panic does: a [pure](Effect::Pure) call fails with `UNHANDLED_EXCEPTION`, and any other's outcome is unknown.
    pub fn unhandled(message: impl AsRef<str>) -> Self {
        Self::unusable(UNHANDLED_EXCEPTION, message)
    }

    /// The capability answered with something that the run cannot use. A pure call fails with `code`. The outcome of
    /// any other call is unknown.
    pub(crate) fn unusable(code: &str, message: impl AsRef<str>) -> Self {
        Self { ending: Ending::Unusable, ..Self::new(code, message) }
    }

    pub(super) fn crashed(message: impl AsRef<str>) -> Self {
        Self { ending: Ending::Crashed, ..Self::failed(message) }
    }

    pub(crate) fn failed(message: impl AsRef<str>) -> Self {
        Self::new(CAPABILITY_FAILED, message)
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.failure.message())
    }
}

impl<E: std::error::Error> From<E> for CallError {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        let failed = Self::failed(causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}")));
        if is_lost_contact(&error) { Self { ending: Ending::Unusable, ..failed } } else { failed }
    }
}

/// Whether `error` says that a request may have arrived though its answer did not.
///
/// The error need not be `'static`, so it cannot be downcast. Its `Debug` form does name the kind of any I/O error
/// inside it. A false match does no more harm than to put a call in doubt.
fn is_lost_contact(error: &impl fmt::Debug) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof, WouldBlock};

    let shown = format!("{error:?}");
    // On Unix, a socket's read timeout is `WouldBlock`.
    let kinds = [TimedOut, WouldBlock, ConnectionReset, ConnectionAborted, BrokenPipe, UnexpectedEof];
    kinds.iter().any(|kind| shown.contains(&format!("{kind:?}")))
}
