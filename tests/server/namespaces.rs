//! What lies outside a subject's namespaces is not there.

use romdb::{Digest, Proof};
use serde_json::{Value, json};

use crate::rights::{Case, cases, world};
use crate::support::{ALL, User, World, assert_says, column, id, plan, subject, text};

fn member() -> String {
    subject("member", ALL, &["team"])
}

fn takes_every_namespace(operation: &str) -> bool {
    ["audit.", "holds.", "holding."].iter().any(|interface| operation.starts_with(interface))
}

#[test]
fn every_operation_answers_as_if_another_namespace_did_not_exist() {
    let (world, other) = (world(), world());
    let (hidden, own) = (cases(&world, "secret"), cases(&world, "team"));
    cases(&other, "team");
    let (server, without) = (world.serve(&member()), other.serve(&member()));
    let (user, unaware) = (server.user("member"), without.user("member"));

    let before = world.archive.checkpoint().unwrap();
    let mut aimed = 0;
    for Case { path, operation, arguments, .. } in hidden {
        if format!("{path}{arguments}").contains("secret") {
            let answer = user.call(&path, operation, arguments.clone());
            assert_eq!(answer, unaware.call(&path, operation, arguments), "{operation} on {path}");
            let refusal = if takes_every_namespace(operation) { 403 } else { 404 };
            assert!(answer.0 == refusal || answer.1["result"]["value"]["code"] == "PERMISSION_DENIED", "{answer:?}");
            assert_eq!(user.observe(&path, 3), unaware.observe(&path, 3));
            aimed += 1;
        }
    }
    assert!(aimed > 20);
    assert_eq!(user.observe("/", 9), unaware.observe("/", 9));
    assert_eq!(world.archive.checkpoint().unwrap(), before);

    for Case { path, operation, arguments, .. } in own {
        if takes_every_namespace(operation) {
            assert_eq!(user.call(&path, operation, arguments).0, 403);
        } else {
            let answer = user.ok(&path, operation, arguments);
            assert!(!answer.to_string().contains("secret"), "{operation} gave {answer}");
        }
    }
    assert_eq!(user.ok("/streams", "kind.namespaces", json!({})), json!({"items": ["/streams/team"]}));
    for prefix in ["s", "secret/", "team/../secret/"] {
        assert_eq!(user.ok("/streams", "streams.list", json!({"prefix": prefix})), json!({"items": []}));
    }
    let listed = user.all("/rom", "collection.list", json!({"limit": 1}));
    assert!(column(&listed, "id").iter().all(|id| id.contains("://team")), "{listed:?}");
    assert!(column(&listed, "id").iter().any(|id| id.starts_with("dump://team-look/")));
    for prefix in ["dsl/secret", "dsl/team/../secret/", "dump/secret"] {
        assert_eq!(user.ok("/rom", "collection.list", json!({"prefix": prefix})), json!({"items": []}));
    }
    assert_eq!(user.ok("/rom", "collection.search", json!({"pattern": "secret"})), json!({"items": []}));
    assert_ne!(server.user("admin").ok("/rom", "collection.search", json!({"pattern": "secret"}))["items"], json!([]));
}

#[test]
fn a_digest_leads_only_to_a_name_that_may_be_read() {
    let world = World::new();
    let (hidden, shared) =
        (world.material("material://secret/a", "hidden"), world.material("material://secret/b", "shared"));
    world.material("material://team/copy", "shared");
    let server = world.serve(&member());
    let user = server.user("member");

    assert_eq!(user.observe(&format!("/rom/{hidden}"), 0), user.observe(&format!("/rom/{}", Digest::of("none")), 0));
    assert_eq!(user.ok(&format!("/rom/{shared}"), "rom.info", json!({}))["id"], "material://team/copy");
    let proof = user.ok(&format!("/rom/{shared}"), "rom.prove", json!({}));
    let proven = text(&proof).parse::<Proof>().unwrap().check(world.archive.verifier_key(), b"shared").unwrap();
    assert_eq!(proven.id, id("material://team/copy"));
}

#[test]
fn a_proof_shows_no_other_rom_of_its_commit() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let world = World::new();
    let mut batch = world.archive.batch();
    for name in ["material://secret/a", "material://team/b", "material://secret/c"] {
        batch.add_material(&id(name), name).unwrap();
    }
    batch.commit().unwrap();
    let proof = world.serve(&member()).user("member").ok("/rom/material/team/b", "rom.prove", json!({}));
    let extra = text(&proof).lines().find_map(|line| line.strip_prefix("extra ")).unwrap();
    let leaves = String::from_utf8(BASE64_STANDARD.decode(extra).unwrap()).unwrap();
    assert!(leaves.contains("material://team/b") && !leaves.contains("secret"), "{leaves}");
}

