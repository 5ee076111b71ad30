//! The table `[tool.NAME]`, which makes a proxy hold calls to that tool at a gate.

use serde::Deserialize;
use toml::Spanned;

use super::policy::{PolicyKeys, Setting};
use crate::base::error::Result;
use crate::run::{Capability, ConfigSource, ToolRule};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct ToolTable {
    approval: Setting,
    approval_when: Option<Spanned<String>>,
    approver: Setting,
    gate_timeout: Setting,
    // A capability has these too. They are read only to say why a tool cannot.
    on_error: Setting,
    retry: Setting,
    when: Setting,
}

impl ToolTable {
    pub(super) fn rule(self, source: &ConfigSource<'_>, name: Spanned<String>) -> Result<Option<ToolRule>> {
        let Self { approval, approval_when, approver, gate_timeout, on_error, retry, when } = self;
        if name.get_ref().trim().is_empty() {
            return Err(source.fault(name.span(), "a tool's name cannot be blank".into()));
        }
        for (key, given) in [("on_error", on_error), ("retry", retry), ("when", when)] {
            if let Some(given) = given {
                return Err(source.fault(given.span(), format!("a tool cannot have `{key}`")).with_help(
                    "the proxy neither skips nor repeats a call; use `approval_when`, `approver` or `gate_timeout`",
                ));
            }
        }
        if let Some(given) = approval.filter(|given| given.get_ref().as_str() != Some("each")) {
            return Err(source
                .fault(given.span(), "a tool's `approval` can only be \"each\", which is the default".into())
                .with_help(r#"for a second person, write approver = "other""#));
        }
        let each = Some(Spanned::new(name.span(), "each".into()));
        let keys = PolicyKeys { approval: each, approval_when, approver, gate_timeout, ..PolicyKeys::default() };
        let holder = keys.apply(source, Capability::new(|call| Ok(call.input().clone())))?;
        Ok(ToolRule::of(name.into_inner(), &holder, None))
    }
}
