//! Erasing content for good.

use std::time::Duration;

use romdb::{EraseChoice, EraseOptions, ErrorKind, OpenOptions, Status};
use serde_json::json;

use crate::site::*;

fn reason() -> EraseOptions {
    EraseOptions::new("request 2")
}

/// Whether any file beside or under the archive has `text`.
fn is_on_disk(site: &Site, text: &str) -> bool {
    let files = walkdir::WalkDir::new(site.folder()).into_iter().map(Result::unwrap);
    files.filter(|file| file.file_type().is_file()).any(|file| contains(&std::fs::read(file.path()).unwrap(), text))
}

#[test]
fn the_text_is_nowhere_in_the_file_while_its_name_digest_and_proofs_remain() {
    let site = Site::new();
    let (before, proof) = (site.json(&["ls", CHAT]), site.ok(&["prove", CHAT]));
    site.ok(&["checkpoint", "-o", "kept"]);
    // A killed compaction leaves a draft, and a killed save leaves bytes after the end of the log.
    site.write("archive.romdb.rewrite", site.bytes());
    site.restore(&[&site.bytes(), &[0; 9000][..], CHAT_TEXT.as_bytes()].concat());

    assert_eq!(site.json(&["erase", CHAT, "--reason", "request 2"])["roms"], json!([CHAT]));
    assert!(!is_on_disk(&site, CHAT_TEXT));
    for name in [CHAT, before["digest"].as_str().unwrap()] {
        let error = site.error(&["get", name], 6);
        assert!(error["kind"] == "erased" && error["message"].as_str().unwrap().ends_with("request 2"), "{error}");
    }
    assert_eq!(kind(site.reader().read(id(CHAT))), ErrorKind::Erased);
    let after = site.json(&["ls", CHAT]);
    assert_eq!((&after["digest"], &after["erased"]), (&before["digest"], &json!(true)));
    let logged = json!({"kind": "erase", "digest": before["digest"], "reason": "request 2"});
    assert!(site.lines(&["ledger"]).contains(&logged));

    site.write("chat", history(CHAT, CHAT_TEXT).markdown());
    for proof in [proof, site.ok(&["prove", CHAT])] {
        site.ok(&["check-proof", site.write("proof", proof), "chat"]);
        assert_eq!(site.json(&["check-proof", "proof", "--no-content"])["content_checked"], false);
    }
    site.ok(&["verify", "--deep", "--since", "kept"]);
    assert_eq!(site.ok(&["get", POLICY]), POLICY_TEXT);
}

#[test]
fn all_names_takes_every_name_with_the_bytes_lists_the_runs_that_used_them_and_keeps_them_out() {
    let site = Site::new();
    let (root, copy) = (site.open(Who::Root), id("material://t/copy"));
    root.save_material(&copy, POLICY_TEXT).unwrap();
    let report = root.erase([&copy], &reason().all_names(true)).unwrap();
    assert_eq!(report.roms, [id(POLICY), copy.clone()]);
    assert_eq!((report.shared, report.used_by), (vec![id(POLICY)], vec![run_id("done")]));
    assert_eq!(kind(root.load(id(POLICY))), ErrorKind::Erased);
    assert_eq!(kind(start(&root, "new", POLICY)), ErrorKind::Erased);
    for name in [POLICY, "material://t/fresh"] {
        assert_eq!(kind(root.save_material(&id(name), POLICY_TEXT)), ErrorKind::Erased);
    }
    assert_eq!(kind(root.save_material(&copy, "other bytes")), ErrorKind::Conflict);
    assert!(!is_on_disk(&site, POLICY_TEXT));

    let checkpoint = root.checkpoint().unwrap();
    let again = root.erase([id(POLICY)], &reason()).unwrap();
    assert_eq!((again.roms.len(), again.already_erased), (0, vec![POLICY.to_owned()]));
    assert_eq!(site.verified().checkpoint(), Some(&checkpoint));
}

