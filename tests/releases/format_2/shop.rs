//! The host that made the runs, and that takes them up again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use romdb::{
    Approval, Approver, Archive, Call, CallError, Capability, Effect, Host, OnError, Provider, Retry, Run, Value,
};

/// A gate with this timeout stays open for as long as these tests are run.
const CENTURY: Duration = Duration::from_secs(100 * 366 * 86_400);

/// The names of the capabilities that a host has called.
#[derive(Clone, Default)]
pub struct Calls(Arc<Mutex<Vec<&'static str>>>);

impl Calls {
    /// The names since the last time, with spaces between them.
    pub fn take(&self) -> String {
        std::mem::take(&mut *self.0.lock().unwrap()).join(" ")
    }
}

/// A host whose every call succeeds.
pub fn host(archive: &Archive) -> (Host, Calls) {
    let provider = Provider::new("local", "tiny").quantization_profile("fp16").capacity("context_tokens", "8192");
    let (mut host, calls) = (Host::new(archive).provider(provider.probe(|| Ok("weights".into()))), Calls::default());
    for name in ["LookUp", "Draft", "Notify", "Refund", "Send"] {
        let calls = calls.clone();
        let succeed = move |call: &Call| {
            calls.0.lock().unwrap().push(name);
            // A run's last record refers to a long text, and does not repeat it.
            Ok(call.input().with(name, "done ".repeat(if name == "Draft" { 60 } else { 1 })))
        };
        host = host.register(name, capability(name, succeed));
    }
    (host, calls)
}

/// `function`, with the policy of the capability `name`.
pub fn capability(
    name: &str,
    function: impl Fn(&Call) -> Result<Value, CallError> + Send + Sync + 'static,
) -> Capability {
    let capability = Capability::new(function);
    match name {
        "LookUp" => {
            capability.effect(Effect::Idempotent).retry(Retry::attempts(3).backoff(Duration::ZERO).codes(["503"]))
        }
        "Draft" => capability.effect(Effect::Pure),
        "Notify" => capability.when(r#"input.notify == "true""#.parse().unwrap()),
        "Refund" => capability
            .approval_when("double(input.amount) > 100.0".parse().unwrap())
            .approver(Approver::Other)
            .gate_timeout(CENTURY)
            .on_error(OnError::Pause),
        _ => capability.approval(Approval::Required),
    }
}

/// Resumes `run`, and approves each gate as `reviewer`, until the run stops at no gate.
pub fn approve_every_gate(host: &Host, reviewer: &Archive, run: &str) -> Run {
    let mut run = host.resume(&run.parse().unwrap()).unwrap();
    while let Some(gate) = run.gate() {
        reviewer.approve(gate, "reads well").unwrap();
        run = host.resume(run.id()).unwrap();
    }
    run
}
