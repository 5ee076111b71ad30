//! Turning a conversation into a history, unless the archive has erased it.
//!
//! romdb 0.1 stored less of a conversation than this version does. What it stored is the conversation's *plain form*.
//! The fuller history has other bytes and another name, so the archive would not recognise it as something that was
//! erased in its plain form. This file therefore checks the plain form against the archive's erasures.

use super::chat::{Conversation, Format};
use crate::archive::{ArchiveBars, Reader, RomInfo};
use crate::base::error::{Error, ErrorCause, Result, if_readable};
use crate::base::id::{RomId, RomKind};
use crate::base::time::Timestamp;
use crate::format::history::{
    CLAUDE_CODE, CODEX, EachTurn, History, HistoryOptions, Identity, PARENT_KEY, PLAIN_KEY, TurnText, imported_name,
    plain_messages, series_of,
};

/// The formats of which romdb 0.1 missed whole messages.
const MISREAD_SOURCES: [&str; 2] = [CLAUDE_CODE, CODEX];

/// Makes the histories of one import.
pub(super) struct HistoryMaker<'a> {
    namespace: &'a str,
    default_time: Timestamp,
    /// The archive and its bars, if it has erased anything.
    erasures: Option<(&'a Reader, ArchiveBars)>,
}

impl<'a> HistoryMaker<'a> {
    /// `archive` is the import's destination, or `None` if that does not exist yet.
    pub(super) fn new(namespace: &'a str, default_time: Timestamp, archive: Option<&'a Reader>) -> Result<Self> {
        let erasures = match archive {
            Some(archive) => archive.bars()?.map(|bars| (archive, bars)),
            None => None,
        };
        Ok(Self { namespace, default_time, erasures })
    }

    /// Makes the history of `conversation`. `file_stem` names a conversation that has no id.
    ///
    /// The error is *erased* if the archive has erased or barred the conversation's plain form.
    pub(super) fn make(&self, conversation: &Conversation, format: Format, file_stem: &str) -> Result<History> {
        conversation.check_size()?;
        let mut options = conversation.front_matter(format);
        let turns = conversation.turns(self.default_time);
        let full = |visit: &mut dyn FnMut(TurnText<'_>)| {
            for turn in turns.clone() {
                visit(turn);
            }
            Ok(())
        };
        let plain = |visit: &mut dyn FnMut(TurnText<'_>)| {
            conversation.each_plain_turn(self.default_time, visit);
            Ok(())
        };
        self.require_not_erased(&options, file_stem, &plain)?;
        // The name is made before `PLAIN_KEY` is added, because a bar on a name is checked without that key.
        let name = self.name(&options, file_stem, &full)?;
        // A conversation with no id can be matched to its plain form only by its messages, so their hashes are stored.
        if !Identity::has_unique_id(&options)
            && conversation.has_extras()
            && let Some(messages) = plain_messages(&full, &plain)?
        {
            options = options.field(PLAIN_KEY, messages);
        }
        History::from_texts(&name, turns.clone(), &options)
    }

    /// Gives `history` back, unless a bar keeps it out.
    pub(super) fn require_unbarred(&self, history: History) -> Result<History> {
        match &self.erasures {
            Some((_, bars)) if !bars.is_empty() && !bars.against(&history)?.is_empty() => Err(Error::erased(format!(
                "{} is a version or a subagent of a conversation that was erased from this archive for good",
                history.id()
            ))),
            _ => Ok(history),
        }
    }

    /// Gives an *erased* error if an import would skip `conversation` as erased. It need not have any message.
    pub(super) fn admit(&self, conversation: &Conversation, format: Format, file_stem: &str) -> Result<()> {
        let Some((archive, _)) = &self.erasures else { return Ok(()) };
        if conversation.is_empty() {
            return self.require_not_erased(&conversation.front_matter(format), file_stem, &|_| Ok(()));
        }
        let history = self.require_unbarred(self.make(conversation, format, file_stem)?)?;
        match if_readable(archive.info(history.id()))? {
            Some(info) if info.is_erased() => Err(erased_as(history.id())),
            _ => Ok(()),
        }
    }

    fn name(&self, options: &HistoryOptions, file_stem: &str, turns: EachTurn<'_>) -> Result<RomId> {
        let name = imported_name(options.get("source_id").unwrap_or(file_stem), options, turns)?;
        RomId::new(RomKind::History, self.namespace, &name)
    }

