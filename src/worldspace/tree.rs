//! The tree of objects: which paths exist, how each object is described, and which children it lists.

use wip_interface::Entry;

use super::Right;
use super::read_cache::Lease;
use super::view::View;
use crate::archive::{Filter, RomInfo};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RomKind, RunId};
use crate::base::stream_id::{AnyId, StreamId};
use crate::replay::DumpObject;

/// WIP requires a list of children to be complete. A kind with more namespaces than this therefore lists none.
const INDEXED_NAMESPACES: usize = 64;
/// In a stream's path, this stands for the start of its id.
pub const STREAMS_PATH: &str = "/streams/";

/// The object at a path.
pub enum Node {
    Root,
    Roms,
    Kind(RomKind),
    Namespace(RomKind),
    /// A path that no material has, but with which the paths of some begin.
    Folder,
    Rom(Box<RomInfo>),
    /// Bytes of a run that the run's dump refers to by digest, or the error that says why they cannot be read.
    DumpObject(Result<Lease<DumpObject>>),
    Runs,
    Run(RunId),
    Ledger,
    Streams,
    /// A namespace of streams, or a path that no stream has but with which the paths of some begin.
    StreamFolder,
    Stream(StreamId),
}

/// Where a ROM is in the tree.
pub(crate) fn path_of(id: &RomId) -> String {
    format!("/rom/{}/{}/{}", id.kind().scheme(), id.namespace(), id.name())
}

/// Where a stream is in the tree.
pub(crate) fn path_of_stream(id: &StreamId) -> String {
    format!("{STREAMS_PATH}{}/{}", id.namespace(), id.name())
}

pub fn entry(path: String) -> Result<Entry> {
    Entry::new(path).map_err(|error| Error::corrupt("a stored name is not a path").with_source(error))
}

pub fn rom_entry(id: &RomId) -> Result<Entry> {
    entry(path_of(id))
}

pub fn run_entry(id: &RunId) -> Result<Entry> {
    entry(format!("/runs/{id}"))
}

pub fn stream_entry(id: &StreamId) -> Result<Entry> {
    entry(path_of_stream(id))
}

/// Whether the subject may see any ROM below the object at `path`.
fn has_roms_under(view: &View, path: &str) -> Result<bool> {
    let mut roms = view.roms(&format!("{}/", path.trim_start_matches('/')), None, Filter::new());
    Ok(roms.find(|rom| rom.as_ref().map_or(true, |rom| view.shows(rom))).transpose()?.is_some())
}

/// All of `namespaces`, or none if there are too many to be children.
fn all_if_few(namespaces: impl Iterator<Item = Result<String>>) -> Result<std::vec::IntoIter<String>> {
    let names = namespaces.take(INDEXED_NAMESPACES + 1).collect::<Result<Vec<_>>>()?;
    Ok(if names.len() > INDEXED_NAMESPACES { Vec::new() } else { names }.into_iter())
}

impl Node {
    /// What the subject finds at a canonical path.
    pub fn at(view: &View, path: &str) -> Result<Option<Self>> {
        // Parsing an id accepts several spellings, but only the stored spelling names an object.
        let id = |scheme, namespace, name: &str| {
            let id = RomId::new(RomKind::from_scheme(scheme)?, namespace, name).ok()?;
            ((id.namespace(), id.name()) == (namespace, name)).then_some(id)
        };
        let rom = |rom| match view.rom(&rom) {
            Err(error) if error.has_cause(&ErrorCause::RomNotFound) => Ok(None),
            found => found.map(|info| Some(Self::Rom(Box::new(info)))),
        };
        Ok(match path.splitn(5, '/').skip(1).collect::<Vec<_>>()[..] {
            [""] => Some(Self::Root),
            ["rom"] => Some(Self::Roms),
            ["rom", digest] if digest.starts_with("sha256:") => {
                let Ok(digest) = digest.parse::<Digest>() else { return Ok(None) };
                rom(digest.into())?.map_or_else(|| Self::dump_object(view, digest), |rom| Ok(Some(rom)))?
            }
            ["rom", scheme] => RomKind::from_scheme(scheme).map(Self::Kind),
            ["rom", scheme, namespace] => match id(scheme, namespace, "name") {
                Some(id) if has_roms_under(view, path)? => Some(Self::Namespace(id.kind())),
                _ => None,
            },
            ["rom", scheme, namespace, name] => {
                match id(scheme, namespace, name).map_or(Ok(None), |id| rom(id.into()))? {
                    None if id(scheme, namespace, &format!("{name}/x")).is_some() && has_roms_under(view, path)? => {
                        Some(Self::Folder)
                    }
                    found => found,
                }
            }
            ["runs"] => Some(Self::Runs),
            ["runs", run] => match run.parse() {
                Ok(run) if view.has_run(&run)? => Some(Self::Run(run)),
                _ => None,
            },
            ["ledger"] => Some(Self::Ledger),
            ["streams"] => Some(Self::Streams),
            ["streams", ..] => Self::among_streams(view, &path.replacen(STREAMS_PATH, StreamId::PREFIX, 1))?,
            _ => None,
        })
    }

