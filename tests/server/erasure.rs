//! Erasing and holding, and how little of either a subject with some namespaces gets to know.

use base64::prelude::{BASE64_STANDARD, Engine};
use romdb::{EraseOptions, HoldTarget, Host, Key, Label, OpenOptions, Role};
use serde_json::{Value, json};

use crate::support::{ALL, User, World, assert_says, id, stream, subject, text};

fn customer() -> Label {
    "customer=1".parse().unwrap()
}

/// Two streams and a material of one customer, in each of the namespaces `team` and `secret`.
fn world() -> World {
    let world = World::new();
    let archive = world.archive.labelling([customer()]);
    for ns in ["team", "secret"] {
        archive.save_material(&id(&format!("material://{ns}/form")), "the same form").unwrap();
        for name in ["a", "b"] {
            archive.append_all(&stream(&format!("{ns}/{name}")), ["zero", "one", "two"]).unwrap();
        }
    }
    world
}

fn with_reason(mut arguments: Value) -> Value {
    arguments["reason"] = "asked to".into();
    arguments
}

#[track_caller]
fn erase(user: &User, arguments: Value) -> Value {
    user.ok("/", "erasure.erase", with_reason(arguments))
}

#[track_caller]
fn refusal(user: &User, arguments: Value) -> Value {
    user.problem("/", "erasure.erase", with_reason(arguments))
}

fn erased_events(world: &World) -> Vec<u64> {
    world.archive.streams("").map(|info| info.unwrap().erased).collect()
}

