//! Looking up digests: the ROMs that have one digest, and whether the archive has each of many.

use std::fmt;
use std::num::NonZero;
use std::sync::Arc;

use serde::Serialize;

use super::ledger::{Ledger, misdirected};
use super::{Reader, RomInfo};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::RomId;

/// The most digests that are answered together. More of them share more of the index's pages and the tree's hashes.
const PAGE_DIGESTS: usize = 16_384;
/// The fewest digests that are worth a thread.
const THREAD_DIGESTS: usize = 512;

/// Whether an archive has the bytes with some digest. If their names differ in this, the first variant that applies to
/// any name counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Presence {
    /// A key that was allowed to has saved them under a name that is not erased.
    Present,
    /// They are stored, but on the word of a key that is revoked for that stretch or lacked the role.
    Untrusted,
    /// They were saved, and the root key has erased them.
    Erased,
    /// No ROM has them.
    Absent,
}

impl fmt::Display for Presence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Present => "present",
            Self::Untrusted => "untrusted",
            Self::Erased => "erased",
            Self::Absent => "absent",
        })
    }
}

/// The answer of [`Reader::look_up`] for one digest. It serializes as `digest`, `status`, `ids` and `trusted`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Lookup {
    digest: Digest,
    status: Presence,
    /// Shared among the answers for a digest that is asked for many times, such as that of an empty file.
    ids: Arc<[RomId]>,
    trusted: bool,
}

impl Lookup {
    /// The digest that was asked for.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Whether the archive has those bytes.
    pub fn status(&self) -> Presence {
        self.status
    }

    /// The names to which the [status](Self::status) applies, oldest first. An erased name of bytes that are present
    /// under another name is left out. [`Reader::list_digest`] gives every name.
    pub fn ids(&self) -> &[RomId] {
        &self.ids
    }

    /// False if nothing [pins](Reader::is_pinned) the archive, or if the status is [`Presence::Untrusted`].
    pub fn is_trusted(&self) -> bool {
        self.trusted
    }
}

impl Reader {
    /// Says for each of `digests`, in order, whether the archive has those bytes and under which names.
    ///
    /// Each name is checked against the signed ledger, as by [`info`](Self::info). No content is read, so only
    /// [`verify`](Self::verify) finds bytes that have been damaged since. Thousands of digests are answered together,
    /// on every core, which is much faster than asking for each.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// use romdb::{Digest, Presence};
    ///
    /// let saved = archive.save_material(&"material://docs/policy".parse()?, "Refunds need an approval.")?;
    /// let answers = archive.look_up([saved.digest(), Digest::of("other bytes")]).collect::<romdb::Result<Vec<_>>>()?;
    /// assert_eq!((answers[0].status(), answers[0].ids()), (Presence::Present, &[saved.id().clone()][..]));
    /// assert_eq!(answers[1].status(), Presence::Absent);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// There is one item for each digest. It is *corrupt* if damage hides the answer, and *untrusted* if nothing
    /// [pins](Self::is_pinned) the archive.
    #[doc(alias = "has")]
    pub fn look_up<I>(&self, digests: I) -> impl Iterator<Item = Result<Lookup>> + use<I>
    where
        I: IntoIterator<Item = Digest>,
    {
        let (reader, mut digests) = (self.clone(), digests.into_iter().fuse());
        let pages = std::iter::from_fn(move || {
            let page = Vec::from_iter(digests.by_ref().take(PAGE_DIGESTS));
            (!page.is_empty()).then(|| reader.look_up_page(&page))
        });
        pages.flatten()
    }

    /// Every ROM that has these bytes, oldest first, as [`list`](Self::list) shows it. That includes erased and
    /// untrusted ones.
    ///
    /// # Errors
    /// *Corrupt* if the ledger does not bear out the index.
    pub fn list_digest(&self, digest: Digest) -> Result<Vec<RomInfo>> {
        let names = self.with_ledger(|ledger| names_of_each(ledger, &[digest]).remove(0))?;
        Ok(names.into_iter().map(|name| name.info).collect())
    }

    fn look_up_page(&self, page: &[Digest]) -> Vec<Result<Lookup>> {
        let mut distinct = page.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let answers = self.look_up_on_every_core(&distinct);
        let answer = |digest: &Digest| {
            let found = distinct.binary_search(digest).ok().and_then(|at| answers.get(at).cloned());
            let found = found.unwrap_or_else(|| Err(Error::internal("a digest was not looked up")));
            found.map_err(|error| error.with_context(digest))
        };
        page.iter().map(answer).collect()
    }

