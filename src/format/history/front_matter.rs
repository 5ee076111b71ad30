//! Reading a history's YAML front matter as AIKernel does.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::canonical::utf16_order;
use super::refused;
use super::yaml::{self, Document, Mapping, Node};
use crate::base::error::{ErrorCause, Result};
use crate::base::limits;

const FENCE: &str = "\n---\n";
/// The top-level keys that are not metadata.
pub(super) const STRUCTURAL_KEYS: [&str; 4] = ["rom_id", "security", "relations", "signature"];

/// What AIKernel takes from the front matter.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FrontMatter {
    /// The trimmed `rom_id`; empty if there is none.
    pub(crate) id: String,
    /// The trimmed `signature.hash`; empty if there is none.
    pub(crate) hash: String,
    /// The text of every other top-level key, in UTF-16 order.
    pub(super) fields: Vec<(String, String)>,
    /// The targets of `relations`, in UTF-16 order and without repeats.
    pub(super) relations: Vec<String>,
    /// If the front matter ends in a block scalar, that key and its text as romdb 0.1 read it. That release kept a
    /// final line feed which AIKernel does not see.
    pub(super) first_release_field: Option<(String, String)>,
    /// Describes something in the YAML that AIKernel is known to read differently. A hash that does not match may then
    /// be due to that difference, and not to damage.
    pub(super) oddity: Option<&'static str>,
}

impl FrontMatter {
    /// Reads the front matter of a text whose CRLFs are already LFs, and returns the body too.
    pub(crate) fn split(text: &str) -> Result<(Self, &str)> {
        let mut opening = text
            .strip_prefix("---")
            .map(str::chars)
            .ok_or_else(|| refused("a history must begin with a `---` line").with_cause(ErrorCause::NotAHistory))?;
        opening.next();
        let rest = opening.as_str();
        let window = &rest.as_bytes()[..rest.len().min(limits::FRONT_MATTER_BYTES + FENCE.len())];
        let Some(end) = memchr::memmem::find(window, FENCE.as_bytes()) else {
            limits::check("the front matter", rest.len(), limits::FRONT_MATTER_BYTES)?;
            return Err(refused("the front matter has no closing `---` line")
                .with_help("that line must have no space at its end, and lines must end in LF or CRLF"));
        };
        Ok((Self::parse(&rest[..end])?, &rest[end + FENCE.len()..]))
    }

    /// The fields of a stored history's front matter. The body is not read, so the hash is not checked.
    pub(crate) fn fields_of(bytes: &[u8]) -> Result<BTreeMap<String, String>> {
        let is_fence = |at: &usize| matches!(bytes[at + 4..], [b'\n', ..] | [b'\r', b'\n', ..]);
        // `split` skips the opening `---` and the character after it, so the closing line cannot begin among those.
        let fence = memchr::memmem::find_iter(bytes, "\n---").filter(|&at| at > 4).find(is_fence);
        let head = String::from_utf8_lossy(&bytes[..fence.map_or(bytes.len(), |at| bytes.len().min(at + 6))]);
        Ok(Self::split(&super::without_crlf(&head))?.0.fields.into_iter().collect())
    }

    pub(crate) fn field(&self, key: &str) -> Option<&str> {
        self.fields.iter().find(|(name, _)| name == key).map(|(_, text)| text.as_str())
    }

    fn parse(yaml: &str) -> Result<Self> {
        if yaml.contains('\0') {
            return Err(refused("the front matter holds a NUL character"));
        }
        // AIKernel reads YAML 1.1, in which U+0085 ends a line.
        let yaml: Cow<'_, str> =
            if yaml.contains('\u{85}') { yaml.replace('\u{85}', "\n").into() } else { yaml.into() };
        if let Some(root) = written_layout(&yaml) {
            return Ok(Self::from_mapping(root));
        }
        let yaml = yaml::join_surrogates(&yaml);
        let Document { root, oddity } = yaml::read(&yaml)?;
        Ok(Self { oddity, ..Self::from_mapping(root) })
    }

    /// This front matter as romdb 0.1 read it, if that differs. Archives hold histories whose hashes follow that
    /// reading.
    pub(super) fn as_first_release_read_it(&self) -> Option<Self> {
        let (key, text) = self.first_release_field.as_ref()?;
        let mut front = self.clone();
        front.fields.iter_mut().find(|(name, _)| name == key)?.1.clone_from(text);
        Some(front)
    }

