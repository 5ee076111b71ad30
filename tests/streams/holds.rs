//! Holds, the least age, and acknowledging an erasure that should not have been made.

use serde_json::json;

use crate::{STREAM, add_key, assert_fails, column, feed, is_in_file, with_lines, words};

#[test]
fn each_kind_of_hold_stops_an_erasure_until_it_is_released() {
    let scratch = with_lines("evidence\n");
    scratch.ok(&["label", STREAM, "customer=1"]);
    for (target, field, value) in
        [(STREAM, "id", STREAM), ("--label customer=1", "label", "customer=1"), ("--least-age 2w", "least_age", "14d")]
    {
        let hold = format!("hold {target} --reason case-9");
        assert_eq!([(); 2].map(|()| scratch.json(&words(&hold))["created"].take()), [true, false]);
        assert_eq!(column(&scratch, "holds", field), json!([value]));
        for erase in
            ["stream://t/s --reason asked", "stream://t/s --events 0..1 --dry-run", "--label customer=1 --reason asked"]
        {
            assert_eq!(assert_fails(&scratch, &format!("erase {erase}"), 5, "case-9")["code"], "HELD");
        }
        assert!(is_in_file(&scratch, "evidence"));
        let release = format!("release {target} --reason closed");
        assert_eq!(scratch.json(&words(&release))["reason"], "case-9");
        assert_fails(&scratch, &release, 6, "`romdb holds`");
    }
    assert_eq!(column(&scratch, "holds", "reason"), json!([]));
    scratch.ok(&words("erase stream://t/s --reason asked"));
    scratch.ok(&["verify"]);
}

#[test]
fn a_hold_on_a_label_says_how_much_it_covers() {
    let scratch = with_lines("0\n");
    assert!(
        scratch.run(&words("hold --label k=v --reason case")).exits(0).stderr.contains("nothing has that label yet")
    );
    feed(&scratch, "append stream://t/s --label k=v", "1");
    feed(&scratch, "put material://t/m - --label k=v", "bytes");
    assert_eq!(column(&scratch, "holds", "covers"), json!([2]));
    assert!(scratch.ok(&words("hold --label k=v --reason other")).contains("2 ids now"));
}

#[test]
fn a_hold_needs_exactly_one_target_that_exists() {
    let scratch = with_lines("0\n");
    assert_fails(&scratch, "hold --reason case", 2, "--least-age");
    assert_fails(&scratch, "hold stream://t/s --label k=v --reason case", 2, "--label");
    assert_fails(&scratch, "hold k=v --reason case", 5, "--label 'k=v'");
    assert_fails(&scratch, "hold stream://t/absent --reason case", 6, "`romdb streams`");
    scratch.ok(&words("hold --least-age 30d --reason policy"));
    assert_fails(&scratch, "release --least-age 7d --reason wrong", 6, "no least age of 7d");
    assert_eq!(scratch.json(&words("release --least-age --reason withdrawn"))["least_age"], "30d");
}

#[test]
fn skip_held_erases_the_rest_and_lists_what_is_left() {
    let scratch = with_lines("evidence\n");
    feed(&scratch, "append stream://t/other", "chatter");
    scratch.ok(&words("hold stream://t/s --reason case-9"));
    assert_fails(&scratch, "erase --older-than 0s --reason old", 5, "--skip-held");
    assert!(is_in_file(&scratch, "chatter"));
    let preview = scratch.run(&words("erase --older-than 0s --skip-held --dry-run")).exits(0);
    assert!(preview.text().contains("is held (case-9)") && preview.stderr.contains("`left`"));
    let report = scratch.json(&words("erase --older-than 0s --skip-held --reason old"));
    assert_eq!((&report["streams"], &report["left"][0]["id"]), (&json!(["stream://t/other"]), &json!(STREAM)));
    assert!(is_in_file(&scratch, "evidence") && !is_in_file(&scratch, "chatter"));
}

#[test]
fn an_erasure_by_a_stolen_key_is_a_fault_until_it_is_acknowledged() {
    let scratch = with_lines("0\n1\n2\n");
    let thief = add_key(&scratch, "janitor", "erase");
    let theft = scratch.json(&["checkpoint"])["size"].take();
    for events in ["0..1", "2..3"] {
        scratch.ok(&words(&format!("erase stream://t/s --events {events} --reason none {thief}")));
    }
    scratch.ok(&words(&format!("key revoke janitor --since {theft}")));

    let verified = scratch.run_json(&["verify"]).exits(4);
    let (faults, error) = (verified.json()["faults"].take(), verified.error());
    assert_eq!((&faults[0]["kind"], &faults[0]["affects"]), (&json!("erasure"), &json!([STREAM])));
    assert!(error["help"].as_str().unwrap().contains("`romdb acknowledge"), "{error}");

    assert_fails(&scratch, "acknowledge 0 --reason incident", 6, "`romdb verify`");
    assert_eq!(
        scratch.json(&words(&format!("acknowledge {} --reason incident", faults[0]["ledger_index"]))),
        faults[0]
    );
    scratch.run(&["verify"]).exits(4);
    assert_eq!(scratch.json(&words("acknowledge --all --reason incident")), faults[1]);
    scratch.ok(&["verify"]);
    assert!(scratch.run(&words("acknowledge --all --reason incident")).exits(0).stderr.contains("no erasure waits"));
}
