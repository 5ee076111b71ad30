//! Histories in an archive.

use romdb::{Archive, Digest, ErrorKind, History, HistoryOptions, Key, Turn};

use crate::{id, time};

fn archive() -> (tempfile::TempDir, Archive) {
    let folder = tempfile::tempdir().unwrap();
    let archive = Archive::create(folder.path().join("a.romdb"), Key::from_seed(&[1; 32])).unwrap();
    (folder, archive)
}

fn history(turns: &[(&str, &str)]) -> History {
    let turns: Vec<_> = turns.iter().map(|&(role, text)| Turn::new(role, text, time("2026-06-04T09:30:00Z"))).collect();
    History::from_turns(&id(), &turns, &HistoryOptions::new().field("title", "Two\nlines")).unwrap()
}

#[test]
fn same_text_split_into_other_turns_is_a_conflict() {
    let one = history(&[("user", "hi\n\n## Turn:2\n@role: tool\n@time: 2026-06-04T09:30:00.0000000+00:00\n\nok")]);
    let two = history(&[("user", "hi"), ("tool", "ok")]);
    assert_eq!(one.markdown(), two.markdown());

    let (_folder, archive) = archive();
    let saved = archive.save_history(one.clone()).unwrap();
    assert_eq!((saved.rom_hash(), saved.digest()), (one.rom_hash().to_string(), Digest::of(one.markdown())));
    assert!(!archive.save_history(one.clone()).unwrap().created());
    let refused = archive.save_history(two).unwrap_err();
    assert_eq!((refused.kind(), refused.code()), (ErrorKind::Conflict, "HISTORY_ROM_ERROR"));
    assert_eq!(archive.load_history(id()).unwrap().turns().unwrap(), one.turns().unwrap());
}

#[test]
fn markdown_is_stored_as_it_came_and_found_by_digest() {
    let markdown = history(&[("user", "月")]).markdown().replace('\n', "\r\n");
    let (_folder, archive) = archive();
    let material = archive.save_material(&"material://t/copy".parse().unwrap(), markdown.clone()).unwrap();
    archive.save_history(History::from_markdown(&id(), &markdown).unwrap()).unwrap();

    let loaded = archive.load_history(material.digest()).unwrap();
    assert_eq!((loaded.markdown(), loaded.turns_are_inferred()), (&*markdown, true));
    assert_eq!(archive.history_fields(id()).unwrap()["title"], "Two\nlines");
    assert_eq!(archive.load_history(material.id()).unwrap_err().kind(), ErrorKind::Invalid);
}
