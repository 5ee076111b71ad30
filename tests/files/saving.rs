//! Saving a folder under a prefix.

use std::fs;

use romdb::{Error, ErrorKind, ImportEvent, Key, Role};

use crate::support::{Bench, LARGE, files, id, noise, prefix};

#[test]
fn a_folder_comes_back_with_the_same_paths_and_bytes() {
    let bench = Bench::new();
    let long = format!("{}.txt", "n".repeat(251));
    let mut paths = vec![".DS_Store", ".git/HEAD", "a-b", "a.txt", "a/b/c/d", "a/empty", "big", &long, "会話/it's me"];
    if cfg!(unix) {
        paths.extend(["a/ padded ", "a/back\\slash"]);
    }
    for path in &paths {
        bench.write(&format!("in/{path}"), path);
    }
    bench.write("in/a/empty", "");
    bench.write("in/big", noise(1, LARGE + 1));
    paths.sort_unstable();

    let report = bench.save("material://n/", "in");
    assert_eq!(report.created, paths, "{report:?}");
    assert_eq!(bench.write_back("material://n/", "new/out").0.written, paths.len() as u64);
    assert_eq!(files(&bench.path("new/out")), files(&bench.path("in")));

    let before = bench.archive.checkpoint().unwrap();
    assert_eq!(bench.save("material://n/", "in").unchanged, paths);
    assert_eq!(bench.archive.checkpoint().unwrap(), before);
    assert!(bench.archive.verify().unwrap().is_ok());
}

#[test]
fn small_files_share_a_signature() {
    let bench = Bench::new();
    for number in 0..300 {
        bench.write(&format!("in/{}/{number}", number % 7), number.to_string());
    }
    let before = bench.archive.checkpoint().unwrap().size();
    assert_eq!(bench.save("material://n/", "in").created.len(), 300);
    assert_eq!(bench.archive.checkpoint().unwrap().size(), before + 300 + 1);
}

#[test]
fn a_second_version_stores_only_what_changed() {
    let bench = Bench::new();
    bench.write("in/small", noise(1, LARGE));
    bench.write("in/large", noise(2, 2 * LARGE));
    bench.write("in/note", "one");
    bench.save("material://n/v1/", "in");
    let stored = || bench.archive.backup(bench.path("copy")).map(|_| fs::metadata(bench.path("copy")).unwrap().len());
    let before = stored().unwrap();
    fs::remove_file(bench.path("copy")).unwrap();
    bench.write("in/note", "two");
    assert_eq!(bench.save("material://n/v2/", "in").created.len(), 3);
    assert!(stored().unwrap() < before + LARGE as u64 / 2);
    assert_eq!(bench.archive.load(id("material://n/v1/note")).unwrap().bytes(), b"one");
}

#[test]
fn a_folder_is_compressed_unless_the_handle_says_otherwise() {
    let text = b"All work and no play makes Jack a dull boy. ".repeat(1000);
    let is_stored_plainly =
        |bench: &Bench| memchr::memmem::find(&fs::read(bench.archive.path()).unwrap(), &text).is_some();
    let (default, mut plain) = (Bench::new(), Bench::new());
    plain.archive = plain.archive.compressing(false);
    for bench in [&default, &plain] {
        bench.write("in/text", &text);
        bench.save("material://n/", "in");
    }
    assert_eq!((is_stored_plainly(&default), is_stored_plainly(&plain)), (false, true));
}

