//! Finding the other versions of the conversations that an erasure names.
//!
//! Every history is read once. Each question after that is one pass over what was kept of them, with look-ups by hash.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::subagents::{Kin, Subagents};
use crate::archive::{Reader, RomInfo};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::format::history::{Bar, Conversation, Mark, Reach, Remains, ShortHash, series_of};
use crate::format::leaf::Erasure;

/// Some of the archive's histories, by their places in [`Versions::held`].
pub(super) type Group = BTreeSet<usize>;

/// A history whose content is in the archive.
pub(super) struct Held {
    id: RomId,
    digest: Digest,
    pub(super) conversation: Conversation,
    pub(super) kin: Kin,
    /// False if a stolen key signed it and the caller did not name it. It may then be made up to join two people's
    /// chats, so it can be a version, but leads to no others and gives no bar.
    pub(super) is_credible: bool,
}

/// The versions of the conversations to which some named histories belong.
#[derive(Default)]
pub(super) struct Versions {
    held: Vec<Held>,
    /// The named histories, and those with their ids.
    named: Group,
    /// Those, the histories that continue them, and the histories with the ids of these.
    onward: Group,
    /// Those, and the histories that they continue.
    all: Group,
    /// The named histories that were erased before, each with the bar that can still be put on it.
    gone: Vec<(RomId, Option<Bar>)>,
    /// The subagents of those.
    orphans: Group,
    subagents: Subagents,
}

impl Versions {
    pub(super) fn of(reader: &Reader, named: &[&RomInfo]) -> Result<Self> {
        let mut versions = Self::default();
        if named.is_empty() {
            return Ok(versions);
        }
        let mut traces = Traces::default();
        for info in named.iter().filter(|info| info.is_erased()) {
            versions.gone.push((info.id().clone(), traces.add(reader, info)?));
        }
        let ids: HashSet<_> = named.iter().map(|info| info.id()).collect();
        let mut kept_relatives = Group::new();
        reader.each_history(|info, history| {
            let (at, origin, conversation) =
                (versions.held.len(), history.identity_fields(), Conversation::new(&history)?);
            if ids.contains(info.id())
                || conversation.identity.id_bars().any(|bar| traces.bars.contains(&bar))
                || traces.remains.find(&origin, &|visit| history.each_turn(visit))?.is_some()
            {
                versions.named.insert(at);
            }
            if conversation.identity.parent_bar().is_some_and(|bar| traces.bars.contains(&bar))
                || traces.remains.find_parent(&origin).is_some()
            {
                versions.orphans.insert(at);
            }
            kept_relatives.extend(traces.relatives.contains(info.id()).then_some(at));
            let is_credible = info.is_trusted() || ids.contains(info.id());
            let (id, kin) = (info.id().clone(), Kin::of(&history)?);
            versions.held.push(Held { id, digest: info.digest(), conversation, kin, is_credible });
            Ok(())
        })?;
        versions.named = versions.with_same_id(&versions.named);
        versions.onward = versions.with_same_id(&versions.with_later(&versions.named));
        versions.all = versions.with_earlier(&(&versions.onward | &kept_relatives));
        Ok(versions)
    }

    /// Every version whose content is in the archive, the named ones included.
    pub(super) fn all(&self) -> impl Iterator<Item = (&RomId, Digest)> {
        self.all.iter().map(|&at| (&self.held[at].id, self.held[at].digest))
    }

    /// The subagents that go with the ROMs for which `is_taken` holds.
    pub(super) fn find_subagents(&mut self, is_taken: impl Fn(&RomId) -> bool) -> Vec<RomId> {
        let taken = (0..self.held.len()).filter(|&at| is_taken(&self.held[at].id)).collect();
        self.subagents = Subagents::of(&self.held, &taken, &self.orphans);
        self.ids(&self.subagents.taken)
    }

    fn ids(&self, group: &Group) -> Vec<RomId> {
        group.iter().map(|&at| self.held[at].id.clone()).collect()
    }

