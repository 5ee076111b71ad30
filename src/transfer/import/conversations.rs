//! Feeding the conversations that are read from a source as histories, each with its [`Origin`].

use std::sync::Arc;

use super::chat::{self, Conversation, Format, Found, RelatedFiles};
use super::histories::HistoryMaker;
use super::original::{Imported, Named, Origin, Planner, Reuse, Shape, Source, Spool, stream_of_id};
use super::pipeline::{Feed, Work};
use super::stop::{ReadError, Stopped};
use super::{Dropped, ImportOptions};
use crate::archive::Reader;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::ranges::Ranges;
use crate::base::time::Timestamp;

/// The file that is being read.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    /// Its name in reports.
    pub(super) item: &'a str,
    /// What a conversation with no id is named after.
    pub(super) stem: &'a str,
    pub(super) related: &'a dyn RelatedFiles,
}

/// What is known of the source whose conversations come next.
#[derive(Default)]
enum Current {
    /// Nothing more is fed from it.
    #[default]
    Done,
    /// Its stream is named after the first of its conversations, which is still to come.
    Unnamed(Spool, Shape),
    /// `weight` is the memory that no batch has counted yet.
    Named { origin: Arc<Origin>, weight: usize },
    /// It cannot be stored, so neither can its conversations.
    Refused(Error),
}

/// Turns what a chat reader finds into the work of an import.
pub(super) struct Converter<'a> {
    options: &'a ImportOptions,
    histories: HistoryMaker<'a>,
    /// Looks for erased lines. The committing thread plans the appends anew.
    planner: Option<Planner<'a>>,
    current: Current,
    /// How many conversations got the Unix epoch because they have no timestamp.
    undated: u64,
}

impl<'a> Converter<'a> {
    /// `archive` is the import's destination, or `None` if that does not exist yet.
    pub(super) fn new(options: &'a ImportOptions, archive: Option<&'a Reader>) -> Result<Self> {
        let default_time = options.default_time.unwrap_or(Timestamp::UNIX_EPOCH);
        let histories = HistoryMaker::new(options.namespace_or_default(), default_time, archive)?;
        let planner = archive.map(Planner::new).transpose()?;
        Ok(Self { options, histories, planner, current: Current::Done, undated: 0 })
    }

    /// Says that the conversations which follow were made from `origin`.
    pub(super) fn begin(&mut self, origin: Origin) {
        self.current = Current::Named { weight: origin.weight(), origin: Arc::new(origin) };
    }

    pub(super) fn take(&mut self, found: Found, place: Place<'_>, feed: &mut Feed<'_>) -> Result<(), Stopped> {
        let item = place.item;
        match found {
            Found::Source(bytes, shape) => self.current = Current::Unnamed(bytes, shape),
            Found::Conversation { label, format, read } => {
                let item = label.map_or_else(|| item.to_owned(), |label| format!("{item}: {label}"));
                match read {
                    Ok(conversation) => self.conversation(item, conversation, format, place, feed)?,
                    Err(error) => feed.fail(item, error)?,
                }
            }
            Found::Damaged { part, error } => feed.fail(format!("{item}: {part}"), error)?,
            Found::NotShown { keys } => {
                feed.skip(format!("{item}: {}", keys.join(", ")), "it is outside the conversations")?
            }
            Found::Superseded { by, thread } => match self.earlier_rollout(&thread) {
                Ok((named, source)) => {
                    let reason = format!("it goes on in {}", by.display());
                    feed.push(Work::Lines { item: item.to_owned(), reason, lines: Box::new((named, source)) })?
                }
                Err(error) => refuse(item.to_owned(), error, feed)?,
            },
            Found::InterruptedLine(line) => {
                feed.note(format!("{item}: line {line}, the last, was cut off in mid-write and is left out"))?
            }
        }
        Ok(())
    }

    /// Adds the notes that are about the whole import.
    pub(super) fn finish(self, feed: &mut Feed<'_>) -> Result<(), Stopped> {
        if self.undated == 0 {
            return Ok(());
        }
        let noun = if self.undated == 1 { "conversation has" } else { "conversations have" };
        let rest = "messages with no timestamp, which got the Unix epoch, 1970-01-01T00:00:00Z";
        feed.note(format!("{} {noun} {rest}", self.undated))
    }

    /// The source of a Codex rollout that a later one continues, and the stream of their thread.
    fn earlier_rollout(&mut self, thread: &Conversation) -> Result<(Named, Source)> {
        let Current::Unnamed(bytes, shape) = std::mem::take(&mut self.current) else {
            return Err(Error::internal("a rollout came without its source"));
        };
        self.histories.admit(thread, Format::Codex, "")?;
        let named = Named::new(self.options.namespace_or_default(), thread, Format::Codex, "", shape)?;
        Ok((named, Source::new(bytes, shape)?))
    }

