//! Erasing a conversation takes its original, and lines that were erased are never stored again.

use romdb::{ErrorKind, RomId};
use serde_json::json;

use crate::transcripts::*;
use crate::{Bench, Report, options, source};

const SECRET: &str = "the SECRET is 1234";

/// Captures the session with these messages, and gives how many lines were stored and how many withheld.
fn capture(bench: &Bench, texts: &[&str]) -> (u64, u64) {
    let captured = bench.archive.capture_transcript(bench.write(FILE, lines(texts))).unwrap();
    (captured.stored, captured.withheld)
}

fn import(bench: &Bench, texts: &[&str]) -> Report {
    bench.import(bench.write(FILE, lines(texts)))
}

fn version(bench: &Bench, texts: &[&str]) -> RomId {
    import(bench, texts).saved.remove(0).0
}

/// An archive that has captured `a`, the secret and `c`, and has erased the secret.
fn with_erased_secret() -> Bench {
    let bench = Bench::new();
    capture(&bench, &["a", SECRET, "c"]);
    erase_events(&bench.archive, &stream(), 1..2);
    bench
}

#[test]
fn erasing_all_versions_erases_the_original_and_keeps_later_lines_out() {
    let bench = Bench::new();
    let (first, _) = (version(&bench, &[SECRET]), version(&bench, &[SECRET, "b"]));
    capture(&bench, &[SECRET, "b", "only hooked"]);
    let report = bench.archive.erase([&first], &why().all_versions(true)).unwrap();
    assert_eq!((report.roms.len(), report.streams), (2, vec![stream()]));
    assert_eq!(bench.archive.original(&first).unwrap_err().kind(), ErrorKind::Erased);

    let grown = [SECRET, "b", "only hooked", "later"];
    assert_eq!(capture(&bench, &grown), (0, 4));
    assert_eq!(import(&bench, &grown).skipped.len(), 1);
    let elsewhere = options().namespace("elsewhere");
    assert_eq!(bench.try_import(bench.path(FILE), &elsewhere).unwrap().skipped.len(), 1);
    assert_eq!(bench.archive.capture_transcript_with(bench.path(FILE), &elsewhere).unwrap().stream, None);
    assert_eq!((said(&bench.archive), bench.archive.streams("").count()), (vec!["erased".to_owned(); 3], 1));
    assert_verifies(&bench.archive);
}

#[test]
fn erasing_one_version_erases_the_events_that_no_kept_history_was_made_from() {
    let bench = Bench::new();
    let (first, second) = (version(&bench, &["a"]), version(&bench, &["a", SECRET]));
    capture(&bench, &["a", SECRET, "only hooked"]);
    let report = bench.archive.erase([&second], &why().this_name(true)).unwrap();
    assert_eq!(
        (report.kept_by, said(&bench.archive)),
        (vec![first.clone()], ["a", "erased", "erased"].map(String::from).into())
    );
    assert_eq!(original(&bench.archive, &first), line("a").as_bytes());

    for same in [&["a", SECRET][..], &["a", SECRET, "only hooked"]] {
        assert_eq!(import(&bench, same).skipped.len(), 1);
    }
    let report = import(&bench, &["a", SECRET, "only hooked", "new"]);
    assert!(report.notes[0].contains("may have been erased") && report.saved[0].1.not_shown == 1, "{report:#?}");
    assert_eq!(original(&bench.archive, &report.saved[0].0), lines(&["a", "new"]).as_bytes());
    assert!(!holds(&bench.archive, "SECRET") && !holds(&bench.archive, "only hooked"));
    assert_verifies(&bench.archive);
}

#[test]
fn a_transcript_goes_on_after_an_erased_line() {
    let (bench, same_size) = (with_erased_secret(), "x".repeat(SECRET.len()));
    assert_eq!(capture(&bench, &["a", SECRET, "c"]), (0, 1));
    assert_eq!(capture(&bench, &["a", SECRET, "c", &same_size, SECRET, "d"]), (2, 2));
    assert_eq!(capture(&bench, &["a", SECRET, "c", &same_size, SECRET, "d"]), (0, 2));
    assert_eq!(said(&bench.archive), ["a", "erased", "c", &same_size, "", "d"]);

    let mut from_stream = Report::default();
    _ = bench.archive.import_stream(&stream(), &options(), |event| from_stream.add(event)).unwrap();
    assert!(from_stream.created == 1 && from_stream.notes[0].contains("erased lines are left out"));
    assert_eq!(bench.import(bench.path(FILE)).ids(), from_stream.ids());
    assert!(!holds(&bench.archive, "SECRET"));
}

