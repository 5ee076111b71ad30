//! Importing from another archive.

use romdb::{EraseOptions, EraseTarget, ErrorKind, ImportOptions, Key, OpenOptions, Role};

use crate::{Bench, Report, catalog, history, id, options, plan};

fn copy(from: &Bench, to: &Bench, options: &ImportOptions) -> Report {
    let mut report = Report::default();
    _ = to.archive.import_archive(&from.archive, options, |event| report.add(event)).unwrap();
    report
}

fn save_plan(bench: &Bench, name: &str, calls: &[&str]) {
    bench.archive.save_plan(&id(name), plan(calls), &catalog()).unwrap();
}

#[test]
fn roms_keep_their_bytes_and_boundaries_and_say_where_they_came_from() {
    let (from, to) = (Bench::new(), Bench::new());
    let quoting =
        history("history://n/h", "a\n\n## Turn:2\n@role: user\n@time: 1970-01-01T00:00:00.0000000+00:00\n\nb");
    from.archive.save_history(quoting.clone()).unwrap();
    from.archive.save_material(&id("material://n/m"), b"\0\xff".to_vec()).unwrap();
    save_plan(&from, "dsl://n/z", &["Echo"]);
    save_plan(&from, "dsl://n/a", &["dsl://n/z"]);

    assert_eq!(copy(&from, &to, &options()).created, 4);
    for original in from.archive.list("").map(Result::unwrap) {
        let copied = to.archive.load(original.id()).unwrap();
        assert_eq!(copied.bytes(), from.archive.read(original.id()).unwrap());
        let origin = copied.info().provenance().unwrap();
        let leaf = from.archive.ledger(original.index()).next().unwrap().unwrap();
        assert_eq!(
            (&origin.archive, origin.index, origin.leaf),
            (&from.archive.verifier_key().to_string(), leaf.index(), leaf.hash())
        );
    }
    assert_eq!(to.turns(quoting.id()), quoting.turns().unwrap());
    assert_eq!(copy(&from, &to, &options()).created, 0);
}

#[test]
fn prefix_brings_the_plans_that_are_called() {
    let (from, to) = (Bench::new(), Bench::new());
    save_plan(&from, "dsl://lib/unused", &[]);
    save_plan(&from, "dsl://lib/base", &[]);
    save_plan(&from, "dsl://lib/helper", &["dsl://lib/base"]);
    save_plan(&from, "dsl://app/main", &["dsl://lib/helper"]);
    let report = copy(&from, &to, &options().prefix("dsl://app/").prefix("rom/dsl/app/m").prefix("dsl://typo/"));
    assert_eq!(report.ids(), ["dsl://lib/base", "dsl://lib/helper", "dsl://app/main"]);
    report.assert_failed(&[("dsl://typo/", "no ROM with this prefix")]);
}

#[test]
fn plan_whose_callee_differs_at_any_depth_is_a_conflict() {
    let (from, to) = (Bench::new(), Bench::new());
    for (bench, base) in [(&from, &[][..]), (&to, &["Echo"])] {
        save_plan(bench, "dsl://lib/base", base);
        save_plan(bench, "dsl://lib/helper", &["dsl://lib/base"]);
    }
    save_plan(&from, "dsl://app/main", &["dsl://lib/helper"]);
    let report = copy(&from, &to, &options().prefix("dsl://app/"));
    report.assert_failed(&[("base", "already holds"), ("helper", "differs"), ("main", "differs")]);
    assert!(report.failed.iter().all(|(_, error)| error.kind() == ErrorKind::Conflict));
}

#[test]
fn unpinned_source_is_refused() {
    let (from, to) = (Bench::new(), Bench::new());
    let unpinned = OpenOptions::new().open_reader(from.archive.path()).unwrap();
    assert_eq!(to.archive.import_archive(&unpinned, &options(), |_| Ok(())).unwrap_err().kind(), ErrorKind::Untrusted);
}

