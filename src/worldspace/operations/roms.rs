//! Reading and proving a ROM, and the operations that are particular to plans, histories and dumps.

use wip_interface::{Bytes, Entry, OperationResult, WipType, interface};

use super::Target;
use super::runs::RunPage;
use crate::archive::{RomInfo, no_original};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::RunId;
use crate::base::limits;
use crate::worldspace::paging::{Row, in_chunks};
use crate::worldspace::tree::{Node, rom_entry, run_entry, stream_entry};
use crate::worldspace::values::{Json, Outcome, attempt};

/// The most that one `read` gives.
pub(super) const READ_BYTES: usize = limits::REQUEST_BYTES;

/// Immutable content under a write-once name.
#[interface]
pub trait Rom {
    /// Tells what the signed ledger says about it.
    fn info(&self) -> OperationResult<Outcome<RomSummary>>;

    /// Gives its exact content, checked against the signed ledger.
    fn read(
        &self,
        /// Fail unless this is its digest or its ROM hash.
        expect: Option<String>,
        /// The byte to start from.
        offset: Option<usize>,
        /// The most bytes to give, up to 32 MiB.
        length: Option<usize>,
    ) -> OperationResult<Outcome<Content>>;

    /// Gives a proof that it is in the archive, which anyone can check with the verifier key alone.
    fn prove(&self) -> OperationResult<Outcome<String>>;
}

/// A saved plan.
#[interface]
pub trait Plan {
    /// Lists the plans that it calls itself.
    fn callees(&self) -> OperationResult<Outcome<Vec<Entry>>>;

    /// Lists its runs, oldest first.
    fn runs(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<RunPage>>;
}

/// A saved chat history.
#[interface]
pub trait History {
    /// Lists its messages.
    fn records(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<RecordPage>>;

    /// For an imported history, tells which events hold the file that it was made from.
    fn original(&self) -> OperationResult<Outcome<Original>>;
}

/// A saved replay dump.
#[interface]
pub trait Dump {
    /// Gives the run that it freezes.
    fn run(&self) -> OperationResult<Outcome<Entry>>;

    /// Gives its bundle, of up to 32 MiB: a zip that can be replayed with no archive.
    fn bundle(&self) -> OperationResult<Outcome<Bytes>>;
}

#[derive(WipType)]
pub struct RomSummary {
    entry: Entry,
    id: String,
    digest: String,
    rom_hash: String,
    size: u64,
    saved_at: String,
    /// Who saved it, as stated by the key that `signed_by` names.
    saved_by: String,
    signed_by: String,
    erased: bool,
    trusted: bool,
}

impl RomSummary {
    pub fn of(rom: &RomInfo) -> Result<Self> {
        Ok(Self {
            entry: rom_entry(rom.id())?,
            id: rom.id().to_string(),
            digest: rom.digest().to_string(),
            rom_hash: rom.rom_hash(),
            size: rom.size(),
            saved_at: rom.saved_at().to_string(),
            saved_by: rom.saved_by().into(),
            signed_by: rom.signed_by().into(),
            erased: rom.is_erased(),
            trusted: rom.is_trusted(),
        })
    }
}

/// The content comes as `text` where it is UTF-8, and otherwise as `bytes`.
#[derive(WipType)]
pub struct Content {
    pub text: Option<String>,
    pub bytes: Option<Bytes>,
    /// Of the whole content.
    digest: String,
    pub size: u64,
    /// The `offset` of the rest, if there is more.
    pub next_offset: Option<usize>,
}

impl Content {
    /// Up to `length` bytes of `whole`, from `start`.
    pub(super) fn of(whole: &[u8], digest: Digest, start: usize, length: usize) -> Result<Self> {
        let rest = whole.get(start..).unwrap_or_default();
        Self::of_part(&rest[..length.min(rest.len())], digest, start, whole.len() as u64)
    }

