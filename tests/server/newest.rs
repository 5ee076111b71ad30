//! Listing runs by age, and those that wait.

use std::time::Duration;

use romdb::{Archive, Call, Capability, Host, Key, OpenOptions, Role, Server, ServerConfig};
use serde_json::{Value, json};

use crate::browsing::moment;
use crate::rights::world;
use crate::support::{Served, User, column, id, subject};

/// The runs of all pages. They must be the same whatever the size of a page.
#[track_caller]
fn runs(user: &User, operation: &str, mut arguments: Value) -> Vec<String> {
    let [few, many] = [1, 100].map(|limit| {
        arguments["limit"] = json!(limit);
        Vec::from_iter(column(&user.all("/runs", operation, arguments.clone()), "run").into_iter().map(str::to_owned))
    });
    assert_eq!(few, many);
    many
}

#[test]
fn waiting_runs_come_in_the_order_in_which_they_began_to_wait() {
    let mut world = world();
    let late = Capability::new(|call: &Call| Ok(call.input().clone())).approval(romdb::Approval::Each);
    world.host = world.host.register("Late", late.gate_timeout(Duration::ZERO));
    world.plan("dsl://team/late", &["Late"]);
    assert!(world.run("dsl://team/late", "expired").has_expired_gate());
    world.plan("dsl://team/gates", &["gate", "gate"]);
    world.plan("dsl://team/pay", &["Pay"]);
    world.plan("dsl://secret/gate", &["gate"]);
    let [again, approved, cancelled, _] = ["a", "b", "c", "z"].map(|run| world.run("dsl://team/gates", run));
    world.run("dsl://secret/gate", "hidden");
    let doubt = world.run("dsl://team/pay", "doubt");
    for run in [&again, &approved] {
        world.archive.approve(run.gate().unwrap(), "fine").unwrap();
    }
    let resumed_at = moment();
    world.host.resume(again.id()).unwrap();
    let server = world.serve(&subject("member", &["read"], &["team"]));
    let (admin, member) = (server.user("admin"), server.user("member"));
    admin.ok(&format!("/runs/{}", cancelled.id()), "control.cancel", json!({}));

    assert_eq!(runs(&admin, "runs.waiting", json!({})), ["z", "hidden", "doubt", "a"]);
    assert_eq!(runs(&member, "runs.waiting", json!({})), ["z", "doubt", "a"]);
    let rows = member.all("/runs", "runs.waiting", json!({}));
    assert_eq!(column(&rows, "status"), ["suspended", "in_doubt", "suspended"]);
    let since = Vec::from_iter(column(&rows, "waiting_since").iter().map(|time| time.parse().unwrap()));
    assert!(doubt.started_at() <= since[1] && since[1] < resumed_at && resumed_at < since[2]);
    assert!(world.archive.verify().unwrap().is_ok());
}

