//! What a `romdb.toml` holds once it is read. The folder `config` does the reading.

use super::ToolRule;
use super::host::Toolbox;
use crate::format::plan::Catalog;

/// The contents of a `romdb.toml`. Give it to [`Host::config`](super::Host::config).
///
/// Loading starts no program. The `[server]` and `[subject.NAME]` tables are left to the server.
///
/// ```
/// let toml = "[capability.Date]\ncommand = ['date']\nstdout = 'date'";
/// assert!(romdb::Config::parse(toml, ".")?.catalog().contains("Date"));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config {
    toolbox: Toolbox,
    tool_rules: Vec<ToolRule>,
}

impl Config {
    pub(crate) fn of(toolbox: Toolbox, tool_rules: Vec<ToolRule>) -> Self {
        Self { toolbox, tool_rules }
    }

    pub(crate) fn tool_rules(&self) -> &[ToolRule] {
        &self.tool_rules
    }

    /// The names of the capabilities, and which of them require approval.
    pub fn catalog(&self) -> Catalog {
        self.toolbox.catalog()
    }

    pub(crate) fn toolbox(&self) -> &Toolbox {
        &self.toolbox
    }
}
