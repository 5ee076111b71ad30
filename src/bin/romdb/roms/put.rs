//! `put`: saving a ROM or a folder.
//!
//! The input is checked before the archive is opened, so a refusal leaves no new archive or key. The exception is a
//! large material, whose bytes are checked as they are saved.

use std::io::Read;
use std::path::{Path, PathBuf};

use romdb::{
    Archive, Digest, Dump, Error, ErrorKind, History, HistoryOptions, Plan, Result, RomId, RomKind, RomPrefix, Saved,
    limits,
};

use crate::context::{Capabilities, Context};
use crate::input::{self, Input, cannot_read};
use crate::output::{Text, Unit, quote, size, style};
use crate::plans::explain;
use crate::retention::Labels;
use crate::transfer::folder;

#[derive(clap::Args)]
pub struct Put {
    /// dsl://NAMESPACE/NAME, history://NAMESPACE/NAME, material://NAMESPACE/NAME or dump://NAMESPACE/NAME. For a
    /// folder, a prefix that ends in a slash, such as material://NAMESPACE/
    id: String,
    /// The content, a folder, or - for standard input. A history is signed Markdown or a JSON array of {role, content, timestamp}
    file: PathBuf,
    /// Save nothing unless the ROM has this digest or ROM hash
    #[arg(long, value_name = "HASH")]
    expect: Option<String>,
    /// Refuse a plan or a history that has warnings
    #[arg(long)]
    strict: bool,
    /// Compress the stored bytes [default: only for a folder]
    #[arg(long)]
    compress: bool,
    /// Store the bytes as they are
    #[arg(long, conflicts_with = "compress")]
    no_compress: bool,
    #[command(flatten)]
    labels: Labels,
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
        self.labels.parse()?;
        if self.file != Path::new("-") && self.file.is_dir() {
            return self.folder(context);
        }
        if self.id.ends_with('/') && self.file != Path::new("-") {
            // A folder that is missing would otherwise be reported as a fault of its prefix.
            self.file.metadata().map_err(|error| cannot_read(&self.file.display().to_string(), error))?;
        }
        let id: RomId = self.id.parse()?;
        if id.kind() != RomKind::History && self.front_matter != FrontMatter::default() {
            let message = format!("{id} is not a history, so it has no time, entity type, version or tags");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        if id.kind() == RomKind::Material {
            self.refuse_prefix(context, &id)?;
            return print(context, &self.material(context, &id)?);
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
                self.archive(context)?.save_history(history)?
            }
            RomKind::Dump => {
                let dump = Dump::parse(&input.bytes).map_err(|error| context.out.blame(&input, error))?;
                self.check_expected(&id, dump.text().as_bytes())?;
                // A dump needs its run to be in the archive already, so no archive is created for it.
                self.configured(context.archive()?)?.save_dump(&id, dump.text())?
            }
            kind => return Err(Error::new(ErrorKind::Invalid, format!("a {kind} cannot be saved from a file"))),
        };
        print(context, &saved)
    }

    /// An id may be written with a slash after it. But once ROMs are under that text, it is a prefix.
    fn refuse_prefix(&self, context: &Context, id: &RomId) -> Result<()> {
        if !self.id.ends_with('/') {
            return Ok(());
        }
        if context.has_archive() && context.reader_quiet()?.list(&self.id).next().is_some() {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{} is a prefix, and only a folder is saved under one", self.id),
            )
            .with_help("give the file's whole name after the slash"));
        }
        context.out.note(format_args!("this is one file, so its name is {id}, without the last slash"));
        Ok(())
    }

    fn archive(&self, context: &Context) -> Result<Archive> {
        self.configured(context.archive_or_create()?)
    }

    /// Applies `--label`, and `--compress` or `--no-compress`. With neither of those two, the library chooses.
    fn configured(&self, archive: Archive) -> Result<Archive> {
        let archive = archive.labelling(self.labels.parse()?);
        Ok(if self.compress || self.no_compress { archive.compressing(self.compress) } else { archive })
    }

    fn folder(&self, context: &Context) -> Result<()> {
        let name = self.file.display().to_string();
        let refusal = |help: String| Error::new(ErrorKind::Invalid, format!("{name} is a folder")).with_help(help);
        if !self.id.ends_with('/') {
            let meant = format!("{}/", self.id).parse::<RomPrefix>().ok().filter(|it| it.check_for_files().is_ok());
            let example = meant.map_or_else(|| "material://NAMESPACE/".to_owned(), quote);
            return Err(refusal(format!("to save its files, give a prefix that ends in a slash, such as {example}")));
        }
        if self.expect.is_some() || self.front_matter != FrontMatter::default() {
            return Err(refusal("leave out --expect and the options for a history".into()));
        }
        let prefix: RomPrefix = self.id.parse()?;
        prefix.check_for_files()?;
        self.file.read_dir().map_err(|error| cannot_read(&name, error))?;
        folder::save(context, &self.archive(context)?, &prefix, &self.file)
    }

    fn material(&self, context: &Context, id: &RomId) -> Result<Saved> {
        let (name, file) = input::open(&self.file)?;
        let metadata = file.metadata().map_err(|error| cannot_read(&name, error))?;
        if !metadata.is_file() || metadata.len() <= limits::CHUNKED_BYTES as u64 {
            return self.stream(context, id, &name, file);
        }
        if metadata.len() > limits::MATERIAL_BYTES {
            let message = format!("{name} is larger than the limit of {}", size(limits::MATERIAL_BYTES));
            return Err(Error::new(ErrorKind::Limit, message));
        }
        // Saving would change the file that is being read.
        if self.file.canonicalize().is_ok_and(|file| context.db().canonicalize().is_ok_and(|db| db == file)) {
            return Err(Error::new(ErrorKind::Invalid, format!("{name} is the archive itself"))
                .with_help("save a copy that `romdb backup` has written"));
        }
        let expected = self.expected()?;
        let archive = self.archive(context)?;
        let bar = context.out.progress("saving", Unit::Bytes, Some(metadata.len()));
        let saving = archive.saving(id).progress(|bytes_read| bar.set_position(bytes_read));
        expected.into_iter().fold(saving, |saving, digest| saving.expect(digest)).save_file(&file)
    }

    /// Saves a material whose size shows only as it is read.
    fn stream(&self, context: &Context, id: &RomId, name: &str, mut content: impl Read) -> Result<Saved> {
        let (expected, mut start) = (self.expected()?, Vec::new());
        let read = content.by_ref().take(limits::CHUNKED_BYTES as u64 + 1).read_to_end(&mut start);
        if read.map_err(|error| cannot_read(name, error))? <= limits::CHUNKED_BYTES {
            self.check_expected(id, &start)?;
            return self.archive(context)?.save_material(id, start);
        }
        let archive = self.archive(context)?;
        let bar = context.out.progress("saving", Unit::Bytes, None);
        let saving = archive.saving(id).progress(|bytes_read| bar.set_position(bytes_read));
        expected
            .into_iter()
            .fold(saving, |saving, digest| saving.expect(digest))
            .save_from(start.as_slice().chain(content))
    }

    fn plan(&self, context: &Context, id: &RomId, input: &Input) -> Result<Saved> {
        let explained = |error| explain(context, input, error);
        let catalog = context.catalog(&self.capabilities)?.strict(self.strict);
        let plan = Plan::parse(&input.bytes).map_err(explained)?;
        self.check_expected(id, plan.text().as_bytes())?;
        if !context.has_archive() && context.trust()?.is_none() {
            plan.check(&catalog).map_err(explained)?;
        }
        let saved = self.archive(context)?.save_plan(id, plan.text(), &catalog).map_err(explained)?;
        context.out.warnings(&input.name, plan.text(), plan.warnings());
        Ok(saved)
    }

    fn expected(&self) -> Result<Option<Digest>> {
        self.expect.as_deref().map(str::parse).transpose()
    }

    fn check_expected(&self, id: &RomId, bytes: &[u8]) -> Result<()> {
        self.expected()?.map_or(Ok(()), |expected| id.expect_digest(bytes, expected))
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
