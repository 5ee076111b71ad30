//! Writing a prefix back to a folder.

use std::fs;
use std::path::PathBuf;

use romdb::{ErrorCause, ErrorKind, ImportOptions};

use crate::support::{Bench, LARGE, damage, files, id, noise, prefix};

fn names(bench: &Bench, folder: &str) -> Vec<PathBuf> {
    files(&bench.path(folder)).into_keys().collect()
}

fn paths<const N: usize>(names: [&str; N]) -> [PathBuf; N] {
    names.map(PathBuf::from)
}

#[test]
fn only_what_is_under_the_prefix_is_written() {
    let bench = Bench::new();
    for name in ["v1", "v1/a", "v1/b/c", "v10/d"] {
        bench.material(&format!("material://n/{name}"), name);
    }
    assert_eq!(bench.write_back("material://n/v1/", "out").0.files(), 2);
    assert_eq!(names(&bench, "out"), paths(["a", "b/c"]));

    let error = bench.archive.write_folder(&prefix("material://n/v2/"), bench.path("none"), |_| Ok(())).unwrap_err();
    assert_eq!(error.known_cause(), Some(&ErrorCause::RomNotFound));
    assert!(!bench.path("none").exists());
}

#[test]
fn an_identical_file_is_accepted_and_another_is_left_alone() {
    let bench = Bench::new();
    for name in ["a/new", "a/other", "a/same", "b"] {
        bench.material(&format!("material://n/{name}"), "ours");
    }
    bench.write("out/a/same", "ours");
    let other = bench.write("out/a/other", "mine");
    let (summary, failures) = bench.write_back("material://n/", "out");
    assert_eq!((summary.written, summary.unchanged, summary.failed), (2, 1, 1));
    assert!(failures[0].message().starts_with("material://n/a/other: "), "{failures:?}");
    assert_eq!(fs::read(other).unwrap(), b"mine");
}

#[test]
fn a_name_that_is_both_a_file_and_a_folder_is_reported() {
    let bench = Bench::new();
    for name in ["a", "b", "b.txt", "b/c", "d"] {
        bench.material(&format!("material://n/{name}"), name);
    }
    bench.write("out/a", "a");
    let (summary, failures) = bench.write_back("material://n/", "out");
    assert_eq!((summary.files(), summary.failed), (4, 1));
    let message = failures[0].message();
    assert!(message.starts_with("material://n/b/c: ") && message.ends_with("cannot also be a folder"), "{message}");
}

#[cfg(unix)]
#[test]
fn nothing_is_written_through_a_link_at_any_depth() {
    let bench = Bench::new();
    for name in ["a/b/linked/c", "a/dangling", "z"] {
        bench.material(&format!("material://n/{name}"), "x");
    }
    fs::create_dir_all(bench.path("out/a/b")).unwrap();
    fs::create_dir(bench.path("outside")).unwrap();
    std::os::unix::fs::symlink(bench.path("outside"), bench.path("out/a/b/linked")).unwrap();
    std::os::unix::fs::symlink(bench.path("outside/new"), bench.path("out/a/dangling")).unwrap();
    let (summary, _) = bench.write_back("material://n/", "out");
    assert_eq!((summary.written, summary.failed), (1, 2));
    assert!(files(&bench.path("outside")).is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_the_file_system_cannot_hold_is_reported() {
    let bench = Bench::new();
    bench.material(&format!("material://n/a/{}", "é".repeat(200)), "x");
    bench.material("material://n/b", "x");
    let (summary, failures) = bench.write_back("material://n/", "out");
    assert!(summary.written == 1 && failures[0].message().contains("cannot hold"), "{failures:?}");
}

#[test]
fn erased_and_damaged_roms_leave_no_file() {
    let (bench, large) = (Bench::new(), noise(1, 2 * LARGE));
    bench.material("material://n/damaged-large", large.clone());
    bench.material("material://n/damaged-small", noise(2, 100));
    bench.material("material://n/erased", "gone");
    bench.material("material://n/whole", "kept");
    bench.erase("material://n/erased");
    damage(bench.archive.path(), &large[2 * LARGE - 100..][..32]);
    damage(bench.archive.path(), &noise(2, 100));
    let (summary, failures) = bench.write_back("material://n/", "out");
    assert_eq!((summary.written, summary.erased, summary.failed), (1, 1, 2));
    assert!(failures.iter().all(|error| error.kind() == ErrorKind::Corrupt && error.message().contains("n/damaged-")));
    assert_eq!(names(&bench, "out"), paths(["whole"]));
}

#[cfg(unix)]
#[test]
fn files_and_folders_are_as_private_as_the_archive() {
    use std::os::unix::fs::MetadataExt;
    let bench = Bench::new();
    bench.material("material://n/a/b/c", "x");
    _ = bench.write_back("material://n/", "out");
    for path in ["out", "out/a", "out/a/b", "out/a/b/c"] {
        assert_eq!(bench.path(path).metadata().unwrap().mode() & 0o077, 0, "{path}");
    }
}

#[test]
fn a_plan_gets_its_extension() {
    let bench = Bench::new();
    let catalog = romdb::Catalog::default();
    for name in ["dsl://n/a", "dsl://n/a-b"] {
        bench.archive.save_plan(&id(name), r#"{"type":"Pipeline","steps":[]}"#, &catalog).unwrap();
    }
    _ = bench.write_back("dsl://n/", "out");
    assert_eq!(names(&bench, "out"), paths(["a-b.json", "a.json"]));
    assert_eq!(bench.archive.diff_folder(&prefix("dsl://n/"), bench.path("out")).unwrap().count(), 0);
}

#[test]
fn a_large_material_passes_through_a_rom_tree() {
    let (bench, other) = (Bench::new(), Bench::new());
    bench.material("material://n/a", "before");
    bench.material("material://n/deep/large", noise(1, LARGE + 1));
    bench.material("material://n/z", "after");
    assert_eq!(bench.archive.export(bench.path("out"), "", |_| Ok(())).unwrap().written, 3);
    assert_eq!(bench.archive.export(bench.path("out"), "", |_| Ok(())).unwrap().unchanged, 3);
    assert_eq!(other.archive.import(bench.path("out"), &ImportOptions::new(), |_| Ok(())).unwrap().created, 3);
    assert_eq!(bench.archive.diff_archive(&other.archive).count(), 0);
}

#[cfg(unix)]
#[test]
fn a_folder_that_is_swapped_for_a_link_meanwhile_leads_nowhere_else() {
    let bench = Bench::new();
    for name in ["a/1", "a/2", "a/b/3", "a/c/4"] {
        bench.material(&format!("material://n/{name}"), name);
    }
    fs::create_dir(bench.path("outside")).unwrap();
    let mut has_swapped = false;
    let swap = |_| {
        if !std::mem::replace(&mut has_swapped, true) {
            fs::rename(bench.path("out/a"), bench.path("out/moved")).unwrap();
            std::os::unix::fs::symlink(bench.path("outside"), bench.path("out/a")).unwrap();
        }
        Ok(())
    };
    let summary = bench.archive.write_folder(&prefix("material://n/"), bench.path("out"), swap).unwrap();
    assert_eq!((summary.written, summary.failed), (3, 1));
    assert_eq!(fs::read_dir(bench.path("outside")).unwrap().count(), 0);
}
