//! Storing the new lines of a transcript that an agent is still writing.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Serialize;

use super::ImportOptions;
use super::chat::{self, Found, NoRelatedFiles};
use super::files::{magic, selection, zips, zstd};
use super::histories::HistoryMaker;
use super::original::{
    Named, Planner, Reuse, Shape, Source, Spool, is_stale, not_a_transcript, stream_of_unknown, too_contended,
};
use super::pipeline::cannot_read;
use super::stop::ReadError;
use crate::archive::Archive;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::stream_id::StreamId;
use crate::base::time::Timestamp;
use crate::format::leaf::Role;

/// What [`Archive::capture_transcript`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Captured {
    /// The transcript's stream. `None` if the file is missing, has no complete line, does not show yet which conversation
    /// it is, or is of a conversation that is erased.
    pub stream: Option<StreamId>,
    /// How many lines this call stored.
    pub stored: u64,
    /// How many of the file's lines are not in the archive, because they were erased or may have been.
    pub withheld: u64,
    /// Whether the file had been changed in the middle, so that its new form now follows the earlier events.
    pub rewritten: bool,
}

pub(in crate::transfer) fn run(archive: &Archive, path: &Path, options: &ImportOptions) -> Result<Captured> {
    options.check_for_files()?;
    archive.require_role(Role::Write)?;
    let mut vain_rounds = 0;
    loop {
        match attempt(archive, path, options.namespace_or_default()) {
            Ok(Some(captured)) => return Ok(captured),
            Err(error) if !is_stale(&error) => return Err(error),
            _ => vain_rounds += 1,
        }
        too_contended(vain_rounds)?;
    }
}

/// Gives `None` if the file must be read again.
fn attempt(archive: &Archive, path: &Path, namespace: &str) -> Result<Option<Captured>> {
    let (leaves_before, about) = (archive.checkpoint()?.size(), |error: Error| error.with_context(path.display()));
    let bytes = copy_of(path)?;
    if zips::is_zip(&magic(&mut bytes.read_from(0)).map_err(|error| cannot_read(path, error))?) {
        return Err(about(not_a_transcript()));
    }
    let source = Source::of_complete_lines(bytes).map_err(about)?;
    if source.is_empty() {
        source.require_unfinished().map_err(about)?;
        return Ok(Some(Captured::default()));
    }
    let named = match name(archive, &source, path, namespace) {
        Ok(Some(named)) => named,
        Ok(None) => return Ok(Some(Captured::default())),
        Err(error) if error.kind() == ErrorKind::Erased => {
            return Ok(Some(Captured { withheld: source.len(), ..Captured::default() }));
        }
        Err(error) => return Err(about(error)),
    };
    let mut planner = Planner::new(archive)?;
    let plan = planner.plan(&named, &source, Reuse::PresentForm).map_err(about)?;
    // Another writer may have stored a newer form of the file than the one that was read here.
    if plan.is_rewritten && planner.forms(&named.stream)?.last_leaf >= Some(leaves_before) {
        return Ok(None);
    }
    let (append, _) = planner.events(archive, &named.stream, &source, &plan)?;
    // An append of nothing still gives the stream the handle's labels.
    archive.append_one(append)?;
    Ok(Some(Captured {
        stream: Some(named.stream),
        stored: plan.new_lines(&source),
        withheld: plan.withheld.iter().map(|lines| lines.end - lines.start).sum(),
        rewritten: plan.is_rewritten,
    }))
}

/// The bytes that the file has now, unpacked if it is compressed. A file that is missing has none.
fn copy_of(path: &Path) -> Result<Spool> {
    let mut bytes = Spool::default();
    // Opening a pipe could wait for ever, so the kind of file is checked first.
    let opened = path.metadata().and_then(|metadata| metadata.is_file().then(|| File::open(path)).transpose());
    let file = match opened {
        Ok(Some(file)) => file,
        Ok(None) => return Err(Error::invalid(format!("the transcript {} is not a file", path.display()))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(bytes),
        Err(error) => return Err(cannot_read(path, error)),
    };
    let mut file = zstd::unpacked(file).map_err(|error| error.with_context(path.display()))?;
    io::copy(&mut file.by_ref(), &mut bytes).map_err(|error| cannot_read(path, error))?;
    Ok(bytes)
}

/// The stream that an import of the file would choose, or `None` if that depends on lines which are still to come.
///
/// The error is *erased* if an import would skip the conversation for that reason.
fn name(archive: &Archive, source: &Source, path: &Path, namespace: &str) -> Result<Option<Named>> {
    let (mut shape, mut first, stem) = (Shape::Lines, None, selection::stem(path));
    let outcome = chat::read(source.read(), &NoRelatedFiles, &mut |found| {
        match found {
            Found::Source(_, its_shape) => shape = its_shape,
            Found::Conversation { format, read, .. } if first.is_none() => first = Some((format, read)),
            _ => {}
        }
        Ok(())
    });
    let Some((format, conversation)) = first else {
        return match outcome {
            Err(ReadError::Fault(error)) if error.kind() != ErrorKind::Invalid => Err(error),
            _ => {
                let path = path.canonicalize().map_err(|error| cannot_read(path, error))?;
                stream_of_unknown(namespace, &path, &stem).map(Some)
            }
        };
    };
    if shape != Shape::Lines {
        return Err(not_a_transcript());
    }
    let conversation = conversation?;
    HistoryMaker::new(namespace, Timestamp::UNIX_EPOCH, Some(archive))?.admit(&conversation, format, &stem)?;
    let named = Named::new(namespace, &conversation, format, &stem, shape)?;
    Ok((named.is_by_id() || conversation.has_prompt()).then_some(named))
}
