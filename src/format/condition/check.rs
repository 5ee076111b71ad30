//! Checking an expression before it is ever evaluated.
//!
//! The `cel` crate has no type checker. Without one, `input.urgent == true` is always false, because text never equals a
//! boolean, and a call that should wait would go through. This pass refuses such expressions. It also adds the two
//! guards of [`evaluate`](super::evaluate) to the tree, and finds which members the expression reads.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as op};

use super::evaluate::{IN_ORDER, NOT_NAN, Variables};
use crate::base::error::{Error, Result};
use crate::format::plan::nearest;
use crate::format::record::Value;

/// How deep an expression's tree may be. Checking and evaluating both recurse.
pub(super) const MOST_DEPTH: usize = 32;
/// The names of the variables, in the order of [`Variables`].
pub(super) const NAMES: [&str; 2] = ["args", "input"];
const FUNCTIONS: [&str; 10] =
    ["bool", "contains", "double", "endsWith", "int", "matches", "size", "startsWith", "string", "uint"];
const CONVERT: &str = "every member of `args` and `input` is text: write `double(input.amount) > 100.0`, or \
    `input.urgent == \"true\"`";

/// An expression that passed its checks.
pub(super) struct Checked {
    pub(super) tree: IdedExpr,
    reads: [Reads; 2],
}

/// The members of one variable that an expression reads.
#[derive(Default)]
struct Reads {
    keys: BTreeSet<String>,
    /// Whether it may read any other member too.
    everything: bool,
}

impl Checked {
    /// The parts of `args` and `input` that the expression can read. A long text that it ignores then costs nothing.
    pub(super) fn variables(&self, args: &Value, input: &Value) -> Variables {
        let part = |reads: &Reads, value: &Value| match reads.everything {
            true => value.clone(),
            false => reads.keys.iter().filter_map(|key| Some((&**key, value.shared(key)?.clone()))).collect(),
        };
        [part(&self.reads[0], args), part(&self.reads[1], input)]
    }
}

/// The type of a part of an expression, as far as it is known.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Bool,
    Integer,
    Double,
    Text,
    /// `args` or `input`.
    Members,
    /// A list or a map that the expression spells out.
    Collection,
    Null,
    Bytes,
    Unknown,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Bool => "a boolean",
            Self::Integer => "an integer",
            Self::Double => "a double",
            Self::Text => "text",
            Self::Members | Self::Collection => "a list or map",
            Self::Null => "null",
            Self::Bytes => "bytes",
            Self::Unknown => "a value",
        }
    }

    fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Double)
    }

    fn may_be(self, other: Self) -> bool {
        self.name() == other.name() || self == Self::Unknown || other == Self::Unknown
    }
}

/// The type of a part of an expression, and of its elements if it has any. A map's elements are its keys.
#[derive(Clone, Copy)]
struct Type {
    kind: Kind,
    element: Kind,
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        Self { kind, element: if kind == Kind::Members { Kind::Text } else { Kind::Unknown } }
    }
}

pub(super) fn check(mut tree: IdedExpr) -> Result<Checked> {
    let mut checker = Checker::default();
    let kind = checker.visit(&mut tree)?.kind;
    if !kind.may_be(Kind::Bool) {
        let error = Error::invalid(format!("the expression gives {}, not true or false", kind.name()));
        return Err(if kind == Kind::Text { error.with_help(CONVERT) } else { error });
    }
    Ok(Checked { tree, reads: checker.reads })
}

#[derive(Default)]
struct Checker {
    reads: [Reads; 2],
    /// The variables of the macros around the part being visited, innermost last.
    scope: Vec<(String, Type)>,
    depth: usize,
}

impl Checker {
    fn visit(&mut self, part: &mut IdedExpr) -> Result<Type> {
        self.depth += 1;
        if self.depth > MOST_DEPTH {
            return Err(Error::limit(format!("the expression nests deeper than the limit of {MOST_DEPTH}")));
        }
        let found = match &mut part.expr {
            Expr::Literal(literal) => kind_of(literal).into(),
            Expr::Ident(name) => self.name(name)?,
            Expr::Select(select) => {
                let member = self.member(&mut select.operand, Some(&select.field))?;
                if select.test { Kind::Bool } else { member }.into()
            }
            Expr::List(list) => self.collection(&mut list.elements)?,
            Expr::Map(map) => {
                let entries = map.entries.iter_mut().filter_map(|entry| match &mut entry.expr {
                    EntryExpr::MapEntry(entry) => Some((&mut entry.key, &mut entry.value)),
                    EntryExpr::StructField(_) => None,
                });
                let (keys, values): (Vec<_>, Vec<_>) = entries.unzip();
                self.collection(values)?;
                self.collection(keys)?
            }
            Expr::Comprehension(each) => self.each(each)?.into(),
            Expr::Call(call) => {
                let kind = self.call(call)?;
                if kind == Kind::Double || (kind == Kind::Unknown && is_arithmetic(&call.func_name)) {
                    guard(part, NOT_NAN);
                }
                kind.into()
            }
            Expr::Struct(_) | Expr::Unspecified => return Err(Error::invalid("a condition cannot build a message")),
        };
        self.depth -= 1;
        Ok(found)
    }

