//! Streams in a damaged archive, in a repair, in a backup and in a compaction.

use romdb::{Archive, ErrorCause, ErrorKind, ImportEvent, ImportOptions, OpenOptions, Reader, RepairReport};

use crate::forger::Forgery;
use crate::repair::damage;
use crate::site::*;
use crate::states::{events_of, news_in, state, states, stream};
use crate::stream_site::*;

const PAGE: usize = 4096;

fn with_backup() -> Site {
    let site = site_with_streams();
    assert!(site.reader().backup(site.path("backup.romdb")).unwrap().is_ok());
    site
}

fn backup_of(site: &Site) -> Reader {
    Reader::open(site.path("backup.romdb"), trust()).unwrap()
}

fn repair(site: &Site, copy: Option<Reader>) -> RepairReport {
    OpenOptions::new().trust(trust()).repair(site.db(), copy.as_ref()).unwrap()
}

fn grow(archive: &Archive, versions: std::ops::Range<usize>) {
    for version in versions {
        archive.append(&stream(STATE), state(version)).unwrap();
    }
}

/// The ledger, and all that is known of streams, labels and holds.
fn everything(reader: &Reader) -> String {
    let streams = Vec::from_iter(reader.streams("").map(Result::unwrap));
    let events = Vec::from_iter(streams.iter().flat_map(|info| reader.events(&info.stream)).map(Result::unwrap));
    let (holds, labelled) = (reader.holds().unwrap(), reader.labelled(&label(CUSTOMER)).unwrap());
    format!("{} {streams:?} {events:?} {holds:?} {labelled:?}", reader.checkpoint().unwrap())
}

#[test]
fn a_damaged_event_harms_no_other_and_comes_back_from_a_backup() {
    let site = with_backup();
    damage(&site, TICKET_TEXTS[1]);
    let read = Vec::from_iter(site.reader().events(&stream(TICKET)).map(|event| event.is_ok()));
    assert_eq!(read, [true, false, true, true]);
    site.open(Who::Writer).append(&stream(TICKET), "reopened").unwrap();
    let error = site.reader().backup(site.path("second.romdb")).unwrap_err();
    assert!(error.known_cause() == Some(&ErrorCause::ContentLost) && error.message().ends_with(TICKET), "{error}");
    assert_eq!(affected(&repair(&site, None).faults), [TICKET]);

    let report = repair(&site, Some(backup_of(&site)));
    assert_eq!((report.restored, report.faults), (vec![TICKET.to_owned()], vec![]));
    assert!(site.verified().events() == 16 && unreadable_streams(&site).is_empty());
}

#[test]
fn a_damaged_event_can_be_erased_with_those_that_repeat_it() {
    let site = site_with_streams();
    damage(&site, news_in(0));
    // No version that is whole is left to compress this one against.
    grow(&site.open(Who::Writer), VERSIONS..VERSIONS + 1);
    erase_events(&as_janitor(&site), STATE, 0..VERSIONS as u64).unwrap();
    assert!(site.verified().is_ok());
    assert_eq!(events_of(&site.reader(), STATE).unwrap().pop(), Some(Some(state(VERSIONS))));
}

#[test]
#[cfg(feature = "zstd")]
fn the_bottom_of_a_chain_from_an_older_backup_brings_back_the_versions_that_the_backup_lacks() {
    let site = with_backup();
    grow(&site.open(Who::Writer), VERSIONS..20);
    damage(&site, news_in(0));
    assert!(site.reader().events(&stream(STATE)).all(|event| kind(event) == ErrorKind::Corrupt));
    let report = repair(&site, Some(backup_of(&site)));
    assert_eq!((report.restored, report.faults), (vec![STATE.to_owned()], vec![]));
    assert!(events_of(&site.reader(), STATE).unwrap() == states(20));
    assert!(site.reader().stats().unwrap().events.stored_bytes < 4 * state(19).len() as u64);
}

#[test]
#[cfg(feature = "zstd")]
fn a_chain_is_put_together_from_two_files_that_are_each_damaged_in_another_link() {
    let site = with_backup();
    let mut backup = site.read("backup.romdb");
    let at = memchr::memmem::find(&backup, &news_in(0)).unwrap();
    backup[at] ^= 1;
    site.write("backup.romdb", backup);
    damage(&site, news_in(3));
    assert_eq!(repair(&site, Some(backup_of(&site))).faults, []);
    assert!(unreadable_streams(&site).is_empty());
}

