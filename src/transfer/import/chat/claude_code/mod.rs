//! Claude Code's session files: a log of lines that name their parents, with subagents and bookkeeping among them.
//!
//! A *thread* is the lines of one agent: the session's own, or a subagent's. This file sorts the lines into threads,
//! and each thread becomes one conversation. A thread keeps its lines in the file's order. Parent links are used only
//! to find the turns that the user [rewound](rewinds).

mod lines;
mod relays;
mod rewinds;
mod thread;

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use self::relays::Relays;
use self::thread::Thread;
use super::account::Account;
use super::conversation::Conversation;
use super::json::Json;
use super::object::Object;
use super::session::Session;
use super::writer::Writer;
use super::{Fingerprint, Format, Found, RelatedFiles, fingerprint};
use crate::base::error::Result;
use crate::base::limits;

/// The types of lines that give a title, each with the key that holds it. A later type in this list wins over an
/// earlier.
const TITLES: [(&str, &str); 3] = [("summary", "summary"), ("ai-title", "aiTitle"), ("custom-title", "customTitle")];
/// The number of the session's own thread. The others are those of subagents.
const MAIN: usize = 0;

pub(super) struct ClaudeCode<'a> {
    account: &'a Account,
    related: &'a dyn RelatedFiles,
    relays: Relays<'a>,
    threads: Vec<Thread<'a>>,
    /// The index in `threads` of each subagent, by its id.
    agents: HashMap<Fingerprint, usize>,
    /// For subagents' lines that have no `agentId`, the index in `threads` by the line's `uuid`.
    unnamed_lines: HashMap<Fingerprint, usize>,
    /// The thread of the last message.
    latest: usize,
    titles: Vec<Title>,
    /// Roughly the total size of all the threads' histories.
    size: usize,
}

struct Title {
    text: String,
    /// Its place in [`TITLES`].
    strength: usize,
    /// For a summary, the `uuid` of the last line that it covers.
    leaf: Option<Fingerprint>,
}

pub(super) fn recognises(line: &Object<'_>) -> bool {
    let (kind, has) = (line.peek_text("type"), |key| line.has_key(key));
    let is_message = matches!(&*kind, "user" | "assistant") && line.peek("message").is_some_and(Json::is_object);
    (has("uuid") && has("parentUuid"))
        || (kind == "summary" && has("leafUuid"))
        || kind == "file-history-snapshot"
        || (!has("role") && (has("sessionId") || has("uuid")) && (is_message || kind == "queue-operation"))
}

impl<'a> ClaudeCode<'a> {
    pub(super) fn new(account: &'a Account, related: &'a dyn RelatedFiles) -> Self {
        let (relays, agents, unnamed_lines) = Default::default();
        let threads = vec![Thread::new(account, None)];
        Self { account, related, relays, threads, agents, unnamed_lines, latest: MAIN, titles: Vec::new(), size: 0 }
    }

    /// The index of the thread that a line belongs to. A subagent's first line starts a new thread.
    fn thread_of(&mut self, line: &Object<'_>) -> usize {
        // The SDK marks a subagent's lines with the call that started it.
        if !line.is_true("isSidechain") && line.peek("parent_tool_use_id").is_none() {
            return MAIN;
        }
        let uuid = line.text("uuid");
        let agent = line.name("agentId").filter(|agent| !agent.is_empty()).or_else(|| line.text("parent_tool_use_id"));
        let known = |id: &Option<Cow<'_, str>>| self.unnamed_lines.get(&fingerprint(id.as_ref()?)).copied();
        let parent = line.first_text(&["parentUuid", "logicalParentUuid"]);
        // Only a prompt with no parent, or with a parent in the session itself, starts another subagent.
        let starts = line.peek_text("type") == "user"
            && parent.as_ref().is_none_or(|parent| self.threads[MAIN].has_line(fingerprint(parent)));
        let thread = match &agent {
            Some(agent) => self.agents.get(&fingerprint(agent)).copied(),
            None => {
                known(&uuid).or(known(&parent)).or(Some(self.threads.len() - 1).filter(|&it| it != MAIN && !starts))
            }
        };
        let thread = thread.unwrap_or_else(|| {
            let name = agent.clone().or(uuid.clone()).map_or_else(|| self.threads.len().to_string(), Cow::into_owned);
            self.agents.insert(fingerprint(&name), self.threads.len());
            self.threads.push(Thread::new(self.account, Some(name)));
            self.threads.len() - 1
        });
        if let (None, Some(uuid)) = (agent, uuid) {
            self.unnamed_lines.insert(fingerprint(&uuid), thread);
        }
        thread
    }

