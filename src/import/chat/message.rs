//! What every format's messages become: pieces, joined into records.

use super::json::{Json, Object, quoted};
use crate::error::{Error, Result};
use crate::history::with_lf_only;
use crate::time::Timestamp;

/// Tool results that may lie inside one another.
const RESULT_LEVELS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    User,
    Assistant,
    System,
    Tool,
}

impl Role {
    pub(super) fn parse(name: Option<impl AsRef<str>>) -> Result<Self> {
        let name = name.ok_or_else(|| Error::invalid("a message has no role"))?;
        match name.as_ref().to_ascii_lowercase().as_str() {
            "user" | "human" => Ok(Self::User),
            "assistant" | "gpt" | "chatgpt" | "bing" | "bard" | "model" | "function_call" => Ok(Self::Assistant),
            "system" | "developer" => Ok(Self::System),
            "tool" | "function" | "observation" => Ok(Self::Tool),
            _ => Err(Error::invalid(format!("a message has the unknown role `{:.80}`", name.as_ref()))),
        }
    }

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::System => "system",
            Self::Tool => "tool",
        }
    }
}

/// A turn whose time may still be unknown.
pub(super) struct Record {
    pub(super) role: Role,
    pub(super) content: String,
    pub(super) time: Option<Timestamp>,
    /// Images and attachments that the content only names.
    pub(super) files: u64,
}

/// The pieces of one record, with a blank line between them.
#[derive(Default)]
struct Stretch {
    is_tool_result: bool,
    content: String,
    files: u64,
}

/// A message being read, piece by piece. Tool results split it into several records.
#[derive(Default)]
pub(super) struct Message {
    closed: Vec<Stretch>,
    open: Stretch,
    hidden_openings: &'static [&'static str],
}

