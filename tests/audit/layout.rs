//! Reads and writes the bytes of an archive. It knows them only from docs/format.md, and shares no code with romdb.

use std::collections::BTreeMap;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableHandle};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const PAGE: usize = 4096;
const HEAD: usize = 80;
const MARK: usize = 40;
pub const COMMIT: u8 = 1;
const EXTENT: u8 = 2;
/// Few enough that even a small table has several blocks, which end elsewhere than romdb's own do.
const ROWS_IN_A_BLOCK: usize = 3;

/// A key and its value.
type Row = (Vec<u8>, Vec<u8>);
/// Every row of every table.
pub type Rows = BTreeMap<String, BTreeMap<Vec<u8>, Vec<u8>>>;

fn word(bytes: &[u8], number: usize) -> u64 {
    u64::from_be_bytes(bytes[8 * number..][..8].try_into().unwrap())
}

fn tag(kind: u8, flags: u8) -> u64 {
    word(&[b"\xf7romdb", &[kind, flags][..]].concat(), 0)
}

/// A file's bytes, and the salt of its checksums.
#[derive(Clone, PartialEq)]
pub struct File {
    pub bytes: Vec<u8>,
    pub salt: u64,
    /// While the file is being written: the start of the open write, and the checksum of the last head.
    write_start: usize,
    last_head: u64,
}

/// A frame that has been read.
pub struct Frame<'f> {
    pub kind: u8,
    pub body: &'f [u8],
    pub body_at: usize,
}

/// How many leaves and ROMs a ledger has.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub leaves: u64,
    pub roms: u64,
}

impl File {
    pub fn parse(bytes: Vec<u8>) -> Self {
        assert_eq!((&bytes[..16], word(&bytes, 2)), (&b"romdb archive\r\n\x1a"[..], 2));
        assert_eq!(word(&bytes, 4), xxh3_64(&bytes[..32]));
        Self { salt: word(&bytes, 3), write_start: 0, last_head: 0, bytes }
    }

    /// A header, and no frames yet.
    pub fn new(salt: u64) -> Self {
        let mut page = [&b"romdb archive\r\n\x1a"[..], &2_u64.to_be_bytes(), &salt.to_be_bytes()].concat();
        page.extend(xxh3_64(&page).to_be_bytes());
        page.resize(PAGE, 0);
        Self { bytes: page.repeat(2), salt, write_start: 2 * PAGE, last_head: 0 }
    }

    pub fn checksum(&self, position: usize, bytes: &[u8]) -> u64 {
        xxh3_64_with_seed(bytes, self.salt.wrapping_add(position as u64))
    }

    /// The `count` words at `position`, if the checksum after them holds.
    fn unseal(&self, position: usize, count: usize) -> Option<Vec<u64>> {
        let bytes = self.bytes.get(position..position + 8 * count + 8)?;
        let holds = word(bytes, count) == self.checksum(position, &bytes[..8 * count]);
        holds.then(|| (0..count).map(|number| word(bytes, number)).collect())
    }

