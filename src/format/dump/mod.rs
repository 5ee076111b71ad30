//! A replay dump: what it says about a run, and its Markdown.

mod fields;
mod markdown;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use fields::{DUMP_TYPE, FORMAT, Fields};

use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind, RunId};
use crate::base::key::VerifierKey;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::base::{limits, text};
use crate::format::record::{MAX_INTEGER, Pin};

/// A finished or suspended run, frozen as Markdown: its environment, and digests of all that it read and wrote.
///
/// [`Archive::dump`](crate::Archive::dump) makes one, and a [`Replayer`](crate::Replayer) re-executes it. It holds no
/// prompt, value or reason. Having one shows only that it agrees with itself; a replay checks who signed it.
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

    /// Reads bytes that romdb itself wrote, so that any fault in them is damage.
    pub(crate) fn from_stored(bytes: &[u8]) -> Result<Self> {
        match Self::parse(bytes) {
            Ok(dump) if dump.text.as_bytes() == bytes => Ok(dump),
            Ok(_) => Err(Error::corrupt("the dump's encoding, line ends or spacing were changed")),
            Err(error) if error.kind() == crate::ErrorKind::Invalid => Err(Error::corrupt(error.to_string())),
            Err(error) => Err(error),
        }
    }

    /// Works out the outcome hash of `fields`, and writes them.
    pub(crate) fn seal(mut fields: Fields) -> Result<Self> {
        fields.outcome_hash = fields.outcome()?;
        Self::of(fields)
    }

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

    /// The digests of everything that it refers to.
    pub(crate) fn objects(&self) -> BTreeSet<Digest> {
        self.pins().map(|pin| pin.digest).chain(self.derived_objects()).collect()
    }

    /// The digests of what it refers to that is no ROM, but is worked out from the run.
    pub(crate) fn derived_objects(&self) -> impl Iterator<Item = Digest> {
        let Fields { input_hash, policy_hash, prompt_hash, probe_hash, records_hash, .. } = *self.fields;
        let Fields { expression, material, orchestration, .. } = *self.fields;
        let own = [input_hash, policy_hash, prompt_hash, records_hash, expression, material, orchestration];
        own.into_iter().chain(probe_hash)
    }

    /// The name of a field in which `other` differs, with this dump's value and that one's.
    pub(crate) fn difference(&self, other: &Self) -> Result<Option<(&'static str, String, String)>> {
        let pairs = self.fields.entries()?.into_iter().zip(other.fields.entries()?);
        // The outcome hash differs whenever anything else does, so it says the least.
        let differing = pairs.filter(|(ours, theirs)| ours != theirs).min_by_key(|(it, _)| it.key == "outcome_hash");
        Ok(differing.map(|(ours, theirs)| (ours.key, ours.json, theirs.json)))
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

    /// Where the run stood: it was finished or suspended.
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

    /// The archive that the dump says it is from. That is its own word, and no ground for trust.
    pub fn claimed_verifier_key(&self) -> &VerifierKey {
        &self.fields.verifier_key
    }
}