    fn look_up_on_every_core(&self, digests: &[Digest]) -> Vec<Result<Lookup>> {
        if digests.len() <= THREAD_DIGESTS {
            return self.look_up_together(digests);
        }
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let mut shares = digests.chunks(digests.len().div_ceil(cores).max(THREAD_DIGESTS));
        let own = shares.next().unwrap_or_default();
        std::thread::scope(|scope| {
            let spawn = |share| std::thread::Builder::new().spawn_scoped(scope, move || self.look_up_together(share));
            let others = Vec::from_iter(shares.map(|share| (share, spawn(share))));
            let mut answers = self.look_up_together(own);
            for (share, thread) in others {
                answers.extend(match thread {
                    Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                    // The system has no thread to spare.
                    Err(_) => self.look_up_together(share),
                });
            }
            answers
        })
    }

    /// Answers for each of `digests` from one transaction.
    fn look_up_together(&self, digests: &[Digest]) -> Vec<Result<Lookup>> {
        let answer = |(&digest, names): (&Digest, Result<Vec<Name>>)| {
            let names = names?;
            let status = names.iter().map(Name::presence).min().unwrap_or(Presence::Absent);
            let ids = names.into_iter().filter(|name| name.presence() == status).map(|name| name.info.leaf.id);
            let trusted = self.is_pinned() && status != Presence::Untrusted;
            Ok(Lookup { digest, status, ids: ids.collect(), trusted })
        };
        match self.require_readable().and_then(|()| self.with_ledger(|ledger| Ok(names_of_each(ledger, digests)))) {
            Ok(names) => digests.iter().zip(names).map(answer).collect(),
            Err(error) => vec![Err(error); digests.len()],
        }
    }
}

/// One name of some bytes.
struct Name {
    info: RomInfo,
    /// Whether its signer was allowed to save it. Unlike [`RomInfo::is_trusted`], this does not ask for a pinned archive.
    is_allowed: bool,
}

impl Name {
    fn presence(&self) -> Presence {
        // Erasing a forged ROM is how its owner deals with it, so it then counts as erased and no longer as untrusted.
        match (self.info.is_erased(), self.is_allowed) {
            (true, _) => Presence::Erased,
            (false, true) => Presence::Present,
            (false, false) => Presence::Untrusted,
        }
    }
}

/// The names of each of `digests`, oldest first.
///
/// The index is asked for all of them first. The leaves are then read in ledger order, so each of the tree's tiles and
/// each commit's signature is checked once, however small the caches are.
fn names_of_each(ledger: &Ledger<'_>, digests: &[Digest]) -> Vec<Result<Vec<Name>>> {
    // Each is a leaf's index, and the place in `digests` for which the index gave that leaf.
    let mut leaves = Vec::new();
    let mut found = Vec::from_iter(digests.iter().enumerate().map(|(place, digest)| {
        for index in ledger.view.filed_under(digest)? {
            leaves.push((index?, place));
        }
        Ok(Vec::new())
    }));
    leaves.sort_unstable();
    for (index, place) in leaves {
        if let Ok(names) = &mut found[place]
            && let Err(error) = add_name(ledger, index, digests[place], names)
        {
            found[place] = Err(error);
        }
    }
    let confirm = |(names, digest): (Result<Vec<Name>>, &Digest)| match names? {
        names if names.is_empty() => ledger.view.confirm_no_rom(&(*digest).into()).map(|()| names),
        names => Ok(without_endorsed(names)),
    };
    found.into_iter().zip(digests).map(confirm).collect()
}

/// Adds the ROM of leaf `index` to `names`, if it has `digest`.
fn add_name(ledger: &Ledger<'_>, index: u64, digest: Digest, names: &mut Vec<Name>) -> Result<()> {
    let signed = ledger.signed(index)?;
    let info = RomInfo::new(ledger, &signed)?;
    if info.digest() == digest {
        names.push(Name { info, is_allowed: signed.standing.is_ok() });
    } else if !ledger.view.files_alike(&info.digest(), &digest) {
        return Err(misdirected(digest));
    }
    Ok(())
}

/// Drops each distrusted leaf whose name a later leaf has taken over, so that no name appears twice.
fn without_endorsed(mut names: Vec<Name>) -> Vec<Name> {
    let mut endorsed = Vec::from_iter(names.iter().filter_map(|name| name.info.leaf.endorses));
    endorsed.sort_unstable();
    names.retain(|name| name.is_allowed || endorsed.binary_search(&name.info.index()).is_err());
    names
}
