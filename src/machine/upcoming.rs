//! Which capabilities a suspended run may call before it next suspends.

use std::collections::{HashMap, HashSet};

use super::Machine;
use super::program::{Op, Program};

impl Machine {
    /// Each capability once, in the order in which the run can reach them.
    pub(crate) fn upcoming_calls(&self) -> Vec<String> {
        let mut walk = Walk { program: &self.program, names: Vec::new(), seen: HashSet::new(), stops: HashMap::new() };
        'frames: for (depth, frame) in [&self.frame].into_iter().chain(self.callers.iter().rev()).enumerate() {
            // A caller stands on the call from which the frame before it returns.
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
        walk.names
    }
}

struct Walk<'a> {
    program: &'a Program,
    names: Vec<String>,
    seen: HashSet<&'a str>,
    /// For each plan already walked, whether it is sure to suspend.
    stops: HashMap<u32, bool>,
}

impl Walk<'_> {
    /// Notes the calls from `at` to `end` or the end of the plan, and tells whether a suspension is sure to come first.
    /// It recurses only into called plans.
    fn stops_in(&mut self, mut at: usize, end: usize) -> bool {
        // Where the timed loops around `at` end. Their bodies may never run.
        let mut skippable = Vec::new();
        while at < end {
            let mut stops = false;
            match self.program.ops[at] {
                Op::Step { .. } => {}
                Op::Call { subject, .. } => {
                    let name = &*self.program.subjects[subject as usize].name;
                    if self.seen.insert(name) {
                        self.names.push(name.to_owned());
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
                Op::Loop { timeout, end, .. } => skippable.extend(timeout.map(|_| end as usize)),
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
