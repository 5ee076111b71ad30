//! `stats`: what the archive holds, and the space that it takes.

use indicatif::HumanCount;
use romdb::Result;

use crate::context::Context;
use crate::output::{Text, count, size, style};

pub fn run(context: &Context) -> Result<()> {
    let (out, stats) = (&context.out, context.ledger_reader()?.stats()?);
    if out.is_json() {
        return out.json(&stats);
    }
    let kinds = [
        ("plans", stats.plans),
        ("histories", stats.histories),
        ("materials", stats.materials),
        ("dumps", stats.dumps),
        ("runs", stats.runs),
        ("events", stats.events),
        ("ledger leaves", stats.leaves),
    ];
    let rows = kinds.map(|(kind, usage)| {
        let [all, erased] = [usage.count, usage.erased].map(|number| style::plain(HumanCount(number)));
        let [plain, distinct, stored] = [usage.plain_bytes, usage.bytes, usage.stored_bytes].map(|it| size(it).into());
        vec![kind.into(), all, erased, plain, distinct, stored]
    });
    out.table(&["KIND", ">COUNT", ">ERASED", ">PLAIN", ">DEDUPLICATED", ">STORED"], rows)?;
    let (disk, commits) = (size(stats.disk_bytes), count(stats.commits, "signed commit"));
    let streams = count(stats.streams, "stream");
    out.lines([Text::default(), format!("{disk} on disk, {streams}, {commits}, format {}", stats.format).into()])
}
