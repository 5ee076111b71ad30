//! `events`, `streams`, and what the commands for ROMs and for the whole archive say about streams.

use serde_json::json;

use crate::common::Scratch;
use crate::{Live, STREAM, add_key, assert_fails, column, feed, with_lines, words};

#[test]
fn events_are_chosen_by_number_from_either_end() {
    let scratch = with_lines("0\n1\n2\n3\n4\n");
    for (options, numbers) in [
        ("--from 3", json!([3, 4])),
        ("--last 2", json!([3, 4])),
        ("--last 9", json!([0, 1, 2, 3, 4])),
        ("--from 4 --last 3", json!([4])),
        ("--from 1 --count 2", json!([1, 2])),
        ("--from 18446744073709551615", json!([])),
        ("--last 0", json!([])),
    ] {
        assert_eq!(column(&scratch, &format!("events stream://t/s {options}"), "seq"), numbers, "{options}");
    }
    assert_fails(&scratch, "events stream://t/absent", 6, "`romdb streams`");
    assert_fails(&scratch, "events stream://t/s --raw", 5, "only one");
}

#[test]
fn an_event_is_text_base64_or_erased() {
    let scratch = with_lines("gone\nkept\n");
    feed(&scratch, "append stream://t/s", [0xff, 0]);
    scratch.ok(&words("erase stream://t/s --events 0..1 --reason asked"));
    let events = scratch.lines(&["events", STREAM]);
    assert_eq!(
        [&events[0]["erased"], &events[1]["text"], &events[2]["base64"]],
        [&json!(true), &json!("kept\n"), &json!("/wA=")]
    );
    assert_eq!((&events[0]["size"], &events[0]["saved_by"]), (&json!(5), &json!("root")));
    let shown = scratch.ok(&["events", STREAM]);
    let ends = Vec::from_iter(shown.lines().map(|line| line.split_once("root  ").unwrap().1));
    assert_eq!(ends, ["erased (5 B)", "│ kept", "not text (2 B)"]);
    assert!(scratch.run(&["events", STREAM]).stderr.contains("`--from N --count 1 --raw`"));
    assert_eq!(scratch.run(&words("events stream://t/s --from 2 --count 1 --raw")).exits(0).stdout, [0xff, 0]);
}

