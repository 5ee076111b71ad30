//! The signed statement that decides a gate.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{Format, Gate, GateRequest, Patch, Value, document};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::key::{PublicKey, Signer};
use crate::base::limits;

/// What was decided at a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The run may go on.
    Approved,
    /// The run ends.
    Rejected,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Approved { "approved" } else { "rejected" })
    }
}

/// A decision before it is signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    verdict: Verdict,
    reason: String,
    change: Patch,
}

impl Answer {
    /// Lets the run go on. The reason enters its replay log.
    pub fn approve(reason: impl Into<String>) -> Self {
        Self::approve_with(reason, Value::new())
    }

    /// Lets the run go on with `input` written over its current value.
    pub fn approve_with(reason: impl Into<String>, input: Value) -> Self {
        Self { verdict: Verdict::Approved, reason: reason.into(), change: Patch { set: input, unset: Vec::new() } }
    }

    /// Lets the run go on with a JSON object written over its current value, as by [`Value::with_json`]: a `null`
    /// removes its key.
    ///
    /// # Errors
    /// As `with_json`.
    pub fn approve_with_json(reason: impl Into<String>, json: &[u8]) -> Result<Self> {
        Ok(Self { verdict: Verdict::Approved, reason: reason.into(), change: Patch::from_json(json)? })
    }

    /// Ends the run.
    pub fn reject(reason: impl Into<String>) -> Self {
        Self { verdict: Verdict::Rejected, reason: reason.into(), change: Patch::default() }
    }
}

/// Someone who starts a run or decides a gate: a key, and the subject for whom the key acted, if any.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Party {
    /// No two keys of an archive share a name.
    pub(crate) key_name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) subject: Option<String>,
}

impl Party {
    /// The subject, or else the name of the key.
    pub(crate) fn name(&self) -> &str {
        self.subject.as_deref().unwrap_or(&self.key_name)
    }

    /// Whether this party is the same person as `starter`. Drivers and the server both use this rule.
    ///
    /// People are told apart by name, whether the name is a subject's or a key's. One key can act for many subjects.
    /// But a key that is named after the starter's subject counts as the starter, whichever subject the key claims to
    /// act for.
    pub(crate) fn is_starter(&self, starter: &Self) -> bool {
        self.name() == starter.name() || starter.subject.as_ref() == Some(&self.key_name)
    }

    /// As [`is_starter`](Self::is_starter), whichever of the two came first.
    pub(crate) fn is_same_person(&self, other: &Self) -> bool {
        self.is_starter(other) || other.is_starter(self)
    }
}

/// The request that a decider was shown.
#[derive(Clone, Copy)]
pub(crate) struct Shown {
    pub(super) digest: Digest,
    pub(super) format: Format,
}

/// A signed answer to one gate of one archive, which any trusted key may commit once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    details: Details,
    gate: Gate,
    key: PublicKey,
    leaf: Digest,
    origin: String,
    signature: String,
    verdict: Verdict,
}

/// The part of a decision that holds users' content. The signed statement has only this part's digest. The salt keeps
/// anyone from confirming a guess at the content by that digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Details {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by: Option<String>,
    format: Format,
    input: Value,
    reason: String,
    /// The digest of the request that the decider was shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    request: Option<Digest>,
    salt: String,
    /// The keys that it removes from the run's value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unset: Vec<Arc<str>>,
}

