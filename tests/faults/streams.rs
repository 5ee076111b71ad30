//! The streams, labels and holds of the archives that are damaged, and every way to read them.

use romdb::{
    Archive, Digest, EraseOptions, Event, EventRange, HoldTarget, ImportOptions, Key, Label, OpenOptions, Reader,
    Result, Role,
};

use crate::root;
use crate::states::{state, stream};

/// Labelled events that are stored raw. One is erased, by a stolen key, and the root has acknowledged that.
const LOG: &str = "stream://agent/log";
/// Versions that are stored against earlier ones.
const STATE: &str = "stream://agent/state";
/// An event that is compressed alone. The stream is held.
const NOTES: &str = "stream://agent/notes";

fn customer() -> Label {
    "customer=4711".parse().unwrap()
}

/// Writes what is to be in the index: every kind of leaf about streams and retention, and every codec of an event.
pub fn write_older(archive: &Archive) -> Result<()> {
    archive.labelling([customer()]).append_all(&stream(LOG), ["opened", "to be erased too", "answered"])?;
    archive.append_all(&stream(STATE), (0..3).map(state))?;
    archive.acting_as("alice").append(&stream(NOTES), "a line that repeats\n".repeat(20))?;
    let chat = br#"[{"role": "user", "content": "An imported chat"}]"#;
    assert_eq!(
        archive.import_chats("chat.json", &chat[..], &ImportOptions::new().namespace("imported"), |_| Ok(()))?.created,
        1
    );
    let stolen = Key::from_seed(&[9; 32]);
    archive.add_key("janitor", stolen.public_key(), &[Role::Erase])?;
    let (index, options) = (archive.checkpoint()?.size(), OpenOptions::new().trust_root(root().public_key()));
    options.open(archive.path(), stolen)?.erase([EventRange::new(&stream(LOG), 1..2)], &EraseOptions::new("asked"))?;
    archive.revoke_key_since("janitor", index)?;
    archive.acknowledge([index], "it was due")?;
    let least_age = HoldTarget::LeastAge("7y".parse()?);
    archive.hold(least_age.clone(), "tax law")?;
    archive.release(least_age, "repealed").map(drop)
}

/// Writes what is to come after the index. One event's prefix is among the older ones.
pub fn write_newer(archive: &Archive) -> Result<()> {
    archive.append(&stream(LOG), "closed")?;
    archive.append(&stream(STATE), state(3))?;
    archive.label(stream(NOTES), &"case=9".parse()?)?;
    archive.hold(stream(NOTES), "sued").map(drop)
}

/// Appends the next version of the state. It must then read back, whatever is wrong with the versions before it.
pub fn grow(archive: &Archive) -> Result<()> {
    let seq = archive.append(&stream(STATE), state(4))?.first;
    assert!(seq == 4 && archive.event(&stream(STATE), seq)?.into_bytes() == Some(state(4)));
    Ok(())
}

pub fn erase_by_label(archive: &Archive) -> Result<()> {
    let report = archive.erase([customer()], &EraseOptions::new("asked"))?;
    assert_eq!(report.events, [0..1, 2..4].map(|numbers| EventRange::new(&stream(LOG), numbers)));
    Ok(())
}

/// What each kind of read gives.
pub fn answers(reader: &Reader) -> Vec<Result<String>> {
    fn shown(value: Result<impl std::fmt::Debug>) -> Result<String> {
        value.map(|value| format!("{value:?}"))
    }
    let brief =
        |event: Event| (event.seq(), event.bytes().map(Digest::of), event.saved_at(), event.saved_by().to_owned());
    let all = |events: &mut dyn Iterator<Item = Result<Event>>| {
        shown(events.map(|event| event.map(brief)).collect::<Result<Vec<_>>>())
    };
    let original = |history: Result<romdb::RomInfo>| reader.original(history?.id())?.collect::<Result<Vec<_>>>();
    let imported = reader.list("history://imported/");
    vec![
        shown(imported.map(original).collect::<Result<Vec<_>>>()),
        all(&mut reader.events(&stream(LOG))),
        all(&mut reader.events(&stream(STATE)).rev()),
        all(&mut reader.events(&stream(NOTES)).keep_last(1)),
        shown(reader.event(&stream(LOG), 1).map(brief)),
        shown(reader.event(&stream(STATE), 3).map(brief)),
        shown(reader.streams("").collect::<Result<Vec<_>>>()),
        shown(reader.labelled(&customer())),
        shown(reader.labels(stream(NOTES))),
        shown(reader.holds()),
        shown(reader.improper_erasures()),
        // The checkpoint, which a later write changes, is left out.
        shown(
            reader
                .prove_event(&stream(LOG), 2)
                .and_then(|proof| proof.check(reader.verifier_key(), b"answered"))
                .map(|it| it.index),
        ),
    ]
}
