//! Roles, rotation and theft.

use romdb::{Answer, EraseOptions, ErrorKind, Gate, Status};
use serde_json::json;

use crate::forger::Forgery;
use crate::site::*;

fn gate() -> Gate {
    "waiting:1".parse().unwrap()
}

#[test]
fn each_key_can_do_only_what_its_role_allows() {
    let allowed = |who: Who| {
        let site = Site::new();
        let (archive, new_key) = (site.open(who), romdb::Key::from_seed(&[9; 32]).public_key());
        let outcomes = [
            ("save", archive.save_material(&id("material://t/new"), "new").map(drop)),
            ("run", start(&archive, "new", POLICY).map(drop)),
            ("approve", archive.approve(&gate(), "fine").map(drop)),
            ("add", archive.add_key("new", new_key, &[romdb::Role::Write])),
            ("revoke", archive.revoke_key("reviewer")),
            ("erase", archive.erase([id(CHAT)], &EraseOptions::new("request 2")).map(drop)),
        ];
        assert!(site.verified().distrusted().is_empty());
        let is_allowed = |outcome: &romdb::Result<()>| {
            outcome.as_ref().inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Untrusted, "{error}")).is_ok()
        };
        outcomes.into_iter().filter(|(_, outcome)| is_allowed(outcome)).map(|(name, _)| name).collect::<Vec<_>>()
    };
    assert_eq!(allowed(Who::Root), ["save", "run", "approve", "add", "revoke", "erase"]);
    assert_eq!(allowed(Who::Writer), ["save", "run"]);
    assert_eq!(allowed(Who::Approver), ["approve"]);
    assert_eq!(allowed(Who::Retired), [""; 0]);
    assert_eq!(allowed(Who::Stranger), [""; 0]);
}

#[test]
fn a_decision_signed_elsewhere_by_a_write_key_is_refused() {
    let site = Site::new();
    let decision = site.reader().gate(&gate()).unwrap().sign(Answer::approve("fine"), &Who::Writer.key()).unwrap();
    assert_eq!(kind(site.open(Who::Root).submit(&decision)), ErrorKind::Untrusted);
}

#[test]
fn rotation_stops_an_open_handle_and_leaves_old_plans_and_runs_usable() {
    let site = Site::new();
    let (old, root) = (site.open(Who::Writer), site.open(Who::Root));
    old.save_material(&id("material://t/before"), "before").unwrap();
    root.add_key("new-bot", Who::Stranger.key().public_key(), &[romdb::Role::Write]).unwrap();
    root.revoke_key("build-bot").unwrap();
    assert_eq!(old.save_material(&id("material://t/after"), "after").unwrap_err().code(), "KEY_REVOKED");

    let new = site.open(Who::Stranger);
    assert_eq!(start(&new, "again", "material://t/before").unwrap().started_by(), "new-bot");
    site.open(Who::Approver).approve(&gate(), "fine").unwrap();
    assert_eq!(*host(&new).resume(gate().run()).unwrap().status(), Status::Succeeded);
    assert_eq!(site.verified().distrusted(), []);
}

#[test]
fn what_a_stolen_key_wrote_is_listed_apart_and_not_acted_on_until_it_is_saved_again() {
    let site = Site::new();
    let root = site.open(Who::Root);
    root.revoke_key_since("build-bot", root.info(id(POLICY)).unwrap().index()).unwrap();
    assert_eq!(affected(site.verified().distrusted()), ["done", CHAT, POLICY, "waiting"]);
    let verified = site.run_json(&["verify"]).exits(4);
    assert_eq!(verified.json()["distrusted"][0]["affects"], json!(["done", CHAT, POLICY, "waiting"]));
    assert!(verified.json()["ok"] == false && verified.error()["code"] == "KEY_REVOKED");
    assert_eq!(kind(start(&root, "new", POLICY)), ErrorKind::Untrusted);
    assert_eq!(kind(root.approve(&gate(), "fine")), ErrorKind::Untrusted);
    assert_eq!(kind(root.prove(id(POLICY))), ErrorKind::Untrusted);
    site.error(&["get", POLICY], 4);
    assert!(root.load_plan(id(PLAN)).is_ok(), "it was saved before the theft");

    assert_eq!(kind(root.save_material(&id(POLICY), "other bytes")), ErrorKind::Conflict);
    assert!(root.save_material(&id(POLICY), POLICY_TEXT).unwrap().created());
    start(&root, "new", POLICY).unwrap();
    assert_eq!(root.prove(id(POLICY)).unwrap().check(&trust(), POLICY_TEXT.as_bytes()).unwrap().key_name, "root");

    root.erase([id(CHAT)], &EraseOptions::new("planted")).unwrap();
    root.erase([run_id("waiting")], &EraseOptions::new("planted")).unwrap();
    let report = site.verified();
    assert_eq!((report.roms(), affected(report.distrusted())), (5, vec!["done"]));
    assert!(!contains(&site.bytes(), CHAT_TEXT));
    assert_eq!(kind(report.into_result()), ErrorKind::Untrusted);

    root.erase([run_id("done")], &EraseOptions::new("planted")).unwrap();
    assert!(site.verified().is_ok());
    assert_eq!(site.json(&["verify", "--deep"])["distrusted"], json!([]));
}

