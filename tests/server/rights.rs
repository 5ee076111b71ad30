//! Every operation, with every right missing.

use std::collections::BTreeSet;

use romdb::{Answer, Call, CallError, History, HistoryOptions, Key, Role};
use serde_json::{Value, json};

use crate::support::{ALL, RECORDS, User, World, assert_says, id, plan, stream, subject, text};
use crate::wire::parsed;

/// A call that succeeds for a subject with `rights` in the fixture's namespace.
pub struct Case {
    pub path: String,
    pub operation: &'static str,
    pub arguments: Value,
    pub rights: Vec<&'static str>,
}

pub fn world() -> World {
    let mut world = World::new();
    world.host = world.host.capability("Pay", |_: &Call| Err(CallError::unknown("the line went dead")));
    world
}

/// Fills the namespace `ns`, with runs named after it, and gives a call of every operation there is.
pub fn cases(world: &World, ns: &str) -> Vec<Case> {
    let (archive, main) = (&world.archive, format!("dsl://{ns}/main"));
    let gated = plan(&["gate", "Send"]).replace("review", ns);
    world.host.save_plan(&id(&format!("dsl://{ns}/gated")), gated).unwrap();
    world.plan(&main, &[&format!("dsl://{ns}/gated")]);
    world.plan(&format!("dsl://{ns}/pay"), &["Pay"]);
    let chat = History::from_bytes(&id(&format!("history://{ns}/chat")), RECORDS.as_bytes(), &HistoryOptions::new());
    archive.save_history(chat.unwrap()).unwrap();
    let [looked, _, _, submitted, _] =
        ["look", "approve", "reject", "submit", "cancel"].map(|name| world.run(&main, &format!("{ns}-{name}")));
    let doubted = world.run(&format!("dsl://{ns}/pay"), &format!("{ns}-settle"));
    let settlement = json!({"call": doubted.call_in_doubt().unwrap().id, "fail": "LOST", "wait_ms": 10_000});
    let dump = archive.dump(looked.id()).unwrap();
    let labelled = archive.labelling(["customer=1".parse().unwrap()]);
    let [log, gone, held] =
        ["log", "gone", "held"].map(|name| labelled.append(&stream(&format!("{ns}/{name}")), ns).unwrap().stream);
    archive.hold(&held, ns).unwrap();
    let key = Key::generate().unwrap();
    archive
        .add_key(&format!("offline-{}", archive.checkpoint().unwrap().size()), key.public_key(), &[Role::Approve])
        .unwrap();
    let decision = archive.gate(submitted.gate().unwrap()).unwrap().sign(Answer::approve("signed"), &key).unwrap();

    let (main, run) = (&format!("/rom/dsl/{ns}/main"), |name: &str| format!("/runs/{ns}-{name}"));
    let dump = &format!("/rom/dump/{}/{}", dump.id().namespace(), dump.id().name());
    let log_path = &format!("/streams/{ns}/log");
    let case = |path: &str, operation, arguments, rights: &'static str| Case {
        path: path.into(),
        operation,
        arguments,
        rights: rights.split_whitespace().collect(),
    };
    let reading = [
        (&*format!("/rom/dsl/{ns}"), "collection.list"),
        ("/rom/dsl", "kind.namespaces"),
        (main, "rom.info"),
        (main, "rom.read"),
        (main, "rom.prove"),
        (main, "plan.callees"),
        (main, "plan.runs"),
        (&format!("/rom/history/{ns}/chat"), "history.records"),
        (dump, "dump.run"),
        (dump, "dump.bundle"),
        ("/runs", "runs.list"),
        ("/runs", "runs.newest"),
        ("/runs", "runs.waiting"),
        ("/", "browsing.browse"),
        (&run("look"), "run.inspect"),
        (&run("look"), "run.gate"),
        (&run("look"), "run.log"),
        (&run("look"), "run.timeline"),
        (&run("look"), "run.plan"),
        (&run("look"), "run.dumps"),
        (&format!("/streams/{ns}"), "streams.list"),
        (log_path, "stream.info"),
        (log_path, "stream.events"),
        (log_path, "labels.labels"),
        ("/", "holds.holds"),
        ("/ledger", "ledger.checkpoint"),
        ("/ledger", "audit.verify"),
        ("/ledger", "audit.leaves"),
        ("/ledger", "audit.begin_verification"),
        ("/ledger", "audit.verification"),
        ("/ledger", "audit.usage"),
        ("/ledger", "audit.erasures"),
        ("/ledger", "audit.keys"),
    ]
    .map(|(path, operation)| case(path, operation, json!({}), "read"));
    let others = [
        case("/", "archive.about", json!({}), ""),
        case("/", "browsing.find", json!({"text": "e"}), "read"),
        case("/rom", "collection.search", json!({"pattern": "."}), "read"),
        case("/ledger", "ledger.prove_since", json!({"checkpoint": archive.checkpoint().unwrap()}), "read"),
        case("/rom/dsl", "plans.guide", json!({}), "propose"),
        case("/rom/dsl", "plans.validate", json!({"plan": plan(&["Send"])}), "propose"),
        case("/rom/dsl", "plans.propose", json!({"id": format!("dsl://{ns}/new"), "plan": plan(&[])}), "propose"),
        case(
            "/rom/history",
            "histories.save",
            json!({"id": format!("history://{ns}/new"), "content": RECORDS}),
            "propose",
        ),
        case(main, "launch.start", json!({"wait_ms": 10_000}), "read run"),
        case(&run("look"), "control.resume", json!({}), "read run"),
        case(&run("look"), "control.dump", json!({}), "read run"),
        case(&run("cancel"), "control.cancel", json!({}), "read run"),
        case(&run("approve"), "approval.approve", json!({"gate": format!("{ns}-approve:1")}), "read approve"),
        case(&run("reject"), "approval.reject", json!({"gate": format!("{ns}-reject:1")}), "read approve"),
        case(&run("submit"), "approval.submit", json!({"decision": json!(decision).to_string()}), "read approve"),
        case(&run("settle"), "approval.settle", settlement, "read run approve"),
        case("/streams", "appending.append", json!({"id": log, "events": ["more"]}), "append"),
        case(log_path, "stream.read", json!({"seq": 0}), "read"),
        case(log_path, "stream.prove", json!({"seq": 0}), "read"),
        case(log_path, "labelling.label", json!({"label": "a=1"}), "read label"),
        case("/", "finding.labelled", json!({"label": "customer=1"}), "read"),
        case("/", "erasure.erase", json!({"ids": [gone], "reason": "asked to"}), "read erase"),
        case("/", "holding.hold", json!({"id": log, "reason": "case 9"}), "read hold"),
        case("/", "holding.release", json!({"id": held, "reason": "case closed"}), "read hold"),
    ];
    reading.into_iter().chain(others).collect()
}

