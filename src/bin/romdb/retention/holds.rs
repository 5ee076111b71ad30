//! `hold`, `release` and `holds`.

use romdb::{Age, AnyId, Error, ErrorKind, Hold, HoldTarget, Label, Reader, Result};
use serde::Serialize;

use crate::context::Context;
use crate::output::{Text, count, quote, style, time};

/// The two ways to name what is held that `hold` and `release` share.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("held").args(["target", "label", "least_age"]).required(true))]
struct Target {
    /// The id of a ROM, a run or a stream
    target: Option<String>,
    /// Whatever has this label, now or later
    #[arg(long, value_name = "KEY=VALUE")]
    label: Option<String>,
}

impl Target {
    /// `least_age` is what is meant if neither an id nor a label is given.
    fn parse(&self, least_age: Option<Age>) -> Result<HoldTarget> {
        match (&self.target, &self.label) {
            (Some(id), _) => id.parse::<AnyId>().map(HoldTarget::from).map_err(|error| match id.parse::<Label>() {
                Ok(label) => error.with_help(format!("a label is given as --label {}", quote(label))),
                Err(_) => error,
            }),
            (None, Some(label)) => label.parse::<Label>().map(HoldTarget::from),
            (None, None) => Ok(HoldTarget::LeastAge(least_age.unwrap_or(Age::from_seconds(0)))),
        }
    }
}

#[derive(clap::Args)]
pub struct Place {
    #[command(flatten)]
    target: Target,
    /// Whatever is younger than this, such as 30d. It takes the place of an earlier least age
    #[arg(long, value_name = "AGE")]
    least_age: Option<String>,
    /// Why. It stays in the ledger for good
    #[arg(long, value_name = "TEXT")]
    reason: String,
}

impl Place {
    pub fn run(self, context: &Context) -> Result<()> {
        let target = self.target.parse(self.least_age.as_deref().map(str::parse).transpose()?)?;
        let (out, archive) = (&context.out, context.archive()?);
        let before = archive.holds()?;
        let created = archive.hold(target.clone(), &self.reason)?;
        for hold in before {
            if let (HoldTarget::LeastAge(old), HoldTarget::LeastAge(new)) = (hold.target, &target)
                && old != *new
            {
                out.note(format_args!("this takes the place of the least age of {old}"));
            }
        }
        let hold = archive.holds()?.into_iter().find(|hold| hold.target == target && hold.reason == self.reason);
        let released =
            || Error::new(ErrorKind::Conflict, format!("the hold on {target} has just been ended by another command"));
        let row = Row { created: Some(created), ..Row::of(&archive, hold.ok_or_else(released)?)? };
        if row.covers == Some(0) {
            out.warn("nothing has that label yet; a label must match exactly, in case too");
        }
        if out.is_json() {
            return out.json(&row);
        }
        out.line(
            if created { style::good("holding ") } else { style::accent("already holding ") } + style::bold(&target),
        )?;
        out.fields(
            row.covers.map(|covers| {
                ("covers", format!("{} now, and whatever gets the label later", count(covers, "id")).into())
            }),
        )
    }
}

#[derive(clap::Args)]
pub struct Release {
    #[command(flatten)]
    target: Target,
    /// The least age. With AGE, only if it is that
    #[arg(long, value_name = "AGE", num_args = 0..=1)]
    least_age: Option<Vec<String>>,
    /// Why. It stays in the ledger for good
    #[arg(long, value_name = "TEXT")]
    reason: String,
}

impl Release {
    pub fn run(self, context: &Context) -> Result<()> {
        let age = self.least_age.iter().flatten().last().map(|age| age.parse::<Age>()).transpose()?;
        let (out, target, archive) = (&context.out, self.target.parse(age)?, context.archive()?);
        if let Some(age) = age
            && !archive.holds()?.iter().any(|hold| hold.target == target)
        {
            return Err(
                Error::new(ErrorKind::NotFound, format!("the archive has no least age of {age}")).with_help(LIST)
            );
        }
        let released = archive.release(target, &self.reason).map_err(|error| match error.kind() {
            ErrorKind::NotFound => error.with_help(LIST),
            _ => error,
        })?;
        released.iter().try_for_each(|hold| match out.is_json() {
            true => out.json(hold),
            false => out.line(style::good("released ") + style::bold(&hold.target) + format!(" ({})", hold.reason)),
        })
    }
}

const LIST: &str = "`romdb holds` lists the holds; each is released by the id or the label that it was placed on";

pub fn list(context: &Context) -> Result<()> {
    let (out, reader) = (&context.out, context.ledger_reader()?);
    let rows = reader.holds()?.into_iter().map(|hold| Row::of(&reader, hold));
    if out.list(&["HELD", ">COVERS", "PLACED", "BY", "REASON"], rows, Row::cells)? == 0 && !out.is_json() {
        out.note("there are no holds, and no least age");
    }
    Ok(())
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    hold: Hold,
    /// For a label, how many ROMs, runs and streams have it now.
    #[serde(skip_serializing_if = "Option::is_none")]
    covers: Option<u64>,
    /// For `hold`, whether the hold is new.
    #[serde(skip_serializing_if = "Option::is_none")]
    created: Option<bool>,
}

impl Row {
    fn of(reader: &Reader, hold: Hold) -> Result<Self> {
        let covers = match &hold.target {
            HoldTarget::Label(label) => Some(reader.labelled(label)?.len() as u64),
            _ => None,
        };
        Ok(Self { hold, covers, created: None })
    }

    fn cells(&self) -> Vec<Text> {
        let Hold { target, reason, placed_at, placed_by, .. } = &self.hold;
        let covers = self.covers.map(|covers| count(covers, "id")).unwrap_or_default();
        vec![
            style::plain(target),
            covers.into(),
            time(*placed_at).into(),
            style::plain(placed_by),
            style::plain(reason),
        ]
    }
}
