//! Random changes and folds, after each of which the index must answer as a `BTreeMap` does.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, Weak};

use fastrand::Rng;
use tempfile::NamedTempFile;

use super::table::{Direction, KeyRange};
use super::{EVERY_KEY, Fold, Folded, NewRows, Pages, Pair, Recent, Table};
use crate::archive::store::file::{ArchiveFile, PAGE};
use crate::archive::store::{Settings, View};

/// A table whose rows may be replaced and removed.
const TABLE: Table = Table::Notes;

/// An index, and the rows that it should have.
struct Model {
    view: View,
    expected: BTreeMap<Vec<u8>, Vec<u8>>,
    file: Arc<ArchiveFile>,
    random: Rng,
}

impl Model {
    fn new(scratch: &NamedTempFile, seed: u64) -> Self {
        let file = Arc::new(ArchiveFile::open(scratch.path(), &Settings::default()).unwrap());
        Self { view: View::empty(None, 0, Weak::new()), expected: BTreeMap::new(), file, random: Rng::with_seed(seed) }
    }

    /// Keys often repeat, begin with one another, end in zeros, or agree in more than eight bytes.
    fn key(&mut self) -> Vec<u8> {
        let start = self.random.choice(["", "a", "rom/material/long/", "rom/material/longer/"]).unwrap();
        let end = (0..self.random.usize(..7)).map(|_| self.random.choice([0, 1, b'a', 0xff]).unwrap());
        start.bytes().chain(end).collect()
    }

    /// A key that has a row, if there is one at or after a random key.
    fn present_key(&mut self) -> Vec<u8> {
        let key = self.key();
        self.expected.range(key.clone()..).next().map_or(key, |(present, _)| present.clone())
    }

    fn bound(&mut self) -> Bound<Vec<u8>> {
        let key = if self.random.bool() { self.key() } else { self.present_key() };
        match self.random.u8(..5) {
            0 => Bound::Unbounded,
            1 | 2 => Bound::Included(key),
            _ => Bound::Excluded(key),
        }
    }

    /// Some values are larger than a block.
    fn value(&mut self) -> Vec<u8> {
        let longest = if self.random.u8(..50) == 0 { 3000 } else { 60 };
        (0..self.random.usize(..longest)).map(|_| self.random.u8(..)).collect()
    }

    /// Adds one run of rows. Some runs take away a long row of neighbours, which empties whole blocks.
    fn change(&mut self) {
        let (mut rows, most) = (NewRows::default(), self.random.choice([1, 5, 30, 400]).unwrap());
        for _ in 0..self.random.usize(1..=most) {
            let key = if self.random.u8(..4) == 0 { self.present_key() } else { self.key() };
            if self.random.u8(..4) == 0 {
                rows.remove(TABLE, &key);
                self.expected.remove(&key);
            } else {
                let value = self.value();
                rows.insert(TABLE, &key, &[&value]);
                self.expected.insert(key, value);
            }
        }
        if self.random.u8(..8) == 0 {
            let (start, count) = (self.key(), self.random.usize(..300));
            for (key, _) in self.expected.extract_if(start.., |_, _| true).take(count) {
                rows.remove(TABLE, &key);
            }
        }
        self.view.recent.add(rows);
    }

    fn remove_all(&mut self) {
        let mut rows = NewRows::default();
        for key in std::mem::take(&mut self.expected).into_keys() {
            rows.remove(TABLE, &key);
        }
        self.view.recent.add(rows);
    }

    /// Writes each version's pages after the end of the file. No page can be at position 0.
    fn fold(&mut self) {
        let old = self.view.folded.as_ref().and_then(|folded| folded.pages.clone());
        let fold = Fold::new(old, &self.view.recent).unwrap();
        let start = self.file.len().unwrap().max(PAGE);
        let free = (0..fold.pages_needed()).map(|page| start + page * PAGE).collect();
        let (length, top) = (fold.length, fold.write(&self.file, free).unwrap());
        let pages = Arc::new(Pages::pin(self.file.clone(), top, length).unwrap());
        self.view.folded = Some(Arc::new(Folded::open(pages, 1 << 20).unwrap()));
        self.view.recent = Recent::default();
    }

    fn compare(&mut self) {
        for _ in 0..20 {
            for key in [self.key(), self.present_key()] {
                let found = self.view.get(TABLE, &key).unwrap();
                assert_eq!(found.as_deref(), self.expected.get(&key).map(Vec::as_slice), "{key:?}");
            }
        }
        for _ in 0..4 {
            let (start, end) = (self.bound(), self.bound());
            self.compare_range((start.as_ref().map(Vec::as_slice), end.as_ref().map(Vec::as_slice)));
        }
        self.compare_range(EVERY_KEY);
        self.view.audit_rows(TABLE, Bound::Unbounded, |_, _| true).unwrap();
    }

    /// The start of `keys` may lie after their end.
    fn compare_range(&self, keys: KeyRange<'_>) {
        let rows = |direction| self.view.rows(TABLE, keys, direction).unwrap().map(Result::unwrap);
        let within = self.expected.iter().filter(|(key, _)| RangeBounds::<[u8]>::contains(&keys, &key[..]));
        let expected: Vec<Pair> = within.map(|(key, value)| (key.clone(), value.clone())).collect();
        assert!(rows(Direction::Forwards).eq(expected.iter().cloned()), "forwards in {keys:?}");
        assert!(rows(Direction::Backwards).eq(expected.into_iter().rev()), "backwards in {keys:?}");
    }
}

#[test]
fn look_ups_and_ranges_agree_with_a_map_through_changes_and_folds() {
    for seed in 0..4 {
        println!("seed {seed}");
        let scratch = NamedTempFile::new().unwrap();
        let mut model = Model::new(&scratch, seed);
        for round in 0..12 {
            for _ in 0..model.random.usize(..8) {
                model.change();
                model.compare();
            }
            if round == 8 {
                model.remove_all();
                model.compare();
            }
            model.fold();
            model.compare();
        }
    }
}
