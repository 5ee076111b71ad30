//! Listing, placing and releasing holds.
//!
//! All of it takes every namespace. A hold on a label and the least age apply to the whole archive, and the reason for
//! any hold may name anything.

use wip_interface::{OperationResult, WipType, interface};

use super::Target;
use crate::archive::Hold;
use crate::base::error::{Error, Result};
use crate::format::leaf::HoldTarget;
use crate::format::trust::Authority;
use crate::worldspace::paging::Row;
use crate::worldspace::values::{Json, Outcome, attempt};
use crate::worldspace::view::View;

/// What must be kept. A hold keeps an id, whatever has a label, or whatever is younger than an age from being erased.
#[interface]
pub trait Holds {
    /// Lists the holds that are in force, oldest first. Each has one of `id`, `label` and `least_age`, and then
    /// `reason`, `placed_at`, `placed_by` and `index`. While a page has `next`, pass that as `after` to get more.
    fn holds(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<HoldPage>>;
}

/// Placing and releasing holds. Give exactly one of `id`, `label` and `least_age`.
#[interface]
pub trait Holding {
    /// Keeps something from being erased until it is released. Gives false if it is held for this reason already.
    fn hold(
        &self,
        /// Why. It stays in the ledger for good, so it should hold no personal data.
        reason: String,
        /// The id of a ROM, a run or a stream.
        id: Option<String>,
        /// `key=value`: whatever has this label, now or later.
        label: Option<String>,
        /// Whatever is younger than this, such as `90d` or `7y`. It replaces the earlier least age, even a longer one.
        least_age: Option<String>,
    ) -> OperationResult<Outcome<bool>>;

    /// Ends every hold on exactly this id or label, or the least age, and gives those holds.
    fn release(
        &self,
        /// Why. It stays in the ledger for good.
        reason: String,
        id: Option<String>,
        label: Option<String>,
        /// Any age stands for the present least age.
        least_age: Option<String>,
    ) -> OperationResult<Outcome<Json>>;
}

#[derive(WipType)]
pub struct HoldPage {
    items: Vec<Json>,
    next: Option<String>,
}

impl Holds for Target {
    fn holds(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<HoldPage>> {
        attempt(|| {
            self.view.hold_page(after, limit, |hold| Json::of(&hold)).map(|(items, next)| HoldPage { items, next })
        })
    }
}

impl View {
    /// A page of the holds, each as `item` makes it.
    pub(super) fn hold_page<T>(
        &self,
        after: Option<String>,
        limit: Option<usize>,
        item: impl Fn(Hold) -> Result<T>,
    ) -> Result<(Vec<T>, Option<String>)> {
        let after = self.position::<u64>(after)?;
        let row = |hold: Hold| {
            let (index, bytes) = (hold.index, hold.reason.len());
            Ok(Row::shown(index, Some(item(hold)?)).weighing(bytes))
        };
        self.page(limit, self.archive().holds()?.into_iter().filter(|hold| Some(hold.index) > after).map(row))
    }
}

impl Holding for Target {
    fn hold(
        &self,
        reason: String,
        id: Option<String>,
        label: Option<String>,
        least_age: Option<String>,
    ) -> OperationResult<Outcome<bool>> {
        attempt(|| {
            self.view.require_server_key(Authority::Root, "place holds")?;
            self.view.archive().hold(hold_target(id, label, least_age)?, &reason)
        })
    }

    fn release(
        &self,
        reason: String,
        id: Option<String>,
        label: Option<String>,
        least_age: Option<String>,
    ) -> OperationResult<Outcome<Json>> {
        attempt(|| {
            self.view.require_server_key(Authority::Root, "release holds")?;
            Json::of(&self.view.archive().release(hold_target(id, label, least_age)?, &reason)?)
        })
    }
}

fn hold_target(id: Option<String>, label: Option<String>, least_age: Option<String>) -> Result<HoldTarget> {
    match (id, label, least_age) {
        (Some(id), None, None) => id.parse().map(HoldTarget::Id),
        (None, Some(label), None) => label.parse().map(HoldTarget::Label),
        (None, None, Some(age)) => age.parse().map(HoldTarget::LeastAge),
        _ => Err(Error::invalid("give exactly one of `id`, `label` and `least_age`")),
    }
}
