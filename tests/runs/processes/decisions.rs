//! Processes that race to decide or resume, and decisions signed away from the archive.

use romdb::{Config, Host};
use serde_json::json;

use super::shop::*;
use crate::common::{Done, Scratch};
use crate::support::*;

#[test]
fn of_an_approval_and_a_rejection_at_once_one_wins_and_the_other_learns_what_was_decided() {
    let shop = Shop::new(&[]);
    let host = Host::new(&shop.archive());
    let plan = save(&host, "p", [suspend()]);
    for round in 0..100 {
        let run = host.run(&plan).start().unwrap();
        let (gate, mut verbs) = (run.gate().unwrap().to_string(), ["approve", "reject"]);
        verbs.rotate_left(round % 2);
        let mut ends = verbs.map(|verb| shop.spawn(&["--json", verb, &gate, "--reason", verb])).map(Done::wait);
        ends.sort_by_key(|end| end.code);
        let [winner, loser] = ends;

        let (winner, error) = (winner.exits(0).json(), loser.exits(5).error());
        let (status, reason) = (winner["status"].as_str().unwrap(), &winner["decisions"][0]["reason"]);
        assert_eq!(error["code"], "ALREADY_DECIDED");
        assert_says(&error, &format!("{gate} was already {status} by root"));
        assert_says(&error, &format!(": {}", reason.as_str().unwrap()));
        assert_eq!(json!(host.archive().run(run.id()).unwrap()), winner);
    }
    shop.verify();
}

#[test]
fn two_resumes_at_once_call_nothing_twice() {
    let shop = Shop::new(&[("Charge", "effect = 'idempotent'"), ("Mail", "")]);
    let host = Host::new(&shop.archive()).config(&Config::load(shop.path("romdb.toml")).unwrap());
    let plan = save(&host, "p", [suspend(), call("Charge"), call("Mail")]);
    for round in 1..=20 {
        let run = host.archive().approve(host.run(&plan).start().unwrap().gate().unwrap(), "").unwrap();
        let mut ends = [(); 2].map(|()| shop.spawn(&["--json", "resume", run.id().as_str()])).map(Done::wait);
        ends.sort_by_key(|end| end.code);
        let [winner, loser] = ends;
        let finished = winner.exits(0).json();
        match loser.code {
            Some(0) => assert_eq!(loser.json(), finished),
            _ => assert_eq!(loser.exits(7).error()["kind"], "busy"),
        }
        assert_eq!(shop.called(), vec!["Charge Mail"; round].join(" "));
    }
}

#[test]
fn a_decision_signed_with_no_archive_counts_once_for_its_own_gate_and_archive() {
    let laptop = Scratch::new();
    let key = laptop.json(&["key", "new", "reviewer.pem"])["public_key"].take();
    // Both archives trust the reviewer and have the same gates. The twin even has the same origin.
    let [shop, other] = [(); 2].map(|()| Shop::new(&[("Refund", "approval = 'other'")]));
    let origin = shop.archive().verifier_key().origin().to_owned();
    shop.ok(&["--db", "twin.romdb", "init", "--origin", &origin]);
    for (shop, db) in [(&shop, "archive.romdb"), (&other, "archive.romdb"), (&shop, "twin.romdb")] {
        shop.save("p", [suspend(), call("Refund"), suspend()]);
        shop.ok(&["--db", db, "put", "dsl://t/p", "plan.json"]);
        shop.ok(&["--db", db, "key", "add", key.as_str().unwrap(), "--name", "reviewer", "--role", "approve"]);
        for id in ["r", "s"] {
            shop.exits(3, &["--db", db, "run", "dsl://t/p", "--run-id", id, "--input", r#"{"amount": 12}"#]);
        }
    }

    laptop.write("request.json", shop.ok(&["gate", "r:1", "-o", "-"]));
    let shown = laptop.ok(&["--key", "reviewer.pem", "approve", "--request", "request.json", "-o", "decision.json"]);
    assert!(shown.contains("amount = 12") && shown.contains("Refund"), "{shown}");
    assert!(!laptop.db().exists());
    let decision = String::from_utf8(laptop.read("decision.json")).unwrap();

    assert_says(&other.error(&["submit", other.write("d.json", &decision)], 4), "is for the archive");
    assert_says(
        &shop.error(&["--db", "twin.romdb", "submit", shop.write("d.json", &decision)], 4),
        "another suspension",
    );
    assert_says(&shop.error(&["submit", shop.write("moved.json", decision.replace("r:1", "s:1"))], 4), "signature");
    let decided = &shop.json(&["submit", "d.json"])["decisions"][0];
    assert_eq!((&decided["by"], &decided["key"]), (&json!("reviewer"), &key));
    assert_says(&shop.error(&["submit", "d.json"], 5), "already approved by reviewer");

    assert_eq!(shop.exits(3, &["resume", "r"])["gate"], "r:2");
    assert_says(&shop.error(&["submit", "d.json"], 5), "r:1 was already approved");
    assert_says(&shop.error(&["submit", shop.write("moved.json", decision.replace("r:1", "r:2"))], 4), "signature");
    assert_eq!((shop.listed("r")["gate"].take(), shop.listed("s")["gate"].take()), (json!("r:2"), json!("s:1")));
    assert_eq!((&*shop.called(), &*other.called()), ("Refund", ""));
    shop.verify();
}

#[test]
fn put_refuses_a_plan_that_skips_a_required_approval() {
    let shop = Shop::new(&[("Refund", "")]);
    shop.save("refund", [call("Refund")]);
    shop.configure(&[("Refund", "approval = 'required'")]);
    for steps in [vec![call("dsl://t/refund")], vec![until(60.0, 1, [suspend()]), call("Refund")]] {
        let error = shop.error(&["put", "dsl://t/p", shop.write("p.json", plan(steps).to_string())], 5);
        assert_eq!(error["code"], "APPROVAL_REQUIRED");
    }
    assert_eq!(shop.error(&["run", "dsl://t/refund"], 5)["code"], "APPROVAL_REQUIRED");
    assert_eq!(shop.called(), "");
}
