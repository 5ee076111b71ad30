//! How the commands that serve learn that they are to stop.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use romdb::{Error, Pause, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// A switch that SIGTERM or Ctrl-C turns on. A second signal ends the process at once.
pub fn shutdown() -> Result<Pause> {
    let signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // Handlers run in the order of their registration, so only a second signal finds the flag set.
        flag::register_conditional_default(signal, signalled.clone())
            .and_then(|_| flag::register(signal, signalled.clone()))
            .map_err(|error| Error::io("cannot handle signals", error))?;
    }
    Ok(signalled.into())
}
