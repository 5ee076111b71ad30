//! Labels, listing by them, and erasure by label and by age.

use romdb::{
    AnyId, Archive, EraseOptions, EraseTarget, ErrorCause, ErrorKind, EventRange, Filter, History, HistoryOptions,
    Host, Label, Role, RunId, Timestamp, Turn,
};

use crate::{assert_verifies, fixture, label, material, stream, texts};

fn start(archive: &Archive, unlabelled: &Archive, run: &str, step: &str) -> RunId {
    let (plan, run) = (format!("dsl://t/{step}").parse().unwrap(), run.parse::<RunId>().unwrap());
    let node =
        if step == "waits" { r#"{"type": "Suspend", "reason": "wait"}"# } else { r#"{"type": "Step", "name": "s"}"# };
    Host::new(unlabelled).save_plan(&plan, format!(r#"{{"type": "Pipeline", "steps": [{node}]}}"#)).unwrap();
    Host::new(archive).run(&plan).id(run.clone()).start().unwrap();
    run
}

fn ids(archive: &Archive, text: &str) -> Vec<String> {
    archive.labelled(&label(text)).unwrap().iter().map(AnyId::to_string).collect()
}

#[test]
fn a_label_is_given_once_with_a_write_or_later_and_lists_only_what_has_it() {
    let f = fixture();
    let for_one = f.archive.labelling([label("customer=1"), label("customer=1")]);
    for _ in 0..2 {
        for_one.save_material(&material(1), "one").unwrap();
        for_one.append(&stream(1), "one").unwrap();
    }
    let run = start(&for_one, &f.archive, "r1", "ends");
    start(&f.archive, &f.archive, "r2", "ends");
    f.archive.labelling([label("customer=10")]).append(&stream(10), "ten").unwrap();
    assert!(for_one.save_material(&material(1), "other").is_err() && for_one.append_at(&stream(10), 5, ["x"]).is_err());
    assert_eq!(ids(&f.archive, "customer=1"), ["material://t/1", "r1", "stream://t/1"]);
    assert_eq!(f.archive.ledger(0).filter(|leaf| leaf.as_ref().unwrap().kind() == "label").count(), 4);

    assert_eq!([(); 2].map(|()| f.archive.label(&run, &label("case=7")).unwrap()), [true, false]);
    assert_eq!(f.archive.labels(&run).unwrap(), [label("case=7"), label("customer=1")]);
    assert_eq!(f.archive.label(stream(2), &label("case=7")).unwrap_err().kind(), ErrorKind::NotFound);
    let counts = |filter: Filter| {
        let (roms, runs) = (f.archive.list("").matching(filter.clone()), f.archive.runs().matching(filter.clone()));
        [roms.flatten().count(), runs.flatten().count(), f.archive.streams("").matching(filter).flatten().count()]
    };
    let one = Filter::new().label(label("customer=1"));
    assert_eq!([counts(one.clone()), counts(one.clone().label(label("case=7")))], [[1, 1, 1], [0, 1, 0]]);
    assert_eq!(counts(one.until(Timestamp::UNIX_EPOCH)), [0, 0, 0]);
    assert!(assert_verifies(&f.archive).is_ok());
}

#[test]
fn a_label_needs_a_key_and_a_value_and_an_age_needs_a_plain_unit() {
    for text in ["", "customer", "=1", "customer=", "customer= ", "a b=1", "a=1\n2", &format!("a={}", "x".repeat(240))]
    {
        assert!(text.parse::<Label>().is_err(), "{text:?}");
    }
    for text in ["", "90", "d", "-1d", "1.5d", "6m", "6M", "6mo", "1d2h", "99999999999999999999d"] {
        assert!(text.parse::<romdb::Age>().is_err(), "{text:?}");
    }
    let shown = ["90D", " 90 days", "1y", "120min", "0s"].map(|text| text.parse::<romdb::Age>().unwrap().to_string());
    assert_eq!(shown, ["90d", "90d", "366d", "2h", "0s"]);
}

#[test]
fn erasing_a_label_takes_all_that_has_it_and_no_other_name() {
    let f = fixture();
    let (one, two) = (f.archive.labelling([label("customer=1")]), f.archive.labelling([label("customer=2")]));
    for (archive, name) in [(&one, 1), (&two, 2)] {
        archive.save_material(&material(format!("form-{name}")), "the same form").unwrap();
        archive.save_material(&material(name), format!("secret of {name}")).unwrap();
        archive.append(&stream(name), format!("secret of {name}")).unwrap();
    }
    let run = start(&one, &f.archive, "r1", "ends");
    let (options, reader) =
        (EraseOptions::new("asked"), romdb::Reader::open(&f.path, f.archive.verifier_key().clone()).unwrap());
    let mut preview = reader.erase_dry_run([label("customer=1")], &options).unwrap();
    assert!(std::mem::take(&mut preview.dry_run) && f.file_has(b"secret of 1"));

    let report = f.archive.erase([label("customer=1")], &options).unwrap();
    assert_eq!(report, preview);
    assert_eq!(
        (report.roms, report.runs, report.streams),
        (vec![material(1), material("form-1")], vec![run], vec![stream(1)])
    );
    assert_eq!(report.kept_by, [material("form-2")]);
    assert!(!f.file_has(b"secret of 1") && f.file_has(b"secret of 2") && f.archive.load(material("form-2")).is_ok());
    assert_eq!(f.archive.erase([label("customer=1")], &options).unwrap().already_erased, ids(&f.archive, "customer=1"));
    assert_eq!(
        f.archive.erase([label("Customer=2")], &options).unwrap_err().known_cause(),
        Some(&ErrorCause::LabelNotFound)
    );
    assert!(assert_verifies(&reader).is_ok());
}

#[test]
fn a_dump_goes_with_its_runs_label_or_is_listed_as_kept() {
    let f = fixture();
    let run = start(&f.archive, &f.archive, "r1", "ends");
    let before = f.archive.dump_as(&run, &"dump://t/before".parse().unwrap()).unwrap();
    f.archive.label(&run, &label("customer=1")).unwrap();
    let after = f.archive.dump(&run).unwrap();
    let report = f.archive.erase([label("customer=1")], &EraseOptions::new("asked")).unwrap();
    assert_eq!((report.roms, report.kept_by), (vec![after.id().clone()], vec![before.id().clone()]));
}

#[test]
fn erasing_a_label_leaves_an_unlabelled_version_of_its_conversation_and_says_so() {
    let f = fixture();
    let turns = ["My address is 1 High Street.", "Noted.", "Thanks.", "Goodbye."]
        .map(|text| Turn::new("user", text, Timestamp::UNIX_EPOCH));
    let version = |digits: &str, count: usize| {
        let id = format!("history://t/chat-{}", digits.repeat(12)).parse().unwrap();
        History::from_turns(&id, &turns[..count], &HistoryOptions::new()).unwrap()
    };
    let first = f.archive.labelling([label("customer=1")]).save_history(version("a", 2)).unwrap();
    let second = f.archive.save_history(version("b", 4)).unwrap();
    let report = f.archive.erase([label("customer=1")], &EraseOptions::new("asked")).unwrap();
    assert_eq!((report.roms, report.kept_by), (vec![first.id().clone()], vec![second.id().clone()]));
}

#[test]
fn an_erasure_by_age_takes_only_what_is_old_and_leaves_what_a_run_still_needs() {
    let f = fixture();
    f.archive.save_material(&material("old"), "old").unwrap();
    let (ended, waiting) =
        (start(&f.archive, &f.archive, "ended", "ends"), start(&f.archive, &f.archive, "waiting", "waits"));
    f.archive.append_all(&stream(1), ["old", "old"]).unwrap();
    let old = Filter::new().until(f.archive.event(&stream(1), 0).unwrap().saved_at());
    f.archive.append(&stream(1), "young").unwrap();
    f.archive.save_material(&material("young"), "young").unwrap();
    let erase = |scope: &str| {
        f.archive.erase(
            [EraseTarget::Matching { scope: scope.into(), filter: old.clone() }],
            &EraseOptions::new("retention"),
        )
    };

    let report = erase("stream://t/").unwrap();
    assert_eq!((report.events, report.roms.len(), report.runs.len()), (vec![EventRange::new(&stream(1), 0..2)], 0, 0));
    let report = erase("").unwrap();
    assert_eq!((report.roms, report.runs), (vec!["dsl://t/ends".parse().unwrap(), material("old")], vec![ended]));
    assert_eq!(Vec::from_iter(report.left.iter().map(|left| left.id.as_str())), ["dsl://t/waits", waiting.as_str()]);
    assert_eq!(texts(&f.archive, &stream(1)), ["-", "-", "young"]);
    assert_eq!(erase("stream://typo/").unwrap_err().kind(), ErrorKind::NotFound);
    assert!(assert_verifies(&f.archive).is_ok());
}

#[test]
fn an_erasure_of_whatever_matches_cannot_be_widened() {
    let (f, options) = (fixture(), EraseOptions::new("asked"));
    f.archive.labelling([label("a=1")]).save_material(&material(1), "one").unwrap();
    let refusals = [
        f.archive.erase([Filter::new()], &options),
        f.archive.erase([label("a=1")], &options.clone().all_names(true)),
        f.archive.erase([EraseTarget::from(label("a=1")), material(1).into()], &options),
    ];
    assert_eq!(refusals.map(|refusal| refusal.unwrap_err().kind()), [ErrorKind::Invalid; 3]);
}

#[test]
fn a_label_that_a_stolen_key_signed_is_ignored_until_a_trusted_key_gives_it() {
    let f = fixture();
    f.archive.labelling([label("customer=1")]).append(&stream(1), "one").unwrap();
    f.archive.append(&stream(2), "two").unwrap();
    f.service("thief", &[Role::Write]).label(stream(2), &label("customer=1")).unwrap();
    f.archive.revoke_key_since("thief", 0).unwrap();
    assert_eq!(f.archive.erase([label("customer=1")], &EraseOptions::new("asked")).unwrap().streams, [stream(1)]);
    assert!(
        f.archive.labels(stream(2)).unwrap().is_empty() && f.archive.label(stream(2), &label("customer=1")).unwrap()
    );
    assert_eq!(ids(&f.archive, "customer=1"), ["stream://t/1", "stream://t/2"]);
}
