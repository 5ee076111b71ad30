//! What an erasure tells its caller: what it removed, or what the caller still has to choose.

use std::fmt;

use serde::Serialize;

use super::EraseOptions;
use super::links::HardLinks;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RunId};
use crate::base::stream_id::{AnyId, StreamId};
use crate::format::leaf::EventRange;

/// What an erasure removed, or in a dry run would remove.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct EraseReport {
    /// Whether nothing was changed because this was a dry run.
    pub dry_run: bool,
    /// Every ROM that loses its bytes.
    pub roms: Vec<RomId>,
    /// The members of `roms` that were not named, but have the same bytes as a named ROM.
    pub shared: Vec<RomId>,
    /// The members of `roms` that were not named, but are subagents of a named conversation, at any depth.
    pub subagents: Vec<RomId>,
    /// The runs that lose their records.
    pub runs: Vec<RunId>,
    /// The streams that lose events. The originals of erased histories are among them.
    pub streams: Vec<StreamId>,
    /// Which events those are.
    pub events: Vec<EventRange>,
    /// What matches, but is not erased yet, each with the reason.
    pub left: Vec<Leftover>,
    /// The runs that used an erased ROM and keep their records, which may hold copies of its content.
    pub used_by: Vec<RunId>,
    /// The conversations of which no version can be saved any more.
    pub conversations: Vec<String>,
    /// The ids of the targets that were erased before.
    pub already_erased: Vec<String>,
    /// The ROMs that are kept, and that still hold the bytes of an erased name, messages of an erased history or of
    /// erased events, or a dump of an erased run.
    pub kept_by: Vec<RomId>,
    /// The streams that are kept, and that may hold lines of an erased conversation: its copies in other namespaces, and
    /// its subagents' transcripts.
    pub kept_streams: Vec<StreamId>,
    /// The subagents that began during an erased session, but are kept because nothing shows which session started
    /// them.
    pub possible_subagents: Vec<RomId>,
    /// The plans that are kept but can no longer run, because they call an erased plan, directly or through others.
    pub broken_plans: Vec<RomId>,
    /// The damaged histories and plans that could not be compared with the erased ROMs. Any of them may be a version, a
    /// subagent or a caller that the other lists lack.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_examined: Vec<String>,
    /// The mirrors that were given the content. Each holds it until the next push.
    pub mirrors: Vec<String>,
    /// The error, if the list of mirrors beside the archive cannot be read. `mirrors` is then empty, but there may be
    /// some.
    pub mirrors_unknown: Option<String>,
    /// The folder in which an interrupted pull left its downloads, which may hold the content.
    pub downloads: Option<String>,
    /// If the erasure upgraded a format 1 file: the old file's other hard links, which still hold the content.
    pub hard_links: Option<HardLinks>,
}

/// Something that an erasure by label or age has left, although it matches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Leftover {
    /// The ROM or the run, or the stream that keeps some events.
    pub id: AnyId,
    /// Why, in words for people.
    pub reason: String,
}

/// The ROMs that the caller may or may not have meant to erase too.
///
/// An erasure with such ROMs is refused, and this value is the [source](std::error::Error::source) of the error.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// use romdb::{EraseChoice, EraseOptions, RomId};
///
/// let (alice, bob): (RomId, RomId) = ("material://alice/form".parse()?, "material://bob/form".parse()?);
/// archive.save_material(&alice, "the same form")?;
/// archive.save_material(&bob, "the same form")?;
/// let refusal = archive.erase([&alice], &EraseOptions::new("Alice left")).unwrap_err();
/// assert_eq!(EraseChoice::of(&refusal).unwrap().other_names, [bob]);
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct EraseChoice {
    /// The ROMs that were not named, but have the same bytes as a named ROM.
    pub other_names: Vec<RomId>,
    /// The versions of a named conversation that were not named themselves.
    pub other_versions: Vec<RomId>,
    /// Whether those versions continue the same opening in different ways. They may then be different people's chats.
    pub may_be_different_chats: bool,
}

impl EraseChoice {
    /// The choice that `error` asks for, if it is such a refusal.
    pub fn of(error: &Error) -> Option<&Self> {
        std::error::Error::source(error)?.downcast_ref()
    }

    /// Refuses the erasure if anything is left to choose.
    pub(super) fn require_none(self, options: &EraseOptions) -> Result<()> {
        let mut help = Vec::new();
        if !self.other_names.is_empty() {
            help.push(if options.this_name {
                "a digest does not say which name is meant; give the name, or set `all_names` in place of `this_name`"
            } else {
                "to erase the bytes under every name, give those names too or set `all_names`; `this_name` leaves them \
                 the bytes"
            });
        }
        if !self.other_versions.is_empty() {
            help.push(if self.may_be_different_chats {
                "these go on from one opening in different ways, so they may be different people's chats; name the \
                 ones that you mean, and set `this_name` to leave the rest"
            } else {
                "`all_versions` erases every version and keeps later ones out; `this_name` leaves the other versions"
            });
        }
        if help.is_empty() {
            return Ok(());
        }
        let error = Error::conflict("nothing was erased, because it is not clear how much is meant");
        Err(error.with_code("ERASE_AMBIGUOUS").with_help(help.join(". Also, ")).with_source(self))
    }
}

impl fmt::Display for EraseChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [("the same bytes are in", &self.other_names), ("other versions are", &self.other_versions)];
        let lists = lists
            .into_iter()
            .filter(|(_, ids)| !ids.is_empty())
            .map(|(what, ids)| format!("{what} {}", ids.iter().map(RomId::as_str).collect::<Vec<_>>().join(", ")));
        f.write_str(&lists.collect::<Vec<_>>().join("; "))
    }
}

impl std::error::Error for EraseChoice {}
