//! The settings of a capability, from Python's arguments to the library's types.

use std::time::Duration;

use pyo3::prelude::*;
use romdb::{Approver, Capability, Condition, Error, ErrorKind, Result, Retry};
use serde::de::DeserializeOwned;

/// What `romdb._policy.Policy` holds.
#[derive(FromPyObject)]
pub struct Policy {
    effect: String,
    when: Option<String>,
    approval: Option<String>,
    approval_when: Option<String>,
    approver: Option<GivenApprover>,
    /// The attempts, the backoff and the codes.
    retry: Option<(u32, Duration, Option<Vec<String>>)>,
    on_error: String,
    gate_timeout: Option<Duration>,
}

#[derive(FromPyObject)]
enum GivenApprover {
    Word(String),
    Names(Vec<String>),
}

impl Policy {
    /// Gives `capability` these settings, and checks them.
    pub fn apply(self, capability: Capability) -> Result<Capability> {
        let mut capability =
            capability.effect(choice("effect", self.effect)?).on_error(choice("on_error", self.on_error)?);
        if let Some(text) = self.when {
            capability = capability.when(condition("when", &text)?);
        }
        if let Some(name) = self.approval {
            capability = capability.approval(choice("approval", name)?);
        }
        if let Some(text) = self.approval_when {
            capability = capability.approval_when(condition("approval_when", &text)?);
        }
        if let Some(given) = self.approver {
            capability = capability.approver(given.parse()?);
        }
        if let Some((attempts, backoff, codes)) = self.retry {
            capability =
                capability.retry(codes.into_iter().fold(Retry::attempts(attempts).backoff(backoff), Retry::codes));
        }
        let capability = self.gate_timeout.into_iter().fold(capability, Capability::gate_timeout);
        capability.check().map(|()| capability)
    }
}

impl GivenApprover {
    fn parse(self) -> Result<Approver> {
        match self {
            Self::Names(names) => Ok(Approver::named(names)),
            Self::Word(word) if word == "other" => Ok(Approver::Other),
            Self::Word(word) => Err(Error::new(ErrorKind::Invalid, r#"`approver` must be "other" or a list of names"#)
                .with_help(format!("write [{word:?}], even for one name"))),
        }
    }
}

/// The variant that has this name in `romdb.toml`.
fn choice<T: DeserializeOwned>(setting: &str, name: String) -> Result<T> {
    serde_json::from_value(name.into()).map_err(|error| Error::new(ErrorKind::Invalid, format!("`{setting}`: {error}")))
}

fn condition(setting: &str, text: &str) -> Result<Condition> {
    text.parse().map_err(|error: Error| error.with_context(format_args!("`{setting}`")))
}
