//! Deciding whether each change of a job may be written, before any of them is.

use std::collections::{HashMap, HashSet};

use super::streams::Written;
use super::{Bars, Change, Job, RomContent};
use crate::archive::Appended;
use crate::archive::ledger::{Ledger, misdirected, tampered};
use crate::archive::store::{Extent, Object, Packing, Sifted, Upload};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::key::PublicKey;
use crate::format::chunks::Hashed;
use crate::format::history::History;
use crate::format::leaf::{EraseLeaf, Erasure, Leaf, Role, RomLeaf, RunLeaf};
use crate::format::tlog;
use crate::format::trust::{Authority, Keyring};

/// What to write for a change.
pub(super) enum Step {
    /// The archive already has the change. For a ROM, this is the leaf that would have been written.
    Nothing(Option<Leaf>),
    /// A leaf with no content, and perhaps the erasure that accounts for that.
    Bare(Leaf, Option<EraseLeaf>),
    /// A leaf, and content that the tables do not have yet.
    Store(Leaf, Vec<u8>, Packing),
    /// A ROM whose content is an upload, with the states of its chunks.
    Take(Leaf, Box<(Upload, Hashed)>),
    /// A ROM whose content an earlier ROM has stored.
    Share(Leaf),
    /// The right bytes for content that is stored but damaged, and what to write once they are in its place.
    Mend(Extent, Vec<u8>, Packing, Box<Step>),
    /// Nothing to write, but the outcome of an append.
    Receipt(Appended),
    /// A step whose outcome is the change's, and the steps that go with it.
    Then(Box<Step>, Vec<Step>),
}

impl Step {
    pub(super) fn then(self, rest: Vec<Self>) -> Self {
        if rest.is_empty() { self } else { Self::Then(Box::new(self), rest) }
    }
}

/// Judges one job's changes in order, against the tables and the job's earlier changes.
pub(super) struct Rules<'a> {
    pub(super) ledger: Ledger<'a>,
    keyring: &'a Keyring,
    key: &'a PublicKey,
    /// The index of the job's first leaf. A job that changes keys has only one leaf, so this is that leaf's index.
    index: u64,
    has_erasures: bool,
    /// What the tables may have of each ROM that is still to be judged.
    sifted: std::vec::IntoIter<Sifted>,
    /// Loaded for the job's first new history.
    bars: Option<Bars>,
    /// The names, contents and erasures of the job's earlier changes, which the tables do not show yet.
    names: HashMap<RomId, Claim>,
    contents: HashSet<Digest>,
    erasures: HashSet<Erasure>,
    pub(super) written: Written,
    pub(super) subject: Option<String>,
}

/// What a name holds.
struct Claim {
    digest: Digest,
    turns: Option<Vec<u64>>,
    /// Who put it there, for the message of a conflict.
    provenance: Option<String>,
}

impl<'a> Rules<'a> {
    /// The rules for the changes of `job`, each of which must then be [judged](Self::judge) in turn.
    pub(super) fn new(ledger: Ledger<'a>, keyring: &'a Keyring, key: &'a PublicKey, index: u64, job: &Job) -> Self {
        let roms = Vec::from_iter(job.changes.iter().filter_map(|change| match change {
            Change::Rom(leaf, _) | Change::Imported(leaf, ..) => Some(leaf),
            _ => None,
        }));
        Self {
            has_erasures: ledger.view.has_erasures(),
            sifted: ledger.view.sift_roms(&roms).into_iter(),
            ledger,
            keyring,
            key,
            index,
            bars: None,
            names: HashMap::with_capacity(roms.len()),
            contents: HashSet::with_capacity(roms.len()),
            erasures: HashSet::new(),
            written: Written::default(),
            subject: job.subject.as_deref().map(str::to_owned),
        }
    }

