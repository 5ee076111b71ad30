//! A conversation as read from any format, and the history that it becomes.

use super::Format;
use super::transcript::{Kind, Record, Transcript};
use crate::error::Result;
use crate::history::{
    History, HistoryOptions, Identity, PARENT_KEY, PLAIN_KEY, TurnText, imported_name, plain_messages,
};
use crate::id::{RomId, RomKind};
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
    /// The conversations of subagents that its messages hold. Each is reported after it, on its own.
    pub(super) subagents: Vec<Conversation>,
}

/// A conversation as romdb 0.1 stored it: the [plain view](Transcript::plain) of its records.
///
/// A conversation with no id of its own is known by its messages alone. A bar on the plain messages would miss a
/// fuller history, so an import checks this form against the bars too.
pub(crate) struct PlainForm {
    transcript: Transcript,
    /// The time of a first record that has none.
    start: Timestamp,
}

impl Conversation {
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

    /// Whether the first record has only the caller's time to go by.
    pub(crate) fn lacks_time(&self) -> bool {
        self.start().is_none()
    }

    /// The history, under a name that changes whenever its content does, and the plain form if bars may go by that.
    pub(crate) fn into_history(
        self,
        format: Format,
        namespace: &str,
        file_stem: &str,
        default_time: Timestamp,
    ) -> Result<(History, Option<PlainForm>)> {
        self.transcript.check_size()?;
        let mut options = self.front_matter(format);
        let plain_start = self.started_at.unwrap_or(default_time);
        let start = self.start().unwrap_or(default_time);
        let plain = PlainForm { transcript: self.transcript, start: plain_start };
        let turns = turns(&plain.transcript, start);
        let name = imported_name(present(&self.id).unwrap_or(file_stem), &options, turns.clone());

        let needs_plain_form = plain.transcript.has_extras() && !Identity::has_unique_id(&options);
        if needs_plain_form {
            let each_turn = |visit: &mut dyn FnMut(TurnText<'_>)| {
                turns.clone().for_each(visit);
                Ok(())
            };
            // The name leaves this key out, because a bar on a name is checked without it.
            if let Some(hashes) = plain_messages(&each_turn, &|visit| plain.each_turn(visit))? {
                options = options.field(PLAIN_KEY, hashes);
            }
        }
        let history = History::from_texts(&RomId::new(RomKind::History, namespace, &name)?, turns, &options)?;
        Ok((history, needs_plain_form.then_some(plain)))
    }

    fn front_matter(&self, format: Format) -> HistoryOptions {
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

    /// Extras before the first message, such as a system prompt, do not change when a conversation began.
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

impl PlainForm {
    /// About the memory that it holds.
    pub(crate) fn size(&self) -> usize {
        self.transcript.size()
    }

    pub(crate) fn each_turn(&self, visit: &mut dyn FnMut(TurnText<'_>)) -> Result<()> {
        let mut timestamp = self.start;
        for (number, content) in self.transcript.plain() {
            timestamp = self.transcript.records[number].time().unwrap_or(timestamp);
            visit(TurnText { role: self.transcript.role(number), content: content.trim(), timestamp });
        }
        Ok(())
    }
}

/// The records as turns. A record with no time takes that of the record before it, or else `start`.
fn turns(transcript: &Transcript, start: Timestamp) -> impl Iterator<Item = TurnText<'_>> + Clone {
    transcript.kept().scan(start, |timestamp, (number, record)| {
        *timestamp = record.time().unwrap_or(*timestamp);
        Some(TurnText {
            role: transcript.role(number),
            content: transcript.content(number).trim(),
            timestamp: *timestamp,
        })
    })
}

fn present(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}
