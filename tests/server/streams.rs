//! Appending to streams, and listing, reading, following and proving them.

use romdb::{Digest, EraseOptions, EventProof, EventRange};
use serde_json::{Value, json};

use crate::support::{User, World, assert_says, column, stream, subject, text};
use crate::wire::{call_body, parsed};

const LOG: &str = "/streams/team/log";

fn numbers(page: &Value) -> Vec<u64> {
    page["items"].as_array().unwrap().iter().map(|event| event["seq"].as_u64().unwrap()).collect()
}

#[test]
fn events_are_stored_as_written_and_come_back_as_the_librarys_json() {
    let world = World::new();
    let server = world.serve("");
    let user = server.user("admin");
    let written = r#"{"id": "stream://team/log", "events": ["é\n", {"z": 10.10, "a": 1e999}, ""]}"#;
    let (_, receipt) = parsed(user.connect().call_as_written("/streams", "appending.append", written));
    assert_eq!(
        receipt["result"]["value"],
        json!({"entry": LOG, "stream": "stream://team/log", "first": 0, "count": 3, "added": 3, "next": 3, "created": true})
    );
    user.ok("/streams", "appending.append", json!({"id": "stream://team/log", "events": ["/wA="], "base64": true}));

    let stored = world.archive.events(&stream("team/log")).map(Result::unwrap).collect::<Vec<_>>();
    let bytes = stored.iter().map(|event| event.bytes().unwrap()).collect::<Vec<_>>();
    assert_eq!(bytes, ["é\n".as_bytes(), br#"{"z": 10.10, "a": 1e999}"#, b"", b"\xff\0"]);
    assert_eq!(stored[0].saved_by(), "admin");
    assert_eq!(user.ok(LOG, "stream.events", json!({})), json!({"items": stored, "next_from": 4, "more": false}));
    let mut info = json!(world.archive.stream_info(&stream("team/log")).unwrap());
    info["entry"] = LOG.into();
    assert_eq!(user.ok(LOG, "stream.info", json!({})), info);

    let proof = text(&user.ok(LOG, "stream.prove", json!({"seq": 3}))).parse::<EventProof>().unwrap();
    assert_eq!(proof.check(world.archive.verifier_key(), b"\xff\0").unwrap().seq, 3);
    assert_says(&user.problem(LOG, "stream.prove", json!({"seq": 4})), "has no event 4");
}

#[test]
fn an_append_with_one_bad_part_stores_nothing() {
    let world = World::new();
    let (server, before) = (world.serve(""), world.archive.checkpoint().unwrap());
    for (mut arguments, words) in [
        (json!({"events": []}), "`events` is empty"),
        (json!({"events": "hello"}), "must be a JSON array"),
        (json!({"events": "[1] 2"}), "trailing characters"),
        (json!({"events": r#"["a", "\ud83d"]"#}), "`events[1]` has half of a surrogate pair"),
        (json!({"events": ["AA==", "?"], "base64": true}), "`events[1]` is not a string of standard base64"),
        (json!({"events": [1], "base64": true}), "`events[0]` is not"),
        (json!({"events": vec![0; 10_001]}), "limit of 10000 items"),
        (json!({"events": ["a"], "labels": ["a=b", "bare"]}), "`bare` is not a label"),
        (json!({"events": ["a"], "labels": vec!["a=b"; 65]}), "limit of 64"),
        (json!({"events": ["a"], "at": 1}), "has not reached number 1"),
    ] {
        arguments["id"] = "stream://team/log".into();
        assert_says(&server.user("admin").problem("/streams", "appending.append", arguments), words);
    }
    assert_eq!(world.archive.checkpoint().unwrap(), before);
}

#[test]
fn an_append_at_a_number_is_safe_to_repeat_and_confirms_no_guess_to_one_who_may_not_read() {
    let world = World::new();
    let server = world.serve(&subject("logger", &["append"], &["team"]));
    let (admin, logger) = (server.user("admin"), server.user("logger"));
    let at = |at: u64, event: &str| json!({"id": "stream://team/log", "events": [event], "at": at});
    let created = |user: &User, arguments| user.ok("/streams", "appending.append", arguments)["created"].take();

    assert_eq!([created(&logger, at(0, "asked")), created(&logger, at(0, "asked"))], [true, false]);
    assert_eq!(created(&admin, at(1, "approved")), true);
    let conflict = admin.problem("/streams", "appending.append", at(0, "other"));
    assert_eq!((text(&conflict["kind"]), &conflict["next"]), ("conflict", &json!(2)));

    let guess = |event| logger.problem("/streams", "appending.append", at(1, event));
    assert_eq!(guess("approved"), guess("rejected"));
    assert_eq!(guess("approved")["next"], 2);
    assert_eq!(logger.observe(LOG, 0).0, 404);
}

#[test]
fn events_come_from_a_number_or_from_the_end_in_pages_of_bounded_size() {
    let world = World::new();
    let large = "é".repeat(50);
    world.archive.append_all(&stream("team/log"), ["aaaa", "bbbb", "cccc", &large, "dddd"]).unwrap();
    let server = world.serve("");
    let user = server.user("admin");
    for (arguments, expected, next_from, more) in [
        (json!({"from": 1, "limit": 2}), vec![1, 2], 3, true),
        (json!({"last": 2}), vec![3, 4], 5, false),
        (json!({"last": 2, "end": 2}), vec![0, 1], 2, false),
        (json!({"last": 0}), vec![], 5, false),
        (json!({"from": 9}), vec![], 9, false),
        (json!({"length": 10}), vec![0, 1], 2, true),
        (json!({"from": 2, "length": 10}), vec![2, 3, 4], 5, false),
    ] {
        let page = user.ok(LOG, "stream.events", arguments.clone());
        assert_eq!(
            (numbers(&page), &page["next_from"], &page["more"]),
            (expected, &json!(next_from), &json!(more)),
            "{arguments}"
        );
    }
    let event = user.ok(LOG, "stream.events", json!({"from": 3, "length": 10}))["items"][0].take();
    assert_eq!((&event["too_large"], &event["size"], event.get("text")), (&json!(true), &json!(100), None));
    let part = user.ok(LOG, "stream.read", json!({"seq": 3, "offset": 2, "length": 5}));
    assert_eq!(part, json!({"text": "éé", "digest": Digest::of(&large), "size": 100, "next_offset": 6}));
    for arguments in [json!({"limit": 1001, "from": 5, "wait_ms": 10_000}), json!({"length": (8 << 20) + 1})] {
        assert_eq!(user.problem(LOG, "stream.events", arguments)["kind"], "limit");
    }
}

#[test]
fn an_event_that_is_erased_between_two_parts_is_served_no_more() {
    let (world, log) = (World::new(), stream("team/log"));
    world.archive.append_all(&log, ["a secret", "stays"]).unwrap();
    let server = world.serve("");
    let user = server.user("admin");
    assert_eq!(user.ok(LOG, "stream.read", json!({"seq": 0, "length": 2}))["next_offset"], 2);
    assert_eq!(user.ok(LOG, "stream.events", json!({"limit": 1}))["more"], true);

    world.archive.erase([EventRange::new(&log, 0..1)], &EraseOptions::new("asked to")).unwrap();
    assert_eq!(user.problem(LOG, "stream.read", json!({"seq": 0, "offset": 2}))["kind"], "erased");
    assert_eq!(user.problem(LOG, "stream.prove", json!({"seq": 0}))["kind"], "erased");
    let items = user.ok(LOG, "stream.events", json!({}))["items"].take();
    assert_eq!((&items[0]["erased"], items[0].get("text"), text(&items[1]["text"])), (&json!(true), None, "stays"));
}

#[test]
fn streams_are_in_the_tree_by_namespace_and_folder_and_are_listed_by_prefix_label_and_time() {
    let world = World::new();
    for name in ["a/x", "a/x/y", "a/2026/z ", "a-b/x", "a0/x"] {
        world.archive.append(&stream(name), "event").unwrap();
    }
    world.archive.label(stream("a/x/y"), &"customer=1".parse().unwrap()).unwrap();
    let server = world.serve("");
    let user = server.user("admin");
    let listed = |path, mut arguments: Value| {
        arguments["limit"] = 1.into();
        column(&user.all(path, "streams.list", arguments), "stream").join(",").replace("stream://", "")
    };

    let (_, tree) = user.observe("/streams", 9);
    let names = Vec::from_iter(tree["children"].as_array().unwrap().iter().map(|child| text(&child["object"]["name"])));
    assert_eq!(names, ["a-b", "a", "a0"]);
    assert_eq!(
        user.all("/streams", "kind.namespaces", json!({"limit": 1})),
        ["/streams/a-b", "/streams/a", "/streams/a0"]
    );
    assert_eq!(listed("/streams", json!({})), "a-b/x,a/2026/z ,a/x,a/x/y,a0/x");
    assert_eq!(listed("/streams/a/2026", json!({})), "a/2026/z ");
    assert_eq!(listed("/streams/a", json!({"prefix": "x/"})), "a/x/y");
    assert_eq!(listed("/streams", json!({"labels": ["customer=1"]})), "a/x/y");
    assert_eq!(listed("/streams/a0", json!({"since": "2020-01-01"})), "a0/x");
    assert_eq!(listed("/streams", json!({"until": "2020-01-01"})), "");
    assert_says(&user.problem("/streams", "streams.list", json!({"since": "soon"})), "since");

    assert_eq!(user.observe("/streams/a/2026/z ", 0).1["object"]["ref"], "stream://a/2026/z ");
    for path in ["/streams/a/ x", "/streams/a/20", "/streams/b", "/streams/a/x/y/z"] {
        assert_eq!(user.observe(path, 0).0, 404, "{path}");
    }
}

#[test]
fn waiting_requests_leave_workers_free_and_end_with_a_new_event_or_a_shutdown() {
    let world = World::new();
    world.archive.append(&stream("team/log"), "first").unwrap();
    let server = world.serve("[server]\nmax_requests = 2");
    let user = server.user("admin");
    let empty = |from: u64| json!({"items": [], "next_from": from, "more": false});
    assert_eq!(user.ok(LOG, "stream.events", json!({"last": 0, "wait_ms": 1})), empty(1));

    // There is one place to wait. Of two requests, one is therefore refused, and that shows that the other is waiting.
    let waiting_from = |from: u64| {
        let (sender, answers) = std::sync::mpsc::channel();
        for _ in 0..2 {
            let body = call_body(LOG, "stream.events", &json!({"from": from, "wait_ms": 10_000}).to_string());
            let (mut connection, sender) = (user.connect(), sender.clone());
            let mut ask = move || parsed(connection.post("/v1/call_operation", body.as_bytes())).1["result"].take();
            std::thread::spawn(move || sender.send(ask()["value"].take()));
        }
        assert_eq!(answers.recv().unwrap()["kind"], "busy");
        answers
    };
    let answers = waiting_from(1);
    assert_eq!(numbers(&user.ok(LOG, "stream.events", json!({"wait_ms": 10_000}))), [0]);
    user.ok("/streams", "appending.append", json!({"id": "stream://team/log", "events": ["second"]}));
    assert_eq!(answers.recv().unwrap()["items"][0]["text"], "second");

    let answers = waiting_from(2);
    drop(server);
    assert_eq!(answers.recv().unwrap(), empty(2));
}
