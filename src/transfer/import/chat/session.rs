//! Sessions: files that are one conversation, with a message or an event in each of their objects.

use super::conversation::Conversation;
use super::object::Object;
use super::writer::Writer;
use super::{Format, Found};
use crate::base::error::Result;

/// The name in the marker of a line that cannot be read.
pub(super) const DAMAGED_LINE: &str = "damaged line";

/// The reader of a session, which is given the file's objects in order.
pub(super) trait Session<'a> {
    /// Reads one object. An error means that the conversation is too large.
    fn add(&mut self, object: Object<'_>) -> Result<()>;

    /// The writer that takes the marker of a damaged line.
    fn writer(&mut self) -> &mut Writer<'a>;

    /// The conversation, and any others that the file holds, such as those of subagents.
    fn finish(self: Box<Self>) -> Vec<Found>;
}

/// A file in which each object is one message.
pub(super) struct Messages<'a> {
    pub(super) format: Format,
    pub(super) read: fn(&mut Writer<'_>, &Object<'_>),
    pub(super) out: Writer<'a>,
}

impl<'a> Session<'a> for Messages<'a> {
    fn add(&mut self, object: Object<'_>) -> Result<()> {
        self.out.read(object, self.read);
        self.out.transcript.check_size()
    }

    fn writer(&mut self) -> &mut Writer<'a> {
        &mut self.out
    }

    fn finish(self: Box<Self>) -> Vec<Found> {
        let conversation = Conversation { transcript: self.out.finish(), ..Conversation::default() };
        vec![Found::Conversation { label: None, format: self.format, read: Ok(conversation) }]
    }
}