#[test]
fn erasure_goes_by_range_id_age_or_label_and_a_dry_run_gives_the_librarys_report() {
    let world = world();
    let server = world.serve("");
    let (user, before) = (server.user("admin"), world.archive.checkpoint().unwrap());
    let preview = world.archive.erase_dry_run([customer()], &EraseOptions::new("asked to")).unwrap();
    assert_eq!(erase(&user, json!({"labels": [customer()], "dry_run": true})), json!(preview));
    assert_eq!(erase(&user, json!({"older_than": "1d"}))["streams"], json!([]));
    assert_eq!(world.archive.checkpoint().unwrap(), before);

    erase(&user, json!({"ids": ["stream://secret/a"], "start": 1, "end": 2}));
    erase(&user, json!({"ids": ["stream://secret/b"]}));
    erase(&user, json!({"older_than": "0s", "scope": "stream://team/a"}));
    assert_eq!(erased_events(&world), [1, 3, 3, 0]);
    assert_eq!(erase(&user, json!({"labels": [customer()]}))["roms"].as_array().unwrap().len(), 2);
    assert_eq!(erased_events(&world), [3; 4]);
    assert!(world.archive.ledger(before.size()).next().unwrap().unwrap().json().contains(r#""by":"admin""#));
    assert_eq!(user.ok("/ledger", "audit.verify", json!({}))["ok"], true);
}

#[test]
fn an_erasure_that_is_unclear_erases_nothing_and_says_what_to_choose() {
    let world = world();
    let (server, before) = (world.serve(""), world.archive.checkpoint().unwrap());
    let user = server.user("admin");
    for (arguments, words) in [
        (json!({}), "give either"),
        (json!({"ids": []}), "give either"),
        (json!({"scope": "stream://team/"}), "give either"),
        (json!({"ids": ["stream://team/a"], "older_than": "1d"}), "give either"),
        (json!({"ids": ["stream://team/a"], "scope": "stream://team/"}), "give either"),
        (json!({"labels": [customer()], "end": 1}), "give either"),
        (json!({"labels": [], "scope": "stream://team/"}), "`labels` is empty"),
        (json!({"ids": ["stream://team/a"], "start": 1}), "both `start` and `end`"),
        (json!({"ids": ["stream://team/a"], "start": 2, "end": 1}), "has no event"),
        (json!({"older_than": "6m"}), "minutes or months"),
        (json!({"ids": ["material://team/form"]}), "the same bytes are in material://secret/form"),
    ] {
        assert_says(&refusal(&user, arguments), words);
    }
    assert_eq!(world.archive.checkpoint().unwrap(), before);
    let report = erase(&user, json!({"ids": ["material://team/form"], "this_name": true}));
    assert_eq!(report["kept_by"], json!(["material://secret/form"]));
}

#[test]
fn a_hold_stops_an_erasure_until_it_is_released() {
    let world = world();
    let server = world.serve("");
    let user = server.user("admin");
    for target in [json!({"id": "stream://team/a"}), json!({"label": "case=9"}), json!({"least_age": "0s"})] {
        assert_eq!([(); 2].map(|()| user.ok("/", "holding.hold", with_reason(target.clone()))), [true, false]);
    }
    let holds = user.all("/", "holds.holds", json!({"limit": 1}));
    assert_eq!((json!(holds), text(&holds[2]["placed_by"])), (json!(world.archive.holds().unwrap()), "admin"));
    assert_says(&user.problem("/", "holding.hold", with_reason(json!({}))), "exactly one");

    assert_eq!(refusal(&user, json!({"labels": [customer()]}))["code"], "HELD");
    assert_eq!(erased_events(&world), [0; 4]);
    assert_says(&erase(&user, json!({"labels": [customer()], "skip_held": true}))["left"], "stream://team/a is held");
    assert_eq!(user.ok("/", "holding.release", with_reason(json!({"id": "stream://team/a"}))), json!([holds[0]]));
    assert_eq!(erase(&user, json!({"labels": [customer()]}))["streams"], json!(["stream://team/a"]));
}

#[test]
fn a_right_does_not_stand_in_for_the_role_of_the_servers_key() {
    for roles in [&[Role::Write][..], &[Role::Write, Role::Erase]] {
        let (mut world, key) = (world(), Key::generate().unwrap());
        world.archive.add_key("service", key.public_key(), roles).unwrap();
        world.archive.hold(stream("team/b"), "case 9").unwrap();
        let trust = OpenOptions::new().trust(world.archive.verifier_key().clone());
        world.host = Host::new(&trust.open(world.archive.path(), key).unwrap());
        let server = world.serve("");
        let user = server.user("admin");

        for operation in ["holding.hold", "holding.release"] {
            assert_says(
                &user.problem("/", operation, with_reason(json!({"id": "stream://team/b"}))),
                "only the root key",
            );
        }
        let arguments = json!({"ids": ["stream://team/a"]});
        if roles.contains(&Role::Erase) {
            assert_eq!(erase(&user, arguments)["streams"], json!(["stream://team/a"]));
        } else {
            assert_says(
                &refusal(&user, arguments),
                "this server cannot erase: the key `service` lacks the role `erase`",
            );
        }
    }
}

#[test]
fn a_subject_with_some_namespaces_erases_only_its_own_streams() {
    let world = world();
    world.plan("dsl://team/plan", &[]);
    world.run("dsl://team/plan", "own");
    let server = world.serve(&subject("member", ALL, &["team"]));
    let (member, before) = (server.user("member"), world.archive.checkpoint().unwrap());
    let denied = refusal(&member, json!({"labels": [customer()]}));
    assert_eq!(denied["code"], "PERMISSION_DENIED");
    let digest = romdb::Digest::of("the same form").to_string();
    for id in ["stream://secret/a", "stream://secret/none", "material://team/form", &digest, "own"] {
        assert_eq!(refusal(&member, json!({"ids": ["stream://team/a", id]})), denied, "{id}");
    }
    for scope in ["", "stream://", "stream://team", "stream://secret/", "stream:///team/", "material://team/", "own"] {
        assert_eq!(refusal(&member, json!({"older_than": "0s", "scope": scope})), denied, "{scope}");
    }
    for scope in ["stream://team/../secret/", "stream://team/../secret/a"] {
        refusal(&member, json!({"older_than": "0s", "scope": scope}));
    }
    world.archive.label(stream("secret/a"), &"hidden=1".parse().unwrap()).unwrap();
    let by_label = |label| refusal(&member, json!({"labels": [label], "scope": "stream://team/"})).to_string();
    assert_eq!(by_label("hidden=1").replace("hidden", "unused"), by_label("unused=1"));
    assert_eq!(world.archive.checkpoint().unwrap().size(), before.size() + 2);

    let report = erase(&member, json!({"labels": [customer()], "scope": "stream://team/"}));
    assert_eq!(report["streams"], json!(["stream://team/a", "stream://team/b"]));
    assert_eq!(erased_events(&world), [0, 0, 3, 3]);
    assert!(!report.to_string().contains("secret"), "{report}");
}

#[test]
fn a_subject_with_some_namespaces_learns_no_reason_of_a_hold_and_no_path_of_the_server() {
    let world = world();
    world.archive.label(stream("team/a"), &"case=9".parse().unwrap()).unwrap();
    world.archive.hold("case=9".parse::<Label>().unwrap(), "secret is suing").unwrap();
    world.archive.hold(HoldTarget::LeastAge("0s".parse().unwrap()), "secret asked for it").unwrap();
    std::fs::create_dir(world.archive.path().with_extension("romdb.pull")).unwrap();
    let server = world.serve(&subject("member", ALL, &["team"]));
    let (member, admin) = (server.user("member"), server.user("admin"));

    let all = json!({"labels": [customer()], "scope": "stream://team/"});
    let held = refusal(&member, all.clone());
    assert!(held["code"] == "HELD" && !held.to_string().contains("secret"), "{held}");
    assert_says(&refusal(&admin, all), "secret is suing");

    let rest = json!({"labels": [customer()], "scope": "stream://team/", "skip_held": true, "dry_run": true});
    let (own, whole) = (erase(&member, rest.clone()), erase(&admin, rest));
    assert_eq!((&own["left"][0]["id"], &own["streams"]), (&json!("stream://team/a"), &json!(["stream://team/b"])));
    assert_says(&own["mirrors_unknown"], "ask the server's operator");
    for words in ["secret is suing", "archive.romdb.pull"] {
        assert!(whole.to_string().contains(words) && !own.to_string().contains(words), "{own}\n{whole}");
    }
}

#[test]
fn no_proof_shows_a_leaf_of_another_namespace() {
    let world = World::new();
    let (earlier, archive) = (world.archive.checkpoint().unwrap(), &world.archive);
    let mut batch = archive.labelling(["secret=1".parse().unwrap()]).batch();
    batch.add_material(&id("material://team/form"), "form").unwrap();
    for name in ["secret/a", "team/a", "secret/b"] {
        batch.append(&stream(name), "event").unwrap();
    }
    batch.commit().unwrap();
    archive.erase([stream("secret/a")], &EraseOptions::new("secret left")).unwrap();
    archive.hold(stream("secret/b"), "secret is suing").unwrap();
    archive.release(stream("secret/b"), "secret has won").unwrap();
    let server = world.serve(&subject("member", &["read"], &["team"]));

    for (path, operation, arguments) in [
        ("/streams/team/a", "stream.prove", json!({"seq": 0})),
        ("/rom/material/team/form", "rom.prove", json!({})),
        ("/ledger", "ledger.prove_since", json!({"checkpoint": earlier})),
    ] {
        let proof = server.user("member").ok(path, operation, arguments);
        let decoded = text(&proof).split_whitespace().filter_map(|word| BASE64_STANDARD.decode(word).ok());
        let shown = format!("{proof}{}", String::from_utf8_lossy(&decoded.flatten().collect::<Vec<_>>()));
        assert!(!shown.contains("secret") && (path == "/ledger" || shown.contains("://team/")), "{shown}");
    }
}
