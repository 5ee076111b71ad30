//! What romdb should reach, mostly as ratios within one run.

use serde::Serialize;

use crate::measures::*;
use crate::stores::{FJALL, LMDB, ROMDB, SQLITE_MAPPED};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

/// romdb's measure, what it is divided by, and what the quotient should be.
pub type Target = (Measure, Option<(Measure, &'static str)>, Goal);

pub const TARGETS: &[Target] = &[
    (VERIFY_1, Some((VERIFY_1, LMDB)), Goal::AtLeast(1.2)),
    (VERIFY_2, Some((VERIFY_2, LMDB)), Goal::AtLeast(1.2)),
    (VERIFY_MEMORY, None, Goal::AtMost(64.0)),
    (COLD_VERIFY, Some((COLD_FILE_READ, ROMDB)), Goal::AtLeast(0.85)),
    (FIRST_READ, Some((FIRST_READ, LMDB)), Goal::AtLeast(0.85)),
    (FIRST_READ, Some((FIRST_READ, SQLITE_MAPPED)), Goal::AtLeast(1.3)),
    (FIRST_READ_BATCHED, Some((FIRST_READ_BATCHED, LMDB)), Goal::AtLeast(1.2)),
    (FIRST_LOAD, Some((FIRST_LOAD, LMDB)), Goal::AtLeast(0.6)),
    (READ, Some((READ, SQLITE_MAPPED)), Goal::AtLeast(1.1)),
    (READ_BATCHED, Some((READ_BATCHED, LMDB)), Goal::AtLeast(0.8)),
    (INGEST, Some((INGEST, LMDB)), Goal::AtLeast(1.4)),
    (SAVE, Some((SAVE, FJALL)), Goal::AtLeast(0.9)),
    (SAVE_THREADS, Some((SAVE_THREADS, FJALL)), Goal::AtLeast(2.5)),
    (DISK, None, Goal::AtMost(1.1)),
    (SMALL_INGEST, Some((SMALL_INGEST, FJALL)), Goal::AtLeast(1.5)),
    (SMALL_VERIFY, Some((SMALL_VERIFY, LMDB)), Goal::AtLeast(0.7)),
    (SMALL_READ, Some((SMALL_READ, SQLITE_MAPPED)), Goal::AtLeast(1.2)),
    (SMALL_DISK, None, Goal::AtMost(1.6)),
    (SMALL_INGEST, Some((TENTH_INGEST, ROMDB)), Goal::AtLeast(0.75)),
    (SMALL_VERIFY, Some((TENTH_VERIFY, ROMDB)), Goal::AtLeast(0.7)),
    (SMALL_OPEN, Some((TENTH_OPEN, ROMDB)), Goal::AtMost(2.0)),
    (STEPS, Some((STEPS, SHA2)), Goal::AtLeast(0.35)),
    (STEPS_MEMORY, None, Goal::AtMost(256.0)),
    (CALLS, Some((CALLS_BASE, ROMDB)), Goal::AtLeast(0.85)),
    (HISTORY_SAVE, Some((HISTORY_SAVE, SHA2)), Goal::AtLeast(0.35)),
    (HISTORY_LOAD, Some((HISTORY_SAVE, SHA2)), Goal::AtLeast(0.35)),
    (SMALL_HAS, Some((SMALL_LIST, ROMDB)), Goal::AtMost(0.1)),
    (LARGE_SAVE, Some((LARGE_SAVE_BASE, ROMDB)), Goal::AtLeast(0.7)),
    (LARGE_SAVE_MEMORY, None, Goal::AtMost(128.0)),
    (LARGE_WAIT, None, Goal::AtMost(1000.0)),
    (LARGE_VERIFY_1, Some((LARGE_SAVE, SHA2)), Goal::AtLeast(1.2)),
    (LARGE_VERIFY_EACH, Some((LARGE_SAVE, SHA2)), Goal::AtLeast(1.2)),
    (LARGE_VERIFY_MEMORY, None, Goal::AtMost(64.0)),
    (LARGE_PART, Some((MIB_LOAD, ROMDB)), Goal::AtMost(3.0)),
    (TREE_DISK, None, Goal::AtMost(0.5)),
    (APPEND, Some((APPEND, FJALL)), Goal::AtLeast(0.85)),
    (APPEND_THREADS, Some((APPEND_THREADS, FJALL)), Goal::AtLeast(2.5)),
    (TAIL_LONG, Some((TAIL_SHORT, ROMDB)), Goal::AtMost(2.0)),
    (STATE_DISK, None, Goal::AtMost(2.0)),
    (STATE_LOAD, None, Goal::AtMost(10.0)),
    (HOOK_DISK, None, Goal::AtMost(1.5)),
    (LABEL_ERASE, Some((LABEL_ERASE_FEW, ROMDB)), Goal::AtMost(2.0)),
    (LABEL_ERASE_LARGE, Some((LABEL_ERASE, ROMDB)), Goal::AtMost(10.0)),
    (LABEL_WRITES, None, Goal::AtMost(2.0)),
];
