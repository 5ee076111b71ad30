//! An upper bound on the work of one evaluation, from the expression and the sizes of its variables.
//!
//! A deadline would let a run pass on one machine and fail verification on a slower one, and the `cel` crate cannot be
//! stopped inside a function. So the work is counted beforehand, in units of about a nanosecond. Every byte that is
//! made costs work, which bounds memory too. Stored runs were let through under these numbers: they may fall, but never
//! rise.

use std::num::Saturating;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as op};

use super::check::{NAMES, text_of};
use super::evaluate::{IN_ORDER, NOT_NAN, Variables};
use crate::format::record::Value;

type Count = Saturating<u64>;

const BUDGET: Count = Saturating(1 << 30);
const PER_NODE: Count = Saturating(256);
const PER_BYTE: Count = Saturating(2);
/// What an element of a list or map, or a number as text, counts in bytes.
const SLOT: Count = Saturating(512);
/// Matching one byte against one state of a pattern, and compiling such a state.
const PER_STATE: Count = Saturating(8);
const PER_COMPILED_STATE: Count = Saturating(100_000);
/// The `regex` crate refuses a pattern that takes longer than this to compile.
const MOST_COMPILING: Count = Saturating(100_000_000);

/// The most that a part of an expression can give.
#[derive(Clone, Copy, Default)]
struct Size {
    /// Its bytes, with all that it contains.
    bytes: Count,
    /// The elements of the longest list or map in it.
    elements: Count,
    /// The bytes of what a macro's variable is set to: one of its elements, or one of a map's keys.
    element_bytes: Count,
}

impl Size {
    fn text(bytes: usize) -> Self {
        Self { bytes: count(bytes), ..Self::default() }
    }

    fn members(value: &Value) -> Self {
        let (elements, longest_key) = (count(value.len()), value.iter().map(|(key, _)| key.len()).max());
        Self { bytes: count(value.size()) + elements * SLOT, elements, element_bytes: count(longest_key.unwrap_or(0)) }
    }

    /// The size of two texts or lists that are joined. It also bounds either one.
    fn plus(self, other: Self) -> Self {
        let element_bytes = self.element_bytes.max(other.element_bytes);
        Self { bytes: self.bytes + other.bytes, elements: self.elements + other.elements, element_bytes }
    }

    /// The size of something inside this, which has at most `bytes`.
    fn inner(self, bytes: Count) -> Self {
        Self { bytes, elements: self.elements, element_bytes: bytes }
    }
}

fn count(number: usize) -> Count {
    Saturating(number as u64)
}

pub(super) fn is_affordable(tree: &IdedExpr, variables: &Variables) -> bool {
    let scope: Vec<_> = NAMES.into_iter().zip(variables.iter().map(Size::members)).collect();
    let work = scope.iter().fold(Saturating(0), |work, (_, size)| work + size.bytes * PER_BYTE);
    let mut meter = Meter { variables, scope, work };
    meter.visit(tree);
    meter.work <= BUDGET
}

struct Meter<'a> {
    variables: &'a Variables,
    /// `args` and `input`, then the variables of the macros around the part being visited.
    scope: Vec<(&'a str, Size)>,
    work: Count,
}

impl<'a> Meter<'a> {
    fn visit(&mut self, part: &'a IdedExpr) -> Size {
        self.work += PER_NODE;
        match &part.expr {
            Expr::Literal(LiteralValue::String(text)) => Size::text(text.inner().len()),
            Expr::Literal(LiteralValue::Bytes(bytes)) => Size::text(bytes.inner().len()),
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Size::default(),
            Expr::Ident(name) => self.position(name).map(|at| self.scope[at].1).unwrap_or_default(),
            Expr::Select(select) if select.test => {
                self.visit(&select.operand);
                Size::default()
            }
            Expr::Select(select) => self.member(&select.operand, Some(&select.field)),
            Expr::List(list) => self.collection(list.elements.iter()),
            Expr::Map(map) => self.collection(map.entries.iter().flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(_) => Vec::new(),
            })),
            Expr::Comprehension(each) => self.each(each),
            Expr::Call(call) => self.call(call),
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.scope.iter().rposition(|(known, _)| *known == name)
    }

    fn member(&mut self, owner: &'a IdedExpr, key: Option<&str>) -> Size {
        let variable = if let Expr::Ident(name) = &owner.expr { self.position(name) } else { None };
        match (variable.and_then(|at| self.variables.get(at)), key) {
            (Some(value), Some(key)) => Size::text(value.get(key).map_or(0, str::len)),
            (Some(value), None) => Size::text(value.iter().map(|(_, text)| text.len()).max().unwrap_or(0)),
            (None, _) => {
                let owner = self.visit(owner);
                self.work += owner.bytes * PER_BYTE;
                owner.inner(owner.bytes)
            }
        }
    }

    fn collection(&mut self, elements: impl Iterator<Item = &'a IdedExpr>) -> Size {
        let (mut whole, mut length) = (Size::default(), Saturating(0));
        for element in elements {
            let Size { bytes, elements, .. } = self.visit(element);
            length += 1;
            whole.bytes += bytes + SLOT;
            whole.elements = whole.elements.max(elements).max(length);
            whole.element_bytes = whole.element_bytes.max(bytes);
        }
        self.work += whole.bytes * PER_BYTE;
        whole
    }

    /// Measures one round of a macro, as if its total were empty, and multiplies.
    fn each(&mut self, each: &'a ComprehensionExpr) -> Size {
        let range = self.visit(&each.iter_range);
        self.visit(&each.accu_init);
        let (before, rounds) = (std::mem::take(&mut self.work), range.elements);
        self.scope.extend([(&*each.accu_var, Size::default()), (&*each.iter_var, range.inner(range.element_bytes))]);
        self.visit(&each.loop_cond);
        let added = self.visit(&each.loop_step);
        self.scope.truncate(self.scope.len() - 2);
        let total = Size { bytes: added.bytes * rounds, elements: added.elements * rounds, ..added };
        // A round may copy its element, and the total so far.
        self.work = before + rounds * (self.work + (range.element_bytes + total.bytes) * PER_BYTE);
        total
    }

    fn call(&mut self, call: &'a CallExpr) -> Size {
        if let (op::INDEX, [owner, key]) = (&*call.func_name, &call.args[..]) {
            let key_bytes = self.visit(key).bytes;
            self.work += key_bytes * PER_BYTE;
            return self.member(owner, text_of(key));
        }
        let operands = call.target.as_deref().into_iter().chain(&call.args);
        let all = operands.fold(Size::default(), |all, operand| all.plus(self.visit(operand)));
        self.work += all.bytes * PER_BYTE;
        match &*call.func_name {
            op::ADD | op::CONDITIONAL | IN_ORDER | NOT_NAN => all,
            "string" => Size { bytes: all.bytes + SLOT, ..Size::default() },
            "matches" => {
                let states = states(call.args.last().and_then(text_of).unwrap_or_default());
                self.work += (states * PER_COMPILED_STATE).min(MOST_COMPILING) + states * all.bytes * PER_STATE;
                Size::default()
            }
            _ => Size::default(),
        }
    }
}

/// A bound on the states that a pattern has active at once: its length, times each count in braces.
fn states(pattern: &str) -> Count {
    let braced = pattern.split('{').skip(1).filter_map(|after| after.split('}').next());
    let count_in = |text: &str| text.replace(char::is_whitespace, "").parse::<u64>().ok();
    let counts = braced.filter_map(|inside| inside.split(',').filter_map(count_in).max());
    counts.fold(count(pattern.len() + 1), |states, times| states * Saturating(times.max(1)))
}
