//! Holding an archive to a checkpoint that was kept elsewhere.

use romdb::{ErrorKind, Role};
use serde_json::json;

use crate::forger::Forgery;
use crate::site::*;

/// Both commands that take the kept checkpoint must refuse, and `verify` must say `why`.
#[track_caller]
fn assert_refused(site: &Site, why: &str) {
    site.ok(&["verify"]);
    let report = site.run_json(&["verify", "--since", "kept"]).exits(4).json();
    assert!(report["faults"][0]["message"].as_str().unwrap().contains(why), "{report}");
    assert_eq!((&report["ok"], report.get("changes")), (&json!(false), None));
    assert_eq!(site.run(&["prove", "--since", "kept"]).exits(4).stdout, b"");
}

#[test]
fn since_says_what_changed() {
    let site = Site::new();
    site.ok(&["checkpoint", "-o", "kept"]);
    let changes = || site.json(&["verify", "--since", "kept"])["changes"].take();
    assert_eq!(
        changes(),
        json!({
            "roms": [], "runs": [], "streams": [], "erased": [], "held": [], "released": [], "keys_added": [], "keys_revoked": [],
        })
    );
    {
        let root = site.open(Who::Root);
        root.save_material(&id("material://t/new"), "new").unwrap();
        root.cancel(&run_id("waiting"), "too late").unwrap();
        root.append_all(&"stream://t/ticket".parse().unwrap(), ["opened", "closed"]).unwrap();
        root.hold(id(POLICY), "audited").and(root.hold(id(NOTES), "audited")).unwrap();
        root.release(id(NOTES), "it was not").unwrap();
        root.add_key("second-bot", Who::Stranger.key().public_key(), &[Role::Write]).unwrap();
        root.revoke_key("build-bot").unwrap();
    }
    site.ok(&["erase", CHAT, "done", "--reason", "request 2"]);
    let expected = json!({
        "roms": ["material://t/new"],
        "runs": ["waiting"],
        "streams": ["stream://t/ticket"],
        "erased": [CHAT, "done"],
        "held": [{"id": POLICY}, {"id": NOTES}],
        "released": [{"id": NOTES}],
        "keys_added": ["second-bot"],
        "keys_revoked": ["build-bot"],
    });
    assert_eq!(changes(), expected);
}

#[test]
fn an_older_file_is_caught_and_so_is_a_fork_of_any_length() {
    let site = Site::new();
    let (older, save) = (site.bytes(), |name| site.open(Who::Writer).save_material(&id(name), name).unwrap());
    save("material://t/first");
    site.ok(&["checkpoint", "-o", "kept"]);
    site.restore(&older);
    assert_refused(&site, "older than the checkpoint");
    for name in ["material://t/other", "material://t/more"] {
        save(name);
        assert_refused(&site, "a fork");
    }
}

#[test]
fn history_rewritten_by_the_root_itself_is_a_fork() {
    let site = Site::new();
    site.ok(&["checkpoint", "-o", "kept"]);
    Forgery::edit(&site.db(), |forgery| {
        let chat = forgery.position(json!({"id": CHAT}));
        forgery.0.truncate(chat + 2);
        forgery.0[chat].replace("secret", "public");
        forgery.sign_from(chat, &Who::Root.key());
        for number in 0..10 {
            let leaf = json!({"kind": "rom", "id": format!("material://t/{number}")});
            forgery.commit(&Who::Root.key(), leaf, Some(b"filler"));
        }
    });
    assert_refused(&site, "a fork");
}

#[test]
fn a_checkpoint_of_another_archive_or_without_its_signature_is_refused() {
    let site = Site::new();
    site.ok(&["--db", "other.romdb", "init"]);
    site.ok(&["--db", "other.romdb", "checkpoint", "-o", "kept"]);
    assert_refused(&site, "the checkpoint is of the archive romdb/");

    let older = site.ok(&["checkpoint"]);
    site.open(Who::Writer).save_material(&id("material://t/new"), "new").unwrap();
    let newer = site.ok(&["checkpoint"]);
    let ((text, _), (_, signature)) = (older.split_once('—').unwrap(), newer.split_once('—').unwrap());
    site.write("kept", format!("{text}—{signature}"));
    assert_refused(&site, "does not have the signature");
    assert_eq!(kind(romdb::Checkpoint::from_bytes(b"not one")), ErrorKind::Invalid);
}
