//! What is erased neither stays in another stream of its conversation, nor comes back from one.

use romdb::{Archive, ErrorCause, Filter, Key, Label, OpenOptions, Role, RomId, StreamId};
use serde_json::json;

use crate::transcripts::*;
use crate::{Bench, Report, id, options};

const TEXTS: [&str; 3] = ["a", "the SECRET is 1234", "c"];

fn hook(bench: &Bench, namespace: &str, file: &str, text: &str) -> Option<StreamId> {
    bench.archive.capture_transcript_with(bench.write(file, text), &options().namespace(namespace)).unwrap().stream
}

fn import(bench: &Bench, file: &str, text: &str) -> RomId {
    bench.import(bench.write(file, text)).saved.remove(0).0
}

fn copy(from: &Archive, to: &Bench) -> Report {
    let mut report = Report::default();
    _ = to.archive.import_archive(from, &options(), |event| report.add(event)).unwrap();
    report
}

fn without_id(answer: &str) -> String {
    let (question, answer) =
        (json!({"role": "user", "content": "how?"}), json!({"role": "assistant", "content": answer}));
    format!("{question}\n{answer}\n")
}

fn subagent() -> String {
    line("a SECRET search").replacen('{', r#"{"isSidechain":true,"agentId":"a1","#, 1)
}

#[test]
fn all_versions_takes_the_streams_that_no_history_links_to_and_other_erasures_list_them() {
    let (bench, label) = (Bench::new(), "customer=1".parse::<Label>().unwrap());
    let twin = hook(&bench, "code", FILE, &lines(&TEXTS)).unwrap();
    let child = hook(&bench, "chats", "agent-a1.jsonl", &subagent()).unwrap();
    let own = [format!("{}/notes", stream()), format!("stream://mine/{}", stream().name())];
    let own = own.map(|name| name.parse::<StreamId>().unwrap());
    for stream in &own {
        bench.archive.append(stream, "mine").unwrap();
    }
    _ = bench.archive.labelling([label.clone()]).import(bench.path(FILE), &options(), |_| Ok(())).unwrap();
    let history = import(&bench, FILE, &lines(&TEXTS));

    let by_label = bench.archive.erase([Filter::new().label(label)], &why().dry_run(true)).unwrap();
    assert_eq!((by_label.streams, by_label.kept_streams), (vec![stream()], vec![child.clone(), twin.clone()]));
    assert_eq!(erase_events(&bench.archive, &stream(), 1..2).kept_streams, std::slice::from_ref(&twin));
    assert_eq!(bench.archive.erase([&history], &why()).unwrap().kept_streams, [child.clone(), twin.clone()]);
    let report = bench.archive.erase([&history], &why().all_versions(true)).unwrap();
    assert_eq!((report.streams, report.kept_streams), (vec![child, twin], vec![]));
    assert!(!holds(&bench.archive, "SECRET"));
    assert!(own.iter().all(|stream| bench.archive.stream_info(stream).unwrap().erased == 0));
    assert_verifies(&bench.archive);
}

#[test]
fn all_versions_takes_the_hooked_subagents_of_codex() {
    let rollout = |thread: &str, parent: Option<&str>, text: &str| {
        let source = json!({"subagent": {"thread_spawn": {"parent_thread_id": parent}}});
        let message = json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]});
        let lines = [("session_meta", json!({"id": thread, "source": source})), ("response_item", message)];
        let line = |(kind, payload)| json!({"timestamp": "2026-03-01T10:00:00Z", "type": kind, "payload": payload});
        String::from_iter(lines.map(|it| format!("{}\n", line(it))))
    };
    let bench = Bench::new();
    hook(&bench, "code", "b.jsonl", &rollout("child", Some("main"), "SECRET one"));
    hook(&bench, "code", "c.jsonl", &rollout("grandchild", Some("child"), "SECRET two"));
    hook(&bench, "code", "d.jsonl", &rollout("other", None, "unrelated"));
    let history = import(&bench, "a.jsonl", &rollout("main", None, "begin"));
    bench.archive.erase([&history], &why().all_versions(true)).unwrap();
    assert!(!holds(&bench.archive, "SECRET") && holds(&bench.archive, "unrelated"));
}

