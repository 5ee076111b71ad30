//! The arguments that say what `erase` is to take.

use std::str::FromStr;

use romdb::{EraseTarget, Error, ErrorCause, ErrorKind, EventRange, Filter, Result, RomPrefix, StreamId};

use crate::context::Context;
use crate::retention::parse_labels;

const WHOLE_PREFIX: &str =
    "a prefix only says where --label and --older-than look; `--older-than 0s` takes all that is under it";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("matching").multiple(true))]
pub struct Selection {
    /// A ROM's id, path or sha256:HEX, a finished run's id, or a stream's id. With --label or --older-than, the ids
    /// and each PREFIX/ in which to look [default: the whole archive]
    #[arg(required_unless_present = "matching", value_name = "TARGET")]
    targets: Vec<String>,
    /// Only these events of the stream, without END. Either end may be left out
    #[arg(long, value_name = "START..END", conflicts_with = "matching")]
    events: Option<Numbers>,
    /// Whatever has this label (repeats, and all must be there)
    #[arg(long = "label", value_name = "KEY=VALUE", group = "matching")]
    labels: Vec<String>,
    /// Whatever is at least this old, such as 90d. Each event has its own age
    #[arg(long, value_name = "AGE", group = "matching")]
    older_than: Option<String>,
}

impl Selection {
    /// Whether it takes whatever matches, and not what is named.
    pub fn is_by_match(&self) -> bool {
        !self.labels.is_empty() || self.older_than.is_some()
    }

    pub fn targets(&self, context: &Context) -> Result<Vec<EraseTarget>> {
        if let Some(numbers) = self.events {
            return Ok(vec![self.event_range(context, numbers)?.into()]);
        }
        if self.is_by_match() {
            return self.matching();
        }
        let named = |text: &String| {
            let is_prefix =
                text.parse::<RomPrefix>().is_ok() || (text.starts_with(StreamId::PREFIX) && text.ends_with('/'));
            text.parse().map_err(|error: Error| if is_prefix { error.with_help(WHOLE_PREFIX) } else { error })
        };
        self.targets.iter().map(named).collect()
    }

    fn event_range(&self, context: &Context, Numbers { start, end }: Numbers) -> Result<EventRange> {
        let [stream] = &self.targets[..] else {
            return Err(Error::new(ErrorKind::Invalid, "--events needs exactly one stream")
                .with_help("erase the others separately"));
        };
        let stream = stream.parse()?;
        let end = match end {
            Some(end) => end,
            // A start past the stream's end is then reported as an event that the stream lacks.
            None => context.reader_quiet()?.stream_info(&stream)?.next.max(start.saturating_add(1)),
        };
        Ok(EventRange::new(&stream, start..end))
    }

    fn matching(&self) -> Result<Vec<EraseTarget>> {
        let age = self
            .older_than
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|error: Error| error.with_context("--older-than"))?;
        let filter = age.into_iter().fold(Filter::new(), Filter::older_than);
        let filter = parse_labels(&self.labels)?.into_iter().fold(filter, Filter::label);
        EraseTarget::matching_within(&self.targets, filter)
    }

    /// Adds the advice that depends on how the targets were given.
    pub fn advise(&self, context: &Context, error: Error) -> Error {
        let has_roms_under = |text: &String| {
            text.ends_with('/') && context.reader_quiet().is_ok_and(|reader| reader.list(text).next().is_some())
        };
        match error.known_cause() {
            Some(ErrorCause::Held) if self.is_by_match() => error.with_help(
                "--skip-held erases the rest; `romdb holds` lists the holds, and the root key can end one with `romdb release`",
            ),
            // `material://a/b/` is also a way to write the id `material://a/b`, and alone it means only that.
            Some(ErrorCause::RomNotFound) if self.targets.iter().any(has_roms_under) => error.with_help(WHOLE_PREFIX),
            _ => error,
        }
    }
}

/// The value of `--events`.
#[derive(Clone, Copy)]
struct Numbers {
    start: u64,
    end: Option<u64>,
}

impl FromStr for Numbers {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write two event numbers, as in 3..5, 3.. or ..5; event 3 alone is 3..4";
        let (start, end) = text.split_once("..").filter(|_| text != "..").ok_or(FORM)?;
        let number = |text: &str| (!text.is_empty()).then(|| text.parse::<u64>()).transpose().or(Err(FORM));
        Ok(Self { start: number(start)?.unwrap_or(0), end: number(end)? })
    }
}
