//! `acknowledge`: the root's acceptance of erasures that should not have been made.

use romdb::{ErrorKind, Result};

use crate::audit::findings;
use crate::context::Context;
use crate::output::style;

#[derive(clap::Args)]
pub struct Acknowledge {
    /// The ledger index of each erasure, as `romdb verify` gives it
    #[arg(value_name = "INDEX", required_unless_present = "all")]
    indexes: Vec<u64>,
    /// Every erasure that waits to be acknowledged
    #[arg(long, conflicts_with = "indexes")]
    all: bool,
    /// Why. It stays in the ledger for good
    #[arg(long, value_name = "TEXT")]
    reason: String,
}

impl Acknowledge {
    pub fn run(self, context: &Context) -> Result<()> {
        let (out, archive) = (&context.out, context.archive()?);
        let mut erasures = archive.improper_erasures()?;
        let indexes = if self.all { erasures.iter().filter_map(|it| it.ledger_index).collect() } else { self.indexes };
        archive.acknowledge(indexes.iter().copied(), &self.reason).map_err(|error| match error.kind() {
            ErrorKind::NotFound => error.with_help("`romdb verify` lists those that do, each with its leaf"),
            _ => error,
        })?;
        let indexes = std::collections::HashSet::<u64>::from_iter(indexes);
        erasures.retain(|erasure| erasure.ledger_index.is_some_and(|index| indexes.contains(&index)));
        if out.is_json() {
            return erasures.iter().try_for_each(|erasure| out.json(erasure));
        }
        if erasures.is_empty() {
            out.note("no erasure waits to be acknowledged");
        }
        out.lines(findings(style::good("acknowledged: "), &erasures))
    }
}
