//! `prove` and `check-proof`: writing a proof, and checking one with no archive.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use romdb::{
    AsOf, ConsistencyProof, Error, ErrorKind, Proof, ProofKind, ProvenRom, Reader, Result, RomPrefix, RomRef, StreamId,
    VerifierKey, limits,
};
use serde_json::json;

use super::{emit, event_proof, prefix_proof, read_checkpoint};
use crate::context::Context;
use crate::input::Input;
use crate::output::{Text, style, time};
use crate::roms::suggest_prefix;

#[derive(clap::Args)]
pub struct Prove {
    /// Its id, its path or sha256:HEX; or a prefix that ends in a slash, for every ROM under it; or a stream, with --event
    #[arg(value_name = "TARGET", required_unless_present = "since", conflicts_with = "since")]
    rom: Option<String>,
    /// The number of the stream's event to prove. The proof shows nothing of any other event
    #[arg(long, value_name = "N", conflicts_with = "since")]
    event: Option<u64>,
    /// Prove instead that the archive has every leaf of this checkpoint, unchanged
    #[arg(long, value_name = "CHECKPOINT_FILE")]
    since: Option<PathBuf>,
    /// Write to this file, whole or not at all
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Prove {
    pub fn run(self, context: &Context) -> Result<()> {
        let proof = match (&self.since, self.event) {
            (Some(path), _) => {
                let old = read_checkpoint(path)?;
                context.ledger_reader()?.prove_since(&old)?.to_string()
            }
            (None, Some(seq)) => {
                let stream = self.rom.unwrap_or_default().parse()?;
                // The proof has the event's salt, which is part of its content.
                context.reader()?.prove_event(&stream, seq)?.to_string()
            }
            (None, None) => {
                let text = self.rom.unwrap_or_default();
                if text.starts_with(StreamId::PREFIX) {
                    return Err(Error::new(ErrorKind::Invalid, "a stream is proved one event at a time")
                        .with_help("give the event's number with --event N"));
                }
                match (text.parse::<RomPrefix>(), text.parse::<RomRef>()) {
                    (Ok(prefix), rom) => prove_prefix(&context.ledger_reader()?, &prefix, rom.ok())?,
                    (Err(error), Err(_)) if text.ends_with('/') => return Err(error),
                    (Err(_), rom) => {
                        let (rom, reader) = (rom?, context.ledger_reader()?);
                        reader.prove(&rom).map_err(|error| suggest_prefix(&reader, &rom, error))?.to_string()
                    }
                }
            }
        };
        emit(context, self.output.as_deref(), &proof, &json!({ "proof": proof }))
    }
}

/// Proves what is under `prefix`. An id may also be written with a slash after it, so if nothing is under the prefix,
/// the same text read as `rom` is proved.
fn prove_prefix(reader: &Reader, prefix: &RomPrefix, rom: Option<RomRef>) -> Result<String> {
    let is_absent = |error: &Error| error.kind() == ErrorKind::NotFound;
    match (reader.prove_prefix(prefix), rom) {
        (Err(absent), Some(rom)) if is_absent(&absent) => reader
            .prove(rom)
            .map(|proof| proof.to_string())
            .map_err(|error| if is_absent(&error) { absent } else { error }),
        (proof, _) => Ok(proof?.to_string()),
    }
}

#[derive(clap::Args)]
pub struct CheckProof {
    /// What `romdb prove` printed
    proof: PathBuf,
    /// The ROM's or the event's bytes; for the proof of a prefix, the folder; for a proof made with --since, that checkpoint
    #[arg(value_name = "FILE_OR_FOLDER", required_unless_present = "no_content")]
    file: Option<PathBuf>,
    /// Check only which digest was saved under which name, as for an erased ROM
    #[arg(long, conflicts_with = "file")]
    no_content: bool,
    /// Require the proof to be of exactly this prefix
    #[arg(long, value_name = "PREFIX")]
    prefix: Option<String>,
}

impl CheckProof {
    pub fn run(self, context: &Context) -> Result<()> {
        if self.proof == Path::new("-") && self.file.as_ref() == Some(&self.proof) {
            return Err(Error::new(ErrorKind::Invalid, "the proof and the file cannot both be standard input"));
        }
        let input = Input::read(&self.proof, limits::PROOF_BYTES)?;
        let (text, in_proof) = (input.text()?, |error: Error| error.with_context(&input.name));
        match ProofKind::of(&text) {
            ProofKind::Prefix => {
                let expected = self.prefix.as_deref().map(str::parse).transpose()?;
                prefix_proof::check(context, &text.parse().map_err(in_proof)?, expected, self.file.as_deref())
            }
            _ if self.prefix.is_some() => {
                Err(Error::new(ErrorKind::Invalid, format!("{} is not the proof of a prefix", input.name)))
            }
            ProofKind::Event => event_proof::check(context, &text.parse().map_err(in_proof)?, self.file.as_deref()),
            ProofKind::Consistency => self.consistency(context, &text.parse().map_err(in_proof)?),
            _ => self.rom(context, &text.parse().map_err(in_proof)?),
        }
    }

