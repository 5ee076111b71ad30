//! Streams, labels and holds travel through a remote, and so do their erasures.

use romdb::{Archive, EraseOptions, ErrorCause, ErrorKind, EventRange, Key, Label, Reader, Role};

use crate::site::Site;
use crate::states::{events_of, news_in, state, states, stream};
use crate::{Machine, follower_of, id, trusting};

const TICKET: &str = "stream://support/ticket";
const TEXTS: [&str; 3] = ["ticket: opened", "ticket: the customer's address", "ticket: closed"];
const STATE: &str = "stream://agent/state";

fn customer() -> Label {
    "customer=4711".parse().unwrap()
}

fn janitor() -> Key {
    Key::from_seed(&[9; 32])
}

fn grow(archive: &Archive, versions: std::ops::Range<usize>) {
    for version in versions {
        archive.append(&stream(STATE), state(version)).unwrap();
    }
}

/// A writer that has pushed a labelled ticket and letter, and then four versions of a state. `janitor` may erase there.
fn pushed_streams(site: &Site) -> Machine {
    let writer = Machine::writer();
    let archive = writer.archive();
    archive.add_key("janitor", janitor().public_key(), &[Role::Erase]).unwrap();
    archive.labelling([customer()]).append_all(&stream(TICKET), TEXTS).unwrap();
    archive.labelling([customer()]).save_material(&id("letter"), "Dear Sir or Madam").unwrap();
    writer.push(site);
    grow(&archive, 0..4);
    writer.push(site);
    writer
}

/// Has `janitor` erase some events, and gives the index of the `erase` leaf.
fn erase_as_janitor(writer: &Machine, name: &str, numbers: std::ops::Range<u64>) -> u64 {
    let (index, archive) = (writer.size(), trusting().open(writer.0.db(), janitor()).unwrap());
    archive.erase([EventRange::new(&stream(name), numbers)], &EraseOptions::new("asked")).unwrap();
    index
}

/// All that is known of streams, labels and holds.
fn everything(reader: &Reader) -> String {
    let streams = Vec::from_iter(reader.streams("").map(Result::unwrap));
    let events = Vec::from_iter(streams.iter().flat_map(|info| reader.events(&info.stream)).map(Result::unwrap));
    format!("{streams:?} {events:?} {:?} {:?}", reader.holds().unwrap(), reader.labelled(&customer()).unwrap())
}

#[test]
fn a_follower_has_every_event_label_and_hold_and_goes_on_with_them_after_taking_over() {
    let site = Site::new();
    let (writer, follower) = (pushed_streams(&site), follower_of(&site));
    let archive = writer.archive();
    archive.acting_as("alice").append_all(&stream(TICKET), [&b""[..], b"\xff\0"]).unwrap();
    archive.hold(customer(), "sued").and(archive.hold(stream(STATE), "audited")).unwrap();
    archive.release(stream(STATE), "the audit is over").unwrap();
    writer.push(&site);
    follower.pull(&site).unwrap();
    for follower in [&follower, &follower_of(&site)] {
        follower.assert_mirrors(&writer);
        assert!(everything(&follower.reader()) == everything(&archive));
        let prove = |reader: &Reader| reader.prove_event(&stream(TICKET), 1).unwrap();
        assert_eq!(prove(&follower.reader()), prove(&archive));
    }
    let refusal = follower.archive().append(&stream(TICKET), "too soon").unwrap_err();
    assert_eq!(refusal.known_cause(), Some(&ErrorCause::Follower));

    trusting().take_over(follower.0.db(), &site.remote()).unwrap();
    assert_eq!(follower.archive().append(&stream(TICKET), "reopened").unwrap().first, 5);
    let refusal = follower.archive().erase([customer()], &EraseOptions::new("asked")).unwrap_err();
    assert_eq!(refusal.known_cause(), Some(&ErrorCause::Held));
}

#[test]
fn each_new_kind_of_leaf_makes_its_segment_one_that_an_older_romdb_refuses() {
    let (site, writer) = (Site::new(), Machine::writer());
    let archive = writer.archive();
    let writes: [(&dyn Fn() -> romdb::Result<()>, u64); 7] = [
        (&|| archive.save_material(&id("letter"), "Dear Sir or Madam").map(drop), 1),
        (&|| archive.append(&stream(TICKET), "opened").map(drop), 2),
        (&|| archive.label(id("letter"), &customer()).map(drop), 2),
        (&|| archive.hold(customer(), "sued").map(drop), 2),
        (&|| archive.release(customer(), "settled").map(drop), 2),
        (&|| archive.erase([stream(TICKET)], &EraseOptions::new("asked")).map(drop), 2),
        (&|| archive.add_key("janitor", janitor().public_key(), &[Role::Erase]), 2),
    ];
    for (write, _) in writes {
        write().unwrap();
        writer.push(&site);
    }
    assert_eq!(crate::large::formats(&site), writes.map(|(_, format)| format));
}

