//! Errors as a host sees them: typed causes, and advice that names no command.

use romdb::{
    Archive, Catalog, Checkpoint, Digest, ErrorCause, ErrorKind, Host, Key, OpenOptions, Plan, Proof, PublicKey, Reader,
};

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

fn calling(name: &str) -> String {
    format!(r#"{{"type": "Pipeline", "steps": [{{"type": "CallCapability", "name": "{name}"}}]}}"#)
}

#[cfg(unix)]
#[test]
fn a_missing_file_does_not_pass_for_a_missing_called_plan() {
    let f = fixture();
    let catalog = Catalog::new().capability("Send");
    f.archive.save_plan(&"dsl://t/callee".parse().unwrap(), calling("Send"), &catalog).unwrap();
    std::fs::remove_file(&f.path).unwrap();
    let error =
        f.archive.save_plan(&"dsl://t/caller".parse().unwrap(), calling("dsl://t/callee"), &catalog).unwrap_err();
    assert_eq!((error.kind(), error.known_cause()), (ErrorKind::NotFound, Some(&ErrorCause::FileNotFound)));
}

#[test]
fn an_unknown_capability_has_its_cause_even_when_it_looks_like_a_typo() {
    for name in ["Sand", "Zzzzzz"] {
        let error = Plan::parse(calling(name)).unwrap().check(&Catalog::new().capability("Send")).unwrap_err();
        assert_eq!(error.known_cause(), Some(&ErrorCause::UnknownCapability), "{name}");
    }
}

#[test]
fn a_host_that_lacks_a_runs_capability_gets_a_cause_and_no_word_of_a_configuration_file() {
    let f = fixture();
    let host = Host::new(&f.archive).capability("Send", |call| Ok(call.input().clone()));
    let plan = host.save_plan(&"dsl://t/mail".parse().unwrap(), calling("Send")).unwrap();
    let run = host.run(plan.id()).begin().unwrap().id().clone();

    let error = Host::new(&f.archive).resume(&run).unwrap_err();
    assert_eq!((error.code(), error.known_cause()), ("DSL_COMPILE_ERROR", Some(&ErrorCause::MissingCapability)));
    assert!(!error.help().unwrap().contains("romdb.toml"));

    let error = Host::new(&f.archive).run(plan.id()).start().unwrap_err();
    assert!(error.message().contains("dsl://t/mail"), "{error}");
    let error = host.run(Digest::of("absent")).start().unwrap_err();
    assert_eq!(error.known_cause(), Some(&ErrorCause::RomNotFound));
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