    /// Whether a named history may be no more than how several people's chats begin: others go on from it differently.
    pub(super) fn may_be_of_several_people(&self) -> bool {
        let openings = self.ends(self.named.iter().copied().filter(|&at| self.at(at).could_open_any_chat()));
        let mut longest: HashMap<ShortHash, &Conversation> = HashMap::new();
        for later in self.onward.difference(&self.named).map(|&at| self.at(at)) {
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

    /// What erasing the ROMs for which `is_taken` holds comes to. With `bar`, they include every version.
    pub(super) fn outcome(&self, is_taken: impl Fn(&RomId) -> bool, bar: bool) -> Result<Outcome> {
        let (taken, kept): (Group, Group) = (0..self.held.len()).partition(|&at| is_taken(&self.held[at].id));
        let holders = &self.with_same_id(&self.with_later(&taken)) | &self.all;
        let kept_by = self.ids(&(&(&holders | &self.subagents.kept) & &kept));
        let mut outcome =
            Outcome { kept_by, possible_subagents: self.ids(&self.subagents.possible), ..Outcome::default() };

        let (taken_ends, kept_ends) = (self.ends(taken.iter().copied()), self.ends(kept.iter().copied()));
        let mut continued_in: HashMap<Mark, usize> = HashMap::new();
        for &at in &kept {
            for (mark, _) in taken_ends.continued_by(self.at(at)) {
                let longest = continued_in.entry(mark).or_insert(at);
                *longest = std::cmp::max_by_key(*longest, at, |&at| self.at(at).length());
            }
        }
        for &at in &taken {
            let Held { id, digest, conversation, is_credible, .. } = &self.held[at];
            let identity = &conversation.identity;
            let kept_later = conversation.marks().find_map(|mark| continued_in.get(&mark).copied());
            let mut trace = identity.id_bars().next();
            if bar && *is_credible {
                // An earlier version with an id of its own is another conversation, from which this one was forked.
                let is_own =
                    self.onward.contains(&at) || self.subagents.taken.contains(&at) || identity.source_key().is_none();
                let reach = if is_own && kept_later.is_none() { Reach::Onward } else { Reach::Exact };
                let id_bars = identity.id_bars().filter(|_| is_own);
                outcome.add_bars(id, id_bars.chain(conversation.message_bars(reach)));
                trace = trace.or_else(|| conversation.message_bars(reach).next());
            }
            let kept_earlier = || kept_ends.continued_by(conversation).last()?.1.first().copied();
            let relative = || kept_later.or_else(kept_earlier).or(series_of(id).map(|_| at));
            let trace = trace.map(|bar| bar.as_str().to_owned());
            let trace = trace.or_else(|| relative().map(|at| self.held[at].id.to_string()));
            outcome.traces.extend(trace.map(|trace| (*digest, trace)));
        }
        if bar {
            self.name_the_barred(&mut outcome)?;
        }
        Ok(outcome)
    }

    fn name_the_barred(&self, outcome: &mut Outcome) -> Result<()> {
        for Held { id, conversation, .. } in self.named.union(&self.subagents.taken).map(|&at| &self.held[at]) {
            let series = conversation.identity.id_bars().next().and(series_of(id));
            outcome.conversations.insert(series.unwrap_or(id.as_str()).to_owned());
        }
        for (id, bar) in &self.gone {
            if bar.is_none() && self.all.is_empty() {
                return Err(Error::invalid(format!(
                    "{id} is erased, and too little is left of it to know its versions"
                )));
            }
            outcome.add_bars(id, bar.iter().cloned());
            let series = bar.as_ref().filter(|bar| bar.goes_by_id()).and(series_of(id));
            outcome.conversations.insert(series.unwrap_or(id.as_str()).to_owned());
        }
        Ok(())
    }

    fn at(&self, at: usize) -> &Conversation {
        &self.held[at].conversation
    }

    fn credible(&self, group: &Group) -> impl Iterator<Item = usize> {
        group.iter().copied().filter(|&at| self.held[at].is_credible)
    }

    fn with_same_id(&self, group: &Group) -> Group {
        let keys: HashSet<_> = self.credible(group).flat_map(|at| self.at(at).identity.keys()).collect();
        self.with_those(group, |conversation| conversation.identity.keys().any(|key| keys.contains(&key)))
    }

    fn with_later(&self, group: &Group) -> Group {
        let ends = self.ends(self.credible(group));
        self.with_those(group, |conversation| ends.continued_by(conversation).next().is_some())
    }

    fn with_earlier(&self, group: &Group) -> Group {
        let (ends, mut seen, mut found) = (self.ends(0..self.held.len()), HashSet::new(), group.clone());
        for (mark, earlier) in self.credible(group).flat_map(|at| ends.continued_by(self.at(at))) {
            if seen.insert(mark) {
                found.extend(earlier);
            }
        }
        found
    }

    fn with_those(&self, group: &Group, belongs: impl Fn(&Conversation) -> bool) -> Group {
        (0..self.held.len()).filter(|at| group.contains(at) || belongs(self.at(*at))).collect()
    }

    fn ends(&self, members: impl Iterator<Item = usize>) -> Ends {
        let mut ends = Ends::default();
        for at in members {
            for mark in self.at(at).marks() {
                ends.messages.insert(mark.messages);
                ends.histories.entry(mark).or_default().push(at);
            }
        }
        ends
    }
}

/// Some histories, by the marks with which they end.
#[derive(Default)]
struct Ends {
    messages: HashSet<ShortHash>,
    histories: HashMap<Mark, Vec<usize>>,
}

impl Ends {
    /// Those that `later` continues, shortest first.
    fn continued_by<'a>(&'a self, later: &'a Conversation) -> impl Iterator<Item = (Mark, &'a [usize])> {
        let marks = later.marks_sought(|messages| self.messages.contains(&messages));
        marks.filter_map(|mark| Some((mark, &self.histories.get(&mark)?[..])))
    }
}

/// What an erasure means for conversations.
#[derive(Default)]
pub(super) struct Outcome {
    /// The histories that stay, and hold messages of those that go.
    pub(super) kept_by: Vec<RomId>,
    /// The subagents that stay, and may belong to a session that goes.
    pub(super) possible_subagents: Vec<RomId>,
    /// For each history that goes, the `conversation` of its `erase` leaf: see [`Traces`].
    pub(super) traces: HashMap<Digest, String>,
    /// Each bar, with a history that it was made from.
    pub(super) bars: BTreeMap<Bar, RomId>,
    /// What the report calls the barred conversations.
    pub(super) conversations: BTreeSet<String>,
}

impl Outcome {
    fn add_bars(&mut self, id: &RomId, bars: impl Iterator<Item = Bar>) {
        self.bars.extend(bars.map(|bar| (bar, id.clone())));
    }
}

/// What leads from erased histories to their other versions.
///
/// An `erase` leaf's `conversation` is a bar that would keep the history out, else a version that was kept, else an
/// import's own id. Without one, the stem of the history's name has to stand for its source's id.
#[derive(Default)]
struct Traces {
    bars: HashSet<Bar>,
    relatives: HashSet<RomId>,
    remains: Remains,
}

impl Traces {
    /// Adds an erased history, and gives the bar that can still be put on it.
    fn add(&mut self, reader: &Reader, info: &RomInfo) -> Result<Option<Bar>> {
        let erasure = reader.erasure(&Erasure::Content(info.digest()))?;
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