#[test]
#[cfg(feature = "zstd")]
fn an_event_whose_prefix_may_not_or_cannot_be_used_is_stored_anew() {
    let site = with_backup();
    Forgery::edit(&site.db(), |forgery| {
        let (mut twin, at) = (forgery.find(event(STATE, 0)).clone(), forgery.0.len());
        twin.leaf["stream"] = "stream://t/twin".into();
        forgery.commit_all(&Who::Writer.key(), vec![twin]);
        forgery.find(event(STATE, 1)).packed.as_mut().unwrap().link = at;
    });
    assert_eq!(repair(&site, None).faults, []);
    assert!(unreadable_streams(&site).is_empty());

    Forgery::edit(&site.db(), |forgery| _ = forgery.erase(&janitor(), erasure(STATE, 0..2)));
    assert_eq!(repair(&site, Some(backup_of(&site))).faults, []);
    assert!(events_of(&site.reader(), STATE).unwrap() == [&[None, None], &states(VERSIONS)[2..]].concat());
}

#[test]
fn events_that_were_erased_after_the_backup_stay_erased_whichever_key_took_them() {
    let site = with_backup();
    erase_events(&as_janitor(&site), TICKET, 1..2).unwrap();
    erase_events(&site.open(Who::Root), STATE, 4..6).unwrap();
    // The key was trusted when it erased, so its erasure counts even once it is known to be stolen.
    site.open(Who::Root).revoke_key_since("janitor", 0).unwrap();
    let before = everything(&site.reader());
    let leaf = Forgery::read(&site.db()).find(event(TICKET, 1)).stored();
    damage(&site, leaf);
    damage(&site, news_in(0));
    assert_eq!(repair(&site, Some(backup_of(&site))).faults, []);
    assert!(everything(&site.reader()) == before);
    for trace in [TICKET_TEXTS[1].into(), news_in(4), news_in(5)] {
        let has = |file: &[u8]| memchr::memmem::find(file, &trace).is_some();
        assert!(has(&site.read("backup.romdb")) && !has(&site.bytes()));
    }
    assert_eq!(site.reader().improper_erasures().unwrap().len(), 2);
}

#[test]
fn each_lost_page_of_streams_labels_and_holds_comes_back_from_a_backup() {
    let site = with_backup();
    let (whole, before) = (site.bytes(), everything(&site.reader()));
    let mut pages_that_cost = 0;
    for page in (0..whole.len() / PAGE)
        .filter(|page| memchr::memmem::find(&whole[page * PAGE..][..PAGE], b"stream://").is_some())
    {
        let mut file = whole.clone();
        file[page * PAGE..][..PAGE].fill(0);
        site.restore(&file);
        pages_that_cost += usize::from(!unreadable_streams(&site).is_empty());
        assert_eq!(repair(&site, Some(backup_of(&site))).faults, [], "page {page}");
        assert!(everything(&site.reader()) == before && !contains(&site.bytes(), OLD_TEXTS[0]), "page {page}");
    }
    assert!(pages_that_cost >= 2);
}

#[test]
fn single_events_are_read_past_a_damaged_index_which_is_made_anew_with_no_copy() {
    let site = site_with_streams();
    site.open(Who::Root).compact().unwrap();
    let before = everything(&site.reader());
    // Only keys of the index have a zero byte and a number after a stream's id.
    damage(&site, format!("{TICKET}\0\0\0\0\0\0\0\0\u{3}"));
    let reader = site.reader();
    assert_eq!(kind(events_of(&reader, TICKET)), ErrorKind::Corrupt);
    assert_eq!(reader.event(&stream(STATE), 5).unwrap().into_bytes(), Some(state(5)));
    assert_eq!(reader.event(&stream(OLD), 1).unwrap().bytes(), None);
    assert_eq!(kind(reader.event(&stream(TICKET), 4)), ErrorKind::Corrupt);
    drop(reader);
    assert_eq!(repair(&site, None).faults, []);
    assert!(everything(&site.reader()) == before);
}

