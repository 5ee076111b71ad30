//! Repairing an archive from a mirror, by way of a private copy of that mirror.

use std::path::Path;
use std::{fs, io};

use super::Remote;
use super::pull::{self, Afterwards};
use super::spool::Spool;
use crate::archive::OpenOptions;
use crate::audit::{RepairReport, open_for_repair};
use crate::base::error::Result;

pub(super) fn repair(options: &OpenOptions, path: &Path, remote: &Remote) -> Result<RepairReport> {
    // The archive is looked at first, so that a mistaken path or key costs no download.
    let trusted = open_for_repair(options, path)?.verifier_key().clone();
    let options = options.clone().trust(trusted);
    // An erasure reports the spool, so a copy that a killed repair leaves there is not forgotten.
    let spool = Spool::open(path, options.timeout())?;
    let folder = spool.folder.join("repair");
    let remove = || {
        fs::remove_dir_all(&folder)
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    };
    remove().and_then(|()| fs::create_dir(&folder)).map_err(|error| spool.failed(error))?;
    let copy = folder.join("mirror.romdb");
    let pulled = pull::pull(&options, &copy, remote, Afterwards::Follower);
    let repaired = pulled.and_then(|_| options.repair(path, Some(&options.open_reader(&copy)?)));
    let removed = remove().map_err(|error| spool.failed(error)).and_then(|()| spool.clear());
    repaired.and_then(|report| removed.map(|()| report))
}