    pub(super) fn judge(&mut self, change: Change) -> Result<Step> {
        let index = self.index;
        match change {
            Change::Rom(leaf, content) => {
                let sifted = self.next_sifted()?;
                match content {
                    RomContent::Erased(erasure) => self.erased_rom(leaf, *erasure, sifted),
                    content => self.rom(leaf, content, sifted),
                }
            }
            Change::Imported(leaf, content, original) => {
                let sifted = self.next_sifted()?;
                self.with_original(leaf.id.clone(), *original, |rules| rules.rom(leaf, content, sifted))
            }
            Change::Segment(leaf, bytes) => self.segment(leaf, bytes),
            Change::Append(append) => self.append(append),
            Change::ErasedEvents(erased) => self.erased_events(*erased),
            Change::Original(leaf) => self.later_original(leaf),
            Change::Label(id, label) => self.later_label(&id, &label),
            Change::Order(leaf) => self.require(Authority::Root).map(|()| Step::Bare(leaf, None)),
            Change::AddKey { name, key, roles } => self.keys(|keyring| keyring.add(&name, key, &roles, index)),
            Change::RevokeKey { since: Some(since), .. } if since > index => {
                Err(Error::invalid(format!("the ledger has {index} leaves, so nothing is revoked from index {since}")))
            }
            Change::RevokeKey { name, since } => self.keys(|keyring| keyring.revoke(&name, since.unwrap_or(index))),
            Change::Erase(leaf) => {
                self.require(Role::Erase)?;
                let is_new = self.note_erasure(&leaf.target)?;
                Ok(if is_new { Step::Bare(Leaf::Erase(leaf), None) } else { Step::Nothing(None) })
            }
        }
    }

    fn next_sifted(&mut self) -> Result<Sifted> {
        self.sifted.next().ok_or_else(|| Error::internal("a ROM was judged twice"))
    }

    pub(super) fn require(&self, need: impl Into<Authority>) -> Result<()> {
        self.keyring.require(self.key, need, self.index).map(drop)
    }

    fn keys(&self, edit: impl FnOnce(&mut Keyring) -> Result<bool>) -> Result<Step> {
        self.require(Authority::Root)?;
        let mut keyring = self.keyring.clone();
        Ok(if edit(&mut keyring)? {
            Step::Bare(Leaf::Keys(keyring.keys().to_vec()), None)
        } else {
            Step::Nothing(None)
        })
    }

    pub(super) fn is_erased(&self, target: &Erasure) -> Result<bool> {
        Ok(self.has_erasures && (self.erasures.contains(target) || self.ledger.view.erasure_index(target)?.is_some()))
    }

    /// Counts `target` as erased from here on. False if it already was.
    fn note_erasure(&mut self, target: &Erasure) -> Result<bool> {
        let is_new = !self.is_erased(target)?;
        self.has_erasures = true;
        Ok(is_new && self.erasures.insert(target.clone()))
    }

    fn rom(&mut self, mut leaf: RomLeaf, mut content: RomContent, sifted: Sifted) -> Result<Step> {
        self.require(Role::Write)?;
        if self.is_erased(&Erasure::Content(leaf.digest))? {
            return Err(erased_for_good(&leaf.id));
        }
        if self.has_erasures && self.is_erased(&Erasure::Name(leaf.id.clone()))? {
            return Err(Error::erased(format!("the name {} was erased from this archive for good", leaf.id))
                .with_help("save this under another name"));
        }
        let bytes = if let RomContent::Bytes(bytes, _) = &mut content { Some(bytes) } else { None };
        let is_held = self.is_held(&mut leaf, bytes.as_deref().map(Vec::as_slice), sifted)?;
        if !is_held
            && let Some(bytes) = bytes
            && self.is_barred(&mut leaf, bytes)?
        {
            return Err(Error::erased(format!(
                "{} is a version or a subagent of a conversation that was erased from this archive for good",
                leaf.id
            )));
        }
        let stored = self.stored(&leaf.digest, sifted)?;
        // Saving must not report success on top of a missing copy of the same bytes.
        if stored.is_some_and(|extent| extent.size() != leaf.size)
            || (is_held && stored.is_none() && !self.contents.contains(&leaf.digest))
        {
            return Err(tampered(format_args!("the stored copy of the bytes given for {} is not whole", leaf.id)));
        }
        if let (None, RomContent::Uploaded(uploaded)) = (stored, &content) {
            uploaded.0.open_in(self.ledger.view)?;
        }
        if !is_held {
            self.claim(&leaf);
            self.contents.insert(leaf.digest);
        }
        let (digest, states, leaf) = (leaf.digest, leaf.states, Leaf::Rom(leaf));
        let (step, extent) = match (stored, is_held) {
            (None, true) => return Ok(Step::Nothing(Some(leaf))),
            (None, false) => return content.into_step(leaf),
            (Some(extent), true) => (Step::Nothing(Some(leaf)), extent),
            (Some(extent), false) => (Step::Share(leaf), extent),
        };
        Ok(match content {
            RomContent::Bytes(bytes, packing)
                if !self.ledger.view.holds(Object { extent, digest }, states, &bytes)? =>
            {
                Step::Mend(extent, bytes, packing, Box::new(step))
            }
            // A streamed save has checked the stored copy itself, so that no other writer had to wait for that.
            _ => step,
        })
    }

