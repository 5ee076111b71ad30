//! Finding the subagents that must be erased with their parent conversations.
//!
//! A subagent's history names its parent. The first release of romdb stored Claude Code subagents without that link, so
//! the parent of such an *unlinked* subagent is inferred from *clues*: the hashes of the subagent's prompt and id. The
//! parent is the Claude Code session that has one of those clues and was running when the subagent began. If several
//! sessions fit, the parent is unknown.

use std::collections::{HashMap, HashSet};

use super::versions::{HistorySet, StoredHistory};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::time::{TICKS_PER_SECOND, Timestamp};
use crate::format::history::{CLAUDE_CODE, History, series_of};

/// How long after a session's last message a subagent of it may begin.
const LATEST_START_TICKS: i128 = 60 * TICKS_PER_SECOND as i128;
/// The first words of a tool call that starts a subagent. The call's arguments are on the next line.
const STARTING_CALLS: [&str; 2] = ["[tool call: Task", "[tool call: Agent"];
/// The text before the subagent's id in the result of that call.
const AGENT_ID: &str = "agentId: ";

/// What a history's text shows about its relation to sessions and subagents.
pub(super) struct Kinship {
    /// The latest time of any of its messages.
    end: Option<Timestamp>,
    kind: AgentKind,
}

/// Which side of an inferred link a history can be on.
enum AgentKind {
    /// A Claude Code session, with the clues of the subagents that it started.
    Session(Vec<Digest>),
    /// A Claude Code subagent that names no parent, with its own clues.
    UnlinkedSubagent(Vec<Digest>),
    Other,
}

impl Kinship {
    pub(super) fn of(history: &History) -> Result<Self> {
        let is_claude_code = history.field("source") == Some(CLAUDE_CODE);
        let is_session = is_claude_code && history.field("source_id").is_some();
        let (mut end, mut clues) = (None, Vec::new());
        history.each_turn(&mut |turn| {
            if is_session {
                clues.extend(clues_in(turn.content));
            } else if is_claude_code && end.is_none() {
                // A subagent's first message is its prompt.
                clues.push(Digest::of(turn.content));
            }
            end = end.max(Some(turn.timestamp));
        })?;
        let kind = if is_session {
            AgentKind::Session(clues)
        } else if is_claude_code {
            if let Some((_, agent_id)) = series_of(history.id()).and_then(|series| series.rsplit_once("/agent-")) {
                clues.push(Digest::of(agent_id));
            }
            AgentKind::UnlinkedSubagent(clues)
        } else {
            AgentKind::Other
        };
        Ok(Self { end, kind })
    }
}

/// The clues of the subagents that one message of a session starts or reports on.
fn clues_in(content: &str) -> impl Iterator<Item = Digest> {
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
    /// The subagents to erase, at any depth and in all their versions.
    pub(super) selected: HistorySet,
    /// The subagents that are kept because a version of their parent is kept.
    pub(super) kept: HistorySet,
    /// The unlinked subagents that are kept because their parent is unknown, but that began during a selected session.
    pub(super) possible: HistorySet,
}

impl Subagents {
    /// Follows the links down from the `selected` histories, one generation of subagents at a time.
    ///
    /// `orphans` are the subagents of named histories that were erased earlier. They join the first generation.
    pub(super) fn of(histories: &[StoredHistory], selected: &HistorySet, orphans: &HistorySet) -> Self {
        let family = Family::new(histories);
        let (mut found, mut to_erase) = (Self::default(), selected.clone());
        let mut next: Vec<usize> =
            selected.iter().flat_map(|&at| family.children(at)).chain(orphans).copied().collect();
        while !next.is_empty() {
            let mut generation = HistorySet::new();
            for child in next.drain(..).collect::<HistorySet>().into_iter().filter(|child| !to_erase.contains(child)) {
                if family.is_kept(child, &to_erase) {
                    found.kept.insert(child);
                } else {
                    generation.extend(family.versions(child).filter(|version| !to_erase.contains(version)));
                }
            }
            to_erase.extend(&generation);
            next.extend(generation.iter().flat_map(|&at| family.children(at)));
            found.selected.extend(generation);
        }
        found.kept.retain(|at| !to_erase.contains(at));
        let sessions: Vec<_> = to_erase
            .iter()
            .map(|&at| &histories[at])
            .filter(|it| matches!(it.kinship.kind, AgentKind::Session(_)))
            .collect();
        let is_possible = |&at: &usize| {
            matches!(histories[at].kinship.kind, AgentKind::UnlinkedSubagent(_))
                && !to_erase.contains(&at)
                && family.versions(at).all(|version| family.parents[version].is_none())
                && sessions.iter().any(|session| was_running(session, &histories[at]))
        };
        found.possible = (0..histories.len()).filter(is_possible).collect();
        debug_assert!(found.selected.is_disjoint(&found.kept) && found.selected.is_disjoint(&found.possible));
        found
    }
}

