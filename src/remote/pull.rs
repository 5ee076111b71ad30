//! Pulling: downloading the leaves that an archive lacks, and then committing all of them or none.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use tempfile::TempPath;

use super::apply::{Download, decode};
use super::bucket::Bucket;
use super::compare::{Overlap, find_overlap, require_adjacent, segments_from};
use super::layout::{Kind, Name, Part, Pieces, RemoteSegment, altered};
use super::pieces;
use super::spool::Spool;
use super::threads::{LIGHT_THREADS, concurrently, on_own_thread};
use super::{Remote, TransferPhase};
use crate::archive::{Identity, OpenOptions, Reader, follow};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::files;
use crate::base::key::VerifierKey;
use crate::format::leaf::{Erasure, Erasures, Leaf};
use crate::format::tlog::{self, Checkpoint};

/// How many times a pull may start over. What looks like damage may be a push that landed meanwhile, or a bad file that
/// an earlier pull left in the spool.
const RESTARTS: usize = 3;

/// What a pull did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pulled {
    /// The checkpoint at which both the archive and the remote end.
    pub checkpoint: Checkpoint,
    /// How many leaves this pull added.
    pub leaves: u64,
    /// How many bytes it downloaded.
    pub bytes: u64,
    /// Whether it created the archive.
    pub created: bool,
    /// Whether the archive is a follower now.
    pub follower: bool,
    /// The sorted ids of the ROMs, runs and streams whose content the archive held until this pull erased it.
    pub erased: Vec<String>,
}

/// What the archive is once a pull has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Afterwards {
    Follower,
    Writer,
}

pub(super) fn pull(options: &OpenOptions, path: &Path, remote: &Remote, afterwards: Afterwards) -> Result<Pulled> {
    on_own_thread(|| {
        let (bucket, spool) = (Bucket::for_reading(remote)?, Spool::open(path, options.timeout())?);
        Pull { options, path, bucket: &bucket, spool: &spool, afterwards, seen_end: None }.run()
    })
    .inspect(|Pulled { leaves, bytes, created, follower, erased, .. }| {
        tracing::info!(%remote, leaves, bytes, created, follower, erased = erased.len(), "a pull ended");
    })
    .inspect_err(|error| tracing::warn!(%remote, code = error.code(), "a pull failed"))
    .map_err(|error| error.with_context(format_args!("cannot pull from {remote}")))
}

struct Pull<'a> {
    options: &'a OpenOptions,
    path: &'a Path,
    bucket: &'a Bucket<'a>,
    spool: &'a Spool,
    afterwards: Afterwards,
    /// The index at which the remote ended when the last download began.
    seen_end: Option<u64>,
}

