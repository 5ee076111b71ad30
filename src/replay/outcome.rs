//! The result of a replay that matched, and its JSON.

use serde::{Serialize, Serializer};

use super::ReplayStage;
use crate::base::digest::Digest;
use crate::base::id::RomId;
use crate::format::dump::Dump;
use crate::format::proof::AsOf;
use crate::format::record::Value;

/// A replay that matched its dump.
///
/// It serializes as the fields of its [`Dump`], with `dump` (the id), `mode` (`full` or `offline`), `output`,
/// `calls_repeated`, `calls_from_record` and `as_of`. It also has `matched`, which is true, and `stage`, which is null
/// because no stage refused it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replay {
    pub(super) dump: Dump,
    pub(super) offline: bool,
    pub(super) output: Option<Value>,
    /// How many of the run's calls have a recorded result.
    pub(super) calls: u64,
    /// How many of those calls were made again.
    pub(super) repeated: u64,
    pub(super) as_of: Option<AsOf>,
}

impl Replay {
    /// The dump that was replayed.
    pub fn dump(&self) -> &Dump {
        &self.dump
    }

    /// The outcome hash that re-execution arrived at, which is the dump's.
    pub fn outcome_hash(&self) -> Digest {
        self.dump.outcome_hash()
    }

    /// Whether the environment went unchecked and every result came from the records.
    pub fn is_offline(&self) -> bool {
        self.offline
    }

    /// The run's output, if it succeeded.
    pub fn output(&self) -> Option<&Value> {
        self.output.as_ref()
    }

    /// How many calls were made again and gave their recorded result.
    pub fn calls_repeated(&self) -> u64 {
        self.repeated
    }

    /// How many calls were not made again. Their results come from the records, so they are only as trustworthy as the
    /// key that signed those records.
    pub fn calls_from_record(&self) -> u64 {
        self.calls.saturating_sub(self.repeated)
    }

    /// For a bundle, the checkpoint at which its proof shows the signing keys to be trusted. A bundle cannot show that
    /// a key was revoked after that checkpoint.
    pub fn as_of(&self) -> Option<&AsOf> {
        self.as_of.as_ref()
    }
}

impl Serialize for Replay {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            matched: bool,
            mode: &'static str,
            stage: Option<ReplayStage>,
            dump: &'a RomId,
            #[serde(flatten)]
            description: &'a Dump,
            output: Option<&'a Value>,
            calls_repeated: u64,
            calls_from_record: u64,
            as_of: Option<&'a AsOf>,
        }

        let json = Json {
            matched: true,
            mode: if self.offline { "offline" } else { "full" },
            stage: None,
            dump: self.dump.id(),
            description: &self.dump,
            output: self.output(),
            calls_repeated: self.calls_repeated(),
            calls_from_record: self.calls_from_record(),
            as_of: self.as_of(),
        };
        json.serialize(serializer)
    }
}