    /// Chooses the title for a thread, and shows the other titles as earlier ones.
    fn choose_title(&mut self, thread: usize) -> Option<String> {
        let (thread, mut titles) = (&mut self.threads[thread], std::mem::take(&mut self.titles));
        // A file may also hold summaries of other sessions. They get only a marker, because their text would otherwise
        // stay in this history after those sessions are erased.
        let foreign_summaries =
            titles.extract_if(.., |title| title.leaf.is_some_and(|leaf| !thread.has_line(leaf))).count();
        for _ in 0..foreign_summaries {
            thread.out.not_shown("summary of another session", "");
        }
        thread.out.close_markers();
        thread.out.end();
        let best = titles.iter().max_by_key(|title| title.strength)?.text.clone();
        let mut shown = std::collections::HashSet::from([fingerprint(&best)]);
        titles.retain(|title| shown.insert(fingerprint(&title.text)));
        thread.out.system("", None, |out| {
            for title in &titles {
                out.tagged("earlier title", "", &title.text);
            }
        });
        Some(best)
    }
}

impl<'a> Session<'a> for ClaudeCode<'a> {
    fn add(&mut self, line: Object<'_>) -> Result<()> {
        let kind = line.peek_text("type");
        if let Some(strength) = TITLES.iter().position(|(known, _)| *known == kind)
            && let Some(text) = line.text(TITLES[strength].1)
        {
            let leaf = (kind == "summary").then(|| fingerprint(&line.text_or_empty("leafUuid")));
            self.size += size_of::<Title>() + text.len();
            self.titles.push(Title { text: text.into_owned(), strength, leaf });
            self.writer().read(line, |_, _| ());
        } else {
            if lines::is_relay(&line) {
                self.size += self.relays.add(self.account, &line);
            }
            // A line with no place in the log, such as a queued prompt, is the session's own unless it says otherwise.
            let number = self.thread_of(&line);
            if matches!(&*kind, "user" | "assistant") {
                self.latest = number;
            }
            let thread = &mut self.threads[number];
            let before = thread.size();
            thread.add(line);
            self.size += thread.size().saturating_sub(before);
        }
        limits::check("the conversation", self.size, limits::ROM_BYTES)
    }

    fn writer(&mut self) -> &mut Writer<'a> {
        &mut self.threads[self.latest].out
    }

    fn finish(mut self: Box<Self>) -> Vec<Found> {
        // A subagent's own file has no messages in the main thread. The title and any markers in that thread then
        // belong to the subagent.
        let is_agents_file = self.threads.len() > 1 && !self.threads[MAIN].has_messages();
        let owner = if is_agents_file { MAIN + 1 } else { MAIN };
        if is_agents_file {
            let main_thread = std::mem::replace(&mut self.threads[MAIN], Thread::new(self.account, None)).finish();
            for _ in 0..main_thread.not_shown() {
                self.account.note("line before the first message");
            }
            self.threads[owner].out.close_markers();
            self.threads[owner].out.end();
        }
        let mut title = self.choose_title(owner);
        let has_own_lines = |agent: &str| {
            self.agents.contains_key(&fingerprint(agent))
                || self.related.named_with(agent).iter().any(|file| file.is_imported && is_file_of(&file.path, agent))
        };
        self.threads.extend(self.relays.finish().filter(|thread| !thread.agent.as_deref().is_some_and(has_own_lines)));
        let (session, is_alone) = (self.threads[MAIN].session.clone(), self.threads.len() == owner + 1);
        let found = self.threads.into_iter().skip(owner).map(|mut thread| {
            let (agent, session) = (thread.agent.take(), session.clone().or(thread.session.take()));
            let (id, parent_id) = match &agent {
                Some(agent) => (session.as_ref().map(|session| format!("{session}/{agent}")), session),
                None => (session, None),
            };
            let label = agent.filter(|_| !is_alone).map(|agent| format!("subagent {agent:.80}"));
            let read = Ok(Conversation { id, parent_id, title: title.take(), ..thread.finish() });
            Found::Conversation { label, format: Format::ClaudeCode, read }
        });
        found.collect()
    }
}

/// Whether `path` is the file in which a subagent has its own lines.
fn is_file_of(path: &Path, agent: &str) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.strip_prefix("agent-").and_then(|rest| rest.strip_prefix(agent)).is_some_and(|rest| rest.starts_with(".jsonl"))
}
