//! Replay dumps and bundles, through the library and the command line.

mod bundles;
#[cfg(all(feature = "cli", unix))]
mod commands;
#[cfg(all(feature = "cli", unix))]
#[path = "../common/mod.rs"]
mod common;
mod format;
#[cfg(all(feature = "cli", unix))]
mod logs;
mod references;
mod replays;
mod storage;
mod support;

/// The table in the manual names a test for each requirement of the specification, and each test exists.
#[test]
fn every_requirement_is_mapped_to_tests_that_exist() {
    let read = |path: &str| std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let topics =
        ["bundles", "commands", "format", "references", "replays", "storage"].map(|it| format!("tests/dumps/{it}.rs"));
    let sources: String = topics.iter().map(|path| read(path)).chain([read("src/replay/tests.rs")]).collect();
    let manual = read("docs/replay.md");
    for (prefix, last) in [("RDS-00", 7), ("RDS-LOCK-00", 3), ("RDS-F00", 5), ("AC", 4)] {
        for id in (1..=last).map(|number| format!("{prefix}{number}")) {
            let row = manual.lines().find(|line| line.starts_with(&format!("| {id} |"))).expect(&id);
            let tests: Vec<_> = row.rsplit('|').nth(1).unwrap().split('`').skip(1).step_by(2).collect();
            assert!(!tests.is_empty(), "{id} has no test");
            for test in tests {
                assert!(sources.contains(&format!("#[test]\nfn {test}()")), "{id} names {test}, which is no test");
            }
        }
    }
}
