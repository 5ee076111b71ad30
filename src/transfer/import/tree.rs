//! Reading the `rom/` tree that AIKernel keeps.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::Dropped;
use super::files::folders;
use super::pipeline::{Feed, Work};
use super::plan_order::WaitingPlans;
use super::stop::Stopped;
use crate::archive::NewRom;
use crate::base::error::Result;
use crate::base::id::{RomId, RomKind};
use crate::base::{limits, text};
use crate::format::history::History;
use crate::format::plan::Plan;
use crate::transfer::folder::OpenFile;

const LAYOUT: &str =
    "it is not at rom/dsl/NS/NAME.json, rom/history/NS/NAME.md, rom/material/NS/PATH or rom/dump/NS/NAME.md";

/// Finds the `rom` folder, which is either inside `source` or `source` itself.
pub(super) fn find(source: &Path) -> Option<PathBuf> {
    let is_rom_folder = || source.canonicalize().is_ok_and(|path| path.ends_with("rom")) && source.is_dir();
    Some(source.join("rom")).filter(|inner| inner.is_dir()).or_else(|| is_rom_folder().then(|| source.to_owned()))
}

/// Feeds the ROMs in `rom_folder`, and reports every other file as skipped. `source` is `rom_folder` or the folder that
/// holds it.
///
/// ROMs that depend on nothing come first, then the plans that call other plans, and then the dumps.
pub(super) fn read(source: &Path, rom_folder: &Path, feed: &mut Feed<'_>) -> Result<(), Stopped> {
    feed.total = Some(folders::walk(rom_folder).count() as u64);
    let load = |id: &RomId| {
        let path = [id.kind().scheme(), id.namespace(), &[id.name(), id.kind().extension()].concat()]
            .iter()
            .collect::<PathBuf>();
        text::read_file(&rom_folder.join(path), id.kind().max_bytes())
    };
    let mut waiting = WaitingPlans::default();
    let mut dumps = Vec::new();
    for entry in folders::walk(rom_folder) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                feed.fail_walk(rom_folder, error)?;
                continue;
            }
        };
        feed.done += 1;
        let item = item_name(rom_folder, &entry);
        match identify(rom_folder, &entry, &item) {
            Err(reason) => feed.skip(item, reason)?,
            Ok(id) if id.kind() == RomKind::Dump => dumps.push(id),
            Ok(id) if id.kind() == RomKind::Plan => match load(&id).and_then(Plan::parse) {
                Ok(plan) if !plan.callees().is_empty() => waiting.add(id, &plan),
                plan => feed.push(Work::Plan { item, id, plan, from: None })?,
            },
            Ok(id) if id.kind() == RomKind::Material => feed_material(item, id, entry.path(), feed)?,
            Ok(id) => match load(&id).and_then(|bytes| checked_history(&id, &bytes)) {
                Ok(rom) => feed.push(Work::Rom { item, rom, dropped: Dropped::default() })?,
                Err(error) => feed.fail(item, error)?,
            },
        }
    }
    waiting.feed(feed, RomId::path, |id| (load(id).and_then(Plan::parse), None))?;
    feed.flush()?;
    for id in dumps {
        match load(&id) {
            Ok(bytes) => feed.push(Work::Dump { item: id.path(), id, bytes, from: None })?,
            Err(error) => feed.fail(id.path(), error)?,
        }
    }
    if source == rom_folder {
        return Ok(());
    }
    let beside = WalkDir::new(source).min_depth(1).max_depth(1).sort_by_file_name().into_iter().flatten();
    for entry in beside.filter(|entry| entry.path() != rom_folder) {
        feed.skip(entry.file_name().to_string_lossy(), "it is outside rom/")?;
    }
    Ok(())
}

fn path_inside<'e>(rom_folder: &Path, entry: &'e DirEntry) -> &'e Path {
    entry.path().strip_prefix(rom_folder).unwrap_or(entry.path())
}

/// A file's name in reports: its path from `rom/` on, with `/` between the parts on every system.
fn item_name(rom_folder: &Path, entry: &DirEntry) -> String {
    path_inside(rom_folder, entry).iter().fold("rom".to_owned(), |path, part| path + "/" + &part.to_string_lossy())
}

/// The id of the ROM that a file holds, or else the reason to skip the file. `path` is the file's [`item_name`].
fn identify(rom_folder: &Path, entry: &DirEntry, path: &str) -> Result<RomId, String> {
    let inside = path_inside(rom_folder, entry);
    let has_layout = (entry.depth() == 3 || (entry.depth() > 3 && inside.starts_with(RomKind::Material.scheme())))
        && RomKind::ALL.iter().any(|kind| inside.starts_with(kind.scheme()) && path.ends_with(kind.extension()));
    if let Some(reason) = folders::skip_reason(entry) {
        return Err(reason.to_owned());
    }
    match path.parse::<RomId>() {
        _ if !has_layout => Err(LAYOUT.to_owned()),
        _ if inside.to_str().is_none() => Err("its name is not UTF-8".to_owned()),
        Ok(id) if id.path() != path => Err(format!("AIKernel would look for {id} at {}", id.path())),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn feed_material(item: String, id: RomId, location: &Path, feed: &mut Feed<'_>) -> Result<(), Stopped> {
    match OpenFile::open(location) {
        Ok(opened) if opened.size() > limits::CHUNKED_BYTES as u64 => {
            feed.push(Work::LargeFile { item, id, file: opened.file })?;
            // A batch must not hold many open files.
            feed.flush()
        }
        opened => match opened.and_then(|file| file.read()) {
            Ok(bytes) => feed.push(Work::Rom { item, rom: NewRom::new(id, bytes), dropped: Dropped::default() }),
            Err(error) => feed.fail(item, error),
        },
    }
}

fn checked_history(id: &RomId, bytes: &[u8]) -> Result<NewRom> {
    History::from_markdown(id, text::decode("the history", bytes)?).map(NewRom::from)
}
