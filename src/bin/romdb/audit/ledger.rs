//! `checkpoint` and `ledger`: printing the newest signed checkpoint, and the ledger's leaves.

use std::path::Path;

use romdb::Result;
use serde_json::json;

use crate::context::Context;

pub fn checkpoint(context: &Context, output: Option<&Path>) -> Result<()> {
    let note = context.ledger_reader()?.checkpoint()?;
    let json = json!({ "origin": note.origin(), "size": note.size(), "root": note.root(), "checkpoint": note });
    super::emit(context, output, &note.to_string(), &json)
}

/// Leaves are JSON already and must stay exact, so `--json` changes nothing.
pub fn leaves(context: &Context, from: u64, follow: bool) -> Result<()> {
    let (out, mut leaves) = (&context.out, context.ledger_reader()?.ledger(from));
    let mut buffer = out.buffered();
    loop {
        let mut unread = leaves.by_ref().take_while(|_| !out.is_closed());
        let read = unread.try_for_each(|leaf| buffer.document([leaf?.json(), "\n"].concat().as_bytes()));
        buffer.flush().and(read)?;
        if !follow || out.is_closed() {
            return Ok(());
        }
        out.wait_while_open(|patience| leaves.wait(patience))?;
    }
}
