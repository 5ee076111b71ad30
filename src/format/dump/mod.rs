//! The format of a replay dump: the fields that describe a run, and their Markdown. `docs/dump-format.md` specifies it.
//!
//! The *outcome hash* is a field that covers every other field but the id. A [`Dump`] always has an outcome hash that
//! follows from its fields, and its text is always the one canonical Markdown of those fields.
//!
//! This folder checks only that a dump agrees with itself. `replay/` derives dumps from runs and checks who signed
//! them.

mod fields;
mod markdown;

use std::collections::BTreeSet;
use std::sync::Arc;

use fields::OUTCOME_KEY;
pub(crate) use fields::{DUMP_TYPE, FORMAT, Fields};
use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::{RomId, RomKind, RunId};
use crate::base::key::VerifierKey;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::base::{limits, text};
use crate::format::leaf::RomLeaf;
use crate::format::record::{MAX_INTEGER, Pin};

/// A finished or suspended run, frozen as Markdown: its environment, and digests of all that it read and wrote.
///
/// [`Archive::dump`](crate::Archive::dump) makes a dump, and a [`Replayer`](crate::Replayer) re-executes it. A dump
/// holds none of the run's prompts, values or reasons. Parsing shows only that a dump agrees with itself; a replay
/// checks who signed it.
///
/// It serializes as a short description: `run`, `plan`, `status`, `provider_id`, `model_id` and `outcome_hash`. The
/// whole dump is its [`text`](Self::text).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dump {
    fields: Arc<Fields>,
    text: Arc<str>,
}

impl Dump {
    /// Reads a dump, whatever encoding and line ends an editor or a shell gave it.
    ///
    /// # Errors
    /// *Unsupported version* for another `dump_format`; *invalid* if a field is missing, unknown, repeated or not in
    /// its canonical place and form; *corrupt* if the outcome hash does not follow from the other fields; *limit*.
    pub fn parse(bytes: impl AsRef<[u8]>) -> Result<Self> {
        limits::check("the dump", bytes.as_ref().len(), limits::DUMP_BYTES)?;
        let given = text::decode("the dump", bytes.as_ref())?;
        let dump = Self::of(Fields::read(markdown::Lines::split(&given)?)?)?;
        markdown::require_same_lines(&given, &dump.text)?;
        if dump.fields.outcome()? != dump.fields.outcome_hash {
            let message = "the dump's hash chain is broken: its outcome_hash does not follow from its other fields";
            return Err(Error::corrupt(message).with_code("HASH_MISMATCH"));
        }
        Ok(dump)
    }

    /// Reads a dump that romdb itself wrote. The bytes must be exactly canonical, and a malformed dump counts as
    /// damage.
    pub(crate) fn from_stored(bytes: &[u8]) -> Result<Self> {
        match Self::parse(bytes) {
            Ok(dump) if dump.text.as_bytes() == bytes => Ok(dump),
            Ok(_) => Err(Error::corrupt("the dump's encoding, line ends or spacing were changed")),
            Err(error) if error.kind() == ErrorKind::Invalid => Err(Error::corrupt(error.to_string())),
            Err(error) => Err(error),
        }
    }

    /// Makes a dump of `fields`, after replacing their outcome hash by the one that follows from the rest.
    pub(crate) fn seal(mut fields: Fields) -> Result<Self> {
        fields.outcome_hash = fields.outcome()?;
        Self::of(fields)
    }

    /// Checks the rules that the types of the fields do not, and writes the canonical text.
    fn of(fields: Fields) -> Result<Self> {
        fields.id.require_kind(RomKind::Dump)?;
        let rules = [
            (fields.r#type == DUMP_TYPE, "type is not \"kernel.replay_dump\""),
            (Self::can_freeze(fields.status), "status is not that of a finished or suspended run"),
            (fields.trust_decision == "trusted", "trust_decision is not \"trusted\""),
            (fields.plan.kind() == RomKind::Plan, "plan is not a plan's id"),
            (fields.material_ids.len() == fields.material_hashes.len(), "material_ids and material_hashes differ"),
            (fields.segments > 0, "segments is 0"),
            (fields.seed.max(fields.log_count).max(fields.segments) <= MAX_INTEGER, "numbers must be below 2^53"),
        ];
        if let Some((_, fault)) = rules.iter().find(|(holds, _)| !holds) {
            return Err(markdown::invalid(format!("the dump's {fault}")));
        }
        let text = markdown::write(&fields.entries()?);
        limits::check("the dump", text.len(), limits::DUMP_BYTES)?;
        Ok(Self { fields: Arc::new(fields), text: text.into() })
    }

    /// Whether a run at `stage` has an outcome to freeze.
    pub(crate) fn can_freeze(stage: StatusKind) -> bool {
        stage.is_finished() || stage == StatusKind::Suspended
    }

    pub(crate) fn fields(&self) -> &Fields {
        &self.fields
    }

    /// The run's plan, the plans that it calls, and its materials.
    pub(crate) fn pins(&self) -> impl Iterator<Item = Pin> + '_ {
        let Fields { plan, pipeline_hash, called_plans, material_ids, material_hashes, .. } = self.fields();
        let pin = |(id, digest): (&RomId, &Digest)| Pin { digest: *digest, id: id.clone() };
        let materials = material_ids.iter().zip(material_hashes).map(pin);
        [pin((plan, pipeline_hash))].into_iter().chain(called_plans.iter().cloned()).chain(materials)
    }