#[test]
fn what_a_stolen_key_wrote_stops_no_backup_or_compaction() {
    let site = Site::new();
    site.open(Who::Root).revoke_key_since("build-bot", 0).unwrap();
    site.ok(&["compact"]);
    assert!(site.run(&["backup", "copy.romdb"]).exits(0).stderr.contains("stolen key"));
    let [original, copy] = ["archive.romdb", "copy.romdb"].map(|db| site.run_json(&["verify", "--db", db]).exits(4));
    assert_eq!(copy.json(), original.json());
    assert_eq!(copy.json()["faults"], json!([]));
}

#[test]
fn an_approval_by_a_stolen_key_opens_no_gate_whoever_delivered_it() {
    let site = Site::new();
    let (writer, root) = (site.open(Who::Writer), site.open(Who::Root));
    let stolen_at = root.checkpoint().unwrap().size();
    let decision = writer.gate(&gate()).unwrap().sign(Answer::approve("fine"), &Who::Approver.key()).unwrap();
    writer.submit(&decision).unwrap();
    root.revoke_key_since("reviewer", stolen_at).unwrap();
    assert_eq!(kind(host(&writer).resume(gate().run())), ErrorKind::Untrusted);
    assert_eq!(affected(site.verified().distrusted()), ["waiting"]);
    assert!(!site.verified().is_ok());

    // The run can never go on, so it must not keep its ROMs from being erased.
    drop(writer);
    assert_eq!(root.erase([id(NOTES)], &EraseOptions::new("request 2")).unwrap().used_by, [run_id("waiting")]);
}

#[test]
fn keys_are_made_added_listed_and_revoked_from_the_command_line() {
    let (site, trust) = (Site::new(), trust().to_string());
    let key = site.json(&["key", "new", "bot.pem"])["public_key"].as_str().unwrap().to_owned();
    site.error(&["key", "new", "bot.pem"], 5);
    let as_bot = |args: &[&str]| site.run_json(&[&["--key", "bot.pem", "--trust", &trust], args].concat());
    assert_eq!(as_bot(&["key", "show"]).json(), json!({"public_key": key, "verifier_key": trust}));
    let put = |name| as_bot(&["put", name, site.write("file", name)]);
    put("material://t/early").exits(4);

    let add = |key: &str, name, role| site.run_json(&["key", "add", key, "--name", name, "--role", role]);
    let weak = format!("ed25519:01{}", "0".repeat(62));
    for (key, name, role) in [
        (&*key, "root", "write"),
        (&key, "reviewer", "write"),
        (&key, " bot", "write"),
        (&key, "bot\u{1b}[2J", "write"),
        (&key, "bot", "admin"),
        (&weak, "bot", "write"),
        (&key[..20], "bot", "write"),
    ] {
        add(key, name, role).exits(5);
    }
    assert_eq!(add(&key, "bot", "approve,write").exits(0).json()["roles"], json!(["write", "approve"]));
    let checkpoint = site.ok(&["checkpoint"]);
    add(&key, "bot", "write,approve").exits(0);
    add(&key, "bot", "write").exits(5);
    assert_eq!(site.ok(&["checkpoint"]), checkpoint);
    put("material://t/first").exits(0);

    site.error(&["key", "revoke", "root"], 5);
    site.error(&["key", "revoke", "nobody"], 6);
    site.error(&["key", "revoke", "bot", "--since", "100000"], 5);
    let revoked = site.json(&["key", "revoke", "bot"]);
    assert_eq!(put("material://t/late").exits(4).error()["code"], "KEY_REVOKED");
    add(&key, "bot", "write,approve").exits(5);
    let listed = site.lines(&["key", "ls"]);
    let names: Vec<_> = listed.iter().map(|key| &key["name"]).collect();
    assert_eq!(names, ["root", "build-bot", "reviewer", "retired", "bot"]);
    assert_eq!(listed[4], revoked);

    // A revocation can be moved earlier, never later.
    assert_eq!(site.json(&["key", "revoke", "bot", "--since", "3"])["revoked"], 3);
    assert_eq!(site.json(&["key", "revoke", "bot"])["revoked"], 3);
}

#[test]
fn a_later_role_grants_nothing_and_outlives_a_change_to_the_keys() {
    let site = Site::new();
    Forgery::edit(&site.db(), |forgery| {
        let (mut leaf, key) = (forgery.find(json!({"kind": "keys"})).leaf.clone(), Who::Stranger.key().public_key());
        let entry = json!({"added": forgery.0.len(), "key": key, "name": "auditor", "roles": ["approve", "audit"]});
        leaf["keys"].as_array_mut().unwrap().push(entry);
        forgery.commit(&Who::Root.key(), leaf, None);
    });
    let (root, auditor) = (site.open(Who::Root), site.open(Who::Stranger));
    assert_eq!(kind(auditor.save_material(&id("material://t/new"), "new")), ErrorKind::Untrusted);
    auditor.approve(&gate(), "fine").unwrap();
    let added_again = root.add_key("auditor", Who::Stranger.key().public_key(), &[romdb::Role::Approve]);
    assert_eq!(kind(added_again), ErrorKind::Conflict);
    root.revoke_key("auditor").unwrap();
    drop((root, auditor, site.verified()));
    let entry = Forgery::read(&site.db()).find(json!({"kind": "keys"})).leaf["keys"][3].take();
    assert_eq!((&entry["roles"], entry["revoked"].is_u64()), (&json!(["approve", "audit"]), true));
}
