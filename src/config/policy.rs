//! The keys of a table that say when a call is skipped, approved or retried.

use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::tables::choice;
use crate::base::error::{Error, Result};
use crate::format::condition::Condition;
use crate::format::record::{Approver, Retry};
use crate::run::{Capability, ConfigSource};

pub(super) type Setting = Option<Spanned<toml::Value>>;

/// The policy's keys, as a table has them. serde's `flatten` would lose their places, so each table lists them itself.
#[derive(Default)]
pub(super) struct PolicyKeys {
    pub(super) approval: Setting,
    pub(super) approval_when: Option<Spanned<String>>,
    pub(super) approver: Setting,
    pub(super) gate_timeout: Setting,
    pub(super) on_error: Setting,
    pub(super) retry: Option<RetryTable>,
    pub(super) when: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { attempts = 3, backoff = "1s" }"#)]
pub(super) struct RetryTable {
    attempts: Spanned<u32>,
    backoff: Setting,
    codes: Option<Spanned<Vec<toml::Value>>>,
}

impl PolicyKeys {
    /// Gives `capability` these settings.
    pub(super) fn apply(self, source: &ConfigSource<'_>, mut capability: Capability) -> Result<Capability> {
        let checked = |capability: Capability, span| match capability.rules.check(capability.approval) {
            Ok(()) => Ok(capability),
            Err(error) => Err(source.fault(span, error.message().to_owned())),
        };
        capability.approval = choice(source, "approval", self.approval, &["required", "other", "each"])?;
        if let Some(text) = self.approval_when {
            capability = checked(capability.approval_when(condition(source, "approval_when", &text)?), text.span())?;
        }
        if let Some(given) = self.approver {
            capability = checked(capability.approver(approver(source, &given)?), given.span())?;
        }
        if let Some(timeout) = self.gate_timeout {
            capability = capability.gate_timeout(source.duration(&timeout)?);
        }
        if let Some(table) = self.retry {
            capability = checked(capability.retry(retry(source, &table)?), table.attempts.span())?;
        }
        if let Some(text) = self.when {
            capability = capability.when(condition(source, "when", &text)?);
        }
        Ok(capability.on_error(choice(source, "on_error", self.on_error, &["fail", "pause"])?.unwrap_or_default()))
    }
}

fn condition(source: &ConfigSource<'_>, key: &str, text: &Spanned<String>) -> Result<Condition> {
    text.get_ref().parse().map_err(|error: Error| {
        let start = text.span().start + offset_of(source, text, &error).unwrap_or(0);
        let fault = source.fault(start..start, format!("`{key}`: {}", error.message()));
        error.help().into_iter().fold(fault, Error::with_help)
    })
}

/// How far from its opening quote an expression has its `error`. `None` if the file spells the expression with escapes.
fn offset_of(source: &ConfigSource<'_>, text: &Spanned<String>, error: &Error) -> Option<usize> {
    let (place, expression) = (error.location()?, text.get_ref());
    let mut lines = expression.split_inclusive('\n');
    let before: usize = lines.by_ref().take(place.line - 1).map(str::len).sum();
    let column: usize = lines.next()?.chars().take(place.column - 1).map(char::len_utf8).sum();
    Some(source.text.get(text.span())?.find(expression)? + before + column)
}

fn approver(source: &ConfigSource<'_>, given: &Spanned<toml::Value>) -> Result<Approver> {
    match given.get_ref().clone().try_into::<Vec<String>>() {
        Ok(names) if names.iter().any(|name| name == "other" || name.contains(", ")) => Err(source
            .fault(given.span(), "each entry of `approver` is the name of one subject or key".into())
            .with_help(r#"write "other" with no brackets, or ["alice", "bob"]"#)),
        Ok(names) => Ok(Approver::named(names.iter().map(|name| name.trim()))),
        Err(_) if given.get_ref().as_str() == Some("other") => Ok(Approver::Other),
        Err(_) => Err(source
            .fault(given.span(), "`approver` must be \"other\" or a list of names".into())
            .with_help(r#"write ["alice", "bob"], even for one name"#)),
    }
}

fn retry(source: &ConfigSource<'_>, table: &RetryTable) -> Result<Retry> {
    let mut retry = Retry::attempts(*table.attempts.get_ref());
    if let Some(backoff) = &table.backoff {
        retry = retry.backoff(source.duration_from(Duration::ZERO, backoff)?);
    }
    let Some(codes) = &table.codes else { return Ok(retry) };
    // A program may give a number, such as an HTTP status, as its code.
    let code = |code: &toml::Value| code.as_str().map(str::to_owned).or_else(|| Some(code.as_integer()?.to_string()));
    let listed = codes.get_ref().iter().map(code).collect::<Option<Vec<_>>>();
    let listed = listed.filter(|listed| !listed.is_empty()).ok_or_else(|| {
        source
            .fault(codes.span(), "`codes` must list at least one error code".into())
            .with_help(r#"write ["UNAVAILABLE", 503], or leave `codes` out to retry every failure"#)
    })?;
    Ok(retry.codes(listed))
}
