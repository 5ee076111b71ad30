//! Checking redb's record of which pages are free, before a writer acts on it.
//!
//! redb can check every page of a file or none. Unchecked, a damaged list of free pages makes a commit overwrite live
//! ones, or panic in a destructor, which aborts the process. Those lists are a small tree of their own, so this reads
//! just that tree, as version 3 of redb's file format lays it out.

use redb::StorageBackend;
use xxhash_rust::xxh3::xxh3_128;

use super::backend::Header;
use super::overlay::on_backend;
use crate::base::error::{Error, ErrorCause, Result};

const PAGE: u64 = 4096;
const LEAF: u8 = 1;
const BRANCH: u8 = 2;

/// The flags in the header's tenth byte.
const SECOND_SLOT_IS_PRIMARY: u8 = 1;
const TWO_PHASE: u8 = 4;

/// A page, as its parent describes it.
#[derive(Clone, Copy)]
struct Link {
    number: u64,
    checksum: u128,
    tree: Tree,
}

#[derive(Clone, Copy)]
struct Tree {
    /// Set where every key, or every value, has the same width.
    key_width: Option<usize>,
    value_width: Option<usize>,
    /// Whether the values are the definitions of tables.
    lists_tables: bool,
}

/// The 128 bytes of a header that describe its newest commit.
pub(super) fn primary_slot(header: &[u8]) -> Option<&[u8]> {
    let start = if header.get(9)? & SECOND_SLOT_IS_PRIMARY == 0 { 64 } else { 192 };
    header.get(start..start + 128)
}

/// Checks the tree that `header` names. The caller keeps commits out meanwhile.
pub(super) fn check(file: &dyn StorageBackend, header: &Header) -> Result<()> {
    let slot = primary_slot(header).ok_or_else(fault)?;
    // A commit made in one phase may be unfinished, and redb checks all of it by itself.
    if header[9] & TWO_PHASE == 0 || slot[2] == 0 {
        return Ok(());
    }
    let length = on_backend(file.len())?;
    let tables = Tree { key_width: None, value_width: None, lists_tables: true };
    let mut waiting = Vec::from_iter(root(&slot[40..], tables));
    while let Some(link) = waiting.pop() {
        let (start, size) = locate(header, link.number).filter(|(at, size)| at + size <= length).ok_or_else(fault)?;
        let mut page = vec![0; size as usize];
        on_backend(file.read(start, &mut page))?;
        follow(&page, link, &mut waiting).ok_or_else(fault)?;
    }
    Ok(())
}

fn fault() -> Error {
    Error::corrupt("the archive is damaged: its record of free space does not match its checksum")
        .with_cause(ErrorCause::FreeSpaceDamaged)
}

/// Where a page starts, and its size.
fn locate(header: &Header, number: u64) -> Option<(u64, u64)> {
    let (order, region) = (number >> 59, (number >> 20) & 0xF_FFFF);
    let (head_pages, data_pages) = (offset(header, 16)? as u64, offset(header, 20)? as u64);
    let pages = 1 + region * (head_pages + data_pages) + head_pages + ((number & (0xF_FFFF >> order)) << order);
    Some((pages.checked_mul(PAGE).filter(|start| *start < 1 << 62)?, PAGE << order))
}

/// Checks a page against its link, and adds the links in it to `waiting`.
fn follow(page: &[u8], Link { checksum, tree, .. }: Link, waiting: &mut Vec<Link>) -> Option<()> {
    let keys = usize::from(u16::from_le_bytes(array(page, 2)?));
    let last = keys.checked_sub(1)?;
    let ends = |width: Option<usize>| if width.is_some() { 0 } else { 4 * keys };
    let matches = |end: usize| (xxh3_128(page.get(..end)?) == checksum).then_some(());
    match page[0] {
        BRANCH => {
            let (numbers, key_ends) = (8 + 16 * (keys + 1), 8 + 24 * (keys + 1));
            matches(tree.key_width.map_or(offset(page, key_ends + 4 * last), |width| Some(key_ends + width * keys))?)?;
            for child in 0..=keys {
                let number = u64::from_le_bytes(array(page, numbers + 8 * child)?);
                waiting.push(Link { number, checksum: u128::from_le_bytes(array(page, 8 + 16 * child)?), tree });
            }
        }
        LEAF => {
            let value_ends = 4 + ends(tree.key_width);
            let first_key = value_ends + ends(tree.value_width);
            let values = tree.key_width.map_or(offset(page, 4 + 4 * last), |width| Some(first_key + width * keys))?;
            let value_end = |n: usize| offset(page, value_ends + 4 * n);
            matches(tree.value_width.map_or(value_end(last), |width| Some(values + width * keys))?)?;
            for n in (0..keys).filter(|_| tree.lists_tables) {
                let table = page.get(n.checked_sub(1).map_or(Some(values), value_end)?..)?.first_chunk::<52>()?;
                let width = |at: usize| offset(table, at + 1).filter(|_| table[at] != 0);
                let tree = Tree { key_width: width(42), value_width: width(47), lists_tables: false };
                waiting.extend(root(&table[10..], tree).filter(|_| table[9] != 0));
            }
        }
        _ => return None,
    }
    Some(())
}

fn root(bytes: &[u8], tree: Tree) -> Option<Link> {
    Some(Link { number: u64::from_le_bytes(array(bytes, 0)?), checksum: u128::from_le_bytes(array(bytes, 8)?), tree })
}

fn offset(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(array(bytes, at)?) as usize)
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use redb::backends::FileBackend;
    use redb::{Database, ReadableDatabase, TableDefinition};

    use super::*;

    /// A reader that lingers makes the lists long enough to have branch pages.
    #[test]
    fn a_deep_tree_passes_and_each_of_its_pages_is_checked() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let database = Database::create(file.path()).unwrap();
        let _lingering = database.begin_read().unwrap();
        for number in 0..20 {
            let mut transaction = database.begin_write().unwrap();
            transaction.set_quick_repair(true);
            transaction.open_table(TableDefinition::<u64, u64>::new("t")).unwrap().insert(number, 0).unwrap();
            transaction.commit().unwrap();
        }
        let (copy, mut header) = (FileBackend::new(tempfile::tempfile().unwrap()), [0; _]);
        let bytes = std::fs::read(file.path()).unwrap();
        copy.write(0, &bytes).and_then(|()| copy.read(0, &mut header)).unwrap();
        check(&copy, &header).unwrap();

        let is_noticed = |&start: &usize| {
            copy.write(start as u64 + 9, &[!bytes[start + 9]]).unwrap();
            let noticed = check(&copy, &header).is_err();
            copy.write(start as u64 + 9, &[bytes[start + 9]]).map(|()| noticed).unwrap()
        };
        let nodes = (0..bytes.len()).step_by(PAGE as usize).filter(|start| matches!(bytes[*start], LEAF | BRANCH));
        let kinds: Vec<_> = nodes.filter(is_noticed).map(|start| bytes[start]).collect();
        assert!(kinds.contains(&BRANCH) && kinds.len() > 8, "{kinds:?}");
    }
}
