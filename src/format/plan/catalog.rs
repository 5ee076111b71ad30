//! The catalog of capabilities that plans are checked against.

use std::collections::BTreeMap;

use super::{nearest, uncompilable};
use crate::base::error::{Error, ErrorCause};

/// The capabilities that plans may call, by name, and how strictly plans are read when they are saved.
///
/// A process that saves plans but does not run them needs only a catalog, not the capabilities themselves.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Whether each capability requires approval.
    capabilities: BTreeMap<String, bool>,
    strict: bool,
}

impl Catalog {
    /// A catalog with no capabilities.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a capability. One that was already added as requiring approval keeps that requirement.
    #[must_use]
    pub fn capability(mut self, name: impl Into<String>) -> Self {
        self.capabilities.entry(name.into()).or_default();
        self
    }

    /// Adds several capabilities, as [`capability`](Self::capability) does.
    #[must_use]
    pub fn capabilities(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        names.into_iter().fold(self, Self::capability)
    }

    /// Adds a capability that a plan may reach only after a `Suspend`.
    #[must_use]
    pub fn require_approval(mut self, name: impl Into<String>) -> Self {
        self.capabilities.insert(name.into(), true);
        self
    }

    /// Whether to refuse a plan that has a [`Warning`](crate::Warning) when it is saved or checked. Off by default.
    #[must_use]
    pub fn strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Whether plans may call `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.capabilities.contains_key(name)
    }

    /// Each capability's name, and whether it requires approval.
    #[cfg(any(feature = "server", feature = "mcp"))]
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, bool)> {
        self.capabilities.iter().map(|(name, approval)| (name.as_str(), *approval))
    }

    pub(super) fn is_strict(&self) -> bool {
        self.strict
    }

    pub(super) fn requires_approval(&self, name: &str) -> bool {
        self.capabilities.get(name) == Some(&true)
    }

    /// The error for a call to `name`, which is not in the catalog.
    pub(super) fn unknown(&self, name: &str) -> Error {
        const LISTED: usize = 12;
        let names = || self.capabilities.keys().map(String::as_str);
        let error = uncompilable(format!("unknown capability `{name:.80}`")).with_cause(ErrorCause::UnknownCapability);
        if let Some(known) = nearest(name, names()) {
            return error.with_help(format!("did you mean `{known}`?"));
        }
        let help = match self.capabilities.len() {
            0 => "no capability is declared".to_owned(),
            count => {
                let more = if count > LISTED { format!(" and {} more", count - LISTED) } else { String::new() };
                format!("the capabilities are {}{more}", names().take(LISTED).collect::<Vec<_>>().join(", "))
            }
        };
        error.with_help(help)
    }
}
