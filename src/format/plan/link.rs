//! A plan together with every plan that it calls.

use std::collections::HashMap;

use super::analysis::{self, PlanReport};
use super::node::Callee;
use super::{Catalog, Plan, uncompilable};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::RomId;
use crate::base::limits;

/// A root plan and every plan that it calls, directly or not. The calls have no cycle and stay within the depth limit.
#[derive(Clone, Debug)]
pub(crate) struct Linked {
    /// The root's id. A plan that is checked without being saved has none.
    id: Option<RomId>,
    root: Plan,
    /// Each plan comes after all that it calls, so an analysis is one pass and never recurses across plans.
    called: Vec<(RomId, Plan)>,
    positions: HashMap<RomId, usize>,
}

impl Linked {
    /// Links `plan`, asking `resolve` once for each plan that it can call. If `resolve` answers that there is no such
    /// plan, the error becomes a compile error of the call.
    pub(crate) fn new(id: RomId, plan: Plan, resolve: impl FnMut(&RomId) -> Result<Plan>) -> Result<Self> {
        Self::link(Some(id), plan, resolve)
    }

    /// Makes every check that a parsed plan must pass to be saved.
    pub(crate) fn admit(
        id: Option<RomId>,
        plan: Plan,
        catalog: &Catalog,
        resolve: impl FnMut(&RomId) -> Result<Plan>,
    ) -> Result<Self> {
        let linked = Self::link(id, plan, resolve)?;
        linked.check(catalog)?;
        if catalog.is_strict() {
            linked.root.require_no_warning()?;
        }
        Ok(linked)
    }

    fn link(id: Option<RomId>, root: Plan, resolve: impl FnMut(&RomId) -> Result<Plan>) -> Result<Self> {
        let linked = Self { id, root: root.clone(), called: Vec::new(), positions: HashMap::new() };
        let mut linker = Linker { linked, resolve, heights: Vec::new(), callers: Vec::new() };
        linker.visit(&root)?;
        Ok(linker.linked)
    }

    pub(crate) fn root(&self) -> &Plan {
        &self.root
    }

    /// The root or a called plan.
    pub(crate) fn plan(&self, id: &RomId) -> Option<&Plan> {
        let called = self.position(id).map(|position| &self.called[position].1);
        called.or_else(|| (self.id.as_ref() == Some(id)).then_some(&self.root))
    }

    /// Every plan but the root, each after those that it calls.
    pub(crate) fn called(&self) -> impl ExactSizeIterator<Item = (&RomId, &Plan)> {
        self.called.iter().map(|(id, plan)| (id, plan))
    }

    /// Every plan, the root first.
    pub(crate) fn plans(&self) -> impl Iterator<Item = (&RomId, &Plan)> {
        self.id.iter().map(|id| (id, &self.root)).chain(self.called())
    }

    /// Where a plan is in [`called`](Self::called).
    pub(super) fn position(&self, id: &RomId) -> Option<usize> {
        self.positions.get(id).copied()
    }

    /// Refuses a call to an unknown capability, even in code that cannot run. Also refuses a plan that can reach a
    /// capability which requires approval without first passing a `Suspend`.
    pub(crate) fn check(&self, catalog: &Catalog) -> Result<()> {
        let known = |plan: &Plan| {
            plan.try_each_call(|callee| match callee {
                Callee::Capability(name) if !catalog.contains(name) => Err(plan.blame(callee, catalog.unknown(name))),
                _ => Ok(()),
            })
        };
        known(&self.root)?;
        self.called().try_for_each(|(id, plan)| known(plan).map_err(|error| in_called_plan(id, &error)))?;
        analysis::require_gates(self, catalog)
    }

    pub(crate) fn report(&self) -> PlanReport {
        PlanReport::of(self)
    }
}

/// Restates an error that is in the called plan `id`. The error's location moves into its message, because callers take
/// a location to be in the root's text.
fn in_called_plan(id: &RomId, error: &Error) -> Error {
    let restated = Error::new(error.kind(), format!("{error} in the called plan {id}"));
    restated.with_code(error.code().to_owned()).restating(error)
}

struct Linker<R> {
    linked: Linked,
    resolve: R,
    /// The *height* of each called plan: the number of plans on the longest chain of calls that starts with that plan.
    heights: Vec<usize>,
    /// The called plans that are being visited, outermost first.
    callers: Vec<RomId>,
}

impl<R: FnMut(&RomId) -> Result<Plan>> Linker<R> {
    /// Links all that `plan` calls, and gives its height.
    fn visit(&mut self, plan: &Plan) -> Result<usize> {
        let mut height = 0;
        // The calls are listed before any is followed. The stack then grows with each called plan, but not also with
        // each level of nodes in_called_plan those plans.
        let mut calls = Vec::new();
        plan.try_each_call(|callee| {
            if let Callee::Plan(id) = callee {
                calls.push((callee, id));
            }
            Ok(())
        })?;
        for (callee, id) in calls {
            let is_root = self.callers.is_empty();
            height =
                height.max(self.call(id).map_err(|error| if is_root { plan.blame(callee, error) } else { error })?);
        }
        Ok(height + 1)
    }

    /// Links the called plan `id`, unless it is linked already, and gives its height.
    fn call(&mut self, id: &RomId) -> Result<usize> {
        let known = self.linked.position(id).map(|position| self.heights[position]);
        if 1 + self.callers.len() + known.unwrap_or(1) > limits::CALL_DEPTH {
            let message = format!("calls go deeper than the limit of {} plans", limits::CALL_DEPTH);
            return Err(Error::limit(message).with_code("DSL_COMPILE_ERROR"));
        }
        if let Some(height) = known {
            return Ok(height);
        }
        if self.linked.id.as_ref() == Some(id) || self.callers.contains(id) {
            return Err(uncompilable(format!("{id} calls itself")).with_help("repeat steps with a Loop instead"));
        }
        let plan = (self.resolve)(id).map_err(|error| match error.kind() {
            ErrorKind::NotFound if !error.is_incidental() => {
                uncompilable(format!("the called plan {id} is not saved")).with_help("save it before its callers")
            }
            _ => error.with_context(format_args!("cannot call {id}")),
        })?;
        self.callers.push(id.clone());
        let height = self.visit(&plan)?;
        self.callers.pop();
        debug_assert_eq!(self.heights.len(), self.linked.called.len());
        self.linked.positions.insert(id.clone(), self.heights.len());
        self.linked.called.push((id.clone(), plan));
        self.heights.push(height);
        Ok(height)
    }
}
