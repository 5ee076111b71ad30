//! Pushing: publishing the leaves that a remote lacks, one remote segment at a time, and then checking the remote.

use std::sync::atomic::{AtomicU64, Ordering};

use object_store::{PutMode, PutPayload};
use serde::Serialize;

use super::bucket::{Bucket, Creation, WriteOutcome};
use super::check::{Check, LaterLeaves, Mender, Scope};
use super::compare::{Overlap, find_overlap};
use super::layout::{Kind, Name, RemoteSegment, altered};
use super::pieces::{self, Uploaded};
use super::purge::{delete_strays_if_whole, purge_erased};
use super::threads::on_own_thread;
use super::upload::{Purpose, Upload};
use super::{Remote, TransferPhase};
use crate::archive::{Mirror, Reader};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::format::tlog::Checkpoint;

/// How many times a push may start over. Its check can fail merely because the archive or the remote changed meanwhile.
const RESTARTS: usize = 5;

/// What a push did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pushed {
    /// The archive's checkpoint. The remote now has every leaf that it covers.
    pub checkpoint: Checkpoint,
    /// How many leaves this push added.
    pub leaves: u64,
    /// How many bytes it uploaded.
    pub bytes: u64,
    /// Whether the remote has leaves beyond the checkpoint, as it does when another copy of the archive is being
    /// written.
    pub behind: bool,
    /// How many objects it checked: their names and sizes, and with [`Remote::check_all`] their bytes.
    pub checked: u64,
    /// Whether those were all of the remote's objects. If not, the next push checks others.
    pub checked_all: bool,
    /// The sorted names of the objects that this push wrote again, because they were missing, damaged or held erased
    /// bytes.
    pub mended: Vec<String>,
    /// Whether the remote is listed in the file `ARCHIVE.mirrors`, so that a later erasure can name it. This is false
    /// if the list cannot be written, as when the archive's folder is read-only.
    pub remembered: bool,
}

pub(super) fn push(reader: &Reader, remote: &Remote) -> Result<Pushed> {
    reader.require_pinned()?;
    on_own_thread(|| {
        let bucket = &Bucket::for_writing(remote, reader.audience())?;
        let (checkpoint, mender) = (reader.checkpoint()?, Mender::new(bucket, reader));
        Push { reader, bucket, mender, checkpoint, leaves: 0, mirror_entry: None, met_damage: false }.run()
    })
    .inspect(|Pushed { leaves, bytes, behind, checked, mended, .. }| {
        tracing::info!(%remote, leaves, bytes, behind, checked, mended = mended.len(), "a push ended");
    })
    .inspect_err(|error| tracing::warn!(%remote, code = error.code(), "a push failed"))
    .map_err(|error| error.with_context(format_args!("cannot push to {remote}")))
}

struct Push<'a> {
    reader: &'a Reader,
    bucket: &'a Bucket<'a>,
    mender: Mender<'a>,
    /// The checkpoint up to which to push. It moves forward if the push has to include later commits.
    checkpoint: Checkpoint,
    /// How many leaves this push has published.
    leaves: u64,
    /// The remote's entry in the archive's list of mirrors, if the list can be written.
    mirror_entry: Option<Mirror>,
    /// Whether damage on the remote made a purge fail. The check must then cover the whole remote, to find the damage.
    met_damage: bool,
}

/// The state of the remote once it has every leaf of the push's checkpoint.
struct Published {
    /// The last remote segment.
    tip: RemoteSegment,
    /// The first index of the remote segment that was the tip before this push. The check covers everything from here
    /// on.
    old_tip_first: u64,
    /// The remote's leaves beyond the checkpoint, if it has any.
    later_leaves: Option<LaterLeaves>,
}

/// How an attempt to publish remote segments ended.
enum Extended {
    /// The remote has every leaf of the push's checkpoint, and this is its tip.
    Fully(RemoteSegment),
    /// Another push was first to publish a remote segment at this index.
    Overtaken(u64),
}

