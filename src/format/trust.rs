//! Who may sign what.

use std::fmt;
use std::str::FromStr;

use crate::base::error::{Error, ErrorCause, Result};
use crate::base::key::PublicKey;
use crate::base::limits;
use crate::base::status::StatusKind;
use crate::format::leaf::{Leaf, Role, TrustedKey};

/// The name under which the root key's work is listed.
const ROOT_NAME: &str = "root";

/// What a signer must be for a signature to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Authority {
    Root,
    Role(Role),
    AnyKey,
}

impl Authority {
    /// A decision carries its decider's own signature, so any key may deliver it.
    pub(crate) fn of_segment(stage: StatusKind) -> Self {
        if stage.is_decision() { Self::AnyKey } else { Self::Role(Role::Write) }
    }

    /// What it takes to commit `leaf`.
    pub(crate) fn of(leaf: &Leaf) -> Self {
        match leaf {
            Leaf::Archive(_) | Leaf::Keys(_) | Leaf::Erase(_) => Self::Root,
            Leaf::Run(run) => Self::of_segment(run.stage),
            Leaf::Rom(_) => Self::Role(Role::Write),
            Leaf::Commit(_) => Self::AnyKey,
        }
    }
}

impl From<Role> for Authority {
    fn from(role: Role) -> Self {
        Self::Role(role)
    }
}

/// The root key and the keys that it has trusted.
///
/// Keys are only added or revoked, and each says from which index, so the newest list judges the whole ledger.
#[derive(Clone, Debug)]
pub(crate) struct Keyring {
    root: PublicKey,
    keys: Vec<TrustedKey>,
}

impl Keyring {
    pub(crate) fn new(root: PublicKey, keys: Vec<TrustedKey>) -> Self {
        Self { root, keys }
    }

    pub(crate) fn with_keys(&self, keys: Vec<TrustedKey>) -> Self {
        Self::new(self.root, keys)
    }

    pub(crate) fn keys(&self) -> &[TrustedKey] {
        &self.keys
    }

    /// The root key and every key that it has listed, whatever their standing.
    pub(crate) fn public_keys(&self) -> impl Iterator<Item = PublicKey> {
        [self.root].into_iter().chain(self.keys.iter().map(|entry| entry.key))
    }

    /// The name of `key`, whatever its standing.
    pub(crate) fn name_of(&self, key: &PublicKey) -> Option<&str> {
        if *key == self.root { Some(ROOT_NAME) } else { self.find(key).map(|entry| &*entry.name) }
    }

    /// Checks that `key` meets `need` at ledger index `index`, and gives its name.
    pub(crate) fn require(&self, key: &PublicKey, need: impl Into<Authority>, index: u64) -> Result<&str> {
        if *key == self.root {
            return Ok(ROOT_NAME);
        }
        let Some(TrustedKey { name, roles, revoked, .. }) = self.find(key).filter(|entry| entry.added < index) else {
            return Err(Error::untrusted(format!("this archive does not trust the key {key}"))
                .with_cause(ErrorCause::UnknownKey));
        };
        match (need.into(), revoked) {
            (Authority::Root, _) => {
                Err(Error::untrusted(format!("only the root key may do that, and `{name}` is not it")))
            }
            (Authority::Role(role), _) if !roles.contains(&role) => {
                Err(Error::untrusted(format!("the key `{name}` lacks the role `{role}`")))
            }
            (_, Some(since)) if index >= *since => {
                Err(Error::untrusted(format!("the key `{name}` is revoked from ledger index {since}"))
                    .with_cause(ErrorCause::KeyRevoked))
            }
            _ => Ok(name),
        }
    }

    /// Trusts `key` from the leaf at `index` on. False if it is already trusted in just this way.
    pub(crate) fn add(&mut self, name: &str, key: PublicKey, roles: &[Role], index: u64) -> Result<bool> {
        let mut roles = roles.to_vec();
        roles.sort_unstable();
        roles.dedup();
        check_name("a key's name", name)?;
        if roles.is_empty() {
            return Err(Error::invalid("a key needs at least one role"));
        }
        if !key.is_usable() {
            return Err(Error::invalid(format!("{key} is not a usable Ed25519 key")));
        }
        if key == self.root || name == ROOT_NAME {
            return Err(Error::conflict("the root key and its name, `root`, cannot be added again"));
        }
        let new =
            TrustedKey { added: index, key, name: name.to_owned(), revoked: None, roles, later_roles: Vec::new() };
        match self.keys.iter().find(|entry| entry.key == key || entry.name == name) {
            Some(old) if *old == TrustedKey { added: old.added, ..new.clone() } => Ok(false),
            Some(old) => Err(Error::conflict(format!("`{}` is already the key {}", old.name, old.key))
                .with_help("a key's name and roles never change; add a new key under a new name")),
            None => {
                self.keys.push(new);
                Ok(true)
            }
        }
    }

    /// Distrusts the key `name` from ledger index `since`. False if it is already distrusted from there or earlier.
    pub(crate) fn revoke(&mut self, name: &str, since: u64) -> Result<bool> {
        if name == ROOT_NAME {
            return Err(Error::invalid("the root key cannot be revoked")
                .with_help("import the archive into a new one under a new root key"));
        }
        let entry = self.keys.iter_mut().find(|entry| entry.name == name);
        let entry = entry.ok_or_else(|| Error::not_found(format!("no key is named `{name}`")))?;
        let widens = entry.revoked.is_none_or(|old| since < old);
        if widens {
            entry.revoked = Some(since);
        }
        Ok(widens)
    }

    fn find(&self, key: &PublicKey) -> Option<&TrustedKey> {
        self.keys.iter().find(|entry| entry.key == *key)
    }
}

/// Refuses a key's or subject's name that could be mistaken for another when it is shown.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    limits::check(what, name.len(), limits::NAME_BYTES)?;
    if name.is_empty() || name.trim() != name || name.contains(char::is_control) {
        return Err(Error::invalid(format!("{what} is empty, or has a control character or space at an end")));
    }
    Ok(())
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Write => "write",
            Self::Approve => "approve",
        })
    }
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "write" => Ok(Self::Write),
            "approve" => Ok(Self::Approve),
            _ => Err(Error::invalid(format!("`{text}` is not a role; the roles are `write` and `approve`"))),
        }
    }
}
