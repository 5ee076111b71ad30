//! `streams`, and `show` for a stream: what the ledger says about streams, without their events.

use std::process::ExitCode;

use indicatif::HumanCount;
use romdb::{Result, StreamId, StreamInfo};

use crate::context::Context;
use crate::exit;
use crate::filter::Filters;
use crate::output::{Text, actor, quote, style, time};
use crate::retention::label_rows;

#[derive(clap::Args)]
pub struct List {
    /// The start of an id, such as stream://support/
    prefix: Option<String>,
    #[command(flatten)]
    filters: Filters,
}

impl List {
    /// Lists the streams. One that cannot be read is reported as an error, and the others are still listed.
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let (out, filter, prefix) = (&context.out, self.filters.parse()?, self.prefix.unwrap_or_default());
        let mut code = None;
        let streams = context.ledger_reader()?.streams(&prefix).matching(filter).filter(|stream| {
            if let Err(error) = stream {
                out.error(error);
                code.get_or_insert(exit::of(error));
            }
            stream.is_ok()
        });
        let listed = out.list(&["STREAM", ">EVENTS", ">ERASED", "FIRST", "LAST", "BY", "LABELS"], streams, cells)?;
        if listed == 0 && code.is_none() && !out.is_json() {
            match prefix.as_str() {
                _ if !prefix.starts_with(StreamId::PREFIX) && !StreamId::PREFIX.starts_with(&prefix) => {
                    out.note(format_args!("every stream's id starts with `stream://`, and none with `{prefix}`"))
                }
                _ if self.filters.are_given() => out.note("no stream matches"),
                "" => out.note("the archive has no streams"),
                _ => out.note(format_args!("no stream's id starts with `{prefix}`")),
            }
        }
        Ok(code.unwrap_or(ExitCode::SUCCESS))
    }
}

fn cells(info: &StreamInfo) -> Vec<Text> {
    vec![
        style::plain(&info.stream),
        style::plain(HumanCount(info.next)),
        style::plain(HumanCount(info.erased)),
        time(info.first_at).into(),
        time(info.last_at).into(),
        actor(&info.saved_by, &info.signed_by).into(),
        Vec::from_iter(info.labels.iter().map(quote_if_spaced)).join(" ").into(),
    ]
}

/// A label's value may have spaces, which would make it look like two labels.
fn quote_if_spaced(label: &romdb::Label) -> String {
    if label.as_str().contains(char::is_whitespace) { quote(label) } else { label.to_string() }
}

pub fn show(context: &Context, stream: &StreamId) -> Result<()> {
    let (out, info) = (&context.out, context.ledger_reader()?.stream_info(stream)?);
    if out.is_json() {
        return out.json(&info);
    }
    out.line(style::bold(stream))?;
    let fields = [
        ("events", format!("{}, of which {} erased", HumanCount(info.next), HumanCount(info.erased)).into()),
        ("first", format!("{} by {}", time(info.first_at), actor(&info.saved_by, &info.signed_by)).into()),
        ("last", time(info.last_at).into()),
    ];
    out.fields(fields.into_iter().chain(label_rows(&info.labels)))?;
    out.next(format_args!("{} events {} --last 10", context.program(), quote(stream)));
    Ok(())
}
