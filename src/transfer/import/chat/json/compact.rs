//! Writing a JSON value on one line, in a form that does not depend on the source's spacing or order of keys.

use super::{Cursor, Json};

/// How deeply a value may be nested and still be written out.
const LEVELS: usize = 128;

/// A value is nested too deeply to be written out.
pub(crate) struct TooDeep;

impl Json<'_> {
    /// Appends the value on one line with no spaces, and with its keys in code point order. A repeated key stays
    /// repeated. After an error, `line` is as it was.
    pub(crate) fn write_compact(self, line: &mut String) -> Result<(), TooDeep> {
        let start = line.len();
        self.write_within(line, LEVELS).inspect_err(|_| line.truncate(start))
    }

    fn write_within(self, line: &mut String, levels: usize) -> Result<(), TooDeep> {
        let source = self.source;
        if self.is_collection() && levels == 0 {
            return Err(TooDeep);
        }
        if self.is_object() {
            // The members are held as source texts and decoded for each comparison, because decoded keys would take
            // more memory.
            let mut cursor = Cursor(&source[1..]);
            let mut members: Vec<_> = std::iter::from_fn(|| cursor.value().zip(cursor.value())).collect();
            let key = |name| Self::new(name, None).text();
            members.sort_unstable_by(|a, b| key(a.0).cmp(&key(b.0)).then(a.0.as_ptr().cmp(&b.0.as_ptr())));
            line.push('{');
            for (index, (name, value)) in members.into_iter().enumerate() {
                line.push_str(if index == 0 { "" } else { "," });
                Self::new(name, None).write_within(line, levels)?;
                line.push(':');
                Self::new(value, None).write_within(line, levels - 1)?;
            }
            line.push('}');
        } else if self.is_list() {
            line.push('[');
            for (index, item) in self.items().enumerate() {
                line.push_str(if index == 0 { "" } else { "," });
                item.write_within(line, levels - 1)?;
            }
            line.push(']');
        } else if self.is_text() {
            // Only `\u` and `\/` escapes can be spelt another way, so a string with neither is copied as it is.
            match (source.contains("\\u") || source.contains("\\/")).then(|| self.text()).flatten() {
                Some(text) => write_quoted(line, &text),
                None => line.push_str(source),
            }
        } else if let Some(Ok(float)) = source.contains(['.', 'e', 'E']).then(|| source.parse::<serde_json::Number>()) {
            // A number with more digits than a float holds stays as it is written.
            let shortest = float.to_string();
            line.push_str(if significant_digits(&shortest) == significant_digits(source) { &shortest } else { source });
        } else {
            // An integer keeps all its digits, however many.
            line.push_str(if source == "-0" { "0" } else { source });
        }
        Ok(())
    }
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

/// Appends `text` as a JSON string.
pub(crate) fn write_quoted(line: &mut String, mut text: &str) {
    /// A long text is escaped a part at a time, so that it needs no second copy.
    const PART_BYTES: usize = 1 << 16;
    line.push('"');
    while !text.is_empty() {
        let (part, rest) = text.split_at(text.floor_char_boundary(PART_BYTES));
        let quoted = serde_json::Value::from(part).to_string();
        line.push_str(&quoted[1..quoted.len() - 1]);
        text = rest;
    }
    line.push('"');
}
