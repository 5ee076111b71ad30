//! What serves a capability, and how that changed during a run.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Value;

/// The program behind a capability. Every member is empty for a function of the host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServedBy {
    /// The program and its arguments. For an MCP tool, they start the server.
    pub command: Vec<String>,
    /// The digest of each file that the command names, under the name that the command gives it. A file that is too
    /// large to hash, or cannot be read, has its size and time instead.
    pub files: Value,
    /// The folder in which the program runs.
    pub folder: String,
    /// The name of the MCP tool, if the capability is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
}

impl ServedBy {
    /// This, unless it stands for a function of the host.
    pub(crate) fn program(&self) -> Option<&Self> {
        Some(self).filter(|served_by| !served_by.command.is_empty())
    }
}

/// Shows the command, as a list, and the tool.
impl fmt::Display for ServedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.program(), &self.tool) {
            (None, _) => f.write_str("a function of the host"),
            (_, Some(tool)) => write!(f, "the tool {tool:?} of {:?}", self.command),
            (_, None) => write!(f, "{:?}", self.command),
        }
    }
}

/// A capability that is served by something other than when its run began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CapabilityChange {
    /// The capability's name.
    pub capability: String,
    /// What serves it since.
    pub now: ServedBy,
    /// What served it when the run began.
    pub was: ServedBy,
}

impl CapabilityChange {
    /// What differs, a sentence each. Escape them before they reach a terminal.
    pub fn differences(&self) -> Vec<String> {
        let Self { now, was, .. } = self;
        let mut found = Vec::new();
        if (&now.command, &now.tool) != (&was.command, &was.tool) {
            found.push(format!("it was {was}, and is {now}"));
        }
        if now.program().and(was.program()).is_some() && now.folder != was.folder {
            found.push(format!("its folder was {:?}, and is {:?}", was.folder, now.folder));
        }
        let is_same_command = now.command == was.command;
        for (name, digest) in now.files.iter() {
            match was.files.get(name) {
                Some(earlier) if earlier != digest => found.push(format!("{name:?} was {earlier}, and is {digest}")),
                None if is_same_command => found.push(format!("{name:?} is new, and is {digest}")),
                _ => {}
            }
        }
        let gone = was.files.iter().filter(|(name, _)| is_same_command && now.files.get(name).is_none());
        found.extend(gone.map(|(name, _)| format!("{name:?} is gone")));
        found
    }
}