impl Pull<'_> {
    fn run(mut self) -> Result<Pulled> {
        let mut restarts = 0;
        loop {
            let error = match self.attempt() {
                Ok(pulled) => return self.spool.clear().map(|()| pulled),
                // The downloads are not at fault, so they stay for the next pull.
                Err(error) if error.is_incidental() => return Err(error),
                Err(error) => error,
            };
            let (remote, code) = (self.bucket.remote, error.code());
            let may_be_stale = error.kind() == ErrorKind::Corrupt && restarts < RESTARTS;
            restarts += 1;
            // A push that landed meanwhile may have purged content, for an `erase` leaf that this attempt did not see.
            if may_be_stale && self.remote_has_grown()? {
                tracing::info!(%remote, code, "starting the pull again, because the remote has grown");
                continue;
            }
            let reused_files = self.spool.has_reused_files();
            self.spool.clear()?;
            if !(may_be_stale && reused_files) {
                return Err(error);
            }
            tracing::info!(%remote, code, "starting the pull again, without the earlier downloads");
        }
    }

    fn remote_has_grown(&mut self) -> Result<bool> {
        let Some(end) = self.seen_end.take() else { return Ok(false) };
        Ok(!self.bucket.list(Kind::Segment, end)?.is_empty())
    }

    fn attempt(&mut self) -> Result<Pulled> {
        if self.path.symlink_metadata().is_ok() { self.advance() } else { self.create() }
    }

    /// Builds a new archive in the spool, and moves it to its path once it is verified and durable.
    fn create(&mut self) -> Result<Pulled> {
        let segments = self.read_segments(None, &segments_from(self.bucket, 0)?)?;
        let Some(first) = segments.first().and_then(|segment| segment.parts().next()) else {
            return Err(Error::not_found("nothing has been pushed there"));
        };
        let identity = self.identify(&first)?;
        let download = self.download(&segments, 0, Some(first.leaves))?;
        let draft = self.spool.draft()?;
        let checkpoint = download.apply(&follow::create(self.options, &draft, identity.clone())?, self.afterwards)?;
        let named = File::options().write(true).open(&draft).and_then(|file| {
            file.sync_all()?;
            match TempPath::try_from_path(&draft)?.persist_noclobber(self.path) {
                // Without hard links, some file systems cannot refuse a name that is taken. Only the spool's lock then
                // keeps another pull from creating the archive.
                Err(refused) if self.path.symlink_metadata().is_err() => refused.path.persist(self.path)?,
                named => named?,
            }
            files::sync_folder_of(self.path)
        });
        named.map_err(|error| Error::io(format!("cannot create {}", self.path.display()), error))?;
        self.note_mirror(&identity, checkpoint.size());
        Ok(self.outcome(checkpoint, 0, self.afterwards))
    }

    /// Adds the new leaves to an archive that exists.
    fn advance(&mut self) -> Result<Pulled> {
        let reader = self.options.open_reader(self.path)?;
        reader.require_pinned()?;
        let (old_checkpoint, follower) = (reader.checkpoint()?, reader.is_follower()?);
        let size = old_checkpoint.size();
        let segments = match find_overlap(self.bucket, &reader, size)? {
            Some(Overlap { shared, later }) => self.read_segments(Some(shared), &later)?,
            None => Vec::new(),
        };
        let end = segments.last().map_or(0, RemoteSegment::end);
        if end < size {
            return Err(rolled_back(end, size, follower));
        }
        self.note_mirror(reader.identity(), end);
        if end == size {
            if self.afterwards == Afterwards::Writer {
                follow::stop_following(&follow::reopen(self.options, reader)?)?;
            } else if reader.has_unfinished_erasure()? {
                follow::reopen(self.options, reader)?.finish_earlier_erasure()?;
            }
            // A writer that gains no leaf stays a writer.
            return Ok(self.outcome(old_checkpoint, size, if follower { self.afterwards } else { Afterwards::Writer }));
        }
        // The first remote segment is the shared one. It has nothing new if it ends where the archive does.
        let new_segments = &segments[usize::from(segments[0].end() == size)..];
        let download = self.download(new_segments, size, None)?;
        let erased = ids_erased_by(&reader, &download.erasures)?;
        let checkpoint = download.apply(&follow::reopen(self.options, reader)?, self.afterwards)?;
        Ok(Pulled { erased, ..self.outcome(checkpoint, size, self.afterwards) })
    }

    /// Lists the remote as a mirror, so that an erasure after a take-over can name it.
    fn note_mirror(&self, archive: &Identity, leaves: u64) {
        let mirror = self.bucket.as_mirror_of(archive);
        // A failure is ignored, so that a damaged list cannot stop the pull from applying its erasures. A later erasure
        // reports a list that cannot be read.
        let _ = mirror.note(&self.spool.archive, |mirror| mirror.leaves = leaves.max(mirror.leaves));
    }

    fn outcome(&self, checkpoint: Checkpoint, before: u64, afterwards: Afterwards) -> Pulled {
        let follower = afterwards == Afterwards::Follower;
        let (leaves, bytes) = (checkpoint.size() - before, self.bucket.received());
        Pulled { checkpoint, leaves, bytes, created: before == 0, follower, erased: Vec::new() }
    }

    /// Gives `first`, followed by the remote segments in `names`. Each must start where the one before it ends.
    fn read_segments(&self, first: Option<RemoteSegment>, names: &[Name]) -> Result<Vec<RemoteSegment>> {
        let mut segments = concurrently(LIGHT_THREADS, names.iter(), |name| self.bucket.segment(*name))?;
        if let Some(first) = first {
            segments.insert(0, first);
        }
        for pair in segments.windows(2) {
            require_adjacent(&pair[0], pair[1].name())?;
        }
        Ok(segments)
    }

    /// Reads the archive's identity from the remote's first leaf. *Untrusted* unless the trusted key names that
    /// archive.
    fn identify(&self, first: &Part) -> Result<Identity> {
        self.spool.fetch(self.bucket, first.leaves)?;
        let object = self.spool.read(first.leaves)?;
        let claimed = first.lines(&object)?.next().transpose()?.and_then(|line| {
            let Ok(Leaf::Archive(leaf)) = Leaf::decode(line.leaf) else { return None };
            Some((VerifierKey::new(&leaf.origin, leaf.root).ok()?, tlog::leaf_hash(line.leaf)))
        });
        let (verifier_key, first_leaf) = claimed.ok_or_else(|| altered("its first leaf names no archive"))?;
        if !self.options.pins(&verifier_key) {
            return Err(Error::untrusted("it does not hold an archive that the trusted key names")
                .with_cause(ErrorCause::UnknownArchive));
        }
        Ok(Identity { verifier_key, first_leaf, pinned: true })
    }

    /// Downloads into the spool the objects for the leaves from `start` on, and collects what those leaves erase.
    ///
    /// `fetched` is an object that this attempt has downloaded already. It is skipped, so that the spool does not count
    /// it as a file reused from an earlier attempt.
    fn download<'s>(&mut self, segments: &'s [RemoteSegment], start: u64, fetched: Option<Name>) -> Result<Download<'s>>
    where
        Self: 's,
    {
        let Self { bucket, spool, .. } = *self;
        let indexes = start..*self.seen_end.insert(segments.last().map_or(start, RemoteSegment::end));
        let download = Download { remote: bucket.remote, spool, segments, indexes, erasures: Erasures::default() };
        let reached = AtomicU64::new(start);
        download.report(TransferPhase::Downloading, start);
        let parts = segments.iter().flat_map(|segment| download.new_parts(segment));
        let found = concurrently(LIGHT_THREADS, parts, |part| {
            if fetched != Some(part.leaves) {
                spool.fetch(bucket, part.leaves)?;
            }
            let (mut erasures, mut pieced, mut count) = (Vec::new(), Vec::new(), 0);
            for line in part.lines(&spool.read(part.leaves)?)? {
                let line = line?;
                if line.index < start {
                    continue;
                }
                count += 1;
                match decode(&line)? {
                    Leaf::Erase(erase) => erasures.push(erase.target),
                    leaf => pieced.extend(Pieces::of(line.index, &leaf)),
                }
            }
            if let Some(name) = part.content {
                spool.fetch(bucket, name)?;
            }
            download.report(TransferPhase::Downloading, reached.fetch_add(count, Ordering::Relaxed) + count);
            Ok((erasures, pieced))
        })?;
        let (erased, pieced): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let mut erasures = Erasures::default();
        erasures.extend(erased.into_iter().flatten());
        let kept = pieced.into_iter().flatten().filter(|it| !erasures.covers(&Erasure::Content(it.digest)));
        self.download_pieces(&Vec::from_iter(kept))?;
        Ok(Download { erasures, ..download })
    }

    /// Downloads the pieces that the remote lists for `roms`, which are in ledger order. A ROM that repeats an earlier
    /// one's bytes has none, and any others that are missing show when the leaves are added.
    fn download_pieces(&self, roms: &[Pieces]) -> Result<()> {
        let Some((first, last)) = roms.first().zip(roms.last()) else { return Ok(()) };
        let stored = pieces::listed(self.bucket, &(first.index..last.index + 1))?;
        let names =
            roms.iter().flat_map(|rom| rom.each().map(|(name, _)| name).take_while(|name| stored.contains_key(name)));
        concurrently(LIGHT_THREADS, names, |name| self.spool.fetch(self.bucket, name)).map(drop)
    }
}

