//! The release's archive, bundle and remote, taken up by a host of today.

use std::sync::{Arc, Mutex};

use romdb::{
    Archive, Bundle, Call, Capability, Decision, Effect, ErrorKind, Host, OpenOptions, Provider, Settlement, StatusKind,
};

use super::copy;
use crate::common::Scratch;
use crate::release::{assert_verifies, id, key, load_every_rom, open, run, verifier_key};

/// A host like the one that made the runs, and the calls that it gets.
fn host(archive: &Archive) -> (Host, Arc<Mutex<Vec<&'static str>>>) {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let provider = Provider::new("local", "tiny").quantization_profile("fp16").capacity("context_tokens", "8192");
    let mut host = Host::new(archive).provider(provider.probe(|| Ok("weights".into())));
    for (name, effect) in [("LookUp", Effect::Idempotent), ("Draft", Effect::Pure), ("Send", Effect::Once)] {
        let calls = calls.clone();
        let capability = Capability::new(move |call: &Call| {
            calls.lock().unwrap().push(name);
            Ok(call.input().with(name, "done"))
        });
        host = host.register(name, capability.effect(effect));
    }
    (host, calls)
}

/// Takes every unfinished run to its end, and checks which calls that makes.
fn finish_the_runs(scratch: &Scratch, is_copy: bool) {
    let archive = open(scratch, "builder");
    let (host, calls) = host(&archive);
    let called = || std::mem::take(&mut *calls.lock().unwrap()).join(" ");
    // The log hashes differ, as each run has its own clock reading.
    let steps = |name| archive.run_log(&run(name)).unwrap().entries().map(|entry| entry.label).collect::<Vec<_>>();
    // In a copy, a run stops before the `once` call that the original may have made.
    let finish = |name| {
        let resumed = host.resume(&run(name)).unwrap();
        assert_eq!(resumed.call_in_doubt().is_some(), is_copy);
        let retried = resumed.call_in_doubt().map(|call| host.settle(&run(name), &call.id, Settlement::Retry).unwrap());
        assert_eq!(retried.unwrap_or(resumed).status().kind(), StatusKind::Succeeded);
    };

    archive.submit(&Decision::from_json(&scratch.read("decision.json")).unwrap()).unwrap();
    for name in ["suspended", "approved"] {
        finish(name);
        assert_eq!(called(), "Send");
    }
    for (name, repeated) in [("interrupted", "Draft"), ("crashed", "LookUp Draft")] {
        assert_eq!(host.resume(&run(name)).unwrap().status().kind(), StatusKind::Suspended);
        assert_eq!(called(), repeated);
        open(scratch, "reviewer").approve(&format!("{name}:1").parse().unwrap(), "reads well").unwrap();
        finish(name);
        assert_eq!((called(), steps(name)), ("Send".into(), steps("succeeded")));
    }
    for name in ["succeeded", "settled", "failed", "rejected", "cancelled", "in-doubt"] {
        host.resume(&run(name)).unwrap();
        assert_eq!(called(), "");
    }
    let call = archive.run(&run("in-doubt")).unwrap().call_in_doubt().unwrap().id.clone();
    let settled = host.settle(&run("in-doubt"), &call, Settlement::Retry).unwrap();
    assert_eq!(settled.status().kind(), StatusKind::Succeeded);
    assert_eq!((called(), steps("in-doubt")), ("Send".into(), steps("succeeded")));
    assert_verifies(&archive);
}

#[test]
fn every_rom_loads_unless_it_is_erased_or_distrusted() {
    let scratch = copy();
    let archive = open(&scratch, "builder");
    assert_verifies(&archive);
    let loads = load_every_rom(&scratch, &archive);
    let refused = Vec::from_iter(loads.iter().filter_map(|load| load.err()));
    assert_eq!((loads.len(), refused), (17, vec![ErrorKind::Erased, ErrorKind::Erased, ErrorKind::Untrusted]));
}

#[test]
fn unfinished_runs_go_on_and_repeat_no_recorded_call() {
    finish_the_runs(&copy(), false);
}

#[test]
fn the_bundle_and_the_dumps_replay() {
    let scratch = copy();
    let archive = open(&scratch, "builder");
    let (host, calls) = host(&archive);
    let bundle = Bundle::open(scratch.path("succeeded.zip")).unwrap();
    let bundled = host.replayer().replay_bundle(&bundle, &verifier_key(&scratch)).unwrap();
    let stored = host.replayer().replay(&archive, id("dump://shop/succeeded")).unwrap();
    assert_eq!(bundled.outcome_hash(), stored.outcome_hash());
    host.replayer().replay(&archive, id("dump://shop/suspended")).unwrap();
    assert_eq!(*calls.lock().unwrap(), ["Draft"; 3]);

    let again = archive.dump_as(&run("succeeded"), &id("dump://shop/succeeded")).unwrap();
    assert!(!again.created(), "the same run gives the same dump");
}

#[test]
fn revocations_and_erasures_still_hold() {
    let scratch = copy();
    for name in ["retired", "stolen"] {
        let options = OpenOptions::new().trust(verifier_key(&scratch));
        let saved = options.open(scratch.db(), key(name)).and_then(|it| it.save_material(&id("material://t/a"), "a"));
        assert_eq!(saved.unwrap_err().kind(), ErrorKind::Untrusted);
    }
    let saved = open(&scratch, "builder").save_material(&id("material://t/a"), "A secret that was erased.\n");
    assert_eq!(saved.unwrap_err().kind(), ErrorKind::Erased);
}

#[cfg(feature = "s3")]
#[test]
fn the_remote_gives_the_same_archive_and_takes_more() {
    let scratch = copy();
    let url = url::Url::from_file_path(scratch.path("remote")).unwrap();
    let json = |args: &[&str]| scratch.json(&[args, &["--trust", "@verifier.key"]].concat());
    // The archive holds a ROM that a stolen key signed.
    let verify = || scratch.run_json(&["verify", "--trust", "@verifier.key"]).exits(4).json();
    let released = verify();
    assert_eq!(released["faults"], serde_json::json!([]));
    std::fs::remove_file(scratch.db()).unwrap();
    json(&["pull", url.as_str(), "--take-over", "--key", "builder.pem"]);
    assert_eq!(verify(), released);

    finish_the_runs(&scratch, true);
    let pushed = json(&["push", url.as_str()]);
    assert_eq!(json(&["pull", url.as_str(), "--db", "follower.romdb"])["checkpoint"], pushed["checkpoint"]);
    assert_ne!(pushed["checkpoint"], released["checkpoint"]);
}
