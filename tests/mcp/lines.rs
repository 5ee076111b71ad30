//! Lines on a server's stdout that are not plain JSON-RPC.

use serde_json::json;

use crate::support::*;

/// A server whose tool does `body`. A wait that lasts until the timeout shows in the run's message.
fn doing(body: &str) -> Bench {
    Bench::with(&format!("on_call() {{\n{body}\n}}"), "timeout = '30s'")
}

#[test]
fn half_an_emoji_and_bad_utf_8_become_replacement_characters() {
    assert_eq!(output(doing(r"text 'done \ud83d'").call()), json!({"result": "done \u{fffd}"}));
    assert_eq!(output(doing(r#"text "$(printf 'caf\351')""#).call()), json!({"result": "caf\u{fffd}"}));
    assert_eq!(
        output(doing(r#"structured '{"k\ude00": ["\ud83d\ude00\ud83d"]}'"#).call()),
        json!({"k\u{fffd}": "[\"😀\u{fffd}\"]"})
    );
    let described = r#"tool='{"name":"t","description":"cut \ud83d","inputSchema":{}}'"#;
    assert_eq!(output(Bench::with(described, "timeout = '30s'").call()), json!({"result": "done"}));
}

#[test]
fn an_answer_that_cannot_be_read_ends_the_wait() {
    let bodies = [
        r#"structured '{"mean": NaN}'"#,
        r#"say '{"result": {"structuredContent": {"top": -Infinity}}, "jsonrpc": "2.0", "id": '$id'}'"#,
        r#"say '{"jsonrpc": "2.0", "id": '$id', "result": {"content": [{"ty'"#,
        r#"printf 'working...'; structured '{"mean": NaN}'"#,
        r#"say '{"jsonrpc": "2.0", "id": '$id'}'"#,
        r#"say '{"jsonrpc": "2.0", "id": '$id', "result": {"content": []}, "error": {"code": -32601}}'"#,
        r#"say '{"jsonrpc": "2.0", "result": {"content": []}}'"#,
    ];
    for body in bodies {
        stands(&doing(body).call(), "in_doubt", "its answer cannot be read");
    }
    let listing = Bench::with(r#"tool='{"name":"t","inputSchema":{"maximum":Infinity}}'"#, "timeout = '30s'");
    stands(&listing.call(), "failed", "its answer cannot be read");
}

#[test]
fn an_error_with_no_id_counts_only_if_it_can_be_about_nothing_else() {
    stands(&doing("id=null; error -32700").call(), "failed", "did not run");
    stands(&doing("id=null; error -32603").call(), "in_doubt", "may have run");
    let about_the_pong = r#"say '{"jsonrpc":"2.0","id":"p","method":"ping"}'; hear
        (id=null; error -32600); sleep 1; text paid"#;
    assert_eq!(output(doing(about_the_pong).call()), json!({"result": "paid"}));
}

#[test]
fn log_lines_do_not_end_the_wait() {
    let body = r#"
        say 'Charging the card'; say ''; printf '\377\376\n'; say "{'python': 'dict'}"; say '{'; say '[1, 2]'
        say '{"level": "error", "error": "retrying"}'; say '{"level": "debug", "mean": NaN}'
        say "DEBUG got $line"; say "DEBUG got $line" | cut -c 1-48
        say '{"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progress": NaN}}'
        (id=1; text other; structured NaN)
        sleep 1; text paid"#;
    let bench = doing(body);
    assert_eq!(output(bench.call()), json!({"result": "paid"}));
    assert!(!bench.text("heard").contains("error"), "the logged request was answered");
}

#[test]
fn an_answer_that_shares_its_line_is_taken_unless_a_plain_one_follows() {
    let bodies = [
        "printf 'working...'; text paid",
        r#"printf '{"level": "info"}'; text paid"#,
        r#"printf '\357\273\277%s\r\n' "$(text paid)""#,
        r#"printf 'about to send %s\n%s\n' "$(text draft)" "$(text paid)""#,
        r#"printf '%s\n%s\n' "$(text draft | cut -c 1-60)" "$(text paid)""#,
        r#"printf '%s' "$(text paid)"; exit"#,
    ];
    for body in bodies {
        assert_eq!(output(doing(body).call()), json!({"result": "paid"}), "{body}");
    }
}
