//! The options of an import.

use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::time::Timestamp;
use crate::format::plan::Catalog;

/// How to import.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ImportOptions {
    pub(super) namespace: Option<String>,
    pub(super) default_time: Option<Timestamp>,
    pub(super) catalog: Catalog,
    pub(super) prefixes: Vec<String>,
}

impl ImportOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The namespace for the conversations of a chat export. The default is `chats`, or for
    /// [a stream](crate::Archive::import_stream) its own. ROMs from a tree or another archive keep their own ids.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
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
    /// the plans that they call and the streams that hold their originals, and the streams whose ids begin with
    /// `prefix`. Each use adds a prefix.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefixes.push(prefix.into());
        self
    }

    pub(super) fn namespace_or_default(&self) -> &str {
        self.namespace.as_deref().unwrap_or("chats")
    }

    /// Checks the options for a source that is not another archive.
    pub(super) fn check_for_files(&self) -> Result<()> {
        RomId::new(RomKind::History, self.namespace_or_default(), "name")?;
        if self.prefixes.is_empty() { Ok(()) } else { Err(Error::invalid("a prefix applies only to another archive")) }
    }
}
