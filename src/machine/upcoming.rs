//! Which capabilities a suspended run may call before it next suspends, and with which args.

use std::collections::{HashMap, HashSet};

use super::Machine;
use super::program::{Op, Program};
use crate::format::record::UpcomingArgs;

// Stored decisions sign what these two limits let through, so they are part of the request's format.
const MOST_PAIRS: usize = 1000;
const MOST_BYTES: usize = 1 << 20;

/// What a run may call, in the order in which it can reach the calls.
#[derive(Default)]
pub(crate) struct Upcoming {
    /// Each capability once.
    pub(crate) calls: Vec<String>,
    /// Each distinct pair of a capability and args that fits the limits.
    pub(crate) args: Vec<UpcomingArgs>,
    /// How many do not.
    pub(crate) omitted: u64,
}

impl Machine {
    pub(crate) fn upcoming(&self) -> Upcoming {
        let (mut upcoming, mut room) = (Upcoming::default(), MOST_BYTES);
        let (mut names, mut pairs) = (HashSet::new(), HashSet::new());
        for subject in self.upcoming_subjects().into_iter().map(|subject| &self.program.subjects[subject as usize]) {
            if !pairs.insert((&subject.name, &subject.args)) {
                continue;
            }
            if names.insert(&subject.name) {
                upcoming.calls.push(subject.name.to_string());
            }
            let bytes = subject.args.iter().fold(subject.name.len(), |sum, (key, text)| sum + key.len() + text.len());
            if upcoming.args.len() < MOST_PAIRS && bytes <= room {
                room -= bytes;
                let (args, capability) = (subject.args.iter().cloned().collect(), subject.name.to_string());
                upcoming.args.push(UpcomingArgs { args, capability });
            } else {
                upcoming.omitted += 1;
            }
        }
        upcoming
    }

    /// Each node that calls a capability, once.
    fn upcoming_subjects(&self) -> Vec<u32> {
        let mut walk = Walk { program: &self.program, calls: Vec::new(), seen: HashSet::new(), stops: HashMap::new() };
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
        walk.calls
    }
}

struct Walk<'a> {
    program: &'a Program,
    calls: Vec<u32>,
    seen: HashSet<u32>,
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
                    if self.seen.insert(subject) {
                        self.calls.push(subject);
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
