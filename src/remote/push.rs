//! Uploading what a remote lacks, a segment at a time: its parts first, and last the object that publishes them.

use std::sync::atomic::{AtomicU64, Ordering};

use object_store::{PutMode, PutPayload};
use serde::Serialize;

use super::bucket::Bucket;
use super::check::{Ahead, Check, Extent, Mender};
use super::compare::{Meeting, meet};
use super::layout::{Kind, Name, RemoteSegment, altered};
use super::purge::{carry_out_erasures, sweep};
use super::upload::{Purpose, Upload};
use super::work::on_own_thread;
use super::{Remote, TransferPhase};
use crate::archive::{Mirror, Reader};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::format::tlog::Checkpoint;

/// How often a push starts over because what its check refused may only have been out of date.
const RESTARTS: usize = 5;

/// What a push did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pushed {
    /// The archive's checkpoint, all of which the remote now has.
    pub checkpoint: Checkpoint,
    /// How many leaves this push added.
    pub leaves: u64,
    /// How many bytes it uploaded.
    pub bytes: u64,
    /// Whether the remote goes on past the checkpoint, as it does when another copy of the archive is being written.
    pub behind: bool,
    /// How many objects it checked: their names and sizes, and with [`Remote::check_all`] their bytes.
    pub checked: u64,
    /// Whether those were all of the remote's objects. If not, the next push checks others.
    pub checked_all: bool,
    /// The objects, sorted, that were missing or damaged or held erased bytes, and that it wrote again.
    pub mended: Vec<String>,
    /// Whether the remote is listed in the file `ARCHIVE.mirrors`, so that a later erasure can name it. It is not if
    /// the archive's folder is read-only.
    pub remembered: bool,
}

pub(super) fn push(reader: &Reader, remote: &Remote) -> Result<Pushed> {
    reader.require_pinned()?;
    on_own_thread(|| {
        let bucket = &Bucket::for_writing(remote, reader.audience())?;
        let (checkpoint, mender) = (reader.checkpoint()?, Mender::new(bucket, reader));
        Push { reader, bucket, mender, checkpoint, leaves: 0, noted: None, met_damage: false }.run()
    })
    .map_err(|error| error.with_context(format_args!("cannot push to {remote}")))
}

struct Push<'a> {
    reader: &'a Reader,
    bucket: &'a Bucket<'a>,
    mender: Mender<'a>,
    /// How far to push.
    checkpoint: Checkpoint,
    /// How many leaves have been published.
    leaves: u64,
    /// The remote's entry in the archive's list of mirrors, if the list can be written.
    noted: Option<Mirror>,
    /// Whether damage kept an erasure from being carried out. The check then has to reach it, wherever it is.
    met_damage: bool,
}

/// A remote that has all of the push's checkpoint.
struct Published {
    /// Its last segment.
    tip: RemoteSegment,
    /// Where the segment starts that was its last before this push.
    found_at: u64,
    /// What it has beyond the checkpoint, if anything.
    ahead: Option<Ahead>,
}

/// How an attempt to publish segments ended.
enum Extended {
    /// The remote has them all, and ends with this one.
    Fully(RemoteSegment),
    /// Another push came first to the segment that starts at this index.
    Overtaken(u64),
}

