//! Reading the lines of MCP's stdio transport, with a limit on their length.

use std::io::{self, BufRead, Read};
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::de::DeserializeOwned;

use crate::base::error::Error;
use crate::base::limits;

/// How much of each end of a line is searched for its id, when the line cannot be parsed.
pub(super) const END_BYTES: usize = 1024;
pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) enum Frame {
    /// A line with its line end. The last line of the input may have none.
    Whole(Vec<u8>),
    /// A line past the limit. Only its two `ends` are kept, in which to look for its id.
    TooLong { ends: Vec<u8>, fault: Error },
}

/// The next line, or `None` at the end of the input.
pub(super) fn read(input: &mut impl BufRead, limit: usize) -> io::Result<Option<Frame>> {
    debug_assert!(limit >= 2 * END_BYTES, "a line past the limit has two ends");
    let mut line = Vec::new();
    if input.take(limit as u64 + 1).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    let Err(fault) = limits::check("the line", line.len(), limit) else { return Ok(Some(Frame::Whole(line))) };
    loop {
        line.drain(END_BYTES..line.len() - END_BYTES);
        if line.ends_with(b"\n") || input.take(limits::NOTE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(Some(Frame::TooLong { ends: line, fault }));
        }
    }
}

/// Finds the id of a message that does not parse. The id must come before the `params` or the `result`, or be the last
/// member and follow `jsonrpc`. Anywhere else, an `id` could belong to the arguments.
pub(super) fn id_at_an_end<Id: DeserializeOwned>(line: &[u8]) -> Option<Id> {
    #[expect(clippy::expect_used, reason = "the patterns are made of constants")]
    static ENDS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let id = r#""id"\s*:\s*(-?[0-9]+|"[^"\\]*")\s*"#;
        let first = format!(r#"^\s*\{{\s*(?:"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*,\s*)*{id}[,}}]"#);
        let last = format!(r#""jsonrpc"\s*:\s*"2\.0"\s*,\s*{id}\}}\s*$"#);
        [first, last].map(|pattern| Regex::new(&pattern).expect("the pattern is well formed"))
    });
    let ends = [&line[..line.len().min(END_BYTES)], &line[line.len().saturating_sub(END_BYTES)..]];
    let found = ENDS.iter().zip(ends).find_map(|(regex, end)| regex.captures(end))?;
    serde_json::from_slice(&found[1]).ok()
}
