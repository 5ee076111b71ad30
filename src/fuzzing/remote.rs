//! The target for a remote's objects.

/// The targets are built without the `s3` feature, so this module compiles its own copy of the remote's layout.
#[allow(dead_code, clippy::duplicate_mod, reason = "only its parsers and their inverses are used")]
#[path = "../remote/layout.rs"]
mod layout;

use layout::{Kind, Part, RemoteSegment};

use crate::Digest;

/// A remote's segment, object of leaves, object of content or file name. An accepted object survives being rewritten.
pub fn remote(bytes: &[u8]) -> bool {
    segment(bytes) | leaves(bytes) | content(bytes) | name(bytes)
}

fn segment(bytes: &[u8]) -> bool {
    let Ok(segment) = RemoteSegment::decode(Kind::Segment.at(0), bytes) else { return false };
    assert_eq!(segment.parts().last().unwrap().indexes.end, segment.end());
    // Canonical JSON writes numbers as doubles, which are exact only below 2^53.
    if segment.end() < 1 << 53 {
        let written = segment.encode().unwrap();
        assert_eq!(RemoteSegment::decode(segment.name(), &written).unwrap().encode().unwrap(), written);
    }
    true
}

fn leaves(bytes: &[u8]) -> bool {
    let count = bytes.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"{")).count() as u64;
    let part = Part { indexes: 0..count, leaves: Kind::Leaves.of(0, Digest::of(bytes)), content: None };
    let lines = part.lines(bytes).and_then(Iterator::collect::<crate::Result<Vec<_>>>);
    let (Ok(lines), mut written) = (lines, Vec::new()) else { return false };
    for line in &lines {
        line.encode_into(&mut written).unwrap();
    }
    assert_eq!(written, bytes);
    true
}

fn content(bytes: &[u8]) -> bool {
    let (Ok(records), mut written) = (layout::records(Kind::Content.at(0), 0..u64::MAX, bytes), Vec::new()) else {
        return false;
    };
    for (index, record) in &records {
        layout::write_record(&mut written, *index, record);
    }
    assert_eq!(written, bytes);
    true
}

fn name(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|file| [Kind::Segment, Kind::Leaves].iter().any(|kind| kind.parse(file).is_some()))
}

/// One seed for each of the four parsers, made from an archive's checkpoint and leaves.
#[cfg(test)]
pub(super) fn seeds(checkpoint: crate::Checkpoint, leaves: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let (mut lines, mut content) = (Vec::new(), Vec::new());
    for (index, leaf) in (0..4).zip(leaves) {
        layout::Line { index, leaf, signature: (index % 2 == 1).then_some([7; 64]) }.encode_into(&mut lines).unwrap();
        layout::write_record(&mut content, index, b"content");
    }
    let (digest, count) = (Digest::of(&lines), checkpoint.size());
    let parts = [1, count - 1].map(|count| layout::PartEntry { count, leaves: digest, content: Some(digest) });
    vec![
        RemoteSegment::new(0, checkpoint, parts.into()).encode().unwrap(),
        lines,
        content,
        Kind::Leaves.of(0, digest).file().into(),
    ]
}
