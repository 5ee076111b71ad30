//! Stored bytes and their proofs, as files.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tokio::time::Instant;

use super::fields::Fields;
use super::{Visit, pages};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::stream_id::AnyId;
use crate::server::connection::Liveness;
use crate::server::refusal::Refusal;
use crate::server::request::Gateway;
use crate::worldspace::{Part, View};

/// Gives the ROM `id`, or event `seq` of the stream `id`; with `proof`, its proof. For a run, it gives the open gate.
pub(super) const DOWNLOAD: &str = "/ui/download";
/// How much is read at a time, and so how much memory one download takes.
const PART_BYTES: usize = 4 << 20;

/// What is being downloaded.
#[derive(Clone)]
struct File {
    id: AnyId,
    seq: Option<u64>,
    is_proof: bool,
}

impl File {
    fn named_by(fields: &Fields) -> Result<Self> {
        Ok(Self { id: fields.require("id")?, seq: fields.number("seq")?, is_proof: fields.get("proof").is_some() })
    }

    fn read(&self, view: &View, offset: usize) -> Result<Part> {
        match (&self.id, self.seq) {
            (AnyId::Rom(rom), _) if self.is_proof => view.prove_rom(rom).map(Part::whole),
            (AnyId::Rom(rom), _) => view.read_rom(rom, offset, PART_BYTES),
            (AnyId::Stream(stream), Some(seq)) if self.is_proof => view.prove_event(stream, seq).map(Part::whole),
            (AnyId::Stream(stream), Some(seq)) => view.read_event(stream, seq, offset, PART_BYTES),
            (AnyId::Stream(_), None) => Err(Error::invalid("the field `seq` is missing")),
            (AnyId::Run(run), _) => view.open_gate(run)?.request.to_json().map(Part::whole),
        }
    }

    /// A name that is safe in a header and in any folder. It keeps letters and digits, and no sign that could hide its end.
    fn name(&self) -> String {
        let name = match (&self.id, self.seq) {
            (AnyId::Rom(rom), _) => rom.path(),
            (AnyId::Stream(stream), seq) => format!("{}-{}", stream.name(), seq.unwrap_or_default()),
            (AnyId::Run(run), _) => format!("{run}-request.json"),
        };
        let last = name.rsplit('/').next().unwrap_or_default().chars();
        let name: String = last.map(|it| if it.is_alphanumeric() || "._- ".contains(it) { it } else { '_' }).collect();
        name + if self.is_proof { ".proof" } else { "" }
    }
}

pub(super) async fn answer(
    gateway: &Arc<Gateway>,
    token_hash: Digest,
    visit: impl FnOnce(View) -> Visit + Send + 'static,
    head: &Parts,
) -> Result<Response, Refusal> {
    let begin = move |view| {
        let visit = visit(view);
        let begun = File::named_by(&visit.fields).and_then(|file| Ok((file.read(&visit.view, 0)?, file)));
        begun.map_err(|error| Box::new(pages::failed(&visit, error)))
    };
    let (first, file) = match gateway.work(token_hash, Instant::now() + gateway.config.request_timeout, begin).await? {
        Ok(begun) => begun,
        Err(page) => return Ok(*page),
    };
    let name = percent_encoding::utf8_percent_encode(&file.name(), percent_encoding::NON_ALPHANUMERIC).to_string();
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (header::CONTENT_LENGTH, first.size.to_string()),
    ];
    // Each later part is a request of its own to the Worldspace, so a revocation or an erasure ends the download.
    let (gateway, liveness) = (gateway.clone(), head.extensions.get::<Liveness>().cloned());
    let rest = futures_util::stream::try_unfold(first.next_offset, move |offset| {
        let (gateway, file) = (gateway.clone(), file.clone());
        liveness.iter().for_each(Liveness::note_progress);
        async move {
            let Some(offset) = offset else { return Ok(None) };
            let deadline = Instant::now() + gateway.config.request_timeout;
            let part = gateway.work(token_hash, deadline, move |view| file.read(&view, offset)).await;
            let part = part.map_err(|refusal| refusal.logged().1).and_then(|part| part);
            part.inspect_err(|error| tracing::warn!(?error, "a download is cut off"))
                .map(|it| Some((it.bytes, it.next_offset)))
        }
    });
    let parts = futures_util::stream::iter([Ok(first.bytes)]).chain(rest);
    Ok((headers, Body::from_stream(parts)).into_response())
}
