//! The fields of a dump, each declared once, in the section and order in which it is written.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::markdown::{Entry, Lines, Section};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RunId};
use crate::base::key::{PublicKey, VerifierKey};
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::format::record::{Pin, Value};

/// The `dump_format` that this romdb writes and reads. A change to any field or buffer needs a new number.
pub(crate) const FORMAT: u64 = 1;
pub(crate) const DUMP_TYPE: &str = "kernel.replay_dump";
pub(super) const OUTCOME_KEY: &str = "outcome_hash";

/// Declares [`Fields`], with the functions that read and write each field under its own name.
macro_rules! fields {
    ($($section:ident { $($(#[$doc:meta])* $name:ident: $type:ty,)* })*) => {
        /// Everything that a dump says. Every field is required.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub(crate) struct Fields {
            $($($(#[$doc])* pub(crate) $name: $type,)*)*
        }

        impl Fields {
            pub(super) fn read(mut lines: Lines<'_>) -> Result<Self> {
                let fields = Self { $($($name: lines.take(key(stringify!($name)))?,)*)* };
                lines.require_empty().map(|()| fields)
            }

            pub(super) fn entries(&self) -> Result<Vec<Entry>> {
                Ok(vec![$($(Entry::new(Section::$section, key(stringify!($name)), &self.$name)?,)*)*])
            }
        }
    };
}

/// A field's key in the dump: its Rust name without the `r#` that a keyword needs.
fn key(identifier: &'static str) -> &'static str {
    identifier.trim_start_matches("r#")
}

fields! {
    FrontMatter {
        /// The commit time of the last segment covered.
        created_at_utc: Timestamp,
        dump_format: u64,
        id: RomId,
        /// The version of romdb that started the run.
        kernel_version: String,
        plan: RomId,
        run: RunId,
        seed: u64,
        status: StatusKind,
        r#type: String,
    }
    Environment {
        capacity_snapshot: Value,
        compute_shape: Value,
        inference_parameters: Value,
        locked_provider: String,
        model_id: String,
        /// The digest of what the provider's probe printed.
        probe_hash: Option<Digest>,
        quantization: String,
    }
    Chain {
        called_plans: Vec<Pin>,
        input_hash: Digest,
        /// The leaf hash of the last segment covered.
        last_segment: Digest,
        log_count: u64,
        log_hash: Digest,
        material_hashes: Vec<Digest>,
        material_ids: Vec<RomId>,
        outcome_hash: Digest,
        pipeline_hash: Digest,
        policy_hash: Digest,
        prompt_hash: Digest,
        /// The digest of the covered segments' bytes, one after another.
        records_hash: Digest,
        segments: u64,
    }
    Trust {
        /// The hash of the archive's first leaf, on which call ids depend.
        first_leaf: Digest,
        /// The key that started the run.
        key: PublicKey,
        key_id: String,
        trust_decision: String,
        verifier_key: VerifierKey,
    }
    Buffers {
        expression: Digest,
        material: Digest,
        orchestration: Digest,
    }
}

impl Fields {
    /// The digest of the canonical JSON object of every field but `id` and `outcome_hash`.
    pub(super) fn outcome(&self) -> Result<Digest> {
        let covered = self.entries()?.into_iter().filter(|entry| !matches!(entry.key, "id" | OUTCOME_KEY));
        let object = covered.map(|entry| Ok((entry.key, RawValue::from_string(entry.json)?)));
        let json = object.collect::<serde_json::Result<BTreeMap<_, _>>>().and_then(|it| serde_json::to_vec(&it));
        json.map(Digest::of).map_err(|error| Error::internal("cannot hash the dump's fields").with_source(error))
    }
}
