//! Pushing and pulling. The remotes are folders, or MinIO servers when `ROMDB_TEST_MINIO` names that program, as it
//! does in `.ci/checks/s3`.

#![cfg(all(feature = "s3", feature = "cli"))]

mod altered;
#[path = "../common/mod.rs"]
mod common;
mod erasures;
mod events;
mod folders;
mod followers;
mod forks;
mod format;
mod interruptions;
mod large;
#[path = "../common/events.rs"]
mod logged;
mod mending;
mod mirrors;
mod mock;
mod notes;
mod requests;
mod round_trip;
mod server;
mod settings;
mod site;
#[path = "../common/states.rs"]
mod states;
mod streams;

use std::process::Child;

use common::{Done, Scratch};
use romdb::{Archive, EraseOptions, EraseTarget, Key, OpenOptions, Pulled, Reader, Result, RomId, VerifierKey};
use site::Site;

const ORIGIN: &str = "example.com/plans";
const GATED_PLAN: &str = r#"{"type": "Pipeline", "steps": [
    {"type": "CallCapability", "name": "Before"}, {"type": "Suspend", "reason": "check"},
    {"type": "CallCapability", "name": "After"}]}"#;

fn root() -> Key {
    Key::from_seed(&[1; 32])
}

fn verifier_key() -> VerifierKey {
    VerifierKey::new(ORIGIN, root().public_key()).unwrap()
}

fn trusting() -> OpenOptions {
    OpenOptions::new().trust(verifier_key())
}

fn id(name: &str) -> RomId {
    format!("material://docs/{name}").parse().unwrap()
}

/// Bytes that are different for each seed.
fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut block = [0; 1024];
    fastrand::Rng::with_seed(seed).fill(&mut block);
    block.repeat(size.div_ceil(block.len()))[..size].to_vec()
}

/// A machine with the verifier key, no secret key on disk, and at most one archive.
struct Machine(Scratch);

impl Machine {
    fn empty() -> Self {
        Self(Scratch::new())
    }

    fn writer() -> Self {
        let machine = Self::empty();
        OpenOptions::new().origin(ORIGIN).create(machine.0.db(), root()).unwrap();
        machine
    }

    /// Another machine with a copy of the file, which is a writer too if this one is.
    fn duplicate(&self) -> Self {
        let machine = Self::empty();
        std::fs::copy(self.0.db(), machine.0.db()).unwrap();
        machine
    }

    fn archive(&self) -> Archive {
        Archive::open(self.0.db(), root()).unwrap()
    }

    fn reader(&self) -> Reader {
        trusting().open_reader(self.0.db()).unwrap()
    }

    fn size(&self) -> u64 {
        self.reader().checkpoint().unwrap().size()
    }

    fn save(&self, name: &str, bytes: impl Into<Vec<u8>>) {
        self.archive().save_material(&id(name), bytes).unwrap();
    }

    fn erase(&self, target: impl Into<EraseTarget>) {
        self.archive().erase([target], &EraseOptions::new("on request").all_names(true)).unwrap();
    }

    #[track_caller]
    fn push(&self, site: &Site) -> romdb::Pushed {
        self.reader().push(&site.remote()).unwrap()
    }

    fn pull(&self, site: &Site) -> Result<Pulled> {
        trusting().pull(self.0.db(), &site.remote())
    }

    /// Starts `romdb push` or `romdb pull` with `--json`.
    fn spawn(&self, site: &Site, args: &[&str]) -> Child {
        let mut command = self.0.command(&[args, &[site.url(), "--json"]].concat());
        site.configure(command.env("ROMDB_TRUST", verifier_key().to_string())).spawn().unwrap()
    }

    fn run(&self, site: &Site, args: &[&str]) -> Done {
        Done::wait(self.spawn(site, args))
    }

    /// Asserts that the archive verifies and ends where `other`'s does.
    #[track_caller]
    fn assert_mirrors(&self, other: &Self) {
        let report = self.reader().verify().unwrap().into_result().unwrap();
        assert_eq!(report.checkpoint(), Some(&other.reader().checkpoint().unwrap()));
    }

    /// Whether any file on the machine has these bytes.
    fn holds(&self, needle: &[u8]) -> bool {
        site::files_in(self.0.folder()).values().any(|bytes| memchr::memmem::find(bytes, needle).is_some())
    }
}

/// A new follower of `site`, which must verify.
#[track_caller]
fn follower_of(site: &Site) -> Machine {
    let follower = Machine::empty();
    follower.pull(site).unwrap();
    assert!(follower.reader().verify().unwrap().is_ok());
    follower
}
