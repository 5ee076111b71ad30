//! The tables of a `romdb.toml`, and the capabilities, environment and providers that they stand for.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use toml::Spanned;

use super::policy::{PolicyKeys, RetryTable, Setting};
use super::tool::ToolTable;
use crate::base::error::{Error, Result};
use crate::base::{limits, text};
use crate::format::plan::nearest;
use crate::format::record::{Environment, LockedProvider, MAX_INTEGER, Value};
use crate::run::{Capability, Config, ConfigSource, Program, Provider, ToolRule, Toolbox, suggest};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    capability: BTreeMap<Spanned<String>, CapabilityTable>,
    #[serde(default)]
    environment: EnvironmentTable,
    #[serde(default)]
    provider: Vec<ProviderTable>,
    #[serde(default)]
    tool: BTreeMap<Spanned<String>, ToolTable>,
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
    effect: Setting,
    timeout: Setting,
    approval: Setting,
    approval_when: Option<Spanned<String>>,
    approver: Setting,
    gate_timeout: Setting,
    on_error: Setting,
    retry: Option<RetryTable>,
    when: Option<Spanned<String>>,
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

pub(super) fn load(path: &Path) -> Result<Config> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    parse(text::read_file(path, limits::PLAN_BYTES)?.as_ref(), folder)
        .map_err(|error| error.with_context(path.display()))
}

pub(super) fn parse(toml: &[u8], folder: &Path) -> Result<Config> {
    let folder = std::path::absolute(folder).map_err(|error| Error::io("cannot find the folder", error))?;
    let text = text::decode("the configuration", toml)?;
    let source = &ConfigSource { text: &text, folder: &folder };
    let file: File = toml::from_str(&text).map_err(|error| source.refused(&error))?;

    let mut toolbox = Toolbox { environment: environment(source, file.environment)?, ..Toolbox::default() };
    let mut tool_rules = Vec::new();
    for (name, table) in file.tool {
        tool_rules.extend(table.rule(source, name)?);
    }
    for (name, table) in file.capability {
        let tool = table.mcp.as_ref().map(|mcp| (mcp.tool.clone(), table.from_value.clone().unwrap_or_default()));
        let capability = capability(source, &name, table)?;
        tool_rules.extend(tool.and_then(|(tool, from_value)| ToolRule::of(tool, &capability, Some(from_value))));
        toolbox.capabilities.insert(name.into_inner(), capability);
    }
    for table in file.provider {
        let id = table.provider_id.get_ref();
        if id == LockedProvider::NONE || toolbox.providers.iter().any(|known| known.id() == id) {
            return Err(source.fault(table.provider_id.span(), format!("the provider id `{id:.80}` is taken")));
        }
        toolbox.providers.push(provider(source, table)?);
    }
    Ok(Config::of(toolbox, tool_rules))
}

fn capability(source: &ConfigSource<'_>, name: &Spanned<String>, table: CapabilityTable) -> Result<Capability> {
    let wrong = |what: &str| source.fault(name.span(), format!("the capability `{:.80}` {what}", name.get_ref()));
    if name.get_ref().trim().is_empty() || name.get_ref().starts_with("dsl://") {
        return Err(wrong("has a name that no plan could call it by"));
    }
    let timeout = table.timeout.as_ref().map_or(Ok(DEFAULT_TIMEOUT), |timeout| source.duration(timeout))?;
    let mut capability = match (table.command, table.mcp) {
        (Some(_), None) if table.from_value.is_some() || table.call_id.is_some() => {
            return Err(wrong("has `from_value` or `call_id`, which are for `mcp` tools"));
        }
        (Some(command), None) => {
            if let Some(key) = table.stdout.as_ref().filter(|key| key.get_ref().trim().is_empty()) {
                return Err(source.fault(key.span(), "`stdout` must name a key".into()));
            }
            let (program, key) = (program(source, &command, timeout)?, table.stdout.map(Spanned::into_inner));
            let called = program.clone();
            Capability::new(move |call| called.call(call, key.as_deref())).served_by(&program, None)
        }
        (None, Some(_)) if table.stdout.is_some() => return Err(wrong("has `stdout`, which is for a `command`")),
        (None, Some(mcp)) => {
            let server = program(source, &mcp.command, timeout)?;
            mcp_tool(server, mcp.tool, table.from_value.unwrap_or_default(), table.call_id)
        }
        _ => return Err(wrong("needs either `command` or `mcp`")),
    };
    capability.effect = choice(source, "effect", table.effect, &["once", "idempotent", "pure"])?.unwrap_or_default();
    let CapabilityTable { approval, approval_when, approver, gate_timeout, on_error, retry, when, .. } = table;
    PolicyKeys { approval, approval_when, approver, gate_timeout, on_error, retry, when }.apply(source, capability)
}