#[test]
fn other_names_with_the_bytes_are_listed_and_nothing_is_erased_until_they_are_meant() {
    let site = Site::new();
    let copy = "material://bob/copy";
    let digest = site.open(Who::Root).save_material(&id(copy), POLICY_TEXT).unwrap().digest().to_string();
    let checkpoint = site.ok(&["checkpoint"]);
    for option in ["--reason=request", "--dry-run"] {
        let error = site.error(&["erase", CHAT, POLICY, option], 5);
        assert_eq!((&error["code"], &error["other_names"]), (&json!("ERASE_AMBIGUOUS"), &json!([copy])));
        assert!(site.run(&["erase", POLICY, option]).exits(5).stderr.contains(copy));
    }
    assert_eq!(site.error(&["erase", &digest, "--reason=request"], 5)["other_names"], json!([copy, POLICY]));
    let error = site.error(&["erase", &digest, "--this-name", "--reason=request"], 5);
    assert!(error["help"].as_str().unwrap().contains("which name is meant"), "{error}");
    assert_eq!(site.json(&["erase", POLICY, "--this-name", "--dry-run"])["kept_by"], json!([copy]));
    site.error(&["erase", POLICY, "--this-name", "--all-names", "--reason=request"], 2);
    assert_eq!(
        kind(site.open(Who::Root).erase([id(CHAT)], &reason().this_name(true).all_versions(true))),
        ErrorKind::Invalid
    );
    assert_eq!(site.ok(&["checkpoint"]), checkpoint);

    assert_eq!(site.json(&["erase", &digest, "--all-names", "--dry-run"])["roms"], json!([POLICY, copy]));
    let report = site.json(&["erase", POLICY, copy, "--reason=request"]);
    assert_eq!((&report["roms"], &report["shared"]), (&json!([POLICY, copy]), &json!([])));
}

#[test]
fn what_a_stolen_key_saved_is_erased_one_at_a_time_and_takes_no_honest_name_unasked() {
    let site = Site::new();
    let (root, thief) = (site.open(Who::Root), site.open(Who::Writer));
    let since = root.checkpoint().unwrap().size();
    let [copy, forged, chat] = ["material://t/copy", "material://t/forged", "history://t/forged"].map(id);
    thief.save_material(&copy, POLICY_TEXT).unwrap();
    thief.save_material(&forged, "forged").unwrap();
    thief.save_history(history(chat.as_str(), CHAT_TEXT)).unwrap();
    drop(thief);
    root.revoke_key_since("build-bot", since).unwrap();

    assert_eq!(root.erase([&forged], &reason()).unwrap().roms, [forged]);
    let choice = |rom| EraseChoice::of(&root.erase([rom], &reason()).unwrap_err()).unwrap().clone();
    assert_eq!((choice(&copy).other_names, choice(&chat).other_versions), (vec![id(POLICY)], vec![id(CHAT)]));
    assert_eq!(root.erase([&chat], &reason().this_name(true)).unwrap().kept_by, [id(CHAT)]);
    assert_eq!(root.verify().unwrap().distrusted()[0].affects, [copy.as_str()]);
    assert_eq!(root.erase([&copy], &reason().this_name(true)).unwrap().kept_by, [id(POLICY)]);
    assert_eq!(kind(root.load(&copy)), ErrorKind::Erased);
    assert!(root.load(id(POLICY)).is_ok() && root.load(id(CHAT)).is_ok() && site.verified().is_ok());
}

#[test]
fn plans_that_call_an_erased_plan_at_any_depth_are_named() {
    let site = Site::new();
    let root = site.open(Who::Root);
    for (name, callee) in [("base", "Observe"), ("near", "dsl://p/base"), ("far", "dsl://p/near"), ("free", "Refund")] {
        let plan = json!({"type": "Pipeline", "steps": [{"type": "CallCapability", "name": callee}]});
        host(&root).save_plan(&id(&format!("dsl://p/{name}")), plan.to_string()).unwrap();
    }
    drop(root);
    assert!(site.ok(&["erase", "dsl://p/base", "--dry-run"]).contains("dsl://p/far"));
    assert_eq!(
        site.json(&["erase", "dsl://p/base", "dsl://p/near", "--dry-run"])["broken_plans"],
        json!(["dsl://p/far"])
    );
    let report = site.json(&["erase", "dsl://p/base", "--reason=request"]);
    assert_eq!(report["broken_plans"], json!(["dsl://p/far", "dsl://p/near"]));
}

