//! The release's ROMs, events, proofs and erasures, read and added to by a host of today.

use romdb::{
    ConsistencyProof, EraseOptions, ErrorCause, ErrorKind, EventProof, ImportOptions, PrefixProof, Proof, Reader,
};

use super::RELEASE;
use super::contents::*;
use crate::release::{assert_verifies, id, key, load_every_rom, open, trusting, verifier_key};

fn events(reader: &Reader, name: &str) -> Vec<Option<Vec<u8>>> {
    reader.events(&stream(name)).map(|event| event.unwrap().into_bytes()).collect()
}

/// Asserts that `reader` gives the bytes that were saved.
pub fn assert_has_the_contents(reader: &Reader) {
    for material in MATERIALS {
        assert!(reader.read(id(material.id)).unwrap() == material.bytes(), "{}", material.id);
    }
    let kept = ticket().into_iter().zip(0..).map(|(event, seq)| (seq != PASSWORD).then_some(event));
    assert_eq!(events(reader, "ticket"), Vec::from_iter(kept));
    assert_eq!(events(reader, "state"), Vec::from_iter(states().into_iter().map(Some)));
}

#[test]
fn everything_that_is_not_erased_reads_as_it_was_saved() {
    let scratch = RELEASE.copy();
    let file = scratch.read("archive.romdb");
    let reader = trusting(&scratch).open_reader(scratch.db()).unwrap();
    assert_has_the_contents(&reader);

    let loads = load_every_rom(&scratch, &reader);
    let refused = Vec::from_iter(loads.iter().filter_map(|load| load.err()));
    assert_eq!((loads.len(), refused), (28, vec![ErrorKind::Erased; 9]));
    for info in reader.streams("").map(Result::unwrap) {
        let kept = reader.events(&info.stream).filter_map(|event| event.unwrap().into_bytes());
        assert_eq!(kept.count() as u64, info.next - info.erased, "{}", info.stream);
    }
    let imported = reader.list("history://chats/kept").next().unwrap().unwrap();
    let original = scratch.ok(&["get", imported.id().as_str(), "--original", "--trust", "@verifier.key"]);
    assert_eq!(original, chat(Some("kept"), KEPT));
    assert!(scratch.read("archive.romdb") == file, "reading changed the file");
}

#[test]
fn each_proof_holds_with_only_the_verifier_key() {
    let scratch = RELEASE.copy();
    let trust = verifier_key(&scratch);
    let rom = Proof::from_bytes(&scratch.read("rom.proof")).unwrap();
    assert!(rom.check(&trust, &RAW.bytes()).is_ok() && rom.check(&trust, b"other bytes").is_err());
    let event = EventProof::from_bytes(&scratch.read("event.proof")).unwrap();
    assert!(event.check(&trust, &ticket()[0]).is_ok() && event.check(&trust, b"other bytes").is_err());
    assert!(PrefixProof::from_bytes(&scratch.read("prefix.proof")).unwrap().check_leaves(&trust).is_ok());
    let early = str::from_utf8(&scratch.read("early.checkpoint")).unwrap().parse().unwrap();
    assert!(ConsistencyProof::from_bytes(&scratch.read("growth.proof")).unwrap().check(&trust, &early).is_ok());
}

#[test]
fn new_writes_build_on_the_stored_content_and_index() {
    let scratch = RELEASE.copy();
    let root = open(&scratch, "root");
    let next_state = [states().pop().unwrap(), b"and a little more".into()].concat();
    assert_eq!(root.append(&stream("state"), next_state.clone()).unwrap().first, 4);
    root.save_material(&id("material://new/shared"), COMPRESSED.bytes()).unwrap();
    let _ = root.erase([id(IN_PIECES.id)], &EraseOptions::new("asked")).unwrap();
    // A change of keys folds the release's unfolded frames into the release's index.
    root.revoke_key("reviewer").unwrap();
    drop(root);

    let reopened = open(&scratch, "builder");
    assert_eq!(events(&reopened, "state").pop(), Some(Some(next_state)));
    assert_eq!(reopened.read(id("material://new/shared")).unwrap(), COMPRESSED.bytes());
    assert_verifies(&reopened);
}

#[test]
fn revocations_holds_erasures_and_bars_still_hold() {
    let scratch = RELEASE.copy();
    for name in ["retired", "stolen", "reviewer", "eraser"] {
        let archive = trusting(&scratch).open(scratch.db(), key(name));
        let saved = archive.and_then(|archive| archive.save_material(&id("material://t/a"), "a"));
        assert_eq!(saved.unwrap_err().kind(), ErrorKind::Untrusted, "{name}");
    }
    let held = open(&scratch, "eraser").erase([stream("state")], &EraseOptions::new("asked")).unwrap_err();
    assert_eq!(held.known_cause(), Some(&ErrorCause::Held));

    let builder = open(&scratch, "builder");
    assert_eq!(builder.save_material(&id("material://t/a"), ERASED_TEXT).unwrap_err().kind(), ErrorKind::Erased);
    let imported = |chat: String| {
        let (options, before) = (ImportOptions::new().namespace("again"), builder.list("").count());
        let _ = builder.import_chats("chat.json", chat.as_bytes(), &options, |_| Ok(())).unwrap();
        builder.list("").count() - before
    };
    let barred = [chat(Some("barred"), "Edited since."), chat(None, BARRED_WITH_ID), chat(None, BARRED_LATER)];
    assert_eq!(barred.map(imported), [0; 3]);
    assert_eq!(imported(chat(None, "Something else entirely.")), 1);
}
