//! The second part of the demo: running a plan, approving it and replaying the run.

use std::path::Path;

use romdb::{Archive, Bundle, Call, Capability, Digest, Effect, Host, Replayer, Result, RomId, Run};

use super::{Narrator, failed, store};
use crate::bug;
use crate::output::{Text, count, style};

const PLAN: &str = r#"{
  "type": "Pipeline",
  "steps": [
    {
      "type": "Loop",
      "maxIterations": 2,
      "body": [
        { "type": "CallCapability", "name": "CheckQueue" },
        { "type": "CallCapability", "name": "Decide" }
      ]
    },
    { "type": "Suspend", "reason": "approval by a person" },
    { "type": "CallCapability", "name": "RestartWorker" }
  ]
}"#;

/// The finished run, and the hash that its replay reaches.
pub struct Outcome {
    pub run: Run,
    pub outcome_hash: Digest,
}

pub fn show(narrator: &mut Narrator<'_>, archive: &Archive, folder: &Path) -> Result<Outcome> {
    narrator
        .part("Part 2: plans", "romdb can also run an agent's steps, wait for a person, and record what happened.")?;
    let host = host(archive);
    let plan = save(narrator, &host)?;
    let run = run_and_approve(narrator, &host, &plan)?;
    let outcome_hash = replay(narrator, &host, &run, &folder.join("demo.zip"))?;
    Ok(Outcome { run, outcome_hash })
}

/// A host with two capabilities that only compute, and one that stands for a side effect.
fn host(archive: &Archive) -> Host {
    let queue = |call: &Call| call.input().get("queue").and_then(|text| text.parse::<u32>().ok()).unwrap_or(0);
    let check_queue = move |call: &Call| Ok(call.input().with("queue", (queue(call) + 60).to_string()));
    let decide = move |call: &Call| Ok(call.input().with("action", if queue(call) > 100 { "restart" } else { "wait" }));
    Host::new(archive)
        .register("CheckQueue", Capability::new(check_queue).effect(Effect::Pure))
        .register("Decide", Capability::new(decide).effect(Effect::Pure))
        .capability("RestartWorker", |call: &Call| Ok(call.input().with("done", "restarted worker 1")))
}

fn save(narrator: &mut Narrator<'_>, host: &Host) -> Result<RomId> {
    let plan = host.save_plan(&"dsl://agent/plan1".parse()?, PLAN)?;
    let tree = host.archive().load_plan(plan.id())?.tree();
    let results = [("plan", style::plain(plan.id()))].into_iter().chain(tree.lines().map(|line| ("", line.into())));
    narrator.step(
        "Save a plan.",
        "It is JSON that lists the tools to call, and where to stop for a person.",
        results,
    )?;
    Ok(plan.id().clone())
}

fn run_and_approve(narrator: &mut Narrator<'_>, host: &Host, plan: &RomId) -> Result<Run> {
    let run = host.run(plan).id("demo".parse()?).material(store::CHAT.parse::<RomId>()?).start()?;
    let gate = run.gate().ok_or_else(|| bug::error("the run did not stop at its gate"))?;
    let request = host.archive().gate(gate)?;
    narrator.step(
        "Run the plan.",
        "It stops before the restart. The archive has its state, so it can wait for days.",
        [
            ("status", style::warning(run.status().as_str()) + format!(": it waits for {}", request.reason())),
            ("so far", value(request.value())),
        ],
    )?;

    host.archive().acting_as("alice").approve(gate, "one restart is fine")?;
    let run = host.resume(run.id())?;
    let output = run.output().ok_or_else(|| bug::error("the run did not succeed"))?;
    let decisions = run.decisions().iter().map(|it| {
        ("decision", format!("{} by {}: {}", it.verdict, it.by, it.reason.as_deref().unwrap_or_default()).into())
    });
    let results = decisions.chain([("status", style::good(run.status().as_str())), ("output", value(output))]);
    narrator.step("Approve it.", "The run goes on from where it stopped, and repeats no finished call.", results)?;
    Ok(run)
}

/// Replays the run from the archive, and from a bundle that is written to `zip`. Gives the outcome hash.
fn replay(narrator: &mut Narrator<'_>, host: &Host, run: &Run, zip: &Path) -> Result<Digest> {
    let archive = host.archive();
    let dump = archive.dump(run.id())?;
    archive.write_bundle(dump.id(), archive.create_file(zip).map_err(failed("create", zip))?)?;
    let replay = host.replayer().replay(archive, dump.id())?;
    Replayer::offline().replay_bundle(&Bundle::open(zip)?, archive.verifier_key())?;
    let repeated = count(replay.calls_repeated(), "call");
    narrator.step(
        "Replay the run.",
        "This checks that the plan really leads to the recorded result.",
        [
            (
                "here",
                style::good("matched") + format!(": {repeated} that only compute were made again; the restart was not"),
            ),
            ("elsewhere", style::good("matched") + ": from a zip of the run and the public key, with no archive"),
        ],
    )?;
    Ok(replay.outcome_hash())
}

fn value(value: &romdb::Value) -> Text {
    value.iter().map(|(key, text)| format!("{key} = {text}")).collect::<Vec<_>>().join(", ").into()
}
