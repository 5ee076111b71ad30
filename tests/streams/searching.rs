//! `grep --all`.

use serde_json::json;

use crate::common::Scratch;
use crate::{PLAN, STREAM, column, feed, with_lines, words};

/// An archive with `needle` in a ROM, in an event, and in the runs `job` and `job-2`.
fn stocked() -> Scratch {
    let scratch = with_lines("hay\n");
    feed(&scratch, "append stream://t/s", "hay\r\na needle\r\n");
    feed(&scratch, "put material://t/m -", "needle");
    feed(&scratch, "put dsl://t/p -", PLAN);
    for (run, text) in [("idle", "hay"), ("job", "needle"), ("job-2", "needle"), ("late", "hay")] {
        scratch.ok(&["run", "dsl://t/p", "--run-id", run, "--input", &json!({ "text": text }).to_string()]);
    }
    scratch
}

#[test]
fn all_searches_roms_then_events_then_runs_and_skips_what_is_erased() {
    let scratch = stocked();
    let hits = scratch.lines(&words("grep --all --list -i NEEDLE"));
    assert_eq!(hits[0], json!({ "id": "material://t/m", "line": 1, "text": "needle", "trusted": true }));
    assert_eq!(hits[1], json!({ "id": STREAM, "seq": 1, "line": 2, "text": "a needle", "trusted": true }));
    assert_eq!((hits.len(), &hits[2]["id"], &hits[2]["segment"]), (4, &json!("job"), &json!(0)));
    assert_eq!(column(&scratch, "grep --all salt", "id"), json!([]));

    scratch.ok(&words("erase stream://t/s job --reason asked"));
    assert_eq!(scratch.ok(&words("grep --all --list needle")), "material://t/m\njob-2\n");
}

#[test]
fn a_prefix_narrows_streams_and_runs_too() {
    let scratch = stocked();
    for (prefix, ids) in [
        ("stream://t/", json!([STREAM])),
        ("jo", json!(["job", "job-2"])),
        ("job", json!(["job", "job-2"])),
        ("job-", json!(["job-2"])),
    ] {
        assert_eq!(column(&scratch, &format!("grep --all --list needle {prefix}"), "id"), ids, "{prefix}");
    }
    assert_eq!(column(&scratch, "grep needle stream://t/", "seq"), json!([1]));
    assert!(scratch.run(&words("grep --all needle stream://u/")).exits(0).stderr.contains("nothing was searched"));
    assert!(!scratch.run(&words("grep --all needle late")).exits(0).stderr.contains("nothing was searched"));
}

#[test]
fn without_all_a_note_says_what_was_left_out_if_anything_was() {
    let scratch = Scratch::new();
    let is_noted = |command| scratch.run(&words(command)).exits(0).stderr.contains("--all searches them");
    feed(&scratch, "put dsl://t/p -", PLAN);
    assert!(!is_noted("grep needle"));
    scratch.ok(&["run", "dsl://t/p"]);
    assert!(is_noted("grep needle") && is_noted("grep needle --json"));
    assert!(!is_noted("grep needle dsl://") && !is_noted("grep needle --all"));
    assert!(with_lines("needle\n").run(&["grep", "needle"]).exits(0).stderr.contains("--all searches them"));
}
