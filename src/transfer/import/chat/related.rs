//! What a reader may know of other files, for formats that spread a conversation over several.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};

/// The place of the file that is being read, and a way to find the files that belong with it.
pub(crate) trait RelatedFiles {
    /// The path of the file that is being read. A stream has none.
    fn path(&self) -> Option<&Path>;

    /// The name of the folder that holds the file that is being read.
    fn folder_name(&self) -> Option<String>;

    /// The other files whose names hold `id`, which is a UUID or the id of a subagent.
    fn named_with(&self, id: &str) -> Vec<RelatedFile>;

    /// Opens one of those files, and unpacks it if it is compressed.
    fn open(&self, path: &Path) -> Result<Box<dyn Read + '_>>;
}

pub(crate) struct RelatedFile {
    pub(crate) path: PathBuf,
    /// Whether the file is part of this import's source, and so is imported itself.
    pub(crate) is_imported: bool,
}

/// For input that has no related files, such as a stream.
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
        Err(Error::internal(format_args!("{} was opened as a related file of input that has none", path.display())))
    }
}
