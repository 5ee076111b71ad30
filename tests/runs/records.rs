//! A second reader of run records, which knows only what `docs/run-records.md` says.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use romdb::{Approval, CallError, Capability, Digest, Effect, Host, Settlement};
use serde_json::Value as Json;

use crate::support::*;

/// The run of the page's example. Gives the id of its second call.
fn refund(bench: &Bench) -> String {
    let invoice = "One teapot. ".repeat(30);
    let output = [("invoice", &*invoice), ("receipt", "R-1")].into();
    let look_up = Capability::new(move |call| Ok(call.input().with("invoice", &*invoice)));
    let refund = Capability::new(|_| Err(CallError::unknown("the connection was lost")));
    let host = Host::new(&bench.archive)
        .register("LookUp", look_up.effect(Effect::Idempotent))
        .register("Refund", refund.approval(Approval::Required));
    let plan = save(&host, "refund", [until(60.0, 1, [call("LookUp")]), suspend(), call("Refund")]);
    let run = host.run(plan).id("r".parse().unwrap()).input([("order", "A-17")]);
    let run = run.fixed_clock("2026-06-04T09:30:00Z".parse().unwrap(), Duration::from_millis(500)).start().unwrap();
    let doubted = approve(&host, &run).call_in_doubt().unwrap().id.clone();
    host.settle(run.id(), &doubted, Settlement::Result(output)).unwrap();
    doubted
}

fn leaf_hash(leaf: &str) -> String {
    Digest::of(format!("\0{leaf}")).to_string()
}

fn canonical(json: &Json) -> String {
    serde_json_canonicalizer::to_string(json).unwrap()
}

/// Whether `line` is `pattern` with some text for each ellipsis.
fn fits(line: &str, pattern: &str) -> bool {
    let pattern = format!("^{}$", regex::escape(pattern).replace('…', r#"[^"]+"#));
    regex::Regex::new(&pattern).unwrap().is_match(line)
}

fn check_decision(decision: &Json, leaf: &Json) {
    let [origin, gate, suspension, verdict, key, signature] =
        ["origin", "gate", "leaf", "verdict", "key", "signature"].map(|name| decision[name].as_str().unwrap());
    assert_eq!((&decision["leaf"], &decision["key"]), (&leaf["prev"], &leaf["decider"]));
    let details = Digest::of(canonical(&decision["details"]));
    let statement = format!("romdb decision v1\n{origin}\n{gate}\n{suspension}\n{verdict}\n{details}\n");
    let key = const_hex::decode_to_array(key.strip_prefix("ed25519:").unwrap()).unwrap();
    let signature = ed25519_dalek::Signature::from_slice(&BASE64_STANDARD.decode(signature).unwrap()).unwrap();
    ed25519_dalek::VerifyingKey::from_bytes(&key).unwrap().verify_strict(statement.as_bytes(), &signature).unwrap();
}

#[test]
fn the_stored_records_are_those_that_the_page_describes() {
    let bench = Bench::new();
    let call_id = refund(&bench);
    let leaves: Vec<_> = bench.archive.ledger(0).map(|entry| entry.unwrap().json().to_owned()).collect();
    assert_eq!(call_id, Digest::of(format!("romdb call v1\n{}\nr\n2\n", leaf_hash(&leaves[0]))).to_hex());

    // So few bytes fit one pack, so each segment is in the file in one piece.
    let Bench { archive, folder, .. } = bench;
    drop(archive);
    let file = std::fs::read(folder.path().join("archive.romdb")).unwrap();
    let headers = regex::bytes::Regex::new(r#"\{("decided":\d+,)?"format":1,"salt":"[0-9a-f]{32}"\}\n"#).unwrap();
    let (mut records, mut prev, mut decided) = (Vec::new(), Json::Null, Json::Null);
    for text in leaves.iter().filter(|leaf| leaf.contains(r#""kind":"run""#)) {
        let leaf: Json = serde_json::from_str(text).unwrap();
        assert_eq!(leaf["prev"], std::mem::replace(&mut prev, leaf_hash(text).into()));
        let size = leaf["size"].as_u64().unwrap() as usize;
        let mut candidates = headers.find_iter(&file).filter_map(|header| file[header.start()..].get(..size));
        let segment = candidates.find(|bytes| leaf["digest"] == Digest::of(bytes).to_string()).unwrap();
        let (header, lines) = str::from_utf8(segment).unwrap().split_once('\n').unwrap();
        assert_eq!(serde_json::from_str::<Json>(header).unwrap()["decided"], decided);
        for line in lines.lines() {
            let record: Json = serde_json::from_str(line).unwrap();
            assert_eq!(line, canonical(&record));
            if let Some(decision) = record.get("decision") {
                check_decision(decision, &leaf);
                decided = leaf["seq"].clone();
            }
            records.push(line);
        }
    }

    // Where segments end depends on the machine's speed, so only the records are compared.
    let (_, example) = include_str!("../../docs/run-records.md").split_once("```jsonl").unwrap();
    let shown: Vec<_> =
        example.lines().filter(|line| line.starts_with('{') && !line.contains(r#""format":1,"salt""#)).collect();
    assert_eq!(records.len(), shown.len(), "{records:#?}");
    for (line, pattern) in records.into_iter().zip(shown) {
        assert!(fits(line, pattern), "stored {line}\nshown  {pattern}");
    }
}