#[test]
fn stored_text_cannot_drive_a_terminal_or_pass_for_another_event() {
    let scratch = Scratch::new();
    feed(&scratch, "append stream://t/s", "a\u{1b}[2J\u{9b}\u{202e}\rb\n   1  2026-01-01 00:00:00Z  root  │ forged");
    for args in [&["events", STREAM][..], &["events", STREAM, "--json"], &["grep", "--all", "a"]] {
        let shown = scratch.ok(args);
        assert!(shown.contains("202e") && !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']), "{shown:?}");
    }
    assert!(scratch.ok(&["events", STREAM]).lines().nth(1).unwrap().trim_start().starts_with("│    1  2026"));
}

#[test]
fn bare_bytes_never_leave_out_an_erased_event_in_silence() {
    let scratch = with_lines("0\n1\n2\n3\n4\n");
    scratch.ok(&words("erase stream://t/s --events 1..3 --reason asked"));
    scratch.ok(&words("erase stream://t/s --events 4.. --reason asked"));
    let done = scratch.run(&["events", STREAM, "--raw"]).exits(6);
    assert_eq!(done.text(), "0\n3\n");
    for said in ["events 1 to 2 of", "event 4 of", "lacks 3 erased events", "--skip-erased"] {
        assert!(done.stderr.contains(said), "{}", done.stderr);
    }
    assert_eq!(scratch.ok(&["events", STREAM, "--raw", "--skip-erased"]), "0\n3\n");
    assert_eq!(column(&scratch, "events stream://t/s --skip-erased", "seq"), json!([0, 3]));
}

#[test]
fn a_damaged_event_hides_no_other_and_ends_bare_bytes() {
    let scratch = with_lines("before\na sentence that appears nowhere else\nafter\n");
    // Opening checks the newest commit, so the damage has to lie in an older one.
    feed(&scratch, "append stream://t/other", "later");
    let mut file = scratch.read("archive.romdb");
    let at = memchr::memmem::find(&file, b"appears nowhere").unwrap();
    file[at] ^= 1;
    scratch.write("archive.romdb", file);
    let listed = scratch.run_json(&["events", STREAM]).exits(4);
    assert_eq!(Vec::from_iter(listed.lines().iter().map(|event| event["seq"].clone())), [0, 2]);
    assert!(listed.error()["message"].as_str().unwrap().contains("event 1 of stream://t/s"));
    assert_eq!(scratch.run(&["events", STREAM, "--raw"]).exits(4).text(), "before\n");
    assert_eq!(scratch.run(&["grep", "--all", "after"]).exits(4).text(), "stream://t/s event 2:1: after\n");
}

#[test]
fn a_follower_gets_each_new_event_and_ends_after_its_count() {
    let scratch = with_lines("0\n1\n");
    let mut follower = Live::start(&scratch, "events stream://t/s --last 1 --follow --count 3 --json");
    assert_eq!(follower.next()["seq"], 1);
    for text in ["two", "three"] {
        feed(&scratch, "append stream://t/s", text);
        assert_eq!(follower.next()["text"], text);
    }
    assert!(follower.child().wait().unwrap().success());
}

#[test]
fn a_follower_waits_for_a_stream_that_does_not_exist_yet() {
    use std::io::{BufRead, BufReader};

    let scratch = with_lines("0\n");
    let mut follower = Live::start(&scratch, "events stream://t/new --follow --json");
    let note = BufReader::new(follower.child().stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(note.contains("no stream stream://t/new yet"), "{note}");
    feed(&scratch, "append stream://t/new", "first");
    assert_eq!(follower.next()["text"], "first");
}

#[test]
fn the_ledger_can_be_followed() {
    let scratch = with_lines("0\n");
    let size = scratch.json(&["checkpoint"])["size"].as_u64().unwrap();
    let mut follower = Live::start(&scratch, &format!("ledger --from {} --follow", size - 1));
    assert_eq!(follower.next()["kind"], "commit");
    for _ in 0..2 {
        feed(&scratch, "append stream://t/s", "more");
        assert_eq!([follower.next()["kind"].take(), follower.next()["kind"].take()], ["event", "commit"]);
    }
}

#[cfg(unix)]
#[test]
fn an_idle_follower_ends_when_its_pipe_is_closed_and_at_ctrl_c() {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, kill_process};

    // A shell's background job ignores SIGINT, and so would its children. They get the default where this has a handler.
    signal_hook::flag::register_conditional_default(Signal::INT.as_raw(), std::sync::Arc::new(true.into())).unwrap();
    let scratch = with_lines("0\n");
    for command in ["events stream://t/s --follow --json", "ledger --follow"] {
        let [mut unread, mut interrupted] = [(); 2].map(|()| Live::start(&scratch, command));
        assert_eq!(unread.next(), interrupted.next());
        assert_eq!(unread.close().exits(0).stderr, "");
        kill_process(Pid::from_child(interrupted.child()), Signal::INT).unwrap();
        assert_eq!(interrupted.child().wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    }
}

#[test]
fn streams_are_listed_by_prefix_time_writer_and_label() {
    let scratch = with_lines("0\n1\n");
    feed(&scratch, &format!("append stream://u/a --label k=v {}", add_key(&scratch, "bot", "write")), "0");
    for (options, streams) in [
        ("stream://", json!([STREAM, "stream://u/a"])),
        ("stream://t/", json!([STREAM])),
        ("--by bot", json!(["stream://u/a"])),
        ("--label k=v", json!(["stream://u/a"])),
        ("stream://t/ --label k=v", json!([])),
        ("--since 2001-01-01 --by root", json!([STREAM])),
        ("--until 2001-01-01", json!([])),
    ] {
        assert_eq!(column(&scratch, &format!("streams {options}"), "stream"), streams, "{options}");
    }
    let listed = scratch.json(&["streams", "stream://u/"]);
    assert_eq!((&listed["next"], &listed["labels"], &listed["signed_by"]), (&json!(1), &json!(["k=v"]), &json!("bot")));
    assert_eq!(scratch.json(&["show", "stream://u/a"]), listed);
    assert!(scratch.ok(&["show", "stream://u/a"]).contains("labels  k=v"));
}

#[test]
fn an_unpinned_archive_lists_its_streams_and_withholds_their_events() {
    let scratch = with_lines("secret\n");
    scratch.ok(&["key", "new", "other.pem"]);
    assert_eq!(column(&scratch, "streams --key other.pem", "stream"), json!([STREAM]));
    for command in
        ["events stream://t/s", "grep --all secret", "prove stream://t/s --event 0", "erase stream://t/s --dry-run"]
    {
        assert_fails(&scratch, &format!("{command} --key other.pem"), 4, "--unpinned");
    }
    assert_eq!(column(&scratch, "grep --all secret --key other.pem --unpinned", "trusted"), json!([false]));
}

#[test]
fn an_id_of_the_other_kind_gets_the_command_that_takes_it() {
    let scratch = with_lines("0\n");
    scratch.write("file", "bytes");
    for command in ["get stream://t/s", "put stream://t/s file", "run stream://t/s", "diff stream://t/ ."] {
        assert_fails(&scratch, command, 5, "`romdb events`");
    }
    for command in ["events material://t/m", "append material://t/m file", "prove material://t/m --event 0"] {
        assert_fails(&scratch, command, 5, "`romdb get`");
    }
    assert_fails(&scratch, "export out stream://t/", 5, "--raw");
    assert_fails(&scratch, "prove stream://t/s", 5, "--event N");
    assert!(scratch.run(&["ls", "stream://t/"]).exits(0).stderr.contains("`romdb streams`"));
}

#[test]
fn stats_and_verify_count_streams_and_say_what_changed() {
    let scratch = with_lines("0\n1\n");
    scratch.ok(&["checkpoint", "-o", "before"]);
    feed(&scratch, "append stream://t/new", "0");
    scratch.ok(&words("erase stream://t/s --events ..1 --reason asked"));
    scratch.ok(&words("hold stream://t/s --reason case"));
    let verified = scratch.ok(&["verify", "--since", "before"]);
    let verified = Vec::from_iter(verified.split_whitespace()).join(" ");
    for said in [
        "2 streams with 3 events",
        "appended to stream://t/new",
        "erased since stream://t/s",
        "held since stream://t/s",
    ] {
        assert!(verified.contains(said), "{verified}");
    }
    let stats = scratch.ok(&["stats"]);
    let row = stats.lines().find(|line| line.starts_with("events")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace().take(5)), ["events", "3", "1", "3", "B"]);
    assert!(stats.contains("2 streams"), "{stats}");
}
