//! `checkpoint` and `ledger`: printing the newest signed checkpoint, and the ledger's leaves.

use std::path::Path;

use romdb::Result;
use serde_json::json;

use crate::context::Context;

/// How much of the ledger is printed in one write.
const WRITE_BYTES: usize = 64 << 10;

pub fn checkpoint(context: &Context, output: Option<&Path>) -> Result<()> {
    let note = context.ledger_reader()?.checkpoint()?;
    let json = json!({ "origin": note.origin(), "size": note.size(), "root": note.root(), "checkpoint": note });
    super::emit(context, output, &note.to_string(), &json)
}

/// Leaves are JSON already and must stay exact, so `--json` changes nothing.
pub fn leaves(context: &Context, from: u64) -> Result<()> {
    let (out, mut text) = (&context.out, String::new());
    let read = context.ledger_reader()?.ledger(from).take_while(|_| !out.is_closed()).try_for_each(|entry| {
        text.extend([entry?.json(), "\n"]);
        if text.len() < WRITE_BYTES { Ok(()) } else { out.document(std::mem::take(&mut text).as_bytes()) }
    });
    out.document(text.as_bytes()).and(read)
}
