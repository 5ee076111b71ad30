//! A conversation as read from any format, and the parts of the history that it becomes.

use super::Format;
use super::transcript::{Kind, Record, Transcript};
use super::writer::Writer;
use crate::base::error::Result;
use crate::base::time::Timestamp;
use crate::format::history::{HistoryOptions, PARENT_KEY, TurnText};

/// The visible branch of one conversation.
#[derive(Default)]
pub(crate) struct Conversation {
    pub(super) id: Option<String>,
    /// The id of the conversation that started it as a subagent.
    pub(super) parent_id: Option<String>,
    pub(super) title: Option<String>,
    pub(super) started_at: Option<Timestamp>,
    pub(super) transcript: Transcript,
    /// Edited prompts, regenerated answers and undone turns that are not among the records.
    pub(crate) other_branches: u64,
    /// The conversations of subagents that its messages hold. Each is reported after it, on its own.
    pub(super) subagents: Vec<Conversation>,
    /// The ids in the other files whose lines it begins with.
    pub(crate) continues: Vec<String>,
}

impl Conversation {
    /// A conversation with no message.
    pub(crate) fn with_id(id: Option<&str>) -> Self {
        Self { id: id.map(str::to_owned), ..Self::default() }
    }

    /// Keeps only its own id and its parent's.
    pub(crate) fn without_messages(self) -> Self {
        Self { id: self.id, parent_id: self.parent_id, ..Self::default() }
    }

    /// Takes from `other` the ids that it lacks.
    pub(crate) fn with_ids_of(self, other: Self) -> Self {
        Self { id: self.id.or(other.id), parent_id: self.parent_id.or(other.parent_id), ..self }
    }

    /// Whether the user has said anything in it.
    pub(crate) fn has_prompt(&self) -> bool {
        self.turns(Timestamp::UNIX_EPOCH).any(|turn| turn.role == "user")
    }

    /// Sets the title, if `title` is given. A title that it replaces is shown in a `system` record.
    pub(super) fn retitle(&mut self, out: &mut Writer<'_>, title: Option<&str>, time: Option<Timestamp>) {
        if let Some(title) = title
            && let Some(earlier) = self.title.replace(title.to_owned()).filter(|earlier| earlier != title)
        {
            out.system("earlier title", time, |out| out.text(&earlier));
        }
    }

    /// Whether it has no message, although it may have markers of other things.
    pub(crate) fn is_empty(&self) -> bool {
        self.records().all(|record| record.kind == Kind::Markers)
    }

    /// Images and attachments that the records only name.
    pub(crate) fn files(&self) -> u64 {
        self.records().map(|record| u64::from(record.files)).sum()
    }

    /// Lines, blocks and keys for which the records have only a marker.
    pub(crate) fn not_shown(&self) -> u64 {
        self.records().map(|record| u64::from(record.not_shown)).sum()
    }

    /// Whether the source gives no time for the conversation's start, so that the import's default time is used.
    pub(crate) fn lacks_time(&self) -> bool {
        self.start().is_none()
    }

    /// Refuses a conversation whose history would be past the limit, before any of that is written.
    pub(crate) fn check_size(&self) -> Result<()> {
        self.transcript.check_size()
    }

    /// The records as turns. A record with no time takes the previous record's time. The first takes the conversation's
    /// start, or else `default_time`.
    pub(crate) fn turns(&self, default_time: Timestamp) -> impl Iterator<Item = TurnText<'_>> + Clone {
        let transcript = &self.transcript;
        transcript.kept().scan(self.start().unwrap_or(default_time), |timestamp, (number, record)| {
            *timestamp = record.time().unwrap_or(*timestamp);
            let (role, content) = (transcript.role(number), transcript.content(number).trim());
            Some(TurnText { role, content, timestamp: *timestamp })
        })
    }

    /// Whether the records have more than the [plain form](Transcript::plain).
    pub(crate) fn has_extras(&self) -> bool {
        self.transcript.has_extras()
    }

    /// Visits the turns of the plain form, as romdb 0.1 stored them.
    pub(crate) fn each_plain_turn(&self, default_time: Timestamp, visit: &mut dyn FnMut(TurnText<'_>)) {
        let mut timestamp = self.started_at.unwrap_or(default_time);
        for (number, content) in self.transcript.plain() {
            timestamp = self.transcript.records[number].time().unwrap_or(timestamp);
            visit(TurnText { role: self.transcript.role(number), content: content.trim(), timestamp });
        }
    }

    pub(crate) fn front_matter(&self, format: Format) -> HistoryOptions {
        let start = self.start().map(|time| time.to_string());
        let fields = [
            ("source", Some(format.name())),
            ("source_id", present(&self.id)),
            (PARENT_KEY, present(&self.parent_id)),
            ("title", present(&self.title)),
            ("started_at", start.as_deref()),
        ];
        let fields = fields.into_iter().filter_map(|(key, text)| Some((key, text?)));
        fields.fold(HistoryOptions::new(), |options, (key, text)| options.field(key, text))
    }

    /// When the conversation began. Extras before the first message, such as a system prompt, do not count, so that the
    /// time is the same as in the plain form.
    fn start(&self) -> Option<Timestamp> {
        self.started_at.or_else(|| match self.transcript.first_plain_record() {
            Some(first) => first.time(),
            None => self.records().find_map(Record::time),
        })
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.transcript.kept().map(|(_, record)| record)
    }
}

fn present(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}