#[cfg(unix)]
#[test]
fn what_is_no_file_is_skipped_by_name() {
    use std::os::unix::fs::symlink;
    let bench = Bench::new();
    bench.write("in/kept", "x");
    symlink(bench.write("private/secret", "y"), bench.path("in/link")).unwrap();
    symlink(bench.path("private"), bench.path("in/linked folder")).unwrap();
    fs::create_dir_all(bench.path("in/a/empty")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(bench.path("in/socket")).unwrap();
    let report = bench.save("material://n/", "in");
    assert_eq!((report.created, report.failed.len()), (vec!["kept".to_owned()], 0));
    assert_eq!(
        report.skipped,
        [
            "a/empty: it is an empty folder",
            "link: it is a link",
            "linked folder: it is a link",
            "socket: it is a special file"
        ]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_cannot_be_kept_fails_and_the_rest_is_saved() {
    use std::os::unix::ffi::OsStrExt;
    let bench = Bench::new();
    for name in ["a", "a ", "b/new\nline"] {
        bench.write(&format!("in/{name}"), name);
    }
    fs::write(bench.path("in").join(std::ffi::OsStr::from_bytes(b"caf\xe9")), "").unwrap();
    let report = bench.save("material://n/", "in");
    assert_eq!(report.created, ["a"]);
    let expected = [("a ", "would mean material://n/a"), ("b/new\nline", "control"), ("caf\u{fffd}", "not UTF-8")];
    assert_eq!(report.failed.len(), expected.len());
    for ((item, error), (path, words)) in report.failed.iter().zip(expected) {
        assert!(item == path && error.message().contains(words), "{item:?}: {error}");
    }
}

/// The kernel says that these files are empty, and then gives bytes, as a file does that grows.
#[cfg(target_os = "linux")]
#[test]
fn a_file_that_changes_while_it_is_read_fails_by_name() {
    let report = Bench::new().save("material://n/", "/proc/sys/kernel/random");
    let (_, error) = report.failed.iter().find(|(item, _)| item == "uuid").unwrap();
    assert!(error.kind() == ErrorKind::Conflict && error.message().contains("changed"), "{error}");
    assert!(report.created.is_empty());
}

#[test]
fn a_taken_name_fails_and_erased_bytes_are_skipped() {
    let bench = Bench::new();
    for (name, size) in [("small", 100), ("large", LARGE + 1)] {
        bench.material(&format!("material://n/taken-{name}"), "other bytes");
        bench.write(&format!("in/taken-{name}"), noise(1, size));
        bench.material(&format!("material://old/{name}"), noise(2, size));
        bench.erase(&format!("material://old/{name}"));
        bench.write(&format!("in/erased-{name}"), noise(2, size));
    }
    bench.write("in/z", "kept");
    let report = bench.save("material://n/", "in");
    let failed: Vec<_> = report.failed.iter().map(|(item, error)| (item.as_str(), error.kind())).collect();
    assert_eq!(failed, [("taken-large", ErrorKind::Conflict), ("taken-small", ErrorKind::Conflict)]);
    assert!(report.skipped.len() == 2 && report.skipped.iter().all(|line| line.starts_with("erased-")), "{report:?}");
    assert_eq!(report.created, ["z"]);
}

#[test]
fn the_archive_and_its_secret_keys_are_not_saved_into_it() {
    let (bench, service) = (Bench::new(), Key::generate().unwrap());
    bench.archive.add_key("service", service.public_key(), &[Role::Write]).unwrap();
    bench.key.save(bench.path("root.pem")).unwrap();
    service.save(bench.path("service.pem")).unwrap();
    Key::generate().unwrap().save(bench.path("unrelated.pem")).unwrap();
    let report = bench.save("material://n/", "");
    assert_eq!(report.created, ["unrelated.pem"]);
    let key = "it is a secret key of this archive";
    assert_eq!(
        report.skipped,
        [
            "archive.romdb: it is the archive itself".to_owned(),
            format!("root.pem: {key}"),
            format!("service.pem: {key}")
        ]
    );
}

#[test]
fn saving_again_after_a_stop_adds_what_is_missing() {
    let bench = Bench::new();
    for (name, size) in [("a", 10), ("b", LARGE + 1), ("c", 10), ("d", LARGE + 2)] {
        bench.write(&format!("in/{name}"), noise(size as u64, size));
    }
    let stopped = bench.archive.save_folder(&prefix("material://n/"), bench.path("in"), |event| match event {
        ImportEvent::Saved { .. } => Err(Error::new(ErrorKind::Io, "stop")),
        _ => Ok(()),
    });
    assert_eq!(stopped.unwrap_err().message(), "stop");
    let report = bench.save("material://n/", "in");
    assert!(report.unchanged[0] == "a" && report.created.ends_with(&["c".into(), "d".into()]), "{report:?}");
    assert_eq!(bench.archive.diff_folder(&prefix("material://n/"), bench.path("in")).unwrap().count(), 0);
}

#[test]
fn only_a_folder_is_saved_and_only_under_a_namespace_of_materials() {
    let bench = Bench::new();
    bench.write("in/a", "x");
    let refusal =
        |under, folder| bench.archive.save_folder(&prefix(under), bench.path(folder), |_| Ok(())).unwrap_err();
    assert_eq!(refusal("dsl://n/", "in").kind(), ErrorKind::Invalid);
    assert_eq!(refusal("material://", "in").kind(), ErrorKind::Invalid);
    assert_eq!(refusal("material://n/", "absent").kind(), ErrorKind::NotFound);
    assert_eq!(bench.archive.list("").count(), 0);
}

#[test]
fn a_stopped_save_leaves_no_rom() {
    let (bench, stop) = (Bench::new(), romdb::Pause::new());
    let saving = bench.archive.saving(&"material://n/endless".parse().unwrap()).stop_on(&stop);
    let error = saving.progress(|_| stop.request()).save_from(std::io::repeat(0)).unwrap_err();
    assert_eq!(error.known_cause(), Some(&romdb::ErrorCause::Stopped));
    assert_eq!(bench.archive.list("").count(), 0);
}
