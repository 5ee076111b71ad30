//! `romdb._native`, the private half of the Python package. It only carries calls to the library and results back.
//!
//! Ids, labels and times arrive as text, which the library parses. Results leave as the library's own JSON, from which
//! the package makes typed objects. `src/romdb/_native.pyi` lists the module's items for the type checker.
//!
//! Every call into the library goes through [`call::released`], without the GIL. The library may run a Python signer
//! on one thread while another waits for that commit, so a waiter that held the GIL would stop both.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![allow(clippy::too_many_arguments, reason = "each keyword of a Python function is an argument")]

mod arguments;
mod audit;
mod call;
mod command;
mod files;
mod handle;
mod host;
mod invoke;
mod items;
mod keys;
mod policy;
mod retention;
mod roms;
mod runs;
mod streams;
mod supervise;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        audit::{check_consistency_proof, check_event_proof, check_prefix_proof, check_proof},
        command::run_command,
        files::RomFile,
        handle::{Handle, Opening},
        host::{Config, Host},
        items::Items,
        keys::Key,
        runs::{parse_gate_request, sign_decision},
        streams::{Batch, Events},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
