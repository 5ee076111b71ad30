//! Who may sign what.
//!
//! The root key may sign anything. It can trust other keys and give each some roles. A key is trusted for a range of
//! ledger indexes: from the leaf after the one that added it, up to the index from which it is revoked.

use std::fmt;
use std::str::FromStr;

use crate::base::error::{Error, ErrorCause, Result};
use crate::base::key::PublicKey;
use crate::base::limits;
use crate::base::status::StatusKind;
use crate::format::leaf::{Leaf, Role, TrustedKey};

/// The name under which the root key's work is listed.
pub(super) const ROOT_NAME: &str = "root";

/// Which keys may sign a leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Authority {
    /// The root key alone.
    Root,
    /// The root key, or a trusted key with this role.
    Role(Role),
    /// The root key, or any trusted key.
    AnyKey,
}

impl Authority {
    /// The authority needed to commit a run's segment with this status.
    ///
    /// A decision on a gate carries its decider's own signature, so any trusted key may commit a decision.
    pub(crate) fn of_segment(stage: StatusKind) -> Self {
        if stage.is_decision() { Self::AnyKey } else { Self::Role(Role::Write) }
    }

    /// The authority needed to commit `leaf`.
    pub(crate) fn of(leaf: &Leaf) -> Self {
        match leaf {
            Leaf::Erase(erase) if erase.acknowledges.is_none() => Self::Role(Role::Erase),
            Leaf::Archive(_) | Leaf::Keys(_) | Leaf::Hold(_) | Leaf::Release(_) | Leaf::Erase(_) => Self::Root,
            Leaf::Run(run) => Self::of_segment(run.stage),
            Leaf::Rom(_) | Leaf::Event(_) | Leaf::Original(_) | Leaf::Label(_) => Self::Role(Role::Write),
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
/// A key is never removed from the list, and its entry has the indexes at which it was added and revoked. The newest
/// list is therefore enough to judge every leaf of the ledger.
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

    /// The root key and every key that it has listed, revoked keys included.
    pub(crate) fn public_keys(&self) -> impl Iterator<Item = PublicKey> {
        [self.root].into_iter().chain(self.keys.iter().map(|entry| entry.key))
    }

    /// The name of `key`, even if the key is revoked.
    pub(crate) fn name_of(&self, key: &PublicKey) -> Option<&str> {
        if *key == self.root { Some(ROOT_NAME) } else { self.find(key).map(|entry| &*entry.name) }
    }

    /// Checks that `key` has the `needed` authority at ledger index `index`, and returns the key's name.
    pub(crate) fn require(&self, key: &PublicKey, needed: impl Into<Authority>, index: u64) -> Result<&str> {
        if *key == self.root {
            return Ok(ROOT_NAME);
        }
        let Some(TrustedKey { name, roles, revoked, .. }) = self.find(key).filter(|entry| entry.added < index) else {
            return Err(Error::untrusted(format!("this archive does not trust the key {key}"))
                .with_cause(ErrorCause::UnknownKey));
        };
        match (needed.into(), revoked) {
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

    /// Trusts `key` for the leaves after `index`, which is the index of the `keys` leaf that adds it.
    ///
    /// Returns whether the list changed. It does not if `key` is already trusted with this name and these roles.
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

    /// Distrusts the key `name` from ledger index `since`.
    ///
    /// Returns whether the list changed. It does not if the key is already revoked from that index or an earlier one.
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
            Self::Erase => "erase",
        })
    }
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "write" => Ok(Self::Write),
            "approve" => Ok(Self::Approve),
            "erase" => Ok(Self::Erase),
            _ => Err(Error::invalid(format!("`{text}` is not a role; the roles are `write`, `approve` and `erase`"))),
        }
    }
}
