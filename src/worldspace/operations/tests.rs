//! A history and its original in different namespaces, which takes the crate's own means to arrange.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wip_http::Route;

use crate::worldspace::{Right, Subject, Worldspace};
use crate::{Archive, EraseOptions, History, HistoryOptions, Host, Key, RomId, StreamId, Timestamp, Turn};

const CHAT: &str = "/rom/history/chats/a";

/// An archive with `history://chats/a`, whose original is `stream://sources/a`.
fn imported(folder: &tempfile::TempDir) -> (Archive, RomId, StreamId) {
    let archive = Archive::create(folder.path().join("a.romdb"), Key::generate().unwrap()).unwrap();
    let (id, stream) = ("history://chats/a".parse().unwrap(), "stream://sources/a".parse().unwrap());
    let turns = [Turn::new("user", "Hello", Timestamp::UNIX_EPOCH)];
    let history = History::from_turns(&id, &turns, &HistoryOptions::new()).unwrap();
    archive.save_with_original(history, &stream, &["one\n", "two\n"]).unwrap();
    (archive, id, stream)
}

/// The value or the error that a subject with every right in `namespaces` gets from `INTERFACE.OPERATION`.
fn call(archive: &Archive, namespaces: &[&str], path: &str, operation: &str, arguments: Value) -> Value {
    let subject = Subject::new("member").unwrap().rights(Right::ALL.iter().copied());
    let subject = namespaces.iter().fold(subject, |subject, name| subject.namespace(name).unwrap());
    let (name, operation) = operation.split_once('.').unwrap();
    let interface = json!({"reference": {"scope": "/", "name": name}});
    let body =
        json!({"target": {"path": path}, "interface": interface, "operation": operation, "arguments": arguments});
    let (space, deadline) =
        (Worldspace::new(&Host::new(archive), 1, 1).unwrap(), Instant::now() + Duration::from_secs(600));
    let answer = space.answer(&space.view(Arc::new(subject), deadline), Route::CallOperation, body.to_string().into());
    serde_json::from_slice::<Value>(answer.body()).unwrap()["result"]["value"].take()
}

#[test]
fn a_history_has_an_original_only_for_one_who_may_read_its_stream() {
    let folder = tempfile::tempdir().unwrap();
    let (archive, _, stream) = imported(&folder);
    let original = |namespaces| call(&archive, namespaces, CHAT, "history.original", json!({}));
    let ranges = json!([{"stream": stream, "start": 0, "end": 2}]);
    assert_eq!(original(&["chats", "sources"]), json!({"entry": "/streams/sources/a", "ranges": ranges}));
    let hidden = original(&["chats"]);
    assert_eq!(hidden["message"], "history://chats/a has no original");

    archive.erase([stream], &EraseOptions::new("asked to")).unwrap();
    assert_eq!(original(&["chats", "sources"])["kind"], "erased");
    assert_eq!(original(&["chats"]), hidden);
}

#[test]
fn erasing_a_stream_names_no_hidden_history_that_was_made_from_it() {
    let folder = tempfile::tempdir().unwrap();
    let (archive, history, stream) = imported(&folder);
    let erase = |namespaces, skip_held: bool| {
        let arguments =
            json!({"reason": "old", "older_than": "0s", "scope": stream, "dry_run": true, "skip_held": skip_held});
        call(&archive, namespaces, "/", "erasure.erase", arguments)
    };
    assert_eq!(erase(&["chats", "sources"], false)["kept_by"], json!([history]));
    assert_eq!(erase(&["sources"], false)["kept_by"], json!([]));

    archive.hold(&history, "case 9").unwrap();
    for skip_held in [false, true] {
        let [own, whole] = [&["sources"], &["*"]].map(|namespaces| erase(namespaces, skip_held).to_string());
        assert!(whole.contains("history://chats/a is held (case 9)"), "{whole}");
        assert!(own.contains("a hold") && !own.contains("chats") && !own.contains("case 9"), "{own}");
    }
}
