//! Building the conversation of one agent from its lines. The agent is the session's own, or a subagent.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use super::lines;
use super::rewinds::{self, LineKind, Link};
use crate::transfer::import::chat::account::Account;
use crate::transfer::import::chat::conversation::Conversation;
use crate::transfer::import::chat::object::Object;
use crate::transfer::import::chat::roles::USER;
use crate::transfer::import::chat::transcript::{Kind, trimmed};
use crate::transfer::import::chat::writer::Writer;
use crate::transfer::import::chat::{Fingerprint, blocks, copies, fingerprint};

/// How many queued prompts are remembered, to be compared with later lines.
const QUEUE_LENGTH: usize = 16;
/// How much of the last prompt is remembered. This is more than a `last-prompt` line repeats.
const PROMPT_BYTES: usize = 2048;

pub(super) struct Thread<'a> {
    pub(super) out: Writer<'a>,
    /// The subagent's id, or `None` for the session's own thread.
    pub(super) agent: Option<String>,
    /// The session that its last message names.
    pub(super) session: Option<String>,
    /// Each line that has a place in the tree of parents, in the file's order.
    links: Vec<Link>,
    /// The records of each link.
    records: Vec<Range<u32>>,
    by_uuid: HashMap<Fingerprint, KnownLine>,
    /// Prompts that were typed while the agent worked, and that no later line has delivered yet. The newest is first.
    queue: VecDeque<QueuedPrompt>,
    /// The last prompt that left the queue.
    delivered: Fingerprint,
    /// The beginning of the last prompt.
    last_prompt: String,
}

/// A line that has a `uuid`.
struct KnownLine {
    /// Its index in [`Thread::links`].
    link: u32,
    /// A hash of the records that it gave, by which a repeat of the line is recognised.
    written: u64,
}

struct QueuedPrompt {
    text: String,
    /// The records that show it as `[queued]`.
    records: Range<usize>,
}

