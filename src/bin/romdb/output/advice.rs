//! What to do about an error, in terms of commands and flags. The library's own advice names neither.

use romdb::{Error, ErrorCause};

/// Gives `error` the command line's advice for its cause, unless a command has already given its own.
pub fn advised(error: &Error) -> Error {
    match error.known_cause().and_then(advice_for) {
        Some(advice) => error.clone().with_default_help(advice),
        None => error.clone(),
    }
}

fn advice_for(cause: &ErrorCause) -> Option<String> {
    let advice = match cause {
        ErrorCause::RomNotFound => "`romdb ls` lists what it has",
        ErrorCause::RunNotFound => "`romdb runs` lists them",
        ErrorCause::StreamNotFound => "`romdb streams` lists the streams, and how many events each has",
        ErrorCause::StreamGivenAsRom => "`romdb events` reads a stream, and `romdb append` adds to one",
        ErrorCause::RomGivenAsStream => {
            "`romdb get` reads a ROM, and `romdb put` saves one; a stream's id looks like stream://NAMESPACE/NAME"
        }
        ErrorCause::LabelNotFound => {
            "a label must match exactly, in case too; `romdb label ID` lists the labels of an id"
        }
        ErrorCause::NoOriginal => {
            "`romdb import` of the conversation's file keeps its original, also if the history is there already"
        }
        ErrorCause::NextEvent(next) => &format!(
            "`romdb events STREAM --from N` shows what the stream has from number N on; to go on from its end, give only what it lacks, with `--at {next}`"
        ),
        ErrorCause::EventsRepeated { start, end } => {
            &format!("`romdb erase STREAM --events {start}..{end}` erases them together")
        }
        ErrorCause::Held => "`romdb holds` lists the holds, and the root key can end one with `romdb release`",
        ErrorCause::ImproperErasure => {
            "keep a copy of any backup, remote or follower that still has the content; then the root key accepts the \
             erasure with `romdb acknowledge INDEX --reason TEXT`, for each leaf that `romdb verify` lists"
        }
        ErrorCause::Follower => {
            "import from it into an archive of your own, or `romdb pull --take-over` once its writer is gone"
        }
        ErrorCause::ArchiveDamaged => {
            "`romdb verify` lists what is affected; `romdb repair --from BACKUP_OR_REMOTE` restores it"
        }
        ErrorCause::IndexDamaged => "`romdb repair` makes the index anew, and needs no copy for that",
        ErrorCause::ContentLost => {
            "`romdb repair --from BACKUP_OR_REMOTE` restores it; a writer can also `romdb put` a ROM's right bytes again"
        }
        ErrorCause::LeavesLost => {
            "`romdb repair --from BACKUP_OR_REMOTE` restores them from a copy that has them; with no such copy, \
             `romdb --db NEW import ARCHIVE` salvages the ROMs that are left"
        }
        ErrorCause::VerificationFailed => "`romdb verify` lists every fault, and `romdb repair` mends damage",
        ErrorCause::RemoteDamaged => {
            "`romdb push --check-all` from an up-to-date copy of the archive mends what it can"
        }
        ErrorCause::RemoteBehind => "this archive is a writer: `romdb push` brings the remote up to date",
        ErrorCause::ForkedAt(index) => &format!(
            "`romdb ledger --from {index}` shows this side; to keep its ROMs, import this file where the other side is written"
        ),
        ErrorCause::Unpinned => {
            "give the verifier key that you got from its owner (`--trust`), or accept the risk (`--unpinned`)"
        }
        ErrorCause::UnpinnedWrite => {
            "give the verifier key that you got from its owner (`--trust`), or use its root key"
        }
        ErrorCause::UnknownArchive => "give the verifier key that you got from the archive's owner (`--trust`)",
        ErrorCause::UnknownKey => "the root key's holder can add it with `romdb key add`",
        ErrorCause::MalformedSecretKey => "make one with `romdb key new FILE` or `openssl genpkey -algorithm ed25519`",
        ErrorCause::MalformedPublicKey => "copy just that from its holder's `romdb key show`",
        ErrorCause::MalformedVerifierKey => "`romdb key show` prints an archive's verifier key",
        ErrorCause::MalformedTokenHash => "it is the hash of the token, never the token; `romdb token NAME` makes both",
        ErrorCause::MalformedCheckpoint => "`romdb checkpoint` prints an archive's newest",
        ErrorCause::MalformedProof => "`romdb prove` prints one",
        ErrorCause::MalformedGate => {
            "a gate is a run's id and a number, so the first gate of the run `monday` is `monday:1`; \
             `romdb runs --status suspended` lists the open ones"
        }
        ErrorCause::MalformedGateRequest => "`romdb gate GATE -o FILE` writes one",
        ErrorCause::MalformedDecision => "`romdb approve --request FILE -o FILE` writes one",
        ErrorCause::MalformedPattern => "to look for the text as it is, use --fixed-strings",
        ErrorCause::OtherBytes => {
            "every byte counts, line ends and encoding too; `romdb get ROM -o FILE` writes them exactly"
        }
        ErrorCause::RequestAltered => "the request was altered before it was signed; write a new one with `romdb gate`",
        ErrorCause::MissingCapability => "declare it in romdb.toml, or use the host that has it",
        ErrorCause::RunNotEnded(run) => &format!("let it finish, or end it with `romdb cancel {run}`"),
        ErrorCause::DumpIdDiffers => "`romdb dump RUN --id ID` makes a dump under another name",
        ErrorCause::DumpOfAnotherArchive => "`romdb dump RUN -o BUNDLE` there writes a bundle, which replays anywhere",
        ErrorCause::NotAHistory => "for a chat export, use `romdb import`",
        ErrorCause::MalformedRecords => {
            r#"records look like [{"role": "user", "content": "Hello", "timestamp": "2026-06-04T09:30:00Z"}]; for a chat export, use `romdb import`"#
        }
        ErrorCause::MissingTimestamp => "add one, or give `--generated-at` to stand in for every missing one",
        ErrorCause::ScraperFile => "the scraper's .rom files have a hash of their own; `romdb import` reads them",
        ErrorCause::SignedHistory(id) => &format!("save it as it is with `romdb put`, under its id, {id}"),
        ErrorCause::ErasedAtSource(digest) => &format!("`romdb erase {digest} --reason …` removes them"),
        ErrorCause::VersionsErasedAtSource => "`romdb erase --all-versions` removes it",
        ErrorCause::UnknownFormat | ErrorCause::BrokenJson => {
            "`import` also takes a folder that holds `rom/`, and another archive"
        }
        _ => return None,
    };
    Some(advice.to_owned())
}
