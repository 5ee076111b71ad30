//! What romdb should reach, mostly as ratios within one run.

use serde::Serialize;

use crate::measures::*;
use crate::stores::{LMDB, ROMDB, SQLITE, SQLITE_MAPPED};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

/// romdb's measure, what it is divided by, and what the quotient should be.
pub type Target = (Measure, Option<(Measure, &'static str)>, Goal);

pub const TARGETS: &[Target] = &[
    (VERIFY_1, Some((VERIFY_1, LMDB)), Goal::AtLeast(1.0)),
    (VERIFY_1, Some((VERIFY_1, SQLITE)), Goal::AtLeast(1.5)),
    (VERIFY_1, Some((VERIFY_1, SQLITE_MAPPED)), Goal::AtLeast(1.5)),
    (VERIFY_1, Some((VERIFY_1, SHA2)), Goal::AtLeast(0.85)),
    (VERIFY_2, Some((VERIFY_2, LMDB)), Goal::AtLeast(1.0)),
    (VERIFY_2, Some((VERIFY_2, SQLITE)), Goal::AtLeast(1.5)),
    (VERIFY_2, Some((VERIFY_2, SQLITE_MAPPED)), Goal::AtLeast(1.5)),
    (VERIFY_MEMORY, None, Goal::AtMost(64.0)),
    (FIRST_READ, Some((FIRST_READ, SQLITE)), Goal::AtLeast(1.1)),
    (FIRST_READ, Some((FIRST_READ, SQLITE_MAPPED)), Goal::AtLeast(1.1)),
    (READ, Some((READ, SQLITE)), Goal::AtLeast(1.1)),
    (READ, Some((READ, SQLITE_MAPPED)), Goal::AtLeast(1.1)),
    (FIRST_READ_BATCHED, Some((FIRST_READ_BATCHED, LMDB)), Goal::AtLeast(0.8)),
    (READ_BATCHED, Some((READ_BATCHED, LMDB)), Goal::AtLeast(0.8)),
    (INGEST, Some((INGEST, SQLITE)), Goal::AtLeast(1.5)),
    (INGEST, Some((INGEST, SQLITE_MAPPED)), Goal::AtLeast(1.5)),
    (INGEST, Some((INGEST, LMDB)), Goal::AtLeast(0.8)),
    (SAVE_EXCLUSIVE, Some((SAVE, LMDB)), Goal::AtLeast(0.9)),
    (SAVE_THREADS, Some((SAVE_THREADS, SQLITE)), Goal::AtLeast(1.0)),
    (SAVE_THREADS, Some((SAVE_THREADS, SQLITE_MAPPED)), Goal::AtLeast(1.0)),
    (DISK, None, Goal::AtMost(1.1)),
    (STEPS, Some((STEPS, SHA2)), Goal::AtLeast(0.35)),
    (STEPS_MEMORY, None, Goal::AtMost(256.0)),
    (CALLS, Some((CALLS_BASE, ROMDB)), Goal::AtLeast(0.85)),
    (HISTORY_SAVE, Some((HISTORY_SAVE, SHA2)), Goal::AtLeast(0.25)),
    (HISTORY_LOAD, Some((HISTORY_SAVE, SHA2)), Goal::AtLeast(0.25)),
    (SMALL_VERIFY, Some((TENTH_VERIFY, ROMDB)), Goal::AtLeast(0.7)),
    (SMALL_INGEST, Some((TENTH_INGEST, ROMDB)), Goal::AtLeast(0.7)),
    (SMALL_OPEN, Some((TENTH_OPEN, ROMDB)), Goal::AtMost(2.0)),
];
