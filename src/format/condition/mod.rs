//! Conditions on a call, written in the Common Expression Language (CEL). Nothing here does I/O.
//!
//! The `cel` crate parses and evaluates an expression. `check` refuses the expressions that would go wrong in silence,
//! and `cost` bounds the work of an evaluation before it begins. Deep verification evaluates a condition again, so the
//! result depends on nothing but the expression and its two values: not on the time, the machine or a hash's order.

mod check;
mod cost;
mod evaluate;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::record::Value;
use crate::base::error::{Error, Location, Result};
use crate::base::limits;
use check::Checked;

/// A question about a call that is about to be made, written in [CEL](https://cel.dev).
///
/// It can read `args`, the args of the plan's node, and `input`, the run's value. Every member of both is text, so
/// convert one before comparing it with a number.
///
/// ```
/// use romdb::Condition;
///
/// let is_large: Condition = "double(input.amount) > 100.0".parse()?;
/// assert!("input.amount > 100".parse::<Condition>().is_err());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Condition(Arc<Expression>);

struct Expression {
    text: String,
    /// A stored condition is compiled when it is first evaluated, since most readers of a run never evaluate one.
    compiled: OnceLock<Result<Checked>>,
}

impl Condition {
    fn unchecked(text: String) -> Self {
        Self(Arc::new(Expression { text, compiled: OnceLock::new() }))
    }

    fn compiled(&self) -> Result<&Checked, &Error> {
        self.0.compiled.get_or_init(|| compile(&self.0.text)).as_ref()
    }

    /// Evaluates the condition. The error says why it cannot be evaluated, in words for a message.
    pub(crate) fn holds(&self, args: &Value, input: &Value) -> Result<bool, String> {
        let checked = self.compiled().map_err(|error| error.message().to_owned())?;
        let variables = checked.variables(args, input);
        if !cost::is_affordable(&checked.tree, &variables) {
            return Err("it could take too long on a value of this size".into());
        }
        evaluate::evaluate(&checked.tree, &variables)
    }
}

fn compile(text: &str) -> Result<Checked> {
    limits::check("the expression", text.len(), limits::CONDITION_BYTES)?;
    // The crate's other parser overflows the stack on ten pairs of brackets in a debug build.
    let parser = cel::parser::PrattParser::new().max_recursion_depth(check::MOST_DEPTH as u16);
    let tree = parser.parse(text).map_err(|errors| match errors.errors.first() {
        Some(cel::ParseError { pos: (line, column), msg, .. }) => {
            let before = text.split_inclusive('\n').take(line.unsigned_abs().saturating_sub(1));
            let offset = before.map(str::len).sum::<usize>() + column.unsigned_abs().saturating_sub(1);
            let message = format!("not a CEL expression: {:.200}", msg.trim_start_matches("Syntax error: "));
            Error::invalid(message).with_location(Location::at(text, offset, None))
        }
        None => Error::invalid("not a CEL expression"),
    })?;
    let checked = check::check(tree)?;
    if !cost::is_affordable(&checked.tree, &checked.variables(&Value::new(), &Value::new())) {
        return Err(Error::limit("the expression could take too long, even on an empty value"));
    }
    Ok(checked)
}

/// # Errors
/// *Invalid* for a syntax error, with its place; for an unknown name or function; for a comparison of text with anything
/// else; and for an expression that gives neither true nor false. *Limit* for one that is too long or too costly.
impl FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let condition = Self::unchecked(text.to_owned());
        condition.compiled().map_err(Error::clone)?;
        Ok(condition)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.text)
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0.text, f)
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.0.text == other.0.text
    }
}

impl Eq for Condition {}

/// A [`Condition`] as a run's start stores it. Reading one checks nothing, and a bad one cannot be evaluated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StoredCondition(pub(crate) Condition);

impl Serialize for StoredCondition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for StoredCondition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self(Condition::unchecked(text)))
    }
}

impl std::ops::Deref for StoredCondition {
    type Target = Condition;

    fn deref(&self) -> &Condition {
        &self.0
    }
}
