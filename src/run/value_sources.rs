//! Where each text of a run's value came from: the segment that stores the text, and the capability that wrote it.
//!
//! A record that states the whole value, as a run's end and a recap do, uses this to avoid storing a long text twice.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::archive::Reader;
use crate::base::error::{Error, Result};
use crate::format::leaf::Segment;
use crate::format::record::{Output, Patch, Recap, Record, SegmentText, Value};

/// An [`Output`] repeats a text of up to this many bytes. For a longer text it names the segment that holds the text.
const SHORT_TEXT: usize = 256;

#[derive(Default)]
pub(super) struct ValueSources {
    /// For each key whose latest text is long, that text.
    long_texts: HashMap<Arc<str>, StoredText>,
    /// For each key whose latest text came from a capability, the name of that capability.
    pub(super) writers: Value,
}

struct StoredText {
    text: Arc<str>,
    /// The number of the segment that holds the text.
    segment: u64,
}

impl ValueSources {
    /// The sources that `recap` states for `value`, which is the run's value at the recap's gate.
    pub(super) fn from_recap(recap: &Recap, value: &Value) -> Self {
        let long_text = |(key, segment): &(Arc<str>, u64)| {
            Some((key.clone(), StoredText { text: value.shared(key)?.clone(), segment: *segment }))
        };
        Self { long_texts: recap.value.from.iter().filter_map(long_text).collect(), writers: recap.writers.clone() }
    }

    /// Notes a change to the value that is stored in `segment`. `writer` is the capability that made the change, if a
    /// capability did.
    pub(super) fn note_change(&mut self, patch: &Patch, writer: Option<&Arc<str>>, segment: u64) {
        for key in &patch.unset {
            self.long_texts.remove(key);
            self.writers.remove(key);
        }
        for (key, text) in patch.set.iter_shared() {
            match writer {
                Some(writer) if self.writers.shared(key) != Some(writer) => {
                    self.writers.insert(key.clone(), writer.clone())
                }
                Some(_) => {}
                None => _ = self.writers.remove(key),
            }
            if text.len() > SHORT_TEXT {
                self.long_texts.insert(key.clone(), StoredText { text: text.clone(), segment });
            } else {
                self.long_texts.remove(key);
            }
        }
    }

    /// States `value` as a change to the run's `input`. [`expand`] is the inverse.
    pub(super) fn condense(&self, input: &Value, value: &Value) -> Output {
        let Patch { set, unset } = input.diff(value);
        let mut output = Output { from: Vec::new(), patch: Patch { set: Value::new(), unset } };
        for (key, text) in set.iter_shared() {
            match self.long_texts.get(key).filter(|stored| stored.text == *text) {
                Some(stored) => output.from.push((key.clone(), stored.segment)),
                None => output.patch.set.insert(key.clone(), text.clone()),
            }
        }
        output
    }
}

/// The value that `output` stands for in a run that began with `input`. `numbered` finds a segment by its number.
pub(super) fn expand(
    reader: &Reader,
    input: &Value,
    output: &Output,
    numbered: impl Fn(u64) -> Result<Segment>,
) -> Result<Value> {
    let mut value = input.clone();
    value.apply(&output.patch);
    let mut keys_by_segment = BTreeMap::<u64, Vec<_>>::new();
    for (key, seq) in &output.from {
        keys_by_segment.entry(*seq).or_default().push(key);
    }
    for (seq, keys) in keys_by_segment {
        let segment = numbered(seq)?;
        let (run, bytes, mut written) = (&segment.leaf.run, reader.segment_bytes(&segment)?, Value::new());
        for record in SegmentText::parse(&bytes)?.records() {
            match record? {
                Record::Result { patch, .. } => written.overwrite(&patch.set),
                Record::Decision(decision) => written.overwrite(decision.input()),
                _ => {}
            }
        }
        for key in keys {
            let missing = || Error::corrupt(format!("segment {seq} of run {run} lacks a part of the output"));
            value.insert(key.clone(), written.shared(key).ok_or_else(missing)?.clone());
        }
    }
    Ok(value)
}