#[cfg(unix)]
#[test]
fn an_erasure_reaches_every_hard_link_and_a_compaction_says_that_it_parts_them() {
    let site = Site::new();
    std::fs::hard_link(site.db(), site.path("monday")).unwrap();
    assert_eq!(site.json(&["erase", CHAT, "--reason=request"])["hard_links"], json!(null));
    assert!(!is_on_disk(&site, CHAT_TEXT));

    let compacted = site.run_json(&["compact"]).exits(0);
    assert!(compacted.json()["hard_links"] == 1 && compacted.stderr.contains("1 other hard link"));
}

#[test]
fn an_unreadable_list_of_mirrors_is_reported_and_does_not_stop_the_erasure() {
    let site = Site::new();
    site.write("archive.romdb.mirrors", "not a list");
    let report = site.json(&["erase", CHAT, "--reason=request"]);
    assert!(report["mirrors_unknown"].as_str().unwrap().contains("archive.romdb.mirrors"), "{report}");
    assert!(!is_on_disk(&site, CHAT_TEXT));
}

#[test]
fn an_unfinished_run_and_what_it_needs_are_kept_and_then_nothing_is_erased() {
    let site = Site::new();
    let checkpoint = site.ok(&["checkpoint"]);
    for target in [PLAN, NOTES, "waiting"] {
        let error = site.error(&["erase", CHAT, target, "--reason", "request 2"], 5);
        assert!(error["message"].as_str().unwrap().contains("run waiting has not ended"), "{error}");
    }
    for target in ["material://t/absent", "absent"] {
        site.error(&["erase", CHAT, target, "--reason", "request 2"], 6);
    }
    site.error(&["erase", CHAT, "--reason", " "], 5);
    site.error(&["erase", CHAT], 2);
    assert_eq!(site.ok(&["checkpoint"]), checkpoint);

    site.ok(&["cancel", "waiting"]);
    assert_eq!(site.json(&["erase", PLAN, "done", "--reason", "request 2"])["used_by"], json!(["waiting"]));
    assert!(site.verified().is_ok());
    assert_eq!(site.lines(&["runs"]).len(), 2);
}

#[test]
fn a_plan_that_an_unfinished_run_calls_is_kept() {
    let site = Site::new();
    let (root, outer) = (site.open(Who::Root), id("dsl://t/outer"));
    root.cancel(&run_id("waiting"), "not needed").unwrap();
    let calling = json!({"type": "Pipeline", "steps": [{"type": "CallCapability", "name": PLAN}]});
    host(&root).save_plan(&outer, calling.to_string()).unwrap();
    host(&root).run(&outer).start().unwrap();
    assert_eq!(kind(root.erase([id(PLAN)], &reason())), ErrorKind::Conflict);
}

#[test]
fn an_erased_run_loses_its_values_and_reasons_and_keeps_its_times_and_deciders() {
    let site = Site::new();
    let root = site.open(Who::Root);
    let input = romdb::Value::new().with("customer", "a private input");
    let run = host(&root).run(id(PLAN)).input(input).prompt("a private prompt").start().unwrap();
    site.open(Who::Approver).approve(run.gate().unwrap(), "a private reason").unwrap();
    let before = host(&root).resume(run.id()).unwrap();
    assert!(["input", "prompt", "reason"].iter().all(|what| is_on_disk(&site, &format!("a private {what}"))));

    assert_eq!(root.erase([run.id()], &reason()).unwrap().runs, [run.id().clone()]);
    assert!(!is_on_disk(&site, "a private"));
    let after = root.run(run.id()).unwrap();
    assert!(after.is_erased() && after.output().is_none() && *after.status() == Status::Succeeded);
    assert_eq!((after.started_at(), after.ended_at()), (before.started_at(), before.ended_at()));
    assert_eq!((&*after.decisions()[0].by, &after.decisions()[0].reason), ("reviewer", &None));
    site.error(&["log", run.id().as_str()], 6);
    assert_eq!(site.verified().runs(), 3);
}

#[test]
fn a_dry_run_reports_the_same_and_changes_nothing() {
    let site = Site::new();
    let (checkpoint, other) = (site.ok(&["checkpoint"]), site.reader());
    let mut dry = site.json(&["erase", POLICY, CHAT, "--dry-run"]);
    assert_eq!((site.ok(&["checkpoint"]), site.ok(&["get", POLICY])), (checkpoint, POLICY_TEXT.to_owned()));
    drop(other);
    assert_eq!(std::mem::replace(&mut dry["dry_run"], json!(false)), true);
    assert_eq!(site.json(&["erase", POLICY, CHAT, "--reason", "request 2"]), dry);
}