/// The links between an archive's histories. A history is identified by its position in `histories`.
struct Family<'a> {
    histories: &'a [StoredHistory],
    /// For each history, the source key of its parent: the hash that all versions with the parent's id share.
    parents: Vec<Option<Digest>>,
    /// The histories that have each identity key.
    by_key: HashMap<Digest, Vec<usize>>,
    /// The subagents of each source key.
    by_parent: HashMap<Digest, Vec<usize>>,
}

impl<'a> Family<'a> {
    fn new(histories: &'a [StoredHistory]) -> Self {
        let (mut by_key, mut by_clue, mut by_parent) = (HashMap::new(), HashMap::new(), HashMap::new());
        let add = |index: &mut HashMap<Digest, Vec<usize>>, key, at| index.entry(key).or_default().push(at);
        for (at, history) in histories.iter().enumerate() {
            for key in history.conversation.identity.keys() {
                add(&mut by_key, key, at);
            }
            if history.is_credible
                && let AgentKind::Session(clues) = &history.kinship.kind
            {
                for &clue in clues {
                    add(&mut by_clue, clue, at);
                }
            }
        }
        let parent = |child: &StoredHistory| match &child.kinship.kind {
            AgentKind::UnlinkedSubagent(clues) => {
                let sessions = clues.iter().filter_map(|clue| by_clue.get(clue)).flatten().map(|&at| &histories[at]);
                let sessions = sessions.filter(|session| was_running(session, child));
                let keys: HashSet<_> = sessions.filter_map(|it| it.conversation.identity.source_key()).collect();
                keys.iter().next().copied().filter(|_| keys.len() == 1)
            }
            _ => child.conversation.identity.parent_key(),
        };
        let parents: Vec<_> = histories.iter().map(parent).collect();
        for (at, parent) in parents.iter().enumerate() {
            if let Some(key) = *parent {
                add(&mut by_parent, key, at);
            }
        }
        Self { histories, parents, by_key, by_parent }
    }

    /// The history at `at` and, if it is credible, the other histories with its id.
    fn versions(&self, at: usize) -> impl Iterator<Item = usize> {
        let keys = self.histories[at].conversation.identity.keys().filter(move |_| self.histories[at].is_credible);
        keys.filter_map(|key| self.by_key.get(&key)).flatten().copied().chain([at])
    }

    /// The subagents that the history at `at` started. A history that is not credible has none.
    fn children(&self, at: usize) -> &[usize] {
        let key = self.histories[at].conversation.identity.source_key().filter(|_| self.histories[at].is_credible);
        key.and_then(|key| self.by_parent.get(&key)).map_or(&[], Vec::as_slice)
    }

    /// Whether the subagent `child` is kept, because a version of its parent is kept.
    ///
    /// There is one exception. If every kept version ends before the subagent began, and a version in `to_erase` does
    /// not, then the subagent belongs to the erased messages and is erased too.
    fn is_kept(&self, child: usize, to_erase: &HistorySet) -> bool {
        let Some(parents) = self.parents[child].and_then(|key| self.by_key.get(&key)) else { return false };
        let (erased, kept): (Vec<usize>, Vec<usize>) = parents.iter().partition(|at| to_erase.contains(at));
        let start = self.histories[child].conversation.identity.start();
        let any_reaches = |versions: &[usize]| versions.iter().any(|&at| self.histories[at].kinship.end >= start);
        !kept.is_empty() && (any_reaches(&kept) || !any_reaches(&erased))
    }
}

/// Whether `subagent` began between the first message of `session` and shortly after its last.
fn was_running(session: &StoredHistory, subagent: &StoredHistory) -> bool {
    let times = (session.conversation.identity.start(), subagent.conversation.identity.start(), session.kinship.end);
    let (Some(first), Some(start), Some(last)) = times else { return false };
    (first..=last.saturating_add_ticks(LATEST_START_TICKS)).contains(&start)
}