#[cfg(feature = "mcp")]
fn mcp_tool(
    server: Program,
    name: String,
    from_value: BTreeMap<String, String>,
    call_id: Option<String>,
) -> Capability {
    crate::mcp::capability::McpTool { server, name, from_value, call_id }.into_capability()
}

/// Without the feature `mcp`, a plan that names the tool can be saved but not run.
#[cfg(not(feature = "mcp"))]
fn mcp_tool(server: Program, name: String, _: BTreeMap<String, String>, _: Option<String>) -> Capability {
    let error = Error::invalid(format!("the MCP tool `{name:.80}` cannot be called by this build of romdb"))
        .with_help("build it with the feature `mcp`");
    let answer = error.clone();
    let mut capability = Capability::new(move |_| Err(answer.clone().into())).served_by(&server, Some(name));
    capability.unavailable = Some(error);
    capability
}

/// Reads the optional setting `key`, whose value must be one of `names`.
pub(super) fn choice<T: DeserializeOwned>(
    source: &ConfigSource<'_>,
    key: &str,
    given: Setting,
    names: &[&str],
) -> Result<Option<T>> {
    let Some(given) = given else { return Ok(None) };
    given.get_ref().clone().try_into().map(Some).map_err(|_| {
        let fault = source.fault(given.span(), format!("`{key}` must be \"{}\"", names.join("\" or \"")));
        suggest(fault, given.get_ref().as_str().and_then(|given| nearest(given, names.iter().copied())))
    })
}

fn environment(source: &ConfigSource<'_>, table: EnvironmentTable) -> Result<Environment> {
    if let Some(seed) = table.seed.as_ref().filter(|seed| *seed.get_ref() > MAX_INTEGER) {
        return Err(source.fault(seed.span(), "the seed must be below 2^53, which JSON readers keep exact".into()));
    }
    Ok(Environment {
        seed: table.seed.map_or(0, Spanned::into_inner),
        parameters: texts(source, table.parameters)?,
        compute_shape: texts(source, table.compute_shape)?,
        ..Environment::default()
    })
}

fn provider(source: &ConfigSource<'_>, table: ProviderTable) -> Result<Provider> {
    let mut provider = Provider::new(table.provider_id.into_inner(), table.model_id);
    if let Some(profile) = table.quantization_profile {
        provider = provider.quantization_profile(profile);
    }
    for (name, text) in texts(source, table.capacity_snapshot)?.iter() {
        provider = provider.capacity(name, text);
    }
    if let Some(words) = table.probe {
        let probe = program(source, &words, DEFAULT_TIMEOUT)?;
        provider = provider.probe(move || probe.probe());
    }
    Ok(provider)
}

fn program(source: &ConfigSource<'_>, words: &Words, timeout: Duration) -> Result<Program> {
    match words.get_ref().clone().try_into::<Vec<String>>().as_deref() {
        Ok([name, args @ ..]) if !name.trim().is_empty() => {
            Ok(Program { name: name.clone(), args: args.to_vec(), folder: source.folder.to_owned(), timeout })
        }
        _ => Err(source
            .fault(words.span(), "a command is a list of strings, with the program first".into())
            .with_help(r#"no shell reads it: write ["python3", "observe.py"], or ["sh", "-c", "..."]"#)),
    }
}

/// Reads a table whose values are texts. A number or a boolean becomes the text with which the file spells it.
fn texts(source: &ConfigSource<'_>, table: Texts) -> Result<Value> {
    let text = |(name, value): (String, Spanned<toml::Value>)| match value.get_ref() {
        toml::Value::String(text) => Ok((name, text.clone())),
        toml::Value::Array(_) | toml::Value::Table(_) => {
            Err(source.fault(value.span(), format!("`{name:.80}` must be a string, a number or a boolean")))
        }
        _ => Ok((name, source.text.get(value.span()).unwrap_or_default().to_owned())),
    };
    table.into_iter().map(text).collect()
}
