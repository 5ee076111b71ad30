//! What a run remembers of the people who oversee it: who approved, who changed its value, and what they were asked.
//!
//! A plan's own gate gives a *standing* approval, which covers the calls up to the next such gate. A *call's gate* is
//! opened by the host's policy just before one call, and covers that call alone.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::policy::is_default;
use super::{Approver, Millis, Party, ServedBy, Verdict};
use crate::base::error::{Error, Result};

/// The record with which the policy stops call `number` for an approval. The call's gate is the next record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ask {
    /// With no approver, any key that has the `approve` role may decide.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approver: Option<Approver>,
    pub(crate) capability: Arc<str>,
    pub(crate) number: u64,
    pub(crate) reason: Arc<str>,
    /// What would serve the call, if that is not what the start names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) served_by: Option<Arc<ServedBy>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) timeout: Option<Millis>,
}

/// The state that a run's records build up. A recap stores it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Oversight {
    /// The latest question about the call that has no result yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) asked: Option<Arc<Ask>>,
    /// By name, each capability that was served by something other than the start names, with the latest such thing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) changed: Vec<(Arc<str>, Arc<ServedBy>)>,
    /// The latest change of each person who has changed the value by hand.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) edits: Vec<Edit>,
    /// Whether the call in `asked` is approved. A recap is made at a gate, where it never is.
    #[serde(skip)]
    pub(crate) is_approved: bool,
    /// Whether someone gave a call's result since the latest approval.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_settled: bool,
    /// Who gave the standing approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) standing: Option<Party>,
}

/// A change by hand. It counts as reviewed for a call once someone who may approve that call has approved after it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    editor: Party,
    /// The other people who have approved the run's value since.
    reviewers: Vec<Party>,
}

impl Oversight {
    pub(crate) fn note_ask(&mut self, ask: Arc<Ask>) {
        (self.asked, self.is_approved) = (Some(ask), false);
    }

    pub(crate) fn note_served_by(&mut self, capability: &Arc<str>, other: Option<&Arc<ServedBy>>) {
        let Some(other) = other else { return };
        match self.changed.binary_search_by(|(name, _)| name.cmp(capability)) {
            Ok(at) => self.changed[at].1 = other.clone(),
            Err(at) => self.changed.insert(at, (capability.clone(), other.clone())),
        }
    }

    /// Notes that a call has its result, which uses up its approval. `settler` is who made up an output for it.
    pub(crate) fn note_result(&mut self, settler: Option<Party>) {
        (self.asked, self.is_approved) = (None, false);
        if let Some(settler) = settler {
            self.is_settled = true;
            self.note_editor(settler);
        }
    }

    /// Notes the approval of the open gate. `is_edit` says whether the approval changed the value.
    pub(crate) fn note_approval(&mut self, approver: Party, is_edit: bool) {
        let needs_second_person = self.asked.as_ref().map(|ask| ask.approver.is_some());
        // The gate of a call that anyone may approve does not vouch for a change on behalf of stricter calls.
        if needs_second_person != Some(false) {
            let is_new =
                |edit: &&mut Edit| !edit.editor.is_same_person(&approver) && !edit.reviewers.contains(&approver);
            for edit in self.edits.iter_mut().filter(is_new) {
                edit.reviewers.push(approver.clone());
            }
        }
        match needs_second_person {
            Some(needs_second_person) => self.is_approved = !(needs_second_person && is_edit),
            None => self.standing = Some(approver.clone()),
        }
        self.is_settled = false;
        if is_edit {
            self.note_editor(approver);
        }
    }

    fn note_editor(&mut self, editor: Party) {
        self.edits.retain(|edit| edit.editor != editor);
        self.edits.push(Edit { editor, reviewers: Vec::new() });
    }

    /// Those whose change nobody has reviewed who may approve under the rule `approver`.
    pub(crate) fn editors(&self, approver: Option<&Approver>, starter: &Party) -> impl Iterator<Item = &Party> {
        let counts = move |reviewer: &Party| match approver {
            Some(Approver::Other) => !reviewer.is_starter(starter),
            approver => !approver.is_some_and(|approver| approver.omits(reviewer)),
        };
        self.edits.iter().filter(move |edit| !edit.reviewers.iter().any(counts)).map(|edit| &edit.editor)
    }

    /// The names of those [`editors`](Self::editors).
    pub(crate) fn editor_names(&self, approver: Option<&Approver>, starter: &Party) -> Vec<String> {
        self.editors(approver, starter).map(|editor| editor.name().to_owned()).collect()
    }

    /// Refuses a `verdict` on the open gate that `decider` may not give.
    pub(crate) fn check_decider(&self, decider: &Party, verdict: Verdict, starter: &Party) -> Result<()> {
        let Some(approver) = self.asked.as_ref().and_then(|ask| ask.approver.as_ref()) else { return Ok(()) };
        let name = decider.name();
        let (why, help) = match verdict {
            _ if approver.omits(decider) => (format!("only {approver:.400} may decide it"), "ask someone on that list"),
            Verdict::Rejected => return Ok(()),
            _ if *approver == Approver::Other && decider.is_starter(starter) => {
                (format!("{name} started the run"), "ask someone else to approve it")
            }
            _ if self.editors(Some(approver), starter).any(|editor| editor.is_same_person(decider)) => {
                (format!("{name} changed the run's value"), "ask someone else to approve that change")
            }
            _ => return Ok(()),
        };
        let is_editor = |name: &String| self.editors(Some(approver), starter).any(|editor| editor.name() == name);
        let help = match approver {
            Approver::Named(names) if names.iter().all(is_editor) => {
                "everyone who may approve it has changed the value, so cancel the run and start another"
            }
            _ => help,
        };
        let action = if verdict == Verdict::Approved { "approve" } else { "reject" };
        let message = format!("{name} may not {action} this call: {why}");
        Err(Error::untrusted(message).with_code("WRONG_APPROVER").with_help(help))
    }

    /// Refuses an edit at the open gate that nobody would be left to approve.
    pub(crate) fn check_editor(&self, editor: &Party) -> Result<()> {
        match self.asked.as_ref().and_then(|ask| ask.approver.as_ref()) {
            Some(Approver::Named(names)) if names.iter().all(|name| name == editor.name()) => {
                let message = format!("a change needs a second approver, and only {} may approve", editor.name());
                Err(Error::invalid(message).with_help("approve the call as it is, or reject it"))
            }
            _ => Ok(()),
        }
    }

    /// What a recap at the open gate stores. A plan's gate replaces the standing approval, so there it is left out.
    pub(crate) fn for_recap(&self) -> Self {
        Self { standing: self.asked.as_ref().and(self.standing.clone()), ..self.clone() }
    }
}
