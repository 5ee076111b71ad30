//! Noting where in the ledger the ROMs are, and roughly what they are called.
//!
//! A listing by time walks back along the ledger. A [`RomMap`] lets it jump over leaves that cannot be a ROM with the
//! wanted prefix. It cuts the ledger into *zones* of equal length. When there are too many, neighbours are joined, so
//! its memory is bounded. It may say that a leaf is worth reading when it is not, but never the opposite.

use std::iter;
use std::sync::Arc;

const MOST_ZONES: usize = 2048;
const MOST_SPANS: usize = 8;
/// A zone has `1 << PART_BITS` parts of equal length.
const PART_BITS: u32 = u64::BITS.ilog2();

/// How an id begins, filled up with zeros. Ids that are in order have starts that are in order.
type IdStart = [u8; 64];

/// Where the ROMs are among the first leaves of a ledger. A later leaf may be any ROM.
#[derive(Clone, Default)]
pub(crate) struct RomMap {
    /// A zone has `1 << scale` leaves. The last may have fewer.
    scale: u32,
    size: u64,
    zones: Vec<Zone>,
    /// The same, more coarsely, so that a long jump is quick. Each part of a *region* is a whole zone.
    regions: Vec<Zone>,
}

/// Spans that together cover each ROM of the zone, in the order of their ids.
#[derive(Clone, Default)]
struct Zone(Arc<Vec<Span>>);

/// Some ROMs of one zone.
#[derive(Clone, Copy)]
struct Span {
    least: IdStart,
    greatest: IdStart,
    /// A bit for each part of the zone that has one of them.
    parts: u64,
}

impl Span {
    fn may_have(&self, prefix: &str) -> bool {
        let prefix = start_of(prefix);
        &self.least[..prefix.len()] <= prefix && prefix <= &self.greatest[..prefix.len()]
    }
}

impl Zone {
    /// Adds a span. If there are then too many, the two whose ids are most alike are joined, which keeps folders apart.
    fn add(&mut self, span: Span) {
        let spans = Arc::make_mut(&mut self.0);
        spans.insert(spans.partition_point(|other| other.least < span.least), span);
        let likeness =
            |at: &usize| iter::zip(&spans[at - 1].least, &spans[*at].greatest).take_while(|(a, b)| a == b).count();
        if let Some(at) = (spans.len() > MOST_SPANS).then(|| (1..spans.len()).max_by_key(likeness)).flatten() {
            let (later, span) = (spans.remove(at), &mut spans[at - 1]);
            (span.greatest, span.parts) = (span.greatest.max(later.greatest), span.parts | later.parts);
        }
    }

    /// One zone of twice the length, from two neighbours.
    fn joined(pair: &[Self]) -> Self {
        let mut joined = Self::default();
        for (first_part, zone) in iter::zip([0, u64::BITS / 2], pair) {
            for span in zone.0.iter() {
                let parts = (0..u64::BITS).filter(|part| span.parts >> part & 1 == 1);
                joined.add(Span { parts: parts.fold(0, |all, part| all | 1 << (first_part + part / 2)), ..*span });
            }
        }
        joined
    }

    /// A bit for each part that may have a ROM whose id begins with one of `prefixes`.
    fn parts_within(&self, prefixes: &[String]) -> u64 {
        let spans = self.0.iter().filter(|span| prefixes.iter().any(|prefix| span.may_have(prefix)));
        spans.fold(0, |all, span| all | span.parts)
    }
}

impl RomMap {
    /// Adds the ledger's next leaf, with its id if it is a ROM.
    pub(crate) fn add(&mut self, rom: Option<&str>) {
        if self.size >> self.scale >= MOST_ZONES as u64 {
            for zones in [&mut self.zones, &mut self.regions] {
                *zones = zones.chunks(2).map(Zone::joined).collect();
            }
            self.scale += 1;
        }
        for (zones, scale) in [(&mut self.zones, self.scale), (&mut self.regions, self.scale + PART_BITS)] {
            let (number, part) = place_of(self.size, scale);
            zones.resize_with(number + 1, Zone::default);
            if let Some(id) = rom.map(start_of) {
                let mut start: IdStart = [0; _];
                start[..id.len()].copy_from_slice(id);
                zones[number].add(Span { least: start, greatest: start, parts: 1 << part });
            }
        }
        self.size += 1;
    }

