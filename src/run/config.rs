//! What a `romdb.toml` holds once it is read. The folder `config` does the reading.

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
}

impl Config {
    pub(crate) fn of(toolbox: Toolbox) -> Self {
        Self { toolbox }
    }

    /// The names of the capabilities, and which of them require approval.
    pub fn catalog(&self) -> Catalog {
        self.toolbox.catalog()
    }

    pub(crate) fn toolbox(&self) -> &Toolbox {
        &self.toolbox
    }
}
