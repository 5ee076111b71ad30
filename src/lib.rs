//! romdb keeps records that must never change, in one signed file, and proves to others that they have not changed.
//!
//! ROM stands for *read-only memory*. Here a *ROM* is a record that never changes: a document, a chat history, a plan for
//! an AI agent, or the dump of a run. An *archive* is the file that holds them. It suits whatever may have to be shown
//! later, such as what an agent was told, what it was allowed to do and what it did. It needs no server.
//!
//! # Save, load and verify
//!
//! Each ROM has a name, which is written once, and a SHA-256 digest. A *material* is a ROM of any bytes.
//!
//! ```
//! use romdb::{Archive, ErrorKind, Key, Reader};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("agent.romdb");
//! let archive = Archive::create(&path, Key::generate()?)?; // a real program keeps the key, with `Key::save`
//!
//! let id = "material://docs/policy".parse()?;
//! archive.save_material(&id, "Refunds need an approval.")?; // signed and on disk when this returns
//! assert_eq!(archive.load(&id)?.bytes(), b"Refunds need an approval.");
//!
//! // The name can never mean anything else.
//! assert_eq!(archive.save_material(&id, "Refunds are free.").unwrap_err().kind(), ErrorKind::Conflict);
//!
//! // An auditor needs only the file and the public verifier key.
//! let auditor = Reader::open(&path, archive.verifier_key().clone())?;
//! assert!(auditor.verify()?.is_ok());
//! # Ok::<(), romdb::Error>(())
//! ```
//!
//! Content can be [erased](Archive::erase), which leaves its name, its digest and a signed reason behind.
//!
//! # Record what happens
//!
//! A *stream* is a named log that only grows. Its events are signed as ROMs are.
//!
//! ```
//! # let folder = tempfile::tempdir().unwrap();
//! # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
//! let stream = "stream://support/ticket-17".parse()?;
//! archive.append(&stream, "user: May I have a refund?")?;
//! archive.append(&stream, "agent: Yes.")?;
//! assert_eq!(archive.event(&stream, 1)?.bytes(), Some(&b"agent: Yes."[..]));
//! # Ok::<(), romdb::Error>(())
//! ```
//!
//! # Run a plan
//!
//! A *plan* is a ROM that lists steps in JSON. It can call only the *capabilities* that its [`Host`] provides, and it can
//! stop at a *gate* until a person approves. Each call of a *run* is recorded, so the run can go on after a crash. A
//! program that only stores records needs none of this.
//!
//! ```
//! # let folder = tempfile::tempdir().unwrap();
//! # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
//! use romdb::{Call, Host, Status};
//!
//! let host = Host::new(&archive).capability("Refund", |call: &Call| Ok(call.input().with("refunded", "yes")));
//! let json = r#"{"type": "Pipeline", "steps": [
//!     {"type": "Suspend", "reason": "refunds need a second look"},
//!     {"type": "CallCapability", "name": "Refund"}
//! ]}"#;
//! let plan = host.save_plan(&"dsl://shop/refund".parse()?, json)?;
//!
//! let mut run = host.run(plan.id()).start()?;
//! if let Status::Suspended(gate) = run.status() {
//!     archive.approve(gate, "looks right")?; // days later, perhaps in another process
//!     run = host.resume(run.id())?;
//! }
//! assert_eq!(run.output().and_then(|output| output.get("refunded")), Some("yes"));
//! # Ok::<(), romdb::Error>(())
//! ```
//!
//! # Terms
//!
//! | Term | Meaning |
//! |---|---|
//! | Ledger, leaf | The *ledger* lists everything that was ever written, in order. Each entry is a *leaf* of a Merkle tree |
//! | Checkpoint | The signed size and hash of that tree. Each commit makes a new one |
//! | Root key | The key that created the archive. It gives other keys their [roles](Role) |
//! | Verifier key | The archive's name, which is called its *origin*, with the root's public key. It is no secret |
//! | Pinned | Opened with a key from outside the file that says whose archive it is. A forged file then fails |
//! | Subject | The person or service for whom a key says that it wrote |
//! | Dump, bundle | A *dump* is a run frozen as a ROM. A *bundle* is a zip with all that is needed to replay a dump elsewhere |
//!
//! Under "Errors", a word in italics, such as *conflict*, is an [`ErrorKind`].
//!
//! # The types, by topic
//!
//! | Topic | Start with | Also |
//! |---|---|---|
//! | Opening | [`Archive`], [`Reader`] | [`OpenOptions`] |
//! | Names and hashes | [`RomId`], [`Digest`] | [`RomKind`], [`RomPrefix`], [`RomRef`], [`RunId`], [`Timestamp`] |
//! | Saving and loading | [`Archive::save_material`], [`Reader::load`] | [`Batch`], [`Saved`], [`Rom`], [`RomInfo`], [`Roms`], [`Provenance`] |
//! | Large files | [`Archive::save_file`], [`Reader::open_rom`] | [`Saving`], [`RomReader`], [`Archive::compressing`] |
//! | Streams | [`Archive::append`], [`Reader::events`] | [`StreamId`], [`Appended`], [`BatchReceipt`], [`Event`], [`Events`], [`EventRange`], [`Streams`], [`StreamInfo`], [`EventProof`], [`ProvenEvent`], [`Original`] |
//! | Labels and retention | [`Archive::labelling`], [`Archive::hold`] | [`Label`], [`AnyId`], [`Age`], [`Hold`], [`HoldTarget`] |
//! | Keys | [`Key`], [`VerifierKey`] | [`UserKey`], [`Signer`], [`PublicKey`], [`Role`], [`TrustedKey`] |
//! | Plans | [`Plan`] | [`Catalog`], [`PlanReport`], [`Warning`] |
//! | Histories | [`History`] | [`HistoryOptions`], [`Turn`] |
//! | Running plans | [`Host`], [`Capability`] | [`RunBuilder`], [`RunDriver`], [`ResumeAll`], [`Call`], [`CallError`], [`Value`], [`Material`], [`Effect`], [`Environment`], [`Provider`], [`Clock`], [`Pause`], [`Config`] |
//! | Looking at runs | [`Run`], [`Status`] | [`Runs`], [`StatusKind`], [`Failure`], [`CallInDoubt`], [`Settlement`], [`Progress`], [`RunEvent`], [`RunLog`], [`LogEntry`], [`LogHash`], [`LockedProvider`] |
//! | Approvals | [`Gate`], [`Archive::approve`] | [`GateRequest`], [`GatedCall`], [`UpcomingArgs`], [`Answer`], [`Decision`], [`DecisionInfo`], [`Verdict`] |
//! | A host's policy | [`Capability`], [`Condition`] | [`Approval`], [`Approver`], [`Retry`], [`OnError`], [`ServedBy`], [`CapabilityChange`] |
//! | Replays | [`Archive::dump`], [`Replayer`] | [`Dump`], [`DumpObject`], [`Bundle`], [`BundledRun`], [`Replay`], [`ReplayStage`] |
//! | Verifying | [`Reader::verify`] | [`VerifyOptions`], [`VerifyReport`], [`Finding`], [`FindingKind`], [`Changes`], [`Leaves`], [`LedgerLeaf`], [`BenchOptions`], [`BenchReport`] |
//! | Inventories and look-ups | [`Inventory`], [`Reader::look_up`] | [`InventoryFormat`], [`Filter`], [`Lookup`], [`Presence`], [`parse_digest_list`] |
//! | Proving | [`Proof`], [`PrefixProof`], [`Checkpoint`] | [`ProvenRom`], [`ProvenPrefix`], [`ProvenFile`], [`FolderComparison`], [`ConsistencyProof`], [`ProofKind`], [`AsOf`] |
//! | Erasing and upkeep | [`Archive::erase`], [`Reader::backup`], [`OpenOptions::repair`] | [`EraseTarget`], [`EraseOptions`], [`EraseChoice`], [`EraseReport`], [`Leftover`], [`HardLinks`], [`Compaction`], [`RepairReport`], [`Stats`], [`Usage`] |
//! | Import, export and search | [`Archive::import`], [`Reader::export`], [`Search`] | [`ImportSource`], [`ImportOptions`], [`ImportEvent`], [`ImportSummary`], [`Dropped`], [`Captured`], [`ExportEvent`], [`ExportSummary`], [`SearchHit`], [`AnyHit`], [`decode_text`] |
//! | Folders | [`Archive::save_folder`], [`Reader::write_folder`], [`Reader::diff`] | [`Diff`], [`DiffEvent`], [`Difference`], [`PathChange`] |
//! | Errors | [`Error`] | [`Result`], [`ErrorKind`], [`ErrorCause`], [`Location`], [`limits`] |
//!
//! Every call is synchronous. Every type is `Send + Sync`, and a [`Reader`], an [`Archive`] or a [`Host`] is cheap to
//! clone. There is one [`Error`], with a [kind](ErrorKind) and a stable code. Notable events, such as a recovery
//! after a crash, are reported through [`tracing`].
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli` (default) | The `romdb` command |
//! | `zstd` (default) | Compression by the reference library, in C. Without it, slower pure Rust reads and writes the same format |
//! | `server` | `Server`, which serves an archive over HTTP, with `ServerConfig`, `Token`, `Subject` and `Right` |
//! | `mcp` | MCP tools as capabilities, `McpServer` for agents, and `Proxy` to record and gate any MCP server's tool calls. Also `Subject` and `Right` |
//! | `s3` | `Remote`, which mirrors an archive through object storage, with `Pushed`, `Pulled` and `TransferPhase` |
//! | `full` | All of them |
//!
//! With `default-features = false` the library has no async runtime, no C code and no terminal crate.

#![cfg_attr(not(any(test, fuzzing)), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

// The layers, lowest first. A module uses only those before it; docs/architecture.md has the map. The blank lines keep
// rustfmt from sorting them. Only `base` may hold `unsafe` code.

mod base;

#[forbid(unsafe_code)]
mod format;

#[forbid(unsafe_code)]
mod machine;

#[forbid(unsafe_code)]
mod archive;

// A build with every feature still reports what nothing uses.
#[cfg_attr(not(feature = "mcp"), allow(dead_code, unused_imports, reason = "parts of it serve only the MCP client"))]
#[forbid(unsafe_code)]
mod run;

#[forbid(unsafe_code)]
mod replay;

#[forbid(unsafe_code)]
mod audit;

#[forbid(unsafe_code)]
mod transfer;

#[cfg(any(feature = "server", feature = "mcp"))]
#[forbid(unsafe_code)]
mod worldspace;

#[cfg(feature = "server")]
#[forbid(unsafe_code)]
mod server;

#[cfg(feature = "mcp")]
#[forbid(unsafe_code)]
mod mcp;

#[cfg(feature = "s3")]
#[forbid(unsafe_code)]
mod remote;

#[forbid(unsafe_code)]
mod config;

// Test support
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;

pub use archive::check::{Finding, FindingKind};
pub use archive::{Appended, BatchReceipt, Event, Events, Hold, Original, StreamInfo, Streams};
pub use archive::{
    Archive, Batch, Leaves, LedgerLeaf, OpenOptions, Reader, Rom, RomInfo, RomReader, Roms, Saved, Saving, Stats, Usage,
};
pub use archive::{Filter, Lookup, Presence};
pub use audit::{BenchOptions, BenchReport, Inventory, InventoryFormat, parse_digest_list};
pub use audit::{
    Changes, Compaction, EraseChoice, EraseOptions, EraseReport, EraseTarget, HardLinks, Leftover, RepairReport,
    VerifyOptions, VerifyReport,
};
pub use base::age::Age;
pub use base::digest::Digest;
pub use base::error::{Error, ErrorCause, ErrorKind, Location, Result};
pub use base::id::{RomId, RomKind, RomRef, RunId};
pub use base::key::{Key, PublicKey, Signer, VerifierKey};
pub use base::label::Label;
pub use base::limits;
pub use base::prefix::RomPrefix;
pub use base::status::StatusKind;
pub use base::stream_id::{AnyId, StreamId};
pub use base::text::decode as decode_text;
pub use base::threads::Pause;
pub use base::time::Timestamp;
pub use base::user_key::UserKey;
pub use format::condition::Condition;
pub use format::dump::Dump;
pub use format::history::{History, HistoryOptions, Turn};
pub use format::leaf::{EventRange, HoldTarget, Provenance, Role, TrustedKey};
pub use format::plan::{Catalog, Plan, PlanReport, Warning};
pub use format::proof::{
    AsOf, ConsistencyProof, EventProof, PrefixProof, Proof, ProofKind, ProvenEvent, ProvenFile, ProvenPrefix, ProvenRom,
};
pub use format::record::{
    Answer, Approval, Approver, CapabilityChange, Decision, Effect, Environment, Failure, Gate, GateRequest, GatedCall,
    LockedProvider, OnError, Retry, ServedBy, UpcomingArgs, Value, Verdict,
};
pub use format::tlog::Checkpoint;
pub use format::trace::{LogEntry, LogHash};
#[cfg(feature = "mcp")]
pub use mcp::{McpServer, Proxy};
#[cfg(feature = "s3")]
pub use remote::{Pulled, Pushed, Remote, TransferPhase};
pub use replay::{Bundle, BundledRun, DumpObject, Replay, ReplayStage, Replayer};
pub use run::{
    Call, CallError, CallInDoubt, Capability, Clock, Config, DecisionInfo, Host, Material, Progress, Provider,
    ResumeAll, Run, RunBuilder, RunDriver, RunEvent, RunLog, Runs, Settlement, Status,
};
#[cfg(feature = "server")]
pub use server::{Server, ServerConfig, Token};
pub use transfer::{
    AnyHit, Captured, Diff, DiffEvent, Difference, Dropped, ExportEvent, ExportSummary, FolderComparison, ImportEvent,
    ImportOptions, ImportSource, ImportSummary, PathChange, Search, SearchHit,
};
#[cfg(any(feature = "server", feature = "mcp"))]
pub use worldspace::{Right, Subject};

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingGuide;

#[cfg(doctest)]
#[doc = include_str!("../docs/key-value.md")]
struct KeyValueGuide;

#[cfg(doctest)]
#[doc = include_str!("../docs/streams.md")]
struct StreamsGuide;

#[cfg(doctest)]
#[doc = include_str!("../docs/retention.md")]
struct RetentionGuide;
