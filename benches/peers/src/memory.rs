//! Peak memory, measured in a process that does nothing else.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::stores::{open_archive, open_reader};

#[derive(clap::Subcommand)]
pub enum Job {
    #[command(hide = true)]
    Verify { folder: PathBuf },
    #[command(hide = true)]
    Steps { folder: PathBuf, entries: u64 },
    #[command(hide = true)]
    Ingest { folder: PathBuf, count: usize },
    #[command(hide = true)]
    SaveFile { folder: PathBuf, file: PathBuf },
}

/// What a job took.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Cost {
    /// The most memory that its process had resident.
    pub peak_mib: f64,
    pub elapsed: Duration,
}

impl Job {
    /// Does the job in a new process.
    pub fn cost(&self) -> Result<Cost> {
        let mut command = Command::new(std::env::current_exe()?);
        match self {
            Self::Verify { folder } => command.arg("verify").arg(folder),
            Self::Steps { folder, entries } => command.arg("steps").arg(folder).arg(entries.to_string()),
            Self::Ingest { folder, count } => command.arg("ingest").arg(folder).arg(count.to_string()),
            Self::SaveFile { folder, file } => command.arg("save-file").arg(folder).arg(file),
        };
        let output = command.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// Does the job, and prints its cost.
    pub fn run(&self) -> Result<()> {
        let started = Instant::now();
        let elapsed = match self {
            Self::Verify { folder } => open_reader(folder)?.verify()?.into_result().map(|_| started.elapsed())?,
            Self::Steps { folder, entries } => {
                crate::services::run_steps(&open_archive(folder, false)?, *entries).map(|_| started.elapsed())?
            }
            Self::Ingest { folder, count } => crate::compare::ingest_huge(folder, *count)?,
            Self::SaveFile { folder, file } => crate::files::save_large(folder, file).map(|()| started.elapsed())?,
        };
        let status = std::fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        let peak_kib: f64 = peak.context("the system does not report peak memory")?.trim().parse()?;
        println!("{}", serde_json::to_string(&Cost { peak_mib: peak_kib / 1024.0, elapsed })?);
        Ok(())
    }
}