#[test]
fn an_erased_line_stays_out_however_the_file_is_rewritten() {
    let (same_size, longer) = ("x".repeat(SECRET.len()), format!("{SECRET}, I said"));
    let rewrites: [&[&str]; 8] = [
        &["new", "a", SECRET, "c"],
        &[SECRET, "c"],
        &["a", "c", SECRET],
        &["c", &longer, "a"],
        &["a", &longer, "c"],
        &["a", &same_size, SECRET, "c"],
        &["A", &longer, "C"],
        &["new", "newer", "a", "inserted", &longer],
    ];
    for (rewritten, is_import) in rewrites.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (bench, grown) = (with_erased_secret(), [rewritten, &["a line that came later"]].concat());
        if is_import {
            import(&bench, rewritten).assert_failed(&[]);
        }
        assert!(capture(&bench, rewritten).1 > 0, "{rewritten:?}");
        assert_eq!(capture(&bench, rewritten).0, 0, "{rewritten:?}");
        assert_eq!((capture(&bench, &grown).0, import(&bench, &grown).created), (1, 1), "{rewritten:?}");
        capture(&bench, &[&["again"], rewritten].concat());
        assert!(!holds(&bench.archive, "SECRET"), "{rewritten:?}");
    }
}

#[test]
fn a_rewrite_withholds_only_lines_near_the_erased_one() {
    let bench = with_erased_secret();
    assert_eq!(capture(&bench, &["new", "a", "edited", "c", "end"]), (4, 1));
    assert_eq!(said(&bench.archive)[3..], ["new", "a", "", "c", "end"]);
}

#[test]
fn an_erased_line_stays_out_of_other_namespaces_and_of_a_renamed_file() {
    let bench = with_erased_secret();
    let renamed = bench.write("copy.jsonl", lines(&["a", SECRET, "c"]));
    assert_eq!(bench.try_import(&renamed, &options().namespace("code")).unwrap().created, 1);
    assert_eq!(bench.archive.capture_transcript_with(&renamed, &options().namespace("other")).unwrap().stored, 2);
    assert!(!holds(&bench.archive, "SECRET"));
}

#[test]
fn an_erased_half_line_stays_out_once_it_is_complete() {
    let (bench, whole) = (Bench::new(), lines(&["a", SECRET]));
    bench.import(bench.write(FILE, &whole[..whole.len() - 9]));
    erase_events(&bench.archive, &stream(), 1..2);
    assert_eq!(capture(&bench, &["a", SECRET]), (0, 1));
}

#[test]
fn a_conversation_of_an_export_is_skipped_once_any_of_its_original_is_erased() {
    let bench = Bench::new();
    let export = |texts: &[&str]| {
        let messages = Vec::from_iter(texts.iter().map(|text| json!({"role": "user", "content": text})));
        json!([{"id": "chat-one", "messages": messages}]).to_string()
    };
    let kept = bench.import_text(export(&["a"])).saved.remove(0).0;
    let erased = bench.import_text(export(&["a", SECRET])).saved.remove(0).0;
    bench.archive.erase([&erased], &why().this_name(true)).unwrap();
    let report = bench.import_text(export(&["a", SECRET, "c"]));
    assert!(report.skipped[0].1.contains("may repeat what was erased from stream://chats/"), "{report:#?}");
    assert_eq!(bench.import_text(export(&["a"])).ids(), [kept.as_str()]);
    assert!(!holds(&bench.archive, "SECRET"));
}

#[test]
fn an_erased_line_of_an_older_rollout_gets_into_no_history() {
    let (bench, folder) = (Bench::new(), source("codex-revert"));
    let older = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).min().unwrap();
    let stream = bench.archive.capture_transcript(older).unwrap().stream.unwrap();
    erase_events(&bench.archive, &stream, 1..2);
    assert_eq!(bench.import(folder).created, 0);
    assert!(!holds(&bench.archive, "KEPT prompt"));
}

#[test]
fn erasing_a_subagent_leaves_the_lines_of_the_session_whose_file_it_shares() {
    let bench = Bench::new();
    let subagent = line("search").replacen('{', r#"{"isSidechain":true,"agentId":"a1","#, 1);
    let report = bench.import(bench.write(FILE, line("a") + &subagent));
    bench.archive.capture_transcript(bench.write(FILE, line("a") + &subagent + &line("only hooked"))).unwrap();
    let erased = bench.archive.erase([&report.saved[1].0], &why()).unwrap();
    assert_eq!((erased.kept_by, erased.events), (vec![report.saved[0].0.clone()], vec![]));
}
