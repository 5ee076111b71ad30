//! Commands whose feature is not in this build. Each says how to get it.

use std::ffi::OsString;
use std::process::ExitCode;

use romdb::{Error, ErrorKind, Result};

use crate::context::Context;
use crate::exit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Mirror the archive to S3 or to a folder (needs the feature `s3`)
    #[cfg(not(feature = "s3"))]
    Push(Ignored),
    /// Make or update a read-only copy from a remote (needs the feature `s3`)
    #[cfg(not(feature = "s3"))]
    Pull(Ignored),
    /// Serve the archive over HTTP (needs the feature `server`)
    #[cfg(not(feature = "server"))]
    Serve(Ignored),
    /// Make an access token for `serve` (needs the feature `server`)
    #[cfg(not(feature = "server"))]
    Token(Ignored),
    /// Serve the archive to an agent over MCP (needs the feature `mcp`)
    #[cfg(not(feature = "mcp"))]
    Mcp(Ignored),
    /// Record and approve an MCP server's tool calls (needs the feature `mcp`)
    #[cfg(not(feature = "mcp"))]
    Proxy(Ignored),
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo install romdb --features full")]
#[cfg_attr(
    all(feature = "s3", feature = "server", feature = "mcp"),
    allow(dead_code, reason = "no command is missing")
)]
pub struct Ignored {
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Command {
    fn feature(&self) -> &'static str {
        match *self {
            #[cfg(not(feature = "s3"))]
            Self::Push(_) | Self::Pull(_) => "s3",
            #[cfg(not(feature = "server"))]
            Self::Serve(_) | Self::Token(_) => "server",
            #[cfg(not(feature = "mcp"))]
            Self::Mcp(_) | Self::Proxy(_) => "mcp",
        }
    }

    pub fn run(self, context: &Context) -> Result<ExitCode> {
        context.out.error(&without_feature(self.feature()));
        Ok(exit::USAGE.into())
    }
}

pub fn without_feature(feature: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("this romdb was built without the feature `{feature}`"))
        .with_help(format!("install it again with `--features {feature}`, or `--features full` for everything"))
}
