//! Finding the other versions of the conversations that an erasure names, and the bars and traces to leave for them.
//!
//! Every history is read once, and reduced to a few hashes. Each later question takes one pass over those summaries.
//!
//! A *mark* is a hash of some messages together with one circumstance in which they were said, such as the time. A
//! history continues another if one of its beginnings matches a mark with which the other ends.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::EraseOptions;
use super::subagents::{Kinship, Subagents};
use crate::archive::{Reader, RomInfo};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::RomId;
use crate::format::history::{Bar, Conversation, Mark, Reach, Remains, ShortHash, series_of};

/// A set of the archive's histories, by their positions in [`Versions::histories`].
pub(super) type HistorySet = BTreeSet<usize>;

/// The summary of a history whose content is still in the archive.
pub(super) struct StoredHistory {
    id: RomId,
    digest: Digest,
    pub(super) conversation: Conversation,
    pub(super) kinship: Kinship,
    /// False if a revoked key signed the history and the caller did not name it.
    ///
    /// A thief may have made such a history up to connect two people's chats. So it can be found as a version, but the
    /// search does not go on from it, and no bar is made from it.
    pub(super) is_credible: bool,
}

/// A named history whose content was erased earlier, or is damaged.
struct ErasedHistory {
    id: RomId,
    /// The bar that can still be made from its trace or its name.
    bar: Option<Bar>,
}

/// The versions of the conversations to which some named histories belong.
#[derive(Default)]
pub(super) struct Versions {
    /// Every candidate that is not erased.
    histories: Vec<StoredHistory>,
    /// The named histories, the histories that match a named one that was erased earlier, and all that share their ids.
    named: HistorySet,
    /// `named`, the histories that continue those, and the histories that share an id with any of them.
    onward: HistorySet,
    /// `onward`, the kept versions that traces name, and the earlier histories that any of them continues.
    all: HistorySet,
    erased_earlier: Vec<ErasedHistory>,
    /// The subagents of the histories in `erased_earlier`.
    orphans: HistorySet,
    subagents: Subagents,
    /// The histories that could not be read.
    pub(super) damaged: Vec<String>,
}

impl Versions {
    /// Looks for the versions of `named` among `candidates`, which include them.
    pub(super) fn of(
        reader: &Reader,
        named: &[&RomInfo],
        candidates: impl Iterator<Item = Result<RomInfo>>,
    ) -> Result<Self> {
        let mut versions = Self::default();
        if named.is_empty() {
            return Ok(versions);
        }
        let mut traces = Traces::default();
        // A damaged history cannot be compared with others, so its versions are sought as those of an erased one are.
        let is_damaged = |info: &RomInfo| reader.read(info.id()).is_err_and(|error| error.kind() == ErrorKind::Corrupt);
        for info in named.iter().filter(|info| info.is_erased() || is_damaged(info)) {
            versions.erased_earlier.push(ErasedHistory { id: info.id().clone(), bar: traces.add(reader, info)? });
        }
        let ids: HashSet<_> = named.iter().map(|info| info.id()).collect();
        let mut kept_relatives = HistorySet::new();
        let damaged = reader.each_history_among(candidates, |info, history| {
            let (at, front_matter, conversation) =
                (versions.histories.len(), history.identity_fields(), Conversation::new(&history)?);
            if ids.contains(info.id())
                || conversation.identity.id_bars().any(|bar| traces.bars.contains(&bar))
                || traces.remains.find(&front_matter, &|visit| history.each_turn(visit))?.is_some()
            {
                versions.named.insert(at);
            }
            if conversation.identity.parent_bar().is_some_and(|bar| traces.bars.contains(&bar))
                || traces.remains.find_parent(&front_matter).is_some()
            {
                versions.orphans.insert(at);
            }
            if traces.relatives.contains(info.id()) {
                kept_relatives.insert(at);
            }
            let is_credible = info.is_trusted() || ids.contains(info.id());
            let (id, kinship) = (info.id().clone(), Kinship::of(&history)?);
            versions.histories.push(StoredHistory { id, digest: info.digest(), conversation, kinship, is_credible });
            Ok(())
        })?;
        let name = |(id, error): (Option<RomId>, Error)| id.map_or_else(|| error.to_string(), |id| id.to_string());
        versions.damaged = damaged.into_iter().map(name).collect();
        versions.named = versions.with_same_id(&versions.named);
        versions.onward = versions.with_same_id(&versions.with_later(&versions.named));
        versions.all = versions.with_earlier(&(&versions.onward | &kept_relatives));
        debug_assert!(versions.named.is_subset(&versions.onward) && versions.onward.is_subset(&versions.all));
        Ok(versions)
    }

    /// Every version whose content is in the archive, the named ones included.
    pub(super) fn all(&self) -> impl Iterator<Item = (&RomId, Digest)> {
        self.all.iter().map(|&at| (&self.histories[at].id, self.histories[at].digest))
    }

