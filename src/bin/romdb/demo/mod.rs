//! `demo`: a tour of romdb in a scratch folder. It touches none of the user's keys, archives or settings.

mod shop;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use romdb::{
    Archive, Bundle, Call, Capability, Effect, Error, History, HistoryOptions, Host, Key, Reader, Replayer, Result,
    RomId, Run, Turn,
};

use crate::bug;
use crate::context::Context;
use crate::output::{Output, Text, count, quote, size, style};

const PLAN: &str = r#"{
  "type": "Pipeline",
  "steps": [
    { "type": "Step", "name": "start" },
    {
      "type": "Loop",
      "maxIterations": 2,
      "body": [
        { "type": "CallCapability", "name": "Observe" },
        { "type": "CallCapability", "name": "Decide" }
      ]
    },
    { "type": "Suspend", "reason": "user_approval" },
    { "type": "CallCapability", "name": "ExecutePlan" }
  ]
}"#;

/// A sentence in the history, and the sentence of the same length that replaces it in the damaged copy.
const SAID: &str = "Restart one worker at most.";
const FORGED: &str = "Restart all workers anyway.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// See it all happen in a scratch folder: save, run, approve, verify, tamper, replay
    #[command(after_help = "Examples:\n  romdb demo\n  romdb demo --keep tour")]
    Demo {
        /// Work in this new folder and keep it, with more in it to look at in the console
        #[arg(long, value_name = "FOLDER")]
        keep: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let Self::Demo { keep } = self;
        let out = &context.out;
        if let Some(folder) = keep {
            fs::create_dir(&folder).map_err(failed("create", &folder))?;
            shop::add(&tell(out, &folder)?, &folder)?;
            let romdb = format!("cd {} && romdb --key key.pem", quote(folder.display()));
            out.next(format_args!("{romdb} log demo"));
            let needs = if cfg!(feature = "server") { "" } else { "; this takes a build with the feature `server`" };
            out.next(format_args!("{romdb} serve    # a refund waits for you in the console{needs}"));
        } else {
            tell(out, tempfile::tempdir().map_err(failed("create a folder in", &std::env::temp_dir()))?.path())?;
            out.next("romdb demo --keep tour    # the same, with the files left to look at");
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Tells the story, and gives its archive.
fn tell(out: &Output, folder: &Path) -> Result<Archive> {
    let key = Key::generate()?;
    key.save(folder.join("key.pem"))?;
    let archive = Archive::create(folder.join("archive.romdb"), key)?;
    let story = Story { out, folder, host: host(&archive), archive };
    let (plan, history) = story.save()?;
    let run = story.run(&plan, &history)?;
    let damaged = story.verify()?;
    let outcome_hash = story.replay(&run)?;
    if out.is_json() {
        out.json(&serde_json::json!({ "run": run, "damaged": damaged, "outcome_hash": outcome_hash }))?;
    }
    Ok(story.archive)
}

/// A host with two capabilities that only compute, and one that stands for a side effect.
fn host(archive: &Archive) -> Host {
    let number = |call: &Call, key| call.input().get(key).and_then(|text| text.parse::<u32>().ok()).unwrap_or(0);
    let observe = move |call: &Call| Ok(call.input().with("queue", (number(call, "queue") + 60).to_string()));
    let decide = move |call: &Call| {
        Ok(call.input().with("action", if number(call, "queue") > 100 { "restart" } else { "wait" }))
    };
    Host::new(archive)
        .register("Observe", Capability::new(observe).effect(Effect::Pure))
        .register("Decide", Capability::new(decide).effect(Effect::Pure))
        .capability("ExecutePlan", |call: &Call| Ok(call.input().with("done", "restarted worker 1")))
}

struct Story<'a> {
    out: &'a Output,
    folder: &'a Path,
    archive: Archive,
    host: Host,
}

impl Story<'_> {
    fn chapter<'a>(&self, title: &str, fields: impl IntoIterator<Item = (&'a str, Text)>) -> Result<()> {
        if self.out.is_json() {
            return Ok(());
        }
        self.out.line(style::bold(title))?;
        self.out.fields(fields)?;
        self.out.line("")
    }

    fn save(&self) -> Result<(RomId, RomId)> {
        let plan = self.host.save_plan(&"dsl://agent/plan1".parse()?, PLAN)?;
        let turns = [
            Turn::new("user", format!("The queue is growing. {SAID}"), "2026-06-04T09:30:00Z".parse()?),
            Turn::new("assistant", "I will look twice, then ask you.", "2026-06-04T09:30:04Z".parse()?),
        ];
        let history = History::from_turns(&"history://agent/chat1".parse()?, &turns, &HistoryOptions::new())?;
        let history = self.archive.save_history(history)?;
        let tree = self.archive.load_plan(plan.id())?.tree();
        let fields = [(plan.id().as_str(), style::dim(plan.digest()))]
            .into_iter()
            .chain(tree.lines().map(|line| ("", line.into())))
            .chain([(history.id().as_str(), style::dim(history.digest()))]);
        self.chapter(
            "1. Save a plan and a chat history. Each name is written once, and each commit is signed.",
            fields,
        )?;
        Ok((plan.id().clone(), history.id().clone()))
    }

    fn run(&self, plan: &RomId, history: &RomId) -> Result<Run> {
        let run = self.host.run(plan).id("demo".parse()?).material(history).start()?;
        let gate = run.gate().ok_or_else(|| bug::error("the run did not stop at its gate"))?;
        let request = self.archive.gate(gate)?;
        self.chapter(
            "2. Run the plan. It stops at its gate, and could wait there for days.",
            [
                ("status", style::warning(run.status().as_str()) + format!(" at gate {gate}")),
                ("value", value(request.value())),
            ],
        )?;

        self.archive.acting_as("on-call").approve(gate, "one restart is fine")?;
        let run = self.host.resume(run.id())?;
        let output = run.output().ok_or_else(|| bug::error("the run did not succeed"))?;
        let decisions = run.decisions().iter().map(|it| {
            ("decision", format!("{} by {}: {}", it.verdict, it.by, it.reason.as_deref().unwrap_or_default()).into())
        });
        let fields = decisions.chain([("status", style::good(run.status().as_str())), ("output", value(output))]);
        self.chapter("3. Approve and resume. No finished call is made again.", fields)?;
        Ok(run)
    }

    /// Verifies the archive and a damaged copy of it. Gives the ids that the damage affects.
    fn verify(&self) -> Result<Vec<String>> {
        let trust = self.archive.verifier_key();
        let report = Reader::open(self.archive.path(), trust.clone())?.verify()?.into_result()?;
        let extent =
            format!("{}, {}, {}", count(report.roms(), "ROM"), count(report.runs(), "run"), size(report.bytes()));
        self.chapter(
            "4. Verify as an outsider, with only the public verifier key.",
            [("key", style::dim(trust)), ("result", style::good("verified ") + extent)],
        )?;

        let copy = self.folder.join("damaged.romdb");
        let _ = self.archive.backup(&copy)?;
        let mut bytes = fs::read(&copy).map_err(failed("read", &copy))?;
        for at in memchr::memmem::find_iter(&bytes, SAID).collect::<Vec<_>>() {
            bytes[at..at + SAID.len()].copy_from_slice(FORGED.as_bytes());
        }
        fs::write(&copy, bytes).map_err(failed("write", &copy))?;
        let report = Reader::open(&copy, trust.clone())?.verify()?;
        let fault = report.faults().first().ok_or_else(|| bug::error("the damage was not found"))?;
        self.chapter(
            "5. Edit a sentence inside a copy of the file, and verify that.",
            [
                ("edit", format!("{SAID:?} becomes {FORGED:?}").into()),
                ("result", style::bad("fault: ") + fault.message.as_str()),
                ("affects", fault.affects.join(", ").into()),
            ],
        )?;
        Ok(fault.affects.clone())
    }

    /// Gives the outcome hash that both replays reach.
    fn replay(&self, run: &Run) -> Result<romdb::Digest> {
        let (dump, zip) = (self.archive.dump(run.id())?, self.folder.join("demo.zip"));
        self.archive.write_bundle(dump.id(), self.archive.create_file(&zip).map_err(failed("create", &zip))?)?;
        let full = self.host.replayer().replay(&self.archive, dump.id())?;
        Replayer::offline().replay_bundle(&Bundle::open(&zip)?, self.archive.verifier_key())?;
        let (repeated, recorded) =
            (count(full.calls_repeated(), "pure call"), count(full.calls_from_record(), "result"));
        self.chapter(
            "6. Freeze the run as a dump, and replay it.",
            [
                ("dump", style::plain(dump.id())),
                ("replay", style::good("matched") + format!(": {repeated} made again, {recorded} from the record")),
                ("offline", style::good("matched") + ": from a zip and the verifier key, with no archive"),
                ("outcome", style::dim(full.outcome_hash())),
            ],
        )?;
        Ok(full.outcome_hash())
    }
}

fn value(value: &romdb::Value) -> Text {
    value.iter().map(|(key, text)| format!("{key} = {text}")).collect::<Vec<_>>().join(", ").into()
}

fn failed(doing: &str, path: &Path) -> impl FnOnce(std::io::Error) -> Error + use<> {
    let message = format!("cannot {doing} {}", path.display());
    move |error| Error::io(message, error)
}