/// Without the feature, compressing that much is slow unless the build is optimised.
#[test]
#[cfg(feature = "zstd")]
fn an_event_of_the_largest_size_travels() {
    let (site, writer, bytes) = (Site::new(), Machine::writer(), crate::noise(1, romdb::limits::EVENT_BYTES));
    writer.archive().append(&stream(TICKET), &*bytes).unwrap();
    writer.push(&site);
    let follower = Machine::empty();
    follower.pull(&site).unwrap();
    assert!(events_of(&follower.reader(), TICKET).unwrap() == [Some(bytes)]);
}

#[test]
#[cfg(feature = "zstd")]
fn a_follower_stores_a_growing_state_as_small_as_its_writer_does() {
    let site = Site::new();
    let (writer, follower) = (pushed_streams(&site), follower_of(&site));
    for versions in [4..5, 5..60] {
        grow(&writer.archive(), versions);
        writer.push(&site);
        follower.pull(&site).unwrap();
    }
    let usage = writer.reader().stats().unwrap().events;
    assert!(usage.stored_bytes < usage.bytes / 10, "{usage:?}");
    for follower in [follower, follower_of(&site)] {
        assert_eq!(follower.reader().stats().unwrap().events, usage);
        assert!(events_of(&follower.reader(), STATE).unwrap() == states(60));
    }
}

#[test]
fn erased_events_and_their_salts_leave_the_remote_and_every_follower() {
    let site = Site::new();
    let (writer, follower) = (pushed_streams(&site), follower_of(&site));
    let after_text =
        |object: &Vec<u8>| Some(object[memchr::memmem::find(object, TEXTS[1].as_bytes())? + TEXTS[1].len()..].to_vec());
    let salt = site.objects().values().find_map(after_text).unwrap()[..16].to_vec();
    let traces = [TEXTS[1].into(), salt, news_in(2), news_in(3)];
    assert!(traces.iter().all(|trace| site.holds(trace) && follower.holds(trace)));

    erase_as_janitor(&writer, TICKET, 1..2);
    erase_as_janitor(&writer, STATE, 2..4);
    writer.push(&site);
    assert_eq!(follower.pull(&site).unwrap().erased, [STATE, TICKET]);
    for follower in [follower, follower_of(&site)] {
        follower.assert_mirrors(&writer);
        assert!(traces.iter().all(|trace| !site.holds(trace) && !follower.holds(trace)));
        assert!(everything(&follower.reader()) == everything(&writer.reader()));
        assert!(events_of(&follower.reader(), STATE).unwrap()[..2] == states(2));
    }
}

#[test]
fn an_erasure_by_label_takes_what_was_pushed_and_keeps_the_rest_from_ever_being_uploaded() {
    let site = Site::new();
    let (writer, follower) = (pushed_streams(&site), follower_of(&site));
    writer.archive().append(&stream(TICKET), "ticket: never pushed").unwrap();
    writer.archive().erase([customer()], &EraseOptions::new("asked")).unwrap();
    writer.push(&site);
    assert_eq!(follower.pull(&site).unwrap().erased, [id("letter").as_str(), TICKET]);
    assert!([&b"ticket: "[..], b"Dear Sir"].iter().all(|text| !site.holds(text) && !follower.holds(text)));
    follower.assert_mirrors(&writer);
}

#[test]
fn an_altered_event_is_never_pulled_and_a_push_mends_it_without_those_that_are_erased() {
    let site = Site::new();
    let writer = pushed_streams(&site);
    let before_the_erasure = site.objects();
    erase_as_janitor(&writer, TICKET, 1..2);
    writer.push(&site);
    let objects = site.objects();
    for name in site.names("content") {
        // The last byte of each object is an event's salt, or a ROM's.
        let altered =
            |at: usize| Some([&objects[&name][..at], &[!objects[&name][at]], &objects[&name][at + 1..]].concat());
        for version in [None, altered(20), altered(objects[&name].len() - 1)] {
            site.set(&name, version.as_deref());
            assert_eq!(Machine::empty().pull(&site).unwrap_err().kind(), ErrorKind::Corrupt, "{name}");
            assert_eq!(writer.reader().push(&site.remote().check_all(true)).unwrap().mended, [&*name]);
            assert!(site.objects() == objects);
        }
    }
    for (name, bytes) in &before_the_erasure {
        site.set(name, Some(bytes));
    }
    assert!(site.holds(TEXTS[1].as_bytes()) && !follower_of(&site).holds(TEXTS[1].as_bytes()));
    writer.push(&site);
    assert!(site.objects() == objects);
}

