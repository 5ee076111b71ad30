//! Evaluating a checked expression with the `cel` crate.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr, ResolveResult, Value as Cel};

use super::check::NAMES;
use crate::format::record::Value;

/// `args` and `input`.
pub(super) type Variables = [Value; 2];

/// The guard around each computed double. Every comparison with NaN is false, so an amount of "NaN" would otherwise
/// never be large. No expression can spell a name that begins with `@`.
pub(super) const NOT_NAN: &str = "@not_nan";
/// The guard around what a macro goes through. The crate would take a map's keys in a random order.
pub(super) const IN_ORDER: &str = "@in_order";

pub(super) fn evaluate(tree: &IdedExpr, variables: &Variables) -> Result<bool, String> {
    static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

    let mut context = Context::with_env(STANDARD.clone());
    let declared = context.add_function(NOT_NAN, not_nan).and_then(|()| context.add_function(IN_ORDER, in_order));
    declared.map_err(|error| error.to_string())?;
    for (name, value) in NAMES.into_iter().zip(variables) {
        context.add_variable_from_value(name, value.iter().collect::<HashMap<_, _>>());
    }
    match context.resolve(tree) {
        Ok(Cel::Bool(answer)) => Ok(answer),
        Ok(_) => Err("it gives neither true nor false".into()),
        Err(ExecutionError::NoSuchKey(key)) => Err(format!("there is no member `{key:.80}`")),
        Err(ExecutionError::FunctionError { function, message }) => Err(format!("`{function}`: {message:.200}")),
        Err(error) => Err(format!("{:.200}", error.to_string())),
    }
}

fn not_nan(value: Cel) -> ResolveResult {
    match value {
        Cel::Float(number) if number.is_nan() => Err(ExecutionError::function_error("double", "NaN is not a number")),
        value => Ok(value),
    }
}

fn in_order(range: Cel) -> ResolveResult {
    let Cel::Map(members) = range else { return Ok(range) };
    let mut keys: Vec<_> = members.map.keys().collect();
    keys.sort();
    Ok(keys.into())
}