    /// Whether the ROM is a history that a bar keeps out.
    ///
    /// A history can be large, so its bytes and turn boundaries are moved into the check and back, and not copied.
    fn is_barred(&mut self, leaf: &mut RomLeaf, bytes: &mut Vec<u8>) -> Result<bool> {
        if !self.has_erasures || leaf.id.kind() != RomKind::History {
            return Ok(false);
        }
        let bars = match &self.bars {
            Some(bars) => bars,
            None => self.bars.insert(Bars::load(self.ledger.view)?),
        };
        if bars.is_empty() {
            return Ok(false);
        }
        let history = History::from_parts(&leaf.id, std::mem::take(bytes), leaf.turns.take())?;
        let against = bars.against(self.ledger.view, &history)?;
        (_, *bytes, leaf.turns) = history.into_parts();
        Ok(!against.is_empty())
    }

    /// Records a ROM that another archive has erased: its name and digest, with no content.
    fn erased_rom(&mut self, mut leaf: RomLeaf, erasure: EraseLeaf, sifted: Sifted) -> Result<Step> {
        if let Erasure::Name(id) = &erasure.target {
            // The source keeps the bytes for another name, so they must not be recorded as erased here.
            return Err(match self.is_held(&mut leaf, None, sifted)? && !self.is_erased(&erasure.target)? {
                true if self.stored(&leaf.digest, sifted)?.is_some() => {
                    Error::conflict(format!("the name {id} is erased at its source, but not here"))
                        .with_help("erase that name here too")
                }
                _ => Error::erased("this name is erased at the source"),
            });
        }
        if self.contents.contains(&leaf.digest) || self.stored(&leaf.digest, sifted)?.is_some() {
            return Err(Error::conflict(format!("{} is erased at its source, but its bytes are held here", leaf.id))
                .with_cause(ErrorCause::ErasedAtSource(leaf.digest)));
        }
        if self.is_held(&mut leaf, None, sifted)? {
            return Ok(Step::Nothing(Some(Leaf::Rom(leaf))));
        }
        self.require(Authority::Root)
            .map_err(|error| error.with_context(format_args!("cannot record {} as erased", leaf.id)))?;
        self.claim(&leaf);
        let erasure = self.note_erasure(&erasure.target)?.then_some(erasure);
        Ok(Step::Bare(Leaf::Rom(leaf), erasure))
    }

    fn stored(&self, digest: &Digest, sifted: Sifted) -> Result<Option<Extent>> {
        if !sifted.may_have_content {
            return Ok(None);
        }
        let Some(row) = self.ledger.view.first_row_with_digest(digest)? else { return Ok(None) };
        // The place may be written to, so it must be that of a leaf with this digest.
        match row.leaf()? {
            Leaf::Rom(rom) if rom.digest == *digest => Ok(row.place.extent()),
            _ => Err(misdirected(digest)),
        }
    }

    fn claim(&mut self, leaf: &RomLeaf) {
        self.names.insert(leaf.id.clone(), Claim { digest: leaf.digest, turns: leaf.turns.clone(), provenance: None });
    }

