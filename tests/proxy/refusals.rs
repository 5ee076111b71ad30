//! Lines in which a server might find a call that the proxy does not.

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::support::{Wire, call, events, refund, result, story};

#[test]
fn a_line_that_readers_could_disagree_on_is_recorded_and_not_forwarded() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    let (good, params) = (refund(1), r#""params":{"name":"refund"}"#);
    let with_id = [
        format!(r#"{{"id":1,"method":"tools/call","method":"ping",{params}}}"#),
        format!(r#"{{"id":1,"method":"ping","\u006dethod":"tools/call",{params}}}"#),
        format!(r#"{{"id":1,"Method":"tools/call",{params}}}"#),
        format!(r#"{{"id":1,"method\u0000":"tools/call",{params}}}"#),
        format!(r#"{{"id":1,"method":"Tools/Call",{params}}}"#),
        format!(r#"{{"id":1,"method":"tools/call\u0000x",{params}}}"#),
        format!(r#"{{"id":1,"method":"tools/call\ud800",{params}}}"#),
        format!(r#"{{"id":1,"method":["tools/call"],{params}}}"#),
        r#"{"id":1,"method":"tools/call","params":{"name":"a"},"paramſ":{"name":"refund"}}"#.into(),
        r#"{"id":1,"method":"tools/call","params":{"name":"refund","name":"a"}}"#.into(),
        r#"{"id":1,"method":"tools/call","params":{"name":"a","NAME":"refund"}}"#.into(),
        r#"{"id":1,"method":"tools/call","params":{"name":"refund","Arguments":{"amount":9}}}"#.into(),
        r#"{"id":1,"method":"tools/call","params":{"name":"refund\ud800"}}"#.into(),
        r#"{"id":1,"method":"tools/call","params":["refund"]}"#.into(),
        good.trim().replace("12.50", "NaN"),
        format!("{}{}", good.trim(), refund(2).trim()),
        format!("{}\r{}", call(1, "a", "{}").trim(), refund(2).trim()),
        format!("{{\"id\":1,\"method\":\"ping\",\"params\":\r{}\r}}", refund(2).trim()),
    ];
    let without_id = [
        format!(r#"{{"method":"tools/call",{params}}}"#),
        format!(r#"{{"id":null,"method":"tools/call",{params}}}"#),
        format!("[[{}]]", good.trim()),
        format!("\u{feff}\u{feff}{}", good.trim()),
        json!(good).to_string(),
        "{".into(),
    ];
    let cases = with_id.iter().map(|line| (line, json!(1))).chain(without_id.iter().map(|line| (line, Value::Null)));
    for (line, id) in cases {
        wire.client_sends(format!("{line}\n"));
        let reply = wire.reply();
        assert!(reply["id"] == id && reply["error"]["code"].is_i64(), "{line} got {reply}");
    }
    wire.client_sends([&good.as_bytes()[..60], b"\xff", &good.as_bytes()[60..]].concat());
    assert_eq!(wire.reply()["error"]["code"], -32700);
    wire.server_got_nothing();

    let recorded: Vec<_> = events(&scratch).iter().map(|it| it["text"].as_str().unwrap().trim().to_owned()).collect();
    assert_eq!(recorded[..recorded.len() - 1], [&with_id[..], &without_id].concat());
}

#[test]
fn a_call_in_disguise_still_meets_the_gate() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    let gate = wire.meets_gate(&refund(1));
    assert_eq!(wire.meets_gate(&format!("\u{feff}{}", refund(1))), gate);
    assert_eq!(wire.meets_gate(&refund(1).replace("tools/call", r"tools\/c\u0061ll").replace('f', r"\u0066")), gate);
    for name in ["Refund", " refund", r"refund\u0000x"] {
        assert_ne!(wire.meets_gate(&refund(1).replace("refund", name)), gate);
    }
    wire.server_got_nothing();
}

#[test]
fn arguments_that_cannot_be_shown_to_an_approver_are_refused() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    for (arguments, fault) in [
        (r#"{"amount":1,"amount":9}"#, "is repeated"),
        (r#"{" ":1}"#, "blank name"),
        (r#"{"order":"\ud83d"}"#, "half of a surrogate"),
        (r#""{\"amount\":9}""#, "must be an object"),
    ] {
        wire.client_sends(call(1, "refund", arguments));
        assert!(wire.tool_error().contains(fault));
    }
    wire.server_got_nothing();
    assert!(scratch.lines(&["runs"]).is_empty());
}

#[test]
fn a_batch_with_a_call_that_needs_approval_is_refused_whole() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    wire.client_sends(format!("[{},{}]\n", call(1, "a", "{}").trim(), refund(2).trim()));
    let reply = wire.reply();
    assert_eq!([&reply[0]["id"], &reply[1]["id"], &reply[1]["error"]["code"]], [1, 2, -32600]);
    wire.server_got_nothing();
    assert_eq!(story(&scratch), "refused INVALID_REQUEST");
}

#[test]
fn an_id_is_not_shared_with_a_call_until_that_call_is_answered() {
    let scratch = Scratch::new();
    let mut wire = Wire::start(&scratch, &[]);
    let ping = |id: &str| format!("{{\"id\":{id},\"method\":\"ping\"}}\n");
    wire.passes(&call(1, "a", "{}"));
    wire.passes(&ping("2"));
    wire.passes(&ping("2"));
    wire.returns(&result(2));
    for line in [call(1, "b", "{}"), ping("1.0"), call(2, "b", "{}")] {
        wire.client_sends(line);
        let reply = wire.reply();
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&Value::Null, &json!(-32600)));
    }
    wire.client_sends(format!("[{},{}]\n", call(3, "b", "{}").trim(), ping("3").trim()));
    assert_eq!(wire.reply()[0]["error"]["code"], -32600);
    wire.returns(&result(1));
    wire.passes(&call(1, "b", "{}"));
}

#[test]
fn a_line_past_the_limit_gets_an_error_and_the_session_goes_on() {
    let scratch = Scratch::new();
    let mut wire = Wire::start(&scratch, &[]);
    let long = format!("\"{}\"", "x".repeat(romdb::limits::EVENT_BYTES));
    wire.client_sends(call(1, "a", &format!("{{\"text\":{long}}}")));
    assert_eq!(wire.reply()["id"], 1);
    wire.passes(&call(2, "a", "{}"));
    wire.server_sends(result(2).replace("[]", &long));
    let reply = wire.reply();
    assert!(reply["id"] == 2 && reply["error"]["message"].as_str().unwrap().contains("63 MiB"), "{reply}");
    assert_eq!(story(&scratch), "refused INVALID_REQUEST, call, lost TOO_LONG");
}
