//! Chat exports as a whole: names and damage.

use romdb::{Error, ErrorKind, ImportOptions};
use serde_json::{Value, json};

use crate::{Bench, Report, options, zip};

pub fn conversation(id: &str, text: &str) -> Value {
    let message = json!({"author": {"role": "user"}, "create_time": 1, "content": {"parts": [text]}});
    json!({"id": id, "title": id, "mapping": {"a": {"message": message}}})
}

pub fn export(ids: &[&str]) -> String {
    Value::from_iter(ids.iter().map(|id| conversation(id, "hi"))).to_string()
}

/// The saved names without their hashes.
pub fn stems(report: &Report) -> Vec<&str> {
    report.saved.iter().map(|(id, _)| id.name().rsplit_once('-').unwrap().0).collect()
}

#[test]
fn newer_export_adds_only_what_changed() {
    let bench = Bench::new();
    let old = bench.import_text(export(&["a", "b", "c"]));
    let mut renamed = conversation("c", "hi");
    renamed["title"] = "new".into();
    let newer =
        bench.write("newer.json", json!([conversation("a", "hi"), conversation("b", "more"), renamed]).to_string());
    let new = bench.try_import(newer, &ImportOptions::new()).unwrap();
    assert_eq!((stems(&new), new.created, new.ids()[0]), (vec!["a", "b", "c"], 2, old.ids()[0]));
}

#[test]
fn repeated_conversation_is_saved_once() {
    let report = Bench::new().import_text(export(&["a", "a"]));
    assert_eq!((stems(&report), report.created), (vec!["a", "a"], 1));
}

#[test]
fn any_source_id_makes_a_name_and_stays_in_the_front_matter() {
    let long = "é".repeat(300);
    let ids = ["../../etc/passwd", "a\n---\nrom_id: 'x'\u{1b}", "..", " ", &long];
    let bench = Bench::new();
    let report = bench.import_text(export(&ids));
    assert_eq!(stems(&report), [".._.._etc_passwd", "a_---_rom_id_ 'x'_", "..", "chat", &long[..200]]);
    assert_eq!(bench.archive.load_history(&report.saved[1].0).unwrap().field("source_id"), Some(ids[1]));
}

#[test]
fn unreadable_conversations_are_named_and_their_neighbours_saved() {
    let mut cycle = conversation("cycle", "x");
    cycle["mapping"]["a"]["parent"] = "a".into();
    let with = |id, key, value| {
        let mut conversation = conversation(id, "x");
        conversation["mapping"]["a"]["message"][key] = value;
        conversation
    };
    let list = json!([
        {"title": "bare"}, conversation("good", "hi"), cycle, with("role", "author", json!({"role": "narrator"})),
        with("time", "create_time", json!("yesterday")), 7, conversation("empty", " "), conversation("latin", "~"),
        conversation("last", "hi"),
    ]);
    let bytes: Vec<u8> = list.to_string().bytes().map(|byte| if byte == b'~' { 0xE9 } else { byte }).collect();
    let bench = Bench::new();
    let report = bench.import_text(bytes);
    let odd = [["user: x"], ["narrator: x"], ["user: x\n\n[not shown: create_time]"]];
    assert_eq!(bench.transcripts(&report)[1..4], odd);
    assert_eq!(stems(&report), ["good", "cycle", "role", "time", "last"]);
    assert!(report.skipped.len() == 1 && report.skipped[0].0.contains("conversation 7 (empty"), "{report:?}");
    report.assert_failed(&[
        ("conversation 1 (bare)", "no `mapping`"),
        ("conversation 6", "expected an object"),
        ("conversation 8", "not valid UTF-8"),
    ]);
}

