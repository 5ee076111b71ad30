//! Deriving a dump from a run's segments. Making a dump and checking one both use this derivation.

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
use crate::format::leaf::ChainEnd;
use crate::format::record::{self, Effect, Pin, Policy, Record, SegmentFacts, SegmentText, Start, Value};
use crate::run::Reexecuted;

/// What one pass over a run's segments shows without the run's plans. Its size does not grow with the run's length.
pub(super) struct Survey {
    verifier_key: VerifierKey,
    first_leaf: Digest,
    run: RunId,
    pub(super) start: Arc<Start>,
    records: Records,
    /// The run's status at the end of the last segment.
    stage: StatusKind,
    /// When the last segment was committed.
    time: Timestamp,
    /// Goes into the expression buffer, beside the run's output. Only a holder of the records can compute the salt, so
    /// once the run is erased, the buffer's digest in a dump cannot confirm a guess at the output.
    salt: Digest,
    /// The capabilities that the run called as pure.
    pub(super) pure_capabilities: BTreeSet<Arc<str>>,
    /// How many calls have a result.
    pub(super) calls: u64,
}

/// How the material buffer describes the run's segments.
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
    /// The ending that `dump` states. With it, the dump's other fields can be checked without executing the run.
    pub(super) fn claimed_by(dump: &Dump) -> Self {
        let Fields { log_count, log_hash, expression, .. } = *dump.fields();
        Self { log_count, log_hash, expression }
    }
}

/// What executing a run again adds to its survey.
pub(super) struct Expression {
    pub(super) ending: Ending,
    /// The expression buffer: the run's status, and its output or error code, as salted JSON.
    pub(super) buffer: Vec<u8>,
}

/// A dump that was derived from its run.
pub(super) struct Frozen {
    pub(super) dump: Dump,
    /// The digest and bytes of each object that was made on the way. Plans, materials and records are not among them.
    pub(super) objects: Vec<(Digest, Vec<u8>)>,
    /// The total size of the segments that the dump covers.
    pub(super) records_size: u64,
}

/// What a survey gathers from every segment.
#[derive(Default)]
struct Tally {
    hasher: Sha256,
    size: u64,
    start: Option<Arc<Start>>,
    pure_capabilities: BTreeSet<Arc<str>>,
    calls: u64,
}

impl Tally {
    /// Checks `segment` against its leaf and against `end`, the end of the run's chain so far, and counts its records.
    fn add(&mut self, origin: &str, segment: &SegmentFacts, end: Option<ChainEnd<'_>>) -> Result<()> {
        let SegmentFacts { leaf, bytes, .. } = segment;
        // Any status may follow `Running`, so this tests only the links. `check` below reports a wrong status.
        if !leaf.continues(end.map(|end| ChainEnd { stage: StatusKind::Running, ..end })) {
            let (run, seq) = end.map_or((&leaf.run, 0), |end| (end.run, end.seq + 1));
            return Err(Error::corrupt(format!("segment {seq} of run {run} is missing or out of its chain")));
        }
        SegmentText::parse(bytes)?.check(origin, leaf, end.map(|end| end.stage), |record| {
            match record {
                Record::Start(start) => self.start = Some(start),
                Record::Call { capability, effect: Effect::Pure, .. } => _ = self.pure_capabilities.insert(capability),
                Record::Result { source, .. } if source != record::Source::Skipped => self.calls += 1,
                _ => {}
            }
            Ok(())
        })?;
        self.hasher.update(bytes);
        self.size += leaf.size;
        Ok(())
    }
}

impl Survey {
    /// Reads a run's `segments`, from its first on. Each is checked against its leaf and against the one before it.
    pub(super) fn of(
        verifier_key: &VerifierKey,
        first_leaf: Digest,
        mut segments: impl Iterator<Item = Result<SegmentFacts>>,
    ) -> Result<Self> {
        let (origin, mut tally) = (verifier_key.origin(), Tally::default());
        let mut last = segments.next().transpose()?.ok_or_else(|| Error::corrupt("the run has no segments"))?;
        tally.add(origin, &last, None)?;
        let start = tally.start.take().ok_or_else(|| Error::corrupt(format!("run {} has no start", last.leaf.run)))?;
        let salt = Digest::of_parts(&[b"romdb expression salt v1\n", &last.bytes]);
        // Each segment's bytes are dropped before the next segment is read.
        last.bytes = Vec::new();
        for segment in segments {
            let segment = segment?;
            tally.add(origin, &segment, Some(last.leaf.as_chain_end(last.hash)))?;
            last = SegmentFacts { bytes: Vec::new(), ..segment };
        }
        let records = Records {
            digest: Digest::from_bytes(tally.hasher.finalize().into()),
            last_segment: last.hash,
            segments: last.leaf.seq + 1,
            size: tally.size,
        };
        Ok(Self {
            verifier_key: verifier_key.clone(),
            first_leaf,
            run: last.leaf.run,
            start,
            records,
            stage: last.leaf.stage,
            time: last.time,
            salt,
            pure_capabilities: tally.pure_capabilities,
            calls: tally.calls,
        })
    }

    /// The id of a dump that is given no name: `dump://RUN/` and the first 16 digits of the last segment's leaf hash.
    pub(super) fn default_id(&self) -> Result<RomId> {
        RomId::new(RomKind::Dump, self.run.as_str(), &self.records.last_segment.to_hex()[..16])
    }

    /// The ending and the expression buffer of `state`, which is the surveyed run executed again.
    pub(super) fn expression(&self, state: &mut Reexecuted) -> Result<Expression> {
        #[derive(Serialize)]
        struct Buffer<'a> {
            error_code: Option<&'a str>,
            output: Option<&'a Value>,
            salt: String,
            status: StatusKind,
        }

        if state.hash != self.records.last_segment {
            return Err(Error::corrupt(format!("the records of run {} changed while they were read", self.run)));
        }
        let log = state.execution.log_hash();
        let buffer = json(&Buffer {
            error_code: if let Record::Fail { error, .. } = &state.last { Some(error.code()) } else { None },
            output: (state.stage == StatusKind::Succeeded).then(|| state.execution.value()),
            salt: self.salt.to_hex(),
            status: state.stage,
        })?;
        let ending = Ending { log_count: log.count(), log_hash: log.digest(), expression: Digest::of(&buffer) };
        Ok(Expression { ending, buffer })
    }

    /// Derives the run's dump, with the name `id` and this `ending`.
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
        // The same rules have the same hash in any folder. The hash of the records covers what served them.
        let rules = |policy: &Policy| Policy { served_by: Default::default(), ..policy.clone() };
        let capabilities = &capabilities.iter().map(rules).collect::<Vec<_>>();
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
            // `seal` computes this hash from the other fields.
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
        Ok(Frozen { dump, objects, records_size: self.records.size })
    }
}

/// Writes canonical JSON (RFC 8785). Plain `serde_json` is enough, because each struct given here declares its fields
/// in sorted order and holds no float.
fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Error::internal("cannot write a buffer").with_source(error))
}
