//! When a call has failed, and when its outcome is unknown.

use serde_json::json;

use crate::support::*;

#[test]
fn only_three_error_codes_say_that_the_tool_did_not_run() {
    let run_with = |code: &str| Bench::new(&format!("on_call() {{ error {code}; }}")).call();
    for code in ["-32700", "-32600", "-32601"] {
        let run = run_with(code);
        stands(&run, "failed", "no luck");
        assert_eq!(run["error_code"], "TOOL_ERROR");
    }
    for code in ["-32001", "-32602", "-32603", "-32000", "0", "504", "null", r#"'"-32601"'"#] {
        stands(&run_with(code), "in_doubt", "no luck");
    }
}

#[test]
fn the_effect_says_what_becomes_of_an_error_after_the_tool_may_have_run() {
    let habits = "on_call() { if [ -e tried ]; then text done; else : > tried; error -32001; fi; }";
    let bench = Bench::with(habits, "effect = 'idempotent'");
    stands(&bench.call(), "interrupted", "-32001");
    assert_eq!(output(bench.0.json(&["resume", "r"])), json!({"result": "done"}));
    let calls = bench.heard("tools/call");
    assert_eq!(calls[0]["params"], calls[1]["params"]);
    stands(&Bench::with(habits, "effect = 'pure'").call(), "failed", "-32001");
}

#[test]
fn a_tool_that_says_it_failed_has_failed_with_all_that_it_said() {
    let content =
        json!([{"type": "text", "text": "declined"}, {"type": "resource_link", "uri": "bank://why", "name": "w"}]);
    let result = json!({"isError": true, "content": content, "structuredContent": {"reason": 51}});
    let run = Bench::new(&(promising(&json!({"required": ["receipt"]})) + &giving(result))).call();
    assert_eq!(run["error_code"], "TOOL_ERROR");
    for words in ["declined", "bank://why", r#"{"reason":51}"#] {
        stands(&run, "failed", words);
    }
}

#[test]
fn an_error_that_an_sdk_may_write_after_the_tool_has_run_leaves_the_call_in_doubt() {
    let cases = [
        ("MCP error -32602: Output validation error: Invalid structured content for tool t", "in_doubt"),
        ("MCP error -32001: Request timed out", "in_doubt"),
        ("Output validation error: 7 is not a string", "in_doubt"),
        ("Error executing tool t", "in_doubt"),
        ("Error executing tool t:", "in_doubt"),
        ("Error calling tool t: division by zero", "in_doubt"),
        ("connect ETIMEDOUT", "in_doubt"),
        ("MCP error -32602: Input validation error: Invalid arguments for tool t", "failed"),
        ("MCP error -32601: Method not found", "failed"),
        ("Error executing tool t: the card was declined", "failed"),
    ];
    for (text, status) in cases {
        let result = json!({"isError": true, "content": [{"type": "text", "text": text}]});
        stands(&Bench::new(&giving(result)).call(), status, text);
    }
}

#[test]
fn an_sdk_that_words_a_crash_as_a_refusal_fails_a_call_only_for_its_arguments() {
    let hello = json!({"protocolVersion": "2025-06-18", "serverInfo": {"name": "s", "version": "1.30.0"}});
    for (text, status) in [
        ("Error executing tool t: receipt", "in_doubt"),
        ("Error executing tool t: 1 validation error for tOutput", "in_doubt"),
        ("Error executing tool t: 1 validation error for tArguments", "failed"),
        ("the card was declined", "failed"),
    ] {
        let result = json!({"isError": true, "content": [{"type": "text", "text": text}]});
        stands(
            &Bench::new(&format!("on_initialize() {{ result '{hello}'; }}\n{}", giving(result))).call(),
            status,
            text,
        );
    }
}

#[test]
fn a_result_that_cannot_be_used_leaves_the_call_in_doubt() {
    let cases = [
        (r#"{"content": [], "structuredContent": {" ": "paid"}}"#, "a blank key"),
        (r#"{"content": [], "structuredContent": {"paid": 1, "paid": 2}}"#, "`paid` twice"),
        (r#"{"content": [7], "structuredContent": {"result_content": "paid"}}"#, "`result_content` twice"),
        (r#"{"content": "paid"}"#, "not a list"),
        (r#"{"toolResult": "paid"}"#, "no content"),
        (r#"{"content": [], "isError": "paid"}"#, "not a boolean"),
        (r#"{"resultType": "input_required", "requestState": "paid"}"#, "not complete"),
        (r#""paid""#, "not an object"),
    ];
    for (result, why) in cases {
        let run = Bench::new(&giving(result)).call();
        stands(&run, "in_doubt", why);
        stands(&run, "in_doubt", result);
    }
}

#[test]
fn a_result_that_breaks_its_output_schema_leaves_the_call_in_doubt() {
    let schema = json!({"type": "object", "required": ["amount"], "properties": {"amount": {"type": "number"}}});
    let cases = [
        (r#"structured '{"amount": "lots"}'"#, "structuredContent/amount"),
        ("structured '{}'", r#""amount" is a required property"#),
        ("text paid", "no structuredContent"),
    ];
    for (answer, why) in cases {
        stands(&Bench::new(&format!("{}on_call() {{ {answer}; }}", promising(&schema))).call(), "in_doubt", why);
    }
}

#[test]
fn a_tool_whose_result_could_not_be_checked_is_not_called() {
    let bench = Bench::new("");
    let elsewhere = format!("file://{}", bench.0.path(bench.0.write("schema.json", "{}")).display());
    for schema in [json!({"type": 7}), json!({"$ref": "#/nowhere"}), json!({"$ref": elsewhere})] {
        let bench = Bench::new(&promising(&schema));
        stands(&bench.call(), "failed", "its outputSchema cannot be used");
        assert!(bench.heard("tools/call").is_empty());
    }
}

#[test]
fn a_server_that_exits_in_a_call_leaves_it_in_doubt_even_if_a_child_holds_its_output() {
    for habits in ["on_call() { echo broke >&2; exit 1; }", "on_call() { echo broke >&2; sleep 600 & exit 1; }"] {
        let run = Bench::new(habits).call();
        stands(&run, "in_doubt", "the server exited");
        stands(&run, "in_doubt", "its stderr ends: broke");
    }
}
