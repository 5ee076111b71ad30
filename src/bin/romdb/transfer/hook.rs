//! `romdb hook`, which a coding agent runs to have its transcript stored.
//!
//! The agent takes exit code 2 as an order to stop, and may give standard output to its model. So a hook that fails
//! exits 1, and a hook prints only to standard error.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::CommandFactory;
use romdb::{Archive, Error, ErrorKind, ImportOptions, Result, StreamId};
use serde::Deserialize;
use serde_json::json;

use crate::context::Context;
use crate::exit;
use crate::output::{count, quote};
use crate::retention::Labels;

/// When the hook runs. Both agents have these events, and write their settings in the same way.
const EVENTS: [&str; 6] = ["UserPromptSubmit", "PostToolUse", "PreCompact", "Stop", "SubagentStop", "SessionEnd"];

#[derive(clap::Args)]
pub struct Hook {
    /// Print the settings that make this agent run the hook, with the options that are given here
    #[arg(long, value_name = "AGENT")]
    settings: Option<Agent>,
    /// The namespace of the streams [default: chats]
    #[arg(long, value_name = "NS")]
    namespace: Option<String>,
    #[command(flatten)]
    labels: Labels,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Agent {
    ClaudeCode,
    Codex,
}

/// What romdb needs of the JSON that an agent gives a hook.
#[derive(Deserialize)]
struct Call {
    /// It may be `null`, but must be there. Otherwise an agent that names it differently would have nothing stored.
    #[serde(deserialize_with = "Option::deserialize")]
    transcript_path: Option<PathBuf>,
    /// The transcript of a subagent that has stopped.
    agent_transcript_path: Option<PathBuf>,
}

impl Hook {
    pub fn run(self, context: &Context) -> Result<()> {
        let (labels, mut options) = (self.labels.parse()?, ImportOptions::new());
        if let Some(namespace) = &self.namespace {
            StreamId::new(namespace, "name")?;
            options = options.namespace(namespace);
        }
        if let Some(agent) = self.settings {
            return self.print_settings(context, agent);
        }
        let Call { transcript_path, agent_transcript_path } = read_call()?;
        let paths = [transcript_path, agent_transcript_path].into_iter().flatten().map(expand_home);
        // If it cannot be told whether a file exists, reading it gives the reason.
        let paths = Vec::from_iter(paths.filter(|path| path.try_exists().unwrap_or(true)));
        if paths.is_empty() {
            return Ok(());
        }
        let archive = context.archive_or_create()?.labelling(labels);
        // One transcript's failure must not cost the other.
        let mut failures = Vec::from_iter(paths.iter().filter_map(|it| capture(context, &archive, it, &options).err()));
        let last = failures.pop();
        for error in failures {
            context.out.error(&error);
        }
        last.map_or(Ok(()), Err)
    }

    fn print_settings(&self, context: &Context, agent: Agent) -> Result<()> {
        let file = match agent {
            Agent::ClaudeCode => "~/.claude/settings.json",
            Agent::Codex => "~/.codex/hooks.json",
        };
        let handlers = json!([{"hooks": [{"type": "command", "command": self.command(context)?}]}]);
        let hooks = serde_json::Map::from_iter(EVENTS.iter().map(|event| (event.to_string(), handlers.clone())));
        let settings = json!({ "hooks": hooks });
        if context.out.is_json() {
            return context.out.json(&settings);
        }
        context.out.document(format!("{settings:#}\n").as_bytes())?;
        context.out.note(format_args!("add this to {file}"));
        Ok(())
    }

    /// The shell command for the agent to run. It names everything, since the agent has its own folder and variables.
    fn command(&self, context: &Context) -> Result<String> {
        let program = context.own_file()?;
        let db = absolute(context.db())?;
        if let Some(folder) = Path::new(&db).parent().filter(|folder| !folder.is_dir()) {
            let message = format!("there is no folder {}, so no hook could create the archive", folder.display());
            return Err(Error::new(ErrorKind::Invalid, message).with_help("create the folder, or give another --db"));
        }
        let mut options = vec![("db", db)];
        options.extend(context.key_path().map(|key| absolute(&key)).transpose()?.map(|key| ("key", key)));
        options.extend(context.trust()?.map(|key| ("trust", key.to_string())));
        options.extend(self.namespace.clone().map(|namespace| ("namespace", namespace)));
        options.extend(self.labels.parse()?.iter().map(|label| ("label", label.to_string())));
        // A key that is named must exist, so the hook cannot make it.
        if !context.has_archive() && context.trust()?.is_none() {
            context.key_or_create()?;
        } else {
            context.key()?;
        }
        // With `=`, a value that begins with a hyphen is not taken for an option.
        let options = options.into_iter().map(|(name, value)| format!(" --{name}={}", quote(value)));
        Ok(format!("{} hook{}", quote(absolute(&program)?), String::from_iter(options)))
    }
}

fn read_call() -> Result<Call> {
    // The JSON can hold a tool's whole output, which is passed over and not kept in memory.
    serde_json::from_reader(io::stdin().lock()).map_err(|error| {
        Error::new(ErrorKind::Invalid, format!("standard input is not the JSON of a hook: {error}"))
            .with_help("an agent runs this command; `romdb hook --settings claude-code` prints the settings for that")
    })
}

/// Claude Code's manual shows paths that begin with `~/`.
fn expand_home(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}

fn capture(context: &Context, archive: &Archive, path: &Path, options: &ImportOptions) -> Result<()> {
    let withheld = archive.capture_transcript_with(path, options)?.withheld;
    if withheld > 0 {
        let (path, lines) = (path.display(), count(withheld, "line"));
        context.out.note(format_args!("{path}: left out {lines} that this archive has erased, or may have"));
    }
    Ok(())
}

fn absolute(path: &Path) -> Result<String> {
    let whole =
        std::path::absolute(path).map_err(|error| Error::io(format!("cannot find {}", path.display()), error))?;
    whole.into_os_string().into_string().map_err(|_| {
        Error::new(ErrorKind::Invalid, format!("the path of {} is not UTF-8, as settings must be", path.display()))
    })
}

/// The code with which to exit after a failure that would give `code`. It is 1 if the command is `hook`.
pub fn never_blocking(arguments: &[OsString], code: ExitCode) -> ExitCode {
    // The arguments may not parse, so the first that is the name of any command is taken as the command. One in the
    // place of an option's value counts only if there is no other, as when the real value was an empty shell variable.
    let cli = crate::Cli::command();
    let takes_value = |option: &OsStr| {
        let name = option.to_str().and_then(|text| text.strip_prefix("--"));
        name.is_some() && cli.get_arguments().any(|it| it.get_long() == name && it.get_action().takes_values())
    };
    let commands = arguments.windows(2).filter(|pair| cli.find_subcommand(&pair[1]).is_some());
    let is_hook = commands.min_by_key(|pair| takes_value(&pair[0])).is_some_and(|pair| pair[1] == "hook");
    if is_hook && code != ExitCode::SUCCESS { exit::FAILED.into() } else { code }
}
