//! `bench`: measuring the user's own archive.

use romdb::{BenchOptions, BenchReport, Result, VerifyOptions};

use crate::context::Context;
use crate::output::{Text, Unit, count, size, style};

#[derive(clap::Args)]
pub struct Bench {
    /// How many threads verify [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// The most ROMs to load, in at most 5 seconds [default: 10000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    loads: Option<u32>,
}

impl Bench {
    pub fn run(self, context: &Context) -> Result<()> {
        let (out, reader) = (&context.out, context.reader()?);
        let mut options = BenchOptions::new().verify(VerifyOptions::new().threads(self.threads.unwrap_or(0)));
        if let Some(loads) = self.loads {
            options = options.loads(loads as usize);
        }
        let working = out.progress("measuring", Unit::Items, None);
        let report = reader.bench(&options)?;
        drop(working);
        if out.is_json() { out.json(&report) } else { out.fields(fields(&report)) }
    }
}

fn fields(report: &BenchReport) -> Vec<(&'static str, Text)> {
    let per_second = |bytes: f64| format!("{}/s", size(bytes as u64));
    let (roms, bytes) = (count(report.roms, "ROM"), size(report.verify_bytes));
    let verified = style::dim(format!("  {roms}, {bytes} in {:.3} s", report.verify_seconds));
    let mut fields = vec![("verify", style::bold(per_second(report.verify_bytes_per_second)) + verified)];
    if report.loads == 0 {
        fields.push(("load", "there is no ROM to load".into()));
    } else {
        let (loads, speed) = (count(report.loads, "ROM"), per_second(report.load_bytes_per_second));
        let rate = style::bold(format!("{}/s", count(report.loads_per_second.round() as u64, "load")));
        fields.push(("load", rate + style::dim(format!("  {loads} at random, each once, on one thread: {speed}"))));
        let latencies = [
            ("median", report.load_p50_microseconds),
            ("90%", report.load_p90_microseconds),
            ("99%", report.load_p99_microseconds),
            ("slowest", report.load_max_microseconds),
        ];
        let latencies = latencies.map(|(name, time)| format!("{name} {:.1} µs", time.unwrap_or_default()));
        fields.push(("latency", latencies.join(", ").into()));
    }
    if report.skipped_large + report.skipped_erased > 0 {
        let large = count(report.skipped_large, "ROM");
        fields.push(("not loaded", format!("{large} above 16 MiB, {} erased", report.skipped_erased).into()));
    }
    fields.push(("", style::dim("the system's file cache is not emptied, and verifying fills it for the loads")));
    fields
}
