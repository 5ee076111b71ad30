//! Someone signs erasures, holds and acknowledgements that romdb would have refused.

use romdb::{ErrorCause, ErrorKind, FindingKind, HoldTarget, Role};
use serde_json::{Value, json};

use crate::forger::{Forgery, Item};
use crate::site::*;
use crate::states::{events_of, stream};
use crate::stream_site::*;
use crate::tampering::caught;

fn acknowledgement(mut erasure: Value, index: u64) -> Value {
    erasure["acknowledges"] = index.into();
    erasure
}

/// The erasure at `index` must be the only fault, must stop no upkeep, and must stay until the root acknowledges it.
#[track_caller]
fn assert_improper(site: &Site, index: u64, words: &str, affects: &str) {
    let root = site.open(Who::Root);
    let report = root.verify().unwrap();
    let found = fault(&report, FindingKind::Erasure, words).clone();
    assert_eq!((found.ledger_index, affected(report.faults())), (Some(index), vec![affects]));
    assert_eq!(report.into_result().unwrap_err().known_cause(), Some(&ErrorCause::ImproperErasure));
    root.compact().unwrap();
    assert_eq!(root.backup(site.path("backup.romdb")).unwrap().faults(), [found]);
    assert_eq!(kind(as_janitor(site).acknowledge([index], "it was me")), ErrorKind::Untrusted);
    root.acknowledge([index], "nothing brings it back").unwrap();
    assert!(root.verify().unwrap().is_ok());
}

#[test]
fn an_erasure_of_events_by_a_key_without_the_role_is_caught_and_does_not_read_as_erased() {
    for who in [Who::Writer, Who::Approver] {
        let site = forged(|forgery| _ = forgery.erase(&who.key(), erasure(TICKET, 1..3)));
        fault(&caught(&site), FindingKind::Role, "lacks the role `erase`");
        assert_eq!(unreadable_streams(&site), [TICKET]);
    }
}

#[test]
fn the_next_writer_finishes_an_erasure_of_events_only_if_its_signer_may_erase() {
    for (key, is_wiped) in [(janitor(), true), (Who::Writer.key(), false)] {
        let site = site_with_streams();
        let mut forgery = Forgery::read(&site.db());
        forgery.commit(&key, erasure(TICKET, 1..2), None);
        site.restore(&forgery.tables().log.bytes);
        site.open(Who::Writer).append(&stream(TICKET), "reopened").unwrap();
        assert_eq!(TICKET_TEXTS.map(|text| contains(&site.bytes(), text)), [true, !is_wiped, true, true]);
        assert_eq!(site.reader().verify().unwrap().is_ok(), is_wiped);
    }
}

#[test]
fn an_erasure_of_events_that_did_not_exist_is_caught_even_once_they_do() {
    for (name, start, end) in [(TICKET, 2, 5), (TICKET, 4, 5), (TICKET, 2, 2), (TICKET, 3, 1), ("stream://t/new", 0, 1)]
    {
        let site = forged(|forgery| _ = forgery.erase(&janitor(), erasure(name, start..end)));
        fault(&caught(&site), FindingKind::Leaf, &format!("names events that {name} did not have"));
        site.open(Who::Writer).append(&stream(name), "later").unwrap();
        fault(&site.reader().verify().unwrap(), FindingKind::Leaf, &format!("names events that {name} did not have"));
    }
}

#[test]
fn an_erasure_that_overlaps_another_is_caught_and_brings_no_event_back() {
    for numbers in [0..3, 0..1, 1..2, 2..4, 0..4] {
        let mut index = 0;
        let site = forged(|forgery| index = forgery.erase(&janitor(), erasure(OLD, numbers)));
        assert_eq!(fault(&caught(&site), FindingKind::Leaf, "erases events that leaf").ledger_index, Some(index));
        assert!(site.reader().events(&stream(OLD)).take(3).flatten().all(|event| event.bytes().is_none()));
    }
    let site = forged(|forgery| _ = forgery.erase(&janitor(), erasure(OLD, 3..4)));
    assert!(site.verified().is_ok(), "ranges may touch");
}

