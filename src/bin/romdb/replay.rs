//! Commands that dump and replay runs.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use romdb::{
    Bundle, Dump, Error, ErrorKind, Reader, Replay, ReplayStage, Replayer, Result, RomId, RomRef, RunId, limits,
};
use serde_json::{Value, json};

use crate::audit::proofs;
use crate::context::Context;
use crate::input::Input;
use crate::output::{Output, Text, Unit, count, quote, size, style};
use crate::retention::Labels;
use crate::roms::put::headline;

/// How every zip begins, and so every bundle.
const ZIP_MAGIC: &[u8] = b"PK";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save a run as a dump, which can be replayed
    ///
    /// The run must be finished or suspended. The dump is a ROM, and with -o also a bundle that replays anywhere.
    #[command(after_help = "Examples:\n  romdb dump nightly-17 -o nightly-17.zip\n  \
        romdb dump dump://nightly-17/3fa1c0d29b7e4a55 -o nightly-17.zip --trust @verifier.key")]
    Dump(Freeze),
    /// Execute a dump again, and say whether it matches
    ///
    /// If it does not, this names the stage that refuses it.
    #[command(after_help = "Examples:\n  romdb replay dump://nightly-17/3fa1c0d29b7e4a55\n  \
        romdb replay nightly-17.zip --offline --trust @verifier.key")]
    Replay(Rerun),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Dump(command) => command.run(context),
            Self::Replay(command) => command.run(context),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Freeze {
    /// The run's id; or the id of a dump that is saved already, whose bundle needs no secret key
    run: String,
    /// Save it as dump://NAMESPACE/NAME [default: dump://RUN/HASH]
    #[arg(long, value_name = "DUMP_ID")]
    id: Option<String>,
    /// Write the bundle, a zip of everything that the run read and wrote, to this file or to - for standard output
    #[arg(short, long, value_name = "BUNDLE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    labels: Labels,
}

/// A dump and the archive that holds it.
struct SavedDump {
    reader: Reader,
    rom: RomRef,
    /// Whether this command saved the dump.
    created: bool,
}

impl Freeze {
    fn run(self, context: &Context) -> Result<()> {
        let to_stdout = self.output.as_deref() == Some(Path::new("-"));
        if to_stdout && io::stdout().is_terminal() {
            return Err(Error::new(ErrorKind::Invalid, "a bundle is not text, and the output is a terminal")
                .with_help("name a file with -o"));
        }
        let out = &context.out;
        let SavedDump { reader, rom, created } = self.find_or_save(context)?;
        let dump = reader.load_dump(rom)?;
        if to_stdout {
            let written = reader.write_bundle(dump.id(), BufWriter::new(io::stdout()));
            return written.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) });
        }
        if let Some(path) = &self.output {
            let _working = out.progress("bundling", Unit::Items, None);
            context.write_file_with(path, |file| reader.write_bundle(dump.id(), BufWriter::new(file)))?;
        }

        let (info, bundle) = (reader.info(dump.id())?, self.output.map(|path| path.display().to_string()));
        if out.is_json() {
            let more = json!({ "created": created, "bundle": bundle, "verifier_key": reader.verifier_key() });
            return out.json(&merged([json!(info), json!(dump), more]));
        }
        out.line(headline(info.id(), info.size(), created))?;
        let mut fields = vec![("run", run_of(&dump)), ("outcome hash", style::plain(dump.outcome_hash()))];
        if let Some(bundle) = &bundle {
            fields.push(("bundle", bundle.clone().into()));
        }
        out.fields(fields)?;
        out.next(match bundle {
            Some(bundle) => {
                format!("romdb replay --offline --trust {} -- {}", quote(reader.verifier_key()), quote(bundle))
            }
            None => format!("{} replay {}", context.program(), quote(dump.id())),
        });
        Ok(())
    }

    /// Finds the dump that the argument names, or saves one if it names a run. Only saving and labelling need a key that may write.
    fn find_or_save(&self, context: &Context) -> Result<SavedDump> {
        let labels = self.labels.parse()?;
        if let (Ok(rom), None) = (self.run.parse::<RomId>(), &self.id) {
            if !labels.is_empty() {
                let archive = context.archive()?;
                archive.load_dump(&rom)?;
                labels.iter().try_for_each(|label| archive.label(&rom, label).map(drop))?;
            }
            return Ok(SavedDump { reader: context.reader()?, rom: rom.into(), created: false });
        }
        let (run, id) = (self.run.parse::<RunId>()?, self.id.as_deref().map(str::parse::<RomId>).transpose()?);
        let archive = context.archive()?.labelling(labels);
        let _working = context.out.progress("dumping", Unit::Items, None);
        let saved = id.map_or_else(|| archive.dump(&run), |id| archive.dump_as(&run, &id))?;
        Ok(SavedDump { reader: archive.reader().clone(), rom: saved.id().into(), created: saved.created() })
    }
}

