//! The bytes of a segment: a header line, and then the records of one commit, one to a line.

use serde::{Deserialize, Serialize};

use super::format::later_format;
use super::{Format, Party, Record};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::key::PublicKey;
use crate::base::random;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::format::leaf::RunLeaf;

/// A segment's first line.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    /// The latest earlier segment that holds a decision. A summary follows these links, and skips the segments between.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decided: Option<u64>,
    format: Format,
    /// Keeps anyone from confirming a guess at an erased segment by its digest.
    salt: String,
}

/// Records that are not committed yet.
#[derive(Default)]
pub(crate) struct SegmentBuffer {
    lines: Vec<u8>,
    stage: Option<StatusKind>,
    format: Format,
}

impl SegmentBuffer {
    /// The bytes of a segment that holds only `record`.
    pub(crate) fn single(record: &Record, decided: Option<u64>) -> Result<Vec<u8>> {
        let mut bytes = header(decided, record.format())?;
        write_line(&mut bytes, record).map(|()| bytes)
    }

    pub(crate) fn push(&mut self, record: &Record) -> Result<()> {
        (self.stage, self.format) = (Some(record.stage()), self.format.max(record.format()));
        write_line(&mut self.lines, record)
    }

    /// How many bytes of records are waiting.
    pub(crate) fn len(&self) -> usize {
        self.lines.len()
    }

    /// Empties the buffer, and returns the stage and bytes of a segment that holds its records. `None` if no record is
    /// waiting.
    pub(crate) fn take(&mut self, decided: Option<u64>) -> Result<Option<(StatusKind, Vec<u8>)>> {
        let Some(stage) = self.stage.take() else { return Ok(None) };
        let mut bytes = std::mem::take(&mut self.lines);
        bytes.splice(..0, header(decided, std::mem::take(&mut self.format))?);
        Ok(Some((stage, bytes)))
    }
}

fn header(decided: Option<u64>, format: Format) -> Result<Vec<u8>> {
    let (mut bytes, salt) = (Vec::new(), const_hex::encode(random::bytes::<16>()?));
    write_line(&mut bytes, &Header { decided, format, salt }).map(|()| bytes)
}

fn write_line(out: &mut Vec<u8>, line: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *out, line)
        .map_err(|error| Error::internal("cannot write a record").with_source(error))?;
    out.push(b'\n');
    Ok(())
}

/// A stored segment whose header is checked and whose records are parsed on demand.
pub(crate) struct SegmentText<'a> {
    pub(crate) decided: Option<u64>,
    #[cfg_attr(not(feature = "s3"), allow(dead_code, reason = "only a push asks for it"))]
    pub(crate) format: Format,
    /// One or more lines, without the last line feed.
    lines: &'a [u8],
}

impl<'a> SegmentText<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }

        let (header, lines) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1));
        let Version { format } = parse_line(header)?;
        if Format::numbered(format).is_none() {
            let message = format!("the run's records have format {format}; this romdb reads up to {}", Format::LATEST);
            return Err(Error::unsupported(message));
        }
        let Header { decided, format, salt } = parse_line(header)?;
        match (const_hex::decode_to_array::<_, 16>(&salt), lines.strip_suffix(b"\n")) {
            (Ok(_), Some(lines)) => Ok(Self { decided, format, lines }),
            (Err(_), _) => Err(Error::corrupt("a segment's salt is not 16 bytes in hex")),
            (_, None) => Err(Error::corrupt("a segment has no record, or ends in the middle of one")),
        }
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = Result<Record>> + use<'a> {
        let (lines, mut start) = (self.lines, 0);
        memchr::memchr_iter(b'\n', lines).chain([lines.len()]).map(move |end| {
            let line = &lines[start..end];
            start = end + 1;
            parse_line(line)
        })
    }

    pub(crate) fn first(&self) -> Result<Record> {
        parse_line(&self.lines[..memchr::memchr(b'\n', self.lines).unwrap_or(self.lines.len())])
    }

    pub(crate) fn last(&self) -> Result<Record> {
        parse_line(&self.lines[memchr::memrchr(b'\n', self.lines).map_or(0, |end| end + 1)..])
    }
}

fn parse_line<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T> {
    serde_json::from_slice(line).map_err(|error| {
        later_format("a decision in the run", line)
            .unwrap_or_else(|| Error::corrupt(format!("a run record cannot be read: {:.200}", error.to_string())))
    })
}

