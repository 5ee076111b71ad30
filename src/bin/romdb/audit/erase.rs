//! `erase`: removing content for good, and saying where copies of it may remain.

use romdb::{EraseChoice, EraseOptions, EraseReport, Error, HardLinks, Result, RomKind};

use super::erase_selection::Selection;
use super::verify::rows;
use crate::context::Context;
use crate::output::{Output, Unit, count, quote, style};

#[derive(clap::Args)]
pub struct Erase {
    #[command(flatten)]
    selection: Selection,
    /// With --label or --older-than: leave what a hold or the least age keeps, and erase the rest
    #[arg(long, requires = "matching")]
    skip_held: bool,
    /// Why. It stays in the ledger for good, so keep out of it whatever must be erased
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Only say what would be erased. It needs no secret key, and works on a read-only file
    #[arg(long)]
    dry_run: bool,
    /// Also erase the other names that have these bytes
    #[arg(long, conflicts_with = "matching")]
    all_names: bool,
    /// Also erase the other versions of each conversation named, and keep later ones out
    #[arg(long, conflicts_with = "matching")]
    all_versions: bool,
    /// Erase only what is named; leave other names their bytes, and a conversation its other versions
    #[arg(long, conflicts_with_all = ["all_names", "all_versions"])]
    this_name: bool,
}

impl Erase {
    pub fn run(self, context: &Context) -> Result<()> {
        let targets = self.selection.targets(context)?;
        // Only a dry run may lack a reason, and it records none.
        let options = EraseOptions::new(self.reason.as_deref().unwrap_or("dry run"))
            .all_names(self.all_names)
            .all_versions(self.all_versions)
            .this_name(self.this_name)
            .skip_held(self.skip_held);
        let out = &context.out;
        let working = out.progress("erasing", Unit::Items, None);
        let report = match self.dry_run {
            true => context.reader()?.erase_dry_run(targets, &options),
            false => context.archive()?.erase(targets, &options),
        };
        drop(working);
        let report = report.map_err(|error| self.with_flags_to_choose(self.selection.advise(context, error)))?;
        if out.is_json() {
            return out.json(&report);
        }
        print(out, &report)?;
        warn_of_what_stays(out, &report);
        if !self.all_versions && report.roms.iter().any(|id| id.kind() == RomKind::History) {
            out.note(match self.selection.is_by_match() {
                true => "an erasure by label or age bars no conversation, so one that goes on can be stored again, without the erased lines",
                false => "only what was erased is kept out of later imports; --all-versions keeps out the conversation",
            });
        }
        Ok(())
    }

    /// If `error` asks the user to choose among other names or versions of the content, adds the flags that choose.
    fn with_flags_to_choose(&self, error: Error) -> Error {
        let Some(choice) = EraseChoice::of(&error) else { return error };
        let mut help = Vec::new();
        if !choice.other_names.is_empty() {
            help.push(if self.this_name {
                "a digest does not say which name is meant; give the name, or use --all-names in place of --this-name"
            } else {
                "to erase the bytes under every name, give those names too or add --all-names; --this-name erases only this name, and the others keep the bytes"
            });
        }
        if !choice.other_versions.is_empty() {
            help.push(if choice.may_be_different_chats {
                "these go on from one opening in different ways, so they may be different people's chats; name the ones \
                 that you mean, and add --this-name to leave the rest"
            } else {
                "--all-versions erases every version and keeps later ones out; --this-name leaves the other versions"
            });
        }
        error.with_help(help.join(". Also, "))
    }
}

fn print(out: &Output, report: &EraseReport) -> Result<()> {
    let EraseReport { dry_run, roms, shared, runs, used_by, conversations, already_erased, .. } = report;
    let verb = if *dry_run { style::warning("would erase ") } else { style::good("erased ") };
    let events = report.events.iter().map(|range| range.end - range.start).sum();
    let amounts = [(roms.len() as u64, "ROM"), (runs.len() as u64, "run"), (events, "event")];
    let amounts = Vec::from_iter(amounts.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)));
    out.line(
        verb + match amounts.as_slice() {
            [] => "nothing".to_owned(),
            [only] => only.clone(),
            [first @ .., last] => format!("{} and {last}", first.join(", ")),
        },
    )?;
    let left = Vec::from_iter(report.left.iter().map(|left| match left.reason.starts_with(left.id.as_str()) {
        true => left.reason.clone(),
        false => format!("{}: {}", left.id, left.reason),
    }));
    let unnamed: std::collections::HashSet<_> = shared.iter().chain(&report.subagents).collect();
    let named: Vec<_> = roms.iter().filter(|id| !unnamed.contains(id)).collect();
    let fields = [
        rows("ROMs", &named),
        rows("same bytes", shared),
        rows("subagents", &report.subagents),
        rows("runs", runs),
        rows("streams", &report.events),
        rows("left", &left),
        rows("barred for good", conversations),
        rows("erased before", already_erased),
        rows("used by", used_by),
        rows("kept by", &report.kept_by),
        rows("kept streams", &report.kept_streams),
        rows("may be its subagents", &report.possible_subagents),
        rows("cannot run", &report.broken_plans),
        rows("not examined", &report.not_examined),
        rows("mirrors", &report.mirrors),
        rows("hard links", report.hard_links.as_ref().map_or(&[][..], |links| &links.paths)),
    ];
    out.fields(fields.concat())
}

fn warn_of_what_stays(out: &Output, report: &EraseReport) {
    if !report.left.is_empty() {
        out.warn("what is under `left` matches, but is not erased; erase again once its reason has passed");
    }
    if !report.used_by.is_empty() {
        out.warn("the runs that used this content keep their records, which may hold copies; erase them too");
    }
    if !report.kept_by.is_empty() {
        out.warn(
            "the ROMs under `kept by` still have the same bytes or some of the same messages, or are dumps of an erased \
             run; to remove that content, erase them too",
        );
    }
    if !report.kept_streams.is_empty() {
        out.warn("what is under `kept streams` may hold lines of the same conversation; erase those streams too");
    }
    if !report.possible_subagents.is_empty() {
        out.warn(
            "the subagents that began during an erased session and name no parent stay; erase those that are its own",
        );
    }
    if !report.broken_plans.is_empty() {
        out.warn("the plans under `cannot run` call an erased plan");
    }
    if !report.not_examined.is_empty() {
        out.warn("what is under `not examined` is damaged, and may be another version; repair it, and erase again");
    }
    if !report.mirrors.is_empty() {
        out.warn("each remote holds the content until you push to it, and its followers until they pull");
    }
    if let Some(cause) = &report.mirrors_unknown {
        out.warn(format_args!("mirrors may hold the content, and which cannot be told: {cause}"));
    }
    if let Some(folder) = &report.downloads {
        out.warn(format_args!("an interrupted pull left {folder}, which may hold the content; delete it"));
    }
    if let Some(HardLinks { count: links, file_system, inode, .. }) = &report.hard_links {
        out.warn(format_args!(
            "the content stays under {} to the archive's old file; `find {} -xdev -inum {inode}` lists every one",
            count(*links, "other hard link"),
            quote(file_system),
        ));
    }
    if !report.dry_run && report.roms.len() + report.runs.len() + report.events.len() > 0 {
        out.note("backups and bundles made before now still have the content");
    }
}
