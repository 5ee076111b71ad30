//! Proving one event.

use serde_json::json;

use crate::common::Scratch;
use crate::{STREAM, assert_fails, verifier_key, with_lines, words};

#[test]
fn an_event_is_proved_to_someone_with_no_archive() {
    let (owner, auditor) = (with_lines("denied\napproved\n"), Scratch::new());
    auditor.write("proof", owner.ok(&["prove", STREAM, "--event", "1"]).replace('\n', "\r\n"));
    auditor.write("event", owner.ok(&words("events stream://t/s --from 1 --count 1 --raw")));
    auditor.write("key", verifier_key(&owner));
    let proven = auditor.json(&words("check-proof proof event --trust @key"));
    assert_eq!([&proven["ok"], &proven["stream"], &proven["seq"]], [&json!(true), &json!(STREAM), &json!(1)]);
    assert!(auditor.ok(&words("check-proof proof event --trust @key")).starts_with("proved event 1 of stream://t/s\n"));

    for other in ["denied\n", "approved"] {
        auditor.write("other", other);
        assert_eq!(assert_fails(&auditor, "check-proof proof other --trust @key", 4, "--raw")["code"], "HASH_MISMATCH");
    }
    assert_fails(&auditor, "check-proof proof --no-content --trust @key", 5, "needs the event's bytes");
    auditor.write("stranger", verifier_key(&with_lines("denied\napproved\n")));
    auditor.error(&words("check-proof proof event --trust @stranger"), 4);
}

#[test]
fn an_event_that_is_absent_or_erased_has_no_proof() {
    let scratch = with_lines("0\n1\n");
    scratch.ok(&words("erase stream://t/s --events 0..1 --reason asked"));
    assert_eq!(assert_fails(&scratch, "prove stream://t/s --event 0", 6, "asked")["kind"], "erased");
    assert_fails(&scratch, "prove stream://t/s --event 2", 6, "its last is 1");
}
