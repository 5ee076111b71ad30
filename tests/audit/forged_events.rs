//! Someone forges events, labels, their index rows or their proofs.

use base64::prelude::{BASE64_STANDARD, Engine};
use romdb::{EraseOptions, ErrorCause, ErrorKind, EventProof, FindingKind, VerifierKey};
use serde_json::json;

use crate::forged_rows::key_of;
use crate::forger::{Forgery, Tables};
use crate::layout::File;
use crate::site::*;
use crate::states::stream;
use crate::stream_site::*;
use crate::tampering::{caught, says};

fn with_event(who: Who, leaf: serde_json::Value) -> Site {
    forged(|forgery| forgery.commit(&who.key(), leaf, Some(&salted("forged"))))
}

fn original(events: serde_json::Value) -> serde_json::Value {
    json!({"kind": "original", "id": CHAT, "stream": TICKET, "events": events})
}

/// Without this, the other tests might only be catching a clumsy forger.
#[test]
fn the_forger_rebuilds_streams_exactly_and_can_append_with_a_trusted_key() {
    let site = forged(|forgery| forgery.commit(&Who::Writer.key(), original(json!([[0, 1], [2, 4]])), None));
    site.open(Who::Root).compact().unwrap();
    let (tables, file) = (Tables::read(&site.db()), File::parse(site.bytes()));
    assert!(tables.rows == file.index());
    assert!(tables.log.bytes[8192..] == file.bytes[8192..tables.log.bytes.len()]);
    let codecs = Vec::from_iter(Forgery::read(&site.db()).0.into_iter().filter_map(|item| Some(item.packed?.codec)));
    assert_eq!(codecs, if cfg!(feature = "zstd") { &[3, 3, 3, 3, 3, 1][..] } else { &[1] });

    Forgery::edit(&site.db(), |forgery| forgery.commit(&Who::Writer.key(), event(TICKET, 4), Some(&salted("by hand"))));
    assert_eq!((site.verified().streams(), site.verified().events()), (4, 16));
    assert_eq!(site.reader().event(&stream(TICKET), 4).unwrap().bytes(), Some(&b"by hand"[..]));
    let source = site.reader().original(id(CHAT)).unwrap().map(|part| String::from_utf8(part.unwrap()).unwrap());
    assert!(source.eq([0, 2, 3].map(|seq| TICKET_TEXTS[seq])));
    assert!(unreadable_streams(&site).is_empty());
}

#[test]
fn a_gap_in_a_stream_is_caught_and_never_passed_in_silence() {
    for (name, seq) in [(TICKET, 5), ("stream://t/new", 1)] {
        let site = with_event(Who::Writer, event(name, seq));
        assert_eq!(fault(&caught(&site), FindingKind::Leaf, "does not follow the one before it").affects, [name]);
        let read = site
            .reader()
            .events(&stream(name))
            .keep_last(2)
            .map(|event| event.map(|it| it.seq()).map_err(|it| it.kind()));
        assert!(read.eq([Err(ErrorKind::Corrupt), Ok(seq)]));
        assert_eq!(kind(site.reader().event(&stream(name), seq - 1)), ErrorKind::Corrupt);
        assert!(unreadable_streams(&site).is_empty());
    }
}

#[test]
fn a_number_near_the_largest_neither_overflows_nor_makes_a_read_endless() {
    let site = with_event(Who::Writer, event(TICKET, u64::MAX - 1));
    fault(&caught(&site), FindingKind::Leaf, "does not follow the one before it");
    assert_eq!(kind(site.open(Who::Writer).append(&stream(TICKET), "next")), ErrorKind::Limit);
    assert_eq!(site.reader().events(&stream(TICKET)).take(100).count(), 6);
    assert_eq!(site.reader().events(&stream(TICKET)).rev().take(100).count(), 2);
    assert_eq!(kind(site.open(Who::Root).erase([stream(TICKET)], &EraseOptions::new("asked"))), ErrorKind::Corrupt);
}

#[test]
fn a_number_that_is_given_twice_is_caught_and_the_first_event_stands() {
    for (name, seq) in [(TICKET, 1), (TICKET, 3), (HELD, 0)] {
        let site = with_event(Who::Writer, event(name, seq));
        assert_eq!(fault(&caught(&site), FindingKind::Leaf, "has the number of an earlier event").affects, [name]);
        assert!(unreadable_streams(&site).is_empty());
    }
}

