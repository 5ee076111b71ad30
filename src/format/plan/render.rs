//! Drawing a plan as a tree or a Mermaid flowchart. Names are escaped, so that no name can change the drawing.

use std::fmt::Write;

use super::node::{Callee, Node};
use super::timeout;

/// What a node does, on one line.
pub(crate) fn label(node: &Node) -> String {
    let label = match node {
        Node::Pipeline { .. } => "pipeline".to_owned(),
        Node::Step { name } => format!("step {name}"),
        Node::Call { callee, args } if args.is_empty() => format!("call {}", callee.name()),
        Node::Call { callee, args } => {
            let args: Vec<_> = args.iter().map(|(key, value)| format!("{key}: {value}")).collect();
            format!("call {} ({})", callee.name(), args.join(", "))
        }
        Node::Loop { max_iterations, .. } => format!("loop {}", times(*max_iterations)),
        Node::LoopUntil { timeout_ticks, max_iterations, .. } => {
            format!("loop until {}, at most {}", timeout::describe(*timeout_ticks), times(*max_iterations))
        }
        Node::Suspend { reason } => format!("suspend for {reason}"),
    };
    let mut line = String::new();
    for c in label.chars() {
        if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

fn times(count: u32) -> String {
    if count == 1 { "once".to_owned() } else { format!("{count} times") }
}

pub(super) fn tree(root: &Node) -> String {
    fn branch(node: &Node, indent: &str, out: &mut String) {
        out.extend([&*label(node), "\n"]);
        for (index, child) in node.children().iter().enumerate() {
            let (fork, stem) =
                if index + 1 == node.children().len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            out.extend([indent, fork]);
            branch(child, &[indent, stem].concat(), out);
        }
    }
    let mut out = String::new();
    branch(root, "", &mut out);
    out
}

pub(super) fn mermaid(root: &Node) -> String {
    let mut chart = Chart { text: "flowchart TD\n".to_owned(), nodes: 0 };
    let start = chart.shape("([", "start", "])");
    let last = chart.follow(Exit { node: start, label: "" }, root);
    let end = chart.shape("([", "end", "])");
    chart.edge(last, end);
    chart.text
}

/// The start of the next edge: the number of the chart's node that it leaves, and the edge's label.
#[derive(Clone, Copy)]
struct Exit {
    node: usize,
    label: &'static str,
}

struct Chart {
    text: String,
    nodes: usize,
}

impl Chart {
    /// Draws `node` after `from`.
    fn follow(&mut self, from: Exit, node: &Node) -> Exit {
        let (open, close) = match node {
            Node::Pipeline { steps } => return steps.iter().fold(from, |from, step| self.follow(from, step)),
            Node::Step { .. } => ("(", ")"),
            Node::Call { callee: Callee::Capability(_), .. } => ("[", "]"),
            Node::Call { callee: Callee::Plan(_), .. } => ("[[", "]]"),
            Node::Loop { .. } | Node::LoopUntil { .. } => ("{{", "}}"),
            Node::Suspend { .. } => ("[/", "/]"),
        };
        let this = self.shape(open, &label(node), close);
        self.edge(from, this);
        match node {
            Node::Loop { body, .. } | Node::LoopUntil { body, .. } => {
                let last = body.iter().fold(Exit { node: this, label: "|each|" }, |from, step| self.follow(from, step));
                self.edge(last, this);
                Exit { node: this, label: "|done|" }
            }
            Node::Suspend { .. } => Exit { node: this, label: "|approved|" },
            _ => Exit { node: this, label: "" },
        }
    }

    fn shape(&mut self, open: &str, label: &str, close: &str) -> usize {
        self.nodes += 1;
        _ = write!(self.text, "    n{}{open}\"", self.nodes);
        // Mermaid interprets HTML, Markdown, maths and icon names in a label, so all but a few harmless signs become
        // entities. An underscore after a letter or digit is harmless, because it cannot open emphasis.
        let mut previous = ' ';
        for c in label.chars() {
            if c.is_alphanumeric() || " ,.-/()".contains(c) || c == '_' && previous.is_alphanumeric() {
                self.text.push(c);
            } else {
                _ = write!(self.text, "#{};", u32::from(c));
            }
            previous = c;
        }
        _ = writeln!(self.text, "\"{close}");
        self.nodes
    }

    fn edge(&mut self, Exit { node: from, label }: Exit, to: usize) {
        _ = writeln!(self.text, "    n{from} -->{label} n{to}");
    }
}
