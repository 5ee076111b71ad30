//! Finding and reading `romdb.toml`. The file can start any program, so it matters who could have written it.

use std::fs::File;
use std::path::{Path, PathBuf};

use romdb::{Error, Result, limits};

use crate::input::Input;

const DEFAULT_NAME: &str = "romdb.toml";

/// The configuration file that a command is to use.
#[derive(Clone, Debug)]
pub struct ConfigFile {
    path: PathBuf,
    /// Whether the user named the file with `--config`, and so vouches for it.
    is_named: bool,
}

impl ConfigFile {
    /// The file named with `--config`, or else `romdb.toml` if the current folder has one.
    pub fn find(named: Option<&Path>) -> Option<Self> {
        let path = named.or_else(|| Some(Path::new(DEFAULT_NAME)).filter(|path| path.exists()))?;
        Some(Self { path: path.to_owned(), is_named: named.is_some() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder in which the file's programs run.
    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// Reads the file. Unless the user named it, the file is refused if another user could have written it.
    pub fn read(&self) -> Result<Input> {
        let name = self.path.display().to_string();
        let failed = |error| Error::io(format!("cannot read {name}"), error);
        // Check the directory entry before opening it. It may be another user's link, or a pipe on which `open` blocks.
        self.require_own(&self.path.symlink_metadata().map_err(failed)?)?;
        let file = File::open(&self.path).map_err(failed)?;
        self.require_own(&file.metadata().map_err(failed)?)?;
        Input::from_file(name, file, limits::PLAN_BYTES)
    }

    #[cfg(unix)]
    fn require_own(&self, metadata: &std::fs::Metadata) -> Result<()> {
        use std::os::unix::fs::MetadataExt;
        let (owner, path) = (metadata.uid(), self.path.display());
        let (cause, cure) = if self.is_named {
            return Ok(());
        } else if owner != 0 && owner != rustix::process::geteuid().as_raw() {
            (format!("another user (uid {owner}) owns it"), String::new())
        } else if !metadata.is_symlink() && metadata.mode() & 0o002 != 0 {
            ("anyone can write to it".to_owned(), format!("run `chmod o-w {path}`, or "))
        } else {
            return Ok(());
        };
        Err(Error::new(romdb::ErrorKind::Untrusted, format!("{path} is not used, because {cause}")).with_help(format!(
            "it can start any program, so read it first; then {cure}name it with `--config {path}`"
        )))
    }

    #[cfg(not(unix))]
    fn require_own(&self, _: &std::fs::Metadata) -> Result<()> {
        let _ = self.is_named;
        Ok(())
    }
}
