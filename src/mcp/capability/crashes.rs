//! Telling a tool's word that it failed from a report of trouble that may have come after it acted.
//!
//! Both are results with `isError`, so only the wording tells them apart. A wrong guess here only leaves a call in doubt.

use super::line::REFUSALS;

/// What Python's and Node's libraries say when a request may have arrived though its answer did not, in lower case.
const LOST_CONTACT: [&str; 6] =
    ["timed out", "timeouterror", "etimedout", "econnreset", "connection reset", "socket hang up"];

/// What a server seems to be built with.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Sdk {
    /// Version 1 of the Python SDK, which words a crash and a tool's own refusal alike.
    Python1,
    #[default]
    Other,
}

impl Sdk {
    /// A server of that SDK gives the SDK's version, such as `1.30.0`, as its own.
    pub(super) fn of_version(version: &str) -> Self {
        let minor = version.strip_prefix("1.").and_then(|rest| rest.split_once('.')).map(|(minor, _)| minor);
        if minor.is_some_and(|minor| minor != "0") { Self::Python1 } else { Self::Other }
    }

    /// Whether `tool` may have acted although its result is an error with this text.
    pub(super) fn leaves_outcome_open(self, complaint: &str, tool: &str) -> bool {
        // The TypeScript SDK wraps a JSON-RPC error, such as a timeout or its check of the output.
        let wrapped = complaint.strip_prefix("MCP error ").and_then(|rest| rest.split_once(": "));
        if let Some((Ok(code), message)) = wrapped.map(|(code, message)| (code.parse(), message)) {
            return !REFUSALS.contains(&code) && !message.starts_with("Input validation error");
        }
        // Version 2 of the Python SDK gives no reason for a crash. Both versions check the arguments before the call.
        if let Some(rest) = complaint.strip_prefix("Error executing tool ").and_then(|rest| rest.strip_prefix(tool)) {
            let reason = rest.trim_start_matches(':').trim();
            if reason.lines().next().is_some_and(|first| first.ends_with(&format!(" for {tool}Arguments"))) {
                return false;
            }
            if reason.is_empty() || self == Self::Python1 {
                return true;
            }
        }
        // The first is from the Python SDK, and the second from FastMCP.
        let is_crash =
            ["Output validation error", "Error calling tool"].iter().any(|start| complaint.starts_with(start));
        let lower_case = complaint.to_ascii_lowercase();
        is_crash || LOST_CONTACT.iter().any(|words| lower_case.contains(words))
    }
}
