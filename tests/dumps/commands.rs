//! `dump` and `replay`, with programs as capabilities.

use serde_json::json;

use crate::common::Scratch;
use crate::support::{call, plan, suspend};

/// `Crash` kills the romdb that called it, the first time only.
const CONFIG: &str = r#"
[capability.Sample]
command = ["cksum"]
stdout = "sample"
effect = "pure"

[capability.Tick]
command = ["sh", "-c", "sleep 0.2; echo tick >> effects"]
stdout = "tick"

[capability.Crash]
command = ["sh", "-c", "echo crash >> effects; mkdir crashed 2>/dev/null && kill -9 $PPID; true"]
stdout = "crash"
effect = "idempotent"

[environment]
seed = 42

[[provider]]
provider_id = "local"
model_id = "tiny-1"
probe = ["cat", "weights"]
"#;

fn equipped() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("romdb.toml", CONFIG);
    scratch.write("weights", "1");
    scratch
}

/// A folder with the run `r1`, its dump and `r1.zip`, and what `dump` printed.
fn dumped() -> (Scratch, serde_json::Value) {
    let scratch = equipped();
    scratch.ok(&["put", "dsl://a/ask", scratch.write("ask.json", plan([call("Sample")]))]);
    scratch.ok(&["run", "dsl://a/ask", "--run-id", "r1"]);
    let dump = scratch.json(&["dump", "r1", "--id", "dump://a/r1", "-o", "r1.zip"]);
    (scratch, dump)
}

