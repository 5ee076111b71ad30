//! Messages pass unchanged, and calls and results are recorded on their way.

use serde_json::json;

use crate::common::Scratch;
use crate::support::{STREAM, Wire, call, cancellation, events, result, story};

#[test]
fn every_kind_of_message_passes_byte_for_byte() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    for line in [
        "\u{feff}{ \"id\" : 1e0, \"method\":\"initialize\", \"jsonrpc\":\"2.0\", \"params\":{\"n\":1.10,\"n\":1e400} }\r\n",
        "\n",
        "[]\n",
        "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n",
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"roots\":[],\"cut\":\"\\ud83d\"}}\n",
        "{\"jsonrpc\":\"2.0\",\"id\":\"é\",\"method\":\"of/the/future\",\"params\":[\"tools/call\"]}\n",
    ] {
        wire.passes(line);
    }
    for line in [
        "starting up {...}\n",
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"roots/list\"}\n",
        "{\"result\":{\"n\":12345678901234567890123},\t\"id\":1,\"jsonrpc\":\"2.0\"}\r\n",
        "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\",\"params\":{\"progress\":NaN}}\n",
        "{\"jsonrpc\":\"2.0\",\"id\":\"\\u00e9\",\"error\":{\"code\":-32601,\"message\":\"no\"}}\n",
    ] {
        wire.returns(line);
    }
    assert_eq!(story(&scratch), "");
    wire.client_sends("{\"method\":\"last\"}");
    wire.end_input();
    assert_eq!(wire.server_gets(), "{\"method\":\"last\"}");
    wire.finish().exits(7);
}

#[test]
fn a_call_is_committed_before_it_is_forwarded_and_its_result_before_it_is_returned() {
    let scratch = Scratch::new();
    let mut wire = Wire::start(&scratch, &["--label", "agent=7"]);
    wire.passes(concat!(
        r#"{"jsonrpc":"2.0","id":"a","\u006dethod":"tools\/call","#,
        r#""params":{"_meta":{"k":1},"name":"look_up","arguments":{"n": 1.10,"cut":"\ud83d"}}}"#,
        "\n"
    ));
    let last = || scratch.ok(&["events", STREAM, "--raw", "--last", "1"]);
    let call =
        r#""tool":"look_up","arguments":{"n": 1.10,"cut":"\ud83d"},"id":"a","session":0,"params":{"_meta":{"k":1}}"#;
    assert_eq!(last(), format!("{{\"event\":\"call\",{call}}}\n"));
    wire.returns("{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"result\":{\"n\":2.50}}\n");
    let result = r#""tool":"look_up","result":{"n":2.50},"call":1,"id":"a","session":0"#;
    assert_eq!(last(), format!("{{\"event\":\"result\",{result}}}\n"));
    assert_eq!(scratch.lines(&["streams", "--label", "agent=7"])[0]["stream"], STREAM);
    assert!(scratch.lines(&["runs"]).is_empty());
}

#[test]
fn concurrent_calls_and_batches_are_matched_with_their_results() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    wire.passes(&call(1, "a", "{}"));
    let ping = r#"{"jsonrpc":"2.0","id":4,"method":"ping"}"#;
    wire.passes(&format!("[{},{ping}, {}]\n", call(2, "b", "{}").trim(), call(3, "c", "{}").trim()));
    wire.passes(&cancellation(1));
    // The server has ids of its own.
    wire.returns("{\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"elicitation/create\"}\n");
    wire.returns(&format!("[{},{},{}]\n", result(3).trim(), result(4).trim(), result(2).trim()));
    wire.returns("{\"jsonrpc\":\"2.0\",\"id\":\"1\",\"error\":{\"code\":0}}\n");

    let events = events(&scratch);
    let brief: Vec<_> = events.iter().map(|it| json!([it["event"], it["tool"], it["call"]])).collect();
    let expected = json!([
        ["call", "a", null],
        ["call", "b", null],
        ["call", "c", null],
        ["cancelled", "a", 1],
        ["result", "c", 3],
        ["result", "b", 2],
        ["result", "a", 1]
    ]);
    assert_eq!((json!(brief), &events[6]["error"]), (expected, &json!({"code": 0})));
}

#[test]
fn the_result_of_a_task_is_recorded() {
    let scratch = Scratch::new();
    let mut wire = Wire::start(&scratch, &[]);
    wire.passes("{\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"slow\",\"task\":{}}}\n");
    wire.returns("{\"id\":1,\"result\":{\"task\":{\"taskId\":\"t\",\"status\":\"working\"}}}\n");
    wire.passes("{\"id\":2,\"method\":\"tasks/get\",\"params\":{\"taskId\":\"t\"}}\n");
    wire.returns("{\"id\":2,\"result\":{\"taskId\":\"t\",\"status\":\"working\"}}\n");
    wire.passes("{\"id\":3,\"method\":\"tasks/result\",\"params\":{\"taskId\":\"t\"}}\n");
    wire.returns(&result(3));
    assert_eq!(story(&scratch), "call, result, task");
    assert_eq!(events(&scratch)[2], json!({"event": "task", "task": "t", "result": {"content": []}, "session": 0}));
}

#[test]
fn a_result_that_is_not_json_is_recorded_as_text() {
    let scratch = Scratch::new();
    let mut wire = Wire::start(&scratch, &[]);
    let (not_a_number, after_log) =
        ("{\"result\":{\"n\":NaN},\"jsonrpc\":\"2.0\",\"id\":1}\n", format!("log: {}", result(2)));
    wire.passes(&call(1, "a", "{}"));
    wire.returns(not_a_number);
    wire.passes(&call(2, "a", "{}"));
    wire.returns(&after_log);
    wire.returns(&result(2));
    assert_eq!(story(&scratch), "call, result, call, unreadable, result");
    let events = events(&scratch);
    assert_eq!([&events[1]["text"], &events[3]["text"]], [not_a_number, &after_log]);
}

#[test]
fn nothing_is_made_or_returned_that_cannot_be_recorded() {
    let scratch = Scratch::new();
    scratch.ok(&["init"]);
    let (key, trust) = (scratch.json(&["key", "new", "service.pem"]), scratch.json(&["key", "show"]));
    scratch.ok(&["key", "add", key["public_key"].as_str().unwrap(), "--name", "service", "--role", "write"]);
    let trust = trust["verifier_key"].as_str().unwrap();
    let mut wire = Wire::start(&scratch, &["--key", "service.pem", "--trust", trust, "--approve", "refund"]);
    wire.passes(&call(1, "a", "{}"));
    scratch.ok(&["key", "revoke", "service"]);

    wire.server_sends(result(1));
    let reply = wire.reply();
    assert!(reply["id"] == 1 && reply["error"]["message"].as_str().unwrap().contains("was made"), "{reply}");
    for tool in ["a", "refund"] {
        wire.client_sends(call(2, tool, "{}"));
        assert!(wire.tool_error().contains("not made, because it cannot be recorded"));
    }
    wire.server_got_nothing();
}
