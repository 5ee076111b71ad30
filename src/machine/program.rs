//! Compiling a plan and the plans it calls into one flat list of operations.
//!
//! A `Pipeline` compiles to no operation of its own. Every operation logs an entry or leads to one, so the step limit
//! also bounds the interpreter's time.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::format::plan::{Args, Callee, Linked, Node, Plan};
use crate::format::record::{Pin, Value};
use crate::format::trace::{NodeText, RomKeys};

/// One operation. `node_text`, `args` and `plan` are indexes into the program's `node_texts`, `args` and `routines`.
#[derive(Clone, Copy)]
pub(super) enum Op {
    Step {
        node_text: u32,
    },
    Call {
        node_text: u32,
        args: u32,
    },
    CallPlan {
        node_text: u32,
        plan: u32,
    },
    Suspend {
        node_text: u32,
    },
    /// Opens a loop whose `Next` is at `end`.
    Loop {
        max: u32,
        timeout: Option<i64>,
        end: u32,
    },
    /// Closes an iteration of the innermost loop.
    Next,
    Return,
}

/// One compiled plan.
pub(super) struct Routine {
    pub(super) pin: Pin,
    /// The position of the plan's first operation.
    pub(super) entry: usize,
    /// The ROM keys that a call to this plan writes into the value, except the two that describe the call's log.
    pub(super) keys: RomKeys,
}

#[derive(Default)]
pub(super) struct Program {
    pub(super) ops: Vec<Op>,
    /// The text that each node writes in the log: its name or reason, and its args.
    pub(super) node_texts: Vec<NodeText>,
    pub(super) args: Vec<Value>,
    /// The root plan comes first.
    pub(super) routines: Vec<Routine>,
}

impl Program {
    pub(super) fn compile(linked: &Linked) -> Result<Self> {
        let root = linked.plans().next().ok_or_else(|| Error::invalid("only a saved plan can run"))?;
        let mut compiler = Compiler { program: Self::default(), numbers: HashMap::new(), queue: vec![root] };
        while let Some(&(id, plan)) = compiler.queue.get(compiler.program.routines.len()) {
            let entry = compiler.program.ops.len();
            compiler.node(linked, plan.root())?;
            compiler.program.ops.push(Op::Return);
            let known = [id.as_str(), &plan.digest().to_hex(), id.name(), id.namespace(), &id.path()].map(Arc::from);
            let keys = std::array::from_fn(|index| known.get(index).cloned());
            compiler.program.routines.push(Routine { pin: Pin { digest: plan.digest(), id: id.clone() }, entry, keys });
        }
        Ok(compiler.program)
    }
}

struct Compiler<'a> {
    program: Program,
    /// Each called plan's index in `queue`, which becomes its index in `routines`.
    numbers: HashMap<&'a RomId, u32>,
    /// The plans to compile, in order. A called plan waits here for its turn, so the recursion is only as deep as one
    /// plan's JSON.
    queue: Vec<(&'a RomId, &'a Plan)>,
}

impl<'a> Compiler<'a> {
    fn node(&mut self, linked: &'a Linked, node: &'a Node) -> Result<()> {
        let op = match node {
            Node::Pipeline { steps } => return steps.iter().try_for_each(|step| self.node(linked, step)),
            Node::Loop { max_iterations, body } => return self.repeat(linked, *max_iterations, None, body),
            Node::LoopUntil { timeout_ticks, max_iterations, body } => {
                return self.repeat(linked, *max_iterations, Some(*timeout_ticks), body);
            }
            Node::Step { name } => Op::Step { node_text: self.node_text(name, &Args::default())? },
            Node::Suspend { reason } => Op::Suspend { node_text: self.node_text(reason, &Args::default())? },
            Node::Call { callee: Callee::Capability(name), args } => {
                let node_text = self.node_text(name, args)?;
                let args = number(self.program.args.len())?;
                self.program.args.push(self.program.node_texts[node_text as usize].args.iter().cloned().collect());
                Op::Call { node_text, args }
            }
            Node::Call { callee: Callee::Plan(id), args } => {
                let next = number(self.queue.len())?;
                let plan = *self.numbers.entry(id).or_insert(next);
                if plan == next {
                    self.queue
                        .push((id, linked.plan(id).ok_or_else(|| Error::internal(format!("{id} is not linked")))?));
                }
                Op::CallPlan { node_text: self.node_text(id.as_str(), args)?, plan }
            }
        };
        self.program.ops.push(op);
        Ok(())
    }

    fn repeat(&mut self, linked: &'a Linked, max: u32, timeout: Option<i64>, body: &'a [Node]) -> Result<()> {
        let start = self.program.ops.len();
        // A placeholder, until the position of the loop's end is known.
        self.program.ops.push(Op::Next);
        body.iter().try_for_each(|node| self.node(linked, node))?;
        self.program.ops[start] = Op::Loop { max, timeout, end: number(self.program.ops.len())? };
        self.program.ops.push(Op::Next);
        Ok(())
    }

    fn node_text(&mut self, name: &str, args: &Args) -> Result<u32> {
        let args = args.iter().map(|(key, text)| (key.into(), text.into())).collect();
        self.program.node_texts.push(NodeText::new(name.into(), args));
        number(self.program.node_texts.len() - 1)
    }
}

fn number(index: usize) -> Result<u32> {
    index.try_into().map_err(|_| Error::limit("the plan and those it calls have more than 2^32 nodes"))
}
