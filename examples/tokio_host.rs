//! A tokio host: async capabilities, several runs at once, and progress over a channel.
//!
//! romdb blocks, so each run is driven in `spawn_blocking`, from where its capabilities wait for their futures.
//! Run it with `cargo run --example tokio_host`.

use std::time::Duration;

use romdb::{Archive, Call, CallError, Capability, Effect, Host, Key, Run, RunEvent, Settlement, Value};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

type Failure = Box<dyn std::error::Error + Send + Sync>;

const PLAN: &str = r#"{"type": "Pipeline", "steps": [
    {"type": "CallCapability", "name": "Quote"},
    {"type": "Suspend", "reason": "confirm the price"},
    {"type": "CallCapability", "name": "Book"}
]}"#;

/// Makes a capability of an async function. Giving up on a future does not undo it, so that outcome is unknown.
fn asynchronous<F>(patience: Duration, function: impl Fn(Call) -> F + Send + Sync + 'static) -> Capability
where
    F: Future<Output = Result<Value, CallError>>,
{
    let runtime = Handle::current();
    Capability::new(move |call| {
        let answer = runtime.block_on(async { timeout(patience, function(call.clone())).await });
        answer.unwrap_or_else(|_| Err(CallError::unknown(format!("no answer within {patience:?}"))))
    })
}

async fn quote(call: Call) -> Result<Value, CallError> {
    sleep(Duration::from_millis(20)).await;
    let nights: u32 = call.input().get("nights").unwrap_or("1").parse()?;
    Ok(call.input().with("price", (nights * 90).to_string()))
}

/// Stands for a booking service, which never confirms a stay of 3 nights.
async fn book(call: Call) -> Result<Value, CallError> {
    if call.input().get("nights") == Some("3") {
        std::future::pending::<()>().await;
    }
    Ok(call.input().with("booking", &call.id()[..8]))
}

async fn stay(host: Host, nights: u32) -> Result<Run, Failure> {
    let plan: romdb::RomId = "dsl://travel/stay".parse()?;
    let start = host.run(plan).id(format!("stay-{nights}").parse()?).input([("nights", nights.to_string())]);
    let run = spawn_blocking(|| start.start()).await??;
    let Some(gate) = run.gate().cloned() else { return Ok(run) };

    // A suspended run holds no thread, however long its approval takes.
    let resumed = spawn_blocking(move || {
        host.archive().approve(&gate, "within budget")?;
        let run = host.resume(gate.run())?;
        match run.call_in_doubt() {
            // A real host first asks the service what became of this call id.
            Some(call) => host.settle(run.id(), &call.id, Settlement::Fail("NOT_BOOKED".into())),
            None => Ok(run),
        }
    });
    Ok(resumed.await??)
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("agent.romdb");
    let archive = spawn_blocking(|| Archive::create(path, Key::generate()?)).await??;

    let (report, mut reports) = mpsc::unbounded_channel();
    let host = Host::new(&archive)
        .register("Quote", asynchronous(Duration::from_secs(30), quote).effect(Effect::Idempotent))
        .register("Book", asynchronous(Duration::from_millis(200), book))
        .watch(move |progress| {
            let line = match progress.event {
                RunEvent::Calling { call, .. } => format!("{} calls {}", progress.run, call.capability()),
                RunEvent::InDoubt { reason, .. } => format!("{} is in doubt: {reason}", progress.run),
                _ => return,
            };
            _ = report.send(line);
        });
    let printer = tokio::spawn(async move {
        while let Some(line) = reports.recv().await {
            println!("{line}");
        }
    });

    let saver = host.clone();
    spawn_blocking(move || saver.save_plan(&"dsl://travel/stay".parse()?, PLAN)).await??;
    let stays = [1, 2, 3].map(|nights| tokio::spawn(stay(host.clone(), nights)));
    drop(host);
    for stay in stays {
        let run = stay.await??;
        let detail = run.output().and_then(|output| output.get("price")).or(run.error_code());
        println!("{} {}: {}", run.id(), run.status(), detail.unwrap_or_default());
    }
    Ok(printer.await?)
}