#[test]
fn all_versions_takes_every_import_of_a_conversation_past_and_future() {
    let site = Site::new();
    let import = |turns: usize| {
        let turn = json!({"role": "user", "content": "a private question", "timestamp": "2026-03-01T00:00:00Z"});
        let chat = json!({"id": "chat-17", "messages": vec![turn; turns]});
        let file = site.write("chat.json", chat.to_string());
        let outcome = site.run_json(&["import", file, "--generated-at", "2026-03-01T00:00:00Z"]).json();
        std::fs::remove_file(site.path(file)).unwrap();
        outcome
    };
    let [first, second] = [1, 2].map(|turns| import(turns)["id"].as_str().unwrap().to_owned());
    let neighbour = format!("{}-x-0123456789ab", first.rsplit_once('-').unwrap().0);
    site.open(Who::Writer).save_history(history(&neighbour, "another conversation")).unwrap();
    site.error(&["erase", POLICY, "--all-versions", "--reason", "request 2"], 5);

    // One version goes first, so that the others are found from a name that is erased already.
    assert_eq!(site.json(&["erase", &first, "--this-name", "--reason", "request 2"])["roms"], json!([first]));
    assert_eq!(site.json(&["erase", &first, "--all-versions", "--reason", "request 2"])["roms"], json!([second]));
    assert!(import(3)["reason"].as_str().unwrap().contains("erased"));
    assert!(!is_on_disk(&site, "a private question"));
    site.ok(&["get", &neighbour]);
    assert!(site.verified().is_ok());
}

#[test]
fn it_works_beside_other_handles_which_see_it_at_once_while_a_compaction_is_busy() {
    let site = Site::new();
    let options = OpenOptions::new().busy_timeout(Duration::from_millis(200));
    let (root, reader, writer) =
        (options.open(site.db(), Who::Root.key()).unwrap(), site.reader(), site.open(Who::Writer));
    assert!(reader.read(id(CHAT)).is_ok());
    root.erase([id(CHAT)], &reason()).unwrap();
    assert!(!is_on_disk(&site, CHAT_TEXT));
    assert_eq!(
        [kind(reader.read(id(CHAT))), kind(writer.save_history(history(CHAT, CHAT_TEXT)))],
        [ErrorKind::Erased; 2]
    );
    assert_eq!(kind(root.compact()), ErrorKind::Busy);
    root.save_material(&id("material://t/new"), "new").unwrap();
    assert!(site.verified().is_ok());
}

#[test]
fn an_erasure_that_was_cut_short_is_listed_and_finished_by_the_next_write_or_by_erasing_again() {
    for finish in [&["erase", CHAT, "--reason", "again"][..], &["put", "material://t/new", "new"]] {
        let site = Site::new();
        let before = site.bytes();
        site.ok(&["erase", CHAT, "--reason", "request 2"]);
        // The file as it was, and the commit of the erasure, but not the empty frame after that.
        let after = site.bytes();
        site.restore(&[&before, &after[before.len()..after.len() - 120]].concat());
        assert!(is_on_disk(&site, CHAT_TEXT) && site.error(&["get", CHAT], 6)["kind"] == "erased");
        assert_eq!(site.json(&["verify"])["unfinished_erasures"], json!([CHAT]));

        site.write("new", "new");
        site.ok(finish);
        assert!(!is_on_disk(&site, CHAT_TEXT) && site.verified().unfinished_erasures().is_empty());
    }
}

#[cfg(unix)]
#[test]
fn it_erases_the_file_behind_a_link_and_keeps_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let site = Site::new();
    std::fs::set_permissions(site.db(), PermissionsExt::from_mode(0o640)).unwrap();
    symlink(site.db(), site.path("link")).unwrap();
    site.ok(&["--db", "link", "erase", CHAT, "--reason", "request 2"]);
    assert!(site.path("link").is_symlink() && !is_on_disk(&site, CHAT_TEXT));
    assert_eq!(site.db().metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
