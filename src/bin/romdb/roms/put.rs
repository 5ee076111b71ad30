//! `put`: saving a ROM. The input is checked before the archive is opened, so a refusal leaves no new archive or key.

use std::path::PathBuf;

use romdb::{Dump, Error, ErrorKind, History, HistoryOptions, Plan, Result, RomId, RomKind, Saved};

use crate::context::{Capabilities, Context};
use crate::input::Input;
use crate::output::{Text, quote, size, style};
use crate::plans::explain;

#[derive(clap::Args)]
pub struct Put {
    /// dsl://NAMESPACE/NAME, history://NAMESPACE/NAME, material://NAMESPACE/NAME or dump://NAMESPACE/NAME
    id: String,
    /// The content, or - for standard input. A history is signed Markdown or a JSON array of {role, content, timestamp}
    file: PathBuf,
    /// Save nothing unless the ROM has this digest or ROM hash
    #[arg(long, value_name = "HASH")]
    expect: Option<String>,
    /// Refuse a plan or a history that has warnings
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    capabilities: Capabilities,
    #[command(flatten)]
    front_matter: FrontMatter,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "For a history given as records")]
struct FrontMatter {
    /// When it was written [default: the last record's timestamp]
    #[arg(long, value_name = "TIME")]
    generated_at: Option<String>,
    /// Its entity type [default: conversation]
    #[arg(long, value_name = "TYPE")]
    entity_type: Option<String>,
    /// Its version [default: 1]
    #[arg(long, value_name = "VERSION")]
    rom_version: Option<String>,
    /// A security tag (repeats) [default: chat and history]
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Give it no tags
    #[arg(long, conflicts_with = "tags")]
    no_tags: bool,
}

impl FrontMatter {
    fn options(&self) -> Result<HistoryOptions> {
        let mut options = HistoryOptions::new();
        if let Some(time) = &self.generated_at {
            options = options.generated_at(time.parse().map_err(|error: Error| error.with_context("--generated-at"))?);
        }
        if let Some(entity_type) = &self.entity_type {
            options = options.entity_type(entity_type);
        }
        if let Some(version) = &self.rom_version {
            options = options.version(version);
        }
        Ok(if self.no_tags || !self.tags.is_empty() { options.tags(&self.tags) } else { options })
    }
}

impl Put {
    pub fn run(self, context: &Context) -> Result<()> {
        let id: RomId = self.id.parse()?;
        if id.kind() != RomKind::History && self.front_matter != FrontMatter::default() {
            let message = format!("{id} is not a history, so it has no time, entity type, version or tags");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let input = Input::read(&self.file, id.kind().max_bytes())?;
        let saved = match id.kind() {
            RomKind::Plan => self.plan(context, &id, &input)?,
            RomKind::History => {
                let history = History::from_bytes(&id, &input.bytes, &self.front_matter.options()?)
                    .and_then(|history| if self.strict { history.strict() } else { Ok(history) })
                    .map_err(|error| context.out.blame(&input, error))?;
                warn(context, &input, &history)?;
                drop(input);
                if let Some(expected) = &self.expect {
                    history.expect_hash(expected.parse()?)?;
                }
                context.archive_or_create()?.save_history(history)?
            }
            RomKind::Material => {
                self.check_expected(&id, &input.bytes)?;
                context.archive_or_create()?.save_material(&id, input.bytes)?
            }
            RomKind::Dump => {
                let dump = Dump::parse(&input.bytes).map_err(|error| context.out.blame(&input, error))?;
                self.check_expected(&id, dump.text().as_bytes())?;
                // A dump needs its run to be in the archive already, so no archive is created for it.
                context.archive()?.save_dump(&id, dump.text())?
            }
            kind => return Err(Error::new(ErrorKind::Invalid, format!("a {kind} cannot be saved from a file"))),
        };
        print(context, &saved)
    }

    fn plan(&self, context: &Context, id: &RomId, input: &Input) -> Result<Saved> {
        let explained = |error| explain(context, input, error);
        let catalog = context.catalog(&self.capabilities)?.strict(self.strict);
        let plan = Plan::parse(&input.bytes).map_err(explained)?;
        self.check_expected(id, plan.text().as_bytes())?;
        if !context.has_archive() && context.trust()?.is_none() {
            plan.check(&catalog).map_err(explained)?;
        }
        let saved = context.archive_or_create()?.save_plan(id, plan.text(), &catalog).map_err(explained)?;
        context.out.warnings(&input.name, plan.text(), plan.warnings());
        Ok(saved)
    }

    fn check_expected(&self, id: &RomId, bytes: &[u8]) -> Result<()> {
        match &self.expect {
            Some(expected) => id.expect_digest(bytes, expected.parse()?),
            None => Ok(()),
        }
    }
}

fn warn(context: &Context, input: &Input, history: &History) -> Result<()> {
    // A warning about a record has a JSON path and a place in the input, so it is shown with its line. Others are not.
    let (of_records, others): (Vec<_>, Vec<_>) =
        history.warnings().iter().cloned().partition(|warning| warning.location().path.is_some());
    if !of_records.is_empty() {
        context.out.warnings(&input.name, &input.text()?, &of_records);
    }
    for warning in others {
        context.out.warn(warning.message());
    }
    Ok(())
}

/// The first line that people are told about a save.
pub fn headline(id: &RomId, bytes: u64, created: bool) -> Text {
    let outcome = if created { style::good("saved ") } else { style::accent("already saved ") };
    outcome + style::bold(id) + format!(" ({})", size(bytes))
}

fn print(context: &Context, saved: &Saved) -> Result<()> {
    let (out, id) = (&context.out, saved.id());
    if out.is_json() {
        return out.json(saved);
    }
    out.line(headline(id, saved.size(), saved.created()))?;
    if saved.mended() {
        out.line(style::good("mended ") + "the archive's damaged copy of these bytes")?;
    }
    let rom_hash = (id.kind() == RomKind::History).then(|| ("ROM hash", saved.rom_hash().into()));
    out.fields([("digest", style::plain(saved.digest()))].into_iter().chain(rom_hash))?;
    if id.kind() == RomKind::Plan {
        out.next(format_args!("{} run {}", context.program(), quote(id)));
    }
    Ok(())
}