#[test]
fn a_plan_or_a_run_is_no_way_into_another_namespace() {
    let world = World::new();
    world.plan("dsl://secret/inner", &["gate"]);
    world.plan("dsl://team/wrapper", &["dsl://secret/inner"]);
    world.plan("dsl://team/plain", &["gate"]);
    let notes = world.material("material://secret/notes", "notes");
    world.run("dsl://team/wrapper", "calls");
    let pins = world.host.run(id("dsl://team/plain")).id("pins".parse().unwrap()).material(notes).start().unwrap();
    world.archive.dump_as(pins.id(), &id("dump://team/of-hidden")).unwrap();
    world.run("dsl://team/plain", "open");
    let server = world.serve(&member());
    let user = server.user("member");

    let same_but_for_name = |ask: &dyn Fn(&str) -> Value, hidden: &str, missing: &str| {
        assert_eq!(ask(hidden).to_string().replace(hidden, missing), ask(missing).to_string());
    };
    let propose = |callee: &str| {
        user.problem("/rom/dsl", "plans.propose", json!({"id": "dsl://team/new", "plan": plan(&[callee])}))
    };
    same_but_for_name(&propose, "dsl://secret/inner", "dsl://secret/never");
    let pin = |rom: &str| user.problem("/rom/dsl/team/plain", "launch.start", json!({"materials": [rom]}));
    same_but_for_name(&pin, "material://secret/notes", "material://secret/never");
    same_but_for_name(&pin, &notes.to_string(), &Digest::of("never").to_string());
    let reject = |gate: &str| user.problem("/runs/open", "approval.reject", json!({"gate": gate}));
    same_but_for_name(&reject, "calls:1", "never:1");

    assert_says(&propose("dsl://team/wrapper"), "is not saved");
    assert_says(&user.problem("/rom/dsl/team/wrapper", "launch.start", json!({})), "is not saved");
    assert_eq!(user.ok("/rom/dsl/team/wrapper", "plan.callees", json!({})), json!([]));
    assert_eq!(user.ok("/rom/dsl/team/wrapper", "plan.runs", json!({})), json!({"items": []}));
    assert_eq!(column(&user.all("/rom/dsl/team/plain", "plan.runs", json!({})), "run"), ["open"]);
    assert_eq!(column(&user.all("/runs", "runs.list", json!({})), "run"), ["open"]);
    for path in ["/runs/calls", "/runs/pins", "/rom/dump/team", "/rom/dump/team/of-hidden"] {
        assert_eq!((user.observe(path, 0).0, server.user("admin").observe(path, 0).0), (404, 200), "{path}");
    }
}

#[test]
fn a_chosen_run_id_is_safe_to_repeat_and_never_meets_a_hidden_run() {
    let world = World::new();
    world.plan("dsl://secret/plan", &["Send"]);
    world.plan("dsl://team/plan", &[]);
    world.run("dsl://secret/plan", "nightly");
    let server = world.serve(&member());
    let start = |user: User| user.drive("/rom/dsl/team/plan", "launch.start", json!({"run_id": "nightly"}));

    let first = start(server.user("member"));
    assert!(text(&first["run"]).starts_with("nightly.") && first["status"] == "succeeded", "{first}");
    assert_eq!(start(server.user("member")), first);
}

#[test]
fn a_chosen_run_id_names_one_run_for_every_subject_and_when_it_is_passed_back() {
    let world = World::new();
    world.plan("dsl://team/plan", &["Send"]);
    world.plan("dsl://secret/plan", &["Send"]);
    let server = world.serve(&(member() + &subject("colleague", ALL, &["team"])));
    let start = |name, namespace, id: &str| {
        let path = format!("/rom/dsl/{namespace}/plan");
        text(&server.user(name).drive(&path, "launch.start", json!({"run_id": id}))["run"]).to_owned()
    };

    let run = start("member", "team", "order-17");
    assert_eq!(run, format!("order-17.{:.12}", Digest::of("team").to_hex()));
    for (name, id) in [("colleague", "order-17"), ("admin", "order-17"), ("member", &run)] {
        assert_eq!(start(name, "team", id), run);
    }
    assert_eq!(world.archive.runs().count(), 1);
    let hidden = start("admin", "secret", "order-17");
    assert!(hidden != run && start("member", "team", &hidden) != hidden);
    let long = json!({"run_id": "x".repeat(228)});
    assert_says(&server.user("member").problem("/rom/dsl/team/plan", "launch.start", long), "227 bytes");
}

#[test]
fn the_id_of_a_hidden_run_in_the_same_namespace_confirms_no_guess_at_its_input() {
    let world = World::new();
    world.plan("dsl://team/plan", &[]);
    world.material("material://secret/notes", "notes");
    let (server, path) = (world.serve(&member()), "/rom/dsl/team/plan");
    let hidden = json!({"run_id": "r", "input": {"pin": "4711"}, "materials": ["material://secret/notes"]});
    server.user("admin").drive(path, "launch.start", hidden);

    let guess =
        |pin| server.user("member").problem(path, "launch.start", json!({"run_id": "r", "input": {"pin": pin}}));
    assert_eq!(guess("4711"), guess("0000"));
    assert_eq!(guess("4711")["kind"], "conflict");
}

#[test]
fn erasing_a_hidden_run_does_not_show_it_or_its_dump() {
    let world = World::new();
    world.plan("dsl://team/plan", &[]);
    let notes = world.material("material://secret/notes", "notes");
    let run = world.host.run(id("dsl://team/plan")).id("pins".parse().unwrap()).material(notes).start().unwrap();
    world.archive.dump_as(run.id(), &id("dump://team/of-hidden")).unwrap();
    world.archive.erase([run.id().clone()], &romdb::EraseOptions::new("asked to")).unwrap();
    let server = world.serve(&member());
    let user = server.user("member");

    assert_eq!(user.ok("/runs", "runs.list", json!({})), json!({"items": []}));
    assert_eq!(user.ok("/rom/dsl/team/plan", "plan.runs", json!({})), json!({"items": []}));
    for path in ["/runs/pins", "/rom/dump/team/of-hidden"] {
        assert_eq!((user.observe(path, 0).0, server.user("admin").observe(path, 0).0), (404, 200), "{path}");
    }
}
