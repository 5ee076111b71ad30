//! Finding the subagents that go with the conversations of an erasure.
//!
//! A subagent's history names its parent. One that the first release stored does not, so its parent is the one Claude
//! Code session that was running when it began and that gave its prompt or its id.

use std::collections::{HashMap, HashSet};

use super::versions::{Group, Held};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::time::{TICKS_PER_SECOND, Timestamp};
use crate::format::history::{CLAUDE_CODE, History, series_of};

/// How long after a session's last message a subagent of it may begin.
const LATEST_START_TICKS: i128 = 60 * TICKS_PER_SECOND as i128;
/// How the call begins that starts a subagent. Its arguments are on the next line.
const STARTING_CALLS: [&str; 2] = ["[tool call: Task", "[tool call: Agent"];
/// What comes before a subagent's id in the result of that call.
const AGENT_ID: &str = "agentId: ";

/// What a history's text tells of its place among sessions and subagents.
pub(super) struct Kin {
    /// The time of its last message.
    end: Option<Timestamp>,
    place: Place,
}

enum Place {
    /// A Claude Code session, with the hashes of the prompts and ids of the subagents that it started.
    Session(Vec<Digest>),
    /// A Claude Code subagent that names no parent, with the hashes of its prompt and id.
    Unlinked(Vec<Digest>),
    Other,
}

impl Kin {
    pub(super) fn of(history: &History) -> Result<Self> {
        let is_claude_code = history.field("source") == Some(CLAUDE_CODE);
        let is_session = is_claude_code && history.field("source_id").is_some();
        let (mut end, mut clues) = (None, Vec::new());
        history.each_turn(&mut |turn| {
            if is_session {
                clues.extend(subagents_in(turn.content));
            } else if is_claude_code && end.is_none() {
                clues.push(Digest::of(turn.content));
            }
            end = end.max(Some(turn.timestamp));
        })?;
        let place = if is_session {
            Place::Session(clues)
        } else if is_claude_code {
            clues
                .extend(series_of(history.id()).and_then(|it| it.rsplit_once("/agent-")).map(|(_, id)| Digest::of(id)));
            Place::Unlinked(clues)
        } else {
            Place::Other
        };
        Ok(Self { end, place })
    }
}

fn subagents_in(content: &str) -> impl Iterator<Item = Digest> {
    #[derive(serde::Deserialize)]
    struct Arguments {
        prompt: String,
    }
    let after = |text: &'static str| content.match_indices(text).map(|(at, text)| &content[at + text.len()..]);
    let prompts = STARTING_CALLS.into_iter().flat_map(after).filter_map(|rest| {
        let Arguments { prompt } = serde_json::from_str(rest.lines().nth(1)?).ok()?;
        Some(Digest::of(prompt.trim()))
    });
    let ids = after(AGENT_ID).filter_map(|rest| rest.split(|next: char| !next.is_ascii_alphanumeric()).next());
    prompts.chain(ids.map(Digest::of))
}

/// What an erasure means for subagents.
#[derive(Default)]
pub(super) struct Subagents {
    /// Those that go, at any depth and in all their versions.
    pub(super) taken: Group,
    /// Those that stay, since a version of their parent stays.
    pub(super) kept: Group,
    /// Those that stay, name no parent, and began while a session that goes was running.
    pub(super) possible: Group,
}

