//! Lists of any length, as aligned tables or JSON lines, in bounded memory.

use romdb::Result;
use serde::Serialize;

use super::{Output, Text, json_line, style};

/// How many rows are aligned and written together. A later batch can widen a column, but never narrows one.
const BATCH: usize = 1000;

impl Output {
    /// Prints each item as a line of JSON with `--json`, and otherwise as `row` lays it out under `headers`.
    ///
    /// A header that starts with `>` aligns its column to the right. The items before an error are printed, and a
    /// closed pipe ends the list. Returns the number of items that were read.
    pub fn list<T: Serialize>(
        &self,
        headers: &[&str],
        items: impl IntoIterator<Item = Result<T>>,
        mut row: impl FnMut(&T) -> Vec<Text>,
    ) -> Result<usize> {
        let mut items = items.into_iter().fuse();
        let mut table = Table::new(headers);
        let mut taken = 0;
        loop {
            let mut batch = Vec::new();
            let read = items.by_ref().take(BATCH).try_for_each(|item| item.map(|item| batch.push(item)));
            if self.is_json() {
                self.bytes(batch.iter().map(json_line).collect::<Result<String>>()?.as_bytes())?;
            } else {
                self.lines(table.layout(batch.iter().map(&mut row).collect()))?;
            }
            taken += batch.len();
            if read.is_err() || batch.len() < BATCH || self.is_closed() {
                return read.map(|()| taken);
            }
        }
    }

    /// Prints a short table for people, with headers as in [`list`](Self::list).
    pub fn table(&self, headers: &[&str], rows: impl IntoIterator<Item = Vec<Text>>) -> Result<()> {
        self.lines(Table::new(headers).layout(rows.into_iter().collect()))
    }
}

struct Table {
    /// The header, until it is printed above the first row.
    header: Option<Vec<Text>>,
    columns: Vec<Column>,
}

struct Column {
    width: usize,
    aligns_right: bool,
}

impl Table {
    fn new(headers: &[&str]) -> Self {
        Self {
            header: Some(headers.iter().map(|header| style::dim(header.trim_start_matches('>'))).collect()),
            columns: headers.iter().map(|header| Column { width: 0, aligns_right: header.starts_with('>') }).collect(),
        }
    }

    fn layout(&mut self, mut rows: Vec<Vec<Text>>) -> Vec<Text> {
        if let Some(header) = self.header.take_if(|_| !rows.is_empty()) {
            rows.insert(0, header);
        }
        for row in &rows {
            for (column, cell) in self.columns.iter_mut().zip(row) {
                column.width = column.width.max(cell.width());
            }
        }
        rows.into_iter().map(|row| self.line(row)).collect()
    }

    fn line(&self, row: Vec<Text>) -> Text {
        let mut line = Text::default();
        // Padding is written only when a cell follows it, so that no line ends in spaces.
        let mut owed = 0;
        for (cell, column) in row.into_iter().zip(&self.columns) {
            let padding = column.width - cell.width();
            let (before, after) = if column.aligns_right { (padding, 0) } else { (0, padding) };
            owed += before;
            if cell.width() > 0 {
                line = line + " ".repeat(std::mem::take(&mut owed)) + cell;
            }
            owed += after + 2;
        }
        line
    }
}
