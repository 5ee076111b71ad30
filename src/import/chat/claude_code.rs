//! Claude Code's session files: lines that name their parents, with rewinds, repeats and bookkeeping among them.

use std::borrow::Cow;
use std::collections::HashSet;

use super::Session;
use super::branches::Branches;
use super::conversation::{Budget, Conversation};
use super::json::{Json, Object};
use super::message::{Message, Record, Role};
use crate::error::Result;

#[derive(Default)]
pub(super) struct ClaudeCode {
    lines: Vec<Line>,
    seen: HashSet<String>,
    /// Each summary, after the uuid of the line that it sums up.
    summaries: Vec<(Option<String>, Option<String>)>,
    budget: Budget,
}

struct Line {
    uuid: Option<String>,
    parent: Option<String>,
    is_sidechain: bool,
    /// `None` for bookkeeping.
    said: Option<Said>,
}

/// What a user or assistant line holds.
struct Said {
    is_assistant: bool,
    session: Option<String>,
    message_id: Option<String>,
    /// The ids of its tool calls.
    calls: Vec<String>,
    /// The calls that it answers, if it does nothing else.
    answers: Option<Vec<String>>,
    /// A fault counts only if the line turns out to be on the visible branch.
    records: Result<Vec<Record>>,
}

pub(super) fn recognises(line: &Object<'_>) -> bool {
    let kind = line.text_or_empty("type");
    (line.has_key("uuid") && line.has_key("parentUuid"))
        || (kind == "summary" && line.has_key("leafUuid"))
        || kind == "file-history-snapshot"
}

impl Session for ClaudeCode {
    fn add(&mut self, line: &Object<'_>) -> Result<()> {
        let uuid = owned(line, "uuid");
        if uuid.clone().is_some_and(|uuid| !self.seen.insert(uuid)) {
            return Ok(());
        }
        let said = match &*line.text_or_empty("type") {
            kind @ ("user" | "assistant") => Some(Said::read(line, kind)),
            "summary" => {
                self.summaries.push((owned(line, "leafUuid"), owned(line, "summary")));
                None
            }
            _ => None,
        };
        if let Some(Said { records: Ok(records), .. }) = &said {
            self.budget.spend(records)?;
        }
        if uuid.is_some() || said.is_some() {
            let parent = line.first_text(&["parentUuid", "logicalParentUuid"]).map(Cow::into_owned);
            self.lines.push(Line { uuid, parent, is_sidechain: line.is_true("isSidechain"), said });
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Conversation> {
        let Self { mut lines, summaries, .. } = *self;
        let is_sub_agent = lines.iter().all(|line| line.is_sidechain || line.said.is_none());
        let dropped = lines.extract_if(.., |line| line.is_sidechain && !is_sub_agent);
        let sidechains = dropped.filter(|line| line.parent.is_none()).count();
        let Some(last) = lines.iter().rposition(|line| line.said.is_some()) else { return Ok(Conversation::default()) };

        let branches = Branches::new(lines.iter().map(|line| (line.uuid.as_deref(), line.parent.as_deref())));
        let included = included(&lines, &branches.path_to(last)?);
        let tips = branches.tips(|line| lines[line].said.is_some());
        let other_branches = (sidechains + tips.into_iter().filter(|&tip| !included[tip]).count()) as u64;
        // A file may also hold the summaries of other sessions.
        let title = summaries.into_iter().rfind(|(leaf, _)| branches.find(leaf.as_ref()).is_some());
        // A sub-agent's file has the id of the session that started it.
        let id = lines[last].said.as_ref().and_then(|said| said.session.clone()).filter(|_| !is_sub_agent);

        let mut records = Vec::new();
        for said in lines.into_iter().zip(included).filter_map(|(line, included)| line.said.filter(|_| included)) {
            records.extend(said.records?);
        }
        Ok(Conversation {
            id,
            title: title.and_then(|(_, summary)| summary),
            started_at: None,
            records,
            other_branches,
        })
    }
}

/// Marks the chain, the other lines of its answers, and the tool results that hang beside it.
fn included(lines: &[Line], chain: &[usize]) -> Vec<bool> {
    let mut included = vec![false; lines.len()];
    chain.iter().for_each(|&line| included[line] = true);
    let said = || lines.iter().enumerate().filter_map(|(index, line)| Some((index, line.said.as_ref()?)));
    let answers =
        || said().filter(|(_, said)| said.is_assistant).filter_map(|(at, said)| Some((at, said.message_id.as_ref()?)));

    let on_chain: HashSet<_> = answers().filter(|&(line, _)| included[line]).map(|(_, id)| id).collect();
    answers().for_each(|(line, id)| included[line] |= on_chain.contains(id));

    let calls: HashSet<_> = said().filter(|&(line, _)| included[line]).flat_map(|(_, said)| &said.calls).collect();
    for (line, said) in said().filter(|(_, said)| !said.is_assistant) {
        included[line] |= said.answers.as_ref().is_some_and(|ids| ids.iter().all(|id| calls.contains(id)));
    }
    included
}

impl Said {
    fn read(line: &Object<'_>, kind: &str) -> Self {
        let message = line.child("message");
        let blocks: Vec<_> = message.list("content").into_iter().flatten().map(Json::members).collect();
        let id_in = |block: &Object<'_>, kind, key| owned(block, key).filter(|_| block.text_or_empty("type") == kind);
        let answers: Option<Vec<_>> = blocks.iter().map(|block| id_in(block, "tool_result", "tool_use_id")).collect();
        Self {
            is_assistant: kind == "assistant",
            session: owned(line, "sessionId"),
            message_id: owned(&message, "id"),
            calls: blocks.iter().filter_map(|block| id_in(block, "tool_use", "id")).collect(),
            answers: answers.filter(|ids| !ids.is_empty()),
            records: if line.is_true("isMeta") { Ok(Vec::new()) } else { records(line, &message, kind) },
        }
    }
}

fn records(line: &Object<'_>, source: &Object<'_>, kind: &str) -> Result<Vec<Record>> {
    let mut message = Message::default();
    message.content(source.get("content"))?;
    let role =
        if line.is_true("isCompactSummary") { "system".into() } else { source.text("role").unwrap_or(kind.into()) };
    message.records(Role::parse(Some(role)), line.get("timestamp"))
}

fn owned(object: &Object<'_>, key: &str) -> Option<String> {
    object.text(key).map(Cow::into_owned)
}
