//! Deciding which calls need approval.
//!
//! A rule covers every name that a lenient server could take for its tool's. A rule for a tool that the server does not
//! list may be misspelled, and would then leave the real tool open. So such a rule covers more, and never less.

use std::collections::BTreeSet;

use super::arguments::Arguments;
use super::message::{ToolCall, fold};
use super::refusal::Refusal;
use crate::base::sync::Mutex;
use crate::format::plan::nearest;
use crate::run::ToolRule;

pub(super) struct Guards {
    guards: Vec<Guard>,
    listing: Mutex<Listing>,
}

struct Guard {
    rule: ToolRule,
    folded: String,
    /// Whether the rule was given for this very server. A configuration may also hold rules for other servers.
    is_for_this_server: bool,
}

/// What the server has said about its tools.
#[derive(Default)]
struct Listing {
    names: BTreeSet<String>,
    /// The guards whose tool was missing from a whole list, and has not been listed since.
    strays: Vec<Stray>,
}

#[derive(PartialEq)]
struct Stray {
    guard: usize,
    /// The listed tool that the guard's name most resembles.
    meant: Option<String>,
}

/// Why a call needs approval.
pub(super) struct Ruling {
    /// The name under which the call's run goes into the ledger. The agent does not choose it.
    pub(super) name: String,
    /// Every rule that covers the tool.
    pub(super) rules: Vec<ToolRule>,
    pub(super) arguments: Arguments,
}

impl Guards {
    pub(super) fn new(approved_tools: Vec<String>, rules: Vec<ToolRule>) -> Self {
        let guard = |rule: ToolRule, is_for_this_server| Guard { folded: fold(&rule.tool), rule, is_for_this_server };
        let named = approved_tools.into_iter().map(|tool| guard(ToolRule::always(tool), true));
        let guards = named.chain(rules.into_iter().map(|rule| guard(rule, false))).collect();
        Self { guards, listing: Mutex::default() }
    }

    /// Takes note of one page of the server's tools.
    pub(super) fn note_listed(&self, names: impl IntoIterator<Item = String>, is_last_page: bool) {
        if self.guards.is_empty() {
            return;
        }
        let mut listing = self.listing.lock();
        listing.names.extend(names);
        if !is_last_page {
            return;
        }
        let folded: BTreeSet<_> = listing.names.iter().map(|name| fold(name)).collect();
        let missing = self.guards.iter().enumerate().filter(|(_, guard)| !folded.contains(&guard.folded));
        let stray = |(position, guard): (usize, &Guard)| {
            // Clients show a tool under longer names, such as `mcp__shop__refund`, which people then copy.
            let names = || listing.names.iter().map(String::as_str);
            let overlaps = |name: &&str| guard.folded.contains(&fold(name)) || fold(name).contains(&guard.folded);
            let meant = nearest(&guard.rule.tool, names()).or(names().filter(overlaps).max_by_key(|name| name.len()));
            Stray { guard: position, meant: meant.map(str::to_owned) }
        };
        let strays: Vec<_> = missing.map(stray).collect();
        for stray in strays.iter().filter(|stray| !listing.strays.contains(stray)) {
            self.guards[stray.guard].warn(stray.meant.as_deref());
        }
        listing.strays = strays;
    }

    /// Why `call` needs approval, or `None` if it needs none.
    pub(super) fn ruling(&self, call: &ToolCall) -> Result<Option<Ruling>, Refusal> {
        if self.guards.is_empty() {
            return Ok(None);
        }
        let (folded, listing) = (fold(&call.tool), self.listing.lock());
        let by_name = self.guards.iter().filter(|guard| guard.folded == folded);
        let strays = listing.strays.iter().map(|stray| (&self.guards[stray.guard], stray.meant.as_deref()));
        let by_doubt = strays.filter(|(guard, meant)| guard.is_for_this_server || *meant == Some(&call.tool));
        let rules: Vec<_> = by_name.chain(by_doubt.map(|(guard, _)| guard)).map(|guard| guard.rule.clone()).collect();
        let Some(first) = rules.first() else { return Ok(None) };
        let is_known = listing.names.contains(&call.tool) || rules.iter().any(|rule| rule.tool == call.tool);
        let name = if is_known { call.tool.clone() } else { first.tool.clone() };
        drop(listing);

        let arguments = Arguments::of(call)?;
        let asks = |rule: &ToolRule| rule.tool != call.tool || rule.needs_approval(&arguments.value);
        Ok((arguments.has_alike_keys || rules.iter().any(asks)).then_some(Ruling { name, rules, arguments }))
    }
}

impl Guard {
    fn warn(&self, meant: Option<&str>) {
        let tool = &self.rule.tool;
        match (self.is_for_this_server, meant) {
            (true, Some(meant)) => tracing::warn!(
                "the server has no tool {tool:.80?} to approve, so every tool needs approval; did you mean {meant:.80?}?"
            ),
            (true, None) => {
                tracing::warn!("the server has no tool {tool:.80?} to approve, so every tool needs approval")
            }
            (false, Some(meant)) => tracing::warn!(
                "there is a rule for {tool:.80?}, which the server does not have, so {meant:.80?} needs approval"
            ),
            (false, None) => tracing::warn!("there is a rule for {tool:.80?}, which the server does not have"),
        }
    }
}
