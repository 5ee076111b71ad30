//! An import stores each conversation's source, byte for byte, and only once.

use romdb::{Archive, ErrorCause, ErrorKind, Label, StreamId, limits};
use serde_json::json;

use crate::transcripts::*;
use crate::{Bench, Report, history, options, sample, source};

fn originals(bench: &Bench, report: &Report) -> Vec<Vec<u8>> {
    report.saved.iter().map(|(id, _)| original(&bench.archive, id)).collect()
}

fn leaves(archive: &Archive) -> u64 {
    archive.checkpoint().unwrap().size()
}

type Encode = fn(&str) -> Vec<u8>;

/// The encodings that an import reads, each with a byte order mark.
fn encodings() -> [(&'static [u8], Encode); 5] {
    let little = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [
        (b"", |text| text.into()),
        (b"\xEF\xBB\xBF", |text| text.into()),
        (b"\xFF\xFE", little),
        (b"\xFF\xFE\xFF\xFE", little),
        (b"\xFE\xFF", |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
    ]
}

fn chat(id: &str, text: &str) -> String {
    format!(r#"{{ "id": "{id}",  "messages": [{{"role": "user", "content": "{text}"}}] }}"#)
}

#[test]
fn every_sample_comes_back_from_its_original_and_is_stored_once() {
    let files = ["", "shapes"].into_iter().flat_map(|folder| std::fs::read_dir(sample(folder)).unwrap());
    let mut count = 0;
    for path in files.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        if [".expected.json", ".zip"].iter().any(|end| path.to_string_lossy().ends_with(end)) {
            continue;
        }
        let (bench, file) = (Bench::new(), std::fs::read(&path).unwrap());
        let report = bench.import(&path);
        for (id, _) in &report.saved {
            let source = original(&bench.archive, id);
            assert!(source == file || memchr::memmem::find(&file, &source).is_some(), "{id}");
            // The original alone gives the same history.
            let (again, name) = (Bench::new(), path.file_name().unwrap().to_str().unwrap());
            assert!(again.import(again.write(name, source)).ids().contains(&id.as_str()), "{id}");
            let stream = bench.archive.original(id).unwrap().ranges()[0].stream.clone();
            let summary = bench.archive.import_stream(&stream, &options(), |_| Ok(())).unwrap();
            assert!(summary.created == 0 && summary.unchanged > 0, "{stream}");
            count += 1;
        }
        let before = leaves(&bench.archive);
        assert_eq!((bench.import(&path).created, leaves(&bench.archive)), (0, before), "{path:?}");
        assert_verifies(&bench.archive);
    }
    assert!(count > 25, "{count}");
}

#[test]
fn a_transcript_is_one_event_a_line_in_every_encoding() {
    // In UTF-16, each of these has a byte that is a line end in UTF-8.
    let (first, second) = (line("\u{a0a}\u{100} \u{a00}\u{100a} 😀").replace('\n', "\r\n"), line("two"));
    let parts = [&first, "\r\n", &second, r#"{"type": "user", "cut": "sho"#];
    for (mark, encode) in encodings() {
        let (bench, mut expected) = (Bench::new(), parts.map(encode));
        expected[0].splice(0..0, mark.iter().copied());
        let report = bench.import(bench.write(FILE, expected.concat()));
        assert_eq!(originals(&bench, &report), [expected.concat()]);
        let events = bench.archive.events(&stream()).map(|event| event.unwrap().into_bytes().unwrap());
        assert_eq!(Vec::from_iter(events), expected);
    }
}

#[test]
fn a_conversation_of_an_export_is_its_exact_slice_in_every_encoding() {
    // The second is longer than what is read at once.
    let chats = [chat("one", "é 会話 😀"), chat("two", &"😀é".repeat(300_000)), chat("three", "end")];
    let wrapped = format!("{{\"by\": \"é😀\", \"conversations\": [\r\n {} ] }}\n", chats.join(" ,\r\n\t"));
    for (mark, encode) in encodings() {
        let bench = Bench::new();
        let report = bench.import_text([mark, &encode(&wrapped)].concat());
        assert!(originals(&bench, &report) == chats.each_ref().map(|chat| encode(chat)));
        let stream = "stream://chats/openai-messages/one".parse().unwrap();
        assert_eq!(bench.archive.import_stream(&stream, &options(), |_| Ok(())).unwrap().unchanged, 1);

        // Outside an array, the sources together are the whole file.
        let (bench, file) = (Bench::new(), [mark, &encode(&format!("\n{}\n\n", chats.join("\r\n")))].concat());
        assert!(originals(&bench, &bench.import_text(&file)).concat() == file);
    }
}

#[test]
fn a_later_export_stores_only_the_conversations_that_changed() {
    let (bench, next) =
        (Bench::new(), |bench: &Bench| Vec::from_iter(bench.archive.streams("").map(|it| it.unwrap().next)));
    let old = format!("[{}, {}]", chat("a", "same"), chat("b", "old"));
    let first = bench.import_text(&old);
    let second = bench.import_text(format!("[{}, {}]", chat("b", "new"), chat("a", "same")));
    assert_eq!(next(&bench), [1, 2]);
    assert_eq!(originals(&bench, &first), [chat("a", "same"), chat("b", "old")].map(String::into_bytes));
    assert_eq!(originals(&bench, &second)[0], chat("b", "new").as_bytes());
    let before = leaves(&bench.archive);
    bench.import_text(&old);
    assert_eq!(leaves(&bench.archive), before);
}

#[test]
fn a_transcript_that_grows_or_is_rewritten_adds_only_what_is_new() {
    let bench = Bench::new();
    let forms = [lines(&["a", "b"]), lines(&["a", "b", "c"]), lines(&["a", "B", "c"]), lines(&["a", "B", "c", "d"])];
    let reports = forms.each_ref().map(|form| bench.import(bench.write(FILE, form)));
    assert_eq!(said(&bench.archive), ["a", "b", "c", "B", "c", "d"]);
    for (report, form) in reports.iter().zip(&forms) {
        assert_eq!(originals(&bench, report), [form.as_bytes()]);
    }
    let mut from_stream = Report::default();
    _ = bench.archive.import_stream(&stream(), &options(), |event| from_stream.add(event)).unwrap();
    assert_eq!((from_stream.ids(), from_stream.created), (reports[3].ids(), 0));
}

#[test]
fn different_conversations_have_different_streams() {
    let (bench, long) = (Bench::new(), "x".repeat(300));
    let ids = ["a:b", "a_b", "a/b", "a//b", "..", &format!("{long}1"), &format!("{long}2")];
    let mut chats = Vec::from_iter(ids.iter().map(|id| chat(id, "hello")));
    chats.extend([chat("7", "one row"), chat("7", "another row"), chat("", "no id"), chat("", "none either")]);
    chats.push(json!({"id": "a_b", "conversations": [{"from": "human", "value": "hello"}]}).to_string());
    bench.import_text(format!("[{}]", chats[..chats.len() - 1].join(",")));
    bench.import_text(chats.last().unwrap());
    for opening in ["first", "second"] {
        let message = |text: &str| format!("{}\n", json!({"role": "user", "content": text}));
        bench.import_text(message(opening));
        bench.import_text(message(opening) + &message("more"));
    }
    let lengths = Vec::from_iter(bench.archive.streams("").map(|info| info.unwrap().next));
    assert_eq!((lengths.len(), lengths.iter().sum()), (chats.len() + 2, chats.len() as u64 + 4));
}

#[test]
fn versions_in_one_file_follow_one_another() {
    let (bench, chats) = (Bench::new(), ["one", "two", "one", "three"].map(|text| chat("same", text)));
    let report = bench.import_text(format!("[{}]", chats.join(",")));
    assert_eq!(originals(&bench, &report), chats.map(String::into_bytes));
    assert_eq!(bench.archive.streams("").next().unwrap().unwrap().next, 3);
    assert_verifies(&bench.archive);
}

#[test]
fn a_history_that_was_saved_without_its_original_gets_one() {
    let (other, bench) = (Bench::new(), Bench::new());
    let id = other.import(other.write(FILE, line("hello"))).saved[0].0.clone();
    bench.archive.save_history(other.archive.load_history(&id).unwrap()).unwrap();
    assert_eq!(bench.archive.original(&id).unwrap_err().known_cause(), Some(&ErrorCause::NoOriginal));
    assert_eq!(bench.import(other.path(FILE)).created, 0);
    assert_eq!(original(&bench.archive, &id), line("hello").as_bytes());
}

#[test]
fn a_history_that_is_refused_stores_no_event() {
    let (other, bench) = (Bench::new(), Bench::new());
    let chats = format!("[{},{}]", chat("same", "refused"), chat("same", "saved"));
    let taken = other.import_text(&chats).saved[0].0.clone();
    bench.archive.save_history(history(taken.as_str(), "something else")).unwrap();
    let report = bench.import_text(&chats);
    report.assert_failed(&[("conversation 1", "already holds other content")]);
    assert_eq!(originals(&bench, &report), [chat("same", "saved").into_bytes()]);
    assert!(!holds(&bench.archive, "refused"));
}

#[test]
fn a_stream_that_another_program_began_is_not_written_over() {
    let bench = Bench::new();
    bench.archive.append(&stream(), "not a transcript").unwrap();
    let file = bench.write(FILE, line("hello"));
    bench.import(&file).assert_failed(&[(FILE, "is the name for its original, but has other events")]);
    assert_eq!(bench.archive.capture_transcript(&file).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!((said(&bench.archive), bench.archive.list("").count()), (vec!["not a transcript".into()], 0));
}

#[test]
fn a_source_too_large_for_an_event_is_split_unless_it_is_a_line() {
    let (bench, padding) = (Bench::new(), " ".repeat(limits::EVENT_BYTES));
    let large = chat("large", "hello").replacen(' ', &padding, 1);
    let report = bench.import_text(format!("[{large}]"));
    let pieces = Vec::from_iter(bench.archive.original(&report.saved[0].0).unwrap().map(Result::unwrap));
    assert!(pieces.len() == 2 && pieces.concat() == large.as_bytes());

    let file = bench.write(FILE, line("short") + &padding + &line("long"));
    let error = bench.archive.capture_transcript(&file).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Limit && error.to_string().contains("line 2 is larger than the limit of 64 MiB")
    );
    bench.import(&file).assert_failed(&[(FILE, "line 2 is larger")]);
    assert!(bench.archive.stream_info(&stream()).is_err());
}

#[test]
fn a_reverted_codex_thread_keeps_both_its_files() {
    let bench = Bench::new();
    let report = bench.import(source("codex-revert"));
    assert!(holds(&bench.archive, "UNDONE answer") && bench.archive.streams("").count() == 1);
    assert!(String::from_utf8_lossy(&originals(&bench, &report)[0]).contains("history_base"));
    let before = leaves(&bench.archive);
    bench.import(source("codex-revert"));
    assert_eq!(leaves(&bench.archive), before);
}

#[test]
fn a_history_and_its_stream_get_the_labels() {
    let (bench, label) = (Bench::new(), "customer=4711".parse::<Label>().unwrap());
    let file = bench.write(FILE, line("hello"));
    let id = bench.import(&file).saved[0].0.clone();
    _ = bench.archive.labelling([label.clone()]).import(&file, &options(), |_| Ok(())).unwrap();
    assert_eq!(bench.archive.labelled(&label).unwrap(), [id.into(), stream().into()]);

    let later = bench.import(bench.write(FILE, [line("hello"), line("and more")].concat())).saved[0].0.clone();
    assert!(bench.archive.labelled(&label).unwrap().len() == 3 && bench.archive.labels(later).unwrap() == [label]);
}

#[test]
fn any_stream_of_messages_can_be_imported_and_passes_on_its_labels() {
    let (bench, label) = (Bench::new(), "customer=4711".parse::<Label>().unwrap());
    let stream: StreamId = "stream://support/ticket-17".parse().unwrap();
    let messages = [("user", "Refund?"), ("assistant", "Yes.")];
    let messages = messages.map(|(role, content)| json!({"role": role, "content": content}).to_string());
    assert_eq!(bench.archive.import_stream(&stream, &options(), |_| Ok(())).unwrap_err().kind(), ErrorKind::NotFound);
    bench.archive.labelling([label.clone()]).append_all(&stream, messages.clone()).unwrap();
    let mut report = Report::default();
    _ = bench.archive.import_stream(&stream, &options(), |event| report.add(event)).unwrap();
    assert!(report.ids()[0].starts_with("history://support/ticket-17-"));
    assert_eq!(bench.transcripts(&report), [["user: Refund?", "assistant: Yes."]]);
    assert_eq!(originals(&bench, &report), [messages.concat().into_bytes()]);
    assert_eq!(bench.archive.labels(&report.saved[0].0).unwrap(), [label]);
}

#[test]
fn imports_and_captures_at_the_same_time_all_succeed_and_store_each_line_once() {
    let (bench, texts) = (Bench::new(), Vec::from_iter((0..24).map(|number| format!("message {number}"))));
    let texts = Vec::from_iter(texts.iter().map(String::as_str));
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let (bench, texts) = (&bench, &texts);
            scope.spawn(move || {
                for length in (1..=texts.len()).skip(writer).step_by(2) {
                    let file = bench.write(&format!("{writer}/{FILE}"), lines(&texts[..length]));
                    if writer == 0 {
                        bench.archive.capture_transcript(file).unwrap();
                    } else {
                        assert_eq!(originals(bench, &bench.import(file)), [lines(&texts[..length]).into_bytes()]);
                    }
                }
            });
        }
    });
    assert_eq!(said(&bench.archive), texts);
}
