//! The name and unit of every measure, in the order of the printed table.

use serde::Serialize;

/// The subject that only hashes, as a yardstick for the stores.
pub const SHA2: &str = "sha2";

/// What is measured, and in which unit.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Measure {
    pub name: &'static str,
    pub unit: &'static str,
}

macro_rules! measures {
    ($($constant:ident: $name:literal in $unit:literal,)*) => {
        $(pub const $constant: Measure = Measure { name: $name, unit: $unit };)*
        pub const MEASURES: &[Measure] = &[$($constant),*];
    };
}

measures! {
    VERIFY_1: "Verify, 1 thread" in "MB/s",
    VERIFY_2: "Verify, 2 threads" in "MB/s",
    VERIFY_MEMORY: "Verify, peak memory" in "MiB",
    COLD_VERIFY: "Verify, cold" in "MB/s",
    COLD_FILE_READ: "Reading romdb's file once, cold" in "MB/s",
    FIRST_READ: "Read by id, first time" in "k/s",
    READ: "Read by id, again" in "k/s",
    FIRST_READ_BATCHED: "Read in batches, first time" in "k/s",
    READ_BATCHED: "Read in batches, again" in "k/s",
    FIRST_READ_BY_DIGEST: "Read by digest, first time" in "k/s",
    FIRST_LOAD: "Load by id, first time" in "k/s",
    FIRST_LOAD_BY_DIGEST: "Load by digest, first time" in "k/s",
    LIVE_READ: "Beside a writer: loads, 2 threads" in "k/s",
    LIVE_READ_MEDIAN: "Beside a writer: load, median" in "µs",
    LIVE_READ_P99: "Beside a writer: load, 99th percentile" in "µs",
    LIVE_SAVE: "Beside a writer: the writer's saves" in "/s",
    INGEST: "Batched ingest" in "MB/s",
    CLOSE: "Closing after ingest" in "ms",
    REOPEN: "Reopening after ingest" in "ms",
    SAVE: "Single saves" in "/s",
    SAVE_MEDIAN: "Single saves, median" in "µs",
    SAVE_P99: "Single saves, 99th percentile" in "µs",
    SAVE_SLOWEST: "Single saves, slowest" in "µs",
    SAVE_EXCLUSIVE: "Single saves, exclusive mode" in "/s",
    SAVE_THREADS: "Single saves, 16 threads" in "/s",
    DISK: "Disk ÷ payload" in "×",
    STEPS: "Executor" in "MB/s",
    STEPS_MEMORY: "Executor, peak memory" in "MiB",
    CALLS: "Durable calls" in "/s",
    CALLS_BASE: "Saves beside the calls" in "/s",
    HISTORY_SAVE: "History save" in "MB/s",
    HISTORY_LOAD: "History load" in "MB/s",
    SMALL_INGEST: "Small objects: ingest" in "k/s",
    SMALL_CLOSE: "Small objects: closing after ingest" in "ms",
    SMALL_REOPEN: "Small objects: reopening after ingest" in "ms",
    SMALL_VERIFY: "Small objects: verify, 1 thread" in "k/s",
    SMALL_READ: "Small objects: read by id, first time" in "k/s",
    SMALL_LOAD: "Small objects: load by id, first time" in "k/s",
    SMALL_DISK: "Small objects: disk ÷ payload" in "×",
    SMALL_OPEN: "Small objects: open and get" in "µs",
    SMALL_HAS: "Small objects: looking up a hundredth by digest" in "ms",
    SMALL_LIST: "Small objects: listing all" in "ms",
    TENTH_INGEST: "A tenth of them: ingest" in "k/s",
    TENTH_CLOSE: "A tenth of them: closing after ingest" in "ms",
    TENTH_REOPEN: "A tenth of them: reopening after ingest" in "ms",
    TENTH_VERIFY: "A tenth of them: verify, 1 thread" in "k/s",
    TENTH_DISK: "A tenth of them: disk ÷ payload" in "×",
    TENTH_OPEN: "A tenth of them: open and get" in "µs",
    LARGE_SAVE: "Large file: save" in "MB/s",
    PLAIN_WRITE: "Large file: plain synced write" in "MB/s",
    LARGE_SAVE_BASE: "Large file: the slower of sha2 and that write" in "MB/s",
    LARGE_SAVE_MEMORY: "Large file: save, peak memory" in "MiB",
    LARGE_WAIT: "Large file: another writer's slowest save" in "ms",
    LARGE_VERIFY_1: "Large file: verify, 1 thread" in "MB/s",
    LARGE_VERIFY_EACH: "Large file: verify on every core, for each" in "MB/s",
    LARGE_VERIFY_MEMORY: "Large file: verify, peak memory" in "MiB",
    LARGE_READ: "Large file: reading all of it" in "MB/s",
    LARGE_PART: "Large file: opening it and reading 100 bytes" in "µs",
    MIB_LOAD: "Loading a ROM of 1 MiB" in "µs",
    TREE_FILES: "Source tree: files" in "files",
    TREE_SAVE: "Source tree: save" in "MB/s",
    TREE_WRITE: "Source tree: writing it back" in "MB/s",
    TREE_DISK: "Source tree: archive ÷ files" in "×",
    TREE_AGAIN: "Source tree: growth when saved again ÷ files" in "×",
    APPEND: "Appends of 1 KB" in "/s",
    APPEND_THREADS: "Appends of 1 KB, 16 threads" in "/s",
    TAIL_LONG: "The last 10 events of a long stream" in "µs",
    TAIL_SHORT: "The last 10 events of 1,000" in "µs",
    STATE_DISK: "Growing state: the archive" in "MB",
    STATE_APPEND: "Growing state: appending a version" in "µs",
    STATE_LOAD: "Growing state: the worst version's load ÷ a ROM's" in "×",
    HOOK_DISK: "Transcript in 200 captures: archive ÷ transcript" in "×",
    LABEL_ERASE: "Erasing one label of many" in "ms",
    LABEL_ERASE_FEW: "Erasing one label of 10" in "ms",
    LABEL_ERASE_LARGE: "Erasing one that has ten times as much" in "ms",
    LABEL_WRITES: "Erasing one label of many: written ÷ erased" in "×",
    HUGE_INGEST: "Ten times as many: ingest, with closing" in "s",
    HUGE_INGEST_MEMORY: "Ten times as many: ingest, peak memory" in "MiB",
    HUGE_DISK: "Ten times as many: disk ÷ payload" in "×",
    HUGE_VERIFY: "Ten times as many: verify, every core" in "s",
    HUGE_VERIFY_MEMORY: "Ten times as many: verify, peak memory" in "MiB",
    HUGE_READ: "Ten times as many: read by id, first time" in "k/s",
    HUGE_OPEN: "Ten times as many: open and get" in "µs",
}
