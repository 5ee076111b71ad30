//! Writing a `rom/` tree.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use romdb::{ExportEvent, ExportSummary};

use crate::{Bench, history, id, plan};

/// The totals, and the message of each failure.
fn export(bench: &Bench, folder: &str, prefix: &str) -> (ExportSummary, Vec<String>) {
    let mut failures = Vec::new();
    let summary = bench.archive.export(bench.path(folder), prefix, |event| {
        if let ExportEvent::Failed { error, .. } = event {
            failures.push(error.to_string());
        }
        Ok(())
    });
    (summary.unwrap(), failures)
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap).filter(|it| !it.file_type().is_dir());
    entries.map(|it| (it.path().strip_prefix(folder).unwrap().to_owned(), fs::read(it.path()).unwrap())).collect()
}

#[test]
fn import_then_export_gives_the_same_bytes() {
    let bench = Bench::new();
    bench.write("tree/rom/dsl/n/a.json", format!(" {}\r\n", plan(&["dsl://n-2/b"])));
    bench.write("tree/rom/dsl/n-2/b.json", plan(&["Echo"]));
    bench.write("tree/rom/history/会話/it's.md", history("history://会話/it's", "hi").markdown().replace('\n', "\r\n"));
    bench.write("tree/rom/material/n/bytes.bin", b"\xef\xbb\xbf\0\xff\r\n");
    bench.write("tree/rom/material/n/empty", "");
    bench.import(bench.path("tree")).assert_failed(&[]);

    assert_eq!(export(&bench, "new/out", "").0.written, 5);
    assert_eq!(files(&bench.path("new/out")), files(&bench.path("tree")));
    let (again, failures) = export(&bench, "new/out", "");
    assert_eq!((again.written, again.unchanged, failures.len()), (0, 5, 0));
    assert_eq!(export(&bench, "plans", "dsl://n/").0.written, 1);
}

#[test]
fn exported_history_goes_back_without_losing_its_boundaries() {
    let bench = Bench::new();
    bench.archive.save_history(history("history://n/h", "hi")).unwrap();
    _ = export(&bench, "out", "");
    let report = bench.import(bench.path("out"));
    assert_eq!((report.ids(), report.created), (vec!["history://n/h"], 0));
    assert!(!bench.archive.load_history(id("history://n/h")).unwrap().turns_are_inferred());
}

#[test]
fn different_file_is_reported_and_left_alone() {
    let bench = Bench::new();
    for name in ["a", "b", "c"] {
        bench.archive.save_material(&id(&format!("material://n/{name}")), "ours").unwrap();
    }
    let theirs = bench.write("out/rom/material/n/a", "mine");
    bench.write("out/rom/material/n/b/inside", "");
    let (summary, failures) = export(&bench, "out", "");
    assert_eq!((summary.written, summary.failed), (1, 2));
    assert!(failures[0].starts_with("material://n/a: ") && failures[0].contains("is not this ROM"), "{failures:?}");
    assert_eq!(fs::read(theirs).unwrap(), b"mine");
}

#[cfg(unix)]
#[test]
fn nothing_is_written_through_a_link() {
    let bench = Bench::new();
    for name in ["material://folder/a", "material://n/dangling"] {
        bench.archive.save_material(&id(name), "x").unwrap();
    }
    let outside = bench.path("outside");
    fs::create_dir(&outside).unwrap();
    fs::create_dir_all(bench.path("out/rom/material/n")).unwrap();
    std::os::unix::fs::symlink(&outside, bench.path("out/rom/material/folder")).unwrap();
    std::os::unix::fs::symlink(outside.join("new"), bench.path("out/rom/material/n/dangling")).unwrap();
    assert_eq!(export(&bench, "out", "").0.failed, 2);
    assert!(files(&outside).is_empty());
}