    fn rom(&self, context: &Context, proof: &Proof) -> Result<()> {
        let trust = trust(context, proof.checkpoint().origin())?;
        let rom = match &self.file {
            Some(file) => check_file(proof, &trust, file)?,
            None => proof.check_leaf(&trust)?,
        };
        let out = &context.out;
        if out.is_json() {
            let mut json = json!(rom);
            (json["ok"], json["content_checked"]) = (true.into(), self.file.is_some().into());
            return out.json(&json);
        }
        let unchecked = style::warning(if self.file.is_some() { "" } else { " (no content was checked)" });
        out.line(style::good("proved ") + rom.id.as_str() + unchecked)?;
        let subject = if rom.saved_by == rom.key_name { String::new() } else { format!(", for {}", rom.saved_by) };
        let saved = format!("{} by {}{subject}", time(rom.saved_at), rom.key_name);
        let fields = [("digest", style::plain(rom.digest)), ("saved", saved.into()), ("key", style::plain(rom.key))];
        out.fields(fields.into_iter().chain(as_of(&rom.as_of)))
    }

    fn consistency(&self, context: &Context, proof: &ConsistencyProof) -> Result<()> {
        let file = self.file.as_deref().ok_or_else(|| {
            Error::new(ErrorKind::Invalid, "this is a consistency proof, and needs the checkpoint that it starts from")
        })?;
        let old = read_checkpoint(file)?;
        let shown = proof.check(&trust(context, proof.checkpoint().origin())?, &old)?;
        let (out, old_size, size) = (&context.out, old.size(), shown.checkpoint.size());
        if out.is_json() {
            return out.json(&json!({ "ok": true, "old_size": old_size, "size": size, "as_of": shown }));
        }
        out.line(style::good("proved ") + format!("that the ledger only grew, from {old_size} to {size} leaves"))?;
        out.fields(as_of(&shown))
    }
}

fn check_file(proof: &Proof, trust: &VerifierKey, path: &Path) -> Result<ProvenRom> {
    if path == Path::new("-") {
        return proof.check_file(trust, io::stdin().lock());
    }
    if path.is_dir() {
        let message = format!("this is the proof of one ROM, and {} is a folder", path.display());
        return Err(
            Error::new(ErrorKind::Invalid, message).with_help("`romdb prove PREFIX/` makes a proof for a folder")
        );
    }
    let file = File::open(path).map_err(|error| Error::io(format!("cannot read {}", path.display()), error))?;
    proof.check_file(trust, file)
}

/// The verifier key to check a proof against: the one given with `--trust`, or else the user's own key. The user's key
/// passes the check only if it is the archive's root.
pub fn trust(context: &Context, origin: &str) -> Result<VerifierKey> {
    if let Some(trust) = context.trust()? {
        return Ok(trust);
    }
    let key = context.key_if_any()?.ok_or_else(|| {
        Error::new(ErrorKind::Untrusted, "signatures show nothing without a key to check them against")
            .with_help("give the verifier key that you got from the archive's owner with --trust")
    })?;
    context.out.note("no --trust was given, so your own key must be the archive's root");
    VerifierKey::new(origin, key.public_key())
}

pub fn as_of(AsOf { checkpoint, signed_by, root_signed_size, .. }: &AsOf) -> Vec<(&'static str, Text)> {
    let (origin, size) = (checkpoint.origin(), checkpoint.size());
    let mut limit = "a later revocation would not show here".to_owned();
    if *root_signed_size < size {
        limit = format!("{limit}; that there was none after size {root_signed_size} is {signed_by}'s word");
    }
    vec![("trusted as of", format!("{origin}, size {size}, signed by {signed_by}").into()), ("", style::dim(limit))]
}
