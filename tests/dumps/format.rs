//! What a dump says, and how its text is read.

use std::time::Duration;

use romdb::{Digest, Dump, Environment, ErrorKind, Key, OpenOptions, ReplayStage, Role, Timestamp};
use serde_json::{Value as Json, json};

use crate::support::*;

fn without(text: &str, key: &str) -> String {
    text.lines().filter(|line| field(line).is_none_or(|(it, _)| it != key)).flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn a_dump_has_every_field_of_the_specification() {
    let bench = Bench::new();
    let (fields, digest_of) = (fields(bench.dump.text()), |rom| json!(bench.archive.info(id(rom)).unwrap().digest()));
    let log = bench.run.log_hash().unwrap();
    for (key, expected) in [
        ("id", json!(bench.dump.id())),
        ("type", json!("kernel.replay_dump")),
        ("kernel_version", json!(env!("CARGO_PKG_VERSION"))),
        ("prompt_hash", json!(Digest::of(PROMPT))),
        ("input_hash", json!(Digest::of(r#"{"question":"why"}"#))),
        ("pipeline_hash", digest_of("dsl://agent/main")),
        ("called_plans", json!([{"id": "dsl://agent/think", "digest": digest_of("dsl://agent/think")}])),
        ("material_hashes", json!([Digest::of(MATERIAL)])),
        ("log_count", json!(log.count())),
        ("log_hash", json!(log.to_string().replace("replay:", ""))),
        ("outcome_hash", json!(bench.dump.outcome_hash())),
    ] {
        assert_eq!(fields[key], expected, "{key}");
    }
    assert_eq!(fields.as_object().unwrap().len(), 37);
    assert_eq!(reseal(bench.dump.text()), bench.dump.text());
}

#[test]
fn removing_any_field_refuses_the_dump() {
    let bench = Bench::new();
    let (text, mut members) = (bench.dump.text(), bench.members());
    for (key, _) in text.lines().filter_map(field) {
        let (cut, message) = (without(text, key), format!("lacks the required field `{key}`"));
        let error = bench.archive.save_dump(bench.dump.id(), &cut).unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Invalid, "INVALID_DUMP"));
        says(&error, &message);
        members.insert("dump.md".into(), cut.into());
        says(&refused(bench.replay_zip(zip(&members)), ReplayStage::Integrity, ErrorKind::Corrupt), &message);
    }
}

#[test]
fn every_reference_resolves_by_its_content_hash() {
    let bench = Bench::new();
    let (mut members, mut fields) = (bench.members(), fields(bench.dump.text()));
    // These are hashes of the ledger, the log and the dump itself.
    for key in ["first_leaf", "last_segment", "log_hash", "outcome_hash"] {
        fields[key].take();
    }
    let text = fields.to_string();
    let digests: Vec<_> = text.split('"').filter(|word| word.starts_with("sha256:")).collect();
    assert_eq!(digests.len(), 11);
    for digest in digests {
        assert_eq!(Digest::of(members.remove(&object(digest)).unwrap()).to_string(), digest);
    }
    assert_eq!(members.keys().collect::<Vec<_>>(), ["dump.md", "proof"]);
}

#[test]
fn the_time_is_the_last_commits_in_utc_iso_8601() {
    let bench = Bench::new();
    let written = fields(bench.dump.text())["created_at_utc"].as_str().unwrap().to_owned();
    // The fraction has up to seven digits, and leaves out the zeros at its end.
    let shape = regex::Regex::new(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{0,6}[1-9])?Z$").unwrap();
    assert!(shape.is_match(&written), "{written}");
    assert_eq!(written.parse::<Timestamp>().ok(), bench.run.ended_at());
    let offset = bench.dump.text().replace(&written, &written.replace('Z', "+00:00"));
    assert_eq!(Dump::parse(offset).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn keys_are_in_canonical_order_and_no_other_is_read() {
    let bench = Bench::new();
    let text = bench.dump.text();
    for section in text.split("\n# ") {
        let keys: Vec<_> = section.lines().filter_map(field).map(|(key, _)| key).collect();
        assert!(keys.len() > 2 && keys.is_sorted(), "{keys:?}");
    }
    for (from, to) in [
        ("run: \"r1\"\nseed: 42\n", "seed: 42\nrun: \"r1\"\n"),
        (r#""batch_size":"1","tensor_type":"fp16""#, r#""tensor_type":"fp16","batch_size":"1""#),
        ("# Trust Chain\n", "# Trust Chain\nApproved by legal.\n"),
    ] {
        says(&Dump::parse(text.replace(from, to)).unwrap_err(), "canonical order");
    }
    says(&Dump::parse(text.replace("seed: 42\n", "seed: 42\nseed: 42\n")).unwrap_err(), "`seed` twice");
    says(&Dump::parse(text.replace("seed: 42\n", "seed: 42\nsize: 1\n")).unwrap_err(), "unknown field `size`");
}

#[test]
fn seed_parameters_and_compute_shape_are_recorded() {
    let fields = fields(Bench::new().dump.text());
    assert_eq!(fields["seed"], 42);
    assert_eq!(fields["inference_parameters"], json!({"temperature": "0.7"}));
    assert_eq!(fields["compute_shape"], json!({"batch_size": "1", "tensor_type": "fp16"}));
}

#[test]
fn the_three_buffers_are_captured_under_their_semantic_hashes() {
    let bench = Bench::new();
    let (members, fields) = (bench.members(), fields(bench.dump.text()));
    let [orchestration, material, expression] = ["orchestration", "material", "expression"].map(|key| {
        let buffer: Json = serde_json::from_slice(&members[&object(&fields[key])]).unwrap();
        assert_eq!(json!(Digest::of(serde_json_canonicalizer::to_vec(&buffer).unwrap())), fields[key]);
        buffer
    });
    assert_eq!(orchestration["prompt"], json!(Digest::of(PROMPT)));
    assert_eq!(orchestration["plans"][0], json!({"id": "dsl://agent/main", "digest": bench.run.plan_digest()}));
    assert_eq!(orchestration["plans"][1]["id"], "dsl://agent/think");
    assert_eq!(material["materials"], json!([{"id": "material://docs/policy", "digest": Digest::of(MATERIAL)}]));
    assert_eq!(material["records"]["digest"], fields["records_hash"]);
    assert_eq!((&expression["status"], &expression["output"]), (&json!("succeeded"), &json!(bench.run.output())));
}

#[test]
fn the_trust_decision_and_the_starting_key_are_recorded() {
    let (bench, key) = (Bench::new(), Key::from_seed(&[2; 32]));
    let (public, trust) = (key.public_key(), bench.archive.verifier_key().clone());
    bench.archive.add_key("build-bot", public, &[Role::Write]).unwrap();
    let bot = romdb::Host::new(&OpenOptions::new().trust(trust.clone()).open(bench.archive.path(), key).unwrap());
    let run = bot.run(bot.save_plan(&id("dsl://bot/empty"), plan([])).unwrap().id()).start().unwrap();

    let fields = fields(bench.archive.load_dump(bench.archive.dump(run.id()).unwrap().id()).unwrap().text());
    let key_id = Digest::of([trust.origin().as_bytes(), b"\n\x01", public.as_bytes()].concat()).to_hex();
    assert_eq!((&fields["trust_decision"], &fields["key_id"]), (&json!("trusted"), &json!(key_id[..8])));
    assert_eq!((&fields["key"], &fields["verifier_key"]), (&json!(public), &json!(trust)));
}

#[test]
fn a_run_with_no_model_still_locks_a_provider() {
    let bench = Bench::new();
    let host = romdb::Host::new(&bench.archive);
    let run = host.run(host.save_plan(&id("dsl://a/empty"), plan([])).unwrap().id()).start().unwrap();
    let dump = bench.archive.load_dump(bench.archive.dump(run.id()).unwrap().id()).unwrap();
    let fields = fields(dump.text());
    assert_eq!((&fields["locked_provider"], &fields["seed"]), (&json!("none"), &json!(0)));
    assert_eq!(fields["prompt_hash"], fields["input_hash"]);
    bench.host.replayer().replay(&bench.archive, dump.id()).unwrap();
}

#[test]
fn the_locked_provider_has_its_id_model_quantization_and_capacity() {
    let fields = fields(Bench::new().dump.text());
    let locked =
        ["locked_provider", "model_id", "quantization", "capacity_snapshot", "probe_hash"].map(|it| &fields[it]);
    assert_eq!(json!(locked), json!(["local", "tiny-1", "fp16", {"context_tokens": "8192"}, Digest::of("weights 1")]));
}

#[test]
fn another_dump_format_stops_before_any_field_is_read() {
    let bench = Bench::new();
    let mut members = bench.members();
    let later = reseal(&bench.dump.text().replace("dump_format: 1", "dump_format: 2"));
    for text in [later, "---\ndump_format: 0\nshape: new\n---\n".into()] {
        assert_eq!(Dump::parse(&text).unwrap_err().kind(), ErrorKind::UnsupportedVersion);
        members.insert("dump.md".into(), text.into());
        refused(bench.replay_zip(zip(&members)), ReplayStage::Integrity, ErrorKind::UnsupportedVersion);
    }
    let other_kernel = bench.dump.text().replace("kernel_version: \"", "kernel_version: \"9");
    Dump::parse(reseal(&other_kernel)).unwrap();
}

#[test]
fn an_outcome_hash_that_does_not_follow_from_the_inputs_is_refused() {
    let bench = Bench::new();
    let (text, fields) = (bench.dump.text(), fields(bench.dump.text()));
    for key in ["prompt_hash", "pipeline_hash", "material", "policy_hash", "log_hash", "expression", "outcome_hash"] {
        let error = Dump::parse(text.replace(fields[key].as_str().unwrap(), &Digest::of("x").to_string())).unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Corrupt, "HASH_MISMATCH"), "{key}");
    }
}

#[test]
fn a_dump_reads_the_same_as_an_editor_saves_it() {
    let bench = Bench::new();
    let text = bench.dump.text();
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [text.replace('\n', "\r\n"), format!("\u{feff}{text}"), text.replace('\n', " \n"), text.trim().into()];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(Dump::parse(bytes).unwrap(), bench.dump);
    }
}

#[test]
fn a_hosts_text_stays_text_in_the_markdown() {
    let bench = Bench::new();
    let odd = "a\n* [seed]: 1\n<b>[x](y) `z` \"q\" \\ \u{1b}[2J\u{202e}\u{2028} é😀";
    // The two keys sort one way by code point and the other way by UTF-16 code unit.
    let environment =
        Environment::new().with_parameter(odd, odd).with_parameter("😀", "").with_parameter("\u{ff21}", "");
    let run = bench.host.clone().environment(environment).run(id("dsl://agent/think"));
    let run = run.fixed_clock(Timestamp::UNIX_EPOCH, Duration::ZERO).start().unwrap();
    let dump = bench.archive.load_dump(bench.archive.dump(run.id()).unwrap().id()).unwrap();
    assert_eq!(dump.text().lines().count(), bench.dump.text().lines().count());
    assert!(!dump.text().contains(['<', '`', '(', '\u{1b}', '\u{202e}', '\u{2028}']), "{}", dump.text());
    assert_eq!(fields(dump.text())["inference_parameters"][odd], odd);
    assert_eq!(reseal(dump.text()), dump.text());
    bench.replay_zip(bench.bundle_of(dump.id()).unwrap()).unwrap();
}
