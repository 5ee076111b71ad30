//! A parsed plan, together with the exact text that it was parsed from.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::locate::locate;
use super::node::{Callee, Node};
use super::parse::{Parsed, parse};
use super::{Catalog, Linked, PlanReport, Warning, malformed, render};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::{limits, text};

/// A well-formed plan in AIKernel's JSON DSL. Clones share one copy.
///
/// ```
/// use romdb::{Catalog, Plan};
///
/// let plan = Plan::parse(r#"{"type": "Pipeline", "steps": [
///     {"type": "Loop", "maxIterations": 3, "body": [{"type": "CallCapability", "name": "Observe"}]}
/// ]}"#)?;
/// assert_eq!(plan.capabilities(), ["Observe"]);
/// assert_eq!(plan.check(&Catalog::new().capability("Observe"))?.most_steps(), 6);
/// assert_eq!(plan.check(&Catalog::new()).unwrap_err().code(), "DSL_COMPILE_ERROR");
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Plan(Arc<Shared>);

struct Shared {
    text: String,
    digest: Digest,
    parsed: Parsed,
}

impl Plan {
    /// The JSON Schema (draft 2020-12) of a plan, for editors and for a model's structured output.
    pub const SCHEMA: &str = include_str!("plan.schema.json");

    /// Parses UTF-8, or UTF-16 that has a byte order mark. The names that the plan calls are not looked up.
    ///
    /// # Errors
    /// *Invalid*, with the line, column and JSON path, and AIKernel's code: `DSL_ROM_ERROR` for a blank text,
    /// `INVALID_DSL` for bad JSON or a malformed node, `DSL_COMPILE_ERROR` for a negative bound or a malformed
    /// `dsl://` name. *Limit* past 16 MiB or 64 levels.
    pub fn parse(json: impl AsRef<[u8]>) -> Result<Self> {
        Self::from_bytes(json.as_ref())
    }

    fn from_bytes(json: &[u8]) -> Result<Self> {
        limits::check("the plan", json.len(), limits::PLAN_BYTES)?;
        let text = text::decode("the plan", json).map_err(|error| error.with_code("INVALID_DSL"))?;
        Self::from_text(text.into_owned())
    }

    /// As [`parse`](Self::parse), without a copy of the text.
    #[cfg(any(feature = "server", feature = "mcp"))]
    pub(crate) fn from_string(json: String) -> Result<Self> {
        if json.starts_with('\u{feff}') { Self::parse(json) } else { Self::from_text(json) }
    }

    fn from_text(text: String) -> Result<Self> {
        limits::check("the plan, as UTF-8,", text.len(), limits::PLAN_BYTES)?;
        if text.trim().is_empty() {
            return Err(RomKind::Plan.with_aikernel_code(Error::invalid("the plan is empty")));
        }
        let parsed = parse(&text)?;
        Ok(Self(Arc::new(Shared { digest: Digest::of(&text), text, parsed })))
    }

    /// The text that is stored and hashed: what was given, as UTF-8 with no byte order mark.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The text, which is copied only if the plan has a clone.
    pub(crate) fn into_text(self) -> String {
        Arc::try_unwrap(self.0).map_or_else(|shared| shared.text.clone(), |own| own.text)
    }

    /// The SHA-256 of [`text`](Self::text).
    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    /// The capabilities that this plan calls itself, sorted.
    pub fn capabilities(&self) -> Vec<&str> {
        self.distinct(|callee| if let Callee::Capability(name) = callee { Some(name.as_str()) } else { None })
    }

    /// The plans that this plan calls itself, sorted.
    pub fn callees(&self) -> Vec<&RomId> {
        self.distinct(|callee| if let Callee::Plan(id) = callee { Some(&**id) } else { None })
    }

    /// The warnings about unknown fields, and about timeouts that mean days. After the first hundred warnings, one last
    /// warning counts the rest.
    pub fn warnings(&self) -> &[Warning] {
        &self.0.parsed.warnings
    }

    /// Makes the checks that saving the plan to an empty archive would make. A plan that calls another plan therefore
    /// fails.
    ///
    /// # Errors
    /// *Invalid* if it calls a plan or an unknown capability (`DSL_COMPILE_ERROR`), can reach a capability that
    /// requires approval without a `Suspend` (`APPROVAL_REQUIRED`), or has warnings and the catalog is strict.
    pub fn check(&self, catalog: &Catalog) -> Result<PlanReport> {
        let resolve = |id: &RomId| Err(Error::not_found(format!("{id} is not saved")));
        Ok(Linked::admit(None, self.clone(), catalog, resolve)?.report())
    }

    /// The text with each node's `type` under its canonical name, and nothing else changed.
    pub fn normalized(&self) -> String {
        let mut normal = String::with_capacity(self.text().len());
        let mut from = 0;
        for (range, name) in &self.0.parsed.aliases {
            normal.extend([&self.text()[from..range.start], "\"", name, "\""]);
            from = range.end;
        }
        normal + &self.text()[from..]
    }

    /// The plan as an indented tree for people, one line a node.
    pub fn tree(&self) -> String {
        render::tree(self.root())
    }

    /// The plan as a Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        render::mermaid(self.root())
    }

    pub(crate) fn root(&self) -> &Node {
        &self.0.parsed.root
    }

    /// Refuses a plan that has a warning.
    pub(super) fn require_no_warning(&self) -> Result<()> {
        let Some(warning) = self.warnings().first() else { return Ok(()) };
        Err(malformed(warning.message())
            .with_location(warning.location().clone())
            .with_help("this is only a warning unless the check is strict"))
    }

    /// Visits the callee of each call, in the order of the text, until `visit` fails.
    pub(super) fn try_each_call<'a, E>(&'a self, mut visit: impl FnMut(&'a Callee) -> Result<(), E>) -> Result<(), E> {
        fn walk<'a, E>(node: &'a Node, visit: &mut impl FnMut(&'a Callee) -> Result<(), E>) -> Result<(), E> {
            match node {
                Node::Call { callee, .. } => visit(callee),
                _ => node.children().iter().try_for_each(|child| walk(child, visit)),
            }
        }
        walk(self.root(), &mut visit)
    }

    /// Gives `error` the location of the call that holds `callee`. `callee` must be a reference into this plan's tree.
    pub(super) fn blame(&self, callee: &Callee, error: Error) -> Error {
        // The offsets are in the order of the walk, which is ended early with the one that is sought.
        let mut offsets = self.0.parsed.calls.iter();
        let found = self.try_each_call(|other| match offsets.next() {
            Some(&at) if std::ptr::eq(other, callee) => Err(at),
            _ => Ok(()),
        });
        debug_assert!(found.is_err(), "the callee belongs to another plan");
        match found {
            Err(at) => error.with_location(locate(self.text(), at)),
            Ok(()) => error,
        }
    }

    /// What `pick` takes from each call's callee, sorted and without repeats.
    fn distinct<'a, T: Ord>(&'a self, pick: impl Fn(&'a Callee) -> Option<T>) -> Vec<T> {
        let mut found = BTreeSet::new();
        let Ok(()) = self.try_each_call(|callee| {
            if let Some(picked) = pick(callee) {
                found.insert(picked);
            }
            Ok::<_, std::convert::Infallible>(())
        });
        found.into_iter().collect()
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plan").field(&self.digest()).finish()
    }
}
