//! Working a dump out from a run's segments. Making a dump and checking one are this same derivation.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use sha2::{Digest as _, Sha256};

use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind, RunId};
use crate::base::key::VerifierKey;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::format::dump::{DUMP_TYPE, Dump, FORMAT, Fields};
use crate::format::record::{Effect, Pin, Policy, Record, SegmentFacts, SegmentText, Start, Value};
use crate::run::Reexecuted;

/// What one pass over a run's segments shows, with no plan at hand. Its size does not grow with the run's length.
pub(super) struct Survey {
    verifier_key: VerifierKey,
    first_leaf: Digest,
    run: RunId,
    pub(super) start: Arc<Start>,
    records: Records,
    stage: StatusKind,
    time: Timestamp,
    /// Known only to who has the records, so that a dump confirms no guess at an erased answer.
    salt: Digest,
    /// The capabilities that were called as pure.
    pub(super) pure: BTreeSet<Arc<str>>,
    /// How many calls have a result.
    pub(super) calls: u64,
}

/// The run's segments, as the material buffer names them.
#[derive(Serialize)]
struct Records {
    digest: Digest,
    last_segment: Digest,
    segments: u64,
    size: u64,
}

/// The fields of a dump that only re-execution can give.
#[derive(Clone, Copy)]
pub(super) struct Ending {
    log_count: u64,
    log_hash: Digest,
    expression: Digest,
}

impl Ending {
    pub(super) fn claimed_by(dump: &Dump) -> Self {
        let Fields { log_count, log_hash, expression, .. } = *dump.fields();
        Self { log_count, log_hash, expression }
    }
}

/// A dump, and the objects that it refers to which follow from the run's start.
pub(super) struct Frozen {
    pub(super) dump: Dump,
    pub(super) objects: Vec<(Digest, Vec<u8>)>,
}

impl Survey {
    /// Checks each segment against its leaf and the one before it. They are a run's, from its first.
    pub(super) fn of(
        verifier_key: &VerifierKey,
        first_leaf: Digest,
        segments: impl Iterator<Item = Result<SegmentFacts>>,
    ) -> Result<Self> {
        let mut survey: Option<Self> = None;
        let (mut hasher, mut pure, mut calls) = (Sha256::new(), BTreeSet::new(), 0);
        for segment in segments {
            let SegmentFacts { leaf, hash, time, bytes, .. } = segment?;
            let (run, seq, prev) =
                survey.as_ref().map_or((&leaf.run, 0, None), |it| (&it.run, it.records.segments, it.last_segment()));
            if (&leaf.run, leaf.seq, leaf.prev) != (run, seq, prev) {
                return Err(Error::corrupt(format!("segment {seq} of run {run} is missing or out of its chain")));
            }
            let (before, mut start) = (survey.as_ref().map(|it| it.stage), None);
            SegmentText::parse(&bytes)?.check(verifier_key.origin(), &leaf, before, |record| {
                match record {
                    Record::Start(first) => start = Some(first),
                    Record::Call { capability, effect: Effect::Pure, .. } => _ = pure.insert(capability),
                    Record::Result { .. } => calls += 1,
                    _ => {}
                }
                Ok(())
            })?;
            hasher.update(&bytes);
            let size = survey.as_ref().map_or(0, |it| it.records.size) + leaf.size;
            let records = Records { digest: leaf.digest, last_segment: hash, segments: seq + 1, size };
            survey = Some(match (survey, start) {
                (Some(survey), _) => Self { records, stage: leaf.stage, time, ..survey },
                (None, start) => Self {
                    verifier_key: verifier_key.clone(),
                    first_leaf,
                    start: start.ok_or_else(|| Error::corrupt(format!("run {} has no start", leaf.run)))?,
                    run: leaf.run,
                    records,
                    stage: leaf.stage,
                    time,
                    salt: Digest::of_parts(&[b"romdb expression salt v1\n", &bytes]),
                    pure: BTreeSet::new(),
                    calls: 0,
                },
            });
        }
        let survey = survey.ok_or_else(|| Error::corrupt("the run has no segments"))?;
        let records = Records { digest: Digest::from_bytes(hasher.finalize().into()), ..survey.records };
        Ok(Self { records, pure, calls, ..survey })
    }

    fn last_segment(&self) -> Option<Digest> {
        Some(self.records.last_segment)
    }

    pub(super) fn records_size(&self) -> u64 {
        self.records.size
    }

