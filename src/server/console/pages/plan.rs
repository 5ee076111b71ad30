//! A picture of a plan: a box for each node, in the order in which a run passes them.

use maud::{Markup, html};

use super::{text, widgets};
use crate::base::error::Result;
use crate::format::plan::{Callee, Node, Plan, label};
use crate::format::record::{Approval, Policy, Start};
use crate::run::Run;
use crate::server::console::Visit;

/// The most nodes that are drawn.
const NODES: usize = 200;
/// The most that is shown of one node's args.
const ARGS_BYTES: usize = 1 << 10;

/// The plan of `run`, with the rules that the run froze for each call.
pub(super) fn of_run(visit: &Visit, run: &Run) -> Result<Markup> {
    Ok(picture(&visit.view.plan(run.plan())?, Some(&*visit.view.start_of(run.id())?)))
}

pub(super) fn picture(plan: &Plan, start: Option<&Start>) -> Markup {
    let mut artist = Artist { start, room: NODES, is_cut: false };
    html! {
        ol.plan { li.end { "Start" } (artist.draw(std::slice::from_ref(plan.root()))) li.end { "End" } }
        @if artist.is_cut { p.cut { "Cut here: only the first " (NODES) " nodes are drawn." } }
    }
}

struct Artist<'a> {
    start: Option<&'a Start>,
    /// How many more nodes may be drawn.
    room: usize,
    is_cut: bool,
}

impl Artist<'_> {
    fn draw(&mut self, nodes: &[Node]) -> Markup {
        html! { @for node in nodes.iter().map_while(|node| self.draw_one(node)) { (node) } }
    }

    fn draw_one(&mut self, node: &Node) -> Option<Markup> {
        self.is_cut |= self.room == 0;
        self.room = self.room.checked_sub(1)?;
        Some(html! {
            @match node {
                Node::Pipeline { steps } => (self.draw(steps)),
                Node::Step { name } => li.step { span.kind { "Step" } (text::line(name)) },
                Node::Suspend { reason } => li.gate { span.kind { "Gate" } (text::line(reason)) },
                Node::Call { callee: Callee::Plan(id), .. } => li.call { span.kind { "Plan" } (widgets::link_to(&**id)) },
                Node::Call { callee: Callee::Capability(name), args } => li.call {
                    span.kind { "Call" } strong { (text::line(name)) }
                    @if !args.is_empty() { (widgets::members(args.iter(), ARGS_BYTES)) }
                    @if let Some(policy) = self.start.and_then(|start| start.policy(name)) { (rules(policy)) }
                },
                Node::Loop { body, .. } | Node::LoopUntil { body, .. } => li.loop {
                    span.kind { "↻ " (label(node)) }
                    ol.plan { (self.draw(body)) }
                },
            }
        })
    }
}

fn rules(Policy { approval, rules, .. }: &Policy) -> Markup {
    html! {
        @if let Some(when) = &rules.when { p.rule { "Only if " code { (text::line(&**when)) } } }
        @match (approval, &rules.approval_when) {
            (_, Some(when)) => p.rule { "Needs approval if " code { (text::line(&**when)) } },
            (Some(Approval::Each), None) => p.rule { "Each call needs approval" },
            (Some(_), None) => p.rule { "Needs an approved gate" },
            (None, None) => {},
        }
        @if rules.retry.is_some() { p.rule { "Retried if it fails" } }
    }
}
