//! Runs with many gates, whose earlier segments are spared by recaps.

use std::time::Duration;

use romdb::{Answer, Archive, Effect, ErrorKind, Host, OpenOptions, Replayer, Role, Run, Status, VerifyOptions};
use serde_json::json;

use crate::support::*;

#[test]
fn a_run_of_many_gates_of_every_kind_goes_on_as_its_full_records_say() {
    let bench = Bench::new();
    let asked = std::sync::atomic::AtomicBool::new(false);
    let host = bench.host(Effect::Idempotent).capability("Ask", move |call| {
        match asked.fetch_xor(true, std::sync::atomic::Ordering::Relaxed) {
            false => Err(romdb::CallError::new("SUSPENDED", format!("call {}", call.number()))),
            true => Ok(call.input().with("asked", call.id().repeat(5))),
        }
    });
    save(&host, "inner", [until(90.0, 2, [call("Count"), suspend()]), call("Ask")]);
    save(&host, "middle", [repeat(2, [call("dsl://t/inner")]), call("Clear")]);
    let long = call_with("Set", json!({"long": "x".repeat(300)}));
    let plan = save(&host, "p", [repeat(5, [call("dsl://t/middle"), long, suspend()]), suspend()]);
    let run = host.run(plan).input([("order", "A-17")]);
    let mut run = run.fixed_clock("2026-06-04T00:00:00Z".parse().unwrap(), Duration::from_secs(1)).start().unwrap();

    let (reviewer, mut decisions) = (bench.member("reviewer", Role::Approve).acting_as("alice"), Vec::new());
    while let Some(gate) = run.gate() {
        let number = gate.number();
        let input = match number % 5 {
            0 => json!({"dsl_rom_name": null, "order": null}),
            1 => json!({"dsl_rom_path": "by hand", "note": number.to_string().repeat(300)}),
            _ => json!({}),
        };
        let answer = Answer::approve_with_json(format!("reason {number}"), input.to_string().as_bytes()).unwrap();
        // A request is derived from recaps, and deep verification derives it again from the full records.
        let approved = match number % 2 {
            0 => bench.archive.submit(&bench.archive.gate(gate).unwrap().sign(answer, &Bench::root()).unwrap()),
            _ => reviewer.decide(gate, answer),
        };
        decisions.push(approved.unwrap().decisions().last().unwrap().clone());
        run = host.resume(run.id()).unwrap();
        assert_eq!(run.decisions(), decisions);
    }
    assert_eq!((run.status(), decisions.len()), (&Status::Succeeded, 36));
    assert_eq!(run.log_hash(), Some(bench.archive.run_log(run.id()).unwrap().hash()));
    let dump = bench.archive.dump(run.id()).unwrap();
    assert_eq!(Replayer::offline().replay(&bench.archive, dump.id()).unwrap().output(), run.output());
    bench.verify();
}

/// A run that `host` has driven to gate 18 of 20. The decision on gate 2 has the reason `the second`.
fn far_along(host: &Host) -> Run {
    let mut run = host.run(save(host, "p", [repeat(20, [suspend(), call("Count")])])).start().unwrap();
    for number in 1..18 {
        host.archive().approve(run.gate().unwrap(), if number == 2 { "the second" } else { "" }).unwrap();
        run = host.resume(run.id()).unwrap();
    }
    run
}

fn counting(bench: &Bench, archive: &Archive) -> Host {
    Host::new(archive).register("Count", bench.noted(Effect::Once))
}

/// Damage to a segment shows whether anything reads it.
#[test]
fn early_segments_are_read_only_by_audits_and_by_a_driver_whose_key_did_not_check_them() {
    let bench = Bench::new();
    let keys = [2, 3].map(|seed| romdb::Key::from_seed(&[seed; 32]));
    for (name, key) in ["first", "second"].into_iter().zip(&keys) {
        bench.archive.add_key(name, key.public_key(), &[Role::Write, Role::Approve]).unwrap();
    }
    let (options, path) =
        (OpenOptions::new().trust(bench.archive.verifier_key().clone()), bench.folder.path().join("copy"));
    let first = options.clone().open(bench.archive.path(), keys[0].clone()).unwrap();
    let run = far_along(&counting(&bench, &first));

    let file = std::fs::read(bench.archive.path()).unwrap();
    let marker = regex::bytes::Regex::new(r#""reason":"the second","salt""#).unwrap();
    std::fs::write(&path, marker.replace_all(&file, br#""reason":"the sec0nd","salt""#)).unwrap();
    let [first, second] = keys.map(|key| options.clone().open(&path, key).unwrap());
    assert!(!first.verify_with(&VerifyOptions::new()).unwrap().is_ok());
    refused(first.run_log(run.id()), ErrorKind::Corrupt, "digest");

    assert_eq!(second.run(run.id()).unwrap(), run);
    let request = second.gate(run.gate().unwrap()).unwrap();
    second.submit(&request.sign(Answer::approve(""), &Bench::root()).unwrap()).unwrap();
    refused(counting(&bench, &second).resume(run.id()), ErrorKind::Corrupt, "digest");
    let next = counting(&bench, &first).resume(run.id()).unwrap();
    assert_eq!(first.gate(next.gate().unwrap()).unwrap().value().get("n"), Some("18"));
}

#[test]
fn a_stolen_key_behind_a_recap_still_stops_the_run() {
    for stolen in ["reviewer", "bot"] {
        let bench = Bench::new();
        let (reviewer, bot) = (bench.member("reviewer", Role::Approve), bench.member("bot", Role::Write));
        let host = bench.host(Effect::Once);
        let mut run = host.run(save(&host, "p", [repeat(20, [suspend(), call("Count")])])).start().unwrap();
        let theft = bench.archive.checkpoint().unwrap().size();
        reviewer.approve(run.gate().unwrap(), "").unwrap();
        run = counting(&bench, &bot).resume(run.id()).unwrap();
        for _ in 0..16 {
            run = approve(&host, &run);
        }
        bench.archive.approve(run.gate().unwrap(), "").unwrap();

        bench.archive.revoke_key_since(stolen, theft).unwrap();
        refused(host.resume(run.id()), ErrorKind::Untrusted, stolen);
        refused(bench.archive.run(run.id()), ErrorKind::Untrusted, stolen);
        assert_eq!(bench.calls().len(), 17);
        drop((reviewer, bot));
        bench.archive.erase([run.id().clone()], &romdb::EraseOptions::new("stolen")).unwrap();
    }
}

#[test]
fn drivers_with_different_keys_can_take_turns() {
    let bench = Bench::new();
    let hosts = ["first", "second"].map(|name| counting(&bench, &bench.member(name, Role::Write)));
    let mut run = hosts[0].run(save(&hosts[0], "p", [repeat(26, [suspend(), call("Count")])])).start().unwrap();
    while let Some(gate) = run.gate() {
        bench.archive.approve(gate, "").unwrap();
        run = hosts[gate.number() as usize / 3 % 2].resume(run.id()).unwrap();
    }
    assert_eq!((run.output().unwrap().get("n"), run.decisions().len()), (Some("26"), 26));
    bench.verify();
}