#[test]
fn export_that_is_cut_short_keeps_its_whole_conversations_and_says_so() {
    let whole = export(&["a", "b"]);
    for cut in [1, 2, 30] {
        let report = Bench::new().import_text(&whole[..whole.len() - cut]);
        assert_eq!(report.saved.len(), if cut == 1 { 2 } else { 1 });
        report.assert_failed(&[("chat.json", "cut short")]);
    }
    let messages = Bench::new().import_text(r#"[{"role": "user", "content": "a"}, {"role": "user""#);
    assert!(messages.saved.is_empty());
    messages.assert_failed(&[("chat.json", "cut short")]);
}

#[test]
fn only_an_unended_last_line_that_stops_short_is_no_failure() {
    let (message, broken) = ("{\"role\": \"user\", \"content\": \"a\u{2028}b\"}\n", r#"{"role": "us"#);
    let bench = Bench::new();
    let interrupted = bench.import_text(format!("{message}\n{broken}"));
    assert_eq!(bench.transcripts(&interrupted), [["user: a\u{2028}b"]]);
    assert!(interrupted.notes[0].contains("line 3, the last, was cut off"), "{interrupted:?}");
    for end in [format!("{broken}\n"), "\0\0".into()] {
        let report = bench.import_text(format!("{message}{end}"));
        assert_eq!(report.saved.len(), 1);
        report.assert_failed(&[("chat.json: line 2", "line 2")]);
    }
    let each = bench.import_text(format!("{broken}\n{{\"messages\": [{}]}}\n", message.trim_end()));
    assert_eq!((each.saved.len(), each.failed.len()), (1, 1));
}

#[test]
fn objects_with_no_lf_between_them_are_never_taken_for_an_empty_file() {
    let (bench, message) = (Bench::new(), r#"{"role": "user", "content": "a"}"#);
    assert_eq!(bench.transcripts(&bench.import_text(format!("{message}\r{message}\r"))), [["user: a", "user: a"]]);
    let error = bench.try_import(bench.write("joined", format!("{message},{message}")), &options()).unwrap_err();
    assert!(format!("{error:#}").contains("line 1: trailing characters"), "{error:#}");
}

#[test]
fn values_may_straddle_the_readers_buffer() {
    // The reader takes 1 MiB at first. Each shift puts its end on another byte of the numbers.
    let bench = Bench::new();
    for shift in 0..12 {
        let padding = " ".repeat((1 << 20) - 18 + shift);
        let report = bench.import_text(format!(r#"[{padding}{{"n": [-1.5e+3, 12], "role": "user", "content": "x"}}]"#));
        assert_eq!(bench.transcripts(&report), [["user: x\n\n[not shown: n]"]], "{shift}");
    }
}

#[test]
fn unknown_formats_are_refused_with_the_known_ones() {
    let bench = Bench::new();
    let no_export = zip(&[("shared_conversations.json", "[]")]);
    let cases: [(&[u8], &str); 9] = [
        (b"", "empty"),
        (b"[\0{\0}\0]\0", "UTF-16 with no byte order mark"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"a,b\n1,2\n", "not JSON"),
        (b"# Notes\n", "Markdown"),
        (br#"{"name": "package"}"#, "no messages"),
        (b"[1, 2]", "expected an object"),
        (b"{\n\"messages\": [,]\n}", "line 2"),
        (&no_export, "no conversations.json"),
    ];
    for (bytes, cause) in cases {
        let error = bench.try_import(bench.write("file", bytes), &options()).unwrap_err();
        let message = format!("{error:#}");
        assert!(
            error.code() == "UNKNOWN_FORMAT" && message.contains("ShareGPT") && message.contains(cause),
            "{message}"
        );
    }
    assert_eq!(bench.try_import(bench.path("missing"), &options()).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(bench.import_text("[]").skipped.len(), 1);
}

#[test]
fn missing_timestamps_take_the_epoch_with_a_note() {
    let bench = Bench::new();
    let file = bench.write("log.json", r#"[{"role": "user", "content": "hi"}]"#);
    let report = bench.try_import(&file, &ImportOptions::new().namespace("logs")).unwrap();
    assert!(report.ids()[0].starts_with("history://logs/log-") && report.notes[0].contains("Unix epoch"), "{report:?}");
    assert_eq!(bench.turns(&report.saved[0].0)[0].timestamp(), romdb::Timestamp::UNIX_EPOCH);
    assert!(bench.import(file).notes.is_empty());
}

#[test]
fn callback_stops_an_import_that_a_second_one_finishes() {
    let bench = Bench::new();
    let file = bench.write(
        "many.jsonl",
        String::from_iter((0..9000).map(|id| format!("{}\n", conversation(&id.to_string(), "x")))),
    );
    let stopped = bench.archive.import(&file, &options(), |_| Err(Error::new(ErrorKind::Io, "stop")));
    assert_eq!(stopped.unwrap_err().message(), "stop");
    let rest = bench.import(&file);
    assert!(rest.saved.len() == 9000 && (1..9000).contains(&rest.created), "{}", rest.created);
}