/// The ids of the archive's ROMs, runs and streams that lose their content by `erasures`.
fn ids_erased_by(reader: &Reader, erasures: &Erasures) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for erasure in erasures.iter() {
        match erasure {
            // An acknowledgement names again what the archive may have lost long ago.
            _ if reader.erasure(erasure)?.is_some() => {}
            Erasure::Content(digest) => {
                let names = reader.list_digest(*digest)?.into_iter().filter(|rom| !rom.is_erased());
                ids.extend(names.map(|rom| rom.id().to_string()));
            }
            Erasure::Name(id) => match reader.info_as_signed(id) {
                Err(error) if error.has_cause(&ErrorCause::RomNotFound) => {}
                held => ids.push(held?.id().to_string()),
            },
            Erasure::Run(run) if !reader.owners_of(erasure)?.is_empty() => ids.push(run.to_string()),
            Erasure::Events(events) if !reader.owners_of(erasure)?.is_empty() => ids.push(events.stream.to_string()),
            Erasure::Run(_) | Erasure::Events(_) | Erasure::Series(_) => {}
        }
    }
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

/// The error for a remote that ends before the archive does.
fn rolled_back(end: u64, size: u64, is_follower: bool) -> Error {
    let error = Error::diverged(format!("the remote has {end} leaves, fewer than the {size} that this archive holds"));
    if is_follower {
        error
            .with_code("ROLLED_BACK")
            .with_help("the remote was rolled back, or is not the one that this archive follows")
    } else {
        error.with_cause(ErrorCause::RemoteBehind)
    }
}
