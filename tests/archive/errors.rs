//! Errors as a host sees them: typed causes, and advice that names no command.

use romdb::{Archive, Checkpoint, Digest, ErrorCause, ErrorKind, Key, OpenOptions, Proof, PublicKey, Reader};

use crate::{fixture, material};

#[test]
fn a_missing_file_rom_and_run_have_one_kind_and_three_causes() {
    let f = fixture();
    let errors = [
        Reader::open(f.folder.path().join("absent.romdb"), f.archive.verifier_key().clone()).unwrap_err(),
        f.archive.load(material("absent")).unwrap_err(),
        f.archive.run(&"absent".parse().unwrap()).unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::NotFound));
    let causes = [ErrorCause::FileNotFound, ErrorCause::RomNotFound, ErrorCause::RunNotFound];
    assert_eq!(errors.map(|error| error.known_cause().cloned()), causes.map(Some));
}

#[test]
fn advice_names_no_command_or_flag() {
    let f = fixture();
    f.archive.save_material(&material("a"), "one").unwrap();
    f.archive.save_material(&material("b"), "one").unwrap();
    let errors = [
        f.archive.load(material("absent")).unwrap_err(),
        f.archive.erase([material("a")], &romdb::EraseOptions::new("asked")).unwrap_err(),
        OpenOptions::new().open_reader(&f.path).unwrap().load(material("a")).unwrap_err(),
        Archive::open(&f.path, Key::from_seed(&[2; 32])).unwrap_err(),
        "x".parse::<Checkpoint>().unwrap_err(),
        "x".parse::<Proof>().unwrap_err(),
        "x".parse::<PublicKey>().unwrap_err(),
    ];
    for error in errors {
        let help = error.help().unwrap();
        assert!(!help.contains("`romdb ") && !help.contains("--"), "{help}");
    }
}

#[test]
fn a_hosts_wording_replaces_general_advice_but_not_particular_advice() {
    let error = fixture().archive.load(material("absent")).unwrap_err();
    assert_eq!(error.clone().with_default_help("call list()").help(), Some("call list()"));
    assert_eq!(error.with_help("ask the owner").with_default_help("call list()").help(), Some("ask the owner"));
}

#[test]
fn a_hash_can_be_expected_before_saving() {
    let turns = [romdb::Turn::new("user", "Hello", romdb::Timestamp::UNIX_EPOCH)];
    let id = "history://t/chat".parse().unwrap();
    let history = romdb::History::from_turns(&id, &turns, &romdb::HistoryOptions::new()).unwrap();
    history.expect_hash(history.rom_hash()).unwrap();
    history.expect_hash(Digest::of(history.markdown())).unwrap();
    material("a").expect_digest(b"one", Digest::of("one")).unwrap();

    let other = Digest::of("other");
    let errors = [history.expect_hash(other).unwrap_err(), material("a").expect_digest(b"one", other).unwrap_err()];
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::Corrupt));
    assert_eq!([errors[0].code(), errors[1].code()], ["HISTORY_ROM_ERROR", "HASH_MISMATCH"]);
}
