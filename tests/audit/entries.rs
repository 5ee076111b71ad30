//! Reads the entries of an archive's commits. It knows them only from docs/format.md, and shares no code with romdb.

#![allow(dead_code, reason = "each test binary uses its own share")]

use serde_json::Value;

use crate::layout::{COMMIT, File};

/// The first byte of a `rom` leaf and of an `event` leaf in its compact form.
pub const COMPACT_ROM: u8 = 1;
pub const COMPACT_EVENT: u8 = 2;

/// A leaf, and the place of its content.
pub struct Entry<'f> {
    pub place: Option<Place<'f>>,
    pub leaf: Value,
    pub is_compact: bool,
    /// The commit's signature, if this is its last leaf.
    pub signature: Option<&'f [u8]>,
}

#[derive(Clone, Copy)]
pub struct Place<'f> {
    pub tag: usize,
    pub codec: usize,
    pub stored: &'f [u8],
    pub size: usize,
    pub link: usize,
}

/// The entry of every leaf in `file`, in order.
pub fn entries(file: &File) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for frame in file.frames().into_iter().filter(|frame| frame.kind == COMMIT) {
        let (records, signature) = frame.body.split_at(frame.body.len() - 64);
        let mut at = 1 + 32 * usize::from(records[0]);
        while at < records.len() {
            let [length, checksum] = [at, at + 4].map(|at| u32::from_be_bytes(records[at..at + 4].try_into().unwrap()));
            let mut rest = &records[at + 8..][..length as usize];
            assert_eq!(checksum, file.checksum(frame.body_at + at, rest) as u32);
            at += 8 + rest.len();
            let place = take_place(file, &mut rest);
            let leaf = serde_json::from_slice(&line_of(rest)).unwrap();
            let signature = (at == records.len()).then_some(signature);
            entries.push(Entry { place, leaf, is_compact: rest[0] != b'{', signature });
        }
    }
    entries
}

fn take_place<'f>(file: &'f File, bytes: &mut &[u8]) -> Option<Place<'f>> {
    let tag = Some(take_number(bytes)).filter(|tag| *tag != 0)?;
    let [codec, position, length] = std::array::from_fn(|_| take_number(bytes));
    let [size, link] = if codec == 0 { [length, 0] } else { std::array::from_fn(|_| take_number(bytes)) };
    Some(Place { tag, codec, stored: &file.bytes[position..][..length], size, link })
}

/// The JSON of a leaf that a record holds in either form.
pub fn line_of(stored: &[u8]) -> Vec<u8> {
    let [form @ (COMPACT_ROM | COMPACT_EVENT), members @ ..] = stored else { return stored.to_vec() };
    let (digest, mut rest) = members.split_at(32);
    let (hex, size) = (const_hex::encode(digest), take_number(&mut rest));
    let seq = (*form == COMPACT_EVENT).then(|| take_number(&mut rest));
    let id = str::from_utf8(rest).unwrap();
    let line = match seq {
        Some(seq) => format!(r#"{{"digest":"sha256:{hex}","kind":"event","seq":{seq},"size":{size},"stream":"{id}"}}"#),
        None => format!(r#"{{"digest":"sha256:{hex}","id":"{id}","kind":"rom","size":{size}}}"#),
    };
    line.into_bytes()
}

fn take_number(bytes: &mut &[u8]) -> usize {
    match *bytes.split_off_first().unwrap() {
        small @ ..251 => small.into(),
        tag => bytes
            .split_off(..2_usize << (tag - 251))
            .unwrap()
            .iter()
            .rfold(0, |high, low| high << 8 | usize::from(*low)),
    }
}
