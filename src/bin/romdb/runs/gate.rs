//! `gate`: what an approver is shown.

use std::path::PathBuf;
use std::process::ExitCode;

use romdb::{CapabilityChange, GateRequest, Reader, Result};

use super::report::{labelled, member, members};
use crate::context::Context;
use crate::output::{Text, actor, count, quote, style, time};

/// The most of one text that is shown to an approver. A decision covers the whole value, so the limit is more than
/// anyone would read.
pub const REVIEWED_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
pub struct Show {
    /// The gate: RUN:N
    gate: String,
    /// Also write it to a file, for someone to decide with no archive
    #[arg(short, long, value_name = "REQUEST")]
    output: Option<PathBuf>,
}

impl Show {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let (gate, reader) = (self.gate.parse()?, context.reader()?);
        let request = reader.gate(&gate)?;
        if let Some(path) = &self.output {
            context.write_file(path, &request.to_json()?)?;
        }
        let path = self.output.as_deref().map(|path| quote(path.display()));
        let unrecorded = unrecorded_changes(context, &reader, &request);
        if context.out.is_json() || path.as_deref() == Some("-") {
            // The JSON is the request that a decision signs, and so holds only what the run's records say.
            for line in unrecorded.iter().flat_map(describe) {
                context.out.warn(format_args!("changed since the run began: {line}"));
            }
            if path.as_deref() != Some("-") {
                context.out.json(&request)?;
            }
            return Ok(ExitCode::SUCCESS);
        }
        show_with(context, &request, &unrecorded)?;
        match path {
            Some(path) => {
                context.out.next(format_args!("romdb approve --request {path} -o decision.json    # on any machine"))
            }
            None => {
                let (program, resume) = (context.program(), if request.is_proxied() { "" } else { " --resume" });
                let who = request.approver().map_or(String::new(), |it| format!("; with the key of {it}"));
                context.out.next(format_args!("{program} approve {}{resume}    # or reject{who}", quote(gate)))
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// How the configured capabilities differ now from when the run began, as far as the request does not say so.
fn unrecorded_changes(context: &Context, reader: &Reader, request: &GateRequest) -> Vec<CapabilityChange> {
    let changes = context.config().and_then(|config| config.changed_capabilities(reader, request.gate().run()));
    let changes = changes.unwrap_or_else(|error| {
        context.out.warn(format_args!("cannot tell whether a capability has changed: {error}"));
        Vec::new()
    });
    unrecorded(request, changes)
}

fn unrecorded(request: &GateRequest, changes: Vec<CapabilityChange>) -> Vec<CapabilityChange> {
    changes.into_iter().filter(|change| !request.changed().contains(change)).collect()
}

pub fn show(context: &Context, request: &GateRequest) -> Result<()> {
    show_with(context, request, &unrecorded(request, request.changed_now().to_vec()))
}

fn show_with(context: &Context, request: &GateRequest, unrecorded: &[CapabilityChange]) -> Result<()> {
    let starter = match request.signed_by() {
        Some(key) => actor(request.started_by(), key),
        None => format!("{} (the request names no key)", request.started_by()),
    };
    let mut fields = vec![
        ("reason", request.reason().into()),
        ("archive", request.origin().into()),
        ("plan", style::plain(request.plan()) + style::dim(format!("  {}", request.plan_digest()))),
        ("starter", starter.into()),
    ];
    fields.extend(request.approver().map(|approver| ("approver", style::plain(approver))));
    fields.extend(labelled("edited by", request.edited_by().iter().map(style::warning)));
    fields.extend(request.expires_at().map(|deadline| ("expires", time(deadline).into())));
    fields.extend(calls(request));
    let changes = request.changed().iter().chain(unrecorded);
    fields.extend(labelled("changed", changes.flat_map(describe).map(style::warning)));
    fields.extend(labelled("value", members(request.value(), REVIEWED_BYTES)));
    let prompt = request.prompt().map(|prompt| member("text", prompt, REVIEWED_BYTES));
    fields.extend(labelled("prompt", prompt.unwrap_or_default()));
    let materials = request.materials().map(|(id, digest)| style::plain(id) + style::dim(format!("  {digest}")));
    fields.extend(labelled("materials", materials));
    context.out.line(style::warning("gate ") + style::bold(request.gate()))?;
    context.out.fields(fields)
}

fn describe(change: &CapabilityChange) -> impl Iterator<Item = String> {
    change.differences().into_iter().map(|difference| format!("{}: {difference}", change.capability))
}

/// The fields that say which calls an approval covers.
fn calls(request: &GateRequest) -> Vec<(&'static str, Text)> {
    let Some(call) = request.call() else {
        let names = match request.upcoming_calls() {
            [] => style::dim("none before the next gate or the end"),
            names => names.join(", ").into(),
        };
        return [("may call", names)].into_iter().chain(labelled("args", upcoming_args(request))).collect();
    };
    let mut fields = vec![("one call", style::bold(&call.capability) + style::dim(format!("  id {}", call.id)))];
    fields.extend(
        call.served_by.iter().map(|it| ("served by", style::plain(it) + style::dim(format!("  in {}", it.folder)))),
    );
    fields.extend(labelled("args", members(&call.args, REVIEWED_BYTES)));
    fields
}

/// The args of each upcoming call, under the name of its capability. There are no lines if no call has args.
fn upcoming_args(request: &GateRequest) -> Vec<Text> {
    let (calls, omitted) = (request.upcoming_args(), request.upcoming_args_omitted());
    let mut lines = Vec::new();
    if omitted > 0 || calls.iter().any(|call| !call.args.is_empty()) {
        for call in calls {
            lines.push(style::bold(&call.capability) + ":");
            lines.extend(members(&call.args, REVIEWED_BYTES).into_iter().map(|line| Text::from("  ") + line));
        }
    }
    if omitted > 0 {
        lines.push(style::warning(format!("… and {} whose args are not shown: read the plan", count(omitted, "call"))));
    }
    lines
}
