//! A conversation as read from any format, and the history that it becomes.

use super::Format;
use super::message::Record;
use crate::error::Result;
use crate::history::{History, HistoryOptions, Turn, imported_name};
use crate::id::{RomId, RomKind};
use crate::limits;
use crate::time::Timestamp;

/// The visible branch of one conversation.
#[derive(Default)]
pub(crate) struct Conversation {
    pub(super) id: Option<String>,
    pub(super) title: Option<String>,
    pub(super) started_at: Option<Timestamp>,
    pub(super) records: Vec<Record>,
    /// Edited prompts, regenerated answers and undone turns that are not among the records.
    pub(crate) other_branches: u64,
}

impl Conversation {
    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Images and attachments that the records only name.
    pub(crate) fn files(&self) -> u64 {
        self.records.iter().map(|record| record.files).sum()
    }

    /// Lines, blocks and keys for which the records have only a marker.
    pub(crate) fn not_shown(&self) -> u64 {
        0
    }

    /// Whether the first record has only the caller's time to go by.
    pub(crate) fn lacks_time(&self) -> bool {
        self.start().is_none()
    }

    fn start(&self) -> Option<Timestamp> {
        self.started_at.or(self.records.first()?.time)
    }

    /// The history, under a name that changes whenever its content does.
    pub(crate) fn into_history(
        self,
        format: Format,
        namespace: &str,
        file_stem: &str,
        default_time: Timestamp,
    ) -> Result<History> {
        let start = self.start();
        let present = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let id = present(self.id);
        let stem = id.as_deref().unwrap_or(file_stem).to_owned();
        let fields = [
            ("source", Some(format.name().to_owned())),
            ("source_id", id),
            ("title", present(self.title)),
            ("started_at", start.map(|time| time.to_string())),
        ];
        let fields = fields.into_iter().filter_map(|(key, text)| Some((key, text?)));
        let options = fields.fold(HistoryOptions::new(), |options, (key, text)| options.field(key, text));

        let mut time = self.started_at.unwrap_or(default_time);
        let turns = self.records.into_iter().map(|record| {
            time = record.time.unwrap_or(time);
            Turn::new(record.role.as_str(), record.content, time)
        });
        let turns: Vec<Turn> = turns.collect();
        let name = imported_name(&stem, &options, turns.iter().map(Turn::text));
        History::from_turns(&RomId::new(RomKind::History, namespace, &name)?, &turns, &options)
    }
}

/// Counts what is kept of a conversation that comes line by line, to refuse it before it fills the memory.
#[derive(Default)]
pub(super) struct Budget(usize);

impl Budget {
    pub(super) fn spend(&mut self, records: &[Record]) -> Result<()> {
        self.0 += records.iter().map(|record| size_of::<Record>() + record.content.len()).sum::<usize>();
        limits::check("the conversation", self.0, limits::ROM_BYTES)
    }
}
