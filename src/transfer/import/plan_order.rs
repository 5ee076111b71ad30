//! The order in which plans can be saved: callees before their callers.

use std::collections::BTreeMap;

use super::pipeline::{Feed, Work};
use super::stop::Stopped;
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::format::leaf::Provenance;
use crate::format::plan::Plan;

/// The most plans that the message about a cycle names.
const CALLS_SHOWN: usize = 8;

/// Plans that must be saved after their callees, each with the ids of those callees. The plans' texts are not held.
#[derive(Default)]
pub(super) struct WaitingPlans(BTreeMap<RomId, Vec<RomId>>);

struct Order<'a> {
    /// Groups of plans. A plan calls no plan of its own round or of a later round.
    rounds: Vec<Vec<&'a RomId>>,
    /// The plans that are in a cycle of calls or lead to one, each with its error.
    cyclic: Vec<(&'a RomId, Error)>,
}

impl WaitingPlans {
    pub(super) fn add(&mut self, id: RomId, plan: &Plan) {
        self.0.insert(id, plan.callees().into_iter().cloned().collect());
    }

    /// Loads each plan again, and feeds it in a later batch than its callees. `name` gives a plan's name in reports.
    pub(super) fn feed(
        &self,
        feed: &mut Feed<'_>,
        name: fn(&RomId) -> String,
        load: impl Fn(&RomId) -> (Result<Plan>, Option<Provenance>),
    ) -> Result<(), Stopped> {
        let Order { rounds, cyclic } = self.sort();
        for round in rounds {
            feed.flush()?;
            for id in round {
                let (plan, from) = load(id);
                feed.push(Work::Plan { item: name(id), id: id.clone(), plan, from })?;
            }
        }
        for (id, error) in cyclic {
            feed.fail(name(id), error)?;
        }
        Ok(())
    }

    /// Sorts the plans topologically, by Kahn's algorithm.
    fn sort(&self) -> Order<'_> {
        let mut callers: BTreeMap<&RomId, Vec<&RomId>> = BTreeMap::new();
        // For each plan that has no round yet, how many of its callees have none either.
        let mut unmet: BTreeMap<&RomId, usize> = BTreeMap::new();
        for (id, callees) in &self.0 {
            let count = unmet.entry(id).or_default();
            for callee in callees.iter().filter(|callee| self.0.contains_key(callee)) {
                callers.entry(callee).or_default().push(id);
                *count += 1;
            }
        }
        let mut rounds = Vec::new();
        let mut round: Vec<_> = unmet.extract_if(.., |_, count| *count == 0).map(|(id, _)| id).collect();
        while !round.is_empty() {
            let mut next = Vec::new();
            for &caller in round.iter().filter_map(|id| callers.get(id)).flatten() {
                if *unmet.entry(caller).and_modify(|count| *count -= 1).or_default() == 0 {
                    unmet.remove(caller);
                    next.push(caller);
                }
            }
            next.sort();
            rounds.push(std::mem::replace(&mut round, next));
        }
        // Each plan with no round calls another plan with no round, so following those calls leads into a cycle.
        let next_callee = |id: &RomId| self.0[id].iter().find(|callee| unmet.contains_key(callee));
        let next_callee: BTreeMap<_, _> = unmet.keys().filter_map(|&id| Some((id, next_callee(id)?))).collect();
        Order { rounds, cyclic: next_callee.keys().map(|&id| (id, cycle_error(id, &next_callee))).collect() }
    }
}

fn cycle_error(start: &RomId, next_callee: &BTreeMap<&RomId, &RomId>) -> Error {
    let mut calls = Vec::new();
    for id in std::iter::successors(Some(start), |id| next_callee.get(id).copied()) {
        let closes = calls.contains(&id.as_str());
        calls.push(if calls.len() == CALLS_SHOWN { "…" } else { id.as_str() });
        if closes || calls.len() > CALLS_SHOWN {
            break;
        }
    }
    Error::invalid(format!("its calls run in a cycle: {}", calls.join(" → "))).with_code("DSL_COMPILE_ERROR")
}
