//! The sizes past which input is refused.

use crate::base::error::{Error, Result};

const MIB: usize = 1 << 20;

/// Bytes in a namespace, a run id, or the name of any ROM but a material.
pub const NAME_BYTES: usize = 240;
/// Bytes in the name of a material or a stream, with all its segments.
pub const MATERIAL_NAME_BYTES: usize = 4096;
/// Characters in one segment of such a name. No common file system has longer file names.
pub const SEGMENT_CHARS: usize = 255;
/// Bytes in a plan.
pub const PLAN_BYTES: usize = 16 * MIB;
/// Arrays and objects open at once in a plan, and levels in a history's front matter.
pub const NESTING: usize = 64;
/// Depth of plans that call other plans.
pub const CALL_DEPTH: usize = 64;
/// Bytes in a condition on a call.
pub const CONDITION_BYTES: usize = 4096;
/// Bytes in a dump.
pub const DUMP_BYTES: usize = 16 * MIB;
/// Bytes in all of a bundle's members together, once they are decompressed.
pub const BUNDLE_BYTES: u64 = 16 << 30;
/// Bytes in a history, and in a material that is saved or loaded whole, in memory.
pub const ROM_BYTES: usize = 256 * MIB;
/// Bytes in a material that is saved and read as a stream.
pub const MATERIAL_BYTES: u64 = 1 << 40;
/// A ROM with more bytes than this is stored in chunks of one MiB, each of which can be read and checked alone.
pub const CHUNKED_BYTES: usize = 4 * MIB;
/// Bytes in one event of a stream.
pub const EVENT_BYTES: usize = 64 * MIB;
/// Bytes in a label, with its key and its value.
pub const LABEL_BYTES: usize = 240;
/// Bytes in a history's front matter.
pub const FRONT_MATTER_BYTES: usize = MIB;
/// Bytes in a pipeline value or a capability's output.
pub const VALUE_BYTES: usize = 64 * MIB;
/// Bytes in the JSON of a gate request or a decision. This leaves room for any value and any prompt of up to 64 MiB,
/// even though JSON escapes some bytes as six.
pub const GATE_JSON_BYTES: usize = 1024 * MIB;
/// Log entries in a run, called plans included, unless the run sets its own limit.
pub const DEFAULT_MAX_STEPS: u64 = 10_000_000;
/// Bytes in an HTTP request.
pub const REQUEST_BYTES: usize = 32 * MIB;
/// Bytes in a proof. The leaf of a history lists its turns, so it can be large.
pub const PROOF_BYTES: usize = 64 * MIB;
/// ROMs in the proof of a prefix.
pub const PROOF_ROMS: usize = 200_000;
/// Bytes in a list of digests.
pub const DIGEST_LIST_BYTES: usize = 512 * MIB;
/// Bytes in a small document: a key file, or the reason for an erasure.
pub const NOTE_BYTES: usize = 64 << 10;
/// Bytes in a checkpoint, with its witnesses' signatures.
pub const CHECKPOINT_BYTES: usize = MIB;

/// Bytes of content for any one leaf, such as the records that one commit adds to a run.
pub(crate) const STORED_BYTES: u64 = 2 << 30;
/// The most bytes of a file that is hashed because a capability's command names it.
pub(crate) const SERVING_FILE_BYTES: u64 = 256 << 20;

/// Fails if `size` is more than `limit`, both in bytes. `what` names the input in the error.
pub(crate) fn check(what: impl std::fmt::Display, size: usize, limit: usize) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    let limit = if limit.is_multiple_of(MIB) { format!("{} MiB", limit / MIB) } else { format!("{limit} bytes") };
    Err(Error::limit(format!("{what} is larger than the limit of {limit}")))
}
