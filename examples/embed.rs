//! A host: it saves a plan, runs it to its gate, approves, resumes, and verifies the archive as an outsider would.
//!
//! Run it with `cargo run --example embed`.

use romdb::{Approval, Archive, Call, CallError, Capability, Effect, Host, Key, Reader, Status, Value};

const PLAN: &str = r#"{"type": "Pipeline", "steps": [
    {"type": "CallCapability", "name": "LookUp"},
    {"type": "Suspend", "reason": "a refund needs a second look"},
    {"type": "CallCapability", "name": "Refund"}
]}"#;

fn look_up(call: &Call) -> Result<Value, CallError> {
    match call.input().get("order") {
        Some("A-17") => Ok(call.input().with("amount", "12.50")),
        _ => Err(CallError::new("NO_SUCH_ORDER", "the order is not in the books")),
    }
}

fn refund(call: &Call) -> Result<Value, CallError> {
    // A payment service would take the call id as its idempotency key.
    Ok(call.input().with("receipt", &call.id()[..8]))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("agent.romdb");
    let archive = Archive::create(&path, Key::generate()?)?;
    let host = Host::new(&archive)
        .register("LookUp", Capability::new(look_up).effect(Effect::Idempotent))
        .register("Refund", Capability::new(refund).approval(Approval::Required));

    let plan = host.save_plan(&"dsl://shop/refund".parse()?, PLAN)?;
    let mut run = host.run(plan.id()).expect(plan.digest()).input([("order", "A-17")]).start()?;
    if let Status::Suspended(gate) = run.status() {
        let request = archive.gate(gate)?;
        println!("{}: {:?} would get {:?}", request.reason(), request.upcoming_calls(), request.value());
        archive.approve(gate, "looks right")?; // days later, perhaps in another process
        run = host.resume(run.id())?;
    }
    println!("{} with {:?}", run.status(), run.output());

    let report = Reader::open(&path, archive.verifier_key().clone())?.verify()?.into_result()?;
    println!("verified {} ROM and {} run", report.roms(), report.runs());
    Ok(())
}
