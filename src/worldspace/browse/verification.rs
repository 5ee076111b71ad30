//! The one verification that may be under way, and the report of the last.

use std::time::{Duration, Instant};

use crate::audit::{VerifyOptions, VerifyReport};
use crate::base::error::{Error, Result};
use crate::base::sync::Mutex;
use crate::base::time::Timestamp;
use crate::worldspace::background::{Background, Guard};
use crate::worldspace::view::View;

/// A report that no call of `verify` has collected within this time is out of date for such a call.
const REPORT_LIFE: Duration = Duration::from_secs(60);

#[expect(clippy::large_enum_variant, reason = "a request has only one")]
pub enum VerificationState {
    /// There has been none, or the keys have changed since the last.
    Idle,
    /// It has checked `done` of `total` leaves. A deep one goes on for a while after the last.
    Running {
        done: u64,
        total: u64,
    },
    Finished {
        report: Result<VerifyReport>,
        at: Timestamp,
    },
}

/// It runs on its own thread, so it can outlast the request that began it.
#[derive(Default)]
pub struct Verification {
    work: Background<Attempt>,
    /// Is held by the one request that may wait for a report.
    waiter: Mutex<()>,
}

/// The verification under way, or else the last one.
#[derive(Default)]
struct Attempt {
    is_deep: bool,
    progress: (u64, u64),
    /// [`keys_changed_at`](crate::Reader::keys_changed_at) when it began. A key that was revoked since then can make the
    /// report wrong.
    keys_changed_at: Option<u64>,
    /// Whether a call of `verify` has asked for its report, and has not got it yet.
    is_owed: bool,
    finished: Option<Finished>,
}

struct Finished {
    report: Result<VerifyReport>,
    at: Timestamp,
    instant: Instant,
}

impl Verification {
    /// Waits until none is under way.
    pub fn join(&self) {
        self.work.join();
    }

    fn begin(&self, attempt: &mut Guard<'_, Attempt>, view: &View, is_deep: bool) -> Result<()> {
        let (reader, stop) = (view.archive().reader().clone(), &view.space.drivers.pause);
        let progress = (0, reader.checkpoint().map_or(0, |checkpoint| checkpoint.size()));
        let options = VerifyOptions::new().deep(is_deep).stop_on(stop);
        self.work.begin(attempt, "romdb-verify", stop, move |shared| {
            let observer = shared.clone();
            let options = options.progress(move |done, total| observer.lock().progress = (done, total));
            let report = reader.verify_with(&options);
            shared.lock().finished = Some(Finished { report, at: Timestamp::now(), instant: Instant::now() });
        })?;
        ***attempt = Attempt { is_deep, progress, keys_changed_at: view.keys_changed_at(), ..Attempt::default() };
        Ok(())
    }
}

impl View {
    /// Begins a verification. If one is under way that checks as much, that one counts.
    pub fn begin_verification(&self, deep: bool) -> Result<()> {
        self.require_right_to("audit", "verify the archive")?;
        let mut attempt = self.space.verification.work.lock();
        match attempt.is_at_work() {
            true if deep && !attempt.is_deep => Err(being_verified().with_help("begin a deep one when it has ended")),
            true => Ok(()),
            false => self.space.verification.begin(&mut attempt, self, deep),
        }
    }

    pub fn verification(&self) -> Result<VerificationState> {
        self.require_right_to("audit", "verify the archive")?;
        let attempt = self.space.verification.work.lock();
        Ok(match &attempt.finished {
            _ if attempt.is_at_work() => {
                VerificationState::Running { done: attempt.progress.0, total: attempt.progress.1 }
            }
            _ if attempt.has_panicked() => return Err(panicked()),
            Some(Finished { report, at, .. }) if attempt.keys_changed_at == self.keys_changed_at() => {
                VerificationState::Finished { report: report.clone(), at: *at }
            }
            _ => VerificationState::Idle,
        })
    }

    /// The report of a verification that is under way or begins now, or else *busy*. The next call then gets the report.
    pub(in crate::worldspace) fn verify(&self) -> Result<VerifyReport> {
        let busy = || being_verified().with_help("call `verify` again for the report");
        let verification = &self.space.verification;
        let _waiter = verification.waiter.try_lock().ok_or_else(busy)?;
        let mut attempt = verification.work.lock();
        loop {
            if !attempt.is_at_work() {
                let is_owed = std::mem::take(&mut attempt.is_owed) && attempt.keys_changed_at == self.keys_changed_at();
                match &attempt.finished {
                    Some(last) if is_owed && last.instant.elapsed() < REPORT_LIFE => return last.report.clone(),
                    None if is_owed => return Err(panicked()),
                    _ => verification.begin(&mut attempt, self, false)?,
                }
            }
            attempt.is_owed = true;
            drop(attempt);
            attempt = verification.work.wait(self.time_to_wait(Duration::MAX));
            if attempt.is_at_work() {
                return Err(busy());
            }
        }
    }

    /// A list of keys that cannot be read is a finding of the verification, and must not prevent it.
    fn keys_changed_at(&self) -> Option<u64> {
        self.archive().keys_changed_at().unwrap_or(None)
    }
}

fn being_verified() -> Error {
    Error::busy("the archive is being verified")
}

fn panicked() -> Error {
    Error::internal("verifying panicked")
}