#[test]
fn with_no_copy_a_stream_gives_the_events_of_the_commits_that_still_check_and_then_the_damage() {
    let (site, name) = (site_with_streams(), "stream://t/later");
    let writer = site.open(Who::Writer).compressing(false);
    // Each is long enough that the next begins in another page.
    let texts = ["first", "second", "third", "fourth"].map(|text| text.repeat(1000));
    for text in &texts {
        writer.append(&stream(name), &**text).unwrap();
    }
    drop(writer);
    let leaves = [1, 3].map(|seq| Forgery::read(&site.db()).find(event(name, seq)).stored());
    for leaf in leaves {
        damage(&site, leaf);
    }
    assert!(!repair(&site, None).replaced);
    let read = |events: romdb::Events| {
        Vec::from_iter(events.map(|event| event.map(|it| it.into_bytes().unwrap()).map_err(|error| error.kind())))
    };
    let (reader, lost) = (site.reader(), || Err(ErrorKind::Corrupt));
    let kept = |seq: usize| Ok(texts[seq].clone().into_bytes());
    assert!(read(reader.events(&stream(name))) == [kept(0), lost(), kept(2), lost()]);
    assert!(read(reader.events(&stream(name)).ending_before(1)) == [kept(0)]);
    assert!(read(reader.events(&stream(name)).keep_last(1)) == [lost()]);
    assert!(read(reader.events(&stream("stream://t/unknown"))) == [lost()]);
    assert!(read(reader.events(&stream(STATE)))[..VERSIONS] == Vec::from_iter((0..VERSIONS).map(state).map(Ok)));
}

#[test]
fn an_import_salvages_streams_with_their_labels_and_erasures_and_says_that_last_events_may_be_lost() {
    let site = site_with_streams();
    site.open(Who::Writer).compressing(false).append(&stream(TICKET), "reopened ".repeat(1000)).unwrap();
    let leaf = Forgery::read(&site.db()).find(event(TICKET, 4)).stored();
    damage(&site, leaf);
    let (new, mut notes) = (Archive::create(site.path("new.romdb"), Who::Root.key()).unwrap(), String::new());
    let report = |event| {
        if let ImportEvent::Note(note) = event {
            notes += &note;
        }
        Ok(())
    };
    let summary = new.import_archive(&site.reader(), &ImportOptions::new().prefix("stream://"), report).unwrap();
    assert!(summary.streams == 4 && notes.contains("has lost 2 of its leaves"), "{summary:?} {notes}");
    assert!(events_of(&new, STATE).unwrap() == states(VERSIONS) && new.verify().unwrap().is_ok());
    assert_eq!(events_of(&new, TICKET).unwrap(), TICKET_TEXTS.map(|text| Some(text.into())));
    assert_eq!(events_of(&new, OLD).unwrap(), [None, None, None, Some(OLD_TEXTS[3].into())]);
    assert_eq!(new.labelled(&label(CUSTOMER)).unwrap(), [stream(TICKET).into()]);
}

#[test]
fn a_backup_and_a_compaction_keep_streams_labels_and_holds_and_store_no_event_larger() {
    let site = site_with_streams();
    let root = site.open(Who::Root);
    grow(&root, VERSIONS..60);
    let (before, usage) = (everything(&root), root.stats().unwrap().events);
    assert_eq!(usage.stored_bytes < usage.bytes / 10, cfg!(feature = "zstd"), "{usage:?}");
    assert_eq!(root.backup(site.path("backup.romdb")).unwrap().events(), 69);
    root.compact().unwrap();
    for copy in [root, Archive::open(site.path("backup.romdb"), Who::Root.key()).unwrap()] {
        assert!(everything(&copy) == before && copy.stats().unwrap().events == usage);
        assert_eq!(erase_events(&copy, HELD, 0..1).unwrap_err().known_cause(), Some(&ErrorCause::Held));
        grow(&copy, 60..61);
        assert!(events_of(&copy, STATE).unwrap() == states(61) && copy.verify().unwrap().is_ok());
    }
}

#[test]
fn a_backup_beside_erasures_has_each_version_whole_or_erased() {
    let site = site_with_streams();
    let (janitor, reader) = (as_janitor(&site), site.reader());
    grow(&site.open(Who::Writer), VERSIONS..30);
    std::thread::scope(|scope| {
        let erasing =
            scope.spawn(|| (0..30).rev().try_for_each(|seq| erase_events(&janitor, STATE, seq..seq + 1).map(drop)));
        for number in (0..).take_while(|number| *number == 0 || !erasing.is_finished()) {
            let path = site.path(&format!("{number}.romdb"));
            assert!(reader.backup(&path).unwrap().is_ok());
            let (copy, file) = (Reader::open(&path, trust()).unwrap(), std::fs::read(&path).unwrap());
            for (version, bytes) in events_of(&copy, STATE).unwrap().into_iter().enumerate() {
                assert!(bytes == memchr::memmem::find(&file, &news_in(version)).map(|_| state(version)), "{version}");
            }
        }
        erasing.join().unwrap().unwrap();
    });
}