    /// Whether a trusted key has already saved this ROM under this name. Other content under the name is a conflict.
    ///
    /// If a key that is no longer trusted saved it, `leaf` is changed into an endorsement of that key's leaf.
    fn is_held(&self, leaf: &mut RomLeaf, bytes: Option<&[u8]>, sifted: Sifted) -> Result<bool> {
        if let Some(claim) = self.names.get(&leaf.id) {
            return claim.admit(leaf, bytes).map(|()| true);
        }
        if !sifted.may_have_name {
            return Ok(false);
        }
        let Some(index) = self.ledger.view.rom_index(&leaf.id)? else { return Ok(false) };
        let (old, provenance, trusted) = if index < self.ledger.head.size() {
            let signed = self.ledger.signed(index)?;
            let provenance = format!("saved {} by {}", signed.commit.time, signed.commit.name);
            (signed.leaf, Some(provenance), signed.standing.is_ok())
        } else {
            (self.ledger.view.ledger_row(index)?.leaf()?, None, true)
        };
        let (digest, turns) = match old {
            Leaf::Rom(old) if old.id == leaf.id => (old.digest, old.turns),
            _ => return Err(misdirected(&leaf.id)),
        };
        // The turn boundaries that a distrusted key gave are ignored, because the endorsement brings its own.
        Claim { digest, turns: if trusted { turns } else { leaf.turns.clone() }, provenance }.admit(leaf, bytes)?;
        leaf.endorses = (!trusted).then_some(index);
        Ok(trusted)
    }

    fn segment(&self, leaf: RunLeaf, bytes: Vec<u8>) -> Result<Step> {
        let (run, view) = (&leaf.run, self.ledger.view);
        self.require(Authority::of_segment(leaf.stage))?;
        let last = match view.last_segment_index(run)? {
            Some((_, index)) => {
                let row = view.ledger_row(index)?;
                match row.leaf()? {
                    Leaf::Run(last) if last.stage.may_precede(leaf.stage) => Some((last, tlog::leaf_hash(row.bytes()))),
                    _ => return Err(Error::conflict(format!("run {run} has ended"))),
                }
            }
            None => None,
        };
        if !leaf.continues(last.as_ref().map(|(last, hash)| last.as_chain_end(*hash))) {
            return Err(Error::conflict(format!("run {run} has moved on since it was read")));
        }
        if self.is_erased(&Erasure::Run(run.clone()))? {
            return Err(Error::conflict(format!("run {run} was erased")));
        }
        for digest in &leaf.uses {
            if self.is_erased(&Erasure::Content(*digest))? {
                return Err(Error::erased(format!("run {run} needs {digest}, which was erased")));
            }
        }
        Ok(Step::Store(Leaf::Run(leaf), bytes, Packing::Raw))
    }
}

impl RomContent {
    /// The step that stores this content for `leaf`.
    fn into_step(self, leaf: Leaf) -> Result<Step> {
        match self {
            Self::Bytes(bytes, packing) => Ok(Step::Store(leaf, bytes, packing)),
            Self::Uploaded(uploaded) => Ok(Step::Take(leaf, uploaded)),
            Self::OnlyHashed | Self::Erased(_) => {
                Err(Error::busy("the archive's file was replaced during the save").with_help("save it again"))
            }
        }
    }
}

impl Claim {
    /// Refuses `leaf` unless it is the ROM that the name holds.
    fn admit(&self, leaf: &RomLeaf, bytes: Option<&[u8]>) -> Result<()> {
        let id = &leaf.id;
        let records = |turns: Option<&[u64]>| History::from_stored(id, bytes?.to_vec(), turns).ok()?.turns().ok();
        let message = if self.digest != leaf.digest {
            let provenance = self.provenance.as_deref().unwrap_or("given just before");
            format!("{id} already holds other content: {} ({provenance}), not {}", self.digest, leaf.digest)
        } else if leaf.turns.is_some()
            && leaf.turns != self.turns
            && records(leaf.turns.as_deref()).is_none_or(|given| Some(given) != records(self.turns.as_deref()))
        {
            format!("{id} already holds the same text, split into other records")
        } else {
            return Ok(());
        };
        let help = format!("names are written once; save this under a new one, such as {id}-v2");
        Err(id.kind().with_aikernel_code(Error::conflict(message).with_help(help)))
    }
}

pub(in crate::archive) fn erased_for_good(id: &RomId) -> Error {
    Error::erased(format!("the bytes given for {id} were erased from this archive for good"))
}
