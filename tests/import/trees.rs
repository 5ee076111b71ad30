//! Importing a `rom/` tree.

use romdb::ErrorKind;

use crate::{Bench, catalog, history, id, plan};

#[test]
fn callees_are_saved_before_their_callers() {
    let bench = Bench::new();
    bench.write("tree/rom/dsl/n/a.json", plan(&["dsl://n/b", "dsl://n/c"]));
    bench.write("tree/rom/dsl/n/b.json", plan(&["dsl://n/c"]));
    bench.write("tree/rom/dsl/n/c.json", plan(&["dsl://z/d", "dsl://here/already"]));
    bench.write("tree/rom/dsl/z/d.json", plan(&["Echo"]));
    bench.archive.save_plan(&id("dsl://here/already"), plan(&[]), &catalog()).unwrap();
    assert_eq!(bench.import(bench.path("tree")).ids(), ["dsl://z/d", "dsl://n/c", "dsl://n/b", "dsl://n/a"]);
    let again = bench.import(bench.path("tree/rom"));
    assert_eq!((again.saved.len(), again.created), (4, 0));
}

#[test]
fn cycles_bad_files_and_strays_are_named_and_the_rest_is_saved() {
    let bench = Bench::new();
    let files = [
        ("dsl/n/ping.json", plan(&["dsl://n/pong"])),
        ("dsl/n/pong.json", plan(&["dsl://n/ping"])),
        ("dsl/n/bad.json", "{".into()),
        ("dsl/n/calls-bad.json", plan(&["dsl://n/bad"])),
        ("dsl/n/dangling.json", plan(&["dsl://n/nowhere"])),
        ("dsl/n/unknown.json", plan(&["Launch"])),
        ("dsl/n/good.json", plan(&[])),
        ("history/n/moved.md", history("history://n/other", "hi").markdown().into()),
        ("README.md", String::new()),
        ("dsl/n/deep/plan.json", plan(&[])),
        ("dsl/n/notes.txt", String::new()),
        ("material/n/ padded", String::new()),
    ];
    for (name, content) in &files {
        bench.write(&format!("tree/rom/{name}"), content);
    }
    let report = bench.import(bench.path("tree"));
    assert_eq!(report.ids(), ["dsl://n/good"]);
    let strays: Vec<_> = report.skipped.iter().map(|(item, _)| item).collect();
    assert_eq!(strays, ["rom/README.md", "rom/dsl/n/deep/plan.json", "rom/dsl/n/notes.txt", "rom/material/n/ padded"]);
    report.assert_failed(&[
        ("rom/dsl/n/bad.json", "line 1"),
        ("unknown.json", "unknown capability `Launch`"),
        ("moved.md", "signed as history://n/other"),
        ("calls-bad.json", "dsl://n/bad: it was not imported"),
        ("dangling.json", "dsl://n/nowhere is not saved"),
        ("ping.json", "dsl://n/ping → dsl://n/pong → dsl://n/ping"),
        ("pong.json", "cycle"),
    ]);
}

#[test]
fn plan_is_not_bound_to_a_callee_that_differs() {
    let bench = Bench::new();
    bench.archive.save_plan(&id("dsl://n/leaf"), plan(&["Echo"]), &catalog()).unwrap();
    bench.write("tree/rom/dsl/n/leaf.json", plan(&[]));
    bench.write("tree/rom/dsl/n/caller.json", plan(&["dsl://n/leaf"]));
    let report = bench.import(bench.path("tree"));
    report.assert_failed(&[("leaf.json", "already holds"), ("caller.json", "dsl://n/leaf: it differs")]);
    assert_eq!(bench.archive.info(id("dsl://n/caller")).unwrap_err().kind(), ErrorKind::NotFound);
}

#[cfg(unix)]
#[test]
fn links_are_not_followed() {
    let bench = Bench::new();
    let link = bench.write("tree/rom/material/n/kept", "x").with_file_name("link");
    std::os::unix::fs::symlink(bench.write("private", "y"), link).unwrap();
    let report = bench.import(bench.path("tree"));
    assert_eq!((report.ids(), &*report.skipped[0].0), (vec!["material://n/kept"], "rom/material/n/link"));
}
