//! A call that needs approval, from its arrival to its answer. Each such call has a thread, which polls its run.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::approvals::Series;
use super::arguments::members;
use super::events::Event;
use super::flights::Stage;
use super::forwarding::{Errand, Held};
use super::guards::Ruling;
use super::refusal::Refusal;
use super::relay::Relay;
use crate::base::error::{ErrorKind, Result};
use crate::format::record::Gate;
use crate::run::{Run, RunDriver, Status};

/// The most calls that may be at a gate, or approved and unanswered, at once.
const MOST_CALLS: usize = 256;
const POLL: Duration = Duration::from_millis(50);

/// Counts a thread among the relay's `gated_calls` while it lives.
struct AtWork(Arc<Relay>);

impl Drop for AtWork {
    fn drop(&mut self) {
        self.0.gated_calls.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Takes charge of a call, and returns at once.
pub(super) fn hold(relay: &Arc<Relay>, held: Held, ruling: Ruling) {
    let (others, at_work) = (relay.gated_calls.fetch_add(1, Ordering::SeqCst), AtWork(relay.clone()));
    relay.flights.lock().add(&held.call.id, Stage::Held);
    let errand = Arc::new(Errand::new(relay, held, &ruling.arguments));
    let too_many = |cause: String| Refusal::new("TOO_MANY", format!("the call was not made, because {cause}"));
    if others >= MOST_CALLS {
        return errand.refuse(&too_many(format!("{MOST_CALLS} calls are waiting already")), None);
    }
    let own = errand.clone();
    let work = move || {
        let mut wait = Wait { relay: &at_work.0, errand: &own, gate: None };
        let refusal = wait.see_through(&ruling).unwrap_or_else(|error| Some(own.trouble(&error)));
        if let Some(refusal) = refusal {
            own.refuse(&refusal, wait.gate.as_ref());
        }
        own.finish();
    };
    if let Err(error) = std::thread::Builder::new().name("romdb-gate".into()).spawn(work) {
        errand.refuse(&too_many(format!("no thread can be started for it: {error}")), None);
    }
}

struct Wait<'a> {
    relay: &'a Relay,
    errand: &'a Arc<Errand>,
    /// The latest gate that the call has met.
    gate: Option<Gate>,
}

impl Wait<'_> {
    /// Waits for a decision, and acts on it. Returns what to tell the agent, unless the server's answer does that.
    fn see_through(&mut self, ruling: &Ruling) -> Result<Option<Refusal>> {
        let (relay, errand, began) = (self.relay, self.errand, Instant::now());
        let identity = relay.approvals.identity(errand.tool(), ruling)?;
        if errand.answers_question(identity) {
            return Ok(None);
        }
        let mut series = relay.approvals.series(identity, errand.tool(), ruling, errand.capability(identity))?;
        // A crash may be why the environment has changed, and a new gate would then invite a second effect.
        if let Some(run) = series.relative_in_doubt()? {
            return Ok(Some(Errand::in_doubt(&run)));
        }
        if let Some(run) = series.take_news_of_relative()? {
            let mut refusal = self.ending(&run);
            refusal.message += " That call went to a server with other environment variables. Call again only if \
                                this is a different server.";
            return Ok(Some(refusal));
        }
        loop {
            if errand.is_cancelled() || !relay.has_server() {
                return Ok(Some(self.undecided()));
            }
            let (looked_at, mut is_open) = (Instant::now(), false);
            match series.claim().and_then(|driver| Self::drive(&series, driver)) {
                Ok(Look::Ended(run)) if errand.was_forwarded() => return Ok(Some(errand.unanswered(&run))),
                Ok(Look::Spent(run)) if !self.was_turned_down(&run) => {
                    series.advance();
                    self.gate = None;
                    continue;
                }
                Ok(Look::Ended(run) | Look::Spent(run)) => {
                    self.gate = self.gate.take().or(run.decisions().last().map(|decision| decision.gate.clone()));
                    series.spend(&run)?;
                    return Ok(Some(self.ending(&run)));
                }
                Ok(Look::Waiting(Some(gate))) => {
                    self.note_gate(gate)?;
                    is_open = true;
                }
                // Another proxy, or another thread of this one, is at work on the same call.
                Ok(Look::Waiting(None)) => {}
                Err(error) if error.kind() == ErrorKind::Busy && !errand.was_forwarded() => {}
                Err(error) => return Err(error),
            }
            let left = relay.wait.saturating_sub(began.elapsed());
            // A look at long arguments takes time, which must not fill a core.
            std::thread::sleep((looked_at.elapsed() * 4).clamp(POLL, POLL * 20).min(left));
            if left.is_zero() || relay.is_ending() {
                return Ok(Some(if is_open { self.still_open(&series)? } else { Self::under_way() }));
            }
        }
    }