#[test]
fn what_a_stolen_key_saved_is_not_copied() {
    let (from, to, stolen) = (Bench::new(), Bench::new(), Key::generate().unwrap());
    from.archive.save_material(&id("material://n/good"), "a").unwrap();
    from.archive.add_key("bot", stolen.public_key(), &[Role::Write]).unwrap();
    let thief =
        OpenOptions::new().trust(from.archive.verifier_key().clone()).open(from.archive.path(), stolen).unwrap();
    let forged = thief.save_material(&id("material://n/forged"), "b").unwrap();
    from.archive.revoke_key_since("bot", from.archive.info(forged.id()).unwrap().index()).unwrap();
    let report = copy(&from, &to, &options());
    assert_eq!((report.ids(), report.failed[0].1.kind()), (vec!["material://n/good"], ErrorKind::Untrusted));

    drop(thief);
    erase(&from, "material://n/forged", &EraseOptions::new("forged"));
    assert_eq!(from.archive.load(forged.id()).unwrap_err().kind(), ErrorKind::Erased);
    let report = copy(&from, &to, &options());
    assert_eq!((report.skipped.len(), report.failed.len()), (1, 0));
    assert!(to.archive.save_material(forged.id(), "the forged name is free here").unwrap().created());
}

fn erase(bench: &Bench, target: &str, options: &EraseOptions) {
    bench.archive.erase([target.parse::<EraseTarget>().unwrap()], options).unwrap();
}

fn import_version(bench: &Bench, text: &str) -> Report {
    bench.import_text(format!(r#"{{"id": "talk", "messages": [{{"role": "user", "content": "{text}"}}]}}"#))
}

#[test]
fn erasures_come_along_and_keep_every_version_out() {
    let (from, to) = (Bench::new(), Bench::new());
    let first = import_version(&from, "first");
    erase(&from, first.ids()[0], &EraseOptions::new("asked to").all_versions(true));

    for _ in 0..2 {
        let report = copy(&from, &to, &options());
        report.assert_failed(&[]);
        assert_eq!((report.saved.len(), report.skipped.len()), (0, 1));
    }
    let error = to.archive.load(id(first.ids()[0])).unwrap_err();
    assert!(error.kind() == ErrorKind::Erased && error.message().contains("asked to"), "{error}");
    for (bench, text) in [(&from, "first"), (&from, "second"), (&to, "first"), (&to, "second")] {
        let report = import_version(bench, text);
        assert!(report.saved.is_empty() && report.skipped[0].1.contains("erased"), "{report:?}");
    }
    assert!(to.archive.verify().unwrap().is_ok());
    assert_eq!(to.archive.export(to.path("out"), "", |_| Ok(())).unwrap().erased, 1);
    assert_eq!(to.archive.grep(&romdb::Search::regex("")).unwrap().count(), 0);
}

#[test]
fn import_never_erases_what_is_held_here() {
    let (from, to) = (Bench::new(), Bench::new());
    let held = import_version(&to, "first");
    import_version(&from, "first");
    erase(&from, held.ids()[0], &EraseOptions::new("asked to").all_versions(true));
    let failures = [("history:", "held here"), ("talk", "erased every version"), ("stream:", "held here")];
    copy(&from, &to, &options()).assert_failed(&failures);
    assert_eq!(to.transcripts(&held), [["user: first"]]);
}

#[test]
fn bars_on_a_chat_with_no_id_come_along_with_its_prefix_and_spare_other_chats() {
    let chat = |texts: &[&str]| {
        let messages = texts.iter().map(|text| serde_json::json!({"role": "user", "content": text}));
        serde_json::Value::from_iter(messages).to_string()
    };
    let from = Bench::new();
    let alice = from.import_text(chat(&["I am Alice"]));
    erase(&from, alice.ids()[0], &EraseOptions::new("asked to").all_versions(true));
    from.archive.save_material(&id("material://n/m"), "m").unwrap();
    for (prefix, barred) in [("history://chats/", 1), ("material://", 0)] {
        let to = Bench::new();
        let bob = to.import_text(chat(&["I am Bob"]));
        copy(&from, &to, &options().prefix(prefix)).assert_failed(&[]);
        assert_eq!(to.import_text(chat(&["I am Alice", "still"])).skipped.len(), barred);
        assert_eq!(to.import_text(chat(&["I am Carol"])).created, 1);
        assert_eq!(to.transcripts(&bob), [["user: I am Bob"]]);
    }
}
