//! Checking a history's Markdown against the hash, id and `source_kind` in its front matter.

use super::front_matter::FrontMatter;
use super::turn::{with_lf_only, without_crlf};
use super::{History, SOURCE_KIND, canonical, refused, require_history};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::limits;

/// The line of a front matter that marks a `.rom` file of AIKernel's scraper.
const SCRAPER_TAG: &str = "\n    - 'scraped'\n";

/// Checks that `markdown` is a history that is signed as `id`. The result has no turn boundaries.
pub(super) fn history(id: &RomId, markdown: String) -> Result<History> {
    require_history(id)?;
    limits::check("the history", markdown.len(), limits::ROM_BYTES)?;
    let text = without_crlf(&markdown);
    let (front, body) = FrontMatter::split(&text)?;
    for (key, value) in [("rom_id", &front.id), ("signature.hash", &front.hash)] {
        if value.is_empty() {
            return Err(refused(format!("the front matter has no `{key}`")));
        }
    }
    let yaml = &text[..text.len() - body.len()];
    let (front, hash) = require_hash(front, yaml, with_lf_only(body).trim())?;
    if front.id != id.as_str() {
        return Err(refused(format!("the history is signed as {:.600}, not {id}", front.id))
            .with_help("its hash covers its id, so save it under that one"));
    }
    if front.field("source_kind") != Some(SOURCE_KIND) {
        return Err(refused(format!("the front matter's `source_kind` must be `{SOURCE_KIND}`")));
    }
    Ok(History { id: id.clone(), markdown, hash, front, boundaries: None, warnings: Vec::new() })
}

/// Refuses a history that does not match its embedded hash. Otherwise returns the front matter and that hash.
///
/// romdb 0.1 read some YAML differently. If only that reading gives the hash, the front matter is returned as 0.1 read
/// it.
fn require_hash(front: FrontMatter, yaml: &str, body: &str) -> Result<(FrontMatter, Digest)> {
    let is_embedded = |hash: Digest| front.hash.strip_prefix("sha256:").is_some_and(|it| it.as_bytes() == hash.hex());
    let hash = canonical::hash(&front, body);
    if is_embedded(hash) {
        return Ok((front, hash));
    }
    let earlier = front.as_first_release_read_it().map(|front| (canonical::hash(&front, body), front));
    if let Some((hash, front)) = earlier.filter(|&(hash, _)| is_embedded(hash)) {
        return Ok((front, hash));
    }
    if yaml.contains(SCRAPER_TAG) {
        return Err(
            refused("it has the scraper's tag, and not the hash of a history").with_cause(ErrorCause::ScraperFile)
        );
    }
    let message = format!("the history says that its hash is {:.80}, but it is {hash}", front.hash);
    Err(match front.oddity {
        Some(oddity) => refused(format!("{message}; its front matter has {oddity}, which AIKernel may read otherwise"))
            .with_help("write each key and value as plain or quoted text, and sign it again"),
        None => {
            RomKind::History.with_aikernel_code(Error::corrupt(message)).with_help("it was changed after it was signed")
        }
    })
}
