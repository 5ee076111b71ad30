//! Peak memory, measured in a process that does nothing else.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::stores::{open_archive, open_reader};

#[derive(clap::Subcommand)]
pub enum Job {
    #[command(hide = true)]
    Verify { folder: PathBuf },
    #[command(hide = true)]
    Steps { folder: PathBuf, entries: u64 },
}

impl Job {
    /// Does the job in a new process, and gives the most memory that it had resident.
    pub fn peak_mib(&self) -> Result<f64> {
        let mut command = Command::new(std::env::current_exe()?);
        match self {
            Self::Verify { folder } => command.arg("verify").arg(folder),
            Self::Steps { folder, entries } => command.arg("steps").arg(folder).arg(entries.to_string()),
        };
        let output = command.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().parse::<f64>()? / 1024.0)
    }

    /// Does the job, and prints this process's peak in KiB.
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Verify { folder } => _ = open_reader(folder)?.verify()?.into_result()?,
            Self::Steps { folder, entries } => _ = crate::services::run_steps(&open_archive(folder, false)?, *entries)?,
        }
        let status = std::fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        println!("{}", peak.context("the system does not report peak memory")?);
        Ok(())
    }
}
