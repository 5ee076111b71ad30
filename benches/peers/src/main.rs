//! Measures romdb beside SQLite, LMDB, fjall and redb on one seeded corpus. They take turns on the same machine.

mod chart;
mod compare;
#[path = "../../corpus/mod.rs"]
mod corpus;
mod files;
mod latencies;
mod measures;
mod memory;
mod results;
mod services;
mod stores;
mod streams;
mod targets;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use results::Results;

/// Prints medians and ratios, and writes results.json and chart.svg.
#[derive(Parser)]
struct Arguments {
    /// Use a twentieth of the data and one round, which takes under a minute.
    #[arg(long)]
    quick: bool,
    /// How many times every store is filled and measured.
    #[arg(long, default_value = "3", default_value_if("quick", "true", "1"))]
    rounds: NonZeroUsize,
    /// Measure only these parts.
    #[arg(long, value_delimiter = ',', default_value = "mixed,small,services,files,streams")]
    only: Vec<Part>,
    /// Leave out these groups of measures. The stores are filled all the same, so ingest is always measured.
    #[arg(long, value_delimiter = ',')]
    skip: Vec<Group>,
    /// Measure only these peers.
    #[arg(long, value_delimiter = ',', num_args = 0.., ignore_case = true, default_values = &stores::NAMES[1..], value_parser = stores::NAMES)]
    peers: Vec<String>,
    /// The source tree to save and write back [default: the crates that Cargo has unpacked]
    #[arg(long)]
    tree: Option<PathBuf>,
    /// The folder for the results, and for the stores while they are measured.
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target/results"))]
    out: PathBuf,
    #[command(subcommand)]
    job: Option<memory::Job>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Objects of about 12 KB on average.
    Mixed,
    /// Objects of 0.3 to 1 KiB.
    Small,
    /// What only romdb has: its executor, durable calls and histories.
    Services,
    /// One file of 4 GB, and a source tree.
    Files,
    /// Appends, the end of a long stream, a growing state, a transcript, and erasure by label.
    Streams,
    /// romdb alone, with ten times as many small objects. It needs 11 GB of disk, and runs once.
    Huge,
}

/// Measures that need a filled store, and that a run can leave out together.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    /// Reads and loads with no writer, and open-and-get.
    Reads,
    /// Verifying with a warm cache.
    Verify,
    /// Verifying with a cold cache.
    Cold,
    /// Loads beside a writer.
    Live,
    /// Single saves and appends.
    Saves,
}

#[derive(Clone, Copy, serde::Serialize)]
struct Sizes {
    mixed: usize,
    small: usize,
    /// The saves in one sample. At full size they span two of romdb's folds, which come every 1,024 saves.
    saves: usize,
    calls: usize,
    entries: u64,
    conversations: usize,
    file_bytes: u64,
    /// The events of the long stream.
    events: usize,
    labels: usize,
}

const FULL: Sizes = Sizes {
    mixed: 100_000,
    small: 1_000_000,
    saves: 2048,
    calls: 400,
    entries: 5_000_000,
    conversations: 2000,
    file_bytes: 4_000_000_000,
    events: 1_000_000,
    labels: 1000,
};
const QUICK: Sizes = Sizes {
    mixed: 5000,
    small: 50_000,
    saves: 100,
    calls: 64,
    entries: 250_000,
    conversations: 100,
    file_bytes: 200_000_000,
    events: 50_000,
    labels: 50,
};

struct Bench {
    sizes: Sizes,
    skip: Vec<Group>,
    /// The order in which the stores take their turns. It rotates every round.
    stores: Vec<&'static str>,
    out: PathBuf,
    random: fastrand::Rng,
    results: Results,
}

impl Bench {
    fn wants(&self, group: Group) -> bool {
        !self.skip.contains(&group)
    }

    fn folder(&self) -> Result<tempfile::TempDir> {
        Ok(tempfile::tempdir_in(&self.out)?)
    }

    fn repeat(
        &mut self,
        what: &str,
        rounds: NonZeroUsize,
        mut round: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        (1..=rounds.get()).try_for_each(|number| {
            eprintln!("{what}: round {number} of {rounds}");
            round(self)
        })
    }
}

fn processor() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": ")).unwrap_or_default().1;
    format!("{model}, {} cores", std::thread::available_parallelism().map_or(1, usize::from))
}

fn write(folder: &Path, name: &str, text: String) -> Result<()> {
    eprintln!("wrote {}", folder.join(name).display());
    Ok(std::fs::write(folder.join(name), text)?)
}

fn main() -> Result<()> {
    let Arguments { quick, rounds, only, skip, peers, tree, out, job } = Arguments::parse();
    if let Some(job) = job {
        return job.run();
    }
    std::fs::create_dir_all(&out)?;
    let sizes = if quick { QUICK } else { FULL };
    let stores = stores::NAMES
        .into_iter()
        .filter(|name| *name == stores::ROMDB || peers.iter().any(|peer| peer.eq_ignore_ascii_case(name)));
    let (random, results) = (fastrand::Rng::with_seed(7), Results::default());
    let mut bench = Bench { sizes, skip, stores: stores.collect(), out, random, results };
    let mut caption = Vec::new();
    if only.contains(&Part::Mixed) {
        let objects = corpus::mixed(1, sizes.mixed);
        caption.push(format!("{} objects of {} MB", sizes.mixed, compare::payload(&objects) / 1_000_000));
        bench.repeat("mixed objects", rounds, |bench| bench.mixed(&objects))?;
    }
    if only.contains(&Part::Small) {
        let objects = corpus::small(2, sizes.small);
        caption.push(format!("{} small objects", sizes.small));
        bench.repeat("small objects", rounds, |bench| bench.small(&objects))?;
    }
    if only.contains(&Part::Services) {
        bench.repeat("executor and histories", rounds, Bench::services)?;
    }
    if only.contains(&Part::Files) {
        let (file, tree) = (bench.large_file()?, tree.map_or_else(files::unpacked_crates, Ok)?);
        bench.repeat("a large file", rounds, |bench| bench.large(file.path()))?;
        bench.repeat("a source tree", rounds, |bench| bench.tree(&tree))?;
    }
    if only.contains(&Part::Streams) {
        bench.repeat("streams", rounds, Bench::streams)?;
    }
    if only.contains(&Part::Huge) {
        bench.repeat("ten times as many small objects", NonZeroUsize::MIN, Bench::huge)?;
    }
    let caption = [caption, vec![processor()]].concat().join("; ");
    println!("{caption}\n\n{}", bench.results.tables());
    let json = serde_json::json!({ "processor": processor(), "sizes": sizes, "rounds": rounds, "results": bench.results.json() });
    write(&bench.out, "results.json", format!("{json:#}\n"))?;
    chart::draw(&bench.results, &caption).map_or(Ok(()), |chart| write(&bench.out, "chart.svg", chart))
}
