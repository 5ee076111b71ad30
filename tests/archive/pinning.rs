//! What a reader may do with an archive that no key of its own pins.

use romdb::{ErrorKind, Host, Key, OpenOptions, Reader, Search, VerifyOptions};

use crate::{Fixture, fixture, material};

/// An archive with a material, a plan and a run that waits at a gate.
fn stocked() -> Fixture {
    let f = fixture();
    f.archive.save_material(&material("a"), "one").unwrap();
    let (host, json) = (Host::new(&f.archive), r#"{"type":"Pipeline","steps":[{"type":"Suspend","reason":"x"}]}"#);
    let plan = host.save_plan(&"dsl://t/p".parse().unwrap(), json).unwrap();
    host.run(plan.id()).id("r".parse().unwrap()).start().unwrap();
    f
}

/// The outcome of each way to content.
fn read_everything(reader: &Reader, f: &Fixture) -> Vec<romdb::Result<()>> {
    vec![
        reader.read(material("a")).map(drop),
        reader.read_many([material("a")]).and_then(|mut read| read.remove(0)).map(drop),
        reader.load(material("a")).map(drop),
        reader.load_plan("dsl://t/p".parse::<romdb::RomId>().unwrap()).map(drop),
        reader.grep(&Search::literal("one")).and_then(|mut hits| hits.next().unwrap()).map(drop),
        reader.export(f.folder.path().join("out"), "", |_| Ok(())).map(drop),
        reader.run(&"r".parse().unwrap()).map(drop),
        reader.runs().next().unwrap().map(drop),
        reader.gate(&"r:1".parse().unwrap()).map(drop),
        reader.verify().map(drop),
    ]
}

#[test]
fn content_that_nothing_pins_is_refused_and_names_are_listed_as_untrusted() {
    let f = stocked();
    let reader = OpenOptions::new().open_reader(&f.path).unwrap();
    for (way, outcome) in read_everything(&reader, &f).into_iter().enumerate() {
        assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::Untrusted), "way {way}");
    }
    assert!(!f.folder.path().join("out").exists());
    assert_eq!(reader.list("").map(|rom| rom.unwrap().is_trusted()).collect::<Vec<_>>(), [false, false]);
    let report = reader.verify_with(&VerifyOptions::new().unpinned(true).deep(true)).unwrap();
    assert!(report.is_ok() && !report.is_pinned(), "{report:?}");
}

#[test]
fn content_that_is_asked_for_unpinned_is_given_but_never_as_trusted() {
    let f = stocked();
    let reader = OpenOptions::new().unpinned(true).open_reader(&f.path).unwrap();
    read_everything(&reader, &f).into_iter().for_each(Result::unwrap);
    assert!(!reader.load(material("a")).unwrap().info().is_trusted());
    assert!(!reader.grep(&Search::literal("one")).unwrap().next().unwrap().unwrap().trusted);
    assert_eq!(reader.backup(f.folder.path().join("copy")).unwrap_err().kind(), ErrorKind::Untrusted);
}

#[test]
fn a_file_of_another_root_is_refused_by_trust_root() {
    let (f, stranger) = (stocked(), Key::from_seed(&[2; 32]));
    let options = OpenOptions::new().trust_root(stranger.public_key());
    assert_eq!(options.open_reader(&f.path).unwrap_err().kind(), ErrorKind::Untrusted);
    assert_eq!(options.open(&f.path, f.key.clone()).unwrap_err().kind(), ErrorKind::Untrusted);

    let lenient = options.unpinned(true);
    assert!(!lenient.open_reader(&f.path).unwrap().is_pinned());
    assert_eq!(lenient.open(&f.path, stranger).unwrap_err().kind(), ErrorKind::Untrusted);
    assert!(OpenOptions::new().trust_root(f.key.public_key()).open_reader(&f.path).unwrap().is_pinned());
}

#[test]
fn asking_for_unpinned_content_does_not_weaken_a_verifier_key() {
    let (f, other) = (stocked(), fixture());
    let options = OpenOptions::new().trust(other.archive.verifier_key().clone()).unpinned(true);
    assert_eq!(options.open_reader(&f.path).unwrap_err().kind(), ErrorKind::Untrusted);
}
