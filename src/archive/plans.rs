//! Saving and loading plans.

use quick_cache::Weighter;
use quick_cache::unsync::Cache;

use super::{Archive, Batch, NewRom, Reader, Saved};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind, RomRef};
use crate::base::limits;
use crate::base::sync::Mutex;
use crate::format::plan::{Catalog, Linked, Plan, PlanReport};

/// The most plans that a handle keeps compiled, and the most text that they may have together.
const CACHED_PLANS: usize = 1024;
const CACHED_BYTES: usize = 2 * limits::PLAN_BYTES;

/// Compiled plans, by the digest of their text.
pub(super) struct PlanCache(Mutex<Cache<Digest, Plan, ByText>>);

/// Weighs a plan by its text, but no less than a fair share, so that one bound keeps both limits.
#[derive(Clone)]
struct ByText;

impl Weighter<Digest, Plan> for ByText {
    fn weight(&self, _: &Digest, plan: &Plan) -> u64 {
        plan.text().len().max(CACHED_BYTES / CACHED_PLANS) as u64
    }
}

impl Default for PlanCache {
    fn default() -> Self {
        Self(Mutex::new(Cache::with_weighter(CACHED_BYTES as u64, ByText)))
    }
}

impl Archive {
    /// Checks a plan against `catalog` and the plans saved here, and saves its text under a `dsl://` id.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Observe"}]}"#;
    /// let catalog = romdb::Catalog::new().capability("Observe").strict(true);
    /// let saved = archive.save_plan(&"dsl://agent/plan1".parse()?, json, &catalog)?;
    /// assert_eq!(archive.load_plan(saved.id())?.text(), json);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`Plan::parse`] and [`Reader::check_plan`], and *conflict* if the name holds another text.
    pub fn save_plan(&self, id: &RomId, json: impl AsRef<[u8]>, catalog: &Catalog) -> Result<Saved> {
        self.save_one(|batch| batch.add_plan(id, json, catalog))
    }
}

impl Batch {
    /// Checks a plan and adds it. It may call plans that are saved, or that were added to this batch before it.
    ///
    /// # Errors
    /// Those of [`Plan::parse`] and [`Reader::check_plan`]. The batch is then as it was.
    pub fn add_plan(&mut self, id: &RomId, json: impl AsRef<[u8]>, catalog: &Catalog) -> Result<()> {
        id.require_kind(RomKind::Plan)?;
        self.add_parsed_plan(id, Plan::parse(json)?, catalog)
    }

    /// As [`add_plan`](Self::add_plan), for a `dsl://` id and a plan that is already parsed.
    pub(crate) fn add_parsed_plan(&mut self, id: &RomId, plan: Plan, catalog: &Catalog) -> Result<()> {
        let archive = self.archive();
        let resolve = |callee: &RomId| match self.staged(callee) {
            Some(bytes) => archive.compiled(Digest::of(bytes), || Plan::parse(bytes)),
            None => archive.load_plan(callee),
        };
        Linked::admit(Some(id.clone()), plan.clone(), catalog, resolve)?;
        let digest = Some(plan.digest());
        self.stage(NewRom { digest, ..NewRom::new(id.clone(), plan.into_text().into()) })
    }
}

impl Reader {
    /// A saved plan, checked as in [`load`](Self::load). Its trust and erasure are checked at every call, and its text
    /// is compiled once.
    ///
    /// # Errors
    /// Those of `load`, and *invalid* if the ROM is not a plan.
    pub fn load_plan(&self, rom: impl Into<RomRef>) -> Result<Plan> {
        let rom = rom.into();
        let mut info = self.info(&rom)?;
        if let (RomRef::Digest(digest), false) = (rom, info.id().kind() == RomKind::Plan) {
            // The same bytes may have been saved as a material first.
            let plan = self.name_of_kind(digest, RomKind::Plan)?;
            info = plan.map_or(Ok(info), |id| self.info(id))?;
        }
        let id = info.id();
        id.require_kind(RomKind::Plan)?;
        let compile = || {
            let unusable = || Error::corrupt(format!("{id} is signed, but is not a plan as romdb saves one"));
            let plan = Plan::parse(self.load(id)?.bytes()).map_err(|error| unusable().with_source(error))?;
            if plan.digest() == info.digest() { Ok(plan) } else { Err(unusable()) }
        };
        // Loading erased content gives the error that tells when and why.
        if info.is_erased() { compile() } else { self.compiled(info.digest(), compile) }
    }

    /// Makes every check that saving `plan` here under a new name would, and tells what it can do.
    ///
    /// # Errors
    /// Those of [`Plan::check`], except that it may call saved plans; those of [`load_plan`](Self::load_plan) for each
    /// of them; and *limit* if calls go more than 64 plans deep.
    pub fn check_plan(&self, plan: &Plan, catalog: &Catalog) -> Result<PlanReport> {
        Ok(Linked::admit(None, plan.clone(), catalog, |callee| self.load_plan(callee))?.report())
    }

    /// A saved plan with every plan that it calls.
    pub(crate) fn link(&self, id: &RomId) -> Result<Linked> {
        Linked::new(id.clone(), self.load_plan(id)?, |callee| self.load_plan(callee))
    }

    /// The plan whose text has `digest`, from the cache or from `compile`.
    fn compiled(&self, digest: Digest, compile: impl FnOnce() -> Result<Plan>) -> Result<Plan> {
        if let Some(plan) = self.plan_cache().0.lock().get(&digest) {
            return Ok(plan.clone());
        }
        let plan = compile()?;
        self.plan_cache().0.lock().insert(digest, plan.clone());
        Ok(plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_compiles_once_and_stays_within_its_bounds() {
        let folder = tempfile::tempdir().unwrap();
        let archive = Archive::create(folder.path().join("a.romdb"), crate::Key::from_seed(&[1; 32])).unwrap();
        let compile = |padding: usize| {
            let text = r#"{"type":"Pipeline","steps":[]}"#.to_owned() + &" ".repeat(padding);
            let digest = archive.compiled(Digest::of(&text), || Plan::parse(&text)).unwrap().digest();
            archive.compiled(digest, || Err(Error::invalid("compiled twice"))).unwrap();
        };
        (0..CACHED_PLANS + 10).for_each(compile);
        assert_eq!(archive.plan_cache().0.lock().len(), CACHED_PLANS);
        (0..3).for_each(|extra| compile(CACHED_BYTES / 3 + extra));
        assert!(archive.plan_cache().0.lock().iter().map(|(_, plan)| plan.text().len()).sum::<usize>() <= CACHED_BYTES);
    }
}
