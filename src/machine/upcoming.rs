//! Which capabilities a suspended run may call before it next suspends, and with which args.

use std::collections::{HashMap, HashSet};

use super::Machine;
use super::program::{Op, Program};
use crate::format::record::{UpcomingArgs, Value};

// These two limits decide what a gate request lists, and stored decisions sign that request. The limits are therefore
// part of the request's format.
const MOST_PAIRS: usize = 1000;
const MOST_BYTES: usize = 1 << 20;

/// What a run may call, in the order in which it can reach the calls.
#[derive(Default)]
pub(crate) struct Upcoming {
    /// Each capability once.
    pub(crate) calls: Vec<String>,
    /// Each distinct pair of a capability and args that fits the limits.
    pub(crate) args: Vec<UpcomingArgs>,
    /// How many pairs do not fit the limits.
    pub(crate) omitted: u64,
}

impl Upcoming {
    /// One call and no other. A call's gate shows its args whole, whatever their size.
    pub(crate) fn only(capability: &str, args: &Value) -> Self {
        let pair = UpcomingArgs { args: args.clone(), capability: capability.to_owned() };
        Self { calls: vec![capability.to_owned()], args: vec![pair], omitted: 0 }
    }
}

impl Machine {
    /// What the run may call before its next gate.
    pub(crate) fn upcoming(&self) -> Upcoming {
        let (mut upcoming, mut room) = (Upcoming::default(), MOST_BYTES);
        let (mut names, mut pairs) = (HashSet::new(), HashSet::new());
        for node_text in
            self.upcoming_labels().into_iter().map(|node_text| &self.program.node_texts[node_text as usize])
        {
            if !pairs.insert((&node_text.name, &node_text.args)) {
                continue;
            }
            if names.insert(&node_text.name) {
                upcoming.calls.push(node_text.name.to_string());
            }
            let bytes =
                node_text.args.iter().fold(node_text.name.len(), |sum, (key, text)| sum + key.len() + text.len());
            if upcoming.args.len() < MOST_PAIRS && bytes <= room {
                room -= bytes;
                let (args, capability) = (node_text.args.iter().cloned().collect(), node_text.name.to_string());
                upcoming.args.push(UpcomingArgs { args, capability });
            } else {
                upcoming.omitted += 1;
            }
        }
        upcoming
    }

    /// For each node that may call a capability before the next gate, the index of its text. None is listed twice.
    fn upcoming_labels(&self) -> Vec<u32> {
        let mut walk = Walk { program: &self.program, calls: Vec::new(), seen: HashSet::new(), stops: HashMap::new() };
        'frames: for (depth, frame) in [&self.frame].into_iter().chain(self.callers.iter().rev()).enumerate() {
            // A calling frame is still at its call, so the walk begins one operation later.
            let mut at = frame.at + usize::from(depth > 0);
            for open in frame.loops.iter().rev() {
                if walk.stops_in(at, open.end) {
                    break 'frames;
                }
                if open.number + 1 < open.max && walk.stops_in(open.start + 1, open.end) && open.timeout.is_none() {
                    break 'frames;
                }
                at = open.end + 1;
            }
            if walk.stops_in(at, usize::MAX) {
                break;
            }
        }
        walk.calls
    }
}

/// A pass over operations that collects their calls, and executes nothing.
struct Walk<'a> {
    program: &'a Program,
    calls: Vec<u32>,
    seen: HashSet<u32>,
    /// For each plan already walked, whether it is sure to suspend.
    stops: HashMap<u32, bool>,
}

impl Walk<'_> {
    /// Collects the calls from position `at` up to `end`, or up to the end of the plan. Returns whether the run is sure
    /// to suspend before it gets that far. Only a called plan makes this function recurse.
    fn stops_in(&mut self, mut at: usize, end: usize) -> bool {
        // The ends of the timed loops around `at`. The body of a timed loop may never run, so a suspension inside one
        // is not sure to happen.
        let mut skippable = Vec::new();
        while at < end {
            let mut stops = false;
            match self.program.ops[at] {
                Op::Step { .. } => {}
                Op::Call { node_text, .. } => {
                    if self.seen.insert(node_text) {
                        self.calls.push(node_text);
                    }
                }
                Op::CallPlan { plan, .. } => {
                    stops = match self.stops.get(&plan) {
                        Some(&stops) => stops,
                        None => self.stops_in(self.program.routines[plan as usize].entry, usize::MAX),
                    };
                    self.stops.insert(plan, stops);
                }
                Op::Suspend { .. } => stops = true,
                Op::Loop { max: 0, end, .. } => at = end as usize,
                Op::Loop { timeout: Some(_), end, .. } => skippable.push(end as usize),
                Op::Loop { timeout: None, .. } => {}
                Op::Next => drop(skippable.pop_if(|end| *end == at)),
                Op::Return => break,
            }
            if stops {
                let Some(end) = skippable.pop() else { return true };
                at = end;
            }
            at += 1;
        }
        false
    }
}
