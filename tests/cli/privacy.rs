//! Who can open an archive, and its copies.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use crate::common::Scratch;
use crate::stocked;

const COPIES: [&str; 6] = ["got", "request", "bundle.zip", "proof", "backup.romdb", "out/rom/material/t/m"];

/// A folder that anyone may enter, with a ROM and a run at a gate.
fn site() -> Scratch {
    let scratch = stocked();
    set_mode(&scratch, ".", 0o755);
    let plan = r#"{"type":"Pipeline","steps":[{"type":"Suspend","reason":"x"}]}"#;
    scratch.ok(&["put", "dsl://t/p", scratch.write("p.json", plan)]);
    scratch.run(&["run", "dsl://t/p", "--run-id", "r"]).exits(3);
    scratch
}

fn set_mode(scratch: &Scratch, name: &str, mode: u32) {
    fs::set_permissions(scratch.path(name), Permissions::from_mode(mode)).unwrap();
}

fn mode(scratch: &Scratch, name: &str) -> u32 {
    scratch.path(name).metadata().unwrap().mode() & 0o777
}

/// Makes each of [`COPIES`] and gives their modes.
fn copy_everything(scratch: &Scratch) -> [u32; 6] {
    let commands = [
        "get material://t/m -o got",
        "gate r:1 -o request",
        "dump r -o bundle.zip",
        "prove material://t/m -o proof",
        "backup backup.romdb",
        "export out",
    ];
    for command in commands {
        scratch.ok(&command.split(' ').collect::<Vec<_>>());
    }
    COPIES.map(|name| mode(scratch, name))
}

/// Gives the archive a group other than the one that new files get, if this user has one.
fn give_another_group(scratch: &Scratch) -> u32 {
    let own = scratch.db().metadata().unwrap().gid();
    let groups = rustix::process::getgroups().unwrap().into_iter().map(|group| group.as_raw()).chain([4711]);
    groups.filter(|group| *group != own).find(|group| chown(scratch.db(), None, Some(*group)).is_ok()).unwrap_or(own)
}

#[test]
fn a_new_archive_and_every_copy_of_it_are_private() {
    let scratch = site();
    assert_eq!(mode(&scratch, "archive.romdb"), 0o600);
    set_mode(&scratch, scratch.write("got", "an older file that anyone could read"), 0o644);
    assert_eq!(copy_everything(&scratch), [0o600; 6]);
    assert_eq!(["out", "out/rom/material/t"].map(|folder| mode(&scratch, folder)), [0o700; 2]);
    scratch.ok(&["approve", "--request", "request", "-o", "decision"]);
    assert_eq!(mode(&scratch, "decision"), 0o600);
}

#[test]
fn copies_of_a_groups_archive_are_open_to_that_group_at_most() {
    let scratch = site();
    let group = give_another_group(&scratch);
    set_mode(&scratch, "archive.romdb", 0o640);
    let is_reachable = scratch.folder().ancestors().all(|folder| folder.metadata().unwrap().mode() & 0o011 == 0o011);
    assert_eq!(copy_everything(&scratch), [if is_reachable { 0o640 } else { 0o600 }; 6]);
    assert!(!is_reachable || COPIES.iter().all(|name| scratch.path(name).metadata().unwrap().gid() == group));
}

#[test]
fn copies_of_an_archive_that_its_folder_keeps_private_are_private() {
    let scratch = site();
    set_mode(&scratch, "archive.romdb", 0o644);
    set_mode(&scratch, ".", 0o700);
    assert_eq!(copy_everything(&scratch), [0o600; 6]);
}

#[test]
fn a_rewritten_archive_keeps_its_group_and_mode() {
    let scratch = site();
    let group = give_another_group(&scratch);
    set_mode(&scratch, "archive.romdb", 0o660);
    for command in [&["compact"][..], &["erase", "material://t/m", "--reason", "asked"]] {
        scratch.ok(command);
        assert_eq!((mode(&scratch, "archive.romdb"), scratch.db().metadata().unwrap().gid()), (0o660, group));
    }
}

#[cfg(target_os = "linux")]
mod access_lists {
    use rustix::fs::{XattrFlags, getxattr, setxattr};

    use super::*;

    const ACCESS: &str = "system.posix_acl_access";

    /// The list that lets the owner and the user 4711 read and write, and nobody else, as Linux stores it.
    fn one_guest() -> Vec<u8> {
        const NO_ID: u32 = u32::MAX;
        let [owner, user, group, mask, others] = [0x01_u16, 0x02, 0x04, 0x10, 0x20];
        let entries = [(owner, 6_u16, NO_ID), (user, 6, 4711), (group, 0, NO_ID), (mask, 6, NO_ID), (others, 0, NO_ID)];
        let entry = |(tag, rights, id): (u16, u16, u32)| {
            [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
        };
        [2_u32.to_le_bytes().to_vec(), entries.map(entry).concat()].concat()
    }

    /// False on a file system with no access lists.
    fn set_list(scratch: &Scratch, name: &str, which: &str) -> bool {
        let set = setxattr(scratch.path(name), which, &one_guest(), XattrFlags::empty());
        assert!(matches!(set, Ok(()) | Err(rustix::io::Errno::OPNOTSUPP)), "{set:?}");
        set.inspect_err(|_| eprintln!("skipped: this file system has no access lists")).is_ok()
    }

    fn list(scratch: &Scratch, name: &str) -> Option<Vec<u8>> {
        let mut bytes = [0; 256];
        getxattr(scratch.path(name), ACCESS, &mut bytes).ok().map(|length| bytes[..length].to_vec())
    }

    #[test]
    fn a_rewritten_archive_keeps_its_list_and_its_copies_are_private() {
        let scratch = site();
        if set_list(&scratch, "archive.romdb", ACCESS) {
            scratch.ok(&["compact"]);
            assert_eq!(list(&scratch, "archive.romdb"), Some(one_guest()));
            assert_eq!(copy_everything(&scratch), [0o600; 6]);
        }
    }

    #[test]
    fn a_folders_default_list_lets_nobody_into_a_copy_or_a_rewritten_archive() {
        let scratch = site();
        set_mode(&scratch, "archive.romdb", 0o640);
        if set_list(&scratch, ".", "system.posix_acl_default") {
            scratch.ok(&["compact"]);
            copy_everything(&scratch);
            for name in COPIES.into_iter().chain(["archive.romdb"]) {
                // The group's bits of the mode are the most that a list can grant.
                assert!(list(&scratch, name).is_none() || mode(&scratch, name) == 0o600, "{name}");
            }
        }
    }
}
