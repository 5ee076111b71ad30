//! Why an operation failed, as a value that a program can match on.

use crate::base::digest::Digest;
use crate::base::id::{RomId, RunId};

/// The particular reason for an [`Error`](super::Error), where romdb knows one.
///
/// An [`ErrorKind`](super::ErrorKind) says what sort of failure it is. A cause tells failures of one kind apart, such as
/// a missing file from a missing ROM. A host can also use it to give advice in its own terms.
///
/// ```
/// use romdb::{ErrorCause, ErrorKind, RomId};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// let id: RomId = "material://docs/absent".parse()?;
/// let error = archive.load(&id).unwrap_err();
/// assert_eq!((error.kind(), error.known_cause()), (ErrorKind::NotFound, Some(&ErrorCause::RomNotFound)));
/// # Ok::<(), romdb::Error>(())
/// ```
///
/// In JSON it is `{"name": "rom_not_found"}`. A cause that carries a value also has `detail`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(tag = "name", content = "detail", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCause {
    /// A file or folder does not exist.
    FileNotFound,
    /// The archive has no ROM with that id or digest.
    RomNotFound,
    /// The ROM is too large to be loaded whole. It can be read as a stream.
    TooLargeToLoad,
    /// The stream or file that was being saved could not be read. The archive is not at fault.
    SourceUnreadable,
    /// A file changed while it was being read.
    FileChanged,
    /// The archive has no run with that id.
    RunNotFound,
    /// The archive has no stream with that id, or the stream has no event with that number.
    StreamNotFound,
    /// A stream's id was given where a ROM's is needed.
    StreamGivenAsRom,
    /// A ROM's id was given where a stream's is needed.
    RomGivenAsStream,
    /// Nothing in the archive has that label.
    LabelNotFound,
    /// The history was not imported, or was imported without its original.
    NoOriginal,
    /// An append expected another number. The stream's next event gets this one.
    NextEvent(u64),
    /// Later events repeat the ones that were to be erased. Only this range of numbers can be erased together.
    EventsRepeated {
        /// The first number.
        start: u64,
        /// The number after the last.
        end: u64,
    },
    /// A hold or the least age keeps something from being erased.
    Held,
    /// An erasure broke a hold or the least age, or a stolen key signed it, and the root has not acknowledged that.
    ImproperErasure,
    /// The file exists, but is not a romdb archive.
    NotAnArchive,
    /// The archive mirrors another, so it takes no writes of its own.
    Follower,
    /// Part of the archive's file is damaged or was tampered with.
    ArchiveDamaged,
    /// The archive's index is damaged. A repair makes it anew, with no copy.
    IndexDamaged,
    /// The bytes of some ROMs or runs are damaged, and the rest of the archive is whole.
    ContentLost,
    /// Leaves of the ledger are lost or were tampered with, and a repair could not put them back.
    LeavesLost,
    /// An operation that verifies the archive first found faults in it.
    VerificationFailed,
    /// An object of the remote is damaged or was altered.
    RemoteDamaged,
    /// The archive is a writer, and has commits that the remote lacks.
    RemoteBehind,
    /// The archive and the remote have different leaves from this ledger index on.
    ForkedAt(u64),
    /// A checked read was refused, because no key from outside the archive says whose it is.
    Unpinned,
    /// A change was refused, because no key from outside the archive says whose it is.
    UnpinnedWrite,
    /// The keys that were given do not name this archive.
    UnknownArchive,
    /// The archive has another root key than the one that was to be trusted.
    OtherRoot,
    /// The root key never added the signing key to the archive.
    UnknownKey,
    /// The signing key had the role, but is revoked at that point of the ledger.
    KeyRevoked,
    /// The text is not an unencrypted Ed25519 secret key.
    MalformedSecretKey,
    /// The text is not a public key.
    MalformedPublicKey,
    /// The text is not a verifier key.
    MalformedVerifierKey,
    /// The server's configuration has something other than a hash for a token.
    MalformedTokenHash,
    /// The text is not a checkpoint.
    MalformedCheckpoint,
    /// The text is not a proof.
    MalformedProof,
    /// The text does not name a gate.
    MalformedGate,
    /// The file is not a gate request.
    MalformedGateRequest,
    /// The file is not a signed decision.
    MalformedDecision,
    /// A search pattern is not a regular expression.
    MalformedPattern,
    /// The proof holds, but it is for other bytes than those given.
    OtherBytes,
    /// A decision was signed on a request that differs from what waits at the gate.
    RequestAltered,
    /// A plan calls a capability that is not declared.
    UnknownCapability,
    /// A run that has started needs a capability that this host does not have.
    MissingCapability,
    /// The operation needs this run to have ended.
    RunNotEnded(RunId),
    /// A dump is being saved under another id than the one inside it.
    DumpIdDiffers,
    /// The dump freezes a run that this archive does not hold.
    DumpOfAnotherArchive,
    /// The input is neither records nor a signed history. It may be a chat export.
    NotAHistory,
    /// The JSON is not a list of records that each have a role and content. It may be a chat export.
    MalformedRecords,
    /// A history's record has no timestamp, and no default time was given.
    MissingTimestamp,
    /// A file of AIKernel's scraper was given as a signed history.
    ScraperFile,
    /// A signed history with this id was given as a chat export.
    SignedHistory(RomId),
    /// The source of an import is in no format that romdb knows.
    UnknownFormat,
    /// The source of an import looks like JSON, but does not parse.
    BrokenJson,
    /// The source of an import erased these bytes, but this archive still holds them.
    ErasedAtSource(Digest),
    /// The source of an import erased every version of a conversation, but this archive still holds one.
    VersionsErasedAtSource,
    /// The operation was stopped through a [`Pause`](crate::Pause). That says nothing about the archive.
    Stopped,
    /// The handle was opened before a `fork`, and this process is the child.
    InheritedHandle,
}

