//! The table that says what the file is.

use std::path::Path;

use redb::TableError;

use super::fault::damaged;
use super::table::Table;
use super::{Store, View};
use crate::base::error::{Error, ErrorCause, Result};

/// The version of the file format that this library writes.
pub(crate) const FORMAT_VERSION: u64 = 1;

const MAGIC: (&[u8], &[u8]) = (b"magic", b"romdb archive");
const FORMAT: &[u8] = b"format";
const FOLLOWER: &[u8] = b"follower";

pub(super) fn not_an_archive(path: &Path) -> Error {
    Error::invalid(format!("{} is not a romdb archive", path.display())).with_cause(ErrorCause::NotAnArchive)
}

pub(super) fn initialise(view: &mut View<'_>) -> Result<()> {
    view.create_tables()?;
    view.insert(Table::Meta, MAGIC.0, MAGIC.1)?;
    view.insert(Table::Meta, FORMAT, &FORMAT_VERSION.to_be_bytes())?;
    view.set_follower(false)
}

impl Store {
    /// Refuses another program's redb file, or a later format. `shown` is the path as the user gave it.
    pub(super) fn check_format(&self, shown: &Path) -> Result<()> {
        let has_meta = self.in_read(|connection, transaction| {
            connection.run(|| match transaction.open_table(Table::Meta.definition()) {
                Err(TableError::Storage(error)) => Err(error),
                other => Ok(other.is_ok()),
            })
        })?;
        self.read(|view| {
            if !has_meta || view.get(Table::Meta, MAGIC.0)?.as_deref() != Some(MAGIC.1) {
                return Err(not_an_archive(shown));
            }
            match view.get(Table::Meta, FORMAT)?.as_deref().map(super::row::number).transpose()? {
                Some(FORMAT_VERSION) => Ok(()),
                None | Some(0) => Err(damaged("it has no format version")),
                Some(version) => Err(Error::unsupported(format!(
                    "{} has format version {version}, and this romdb reads version {FORMAT_VERSION}",
                    shown.display()
                ))
                .with_help("use a later romdb")),
            }
        })
    }
}

impl View<'_> {
    /// Whether the archive mirrors another, and so takes no writes of its own.
    pub(crate) fn is_follower(&self) -> Result<bool> {
        match self.get(Table::Meta, FOLLOWER)?.as_deref() {
            Some([0]) => Ok(false),
            Some([1]) => Ok(true),
            _ => Err(damaged("it does not say whether it is a follower")),
        }
    }

    pub(crate) fn set_follower(&mut self, follower: bool) -> Result<()> {
        self.insert(Table::Meta, FOLLOWER, &[follower.into()]).map(drop)
    }
}
