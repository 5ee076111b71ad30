//! `has`: looking up a list of digests.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use romdb::{Digest, Error, ErrorCause, ErrorKind, Lookup, Presence, Result, limits};

use crate::context::Context;
use crate::input::Input;
use crate::output::{Text, count, style};

#[derive(clap::Args)]
pub struct Has {
    /// The digests, one a line, bare or as sha256sum prints them; or a CSV file with a digest or sha256 column; or one digest
    #[arg(default_value = "-")]
    file: PathBuf,
}

impl Has {
    pub fn run(self, context: &Context) -> Result<()> {
        let (out, reader) = (&context.out, context.reader()?);
        if self.file == Path::new("-") && io::stdin().is_terminal() {
            out.note("reading digests from the terminal, one a line, until the end of input");
        }
        let digests = self.digests()?;

        let (asked, mut tally, mut failures) = (digests.len() as u64, BTreeMap::new(), Failures::default());
        let mut answers = reader.look_up(digests).filter_map(|answer| {
            let answer = answer.map_err(|error| failures.add(error)).ok()?;
            *tally.entry(answer.status()).or_insert(0_u64) += 1;
            Some(Ok(answer))
        });
        out.list(&["STATUS", "DIGEST", "ID"], answers.by_ref(), cells)?;
        // A closed pipe ends the output, but the exit code is about the whole list.
        answers.for_each(drop);
        failures.into_result()?;

        tally.remove(&Presence::Present);
        if tally.is_empty() {
            return Ok(());
        }
        let missing = Vec::from_iter(tally.iter().map(|(status, digests)| format!("{digests} {status}")));
        let message = format!("of {}: {}", count(asked, "digest"), missing.join(", "));
        Err(match tally.contains_key(&Presence::Untrusted) {
            true => Error::new(ErrorKind::Untrusted, message).with_help("`romdb verify` says which key signed what"),
            false => Error::new(ErrorKind::NotFound, message)
                .with_cause(ErrorCause::RomNotFound)
                .with_help("the output gives each digest's status"),
        })
    }

    /// The digests in the file, or the one that was given in its place. A file may be named for its own digest.
    fn digests(&self) -> Result<Vec<Digest>> {
        if let Some(Ok(digest)) = self.file.to_str().filter(|_| !self.file.exists()).map(str::parse) {
            return Ok(vec![digest]);
        }
        let Input { name, bytes } = Input::read(&self.file, limits::DIGEST_LIST_BYTES)?;
        romdb::parse_digest_list(&bytes).map_err(|error| error.with_context(name))
    }
}

/// The digests that have no answer. One fault may hide thousands of answers, so only the first error is kept.
#[derive(Default)]
struct Failures {
    first: Option<Error>,
    digests: u64,
}

impl Failures {
    fn add(&mut self, error: Error) {
        self.first.get_or_insert(error);
        self.digests += 1;
    }

    fn into_result(self) -> Result<()> {
        let context = format!("no answer for {}", count(self.digests, "digest"));
        self.first.map_or(Ok(()), |error| Err(error.with_context(context)))
    }
}

fn cells(answer: &Lookup) -> Vec<Text> {
    let status = match answer.status() {
        Presence::Present => style::good(answer.status()),
        Presence::Erased => style::warning(answer.status()),
        status => style::bad(status),
    };
    let ids = match answer.ids() {
        [] => Text::default(),
        [only] => style::plain(only),
        [first, others @ ..] => style::plain(first) + style::dim(format!(" and {} more", others.len())),
    };
    vec![status, style::plain(answer.digest()), ids]
}