/// The operations that `user` is shown at `path`, as `INTERFACE.OPERATION`.
fn offered(user: &User, path: &str) -> Vec<String> {
    let mut operations = Vec::new();
    for interface in user.observe(path, 0).1["object"]["interfaces"].as_array().into_iter().flatten() {
        let request = json!({"interface": interface}).to_string();
        let (_, fetched) = parsed(user.connect().post("/v1/fetch_interface", request.as_bytes()));
        let declared = fetched["descriptor"]["operations"].as_array().unwrap().iter();
        operations
            .extend(declared.map(|operation| format!("{}.{}", text(&interface["name"]), text(&operation["name"]))));
    }
    operations
}

#[test]
fn the_cases_cover_every_published_operation_and_the_manual_has_each() {
    let world = world();
    let (cases, server) = (cases(&world, "team"), world.serve(""));
    let published: BTreeSet<_> = cases.iter().flat_map(|case| offered(&server.user("admin"), &case.path)).collect();
    // An original takes an import. The library's own tests of the operations cover it.
    let covered = cases.iter().map(|case| case.operation).chain(["history.original"]);
    assert_eq!(published, covered.map(str::to_owned).collect());
    for operation in published {
        let (interface, operation) = operation.split_once('.').unwrap();
        let manual = include_str!("../../docs/server-reference.md");
        let mut rows = manual.lines().filter(|row| row.starts_with(&format!("| `{interface}` ")));
        assert!(
            rows.any(|row| row.contains(&format!("`{operation}("))),
            "docs/server-reference.md lacks {interface}.{operation}"
        );
    }
}