    fn drive(series: &Series, driver: RunDriver) -> Result<Look> {
        let (is_own_work, run) = (driver.will_advance(), driver.drive()?);
        Ok(match run.status() {
            _ if !is_own_work && series.is_spent(&run)? => Look::Spent(run),
            status if status.is_finished() || *status == Status::InDoubt => Look::Ended(run),
            _ => Look::Waiting(run.gate().cloned()),
        })
    }

    /// Whether the gate at which this call waited was closed against it. Every call that waited there is told so.
    fn was_turned_down(&self, run: &Run) -> bool {
        self.gate.is_some() && matches!(run.status(), Status::Rejected | Status::Cancelled)
    }

    fn note_gate(&mut self, gate: Gate) -> Result<()> {
        if self.gate.as_ref() == Some(&gate) {
            return Ok(());
        }
        self.errand.record(|call| Event::of_call("waiting", call).gate(Some(&gate)))?;
        tracing::info!("a call to {:.80?} waits at the gate {gate}", self.errand.tool());
        self.gate = Some(gate);
        Ok(())
    }

    fn under_way() -> Refusal {
        Refusal::new("UNDER_WAY", "the call was not made, because an equal call is under way and has no answer yet")
    }

    /// What to tell the agent about a gate that stays open, and about any other gate that it may have counted on.
    fn still_open(&self, series: &Series) -> Result<Refusal> {
        let mut refusal = self.undecided();
        if let Some(run) = series.open_relative()? {
            refusal.message += &format!(
                " An approval of the run {} does not count, because it is for a server with other environment \
                 variables.",
                run.id()
            );
        }
        Ok(refusal)
    }

    fn undecided(&self) -> Refusal {
        let Some(gate) = &self.gate else { return Refusal::server_gone() };
        let when = match self.relay.is_ending() || !self.relay.has_server() {
            true => "before the session ended".to_owned(),
            false if self.relay.wait.is_zero() => "yet".to_owned(),
            false => format!("within {:?}", self.relay.wait),
        };
        let message = format!(
            "the call was not made yet. It needs a person's approval at the gate {gate}, and no decision came {when}. \
             Once the gate is approved, call again with exactly the same arguments."
        );
        Refusal::new("UNDECIDED", message)
    }

    /// What to tell the agent about a run that ended, or is in doubt, without forwarding this request.
    fn ending(&self, run: &Run) -> Refusal {
        const AGAIN: &str = "Calling again asks for a new approval.";

        let gate = self.gate.clone().unwrap_or_else(|| Gate::new(run.id().clone(), 1));
        let reason = run.message().filter(|text| !text.trim().is_empty());
        let reason = reason.map_or(String::new(), |text| format!(" ({text:.2000})"));
        let (code, message) = match (run.status(), run.decisions().last()) {
            _ if run.call_in_doubt().is_some() => return Errand::in_doubt(run),
            (Status::Rejected, Some(decision)) => {
                ("REJECTED", format!("the call was not made: {} rejected it at the gate {gate}{reason}.", decision.by))
            }
            (Status::Cancelled, _) => (
                "CANCELLED",
                format!("the call was not made: the gate {gate} expired or was cancelled{reason}. {AGAIN}"),
            ),
            (Status::Succeeded, _) => {
                let output = run.output().into_iter().flat_map(members).collect::<Vec<_>>().join(", ");
                let news = format!("a person found that the same call, approved at the gate {gate}, did take effect");
                ("ALREADY_MADE", format!("the call was not made again: {news}, with the result {output:.2000}."))
            }
            _ => {
                let code = run.error_code().unwrap_or_default();
                ("FAILED", format!("the call was not made: at the gate {gate} it ended in {code:.80}{reason}. {AGAIN}"))
            }
        };
        Refusal::new(code, message)
    }
}

/// What one look at a call's run finds.
enum Look {
    /// The run is at this gate, or else in another driver's hands.
    Waiting(Option<Gate>),
    /// The run is over or in doubt, and the agent is to hear of it.
    Ended(Run),
    Spent(Run),
}
