//! `key`: making and showing the user's key, and changing or listing the keys that the archive trusts.

use std::path::{Path, PathBuf};

use romdb::{Key, PublicKey, Reader, Result, Role, TrustedKey, VerifierKey, limits};
use serde_json::json;

use crate::context::Context;
use crate::input::Input;
use crate::output::{Text, quote, style};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a secret key, in a new file that only you can read
    #[command(after_help = "Example:\n  romdb key new alice.pem")]
    New {
        /// The file to make
        #[arg(value_name = "PEM")]
        file: PathBuf,
    },
    /// Print your public key, and the archive's verifier key if there is an archive
    #[command(after_help = "Example:\n  romdb key show --json | jq -r .verifier_key > verifier.key")]
    Show,
    /// Trust a key; this takes the root key
    #[command(after_help = "Example:\n  romdb key add ed25519:HEX --name build-bot --role write")]
    Add {
        /// The ed25519:HEX in its holder's `romdb key show`, or @FILE with nothing else in it
        public_key: String,
        /// The name under which its work is listed, for good
        #[arg(long)]
        name: String,
        /// `write` to save, append, label and run; `approve` to decide gates; `erase` to erase what is not held (repeats)
        #[arg(long = "role", value_name = "ROLE", required = true, value_delimiter = ',')]
        roles: Vec<String>,
    },
    /// Stop trusting a key; this takes the root key
    #[command(after_help = "\
Examples:
  romdb key revoke build-bot
  romdb key revoke build-bot --since 1200")]
    Revoke {
        /// Its name in `romdb key ls`
        name: String,
        /// After a theft: also distrust what it signed from this ledger index on
        #[arg(long, value_name = "INDEX")]
        since: Option<u64>,
    },
    /// List the root key and every key that it has trusted
    #[command(after_help = "Example:\n  romdb key ls --json")]
    Ls,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::New { file } => new(context, &file),
            Self::Show => show(context),
            Self::Add { public_key, name, roles } => {
                let key = Input::inline_or_file("the public key", &public_key, limits::NOTE_BYTES)?.text()?.parse()?;
                let roles = roles.iter().map(|role| role.parse()).collect::<Result<Vec<Role>>>()?;
                let archive = context.archive()?;
                archive.add_key(&name, key, &roles)?;
                changed(context, &archive, &name, style::good("trusted "))
            }
            Self::Revoke { name, since } => {
                let archive = context.archive()?;
                since.map_or_else(|| archive.revoke_key(&name), |index| archive.revoke_key_since(&name, index))?;
                changed(context, &archive, &name, style::good("revoked "))?;
                if since.is_some() {
                    context.out.next(format_args!("{} verify", context.program()));
                }
                Ok(())
            }
            Self::Ls => {
                let rows = Row::all(&context.ledger_reader()?)?.into_iter().map(Ok);
                let cells = |row: &Row| {
                    vec![row.name.as_str().into(), row.roles(), row.trusted(), style::plain(row.public_key)]
                };
                context.out.list(&["NAME", "ROLES", "TRUSTED", "KEY"], rows, cells).map(drop)
            }
        }
    }
}

fn new(context: &Context, file: &Path) -> Result<()> {
    let (out, key) = (&context.out, Key::generate()?);
    key.save(file)?;
    if out.is_json() {
        return out.json(&json!({ "public_key": key.public_key(), "file": file.display().to_string() }));
    }
    out.line(style::good("made ") + style::plain(file.display()))?;
    out.fields([("public key", style::plain(key.public_key()))])?;
    out.next(format_args!("{} key add {} --name NAME --role ROLE", context.program(), quote(key.public_key())));
    Ok(())
}

fn show(context: &Context) -> Result<()> {
    let reader = context.has_archive().then(|| context.ledger_reader()).transpose()?;
    // An auditor has an archive and no key.
    let key = if reader.is_some() { context.key_if_any()? } else { Some(context.key()?) };
    // An unpinned archive may be a forgery that names the forger's key. That key must not be shown as the one to trust.
    let reader = reader.filter(|reader| reader.is_pinned() || context.allows_unpinned());
    if reader.is_none() && context.has_archive() {
        context
            .out
            .note("the verifier key has to come from the archive's owner; --unpinned shows what the file claims");
    }
    let (key, verifier_key) = (key.map(|key| key.public_key()), reader.as_ref().map(Reader::verifier_key));
    if context.out.is_json() {
        return context.out.json(&json!({ "public_key": key, "verifier_key": verifier_key }));
    }
    let key = key.map(|key| ("public key", style::plain(key)));
    context.out.fields(key.into_iter().chain(verifier_key.map(|key| ("verifier key", style::plain(key)))))
}

/// Prints the key `name` as it now stands.
fn changed(context: &Context, reader: &Reader, name: &str, verb: Text) -> Result<()> {
    let out = &context.out;
    for row in Row::all(reader)?.iter().filter(|row| row.name == name) {
        if out.is_json() {
            out.json(row)?;
        } else {
            out.line(verb.clone() + name)?;
            out.fields([("key", style::plain(row.public_key)), ("roles", row.roles()), ("trusted", row.trusted())])?;
        }
    }
    Ok(())
}

#[derive(serde::Serialize)]
struct Row {
    name: String,
    public_key: PublicKey,
    root: bool,
    roles: Vec<Role>,
    added: u64,
    revoked: Option<u64>,
    /// This key as a verifier key, with which a tool for signed notes can check the checkpoints that it signs.
    note_key: VerifierKey,
}

impl Row {
    fn all(reader: &Reader) -> Result<Vec<Self>> {
        let trust = reader.verifier_key();
        let mut rows = vec![Self {
            name: "root".to_owned(),
            public_key: trust.public_key(),
            root: true,
            // Scripts may compare this list, so it does not grow with new roles. `root` says that the key has them all.
            roles: vec![Role::Write, Role::Approve],
            added: 0,
            revoked: None,
            note_key: trust.clone(),
        }];
        for TrustedKey { name, key, roles, added, revoked, .. } in reader.keys()? {
            let (root, note_key) = (key == trust.public_key(), VerifierKey::new(trust.origin(), key)?);
            rows.push(Self { name, public_key: key, root, roles, added, revoked, note_key });
        }
        Ok(rows)
    }

    fn roles(&self) -> Text {
        if self.root {
            "all".into()
        } else {
            self.roles.iter().map(Role::to_string).collect::<Vec<_>>().join(", ").into()
        }
    }

    fn trusted(&self) -> Text {
        match self.revoked {
            None if self.root => "always".into(),
            None => format!("after leaf {}", self.added).into(),
            Some(since) => style::warning(format_args!("revoked from leaf {since}")),
        }
    }
}
