//! What the server says of keys, and what it refuses when one is stolen or nothing pins the archive.

use romdb::{Archive, Digest, EraseOptions, Host, Key, OpenOptions, Role};
use serde_json::json;

use crate::support::{World, assert_says, id, stream, subject, text};

/// A handle with a new key of this name, and the ledger index from which it signs.
fn with_key(world: &World, name: &str) -> (Archive, u64) {
    let (key, archive) = (Key::generate().unwrap(), &world.archive);
    archive.add_key(name, key.public_key(), &[Role::Write, Role::Approve]).unwrap();
    let handle = OpenOptions::new().trust(archive.verifier_key().clone()).open(archive.path(), key).unwrap();
    (handle, archive.checkpoint().unwrap().size())
}

#[test]
fn the_signing_key_is_shown_wherever_a_subject_is() {
    let world = World::new();
    world.plan("dsl://team/gated", &["gate"]);
    let pretender = with_key(&world, "bot").0.acting_as("root");
    pretender.save_material(&id("material://team/notes"), "notes").unwrap();
    let run = Host::new(&pretender).run(id("dsl://team/gated")).start().unwrap();
    let server = world.serve("");
    let (user, path) = (server.user("admin"), format!("/runs/{}", run.id()));

    assert_eq!(user.ok(&path, "run.gate", json!({}))["signed_by"], "bot");
    pretender.approve(run.gate().unwrap(), "fine").unwrap();
    let summary = user.ok(&path, "run.inspect", json!({}));
    for (shown, field) in [
        (&user.ok("/rom/material/team/notes", "rom.info", json!({})), "saved_by"),
        (&user.all("/rom/material", "collection.list", json!({}))[0], "saved_by"),
        (&user.all("/runs", "runs.list", json!({}))[0], "started_by"),
        (&user.all("/rom/dsl/team/gated", "plan.runs", json!({}))[0], "started_by"),
        (&summary, "started_by"),
        (&summary["decisions"][0], "by"),
    ] {
        assert_eq!([&shown[field], &shown["signed_by"]], ["root", "bot"], "{shown}");
    }
}

#[test]
fn an_event_that_a_stolen_key_signed_is_withheld_and_those_after_it_are_given() {
    let (world, log) = (World::new(), stream("team/log"));
    let (thief, since) = with_key(&world, "stolen");
    thief.append(&log, "forged").unwrap();
    world.archive.append(&log, "true").unwrap();
    let server = world.serve(&subject("member", &["read"], &["team"]));
    let (user, path) = (server.user("member"), "/streams/team/log");
    assert_eq!(user.ok(path, "stream.read", json!({"seq": 0, "length": 1}))["text"], "f");

    world.archive.revoke_key_since("stolen", since).unwrap();
    let items = user.ok(path, "stream.events", json!({}))["items"].take();
    assert_says(&items[0]["problem"], "revoked");
    assert_eq!((items[0].get("text"), text(&items[1]["text"])), (None, "true"));
    for operation in ["stream.read", "stream.prove"] {
        assert_eq!(user.problem(path, operation, json!({"seq": 0}))["kind"], "untrusted");
    }
}

#[test]
fn verify_fails_until_what_a_stolen_key_signed_is_endorsed() {
    let world = World::new();
    let (thief, since) = with_key(&world, "stolen");
    thief.save_material(&id("material://team/notes"), "notes").unwrap();
    world.archive.revoke_key_since("stolen", since).unwrap();
    let server = world.serve("");
    let verify = || server.user("admin").ok("/ledger", "audit.verify", json!({}))["ok"].take();
    assert_eq!(verify(), false);
    world.material("material://team/notes", "notes");
    assert_eq!(verify(), true);
}

#[test]
fn a_digest_leads_to_a_trusted_name_before_an_older_distrusted_one() {
    let world = World::new();
    let (thief, since) = with_key(&world, "stolen");
    thief.save_material(&id("material://team/first"), "notes").unwrap();
    let digest = world.material("material://team/second", "notes");
    world.archive.revoke_key_since("stolen", since).unwrap();
    let server = world.serve("");
    assert_eq!(server.user("admin").ok(&format!("/rom/{digest}"), "rom.read", json!({}))["text"], "notes");
}

#[test]
fn what_a_dump_refers_to_is_read_by_its_digest_under_the_rights_of_its_run() {
    let world = World::new();
    world.plan("dsl://team/plan", &["Send"]);
    let run = world.host.run(id("dsl://team/plan")).prompt("Be brief.").start().unwrap();
    world.archive.dump(run.id()).unwrap();
    let server = world.serve(&(subject("member", &["read"], &["team"]) + &subject("outsider", &["read"], &["other"])));
    let (member, path) = (server.user("member"), format!("/rom/{}", Digest::of("Be brief.")));

    assert_eq!(member.ok(&path, "rom.read", json!({"offset": 3}))["text"], "brief.");
    assert_eq!(member.problem(&path, "rom.read", json!({"expect": Digest::of("")}))["code"], "HASH_MISMATCH");
    assert_says(&member.problem(&path, "rom.prove", json!({})), "dump://");
    // A read that stops early leaves the bytes in the server's memory.
    let begin = || assert_eq!(text(&member.ok(&path, "rom.read", json!({"length": 2}))["text"]), "Be");
    begin();
    let absent = server.user("outsider").observe(&format!("/rom/{}", Digest::of("nothing")), 0);
    assert_eq!((absent.0, server.user("outsider").observe(&path, 0)), (404, absent));

    begin();
    world.archive.erase([run.id().clone()], &EraseOptions::new("asked to")).unwrap();
    for user in [member, server.user("admin")] {
        let (status, body) = user.call(&path, "rom.read", json!({}));
        assert!(status == 404 || body["result"]["value"]["kind"] == "erased", "{body}");
    }
}
