//! Capabilities: what they answer, and how an answer becomes a record.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::serving::Serving;
use super::{Call, Program};
use crate::base::error::Error;
use crate::format::condition::{Condition, StoredCondition};
use crate::format::record::{Approval, Approver, Effect, Failure, OnError, Patch, Retry, Rules, ServedBy, Value};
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
    pub(crate) rules: Rules,
    /// The program behind the function, if there is one.
    serving: Option<Arc<Serving>>,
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
        let (approval, rules, serving, unavailable) = Default::default();
        Self { function: Arc::new(function), effect: Effect::Once, approval, rules, serving, unavailable }
    }

    /// Says whether a call may safely be made twice, as after a crash or in a replay.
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

    /// Stops a run for the approval of [each](Approval::Each) call for which `condition` holds, or cannot be evaluated.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// use romdb::{Approver, Call, Capability, Host, Status};
    ///
    /// let refund = Capability::new(|call: &Call| Ok(call.input().with("paid", "yes")))
    ///     .approval_when("double(input.amount) > 100.0".parse()?)
    ///     .approver(Approver::Other);
    /// let host = Host::new(&archive).register("Refund", refund);
    /// let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Refund"}]}"#;
    /// let plan = host.save_plan(&"dsl://shop/refund".parse()?, json)?;
    ///
    /// let small = host.run(plan.id()).input([("amount", "12.50")]).start()?;
    /// assert_eq!(small.status(), &Status::Succeeded);
    /// let large = host.run(plan.id()).input([("amount", "480")]).start()?;
    /// archive.acting_as("manager").approve(large.gate().unwrap(), "it came back broken")?;
    /// assert_eq!(host.resume(large.id())?.status(), &Status::Succeeded);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    #[must_use]
    pub fn approval_when(mut self, condition: Condition) -> Self {
        self.approval.get_or_insert(Approval::Each);
        self.rules.approval_when = Some(StoredCondition(condition));
        self
    }

    /// Says who may approve [each](Approval::Each) call.
    #[must_use]
    pub fn approver(mut self, approver: Approver) -> Self {
        self.approval.get_or_insert(Approval::Each);
        self.rules.approver = Some(approver);
        self
    }

    /// Cancels a run whose gate stays undecided for this long. That is a call's own gate or, unless the approval is
    /// [`Each`](Approval::Each), any gate that has this capability among its upcoming calls.
    #[must_use]
    pub fn gate_timeout(mut self, timeout: Duration) -> Self {
        self.rules.gate_timeout = Some(timeout.into());
        self
    }

    /// Skips each call for which `condition` is false, and lets the value pass through. If `condition` cannot be
    /// evaluated, the run fails with `CONDITION_FAILED`.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Send"}]}"#;
    /// # let plan = archive.save_plan(&"dsl://agent/mail".parse()?, json, &romdb::Catalog::new().capability("Send"))?;
    /// use romdb::{Capability, Host};
    ///
    /// let send = Capability::new(|call| Ok(call.input().with("sent", "yes"))).when("input.due == 'yes'".parse()?);
    /// let run = Host::new(&archive).register("Send", send).run(plan.id()).input([("due", "no")]).start()?;
    /// assert_eq!(run.output().unwrap().get("sent"), None);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    #[must_use]
    pub fn when(mut self, condition: Condition) -> Self {
        self.rules.when = Some(StoredCondition(condition));
        self
    }

    /// Tries a call again when it fails, as `retry` says.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Send"}]}"#;
    /// # let plan = archive.save_plan(&"dsl://agent/mail".parse()?, json, &romdb::Catalog::new().capability("Send"))?;
    /// use std::sync::atomic::{AtomicBool, Ordering};
    /// use std::time::Duration;
    ///
    /// use romdb::{CallError, Capability, Host, Retry, Status};
    ///
    /// let is_up = AtomicBool::new(false);
    /// let send = Capability::new(move |call| match is_up.swap(true, Ordering::Relaxed) {
    ///     true => Ok(call.input().clone()),
    ///     false => Err(CallError::new("BUSY", "try again")),
    /// });
    /// let send = send.retry(Retry::attempts(3).backoff(Duration::from_millis(1)));
    /// let run = Host::new(&archive).register("Send", send).run(plan.id()).start()?;
    /// assert_eq!(run.status(), &Status::Succeeded);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    #[must_use]
    pub fn retry(mut self, retry: Retry) -> Self {
        self.rules.retry = Some(retry);
        self
    }

    /// Says what becomes of a run once a call has failed and has no attempt left.
    #[must_use]
    pub fn on_error(mut self, on_error: OnError) -> Self {
        self.rules.on_error = on_error;
        self
    }

    /// Checks that the settings fit together. Starting a run checks that too, so this only finds a mistake sooner.
    ///
    /// # Errors
    /// *Invalid* for a setting that would have no effect, or could never be met.
    pub fn check(&self) -> Result<(), Error> {
        self.rules.check(self.approval)
    }

    /// Has each call record that `program` served it. `tool` is the name of an MCP tool of that program.
    pub(crate) fn served_by(mut self, program: &Program, tool: Option<String>) -> Self {
        self.serving = Some(Arc::new(Serving::new(program, tool)));
        self
    }

    /// What would serve a call that was made now.
    pub(super) fn observe(&self) -> ServedBy {
        self.serving.as_deref().map(Serving::observe).unwrap_or_default()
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
        let mut capability = f.debug_struct("Capability");
        capability.field("effect", &self.effect).field("approval", &self.approval).field("rules", &self.rules).finish()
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
