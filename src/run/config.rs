//! `romdb.toml`: programs and MCP tools as capabilities, the environment, and providers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use toml::Spanned;

use super::host::Toolbox;
use super::process::Program;
use super::{Capability, Provider};
use crate::base::error::{Error, Location, Result};
use crate::base::{limits, text};
use crate::format::plan::{Catalog, nearest};
use crate::format::record::{Environment, LockedProvider, MAX_INTEGER, Value};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// The contents of a `romdb.toml`. Give it to [`Host::config`](super::Host::config).
///
/// Loading starts no program. The `[server]` and `[subject.NAME]` tables are left to the server.
///
/// ```
/// let toml = "[capability.Date]\ncommand = ['date']\nstdout = 'date'";
/// assert!(romdb::Config::parse(toml, ".")?.catalog().contains("Date"));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config {
    toolbox: Toolbox,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    capability: BTreeMap<Spanned<String>, CapabilityTable>,
    #[serde(default)]
    environment: EnvironmentTable,
    #[serde(default)]
    provider: Vec<ProviderTable>,
    #[serde(default, rename = "server")]
    _server: IgnoredAny,
    #[serde(default, rename = "subject")]
    _subject: IgnoredAny,
}

type Words = Spanned<toml::Value>;
type Texts = BTreeMap<String, Spanned<toml::Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `command` or `mcp`")]
struct CapabilityTable {
    command: Option<Words>,
    stdout: Option<Spanned<String>>,
    mcp: Option<McpTable>,
    from_value: Option<BTreeMap<String, String>>,
    call_id: Option<String>,
    effect: Option<Spanned<toml::Value>>,
    approval: Option<Spanned<toml::Value>>,
    timeout: Option<Spanned<toml::Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `command` and `tool`")]
struct McpTable {
    command: Words,
    tool: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct EnvironmentTable {
    seed: Option<Spanned<u64>>,
    parameters: Texts,
    compute_shape: Texts,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `provider_id` and `model_id`")]
struct ProviderTable {
    provider_id: Spanned<String>,
    model_id: String,
    quantization_profile: Option<String>,
    #[serde(default)]
    capacity_snapshot: Texts,
    probe: Option<Words>,
}

/// A tool of an MCP server, and where its arguments come from.
#[cfg_attr(not(feature = "mcp"), expect(dead_code))]
pub(crate) struct McpTool {
    pub(crate) server: Program,
    pub(crate) name: String,
    /// For each argument, the key of the value that supplies it.
    pub(crate) from_value: BTreeMap<String, String>,
    /// The argument that receives the call id.
    pub(crate) call_id: Option<String>,
}

impl Config {
    /// Reads a file. Its programs will run in its folder.
    ///
    /// # Errors
    /// *Not found* or *I/O* if it cannot be read; otherwise as [`parse`](Self::parse).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Self::parse(text::read_file(path, limits::PLAN_BYTES)?, folder)
            .map_err(|error| error.with_context(path.display()))
    }

    /// Reads TOML whose programs will run in `folder`.
    ///
    /// # Errors
    /// *Invalid*, with the place, for a syntax error, an unknown key or a value that makes no sense.
    pub fn parse(toml: impl AsRef<[u8]>, folder: impl AsRef<Path>) -> Result<Self> {
        let folder = std::path::absolute(folder).map_err(|error| Error::io("cannot find the folder", error))?;
        let text = text::decode("the configuration", toml.as_ref())?;
        let source = Source { text: &text, folder: &folder };
        let file: File = toml::from_str(&text).map_err(|error| source.refused(&error))?;

        let mut toolbox = Toolbox { environment: source.environment(file.environment)?, ..Toolbox::default() };
        for (name, table) in file.capability {
            let capability = source.capability(&name, table)?;
            toolbox.capabilities.insert(name.into_inner(), capability);
        }
        for table in file.provider {
            let id = table.provider_id.get_ref();
            if id == LockedProvider::NONE || toolbox.providers.iter().any(|known| known.id() == id) {
                return Err(source.fault(table.provider_id.span(), format!("the provider id `{id:.80}` is taken")));
            }
            toolbox.providers.push(source.provider(table)?);
        }
        Ok(Self { toolbox })
    }

    /// The names of the capabilities, and which of them require approval.
    pub fn catalog(&self) -> Catalog {
        self.toolbox.catalog()
    }

    pub(crate) fn toolbox(&self) -> &Toolbox {
        &self.toolbox
    }
}

/// The text of a `romdb.toml`, in which faults are placed.
pub(crate) struct Source<'a> {
    pub(crate) text: &'a str,
    pub(crate) folder: &'a Path,
}

impl Source<'_> {
    fn capability(&self, name: &Spanned<String>, table: CapabilityTable) -> Result<Capability> {
        let wrong = |what: &str| self.fault(name.span(), format!("the capability `{:.80}` {what}", name.get_ref()));
        if name.get_ref().trim().is_empty() || name.get_ref().starts_with("dsl://") {
            return Err(wrong("has a name that no plan could call it by"));
        }
        let timeout = table.timeout.as_ref().map_or(Ok(DEFAULT_TIMEOUT), |timeout| self.duration(timeout))?;
        let mut capability = match (table.command, table.mcp) {
            (Some(_), None) if table.from_value.is_some() || table.call_id.is_some() => {
                return Err(wrong("has `from_value` or `call_id`, which are for `mcp` tools"));
            }
            (Some(command), None) => {
                if let Some(key) = table.stdout.as_ref().filter(|key| key.get_ref().trim().is_empty()) {
                    return Err(self.fault(key.span(), "`stdout` must name a key".into()));
                }
                let (program, key) = (self.program(&command, timeout)?, table.stdout.map(Spanned::into_inner));
                Capability::new(move |call| program.call(call, key.as_deref()))
            }
            (None, Some(_)) if table.stdout.is_some() => return Err(wrong("has `stdout`, which is for a `command`")),
            (None, Some(mcp)) => Capability::mcp(McpTool {
                server: self.program(&mcp.command, timeout)?,
                name: mcp.tool,
                from_value: table.from_value.unwrap_or_default(),
                call_id: table.call_id,
            }),
            _ => return Err(wrong("needs either `command` or `mcp`")),
        };
        capability.effect = self.choice("effect", table.effect, &["once", "idempotent", "pure"])?.unwrap_or_default();
        capability.approval = self.choice("approval", table.approval, &["required", "other"])?;
        Ok(capability)
    }