#[test]
fn the_newest_run_comes_first_under_every_filter() {
    let world = world();
    world.plan("dsl://team/gate", &["gate"]);
    world.plan("dsl://team/send", &["Send"]);
    world.plan("dsl://secret/send", &["Send"]);
    let labelled = world.archive.labelling(["case=1".parse().unwrap()]);
    let labelled = Host::new(&labelled).capability("Send", |call: &Call| Ok(call.input().clone()));
    let start = |host: &Host, plan, run: &str| host.run(id(plan)).id(run.parse().unwrap()).start().unwrap();
    let slow = start(&labelled, "dsl://team/gate", "z-slow");
    world.run("dsl://team/send", "m-old");
    let since = moment();
    start(&labelled, "dsl://secret/send", "m-hidden");
    start(&labelled.acting_as("alice"), "dsl://team/send", "m-alice");
    let until = moment();
    world.run("dsl://team/gate", "a-open");
    world.archive.approve(slow.gate().unwrap(), "fine").unwrap();
    world.host.resume(slow.id()).unwrap();
    labelled.archive().save_material(&id("material://team/no-run"), "x").unwrap();
    let server = world.serve(&subject("member", &["read"], &["team"]));
    let (admin, member) = (server.user("admin"), server.user("member"));

    let cases = [
        (json!({}), "a-open m-alice m-hidden m-old z-slow"),
        (json!({"status": "succeeded"}), "z-slow m-alice m-hidden m-old"),
        (json!({"status": "suspended"}), "a-open"),
        (json!({"status": "failed"}), ""),
        (json!({"plan": "dsl://team/send"}), "m-alice m-old"),
        (json!({"plan": "dsl://secret/send"}), "m-hidden"),
        (json!({"plan": "dsl://team/none"}), ""),
        (json!({"by": "alice"}), "m-alice"),
        (json!({"prefix": "m-"}), "m-alice m-hidden m-old"),
        (json!({"labels": ["case=1"]}), "m-alice m-hidden z-slow"),
        (json!({"labels": ["case=1", "case=2"]}), ""),
        (json!({"labels": ["case=1"], "status": "succeeded", "prefix": "z"}), "z-slow"),
        (json!({"since": since, "until": until}), "m-alice m-hidden"),
        (json!({"until": since, "status": "succeeded"}), "z-slow m-old"),
        (json!({"since": since, "status": "succeeded"}), "m-alice m-hidden"),
    ];
    for is_counted in [false, true] {
        while is_counted && admin.ok("/ledger", "audit.usage", json!({})).get("progress").is_some() {}
        for (arguments, expected) in &cases {
            let mut expected = Vec::from_iter(expected.split_whitespace());
            assert_eq!(runs(&admin, "runs.newest", arguments.clone()), expected, "{arguments}");
            expected.retain(|run| *run != "m-hidden");
            assert_eq!(runs(&member, "runs.newest", arguments.clone()), expected, "{arguments}");
        }
    }
}

#[test]
fn a_run_that_a_stolen_key_wrote_is_listed_as_unreadable() {
    let (world, key) = (world(), Key::generate().unwrap());
    world.plan("dsl://team/gate", &["gate"]);
    world.run("dsl://team/gate", "sound");
    world.archive.add_key("stolen", key.public_key(), &[Role::Write]).unwrap();
    let thief = OpenOptions::new().trust(world.archive.verifier_key().clone()).open(world.archive.path(), key).unwrap();
    let since = world.archive.checkpoint().unwrap().size();
    Host::new(&thief).run(id("dsl://team/gate")).start().unwrap();
    world.archive.revoke_key_since("stolen", since).unwrap();
    let server = world.serve("");
    let list = |operation| server.user("admin").all("/runs", operation, json!({}));
    assert_eq!(column(&list("runs.newest"), "status"), ["unreadable", "suspended"]);
    assert_eq!(column(&list("runs.waiting"), "status"), ["suspended", "unreadable"]);
}

#[test]
fn a_file_of_format_1_lists_the_same_before_and_after_its_upgrade() {
    let (data, folder) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1"), tempfile::tempdir().unwrap());
    let path = folder.path().join("archive.romdb");
    std::fs::copy(format!("{data}/archive.romdb"), &path).unwrap();
    let trusted = std::fs::read_to_string(format!("{data}/verifier.key")).unwrap().trim().parse().unwrap();
    let archive: Archive = OpenOptions::new().trust(trusted).open(&path, Key::from_seed(&[1; 32])).unwrap();
    let config = ServerConfig::parse(subject("admin", &["read"], &["*"])).unwrap().listen("127.0.0.1:0");
    let server = Served(Server::start(&Host::new(&archive), &config).unwrap());
    let admin = server.user("admin");
    let lists = || {
        [
            admin.all("/runs", "runs.newest", json!({"limit": 2})),
            admin.all("/runs", "runs.newest", json!({"status": "succeeded"})),
            admin.all("/runs", "runs.waiting", json!({})),
            admin.all("/ledger", "audit.erasures", json!({"limit": 1})),
            admin.all("/", "browsing.browse", json!({"prefix": "dsl://", "since": "2000-01-01"})),
        ]
    };

    let before = lists();
    assert!(before.iter().all(|list| !list.is_empty()), "{before:?}");
    assert_eq!(archive.stats().unwrap().format, 1);
    archive.save_material(&id("material://team/first-write"), "x").unwrap();
    assert_eq!(archive.stats().unwrap().format, 2);
    assert_eq!(lists(), before);
}
