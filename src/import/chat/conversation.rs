//! A conversation as read from any format, and the parts of the history that it becomes.

use std::borrow::Cow;

use super::Format;
use super::transcript::{Kind, Record, Transcript};
use crate::history::{HistoryOptions, TurnText};
use crate::time::Timestamp;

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
}

impl Conversation {
    /// Whether it has no message, although it may have markers of other things.
    pub(crate) fn is_empty(&self) -> bool {
        self.records().all(|record| record.kind == Kind::Markers)
    }

    /// The id that its source gives it.
    pub(crate) fn id(&self) -> Option<&str> {
        present(&self.id)
    }

    /// Images and attachments that the records only name.
    pub(crate) fn files(&self) -> u64 {
        self.records().map(|record| u64::from(record.files)).sum()
    }

    /// Lines, blocks and keys for which the records have only a marker.
    pub(crate) fn not_shown(&self) -> u64 {
        self.records().map(|record| u64::from(record.not_shown)).sum()
    }

    /// Whether the first record has only the caller's time to go by.
    pub(crate) fn lacks_time(&self) -> bool {
        self.start().is_none()
    }

    pub(crate) fn front_matter(&self, format: Format) -> HistoryOptions {
        let start = self.start().map(|time| time.to_string());
        let fields = [
            ("source", Some(format.name())),
            ("source_id", self.id()),
            ("parent_source_id", present(&self.parent_id)),
            ("title", present(&self.title)),
            ("started_at", start.as_deref()),
        ];
        let fields = fields.into_iter().filter_map(|(key, text)| Some((key, text?)));
        fields.fold(HistoryOptions::new(), |options, (key, text)| options.field(key, text))
    }

    /// The records. One with no time takes that of the one before it, else the conversation's, else `default_time`.
    pub(crate) fn turns(&self, default_time: Timestamp) -> impl Iterator<Item = TurnText<'_>> + Clone {
        let transcript = &self.transcript;
        transcript.kept().scan(self.start().unwrap_or(default_time), |timestamp, (number, record)| {
            *timestamp = record.time().unwrap_or(*timestamp);
            let (role, content) = (transcript.role(number), transcript.content(number).trim());
            Some(TurnText { role, content, timestamp: *timestamp })
        })
    }

    /// Each role, content and time of the [plain view](Transcript::plain), unless that is the same as the records.
    pub(crate) fn plain_turns(
        &self,
        default_time: Timestamp,
    ) -> Option<impl Iterator<Item = (&str, Cow<'_, str>, Timestamp)>> {
        let transcript = &self.transcript;
        let turns = transcript.plain().scan(self.started_at.unwrap_or(default_time), |time, (number, content)| {
            *time = transcript.records[number].time().unwrap_or(*time);
            let content = match content {
                Cow::Borrowed(content) => content.trim().into(),
                Cow::Owned(content) => content.trim().to_owned().into(),
            };
            Some((transcript.role(number), content, *time))
        });
<<<<<<< HEAD
        let turns: Vec<Turn> = turns.collect();
        let name = imported_name(&stem, &options, turns.iter().map(Turn::text));
        History::from_turns(&RomId::new(RomKind::History, namespace, &name)?, &turns, &options)
=======
        transcript.has_extras().then_some(turns)
    }

    /// Extras before the first message, such as a system prompt, do not change when a conversation began.
    fn start(&self) -> Option<Timestamp> {
        self.started_at.or_else(|| match self.transcript.plain().next() {
            Some((first, _)) => self.transcript.records[first].time(),
            None => self.records().find_map(Record::time),
        })
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.transcript.kept().map(|(_, record)| record)
>>>>>>> b74a5cf (Account for every line, block and key of a chat)
    }
}

fn present(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}