    /// Refuses a conversation whose plain form, with the turns `plain`, is erased or barred. A subagent is also refused
    /// if its parent is erased.
    fn require_not_erased(&self, options: &HistoryOptions, file_stem: &str, plain: EachTurn<'_>) -> Result<()> {
        let Some((archive, bars)) = &self.erasures else { return Ok(()) };
        self.require_parent_not_erased(archive, options)?;
        self.require_session_not_erased(archive, options, plain)?;
        for front_matter in plain_front_matters(options) {
            let name = self.name(&front_matter, file_stem, plain)?;
            match archive.info(&name) {
                Ok(info) if info.is_erased() => return Err(erased_as(&name)),
                Ok(_) => continue,
                Err(error) if error.has_cause(&ErrorCause::RomNotFound) => {}
                Err(error) => return Err(error),
            }
            let against = || bars.against_turns(&name, &front_matter, plain);
            if !bars.is_empty() && !against()?.is_empty() {
                let kind = if front_matter.get(PARENT_KEY).is_some() { "subagent" } else { "version" };
                let message = format!("it is a {kind} of a conversation that was erased from this archive for good");
                return Err(Error::erased(message));
            }
        }
        Ok(())
    }

    /// Finds an erased history of the conversation `source_id` that was saved at `time` or later. Gives `None` if any
    /// version of the conversation is not erased.
    fn erased_since(&self, archive: &Reader, source_id: &str, time: Option<Timestamp>) -> Result<Option<RomInfo>> {
        // The names of a conversation's versions differ only in their final hash. The part before it is the *series*.
        let example = self.name(&HistoryOptions::new(), source_id, &|_| Ok(()))?;
        let Some(series) = series_of(&example) else { return Ok(None) };
        let mut erased = None;
        for info in archive.list(&format!("{series}-")) {
            match info? {
                info if series_of(info.id()) != Some(series) => {}
                info if !info.is_erased() => return Ok(None),
                info if time <= Some(info.saved_at()) => erased = Some(info),
                _ => {}
            }
        }
        Ok(erased)
    }

    /// Refuses a subagent whose parent was erased. Had the archive held the subagent, it would have been erased too.
    fn require_parent_not_erased(&self, archive: &Reader, options: &HistoryOptions) -> Result<()> {
        let Some(parent) = options.get(PARENT_KEY) else { return Ok(()) };
        let start = options.get("started_at").and_then(|time| time.parse().ok());
        self.erased_since(archive, parent, start)?.map_or(Ok(()), |parent| {
            Err(Error::erased(format!("it is a subagent of {}, which was erased from this archive", parent.id())))
        })
    }

    /// Refuses a session that was erased with romdb 0.1, unless the session has had new messages since it was saved.
    ///
    /// That version missed whole messages of some sessions, so the plain form may differ from what it stored. Such
    /// sessions are matched by their id and their time instead.
    fn require_session_not_erased(
        &self,
        archive: &Reader,
        options: &HistoryOptions,
        turns: EachTurn<'_>,
    ) -> Result<()> {
        let is_session = options.get("source").is_some_and(|source| MISREAD_SOURCES.contains(&source));
        let Some(id) = options.get("source_id").filter(|_| is_session) else { return Ok(()) };
        let mut end = None;
        turns(&mut |turn| end = end.max(Some(turn.timestamp)))?;
        let Some(erased) = self.erased_since(archive, id, end)? else { return Ok(()) };
        // An erasure with no `conversation` was made by romdb 0.1. Later versions set that field for every imported
        // history.
        match archive.erasure_of(&erased)? {
            Some(leaf) if leaf.conversation.is_none() => Err(erased_as(erased.id())),
            _ => Ok(()),
        }
    }
}

fn erased_as(name: &RomId) -> Error {
    Error::erased(format!("it was erased from this archive as {name}"))
}

/// The front matters with which romdb 0.1 may have stored a conversation. That version missed some titles. It gave a
/// subagent no parent, and sometimes no id.
fn plain_front_matters(options: &HistoryOptions) -> Vec<HistoryOptions> {
    let mut variants = vec![options.clone()];
    if options.get(PARENT_KEY).is_some() {
        variants.extend([options.without(PARENT_KEY), options.without(PARENT_KEY).without("source_id")]);
    }
    if options.get("title").is_some() {
        variants.extend(Vec::from_iter(variants.iter().map(|front_matter| front_matter.without("title"))));
    }
    variants
}
