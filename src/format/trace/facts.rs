//! What one log entry says, and the text that its step id hashes.

use std::collections::BTreeMap;
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::log::LogHash;
use crate::base::digest::Digest;
use crate::base::time::Timestamp;

const STEP_DOMAIN: &[u8] = b"aikernel.result-step.v1\n";
const STEP_PREFIX: &str = "step:sha256:";
const ORIGIN_STEP: &str = "KernelFacade";
const SEMANTIC_SLOT: &str = "T";
/// The bytes that each arg is charged in addition to its key and text. Even an empty arg adds a line to the hashed
/// text.
const ARG_BYTES: usize = 16;

/// The *ROM keys*: those that a call to a saved plan sets in its output, in the order in which the log sorts them.
pub(crate) const ROM_KEYS: [&str; 7] = [
    "dsl_rom_call",
    "dsl_rom_hash",
    "dsl_rom_name",
    "dsl_rom_namespace",
    "dsl_rom_path",
    "dsl_rom_replay_log_count",
    "dsl_rom_replay_log_hash",
];

/// The values that a call's result has for [`ROM_KEYS`], in the same order.
pub(crate) type RomKeys = [Option<Arc<str>>; 7];

/// The text of a plan's node, held once however often the node is logged.
pub(crate) struct NodeText {
    /// The name of a step or callee, or the reason of a suspension.
    pub(crate) name: Arc<str>,
    /// A call's args, sorted by UTF-16 code unit.
    pub(crate) args: Box<[(Arc<str>, Arc<str>)]>,
    /// How many bytes each entry for this node adds to the text that a run may log.
    pub(crate) bytes: u64,
}

impl NodeText {
    pub(crate) fn new(name: Arc<str>, args: Box<[(Arc<str>, Arc<str>)]>) -> Self {
        let bytes = args.iter().fold(name.len(), |sum, (key, text)| sum + ARG_BYTES + key.len() + text.len());
        Self { name, args, bytes: bytes as u64 }
    }
}

/// Why a loop goes on or ends.
#[derive(Clone, Copy)]
pub(crate) enum LoopDecision {
    Continue,
    MaxIterations,
    Timeout,
}

/// An entry, packed into 12 bytes. `node_text` is an index into the program's [`NodeText`]s.
/// `keys` and `index` refer to tables of the [`Log`](super::Log).
#[derive(Clone, Copy)]
pub(crate) enum Entry {
    Step { node_text: u32 },
    Call { node_text: u32, keys: Option<std::num::NonZeroU32> },
    Transition { iteration: u32, decision: LoopDecision, timed: bool },
    Suspend { node_text: u32 },
    BadInput,
    Resume { index: u32 },
}