impl<'a> Thread<'a> {
    pub(super) fn new(account: &'a Account, agent: Option<String>) -> Self {
        let (links, records, by_uuid, queue, last_prompt) = Default::default();
        Self {
            out: Writer::new(account),
            agent,
            session: None,
            links,
            records,
            by_uuid,
            queue,
            delivered: 0,
            last_prompt,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.out.transcript.size() + self.links.len() * size_of::<(Link, Range<u32>)>()
    }

    pub(super) fn has_line(&self, uuid: Fingerprint) -> bool {
        self.by_uuid.contains_key(&uuid)
    }

    pub(super) fn has_messages(&self) -> bool {
        self.out.transcript.kept().any(|(_, record)| record.kind != Kind::Markers)
    }

    pub(super) fn add(&mut self, line: Object<'_>) {
        if line.peek_text("type") == "queue-operation" {
            return self.add_queue_operation(line);
        }
        if line.peek_text("type") == "last-prompt" {
            // This line repeats the beginning of the last prompt, for Claude Code's list of sessions.
            let is_copy = |text: Cow<'_, str>| copies::has_text(&self.last_prompt, text.trim_end_matches('…'));
            line.read("lastPrompt", |text| text.text().is_some_and(is_copy).then_some(()));
        }
        let uuid = line.name("uuid").map(|uuid| fingerprint(&uuid));
        let parent = line.name("parentUuid").or_else(|| line.name("logicalParentUuid"));
        let mut parent = parent.and_then(|parent| self.by_uuid.get(&fingerprint(&parent))).map(|known| known.link);
        if line.peek_text("subtype") == "api_error" {
            // An error line is written late, and may name a parent from several turns ago. The next prompt names the
            // error as its parent, and would look like a rewind. So the error follows the previous line instead.
            parent = (self.links.len() as u32).checked_sub(1);
        }
        let session = line.first_text(&["sessionId", "session_id"]).map(Cow::into_owned);
        if uuid.is_some() {
            self.out.close_markers();
        }
        let start = self.out.position();
        let mut kind = self.out.read(line, lines::read);
        if uuid.is_none() && kind == LineKind::Other {
            // The line has no place in the tree, so no rewind removes it.
            return;
        }
        if kind == LineKind::Prompt {
            let prompt = self.out.transcript.text_from(start);
            prompt[..prompt.floor_char_boundary(PROMPT_BYTES)].clone_into(&mut self.last_prompt);
        }
        if uuid.is_none() {
            // A prompt with no `uuid` was typed in mid-turn. It belongs to that turn, and is not an edit of another
            // prompt.
            (parent, kind) = (parent.or((self.links.len() as u32).checked_sub(1)), LineKind::Message);
        }
        self.out.close_markers();
        let written = fingerprint(self.out.transcript.text_from(start)) as u64;
        if let Some(uuid) = uuid {
            match self.by_uuid.get(&uuid) {
                // A resumed session writes earlier lines again. An exact repeat is dropped, and a changed one is kept
                // with no parent.
                Some(earlier) if earlier.written == written => return self.out.transcript.truncate(start),
                Some(_) => parent = None,
                None => {}
            }
            self.by_uuid.insert(uuid, KnownLine { link: self.links.len() as u32, written });
        }
        if kind != LineKind::Other {
            self.session = session.or(self.session.take());
            self.withdraw_delivered(start);
        }
        self.links.push(Link { parent, kind });
        self.records.push(start as u32..self.out.position() as u32);
        debug_assert!(parent.is_none_or(|parent| (parent as usize) < self.links.len() - 1), "a parent comes first");
    }

    /// Reads a line about the queue. A prompt that is typed while the agent works is queued first, and a later line
    /// *delivers* it to the agent. The queued copy stays in the history only if no line delivers it.
    fn add_queue_operation(&mut self, line: Object<'_>) {
        let start = self.out.position();
        let is_enqueue = line.text("operation").is_some_and(|operation| operation == "enqueue");
        line.skip(&["reason"]);
        let text = line.peek_text("content");
        let text = crate::format::history::with_lf_only(trimmed(&text)).into_owned();
        let is_known = self.delivered == fingerprint(&text) || self.queue.iter().any(|queued| queued.text == text);
        if !is_enqueue && is_known && !text.is_empty() {
            line.skip(&["content"]);
        } else {
            self.out.begin(USER, line.time("timestamp"));
            self.out.extra(|out| out.labelled("queued", |out| blocks::content(out, line.get("content"))));
        }
        // The line's other keys get a record of their own, which stays when the prompt is delivered.
        self.out.end();
        let records = start..self.out.position();
        let shown = self.out.transcript.text_from(start);
        if let Some((_, text)) = shown.split_once("[queued]\n") {
            self.queue.push_front(QueuedPrompt { text: text.to_owned(), records });
            self.queue.truncate(QUEUE_LENGTH);
        }
        self.out.read(line, |_, _| ());
    }

    /// Withdraws each queued prompt that the records from `start` on deliver. One line may deliver several prompts.
    fn withdraw_delivered(&mut self, start: usize) {
        let transcript = &mut self.out.transcript;
        for record in (start..transcript.records.len()).take(QUEUE_LENGTH) {
            let mut matched = Vec::new();
            for at in (0..self.queue.len()).rev() {
                let text = &self.queue[at].text;
                let is_delivered = transcript.role(record) != "assistant"
                    && transcript.role(record) != "tool"
                    && (has_whole_lines(transcript.content(record), text)
                        || is_expanded_command(transcript.content(record), text));
                if is_delivered && !matched.contains(&fingerprint(text)) {
                    self.delivered = fingerprint(text);
                    matched.push(self.delivered);
                    if let Some(queued) = self.queue.remove(at) {
                        transcript.withdraw(queued.records);
                    }
                }
            }
        }
    }

    pub(super) fn finish(self) -> Conversation {
        let mut transcript = self.out.finish();
        let rewound = rewinds::find(&self.links);
        for (records, _) in self.records.iter().zip(rewound.is_undone).filter(|(_, is_rewound)| *is_rewound) {
            transcript.withdraw(records.start as usize..records.end as usize);
        }
        Conversation { transcript, other_branches: rewound.branches, ..Conversation::default() }
    }
}

/// Whether `text` is Claude Code's expansion of the slash command `typed`.
fn is_expanded_command(text: &str, typed: &str) -> bool {
    let (name, arguments) = typed.split_once(' ').unwrap_or((typed, ""));
    name.starts_with('/')
        && typed.len() <= text.len()
        && text.contains(&format!("<command-name>{name}</command-name>"))
        && text.contains(arguments.trim())
}

/// Whether `lines` occurs in `text`, beginning and ending at the edges of lines.
fn has_whole_lines(text: &str, lines: &str) -> bool {
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| *byte == b'\n');
    let text = text.as_bytes();
    // Setting up a search takes a pass over `lines`, which may be far longer than `text`, so lengths are compared
    // first.
    lines.len() <= text.len()
        && memchr::memmem::find_iter(text, lines)
            .any(|at| is_edge(text[..at].last()) && is_edge(text.get(at + lines.len())))
}
