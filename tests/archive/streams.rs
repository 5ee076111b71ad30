//! Appending to streams, reading them, proving an event, and erasing events.

use std::time::Duration;

use romdb::{
    Digest, EraseOptions, ErrorCause, ErrorKind, Event, EventProof, EventRange, OpenOptions, Reader, Result, Role,
    StreamId, limits,
};

use crate::{assert_verifies, fixture, material, noise, stream, texts};

fn numbers(events: impl Iterator<Item = Result<Event>>) -> Vec<u64> {
    events.map(|event| event.unwrap().seq()).collect()
}

#[test]
fn any_bytes_come_back_exactly_and_a_stream_is_no_rom() {
    let (f, id) = (fixture(), stream("a \"b\"/é"));
    let events = [Vec::new(), b"same".to_vec(), b"same".to_vec(), noise(1, 3000), b"text\n".repeat(2_000_000)];
    let appended = f.archive.acting_as("agent").append_all(&id, events.clone()).unwrap();
    assert_eq!((appended.first, appended.count, appended.next, appended.created), (0, 5, 5, true));

    let reader = Reader::open(&f.path, f.archive.verifier_key().clone()).unwrap();
    assert!(reader.events(&id).map(|event| event.unwrap().into_bytes().unwrap()).eq(events));
    let json = serde_json::to_value(reader.event(&id, 1).unwrap()).unwrap();
    assert_eq!((&json["text"], &json["saved_by"], &json["size"]), (&"same".into(), &"agent".into(), &4.into()));
    assert!(serde_json::to_value(reader.event(&id, 3).unwrap()).unwrap()["base64"].is_string());
    let (report, stats) = (assert_verifies(&reader), reader.stats().unwrap());
    assert_eq!((report.roms(), report.streams(), report.events(), reader.list("").count()), (0, 1, 5, 0));
    assert_eq!((stats.streams, stats.events.count, stats.events.plain_bytes), (1, 5, 10_003_008));
    assert!(stats.events.stored_bytes < 100_000);
}

#[test]
fn the_ledger_gives_no_way_to_test_a_guess_of_an_event() {
    let f = fixture();
    f.archive.append_all(&stream(1), ["yes", "yes"]).unwrap();
    let digests = Vec::from_iter(f.archive.ledger(0).filter_map(|leaf| leaf.unwrap().digest()));
    assert!(digests.len() == 2 && digests[0] != digests[1] && !digests.contains(&Digest::of("yes")));
}

#[test]
fn an_append_with_a_number_can_be_repeated_in_any_grouping_and_never_overwrites() {
    let (f, id) = (fixture(), stream(1));
    f.archive.append_at(&id, 0, ["a", "b"]).unwrap();
    let size = f.archive.checkpoint().unwrap().size();
    let again = f.archive.append_at(&id, 0, ["a"]).unwrap();
    assert_eq!((again.created, again.next, f.archive.checkpoint().unwrap().size()), (false, 2, size));
    assert!(f.archive.append_at(&id, 1, ["b", "c"]).unwrap().created);
    f.archive.erase([EventRange::new(&id, 0..1)], &EraseOptions::new("asked")).unwrap();
    for (first, events) in [
        (0, vec!["a"]),
        (1, vec!["b", "x", "d"]),
        (2, vec!["cc"]),
        (2, vec![""]),
        (4, vec!["e"]),
        (u64::MAX, vec!["e"]),
    ] {
        let error = f.archive.append_at(&id, first, events).unwrap_err();
        assert_eq!((error.kind(), error.known_cause()), (ErrorKind::Conflict, Some(&ErrorCause::NextEvent(3))));
    }
    assert_eq!(texts(&f.archive, &id), ["-", "b", "c"]);
}