    /// The last leaf before the one at `before` that may be a ROM whose id begins with one of `prefixes`.
    pub(crate) fn last_within(&self, prefixes: &[String], before: u64) -> Option<u64> {
        let mut index = before.checked_sub(1)?;
        while index < self.size {
            let levels = [(&self.regions, self.scale + PART_BITS), (&self.zones, self.scale)];
            match levels.into_iter().find_map(|(zones, scale)| start_of_gap(zones, scale, prefixes, index)) {
                Some(start) => index = start.checked_sub(1)?,
                None => break,
            }
        }
        Some(index)
    }
}

/// The zone of the leaf at `index`, and its part there. A zone has `1 << scale` leaves.
fn place_of(index: u64, scale: u32) -> (usize, u32) {
    ((index >> scale) as usize, ((index % (1 << scale)) << PART_BITS >> scale) as u32)
}

/// Where the row of leaves begins that ends at `index`, lies in one zone, and has no ROM with one of `prefixes`. `None`
/// if the leaf at `index` may be such a ROM.
fn start_of_gap(zones: &[Zone], scale: u32, prefixes: &[String], index: u64) -> Option<u64> {
    let (number, part) = place_of(index, scale);
    let parts_so_far = zones[number].parts_within(prefixes) & u64::MAX >> (u64::BITS - 1 - part);
    let parts_left = u64::from(u64::BITS - parts_so_far.leading_zeros());
    let start = (index >> scale << scale) + (parts_left << scale).div_ceil(u64::BITS.into());
    (start <= index).then_some(start)
}

/// As much of `text` as an [`IdStart`] holds.
fn start_of(text: &str) -> &[u8] {
    &text.as_bytes()[..text.len().min(size_of::<IdStart>())]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map_of(leaves: &[Option<String>]) -> RomMap {
        let mut map = RomMap::default();
        for leaf in leaves {
            map.add(leaf.as_deref());
        }
        assert!(map.zones.len() <= MOST_ZONES && map.zones.iter().all(|zone| zone.0.len() <= MOST_SPANS));
        map
    }

    fn leaves_to_read(map: &RomMap, prefix: &str, before: u64) -> Vec<u64> {
        let prefixes = [prefix.to_owned()];
        let previous = |index: &u64| map.last_within(&prefixes, *index);
        iter::successors(previous(&before), previous).collect()
    }

    #[test]
    fn no_rom_is_passed_over_whatever_its_name_and_place() {
        let mut random = fastrand::Rng::with_seed(7);
        let long = "é".repeat(40);
        for size in [0, 1, 70, 2048, 2049, 9000, 150_000] {
            let leaves = Vec::from_iter((0..size).map(|_| {
                let folder = random.choice(["a", "ab", "b", &long]).unwrap();
                (random.u32(..size / 8000 + 1) == 0).then(|| format!("x://{folder}/{}", random.u32(..500)))
            }));
            let map = map_of(&leaves);
            for prefix in ["x://", "x://a/", "x://ab/12", "x://b/499", &format!("x://{long}/3")] {
                let read = leaves_to_read(&map, prefix, u64::from(size) + 1);
                assert_eq!(read[0], u64::from(size), "a leaf that is not counted yet may be any ROM");
                for (index, id) in iter::zip(0.., &leaves) {
                    let is_wanted = id.as_ref().is_some_and(|id| id.starts_with(prefix));
                    assert!(!is_wanted || read.binary_search_by(|read| index.cmp(read)).is_ok(), "{id:?} of {size}");
                }
            }
        }
    }

    #[test]
    fn other_folders_and_other_leaves_are_passed_over() {
        // Three namespaces take turns. In each 1,000 leaves, only the first 100 are ROMs.
        let leaf =
            |index: u64| (index % 1000 < 100).then(|| format!("x://ns{}/{:03}/{index}", index % 3, index / 1000));
        let map = map_of(&Vec::from_iter((0..300_000).map(leaf)));

        let read = leaves_to_read(&map, "x://ns1/007/", 300_000);
        assert!((100..=110).contains(&read.len()) && read.contains(&7000), "{read:?}");
        assert!(leaves_to_read(&map, "y://", 300_000).is_empty());

        // A zone has 256 leaves, so it holds several of these folders.
        let map = map_of(&Vec::from_iter((0..300_000).map(|index| Some(format!("x://{:04}/{index}", index / 100)))));
        assert_eq!(leaves_to_read(&map, "x://0011/", 300_000), Vec::from_iter((1100..1200).rev()));
    }
}
