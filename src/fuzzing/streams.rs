//! The streams of the seeds' archive, and the rules that the targets hold for them.

use super::{displays_as_itself, trust};
use crate::{Archive, Error, EventProof, Reader, Result, StreamId};

/// Short events. The first is erased.
pub(super) const LOG: &str = "stream://agent/log";
const LOG_EVENTS: [&str; 3] = ["opened", "refund approved", "closed"];
/// Versions of a growing state. All but the first have a prefix, if the build that made the seeds can give one.
const STATE: &str = "stream://agent/state";
const VERSIONS: u64 = 4;
const LABEL: &str = "customer=4711";

/// Leaves that only an import makes.
#[cfg(test)]
pub(super) const ORIGINAL_LEAF: &str =
    r#"{"events":[[0,2],[5,6]],"id":"history://agent/demo","kind":"original","stream":"stream://agent/log"}"#;
#[cfg(test)]
pub(super) const LINE_LEAF: &str = concat!(
    r#"{"by":"alice","digest":"sha256:2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881","#,
    r#""kind":"event","line":2,"seq":5,"size":1,"stream":"stream://agent/log"}"#
);

fn state(version: u64) -> Vec<u8> {
    (0..300 + 20 * version).flat_map(|step| format!("step {step}\n").into_bytes()).collect()
}

/// Gives `archive`, which must have the root key, every leaf and codec that streams, labels and holds have.
#[cfg(test)]
pub(super) fn write(archive: &Archive) -> Result<()> {
    use crate::{EraseOptions, EventRange, HoldTarget, Label, Role};

    let (log, label): (StreamId, Label) = (LOG.parse()?, LABEL.parse()?);
    archive.labelling([label.clone()]).append_all(&log, LOG_EVENTS)?;
    archive.append_all(&STATE.parse()?, (0..VERSIONS).map(state))?;
    let stolen = crate::Key::from_seed(&[3; 32]);
    archive.add_key("janitor", stolen.public_key(), &[Role::Erase])?;
    let (index, janitor) =
        (archive.checkpoint()?.size(), crate::OpenOptions::new().trust(trust()).open(archive.path(), stolen)?);
    janitor.erase([EventRange::new(&log, 0..1)], &EraseOptions::new("asked"))?;
    archive.revoke_key_since("janitor", index)?;
    archive.acknowledge([index], "it was due")?;
    for target in [label.clone().into(), log.into(), HoldTarget::LeastAge("90d".parse()?)] {
        archive.hold(target, "sued")?;
    }
    archive.release(label, "settled").map(drop)
}

/// Appends the next version of the state, which is then compressed against what the file has.
pub(super) fn append(archive: &Archive) -> Result<()> {
    let stream = STATE.parse()?;
    let next = archive.with_ledger(|ledger| ledger.stream_end(&stream))?;
    archive.append(&stream, state(next)).map(drop)
}

/// Reads the streams, labels and holds in every way, and gives the errors. No event may have other bytes than it was given.
pub(super) fn read(reader: &Reader) -> Vec<Error> {
    let mut errors = Vec::from_iter(reader.streams("").filter_map(Result::err));
    errors.extend(reader.holds().err().into_iter().chain(reader.improper_erasures().err()));
    errors.extend(LABEL.parse().and_then(|label| reader.labelled(&label)).err());
    let streams = [(LOG, Vec::from_iter(LOG_EVENTS.map(Vec::from))), (STATE, (0..VERSIONS).map(state).collect())];
    for (stream, written) in streams {
        let stream: StreamId = stream.parse().unwrap();
        for event in reader.events(&stream).chain(reader.events(&stream).rev()).chain([reader.event(&stream, 2)]) {
            match event {
                Ok(event) => assert!(event.bytes().is_none_or(|bytes| bytes == written[event.seq() as usize])),
                Err(error) => errors.push(error),
            }
        }
    }
    errors
}

/// Whether `text` proves an event of the log. It may prove each only at its own place.
pub(super) fn event_proof(text: &str) -> bool {
    let Ok(proof) = EventProof::from_bytes(text.as_bytes()) else { return false };
    displays_as_itself(&proof);
    let proves = |(seq, event): &(u64, &str)| {
        let proven = proof.check(&trust(), event.as_bytes());
        proven.inspect(|proven| assert_eq!((proven.stream.as_str(), proven.seq), (LOG, *seq))).is_ok()
    };
    (0..).zip(LOG_EVENTS).filter(proves).count() > 0
}
