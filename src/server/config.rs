//! The `[server]` and `[subject.NAME]` tables of `romdb.toml`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;
use wip_http::url::Url;

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::{limits, text};
use crate::run::ConfigSource;
use crate::worldspace::{Right, Subject, Worldspace};

const MAX_COUNT: usize = 1 << 16;
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// Where a [`Server`](super::Server) listens, whom it serves, and its limits.
///
/// ```
/// let config = romdb::ServerConfig::parse("[server]\norigins = [\"https://app.example\"]\nmax_runs = 4")?;
/// assert!(!config.has_subjects());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerConfig {
    pub(super) listen: String,
    pub(super) browser_origins: Vec<String>,
    pub(super) subjects: HashMap<Digest, Arc<Subject>>,
    /// The hashes of the tokens that came from TOML. Only these can be revoked by editing the followed file.
    pub(super) tokens_in_file: HashSet<Digest>,
    /// The file that the server reads again at each request.
    pub(super) followed: Option<PathBuf>,
    pub(super) read_timeout: Duration,
    pub(super) request_timeout: Duration,
    pub(super) max_request_bytes: usize,
    pub(super) max_requests: usize,
    pub(super) max_connections: usize,
    pub(super) max_runs: usize,
    pub(super) resumes: bool,
}

/// The server's part of the file. [`Config`](crate::Config) checks the other tables.
#[derive(Deserialize)]
struct File {
    #[serde(default)]
    server: ServerTable,
    #[serde(default)]
    subject: BTreeMap<Spanned<String>, SubjectTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServerTable {
    listen: Option<String>,
    origins: Vec<Spanned<String>>,
    read_timeout: Option<Spanned<toml::Value>>,
    request_timeout: Option<Spanned<toml::Value>>,
    max_request_bytes: Option<Spanned<usize>>,
    max_requests: Option<Spanned<usize>>,
    max_connections: Option<Spanned<usize>>,
    max_runs: Option<Spanned<usize>>,
    resume: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SubjectTable {
    token_hash: Spanned<String>,
    rights: Vec<Right>,
    namespaces: Vec<Spanned<String>>,
    #[serde(default)]
    approve_own: bool,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7668".into(),
            browser_origins: Vec::new(),
            subjects: HashMap::new(),
            tokens_in_file: HashSet::new(),
            followed: None,
            read_timeout: Duration::from_secs(5),
            request_timeout: Duration::from_secs(30),
            max_request_bytes: limits::REQUEST_BYTES,
            max_requests: Worldspace::DEFAULT_MAX_REQUESTS,
            max_connections: 512,
            max_runs: Worldspace::DEFAULT_MAX_RUNS,
            resumes: false,
        }
    }
}

