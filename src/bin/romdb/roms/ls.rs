//! `ls`: listing ROMs. The list is streamed, so its memory does not grow with the archive.

use std::collections::BTreeMap;
use std::process::ExitCode;

use romdb::{Error, ErrorKind, Result, RomInfo, RomKind};

use crate::context::Context;
use crate::exit;
use crate::output::{Text, actor, size, style, time};

/// Terminal columns for a title.
const TITLE_WIDTH: usize = 60;

#[derive(clap::Args)]
pub struct Ls {
    /// The start of an id or a path, such as dsl://agent/
    prefix: Option<String>,
    /// Also give each ROM's digest, and each history's title and start
    #[arg(short, long)]
    long: bool,
}

#[derive(serde::Serialize)]
struct Row {
    #[serde(flatten)]
    info: RomInfo,
    #[serde(flatten)]
    about: Option<About>,
}

/// What a history's front matter says of its conversation.
#[derive(serde::Serialize)]
struct About {
    title: Option<String>,
    source_id: Option<String>,
    started_at: Option<String>,
}

impl Ls {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let (out, reader) = (&context.out, if self.long { context.reader() } else { context.ledger_reader() }?);
        let mut code = ExitCode::SUCCESS;
        // One damaged ROM does not hide the others.
        let mut report = |error: Error| {
            out.error(&error);
            code = exit::of(&error);
        };
        let rows = reader.list(self.prefix.as_deref().unwrap_or_default()).filter_map(|info| {
            let info = info.map_err(&mut report).ok()?;
            let about = (self.long && info.id().kind() == RomKind::History).then(|| {
                About::of(reader.history_fields(info.id()).unwrap_or_else(|error| {
                    // The row itself says that a ROM is erased or untrusted.
                    if !matches!(error.kind(), ErrorKind::Erased | ErrorKind::Untrusted) {
                        report(error);
                    }
                    BTreeMap::new()
                }))
            });
            Some(Ok(Row { info, about }))
        });
        let headers = ["ID", ">SIZE", "SAVED", "BY", "DIGEST", "STARTED", "TITLE"];
        let listed = out.list(&headers[..if self.long { 7 } else { 4 }], rows, Row::cells)?;
        if listed == 0 && code == ExitCode::SUCCESS && !out.is_json() {
            match &self.prefix {
                Some(prefix) => out.note(format_args!("no ROM's id or path starts with `{prefix}`")),
                None => out.note("the archive has no ROMs"),
            }
        }
        Ok(code)
    }
}

impl About {
    fn of(mut fields: BTreeMap<String, String>) -> Self {
        let [title, source_id, started_at] = ["title", "source_id", "started_at"].map(|key| fields.remove(key));
        Self { title, source_id, started_at }
    }
}

impl Row {
    fn cells(&self) -> Vec<Text> {
        let info = &self.info;
        let mut cells = vec![
            info.id().as_str().into(),
            if info.is_erased() { style::warning("erased") } else { size(info.size()).into() },
            time(info.saved_at()).into(),
            Text::from(actor(info.saved_by(), info.signed_by()))
                + style::bad(if info.is_trusted() { "" } else { " (untrusted)" }),
            style::dim(format_args!("{:.12}", info.digest().to_hex())),
        ];
        if let Some(About { title, started_at, .. }) = &self.about {
            let started = started_at.as_deref().and_then(|text| text.parse().ok()).map(time);
            cells.push(started.unwrap_or_default().into());
            cells.push(Text::from(title.as_deref().unwrap_or_default()).truncated(TITLE_WIDTH));
        }
        cells
    }
}