    /// Which variable `name` stands for, unless a macro's variable hides it.
    fn variable(&self, name: &str) -> Option<usize> {
        NAMES.iter().position(|known| *known == name).filter(|_| self.scope.iter().all(|(local, _)| local != name))
    }

    fn name(&mut self, name: &str) -> Result<Type> {
        if let Some(variable) = self.variable(name) {
            self.reads[variable].everything = true;
            return Ok(Kind::Members.into());
        }
        let local = self.scope.iter().rev().find(|(local, _)| local == name);
        local.map(|(_, found)| *found).ok_or_else(|| {
            let help = match nearest(name, NAMES) {
                Some(known) => format!("did you mean `{known}`?"),
                None if ["true", "false"].contains(&&*name.to_lowercase()) => CONVERT.to_owned(),
                None => format!("write a member as `input.{name:.80}` or `input[\"order-id\"]`, and text in quotes"),
            };
            Error::invalid(format!("the expression has the unknown name `{name:.80}`")).with_help(help)
        })
    }

    /// Visits the `owner` of a member, and gives the member's kind. `key` is the member's key, if it is spelled out.
    fn member(&mut self, owner: &mut IdedExpr, key: Option<&str>) -> Result<Kind> {
        if let (Expr::Ident(name), Some(key)) = (&owner.expr, key)
            && let Some(variable) = self.variable(name)
        {
            self.reads[variable].keys.insert(key.to_owned());
            return Ok(Kind::Text);
        }
        match self.visit(owner)?.kind {
            Kind::Members => Ok(Kind::Text),
            Kind::Collection | Kind::Unknown => Ok(Kind::Unknown),
            other => Err(Error::invalid(format!("the expression takes a member of {}", other.name()))
                .with_help("a member of `args` or `input` is text, even if it holds JSON: test it with `matches`")),
        }
    }

    fn collection<'a>(&mut self, elements: impl IntoIterator<Item = &'a mut IdedExpr>) -> Result<Type> {
        let kinds = elements.into_iter().map(|element| Ok(self.visit(element)?.kind)).collect::<Result<Vec<_>>>()?;
        let shared = kinds.first().filter(|first| kinds.iter().all(|kind| kind == *first));
        Ok(Type { kind: Kind::Collection, element: shared.copied().unwrap_or(Kind::Unknown) })
    }

    /// Visits what a macro such as `all` expands to.
    fn each(&mut self, each: &mut ComprehensionExpr) -> Result<Kind> {
        let (range, total) = (self.visit(&mut each.iter_range)?, self.visit(&mut each.accu_init)?);
        if !range.kind.may_be(Kind::Collection) {
            return Err(Error::invalid(format!("the expression goes through the elements of {}", range.kind.name())));
        }
        guard(&mut each.iter_range, IN_ORDER);
        self.scope.extend([(each.accu_var.clone(), total), (each.iter_var.clone(), range.element.into())]);
        self.visit(&mut each.loop_cond)?;
        self.visit(&mut each.loop_step)?;
        let result = self.visit(&mut each.result)?;
        self.scope.truncate(self.scope.len() - 2);
        Ok(result.kind)
    }

    fn call(&mut self, call: &mut CallExpr) -> Result<Kind> {
        if let (op::INDEX, [owner, key]) = (&*call.func_name, &mut call.args[..]) {
            self.visit(key)?;
            return self.member(owner, text_of(key));
        }
        let operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        let types = operands.map(|operand| self.visit(operand)).collect::<Result<Vec<_>>>()?;
        let kinds: Vec<Kind> = types.iter().map(|found| found.kind).collect();
        let (is_method, all) = (call.target.is_some(), |kind| kinds.iter().all(|it| it.may_be(kind)));
        Ok(match (&*call.func_name, &kinds[..]) {
            (op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT | op::NOT_STRICTLY_FALSE, _) if all(Kind::Bool) => {
                Kind::Bool
            }
            (op::CONDITIONAL, &[test, yes, no]) if test.may_be(Kind::Bool) => {
                Some(yes).filter(|yes| *yes == no).unwrap_or(Kind::Unknown)
            }
            (op::EQUALS | op::NOT_EQUALS, &[left, right]) => compare(left, right)?,
            (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, &[left, right]) => {
                let answer = compare(left, right)?;
                if left == Kind::Text || right == Kind::Text {
                    check_text_order(&call.args)?;
                }
                answer
            }
            (op::IN, &[element, whole]) if whole.may_be(Kind::Collection) => compare(element, types[1].element)?,
            (op::NEGATE, &[number]) if number.is_number() || number == Kind::Unknown => number,
            (name, &[left, right]) if is_arithmetic(name) && fits_arithmetic(name, left, right) => {
                if left == Kind::Unknown { right } else { left }
            }
            ("size", &[of]) if of.may_be(Kind::Text) || of.may_be(Kind::Collection) => Kind::Integer,
            ("contains" | "startsWith" | "endsWith", [_, _]) if is_method && all(Kind::Text) => Kind::Bool,
            ("matches", [_, _]) if all(Kind::Text) => check_pattern(call.args.last().and_then(text_of))?,
            ("int" | "uint", [_]) if !is_method => Kind::Integer,
            ("double", [_]) if !is_method => Kind::Double,
            ("string", [_]) if !is_method => Kind::Text,
            ("bool", [_]) if !is_method => Kind::Bool,
            (name, _) => return Err(misused(name, &kinds)),
        })
    }
}