    fn from_mapping(mut root: Mapping<'_>) -> Self {
        let id = root.get("rom_id").map_or("", Node::text).trim().to_owned();
        let hash = root.get("signature").map_or("", |signature| signature.member("hash")).to_owned();
        let mut relations: Vec<String> = match root.get("relations") {
            Some(Node::Sequence(items)) => items.iter().map(|item| item.member("target").to_owned()).collect(),
            _ => Vec::new(),
        };
        relations.retain(|target| !target.is_empty());
        relations.sort_by(|left, right| utf16_order(left, right));
        relations.dedup();
        root.retain(|key, _| !key.trim().is_empty() && !STRUCTURAL_KEYS.contains(&key.as_ref()));
        let first_release_field = root.iter().find_map(|(key, node)| match node {
            Node::OpenBlock(text) => Some((key.to_string(), text.to_string())),
            _ => None,
        });
        let mut fields: Vec<_> = root.into_iter().map(|(key, node)| (key.into_owned(), node.text().into())).collect();
        fields.sort_by(|left, right| utf16_order(&left.0, &right.0));
        Self { id, hash, fields, relations, first_release_field, oddity: None }
    }
}

/// Whether YAML reads `key` without quotes as exactly that text.
pub(super) fn is_plain_key(key: &str) -> bool {
    key.len() <= limits::NAME_BYTES
        && key.starts_with(|first: char| first.is_ascii_alphabetic())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !key.eq_ignore_ascii_case("null")
}

/// Whether `text` can stand in single quotes: none of its lines but the first is a YAML document marker.
pub(super) fn stays_in_quotes(text: &str) -> bool {
    let breaks = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
    !text.match_indices(breaks).any(|(at, line_end)| {
        let line = &text[at + line_end.len()..];
        let after = line.strip_prefix("---").or_else(|| line.strip_prefix("..."));
        after.is_some_and(|after| after.starts_with(breaks) || after.starts_with([' ', '\t']))
    })
}

/// Reads front matter that has exactly the layout which AIKernel and romdb write. Returns `None` for any other.
///
/// This is several times as fast as a YAML parser. It also accepts a tag with a line break in it, which AIKernel writes
/// and reads without the indentation that YAML demands.
fn written_layout(yaml: &str) -> Option<Mapping<'_>> {
    let mut root = Mapping::new();
    let one_line = |text: &Cow<'_, str>| !text.contains(['\n', '\r']);
    let mut rest = yaml;
    while !rest.is_empty() {
        if let Some(tags) = rest.strip_prefix("security:\n  tags:\n") {
            rest = tags;
            while let Some(tag) = rest.strip_prefix("    - ") {
                (_, rest) = quoted_line(tag).filter(|(tag, _)| stays_in_quotes(tag))?;
            }
        } else if let Some(line) = rest.strip_prefix("signature:\n  hash: ") {
            let (hash, after) = quoted_line(line).filter(|(hash, _)| one_line(hash))?;
            root.insert("signature".into(), Node::Mapping([("hash".into(), Node::Scalar(hash))].into()));
            rest = after;
        } else {
            let (key, line) = rest.split_once(':').filter(|(key, _)| is_plain_key(key))?;
            let (text, after) = quoted_line(line.strip_prefix(' ')?).filter(|(text, _)| one_line(text))?;
            root.insert(key.into(), Node::Scalar(text));
            rest = after;
        }
    }
    Some(root)
}

/// A single-quoted scalar that ends its line, and the lines after it.
fn quoted_line(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let text = text.strip_prefix('\'')?;
    let mut end = text.find('\'')?;
    let first = end;
    while text[end + 1..].starts_with('\'') {
        end += 2 + text[end + 2..].find('\'')?;
    }
    let (scalar, after) = (&text[..end], &text[end + 1..]);
    let scalar = if end == first { scalar.into() } else { scalar.replace("''", "'").into() };
    Some((scalar, if after.is_empty() { after } else { after.strip_prefix('\n')? }))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    #[test]
    fn both_readers_agree_on_the_written_layout() {
        let pieces = &["'", "''", " ", "\t", "a", ": ", " #", "é", "\"", "\\", "-", "null", "\n", "\u{feff}"];
        let text = || prop::collection::vec(prop::sample::select(pieces), 0..4).prop_map(|pieces| pieces.concat());
        let config =
            Config { cases: 3000, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() };
        let compared = Cell::new(0);
        let outcome = TestRunner::new(config).run(&[text(), text(), text()], |[id, field, hash]| {
            let yaml = format!("rom_id: '{id}'\nb: '{field}'\nsecurity:\n  tags:\nsignature:\n  hash: '{hash}'");
            if let Some(root) = written_layout(&yaml) {
                let parsed = yaml::read(&yaml).unwrap().root;
                prop_assert_eq!(FrontMatter::from_mapping(root), FrontMatter::from_mapping(parsed));
                compared.set(compared.get() + 1);
            }
            Ok(())
        });
        outcome.unwrap();
        assert!(compared.get() > 1000, "{compared:?}");
    }
}
