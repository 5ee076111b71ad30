//! The commands that serve an archive over HTTP, and make the tokens for that.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use romdb::{Host, Result, Right, Server, ServerConfig, Subject, Token};
use serde_json::json;
use tracing::level_filters::LevelFilter;

use crate::bug;
use crate::context::Context;
use crate::log::Log;
use crate::output::style;

/// The subject as whom the console's link signs in. Unless romdb.toml has this subject, `serve` makes it, with a token
/// that lasts until it stops. That token is shown only if no subject is configured.
const DEFAULT_SUBJECT: &str = "operator";
/// That subject's rights. Only a token in romdb.toml can erase, or release a hold.
const DEFAULT_RIGHTS: [Right; 6] =
    [Right::Read, Right::Propose, Right::Run, Right::Approve, Right::Append, Right::Label];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve the archive over HTTP, with a web console and an API
    #[command(after_help = "Examples:\n  romdb serve\n  romdb serve --listen 127.0.0.1:0 --json")]
    Serve {
        /// Where to listen; with port 0 the system picks one [default: romdb.toml's, or 127.0.0.1:7668]
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<String>,
        /// How much to log on stderr: off, error, warn or info
        #[arg(long, value_name = "LEVEL", default_value = "info")]
        log: LevelFilter,
    },
    /// Make an access token for `serve`
    ///
    /// This also prints the lines that romdb.toml needs for the token.
    #[command(after_help = "Example:\n  romdb token build-bot --right read,propose --namespace agent >> romdb.toml")]
    Token {
        /// The subject's name, which is recorded in what it saves, starts and decides
        subject: String,
        /// read, propose, run, approve, append, label, erase or hold (repeats)
        #[arg(long = "right", value_name = "RIGHT", value_delimiter = ',', default_value = "read")]
        rights: Vec<String>,
        /// A namespace in which it has those rights, or * for all (repeats)
        #[arg(long = "namespace", value_name = "NS", default_value = "*")]
        namespaces: Vec<String>,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Serve { listen, log } => serve(context, listen, log)?,
            Self::Token { subject, rights, namespaces } => token(context, &subject, &rights, &namespaces)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn serve(context: &Context, listen: Option<String>, level: LevelFilter) -> Result<()> {
    let (out, capabilities) = (&context.out, context.config()?);
    let mut config = server_config(context)?;
    if let Some(address) = listen {
        config = config.listen(address);
    }
    let _log = Log::start(level);
    let host = Host::new(&context.archive()?).config(&capabilities);
    let is_configured = config.has_subjects();
    // Output that is neither a terminal nor JSON may be a service's log, whose readers must not gain any rights.
    let offers_link = !is_configured || out.is_json() || std::io::stdout().is_terminal();
    let mut operator = config.token_hash_of(DEFAULT_SUBJECT).filter(|_| offers_link);
    let token = (offers_link && operator.is_none()).then(Token::generate).transpose()?;
    if let Some(token) = &token {
        let subject = Subject::new(DEFAULT_SUBJECT)?.rights(DEFAULT_RIGHTS).namespace("*")?;
        (config, operator) = (config.subject(subject, token.hash())?, Some(token.hash()));
    }
    let token = token.filter(|_| !is_configured);

    let shutdown = crate::signals::shutdown()?;
    let server = Server::start(&host, &config)?;
    if !server.address().ip().is_loopback() {
        out.warn("tokens and content cross the network unencrypted; put a TLS proxy in front");
    }
    let console = operator.map_or_else(|| Ok(format!("{}/ui", server.url())), |hash| server.sign_in_link(hash))?;
    match (&token, out.is_json()) {
        (Some(token), true) => out.json(&json!({"url": server.url(), "token": token.secret(), "console": console}))?,
        (None, true) => out.json(&json!({"url": server.url(), "console": console}))?,
        (_, false) => {
            let token = token.as_ref().map(|token| ("token", style::bold(token.secret())));
            out.fields(
                [("url", style::bold(server.url()))]
                    .into_iter()
                    .chain(token)
                    .chain([("console", style::bold(console))]),
            )?;
        }
    }
    if token.is_some() && !out.is_json() {
        out.note("this token cannot erase or hold, and lasts until the server stops; `romdb token` makes lasting ones");
    }
    if operator.is_some() && !out.is_json() {
        out.note(format_args!("for 15 minutes, the console's link signs in as {DEFAULT_SUBJECT}"));
    }
    while !shutdown.is_requested() {
        std::thread::sleep(Duration::from_millis(50));
    }
    tracing::info!("stopping once requests and calls under way have ended; signal again to stop at once");
    drop(server);
    Ok(())
}

fn server_config(context: &Context) -> Result<ServerConfig> {
    let Some(file) = context.config_file() else { return Ok(ServerConfig::new()) };
    let (input, path) = (file.read()?, file.path());
    let config = ServerConfig::parse(&input.bytes);
    config.map_err(|error| context.out.blame(&input, error.with_context(path.display())))?.follow(path)
}

fn token(context: &Context, name: &str, rights: &[String], namespaces: &[String]) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Table<'a> {
        token_hash: String,
        rights: Vec<Right>,
        namespaces: &'a [String],
    }

    drop(namespaces.iter().try_fold(Subject::new(name)?, |subject, namespace| subject.namespace(namespace))?);
    let rights = rights.iter().map(|right| right.trim().parse()).collect::<Result<_>>()?;
    let (token, out) = (Token::generate()?, &context.out);
    let table = Table { token_hash: token.hash().to_string(), rights, namespaces };
    let tables = BTreeMap::from([(name, &table)]);
    let toml = toml::to_string(&BTreeMap::from([("subject", tables)]))
        .map_err(|error| bug::error("cannot write TOML").with_source(error))?;
    if out.is_json() {
        return out
            .json(&json!({"subject": name, "token": token.secret(), "token_hash": table.token_hash, "toml": toml}));
    }
    // The output is meant to be appended to romdb.toml, so it starts with a line end in case that file lacks its last.
    out.document(format!("\n{toml}").as_bytes())?;
    out.note(format_args!("the token, which is shown only now: {}", token.secret()));
    Ok(())
}