    /// `part` is at `start` in content of `size` bytes.
    fn of_part(part: &[u8], digest: Digest, start: usize, size: u64) -> Result<Self> {
        let past_end = || Error::invalid(format!("`offset` is past the end of the {size} bytes"));
        let rest = size.checked_sub(start as u64).ok_or_else(past_end)?;
        let text = match str::from_utf8(part) {
            // `length` cuts a character in two. This part ends before that character, and the next part begins with it.
            Err(cut) if cut.error_len().is_none() && cut.valid_up_to() > 0 && (part.len() as u64) < rest => {
                str::from_utf8(&part[..cut.valid_up_to()]).ok()
            }
            text => text.ok(),
        };
        let given = text.map_or(part.len(), str::len);
        Ok(Self {
            bytes: text.is_none().then(|| Bytes(part.to_vec())),
            text: text.map(str::to_owned),
            digest: digest.to_string(),
            size,
            next_offset: ((given as u64) < rest).then_some(start + given),
        })
    }
}

#[derive(WipType)]
pub struct RecordPage {
    pub items: Vec<Record>,
    pub next: Option<String>,
    /// Whether the messages were found by splitting Markdown at its headings.
    pub inferred: bool,
    /// The conversation's title, if it has one.
    pub title: Option<String>,
}

#[derive(WipType)]
pub struct Record {
    pub role: String,
    pub content: String,
    pub timestamp: String,
}

#[derive(WipType)]
pub struct Original {
    /// The stream that has the events.
    entry: Entry,
    /// Each has `stream`, `start` and `end`. Call `events` with `from` and `end` for each range in turn. The bytes of
    /// those events, joined, are the file.
    ranges: Json,
}

impl Rom for Target {
    fn info(&self) -> OperationResult<Outcome<RomSummary>> {
        attempt(|| RomSummary::of(self.rom()?))
    }

    fn read(
        &self,
        expect: Option<String>,
        offset: Option<usize>,
        length: Option<usize>,
    ) -> OperationResult<Outcome<Content>> {
        attempt(|| {
            let (cache, start, length) =
                (&self.view.space.read_cache, offset.unwrap_or(0), length.unwrap_or(READ_BYTES));
            limits::check("`length`", length, READ_BYTES)?;
            let expected = expect.as_deref().map(str::parse::<Digest>).transpose()?;
            if let Node::DumpObject(object) = &self.node {
                let object = object.as_ref().map_err(Error::clone)?;
                if let Some(expected) = expected {
                    object.expect_digest(expected)?;
                }
                let part = Content::of(object.bytes(), object.digest(), start, length)?;
                cache.keep_if(object, part.next_offset.is_some());
                return Ok(part);
            }
            let info = self.rom()?;
            if let Some(hash) = expected {
                info.require_hash(hash)?;
            }
            // Any part of a ROM in chunks is quick to reach, so it needs no cache.
            if info.is_chunked {
                let range = start as u64..(start as u64).saturating_add(length as u64);
                let part = self.view.archive().open_rom(info.id())?.read_range(range)?;
                return Content::of_part(&part, info.digest(), start, info.size());
            }
            let rom = cache.rom(self.view.archive(), info.id())?;
            Content::of(rom.bytes(), info.digest(), start, length)
                .inspect(|part| cache.keep_if(&rom, part.next_offset.is_some()))
        })
    }

    fn prove(&self) -> OperationResult<Outcome<String>> {
        attempt(|| Ok(self.view.archive().prove(self.rom()?.id())?.to_string()))
    }
}

/// The first segment of a run that pinned a plan's bytes.
#[derive(Clone)]
struct RunStart {
    index: u64,
    /// `None` if the run only calls those bytes, or knows them by another name.
    run: Option<RunId>,
}

impl Plan for Target {
    fn callees(&self) -> OperationResult<Outcome<Vec<Entry>>> {
        attempt(|| {
            let plan = self.view.archive().load_plan(self.rom()?.id())?;
            let shown = plan.callees().into_iter().filter_map(|id| match self.view.rom(&id.into()) {
                Err(error) if error.has_cause(&ErrorCause::RomNotFound) => None,
                found => Some(found.and_then(|_| rom_entry(id))),
            });
            shown.collect()
        })
    }

