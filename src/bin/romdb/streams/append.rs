//! `append`: adding one event to a stream, or one for each line of the input.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use romdb::{Appended, Archive, Error, EventRange, Result, StreamId, limits};

use super::lines::LineGroups;
use crate::context::Context;
use crate::input::Input;
use crate::output::{Output, count, style};
use crate::retention::Labels;

#[derive(clap::Args)]
pub struct Append {
    /// stream://NAMESPACE/NAME. The first event makes the stream
    stream: String,
    /// The event's bytes, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Make each line, with its line end, an event, and commit the lines as they arrive
    #[arg(long)]
    lines: bool,
    /// Print a receipt as soon as each commit is durable, and not one at the end
    #[arg(long, requires = "lines")]
    receipts: bool,
    /// The number that the first event must get. An event that is there with the same bytes is not added again
    #[arg(long, value_name = "N")]
    at: Option<u64>,
    #[command(flatten)]
    labels: Labels,
}

impl Append {
    pub fn run(self, context: &Context) -> Result<()> {
        let (out, stream, labels) = (&context.out, self.stream.parse()?, self.labels.parse()?);
        if self.file == Path::new("-") && io::stdin().is_terminal() {
            out.note("reading from the keyboard; Ctrl-D ends the input");
        }
        // The input comes first, so that a refusal of it leaves no new archive or key.
        let open = || context.archive_or_create().map(|archive| archive.labelling(labels));
        if self.lines {
            let groups = LineGroups::open(&self.file)?;
            return self.append_lines(out, &open()?, &stream, groups);
        }
        let event = Input::read(&self.file, limits::EVENT_BYTES)?.bytes;
        print(out, &append(&open()?, &stream, self.at, vec![event])?)
    }

    fn append_lines(&self, out: &Output, archive: &Archive, stream: &StreamId, mut groups: LineGroups) -> Result<()> {
        let mut total: Option<Appended> = None;
        let outcome = groups.try_for_each(|lines| {
            let stored = total.as_ref().map_or(0, |total| total.count);
            let receipt = append(archive, stream, self.at.map(|at| at + stored), lines?)?;
            let added = total.as_ref().map_or(0, |total| total.added);
            let total = total.get_or_insert_with(|| receipt.clone());
            total.added = added + receipt.added;
            (total.count, total.next) = (stored + receipt.count, receipt.next);
            total.created |= receipt.created;
            if self.receipts { print(out, &receipt) } else { Ok(()) }
        });
        let Some(total) = total else {
            // With no line, the receipt still says where the stream ends, and `--at` is still checked.
            return print(out, &outcome.and_then(|()| append(archive, stream, self.at, Vec::new()))?);
        };
        let printed = if self.receipts { Ok(()) } else { print(out, &total) };
        outcome.and(printed).map_err(|error| after_storing(&total, error))
    }
}

fn append(archive: &Archive, stream: &StreamId, at: Option<u64>, events: Vec<Vec<u8>>) -> Result<Appended> {
    match at {
        Some(first) => archive.append_at(stream, first, events),
        None => archive.append_all(stream, events),
    }
}

fn after_storing(total: &Appended, error: Error) -> Error {
    error.with_context(format_args!(
        "stored the first {} in {}, and then failed",
        count(total.count, "line"),
        total.stream
    ))
}

fn print(out: &Output, receipt: &Appended) -> Result<()> {
    if out.is_json() {
        return out.json(receipt);
    }
    let Appended { stream, first, next, .. } = receipt;
    let what = match receipt.count {
        0 => {
            return out
                .line(style::accent("appended nothing ") + format!("to {stream}; its next event is number {next}"));
        }
        given if receipt.created && receipt.added < given => {
            format!(
                "{} to {stream}, which had the first {} already",
                count(receipt.added, "event"),
                given - receipt.added
            )
        }
        1 => EventRange::new(stream, *first..first + 1).to_string(),
        // Another writer's events may lie between two commits of lines, so no range is claimed.
        events => format!("{} of {stream}, from number {first}", count(events, "event")),
    };
    out.line(if receipt.created { style::good("appended ") } else { style::accent("already appended ") } + what)
}
