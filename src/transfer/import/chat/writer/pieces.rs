//! How each kind of piece is written: text, reasoning, files, tool calls and tool results.

use super::Writer;
use crate::format::history::with_lf_only;
use crate::transfer::import::chat::fingerprint;
use crate::transfer::import::chat::json::{Json, write_quoted};
use crate::transfer::import::chat::roles::{TOOL, shortened};
use crate::transfer::import::chat::transcript::{one_line, trimmed};

/// What a source says about a tool result, other than its content. An empty `tool` or `call_id` is unknown.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outcome<'a> {
    pub(crate) tool: &'a str,
    pub(crate) call_id: &'a str,
    pub(crate) has_failed: bool,
}

impl Writer<'_> {
    pub(crate) fn text(&mut self, text: &str) {
        let text = trimmed(text);
        if !text.is_empty() {
            self.piece(&[text]);
        }
    }

    pub(crate) fn reasoning(&mut self, text: &str) {
        let text = trimmed(text);
        if !text.is_empty() {
            self.piece(&["[reasoning]\n", text]);
        }
    }

    /// Adds the extra piece `[kind: name]`, with any `text` on the lines below.
    pub(crate) fn tagged(&mut self, kind: &str, name: &str, text: &str) {
        let (name, text) = (one_line(trimmed(name)), trimmed(text));
        let (colon, end) = (if name.is_empty() { "" } else { ": " }, if text.is_empty() { "]" } else { "]\n" });
        self.extra(|out| out.piece(&["[", kind, colon, &name, end, text]));
    }

    /// Adds an extra piece: a string as its text, and any other value as one line of JSON.
    pub(crate) fn value(&mut self, value: Option<Json<'_>>) {
        let Some(value) = value.filter(|value| !value.is_empty()) else { return };
        self.extra(|out| match value.text() {
            Some(text) => out.text(&text),
            None => {
                let Some(start) = out.start_piece() else { return };
                out.write_compact(value);
                out.end_piece(start);
            }
        });
    }

    /// Adds the reference to an image. Inline data is not copied: only its media type stays.
    pub(crate) fn image(&mut self, reference: &str) {
        self.piece(&["[image: ", or_unnamed(without_data(reference)), "]"]);
        self.count_file();
    }

    pub(crate) fn attachment(&mut self, name: &str, extracted: &str) {
        let text = trimmed(extracted);
        self.piece(&["[attachment: ", or_unnamed(name), if text.is_empty() { "]" } else { "]\n" }, text]);
        self.count_file();
    }

    pub(crate) fn tool_call(&mut self, tool: &str, id: &str, arguments: Option<Json<'_>>) {
        match arguments.map(|arguments| (arguments, arguments.text())) {
            Some((_, Some(text))) => self.tool_call_from_text(tool, id, &text),
            Some((arguments, None)) => self.call(tool, id, |out| out.write_compact(arguments)),
            None => self.call(tool, id, |out| out.transcript.text.push_str("{}")),
        }
    }

    /// Adds a call whose arguments are a string. A string that holds a JSON object or list is written as that value.
    pub(crate) fn tool_call_from_text(&mut self, tool: &str, id: &str, arguments: &str) {
        self.call(tool, id, |out| {
            let (line, parsed) = (&mut out.transcript.text, Json::parse(arguments).filter(|it| it.is_collection()));
            if parsed.is_none_or(|parsed| parsed.write_compact(line).is_err()) {
                write_quoted(line, arguments);
            }
        });
    }

    pub(crate) fn is_in_result(&self) -> bool {
        self.role.as_ref() == Some(&TOOL)
    }

    pub(crate) fn has_call(&self, id: &str) -> bool {
        self.tools.contains_key(&fingerprint(id))
    }

    /// Writes a `tool` record, even if `write` adds nothing to it.
    pub(crate) fn tool_result(&mut self, outcome: Outcome<'_>, write: impl FnOnce(&mut Self)) {
        let Outcome { tool, call_id, has_failed } = outcome;
        let tool = if tool.is_empty() { self.tools.get(&fingerprint(call_id)).map_or("", |it| it) } else { tool };
        let id = if call_id.is_empty() { String::new() } else { format!("call id: {call_id}") };
        let facts = [tool, &id, if has_failed { "failed" } else { "" }];
        let facts = facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", ");
        self.in_own_record(TOOL, |out| {
            let start = out.position();
            if !facts.is_empty() {
                // A result's own label is always its first line.
                let label = out.label.take();
                out.tagged("tool result", &facts, "");
                (out.separator, out.label) = ("\n", label);
            }
            write(out);
            if out.position() == start && !out.has_block_noted {
                out.tagged("tool result", "", "");
            }
        });
    }

    fn call(&mut self, tool: &str, id: &str, write_arguments: impl FnOnce(&mut Self)) {
        let Some(start) = self.start_piece() else { return };
        self.transcript.text.extend(["[tool call: ", &with_lf_only(or_unnamed(tool)), "]\n"]);
        write_arguments(self);
        if !id.is_empty() {
            let id_start = self.transcript.text.len();
            self.transcript.text.extend(["\n[call id: ", &one_line(id), "]"]);
            if !self.is_extra {
                self.transcript.mark_extra(id_start);
            }
            self.tools.insert(fingerprint(id), shortened(tool).into());
        }
        self.end_piece(start);
    }

    fn write_compact(&mut self, value: Json<'_>) {
        if value.write_compact(&mut self.transcript.text).is_err() {
            self.transcript.text.push('…');
            self.account.note("value of too many levels");
        }
    }
}

/// Cuts a `data:` URL after its media type. Any other reference stays whole.
pub(crate) fn without_data(reference: &str) -> &str {
    let is_inline = reference.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"));
    let end = if is_inline { reference.find([';', ',']) } else { None };
    &reference[..end.unwrap_or(reference.len())]
}

fn or_unnamed(name: &str) -> &str {
    if name.is_empty() { "unnamed" } else { name }
}
