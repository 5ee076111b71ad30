//! A history's body: turns under numbered headings.
//!
//! Nothing in a body is escaped, so its text alone cannot say where a turn ends. The ledger therefore records
//! *boundaries*: for each turn, the length in bytes of its role and then of its content.

use super::turn::TurnText;

pub(super) const TITLE: &str = "# ROM:ChatHistory\n\n";
/// The length of a turn's time, which is always written like `2026-06-04T09:30:00.0000000+00:00`.
const STAMP_BYTES: usize = 33;

/// The exact size of what [`Body::push`] writes for the turn with this number.
pub(super) fn turn_size(turn: TurnText<'_>, number: usize) -> usize {
    let frame = "## Turn:\n@role: \n@time: \n\n\n\n".len() + STAMP_BYTES;
    frame + number.ilog10() as usize + 1 + turn.role.len() + turn.content.len()
}

/// A body that is being appended to a history's text.
pub(super) struct Body<'a> {
    markdown: &'a mut String,
    pub(super) boundaries: Vec<u64>,
}

impl<'a> Body<'a> {
    pub(super) fn begin(markdown: &'a mut String, turns: usize) -> Self {
        markdown.push_str(TITLE);
        Self { markdown, boundaries: Vec::with_capacity(2 * turns) }
    }

    pub(super) fn push(&mut self, TurnText { role, content, timestamp }: TurnText<'_>) {
        let (mut digits, stamp) = (itoa::Buffer::new(), timestamp.stamp());
        let number = digits.format(self.boundaries.len() / 2 + 1);
        self.markdown.extend(["## Turn:", number, "\n@role: ", role, "\n@time: ", &stamp, "\n\n", content, "\n\n"]);
        self.boundaries.extend([role.len() as u64, content.len() as u64]);
    }
}

/// One turn of a body, with its time not yet parsed.
pub(super) struct CutTurn<'a> {
    pub(super) role: &'a str,
    pub(super) stamp: &'a str,
    pub(super) content: &'a str,
}

/// Cuts a body at its boundaries, and gives each turn to `visit`. Returns `None` if the boundaries do not fit the body
/// exactly, or if `visit` does.
pub(super) fn cut<'a>(
    body: &'a str,
    boundaries: &[u64],
    mut visit: impl FnMut(CutTurn<'a>) -> Option<()>,
) -> Option<()> {
    let (pairs, []) = boundaries.as_chunks() else { return None };
    let take = |text: &'a str, length: u64| text.split_at_checked(length.try_into().ok()?);
    let mut rest = body.strip_prefix(TITLE)?;
    let mut digits = itoa::Buffer::new();
    for (&[role, content], number) in pairs.iter().zip(1_usize..) {
        let after = rest.strip_prefix("## Turn:")?.strip_prefix(digits.format(number))?;
        let (role, after) = take(after.strip_prefix("\n@role: ")?, role)?;
        let (stamp, after) = after.strip_prefix("\n@time: ")?.split_at_checked(STAMP_BYTES)?;
        let (content, after) = take(after.strip_prefix("\n\n")?, content)?;
        rest = after.strip_prefix("\n\n")?;
        visit(CutTurn { role, stamp, content })?;
    }
    rest.is_empty().then_some(())
}

/// How a text marks the start of a turn.
pub(crate) struct Heading {
    /// A blank line and what comes before the turn's number.
    opening: &'static str,
    /// What encloses the role on its line.
    role: [&'static str; 2],
    /// What comes before the time on its line.
    time: &'static str,
}

impl Heading {
    /// The lines `## Turn:N`, `@role: ROLE` and `@time: TIME`.
    pub(crate) const ROM: Self = Self { opening: "\n\n## Turn:", role: ["\n@role: ", ""], time: "@time: " };
    /// The lines `## Turn N (ROLE)` and `TIME`.
    pub(crate) const TRANSCRIPT: Self = Self { opening: "\n\n## Turn ", role: [" (", ")"], time: "" };

    /// Splits a text with LF line ends at each whole heading that follows a blank line and has the next number.
    pub(crate) fn split<'a>(&self, text: &'a str) -> Vec<TurnText<'a>> {
        let mut turns: Vec<TurnText<'a>> = Vec::new();
        for at in memchr::memmem::find_iter(text.as_bytes(), self.opening) {
            let Some(turn) = self.read(&text[at + self.opening.len()..], turns.len() + 1) else { continue };
            if let Some(previous) = turns.last_mut() {
                // Until its end is known, a turn's content runs to the end of the text.
                let start = text.len() - previous.content.len();
                previous.content = text.get(start..at).unwrap_or_default();
            }
            turns.push(turn);
        }
        turns
    }

    /// Reads the heading of the turn `number`, from that number on. The turn's content is all the rest of `text`.
    fn read<'a>(&self, text: &'a str, number: usize) -> Option<TurnText<'a>> {
        let text = text.strip_prefix(itoa::Buffer::new().format(number))?;
        let (role, rest) = text.strip_prefix(self.role[0])?.split_once('\n')?;
        let role = role.strip_suffix(self.role[1]).filter(|role| !role.trim().is_empty())?;
        let (time, rest) = rest.strip_prefix(self.time)?.split_once('\n')?;
        // A bare number or date would parse as a time, but a line without a colon is more likely to be prose.
        let timestamp = time.contains(':').then(|| time.parse().ok())??;
        Some(TurnText { role, content: rest.strip_prefix('\n')?, timestamp })
    }
}