fn kind_of(literal: &LiteralValue) -> Kind {
    match literal {
        LiteralValue::Boolean(_) => Kind::Bool,
        LiteralValue::Bytes(_) => Kind::Bytes,
        LiteralValue::Double(_) => Kind::Double,
        LiteralValue::Int(_) | LiteralValue::UInt(_) => Kind::Integer,
        LiteralValue::Null => Kind::Null,
        LiteralValue::String(_) => Kind::Text,
    }
}

/// The text of a literal in quotes.
pub(super) fn text_of(part: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &part.expr { Some(text.inner()) } else { None }
}

/// Replaces `part` with a call of `function` on it.
fn guard(part: &mut IdedExpr, function: &str) {
    let args = vec![std::mem::take(part)];
    part.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args });
}

fn is_arithmetic(function: &str) -> bool {
    [op::ADD, op::SUBSTRACT, op::MULTIPLY, op::DIVIDE, op::MODULO].contains(&function)
}

fn fits_arithmetic(function: &str, left: Kind, right: Kind) -> bool {
    let fits = |kind: Kind| match kind {
        Kind::Integer | Kind::Double | Kind::Unknown => true,
        Kind::Text | Kind::Collection | Kind::Bytes => function == op::ADD,
        Kind::Bool | Kind::Members | Kind::Null => false,
    };
    left.may_be(right) && fits(left) && fits(right)
}

fn compare(left: Kind, right: Kind) -> Result<Kind> {
    if left.may_be(right) || (left.is_number() && right.is_number()) {
        return Ok(Kind::Bool);
    }
    let error = Error::invalid(format!("the expression compares {} with {}", left.name(), right.name()));
    Err(match (left, right) {
        (Kind::Null, _) | (_, Kind::Null) => error.with_help("test whether a member is there with `has(input.amount)`"),
        (Kind::Text, _) | (_, Kind::Text) => error.with_help(CONVERT),
        _ => error,
    })
}

/// Texts are ordered letter by letter. That is refused unless one side shows that it is meant.
fn check_text_order(operands: &[IdedExpr]) -> Result<()> {
    let is_meant = |operand: &IdedExpr| match &operand.expr {
        Expr::Call(call) => call.func_name == "string",
        _ => text_of(operand).is_some_and(|text| text.parse::<f64>().is_err()),
    };
    if operands.iter().any(is_meant) {
        return Ok(());
    }
    Err(Error::invalid("texts are compared letter by letter, so that \"9\" > \"10\"").with_help(
        "write `double(input.amount) > double(input.limit)` for numbers, or `string(input.day) > input.due` for texts",
    ))
}

/// A pattern must be spelled out, because the cost of matching depends on it.
fn check_pattern(pattern: Option<&str>) -> Result<Kind> {
    let pattern = pattern.ok_or_else(|| Error::invalid("the pattern of `matches` must be a text in quotes"))?;
    regex::Regex::new(pattern).map(|_| Kind::Bool).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::invalid(format!("`{pattern:.80}` is not a regular expression: {cause}"))
    })
}

/// The error for a function that is unknown, or is given the wrong operands.
fn misused(function: &str, operands: &[Kind]) -> Error {
    if function.starts_with(char::is_alphabetic) && !FUNCTIONS.contains(&function) {
        let help = match nearest(function, FUNCTIONS) {
            Some(known) => format!("did you mean `{known}`?"),
            None => format!("the functions are {}", FUNCTIONS.join(", ")),
        };
        return Error::invalid(format!("the expression calls the unknown function `{function:.80}`")).with_help(help);
    }
    let names: Vec<_> = operands.iter().map(|kind| kind.name()).collect();
    let names = if names.is_empty() { "nothing".to_owned() } else { names.join(" and ") };
    let error = Error::invalid(format!("`{}` cannot be used like this, on {names}", function.trim_matches(['_', '@'])));
    match operands {
        [Kind::Integer, Kind::Double] | [Kind::Double, Kind::Integer] => error.with_help("write 2.0 in place of 2"),
        _ if FUNCTIONS.contains(&function) => {
            error.with_help("write `size(input.note)` or `input.note.contains(\"x\")`")
        }
        _ if operands.contains(&Kind::Text) => error.with_help(CONVERT),
        _ => error,
    }
}
