//! Driving runs whose capabilities are Python functions.
//!
//! The package makes a [`Host`] for each call and then drops it, so Python's collector never has to see into one.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use romdb::{
    Call, CallError, Capability, Digest, Error, Pause, Progress, Result, ResumeAll, RomId, RomRef, RunBuilder,
    RunEvent, RunId, Settlement, Value,
};
use serde::Serialize;

use crate::arguments::{Parsed, unwrapped};
use crate::call::{call_back, json, locked, released, released_json};
use crate::handle::Handle;
use crate::invoke::invoke;
use crate::policy::Policy;

/// The capabilities of a `romdb.toml`. It outlives the hosts, and so do its MCP servers.
#[pyclass(frozen, module = "romdb._native")]
pub struct Config(romdb::Config);

#[pymethods]
impl Config {
    #[new]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        released(py, || romdb::Config::load(path)).map(Self)
    }
}

/// What `romdb._capabilities.Registered` holds.
#[derive(FromPyObject)]
struct Registered {
    name: String,
    function: Py<PyAny>,
    policy: Policy,
}

/// Pauses the run when Python code raises through the library, as Ctrl-C does, and keeps the exception for the caller.
#[derive(Default)]
struct Interruption {
    pause: Pause,
    first: Mutex<Option<Error>>,
}

impl Interruption {
    fn call_back<T>(&self, body: impl FnOnce(Python<'_>) -> PyResult<T>) -> Option<T> {
        let interrupt = |error| {
            locked(&self.first).get_or_insert(error);
            self.pause.request();
        };
        call_back(body).map_err(interrupt).ok()
    }
}

/// The package's function that is told a run's events, and answers whether the run is to pause.
struct Watch {
    function: Py<PyAny>,
    /// Whether the function gets each event's JSON.
    describes: bool,
    interruption: Arc<Interruption>,
    is_waiting_to_retry: AtomicBool,
}

impl Watch {
    fn tell(&self, progress: &Progress<'_>) {
        self.is_waiting_to_retry.store(matches!(progress.event, RunEvent::Retrying { .. }), Ordering::Relaxed);
        self.ask(self.describes.then(|| json(progress).ok()).flatten());
    }

    /// The wait before a retry has no events, so during that wait this gives Python its chance to see Ctrl-C.
    fn is_pausing(&self) -> bool {
        if self.is_waiting_to_retry.load(Ordering::Relaxed) {
            self.ask(None);
        }
        self.interruption.pause.is_requested()
    }

