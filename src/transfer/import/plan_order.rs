//! The order in which plans can be saved: callees before their callers.

use std::collections::BTreeMap;

use super::pipeline::{Feed, Work};
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::format::leaf::Provenance;
use crate::format::plan::Plan;

/// Calls shown in the message about a cycle.
const SHOWN: usize = 8;

/// Plans that wait for their callees. Only their names are held.
#[derive(Default)]
pub(super) struct WaitingPlans(BTreeMap<RomId, Vec<RomId>>);

impl WaitingPlans {
    pub(super) fn add(&mut self, id: RomId, plan: &Plan) {
        self.0.insert(id, plan.callees().into_iter().cloned().collect());
    }

    /// Loads each plan again and feeds it in a later batch than its callees. `name` says what reports call it.
    pub(super) fn feed(
        &self,
        feed: &mut Feed<'_>,
        name: fn(&RomId) -> String,
        load: impl Fn(&RomId) -> (Result<Plan>, Option<Provenance>),
    ) -> Result<()> {
        let (rounds, cyclic) = self.sort();
        for round in rounds {
            feed.flush()?;
            for id in round {
                let (plan, from) = load(id);
                feed.push(Work::Plan { item: name(id), id: id.clone(), plan, from })?;
            }
        }
        cyclic.into_iter().try_for_each(|(id, error)| feed.fail(name(id), error))
    }

    /// Gives rounds of plans that call none in their own or a later round, and the plans that a cycle keeps out.
    fn sort(&self) -> (Vec<Vec<&RomId>>, Vec<(&RomId, Error)>) {
        let mut callers: BTreeMap<&RomId, Vec<&RomId>> = BTreeMap::new();
        let mut unmet: BTreeMap<&RomId, usize> = BTreeMap::new();
        for (id, callees) in &self.0 {
            let waiting = callees.iter().filter(|callee| self.0.contains_key(callee));
            unmet.insert(id, waiting.map(|callee| callers.entry(callee).or_default().push(id)).count());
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
        // Each plan that is left calls another that is left.
        let onward = |id: &RomId| self.0[id].iter().find(|callee| unmet.contains_key(callee));
        let onward: BTreeMap<_, _> = unmet.keys().filter_map(|&id| Some((id, onward(id)?))).collect();
        (rounds, onward.keys().map(|&id| (id, cycle(id, &onward))).collect())
    }
}

fn cycle(start: &RomId, onward: &BTreeMap<&RomId, &RomId>) -> Error {
    let mut calls = Vec::new();
    for id in std::iter::successors(Some(start), |id| onward.get(id).copied()) {
        let closes = calls.contains(&id.as_str());
        calls.push(if calls.len() == SHOWN { "…" } else { id.as_str() });
        if closes || calls.len() > SHOWN {
            break;
        }
    }
    Error::invalid(format!("its calls run in a cycle: {}", calls.join(" → "))).with_code("DSL_COMPILE_ERROR")
}