#[test]
fn an_erasure_that_broke_a_hold_is_a_fault_even_after_the_release_and_whoever_signed_it() {
    for key in [janitor(), Who::Root.key()] {
        let mut index = 0;
        let site = forged(|forgery| index = forgery.erase(&key, erasure(HELD, 0..1)));
        site.open(Who::Root).release(label(CASE), "settled").unwrap();
        assert_improper(&site, index, "is held by its label case=9", HELD);
    }
}

#[test]
fn a_held_rom_is_guarded_by_its_digest_and_by_its_name() {
    for member in ["digest", "id"] {
        let (site, mut index) = (site_with_streams(), 0);
        site.open(Who::Root).hold(id(CHAT), "sued").unwrap();
        Forgery::edit(&site.db(), |forgery| {
            let value = forgery.find(json!({"kind": "rom", "id": CHAT})).leaf[member].clone();
            index = forgery.erase(&janitor(), json!({"kind": "erase", member: value, "reason": "inconvenient"}));
        });
        assert_improper(&site, index, "history://t/chat is held", CHAT);
    }
}

#[test]
fn a_later_leaf_of_a_held_run_or_name_does_not_hide_that_its_erasure_broke_the_hold() {
    let (site, both) = (site_with_streams(), romdb::Key::from_seed(&[10; 32]));
    let root = site.open(Who::Root);
    root.add_key("both", both.public_key(), &[Role::Write, Role::Erase]).unwrap();
    root.hold(run_id("waiting"), "sued").and(root.hold(id(NOTES), "sued")).unwrap();
    // The notes can now be endorsed.
    root.revoke_key_since("retired", 0).unwrap();
    drop(root);
    Forgery::edit(&site.db(), |forgery| {
        let mut segment = forgery.find(json!({"kind": "run", "run": "waiting"})).clone();
        (segment.leaf["seq"], segment.content) = ((segment.leaf["seq"].as_u64().unwrap() + 1).into(), None);
        forgery.erase_after(&both, vec![segment], json!({"kind": "erase", "run": "waiting", "reason": "x"}));
        let endorses = forgery.position(json!({"kind": "rom", "id": NOTES}));
        let again = Item::new(json!({"kind": "rom", "id": NOTES, "endorses": endorses}), Some(NOTES_TEXT.as_bytes()));
        forgery.erase_after(&both, vec![again], json!({"kind": "erase", "id": NOTES, "reason": "x"}));
    });
    assert_eq!(affected(&site.reader().improper_erasures().unwrap()), [NOTES, "waiting"]);
}

#[test]
fn an_erasure_that_broke_the_least_age_is_a_fault() {
    let (site, mut index) = (site_with_streams(), 0);
    site.open(Who::Root).hold(HoldTarget::LeastAge("7y".parse().unwrap()), "tax law").unwrap();
    Forgery::edit(&site.db(), |forgery| index = forgery.erase(&janitor(), erasure(TICKET, 1..3)));
    assert_improper(&site, index, "event 1 of stream://t/ticket is younger than the least age", TICKET);
}

#[test]
fn a_date_in_the_future_does_not_take_an_erasure_past_the_least_age() {
    let (site, mut index) = (site_with_streams(), 0);
    site.open(Who::Root).hold(HoldTarget::LeastAge("7y".parse().unwrap()), "tax law").unwrap();
    Forgery::edit(&site.db(), |forgery| {
        index = forgery.erase(&janitor(), erasure(TICKET, 1..3));
        forgery.find(json!({"kind": "commit"})).leaf["time"] = "9000-01-01T00:00:00Z".into();
        forgery.sign_from(index as usize, &janitor());
    });
    assert_improper(&site, index, "is younger than the least age", TICKET);
}

