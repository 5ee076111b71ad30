//! Comparing prefixes, folders and archives.

use std::fs;

use romdb::{Archive, Diff, DiffEvent, ErrorKind, Key, OpenOptions, Role};

use crate::support::{Bench, id, prefix};

fn lines(diff: Diff) -> Vec<String> {
    let line = |event| match event {
        Ok(DiffEvent::Differs(difference)) => format!("{} {}", difference.change, difference.path),
        Ok(DiffEvent::Skipped { path, .. }) => format!("skipped {path}"),
        other => format!("error {}", other.map_err(|error: romdb::Error| error.kind()).unwrap_err()),
    };
    diff.map(line).collect()
}

/// A folder that is saved as `v1` and then edited. Its names sort otherwise by path than folder by folder.
fn edited() -> Bench {
    let bench = Bench::new();
    for name in ["a-b", "a.txt", "a/gone", "a/same", "a0", "b", "grown"] {
        bench.write(&format!("in/{name}"), "old");
    }
    bench.save("material://n/v1/", "in");
    bench.write("in/a.txt", "new");
    bench.write("in/grown", "older");
    fs::remove_file(bench.path("in/a/gone")).unwrap();
    fs::remove_file(bench.path("in/b")).unwrap();
    bench.write("in/b/inside", "old");
    bench
}

const EDITS: [&str; 5] = ["changed a.txt", "removed a/gone", "removed b", "added b/inside", "changed grown"];

#[test]
fn a_prefix_differs_from_a_folder_as_it_does_from_that_folders_prefix() {
    let (bench, v1, v2) = (edited(), prefix("material://n/v1/"), prefix("material://n/v2/"));
    assert_eq!(lines(bench.archive.diff_folder(&v1, bench.path("in")).unwrap()), EDITS);
    bench.save("material://n/v2/", "in");
    assert_eq!(lines(bench.archive.diff(&v1, &v2)), EDITS);
    assert_eq!(
        lines(bench.archive.diff_folder(&v1, bench.path("in")).unwrap().reversed()),
        lines(bench.archive.diff(&v2, &v1))
    );
    assert_eq!(bench.archive.diff_folder(&v2, bench.path("in")).unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn what_saving_skips_is_no_difference_but_never_stands_in_for_a_file() {
    let bench = Bench::new();
    bench.key.save(bench.path("key.pem")).unwrap();
    bench.write("real", "x");
    bench.write("replaced", "x");
    bench.save("material://n/", "");
    fs::remove_file(bench.path("replaced")).unwrap();
    std::os::unix::fs::symlink("real", bench.path("replaced")).unwrap();
    fs::create_dir(bench.path("empty")).unwrap();
    bench.write("real ", "x");
    assert_eq!(
        lines(bench.archive.diff_folder(&prefix("material://n/"), bench.path("")).unwrap()),
        [
            "skipped archive.romdb",
            "skipped empty",
            "skipped key.pem",
            "added real ",
            "skipped replaced",
            "removed replaced"
        ]
    );
}

#[cfg(unix)]
#[test]
fn nothing_is_claimed_about_what_cannot_be_read() {
    use std::os::unix::fs::PermissionsExt;
    let bench = Bench::new();
    for name in ["closed/a", "closed/b", "file", "z"] {
        bench.write(&format!("in/{name}"), "x");
    }
    bench.save("material://n/", "in");
    bench.write("in/z", "y");
    let set_mode = |mode| {
        ["in/closed", "in/file"].map(|name| fs::set_permissions(bench.path(name), PermissionsExt::from_mode(mode)))
    };
    _ = set_mode(0);
    // A privileged user reads them all the same.
    let errors = if fs::read(bench.path("in/file")).is_ok() { 0 } else { 2 };
    let found = lines(bench.archive.diff_folder(&prefix("material://n/"), bench.path("in")).unwrap());
    let failed = bench.save("material://other/", "in").failed;
    _ = set_mode(0o700);
    assert_eq!(found, [&["error io"; 2][..errors], &["changed z"]].concat());
    assert_eq!(failed.iter().map(|(item, _)| item).collect::<Vec<_>>(), ["closed", "file"][..errors]);
}

#[test]
fn two_archives_differ_in_what_was_saved_and_erased() {
    let bench = Bench::new();
    bench.material("material://n/erased", "gone");
    bench.material("material://n/kept", "kept");
    assert!(bench.archive.backup(bench.path("backup")).unwrap().is_ok());
    let backup =
        OpenOptions::new().trust(bench.archive.verifier_key().clone()).open_reader(bench.path("backup")).unwrap();
    assert_eq!(backup.diff_archive(&bench.archive).count(), 0);
    bench.erase("material://n/erased");
    bench.material("material://n/a/new", "new");
    assert_eq!(
        lines(backup.diff_archive(&bench.archive)),
        ["added rom/material/n/a/new", "removed rom/material/n/erased"]
    );
}

#[test]
fn a_rom_of_a_revoked_key_never_counts_as_the_same() {
    let (bench, stolen) = (Bench::new(), Key::generate().unwrap());
    bench.archive.add_key("stolen", stolen.public_key(), &[Role::Write]).unwrap();
    let since = bench.archive.checkpoint().unwrap().size();
    let options = OpenOptions::new().trust(bench.archive.verifier_key().clone());
    let thief: Archive = options.open(bench.archive.path(), stolen).unwrap();
    thief.save_material(&id("material://n/a"), "x").unwrap();
    bench.archive.revoke_key_since("stolen", since).unwrap();
    bench.write("in/a", "x");
    let found = lines(bench.archive.diff_folder(&prefix("material://n/"), bench.path("in")).unwrap());
    assert_eq!(found, [format!("error {}", ErrorKind::Untrusted)]);
}
