//! Placing, releasing and listing holds.

use std::collections::HashMap;

use serde::Serialize;

use super::check_reason;
use crate::archive::commit::Change;
use crate::archive::ledger::{Ledger, misdirected};
use crate::archive::{Archive, Reader};
use crate::base::age::Age;
use crate::base::error::{Error, Result};
use crate::base::time::Timestamp;
use crate::format::leaf::{HoldLeaf, HoldTarget, Leaf};
use crate::format::trust::Authority;

/// The root key's order to keep something from being erased.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Hold {
    /// What it keeps.
    #[serde(flatten)]
    pub target: HoldTarget,
    /// Why.
    pub reason: String,
    /// When it was committed, by the writer's clock.
    pub placed_at: Timestamp,
    /// The subject for whom it was placed, or else the name of the root key.
    pub placed_by: String,
    /// The index of its leaf in the ledger.
    pub index: u64,
}

impl Archive {
    /// Keeps `target` from being erased, by any key, until it is [released](Self::release).
    ///
    /// A hold on a label also covers what gets the label later. A hold on a history covers its original. A new least age
    /// takes the place of the old one. The reason goes into the ledger for good. Gives false, and changes nothing, if the
    /// target is held for this reason already.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// use romdb::{EraseOptions, ErrorCause, Label};
    ///
    /// let customer: Label = "customer=4711".parse()?;
    /// archive.labelling([customer.clone()]).append(&"stream://support/ticket-17".parse()?, "I will sue.")?;
    /// archive.hold(customer.clone(), "case 2026-9")?;
    /// let refusal = archive.erase([customer], &EraseOptions::new("asked to")).unwrap_err();
    /// assert_eq!(refusal.known_cause(), Some(&ErrorCause::Held));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Untrusted* unless this handle has the root key, and *not found* if nothing has the id.
    pub fn hold(&self, target: impl Into<HoldTarget>, reason: &str) -> Result<bool> {
        let leaf = self.hold_leaf("a hold", target.into(), reason)?;
        self.commit_alone(|| {
            if let HoldTarget::Id(id) = &leaf.target {
                self.with_ledger(|ledger| ledger.require_existing(id))?;
            }
            let is_new = !self.holds()?.iter().any(|hold| hold.target == leaf.target && hold.reason == leaf.reason);
            Ok((Vec::from_iter(is_new.then_some(Change::Order(Leaf::Hold(leaf)))), is_new))
        })
    }

    /// Ends every hold that is on exactly `target`, and gives those holds. A [least age](HoldTarget::LeastAge) ends the
    /// one that is in force, whatever its length.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// archive.save_material(&id, "No refunds.")?;
    /// archive.hold(&id, "case 2026-9")?;
    /// assert_eq!(archive.release(&id, "the case is closed")?[0].reason, "case 2026-9");
    /// assert!(archive.holds()?.is_empty());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Untrusted* unless this handle has the root key, and *not found* if there is no such hold.
    pub fn release(&self, target: impl Into<HoldTarget>, reason: &str) -> Result<Vec<Hold>> {
        let leaf = self.hold_leaf("a release", target.into(), reason)?;
        self.commit_alone(|| {
            let mut released = self.holds()?;
            released.retain(|hold| slot_of(&hold.target) == slot_of(&leaf.target));
            let Some(hold) = released.first() else {
                return Err(Error::not_found(match leaf.target {
                    HoldTarget::LeastAge(_) => "the archive has no least age".to_owned(),
                    target => format!("there is no hold on {target}"),
                })
                .with_help("list the holds to see which there are"));
            };
            Ok((vec![Change::Order(Leaf::Release(HoldLeaf { target: hold.target.clone(), ..leaf }))], released))
        })
    }

    fn hold_leaf(&self, what: &str, target: HoldTarget, reason: &str) -> Result<HoldLeaf> {
        check_reason(what, reason)?;
        self.require_role(Authority::Root)?;
        Ok(HoldLeaf { target, reason: reason.to_owned(), by: self.subject().map(str::to_owned) })
    }
}

impl Reader {
    /// The holds that are in force, with the least age if there is one, oldest first.
    ///
    /// # Errors
    /// *Corrupt* if the ledger does not bear out the index.
    pub fn holds(&self) -> Result<Vec<Hold>> {
        let spans = self.with_ledger(Holds::load)?.0.into_values().flatten();
        let mut holds = Vec::from_iter(spans.filter(|span| span.ended_at.is_none()).map(|span| span.hold));
        holds.sort_by_key(|hold| hold.index);
        Ok(holds)
    }
}

/// Every hold that the archive has ever had, by the [slot](slot_of) of its target.
pub(crate) struct Holds(HashMap<HoldTarget, Vec<Span>>);

struct Span {
    hold: Hold,
    /// The index of the leaf that released it, or took its place.
    ended_at: Option<u64>,
}

/// All least ages share one slot, since there is one at a time. Every other target has its own.
fn slot_of(target: &HoldTarget) -> HoldTarget {
    if matches!(target, HoldTarget::LeastAge(_)) { any_least_age() } else { target.clone() }
}

fn any_least_age() -> HoldTarget {
    HoldTarget::LeastAge(Age::from_seconds(0))
}

impl Holds {
    pub(crate) fn load(ledger: &Ledger<'_>) -> Result<Self> {
        let mut slots = HashMap::<_, Vec<Span>>::new();
        for index in ledger.view.hold_leaves()? {
            let signed = ledger.signed(index?)?;
            let (index, is_release) = (signed.index, matches!(signed.leaf, Leaf::Release(_)));
            let (Leaf::Hold(leaf) | Leaf::Release(leaf)) = signed.leaf else { return Err(misdirected("a hold")) };
            if signed.standing.is_err() {
                continue;
            }
            let spans = slots.entry(slot_of(&leaf.target)).or_default();
            if is_release || matches!(leaf.target, HoldTarget::LeastAge(_)) {
                for span in spans.iter_mut().rev().take_while(|span| span.ended_at.is_none()) {
                    span.ended_at = Some(index);
                }
            }
            if !is_release {
                let (placed_at, placed_by) = (signed.commit.time, leaf.by.unwrap_or(signed.commit.name));
                let hold = Hold { target: leaf.target, reason: leaf.reason, placed_at, placed_by, index };
                spans.push(Span { hold, ended_at: None });
            }
        }
        Ok(Self(slots))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A hold on `target` that was in force just before the leaf at `index`.
    pub(super) fn on(&self, target: &HoldTarget, index: u64) -> Option<&Hold> {
        let is_in_force = |span: &&Span| span.hold.index < index && span.ended_at.is_none_or(|end| index <= end);
        self.0.get(target)?.iter().find(is_in_force).map(|span| &span.hold)
    }

    /// The least age that was in force just before the leaf at `index`, and its hold.
    pub(crate) fn least_age(&self, index: u64) -> Option<(Age, &Hold)> {
        let hold = self.on(&any_least_age(), index)?;
        if let HoldTarget::LeastAge(age) = hold.target { Some((age, hold)) } else { None }
    }
}
