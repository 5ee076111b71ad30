//! Erasing events, and whatever has a label or an age.

use serde_json::json;

use crate::common::Scratch;
use crate::{PLAN, STREAM, add_key, assert_fails, column, feed, is_in_file, verifier_key, with_lines, words};

/// Two customers with a stream and a ROM each, and a run of the first.
fn customers() -> Scratch {
    let scratch = Scratch::new();
    for name in ["ann", "bob"] {
        feed(&scratch, &format!("append stream://t/{name} --label customer={name}"), format!("event of {name}"));
        feed(&scratch, &format!("put material://t/{name} - --label customer={name}"), format!("letter of {name}"));
    }
    feed(&scratch, "put dsl://t/p -", PLAN);
    scratch.ok(&words(r#"run dsl://t/p --run-id ann-1 --label customer=ann --input {"a":"input-of-ann"}"#));
    scratch
}

#[test]
fn an_erased_stream_leaves_the_file_and_goes_on_from_its_next_number() {
    let scratch = with_lines("first secret\nsecond secret\n");
    assert!(is_in_file(&scratch, "first secret"));
    let report = scratch.json(&words("erase stream://t/s --reason asked"));
    assert_eq!(
        (&report["streams"], &report["events"]),
        (&json!([STREAM]), &json!([{ "stream": STREAM, "start": 0, "end": 2 }]))
    );
    assert!(!is_in_file(&scratch, " secret"));
    assert_eq!(scratch.json(&words("erase stream://t/s --reason again"))["already_erased"], json!([STREAM]));
    assert_eq!(feed(&scratch, "append stream://t/s", "new")["first"], 2);
    scratch.ok(&["verify"]);
}

#[test]
fn a_range_takes_only_its_events_and_a_wrong_one_takes_none() {
    let scratch = with_lines("0\n1\n2\n3\n");
    for (arguments, exit, text) in [
        ("stream://t/s --events 2..9", 6, "is number 3"),
        ("stream://t/s --events 4..", 6, "is number 3"),
        ("stream://t/s --events 2..2", 5, "no event"),
        ("stream://t/s --events 3..1", 5, "no event"),
        ("stream://t/s --events 2", 2, "3..4"),
        ("stream://t/s --events ..", 2, "3..4"),
        ("stream://t/s stream://t/other --events 0..1", 5, "exactly one stream"),
        ("stream://t/s --events 0..1 --older-than 0s", 2, "--events"),
    ] {
        assert_fails(&scratch, &format!("erase {arguments} --reason asked"), exit, text);
    }
    let said = scratch.ok(&words("erase stream://t/s --events 1..3 --reason asked"));
    assert!(said.contains("erased 2 events") && said.contains("events 1 to 2 of stream://t/s"), "{said}");
    assert_eq!(column(&scratch, "events stream://t/s", "erased"), json!([null, true, true, null]));
}

#[test]
fn an_event_that_later_ones_repeat_is_refused_with_a_range_that_works() {
    let (scratch, mut rng) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let mut state = String::new();
    for more in [40_000, 1000, 1000] {
        state.extend(std::iter::repeat_with(|| rng.alphanumeric()).take(more));
        feed(&scratch, "append stream://t/s", &state);
    }
    let error = assert_fails(&scratch, "erase stream://t/s --events 0..1 --reason asked", 5, "--events 0..3");
    assert_eq!(error["code"], "EVENTS_REPEATED");
    scratch.ok(&words("erase stream://t/s --events 0..3 --reason asked"));
}

#[test]
fn a_label_takes_its_roms_runs_and_streams_and_nothing_else() {
    let scratch = customers();
    assert_fails(&scratch, "erase --label customer=Ann --reason asked", 6, "in case too");
    assert_fails(&scratch, "erase --label customer=ann --label customer=bob --reason asked", 6, "nothing");
    let report = scratch.json(&words("erase --label customer=ann --reason asked"));
    assert_eq!(
        [&report["roms"], &report["runs"], &report["streams"]],
        [&json!(["material://t/ann"]), &json!(["ann-1"]), &json!(["stream://t/ann"])]
    );
    assert!(["event of ann", "letter of ann", "input-of-ann"].iter().all(|text| !is_in_file(&scratch, text)));
    assert_eq!(scratch.ok(&words("grep --all --list bob")), "material://t/bob\nstream://t/bob\n");
}

#[test]
fn labels_ages_and_scopes_narrow_each_other() {
    let scratch = customers();
    for (arguments, ids) in [
        ("--older-than 1d", ""),
        ("--older-than 1d --label customer=ann", ""),
        ("--older-than 0s --label customer=bob", "material://t/bob stream://t/bob"),
        ("stream://t/ --older-than 0s", "stream://t/ann stream://t/bob"),
        ("material://t/ ann-1 --label customer=ann", "material://t/ann ann-1"),
        ("stream://t/bob --older-than 0s", "stream://t/bob"),
    ] {
        let report = scratch.json(&words(&format!("erase {arguments} --dry-run")));
        let taken = ["roms", "runs", "streams"].iter().flat_map(|list| report[list].as_array().unwrap());
        assert_eq!(Vec::from_iter(taken.map(|id| id.as_str().unwrap())).join(" "), ids, "{arguments}");
    }
}

#[test]
fn nothing_vague_comes_to_mean_everything() {
    let scratch = customers();
    feed(&scratch, "put material://t/folder/file -", "bytes");
    let before = scratch.read("archive.romdb");
    for (arguments, exit, text) in [
        ("--reason asked", 2, "<TARGET>"),
        ("stream://t/ --reason asked", 5, "--older-than 0s"),
        ("material://t/ --reason asked", 5, "--older-than 0s"),
        ("material://t/folder/ --reason asked", 6, "--older-than 0s"),
        (" --older-than 0s --reason asked", 5, "a target is empty"),
        ("--older-than 6m --reason asked", 5, "minutes or months"),
        ("--older-than 90 --reason asked", 5, "no unit"),
        ("stream://u/ --older-than 0s --reason asked", 6, "nothing under"),
        ("--label customer=ann --all-names --reason asked", 2, "--all-names"),
        ("stream://t/ann --skip-held --reason asked", 2, "--label"),
    ] {
        assert_fails(&scratch, &format!("erase {arguments}"), exit, text);
    }
    assert!(scratch.read("archive.romdb") == before);
}

#[test]
fn a_dry_run_needs_no_secret_key_and_leaves_a_read_only_file_as_it_is() {
    let (owner, auditor) = (customers(), Scratch::new());
    let before = owner.read("archive.romdb");
    auditor.write("archive.romdb", &before);
    let mut permissions = auditor.db().metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(auditor.db(), permissions).unwrap();

    let mut preview =
        auditor.json(&words(&format!("erase --label customer=ann --dry-run --trust {}", verifier_key(&owner))));
    assert!(auditor.read("archive.romdb") == before && !auditor.key_path().exists());
    assert_eq!(std::mem::replace(&mut preview["dry_run"], json!(false)), true);
    assert_eq!(preview, owner.json(&words("erase --label customer=ann --reason asked")));
}

#[test]
fn the_role_erase_erases_and_does_nothing_else() {
    let scratch = with_lines("0\n");
    let (bot, janitor) = (add_key(&scratch, "bot", "write"), add_key(&scratch, "janitor", "erase"));
    assert_eq!(scratch.lines(&["key", "ls"])[2]["roles"], json!(["erase"]));
    assert_fails(&scratch, &format!("erase stream://t/s --reason asked {bot}"), 4, "erase");
    for command in ["label stream://t/s a=1", "hold stream://t/s --reason case", "acknowledge --all --reason seen"] {
        scratch.error(&words(&format!("{command} {janitor}")), 4);
    }
    assert_eq!(
        scratch.json(&words(&format!("erase --older-than 0s --reason old {janitor}")))["streams"],
        json!([STREAM])
    );
    scratch.ok(&["verify"]);
}

#[cfg(feature = "zstd")]
#[test]
fn a_whole_stream_is_erased_while_its_state_goes_on_growing() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let archive = romdb::Archive::create(folder.path().join("a.romdb"), romdb::Key::generate().unwrap()).unwrap();
    let stream: romdb::StreamId = STREAM.parse().unwrap();
    let state = String::from_iter(std::iter::repeat_with(|| rng.alphanumeric()).take(4000));
    archive.append(&stream, &*state).unwrap();
    let options = romdb::EraseOptions::new("asked");
    std::thread::scope(|scope| {
        let appending = scope.spawn(|| {
            for step in 0..300 {
                archive.append(&stream, format!("{state}{step}")).unwrap();
            }
        });
        for round in (1..).take_while(|_| !appending.is_finished()) {
            archive.erase([&stream], &options.clone().dry_run(round % 50 != 0)).unwrap();
        }
    });
    assert!(archive.verify().unwrap().is_ok());
}
