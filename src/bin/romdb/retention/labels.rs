//! `label`, and the `--label` option of the commands that write.

use romdb::{AnyId, Label, Result};
use serde_json::json;

use crate::context::Context;
use crate::output::{Text, style};

/// The option with which a command labels what it writes.
#[derive(clap::Args)]
pub struct Labels {
    /// Label what is written (repeats). A label can never be erased, so use an opaque id and no personal data
    #[arg(long = "label", id = "label", value_name = "KEY=VALUE")]
    labels: Vec<String>,
}

impl Labels {
    pub fn parse(&self) -> Result<Vec<Label>> {
        parse_labels(&self.labels)
    }
}

pub fn parse_labels(texts: &[String]) -> Result<Vec<Label>> {
    texts.iter().map(|text| parse_label(text)).collect()
}

/// A label can never be taken off, so `a=1,b=2` must not become one label by mistake.
fn parse_label(text: &str) -> Result<Label> {
    let label: Label = text.parse()?;
    if label.value().split(',').skip(1).any(|part| part.parse::<Label>().is_ok()) {
        let error = romdb::Error::new(romdb::ErrorKind::Invalid, format!("`{label}` looks like several labels"));
        return Err(error.with_help("give each label by itself"));
    }
    Ok(label)
}

/// Fields that give `labels` one a line.
pub fn label_rows(labels: &[Label]) -> impl Iterator<Item = (&'static str, Text)> {
    ["labels"].into_iter().chain(std::iter::repeat("")).zip(labels.iter().map(style::plain))
}

#[derive(clap::Args)]
pub struct Add {
    /// The id of a ROM, a run or a stream
    target: String,
    /// The labels to add. A label can never be taken off or erased, so use an opaque id and no personal data
    #[arg(value_name = "KEY=VALUE")]
    labels: Vec<String>,
}

impl Add {
    pub fn run(self, context: &Context) -> Result<()> {
        let (out, id, given) = (&context.out, self.target.parse::<AnyId>()?, parse_labels(&self.labels)?);
        let mut added = Vec::new();
        let labels = if given.is_empty() {
            context.ledger_reader()?.labels(&id)?
        } else {
            let archive = context.archive()?;
            for label in &given {
                if archive.label(&id, label)? {
                    added.push(label);
                }
            }
            archive.labels(&id)?
        };
        if out.is_json() {
            return out.json(&json!({ "id": id, "labels": labels, "added": added }));
        }
        if labels.is_empty() {
            out.note(format_args!("{id} has no labels"));
        }
        if given.is_empty() {
            return out.lines(labels.iter().map(style::plain));
        }
        let verb = if added.is_empty() { style::accent("already labelled ") } else { style::good("labelled ") };
        out.line(verb + style::bold(&id))?;
        out.fields(label_rows(&labels))
    }
}
