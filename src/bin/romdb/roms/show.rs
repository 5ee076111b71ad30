//! `show`: a ROM or a stream for people to read.

use std::collections::BTreeMap;

use romdb::{Error, ErrorKind, History, Label, Result, RomInfo, RomKind, RomRef, StreamId};
use serde_json::{Value, json};

use crate::context::Context;
use crate::output::{Output, Text, actor, quote, size, style, time};
use crate::retention::label_rows;
use crate::streams;

#[derive(clap::Args)]
pub struct Show {
    /// Its id, its path or sha256:HEX; or a stream's id
    rom: String,
    /// Print a plan as a Mermaid flowchart, and nothing else
    #[arg(long)]
    mermaid: bool,
}

impl Show {
    pub fn run(self, context: &Context) -> Result<()> {
        if self.rom.starts_with(StreamId::PREFIX) && !self.mermaid {
            return streams::list::show(context, &self.rom.parse()?);
        }
        let rom: RomRef = self.rom.parse()?;
        let (out, reader) = (&context.out, context.reader()?);
        let info = reader.info(rom.clone()).map_err(|error| match super::prefix_meant(&reader, &rom, &error) {
            Some(prefix) => error.with_help(format!("that is a prefix; `romdb ls {prefix}` lists the ROMs under it")),
            None => error,
        })?;
        let (id, labels) = (info.id(), reader.labels(info.id())?);
        let about = About { info: &info, labels };
        if self.mermaid && id.kind() != RomKind::Plan {
            return Err(Error::new(ErrorKind::Invalid, format!("{id} is not a plan, so it has no flowchart")));
        }
        match id.kind() {
            // The ledger still says who saved an erased ROM. After that is printed, loading gives the error about the
            // erasure.
            _ if info.is_erased() => {
                if !self.mermaid {
                    heading(out, &about, json!({}))?;
                }
                reader.load(id).map(drop)
            }
            RomKind::Plan => {
                let plan = reader.load_plan(id)?;
                let mut details = json!({ "capabilities": plan.capabilities(), "callees": plan.callees() });
                match (out.is_json(), self.mermaid) {
                    (true, false) => heading(out, &about, details),
                    (true, true) => {
                        details["mermaid"] = plan.mermaid().into();
                        heading(out, &about, details)
                    }
                    (false, true) => out.lines(plan.mermaid().lines()),
                    (false, false) => {
                        heading(out, &about, details)?;
                        out.lines([""].into_iter().chain(plan.tree().lines()))
                    }
                }
            }
            RomKind::History => transcript(out, &about, &reader.load_history(id)?),
            RomKind::Dump => {
                let dump = reader.load_dump(id)?;
                heading(out, &about, json!(dump))?;
                if !out.is_json() {
                    out.lines([""].into_iter().chain(dump.text().lines()))?;
                }
                out.next(format_args!("{} replay {}", context.program(), quote(id)));
                Ok(())
            }
            _ => {
                // A large ROM's first chunk is checked, and the rest is left to `get` and `verify`.
                reader.open_rom(id)?.next_bytes()?;
                heading(out, &about, json!({}))?;
                out.next(format_args!("{} get {}", context.program(), quote(id)));
                Ok(())
            }
        }
    }
}

/// What the ledger says of a ROM.
struct About<'a> {
    info: &'a RomInfo,
    labels: Vec<Label>,
}

/// Prints what the ledger says of a ROM. `details` are more members for the JSON, and may hold a `title`.
fn heading(out: &Output, About { info, labels }: &About<'_>, mut details: Value) -> Result<()> {
    let id = info.id();
    if !out.is_json() {
        let title = details["title"].as_str().map(|title| ("title", style::bold(title)));
        let rom_hash = (id.kind() == RomKind::History).then(|| ("ROM hash", info.rom_hash().into()));
        let fields = [
            ("saved", format!("{} by {}", time(info.saved_at()), actor(info.saved_by(), info.signed_by())).into()),
            ("key", style::plain(info.key())),
            ("size", size(info.size()).into()),
            ("digest", style::plain(info.digest())),
        ];
        out.line(style::bold(id))?;
        return out.fields(title.into_iter().chain(fields).chain(rom_hash).chain(label_rows(labels)));
    }
    if let Value::Object(members) = json!(info) {
        for (name, value) in members {
            details[name] = value;
        }
    }
    details["labels"] = json!(labels);
    details["key"] = json!(info.key());
    details["created_at"] = json!(info.saved_at());
    details["ledger_index"] = info.index().into();
    for (key, value) in aikernel_metadata(info) {
        details[key] = value.into();
    }
    out.json(&details)
}

/// The keys under which AIKernel describes a plan or a history, such as `dsl_rom_hash` and `history_rom_path`.
fn aikernel_metadata(info: &RomInfo) -> BTreeMap<String, String> {
    let id = info.id();
    let id_key = match id.kind() {
        RomKind::Plan => "call",
        RomKind::History => "id",
        _ => return BTreeMap::new(),
    };
    let values = [
        (id_key, id.to_string()),
        ("hash", info.rom_hash()),
        ("path", id.path()),
        ("namespace", id.namespace().to_owned()),
        ("name", id.name().to_owned()),
    ];
    values.into_iter().map(|(key, value)| (format!("{}_rom_{key}", id.kind().scheme()), value)).collect()
}

fn transcript(out: &Output, about: &About<'_>, history: &History) -> Result<()> {
    let turns = history.turns()?;
    let details = json!({ "title": history.title(), "turns": turns.len(), "inferred": history.turns_are_inferred() });
    heading(out, about, details)?;
    if out.is_json() {
        return Ok(());
    }
    for turn in turns.iter().take_while(|_| !out.is_closed()) {
        let speaker = style::accent(turn.role()) + style::dim(format_args!("  {}", time(turn.timestamp())));
        // The margin keeps a message from passing for the start of another turn.
        let content = turn.content().lines().map(|line| style::dim("│ ") + Text::preformatted(line));
        out.lines([Text::default(), speaker].into_iter().chain(content))?;
    }
    if history.turns_are_inferred() {
        out.note("this history was saved as Markdown, so its turns are inferred from its headings");
    }
    Ok(())
}