impl ErrorCause {
    /// The error code that goes with the cause, if it has one of its own.
    pub(super) fn code(&self) -> Option<&'static str> {
        Some(match self {
            Self::NotAnArchive => "NOT_AN_ARCHIVE",
            Self::Follower => "FOLLOWER",
            Self::RemoteBehind => "ROLLED_BACK",
            Self::ForkedAt(_) => "FORKED",
            Self::KeyRevoked => "KEY_REVOKED",
            Self::Held => "HELD",
            Self::Stopped => "STOPPED",
            Self::InheritedHandle => "INHERITED_HANDLE",
            Self::EventsRepeated { .. } => "EVENTS_REPEATED",
            Self::OtherBytes => "HASH_MISMATCH",
            Self::UnknownCapability | Self::MissingCapability => "DSL_COMPILE_ERROR",
            Self::DumpIdDiffers => "INVALID_DUMP",
            Self::UnknownFormat | Self::BrokenJson => "UNKNOWN_FORMAT",
            _ => return None,
        })
    }

    /// What to do next, in words that suit any host. They name no command, flag or method.
    pub(super) fn help(&self) -> Option<&'static str> {
        Some(match self {
            Self::RomNotFound => "list the archive to see what it has",
            Self::TooLargeToLoad => "read it as a stream, or in ranges",
            Self::FileChanged => "nothing was saved; try again once nothing writes to the file, or save a copy of it",
            Self::RunNotFound => "list the archive's runs to see which it has",
            Self::StreamNotFound => "list the archive's streams to see which it has, and where each ends",
            Self::StreamGivenAsRom => "a stream is read as events, and written by appending to it",
            Self::RomGivenAsStream => {
                "a ROM is saved once and read whole; a stream's id looks like stream://NAMESPACE/NAME"
            }
            Self::LabelNotFound => "a label must match exactly, in case too",
            Self::NoOriginal => "importing the conversation's file again keeps its original",
            Self::NextEvent(_) => {
                "read what the stream has from the expected number on, and then append at the next one"
            }
            Self::EventsRepeated { .. } => "erase that whole range, or the whole stream",
            Self::Held => "only the root key can release a hold or lower the least age",
            Self::ImproperErasure => {
                "keep any backup or follower that still has the content, and then acknowledge the erasure with the root key"
            }
            Self::Follower => "import from it into an archive of your own, or take it over once its writer is gone",
            Self::ArchiveDamaged => "verify the archive to list what is affected; repair it from a backup or a mirror",
            Self::IndexDamaged => "repair the archive, which makes the index anew and needs no copy for that",
            Self::ContentLost => {
                "repair the archive from a backup or a mirror; a writer can also mend a ROM by saving its bytes again"
            }
            Self::LeavesLost => {
                "repair the archive from a backup or a mirror that has those leaves, or import what is left into a new archive"
            }
            Self::VerificationFailed => "verify the archive to list every fault, and repair it",
            Self::RemoteDamaged => {
                "a push that checks every object, from an up-to-date copy of the archive, mends what it can"
            }
            Self::RemoteBehind => "this archive is a writer: a push brings the remote up to date",
            Self::ForkedAt(_) => {
                "the ledger from that leaf on shows this side; to keep its ROMs, import this file where the other side is written"
            }
            Self::Unpinned => {
                "open it with the verifier key that you got from its owner, or accept the risk and open it unpinned"
            }
            Self::UnpinnedWrite => "open it with the verifier key that you got from its owner, or use its root key",
            Self::UnknownArchive => "give the verifier key that you got from the archive's owner",
            Self::UnknownKey => "the root key's holder can add it",
            Self::MalformedSecretKey => "give the file in which the key was saved, or generate a new key",
            Self::MalformedPublicKey => "ask its holder for just that text",
            Self::MalformedVerifierKey => "ask the archive's owner for its verifier key",
            Self::MalformedTokenHash => "it is the hash of the token, never the token",
            Self::MalformedCheckpoint => "give the whole text of an archive's checkpoint, with its signature line",
            Self::MalformedProof => "give the whole text that proving a ROM or a checkpoint gave",
            Self::MalformedGate => "a gate is RUN:N, counted from 1; a suspended run names its open gate",
            Self::MalformedGateRequest => "give the JSON of an open gate's request",
            Self::MalformedDecision => "give the JSON of a decision that was signed on a gate request",
            Self::MalformedPattern => "to look for the text as it is, search for a fixed string",
            Self::OtherBytes => "every byte counts, line ends and encoding too",
            Self::RequestAltered => "the request was altered before it was signed; decide on a new one",
            Self::MissingCapability => "add it to this host, or use the host that has it",
            Self::RunNotEnded(_) => "let it finish, or cancel it",
            Self::DumpIdDiffers => "dump the run again under the id that you want",
            Self::DumpOfAnotherArchive => "write a bundle from that archive, which replays anywhere",
            Self::NotAHistory => "if it is a chat export, import it",
            Self::MalformedRecords => {
                r#"records look like [{"role": "user", "content": "Hello", "timestamp": "2026-06-04T09:30:00Z"}]; if it is a chat export, import it"#
            }
            Self::MissingTimestamp => {
                "add one, or give the history's `generated_at` time to stand in for every missing one"
            }
            Self::ScraperFile => "the scraper's .rom files have a hash of their own; import them instead",
            Self::SignedHistory(_) => "save it as it is, under its own id",
            Self::InheritedHandle => "open the archive again in this process",
            Self::ErasedAtSource(_) => "erase them here too",
            Self::VersionsErasedAtSource => "erase it here too, with all its versions",
            Self::UnknownFormat | Self::BrokenJson => {
                "an import also takes a folder that holds `rom/`, and another archive"
            }
            Self::SourceUnreadable
            | Self::FileNotFound
            | Self::OtherRoot
            | Self::NotAnArchive
            | Self::KeyRevoked
            | Self::Stopped
            | Self::UnknownCapability => {
                return None;
            }
        })
    }
}
