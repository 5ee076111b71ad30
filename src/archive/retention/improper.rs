//! Erasures that a key was able to sign, but should not have, and the root's acknowledgement of them.
//!
//! Nothing can bring the content back. But it may still be in a follower or a mirror, so such an erasure is not
//! pushed, pulled or imported until the root has acknowledged it.

use std::collections::HashMap;
use std::ops::Range;

use super::{Holds, Moment, check_reason};
use crate::archive::check::{Finding, FindingKind};
use crate::archive::commit::Change;
use crate::archive::ledger::{Ledger, SignedLeaf, misdirected};
use crate::archive::{Archive, Reader};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::time::{TICKS_PER_SECOND, Timestamp};
use crate::format::leaf::{EraseLeaf, Erasure, EventRange, Leaf};
use crate::format::trust::Authority;

/// How far the clock of an honest writer may be ahead of this machine's: one day.
const MOST_TICKS_AHEAD: i128 = 86_400 * TICKS_PER_SECOND as i128;

impl Reader {
    /// The erasures that broke a hold or the least age, or that a stolen key signed, oldest first. Each is a fault in a
    /// [verification](Self::verify) until the root key [acknowledges](Archive::acknowledge) it.
    ///
    /// # Errors
    /// *Corrupt* if the ledger does not bear out the index.
    pub fn improper_erasures(&self) -> Result<Vec<Finding>> {
        self.with_ledger(|ledger| ledger.improper_erasures(0..u64::MAX))
    }
}

impl Archive {
    /// Accepts [improper erasures](Reader::improper_erasures), by the ledger indexes of their leaves, and records why.
    ///
    /// They are then no longer faults, and they reach mirrors and followers, which lose the content too.
    ///
    /// # Errors
    /// *Untrusted* unless this handle has the root key, and *not found* if an index is not that of such an erasure.
    /// *Conflict* if the erasure has left events that repeat those which it took. Those must be erased first.
    pub fn acknowledge(&self, indexes: impl IntoIterator<Item = u64>, reason: &str) -> Result<()> {
        check_reason("an acknowledgement", reason)?;
        self.require_role(Authority::Root)?;
        let indexes = std::collections::BTreeSet::from_iter(indexes);
        let acknowledgement = |ledger: &Ledger<'_>, holds: &Holds, index: u64| {
            let signed = (index < ledger.head.size()).then(|| ledger.signed(index)).transpose()?;
            match &signed {
                Some(signed @ SignedLeaf { leaf: Leaf::Erase(erase), .. })
                    if ledger.impropriety(holds, signed, erase)?.is_some() =>
                {
                    if let Some(why) = ledger.orphan_of(index, &erase.target)? {
                        return Err(Error::conflict(format!("the erasure at leaf {index} {why}")).with_help(
                            "read the events that it left from a backup or a follower, and then erase them here",
                        ));
                    }
                    let (reason, by) = (reason.to_owned(), self.subject().map(str::to_owned));
                    Ok(Change::Order(Leaf::Erase(EraseLeaf { reason, acknowledges: Some(index), by, ..erase.clone() })))
                }
                _ => Err(Error::not_found(format!("leaf {index} is not an erasure that waits to be acknowledged"))),
            }
        };
        self.commit_alone(|| {
            self.with_ledger(|ledger| {
                let holds = Holds::load(ledger)?;
                Ok((indexes.iter().map(|index| acknowledgement(ledger, &holds, *index)).collect::<Result<_>>()?, ()))
            })
        })
    }
}

