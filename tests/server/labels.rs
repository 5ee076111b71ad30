//! Giving labels, and finding what has them.

use serde_json::{Value, json};

use crate::support::{ALL, RECORDS, User, World, column, id, plan, stream, subject, text};

/// Each write that can give labels, in the namespace `ns`. The plan comes before its run.
fn writes(ns: &str, labels: &[&str]) -> [(String, &'static str, Value); 4] {
    [
        ("/rom/dsl".into(), "plans.propose", json!({"id": format!("dsl://{ns}/plan"), "plan": plan(&[])})),
        ("/rom/history".into(), "histories.save", json!({"id": format!("history://{ns}/chat"), "content": RECORDS})),
        (format!("/rom/dsl/{ns}/plan"), "launch.start", json!({"run_id": ns, "wait_ms": 10_000})),
        ("/streams".into(), "appending.append", json!({"id": format!("stream://{ns}/log"), "events": ["a"], "at": 0})),
    ]
    .map(|(path, operation, mut arguments)| {
        arguments["labels"] = labels.into();
        (path, operation, arguments)
    })
}

/// Makes the [`writes`], and gives their entries.
fn write_all(user: &User, ns: &str, labels: &[&str]) -> [String; 4] {
    writes(ns, labels)
        .map(|(path, operation, arguments)| text(&user.drive(&path, operation, arguments)["entry"]).into())
}

fn labelled(user: &User, label: &str) -> Vec<Value> {
    user.all("/", "finding.labelled", json!({"label": label, "limit": 1}))
}

#[test]
fn labels_come_with_a_write_its_repetition_or_later_and_filter_every_list() {
    let world = World::new();
    let server = world.serve("");
    let user = server.user("admin");
    write_all(&user, "other", &["a=2"]);
    let entries = write_all(&user, "team", &["a=1"]);
    assert_eq!(write_all(&user, "team", &["b=1"]), entries);
    for entry in &entries {
        let added = [(); 2].map(|()| user.ok(entry, "labelling.label", json!({"label": "c=1"})));
        assert_eq!(added, [true, false]);
        assert_eq!(user.ok(entry, "labels.labels", json!({})), json!(["a=1", "b=1", "c=1"]), "{entry}");
    }

    let [plan, chat, run, log] = entries.each_ref().map(String::as_str);
    assert_eq!(column(&labelled(&user, "a=1"), "entry"), [plan, chat, log, run]);
    assert!(labelled(&user, "a=3").is_empty());
    for (path, operation, expected) in [
        ("/rom", "collection.list", vec![plan, chat]),
        ("/rom/dsl/team", "collection.list", vec![plan]),
        ("/runs", "runs.list", vec![run]),
        ("/streams", "streams.list", vec![log]),
    ] {
        let listed = |labels: [&str; 2]| user.all(path, operation, json!({"labels": labels, "limit": 1}));
        assert_eq!(column(&listed(["c=1", "a=1"]), "entry"), expected);
        assert!(listed(["c=1", "a=2"]).is_empty(), "{operation}");
    }
    assert_eq!(user.ok("/runs", "runs.list", json!({"labels": ["a=1"], "status": "failed"})), json!({"items": []}));
}

#[test]
fn no_write_gives_a_label_without_the_right() {
    let world = World::new();
    let server = world.serve(&subject("writer", &["read", "propose", "run", "append"], &["team"]));
    let user = server.user("writer");
    write_all(&user, "team", &[]);
    let before = world.archive.checkpoint().unwrap();
    for (path, operation, arguments) in writes("team", &["expires=now"]) {
        assert_eq!(user.problem(&path, operation, arguments)["code"], "PERMISSION_DENIED", "{operation}");
    }
    assert_eq!(world.archive.checkpoint().unwrap(), before);
}

#[test]
fn a_label_leads_to_nothing_in_another_namespace() {
    let world = World::new();
    let server = world.serve(&subject("member", ALL, &["team"]));
    let (admin, member) = (server.user("admin"), server.user("member"));
    let [_, _, hidden_run, _] = write_all(&admin, "secret", &["shared=1", "hidden=1"]);
    let [_, _, own_run, _] = write_all(&member, "team", &["shared=1"]);
    for run in [&hidden_run, &own_run] {
        let dump = admin.ok(run, "control.dump", json!({}));
        admin.ok(text(&dump["entry"]), "labelling.label", json!({"label": "shared=1"}));
    }
    // This run is of the member's plan, and is hidden only by its material.
    let notes = world.material("material://secret/notes", "notes");
    let pins = world.host.run(id("dsl://team/plan")).id("secret-pin".parse().unwrap()).material(notes).start().unwrap();
    world.archive.label(pins.id(), &"shared=1".parse().unwrap()).unwrap();
    world.archive.labelling(["shared=1".parse().unwrap()]).append(&stream("team-secret/log"), "a").unwrap();

    assert_eq!((labelled(&member, "shared=1").len(), labelled(&admin, "shared=1").len()), (5, 12));
    for (path, operation, count) in [
        ("/", "finding.labelled", 5),
        ("/rom", "collection.list", 3),
        ("/runs", "runs.list", 1),
        ("/streams", "streams.list", 1),
    ] {
        let ask = |label: &str| {
            member.ok(path, operation, if path == "/" { json!({"label": label}) } else { json!({"labels": [label]}) })
        };
        assert_eq!(ask("hidden=1"), ask("unused=1"));
        let page = ask("shared=1");
        assert!(page["items"].as_array().unwrap().len() == count && !page.to_string().contains("secret"), "{page}");
    }
    assert_eq!(member.call("/runs/secret-pin", "labelling.label", json!({"label": "a=1"})).0, 404);
}