#[test]
fn each_operation_takes_exactly_its_rights() {
    let world = world();
    let cases = cases(&world, "team");
    // What each case takes, and every right but one.
    let all_but = |missing: &&str| Vec::from_iter(ALL.iter().copied().filter(|right| right != missing));
    let sets = BTreeSet::from_iter(cases.iter().map(|case| case.rights.clone()).chain(ALL.iter().map(all_but)));
    let name = |rights: &[&str]| format!("may-{}", rights.join("-"));
    let server = world.serve(&sets.iter().map(|rights| subject(&name(rights), rights, &["*"])).collect::<String>());

    let before = world.archive.checkpoint().unwrap();
    for Case { path, operation, arguments, rights } in &cases {
        for held in sets.iter().filter(|held| !rights.iter().all(|right| held.contains(right))) {
            let user = server.user(&name(held));
            let (status, body) = user.call(path, operation, arguments.clone());
            match status {
                404 => assert!(!held.contains(&"read"), "{operation} with {held:?}"),
                403 => assert_eq!(body["error"]["code"], "permission_denied"),
                _ => assert_eq!(body["result"]["value"]["code"], "PERMISSION_DENIED", "{operation} with {held:?}"),
            }
            assert!(status == 200 || !offered(&user, path).contains(&operation.to_string()), "{operation} is offered");
        }
    }
    assert_eq!(world.archive.checkpoint().unwrap(), before);

    for Case { path, operation, arguments, rights } in cases {
        server.user(&name(&rights)).ok(&path, operation, arguments);
    }
    assert_says(
        &server.user("may-read").call("/rom/dsl/team/main", "launch.start", json!({})).1,
        "lacks the right `run`",
    );
}

#[test]
fn one_who_may_not_read_learns_nothing_from_proposing() {
    let world = World::new();
    let digest = world.plan("dsl://team/taken", &["Send"]);
    let server = world.serve(&subject("blind", &["propose"], &["*"]));
    let blind = server.user("blind");

    let conflict = blind.problem("/rom/dsl", "plans.propose", json!({"id": "dsl://team/taken", "plan": plan(&[])}));
    assert_eq!(conflict["kind"], "conflict");
    assert!(!conflict.to_string().contains(&digest.to_hex()[..8]), "{conflict}");
    assert_says(
        &blind.problem("/rom/dsl", "plans.validate", json!({"plan": plan(&["dsl://team/taken"])})),
        "is not saved",
    );
    assert!(!blind.observe("/", 9).1.to_string().contains("team"));
}

#[test]
fn a_subject_approves_its_own_run_only_if_the_configuration_allows_it() {
    let world = World::new();
    world.plan("dsl://team/gated", &["gate"]);
    let server = world.serve(&(subject("solo", ALL, &["*"]) + "approve_own = true"));
    let start =
        |name: &str| world.host.acting_as(name).run(id("dsl://team/gated")).id(name.parse().unwrap()).start().unwrap();
    let (admin, _, _) = (server.user("admin"), start("admin"), start("solo"));

    assert_says(&admin.problem("/runs/admin", "approval.approve", json!({"gate": "admin:1"})), "a run that it started");
    // Naming its own gate on someone else's run does not get around that rule.
    assert_says(&admin.problem("/runs/solo", "approval.approve", json!({"gate": "admin:1"})), "not a gate of run solo");
    assert_eq!(admin.ok("/runs/admin", "approval.reject", json!({"gate": "admin:1"}))["status"], "rejected");
    assert_eq!(
        server.user("solo").ok("/runs/solo", "approval.approve", json!({"gate": "solo:1"}))["status"],
        "approved"
    );
}

#[test]
fn a_key_with_the_starters_name_does_not_approve_through_submit() {
    let world = World::new();
    world.plan("dsl://team/gated", &["gate"]);
    let server = world.serve(&subject("alice", ALL, &["team"]));
    let run = server.user("alice").drive("/rom/dsl/team/gated", "launch.start", json!({}));
    let request = world.archive.gate(&text(&run["gate"]).parse().unwrap()).unwrap();
    let signed_by = |name| {
        let key = Key::generate().unwrap();
        world.archive.add_key(name, key.public_key(), &[Role::Approve]).unwrap();
        json!({"decision": json!(request.sign(Answer::approve(""), &key).unwrap()).to_string()})
    };

    let (path, own) = (text(&run["entry"]), signed_by("alice"));
    for courier in ["alice", "admin"] {
        assert_says(&server.user(courier).problem(path, "approval.submit", own.clone()), "a run that alice started");
    }
    assert_eq!(server.user("alice").ok(path, "approval.submit", signed_by("bob"))["status"], "approved");
}

#[test]
fn a_subject_settles_its_own_run_only_if_the_configuration_allows_it() {
    let world = world();
    world.plan("dsl://team/pay", &["Pay"]);
    let server = world.serve(&(subject("solo", ALL, &["*"]) + "approve_own = true"));
    let settle = |name| {
        let run = server.user(name).drive("/rom/dsl/team/pay", "launch.start", json!({}));
        let settlement = json!({"call": run["call_in_doubt"]["id"], "result": {"amount": "9000"}});
        server.user(name).call(text(&run["entry"]), "approval.settle", settlement).1["result"].take()
    };
    assert_says(&settle("admin"), "may not settle a call of a run that it started");
    assert_eq!(settle("solo")["$case"], "ok");
}
