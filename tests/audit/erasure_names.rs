//! Erasing one name of some bytes, while other names keep them.

use romdb::{Archive, Call, Digest, EraseChoice, EraseOptions, ErrorKind, Host, Key, RomId, VerifyOptions};

const FORM: &[u8] = b"the same form, word for word";

struct Shared {
    archive: Archive,
    names: [RomId; 3],
    folder: tempfile::TempDir,
}

fn shared() -> Shared {
    let folder = tempfile::tempdir().unwrap();
    let archive = Archive::create(folder.path().join("a.romdb"), Key::from_seed(&[1; 32])).unwrap();
    let names = ["alice", "bob", "carol"].map(|who| format!("material://{who}/form").parse().unwrap());
    for name in &names {
        archive.save_material(name, FORM).unwrap();
    }
    Shared { archive, names, folder }
}

fn this_name() -> EraseOptions {
    EraseOptions::new("asked").this_name(true)
}

fn holds_bytes(archive: &Archive) -> bool {
    assert_eq!(archive.verify_with(&VerifyOptions::new().deep(true)).unwrap().faults(), []);
    memchr::memmem::find(&std::fs::read(archive.path()).unwrap(), FORM).is_some()
}

#[test]
fn an_erased_name_gives_nothing_by_any_way_and_the_others_keep_the_bytes() {
    let Shared { archive, names: [alice, bob, carol], folder } = shared();
    let before = archive.checkpoint().unwrap();
    assert_eq!(archive.read(&alice).unwrap(), FORM);
    let report = archive.erase([&alice], &this_name()).unwrap();
    assert_eq!((report.roms, report.kept_by), (vec![alice.clone()], vec![bob.clone(), carol]));
    assert!(archive.backup(folder.path().join("backup.romdb")).unwrap().is_ok());
    let backup = Archive::open(folder.path().join("backup.romdb"), Key::from_seed(&[1; 32])).unwrap();
    for archive in [&archive, &backup] {
        let refusals = [
            archive.read(&alice).map(drop),
            archive.read_many([&alice]).unwrap().remove(0).map(drop),
            archive.load(&alice).map(drop),
            archive.open_rom(&alice).map(drop),
            archive.save_material(&alice, FORM).map(drop),
        ];
        assert_eq!(refusals.map(|refusal| refusal.unwrap_err().kind()), [ErrorKind::Erased; 5]);
        let erased = Vec::from_iter(archive.list("").map(|rom| rom.unwrap().is_erased()));
        assert_eq!(erased, [true, false, false]);
        assert_eq!(archive.load(Digest::of(FORM)).unwrap().info().id(), &bob);
        assert_eq!(archive.grep(&romdb::Search::literal("form")).unwrap().count(), 2);
        assert!(archive.read(&bob).unwrap() == FORM && holds_bytes(archive));
    }
    let materials = archive.stats().unwrap().materials;
    assert_eq!((materials.erased, materials.plain_bytes, materials.bytes), (1, 56, 28));
    let report = archive.verify_with(&VerifyOptions::new().since(before)).unwrap();
    assert_eq!(report.changes().unwrap().erased, [alice.to_string()]);
    assert!(archive.save_material(&"material://dave/form".parse().unwrap(), FORM).unwrap().created());
}

#[test]
fn the_bytes_go_with_the_last_name_that_has_them() {
    let Shared { archive, names: [alice, bob, carol], folder: _folder } = shared();
    assert_eq!(archive.erase([&alice, &bob], &this_name()).unwrap().kept_by, std::slice::from_ref(&carol));
    assert!(holds_bytes(&archive));
    let again = archive.erase([&alice], &EraseOptions::new("asked")).unwrap();
    assert_eq!((again.already_erased, again.kept_by), (vec![alice.to_string()], vec![carol.clone()]));
    let last = archive.erase([&carol], &EraseOptions::new("asked")).unwrap();
    assert_eq!((last.roms, last.kept_by), (vec![carol], vec![]));
    assert!(!holds_bytes(&archive));
}

#[test]
fn naming_every_name_or_asking_for_all_of_an_erased_one_removes_the_bytes() {
    let Shared { archive, names, folder: _folder } = shared();
    assert_eq!(archive.erase(&names, &this_name()).unwrap().kept_by, []);
    assert!(!holds_bytes(&archive));

    let Shared { archive, names: [alice, others @ ..], folder: _folder } = shared();
    archive.erase([&alice], &this_name()).unwrap();
    assert_eq!(archive.erase([&alice], &EraseOptions::new("asked").all_names(true)).unwrap().roms, others);
    assert!(!holds_bytes(&archive));
}

#[test]
fn a_digest_does_not_say_which_name_is_meant() {
    let Shared { archive, names, folder: _folder } = shared();
    let refusal = archive.erase([Digest::of(FORM)], &this_name()).unwrap_err();
    assert_eq!(EraseChoice::of(&refusal).unwrap().other_names, names);
}

#[test]
fn a_plan_whose_name_is_erased_does_not_run_and_its_twin_does() {
    let Shared { archive, folder: _folder, .. } = shared();
    let host = Host::new(&archive).capability("Echo", |call: &Call| Ok(call.input().clone()));
    let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Echo"}]}"#;
    let [old, new] =
        ["old", "new"].map(|name| host.save_plan(&format!("dsl://t/{name}").parse().unwrap(), json).unwrap());
    host.run(old.id()).start().unwrap();
    archive.erase([old.id()], &this_name()).unwrap();
    assert_eq!(host.run(old.id()).start().unwrap_err().kind(), ErrorKind::Erased);
    assert_eq!(host.run(new.digest()).start().unwrap().plan(), new.id());
    assert!(holds_bytes(&archive));
}

#[test]
fn an_import_leaves_an_erased_name_out_and_says_so_if_it_has_that_name_already() {
    let Shared { archive, names: [alice, bob, _], folder } = shared();
    let [early, late] =
        ["early", "late"].map(|it| Archive::create(folder.path().join(it), Key::generate().unwrap()).unwrap());
    let import = |into: &Archive| into.import_archive(&archive, &romdb::ImportOptions::new(), |_| Ok(())).unwrap();
    assert_eq!(import(&early).failed, 0);
    archive.erase([&alice], &this_name()).unwrap();
    assert_eq!((import(&early).failed, import(&late).failed), (1, 0));
    assert_eq!(late.load(&alice).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(late.read(&bob).unwrap(), FORM);
}

#[test]
fn erasing_an_empty_file_keeps_no_other_empty_file_out() {
    let Shared { archive, folder: _folder, .. } = shared();
    let [erased, later] = ["__init__.py", ".gitkeep"].map(|name| format!("material://p/v1/{name}").parse().unwrap());
    archive.save_material(&erased, "").unwrap();
    assert_eq!(archive.erase([&erased], &EraseOptions::new("asked")).unwrap().roms, std::slice::from_ref(&erased));
    assert!(archive.save_material(&later, "").unwrap().created());
    assert_eq!((archive.load(&erased).unwrap_err().kind(), archive.read(&later).unwrap()), (ErrorKind::Erased, vec![]));
    assert_eq!(archive.read(romdb::Digest::of("")).unwrap(), b"");
}