impl Push<'_> {
    fn run(mut self) -> Result<Pushed> {
        let mut restarts = 0..RESTARTS;
        loop {
            let published = self.publish()?;
            let error = match self.check(&published) {
                Ok(pushed) => return Ok(pushed),
                Err(error) => error,
            };
            // An erasure made meanwhile, here or on the remote, changes what the objects should hold.
            let may_be_stale =
                matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Busy) && restarts.next().is_some();
            if !(may_be_stale && self.catch_up(published.tip.end())?) {
                return Err(error);
            }
        }
    }

    /// Moves on to the archive's newest checkpoint. False if neither that has changed nor the remote grown past `end`.
    fn catch_up(&mut self, end: u64) -> Result<bool> {
        let before = std::mem::replace(&mut self.checkpoint, self.reader.checkpoint()?);
        Ok(before != self.checkpoint || !self.bucket.list(Kind::Segment, end)?.is_empty())
    }

    fn publish(&mut self) -> Result<Published> {
        let (mut lost_at, mut found_at) = (None, None);
        loop {
            let tip = match self.meet()? {
                Some(Meeting { shared, later }) if shared.end() > self.checkpoint.size() || !later.is_empty() => {
                    // Another process may have pushed what was written to this very file since the push began.
                    let tip = later.last().map_or(Ok(shared.clone()), |last| self.bucket.segment(*last))?;
                    let now = self.reader.checkpoint()?;
                    if tip.end() <= now.size() && now != self.checkpoint {
                        self.checkpoint = now;
                        continue;
                    }
                    self.note_leaves(self.checkpoint.size());
                    let ahead = Ahead::read(self.bucket, self.checkpoint.size(), &shared, &later)?;
                    return Ok(Published { found_at: tip.first, tip, ahead: Some(ahead) });
                }
                meeting => meeting.map(|meeting| meeting.shared),
            };
            if let Some(first) = lost_at.filter(|first| tip.as_ref().map_or(0, RemoteSegment::end) <= *first) {
                return Err(altered(format_args!("{} exists, but is not listed", Kind::Segment.at(first))));
            }
            let found_at = *found_at.get_or_insert(tip.as_ref().map_or(0, |tip| tip.first));
            match self.extend(tip)? {
                Extended::Fully(tip) => return Ok(Published { tip, found_at, ahead: None }),
                Extended::Overtaken(first) => lost_at = Some(first),
            }
        }
    }

    /// Compares the remote with the archive, after mending its last segment if that is what stands in the way.
    fn meet(&mut self) -> Result<Option<Meeting>> {
        let size = self.checkpoint.size();
        match meet(self.bucket, self.reader, size) {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                let damaged = self.mender.damaged_tip(size)?.ok_or(error)?;
                self.note_leaves(size);
                self.mender.mend_tip(damaged)?;
                meet(self.bucket, self.reader, size)
            }
            meeting => meeting,
        }
    }

    /// Publishes segments after `tip` until none is lacking, or another push comes first.
    ///
    /// A segment is tidied up after before the next is published, so only the last can have work left from a kill.
    fn extend(&mut self, mut tip: Option<RemoteSegment>) -> Result<Extended> {
        let bucket = self.bucket;
        let content_from =
            |tip: &Option<RemoteSegment>| bucket.list(Kind::Content, tip.as_ref().map_or(0, |tip| tip.first));
        let mut stored = content_from(&tip)?;
        if tip.is_none() {
            self.require_create_only()?;
        }
        loop {
            let held = self.reader.checkpoint()?.size();
            let first = tip.as_ref().map_or(0, RemoteSegment::end);
            self.note_leaves(if first < self.checkpoint.size() { held } else { first });
            if let Some(tip) = &tip {
                self.tidy_after(tip, &stored)?;
                if first >= self.checkpoint.size() {
                    return Ok(Extended::Fully(tip.clone()));
                }
            }
            let segment = self.upload_parts(first, &stored)?;
            if segment.end() > held {
                // It reaches an erasure made meanwhile, whose bytes its earlier parts may hold. Those become strays.
                stored = content_from(&tip)?;
                continue;
            }
            if !bucket.create(segment.name(), &segment.encode()?.into())? {
                sweep(bucket, &bucket.segment(segment.name())?, first + 1, &bucket.list(Kind::Content, first)?)?;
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

    /// Removes the uploads that the published `segment` has no use for, and the content that it erases.
    fn tidy_after(&mut self, segment: &RemoteSegment, stored: &[Name]) -> Result<()> {
        sweep(self.bucket, segment, segment.end(), stored)?;
        match carry_out_erasures(self.bucket, self.reader, segment) {
            Err(error) if error.kind() == ErrorKind::Corrupt => self.met_damage = true,
            done => done?,
        }
        Ok(())
    }

    /// Refuses a server that would let two histories overwrite each other. It finds out by writing twice a mark
    /// that belongs to no segment.
    fn require_create_only(&self) -> Result<()> {
        let (name, mark) = (Kind::Purged.of(0, Digest::of([])), PutPayload::new());
        self.bucket.create(name, &mark)?;
        if self.bucket.try_put(name, &mark, PutMode::Create)? {
            return Err(Error::new(ErrorKind::Io, "the server overwrites an object that it was told only to create")
                .with_help("a remote needs a server that honours `If-None-Match: *`"));
        }
        Ok(())
    }

    /// Uploads the parts of the segment that starts at `first`, apart from the content that is `stored` already.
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

    /// Checks and mends the remote's objects, and sums the push up.
    fn check(&mut self, Published { tip, found_at, ahead }: &Published) -> Result<Pushed> {
        let extent = match &self.noted {
            _ if self.bucket.remote.check_all || self.met_damage => Extent::All,
            Some(mirror) => Extent::PageAt(mirror.check_from),
            None => Extent::AnyPage,
        };
        let checked = Check::new(&self.mender, tip, ahead.as_ref()).run(extent, *found_at)?;
        self.note(|mirror| mirror.check_from = checked.next_page);
        Ok(Pushed {
            checkpoint: self.checkpoint.clone(),
            leaves: self.leaves,
            bytes: self.bucket.sent(),
            behind: ahead.is_some(),
            checked: checked.objects,
            checked_all: checked.is_all,
            mended: self.mender.mended(),
            remembered: self.noted.is_some(),
        })
    }

    /// Notes that the remote may hold the content of the first `leaves` leaves.
    fn note_leaves(&mut self, leaves: u64) {
        if self.noted.as_ref().is_none_or(|mirror| mirror.leaves < leaves) {
            self.note(|mirror| mirror.leaves = leaves.max(mirror.leaves));
        }
    }

    /// Changes the remote's entry in the list of mirrors. A push goes on without one, and says so in its result.
    fn note(&mut self, change: impl FnOnce(&mut Mirror)) {
        let (mirror, size) = (self.bucket.as_mirror_of(self.reader.identity()), self.checkpoint.size());
        let noted = mirror.note(self.reader.path(), |mirror| {
            mirror.leaves = size.max(mirror.leaves);
            change(mirror);
        });
        self.noted = noted.ok();
    }
}