#[test]
fn an_event_by_a_key_without_the_role_is_caught_and_is_neither_read_nor_proved() {
    for (key, why) in
        [(Who::Approver.key(), "`write`"), (janitor(), "`write`"), (Who::Stranger.key(), "does not trust")]
    {
        let site = forged(|forgery| {
            forgery.commit(&key, event(TICKET, 4), Some(&salted("forged")));
            forgery.commit(&Who::Writer.key(), event(TICKET, 5), Some(&salted("honest")));
        });
        assert_eq!(fault(&caught(&site), FindingKind::Role, why).affects, [TICKET]);
        let (reader, ticket) = (site.reader(), stream(TICKET));
        assert_eq!([kind(reader.event(&ticket, 4)), kind(reader.prove_event(&ticket, 4))], [ErrorKind::Untrusted; 2]);
        assert_eq!(Vec::from_iter(reader.events(&ticket).keep_last(3).map(|event| event.is_ok())), [true, false, true]);
        assert_eq!(kind(site.open(Who::Writer).append_at(&ticket, 4, ["forged"])), ErrorKind::Conflict);
    }
}

#[test]
fn an_event_with_other_bytes_or_another_salt_is_caught_and_never_read() {
    for at in [0, TICKET_TEXTS[1].len()] {
        let site = site_with_streams();
        let mut file = site.bytes();
        let start = memchr::memmem::find(&file, TICKET_TEXTS[1].as_bytes()).unwrap();
        file[start + at] ^= 1;
        site.restore(&file);
        let report = site.reader().verify().unwrap();
        assert_eq!(fault(&report, FindingKind::Content, "event 1 of stream://t/ticket do not match").affects, [TICKET]);
        assert_eq!(unreadable_streams(&site), [TICKET]);

        // Now the leaf's digest is made to fit, under the old signature.
        let site = forged(|forgery| forgery.find(event(TICKET, 1)).content.as_mut().unwrap()[at] ^= 1);
        fault(&caught(&site), FindingKind::Signature, "does not match the ledger");
        assert!(unreadable_streams(&site).contains(&TICKET));
    }
}

#[test]
fn an_event_that_is_removed_without_an_erasure_is_caught_and_does_not_read_as_erased() {
    let site = forged(|forgery| forgery.find(event(TICKET, 2)).content = None);
    assert_eq!(fault(&caught(&site), FindingKind::Content, "no erasure accounts for it").affects, [TICKET]);
    assert_eq!(unreadable_streams(&site), [TICKET]);
}

#[test]
fn an_event_that_repeats_itself_or_a_later_one_is_caught() {
    for repeats in [4, 5, u64::from(u32::MAX)] {
        let site = with_event(Who::Writer, json!({"kind": "event", "stream": TICKET, "seq": 4, "repeats": repeats}));
        assert_eq!(fault(&caught(&site), FindingKind::Leaf, "repeats an event that is not earlier").affects, [TICKET]);
        assert!(unreadable_streams(&site).is_empty());
    }
}

#[test]
#[cfg(feature = "zstd")]
fn a_prefix_link_that_loops_or_leads_elsewhere_is_caught_and_gives_no_wrong_bytes() {
    let wrong_leaves = [event(STATE, 2), event(STATE, 5), event(TICKET, 0), event(OLD, 0), json!({"id": POLICY})];
    let site = site_with_streams();
    let honest = Forgery::read(&site.db());
    for link in wrong_leaves.map(|leaf| honest.position(leaf)).into_iter().chain([0, 1 << 30]) {
        let mut forgery = honest.clone();
        forgery.find(event(STATE, 2)).packed.as_mut().unwrap().link = link;
        forgery.tables().write(&site.db());
        assert_eq!(affected(site.reader().verify().unwrap().faults()), [STATE], "{link}");
        assert_eq!(unreadable_streams(&site), [STATE], "{link}");
    }
}

/// An erasure of that prefix would be allowed, and would destroy the event.
#[test]
#[cfg(feature = "zstd")]
fn a_prefix_that_has_the_right_bytes_but_is_not_repeated_is_caught() {
    let site = forged(|forgery| {
        let (mut twin, at) = (forgery.find(event(STATE, 0)).clone(), forgery.0.len());
        twin.leaf["stream"] = "stream://t/twin".into();
        forgery.commit_all(&Who::Writer.key(), vec![twin]);
        forgery.find(event(STATE, 1)).packed.as_mut().unwrap().link = at;
    });
    assert!(unreadable_streams(&site).is_empty());
    assert_eq!(fault(&caught(&site), FindingKind::Content, "against a leaf that it does not repeat").affects, [STATE]);
}