/// How a stored segment ends.
pub(crate) struct SegmentEnd {
    /// The segment's last record.
    pub(crate) record: Record,
    /// The latest earlier segment that holds a decision.
    pub(crate) decided: Option<u64>,
}

/// A segment's bytes, and what the ledger says about the segment. The code that builds this must have checked `bytes`
/// against `leaf.digest`, and the leaf against the ledger.
pub(crate) struct SegmentFacts {
    pub(crate) leaf: RunLeaf,
    /// The leaf hash.
    pub(crate) hash: Digest,
    /// When it was committed.
    pub(crate) time: Timestamp,
    /// The key that committed the segment.
    pub(crate) key: PublicKey,
    /// The name of the key that signed the segment's decision. In a segment with no decision, this is the name of
    /// `key`.
    pub(crate) signer: String,
    pub(crate) bytes: Vec<u8>,
}

impl SegmentFacts {
    /// Who committed the segment, which holds no decision.
    pub(crate) fn committer(&self) -> Party {
        Party { key_name: self.signer.clone(), subject: self.leaf.by.clone() }
    }
}

/// Checks one segment against its leaf, with no plan at hand. `before` is the stage of the run's previous segment.
///
/// Returns the decider's key if the segment is a decision; the caller checks that it had the `approve` role.
pub(crate) fn check_segment(
    origin: &str,
    leaf: &RunLeaf,
    before: Option<StatusKind>,
    bytes: &[u8],
) -> Result<Option<PublicKey>> {
    SegmentText::parse(bytes)?.check(origin, leaf, before, |_| Ok(()))
}

impl SegmentText<'_> {
    /// As [`check_segment`], and gives each record to `each` once that record has passed.
    pub(crate) fn check(
        &self,
        origin: &str,
        leaf: &RunLeaf,
        before: Option<StatusKind>,
        mut each: impl FnMut(Record) -> Result<()>,
    ) -> Result<Option<PublicKey>> {
        let fault = |what: &str| Err(Error::corrupt(format!("segment {} of run {} {what}", leaf.seq, leaf.run)));
        if !may_follow(before, leaf.stage) {
            return fault("cannot follow the one before it");
        }
        let mut decider = None;
        let mut records = self.records().enumerate().peekable();
        while let Some((position, record)) = records.next() {
            let record = record?;
            if record.stage() != if records.peek().is_some() { StatusKind::Running } else { leaf.stage } {
                return fault("does not end as its leaf says");
            }
            if matches!(record, Record::Start(_)) != (leaf.seq == 0 && position == 0) {
                return fault("breaks the rule that a run has one start, as its first record");
            }
            match &record {
                Record::Start(start)
                    if start.plans.first().map(|pin| &pin.id) != leaf.plan.as_ref() || start.uses() != leaf.uses =>
                {
                    return fault("uses other ROMs than its leaf lists");
                }
                // A key with only the `approve` role may commit a decision, so no other record may share its segment.
                Record::Decision(_) if position != 0 => return fault("holds more than its decision"),
                Record::Decision(decision) => {
                    let Some(suspension) = leaf.prev.filter(|_| *decision.gate().run() == leaf.run) else {
                        return fault("holds a decision on another run");
                    };
                    decision.check_signature(origin)?;
                    decision.check_leaf(suspension)?;
                    decider = Some(decision.key());
                }
                _ => {}
            }
            if leaf.decider != decider {
                return fault("has another decider than its leaf names");
            }
            each(record)?;
        }
        Ok(decider)
    }
}

/// Whether a segment with `stage` may come after one with the stage `before`. Only a gate is followed by a decision,
/// and a gate is followed only by its decision or a cancellation.
fn may_follow(before: Option<StatusKind>, stage: StatusKind) -> bool {
    let decides = stage.is_decision();
    match before {
        Some(before) if !before.may_precede(stage) => false,
        Some(StatusKind::Suspended) => decides || stage == StatusKind::Cancelled,
        _ => !decides,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::ErrorKind;

    #[test]
    fn a_stored_decision_in_a_later_format_is_not_damage() {
        let kind = |format: u64| {
            let line = format!(r#"{{"decision":{{"details":{{"added":[],"format":{format}}}}}}}"#);
            parse_line::<Record>(line.as_bytes()).unwrap_err().kind()
        };
        assert_eq!([kind(2), kind(3)], [ErrorKind::Corrupt, ErrorKind::UnsupportedVersion]);
    }
}
