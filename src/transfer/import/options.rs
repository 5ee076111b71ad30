//! The options of an import.

use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::time::Timestamp;
use crate::format::plan::Catalog;

/// How to import.
#[derive(Clone, Debug)]
#[must_use]
pub struct ImportOptions {
    pub(super) namespace: String,
    pub(super) default_time: Option<Timestamp>,
    pub(super) catalog: Catalog,
    pub(super) prefixes: Vec<String>,
}

impl Default for ImportOptions {
    fn default() -> Self {
        Self { namespace: "chats".into(), default_time: None, catalog: Catalog::new(), prefixes: Vec::new() }
    }
}

impl ImportOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The namespace for the conversations of a chat export. The default is `chats`. ROMs from a tree or another
    /// archive keep their own ids.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// The time to use for messages that have none in a chat export. The default is the Unix epoch, never the current
    /// time.
    pub fn generated_at(mut self, time: Timestamp) -> Self {
        self.default_time = Some(time);
        self
    }

    /// The catalog that imported plans are checked against. By default, they may call no capability.
    pub fn catalog(mut self, catalog: Catalog) -> Self {
        self.catalog = catalog;
        self
    }

    /// Takes from another archive only the ROMs that [`Reader::list`](crate::Reader::list) gives for `prefix`,
    /// and the plans that they call. Each use adds a prefix.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefixes.push(prefix.into());
        self
    }

    /// Checks the options for a source that is not another archive.
    pub(super) fn check_for_files(&self) -> Result<()> {
        RomId::new(RomKind::History, &self.namespace, "name")?;
        if self.prefixes.is_empty() { Ok(()) } else { Err(Error::invalid("a prefix applies only to another archive")) }
    }
}