#[test]
fn an_original_that_names_events_which_are_not_there_or_lacks_the_role_is_caught() {
    for events in [json!([[0, 5]]), json!([[2, 2]]), json!([[0, 1], [3, 1]])] {
        let site = forged(|forgery| forgery.commit(&Who::Writer.key(), original(events), None));
        fault(&caught(&site), FindingKind::Leaf, "names events that stream://t/ticket did not have");
    }
    let site = forged(|forgery| forgery.commit(&Who::Approver.key(), original(json!([[0, 4]])), None));
    fault(&caught(&site), FindingKind::Role, "lacks the role `write`");
    assert_eq!(site.reader().original(id(CHAT)).unwrap_err().known_cause(), Some(&ErrorCause::NoOriginal));
}

/// Such a leaf makes an erasure of that label, or of those events, fail.
#[test]
fn a_label_or_an_original_of_something_that_the_archive_lacks_is_caught() {
    let leaves = [
        json!({"kind": "label", "label": CUSTOMER, "id": "material://t/absent"}),
        json!({"kind": "label", "label": CUSTOMER, "run": "absent"}),
        json!({"kind": "label", "label": CUSTOMER, "stream": "stream://t/absent"}),
        json!({"kind": "original", "id": "history://t/absent", "stream": TICKET, "events": [[0, 1]]}),
    ];
    for leaf in leaves {
        let site = forged(|forgery| forgery.commit(&Who::Writer.key(), leaf, None));
        fault(&caught(&site), FindingKind::Leaf, "absent, which the archive does not have");
    }
}

#[test]
fn a_label_by_a_key_that_lacks_the_role_or_was_stolen_takes_nothing_into_an_erasure() {
    for who in [Who::Approver, Who::Writer] {
        let mut first = 0;
        let site = forged(|forgery| {
            first = forgery.0.len() as u64;
            forgery.commit(&who.key(), json!({"kind": "label", "label": CUSTOMER, "stream": STATE}), None);
            forgery.commit(&Who::Root.key(), json!({"kind": "label", "label": "kind=state", "stream": STATE}), None);
        });
        let root = site.open(Who::Root);
        root.revoke_key_since("build-bot", first).unwrap();
        let report = root.verify().unwrap();
        match who {
            Who::Writer => assert!(report.is_ok()),
            _ => assert_eq!(fault(&report, FindingKind::Role, "lacks the role `write`").ledger_index, Some(first)),
        }
        assert_eq!(root.labels(stream(STATE)).unwrap(), [label("kind=state")]);
        assert_eq!(root.erase([label(CUSTOMER)], &EraseOptions::new("asked")).unwrap().streams, [stream(TICKET)]);
    }
}

/// The rows that events, labels, holds and erasures of events have made, each with its table.
fn rows_of_streams(tables: &Tables) -> Vec<(&'static str, Vec<u8>)> {
    let marks = ["erased-events", "hold", "label", "labels-of", "repeats"].map(|mark| key_of(&[mark]));
    let marks = tables.rows["marks"].keys().filter(|key| marks.iter().any(|mark| key.starts_with(mark)));
    tables.rows["events"]
        .keys()
        .map(|key| ("events", key.clone()))
        .chain(marks.map(|key| ("marks", key.clone())))
        .collect()
}

#[test]
fn each_missing_row_of_an_event_a_label_or_a_hold_is_caught() {
    let site = site_with_streams();
    let whole = Tables::read(&site.db());
    assert_eq!(rows_of_streams(&whole).len(), if cfg!(feature = "zstd") { 28 } else { 23 });
    for (table, key) in rows_of_streams(&whole) {
        let mut tables = whole.clone();
        tables.table(table).remove(&key);
        tables.write(&site.db());
        let report = site.reader().verify().unwrap();
        fault(&report, FindingKind::Index, &format!("the index `{table}` lacks a row"));
        assert!(unreadable_streams(&site).len() <= 1, "{}", key.escape_ascii());
    }
}