    /// The digests of everything that the dump refers to.
    pub(crate) fn objects(&self) -> BTreeSet<Digest> {
        self.pins().map(|pin| pin.digest).chain(self.derived_objects()).collect()
    }

    /// The digests of the objects that are not ROMs, but are derived from the run's records.
    pub(crate) fn derived_objects(&self) -> impl Iterator<Item = Digest> {
        let Fields { input_hash, policy_hash, prompt_hash, probe_hash, records_hash, .. } = *self.fields;
        let Fields { expression, material, orchestration, .. } = *self.fields;
        let own = [input_hash, policy_hash, prompt_hash, records_hash, expression, material, orchestration];
        own.into_iter().chain(probe_hash)
    }

    /// Refuses this dump unless `leaf` has its id, digest and run.
    pub(crate) fn require_leaf(&self, leaf: &RomLeaf) -> Result<()> {
        if (&leaf.id, leaf.digest, leaf.run.as_ref()) == (self.id(), self.digest(), Some(self.run())) {
            return Ok(());
        }
        Err(Error::corrupt(format!("the dump is not the one that was signed as {}", leaf.id)))
    }

    /// Refuses this dump unless it equals `derived`, the dump that its run gives. The error has this `kind`, and names
    /// a field that differs.
    pub(crate) fn require_same(&self, derived: &Self, kind: ErrorKind) -> Result<()> {
        let pairs = self.fields.entries()?.into_iter().zip(derived.fields.entries()?);
        let differing = pairs.filter(|(stated, found)| stated != found);
        // The outcome hash differs whenever a field that it covers does, so it is named only if nothing else differs.
        let Some((stated, found)) = differing.min_by_key(|(stated, _)| stated.key == OUTCOME_KEY) else {
            return Ok(());
        };
        let (key, run) = (stated.key, self.run());
        Err(Error::new(
            kind,
            format!("the dump has {key} {:.400}, but run {run} gives {:.400}", stated.json, found.json),
        ))
    }

    /// The Markdown, as it is stored.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The SHA-256 of that text.
    pub fn digest(&self) -> Digest {
        Digest::of(self.text.as_bytes())
    }

    /// The dump's name.
    pub fn id(&self) -> &RomId {
        &self.fields.id
    }

    /// The run that it freezes.
    pub fn run(&self) -> &RunId {
        &self.fields.run
    }

    /// The plan that ran.
    pub fn plan(&self) -> &RomId {
        &self.fields.plan
    }

    /// The run's status when it was frozen: finished in some way, or suspended.
    pub fn status(&self) -> StatusKind {
        self.fields.status
    }

    /// When the last record that it covers was committed.
    pub fn created_at(&self) -> Timestamp {
        self.fields.created_at_utc
    }

    /// The id of the provider that the run locked, which is `none` for a run with no model.
    pub fn provider_id(&self) -> &str {
        &self.fields.locked_provider
    }

    /// The model that this provider served.
    pub fn model_id(&self) -> &str {
        &self.fields.model_id
    }

    /// The hash that a replay must arrive at. It covers every field but the id.
    pub fn outcome_hash(&self) -> Digest {
        self.fields.outcome_hash
    }

    /// The verifier key of the archive that the dump says it is from. Anyone can write any key here, so do not trust
    /// it.
    pub fn claimed_verifier_key(&self) -> &VerifierKey {
        &self.fields.verifier_key
    }
}

impl Serialize for Dump {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut json = serializer.serialize_struct("Dump", 6)?;
        json.serialize_field("run", self.run())?;
        json.serialize_field("plan", self.plan())?;
        json.serialize_field("status", &self.status())?;
        json.serialize_field("provider_id", self.provider_id())?;
        json.serialize_field("model_id", self.model_id())?;
        json.serialize_field("outcome_hash", &self.outcome_hash())?;
        json.end()
    }
}
