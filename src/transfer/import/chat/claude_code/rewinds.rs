//! Finding the lines that the user undid by rewinding the session to an earlier prompt.
//!
//! Several lines can name the same parent for many reasons: parallel tools, hooks, retries, or lines that were never
//! written. A rewind is the only reason that removes anything. It shows as two prompts that follow the same message.
//! All other lines stay, in the file's order.

use std::collections::HashMap;

/// The part that a line plays in the conversation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LineKind {
    /// A prompt of the user's, which starts a turn.
    Prompt,
    /// An answer that calls a tool. The tool's result comes next, so a prompt that names this line as its parent is not
    /// an edit.
    Call,
    /// A command that the program carried out by itself, such as `/exit`, or its output. It starts no turn.
    Command,
    /// Any other message.
    Message,
    /// Bookkeeping, or what the program adds between messages.
    Other,
}

impl LineKind {
    /// Whether the line is ignored when looking for the message that a prompt follows.
    fn is_aside(self) -> bool {
        matches!(self, Self::Command | Self::Other)
    }
}

/// One line's place in the tree of parents.
pub(super) struct Link {
    /// The index of the earlier line that this one follows. A line whose parent is missing has none, and no rewind
    /// removes it.
    pub(super) parent: Option<u32>,
    pub(super) kind: LineKind,
}

pub(super) struct Rewound {
    /// Whether each line is on another branch.
    pub(super) is_undone: Vec<bool>,
    /// How many prompts were replaced.
    pub(super) branches: u64,
}

pub(super) fn find(links: &[Link]) -> Rewound {
    let parent = |line: usize| links[line].parent.map(|parent| parent as usize);
    let mut leads_to_last = vec![false; links.len()];
    let last = links.iter().rposition(|link| !link.kind.is_aside());
    for line in std::iter::successors(last, |&line| parent(line)) {
        leads_to_last[line] = true;
    }

    // Each line's *anchor*: the line itself if it is a message, or else its nearest ancestor that is one. If there is
    // no such ancestor, the anchor is the line's root.
    let mut anchors: Vec<u32> = Vec::with_capacity(links.len());
    // For each anchor, which of the prompts that follow it stays. That is the one that leads to the last message, or
    // else the latest.
    let mut kept: HashMap<u32, usize> = HashMap::new();
    for (line, link) in links.iter().enumerate() {
        let above = link.parent.map(|parent| anchors[parent as usize]);
        anchors.push(above.filter(|_| link.kind.is_aside()).unwrap_or(line as u32));
        if let (LineKind::Prompt, Some(above)) = (link.kind, above)
            && links[above as usize].kind != LineKind::Call
        {
            let keeper = kept.entry(above).or_insert(line);
            if leads_to_last[line] || !leads_to_last[*keeper] {
                *keeper = line;
            }
        }
    }

    let is_unbroken = unbroken_branches(links);
    let mut rewound = Rewound { is_undone: Vec::with_capacity(links.len()), branches: 0 };
    for (line, link) in links.iter().enumerate() {
        let keeper = link
            .parent
            .filter(|_| link.kind == LineKind::Prompt)
            .and_then(|parent| kept.get(&anchors[parent as usize]));
        let is_replaced = keeper.is_some_and(|&keeper| keeper != line) && is_unbroken[line] && !leads_to_last[line];
        rewound.branches += u64::from(is_replaced);
        rewound.is_undone.push(is_replaced || parent(line).is_some_and(|parent| rewound.is_undone[parent]));
    }
    rewound
}

/// For each line, whether the prompts in its subtree are consecutive among all prompts.
///
/// A user who rewinds works on one branch at a time, so an undone branch is unbroken. Two terminals on one session take
/// turns instead, and both of their branches stay.
fn unbroken_branches(links: &[Link]) -> Vec<bool> {
    /// The prompts in a subtree. `first` and `last` are positions among all the thread's prompts.
    #[derive(Clone, Copy)]
    struct Prompts {
        first: u32,
        last: u32,
        count: u32,
    }
    let mut below = vec![Prompts { first: u32::MAX, last: 0, count: 0 }; links.len()];
    let prompts = (0..links.len()).filter(|&line| links[line].kind == LineKind::Prompt);
    for (line, number) in prompts.zip(0..) {
        below[line] = Prompts { first: number, last: number, count: 1 };
    }
    for (line, link) in links.iter().enumerate().rev() {
        if let Some(parent) = link.parent {
            let (own, all) = (below[line], &mut below[parent as usize]);
            *all =
                Prompts { first: all.first.min(own.first), last: all.last.max(own.last), count: all.count + own.count };
        }
    }
    below.iter().map(|prompts| prompts.count == 0 || prompts.last - prompts.first + 1 == prompts.count).collect()
}
