//! Adding, revoking and listing trusted keys.

use std::sync::Arc;

use super::commit::Change;
use super::{Archive, Reader};
use crate::base::error::Result;
use crate::base::key::PublicKey;
use crate::format::leaf::{Role, TrustedKey};
use crate::format::trust::Keyring;

impl Reader {
    /// The index of the newest `keys` leaf. Whatever was trusted stays trusted while this stays the same.
    #[cfg(any(feature = "server", feature = "mcp"))]
    pub(crate) fn keys_changed_at(&self) -> Result<Option<u64>> {
        self.with_ledger(|ledger| Ok(ledger.head.keys_at))
    }

    /// Every key that the root has trusted, revoked ones too, oldest first. The root itself is not listed.
    ///
    /// # Errors
    /// *Corrupt* or *untrusted* unless the list lies under the root's signature.
    pub fn keys(&self) -> Result<Vec<TrustedKey>> {
        Ok(self.keyring()?.keys().to_vec())
    }

    pub(crate) fn keyring(&self) -> Result<Arc<Keyring>> {
        self.with_ledger(|ledger| Ok(ledger.head.keyring.clone()))
    }
}

impl Archive {
    /// Checks that this handle's key has `role`. Call it before a task of several commits, so that none is made in vain.
    ///
    /// # Errors
    /// The one that a commit would give: *untrusted* if the key lacks the role or is revoked.
    pub fn check_role(&self, role: Role) -> Result<()> {
        self.require_role(role)
    }

    /// Trusts `key` with `roles` from now on. Doing the same again changes nothing.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// use romdb::{Key, Role};
    ///
    /// archive.add_key("build-bot", Key::generate()?.public_key(), &[Role::Write])?;
    /// assert_eq!(archive.keys()?[0].roles, [Role::Write]);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Untrusted* unless this handle has the root key; *conflict* if the name or key is listed with other details.
    pub fn add_key(&self, name: &str, key: PublicKey, roles: &[Role]) -> Result<()> {
        self.commit_one(Change::AddKey { name: name.to_owned(), key, roles: roles.to_vec() }).map(drop)
    }

    /// Distrusts a key from now on, as in a rotation. What it has written stays trusted.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// # let key = romdb::Key::generate()?;
    /// # archive.add_key("build-bot", key.public_key(), &[romdb::Role::Write])?;
    /// let bot = romdb::OpenOptions::new().trust(archive.verifier_key().clone()).open(archive.path(), key)?;
    /// bot.save_material(&id, "No refunds.")?;
    ///
    /// archive.revoke_key("build-bot")?;
    /// assert!(bot.save_material(&"material://docs/terms".parse()?, "Pay now.").is_err());
    /// assert!(archive.info(&id)?.is_trusted());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Untrusted* unless this handle has the root key; *not found* if no key has that name.
    pub fn revoke_key(&self, name: &str) -> Result<()> {
        self.commit_one(Change::RevokeKey { name: name.to_owned(), since: None }).map(drop)
    }

    /// Distrusts a key from ledger index `since`, as after a theft. What it wrote from there on is no longer acted on.
    ///
    /// # Errors
    /// As [`revoke_key`](Self::revoke_key), and *invalid* if `since` is past the ledger's end.
    pub fn revoke_key_since(&self, name: &str, since: u64) -> Result<()> {
        self.commit_one(Change::RevokeKey { name: name.to_owned(), since: Some(since) }).map(drop)
    }
}
