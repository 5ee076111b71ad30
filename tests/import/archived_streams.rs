//! Importing another archive brings its streams, labels and originals.

use romdb::{Archive, ImportOptions, Key, Label, OpenOptions, Role, StreamId};

use crate::transcripts::*;
use crate::{Bench, Report, id, options};

fn copy(from: &Bench, to: &Archive, options: &ImportOptions) -> Report {
    let mut report = Report::default();
    _ = to.import_archive(&from.archive, options, |event| report.add(event)).unwrap();
    report
}

fn log() -> StreamId {
    "stream://support/log".parse().unwrap()
}

fn events(archive: &Archive, stream: &StreamId) -> Vec<Option<Vec<u8>>> {
    archive.events(stream).map(|event| event.unwrap().into_bytes()).collect()
}

#[test]
fn streams_labels_and_originals_come_along_and_holds_do_not() {
    let (from, to, label) = (Bench::new(), Bench::new(), "customer=4711".parse::<Label>().unwrap());
    let labelled = from.archive.labelling([label.clone()]);
    labelled.save_material(&id("material://support/receipt"), "12.50").unwrap();
    labelled.append_all(&log(), ["zero", "one", "two", "three", "four"]).unwrap();
    for range in [0..1, 2..3, 3..4] {
        erase_events(&from.archive, &log(), range);
    }
    let forms = [lines(&["a", "b"]), lines(&["a", "B"])];
    let histories = forms.each_ref().map(|form| from.import(from.write(FILE, form)).saved.remove(0).0);
    from.archive.hold(label.clone(), "a lawsuit").unwrap();

    let own = "batch=1".parse::<Label>().unwrap();
    let report = copy(&from, &to.archive.labelling([own.clone()]), &options());
    report.assert_failed(&[]);
    assert!(report.notes[0].starts_with("holds stay behind") && to.archive.holds().unwrap().is_empty());
    assert_eq!(events(&to.archive, &log()), events(&from.archive, &log()));
    assert_eq!(to.archive.labelled(&label).unwrap(), from.archive.labelled(&label).unwrap());
    assert_eq!(to.archive.labelled(&own).unwrap().len(), 5);
    assert_eq!(histories.map(|history| original(&to.archive, &history)), forms.map(String::into_bytes));
    // The copy knows which form of the file is the latest.
    assert_eq!(to.archive.capture_transcript(from.path(FILE)).unwrap().stored, 0);

    let before = to.archive.checkpoint().unwrap();
    copy(&from, &to.archive, &options()).assert_failed(&[]);
    assert_eq!(to.archive.checkpoint().unwrap(), before);
    from.archive.append(&log(), "five").unwrap();
    assert_eq!(to.archive.import_archive(&from.archive, &options(), |_| Ok(())).unwrap().streams, 1);
    assert_eq!(events(&to.archive, &log()), events(&from.archive, &log()));
    assert_verifies(&to.archive);
}

#[test]
fn a_prefix_selects_streams_and_the_originals_of_its_histories() {
    let from = Bench::new();
    from.archive.append(&log(), "opened").unwrap();
    from.import(from.write(FILE, line("a")));
    for (prefix, expected) in [("stream://support/", log()), ("history://chats/", stream())] {
        let to = Bench::new();
        copy(&from, &to.archive, &options().prefix(prefix).prefix(prefix)).assert_failed(&[]);
        assert_eq!(Vec::from_iter(to.archive.streams("").map(|info| info.unwrap().stream)), [expected]);
        assert_verifies(&to.archive);
    }
}

#[test]
fn another_stream_of_the_same_name_is_left_as_it_is() {
    let (from, to, label) = (Bench::new(), Bench::new(), "customer=4711".parse::<Label>().unwrap());
    from.archive.labelling([label]).append_all(&log(), ["theirs", "erased", "more"]).unwrap();
    erase_events(&from.archive, &log(), 1..2);
    to.archive.append(&log(), "ours").unwrap();
    let before = to.archive.checkpoint().unwrap();
    copy(&from, &to.archive, &options()).assert_failed(&[("stream://support/log", "has other bytes")]);
    assert_eq!(to.archive.checkpoint().unwrap(), before);
}

#[test]
fn an_import_neither_erases_events_nor_brings_erased_ones_back() {
    let (from, to) = (Bench::new(), Bench::new());
    from.archive.append_all(&log(), ["zero", "one"]).unwrap();
    copy(&from, &to.archive, &options());
    erase_events(&to.archive, &log(), 0..1);
    from.archive.append(&log(), "two").unwrap();
    copy(&from, &to.archive, &options()).assert_failed(&[]);
    let expected = [None, Some(b"one".to_vec()), Some(b"two".to_vec())];
    assert_eq!(events(&to.archive, &log()), expected);

    erase_events(&from.archive, &log(), 1..2);
    copy(&from, &to.archive, &options()).assert_failed(&[("log", "is erased at its source, but is held here")]);
    assert_eq!(events(&to.archive, &log()), expected);
}

#[test]
fn only_the_root_can_copy_a_stream_past_an_erased_event() {
    let (from, to, key) = (Bench::new(), Bench::new(), Key::generate().unwrap());
    from.archive.append_all(&log(), ["zero", "one", "two"]).unwrap();
    erase_events(&from.archive, &log(), 1..2);
    to.archive.add_key("writer", key.public_key(), &[Role::Write]).unwrap();
    let writer =
        OpenOptions::new().trust(to.archive.verifier_key().clone()).open(to.path("archive.romdb"), key).unwrap();
    copy(&from, &writer, &options())
        .assert_failed(&[("log", "cannot record event 1 of stream://support/log as erased")]);
    assert_eq!(events(&to.archive, &log()).len(), 1);
    copy(&from, &to.archive, &options()).assert_failed(&[]);
    assert_eq!(events(&to.archive, &log()), events(&from.archive, &log()));
}

#[test]
fn the_original_of_a_conversation_that_is_barred_here_stays_out() {
    let (from, to) = (Bench::new(), Bench::new());
    from.import(from.write(FILE, lines(&["SECRET", "more"])));
    let here = to.try_import(to.write(FILE, line("SECRET")), &options().namespace("here")).unwrap();
    to.archive.erase([&here.saved[0].0], &why().all_versions(true)).unwrap();
    assert_eq!(copy(&from, &to.archive, &options()).skipped.len(), 2);
    assert!(!holds(&to.archive, "SECRET"));
}
