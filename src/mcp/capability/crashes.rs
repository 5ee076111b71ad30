//! Telling a tool's deliberate failure from a crash, which may have come after the tool acted.
//!
//! Both arrive as results with `isError`, so only their wording tells them apart. Mistaking a failure for a crash does
//! no more harm than to leave a call in doubt.

use super::line::REFUSALS;

/// What Python's and Node's libraries say when a request may have arrived though its answer did not, in lower case.
const LOST_CONTACT: [&str; 6] =
    ["timed out", "timeouterror", "etimedout", "econnreset", "connection reset", "socket hang up"];

/// The SDK with which a server seems to be built.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Sdk {
    /// Version 1 of the Python SDK, which words a crash and a tool's own refusal alike.
    Python1,
    #[default]
    Other,
}

impl Sdk {
    /// Guesses the SDK from the version that a server reports. A server built with version 1 of the Python SDK reports
    /// the SDK's version, such as `1.30.0`, as its own.
    pub(super) fn of_version(version: &str) -> Self {
        let minor = version.strip_prefix("1.").and_then(|rest| rest.split_once('.')).map(|(minor, _)| minor);
        if minor.is_some_and(|minor| minor != "0") { Self::Python1 } else { Self::Other }
    }

    /// Whether `tool` may have acted although its result is an error with this text.
    pub(super) fn leaves_outcome_open(self, complaint: &str, tool: &str) -> bool {
        // The TypeScript SDK puts a JSON-RPC error, such as a timeout or a failed check of the output, into the text.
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
        // The first of these beginnings is from the Python SDK, and the second is from FastMCP.
        let is_crash =
            ["Output validation error", "Error calling tool"].iter().any(|start| complaint.starts_with(start));
        let lower_case = complaint.to_ascii_lowercase();
        is_crash || LOST_CONTACT.iter().any(|words| lower_case.contains(words))
    }
}
