//! Starting a server, finding its tools, answering it and stopping it.

use serde_json::json;

use crate::support::*;

const OTHER: &str = r#"other() { say '{"name":"other-'$1'","inputSchema":{}}'; }
"#;
const CHANGED: &str = r#"changed() { say '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'; }
"#;

fn listing(on_list: &str) -> Bench {
    Bench::with(&format!("{OTHER}on_list() {{ {on_list}; }}"), "timeout = '2m'")
}

#[test]
fn a_tool_is_called_whatever_the_cursors_after_it_do() {
    let cases = [
        (r#"tools "$tool" 8"#, 1),
        (r#"tools "$tool" $lists"#, 1),
        (r#"if [ $lists = 3 ]; then tools "$tool" 1; else tools '' $lists; fi"#, 3),
        (r#"if [ $lists = 4 ]; then tools "$tool" 8; else tools "$(other $lists)" 8; fi"#, 4),
        (r#"tools "7,{\"name\":\"broken\",\"outputSchema\":7},$tool""#, 1),
    ];
    for (on_list, pages) in cases {
        let bench = listing(on_list);
        assert_eq!(output(bench.call()), json!({"result": "done"}));
        assert_eq!(bench.heard("tools/list").len(), pages, "{on_list}");
    }
}

#[test]
fn cursors_that_repeat_cycle_or_never_end_do_not_hide_that_a_tool_is_missing() {
    let cases = [
        (r#"tools "$(other 0)" 8"#, "has no tool `t`; it has other-0", 2),
        (r#"tools "$(other 0)" $((lists % 3))"#, "has no tool `t`; it has other-0", 4),
        ("tools '' $lists", "has no tool `t` in the first 10000 pages", 10_000),
    ];
    for (on_list, words, pages) in cases {
        let bench = listing(on_list);
        stands(&bench.call(), "failed", words);
        assert_eq!(bench.heard("tools/list").len(), pages, "{on_list}");
    }
}

#[test]
fn a_tool_that_appears_later_is_found() {
    let habits = r#"on_call() { tool='{"name":"u","inputSchema":{}}'; text done; changed; }"#;
    output(Bench::new(&[CHANGED, habits].concat()).run(&["T", "U"], "{}"));
}

#[test]
fn a_changed_schema_is_heeded() {
    let retype = r#"retype() { tool='{"name":"t","inputSchema":{"properties":{"n":{"type":"integer"}}}}'; }
        "#;
    let habits = [
        "on_call() { retype; changed; text done; }",
        r#"offers='{"listChanged":true}'; on_call() { retype; text done; sleep 1; changed; }"#,
    ];
    for habits in habits {
        let bench = Bench::with(&[CHANGED, retype, habits].concat(), "from_value = { n = 'n' }");
        output(bench.run(&["T", "T"], r#"{"n": 7}"#));
        let sent: Vec<_> =
            bench.heard("tools/call").iter().map(|call| call["params"]["arguments"]["n"].clone()).collect();
        assert_eq!(sent, [json!("7"), json!(7)], "{habits}");
    }
}

#[test]
fn a_tool_that_is_withdrawn_is_not_called() {
    let bench = Bench::new(&[CHANGED, "on_call() { tool=; changed; text done; }"].concat());
    stands(&bench.run(&["T", "T"], "{}"), "failed", "has no tool `t`");
    assert_eq!(bench.heard("tools/call").len(), 1);
}

#[test]
fn a_server_whose_tools_do_not_change_is_started_and_asked_once() {
    let bench = Bench::new("");
    output(bench.run(&["T", "Twin", "T"], "{}"));
    assert_eq!((bench.text("starts").lines().count(), bench.heard("tools/list").len()), (1, 1));
}

#[test]
fn a_server_that_exits_between_calls_is_started_again() {
    let bench = Bench::new(r#"offers='{"listChanged":true}'; on_call() { text done; exit; }"#);
    output(bench.run(&["T", "T"], "{}"));
    assert_eq!(bench.text("starts").lines().count(), 2);
}

#[test]
fn a_server_with_no_handshake_is_spoken_to_in_its_revision() {
    let discover = r#"on_discover() { result '{"resultType":"complete","supportedVersions":["2026-07-28"]}'; }"#;
    for refusal in ["error -32601", "error -32022; exit"] {
        let bench = Bench::new(&format!("{discover}\non_initialize() {{ {refusal}; }}"));
        assert_eq!(output(bench.call()), json!({"result": "done"}));
        for method in ["server/discover", "tools/list", "tools/call"] {
            let meta = &bench.heard(method)[0]["params"]["_meta"];
            assert_eq!(meta["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
            assert_eq!(meta["io.modelcontextprotocol/clientCapabilities"], json!({}));
        }
    }
}

#[test]
fn a_server_of_an_unknown_revision_is_not_called() {
    let habits = [
        r#"on_initialize() { result '{"protocolVersion":"2099-01-01"}'; }"#,
        r#"on_initialize() { error -32022; }; on_discover() { result '{"supportedVersions":["2099-01-01"]}'; }"#,
    ];
    for habits in &habits {
        stands(&Bench::new(habits).call(), "failed", "2099-01-01");
    }
}

#[test]
fn a_ping_is_answered_and_other_requests_are_refused() {
    let habits = r#"on_call() {
        say '{"jsonrpc":"2.0","id":'$id',"method":"ping"}'; hear; pong=$line
        say '{"jsonrpc":"2.0","id":"s","method":"sampling/createMessage","params":{}}'; hear
        structured "{\"pong\":$pong,\"refusal\":$line}"
    }"#;
    let bench = Bench::new(habits);
    let output = output(bench.call());
    let [pong, refusal]: [serde_json::Value; 2] =
        ["pong", "refusal"].map(|key| serde_json::from_str(output[key].as_str().unwrap()).unwrap());
    assert_eq!(pong, json!({"jsonrpc": "2.0", "id": bench.heard("tools/call")[0]["id"], "result": {}}));
    assert_eq!([&refusal["id"], &refusal["error"]["code"]], [&json!("s"), &json!(-32601)]);
}

/// A server that stays once its stdin is closed, and notes SIGTERM without obeying it.
const STUBBORN: &str =
    "trap ': > termed' TERM\non_end() { while hear; do :; done; while :; do sleep 600 & wait $!; done; }\n";

fn is_running(pid: &str) -> bool {
    let pid = rustix::process::Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    rustix::process::test_kill_process(pid).is_ok()
}

#[test]
fn a_call_that_times_out_is_cancelled_and_its_server_stopped() {
    let bench = Bench::with(&[STUBBORN, "on_call() { :; }"].concat(), "timeout = '5s'");
    stands(&bench.call(), "in_doubt", "timed out after 5s");
    assert_eq!(bench.heard("notifications/cancelled")[0]["params"]["requestId"], bench.heard("tools/call")[0]["id"]);
    assert!(bench.0.path("termed").exists() && !is_running(&bench.text("starts")));
}

#[test]
fn a_server_that_outstays_its_run_gets_sigterm_and_then_sigkill() {
    let bench = Bench::new(STUBBORN);
    output(bench.call());
    assert!(bench.0.path("termed").exists() && !is_running(&bench.text("starts")));
}

#[cfg(target_os = "linux")]
#[test]
fn a_tool_does_not_act_after_its_driver_has_died() {
    let habits = "trap '' TERM PIPE\non_call() { kill -9 $PPID; while hear; do :; done; sleep 1; : > acted; }";
    let bench = Bench::new(habits);
    bench.save(&["T"]);
    assert_eq!(bench.0.run(&["run", "dsl://t/plan", "--run-id", "r"]).code, None);
    let stat = format!("/proc/{}/stat", bench.text("starts").trim());
    while std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z ")) {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert!(!bench.0.path("acted").exists());
    assert_eq!(bench.0.run_json(&["resume", "r"]).json()["status"], "in_doubt");
}

#[test]
fn a_server_behind_a_launcher_that_outlives_its_driver_holds_the_run() {
    let habits = "on_call() { (until [ -e go ]; do sleep 0.1; [ -e habits ] || exit; done) & kill -9 $PPID; exit; }";
    let bench = Bench::new(habits);
    bench.save(&["T"]);
    assert_eq!(bench.0.run(&["run", "dsl://t/plan", "--run-id", "r"]).code, None);
    assert_eq!(bench.0.error(&["resume", "r", "--retry"], 7)["code"], "CAPABILITY_STILL_RUNNING");
    bench.0.write("go", "");
}
