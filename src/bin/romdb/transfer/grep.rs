//! `romdb grep`.

use romdb::{AnyHit, ErrorKind, Reader, Result, RunId, Search};

use super::Failures;
use crate::context::Context;
use crate::output::{Text, style};

/// How many bytes on each side of the match are printed, unless the output is JSON.
const NEAR_BYTES: usize = 100;

#[derive(clap::Args)]
pub struct Grep {
    /// A regular expression
    pattern: String,
    /// Only what has an id or a path that begins with this
    prefix: Option<String>,
    /// Also search the events of streams and the records of runs
    #[arg(short, long)]
    all: bool,
    /// Match letters in either case
    #[arg(short, long)]
    ignore_case: bool,
    /// Take PATTERN as plain text
    #[arg(short = 'F', long)]
    fixed_strings: bool,
    /// Give only the first matching line of each ROM, stream or run, and for people only its id
    #[arg(short = 'l', long)]
    list: bool,
}

impl Grep {
    pub fn run(self, context: &Context) -> Result<()> {
        let out = &context.out;
        let search = if self.fixed_strings { Search::literal(&self.pattern) } else { Search::regex(&self.pattern) };
        let (reader, prefix) = (context.reader()?, self.prefix.unwrap_or_default());
        let search = search.ignore_case(self.ignore_case).prefix(&prefix);
        let (mut failures, mut last) = (Failures::default(), None);
        let all = self.all || prefix.starts_with("stream:");
        let hits: Box<dyn Iterator<Item = Result<AnyHit>>> = match all {
            true => Box::new(reader.grep_all(&search)?),
            false => Box::new(reader.grep(&search)?.map(|hit| hit.map(AnyHit::from))),
        };
        for hit in hits.take_while(|_| !out.is_closed()) {
            let hit = match hit {
                Ok(hit) => hit,
                Err(error) => {
                    failures.report(out, &error);
                    continue;
                }
            };
            if !hit.trusted && reader.is_pinned() && last.as_ref() != Some(&hit.id) {
                out.warn(format_args!("{} is not trusted: the key that saved it is revoked", hit.id));
            }
            match (self.list, out.is_json()) {
                (true, _) if last.as_ref() == Some(&hit.id) => {}
                (_, true) => out.json(&hit)?,
                (true, false) => out.line(hit.id.as_str())?,
                (false, false) => out.line(line(&hit))?,
            }
            last = Some(hit.id);
        }
        let has_others = reader.streams(&prefix).next().is_some() || has_runs(&reader, &prefix);
        if !prefix.is_empty() && reader.list(&prefix).next().is_none() && !(all && has_others) {
            let what = if all { "id or path" } else { "ROM's id or path" };
            out.warn(format_args!("nothing was searched: no {what} starts with `{prefix}`"));
        } else if last.is_none() && !out.is_json() {
            out.note("no line matches");
        }
        if has_others && !all {
            out.note("streams and runs were not searched; --all searches them too");
        }
        failures.into_result(if all { "item" } else { "ROM" }, "searched")
    }
}

/// Whether the id of any run begins with `prefix`. A run that cannot be read counts, since it may be one.
fn has_runs(reader: &Reader, prefix: &str) -> bool {
    // The start of a run's id is a valid id itself, and sorts before all others that begin with it.
    let Ok(least) = prefix.parse::<RunId>() else { return prefix.is_empty() && reader.runs().next().is_some() };
    let first = match reader.run(&least) {
        Err(error) if error.kind() == ErrorKind::NotFound => reader.runs().after(&least).next(),
        found => Some(found),
    };
    first.is_some_and(|run| run.map_or(true, |run| run.id().as_str().starts_with(prefix)))
}

fn line(AnyHit { id, seq, segment, line, text, range, .. }: &AnyHit) -> Text {
    let part = seq.map(|seq| format!(" event {seq}")).or(segment.map(|segment| format!(" segment {segment}")));
    let start = text.floor_char_boundary(range.start.saturating_sub(NEAR_BYTES));
    let end = text.ceil_char_boundary(range.end + NEAR_BYTES);
    let cut = |is_cut| style::dim(if is_cut { "…" } else { "" });
    style::accent(id)
        + style::dim(format_args!("{}:{line}: ", part.unwrap_or_default()))
        + cut(start > 0)
        + Text::preformatted(&text[start..range.start])
        + style::bad(&text[range.clone()])
        + Text::preformatted(&text[range.end..end])
        + cut(end < text.len())
}
