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
fn a_wrong_answer_fails_the_run_and_the_message_names_the_cause() {
    let failed = "CAPABILITY_FAILED";
    let cases = [
        (r#"echo '{"error": {"code": "NO_STOCK", "message": "sold out"}}'"#, "NO_STOCK", "sold out"),
        (r#"echo '{"error": {"code": 503, "message": "later"}}'"#, "503", "later"),
        (r#"echo '{"output": {}}'; echo broken >&2; exit 3"#, failed, "exited with status 3; its stderr ends: broken"),
        ("echo hello", failed, r#"printed "hello""#),
        ("true", failed, "printed nothing"),
        ("echo '[{}, null]'", failed, "must print one JSON object"),
        (r#"echo '{"sent": "yes"}'"#, failed, "must print one JSON object"),
        (r#"echo '{"output": {}}'; echo bye"#, failed, "trailing characters"),
        (r"printf 'caf\351'", failed, "UTF-8"),
        (r#"echo '{"output": {"a": null}}'"#, "DSL_RUNTIME_ERROR", "`a` is null"),
        (r#"echo '{"output": {" ": "x"}}'"#, "DSL_RUNTIME_ERROR", "blank key"),
    ];
    for (script, code, words) in cases {
        let run = outcome(script, "1m", 1);
        assert_eq!(run["error_code"], code, "{script}");
        assert_says(&run, words);
    }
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
    let run = outcome("yes noise | head -n 2000000 >&2; echo 'disk full' >&2; exit 1", "5m", 1);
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