fn is_closed_pipe(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

#[derive(clap::Args)]
pub struct Rerun {
    /// A dump's id, path or sha256:HEX; or a file, or - for standard input, with a bundle or a saved dump's Markdown
    #[arg(value_name = "DUMP_OR_BUNDLE")]
    dump: PathBuf,
    /// Check no provider and call nothing: take every result from the records
    #[arg(long)]
    offline: bool,
}

enum Target {
    Saved(RomRef),
    Bundle(Box<Bundle>),
}

impl Rerun {
    fn run(self, context: &Context) -> Result<()> {
        let out = &context.out;
        let replayer = if self.offline { Replayer::offline() } else { Replayer::new().config(&context.config()?) };
        let working = out.progress("replaying", Unit::Items, None);
        let replayed = self.target(out).and_then(|target| match target {
            Target::Saved(dump) => replayer.replay(&context.reader_quiet()?, dump),
            Target::Bundle(bundle) => {
                let origin = bundle.claimed_dump().claimed_verifier_key().origin();
                replayer.replay_bundle(&bundle, &proofs::trust(context, origin)?)
            }
        });
        drop(working);
        match replayed {
            Ok(replay) => print_match(out, &replay),
            Err(error) => {
                let Some(stage) = ReplayStage::of(&error) else { return Err(error) };
                if out.is_json() {
                    let mode = if self.offline { "offline" } else { "full" };
                    out.json(&json!({ "matched": false, "mode": mode, "outcome_hash": null, "stage": stage }))?;
                }
                if stage == ReplayStage::Environment {
                    out.note("--offline checks the records against the plans, with no provider or capability");
                }
                Err(error)
            }
        }
    }

    /// Tells what the argument names. A file of Markdown stands for the saved dump that has the same digest.
    fn target(&self, out: &Output) -> Result<Target> {
        let (path, text) = (&self.dump, self.dump.to_string_lossy());
        if !path.exists() && ["://", "sha256:", "rom/"].iter().any(|mark| text.contains(mark)) {
            return text.parse().map(Target::Saved);
        }
        let name = if text == "-" { "standard input".to_owned() } else { text.into_owned() };
        let unreadable = |error| Error::io(format!("cannot read {name}"), error);
        let mut file = seekable(path).map_err(unreadable).map_err(|error| match error.kind() {
            ErrorKind::NotFound => error.with_help("name a bundle, or a dump from `romdb ls dump://`"),
            _ => error,
        })?;
        let (mut bytes, length) = (Vec::new(), file.metadata().map_err(unreadable)?.len());
        if length > limits::BUNDLE_BYTES {
            let message = format!("{name} is larger than the limit of {}", size(limits::BUNDLE_BYTES));
            return Err(Error::new(ErrorKind::Limit, message));
        }
        (&mut file).take(2).read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes == ZIP_MAGIC {
            return Bundle::from_reader(file).map(|bundle| Target::Bundle(bundle.into()));
        }
        file.take(limits::DUMP_BYTES as u64).read_to_end(&mut bytes).map_err(unreadable)?;
        let input = Input { name, bytes };
        let dump = Dump::parse(&input.bytes).map_err(|error| {
            out.blame(&input, error.with_context(format_args!("{} is neither a bundle nor a sound dump", input.name)))
        })?;
        Ok(Target::Saved(dump.digest().into()))
    }
}

/// Opens `path`, or standard input for `-`. A pipe is copied to a temporary file, because a zip has its index at the
/// end. The copy stops just past the size limit of a dump or a bundle.
pub fn seekable(path: &Path) -> io::Result<File> {
    let stream: Box<dyn Read> = match (path != Path::new("-")).then(|| File::open(path)).transpose()? {
        Some(file) if file.metadata()?.is_file() => return Ok(file),
        Some(file) => Box::new(file),
        None => Box::new(io::stdin()),
    };
    let (mut stream, mut copy) = (stream.take(limits::DUMP_BYTES as u64 + 1), tempfile::tempfile()?);
    let mut magic = Vec::new();
    (&mut stream).take(2).read_to_end(&mut magic)?;
    if magic == ZIP_MAGIC {
        stream.set_limit(limits::BUNDLE_BYTES);
    }
    io::copy(&mut magic.chain(stream), &mut copy)?;
    copy.rewind().map(|()| copy)
}

fn print_match(out: &Output, replay: &Replay) -> Result<()> {
    let (dump, repeated, recorded) = (replay.dump(), replay.calls_repeated(), replay.calls_from_record());
    if out.is_json() {
        // Going through a `Value` sorts the keys.
        return out.json(&json!(replay));
    }
    let provider = format!("provider {}, model {}", dump.provider_id(), dump.model_id());
    let (headline, environment) = match (replay.is_offline(), repeated) {
        (true, _) => {
            (" offline, from its records alone: no model or capability was run", style::warning("not checked"))
        }
        (false, 0) => (" from its records: the run has no pure call to make again", provider.into()),
        (false, _) => ("", provider.into()),
    };
    out.line(style::good("matched ") + style::bold(dump.id()) + headline)?;
    let calls =
        format!("{} made again, {} taken from the records", count(repeated, "pure call"), count(recorded, "result"));
    let mut fields = vec![
        ("run", run_of(dump)),
        ("integrity", format!("signed under {}", dump.claimed_verifier_key()).into()),
        ("environment", environment),
        ("unfreezing", "plans and materials loaded".into()),
        ("shadow execution", calls.into()),
        ("outcome hash", style::plain(replay.outcome_hash())),
    ];
    if let Some(as_of) = replay.as_of() {
        fields.extend(proofs::as_of(as_of));
    }
    out.fields(fields)
}

fn run_of(dump: &Dump) -> Text {
    format!("{} of {}, {}", dump.run(), dump.plan(), dump.status()).into()
}

/// One JSON object with the members of all `objects`.
fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let members =
        objects.into_iter().filter_map(|it| if let Value::Object(members) = it { Some(members) } else { None });
    Value::Object(members.flatten().collect())
}