    /// Finds the subagents to erase with the ROMs for which `is_selected` holds. Call this before
    /// [`Self::consequences`].
    pub(super) fn find_subagents(&mut self, is_selected: impl Fn(&RomId) -> bool) -> Vec<RomId> {
        let selected = (0..self.histories.len()).filter(|&at| is_selected(&self.histories[at].id)).collect();
        self.subagents = Subagents::of(&self.histories, &selected, &self.orphans);
        self.ids(&self.subagents.selected)
    }

    fn ids(&self, group: &HistorySet) -> Vec<RomId> {
        group.iter().map(|&at| self.histories[at].id.clone()).collect()
    }

    /// Whether the versions may be different people's chats that merely begin alike.
    ///
    /// That is so if a named history is an opening that anyone could have written, and two other histories continue it
    /// in different ways.
    pub(super) fn may_be_different_chats(&self) -> bool {
        let openings =
            self.endings(self.named.iter().copied().filter(|&at| self.conversation(at).could_open_any_chat()));
        let mut longest: HashMap<ShortHash, &Conversation> = HashMap::new();
        for later in self.onward.difference(&self.named).map(|&at| self.conversation(at)) {
            for (mark, _) in openings.continued_by(later) {
                let longest = longest.entry(mark.messages).or_insert(later);
                if later.parts_from(longest) {
                    return true;
                }
                if later.length() > longest.length() {
                    *longest = later;
                }
            }
        }
        false
    }

    /// Works out the consequences of erasing the ROMs for which `is_selected` holds.
    ///
    /// Bars are made only with `all_versions`, and the selected ROMs then include every version.
    pub(super) fn consequences(
        &self,
        is_selected: impl Fn(&RomId) -> bool,
        options: &EraseOptions,
    ) -> Result<Consequences> {
        let (selected, kept): (HistorySet, HistorySet) =
            (0..self.histories.len()).partition(|&at| is_selected(&self.histories[at].id));
        let holders = &self.with_same_id(&self.with_later(&selected)) | &self.all;
        let kept_by = self.ids(&(&(&holders | &self.subagents.kept) & &kept));
        let mut consequences =
            Consequences { kept_by, possible_subagents: self.ids(&self.subagents.possible), ..Consequences::default() };

        let (selected_ends, kept_ends) = (self.endings(selected.iter().copied()), self.endings(kept.iter().copied()));
        // For each mark with which a selected history ends, the longest kept history that continues it.
        let mut continued_in: HashMap<Mark, usize> = HashMap::new();
        for &at in &kept {
            for (mark, _) in selected_ends.continued_by(self.conversation(at)) {
                let longest = continued_in.entry(mark).or_insert(at);
                *longest = std::cmp::max_by_key(*longest, at, |&at| self.conversation(at).length());
            }
        }
        for &at in &selected {
            let StoredHistory { id, digest, conversation, is_credible, .. } = &self.histories[at];
            let identity = &conversation.identity;
            let kept_later = conversation.marks().find_map(|mark| continued_in.get(&mark).copied());
            let mut trace = identity.id_bars().next();
            if options.all_versions && *is_credible {
                // An earlier version that has an id of its own is another conversation, from which the named one was
                // forked. Its id is not barred, and neither are the histories that continue its messages.
                let is_own = self.onward.contains(&at)
                    || self.subagents.selected.contains(&at)
                    || identity.source_key().is_none();
                let reach = if is_own && kept_later.is_none() { Reach::Onward } else { Reach::Exact };
                let id_bars = identity.id_bars().filter(|_| is_own);
                consequences.add_bars(id, id_bars.chain(conversation.message_bars(reach)));
                trace = trace.or_else(|| conversation.message_bars(reach).next());
            }
            let kept_earlier = || kept_ends.continued_by(conversation).last()?.1.first().copied();
            let relative = || kept_later.or_else(kept_earlier).or(series_of(id).map(|_| at));
            let trace = trace.map(|bar| bar.as_str().to_owned());
            let trace = trace.or_else(|| relative().map(|at| self.histories[at].id.to_string()));
            if let Some(trace) = trace {
                consequences.traces.insert(*digest, trace);
            }
        }
        if options.all_versions {
            self.add_barred_conversations(&mut consequences)?;
        }
        Ok(consequences)
    }

    /// Adds the report's name for each barred conversation, and the bars of the histories that were erased earlier.
    fn add_barred_conversations(&self, consequences: &mut Consequences) -> Result<()> {
        for StoredHistory { id, conversation, .. } in
            self.named.union(&self.subagents.selected).map(|&at| &self.histories[at])
        {
            let series = conversation.identity.id_bars().next().and(series_of(id));
            consequences.conversations.insert(series.unwrap_or(id.as_str()).to_owned());
        }
        for ErasedHistory { id, bar } in &self.erased_earlier {
            if bar.is_none() && self.all.is_empty() {
                return Err(Error::invalid(format!(
                    "{id} is erased or damaged, and too little is left of it to know its versions"
                )));
            }
            if let Some(bar) = bar {
                consequences.bars.insert(bar.clone(), id.clone());
            }
            let series = bar.as_ref().filter(|bar| bar.goes_by_id()).and(series_of(id));
            consequences.conversations.insert(series.unwrap_or(id.as_str()).to_owned());
        }
        Ok(())
    }