/// An entry whose indexes have been looked up.
#[derive(Clone, Copy)]
pub(super) enum Facts<'a> {
    /// A made-up entry that is never logged. Its step id is the parent id of the first real entry.
    Seed,
    Step(&'a NodeText),
    Call(&'a NodeText, Option<&'a RomKeys>),
    Transition(u32, LoopDecision, Option<Timestamp>),
    Suspend(&'a NodeText),
    BadInput,
    Resume(&'a str, LogHash),
}

impl Facts<'_> {
    fn label_and_kind(self) -> (&'static str, &'static str) {
        match self {
            Self::Seed => ("none", ""),
            Self::Step(_) => ("dsl.step", "execute"),
            Self::Call(..) => ("dsl.capability.call", "execute"),
            Self::Transition(_, _, None) => ("dsl.loop.iteration", "loop"),
            Self::Transition(_, _, Some(_)) => ("dsl.loop_until.iteration", "loop"),
            Self::Suspend(_) => ("pipeline.suspend", "suspend"),
            Self::BadInput => ("dsl.context.invalid", "fail_closed"),
            Self::Resume(..) => ("pipeline.resume", "resume"),
        }
    }

    /// Calls `pair` with the prefix, the rest of the key, and the value of each item of metadata. The step id hashes
    /// the items sorted by key, so the calls below must stay in that order.
    fn metadata(self, mut pair: impl FnMut(&str, &str, &str)) {
        if !matches!(self, Self::Seed) {
            pair("delta.kind", "", self.label_and_kind().1);
        }
        match self {
            Self::Seed => {}
            Self::Step(node_text) => {
                pair("dsl.node_name", "", &node_text.name);
                pair("dsl.node_type", "", "step");
            }
            Self::Call(node_text, keys) => {
                for (key, value) in &node_text.args {
                    pair("dsl.arg.", key, value);
                }
                pair("dsl.node_name", "", &node_text.name);
                pair("dsl.node_type", "", "call_capability");
                let Some(keys) = keys else { return };
                for (key, value) in ROM_KEYS.iter().zip(keys) {
                    if let Some(value) = value {
                        pair(key, "", value);
                    }
                }
            }
            Self::Transition(iteration, decision, reading) => {
                let decision = match decision {
                    LoopDecision::Continue => "continue",
                    LoopDecision::MaxIterations => "max_iterations_reached",
                    LoopDecision::Timeout => "timeout_reached",
                };
                pair("loop_decision", "", decision);
                pair("loop_iteration", "", itoa::Buffer::new().format(iteration));
                if let Some(reading) = reading {
                    pair("loop_timestamp", "", &reading.stamp());
                }
            }
            Self::Suspend(node_text) => pair("suspend_reason", "", &node_text.name),
            Self::BadInput => {
                pair("dsl.node_name", "", "execution_context");
                pair("dsl.node_type", "", "context");
            }
            Self::Resume(reason, previous) => {
                pair("previous_replay_log_count", "", itoa::Buffer::new().format(previous.count()));
                pair("previous_replay_log_hash", "", &previous.to_string());
                pair("resume_reason", "", reason);
            }
        }
    }
}

/// Turns a log's entries, in order, into step ids, reusing one buffer.
#[derive(Default)]
pub(super) struct Chain {
    /// The newest step id and a line feed.
    id: Vec<u8>,
    /// The text that the newest step id is the hash of.
    preimage: Vec<u8>,
}

impl Chain {
    /// A chain that continues after the entry whose step id has the digest `step`.
    pub(super) fn after(step: Digest) -> Self {
        Self { id: [STEP_PREFIX.as_bytes(), &step.hex(), b"\n"].concat(), preimage: Vec::new() }
    }

    /// Adds an entry, which failed if it has an error code.
    pub(super) fn push(&mut self, facts: Facts<'_>, code: Option<&str>) {
        if self.id.is_empty() {
            // The first entry's parent is the seed, whose own parent id is empty.
            self.id.push(b'\n');
            self.push(Facts::Seed, code);
        }
        let text = &mut self.preimage;
        text.clear();
        text.extend_from_slice(STEP_DOMAIN);
        text.extend_from_slice(&self.id);
        let (label, kind) = facts.label_and_kind();
        let (origin_step, slot) = if matches!(facts, Facts::Seed) { ("", "") } else { (ORIGIN_STEP, SEMANTIC_SLOT) };
        for item in [code.map_or("success", |_| "failure"), code.unwrap_or(""), label, kind, origin_step, slot] {
            text.extend_from_slice(item.as_bytes());
            text.push(b'\n');
        }
        let mut pairs = 0_usize;
        facts.metadata(|prefix, key, value| {
            for part in [prefix, key, "=", value, "\n"] {
                text.extend_from_slice(part.as_bytes());
            }
            pairs += 1;
        });
        text.extend_from_slice(itoa::Buffer::new().format(pairs).as_bytes());
        text.push(b'\n');

        self.id.clear();
        self.id.extend_from_slice(STEP_PREFIX.as_bytes());
        self.id.extend_from_slice(&Digest::of(text).hex());
        self.id.push(b'\n');
    }

    /// Feeds the newest entry to a log hash.
    pub(super) fn feed(&self, hasher: &mut Sha256) {
        debug_assert!(self.preimage.starts_with(STEP_DOMAIN), "no entry was pushed");
        hasher.update(&self.id);
        hasher.update(&self.preimage[STEP_DOMAIN.len()..]);
    }

    /// The public form of the newest entry. `facts` and `code` must be those that were pushed last.
    pub(super) fn describe(&self, facts: Facts<'_>, code: Option<&str>) -> LogEntry {
        let id = |text: &[u8]| String::from_utf8_lossy(&text[..STEP_PREFIX.len() + 64]).into_owned();
        let (label, kind) = facts.label_and_kind();
        let mut metadata = BTreeMap::new();
        facts.metadata(|prefix, key, value| drop(metadata.insert([prefix, key].concat(), value.to_owned())));
        LogEntry {
            step_id: id(&self.id),
            parent_step_id: id(&self.preimage[STEP_DOMAIN.len()..]),
            success: code.is_none(),
            error_code: code.map(str::to_owned),
            label,
            kind,
            origin_step: ORIGIN_STEP,
            semantic_slot: SEMANTIC_SLOT,
            metadata,
        }
    }
}

/// One entry of AIKernel's replay log.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// `step:sha256:HEX`, which covers the other fields.
    pub step_id: String,
    /// The previous entry's step id, or a seed for the first entry.
    pub parent_step_id: String,
    /// Whether the step succeeded. A suspension counts as a failure.
    pub success: bool,
    /// The error code, if the step failed.
    pub error_code: Option<String>,
    /// What was done, such as `dsl.capability.call`.
    pub label: &'static str,
    /// What AIKernel calls the kind of the step's *semantic delta*, such as `execute` or `loop`.
    pub kind: &'static str,
    /// Always `KernelFacade`.
    pub origin_step: &'static str,
    /// Always `T`.
    pub semantic_slot: &'static str,
    /// The node's name and args, a loop's iteration, and the like.
    pub metadata: BTreeMap<String, String>,
}
