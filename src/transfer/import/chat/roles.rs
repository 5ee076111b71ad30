//! Mapping the many names of roles to `user`, `assistant`, `system` and `tool`.

use std::borrow::Cow;

use super::transcript::one_line;

/// The longest role, and the longest tool's name in a result's label. Both are written many times, so they must be
/// short.
const NAME_BYTES: usize = 128;

pub(super) type Role = Cow<'static, str>;
pub(super) const USER: Role = Cow::Borrowed("user");
pub(super) const ASSISTANT: Role = Cow::Borrowed("assistant");
pub(super) const SYSTEM: Role = Cow::Borrowed("system");
pub(super) const TOOL: Role = Cow::Borrowed("tool");

/// The standard name for the role `name`. An unknown role keeps its own name.
pub(super) fn named(name: &str) -> Role {
    let is = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    if is(&["user", "human"]) {
        USER
    } else if is(&["assistant", "gpt", "chatgpt", "bing", "bard", "model", "function_call"]) {
        ASSISTANT
    } else if is(&["system", "developer"]) {
        SYSTEM
    } else if is(&["tool", "function", "observation"]) {
        TOOL
    } else {
        let name = one_line(shortened(name));
        if name.trim().is_empty() { "unknown".into() } else { name.trim().to_owned().into() }
    }
}

/// Cuts a name to [`NAME_BYTES`].
pub(super) fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(NAME_BYTES)]
}
