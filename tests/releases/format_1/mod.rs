//! The files of romdb 0.1, in `tests/data/format-1`.

mod stored;
mod upgrade;

use serde_json::Value;

use crate::answers;
use crate::common::Scratch;
use crate::release::Release;

static RELEASE: Release = Release::new("format-1", apply_changelog);

fn copy() -> Scratch {
    RELEASE.copy()
}

/// Changes the release's answer to a command as `CHANGELOG.md` says that it has changed.
fn apply_changelog(then: &mut Value) {
    // A stolen key signed one ROM of the archive, so it does not verify.
    let command = then["command"].as_str().unwrap().to_owned();
    if command.starts_with("verify") || command.starts_with("backup") {
        then["prints"][0]["ok"] = false.into();
    }
    if command.starts_with("verify") {
        then["exit"] = 4.into();
        then["prints"].as_array_mut().unwrap().push(serde_json::json!({"error": {"code": "KEY_REVOKED"}}));
    }
}

#[test]
fn the_files_are_those_that_the_release_wrote() {
    RELEASE.assert_hash("5f2233558adb25572b342ac2a2f094d15148065a06af625af8f956eb8726fb65");
}

#[test]
fn commands_that_read_give_the_same_values() {
    answers::assert_readings_give_the_same_values(&RELEASE);
}

#[test]
fn commands_that_write_give_the_same_fields() {
    answers::assert_writings_give_the_same_fields(&RELEASE);
}
