//! Which `romdb.toml` is obeyed.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, lchown, symlink};

use crate::assert_says;
use crate::common::Scratch;

/// A folder whose plan calls a capability that makes the file `obeyed`.
fn configured() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("romdb.toml", "[capability.Touch]\ncommand = ['touch', 'obeyed']\nstdout = 'out'\n");
    let plan = r#"{"type":"Pipeline","steps":[{"type":"CallCapability","name":"Touch"}]}"#;
    scratch.ok(&["put", "dsl://t/p", scratch.write("p.json", plan)]);
    scratch
}

#[track_caller]
fn assert_obeyed_only_if_named(scratch: &Scratch, cause: &str) {
    assert_says(&scratch.error(&["run", "dsl://t/p"], 4), cause);
    assert!(!scratch.path("obeyed").exists());
    scratch.ok(&["run", "dsl://t/p", "--config", "romdb.toml"]);
    fs::remove_file(scratch.path("obeyed")).unwrap();
}

#[test]
fn a_file_that_anyone_can_write_is_obeyed_only_if_it_is_named() {
    let scratch = configured();
    fs::set_permissions(scratch.path("romdb.toml"), Permissions::from_mode(0o666)).unwrap();
    assert_obeyed_only_if_named(&scratch, "anyone can write");

    fs::rename(scratch.path("romdb.toml"), scratch.path("linked.toml")).unwrap();
    symlink("linked.toml", scratch.path("romdb.toml")).unwrap();
    assert_obeyed_only_if_named(&scratch, "anyone can write");

    fs::set_permissions(scratch.path("linked.toml"), Permissions::from_mode(0o664)).unwrap();
    scratch.ok(&["run", "dsl://t/p"]);
}

#[test]
fn another_users_file_or_link_is_obeyed_only_if_it_is_named() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can give a file away");
    }
    let scratch = configured();
    fs::copy(scratch.path("romdb.toml"), scratch.path("own.toml")).unwrap();
    chown(scratch.path("romdb.toml"), Some(4711), None).unwrap();
    assert_obeyed_only_if_named(&scratch, "another user");

    fs::remove_file(scratch.path("romdb.toml")).unwrap();
    symlink("own.toml", scratch.path("romdb.toml")).unwrap();
    lchown(scratch.path("romdb.toml"), Some(4711), None).unwrap();
    assert_obeyed_only_if_named(&scratch, "another user");
}