impl Push<'_> {
    fn run(mut self) -> Result<Pushed> {
        let mut restarts = 0;
        loop {
            let published = self.publish()?;
            let error = match self.check(&published) {
                Ok(pushed) => return Ok(pushed),
                Err(error) => error,
            };
            // An erasure made meanwhile, here or on the remote, changes what the objects should hold.
            let may_be_stale = matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Busy) && restarts < RESTARTS;
            if !may_be_stale {
                return Err(error);
            }
            let newest = self.reader.checkpoint()?;
            if newest == self.checkpoint && self.bucket.list(Kind::Segment, published.tip.end())?.is_empty() {
                return Err(error);
            }
            (self.checkpoint, restarts) = (newest, restarts + 1);
            let (remote, code) = (self.bucket.remote, error.code());
            tracing::info!(%remote, code, "starting the push again, because the archive or the remote has grown");
        }
    }

    /// Brings the remote up to the push's checkpoint. If another push overtakes this one, the two are compared again.
    fn publish(&mut self) -> Result<Published> {
        let (mut overtaken_at, mut old_tip_first) = (None, None);
        loop {
            let tip = match self.find_overlap()? {
                Some(Overlap { shared, later }) if shared.end() > self.checkpoint.size() || !later.is_empty() => {
                    // The remote is longer than the checkpoint. Since this push began, another process may have written
                    // to this same archive and pushed that. The archive is then not behind.
                    let tip = later.last().map_or(Ok(shared.clone()), |last| self.bucket.segment(*last))?;
                    let now = self.reader.checkpoint()?;
                    if tip.end() <= now.size() && now != self.checkpoint {
                        self.checkpoint = now;
                        continue;
                    }
                    self.remember_leaves(self.checkpoint.size());
                    let later_leaves = LaterLeaves::read(self.bucket, self.checkpoint.size(), &shared, &later)?;
                    return Ok(Published { old_tip_first: tip.first, tip, later_leaves: Some(later_leaves) });
                }
                overlap => overlap.map(|overlap| overlap.shared),
            };
            if let Some(first) = overtaken_at.filter(|first| tip.as_ref().map_or(0, RemoteSegment::end) <= *first) {
                return Err(altered(format_args!("{} exists, but is not listed", Kind::Segment.at(first))));
            }
            let old_tip_first = *old_tip_first.get_or_insert(tip.as_ref().map_or(0, |tip| tip.first));
            match self.extend(tip)? {
                Extended::Fully(tip) => return Ok(Published { tip, old_tip_first, later_leaves: None }),
                Extended::Overtaken(first) => {
                    tracing::info!(remote = %self.bucket.remote, first, "another push was first to extend the remote");
                    overtaken_at = Some(first);
                }
            }
        }
    }

    /// Compares the remote with the archive. If a damaged tip prevents the comparison, the tip is mended first.
    fn find_overlap(&mut self) -> Result<Option<Overlap>> {
        let size = self.checkpoint.size();
        match find_overlap(self.bucket, self.reader, size) {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                let damaged = self.mender.damaged_tip(size)?.ok_or(error)?;
                self.remember_leaves(size);
                self.mender.mend_tip(damaged)?;
                find_overlap(self.bucket, self.reader, size)
            }
            overlap => overlap,
        }
    }

    /// Publishes remote segments after `tip`, until the remote has the push's checkpoint or another push overtakes this
    /// one.
    ///
    /// The strays and erasures of each remote segment are dealt with before the next one is published. So a killed push
    /// can leave such work undone only for the tip.
    fn extend(&mut self, mut tip: Option<RemoteSegment>) -> Result<Extended> {
        let bucket = self.bucket;
        let content_from =
            |tip: &Option<RemoteSegment>| bucket.list(Kind::Content, tip.as_ref().map_or(0, |tip| tip.first));
        let mut stored = content_from(&tip)?;
        if tip.is_none() {
            self.require_create_only()?;
        }
        loop {
            let archive_size = self.reader.checkpoint()?.size();
            let first = tip.as_ref().map_or(0, RemoteSegment::end);
            self.remember_leaves(if first < self.checkpoint.size() { archive_size } else { first });
            if let Some(tip) = &tip {
                self.tidy_after(tip, &stored)?;
                if first >= self.checkpoint.size() {
                    return Ok(Extended::Fully(tip.clone()));
                }
            }
            let segment = self.upload_parts(first, &stored)?;
            if segment.end() > archive_size
                || pieces::upload(bucket, self.reader, &(first..segment.end()))? == Uploaded::ErasedMeanwhile
            {
                // The remote segment had to include an erasure that was made during the upload. Its earlier parts may
                // hold the erased bytes, so it is packed again. The parts that change become strays.
                stored = content_from(&tip)?;
                continue;
            }
            if bucket.create(segment.name(), &segment.encode()?.into())? == Creation::NameTaken {
                delete_strays_if_whole(
                    bucket,
                    &bucket.segment(segment.name())?,
                    first + 1,
                    &bucket.list(Kind::Content, first)?,
                )?;
                return Ok(Extended::Overtaken(first));
            }
            self.leaves += segment.end() - first;
            if segment.end() > self.checkpoint.size() {
                self.checkpoint = segment.checkpoint.clone();
            }
            stored.retain(|name| name.first >= first);
            stored.extend(segment.parts().filter_map(|part| part.content));
            tip = Some(segment);
        }
    }

    /// Deletes the strays that the published `segment` leaves, and purges the content that it erases.
    fn tidy_after(&mut self, segment: &RemoteSegment, stored: &[Name]) -> Result<()> {
        delete_strays_if_whole(self.bucket, segment, segment.end(), stored)?;
        pieces::delete_unwanted(self.bucket, self.reader, &(segment.first..segment.end()), segment.end())?;
        match purge_erased(self.bucket, self.reader, segment) {
            Err(error) if error.kind() == ErrorKind::Corrupt => self.met_damage = true,
            done => done?,
        }
        Ok(())
    }

    /// Refuses a server that ignores create-only writes, since two diverged copies could overwrite each other there.
    ///
    /// The test is to create the same object twice. The object is a purge mark that belongs to no remote segment.
    fn require_create_only(&self) -> Result<()> {
        let (name, mark) = (Kind::Purged.of(0, Digest::of([])), PutPayload::new());
        self.bucket.create(name, &mark)?;
        if self.bucket.try_put(name, &mark, PutMode::Create)? == WriteOutcome::Written {
            return Err(Error::new(ErrorKind::Io, "the server overwrites an object that it was told only to create")
                .with_help("a remote needs a server that honours `If-None-Match: *`"));
        }
        Ok(())
    }

    /// Uploads the parts of the remote segment that starts at `first`. Content objects that are `stored` are reused.
    fn upload_parts(&self, first: u64, stored: &[Name]) -> Result<RemoteSegment> {
        let Self { reader, bucket, .. } = *self;
        let end = self.checkpoint.size();
        let (done, total) = (AtomicU64::new(self.leaves), self.leaves + (end - first));
        let report = |count| {
            let done = done.fetch_add(count, Ordering::Relaxed) + count;
            (bucket.remote.progress)(TransferPhase::Uploading, done, total.max(done));
        };
        report(0);
        let stored = stored.iter().copied().collect();
        Upload { reader, bucket, stored, purpose: Purpose::Extend }.parts(first..end, report)
    }

    /// Checks and mends the remote's objects, and builds the push's result.
    fn check(&mut self, Published { tip, old_tip_first, later_leaves }: &Published) -> Result<Pushed> {
        let scope = match &self.mirror_entry {
            _ if self.bucket.remote.check_all || self.met_damage => Scope::All,
            Some(mirror) => Scope::PageAt(mirror.check_from),
            None => Scope::AnyPage,
        };
        let checked = Check::new(&self.mender, tip, later_leaves.as_ref()).run(scope, *old_tip_first)?;
        self.update_mirror_entry(|mirror| mirror.check_from = checked.next_page);
        Ok(Pushed {
            checkpoint: self.checkpoint.clone(),
            leaves: self.leaves,
            bytes: self.bucket.sent(),
            behind: later_leaves.is_some(),
            checked: checked.objects,
            checked_all: checked.is_all,
            mended: self.mender.mended(),
            remembered: self.mirror_entry.is_some(),
        })
    }

    /// Records in the list of mirrors that the remote may hold the content of the first `leaves` leaves.
    fn remember_leaves(&mut self, leaves: u64) {
        if self.mirror_entry.as_ref().is_none_or(|mirror| mirror.leaves < leaves) {
            self.update_mirror_entry(|mirror| mirror.leaves = leaves.max(mirror.leaves));
        }
    }

    /// Changes the remote's entry in the list of mirrors. If the list cannot be written, the push goes on, and reports
    /// that in [`Pushed::remembered`].
    fn update_mirror_entry(&mut self, change: impl FnOnce(&mut Mirror)) {
        let (mirror, size) = (self.bucket.as_mirror_of(self.reader.identity()), self.checkpoint.size());
        let noted = mirror.note(self.reader.path(), |mirror| {
            mirror.leaves = size.max(mirror.leaves);
            change(mirror);
        });
        self.mirror_entry = noted.ok();
    }
}