impl Subagents {
    /// `taken` are the histories that go, and `orphans` the subagents of named histories that were erased before.
    pub(super) fn of(held: &[Held], taken: &Group, orphans: &Group) -> Self {
        let family = Family::new(held);
        let (mut found, mut going) = (Self::default(), taken.clone());
        let mut next: Vec<usize> = taken.iter().flat_map(|&at| family.children(at)).chain(orphans.clone()).collect();
        while !next.is_empty() {
            let mut generation = Group::new();
            for child in next.drain(..).collect::<Group>().into_iter().filter(|child| !going.contains(child)) {
                if family.stays(child, &going) {
                    found.kept.insert(child);
                } else {
                    generation.extend(family.versions(child).filter(|version| !going.contains(version)));
                }
            }
            going.extend(&generation);
            next.extend(generation.iter().flat_map(|&at| family.children(at)));
            found.taken.extend(generation);
        }
        found.kept.retain(|at| !going.contains(at));
        let sessions: Vec<_> =
            going.iter().map(|&at| &held[at]).filter(|it| matches!(it.kin.place, Place::Session(_))).collect();
        let is_possible = |&at: &usize| {
            matches!(held[at].kin.place, Place::Unlinked(_))
                && !going.contains(&at)
                && family.versions(at).all(|version| family.parents[version].is_none())
                && sessions.iter().any(|session| was_running(session, &held[at]))
        };
        found.possible = (0..held.len()).filter(is_possible).collect();
        found
    }
}

/// The links between an archive's histories.
struct Family<'a> {
    held: &'a [Held],
    /// For each history, the source key of its parent.
    parents: Vec<Option<Digest>>,
    by_key: HashMap<Digest, Vec<usize>>,
    by_parent: HashMap<Digest, Vec<usize>>,
}

impl<'a> Family<'a> {
    fn new(held: &'a [Held]) -> Self {
        let (mut by_key, mut by_clue, mut by_parent) = (HashMap::new(), HashMap::new(), HashMap::new());
        let add = |index: &mut HashMap<Digest, Vec<usize>>, key, at| index.entry(key).or_default().push(at);
        for (at, history) in held.iter().enumerate() {
            history.conversation.identity.keys().for_each(|key| add(&mut by_key, key, at));
            if let (Place::Session(clues), true) = (&history.kin.place, history.is_credible) {
                clues.iter().for_each(|&clue| add(&mut by_clue, clue, at));
            }
        }
        let parent = |child: &Held| match &child.kin.place {
            Place::Unlinked(clues) => {
                let sessions = clues.iter().filter_map(|clue| by_clue.get(clue)).flatten().map(|&at| &held[at]);
                let sessions = sessions.filter(|session| was_running(session, child));
                let keys: HashSet<_> = sessions.filter_map(|it| it.conversation.identity.source_key()).collect();
                keys.iter().next().copied().filter(|_| keys.len() == 1)
            }
            _ => child.conversation.identity.parent_key(),
        };
        let parents: Vec<_> = held.iter().map(parent).collect();
        for (at, parent) in parents.iter().enumerate() {
            parent.iter().for_each(|&key| add(&mut by_parent, key, at));
        }
        Self { held, parents, by_key, by_parent }
    }

    /// The history at `at`, and the others with its id.
    fn versions(&self, at: usize) -> impl Iterator<Item = usize> {
        let keys = self.held[at].conversation.identity.keys().filter(move |_| self.held[at].is_credible);
        keys.filter_map(|key| self.by_key.get(&key)).flatten().copied().chain([at])
    }

    fn children(&self, at: usize) -> impl Iterator<Item = usize> {
        let key = self.held[at].conversation.identity.source_key().filter(|_| self.held[at].is_credible);
        key.and_then(|key| self.by_parent.get(&key)).into_iter().flatten().copied()
    }

    /// Whether a version of a subagent's parent stays, unless it ends before the subagent began and one that goes does not.
    fn stays(&self, child: usize, going: &Group) -> bool {
        let parents = self.parents[child].and_then(|key| self.by_key.get(&key)).into_iter().flatten();
        let (go, stay): (Vec<usize>, Vec<usize>) = parents.partition(|at| going.contains(at));
        let start = self.held[child].conversation.identity.start();
        let any_reaches = |versions: &[usize]| versions.iter().any(|&at| self.held[at].kin.end >= start);
        !stay.is_empty() && (any_reaches(&stay) || !any_reaches(&go))
    }
}

fn was_running(session: &Held, subagent: &Held) -> bool {
    let times = (session.conversation.identity.start(), subagent.conversation.identity.start(), session.kin.end);
    let (Some(first), Some(start), Some(last)) = times else { return false };
    (first..=last.saturating_add_ticks(LATEST_START_TICKS)).contains(&start)
}