    fn runs(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<RunPage>> {
        attempt(|| {
            let (view, plan) = (&self.view, self.rom()?);
            // The index is by digest. It therefore also lists runs that only call this plan, and runs of the same bytes
            // under another name.
            let uses = in_chunks(view.position::<u64>(after)?.map(|index| RunStart { index, run: None }), |after| {
                let from = after.map_or(0, |last| last.index.saturating_add(1));
                let uses = view.archive().uses_of_plan(plan, from)?;
                Ok(uses.into_iter().map(|found| RunStart { index: found.index, run: found.run }).collect())
            });
            let rows = uses.map(|found| {
                let RunStart { index, run } = found.map_err(|error| view.redacted(error))?;
                run.map_or_else(|| Ok(Row::hidden(index)), |run| view.run_row(index, &run))
            });
            view.page(limit, rows).map(|(items, next)| RunPage { items, next, unreadable: None })
        })
    }
}

impl History for Target {
    fn records(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<RecordPage>> {
        attempt(|| {
            let seen = self.view.position(after)?.unwrap_or(0);
            let history = self.view.space.read_cache.turns(self.view.archive(), self.rom()?.id())?;
            let rows = history.turns.iter().enumerate().skip(seen).map(|(index, turn)| {
                let (role, content, timestamp) =
                    (turn.role().into(), turn.content().into(), turn.timestamp().to_string());
                Ok(Row::shown(index + 1, Some(Record { role, content, timestamp })).weighing(turn.content().len()))
            });
            let (items, next) = self.view.page(limit, rows)?;
            self.view.space.read_cache.keep_if(&history, next.is_some());
            Ok(RecordPage { items, next, inferred: history.are_inferred, title: history.title.clone() })
        })
    }

    fn original(&self) -> OperationResult<Outcome<Original>> {
        attempt(|| {
            let (view, id) = (&self.view, self.rom()?.id());
            // The library's errors name the stream. So a history whose stream is hidden has none, even if that is
            // erased.
            let leaves = view.archive().with_ledger(|ledger| ledger.originals_of(id));
            let stream = leaves.map_err(|error| view.redacted(error))?.pop().map(|leaf| leaf.stream);
            let stream = stream.filter(|stream| view.reads(stream.namespace())).ok_or_else(|| no_original(id))?;
            let original = view.archive().original(id).map_err(|error| view.redacted_if_damage(error))?;
            if original.ranges().iter().any(|range| range.stream != stream) {
                return Err(Error::busy(format!("{id} has just been imported again")).with_help("ask again"));
            }
            Ok(Original { entry: stream_entry(&stream)?, ranges: Json::of(&original.ranges())? })
        })
    }
}

impl Dump for Target {
    fn run(&self) -> OperationResult<Outcome<Entry>> {
        attempt(|| run_entry(self.rom()?.leaf.run.as_ref().ok_or_else(|| Error::corrupt("the dump names no run"))?))
    }

    fn bundle(&self) -> OperationResult<Outcome<Bytes>> {
        attempt(|| {
            // The buffer has a fixed size, which bounds the bundle. Its zeroed pages cost no memory until they are
            // written.
            let mut zip = std::io::Cursor::new(vec![0; READ_BYTES + 1].into_boxed_slice());
            let written = self.view.archive().write_bundle(self.rom()?.id(), &mut zip);
            let length = zip.position() as usize;
            limits::check("the bundle", length, READ_BYTES)
                .map_err(|error| error.with_help("ask the server's operator to write the bundle to a file"))?;
            written.map(|()| Bytes(zip.get_ref()[..length].to_vec()))
        })
    }
}
