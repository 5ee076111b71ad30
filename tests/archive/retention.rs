//! Holds, the least age, the role `erase`, and erasures that a stolen key signed.

use romdb::{Age, EraseOptions, EraseTarget, ErrorCause, ErrorKind, FindingKind, HoldTarget, Role};

use crate::{Fixture, assert_verifies, fixture, label, material, stream, texts};

fn is_held(f: &Fixture, target: impl Into<EraseTarget> + Clone) -> bool {
    let options = EraseOptions::new("asked").all_names(matches!(target.clone().into(), EraseTarget::Rom(_)));
    match (f.archive.erase_dry_run([target.clone()], &options), f.archive.erase([target], &options)) {
        (Ok(_), Ok(_)) => false,
        (Err(a), Err(b)) if [&a, &b].map(romdb::Error::known_cause) == [Some(&ErrorCause::Held); 2] => true,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_hold_keeps_an_id_by_every_way_of_naming_it_until_it_is_released() {
    let f = fixture();
    f.archive.labelling([label("customer=1")]).save_material(&material("held"), "the same bytes").unwrap();
    f.archive.labelling([label("customer=1")]).append(&stream(1), "text").unwrap();
    f.archive.save_material(&material("twin"), "the same bytes").unwrap();
    let placed = ["case 1", "case 1", "case 2"].map(|reason| f.archive.hold(material("held"), reason).unwrap());
    assert_eq!((placed, f.archive.holds().unwrap().len()), ([true, false, true], 2));
    assert!(is_held(&f, material("held")) && is_held(&f, material("twin")) && is_held(&f, label("customer=1")));
    assert_eq!(texts(&f.archive, &stream(1)), ["text"]);

    let report = f.archive.erase([label("customer=1")], &EraseOptions::new("asked").skip_held(true)).unwrap();
    assert_eq!((report.streams, &report.left[0].id), (vec![stream(1)], &material("held").into()));
    assert_eq!(f.archive.release(material("held"), "settled").unwrap().len(), 2);
    assert_eq!(f.archive.release(material("held"), "again").unwrap_err().kind(), ErrorKind::NotFound);
    assert!(!is_held(&f, material("held")) && f.archive.holds().unwrap().is_empty());
    assert_eq!(f.archive.hold(material("typo"), "case 3").unwrap_err().kind(), ErrorKind::NotFound);
    assert!(assert_verifies(&f.archive).is_ok());
}

#[test]
fn a_hold_on_a_label_covers_what_gets_it_later_and_no_earlier_erasure() {
    let f = fixture();
    let for_one = f.archive.labelling([label("customer=1")]);
    for_one.append(&stream(1), "before").unwrap();
    assert!(!is_held(&f, stream(1)));
    f.archive.hold(label("customer=1"), "case 1").unwrap();
    f.archive.append(&stream(2), "erased before it had the label").unwrap();
    assert!(!is_held(&f, stream(2)));
    for_one.append(&stream(2), "after").unwrap();
    assert!(is_held(&f, stream(2)) && assert_verifies(&f.archive).is_ok());
}

#[test]
fn nothing_is_erased_below_the_least_age_and_a_new_one_takes_the_place_of_the_old() {
    let (f, least) = (fixture(), |text: &str| HoldTarget::LeastAge(text.parse::<Age>().unwrap()));
    f.archive.labelling([label("a=1")]).save_material(&material(1), "one").unwrap();
    f.archive.labelling([label("a=1")]).append(&stream(1), "one").unwrap();
    f.archive.hold(least("7y"), "tax law").unwrap();
    assert!(is_held(&f, material(1)) && is_held(&f, stream(1)));
    let report = f.archive.erase([label("a=1")], &EraseOptions::new("asked").skip_held(true)).unwrap();
    assert_eq!((report.roms.len(), report.events.len(), report.left.len()), (0, 0, 2));

    f.archive.hold(least("0s"), "new law").unwrap();
    assert_eq!(Vec::from_iter(f.archive.holds().unwrap().into_iter().map(|hold| hold.target)), [least("0s")]);
    assert!(!is_held(&f, material(1)));
    f.archive.hold(least("1d"), "newer law").unwrap();
    assert_eq!(f.archive.release(least("0s"), "repealed").unwrap()[0].target, least("1d"));
    assert!(!is_held(&f, stream(1)) && assert_verifies(&f.archive).is_ok());
}

#[test]
fn the_role_erase_erases_and_does_nothing_else() {
    let (f, options) = (fixture(), EraseOptions::new("retention"));
    let (eraser, writer) = (f.service("eraser", &[Role::Erase]), f.service("writer", &[Role::Write]));
    writer.append(&stream(1), "secret").unwrap();
    writer.save_material(&material(1), "secret").unwrap();
    f.archive.hold(label("case=1"), "sued").unwrap();
    let refusals = [
        writer.erase([stream(1)], &options).err(),
        eraser.append(&stream(1), "more").err(),
        eraser.label(stream(1), &label("a=1")).err(),
        eraser.hold(stream(1), "mine").err(),
        eraser.release(label("case=1"), "mine").err(),
        eraser.acknowledge([3], "mine").err(),
    ];
    assert_eq!(refusals.map(|refusal| refusal.unwrap().kind()), [ErrorKind::Untrusted; 6]);
    eraser.erase([EraseTarget::from(stream(1)), material(1).into()], &options).unwrap();
    f.archive.revoke_key("eraser").unwrap();
    assert!(!f.file_has(b"secret") && assert_verifies(&f.archive).is_ok());
}

#[test]
fn an_erasure_that_a_stolen_key_signed_is_a_fault_until_the_root_acknowledges_it() {
    let f = fixture();
    f.archive.append(&stream(1), "evidence").unwrap();
    f.archive.save_material(&material(1), "evidence").unwrap();
    f.service("thief", &[Role::Erase])
        .erase([EraseTarget::from(stream(1)), material(1).into()], &EraseOptions::new("oops"))
        .unwrap();
    f.archive.revoke_key_since("thief", 0).unwrap();
    let report = f.archive.verify().unwrap();
    let faults = Vec::from_iter(report.faults().iter().map(|fault| (fault.kind, &*fault.affects[0])));
    assert_eq!(faults, [(FindingKind::Erasure, "material://t/1"), (FindingKind::Erasure, "stream://t/1")]);
    assert_eq!(report.faults(), f.archive.improper_erasures().unwrap());
    assert_eq!(f.archive.load(material(1)).unwrap_err().kind(), ErrorKind::Erased);
    assert_eq!(f.archive.backup(f.folder.path().join("backup.romdb")).unwrap().faults().len(), 2);

    assert_eq!(f.archive.acknowledge([0], "no").unwrap_err().kind(), ErrorKind::NotFound);
    f.archive.acknowledge(report.faults().iter().filter_map(|fault| fault.ledger_index), "incident 12").unwrap();
    assert!(assert_verifies(&f.archive).is_ok() && texts(&f.archive, &stream(1)) == ["-"]);
    let proven =
        f.archive.prove_prefix(&"material://t/".parse().unwrap()).unwrap().check_leaves(f.archive.verifier_key());
    assert!(proven.unwrap().files[0].erased);
}