    /// `dump://RUN/` and the beginning of the last segment's leaf hash.
    pub(super) fn default_id(&self) -> Result<RomId> {
        RomId::new(RomKind::Dump, self.run.as_str(), &self.records.last_segment.to_hex()[..16])
    }

    /// How the re-executed run ends, and its expression buffer.
    pub(super) fn ending(&self, state: &mut Reexecuted) -> Result<(Ending, Vec<u8>)> {
        #[derive(Serialize)]
        struct Expression<'a> {
            error_code: Option<&'a str>,
            output: Option<&'a Value>,
            salt: String,
            status: StatusKind,
        }

        if state.hash != self.records.last_segment {
            return Err(Error::corrupt(format!("the records of run {} changed while they were read", self.run)));
        }
        let log = state.execution.log_hash();
        let buffer = json(&Expression {
            error_code: if let Record::Fail { error, .. } = &state.last { Some(error.code()) } else { None },
            output: (state.stage == StatusKind::Succeeded).then(|| state.execution.value()),
            salt: self.salt.to_hex(),
            status: state.stage,
        })?;
        Ok((Ending { log_count: log.count(), log_hash: log.digest(), expression: Digest::of(&buffer) }, buffer))
    }

    /// The dump named `id` of this run with this ending.
    pub(super) fn freeze(&self, id: &RomId, ending: Ending) -> Result<Frozen> {
        #[derive(Serialize)]
        struct Rules<'a> {
            capabilities: &'a [Policy],
            max_steps: u64,
        }
        #[derive(Serialize)]
        struct Orchestration<'a> {
            plans: &'a [Pin],
            prompt: Digest,
        }
        #[derive(Serialize)]
        struct Material<'a> {
            materials: &'a [Pin],
            records: &'a Records,
        }

        let Start { capabilities, environment, input, materials, max_steps, plans, prompt, trust, version, .. } =
            &*self.start;
        let (run, provider) = (&self.run, &environment.provider);
        let (plan, called) = plans.split_first().ok_or_else(|| Error::corrupt(format!("run {run} names no plan")))?;
        if trust.root != self.verifier_key.public_key() {
            return Err(Error::untrusted(format!("run {run} was started under another root key, {}", trust.root)));
        }
        if !Dump::can_freeze(self.stage) {
            let last = self.records.segments - 1;
            return Err(Error::diverged(format!("records are missing: run {run} does not stop in segment {last}")));
        }
        let mut objects = Vec::new();
        let mut keep = |bytes: Vec<u8>| {
            let digest = Digest::of(&bytes);
            objects.push((digest, bytes));
            digest
        };
        let input_hash = keep(json(input)?);
        let prompt_hash = prompt.clone().map_or(input_hash, |prompt| keep(prompt.into()));
        let dump = Dump::seal(Fields {
            created_at_utc: self.time,
            dump_format: FORMAT,
            id: id.clone(),
            kernel_version: version.clone(),
            plan: plan.id.clone(),
            run: run.clone(),
            seed: environment.seed,
            status: self.stage,
            r#type: DUMP_TYPE.into(),
            capacity_snapshot: provider.capacity_snapshot.clone(),
            compute_shape: environment.compute_shape.clone(),
            inference_parameters: environment.parameters.clone(),
            locked_provider: provider.provider_id.clone(),
            model_id: provider.model_id.clone(),
            probe_hash: provider.probe_output.clone().map(|output| keep(output.into())),
            quantization: provider.quantization_profile.clone(),
            called_plans: called.to_vec(),
            input_hash,
            last_segment: self.records.last_segment,
            log_count: ending.log_count,
            log_hash: ending.log_hash,
            material_hashes: materials.iter().map(|pin| pin.digest).collect(),
            material_ids: materials.iter().map(|pin| pin.id.clone()).collect(),
            outcome_hash: Digest::from_bytes([0; 32]),
            pipeline_hash: plan.digest,
            policy_hash: keep(json(&Rules { capabilities, max_steps: *max_steps })?),
            prompt_hash,
            records_hash: self.records.digest,
            segments: self.records.segments,
            first_leaf: self.first_leaf,
            key: trust.key,
            key_id: trust.key_id.clone(),
            trust_decision: trust.decision.clone(),
            verifier_key: self.verifier_key.clone(),
            expression: ending.expression,
            material: keep(json(&Material { materials, records: &self.records })?),
            orchestration: keep(json(&Orchestration { plans, prompt: prompt_hash })?),
        })?;
        Ok(Frozen { dump, objects })
    }
}

/// Every struct here declares its fields in sorted order and holds no float, so this is canonical JSON.
fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Error::invalid("cannot write a buffer").with_source(error))
}