#[test]
fn a_copy_that_is_behind_knows_which_events_the_remote_has_erased_since() {
    let site = Site::new();
    let writer = pushed_streams(&site);
    let stale = writer.duplicate();
    grow(&writer.archive(), 4..6);
    writer.push(&site);
    erase_as_janitor(&writer, STATE, 3..6);
    writer.push(&site);
    let objects = site.objects();
    assert!(stale.reader().push(&site.remote().check_all(true)).unwrap().behind);
    assert!(site.objects() == objects && !site.holds(&news_in(3)));
}

#[test]
fn a_damaged_chain_of_versions_is_repaired_from_the_mirror() {
    let site = Site::new();
    let writer = pushed_streams(&site);
    let mut file = writer.0.read("archive.romdb");
    let at = memchr::memmem::find(&file, &news_in(0)).unwrap();
    file[at] ^= 1;
    writer.0.write("archive.romdb", file);
    let report = trusting().repair_from_remote(writer.0.db(), &site.remote()).unwrap();
    assert_eq!((report.restored, report.faults), (vec![STATE.to_owned()], vec![]));
    assert!(events_of(&writer.reader(), STATE).unwrap() == states(4));
}

#[test]
fn an_improper_erasure_is_not_pushed_until_the_root_acknowledges_it() {
    let site = Site::new();
    let (writer, follower) = (pushed_streams(&site), follower_of(&site));
    let index = erase_as_janitor(&writer, TICKET, 1..2);
    writer.archive().revoke_key_since("janitor", index).unwrap();
    let objects = site.objects();
    for remote in [site.remote(), site.remote().check_all(true)] {
        assert_eq!(writer.reader().push(&remote).unwrap_err().known_cause(), Some(&ErrorCause::ImproperErasure));
        assert!(site.objects() == objects);
    }
    assert!(follower.pull(&site).unwrap().leaves == 0 && follower.holds(TEXTS[1].as_bytes()));

    writer.archive().acknowledge([index], "the follower's copy has been saved").unwrap();
    writer.push(&site);
    assert_eq!(follower.pull(&site).unwrap().erased, [TICKET]);
    follower.assert_mirrors(&writer);
    assert!(!site.holds(TEXTS[1].as_bytes()) && !follower.holds(TEXTS[1].as_bytes()));
}

#[test]
fn an_improper_erasure_that_is_on_the_remote_is_not_pulled_until_the_root_acknowledges_it() {
    let site = Site::new();
    let (writer, late, early) = (pushed_streams(&site), follower_of(&site), follower_of(&site));
    let index = erase_as_janitor(&writer, TICKET, 1..2);
    writer.push(&site);
    early.pull(&site).unwrap();
    // Only now is the key known to be stolen.
    writer.archive().revoke_key_since("janitor", index).unwrap();
    writer.push(&site);
    for machine in [&late, &Machine::empty()] {
        assert_eq!(machine.pull(&site).unwrap_err().known_cause(), Some(&ErrorCause::ImproperErasure));
    }
    assert_eq!(late.reader().event(&stream(TICKET), 1).unwrap().bytes(), Some(TEXTS[1].as_bytes()));
    early.pull(&site).unwrap();
    assert_eq!(early.reader().improper_erasures().unwrap().len(), 1);

    writer.archive().acknowledge([index], "the follower's copy has been saved").unwrap();
    writer.push(&site);
    assert_eq!(late.pull(&site).unwrap().erased, [TICKET]);
    for follower in [late, follower_of(&site)] {
        follower.assert_mirrors(&writer);
        assert!(!follower.holds(TEXTS[1].as_bytes()));
    }
}

#[test]
fn a_pull_of_an_acknowledgement_does_not_name_what_the_follower_had_lost_before() {
    let site = Site::new();
    let writer = pushed_streams(&site);
    let index = erase_as_janitor(&writer, TICKET, 1..2);
    writer.push(&site);
    let follower = follower_of(&site);
    writer.archive().revoke_key_since("janitor", index).unwrap();
    writer.archive().acknowledge([index], "it was due").unwrap();
    writer.push(&site);
    assert_eq!(follower.pull(&site).unwrap().erased, [""; 0]);
    follower.assert_mirrors(&writer);
}
