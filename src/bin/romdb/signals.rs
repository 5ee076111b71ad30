//! What signals mean to the commands that drive runs, serve or write files.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use romdb::{Error, ErrorKind, Pause, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// A switch that SIGTERM, Ctrl-C or a hang-up turns on. SIGTERM or Ctrl-C after that ends the process at once.
#[cfg(any(feature = "server", feature = "mcp"))]
pub fn shutdown() -> Result<Pause> {
    let switch = Switch::default();
    switch.connect(&[SIGINT, SIGTERM]).map(|()| switch.pause())
}

/// Runs `work`, which has temporary files. The function that it is given fails once SIGTERM, Ctrl-C or a hang-up has
/// come, so that `work` returns and removes them. The process then ends as that signal would have ended it.
pub fn tidily<T>(work: impl FnOnce(&dyn Fn() -> Result<()>) -> Result<T>) -> Result<T> {
    let (failed, received) = (|error| Error::io("cannot handle signals", error), Arc::new(AtomicUsize::new(0)));
    Switch::default().connect(&[SIGINT, SIGTERM])?;
    for signal in [SIGINT, SIGTERM].into_iter().chain(hang_up()) {
        flag::register_usize(signal, received.clone(), signal as usize).map_err(failed)?;
    }
    let signal = || Some(received.load(Ordering::Relaxed) as c_int).filter(|signal| *signal != 0);
    let outcome = work(&|| signal().map_or(Ok(()), |_| Err(Error::new(ErrorKind::Io, "interrupted"))));
    signal().map_or(Ok(()), signal_hook::low_level::emulate_default_handler).map_err(failed)?;
    outcome
}

/// A switch that signals turn on, once it is connected to them.
#[derive(Default)]
pub struct Switch(Arc<AtomicBool>);

impl Switch {
    pub fn pause(&self) -> Pause {
        self.0.clone().into()
    }

    /// Makes SIGTERM, Ctrl-C and a hang-up turn the switch on. If the switch is already on, a signal in `impatient`
    /// ends the process at once.
    pub fn connect(&self, impatient: &[c_int]) -> Result<()> {
        let failed = |error| Error::io("cannot handle signals", error);
        // Handlers run in the order of their registration, so only a second signal finds the flag set.
        for signal in impatient {
            flag::register_conditional_default(*signal, self.0.clone()).map_err(failed)?;
        }
        for signal in [SIGINT, SIGTERM].into_iter().chain(hang_up()) {
            flag::register(signal, self.0.clone()).map_err(failed)?;
        }
        Ok(())
    }
}

/// SIGHUP, unless the process was started to outlive its terminal, as by `nohup`.
#[cfg(unix)]
fn hang_up() -> Option<c_int> {
    use std::io::IsTerminal;

    use signal_hook::consts::SIGHUP;

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    // Some systems do not list the ignored signals. There, a stderr that is not a terminal is taken as a sign of
    // `nohup`, which redirects stderr.
    let is_ignored = ignored.map_or_else(|| !std::io::stderr().is_terminal(), |mask| mask & (1 << (SIGHUP - 1)) != 0);
    (!is_ignored).then_some(SIGHUP)
}

#[cfg(not(unix))]
fn hang_up() -> Option<c_int> {
    None
}

/// Makes the system keep each child's exit status. If romdb's parent left SIGCHLD ignored, the system would discard
/// those statuses, and a call to a program would have an unknown outcome.
pub fn keep_exit_statuses() {
    // Installing any handler stops the signal from being ignored.
    #[cfg(unix)]
    let _ = flag::register(signal_hook::consts::SIGCHLD, Arc::default());
}
