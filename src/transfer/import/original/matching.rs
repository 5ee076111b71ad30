//! Finding which pieces of a source a stream has, and which may be lines that it has erased.
//!
//! Only the place and the size of an erased line are known. So a line that the stream does not keep is withheld if:
//!
//! - it is in the place of an erased line and has its size, or is in the place of a gap;
//! - it repeats such a line; or
//! - it has the size of an erased line that was not found in its place.
//!
//! If the file was changed before the end of the present form, places no longer count from there on. A line that the
//! stream does not keep is then withheld if it has the size of any erased line. It is also withheld if an erased line
//! was between the nearest kept lines before and after it, since it may be that line with a change.

use std::collections::{HashMap, HashSet};

use super::forms::{Content, Forms};
use super::source::Piece;
use crate::base::digest::Digest;
use crate::base::ranges::Ranges;

/// How a source compares with the present form.
pub(super) struct Match {
    /// How many of the source's first pieces have their events.
    pub(super) stored: usize,
    /// The numbers of the pieces that are withheld, whether they have an event or not.
    pub(super) withheld: Ranges,
    /// Whether the next piece takes the place of an event of the present form.
    pub(super) is_rewritten: bool,
}

impl Forms {
    /// The events that hold `pieces`, if any form begins with exactly those.
    pub(super) fn find(&self, pieces: &[Piece]) -> Option<Vec<u64>> {
        let mut last = None;
        let events = pieces.iter().map(|piece| {
            last = self.following.get(&(last, piece.digest)).copied();
            last
        });
        events.collect()
    }

    /// The numbers of the `pieces` that may be lines which this stream has erased.
    pub(super) fn withheld(&self, pieces: &[Piece]) -> Ranges {
        if self.find(pieces).is_some() { Ranges::default() } else { self.compare(pieces).withheld }
    }

    /// The numbers of this stream's kept events that may be lines which `twin` has erased.
    pub(crate) fn erased_in(&self, twin: &Self) -> Ranges {
        let piece = |(size, content)| match content {
            Content::Kept(digest) => Piece::known_by(size, digest),
            _ => Piece::known_by(size, Digest::of("")),
        };
        let pieces = self.present.iter().enumerate().map(|(line, &(seq, content))| {
            // A line that this stream lacks is taken to be the twin's, so that the lines after it keep their places.
            match twin.present.get(line).filter(|_| !matches!(content, Content::Kept(_))) {
                Some(&(theirs, _)) => piece(twin.all[theirs as usize]),
                None => piece(self.all[seq as usize]),
            }
        });
        let withheld = twin.withheld(&Vec::from_iter(pieces));
        let shown = (0..).zip(&self.present).filter(|(line, _)| !withheld.contains(*line));
        let shown = Ranges::from_iter(shown.map(|(_, &(seq, _))| seq..seq + 1));
        // An event of an earlier form has no place to go by, so it counts unless the twin keeps its line.
        let suspect = (0..).zip(&self.all).filter(|(seq, (_, content))| {
            matches!(content, Content::Kept(digest) if !twin.kept.contains(digest) && !shown.contains(*seq))
        });
        suspect.map(|(seq, _)| seq..seq + 1).collect()
    }

    pub(super) fn compare(&self, pieces: &[Piece]) -> Match {
        let (mut stored, mut withheld) = (0, Ranges::default());
        for (piece, (_, content)) in pieces.iter().zip(&self.present) {
            match *content {
                Content::Kept(digest) if digest == piece.digest => {}
                Content::Erased(size) if size == piece.size => withheld.insert(one(stored)),
                Content::Gap if !self.kept.contains(&piece.digest) => withheld.insert(one(stored)),
                _ => break,
            }
            stored += 1;
        }
        let is_rewritten = stored < pieces.len().min(self.present.len());
        let found = Vec::from_iter(withheld.iter().flatten().map(|line| &pieces[line as usize]));
        let found_digests: HashSet<_> = found.iter().map(|piece| piece.digest).collect();
        let found_sizes: HashSet<_> = found.iter().map(|piece| piece.size).filter(|_| !is_rewritten).collect();
        let suspect = if is_rewritten { self.around_missing(pieces, stored) } else { Ranges::default() };
        for (line, piece) in pieces.iter().enumerate().skip(stored) {
            let has_size = self.erased_sizes.contains(&piece.size) && !found_sizes.contains(&piece.size);
            if (has_size || found_digests.contains(&piece.digest) || suspect.contains(line as u64))
                && !self.kept.contains(&piece.digest)
            {
                withheld.insert(one(line));
            }
        }
        Match { stored, withheld, is_rewritten }
    }

    /// The pieces from `from` on that lie where the present form has a missing line.
    ///
    /// An *anchor* is a line that the present form has exactly once. Anchors show where in that form a piece lies.
    fn around_missing(&self, pieces: &[Piece], from: usize) -> Ranges {
        let (mut anchors, mut missing) = (HashMap::<Digest, Option<u64>>::new(), Ranges::default());
        for (line, (_, content)) in self.present.iter().enumerate() {
            if let Content::Kept(digest) = content {
                anchors.entry(*digest).and_modify(|place| *place = None).or_insert(Some(line as u64));
            } else if content.is_missing() {
                missing.insert(one(line));
            }
        }
        // The places after the last anchor so far, in the present form and in the source.
        let last_kept = self.present[..from].iter().rposition(|(_, content)| !content.is_missing());
        let (mut old, mut new) = (last_kept.map_or(0, |line| line as u64 + 1), from as u64);
        let found =
            (0..).zip(pieces).skip(from).filter_map(|(line, piece)| Some((line, (*anchors.get(&piece.digest)?)?)));
        let mut suspect = Ranges::default();
        for (line, place) in found.chain([(pieces.len() as u64, u64::MAX)]) {
            // Anchors that have changed their order say nothing of what lies between them.
            if missing.overlaps(&if place >= old { old..place } else { 0..u64::MAX }) {
                suspect.insert(new..line);
            }
            (old, new) = (place.saturating_add(1), line + 1);
        }
        suspect
    }
}

fn one(line: usize) -> std::ops::Range<u64> {
    line as u64..line as u64 + 1
}
