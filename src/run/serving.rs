//! Finding out what serves a capability: its command, its folder, and the digests of the files that the command names.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{Program, Toolbox};
use crate::archive::Reader;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::RunId;
use crate::base::limits;
use crate::base::sync::Mutex;
use crate::format::record::{CapabilityChange, Policy, ServedBy};

/// File times are coarse, so a file that was written less than this long ago may be written again under the same time.
const SETTLING: Duration = Duration::from_secs(2);

/// The program behind a capability.
pub(super) struct Serving {
    program: Program,
    tool: Option<String>,
    /// The digests found so far. A file is hashed again only when its stamp changes.
    known: Mutex<HashMap<PathBuf, (Stamp, Digest)>>,
}

/// What tells one state of a file from the next, without reading it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    bytes: u64,
    inode: u64,
    changed: SystemTime,
}

impl Stamp {
    /// Takes the time of the last change to the inode, which no program can set back.
    #[cfg(unix)]
    fn of(file: &Metadata) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;

        let since = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
        Some(Self { bytes: file.len(), inode: file.ino(), changed: SystemTime::UNIX_EPOCH.checked_add(since)? })
    }

    #[cfg(not(unix))]
    fn of(file: &Metadata) -> Option<Self> {
        Some(Self { bytes: file.len(), inode: 0, changed: file.modified().ok()? })
    }
}

impl Serving {
    pub(super) fn new(program: &Program, tool: Option<String>) -> Self {
        Self { program: program.clone(), tool, known: Mutex::default() }
    }

    pub(super) fn observe(&self) -> ServedBy {
        let Program { name, args, folder, .. } = &self.program;
        let values = args.iter().filter_map(|arg| Some(arg.split_once('=')?.1));
        let named = args.iter().map(String::as_str).chain(values).map(|word| (word, folder.join(word)));
        let files = named.chain(self.executable().map(|path| (&**name, path)));
        ServedBy {
            command: [name].into_iter().chain(args).cloned().collect(),
            files: files.filter_map(|(word, path)| Some((word, self.describe(path)?))).collect(),
            folder: folder.to_string_lossy().into_owned(),
            tool: self.tool.clone(),
        }
    }

    /// The file that starting the program would run.
    fn executable(&self) -> Option<PathBuf> {
        let Program { name, folder, .. } = &self.program;
        if name.contains(std::path::is_separator) {
            return Some(folder.join(name));
        }
        which::which_in(name, std::env::var_os("PATH"), folder).ok()
    }

    /// The digest of a file, or else its size and time. `None` if `path` is not a regular file.
    fn describe(&self, path: PathBuf) -> Option<String> {
        let file = path.metadata().ok().filter(Metadata::is_file)?;
        if let Some(digest) = self.digest(&path, &file) {
            return Some(digest.to_string());
        }
        let modified = file.modified().ok().and_then(|time| jiff::Timestamp::try_from(time).ok()).unwrap_or_default();
        Some(format!("{} bytes, modified {modified}", file.len()))
    }

    fn digest(&self, path: &Path, file: &Metadata) -> Option<Digest> {
        // The files of /proc and its like claim to be empty, and reading one may wait for ever.
        if file.len() == 0 {
            return Some(Digest::of([]));
        }
        let stamp = Stamp::of(file);
        if let Some((_, digest)) = self.known.lock().get(path).filter(|(known, _)| Some(*known) == stamp) {
            return Some(*digest);
        }
        let has_settled = stamp.filter(|stamp| stamp.changed.elapsed().is_ok_and(|age| age > SETTLING));
        let digest = hash(path, Some(file.len()).filter(|bytes| *bytes <= limits::SERVING_FILE_BYTES)?).ok()?;
        self.known.lock().extend(has_settled.map(|stamp| (path.to_owned(), (stamp, digest))));
        Some(digest)
    }
}

/// The digest of the first `bytes` of a file.
fn hash(path: &Path, bytes: u64) -> std::io::Result<Digest> {
    Digest::of_reader(std::io::Read::take(std::fs::File::open(path)?, bytes))
}

/// A proxy's server as its files are now. No host declares that server, so the run's own record says where they are.
///
/// Whoever wrote the record chose those paths, so a file's new digest is not given away. The program is left out, since
/// the proxy found it on its own PATH. `None` if the folder is not on this machine.
fn look_again(recorded: &ServedBy) -> Option<ServedBy> {
    let (folder, name) = (Some(Path::new(&recorded.folder)).filter(|it| it.is_dir())?, recorded.command.first()?);
    let (program, mut now) = (
        Program { name: name.clone(), args: Vec::new(), folder: folder.into(), timeout: Duration::ZERO },
        recorded.clone(),
    );
    let serving = Serving::new(&program, None);
    for (word, was) in recorded.files.iter().filter(|(word, _)| word != name || name.contains(std::path::is_separator))
    {
        if serving.describe(folder.join(word)).as_deref() != Some(was) {
            now.files.insert(word, "different now");
        }
    }
    Some(now)
}

/// The capabilities of `run` that `toolbox` would now serve with something other than when the run began.
pub(super) fn changes(toolbox: &Toolbox, reader: &Reader, run: &RunId) -> Result<Vec<CapabilityChange>> {
    let start = reader.start_of(&reader.numbered_segment(run, 0)?)?;
    let is_proxied = super::proxied::is_proxied(reader, run)?;
    let change = |Policy { name, served_by, .. }: &Policy| {
        let now = if is_proxied { look_again(served_by)? } else { toolbox.capabilities.get(name)?.observe() };
        start.change_to(name, &now)
    };
    Ok(start.capabilities.iter().filter_map(change).collect())
}
