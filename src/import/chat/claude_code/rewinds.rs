//! Finding the lines that the user rewound past.
//!
//! Parent links fork for many reasons: parallel tools, hooks, retries, lines that were never written. Only one is a
//! rewind, and it shows as two prompts that follow the same message. All other lines stay, in the file's order.

use std::collections::HashMap;

/// What a line is to the conversation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// The user's start of a turn.
    Prompt,
    /// An answer that calls a tool. Its result comes next, so a prompt that names it as its parent is no edit.
    Call,
    /// Any other message.
    Message,
    /// Bookkeeping, or what the program adds between messages.
    Other,
}

pub(super) struct Link {
    /// The earlier line that it follows. A line whose parent is missing has none, and no rewind takes it away.
    pub(super) parent: Option<u32>,
    pub(super) part: Part,
}

pub(super) struct Rewound {
    /// Whether each line is on another branch.
    pub(super) links: Vec<bool>,
    pub(super) branches: u64,
}

pub(super) fn find(links: &[Link]) -> Rewound {
    let parent = |line: usize| links[line].parent.map(|parent| parent as usize);
    let mut leads_to_last = vec![false; links.len()];
    let last = links.iter().rposition(|link| link.part != Part::Other);
    std::iter::successors(last, |&line| parent(line)).for_each(|line| leads_to_last[line] = true);

    // For each line, the nearest message at or above it. Where the links end first, the line at which they do.
    let mut anchors: Vec<u32> = Vec::with_capacity(links.len());
    // For each of those, the prompt after it that stays.
    let mut kept: HashMap<u32, usize> = HashMap::new();
    for (line, link) in links.iter().enumerate() {
        let above = link.parent.map(|parent| anchors[parent as usize]);
        anchors.push(above.filter(|_| link.part == Part::Other).unwrap_or(line as u32));
        if let (Part::Prompt, Some(above)) = (link.part, above)
            && links[above as usize].part != Part::Call
        {
            let keeper = kept.entry(above).or_insert(line);
            if leads_to_last[line] || !leads_to_last[*keeper] {
                *keeper = line;
            }
        }
    }

    let mut rewound = Rewound { links: Vec::with_capacity(links.len()), branches: 0 };
    for (line, link) in links.iter().enumerate() {
        let keeper =
            link.parent.filter(|_| link.part == Part::Prompt).and_then(|parent| kept.get(&anchors[parent as usize]));
        let is_replaced = keeper.is_some_and(|&keeper| keeper != line) && !leads_to_last[line];
        rewound.branches += u64::from(is_replaced);
        rewound.links.push(is_replaced || parent(line).is_some_and(|parent| rewound.links[parent]));
    }
    rewound
}