impl ServerConfig {
    /// Listens on 127.0.0.1:7668 with the default limits, and has no subject yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a `romdb.toml`, and [follows](Self::follow) it.
    ///
    /// # Errors
    /// *Not found* or *I/O* if it cannot be read; otherwise as [`parse`](Self::parse).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let toml = text::read_file(path, limits::PLAN_BYTES)?;
        Self::parse(toml).map_err(|error| error.with_context(path.display()))?.follow(path)
    }

    /// Names the file that was [parsed](Self::parse), which the server then reads at each request. A token, right or
    /// namespace that is taken out of the file stops working at once. Any other change needs a new server.
    ///
    /// While the file cannot be read or parsed, its tokens are refused. A pipe can be read only once, so it is not
    /// followed.
    ///
    /// # Errors
    /// *Not found* or *I/O* if the file cannot be found.
    pub fn follow(mut self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unusable = |error| Error::io(format!("cannot read {}", path.display()), error);
        if path.metadata().map_err(unusable)?.is_file() {
            self.followed = Some(std::path::absolute(path).map_err(unusable)?);
        }
        Ok(self)
    }

    /// Reads the `[server]` and `[subject.NAME]` tables of a `romdb.toml`.
    ///
    /// # Errors
    /// *Invalid*, with the place, for a syntax error, an unknown key or a value that makes no sense.
    pub fn parse(toml: impl AsRef<[u8]>) -> Result<Self> {
        let text = text::decode("the configuration", toml.as_ref())?;
        let source = ConfigSource { text: &text, folder: Path::new(".") };
        let File { server, subject } = toml::from_str(&text).map_err(|error| source.refused(&error))?;
        let at = |span: Range<usize>| {
            let source = &source;
            move |error: Error| source.fault(span, error.message().into()).restating(&error)
        };
        let timeout = |given: Option<Spanned<toml::Value>>, default| {
            given.map_or(Ok(default), |given| source.duration(&given).map(|timeout| timeout.min(MAX_TIMEOUT)))
        };
        let number = |given: Option<Spanned<usize>>, range: RangeInclusive<usize>, default| match given {
            Some(given) if !range.contains(given.get_ref()) => {
                Err(source.fault(given.span(), format!("this must be from {} to {}", range.start(), range.end())))
            }
            given => Ok(given.map_or(default, Spanned::into_inner)),
        };

        let default = Self::default();
        let origins = server.origins.iter().map(|given| browser_origin(given.get_ref()).map_err(at(given.span())));
        let mut config = Self {
            browser_origins: origins.collect::<Result<_>>()?,
            read_timeout: timeout(server.read_timeout, default.read_timeout)?,
            request_timeout: timeout(server.request_timeout, default.request_timeout)?,
            max_request_bytes: number(
                server.max_request_bytes,
                1024..=limits::REQUEST_BYTES,
                default.max_request_bytes,
            )?,
            max_requests: number(server.max_requests, 1..=MAX_COUNT, default.max_requests)?,
            max_connections: number(server.max_connections, 1..=MAX_COUNT, default.max_connections)?,
            max_runs: number(server.max_runs, 1..=MAX_COUNT, default.max_runs)?,
            listen: server.listen.unwrap_or(default.listen),
            resumes: server.resume,
            ..default
        };
        for (name, table) in subject {
            let mut subject = Subject::new(name.get_ref()).map_err(at(name.span()))?;
            for namespace in &table.namespaces {
                subject = subject.namespace(namespace.get_ref()).map_err(at(namespace.span()))?;
            }
            // The value is not quoted back, as it may be the token itself.
            let hash = table.token_hash.get_ref().trim().parse().map_err(|_| {
                Error::invalid("`token_hash` is not a SHA-256 hash").with_cause(ErrorCause::MalformedTokenHash)
            });
            let subject = subject.rights(table.rights).approve_own(table.approve_own);
            config = hash.and_then(|hash| config.subject(subject, hash)).map_err(at(table.token_hash.span()))?;
        }
        config.tokens_in_file = config.subjects.keys().copied().collect();
        Ok(config)
    }

    /// The hash of a token of the subject with this name.
    pub fn token_hash_of(&self, name: &str) -> Option<Digest> {
        self.subjects.iter().filter(|(_, subject)| subject.name() == name).map(|(hash, _)| *hash).min()
    }

    /// Sets the address, as `HOST:PORT`. With port 0 the system picks one.
    pub fn listen(mut self, address: impl Into<String>) -> Self {
        self.listen = address.into();
        self
    }

    /// Whether the server does by itself what [`Host::resume_all`](crate::Host::resume_all) does, from its start until
    /// it stops. It then continues approved and interrupted runs, and cancels those whose gate has expired, whichever
    /// process wrote them. It never settles a call in doubt. Off by default.
    pub fn resume(mut self, resumes: bool) -> Self {
        self.resumes = resumes;
        self
    }

    /// Serves `subject` to whoever has the token with this [hash](super::Token::hash).
    ///
    /// # Errors
    /// *Conflict* if another subject has that token.
    pub fn subject(mut self, subject: Subject, token_hash: Digest) -> Result<Self> {
        let name = subject.name().to_owned();
        match self.subjects.insert(token_hash, Arc::new(subject)) {
            Some(other) => Err(Error::conflict(format!("{} and {name} have the same token", other.name()))),
            None => Ok(self),
        }
    }

    /// Whether anyone could be served.
    pub fn has_subjects(&self) -> bool {
        !self.subjects.is_empty()
    }
}

/// Normalises a web origin to the spelling that a browser sends in its `Origin` header.
fn browser_origin(text: &str) -> Result<String> {
    let is_origin = |url: &Url| url.has_host() && matches!(url.path(), "" | "/") && url.query().is_none();
    match Url::parse(text).ok().filter(|url| is_origin(url) && !text.contains(['*', '@', '#'])) {
        Some(url) => Ok(url.as_str().trim_end_matches('/').to_owned()),
        None => Err(Error::invalid(format!("`{text:.80}` is not an origin"))
            .with_help("list each one in full and with no path, such as https://app.example or http://localhost:3000")),
    }
}