#[test]
fn a_batch_stores_its_roms_and_appends_together_or_not_at_all() {
    let f = fixture();
    let commit = |first: u64| {
        let mut batch = f.archive.batch();
        batch.append(&stream(1), "a").unwrap();
        batch.add_material(&material(1), "m").unwrap();
        batch.append(&stream(2), "x").unwrap();
        batch.append_at(&stream(1), first, ["b"]).unwrap();
        batch.commit_with_events()
    };
    assert_eq!(commit(2).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!((f.archive.streams("").count(), f.archive.list("").count()), (0, 0));
    let receipt = commit(1).unwrap();
    assert_eq!((receipt.saved.len(), Vec::from_iter(receipt.appended.iter().map(|it| it.first))), (1, vec![0, 0, 1]));
    assert_eq!(texts(&f.archive, &stream(1)), ["a", "b"]);
}

#[test]
fn an_event_past_the_limit_stores_nothing_and_neither_does_an_empty_append() {
    let f = fixture();
    let error = f.archive.append_all(&stream(1), [vec![1], vec![0; limits::EVENT_BYTES + 1]]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(!f.archive.labelling([crate::label("a=b")]).append_all(&stream(1), [""; 0]).unwrap().created);
    assert_eq!(f.archive.checkpoint().unwrap().size(), 2);
    let error = f.archive.events(&stream(1)).next().unwrap().unwrap_err();
    assert_eq!(error.known_cause(), Some(&ErrorCause::StreamNotFound));
}

#[test]
fn events_are_read_forwards_backwards_and_from_the_end_across_pages_and_folds() {
    let (f, id) = (fixture(), stream("a"));
    for neighbour in ["a/b", "a ", "a!", "b", "A"] {
        f.archive.append(&stream(format!("{neighbour}x")), "other").unwrap();
    }
    f.archive.append_all(&id, (0..1500).map(|seq| seq.to_string())).unwrap();
    f.archive.compact().unwrap();
    f.archive.append_all(&id, (1500..2100).map(|seq| seq.to_string())).unwrap();
    let events = || f.archive.events(&id);
    assert_eq!(texts(&f.archive, &id), Vec::from_iter((0..2100).map(|seq| seq.to_string())));
    assert_eq!(numbers(events().keep_last(3)), [2097, 2098, 2099]);
    assert_eq!(numbers(events().starting_at(1498).ending_before(1502).rev()), [1501, 1500, 1499, 1498]);
    assert_eq!(numbers(events().ending_before(2).keep_last(5)), [0, 1]);
    assert_eq!(
        [events().starting_at(2100).count(), events().starting_at(u64::MAX).count(), events().keep_last(0).count()],
        [0; 3]
    );
    let mut both_ends = events().starting_at(2097);
    let ends = [both_ends.next(), both_ends.next_back(), both_ends.next_back(), both_ends.next()];
    assert_eq!(numbers(ends.into_iter().flatten()), [2097, 2099, 2098]);
    assert_eq!(f.archive.event(&id, 2100).unwrap_err().kind(), ErrorKind::NotFound);

    let names = |streams: romdb::Streams| Vec::from_iter(streams.map(|info| info.unwrap().stream.name().to_owned()));
    assert_eq!(names(f.archive.streams("")), ["Ax", "a", "a x", "a!x", "a/bx", "bx"]);
    assert_eq!(names(f.archive.streams("stream://t/a").after(&id)), ["a x", "a!x", "a/bx"]);
}

#[test]
fn a_live_reader_gets_each_event_of_many_threads_once_and_in_order() {
    let (f, id) = (fixture(), stream(1));
    let reader = Reader::open(&f.path, f.archive.verifier_key().clone()).unwrap();
    let (mut live, mut seen) = (reader.events(&id).follow(), Vec::new());
    assert!(!live.wait(Duration::ZERO).unwrap());
    let mut acknowledged = std::thread::scope(|scope| {
        let append_ten = |thread: usize| {
            let (archive, id) = (&f.archive, &id);
            let append = move |text: String| (archive.append(id, text.clone()).unwrap().first, text.into_bytes());
            scope.spawn(move || Vec::from_iter((0..10).map(|number| append(format!("{thread}.{number}")))))
        };
        let threads = Vec::from_iter((0..8).map(append_ten));
        while seen.len() < 80 && live.wait(Duration::from_secs(120)).unwrap() {
            seen.extend(live.by_ref().map(Result::unwrap).map(|event| (event.seq(), event.into_bytes().unwrap())));
        }
        Vec::from_iter(threads.into_iter().flat_map(|thread| thread.join().unwrap()))
    });
    acknowledged.sort();
    assert_eq!(seen, acknowledged);
    assert_eq!(assert_verifies(&reader).events(), 80);
}

#[test]
fn a_proof_holds_for_one_event_and_its_exact_bytes_even_after_an_erasure() {
    let (f, id) = (fixture(), stream(1));
    f.archive.append_all(&id, ["first secret", "approved", "approved"]).unwrap();
    let (text, trust) = (f.archive.prove_event(&id, 1).unwrap().to_string(), f.archive.verifier_key());
    f.archive.erase([&id], &EraseOptions::new("asked")).unwrap();
    let proof = EventProof::from_bytes(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes()).unwrap();
    let proven = proof.check(trust, b"approved").unwrap();
    assert_eq!((proven.stream, proven.seq, proven.size), (id.clone(), 1, 8));
    assert_eq!(proof.check(trust, b"approved\n").unwrap_err().known_cause(), Some(&ErrorCause::OtherBytes));
    assert!(proof.check(fixture().archive.verifier_key(), b"approved").is_err());
    assert_eq!(f.archive.prove_event(&id, 2).unwrap_err().kind(), ErrorKind::Erased);
}

#[test]
fn erased_events_leave_the_file_and_the_stream_goes_on_from_the_next_number() {
    let (f, id) = (fixture(), stream(1));
    f.archive.append_all(&id, ["secret 0", "secret 1", "secret 2", "secret 3"]).unwrap();
    let erase = |numbers| f.archive.erase([EventRange::new(&id, numbers)], &EraseOptions::new("asked"));
    assert_eq!(erase(1..3).unwrap().events, [EventRange::new(&id, 1..3)]);
    assert_eq!(texts(&f.archive, &id), ["secret 0", "-", "-", "secret 3"]);
    assert_eq!([0, 1, 2, 3].map(|seq| f.file_has(format!("secret {seq}").as_bytes())), [true, false, false, true]);
    assert_eq!(erase(1..2).unwrap().already_erased, [id.to_string()]);
    assert_eq!(
        [erase(2..2), erase(3..5)].map(|erased| erased.unwrap_err().kind()),
        [ErrorKind::Invalid, ErrorKind::NotFound]
    );

    let report = f.archive.erase([&id], &EraseOptions::new("asked")).unwrap();
    assert_eq!(
        (report.streams, report.events),
        (vec![id.clone()], vec![EventRange::new(&id, 0..1), EventRange::new(&id, 3..4)])
    );
    assert_eq!(f.archive.append(&id, "later").unwrap().first, 4);
    f.archive.compact().unwrap();
    assert_eq!(texts(&f.archive, &id), ["-", "-", "-", "-", "later"]);
    assert!(
        !f.file_has(b"secret")
            && f.archive.stream_info(&id).unwrap().erased == 4
            && assert_verifies(&f.archive).is_ok()
    );
}

#[test]
fn a_stolen_keys_events_are_refused_in_their_place_until_they_are_erased() {
    let (f, id) = (fixture(), stream(1));
    let (thief, approver) = (f.service("thief", &[Role::Write]), f.service("approver", &[Role::Approve]));
    assert_eq!(approver.append(&id, "no").unwrap_err().kind(), ErrorKind::Untrusted);
    thief.append(&id, "honest").unwrap();
    let since = f.archive.checkpoint().unwrap().size();
    thief.append(&id, "forged").unwrap();
    f.archive.revoke_key_since("thief", since).unwrap();
    f.archive.append(&id, "after").unwrap();
    let kinds = Vec::from_iter(f.archive.events(&id).map(|event| event.err().map(|error| error.kind())));
    assert_eq!(kinds, [None, Some(ErrorKind::Untrusted), None]);
    assert_eq!(f.archive.append_at(&id, 1, ["forged"]).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(f.archive.verify().unwrap().distrusted()[0].affects, [id.to_string()]);

    f.archive.erase([EventRange::new(&id, 1..2)], &EraseOptions::new("forged")).unwrap();
    assert!(texts(&f.archive, &id) == ["honest", "-", "after"] && f.archive.verify().unwrap().is_ok());
}

#[test]
fn an_unpinned_reader_lists_streams_but_gets_no_event() {
    let f = fixture();
    f.archive.append(&stream(1), "text").unwrap();
    let reader = OpenOptions::new().open_reader(&f.path).unwrap();
    assert_eq!(reader.stream_info(&stream(1)).unwrap().next, 1);
    let errors = [
        reader.event(&stream(1), 0).err(),
        reader.events(&stream(1)).find_map(Result::err),
        reader.prove_event(&stream(1), 0).err(),
    ];
    assert!(errors.iter().all(|error| error.as_ref().unwrap().known_cause() == Some(&ErrorCause::Unpinned)));
}

#[test]
fn a_streams_id_has_a_namespace_and_a_name_that_cannot_climb() {
    for text in [
        "stream://",
        "stream://a",
        "stream://a/",
        "stream://a/b/",
        "stream://a/../b",
        "stream://a/b\0",
        "material://a/b",
    ] {
        assert_eq!(text.parse::<StreamId>().unwrap_err().kind(), ErrorKind::Invalid, "{text:?}");
    }
}