#[test]
fn an_erasure_by_a_stolen_key_is_a_fault_and_still_reads_as_erased() {
    let site = site_with_streams();
    let index = Forgery::read(&site.db()).position(json!({"kind": "erase"})) as u64;
    site.open(Who::Root).revoke_key_since("janitor", index).unwrap();
    assert!(unreadable_streams(&site).is_empty());
    assert_improper(&site, index, "`janitor`, a key that was stolen", OLD);
}

/// A follower may have stored those events against the erased one, and would lose them by pulling the erasure.
#[test]
#[cfg(feature = "zstd")]
fn an_erasure_that_leaves_a_repeating_event_is_a_fault_until_that_is_erased_too() {
    let mut index = 0;
    let site = forged(|forgery| index = forgery.erase(&janitor(), erasure(STATE, 0..2)));
    let words = "took event 1, and left event 2, which repeats it";
    assert_eq!(fault(&site.reader().verify().unwrap(), FindingKind::Erasure, words).affects, [STATE]);
    assert_eq!(kind(site.reader().event(&stream(STATE), 2)), ErrorKind::Corrupt);
    assert_eq!(kind(site.open(Who::Root).acknowledge([index], "so be it")), ErrorKind::Conflict);

    Forgery::edit(&site.db(), |forgery| {
        _ = forgery.erase(&Who::Root.key(), acknowledgement(erasure(STATE, 0..2), index))
    });
    assert_eq!(affected(&site.reader().improper_erasures().unwrap()), [STATE]);
    erase_events(&site.open(Who::Root), STATE, 2..VERSIONS as u64).unwrap();
    assert!(site.verified().is_ok());
}

#[test]
fn an_event_that_claims_to_repeat_an_erased_one_does_not_make_that_erasure_improper() {
    let leaf = json!({"kind": "event", "stream": OLD, "seq": 4, "repeats": 0});
    let site = forged(|forgery| forgery.commit(&Who::Writer.key(), leaf, Some(&salted("stored whole"))));
    assert!(site.verified().is_ok());
}

#[test]
fn a_hold_or_a_release_that_the_root_did_not_sign_is_caught_and_changes_nothing() {
    let leaves = [("hold", CUSTOMER), ("release", CASE)];
    for (key, (what, text)) in [Who::Writer.key(), janitor()].iter().flat_map(|key| leaves.map(|leaf| (key, leaf))) {
        let site = forged(|forgery| forgery.commit(key, json!({"kind": what, "label": text, "reason": "mine"}), None));
        fault(&caught(&site), FindingKind::Role, "only the root key");
        let janitor = as_janitor(&site);
        assert_eq!(Vec::from_iter(janitor.holds().unwrap().into_iter().map(|hold| hold.target)), [label(CASE).into()]);
        assert_eq!(erase_events(&janitor, HELD, 0..1).unwrap_err().known_cause(), Some(&ErrorCause::Held));
        erase_events(&janitor, TICKET, 0..4).unwrap();
        assert_eq!(events_of(&janitor, TICKET).unwrap(), [None, None, None, None]);
    }
}

#[test]
fn an_acknowledgement_that_the_root_did_not_sign_is_caught_and_excuses_nothing() {
    let site = forged(|forgery| {
        let index = forgery.erase(&janitor(), erasure(HELD, 0..1));
        forgery.erase(&janitor(), acknowledgement(erasure(HELD, 0..1), index));
    });
    fault(&caught(&site), FindingKind::Role, "only the root key");
    assert_eq!(affected(&site.reader().improper_erasures().unwrap()), [HELD]);
}

/// An acknowledgement is exempt from holds, so it must not be able to erase anything by itself.
#[test]
fn an_acknowledgement_of_no_earlier_erasure_with_its_target_is_caught() {
    let honest = Forgery::read(&site_with_streams().db());
    let (other_erasure, own_index) = (honest.position(json!({"kind": "erase"})), honest.0.len());
    for index in [0, other_erasure, own_index, own_index + 100] {
        let site = forged(|it| _ = it.erase(&Who::Root.key(), acknowledgement(erasure(HELD, 0..1), index as u64)));
        fault(&caught(&site), FindingKind::Leaf, "which is no earlier erasure of the same");
    }
}
