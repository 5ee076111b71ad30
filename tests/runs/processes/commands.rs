//! Programs as capabilities: what they are given, and every way in which they can misbehave.

use serde_json::{Value as Json, json};

use super::shop::*;
use crate::common::Done;
use crate::support::*;

/// A folder whose plan `dsl://t/p` calls `Act`, which `table` defines.
fn acting(table: &str) -> Shop {
    let shop = Shop::new(&[("Act", "")]);
    shop.save("p", [call_with("Act", json!({"top": 3}))]);
    shop.write("romdb.toml", format!("[capability.Act]\n{table}"));
    shop
}

/// The run in which `Act` is this shell script, with a request far larger than a pipe holds.
#[track_caller]
fn outcome(script: &str, timeout: &str, code: i32) -> Json {
    let shop = acting(&format!("command = ['sh', 'act.sh']\ntimeout = '{timeout}'"));
    shop.write("act.sh", script);
    shop.exits(code, &["run", "dsl://t/p", "--prompt", shop.write("prompt", "x".repeat(300_000))])
}

#[test]
fn a_command_gets_its_request_on_stdin_and_runs_in_the_configuration_s_folder() {
    let shop = acting("");
    let toml = "[capability.Act]\ncommand = ['sh', 'act.sh']\n[environment]\nseed = 7\n\
        [[provider]]\nprovider_id = 'local'\nmodel_id = 'small'\nprobe = ['cat', 'weights']";
    shop.write("sub/weights", "v1\n");
    shop.write("sub/act.sh", r#"cat > request; echo '{"output": {"n": 1.50, "list": [1, 2], "text": "é"}}'"#);
    let text = shop.json(&["put", "material://t/text", shop.write("m", "policy")])["digest"].take();
    let bytes = shop.json(&["put", "material://t/bytes", shop.write("m", b"\xff\x00")])["digest"].take();
    let frozen = ["--material", "material://t/text", "--material", "material://t/bytes", "--prompt"];
    let start = ["--config", shop.write("sub/romdb.toml", toml), "run", "dsl://t/p", "--input", r#"{"k": true}"#];
    let run = shop.json(&[&start[..], &frozen, &[shop.write("prompt", "\u{feff}be brief")]].concat());
    assert_eq!(run["output"], json!({"n": "1.50", "list": "[1, 2]", "text": "é"}));

    let mut request: Json = serde_json::from_slice(&shop.read("sub/request")).unwrap();
    assert_eq!(request["call"].take().as_str().unwrap().len(), 64);
    let provider = json!({
        "provider_id": "local", "model_id": "small", "quantization_profile": "none", "capacity_snapshot": {},
        "probe_output": "v1",
    });
    let expected = json!({
        "capability": "Act", "run": run["run"], "call": null, "input": {"k": "true"}, "args": {"top": "3"},
        "environment": {"seed": 7, "parameters": {}, "compute_shape": {}, "provider": provider},
        "prompt": "be brief",
        "materials": [
            {"id": "material://t/text", "digest": text, "text": "policy"},
            {"id": "material://t/bytes", "digest": bytes, "base64": "/wA="},
        ],
    });
    assert_eq!(request, expected);

    std::fs::remove_file(shop.path("sub/weights")).unwrap();
    assert_eq!(shop.error(&start, 4)["code"], "PROBE_FAILED");
}

#[test]
fn a_command_that_prints_an_error_has_failed_however_it_exits() {
    let cases = [
        (r#"echo '{"error": {"code": "NO_STOCK", "message": "sold out"}}'"#, "NO_STOCK", "sold out"),
        (r#"echo '{"error": {"code": "NO_STOCK", "message": "sold out"}}'; exit 1"#, "NO_STOCK", "sold out"),
        (r#"echo '{"error": {"code": 503, "message": "later"}}'"#, "503", "later"),
        (r#"echo '{"error": "no such order"}'"#, "CAPABILITY_FAILED", "no such order"),
    ];
    for (script, code, words) in cases {
        let run = outcome(script, "1m", 1);
        assert_eq!(run["error_code"], code, "{script}");
        assert_says(&run, words);
    }
}

#[test]
fn any_other_bad_ending_leaves_a_once_command_in_doubt_and_names_the_cause() {
    let cases = [
        ("echo Traceback >&2; exit 1", "exited with status 1; its stderr ends: Traceback"),
        (r#"echo '{"output": {}}'; echo broken >&2; exit 3"#, "exited with status 3; its stderr ends: broken"),
        ("echo hello", r#"printed "hello""#),
        ("true", "printed nothing"),
        ("echo '[{}, null]'", "must print one JSON object"),
        (r#"echo '{"sent": "yes"}'"#, "must print one JSON object"),
        (r#"echo '{"error": false}'"#, "must print one JSON object"),
        (r#"echo '{"output": {}}'; echo bye"#, "trailing characters"),
        (r"printf 'caf\351'", "UTF-8"),
        (r#"echo '{"output": "sent"}'"#, "a JSON object"),
        (r#"echo '{"output": {"a": 1, "a": null}}'"#, "repeated"),
        (r#"echo '{"output": {" ": "x"}}'"#, "blank key"),
    ];
    for (script, words) in cases {
        let run = outcome(script, "1m", 3);
        assert_eq!(run["status"], "in_doubt", "{script}");
        assert_says(&run, words);
    }
}

#[test]
fn a_plain_program_fails_by_its_exit_status_and_not_by_what_it_prints() {
    let run = |script: &str, code| {
        acting(&format!("command = ['sh', '-c', {}]\nstdout = 'k'", json!(script))).exits(code, &["run", "dsl://t/p"])
    };
    assert_eq!(run("exit 2", 1)["error_code"], "CAPABILITY_FAILED");
    assert_eq!(run(r"printf 'caf\351'", 3)["status"], "in_doubt");
}

#[test]
fn numbers_keep_their_digits_and_nulls_clear_their_keys_through_every_door() {
    let digits =
        ["1234567890.123456789", "123456789012345678901234567", "10.10", "1E400", "-0", "[1.10, {\"n\": 2.50}]"];
    let members = |prefix: &str| {
        digits.iter().enumerate().map(|(n, text)| format!(r#""{prefix}{n}": {text}"#)).collect::<Vec<_>>().join(", ")
    };
    let holds = |value: &Json, prefix: &str| {
        digits.iter().enumerate().for_each(|(n, text)| assert_eq!(value[format!("{prefix}{n}")], *text, "{value}"));
    };
    let shop = Shop::new(&[]);
    let parameters = "top_p = 0.950\nid = '123456789012345678901234567'\nrate = 1234567890.123456789";
    shop.write(
        "romdb.toml",
        format!("[capability.Act]\ncommand = ['sh', 'act.sh']\n[environment.parameters]\n{parameters}"),
    );
    shop.write("act.sh", "cat > request; cat reply");
    shop.write("reply", format!(r#"{{"output": {{"account": null, {}}}}}"#, members("out")));
    shop.save("p", [suspend(), call("Act"), suspend(), call("Act")]);

    let input = format!(r#"{{"coupon": "SPRING", "account": "111", {}}}"#, members("in"));
    shop.exits(3, &["run", "dsl://t/p", "--run-id", "r", "--input", &input]);
    shop.exits(3, &["approve", "r:1", "--resume", "--input", &format!(r#"{{"coupon": null, {}}}"#, members("ok"))]);
    let request: Json = serde_json::from_slice(&shop.read("request")).unwrap();
    for prefix in ["in", "ok"] {
        holds(&request["input"], prefix);
    }
    assert_eq!((request["input"].get("coupon"), &request["input"]["account"]), (None, &json!("111")));
    let parameters = json!({"top_p": "0.950", "id": digits[1], "rate": digits[0]});
    assert_eq!(request["environment"]["parameters"], parameters);
    assert!(shop.ok(&["log", "r"]).contains("removes  coupon"));

    let value = &shop.json(&["gate", "r:2"])["value"];
    holds(value, "out");
    assert_eq!(value.get("account"), None);
    shop.write("reply", "");
    shop.exits(3, &["approve", "r:2", "--resume"]);
    let output =
        &shop.json(&["resume", "r", "--result", &format!(r#"{{"out0": null, {}}}"#, members("seen"))])["output"];
    holds(output, "seen");
    assert_eq!(output.get("out0"), None);
    shop.verify();
}

#[test]
fn a_command_that_cannot_start_fails_the_run() {
    for (program, words) in [("romdb-absent", "`romdb-absent`: no such program"), ("./calls", "Permission denied")] {
        assert_says(&acting(&format!("command = ['{program}']")).exits(1, &["run", "dsl://t/p"]), words);
    }
}

#[test]
fn a_script_saved_with_cr_lf_is_not_said_to_be_missing() {
    let shop = acting("command = ['./act.sh']");
    shop.write("act.sh", "#!/bin/sh\r\necho {}\r\n");
    std::fs::set_permissions(shop.path("act.sh"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    assert_says(&shop.exits(1, &["run", "dsl://t/p"]), "must not end in CR LF");
}

#[test]
fn a_command_that_hangs_is_killed_however_it_treats_its_pipes() {
    for script in ["trap '' TERM; sleep 600", "exec <&- >&- 2>&-; sleep 600", "yes >&2"] {
        let run = outcome(script, "300ms", 3);
        assert_eq!(run["status"], "in_doubt");
        assert_says(&run, "`sh` timed out after 300ms and was killed");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_timeout_kills_the_command_s_children_too() {
    let run = outcome("sleep 600 & echo $! >&2; wait", "2s", 3);
    let child: u32 = run["message"].as_str().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    eventually(|| std::fs::read_to_string(format!("/proc/{child}/stat")).map_or(true, |stat| stat.contains(") Z ")));
}

#[test]
fn a_command_that_floods_stdout_is_stopped_at_the_limit() {
    let run = outcome("yes", "5m", 3);
    assert_eq!(run["status"], "in_doubt");
    assert_says(&run, "the output of `sh` is larger than the limit of 64 MiB");
}

#[test]
fn only_the_end_of_a_flood_on_stderr_is_kept() {
    let run = outcome("yes noise | head -n 2000000 >&2; echo 'disk full' >&2; exit 1", "5m", 3);
    let message = run["message"].as_str().unwrap();
    assert!(message.len() < 2100 && message.ends_with("noise\ndisk full"), "{message:.3000}");
}

#[test]
fn a_command_need_not_read_stdin_and_a_child_that_keeps_its_pipes_is_not_waited_for() {
    for script in [r#"echo '{"output": {"a": "b"}}'"#, r#"sleep 600 & echo '{"output": {"a": "b"}}'"#] {
        assert_eq!(outcome(script, "5m", 0)["output"], json!({"a": "b"}));
    }
}

#[test]
fn death_by_a_signal_leaves_the_outcome_unknown() {
    let run = outcome("kill -KILL $$", "1m", 3);
    assert_eq!(run["status"], "in_doubt");
    assert_says(&run, "SIGKILL");
}

#[test]
fn commands_are_not_handed_the_key_or_tokens() {
    let shop = acting("command = ['awk', 'BEGIN { for (name in ENVIRON) print name }']\nstdout = 'names'");
    let mut command = shop.command(&["--json", "run", "dsl://t/p"]);
    command.env("ROMDB_KEY", shop.key_path()).env("ROMDB_TOKEN", "made-up").env("SHOP_REGION", "north");
    let run = Done::wait(command.spawn().unwrap()).exits(0).json();
    let names: Vec<_> = run["output"]["names"].as_str().unwrap().lines().collect();
    assert!(names.contains(&"SHOP_REGION") && !names.iter().any(|name| name.starts_with("ROMDB_")), "{names:?}");
}
