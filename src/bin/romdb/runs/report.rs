//! How a run and its values are shown.

use std::process::ExitCode;

use romdb::{Result, Run, Status, StatusKind, Value};

use crate::context::Context;
use crate::exit;
use crate::output::{Text, actor, count, quote, size, style, time};

/// The most bytes of one text that are shown in a run's output or in a timeline.
pub const SHOWN_BYTES: usize = 2000;

pub fn exit_code(run: &Run) -> u8 {
    match run.status() {
        Status::Succeeded => 0,
        status if status.is_finished() => exit::FAILED,
        _ => exit::UNFINISHED,
    }
}

pub fn status(status: StatusKind) -> Text {
    let name = status.as_str().replace('_', " ");
    match status {
        StatusKind::Succeeded => style::good(name),
        StatusKind::InDoubt => style::bad(name),
        _ if status.is_finished() => style::bad(name),
        _ => style::warning(name),
    }
}

/// Prints a run, and gives the exit code that goes with its status.
pub fn outcome(context: &Context, run: &Run) -> Result<ExitCode> {
    full(context, run).map(|()| exit_code(run).into())
}

/// Prints a run in one line.
pub fn brief(context: &Context, run: &Run) -> Result<()> {
    if context.out.is_json() {
        return context.out.json(run);
    }
    context.out.line(headline(run) + style::dim(format!("  {}", detail(run))).truncated(100))
}

/// The gate, the error code or the call that goes with a run's status.
pub fn detail(run: &Run) -> String {
    match (run.gate(), run.failure(), run.call_in_doubt()) {
        (Some(gate), ..) if run.has_expired_gate() => format!("gate {} has expired", gate.number()),
        (Some(gate), ..) => format!("gate {}: {}", gate.number(), run.message().unwrap_or_default()),
        (_, Some(failure), _) => failure.code().to_owned(),
        (.., Some(call)) if run.status().is_finished() => format!("{} in doubt", call.capability),
        (.., Some(call)) => call.capability.clone(),
        _ if run.is_erased() => "erased".to_owned(),
        _ => String::new(),
    }
}

fn headline(run: &Run) -> Text {
    status(run.status().kind()) + " " + style::bold(run.id())
}

/// Prints a run, and what to type next.
pub fn full(context: &Context, run: &Run) -> Result<()> {
    let out = &context.out;
    if out.is_json() {
        return out.json(run);
    }
    let mut fields = vec![("plan", style::plain(run.plan()))];
    if let Some(gate) = run.gate() {
        fields.push(("gate", style::plain(gate)));
    }
    if let Some(deadline) = run.gate_expires_at() {
        fields.push((if run.has_expired_gate() { "expired" } else { "expires" }, time(deadline).into()));
    }
    if let Some(call) = run.call_in_doubt() {
        fields.push(("in doubt", style::plain(format!("{}, id {}", call.capability, call.id))));
    }
    if let Some(failure) = run.failure() {
        fields.push(("error", style::bad(failure.code())));
    }
    let message = run.message().filter(|_| !matches!(run.status(), Status::Approved | Status::Rejected));
    fields.extend(labelled("reason", message.unwrap_or_default().lines().take(40).map(style::plain)));
    let decisions = run.decisions().iter().rev().take(5).rev().map(|it| {
        let reason = it.reason.as_deref().filter(|reason| !reason.is_empty()).map(|reason| format!(": {reason}"));
        let (number, reason) = (it.gate.number(), reason.unwrap_or_default());
        let by = actor(&it.by, &it.signed_by);
        Text::from(format!("gate {number} {} by {by} at {}{reason}", it.verdict, time(it.at))).truncated(200 + by.len())
    });
    fields.extend(labelled("decided", decisions));
    if let Some(log) = run.log_hash() {
        fields.push(("log", format!("{}, {log}", count(log.count(), "step")).into()));
    }
    if let Some(output) = run.output() {
        fields.extend(labelled("output", members(output, SHOWN_BYTES)));
    }
    out.line(headline(run))?;
    out.fields(fields)?;

    let (program, id) = (context.program(), quote(run.id()));
    match run.status() {
        Status::Suspended(_) if run.has_expired_gate() => {
            out.next(format_args!("{program} resume {id}    # records the cancellation"))
        }
        Status::Suspended(gate) => {
            let gate = quote(gate);
            out.next(format_args!("{program} gate {gate}    # what is being approved"));
            out.next(format_args!(
                "{program} approve {gate}{}    # by someone whom the gate allows",
                if run.is_proxied() { "" } else { " --resume" }
            ));
        }
        Status::Approved | Status::Interrupted if run.is_proxied() => {
            out.note("the proxy makes the call now if its agent still waits, or else when the agent calls again; if an argument was changed, it tells the agent so instead");
        }
        Status::Approved | Status::Interrupted => out.next(format_args!("{program} resume {id}")),
        Status::InDoubt => {
            let call = run.call_in_doubt().map(|call| format!(" --call {}", call.id)).unwrap_or_default();
            let how = match run.is_proxied() {
                true => "--result JSON    # if it happened, or else --fail CODE",
                false => "--retry    # or --result JSON if it happened, or --fail CODE",
            };
            out.next(format_args!("{program} resume {id}{call} {how}"));
        }
        Status::Cancelled => {
            if let Some(call) = run.call_in_doubt() {
                let advice = "if its driver is gone and it happened, or --fail CODE";
                out.next(format_args!("{program} resume {id} --call {} --result JSON    # {advice}", call.id));
            }
        }
        Status::Failed => out.next(format_args!("{program} log {id}")),
        _ => {}
    }
    Ok(())
}

/// One field for each line. Only the first field has the label `name`.
pub fn labelled(name: &str, lines: impl IntoIterator<Item = Text>) -> impl Iterator<Item = (&str, Text)> {
    lines.into_iter().enumerate().map(move |(position, line)| (if position == 0 { name } else { "" }, line))
}

/// A value's keys and texts. Each text is cut after `most` bytes, and the whole listing after `most` lines.
pub fn members(value: &Value, most: usize) -> Vec<Text> {
    match value.is_empty() {
        true => vec![style::dim("(empty)")],
        false => pairs(value.iter(), most),
    }
}

/// As [`members`], for some of a value's keys.
pub fn pairs<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>, most: usize) -> Vec<Text> {
    let mut lines = pairs.flat_map(|(key, text)| member(key, text, most));
    let mut shown: Vec<_> = lines.by_ref().take(most).collect();
    if lines.next().is_some() {
        shown.push(style::warning("… and more"));
    }
    shown
}

/// A key and its text. A text that is cut ends with a note that says so. Each line of a longer text begins with a bar,
/// so that no line can pass for a key.
pub fn member(key: &str, text: &str, most: usize) -> Vec<Text> {
    let is_plain = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let key = if is_plain { style::accent(key) } else { style::accent(format_args!("{key:?}")) }.truncated(most);
    let (shown, rest) = text.split_at(text.floor_char_boundary(most));
    let mut lines = match shown.contains('\n') {
        false => vec![key + " = " + shown],
        true => {
            let lines = shown.split_terminator('\n').map(|line| style::dim("  │ ") + Text::preformatted(line));
            [key + " ="].into_iter().chain(lines).collect()
        }
    };
    if let Some(last) = lines.pop_if(|_| !rest.is_empty()) {
        lines.push(last + style::warning(format!("… and {} more", size(rest.len() as u64))));
    }
    lines
}