    /// The stream whose id is exactly `text`, or else the folder of the streams below that.
    fn among_streams(view: &View, text: &str) -> Result<Option<Self>> {
        if let Some(id) = text.parse::<StreamId>().ok().filter(|id| id.as_str() == text)
            && view.stream_end(&id)? > 0
        {
            return Ok(Some(Self::Stream(id)));
        }
        Ok(view.streams(&format!("{text}/"), None, Filter::new()).next().transpose()?.map(|_| Self::StreamFolder))
    }

    /// The bytes that a dump refers to by `digest`. They are a run's content, so they exist only for a subject that may
    /// read that run.
    fn dump_object(view: &View, digest: Digest) -> Result<Option<Self>> {
        if !view.subject.may(Right::Read) {
            return Ok(None);
        }
        let found = match view.space.read_cache.dump_object(view.archive(), digest, |run| view.has_run(run)) {
            Ok(object) => Ok(object),
            Err(error) if error.has_cause(&ErrorCause::RomNotFound) => return Ok(None),
            Err(error) if error.kind() == ErrorKind::Erased => Err(error),
            Err(error) if error.kind() == ErrorKind::Untrusted => Err(view.redacted(error)),
            Err(error) => return Err(error),
        };
        Ok(Some(Self::DumpObject(found)))
    }

    /// The children that observing this object lists, by name. ROMs, runs and streams are never listed as children.
    pub fn children(&self, view: &View) -> Result<Vec<(String, Self)>> {
        Ok(match *self {
            Self::Root => {
                vec![
                    ("rom".into(), Self::Roms),
                    ("runs".into(), Self::Runs),
                    ("ledger".into(), Self::Ledger),
                    ("streams".into(), Self::Streams),
                ]
            }
            Self::Roms => RomKind::ALL.iter().map(|&kind| (kind.scheme().into(), Self::Kind(kind))).collect(),
            // Dumps have a namespace for each run.
            Self::Kind(kind) if kind != RomKind::Dump => {
                all_if_few(view.namespaces(kind, None))?.map(|name| (name, Self::Namespace(kind))).collect()
            }
            Self::Streams => all_if_few(view.stream_namespaces(None))?.map(|name| (name, Self::StreamFolder)).collect(),
            _ => Vec::new(),
        })
    }

    pub fn description(&self) -> String {
        match self {
            Self::Root => "A signed archive of an AI agent's plans, histories, runs and streams".into(),
            Self::Roms => {
                "Content under write-once names. /rom/sha256:HEX finds a ROM, or what a dump refers to, by its digest"
                    .into()
            }
            Self::Kind(RomKind::Plan) => "Plans: pipelines in JSON, which are validated, proposed and then run".into(),
            Self::Kind(RomKind::Dump) => "Replay dumps of runs".into(),
            Self::Kind(RomKind::History) => "Chat histories".into(),
            Self::Kind(RomKind::Material) => "Materials: any bytes that runs can pin".into(),
            Self::Namespace(kind) => format!("A namespace of {kind} ROMs; `list` gives them"),
            Self::Folder => "A folder of materials; `list` gives them".into(),
            Self::Rom(rom) if rom.is_erased() => format!("An erased {}, {}", rom.id().kind(), rom.digest()),
            Self::Rom(rom) => format!("A {} of {} bytes, {}", rom.id().kind(), rom.size(), rom.digest()),
            Self::DumpObject(Ok(object)) => format!("{} bytes that {} refers to", object.bytes().len(), object.dump()),
            Self::DumpObject(Err(error)) => format!("Bytes that a dump refers to, which are {}", error.kind()),
            Self::Runs => "Runs of plans; `list` gives them".into(),
            Self::Run(_) => "A run of a plan; `inspect` tells where it stands".into(),
            Self::Ledger => "The signed log of every change".into(),
            Self::Streams => "Streams: append-only logs of events, in which any agent records what happens".into(),
            Self::StreamFolder => "A namespace or a folder of streams; `list` gives them".into(),
            Self::Stream(_) => "A stream; `events` reads it, and `append` on /streams adds to it".into(),
        }
    }

    /// The object's identity apart from its path. It shows that a ROM is the same object under its name and its digest.
    pub fn reference(&self) -> Option<String> {
        match self {
            Self::Rom(rom) => Some(rom.id().to_string()),
            Self::Run(run) => Some(format!("run:{run}")),
            Self::Stream(stream) => Some(stream.to_string()),
            _ => None,
        }
    }

    /// Whether the object has an id, and so can have labels.
    pub fn has_id(&self) -> bool {
        matches!(self, Self::Rom(_) | Self::Run(_) | Self::Stream(_))
    }

    pub fn is_rom(&self, kind: RomKind) -> bool {
        matches!(self, Self::Rom(rom) if rom.id().kind() == kind)
    }
}

pub fn entry_of(id: &AnyId) -> Result<Entry> {
    match id {
        AnyId::Rom(rom) => rom_entry(rom),
        AnyId::Run(run) => run_entry(run),
        AnyId::Stream(stream) => stream_entry(stream),
    }
}
