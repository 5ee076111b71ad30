//! A plan as a tree or a Mermaid flowchart. Whatever a name holds, it stays text within its own node.

use std::fmt::Write;

use super::node::{Callee, Node};
use super::timeout;

/// What a node does, on one line.
fn label(node: &Node) -> String {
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
    label.chars().fold(String::new(), |mut line, c| {
        if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
        line
    })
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
    let last = chart.follow(Exit(start, ""), root);
    let end = chart.shape("([", "end", "])");
    chart.edge(last, end);
    chart.text
}

/// The node that control leaves, and the edge's label.
#[derive(Clone, Copy)]
struct Exit(usize, &'static str);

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
                let last = body.iter().fold(Exit(this, "|each|"), |from, step| self.follow(from, step));
                self.edge(last, this);
                Exit(this, "|done|")
            }
            Node::Suspend { .. } => Exit(this, "|approved|"),
            _ => Exit(this, ""),
        }
    }

    fn shape(&mut self, open: &str, label: &str, close: &str) -> usize {
        self.nodes += 1;
        _ = write!(self.text, "    n{}{open}\"", self.nodes);
        // Mermaid reads HTML, Markdown, maths and icon names in a label, so any other sign becomes an entity.
        // An underscore after a letter cannot open emphasis.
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

    fn edge(&mut self, Exit(from, label): Exit, to: usize) {
        _ = writeln!(self.text, "    n{from} -->{label} n{to}");
    }
}
