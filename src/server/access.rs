//! Finding the subject that a token stands for, with the rights that the configuration file gives it now.
//!
//! The server *follows* its configuration file: it reads the file again at each request. A change can only take tokens,
//! rights and namespaces away. Whoever started the server checked the file at that time, but nobody has checked a later
//! version.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::ServerConfig;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::sync::Mutex;
use crate::base::{limits, text};
use crate::worldspace::Subject;

/// The followed file as it was last read.
#[derive(Default)]
pub(super) struct Access(Mutex<Snapshot>);

#[derive(Default)]
struct Snapshot {
    toml: Vec<u8>,
    subjects: HashMap<Digest, Arc<Subject>>,
}

impl Access {
    /// The subject whose token has this hash. An error means that the followed file cannot be used.
    pub(super) fn subject(&self, config: &ServerConfig, token_hash: Digest) -> Result<Option<Arc<Subject>>> {
        let Some(at_start) = config.subjects.get(&token_hash) else { return Ok(None) };
        let Some(path) = config.followed.as_ref().filter(|_| config.tokens_in_file.contains(&token_hash)) else {
            return Ok(Some(at_start.clone()));
        };
        let now = self.in_file(path, token_hash)?.filter(|now| now.name() == at_start.name());
        Ok(now.map(|now| Arc::new(at_start.limited_to(&now))))
    }

    /// The subject that the file now gives this token. The file is parsed again if its bytes differ, since its time and
    /// size can stay the same across a change.
    fn in_file(&self, path: &Path, token_hash: Digest) -> Result<Option<Arc<Subject>>> {
        let toml = text::read_file(path, limits::PLAN_BYTES)?;
        let mut snapshot = self.0.lock();
        if snapshot.toml != toml {
            let config = ServerConfig::parse(&toml).map_err(|error| error.with_context(path.display()))?;
            *snapshot = Snapshot { toml, subjects: config.subjects };
        }
        Ok(snapshot.subjects.get(&token_hash).cloned())
    }
}