    fn ask(&self, event: Option<String>) {
        if self.interruption.call_back(|py| invoke(self.function.bind(py), (event,))?.extract()) == Some(true) {
            self.interruption.pause.request();
        }
    }
}

#[pymethods]
impl Handle {
    /// `watch` is called at each event of a run, with the event's JSON if `describe` is set. True pauses the run.
    fn host(
        &self,
        py: Python<'_>,
        capabilities: Vec<Registered>,
        config: Option<&Config>,
        watch: Py<PyAny>,
        describe: bool,
    ) -> PyResult<Host> {
        let (archive, interruption) = (self.archive(py)?, Arc::new(Interruption::default()));
        let watch = Arc::new(Watch {
            function: watch,
            describes: describe,
            interruption: interruption.clone(),
            is_waiting_to_retry: AtomicBool::new(false),
        });
        let asked = watch.clone();
        released(py, || {
            let host = config.iter().fold(romdb::Host::new(&archive), |host, config| host.config(&config.0));
            let mut host = host.pause_when(move || asked.is_pausing()).watch(move |progress| watch.tell(progress));
            for registered in capabilities {
                host = host.register(registered.name.clone(), capability(registered, interruption.clone())?);
            }
            Ok(Host { host, interruption, unfinished: Mutex::new(None) })
        })
    }
}

fn capability(registered: Registered, interruption: Arc<Interruption>) -> Result<Capability> {
    let Registered { name, function, policy } = registered;
    let capability = Capability::new(move |call| {
        let environment = json(call.environment())?;
        let reply = interruption.call_back(|py| invoke(function.bind(py), arguments(call, environment))?.extract());
        let (ending, text, code): (String, String, String) =
            reply.ok_or_else(|| CallError::unknown("the call was interrupted"))?;
        match ending.as_str() {
            "returned" => value(text.as_bytes()).map_err(|error| {
                CallError::unhandled(format!("{} returned a value that cannot be stored: {error}", call.capability()))
            }),
            "failed" => Err(CallError::new(code, text)),
            "unknown" => Err(CallError::unknown(text)),
            _ => Err(CallError::unhandled(text)),
        }
    });
    policy.apply(capability).map_err(|error| error.with_context(format_args!("the capability {name}")))
}

/// The value that a JSON object gives. A member that is `null` is left out.
fn value(json: &[u8]) -> Result<Value> {
    Value::new().with_json(json)
}

type Texts<'a> = HashMap<&'a str, &'a str>;
type Materials<'a> = Vec<(&'a str, String, &'a [u8])>;

/// The fields of `romdb.Call`, in order.
fn arguments(
    call: &Call,
    environment: String,
) -> (String, &str, &str, u64, Texts<'_>, Texts<'_>, Option<&str>, Materials<'_>, String) {
    let materials = call.materials().iter().map(|it| (it.id().as_str(), it.digest().to_string(), it.bytes())).collect();
    let (args, input) = (call.args().iter().collect(), call.input().iter().collect());
    (
        call.id(),
        call.run().as_str(),
        call.capability(),
        call.number(),
        args,
        input,
        call.prompt(),
        materials,
        environment,
    )
}

#[pyclass(frozen, module = "romdb._native")]
pub struct Host {
    host: romdb::Host,
    interruption: Arc<Interruption>,
    /// The runs that [`resume_next`](Self::resume_next) has not come to yet.
    unfinished: Mutex<Option<ResumeAll>>,
}

impl Host {
    /// Runs `work`, and raises what interrupted it. By then the run is recorded as paused, in doubt or interrupted.
    fn drive<T: Serialize>(&self, py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<String> {
        released_json(py, || {
            let outcome = work();
            locked(&self.interruption.first).take().map_or(outcome, Err)
        })
    }
}

#[pymethods]
impl Host {
    fn save_plan(&self, py: Python<'_>, id: Parsed<RomId>, plan: &[u8]) -> PyResult<String> {
        released_json(py, || self.host.save_plan(&id.0, plan))
    }

    fn start(
        &self,
        py: Python<'_>,
        plan: Parsed<RomRef>,
        input: &[u8],
        id: Option<Parsed<RunId>>,
        expect: Option<Parsed<Digest>>,
        prompt: Option<String>,
        materials: Vec<Parsed<RomRef>>,
        provider: Option<String>,
        max_steps: Option<u64>,
    ) -> PyResult<String> {
        self.drive(py, || {
            let run = self.host.run(plan.0).input(value(input)?);
            let run = unwrapped(id).fold(run, RunBuilder::id);
            let run = unwrapped(expect).fold(run, RunBuilder::expect);
            let run = prompt.into_iter().fold(run, RunBuilder::prompt);
            let run = unwrapped(materials).fold(run, RunBuilder::material);
            let run = provider.into_iter().fold(run, RunBuilder::provider);
            max_steps.into_iter().fold(run, RunBuilder::max_steps).start()
        })
    }

    fn resume(&self, py: Python<'_>, run: Parsed<RunId>) -> PyResult<String> {
        self.drive(py, || self.host.resume(&run.0))
    }

    /// The next run of `resume_all`, or `null` after the last.
    fn resume_next(&self, py: Python<'_>) -> PyResult<String> {
        self.drive(py, || locked(&self.unfinished).get_or_insert_with(|| self.host.resume_all()).next().transpose())
    }

    /// Settles with the JSON of a `result`, or with the reason of a `failure`. With neither, the call is made again.
    fn settle(
        &self,
        py: Python<'_>,
        run: Parsed<RunId>,
        call: &str,
        result: Option<&[u8]>,
        failure: Option<String>,
    ) -> PyResult<String> {
        self.drive(py, || {
            let result = result.map(value).transpose()?;
            let settlement = result.map(Settlement::Result).or(failure.map(Settlement::Fail));
            self.host.settle(&run.0, call, settlement.unwrap_or(Settlement::Retry))
        })
    }

    fn changed_capabilities(&self, py: Python<'_>, run: Parsed<RunId>) -> PyResult<String> {
        released_json(py, || self.host.changed_capabilities(&run.0))
    }

    fn replay(&self, py: Python<'_>, dump: Parsed<RomRef>) -> PyResult<String> {
        self.drive(py, || self.host.replayer().replay(self.host.archive(), dump.0))
    }
}
