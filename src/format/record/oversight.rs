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
    /// Those whose change to the value no second person has approved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) editors: Vec<Party>,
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
            self.editors.retain(|editor| editor.is_same_person(&approver));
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
        if !self.editors.contains(&editor) {
            self.editors.push(editor);
        }
    }

    /// The names of the editors.
    pub(crate) fn editor_names(&self) -> Vec<String> {
        self.editors.iter().map(|editor| editor.name().to_owned()).collect()
    }

    /// Refuses a `verdict` on the open gate that `decider` may not give.
    pub(crate) fn check_decider(&self, decider: &Party, verdict: Verdict, starter: &Party) -> Result<()> {
        let Some(approver) = self.asked.as_ref().and_then(|ask| ask.approver.as_ref()) else { return Ok(()) };
        let name = decider.name();
        let (why, help) = match verdict {
            _ if approver.omits(decider) => (format!("only {approver:.400} may decide it"), "ask one of them"),
            Verdict::Rejected => return Ok(()),
            _ if *approver == Approver::Other && decider.is_starter(starter) => {
                (format!("{name} started the run"), "ask someone else to approve it")
            }
            _ if self.editors.iter().any(|editor| editor.is_same_person(decider)) => {
                (format!("{name} changed the run's value"), "ask someone else to approve that change")
            }
            _ => return Ok(()),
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
