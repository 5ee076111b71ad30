//! The files around the one that is being read, for formats that spread a conversation over several.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};

/// Where a file lies, in a folder or a zip.
pub(crate) trait RelatedFiles {
    /// The path of the file that is being read. A stream has none.
    fn path(&self) -> Option<&Path>;

    /// The name of the folder that holds it.
    fn folder_name(&self) -> Option<String>;

    /// The other files within reach whose names hold `id`, which is a UUID or the id of a subagent.
    fn named_with(&self, id: &str) -> Vec<RelatedFile>;

    /// Opens one of those files, and unpacks it if it is compressed.
    fn open(&self, path: &Path) -> Result<Box<dyn Read + '_>>;
}

pub(crate) struct RelatedFile {
    pub(crate) path: PathBuf,
    /// Whether this import reads it too, as it does the files of its folder or zip.
    pub(crate) is_imported: bool,
}

/// The neighbours of a stream.
pub(crate) struct NoRelatedFiles;

impl RelatedFiles for NoRelatedFiles {
    fn path(&self) -> Option<&Path> {
        None
    }

    fn folder_name(&self) -> Option<String> {
        None
    }

    fn named_with(&self, _: &str) -> Vec<RelatedFile> {
        Vec::new()
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Read + '_>> {
        Err(Error::invalid(format!("{} is not within reach of a stream", path.display())))
    }
}
