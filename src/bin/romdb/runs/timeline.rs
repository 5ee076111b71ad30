//! How a run's events are shown to people: each as a block of lines, or as one line.

use romdb::{Call, Failure, Progress, RunEvent, Value};

use super::report::{SHOWN_BYTES, labelled, pairs};
use crate::output::{Text, actor, count, style, time};

/// The most lines of a reason that a block shows.
const REASON_LINES: usize = 40;

/// What is shown of an event beside its headline.
enum Detail<'a> {
    Reason(&'a str),
    /// How what serves a call differs from when the run began.
    Changed(Vec<String>),
    /// A label, and the keys and texts of a value.
    Pairs(&'static str, Vec<(&'a str, &'a str)>),
    /// The keys that were removed from the run's value.
    Removed(Vec<&'a str>),
}

impl<'a> Detail<'a> {
    fn value(label: &'static str, value: &'a Value) -> Self {
        Self::Pairs(label, value.iter().collect())
    }

    /// What a call is made with.
    fn of_call(call: &'a Call) -> Vec<Self> {
        let differences = call.changed().map(|change| change.differences()).unwrap_or_default();
        vec![Self::value("args", call.args()), Self::Changed(differences)]
    }

    fn label(&self) -> &'static str {
        match self {
            Self::Reason(_) => "reason",
            Self::Changed(_) => "changed",
            Self::Pairs(label, _) => label,
            Self::Removed(_) => "removes",
        }
    }

    fn lines(&self) -> Vec<Text> {
        match self {
            Self::Reason(reason) => reason.lines().take(REASON_LINES).map(style::plain).collect(),
            Self::Changed(differences) => differences.iter().take(REASON_LINES).map(style::warning).collect(),
            Self::Pairs(_, members) => pairs(members.iter().copied(), SHOWN_BYTES),
            Self::Removed(keys) => keys.iter().map(style::accent).collect(),
        }
    }

    /// The detail as JSON, so that no text can pass for another detail. `None` if it is empty.
    fn inline(&self) -> Option<Text> {
        let cut = |text: &'a str| &text[..text.floor_char_boundary(2 * SHOWN_BYTES)];
        let json: serde_json::Value = match self {
            Self::Reason(reason) if !reason.is_empty() => cut(reason).into(),
            Self::Pairs(_, members) if !members.is_empty() => {
                members.iter().map(|(key, text)| (*key, cut(text))).collect()
            }
            Self::Changed(differences) if !differences.is_empty() => differences.iter().map(String::as_str).collect(),
            Self::Removed(keys) if !keys.is_empty() => keys.iter().copied().collect(),
            _ => return None,
        };
        let json = json.to_string();
        let (shown, rest) = json.split_at(json.floor_char_boundary(SHOWN_BYTES));
        Some(Text::from(shown) + style::warning(if rest.is_empty() { "" } else { "… and more" }))
    }
}

/// The event's time and headline, and then each detail on lines of its own.
pub fn block(progress: &Progress<'_>) -> Vec<Text> {
    let (headline, details) = describe(progress);
    let details = details.iter().flat_map(|detail| labelled(detail.label(), detail.lines()));
    let indented = details.map(|(label, text)| style::dim(format!("{label:>28}  ")) + text);
    [style::dim(time(progress.time)) + "  " + headline].into_iter().chain(indented).collect()
}

/// The event's time, who signed it, its headline and its details.
pub fn line(progress: &Progress<'_>) -> Text {
    let (headline, details) = describe(progress);
    let start = style::dim(time(progress.time)) + format!("  {}  ", actor(progress.by, progress.signed_by)) + headline;
    let details = details.iter().filter_map(|it| Some(style::dim(format!("  {} ", it.label())) + it.inline()?));
    details.fold(start, |line, detail| line + detail)
}

fn describe<'a>(progress: &Progress<'a>) -> (Text, Vec<Detail<'a>>) {
    let by = actor(progress.by, progress.signed_by);
    let named = |call: &Call| style::bold(call.capability()).truncated(200);
    let said = |reason| vec![Detail::Reason(reason)];
    match progress.event {
        RunEvent::Started { input, .. } => (format!("started by {by}").into(), vec![Detail::value("input", input)]),
        RunEvent::Calling { call, effect, .. } => {
            let about = style::dim(format!("  call {}, {effect}, id {}", call.number(), call.id()));
            (Text::from("calling ") + named(call) + about, Detail::of_call(call))
        }
        RunEvent::Skipped { call, .. } => {
            (named(call) + style::dim(" skipped, as its `when` is false"), vec![Detail::value("args", call.args())])
        }
        RunEvent::Retrying { call, attempt, error, wait, .. } => {
            let next = style::dim(format!("  attempt {attempt}, retrying in {wait:?}"));
            (named(call) + style::warning(format!(" failed with {}", error.code())) + next, said(error.message()))
        }
        RunEvent::Returned { call, result, .. } => outcome(named(call), call, result),
        RunEvent::Settling { reason, .. } => (format!("{by} settles the call").into(), said(reason)),
        RunEvent::Settled { call, result, .. } => outcome(named(call) + format!(", as settled by {by},"), call, result),
        RunEvent::Interrupted { reason, .. } => (style::warning("interrupted"), said(reason)),
        RunEvent::InDoubt { call, error: Some(error), .. } => {
            (named(call) + style::bad(format!(" failed with {}, and waits", error.code())), said(error.message()))
        }
        RunEvent::InDoubt { call, reason, .. } => (named(call) + style::bad(" is in doubt"), said(reason)),
        RunEvent::Recovered => (format!("taken up again by {by}").into(), Vec::new()),
        RunEvent::Suspended { number, reason, call, .. } => {
            let details = [Detail::Reason(reason)].into_iter().chain(call.into_iter().flat_map(Detail::of_call));
            (style::warning(format!("suspended at gate {number}")), details.collect())
        }
        RunEvent::Decided { decision, .. } => {
            let headline = style::bold(format!("gate {} {} by {by}", decision.gate().number(), decision.verdict()));
            let details = vec![
                Detail::Reason(decision.reason()),
                Detail::value("sets", decision.input()),
                Detail::Removed(decision.removed_keys().collect()),
            ];
            (headline + style::dim(format!("  {}", decision.key())), details)
        }
        RunEvent::Resumed => (format!("resumed by {by}").into(), Vec::new()),
        RunEvent::Ended { result: Ok(output), .. } => (style::good("succeeded"), vec![Detail::value("output", output)]),
        RunEvent::Ended { result: Err(failure), .. } => {
            (style::bad(format!("failed with {}", failure.code())), said(failure.message()))
        }
        RunEvent::Cancelled { reason, .. } => (style::bad(format!("cancelled by {by}")), said(reason)),
        _ => (style::dim(count(progress.steps, "step")), Vec::new()),
    }
}

/// Describes a call's result by the keys that the call changed.
fn outcome<'a>(headline: Text, call: &'a Call, result: Result<&'a Value, &'a Failure>) -> (Text, Vec<Detail<'a>>) {
    let input = call.input();
    match result {
        Ok(output) => {
            let set = output.iter().filter(|(key, text)| input.get(key) != Some(text));
            let removed = input.iter().map(|(key, _)| key).filter(|key| output.get(key).is_none());
            (headline + " returned", vec![Detail::Pairs("sets", set.collect()), Detail::Removed(removed.collect())])
        }
        Err(failure) => {
            (headline + style::bad(format!(" failed with {}", failure.code())), vec![Detail::Reason(failure.message())])
        }
    }
}
