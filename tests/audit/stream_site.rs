//! A [`Site`] that also has streams, labels and holds, and what a forger does to them.

use std::ops::Range;
use std::sync::LazyLock;

use romdb::{
    Archive, EraseOptions, ErrorKind, EventRange, Finding, FindingKind, Key, Label, OpenOptions, Result, Role,
    VerifyReport,
};
use serde_json::{Value, json};

use crate::forger::{Forgery, Item, SALT_BYTES};
use crate::site::*;
use crate::states::{state, states, stream};

/// Four short events, labelled [`CUSTOMER`].
pub const TICKET: &str = "stream://t/ticket";
pub const TICKET_TEXTS: [&str; 4] = ["ticket: opened", "ticket: refund of 12", "ticket: approved", "ticket: closed"];
pub const CUSTOMER: &str = "customer=4711";
/// [`VERSIONS`] versions of a growing state.
pub const STATE: &str = "stream://t/state";
pub const VERSIONS: usize = 6;
/// Four events, of which `janitor` has erased the first three.
pub const OLD: &str = "stream://t/old";
pub const OLD_TEXTS: [&str; 4] = ["old: first", "old: second", "old: third", "old: kept"];
/// One event that shrinks. Its label, [`CASE`], is held.
pub const HELD: &str = "stream://t/held";
pub const CASE: &str = "case=9";

/// The key `janitor`, which may only erase.
pub fn janitor() -> Key {
    Key::from_seed(&[9; 32])
}

pub fn label(text: &str) -> Label {
    text.parse().unwrap()
}

fn held_text() -> String {
    "I will sue. ".repeat(30)
}

/// `build-bot` has written the four streams. The root has also held [`POLICY`] and released it.
pub fn site_with_streams() -> Site {
    static FILE: LazyLock<Vec<u8>> = LazyLock::new(|| build().unwrap().bytes());
    let site = Site::new();
    site.restore(&FILE);
    site
}

fn build() -> Result<Site> {
    let site = Site::new();
    let (root, writer) = (site.open(Who::Root), site.open(Who::Writer));
    root.add_key("janitor", janitor().public_key(), &[Role::Erase])?;
    writer.labelling([label(CUSTOMER)]).append_all(&stream(TICKET), TICKET_TEXTS)?;
    (0..VERSIONS).try_for_each(|version| writer.append(&stream(STATE), state(version)).map(drop))?;
    writer.append_all(&stream(OLD), OLD_TEXTS)?;
    writer.labelling([label(CASE)]).append(&stream(HELD), held_text())?;
    root.hold(label(CASE), "sued")?;
    root.hold(id(POLICY), "audited")?;
    root.release(id(POLICY), "the audit is over")?;
    erase_events(&as_janitor(&site), OLD, 0..3)?;
    Ok(site)
}

pub fn as_janitor(site: &Site) -> Archive {
    OpenOptions::new().trust(trust()).open(site.db(), janitor()).unwrap()
}

pub fn erase_events(archive: &Archive, id: &str, numbers: Range<u64>) -> Result<romdb::EraseReport> {
    archive.erase([EventRange::new(&stream(id), numbers)], &EraseOptions::new("asked"))
}

/// A site whose archive has been through `edit`.
pub fn forged(edit: impl FnOnce(&mut Forgery)) -> Site {
    let site = site_with_streams();
    Forgery::edit(&site.db(), edit);
    site
}

/// The members by which a forger finds an event's leaf.
pub fn event(id: &str, seq: u64) -> Value {
    json!({"kind": "event", "stream": id, "seq": seq})
}

pub fn salted(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[7; SALT_BYTES]].concat()
}

pub fn erasure(id: &str, numbers: Range<u64>) -> Value {
    json!({"kind": "erase", "stream": id, "start": numbers.start, "end": numbers.end, "reason": "inconvenient"})
}

impl Forgery {
    /// Commits the leaves `before` and then `erasure`, and takes the content that it names. Gives its index.
    pub fn erase_after(&mut self, key: &Key, mut before: Vec<Item>, erasure: Value) -> u64 {
        for item in self.0.iter_mut().filter(|item| item.is_erased_by(&erasure)) {
            item.content = None;
        }
        before.push(Item::new(erasure, None));
        self.commit_all(key, before);
        self.0.len() as u64 - 2
    }

    pub fn erase(&mut self, key: &Key, erasure: Value) -> u64 {
        self.erase_after(key, Vec::new(), erasure)
    }
}

/// The fault of this kind whose message has `words`.
#[track_caller]
pub fn fault<'r>(report: &'r VerifyReport, kind: FindingKind, words: &str) -> &'r Finding {
    let found = report.faults().iter().find(|fault| fault.kind == kind && fault.message.contains(words));
    found.unwrap_or_else(|| panic!("no {kind:?} says `{words}`: {:#?}", report.faults()))
}

/// Reads the four streams in every way. Each event must be as it was written, or be refused with a clear error.
///
/// Gives the streams that could not be read whole.
#[track_caller]
pub fn unreadable_streams(site: &Site) -> Vec<&'static str> {
    let texts =
        |texts: [&str; 4], erased| Vec::from_iter((0..).zip(texts).map(|(seq, it)| (seq >= erased).then(|| it.into())));
    let written = [
        (HELD, vec![Some(held_text().into_bytes())]),
        (OLD, texts(OLD_TEXTS, 3)),
        (STATE, states(VERSIONS)),
        (TICKET, texts(TICKET_TEXTS, 0)),
    ];
    let (reader, mut unreadable) = (site.reader(), Vec::new());
    for (name, right) in written {
        let (id, count, mut right_reads) = (stream(name), right.len() as u64, 0);
        let events = || reader.events(&id).ending_before(count);
        for read in events().chain(events().rev()).chain((0..count).map(|seq| reader.event(&id, seq))) {
            match read {
                Ok(event) => {
                    assert!(event.bytes() == right[event.seq() as usize].as_deref(), "{name}: {event:?}");
                    right_reads += 1;
                }
                Err(error) => {
                    let kinds = [ErrorKind::Corrupt, ErrorKind::Untrusted, ErrorKind::NotFound];
                    assert!(kinds.contains(&error.kind()), "{name}: {error:?}");
                }
            }
        }
        unreadable.extend((right_reads < 3 * count).then_some(name));
    }
    unreadable
}
