//! A remote in a folder: who may read it, and what else the folder may hold or lack.

#![cfg(unix)]

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use romdb::TransferPhase;

use crate::site::Site;
use crate::{Machine, follower_of, trusting, verifier_key};

/// The rights of the group and of the others to each file and folder below `folder`.
fn rights_below(folder: &Path) -> Vec<u32> {
    let entries = walkdir::WalkDir::new(folder).min_depth(1).into_iter().flatten();
    entries.filter_map(|entry| Some(fs::metadata(entry.path()).ok()?.permissions().mode() & 0o77)).collect()
}

#[test]
fn the_mirror_and_the_follower_of_a_private_archive_are_private() {
    let (site, writer, follower) = (Site::in_folder(), Machine::writer(), Machine::empty());
    writer.save("a", "a");
    fs::set_permissions(writer.0.db(), Permissions::from_mode(0o600)).unwrap();
    let (url, trust) = (format!("{}/new/mirror", site.url()), verifier_key().to_string());
    writer.0.ok(&["push", &url, "--trust", &trust]);
    assert_eq!(rights_below(site.folder()), [0; 11]);
    assert_eq!(rights_below(writer.0.folder()), [0; 2]);

    let (folder, seen) = (follower.0.folder().to_owned(), Arc::new(Mutex::new(Vec::new())));
    let noted = seen.clone();
    let watching = romdb::Remote::new(&url).unwrap().progress(move |phase, _, _| {
        if phase == TransferPhase::Checking {
            *noted.lock().unwrap() = rights_below(&folder);
        }
    });
    trusting().pull(follower.0.db(), &watching).unwrap();
    assert_eq!(*seen.lock().unwrap(), [0; 5], "the spool, its lock, two downloads and the draft");
    assert_eq!(rights_below(follower.0.folder()), [0; 2]);
}

#[test]
fn a_push_closes_a_mirror_whose_archive_was_made_private() {
    let (site, writer) = (Site::in_folder(), Machine::writer());
    writer.save("a", "a");
    writer.push(&site);
    let folders = ["ledger", "leaves", "content"].map(|name| site.folder().join(name));
    for folder in &folders {
        fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
    }
    fs::set_permissions(writer.0.db(), Permissions::from_mode(0o600)).unwrap();
    writer.push(&site);
    assert_eq!(folders.map(|folder| folder.metadata().unwrap().permissions().mode() & 0o777), [0o700; 3]);
}

#[test]
fn stray_names_folders_and_links_are_ignored_and_kept() {
    let (site, writer) = (Site::in_folder(), Machine::writer());
    writer.save("a", "a");
    writer.push(&site);
    let mut strays = Vec::new();
    for folder in ["", "ledger", "leaves", "content", "purged"].map(|name| site.folder().join(name)) {
        let mut stray = |name: &[u8]| {
            strays.push(folder.join(OsStr::from_bytes(name)));
            strays.last().unwrap().clone()
        };
        // These are valid names for objects, but the remote has no such objects.
        let like_an_object = |first: u64, end: &str| match folder.ends_with("ledger") {
            true => format!("{first:020}{end}").into_bytes(),
            false => format!("{first:020}-{}{end}", "0".repeat(64)).into_bytes(),
        };
        fs::write(stray(b"Icon\r"), "").unwrap();
        if cfg!(target_os = "linux") {
            fs::write(stray(b"r\xe9sum\xe9.txt"), "").unwrap();
        }
        for name in [b"old\n".to_vec(), like_an_object(1, ""), like_an_object(0, "#1")] {
            fs::create_dir(stray(&name)).unwrap();
        }
        symlink(".", stray(b"here")).unwrap();
        symlink("nowhere", stray(&like_an_object(2, ""))).unwrap();
        let endless = stray(&like_an_object(3, ""));
        symlink(&endless, &endless).unwrap();
    }
    writer.save("b", "b");
    writer.run(&site, &["push"]).exits(0);
    writer.run(&site, &["push", "--check-all"]).exits(0);
    follower_of(&site).assert_mirrors(&writer);
    assert!(strays.iter().all(|stray| stray.symlink_metadata().is_ok()));
}

#[test]
fn a_link_to_nothing_gives_way_to_the_object_whose_name_it_has() {
    let (site, writer) = (Site::in_folder(), Machine::writer());
    writer.push(&site);
    symlink("nowhere", site.folder().join(format!("ledger/{:020}", writer.size()))).unwrap();
    writer.save("a", "a");
    writer.run(&site, &["push"]).exits(0);
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
#[ignore = "needs strace: .ci/checks/s3"]
fn a_file_system_without_hard_links_takes_a_push_and_a_pull() {
    // FAT and exFAT refuse links. Behind FUSE they also refuse a rename that must not replace.
    for refusals in [&["link,linkat:error=EPERM"][..], &["link,linkat:error=EPERM", "renameat2:error=EINVAL"]] {
        let (site, writer, follower) = (Site::in_folder(), Machine::writer(), Machine::empty());
        writer.save("a", "a");
        for (machine, transfer) in [(&writer, "push"), (&follower, "pull")] {
            let mut traced = Command::new("strace");
            traced.args(["-f", "-o", "/dev/null"]).args(refusals.iter().map(|refusal| format!("--inject={refusal}")));
            traced.args([env!("CARGO_BIN_EXE_romdb"), transfer, site.url(), "--trust", &verifier_key().to_string()]);
            traced.arg("--db").arg(machine.0.db()).env("XDG_CONFIG_HOME", machine.0.path("config"));
            let output = traced.output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        follower.assert_mirrors(&writer);
    }
}
