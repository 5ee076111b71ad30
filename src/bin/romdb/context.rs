//! The global options, and the archive, keys and configuration that they name.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use romdb::{Catalog, Config, Error, ErrorKind, Key, Reader, Result, UserKey, VerifierKey, limits};

use crate::config::ConfigFile;
use crate::input::Input;
use crate::output::{Output, quote};

const DEFAULT_DB: &str = "archive.romdb";

#[derive(clap::Args)]
#[command(next_help_heading = "Global options", next_display_order = 100)]
pub struct Globals {
    /// The archive
    #[arg(long, global = true, value_name = "FILE", env = "ROMDB_DB", hide_env_values = true, default_value = DEFAULT_DB)]
    db: PathBuf,
    /// Your secret key [default: romdb/key.pem in your config folder]
    #[arg(long, global = true, value_name = "PEM", env = "ROMDB_KEY", hide_env_values = true)]
    key: Option<PathBuf>,
    /// The archive's verifier key, or @FILE [default: your key, if it is the root]
    #[arg(long, global = true, value_name = "VERIFIER_KEY", env = "ROMDB_TRUST", hide_env_values = true)]
    trust: Option<String>,
    /// Read an archive without its verifier key, although it may be forged
    #[arg(long, global = true)]
    unpinned: bool,
    /// Capabilities and other settings [default: romdb.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE", env = "ROMDB_CONFIG", hide_env_values = true)]
    config: Option<PathBuf>,
    /// Print JSON: one object, or one a line for lists
    #[arg(long, global = true)]
    json: bool,
}

/// The option of the commands that save or check plans.
#[derive(clap::Args)]
pub struct Capabilities {
    /// A capability that the host has and this machine's romdb.toml does not (repeats)
    #[arg(long = "capability", id = "capability", value_name = "NAME")]
    names: Vec<String>,
}

/// What every command is given.
pub struct Context {
    globals: Globals,
    /// The file that started the command, if that is not the process's own program.
    started_by: Option<PathBuf>,
    pub out: Arc<Output>,
    /// The archive, once the command has opened it.
    pub opened: OnceLock<Reader>,
}

/// Notes each `ROMDB_*` variable that is set but empty. The resulting error names only the option, not the variable.
pub fn note_empty_variables(out: &Output) {
    for name in ["ROMDB_DB", "ROMDB_KEY", "ROMDB_TRUST", "ROMDB_CONFIG"] {
        if std::env::var_os(name).is_some_and(|value| value.is_empty()) {
            out.note(format_args!("{name} is set, but empty"));
        }
    }
}

impl Context {
    pub fn new(globals: Globals, started_by: Option<PathBuf>) -> Self {
        Self { out: Arc::new(Output::new(globals.json)), globals, started_by, opened: OnceLock::new() }
    }

    /// The file that another program runs to start this command.
    pub fn own_file(&self) -> Result<PathBuf> {
        let file = self.started_by.clone().map_or_else(std::env::current_exe, Ok);
        file.map_err(|error| Error::io("cannot find romdb's own file", error))
    }

    /// Where the archive is, or would be.
    pub fn db(&self) -> &Path {
        &self.globals.db
    }

    /// Whether `--unpinned` was given.
    pub fn allows_unpinned(&self) -> bool {
        self.globals.unpinned
    }

    /// How a suggested command starts: `romdb`, and the global options that it needs to see the same archive.
    pub fn program(&self) -> String {
        let Globals { db, key, trust, config, unpinned, .. } = &self.globals;
        let options = [
            ("db", (db != Path::new(DEFAULT_DB)).then_some(db.as_os_str())),
            ("key", key.as_deref().map(Path::as_os_str)),
            ("trust", trust.as_deref().map(AsRef::as_ref)),
            ("config", config.as_deref().map(Path::as_os_str)),
        ];
        let program = if *unpinned { "romdb --unpinned" } else { "romdb" };
        options.into_iter().fold(program.to_owned(), |command, (name, value)| {
            let inherited = std::env::var_os(format!("ROMDB_{}", name.to_uppercase()));
            match value.filter(|&value| inherited.as_deref() != Some(value)) {
                Some(value) => format!("{command} --{name} {}", quote(value.display())),
                None => command,
            }
        })
    }

    /// The verifier key given with `--trust`.
    pub fn trust(&self) -> Result<Option<VerifierKey>> {
        let parse = |value: &str| {
            let input = Input::inline_or_file("--trust", value, limits::NOTE_BYTES)?;
            input.text()?.parse().map_err(|error: Error| match error.with_context(&input.name) {
                error if Path::new(value).is_file() => {
                    error.with_help(format!("name a file as {}", quote(format!("@{value}"))))
                }
                error => error,
            })
        };
        self.globals.trust.as_deref().map(parse).transpose()
    }

    /// Where the user's key is, or would be.
    pub fn key_path(&self) -> Option<PathBuf> {
        self.user_key().path().map(Path::to_owned)
    }

    /// The user's key, if there is one. A key that was named has to exist.
    pub fn key_if_any(&self) -> Result<Option<Key>> {
        self.user_key().load_if_any().map_err(|error| self.advise_on_key(error))
    }

    /// The user's key.
    pub fn key(&self) -> Result<Key> {
        self.user_key().load().map_err(|error| self.advise_on_key(error))
    }

    /// The user's key, which is generated and saved if there is none. Call this only to create an archive.
    pub fn key_or_create(&self) -> Result<Key> {
        let note = |path: &Path| {
            self.out.note(format_args!("made your key, {}; back it up, as nothing can replace it", path.display()));
        };
        self.user_key().load_or_make(note).map_err(|error| self.advise_on_key(error))
    }

    fn user_key(&self) -> UserKey {
        UserKey::new(self.globals.key.clone())
    }

    fn advise_on_key(&self, error: Error) -> Error {
        match (&self.globals.key, error.kind()) {
            (Some(path), ErrorKind::NotFound) => {
                error.with_help(format!("`romdb key new {}` makes a key", quote(path.display())))
            }
            (None, ErrorKind::Untrusted) => error.with_help("name one with --key PEM or ROMDB_KEY"),
            _ => error,
        }
    }

    /// The configuration file: the one named, or `romdb.toml` if there is one.
    pub fn config_file(&self) -> Option<ConfigFile> {
        ConfigFile::find(self.globals.config.as_deref())
    }

    /// The configuration, which is empty without a file.
    pub fn config(&self) -> Result<Config> {
        let Some(file) = self.config_file() else { return Ok(Config::default()) };
        let input = file.read()?;
        Config::parse(&input.bytes, file.folder())
            .map_err(|error| self.out.blame(&input, error.with_context(file.path().display())))
    }

    /// The configured capabilities and those given with `--capability`.
    pub fn catalog(&self, extra: &Capabilities) -> Result<Catalog> {
        Ok(self.config()?.catalog().capabilities(&extra.names))
    }
}