    /// Writes words and their checksum at `position`, and gives the checksum.
    fn seal(&mut self, position: usize, words: &[u64]) -> u64 {
        let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_be_bytes()).collect();
        let checksum = self.checksum(position, &bytes);
        bytes.extend(checksum.to_be_bytes());
        self.bytes[position..][..bytes.len()].copy_from_slice(&bytes);
        checksum
    }

    /// Every frame of a file that no writer is in the middle of.
    pub fn frames(&self) -> Vec<Frame<'_>> {
        let (mut frames, mut position) = (Vec::new(), 2 * PAGE);
        while position < self.bytes.len() {
            let head = self.unseal(position, 9).unwrap();
            let [.., kind, flags] = head[0].to_be_bytes();
            let body_at = position + HEAD + head[5] as usize;
            let body = &self.bytes[body_at..][..head[6] as usize];
            assert_eq!((head[0], head[8]), (tag(kind, flags), self.checksum(body_at, body)));
            position = (body_at + body.len()).next_multiple_of(8);
            if flags & 1 == 1 {
                assert_eq!(self.unseal(position, 4).unwrap()[0], tag(0, 0));
                position += MARK;
            }
            frames.push(Frame { kind, body, body_at });
        }
        frames
    }

    /// A record for `entry`, to be stored at `position`.
    pub fn record(&self, position: usize, entry: &[u8]) -> Vec<u8> {
        let [length, checksum] = [entry.len() as u32, self.checksum(position, entry) as u32].map(u32::to_be_bytes);
        [&length, &checksum, entry].concat()
    }

    /// Where the content of the next frame will begin.
    pub fn next_content(&self) -> usize {
        self.bytes.len() + HEAD
    }

    /// Appends a frame. `after` is given for the last frame of a write, which is then marked.
    pub fn append(
        &mut self,
        (kind, flags): (u8, u8),
        content: &[u8],
        body: &[u8],
        before: Counts,
        after: Option<Counts>,
    ) {
        let (position, body_at) = (self.bytes.len(), self.next_content() + content.len());
        self.bytes.extend([&[0; HEAD], content, body].concat());
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        let head = [
            tag(kind, flags | u8::from(after.is_some())),
            self.write_start as u64,
            self.last_head,
            before.leaves,
            before.roms,
            content.len() as u64,
            body.len() as u64,
            xxh3_64(content),
            self.checksum(body_at, body),
        ];
        self.last_head = self.seal(position, &head);
        if let Some(Counts { leaves, roms }) = after {
            self.bytes.extend([0; MARK]);
            self.write_start = self.bytes.len();
            self.seal(self.write_start - MARK, &[tag(0, 0), leaves, roms, self.last_head]);
        }
    }

    /// Appends an extent that holds `rows` as the index, and records it in the header.
    pub fn append_index(&mut self, rows: &Rows, counts: Counts, root: [u8; 32]) {
        let (database, start) = (database_of(rows), self.next_content().next_multiple_of(PAGE));
        let mut pages = Vec::new();
        let mut level = database.clone();
        for _ in 0..5 {
            let mut link = |page: &[u8]| {
                let mut page = page.to_vec();
                page.resize(PAGE, 0);
                if page == [0; PAGE] {
                    return [0; 2];
                }
                pages.extend(&page);
                [(start + pages.len() - PAGE) as u64, xxh3_64(&page)]
            };
            level = level.chunks(PAGE).flat_map(&mut link).flat_map(u64::to_be_bytes).collect();
        }
        let content = [&vec![0; start - self.next_content()], &pages[..]].concat();
        self.append((EXTENT, 0), &content, &[], counts, Some(counts));
        let mut record = vec![self.bytes.len() as u64, self.last_head, counts.roms, counts.leaves];
        record.extend((0..4).map(|number| word(&root, number)));
        record.extend([0, database.len() as u64, word(&level, 0), word(&level, 1)]);
        record.extend([start as u64, (start + pages.len()) as u64]);
        record.resize(204, 0);
        self.seal(1024, &record);
    }

    /// The rows of the newest index.
    pub fn index(&self) -> Rows {
        let records = [1024, PAGE + 1024].into_iter().filter_map(|position| self.unseal(position, 204));
        let record = records.max_by_key(|record| record[8]).unwrap();
        let (length, mut level) = (record[9] as usize, [record[10].to_be_bytes(), record[11].to_be_bytes()].concat());
        for above in (0..5).rev() {
            let page = |link: &[u8]| match word(link, 0) as usize {
                0 => vec![0; PAGE],
                at => Some(self.bytes[at..][..PAGE].to_vec()).filter(|page| xxh3_64(page) == word(link, 1)).unwrap(),
            };
            level = level.chunks(16).take(length.div_ceil(PAGE).div_ceil(1 << (8 * above))).flat_map(page).collect();
        }
        rows_of(&level[..length])
    }
}

fn definition(name: &str) -> TableDefinition<'_, &'static [u8], &'static [u8]> {
    TableDefinition::new(name)
}

/// The rows of the block that is stored under `last_key`.
fn unpack(last_key: &[u8], block: &[u8]) -> Vec<Row> {
    let offset = |at: usize| usize::from(u16::from_be_bytes([block[at], block[at + 1]]));
    let bounds = Vec::from_iter((0..offset(0)).step_by(2).map(offset).chain([block.len()]));
    let parts = Vec::from_iter(bounds.windows(2).map(|bounds| &block[bounds[0]..bounds[1]]));
    let prefix = last_key.strip_suffix(parts[parts.len() - 2]).unwrap();
    parts.chunks(2).map(|row| ([prefix, row[0]].concat(), row[1].to_vec())).collect()
}

/// The block that holds `rows`, with the longest prefix that their keys allow.
fn pack(rows: &[Row]) -> Vec<u8> {
    let (first, last) = (&rows[0].0, &rows[rows.len() - 1].0);
    let prefix_length = first.iter().zip(last).take_while(|(first, last)| first == last).count();
    let (mut offsets, mut parts) = (Vec::new(), Vec::new());
    for part in rows.iter().flat_map(|(key, value)| [&key[prefix_length..], value]) {
        offsets.extend(u16::try_from(4 * rows.len() + parts.len()).unwrap().to_be_bytes());
        parts.extend_from_slice(part);
    }
    [offsets, parts].concat()
}

fn rows_of(database: &[u8]) -> Rows {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), database).unwrap();
    let database = redb::ReadOnlyDatabase::open(file.path()).unwrap();
    let transaction = database.begin_read().unwrap();
    let rows = |name: &str| {
        let table = transaction.open_table(definition(name)).unwrap();
        let blocks = table.iter().unwrap().map(Result::unwrap);
        let rows = Vec::from_iter(blocks.flat_map(|(key, block)| unpack(key.value(), block.value())));
        assert!(rows.is_sorted_by(|(earlier, _), (later, _)| earlier < later));
        rows.into_iter().collect()
    };
    transaction.list_tables().unwrap().map(|table| (table.name().to_owned(), rows(table.name()))).collect()
}

fn database_of(rows: &Rows) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let database = Database::create(file.path()).unwrap();
    let transaction = database.begin_write().unwrap();
    for (name, rows) in rows {
        let mut table = transaction.open_table(definition(name)).unwrap();
        for rows in Vec::from_iter(rows.clone()).chunks(ROWS_IN_A_BLOCK) {
            table.insert(&rows.last().unwrap().0[..], &pack(rows)[..]).unwrap();
        }
    }
    transaction.commit().unwrap();
    drop(database);
    std::fs::read(file.path()).unwrap()
}