#[test]
fn a_chat_with_no_id_that_only_opens_alike_is_listed_and_kept() {
    let bench = Bench::new();
    hook(&bench, "same", "t.jsonl", &without_id("SECRET"));
    let other = hook(&bench, "other", "t.jsonl", &without_id("someone else's")).unwrap();
    let history = import(&bench, "t.jsonl", &without_id("SECRET"));
    assert_eq!(bench.archive.erase([&history], &why().all_versions(true)).unwrap().kept_streams, [other]);
    assert!(!holds(&bench.archive, "SECRET") && holds(&bench.archive, "someone else's"));
}

#[test]
fn a_line_that_a_twin_has_erased_gets_into_no_new_history() {
    let bench = Bench::new();
    let twin = hook(&bench, "code", FILE, &lines(&TEXTS)).unwrap();
    hook(&bench, "chats", FILE, &lines(&TEXTS));
    erase_events(&bench.archive, &stream(), 1..2);
    let mut from_stream = Report::default();
    _ = bench.archive.import_stream(&twin, &options(), |event| from_stream.add(event)).unwrap();
    let from_file = bench.try_import(bench.path(FILE), &options().namespace("code")).unwrap();
    assert_eq!((from_stream.created, from_file.ids()), (1, from_stream.ids()));
    assert!(!bench.transcripts(&from_stream).concat().concat().contains("SECRET"));
    assert_eq!(original(&bench.archive, &from_stream.saved[0].0), lines(&["a", "c"]).as_bytes());
}

#[test]
fn erased_lines_of_a_chat_with_no_id_stay_out_of_other_namespaces() {
    let (bench, text) = (Bench::new(), without_id("SECRET"));
    bench.archive.erase([&import(&bench, "t.jsonl", &text)], &why()).unwrap();
    assert_eq!(bench.try_import(bench.path("t.jsonl"), &options().namespace("b")).unwrap().skipped.len(), 1);
    hook(&bench, "h", "t.jsonl", &text);
    assert!(!holds(&bench.archive, "SECRET"));
}

#[test]
fn another_archives_hook_brings_no_erased_conversation_back() {
    for (namespace, is_barred) in [("code", true), ("chats", true), ("code", false), ("chats", false)] {
        let (laptop, bench) = (Bench::new(), Bench::new());
        hook(&laptop, namespace, FILE, &lines(&[&TEXTS[..], &["later", TEXTS[1]]].concat()));
        // Only a bar keeps a subagent out of the namespaces that its parent was never in.
        hook(&laptop, if is_barred { namespace } else { "chats" }, "agent-a1.jsonl", &subagent());
        hook(&laptop, namespace, "t.jsonl", &without_id("unrelated"));
        let history = import(&bench, FILE, &lines(&TEXTS));
        bench.archive.erase([&history], &why().all_versions(is_barred)).unwrap();
        let report = copy(&laptop.archive, &bench);
        assert_eq!((report.skipped.len(), report.failed.len()), (2, 0), "{namespace} {is_barred}: {report:#?}");
        assert!(!holds(&bench.archive, "SECRET") && !holds(&bench.archive, "later"));
        assert!(holds(&bench.archive, "unrelated"));
    }
}

#[test]
fn an_improper_erasure_is_not_recorded_so_a_backup_can_fill_it_in() {
    let (from, backup, to, key) = (Bench::new(), Bench::new(), Bench::new(), Key::generate().unwrap());
    let (history, notes) = (import(&from, FILE, &lines(&TEXTS)), id("material://t/notes"));
    from.archive.save_material(&notes, "notes").unwrap();
    copy(&from.archive, &backup);
    from.archive.add_key("janitor", key.public_key(), &[Role::Erase]).unwrap();
    let since = from.archive.checkpoint().unwrap().size();
    let trusting = OpenOptions::new().trust(from.archive.verifier_key().clone());
    let thief = trusting.open(from.path("archive.romdb"), key).unwrap();
    thief.erase([&history, &notes], &why().all_versions(true)).unwrap();
    from.archive.revoke_key_since("janitor", since).unwrap();

    let before = to.archive.checkpoint().unwrap();
    let report = copy(&from.archive, &to);
    assert_eq!((report.failed.len(), to.archive.checkpoint().unwrap()), (4, before), "{report:#?}");
    assert!(report.failed.iter().all(|(_, error)| error.known_cause() == Some(&ErrorCause::ImproperErasure)));
    assert_eq!(copy(&backup.archive, &to).created, 2);
    assert_eq!(said(&to.archive), TEXTS);

    let indexes = from.archive.improper_erasures().unwrap().into_iter().filter_map(|finding| finding.ledger_index);
    from.archive.acknowledge(indexes, "it is gone").unwrap();
    copy(&from.archive, &Bench::new()).assert_failed(&[]);
}
