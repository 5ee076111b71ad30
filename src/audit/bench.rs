//! Measuring how fast an archive verifies and loads, on the machine and the content that the user has.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::verify::{self, VerifyOptions};
use crate::archive::Reader;
use crate::base::error::{ErrorKind, Result};
use crate::base::id::RomId;

/// A larger ROM is not loaded, because a load holds all of it in memory.
const LOADED_BYTES: u64 = 16 << 20;

/// How to [measure](Reader::bench) an archive.
#[derive(Clone, Debug)]
#[must_use]
pub struct BenchOptions {
    verify: VerifyOptions,
    loads: usize,
    load_time: Duration,
}

impl Default for BenchOptions {
    fn default() -> Self {
        Self { verify: VerifyOptions::new(), loads: 10_000, load_time: Duration::from_secs(5) }
    }
}

impl BenchOptions {
    /// An ordinary verification on every core, and then up to 10,000 loads in up to 5 seconds.
    pub fn new() -> Self {
        Self::default()
    }

    /// The verification to time.
    pub fn verify(mut self, options: VerifyOptions) -> Self {
        self.verify = options;
        self
    }

    /// The most ROMs to load. Their ids are kept in memory.
    pub fn loads(mut self, loads: usize) -> Self {
        self.loads = loads;
        self
    }

    /// How long to go on loading. The first load is made however short this is.
    pub fn load_time(mut self, time: Duration) -> Self {
        self.load_time = time;
        self
    }
}

/// What [`Reader::bench`] measured. A rate is 0 if there was nothing to measure, and a latency is then `None`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BenchReport {
    /// How many ROMs the ledger names, erased ones included.
    pub roms: u64,
    /// How many bytes of content the verification hashed.
    pub verify_bytes: u64,
    /// How long the whole verification took, with its checks of signatures and indexes.
    pub verify_seconds: f64,
    /// `verify_bytes` for each of `verify_seconds`.
    pub verify_bytes_per_second: f64,
    /// How many ROMs were loaded, each once, on one thread.
    pub loads: u64,
    /// How many bytes those ROMs have.
    pub load_bytes: u64,
    /// `loads` for each second that was spent in them.
    pub loads_per_second: f64,
    /// `load_bytes` for each second that was spent in the loads.
    pub load_bytes_per_second: f64,
    /// The median time of a load.
    pub load_p50_microseconds: Option<f64>,
    /// The time within which 90% of the loads ended.
    pub load_p90_microseconds: Option<f64>,
    /// The time within which 99% of the loads ended.
    pub load_p99_microseconds: Option<f64>,
    /// The time of the slowest load.
    pub load_max_microseconds: Option<f64>,
    /// How many ROMs could not be drawn for a load because they have more than 16 MiB.
    pub skipped_large: u64,
    /// How many ROMs could not be drawn because they are erased.
    pub skipped_erased: u64,
}

pub(super) fn bench(reader: &Reader, options: &BenchOptions) -> Result<BenchReport> {
    let started = Instant::now();
    let verified = verify::verify(reader, &options.verify)?;
    let verify_time = started.elapsed();
    let verified = verified.into_result()?;

    let sample = Sample::draw(reader, options.loads)?;
    // Drawing the sample has filled the caches of `reader` with checked hashes and signatures. A new handle has none.
    let fresh = Reader::open(reader.path(), reader.verifier_key().clone())?;
    let (mut latencies, mut load_bytes, mut load_time) = (Vec::new(), 0, Duration::ZERO);
    for id in sample.ids.values() {
        let started = Instant::now();
        let loaded = fresh.load(id);
        let latency = started.elapsed();
        load_bytes += match loaded {
            Err(error) if error.kind() == ErrorKind::Erased => continue,
            loaded => loaded?.info().size(),
        };
        latencies.push(latency);
        load_time += latency;
        if load_time >= options.load_time {
            break;
        }
    }

    latencies.sort_unstable();
    let loads = latencies.len() as u64;
    Ok(BenchReport {
        roms: verified.roms(),
        verify_bytes: verified.bytes(),
        verify_seconds: verify_time.as_secs_f64(),
        verify_bytes_per_second: rate(verified.bytes(), verify_time),
        loads,
        load_bytes,
        loads_per_second: rate(loads, load_time),
        load_bytes_per_second: rate(load_bytes, load_time),
        load_p50_microseconds: percentile(&latencies, 50),
        load_p90_microseconds: percentile(&latencies, 90),
        load_p99_microseconds: percentile(&latencies, 99),
        load_max_microseconds: percentile(&latencies, 100),
        skipped_large: sample.skipped_large,
        skipped_erased: sample.skipped_erased,
    })
}

/// The ROMs to load.
#[derive(Default)]
struct Sample {
    /// By a random rank that follows from the ROM's digest. Keeping the lowest ranks gives a uniform sample in a random
    /// order, in which no bytes appear twice, even under two names.
    ids: BTreeMap<u64, RomId>,
    skipped_large: u64,
    skipped_erased: u64,
}

impl Sample {
    fn draw(reader: &Reader, most: usize) -> Result<Self> {
        let (mut sample, ranks) = (Self::default(), RandomState::new());
        for rom in reader.list("") {
            let rom = rom?;
            if rom.is_erased() {
                sample.skipped_erased += 1;
            } else if rom.size() > LOADED_BYTES {
                sample.skipped_large += 1;
            } else {
                sample.ids.insert(ranks.hash_one(rom.digest()), rom.id().clone());
                if sample.ids.len() > most {
                    sample.ids.pop_last();
                }
            }
        }
        Ok(sample)
    }
}

fn rate(amount: u64, time: Duration) -> f64 {
    if time.is_zero() { 0.0 } else { amount as f64 / time.as_secs_f64() }
}

/// In microseconds, the least of the `sorted` times that is at least as long as `percent` of them.
fn percentile(sorted: &[Duration], percent: usize) -> Option<f64> {
    let rank = (sorted.len() * percent).div_ceil(100);
    Some(sorted.get(rank.checked_sub(1)?)?.as_nanos() as f64 / 1e3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_time_at_its_rank() {
        let times = Vec::from_iter((1..=200).map(Duration::from_micros));
        assert_eq!([50, 99, 100].map(|percent| percentile(&times, percent)), [100.0, 198.0, 200.0].map(Some));
        assert_eq!((percentile(&times[..1], 50), percentile(&[], 50)), (Some(1.0), None));
    }
}