    /// Feeds one conversation as a history, or reports why it is skipped or has failed.
    fn conversation(
        &mut self,
        item: String,
        conversation: Conversation,
        format: Format,
        place: Place<'_>,
        feed: &mut Feed<'_>,
    ) -> Result<(), Stopped> {
        let mut is_first = false;
        self.current = match std::mem::take(&mut self.current) {
            Current::Unnamed(bytes, shape) => match self.origin(bytes, shape, &conversation, format, place.stem) {
                Ok((origin, None)) => {
                    is_first = true;
                    Current::Named { weight: origin.weight(), origin: Arc::new(origin) }
                }
                Ok((origin, Some(text))) => {
                    feed.note(format!("{item}: lines that may have been erased from this archive are left out"))?;
                    self.begin(origin);
                    return self.read_again(&text, conversation.without_messages(), place, feed);
                }
                Err(error) => Current::Refused(error),
            },
            current => current,
        };
        let (origin, weight) = match &mut self.current {
            Current::Done | Current::Unnamed(..) => return Ok(()),
            _ if conversation.is_empty() => return feed.skip(item, "it has no visible message"),
            Current::Named { origin, weight } => (origin.clone(), weight),
            Current::Refused(error) => {
                // The history's own refusal says more, if it has one.
                let error = self.histories.make(&conversation, format, place.stem).err().unwrap_or(error.clone());
                return refuse(item, error, feed);
            }
        };
        self.undated += u64::from(self.options.default_time.is_none() && conversation.lacks_time());
        let dropped = Dropped {
            branches: conversation.other_branches,
            files: conversation.files(),
            not_shown: conversation.not_shown(),
        };
        let history = self.histories.make(&conversation, format, place.stem);
        drop(conversation);
        // The source must not be stored for a subagent, or ahead of its history, if the archive bars its conversation.
        match history.and_then(|it| if is_first { self.histories.require_unbarred(it) } else { Ok(it) }) {
            Ok(history) => {
                let weight = std::mem::take(weight);
                feed.push(Work::Conversation {
                    item,
                    imported: Box::new(Imported { history, origin }),
                    dropped,
                    weight,
                })
            }
            Err(error) => {
                if is_first && error.kind() == ErrorKind::Erased {
                    self.current = Current::Refused(error.clone());
                }
                refuse(item, error, feed)
            }
        }
    }

    /// Names a source after its first conversation. If lines of it are withheld, also gives the text without them.
    fn origin(
        &mut self,
        bytes: Spool,
        shape: Shape,
        first: &Conversation,
        format: Format,
        stem: &str,
    ) -> Result<(Origin, Option<Spool>)> {
        let named = Named::new(self.options.namespace_or_default(), first, format, stem, shape)?;
        let source = Source::new(bytes, shape)?;
        let withheld = self.withheld(&named, &source, first, format)?;
        let mut text = None;
        if let Some(lines) = withheld.iter().next() {
            // What remains may no longer show that it is a conversation which is erased.
            self.histories.admit(first, format, stem)?;
            if lines.end == source.len() {
                return Err(Error::erased("all that is new in it may have been erased from this archive"));
            }
            text = Some(source.without(&withheld)?);
        }
        Ok((Origin::Source { named, source, withheld }, text))
    }

    fn withheld(&mut self, named: &Named, source: &Source, first: &Conversation, format: Format) -> Result<Ranges> {
        let Some(planner) = &mut self.planner else { return Ok(Ranges::default()) };
        for id in &first.continues {
            let older = stream_of_id(named.stream.namespace(), format, id)?;
            if let Some(stream) = planner.erasing(&older)?.first() {
                return Err(Error::erased(format!(
                    "it begins with lines of an older file, and {stream} has erased some"
                )));
            }
        }
        if planner.erasing(named)?.is_empty() {
            return Ok(Ranges::default());
        }
        let plan = planner.plan(named, source, Reuse::AnyForm);
        planner.forget();
        Ok(plan?.withheld)
    }

    /// Feeds the conversations of `text`, in the place of those of the source that `text` is a part of. `known` has the
    /// ids of the first of those, which may have been on a line that is withheld.
    fn read_again(
        &mut self,
        text: &Spool,
        known: Conversation,
        place: Place<'_>,
        feed: &mut Feed<'_>,
    ) -> Result<(), Stopped> {
        let mut known = Some(known);
        let outcome = chat::read(text.read_from(0), place.related, &mut |found| match found {
            Found::Conversation { label, format, read } => {
                let read = read.map(|conversation| conversation.with_ids_of(known.take().unwrap_or_default()));
                self.take(Found::Conversation { label, format, read }, place, feed)
            }
            // The first reading has reported everything else.
            _ => Ok(()),
        });
        self.current = Current::Done;
        match outcome {
            Ok(()) => Ok(()),
            Err(ReadError::Stopped) => Err(Stopped),
            Err(ReadError::Fault(error)) if error.is_incidental() => feed.fail(place.item, error),
            Err(ReadError::Fault(_)) => feed.skip(place.item, "without its erased lines, it has no conversation"),
        }
    }
}

fn refuse(item: String, error: Error, feed: &mut Feed<'_>) -> Result<(), Stopped> {
    if error.kind() == ErrorKind::Erased { feed.skip(item, error.to_string()) } else { feed.fail(item, error) }
}
