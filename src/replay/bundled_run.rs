//! Reading what happened in the run that a bundle holds, with no archive.

use std::fmt;

use super::bundle::ProvenBundle;
use super::source::Source;
use super::{Bundle, Replay, Replayer};
use crate::base::error::Result;
use crate::base::key::VerifierKey;
use crate::format::plan::Linked;
use crate::run::{Progress, Reexecution, RunLog};

/// The run in a [`Bundle`], once all of the bundle has been checked. [`Bundle::run`] makes one.
///
/// It shows the run as it stood when it was dumped. A run that was dumped at a gate may have gone on since.
pub struct BundledRun<'a> {
    source: ProvenBundle<'a>,
    linked: Linked,
    replay: Replay,
    log: RunLog,
}

impl Bundle {
    /// Checks the bundle as an [offline](Replayer::offline) replay does, trusting only `verifier_key`, and gives its
    /// run to read. No capability is called.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let host = romdb::Host::new(&archive);
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
    /// # let run = host.run(host.save_plan(&"dsl://agent/mail".parse()?, json)?.id()).start()?;
    /// # archive.acting_as("alice").approve(run.gate().unwrap(), "looks right")?;
    /// # host.resume(run.id())?;
    /// # let (mut zip, verifier_key) = (Vec::new(), archive.verifier_key());
    /// # archive.write_bundle(archive.dump(run.id())?.id(), &mut zip)?;
    /// use romdb::{Bundle, RunEvent};
    ///
    /// let bundle = Bundle::from_reader(std::io::Cursor::new(zip))?;
    /// let mut decisions = Vec::new();
    /// bundle.run(verifier_key)?.timeline(|progress| {
    ///     if let RunEvent::Decided { decision, .. } = progress.event {
    ///         decisions.push(format!("{} by {}", decision.verdict(), progress.by));
    ///     }
    ///     Ok(())
    /// })?;
    /// assert_eq!(decisions, ["approved by alice"]);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Replayer::replay_bundle`].
    pub fn run(&self, verifier_key: &VerifierKey) -> Result<BundledRun<'_>> {
        let (source, matched) = Replayer::offline().match_bundle(self, verifier_key)?;
        Ok(BundledRun { source, linked: matched.linked, replay: matched.replay, log: matched.state.into_log() })
    }
}

impl BundledRun<'_> {
    /// The replay that checked the bundle. It has the run's dump and output, and says as of when the signers are trusted.
    pub fn replay(&self) -> &Replay {
        &self.replay
    }

    /// The run's replay log, as [`Reader::run_log`](crate::Reader::run_log) gives it.
    pub fn log(&self) -> &RunLog {
        &self.log
    }

    /// Tells `each` what happened, as [`Reader::timeline`](crate::Reader::timeline) does.
    ///
    /// The bundle is being read meanwhile, so `each` must not use the same bundle.
    ///
    /// # Errors
    /// *I/O*; *corrupt* if the bundle's file has changed since it was checked; the first error of `each`.
    pub fn timeline(&self, each: impl FnMut(&Progress<'_>) -> Result<()>) -> Result<()> {
        let dump = self.replay.dump();
        let reexecution =
            Reexecution::new(&self.linked, dump.claimed_verifier_key().origin(), dump.fields().first_leaf);
        self.source.with_segments(|segments| reexecution.timeline(segments, each))
    }
}

impl fmt::Debug for BundledRun<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BundledRun").field("dump", self.replay.dump().id()).finish_non_exhaustive()
    }
}
