//! A tool's arguments, as rules and approvers see them and as they identify a call.

use std::collections::HashSet;

use serde::de::IgnoredAny;

use super::message::{ToolCall, fold};
use super::refusal::Refusal;
use crate::format::record::Value;
use crate::mcp::json::{self, Members};

pub(super) struct Arguments {
    /// The arguments as JSON with sorted keys and no white space. Numbers keep their digits.
    pub(super) exact: String,
    /// The arguments as a run's value, in which anything but a string is its JSON text.
    pub(super) value: Value,
    /// Whether `value` hides a difference: a string in it, such as `"1"` or `"null"`, reads as other JSON.
    pub(super) hides_types: bool,
    /// Whether a server could take one key for another. A rule might then test the member that the server ignores.
    pub(super) has_alike_keys: bool,
}

impl Arguments {
    /// Refuses arguments that an approver could not be shown faithfully.
    pub(super) fn of(call: &ToolCall) -> Result<Self, Refusal> {
        let refusal = |fault: &str| Refusal::new("INVALID_ARGUMENTS", format!("the call was not made: {fault}"));
        let mut arguments = Self { exact: "{}".into(), value: Value::new(), hides_types: false, has_alike_keys: false };
        let Some(written) = call.arguments.as_deref() else { return Ok(arguments) };
        let members = Members::of(written).ok_or_else(|| refusal("its arguments must be an object, in Unicode"))?;
        let mut folded_keys = HashSet::new();
        for (key, member) in members.0 {
            if key.trim().is_empty() {
                return Err(refusal("an argument has a blank name"));
            }
            if arguments.value.get(&key).is_some() {
                return Err(refusal(&format!("the argument {key:.80?} is repeated")));
            }
            let text = if json::type_of(member.get()) == "string" {
                let halved = || refusal(&format!("the argument {key:.80?} has half of a surrogate pair"));
                let text: String = json::read(member).ok_or_else(halved)?;
                arguments.hides_types |= serde_json::from_str::<IgnoredAny>(&text).is_ok();
                text
            } else {
                json::compact(member)
            };
            arguments.has_alike_keys |= !folded_keys.insert(fold(&key));
            arguments.value.insert(key, text);
        }
        Ok(Self { exact: json::compact(written), ..arguments })
    }
}

/// Each member of a run's value as `key = text`. The value does not know a string from a number, so JSON would mislead.
pub(super) fn members(value: &Value) -> impl Iterator<Item = String> {
    value.iter().map(|(key, text)| format!("{key} = {text}"))
}