impl Message {
    /// A message that leaves out each text piece that starts with one of `openings`.
    pub(super) fn hiding(openings: &'static [&'static str]) -> Self {
        Self { hidden_openings: openings, ..Self::default() }
    }

    pub(super) fn text(&mut self, text: &str) {
        let text = with_lf_only(trimmed(text));
        if !text.is_empty() && !self.hidden_openings.iter().any(|opening| text.starts_with(opening)) {
            self.piece(&[&text]);
        }
    }

    pub(super) fn reasoning(&mut self, text: &str) {
        let text = with_lf_only(trimmed(text));
        if !text.is_empty() {
            self.piece(&["[reasoning]\n", &text]);
        }
    }

    /// Inline data is not copied: only its media type stays.
    pub(super) fn image(&mut self, reference: &str) {
        let inline = reference.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"));
        let end = if inline { reference.find([';', ',']) } else { None };
        self.piece(&["[image: ", or_unnamed(&reference[..end.unwrap_or(reference.len())]), "]"]);
        self.open.files += 1;
    }

    pub(super) fn attachment(&mut self, name: &str, extracted: &str) {
        let text = with_lf_only(trimmed(extracted));
        self.piece(&["[attachment: ", or_unnamed(name), if text.is_empty() { "]" } else { "]\n" }, &text]);
        self.open.files += 1;
    }

    pub(super) fn tool_call(&mut self, name: &str, arguments: Option<Json<'_>>) -> Result<()> {
        match arguments.map(|arguments| (arguments, arguments.text())) {
            Some((_, Some(text))) => self.tool_call_from_text(name, &text),
            Some((arguments, None)) => self.call(name, &arguments.compact()?),
            None => self.call(name, "{}"),
        }
        Ok(())
    }

    /// Replaces the pieces so far, if there are any, by a call that has them as its arguments.
    pub(super) fn address_to(&mut self, tool: &str) {
        let pieces = std::mem::take(&mut self.open.content);
        if !pieces.is_empty() {
            self.tool_call_from_text(tool, &pieces);
        }
    }

    /// Adds content that is a string or a list of blocks.
    pub(super) fn content(&mut self, content: Option<Json<'_>>) -> Result<()> {
        self.content_within(content, RESULT_LEVELS)
    }

    /// The message's records, if it has any piece. One that has none may have any role and time.
    pub(super) fn records(mut self, role: Result<Role>, time: Option<Json<'_>>) -> Result<Vec<Record>> {
        self.split(false);
        if self.closed.is_empty() {
            return Ok(Vec::new());
        }
        let (sender, time) = (role?, time.map(Json::timestamp).transpose()?);
        let record = |Stretch { is_tool_result, content, files }| Record {
            role: if is_tool_result { Role::Tool } else { sender },
            content,
            time,
            files,
        };
        Ok(self.closed.into_iter().map(record).collect())
    }

    fn content_within(&mut self, content: Option<Json<'_>>, levels: usize) -> Result<()> {
        let Some(content) = content else { return Ok(()) };
        for block in content.list().unwrap_or_else(|| vec![content]) {
            if let Some(text) = block.text() {
                self.text(&text);
            } else if let Some(block) = block.object() {
                self.block(&block, levels)?;
            } else if !block.is_null() {
                return Err(Error::invalid("a message's content is neither text nor a list of blocks"));
            }
        }
        Ok(())
    }

    fn block(&mut self, block: &Object<'_>, levels: usize) -> Result<()> {
        match &*block.text_or_empty("type") {
            "thinking" => self.reasoning(&block.text_or_empty("thinking")),
            "tool_use" => self.tool_call(&block.text_or_empty("name"), block.get("input"))?,
            "tool_result" => {
                let too_deep = || Error::limit(format!("tool results are nested deeper than {RESULT_LEVELS} levels"));
                let outer = self.open.is_tool_result;
                self.split(true);
                self.content_within(block.get("content"), levels.checked_sub(1).ok_or_else(too_deep)?)?;
                self.split(outer);
            }
            "image" => {
                let source = block.child("source");
                let inline = || format!("data:{}", source.text_or_empty("media_type")).into();
                self.image(&source.text("url").unwrap_or_else(inline));
            }
            "image_url" | "input_image" => {
                self.image(&block.text("image_url").unwrap_or_else(|| block.child("image_url").text_or_empty("url")));
            }
            "file" => {
                self.attachment(&block.child("file").first_text(&["filename", "file_id"]).unwrap_or_default(), "")
            }
            "document" => {
                let source = block.child("source");
                let extracted = (source.text_or_empty("type") == "text").then(|| source.text_or_empty("data"));
                self.attachment(&block.text_or_empty("title"), &extracted.unwrap_or_default());
            }
            "input_audio" => self.attachment("", ""),
            _ => self.text(&block.first_text(&["text", "transcript", "refusal"]).unwrap_or_default()),
        }
        Ok(())
    }

    fn tool_call_from_text(&mut self, name: &str, arguments: &str) {
        let parsed = Json::parse(arguments).filter(|json| json.is_collection()).and_then(|json| json.compact().ok());
        self.call(name, &parsed.unwrap_or_else(|| quoted(arguments)));
    }

    fn call(&mut self, name: &str, arguments: &str) {
        self.piece(&["[tool call: ", or_unnamed(name), "]\n", arguments]);
    }

    fn piece(&mut self, parts: &[&str]) {
        if !self.open.content.is_empty() {
            self.open.content.push_str("\n\n");
        }
        self.open.content.extend(parts.iter().copied());
    }

    /// Ends the current record and starts another.
    fn split(&mut self, is_tool_result: bool) {
        let ended = std::mem::replace(&mut self.open, Stretch { is_tool_result, ..Stretch::default() });
        if !ended.content.is_empty() {
            self.closed.push(ended);
        }
    }
}

/// Removes spaces, tabs and line ends, and no other white space, from both ends.
pub(super) fn trimmed(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\n', '\r'])
}

fn or_unnamed(name: &str) -> &str {
    if name.is_empty() { "unnamed" } else { name }
}
