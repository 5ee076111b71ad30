//! Decodes stored content. It knows the codecs only from docs/format.md, and shares no code with romdb.

use std::io::Read;

use ruzstd::decoding::{BlockDecodingStrategy, Dictionary, FrameDecoder};
use serde_json::Value;
use sha2::digest::common::hazmat::SerializableState;
use sha2::{Digest, Sha256};

use crate::forger::Forgery;

const CHUNK: usize = 1 << 20;
/// The codec of a frame whose prefix is an earlier event.
pub const PREFIXED: usize = 3;

/// The `size` bytes that `stored` stands for in `file`. `None` if an erasure has left zeros that cannot be decoded.
pub fn decode(file: &[u8], codec: usize, stored: &[u8], size: usize, leaf: &Value) -> Option<Vec<u8>> {
    match codec {
        0 => Some(stored.to_vec()),
        _ if stored.iter().all(|byte| *byte == 0) => None,
        1 => Some(decompress(stored)),
        2 => Some(join_chunks(file, stored, size, leaf["states"].as_str().unwrap())),
        _ => panic!("there is no codec {codec}"),
    }
}

/// As [`decode`], for a frame whose prefix is `prefix`.
pub fn decode_after(prefix: &[u8], mut frame: &[u8]) -> Option<Vec<u8>> {
    let (id, fse, huf, mut decoder) = (1, Default::default(), Default::default(), FrameDecoder::new());
    decoder.add_dict(Dictionary { id, fse, huf, dict_content: prefix.to_vec(), offset_hist: [1, 4, 8] }).unwrap();
    decoder.init(&mut frame).and_then(|()| decoder.force_dict(id)).ok()?;
    decoder.decode_blocks(&mut frame, BlockDecodingStrategy::All).ok()?;
    decoder.collect()
}

fn decompress(frame: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(frame).unwrap().read_to_end(&mut plain).unwrap();
    plain
}

/// Follows the table at the end of `stored`, and asserts that its states and their hashes are as described.
fn join_chunks(file: &[u8], stored: &[u8], size: usize, hash_of_states: &str) -> Vec<u8> {
    let count = size.div_ceil(CHUNK);
    let (rest, group_hashes) = stored.split_at(stored.len() - 32 * count.div_ceil(1024));
    let (mut plain, mut hasher, mut states) = (Vec::new(), Sha256::new(), Vec::new());
    for row in rest[rest.len() - 44 * count..].chunks(44) {
        let position = u64::from_be_bytes(row[..8].try_into().unwrap()) as usize;
        let chunk = &file[position..][..u32::from_be_bytes(row[8..12].try_into().unwrap()) as usize];
        let chunk = if chunk.len() == CHUNK.min(size - plain.len()) { chunk.to_vec() } else { decompress(chunk) };
        hasher.update(&chunk);
        plain.extend(chunk);
        // `sha2` writes the words of its state with their lowest byte first.
        let inner = hasher.serialize()[..32].chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
        let state: Vec<u8> = if plain.len() == size { hasher.clone().finalize().to_vec() } else { inner };
        assert_eq!(row[12..], state);
        states.extend(state);
    }
    assert_eq!(group_hashes, Vec::from_iter(states.chunks(32 * 1024).flat_map(Sha256::digest)));
    assert_eq!(hash_of_states, format!("sha256:{}", const_hex::encode(Sha256::digest(group_hashes))));
    plain
}

#[test]
fn another_reader_finds_the_content_of_every_codec() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("codecs.romdb");
    let archive = romdb::Archive::create(&path, romdb::Key::from_seed(&[1; 32])).unwrap().compressing(true);
    let mut large = b"text that shrinks ".repeat(400_000);
    fastrand::Rng::with_seed(1).fill(&mut large[CHUNK..3 * CHUNK]);
    let contents = [&b"raw"[..], &large[..5000], &large[..5 * CHUNK], &large];
    for (number, bytes) in contents[..3].iter().enumerate() {
        archive.save_material(&format!("material://t/{number}").parse().unwrap(), *bytes).unwrap();
    }
    archive.save_from(&"material://t/streamed".parse().unwrap(), contents[3]).unwrap();
    drop(archive);
    let found = Vec::from_iter(Forgery::read(&path).0.into_iter().filter_map(|item| item.content));
    assert!(found == contents);
}
