//! `events`: printing a stream's events, for people, as JSON or as bare bytes.

use std::ops::Range;
use std::process::ExitCode;

use romdb::{Error, ErrorCause, ErrorKind, Event, EventRange, Result, StreamId};

use crate::context::Context;
use crate::exit;
use crate::output::{Buffered, Output, Text, actor, count, size, style, time};

#[derive(clap::Args)]
pub struct Events {
    /// stream://NAMESPACE/NAME
    stream: String,
    /// Start at the event with this number
    #[arg(long, value_name = "N", default_value_t = 0)]
    from: u64,
    /// Start this many events before the end
    #[arg(long, value_name = "N")]
    last: Option<u64>,
    /// Stop after this many events
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Go on printing events as they are appended. The stream need not exist yet
    #[arg(short, long)]
    follow: bool,
    /// Print only the events' bytes, joined. Exits 6 if erased events leave a gap
    #[arg(long)]
    raw: bool,
    /// Leave out erased events, and with --raw accept the gaps
    #[arg(long)]
    skip_erased: bool,
}

impl Events {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let (out, stream) = (&*context.out, self.stream.parse::<StreamId>()?);
        if self.raw && out.is_json() {
            return Err(Error::new(ErrorKind::Invalid, "--raw and --json each choose the output; give only one"));
        }
        let reader = context.reader()?;
        let mut events =
            self.last.into_iter().fold(reader.events(&stream).starting_at(self.from), romdb::Events::keep_last);
        if self.follow {
            events = events.follow();
            // A slip in the name would otherwise look like a quiet stream.
            if reader.stream_info(&stream).is_err_and(|error| error.known_cause() == Some(&ErrorCause::StreamNotFound))
            {
                out.note(format_args!("there is no stream {stream} yet; waiting for its first event"));
            }
        }
        let mut printer = Printer { out, buffer: out.buffered(), stream, gap: None, left_out: 0, met_binary: false };
        let printed = self.print_all(&mut printer, events);
        let code = printer.flush().and(printed)?;
        if printer.met_binary {
            out.note("for the bytes of an event that is not text, add `--from N --count 1 --raw`, or `--json`");
        }
        if printer.left_out > 0 && !out.is_closed() {
            let message = format!("the output lacks {}", count(printer.left_out, "erased event"));
            return Err(Error::new(ErrorKind::Erased, message).with_help("--skip-erased accepts that"));
        }
        Ok(code)
    }

    fn print_all(&self, printer: &mut Printer<'_>, mut events: romdb::Events) -> Result<ExitCode> {
        let (out, mut wanted, mut code) = (printer.out, self.count.unwrap_or(u64::MAX), ExitCode::SUCCESS);
        while wanted > 0 && !out.is_closed() {
            match events.next() {
                Some(Ok(event)) if self.skip_erased && event.bytes().is_none() => continue,
                Some(Ok(event)) if self.raw => printer.raw(&event)?,
                Some(Ok(event)) if out.is_json() => printer.buffer.json(&event)?,
                Some(Ok(event)) => printer.for_people(&event)?,
                // Bare bytes cannot show a gap, and a follower has no end at which to report one.
                Some(Err(error)) if self.raw || self.follow => return Err(error),
                Some(Err(error)) => {
                    printer.flush()?;
                    out.error(&error);
                    code = exit::of(&error);
                }
                None if self.follow => {
                    printer.flush()?;
                    out.wait_while_open(|patience| events.wait(patience))?;
                    continue;
                }
                None => break,
            }
            wanted -= 1;
        }
        Ok(code)
    }
}

struct Printer<'a> {
    out: &'a Output,
    buffer: Buffered<'a>,
    stream: StreamId,
    /// The erased events that bare bytes have just left out, and that no warning has named yet.
    gap: Option<Range<u64>>,
    /// How many have been left out in all.
    left_out: u64,
    /// Whether an event was not shown because it is not text.
    met_binary: bool,
}

impl Printer<'_> {
    fn raw(&mut self, event: &Event) -> Result<()> {
        let Some(bytes) = event.bytes() else {
            self.gap.get_or_insert(event.seq()..event.seq()).end += 1;
            self.left_out += 1;
            return Ok(());
        };
        if self.gap.is_some() {
            self.flush()?;
        }
        self.buffer.document(bytes)
    }

    fn for_people(&mut self, event: &Event) -> Result<()> {
        let by = actor(event.saved_by(), event.signed_by());
        let heading = style::accent(format_args!("{:>4}", event.seq()))
            + style::dim(format_args!("  {}  {by}  ", time(event.saved_at())));
        let text = match event.bytes().map(str::from_utf8) {
            Some(Ok("")) => return self.buffer.line(heading + style::dim("empty")),
            Some(Ok(text)) => text,
            Some(Err(_)) => {
                self.met_binary = true;
                return self.buffer.line(heading + style::dim(format_args!("not text ({})", size(event.size()))));
            }
            None => return self.buffer.line(heading + style::warning("erased") + format!(" ({})", size(event.size()))),
        };
        // The margin keeps stored text from passing for another event, or for what romdb says about one.
        let indent = Text::from(" ".repeat(heading.width()));
        let starts = std::iter::once(heading).chain(std::iter::repeat(indent));
        let mut lines = starts.zip(text.lines()).take_while(|_| !self.out.is_closed());
        lines.try_for_each(|(start, line)| self.buffer.line(start + style::dim("│ ") + Text::preformatted(line)))
    }

    fn flush(&mut self) -> Result<()> {
        self.buffer.flush()?;
        if let Some(gap) = self.gap.take() {
            self.out.warn(format_args!("erased, and so left out: {}", EventRange::new(&self.stream, gap)));
        }
        Ok(())
    }
}