#[test]
fn each_row_that_is_pointed_at_another_leaf_is_caught_and_gives_no_wrong_answer() {
    let site = site_with_streams();
    let answers = || {
        let reader = site.reader();
        [
            reader.holds().map(|holds| format!("{holds:?}")),
            reader.labelled(&label(CUSTOMER)).map(|ids| format!("{ids:?}")),
            reader.labels(stream(HELD)).map(|labels| format!("{labels:?}")),
        ]
    };
    let (whole, right) = (Tables::read(&site.db()), answers().map(Result::unwrap));
    let other = Forgery::read(&site.db()).position(event(TICKET, 1)) as u64;
    for (table, mut key) in rows_of_streams(&whole).into_iter().filter(|(_, key)| !key.ends_with(&other.to_be_bytes()))
    {
        let mut tables = whole.clone();
        tables.table(table).remove(&key);
        *key.last_chunk_mut().unwrap() = other.to_be_bytes();
        tables.put(table, &[&key], []);
        tables.write(&site.db());
        assert!(says(&site.reader().verify().unwrap(), "has a row that no leaf made"), "{}", key.escape_ascii());
        assert!(unreadable_streams(&site).len() <= 1);
        for (answer, right) in answers().into_iter().zip(&right) {
            assert!(
                answer.as_ref().map_or_else(|error| error.kind() == ErrorKind::Corrupt, |it| it == right),
                "{answer:?}"
            );
        }
    }
}

#[test]
fn an_erasure_that_only_the_index_has_is_not_reported_as_done() {
    let site = site_with_streams();
    let real = Forgery::read(&site.db()).position(json!({"kind": "erase"})) as u64;
    Tables::edit(&site.db(), |tables| {
        tables.put("marks", &[&key_of(&["erased-events", TICKET]), &[4, 0, real].map(u64::to_be_bytes).concat()], []);
    });
    assert!(says(&caught(&site), "has a row that no leaf made"));
    assert_eq!(unreadable_streams(&site), [TICKET]);
    assert_eq!(kind(site.reader().stream_info(&stream(TICKET))), ErrorKind::Corrupt);
    assert_eq!(kind(site.open(Who::Root).erase([label(CUSTOMER)], &EraseOptions::new("asked"))), ErrorKind::Corrupt);
}

#[test]
fn an_altered_proof_of_an_event_proves_nothing() {
    let (site, right) = (site_with_streams(), TICKET_TEXTS[1].as_bytes());
    let text = site.reader().prove_event(&stream(TICKET), 1).unwrap().to_string();
    let check = |text: &str, bytes: &[u8]| text.parse::<EventProof>()?.check(&trust(), bytes);
    assert_eq!(check(&text, right).unwrap().seq, 1);

    let encoded = text.lines().find_map(|line| line.strip_prefix("extra ")).unwrap();
    let extra = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
    assert!(TICKET_TEXTS.iter().all(|text| !extra.contains(text)));
    let with_extra = |extra: &[u8]| text.replace(encoded, &BASE64_STANDARD.encode(extra));
    for (old, new) in [(r#""seq":1"#, r#""seq":2"#), (TICKET, STATE), ("build-bot", "root-user")] {
        assert!(extra.contains(old) && check(&with_extra(extra.replace(old, new).as_bytes()), right).is_err(), "{old}");
    }
    for at in (0..extra.len()).step_by(13).chain(extra.len() - 45..extra.len()) {
        let mut altered = extra.clone().into_bytes();
        altered[at] ^= 1;
        assert!(check(&with_extra(&altered), right).is_err(), "byte {at} of {extra}");
    }

    // The digest is of the bytes and then the salt. Only the size keeps the two from trading a byte.
    let (rest, salt) = extra.rsplit_once(r#"{"salt":""#).unwrap();
    let salt = const_hex::decode(&salt[..32]).unwrap();
    let shifted = format!("{rest}{{\"salt\":\"{}00\"}}\n", const_hex::encode(&salt[1..]));
    assert!(check(&with_extra(shifted.as_bytes()), &[right, &salt[..1]].concat()).is_err());
    for bytes in [TICKET_TEXTS[2].as_bytes(), &[right, &salt].concat(), b""] {
        assert_eq!(check(&text, bytes).unwrap_err().known_cause(), Some(&ErrorCause::OtherBytes));
    }
    let stranger = VerifierKey::new(ORIGIN, Who::Stranger.key().public_key()).unwrap();
    assert_eq!(kind(text.parse::<EventProof>().unwrap().check(&stranger, right)), ErrorKind::Untrusted);
    assert!(text.parse::<romdb::Proof>().and_then(|proof| proof.check_leaf(&trust())).is_err());
}