impl Ledger<'_> {
    /// The improper erasures among the leaves at `indexes`.
    pub(crate) fn improper_erasures(&self, indexes: Range<u64>) -> Result<Vec<Finding>> {
        let mut erasures = self.view.erase_leaves()?.collect::<Result<Vec<_>>>()?;
        erasures.retain(|index| indexes.contains(index));
        if erasures.is_empty() {
            return Ok(Vec::new());
        }
        erasures.sort_unstable();
        let (holds, mut findings) = (Holds::load(self)?, Vec::new());
        for index in erasures {
            let signed = self.signed(index)?;
            let Leaf::Erase(erase) = &signed.leaf else { return Err(misdirected("an erasure")) };
            if let Some(why) = self.impropriety(&holds, &signed, erase)? {
                let (message, affects) =
                    (format!("the erasure at leaf {index} {why}"), self.ids_erased_by(&erase.target)?);
                findings.push(Finding { kind: FindingKind::Erasure, ledger_index: Some(index), message, affects });
            }
        }
        Ok(findings)
    }

    /// Says what is wrong, if the erasure of exactly `target` is improper.
    pub(crate) fn fault_in_erasure(&self, target: &Erasure) -> Result<Option<String>> {
        let holds = Holds::load(self)?;
        for index in self.view.erasure_indexes(target)? {
            let signed = self.signed(index?)?;
            let Leaf::Erase(erase) = &signed.leaf else { return Err(misdirected("an erasure")) };
            if let Some(why) = self.impropriety(&holds, &signed, erase)? {
                return Ok(Some(format!("the erasure at leaf {} {why}", signed.index)));
            }
        }
        Ok(None)
    }

    /// For each of `bars`, what is wrong if it is improper or belongs to an erasure that is.
    ///
    /// A bar itself breaks no hold, but it keeps out the content that such an erasure took.
    pub(crate) fn faults_in_bars(&self, bars: &[EraseLeaf]) -> Result<Vec<Option<String>>> {
        let findings = if bars.is_empty() { Vec::new() } else { self.improper_erasures(0..u64::MAX)? };
        if findings.is_empty() {
            return Ok(vec![None; bars.len()]);
        }
        let commit_of =
            |index: Option<u64>| index.map(|index| Ok::<_, Error>(self.commit_leaf(index)?.first)).transpose();
        let (mut by_commit, mut by_id) = (HashMap::new(), HashMap::new());
        for finding in &findings {
            by_commit.insert(commit_of(finding.ledger_index)?, &finding.message);
            by_id.extend(finding.affects.iter().map(|id| (id, &finding.message)));
        }
        let fault = |bar: &EraseLeaf| {
            let of_commit = by_commit.get(&commit_of(self.view.erasure_index(&bar.target)?)?);
            Ok(of_commit.or_else(|| by_id.get(bar.conversation.as_ref()?)).map(|message| (*message).clone()))
        };
        bars.iter().map(fault).collect()
    }

    /// Fails if any of the leaves at `indexes` is an improper erasure.
    #[cfg(feature = "s3")]
    pub(crate) fn require_proper_erasures(&self, indexes: Range<u64>) -> Result<()> {
        crate::archive::check::summary(&self.improper_erasures(indexes)?).map_or(Ok(()), |summary| {
            let message = format!("an erasure is not passed on until the root key acknowledges it: {summary}");
            Err(Error::untrusted(message).with_cause(ErrorCause::ImproperErasure))
        })
    }

    /// What is wrong with `erase`, which is the leaf of `signed`, if anything still is.
    fn impropriety(&self, holds: &Holds, signed: &SignedLeaf, erase: &EraseLeaf) -> Result<Option<String>> {
        let is_stolen = match &signed.standing {
            Err(error) if error.has_cause(&ErrorCause::KeyRevoked) => true,
            Ok(()) if erase.acknowledges.is_none() => false,
            // A key that never had the role is a fault of another kind, which no acknowledgement ends.
            _ => return Ok(None),
        };
        if let Some(why) = self.orphan_of(signed.index, &erase.target)? {
            return Ok(Some(why));
        }
        let why = if is_stolen {
            Some(format!("was signed by `{}`, a key that was stolen", signed.commit.name))
        } else {
            // The signer chooses the time, and a later one would make anything old enough.
            let time = signed.commit.time.min(Timestamp::now().saturating_add_ticks(MOST_TICKS_AHEAD));
            let moment = Moment { index: self.commit_leaf(signed.index)?.first, time };
            self.obstacle(holds, &erase.target, moment)?.map(|obstacle| format!("broke a hold: {obstacle}"))
        };
        if why.is_some() {
            for later in self.trusted_among(self.view.erasure_indexes(&erase.target)?, u64::MAX) {
                if matches!(later?, Leaf::Erase(later) if later.acknowledges == Some(signed.index)) {
                    return Ok(None);
                }
            }
        }
        Ok(why)
    }

    /// Says so if `erasure`, whose leaf is at `index`, has left an event that repeats one which it took.
    ///
    /// No acknowledgement ends this. A follower may have stored the one event against the other, and would lose both.
    fn orphan_of(&self, index: u64, erasure: &Erasure) -> Result<Option<String>> {
        let Erasure::Events(events) = erasure else { return Ok(None) };
        for repetition in self.view.repetitions(&events.stream, events.numbers())? {
            let (repeated, seq) = repetition?;
            if seq >= events.end
                && self.view.erasure_index(&Erasure::Events(EventRange::of_one(&events.stream, seq)))?.is_none()
                && self.view.event_index(&events.stream, seq)?.is_some_and(|event| event < index)
            {
                return Ok(Some(format!(
                    "took event {repeated}, and left event {seq}, which repeats it and must go too"
                )));
            }
        }
        Ok(None)
    }

    /// The ids of the ROMs, runs and streams that lose content by `erasure`.
    pub(crate) fn ids_erased_by(&self, erasure: &Erasure) -> Result<Vec<String>> {
        Ok(match erasure {
            Erasure::Content(digest) => {
                let id = |index: Result<u64>| Ok(self.row(index?)?.0.leaf()?.content_id().map(str::to_owned));
                self.view.objects(digest)?.filter_map(|index| id(index).transpose()).collect::<Result<_>>()?
            }
            Erasure::Name(id) => vec![id.to_string()],
            Erasure::Run(run) => vec![run.to_string()],
            Erasure::Events(events) => vec![events.stream.to_string()],
            Erasure::Series(_) => Vec::new(),
        })
    }
}