impl Decision {
    /// Reads a decision that was written as JSON. Its signature is checked when it is submitted.
    ///
    /// # Errors
    /// *Unsupported version* if it has a later format; *limit* past [`limits::GATE_JSON_BYTES`]; *invalid* if it is
    /// anything else.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        document::read("a decision", ErrorCause::MalformedDecision, json)
    }

    /// Writes it as JSON that [`from_json`](Self::from_json) accepts.
    ///
    /// # Errors
    /// *Limit* past [`limits::GATE_JSON_BYTES`].
    pub fn to_json(&self) -> Result<Vec<u8>> {
        document::write("the decision", self)
    }

    /// The gate that it decides.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// What it decides.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The decider's reason.
    pub fn reason(&self) -> &str {
        &self.details.reason
    }

    /// What it writes over the run's value.
    pub fn input(&self) -> &Value {
        &self.details.input
    }

    /// The keys that it removes from the run's value.
    pub fn removed_keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.details.unset.iter().map(|key| &**key)
    }

    /// All that it does to the run's value.
    pub(crate) fn change(&self) -> Patch {
        Patch { set: self.details.input.clone(), unset: self.details.unset.clone() }
    }

    /// The decider's key.
    pub fn key(&self) -> PublicKey {
        self.key
    }

    pub(crate) fn format(&self) -> Format {
        self.details.format
    }

    /// Whether it was signed on a request, away from the archive.
    pub(crate) fn answers_request(&self) -> bool {
        self.details.request.is_some()
    }

    /// Whether it makes `value` differ.
    pub(crate) fn edits(&self, value: &Value) -> bool {
        self.removed_keys().any(|key| value.get(key).is_some())
            || self.input().iter().any(|(key, text)| value.get(key) != Some(text))
    }

    /// Who decided. `key_name` is the archive's name for the decider's key.
    pub(crate) fn party(&self, key_name: &str) -> Party {
        Party { key_name: key_name.to_owned(), subject: self.details.by.clone() }
    }

    /// Signs `answer` to `gate`, in the archive named `origin`.
    ///
    /// `leaf` is the leaf hash of the gate's segment. `by` is the subject for whom the signer acts.
    pub(crate) fn sign(
        origin: &str,
        gate: &Gate,
        leaf: Digest,
        answer: Answer,
        by: Option<String>,
        shown: Option<Shown>,
        signer: &dyn Signer,
    ) -> Result<Self> {
        let Answer { verdict, reason, change: Patch { set: input, unset } } = answer;
        let details = Details {
            by,
            format: shown.map(|shown| shown.format).unwrap_or_default(),
            input,
            reason,
            request: shown.map(|shown| shown.digest),
            salt: const_hex::encode(crate::base::random::bytes::<16>()?),
            unset,
        };
        details.check()?;
        let (gate, origin, key) = (gate.clone(), origin.to_owned(), signer.public_key());
        let mut decision = Self { details, gate, key, leaf, origin, signature: String::new(), verdict };
        decision.signature = BASE64_STANDARD.encode(signer.sign(decision.statement()?.as_bytes())?);
        Ok(decision)
    }

    /// The text that is signed. A checkpoint begins with an origin, and no origin has spaces. This text's first line
    /// has spaces, so its signature can never pass for a checkpoint's.
    fn statement(&self) -> Result<String> {
        let Self { origin, gate, leaf, verdict, .. } = self;
        let details = document::digest(&self.details)?;
        Ok(format!("romdb decision v1\n{origin}\n{gate}\n{leaf}\n{verdict}\n{details}\n"))
    }

    /// Checks that the decision's key signed it, and that it is for the archive named `origin`.
    pub(crate) fn check_signature(&self, origin: &str) -> Result<()> {
        if self.origin != origin {
            let theirs = &self.origin;
            return Err(Error::untrusted(format!("the decision is for the archive {theirs:.240}, not {origin}")));
        }
        self.details.check()?;
        let statement = self.statement()?;
        let signature = BASE64_STANDARD.decode(&self.signature).ok().and_then(|bytes| bytes.try_into().ok());
        if !signature.is_some_and(|signature| self.key.verifies(statement.as_bytes(), &signature)) {
            return Err(Error::untrusted(format!("the signature of the decision on {} does not match it", self.gate)));
        }
        Ok(())
    }

    /// Checks that the decision is for the gate whose segment has the leaf hash `leaf`.
    pub(crate) fn check_leaf(&self, leaf: Digest) -> Result<()> {
        if self.leaf != leaf {
            return Err(Error::untrusted(format!("the decision was signed for another suspension than {}", self.gate)));
        }
        Ok(())
    }

    /// If the decider was shown a request, checks that it was the request which `truth` derives from the run.
    pub(crate) fn check_request(&self, truth: impl FnOnce() -> Result<GateRequest>) -> Result<()> {
        match self.details.request {
            Some(shown) if !truth()?.has_digest(shown)? => {
                Err(Error::untrusted(format!("the decider was shown something other than what is at {}", self.gate))
                    .with_cause(ErrorCause::RequestAltered))
            }
            _ => Ok(()),
        }
    }
}

impl Details {
    fn check(&self) -> Result<()> {
        limits::check("the reason", self.reason.len(), limits::NOTE_BYTES)?;
        limits::check("the decider's name", self.by.as_ref().map_or(0, String::len), limits::NAME_BYTES)?;
        if self.input.has_blank_key() {
            return Err(Error::invalid("the decision's input has a blank key"));
        }
        let size = self.unset.iter().fold(self.input.size(), |size, key| size + key.len());
        limits::check("the decision's input", size, limits::VALUE_BYTES)
    }
}
