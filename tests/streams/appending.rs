//! `append`.

use std::io::Write;

use romdb::limits::EVENT_BYTES;
use serde_json::json;

use crate::common::{Done, Scratch};
use crate::{Live, STREAM, add_key, assert_fails, column, feed, with_lines, words};

#[test]
fn a_file_or_standard_input_is_one_event_with_its_exact_bytes() {
    let scratch = Scratch::new();
    let done = scratch.run_json(&["append", STREAM, scratch.write("event", b"\xef\xbb\xbfone\r\ntwo\xff")]).exits(0);
    assert_eq!(
        done.json(),
        json!({ "stream": STREAM, "first": 0, "count": 1, "added": 1, "next": 1, "created": true })
    );
    assert!(done.stderr.contains("created the archive"));
    assert_eq!(scratch.pipe(&["append", STREAM], "three").exits(0).text(), "appended event 1 of stream://t/s\n");
    assert_eq!(feed(&scratch, "append stream://t/s -", "")["next"], 3);
    assert_eq!(scratch.run(&["events", STREAM, "--raw"]).exits(0).stdout, b"\xef\xbb\xbfone\r\ntwo\xffthree");
}

#[test]
fn each_line_is_an_event_with_its_line_end() {
    let scratch = Scratch::new();
    let receipt = feed(&scratch, "append stream://t/s --lines", "one\r\n\nlast");
    assert_eq!(receipt, json!({ "stream": STREAM, "first": 0, "count": 3, "added": 3, "next": 3, "created": true }));
    assert_eq!(column(&scratch, "events stream://t/s", "text"), json!(["one\r\n", "\n", "last"]));
    let nothing = feed(&scratch, "append stream://t/s --lines", "");
    assert_eq!(nothing, json!({ "stream": STREAM, "first": 3, "count": 0, "added": 0, "next": 3, "created": false }));
}

#[test]
fn a_line_is_committed_before_the_input_ends_and_half_a_line_is_not() {
    let scratch = Scratch::new();
    let mut append = Live::start(&scratch, "append stream://t/s --lines --receipts --json");
    let mut input = append.child().stdin.take().unwrap();
    input.write_all(b"one\ntwo\nthr").unwrap();
    assert_eq!(append.next()["count"], 2);
    assert_eq!(scratch.ok(&["events", STREAM, "--raw"]), "one\ntwo\n");

    // The waiting command keeps no other writer out.
    feed(&scratch, "append stream://t/s", "other\n");
    input.write_all(b"ee\n").unwrap();
    assert_eq!(append.next()["first"], 3);
    drop(input);
    append.close().exits(0);
    assert_eq!(scratch.ok(&["events", STREAM, "--raw"]), "one\ntwo\nother\nthree\n");
}

#[test]
fn the_lines_at_hand_share_commits_of_a_bounded_size() {
    let (scratch, text) = (Scratch::new(), String::from_iter((0..5000).map(|number| format!("{number}\n"))));
    scratch.write("log", &text);
    assert_eq!(column(&scratch, "append stream://t/s log --lines --receipts", "count"), json!([4096, 904]));
    assert_eq!(scratch.ok(&["events", STREAM, "--raw"]), text);
}

#[test]
fn an_append_at_a_number_can_be_repeated_and_a_conflict_gives_the_next_number() {
    let scratch = with_lines("one\ntwo\n");
    assert_eq!(feed(&scratch, "append stream://t/s --at 1", "two\n")["created"], false);
    let receipt = feed(&scratch, "append stream://t/s --lines --at 0", "one\ntwo\nthree\nfour");
    assert_eq!(receipt, json!({ "stream": STREAM, "first": 0, "count": 4, "added": 2, "next": 4, "created": true }));

    scratch.write("other", "other\n");
    for options in ["--at 1", "--at 5", "--at 3 --lines", "--at 18446744073709551615 --lines"] {
        let error = assert_fails(&scratch, &format!("append stream://t/s other {options}"), 5, "`--at 4`");
        assert_eq!(error["cause"], json!({ "name": "next_event", "detail": 4 }));
    }
    assert_eq!(scratch.ok(&["events", STREAM, "--raw"]), "one\ntwo\nthree\nfour");
}

#[test]
fn a_line_past_the_limit_is_refused_without_reading_on_and_what_was_stored_is_told() {
    let scratch = Scratch::new();
    let mut append = Live::start(&scratch, "append stream://t/s --lines --json");
    let mut input = append.child().stdin.take().unwrap();
    input.write_all(b"one\ntwo\n").unwrap();
    // The line never ends, so only a refusal ends this.
    let written = std::iter::repeat(vec![b'x'; 1 << 20]).take_while(|more| input.write_all(more).is_ok()).count();
    assert!(written << 20 < EVENT_BYTES + (8 << 20), "{written} MiB were read");

    assert_eq!(append.next()["count"], 2);
    let error = append.close().exits(5).error();
    let message = "stored the first 2 lines in stream://t/s, and then failed: \
        line 3 of standard input is larger than the limit of 64 MiB";
    assert_eq!((&error["kind"], &error["message"]), (&json!("limit"), &json!(message)));
    assert_eq!(scratch.ok(&["events", STREAM, "--raw"]), "one\ntwo\n");
}

#[test]
fn a_refusal_of_the_arguments_leaves_no_archive_and_no_key() {
    let scratch = Scratch::new();
    std::fs::File::create(scratch.path("huge")).unwrap().set_len(EVENT_BYTES as u64 + 1).unwrap();
    assert_fails(&scratch, "append stream://t/s huge", 5, "64 MiB");
    assert_fails(&scratch, "append stream://t/s absent --lines", 6, "absent");
    assert_fails(&scratch, "append stream://t/s . --lines", 1, "cannot read");
    assert_fails(&scratch, "append stream://t/", 5, "stream://NAMESPACE/NAME");
    assert_fails(&scratch, "append stream://t/s --label customer", 5, "not a label");
    assert!(!scratch.db().exists() && !scratch.key_path().exists());
}

#[test]
fn eight_processes_that_race_to_create_the_archive_all_append_to_it() {
    let scratch = Scratch::new();
    let names = Vec::from_iter((0..8).map(|number| format!("event-{number}")));
    let racers = Vec::from_iter(names.iter().map(|name| scratch.spawn(&["append", STREAM, scratch.write(name, name)])));
    let creators =
        racers.into_iter().map(|racer| Done::wait(racer).exits(0)).filter(|done| done.stderr.contains("created the"));
    assert_eq!(creators.count(), 1);
    let mut stored: Vec<String> = serde_json::from_value(column(&scratch, "events stream://t/s", "text")).unwrap();
    stored.sort();
    assert_eq!(stored, names);
    scratch.ok(&["verify"]);
}

#[test]
fn appending_takes_the_role_write() {
    let scratch = with_lines("one\n");
    let (bot, janitor) = (add_key(&scratch, "bot", "write"), add_key(&scratch, "janitor", "erase"));
    feed(&scratch, &format!("append stream://t/s {bot}"), "two");
    scratch.pipe(&words(&format!("append stream://t/s --lines {janitor}")), "three\n").exits(4);
    assert_eq!(column(&scratch, "events stream://t/s", "saved_by"), json!(["root", "bot"]));
}

#[test]
fn an_append_to_an_archive_that_exists_takes_its_verifier_key_from_standard_input() {
    let scratch = crate::with_lines("one\n");
    scratch.write("event", "two");
    let appended = crate::feed(&scratch, "append stream://t/s event --trust @-", crate::verifier_key(&scratch));
    assert_eq!(appended["first"], 1);
}