    fn choice<T: DeserializeOwned>(
        &self,
        key: &str,
        given: Option<Spanned<toml::Value>>,
        names: &[&str],
    ) -> Result<Option<T>> {
        let Some(given) = given else { return Ok(None) };
        given.get_ref().clone().try_into().map(Some).map_err(|_| {
            let fault = self.fault(given.span(), format!("`{key}` must be \"{}\"", names.join("\" or \"")));
            suggest(fault, given.get_ref().as_str().and_then(|given| nearest(given, names.iter().copied())))
        })
    }

    fn environment(&self, table: EnvironmentTable) -> Result<Environment> {
        if let Some(seed) = table.seed.as_ref().filter(|seed| *seed.get_ref() > MAX_INTEGER) {
            return Err(self.fault(seed.span(), "the seed must be below 2^53, which JSON readers keep exact".into()));
        }
        Ok(Environment {
            seed: table.seed.map_or(0, Spanned::into_inner),
            parameters: self.texts(table.parameters)?,
            compute_shape: self.texts(table.compute_shape)?,
            ..Environment::default()
        })
    }

    fn provider(&self, table: ProviderTable) -> Result<Provider> {
        let mut provider = Provider::new(table.provider_id.into_inner(), table.model_id);
        provider = table.quantization_profile.into_iter().fold(provider, Provider::quantization_profile);
        provider =
            self.texts(table.capacity_snapshot)?.iter().fold(provider, |it, (name, text)| it.capacity(name, text));
        let probe = table.probe.map(|probe| self.program(&probe, DEFAULT_TIMEOUT)).transpose()?;
        Ok(probe.into_iter().fold(provider, |provider, probe| provider.probe(move || probe.probe())))
    }

    fn program(&self, words: &Words, timeout: Duration) -> Result<Program> {
        match words.get_ref().clone().try_into::<Vec<String>>().as_deref() {
            Ok([name, args @ ..]) if !name.trim().is_empty() => {
                Ok(Program { name: name.clone(), args: args.to_vec(), folder: self.folder.to_owned(), timeout })
            }
            _ => Err(self
                .fault(words.span(), "a command is a list of strings, with the program first".into())
                .with_help(r#"no shell reads it: write ["python3", "observe.py"], or ["sh", "-c", "..."]"#)),
        }
    }

    pub(crate) fn duration(&self, value: &Spanned<toml::Value>) -> Result<Duration> {
        let parsed = value.get_ref().as_str().and_then(|text| text.trim().parse::<jiff::SignedDuration>().ok());
        parsed.and_then(|duration| Duration::try_from(duration).ok()).filter(|it| !it.is_zero()).ok_or_else(|| {
            self.fault(value.span(), "a timeout is a string with a unit, and more than zero".into())
                .with_help(r#"write "500ms", "30s", "5m" or "1h 30m""#)
        })
    }

    /// A number or a boolean counts as the text with which it is written.
    fn texts(&self, table: Texts) -> Result<Value> {
        let text = |(name, value): (String, Spanned<toml::Value>)| match value.get_ref() {
            toml::Value::String(text) => Ok((name, text.clone())),
            toml::Value::Array(_) | toml::Value::Table(_) => {
                Err(self.fault(value.span(), format!("`{name:.80}` must be a string, a number or a boolean")))
            }
            _ => Ok((name, self.text.get(value.span()).unwrap_or_default().to_owned())),
        };
        table.into_iter().map(text).collect()
    }

    pub(crate) fn refused(&self, error: &toml::de::Error) -> Error {
        let message = error.message();
        let fault = self.fault(error.span().unwrap_or_default(), format!("{message:.300}"));
        match message {
            "invalid type: map, expected a sequence" => fault.with_help("begin each provider with [[provider]]"),
            _ if message.starts_with("invalid type: integer") && message.ends_with("any valid TOML value") => {
                fault.with_help("TOML has no integer past 64 bits; put it in quotes")
            }
            _ if message.starts_with("unknown field") => {
                // serde quotes the given name and then each known one.
                let mut names = message.split('`').skip(1).step_by(2);
                suggest(fault, names.next().and_then(|given| nearest(given, names)))
            }
            _ => fault,
        }
    }

    pub(crate) fn fault(&self, span: Range<usize>, message: String) -> Error {
        Error::invalid(message).with_code("INVALID_CONFIG").with_location(Location::at(self.text, span.start, None))
    }
}

fn suggest(fault: Error, name: Option<&str>) -> Error {
    name.into_iter().fold(fault, |fault, name| fault.with_help(format!("did you mean `{name}`?")))
}

#[cfg(not(feature = "mcp"))]
impl Capability {
    fn mcp(tool: McpTool) -> Self {
        let error = Error::invalid(format!("the MCP tool `{:.80}` cannot be called by this build of romdb", tool.name))
            .with_help("build it with the feature `mcp`");
        Self::unavailable(error)
    }
}
