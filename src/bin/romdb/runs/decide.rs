//! `approve`, `reject`, `submit` and `cancel`: what people decide about runs.

use std::path::PathBuf;
use std::process::ExitCode;

use romdb::{
    Answer, Decision, Error, ErrorKind, Gate, GateRequest, PublicKey, Result, Run, Timestamp, Verdict, limits,
};
use serde::Serialize;

use super::drive::Session;
use super::gate::{REVIEWED_BYTES, show};
use super::{object, report};
use crate::context::Context;
use crate::input::Input;
use crate::output::{quote, style};

/// A request, and how it was just decided.
#[derive(Serialize)]
struct Signed<'a> {
    #[serde(flatten)]
    request: &'a GateRequest,
    decision: Verdict,
    key: PublicKey,
}

#[derive(clap::Args)]
pub struct Decide {
    /// The gate: RUN:N
    #[arg(required_unless_present = "request")]
    gate: Option<String>,
    /// Why; it is recorded with the decision
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
    /// Decide the file that `gate -o` wrote, with no archive
    #[arg(long, value_name = "REQUEST", requires = "output")]
    request: Option<PathBuf>,
    /// Where to write the signed decision, for `submit`
    #[arg(short, long, value_name = "DECISION", requires = "request")]
    output: Option<PathBuf>,
}

impl Decide {
    pub fn reject(self, context: &Context) -> Result<ExitCode> {
        let answer = Answer::reject(&self.reason);
        if self.request.is_some() {
            return self.sign(context, answer);
        }
        decided(context, &context.archive()?.decide(&self.gate()?, answer)?)
    }

    fn gate(&self) -> Result<Gate> {
        self.gate.as_deref().unwrap_or_default().parse()
    }

    /// Decides a request file, with no archive, and writes the signed decision.
    fn sign(&self, context: &Context, answer: Answer) -> Result<ExitCode> {
        let (Some(path), Some(output)) = (&self.request, &self.output) else { return Ok(crate::exit::USAGE.into()) };
        let input = Input::read(path, limits::GATE_JSON_BYTES)?;
        let request = GateRequest::from_json(&input.bytes).map_err(|error| error.with_context(&input.name))?;
        if self.gate.is_some() && self.gate()? != *request.gate() {
            let message = format!("{} is about {}, not {}", input.name, request.gate(), self.gate()?);
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        if let Some(trust) = context.trust()?.filter(|trust| trust.origin() != request.origin()) {
            let message =
                format!("{} is from the archive {:.240}, not {}", input.name, request.origin(), trust.origin());
            return Err(Error::new(ErrorKind::Untrusted, message));
        }
        if let Some(deadline) = request.expires_at().filter(|deadline| *deadline <= Timestamp::now()) {
            let message = format!("{} expired at {deadline}, by this machine's clock", request.gate());
            return Err(Error::new(ErrorKind::Conflict, message).with_code("GATE_EXPIRED"));
        }
        let decision = request.sign(answer, &context.key()?)?;
        context.write_file(output, &decision.to_json()?)?;
        let output = quote(output.display());
        if output != "-" && context.out.is_json() {
            context.out.json(&Signed { request: &request, decision: decision.verdict(), key: decision.key() })?;
        } else if output != "-" {
            show(context, &request)?;
            let sets = report::labelled("you set", report::pairs(decision.input().iter(), REVIEWED_BYTES));
            context
                .out
                .fields(sets.chain(report::labelled("you remove", decision.removed_keys().map(style::accent))))?;
            context.out.line(style::bold(decision.verdict()) + format!(" with the key {}", decision.key()))?;
            context.out.next(format_args!("romdb submit {output}    # where the archive is"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Approve {
    #[command(flatten)]
    decide: Decide,
    /// Write these keys over the run's value, where null removes one: a JSON object, or @FILE
    #[arg(long, value_name = "JSON")]
    input: Option<String>,
    /// Go on to resume the run, and exit as `resume` does
    #[arg(long, conflicts_with = "request")]
    resume: bool,
}

impl Approve {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let reason = &self.decide.reason;
        let answer = match &self.input {
            Some(input) => object("--input", input, |json| Answer::approve_with_json(reason, json))?,
            None => Answer::approve(reason),
        };
        if self.decide.request.is_some() {
            return self.decide.sign(context, answer);
        }
        let (gate, archive) = (self.decide.gate()?, context.archive()?);
        // A configuration that does not load is refused before anything is decided.
        let session = self.resume.then(|| Session::new(context, &archive)).transpose()?;
        let run = archive.decide(&gate, answer)?;
        let Some(session) = session.filter(|_| !run.is_proxied()) else { return decided(context, &run) };
        let claimed = session.claim_once_free(run.id());
        let driver =
            claimed.map_err(|error| error.with_context(format_args!("{gate} is approved, but not resumed")))?;
        report::outcome(context, &session.drive(driver)?)
    }
}

#[derive(clap::Args)]
pub struct Submit {
    /// The file that `approve --request` or `reject --request` wrote
    decision: PathBuf,
}

impl Submit {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let input = Input::read(&self.decision, limits::GATE_JSON_BYTES)?;
        let decision = Decision::from_json(&input.bytes).map_err(|error| error.with_context(&input.name))?;
        decided(context, &context.archive()?.submit(&decision)?)
    }
}

#[derive(clap::Args)]
pub struct Cancel {
    /// The run's id
    run: String,
    /// Why; it is recorded with the run
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
}

impl Cancel {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let run = self.run.parse()?;
        decided(context, &context.archive()?.cancel(&run, self.reason)?)
    }
}

/// Prints the run and exits with 0. The command did what was asked, whatever the run's status is now.
fn decided(context: &Context, run: &Run) -> Result<ExitCode> {
    report::full(context, run).map(|()| ExitCode::SUCCESS)
}
