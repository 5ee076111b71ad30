//! A set of numbers that is kept as ranges.

use std::collections::BTreeMap;
use std::ops::Range;

/// The start and the end of each range. No two overlap or touch, and none is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, number: u64) -> bool {
        self.overlaps(&(number..number.saturating_add(1)))
    }

    pub(crate) fn overlaps(&self, range: &Range<u64>) -> bool {
        !range.is_empty() && self.0.range(..range.end).next_back().is_some_and(|(_, end)| *end > range.start)
    }

    /// The ranges, in ascending order.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = Range<u64>> {
        self.0.iter().map(|(start, end)| *start..*end)
    }

    pub(crate) fn insert(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start >= end {
            return;
        }
        while let Some((&other_start, &other_end)) = self.0.range(..=end).next_back().filter(|(_, it)| **it >= start) {
            self.0.remove(&other_start);
            (start, end) = (start.min(other_start), end.max(other_end));
        }
        self.0.insert(start, end);
    }

    pub(crate) fn remove(&mut self, range: Range<u64>) {
        while self.overlaps(&range)
            && let Some((&start, &end)) = self.0.range(..range.end).next_back()
        {
            self.0.remove(&start);
            self.0.extend([(start, range.start), (range.end, end)].into_iter().filter(|(start, end)| start < end));
        }
    }

    /// The numbers of this set that are in none of `others`.
    pub(crate) fn without(mut self, others: impl IntoIterator<Item = Range<u64>>) -> Self {
        for range in others {
            self.remove(range);
        }
        self
    }
}

impl Extend<Range<u64>> for Ranges {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, ranges: I) {
        for range in ranges {
            self.insert(range);
        }
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut set = Self::default();
        set.extend(ranges);
        set
    }
}

impl From<Range<u64>> for Ranges {
    fn from(range: Range<u64>) -> Self {
        std::iter::once(range).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn ranges_hold_what_a_plain_set_does() {
        let (mut random, mut ranges, mut plain) = (fastrand::Rng::with_seed(1), Ranges::default(), BTreeSet::new());
        for _ in 0..5000 {
            let start = random.u64(..60);
            let range = start..start + random.u64(..8);
            assert_eq!(ranges.overlaps(&range), plain.range(range.clone()).next().is_some());
            if random.bool() {
                ranges.insert(range.clone());
                plain.extend(range);
            } else {
                ranges.remove(range.clone());
                plain.retain(|number| !range.contains(number));
            }
            assert!(ranges.iter().flatten().eq(plain.iter().copied()));
            assert!(ranges.iter().zip(ranges.iter().skip(1)).all(|(a, b)| a.start < a.end && a.end < b.start));
        }
    }
}
