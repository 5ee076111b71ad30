//! Giving labels, and listing by them.

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::{PLAN, STREAM, assert_fails, column, feed, with_lines, words};

#[track_caller]
fn labels_of(scratch: &Scratch, id: &str) -> Value {
    scratch.json(&["label", id])["labels"].take()
}

#[test]
fn put_labels_every_kind_of_rom_also_one_that_is_saved_already() {
    let scratch = Scratch::new();
    scratch.write("plan", PLAN);
    scratch.write("records", r#"[{"role": "user", "content": "Hello", "timestamp": 0}]"#);
    scratch.write("large", vec![7; romdb::limits::CHUNKED_BYTES + 1]);
    scratch.write("folder/inner/file", "bytes");
    let puts = [
        "dsl://t/p plan",
        "history://t/h records",
        "material://t/large large",
        "material://t/m plan",
        "material://t/z/ folder",
    ];
    for label in ["first=1", "again=1"] {
        for put in puts {
            scratch.ok(&words(&format!("put {put} --label {label}")));
        }
        scratch.ok(&words("put material://t/unlabelled records"));
        let ids = ["dsl://t/p", "history://t/h", "material://t/large", "material://t/m", "material://t/z/inner/file"];
        assert_eq!(column(&scratch, &format!("ls --label {label}"), "id"), json!(ids), "{label}");
    }
    assert_eq!(scratch.json(&["show", "dsl://t/p"])["labels"], json!(["again=1", "first=1"]));
}

#[test]
fn a_listing_needs_every_label_and_keeps_to_its_prefix_or_digest() {
    let scratch = Scratch::new();
    let digest = feed(&scratch, "put material://a/both - --label x=1 --label y=2", "same")["digest"].take();
    feed(&scratch, "put material://b/one - --label x=1", "same");
    for (arguments, ids) in [
        ("--label x=1 --label y=2", json!(["material://a/both"])),
        ("material://b/ --label x=1", json!(["material://b/one"])),
        ("rom/material/b --label x=1", json!(["material://b/one"])),
        (&format!("{} --label y=2", digest.as_str().unwrap()), json!(["material://a/both"])),
        ("--label x=1 --by nobody", json!([])),
        ("--label X=1", json!([])),
    ] {
        assert_eq!(column(&scratch, &format!("ls {arguments}"), "id"), ids, "{arguments}");
    }
}

#[test]
fn run_and_dump_label_what_they_write_and_what_is_there_already() {
    let scratch = Scratch::new();
    feed(&scratch, "put dsl://t/p -", PLAN);
    scratch.ok(&words("run dsl://t/p --run-id other"));
    for label in ["a=1", "b=2"] {
        scratch.ok(&words(&format!("run dsl://t/p --run-id mine --label {label}")));
        assert_eq!(column(&scratch, &format!("runs --label {label}"), "run"), json!(["mine"]));
    }
    scratch.ok(&words("dump mine --id dump://t/d --label c=3"));
    scratch.ok(&words("dump dump://t/d --label d=4"));
    assert_eq!(labels_of(&scratch, "dump://t/d"), json!(["a=1", "b=2", "c=3", "d=4"]));
    assert_eq!(labels_of(&scratch, "dsl://t/p"), json!([]));
}

#[test]
fn label_adds_labels_once_and_lists_them() {
    let scratch = with_lines("0\n");
    scratch.ok(&["label", STREAM, "b=2"]);
    let labelled = scratch.json(&["label", STREAM, "a=two words", "b=2"]);
    assert_eq!(labelled, json!({ "id": STREAM, "labels": ["a=two words", "b=2"], "added": ["a=two words"] }));
    assert_eq!(scratch.ok(&["label", STREAM]), "a=two words\nb=2\n");
    assert!(scratch.ok(&["streams"]).ends_with("'a=two words' b=2\n"));

    assert_fails(&scratch, "label stream://t/s c=3 malformed", 5, "not a label");
    assert_fails(&scratch, "label stream://t/absent c=3", 6, "`romdb streams`");
    assert_fails(&scratch, "label absent", 6, "`romdb runs`");
    assert_eq!(labels_of(&scratch, STREAM), json!(["a=two words", "b=2"]));
}

#[test]
fn labels_that_are_joined_by_a_comma_are_refused() {
    let scratch = Scratch::new();
    feed(&scratch, "append stream://t/s --label sizes=1,2", "one");
    scratch.pipe(&words("append stream://t/s --label a=1,b=2"), "two").exits(5);
    assert_eq!(labels_of(&scratch, "stream://t/s"), json!(["sizes=1,2"]));
}
