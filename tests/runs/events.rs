//! What a run tells its host: events as JSON, and warnings through `tracing`.

use romdb::{Effect, RunId};
use serde_json::{Value as Json, json};

use crate::support::*;

#[test]
fn events_serialize_with_their_names_calls_and_results() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let plan = save(&host, "p", [call_with("Set", json!({"k": "v"})), suspend(), call("Fail")]);
    let id: RunId = "r".parse().unwrap();
    approve(&host, &host.run(plan).id(id.clone()).start().unwrap());

    let mut events = Vec::<Json>::new();
    let keep = |progress: &romdb::Progress<'_>| {
        events.push(json!(progress));
        Ok(())
    };
    bench.archive.timeline(&id, keep).unwrap();
    let names: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(names.join(" "), "started calling returned suspended decided resumed calling returned ended");
    let call = json!({
        "capability": "Set", "number": 1, "id": bench.calls()[0].id(), "args": {"k": "v"}, "input": {},
        "served_by": null, "changed": null,
    });
    let returned = json!({
        "run": "r", "time": events[2]["time"], "by": "root", "signed_by": "root", "steps": 1,
        "event": "returned", "call": call, "output": {"k": "v"}, "error": null,
    });
    assert_eq!(events[2], returned);
    assert_eq!(events[4]["decision"]["verdict"], "approved");
    assert_eq!((&events[8]["output"], &events[8]["error"]["code"]), (&Json::Null, &json!("FAILED")));
}

#[cfg(all(unix, any(feature = "server", feature = "mcp")))]
#[test]
fn a_recovery_a_kill_and_a_call_in_doubt_are_logged_without_the_runs_content() {
    use romdb::{Config, Host, Status};

    let bench = Bench::new();
    let toml = "[capability.Slow]\ncommand = ['sh', '-c', 'cat >&2; sleep 60']\ntimeout = '200ms'";
    let host = Host::new(&bench.archive).config(&Config::parse(toml, bench.folder.path()).unwrap());
    let run = host.run(save(&host, "p", [call("Slow")])).id("logged".parse().unwrap()).input([("card", "hunter2")]);
    let id = run.begin().unwrap().id().clone();

    // The subscriber is global because `tracing` caches, across threads, whether anyone listens to an event.
    let path = bench.folder.path().join("log");
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(std::fs::File::create(&path).unwrap());
    tracing::subscriber::set_global_default(subscriber.finish()).unwrap();
    assert_eq!(host.resume(&id).unwrap().status(), &Status::InDoubt);
    let log = std::fs::read_to_string(path).unwrap();
    for words in
        ["driver had died run=logged", r#"process group program="sh""#, r#"run=logged capability="Slow" call=1"#]
    {
        assert!(log.contains(words), "{words}: {log}");
    }
    assert!(!log.contains("hunter2"), "{log}");
}