    fn conversation(&self, at: usize) -> &Conversation {
        &self.histories[at].conversation
    }

    fn credible(&self, group: &HistorySet) -> impl Iterator<Item = usize> {
        group.iter().copied().filter(|&at| self.histories[at].is_credible)
    }

    /// `group`, and the histories that share an id with one of its credible members.
    fn with_same_id(&self, group: &HistorySet) -> HistorySet {
        let keys: HashSet<_> = self.credible(group).flat_map(|at| self.conversation(at).identity.keys()).collect();
        self.with_those(group, |conversation| conversation.identity.keys().any(|key| keys.contains(&key)))
    }

    /// `group`, and the histories that continue one of its credible members.
    fn with_later(&self, group: &HistorySet) -> HistorySet {
        let ends = self.endings(self.credible(group));
        self.with_those(group, |conversation| ends.continued_by(conversation).next().is_some())
    }

    /// `group`, and the histories that one of its credible members continues.
    fn with_earlier(&self, group: &HistorySet) -> HistorySet {
        let (ends, mut seen, mut found) = (self.endings(0..self.histories.len()), HashSet::new(), group.clone());
        for (mark, earlier) in self.credible(group).flat_map(|at| ends.continued_by(self.conversation(at))) {
            if seen.insert(mark) {
                found.extend(earlier);
            }
        }
        found
    }

    /// `group`, and the histories for which `belongs` holds.
    fn with_those(&self, group: &HistorySet, belongs: impl Fn(&Conversation) -> bool) -> HistorySet {
        (0..self.histories.len()).filter(|at| group.contains(at) || belongs(self.conversation(*at))).collect()
    }

    fn endings(&self, members: impl Iterator<Item = usize>) -> Endings {
        let mut ends = Endings::default();
        for at in members {
            for mark in self.conversation(at).marks() {
                ends.messages.insert(mark.messages);
                ends.histories.entry(mark).or_default().push(at);
            }
        }
        ends
    }
}

/// An index of some histories by the marks with which they end.
#[derive(Default)]
struct Endings {
    /// The hashes of messages in those marks. One look-up here rules out most beginnings of another history.
    messages: HashSet<ShortHash>,
    histories: HashMap<Mark, Vec<usize>>,
}

impl Endings {
    /// The indexed histories that `later` continues, grouped by mark, shortest first.
    fn continued_by<'a>(&'a self, later: &'a Conversation) -> impl Iterator<Item = (Mark, &'a [usize])> {
        let marks = later.marks_sought(|messages| self.messages.contains(&messages));
        marks.filter_map(|mark| Some((mark, &self.histories.get(&mark)?[..])))
    }
}

/// What an erasure means for conversations.
#[derive(Default)]
pub(super) struct Consequences {
    /// The histories that are kept, and that hold messages of a selected history.
    pub(super) kept_by: Vec<RomId>,
    /// The subagents that are kept, but may belong to a selected session.
    pub(super) possible_subagents: Vec<RomId>,
    /// The trace of each selected history that has one, by the digest of its bytes. See [`Traces`].
    pub(super) traces: HashMap<Digest, String>,
    /// Each bar, with a history that it was made from.
    pub(super) bars: BTreeMap<Bar, RomId>,
    /// What the report calls the barred conversations.
    pub(super) conversations: BTreeSet<String>,
}

impl Consequences {
    fn add_bars(&mut self, id: &RomId, bars: impl Iterator<Item = Bar>) {
        self.bars.extend(bars.map(|bar| (bar, id.clone())));
    }
}

/// The traces and remains of histories that were erased earlier, by which their other versions can still be found.
///
/// A trace is the first of these that the erased history had: a bar that would keep it out, the id of a version that
/// was kept, or its own id if an import named it. If the `erase` leaf has no trace, the stem of the history's name is
/// taken to be the id that its source gave it.
#[derive(Default)]
struct Traces {
    bars: HashSet<Bar>,
    /// The histories that traces name by id.
    relatives: HashSet<RomId>,
    remains: Remains,
}

impl Traces {
    /// Adds an erased history's trace and remains. Gives the bar that can still be made for the history, if there is
    /// one.
    fn add(&mut self, reader: &Reader, info: &RomInfo) -> Result<Option<Bar>> {
        let erasure = reader.erasure_of(info)?;
        let bar = match erasure.and_then(|leaf| leaf.conversation) {
            None => Bar::on_series(info.id()),
            Some(trace) => match trace.parse() {
                Ok(relative) => {
                    self.relatives.insert(relative);
                    Bar::on_name(info.id())
                }
                Err(_) => Some(Bar::from_text(trace)),
            },
        };
        if let Some(bar) = &bar {
            self.remains.add_stem(bar);
            self.remains.add_history(info.id(), info.turns(), bar);
            self.bars.insert(bar.clone());
        }
        Ok(bar)
    }
}