#[test]
fn a_run_with_loops_gates_and_a_crash_replays_in_an_empty_folder() {
    let home = equipped();
    let twice = json!({"type": "Loop", "maxIterations": 2, "body": [call("Sample")]});
    let timed = json!({"type": "LoopUntil", "timeout": 1, "maxIterations": 1000, "body": [call("Tick")]});
    home.ok(&["put", "dsl://a/inner", home.write("inner.json", plan([twice.clone(), suspend(), call("Sample")]))]);
    let outer = plan([timed, call("dsl://a/inner"), call("Crash"), suspend(), twice]);
    home.ok(&["put", "dsl://a/outer", home.write("outer.json", outer)]);
    home.run(&["run", "dsl://a/outer", "--run-id", "r1", "--input", r#"{"question": "why"}"#]).exits(3);
    home.ok(&["approve", "r1:1", "--input", r#"{"limit": "5"}"#]);
    assert_eq!(home.run(&["resume", "r1"]).code, None);
    assert_eq!(home.error(&["dump", "r1"], 5)["kind"], "conflict");
    home.run(&["resume", "r1"]).exits(3);
    home.ok(&["approve", "r1:2"]);
    let (run, dump) = (home.json(&["resume", "r1"]), home.json(&["dump", "r1", "-o", "r1.zip"]));
    let effects = String::from_utf8(home.read("effects")).unwrap();
    let ticks = effects.matches("tick").count();
    assert!(ticks <= 5 && effects.ends_with("crash\ncrash\n"), "{effects}");

    let trust = dump["verifier_key"].as_str().unwrap();
    for (away, flags, mode, repeated) in
        [(Scratch::new(), &["--offline"][..], "offline", 0), (equipped(), &[], "full", 5)]
    {
        away.write("r1.zip", home.read("r1.zip"));
        let files = || std::fs::read_dir(away.folder()).unwrap().count();
        let before = files();
        let replay = away.json(&[&["replay", "r1.zip", "--trust", trust], flags].concat());
        assert_eq!((&replay["matched"], &replay["mode"]), (&json!(true), &json!(mode)));
        assert_eq!((&replay["outcome_hash"], &replay["output"]), (&dump["outcome_hash"], &run["output"]));
        assert_eq!(replay["calls_repeated"], repeated);
        assert_eq!(replay["calls_from_record"], ticks + 6 - repeated);
        assert_eq!(files(), before);
    }
}

#[test]
fn replaying_leaves_the_archives_bytes_as_they_were() {
    let (scratch, dump) = dumped();
    let before = scratch.read("archive.romdb");
    for name in ["id", "path", "digest", "bundle"].map(|key| dump[key].as_str().unwrap()) {
        assert_eq!(scratch.json(&["replay", name])["outcome_hash"], dump["outcome_hash"]);
    }
    assert!(scratch.read("archive.romdb") == before);
}

#[test]
fn a_refusal_names_its_stage() {
    let (scratch, _) = dumped();
    let refusal = |name, stage: &str| {
        let done = scratch.run_json(&["replay", name]).exits(4);
        assert_eq!((&done.json()["matched"], &done.json()["stage"]), (&json!(false), &json!(stage)));
        assert_eq!(done.error()["code"], format!("REPLAY_{}", stage.to_uppercase()));
    };
    scratch.write("romdb.toml", CONFIG.replace("cksum", "date"));
    refusal("r1.zip", "shadow_execution");
    scratch.write("weights", "2");
    refusal("r1.zip", "environment");
    refusal(scratch.write("cut.zip", &scratch.read("r1.zip")[..900]), "integrity");
}

#[test]
fn an_offline_result_never_reads_as_if_a_model_had_run() {
    let (home, dump) = dumped();
    let (away, trust) = (Scratch::new(), dump["verifier_key"].as_str().unwrap());
    away.write("romdb.toml", "not read");
    let zip = home.run(&["dump", "r1", "--id", "dump://a/r1", "-o", "-"]).exits(0).stdout;
    assert!(zip == home.read("r1.zip"));
    let text = away.pipe(&["replay", "-", "--offline", "--trust", trust], &zip).exits(0).text();
    assert!(text.lines().next().unwrap().ends_with("no model or capability was run"), "{text}");
    assert!(text.contains("not checked") && !text.contains("tiny-1"), "{text}");

    // The verifier key that a bundle claims for itself is never trusted.
    assert_eq!(away.error(&["replay", away.write("r1.zip", &zip), "--offline"], 4)["kind"], "untrusted");
    away.ok(&["init"]);
    assert_eq!(away.error(&["replay", "r1.zip", "--offline"], 4)["kind"], "untrusted");
}

#[test]
fn a_saved_dump_gives_its_bundle_without_a_secret_key() {
    let (scratch, mut dump) = dumped();
    let (bundle, file) = (scratch.read("r1.zip"), scratch.read("archive.romdb"));
    scratch.write("r1.zip", "");
    std::fs::remove_file(scratch.key_path()).unwrap();
    dump["created"] = false.into();
    let trust = dump["verifier_key"].as_str().unwrap();
    assert_eq!(scratch.json(&["dump", "dump://a/r1", "-o", "r1.zip", "--trust", trust]), dump);
    assert!(scratch.read("r1.zip") == bundle && scratch.read("archive.romdb") == file);
    scratch.error(&["dump", "dsl://a/ask", "--trust", trust], 5);
}

#[test]
fn a_closed_pipe_ends_a_bundle_quietly() {
    let ((scratch, _), (reader, writer)) = (dumped(), std::io::pipe().unwrap());
    drop(reader);
    let child = scratch.command(&["dump", "r1", "-o", "-"]).stdout(writer).spawn().unwrap();
    assert_eq!(crate::common::Done::wait(child).exits(0).stderr, "");
}

#[test]
fn a_dumps_markdown_is_shown_put_and_replayed() {
    let (scratch, dump) = dumped();
    let text = scratch.ok(&["get", "dump://a/r1"]);
    assert!(scratch.ok(&["show", "dump://a/r1"]).contains(&text));
    assert_eq!(scratch.json(&["show", "dump://a/r1"])["outcome_hash"], dump["outcome_hash"]);
    let file = scratch.write("dump.md", text.replace('\n', "\r\n"));
    assert_eq!(scratch.json(&["put", "dump://a/r1", file])["created"], false);
    assert_eq!(scratch.json(&["replay", file])["matched"], true);

    scratch.write(file, text.replace("dump://a/r1", "dump://a/copy"));
    assert_eq!(scratch.json(&["put", "dump://a/copy", file])["created"], true);
    scratch.write(file, text.replace("seed: 42", "seed: 43"));
    for command in [&["put", "dump://a/r1", file][..], &["replay", file]] {
        assert_eq!(scratch.error(command, 4)["code"], "HASH_MISMATCH");
    }
}

#[test]
fn wrong_names_and_files_are_refused_and_nothing_is_overwritten() {
    let (scratch, _) = dumped();
    for (command, exit) in [
        (&["dump", "r2"][..], 6),
        (&["dump", "r1", "--id", "dsl://a/b"], 5),
        (&["dump", "r1", "-o", "archive.romdb"], 5),
        (&["replay", "dump://a/none"], 6),
        (&["replay", "dsl://a/ask"], 5),
        (&["replay", "none.zip"], 6),
        (&["replay", "ask.json"], 5),
        (&["replay", scratch.write("empty.zip", "")], 5),
    ] {
        scratch.error(command, exit);
    }
    scratch.ok(&["verify", "--deep"]);
}

#[test]
fn get_finds_what_a_dump_refers_to() {
    let (scratch, _) = dumped();
    for (digest, bytes) in crate::references::objects(scratch.read("r1.zip")) {
        let digest = digest.to_string();
        assert_eq!(scratch.run(&["get", &digest, "--expect", &digest]).exits(0).stdout, bytes);
    }
    let [input, absent] = ["{}", "never saved"].map(|text| romdb::Digest::of(text).to_string());
    assert_eq!(scratch.error(&["get", &input, "--expect", &absent], 4)["code"], "HASH_MISMATCH");
    assert_eq!(scratch.error(&["get", &absent], 6)["kind"], "not_found");
    scratch.ok(&["erase", "r1", "--reason", "asked to"]);
    assert_eq!(scratch.error(&["get", &input], 6)["kind"], "erased");
}
