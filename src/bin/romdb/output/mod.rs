//! Everything that is printed. Results go to stdout, and notes, warnings, errors and progress to stderr.
//!
//! Text for people passes through [`Text`], which escapes control characters, so stored text cannot drive a terminal.
//! Every error is printed by [`Output::error`], which adds the command line's advice.

mod advice;
mod buffered;
mod errors;
mod excerpt;
mod table;
mod text;
mod wording;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
pub use buffered::Buffered;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use romdb::{Error, ErrorKind, Result};
use serde::Serialize;
pub use text::{Text, safe, style};
pub use wording::{actor, count, quote, size, time};

/// The process's two output streams.
pub struct Output {
    json: bool,
    stdout_colour: bool,
    stderr_colour: bool,
    closed: AtomicBool,
    bars: MultiProgress,
    /// The excerpt that [`blame`](Self::blame) cut for an error, kept until that error is printed.
    blamed: Mutex<Option<excerpt::Excerpt>>,
}

/// What a progress bar counts.
#[derive(Clone, Copy)]
pub enum Unit {
    Bytes,
    Items,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            stdout_colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            stderr_colour: AutoStream::choice(&io::stderr()) != ColorChoice::Never,
            closed: AtomicBool::new(false),
            bars: MultiProgress::new(),
            blamed: Mutex::new(None),
        }
    }

    /// Whether `--json` was given.
    pub fn is_json(&self) -> bool {
        self.json
    }

    /// Whether the reader of stdout has closed the pipe. Writes then do nothing, and a long listing may stop.
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    /// Prints a value as one line of JSON.
    pub fn json(&self, value: &impl Serialize) -> Result<()> {
        self.bytes(json_line(value)?.as_bytes())
    }

    /// Prints one line for people.
    pub fn line(&self, text: impl Into<Text>) -> Result<()> {
        self.lines([text.into()])
    }

    /// Prints several lines for people, in one write.
    pub fn lines(&self, lines: impl IntoIterator<Item = impl Into<Text>>) -> Result<()> {
        let text = text::render(lines, self.stdout_colour);
        if self.stdout_colour { self.write(anstream::stdout(), text.as_bytes()) } else { self.bytes(text.as_bytes()) }
    }

    /// Prints names and values, one pair a line, with the values aligned.
    pub fn fields<'a>(&self, fields: impl IntoIterator<Item = (&'a str, Text)>) -> Result<()> {
        let fields: Vec<_> = fields.into_iter().collect();
        let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        self.lines(fields.into_iter().map(|(name, value)| style::dim(format!("  {name:width$}  ")) + value))
    }

    /// Prints content exactly, except that a terminal gets its control characters escaped.
    pub fn document(&self, bytes: &[u8]) -> Result<()> {
        if !io::stdout().is_terminal() {
            return self.bytes(bytes);
        }
        let text = std::str::from_utf8(bytes).map_err(|_| {
            Error::new(ErrorKind::Invalid, "the content is not text, and the output is a terminal")
                .with_help("redirect the output to a file")
        })?;
        self.lines(text.lines().map(Text::preformatted))
    }

    fn bytes(&self, bytes: &[u8]) -> Result<()> {
        self.write(io::stdout(), bytes)
    }

    fn write(&self, mut stdout: impl Write, bytes: &[u8]) -> Result<()> {
        match self.bars.suspend(|| stdout.write_all(bytes).and_then(|()| stdout.flush())) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.closed.store(true, Ordering::Relaxed);
                Ok(())
            }
            written => written.map_err(|error| Error::io("cannot write the output", error)),
        }
    }

    /// Tells people something beside the result.
    pub fn note(&self, message: impl Display) {
        self.tell([style::accent("note: ") + message.to_string()]);
    }

    /// Warns of something that does not stop the command.
    pub fn warn(&self, message: impl Display) {
        self.tell([style::warning("warning: ") + message.to_string()]);
    }

    /// Suggests the command to type next, except with `--json`. Pass each name in it through [`quote`].
    pub fn next(&self, command: impl Display) {
        if !self.json {
            self.tell([style::dim("next: ") + command.to_string()]);
        }
    }

    /// Writes lines to stderr. There is nowhere to report a failure to do so.
    fn tell(&self, lines: impl IntoIterator<Item = Text>) {
        let text = text::render(lines, self.stderr_colour);
        _ = self.bars.suspend(|| anstream::stderr().write_all(text.as_bytes()));
    }

    /// A progress bar, drawn only if stderr is a terminal and cleared when dropped. `set_length` may come later.
    pub fn progress(&self, doing: &'static str, unit: Unit, total: Option<u64>) -> ProgressBar {
        if self.json || self.bars.is_hidden() {
            return ProgressBar::hidden();
        }
        let template = match (unit, total) {
            (Unit::Bytes, Some(_)) => "{prefix} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta} {msg}",
            (Unit::Bytes, None) => "{spinner} {prefix} {bytes} {bytes_per_sec} {msg}",
            (Unit::Items, Some(_)) => "{prefix} {wide_bar} {human_pos}/{human_len} {eta} {msg}",
            (Unit::Items, None) => "{spinner} {prefix} {human_pos} {msg}",
        };
        let look = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = self.bars.add(total.map_or_else(ProgressBar::no_length, ProgressBar::new));
        let bar = bar.with_style(look).with_prefix(doing).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        bar
    }
}

/// One line of JSON. JSON allows C1 controls and direction overrides to stand unescaped, but a terminal would act on
/// them, so they are escaped here.
fn json_line(value: &impl Serialize) -> Result<String> {
    let mut json = serde_json::to_string(value).map_err(|error| Error::io("cannot write JSON", error.into()))?;
    if json.contains(text::is_unsafe) {
        json = text::escape(&json, text::is_unsafe, |c| format!("\\u{:04x}", u32::from(c)));
    }
    Ok(json + "\n")
}
