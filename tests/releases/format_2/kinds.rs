//! The files have everything that docs/format.md, docs/run-records.md and docs/remotes.md list. No romdb code reads them here.

use std::collections::BTreeSet;

use serde_json::Value;

use super::RELEASE;
use super::contents::{MIB, QUOTED};
use crate::entries::{Entry, Place, entries};
use crate::layout::File;

const ARCHIVES: [&str; 4] = ["archive.romdb", "backup.romdb", "follower.romdb", "killed.romdb"];
const NOTE: u8 = 3;
const ZSTANDARD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

fn bytes_of(name: &str) -> &'static [u8] {
    &RELEASE.files().iter().find(|(file, _)| file == name).unwrap().1
}

/// The archive `name`, without its spare room.
fn read(name: &str) -> File {
    let bytes = bytes_of(name);
    let end = bytes.iter().rposition(|byte| *byte != 0).unwrap() + 1;
    File::parse(bytes[..end.next_multiple_of(8)].to_vec())
}

/// Asserts that each word of `expected` is among `found`.
#[track_caller]
fn assert_has(found: impl IntoIterator<Item = String>, expected: &str) {
    let found = BTreeSet::from_iter(found);
    let missing = Vec::from_iter(expected.split_whitespace().filter(|word| !found.contains(*word)));
    assert!(missing.is_empty(), "{missing:?} are not among {found:?}");
}

/// `PATH.MEMBER` for each member at any depth, and `PATH.MEMBER=TEXT` for each text. A list adds nothing to a path.
fn paths(path: &str, value: &Value) -> Vec<String> {
    let within = match value {
        Value::Object(members) => members.iter().flat_map(|(name, it)| paths(&format!("{path}.{name}"), it)).collect(),
        Value::Array(items) => items.iter().flat_map(|item| paths(path, item)).collect(),
        Value::String(text) if text.len() < 16 => vec![format!("{path}={text}")],
        _ => Vec::new(),
    };
    [vec![path.to_owned()], within].concat()
}

/// The text before the first of these bytes.
fn before(ends: &[u8], bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| ends.contains(byte)).next().unwrap()).into()
}

fn kind_of<'e>(entry: &'e Entry<'_>) -> &'e str {
    entry.leaf["kind"].as_str().unwrap()
}

fn is_erased(place: &Place<'_>) -> bool {
    !place.stored.is_empty() && place.stored.iter().all(|byte| *byte == 0)
}

#[test]
fn the_archive_has_every_kind_of_frame() {
    let file = read("archive.romdb");
    let frames = file.frames();
    assert_eq!(BTreeSet::from_iter(frames.iter().map(|frame| frame.kind)), BTreeSet::from([1, 2, 3, 4, 5, 6]));
    assert!(frames.iter().any(|frame| frame.kind == 5 && frame.body != [0; 8]), "no piece follows another");
    let has_peaks = frames.iter().filter(|frame| frame.kind == 1).map(|commit| commit.body[0] > 0);
    assert_eq!(BTreeSet::from_iter(has_peaks).len(), 2);
}

#[test]
fn the_archives_have_every_note() {
    let keys = |name: &str| {
        let key = |body: &[u8]| before(b"\0", &body[2..][..usize::from(u16::from_be_bytes([body[0], body[1]]))]);
        Vec::from_iter(read(name).frames().iter().filter(|frame| frame.kind == NOTE).map(|note| key(note.body)))
    };
    assert_has(keys("archive.romdb"), "processes");
    assert_has(keys("backup.romdb"), "copied");
    assert_has(keys("follower.romdb"), "follower");
}

#[test]
fn the_indexes_have_every_table_and_every_mark() {
    let tables = ARCHIVES.into_iter().flat_map(|name| read(name).index());
    assert_has(
        tables.filter(|(_, rows)| !rows.is_empty()).map(|(name, _)| name),
        "ledger tree signatures paths objects replay events links marks stages notes uploads",
    );
    assert_has(
        read("archive.romdb").index()["marks"].keys().map(|key| before(b"\0", key)),
        "keys size erased-name erased-content erased-run erased-series erased-events repeats original made-from label
         labels-of start end erasure hold",
    );
}

#[test]
fn unfolded_frames_follow_the_index() {
    let file = read("archive.romdb");
    let (entries, folded) = (entries(&file), file.index()["ledger"].len());
    assert!(folded > 256, "the index has too few leaves for three levels of tiles");
    assert_has(entries[folded..].iter().map(|entry| kind_of(entry).to_owned()), "rom run event erase commit");
}

#[test]
fn the_killed_writer_left_spare_room() {
    assert!(read("killed.romdb").bytes.len() < bytes_of("killed.romdb").len());
}

#[test]
fn the_archive_has_every_leaf_with_every_member_and_every_role() {
    let file = read("archive.romdb");
    assert_has(
        entries(&file).iter().flat_map(|entry| paths(kind_of(entry), &entry.leaf)),
        "archive.origin archive.root archive.nonce commit.first commit.key commit.time commit.keys_at
         rom.id rom.states rom.rom_hash rom.turns rom.run rom.endorses rom.from.archive rom.by
         run.prev run.plan run.uses run.decider run.by
         run.status=running run.status=interrupted run.status=in_doubt run.status=suspended run.status=approved
         run.status=succeeded run.status=failed run.status=rejected run.status=cancelled
         event.stream event.repeats event.line event.by original.events
         label.id label.run label.stream label.by
         hold.id hold.run hold.stream hold.label hold.least_age hold.by
         release.id release.run release.stream release.label release.least_age release.by
         keys.keys.revoked keys.keys.roles=write keys.keys.roles=approve keys.keys.roles=erase
         erase.digest erase.id erase.run erase.series erase.stream erase.start erase.end
         erase.acknowledges erase.conversation erase.by",
    );
}

#[test]
fn the_archive_has_every_form_of_bar() {
    let file = read("archive.romdb");
    let form = |entry: Entry<'_>| Some(before(b":", entry.leaf["series"].as_str()?.as_bytes()));
    assert_has(entries(&file).into_iter().filter_map(form), "source-id messages name history");
}

#[test]
fn the_archive_has_each_stored_form_of_a_leaf() {
    let file = read("archive.romdb");
    let form = |entry: &Entry<'_>| format!("{}:{}", kind_of(entry), if entry.is_compact { "compact" } else { "json" });
    assert_has(entries(&file).iter().map(form), "rom:compact rom:json event:compact event:json");
    assert!(entries(&file).iter().any(|entry| entry.is_compact && entry.leaf["id"] == QUOTED.id));
}

/// The ways in which the content at `place` is stored.
fn storage(file: &File, place: Place<'_>) -> Vec<&'static str> {
    let form = |stored: &[u8], raw, compressed| if stored.starts_with(&ZSTANDARD_MAGIC) { compressed } else { raw };
    match place {
        Place { tag: 2, .. } => vec!["shared"],
        _ if is_erased(&place) => vec![if place.codec == 2 && place.link != 0 { "erased-pieces" } else { "erased" }],
        Place { codec: 0, .. } => vec!["raw"],
        Place { codec: 1, stored, .. } => vec![form(stored, "unknown", "compressed")],
        Place { codec: 2, stored, size, link, .. } => {
            let table = &stored[stored.len() - 32 - 44 * size.div_ceil(MIB)..stored.len() - 32];
            let chunks = table.chunks(44).map(|row| u64::from_be_bytes(row[..8].try_into().unwrap()) as usize);
            let chunks = chunks.map(|position| form(&file.bytes[position..], "raw-chunk", "compressed-chunk"));
            chunks.chain([if link == 0 { "chunks-in-commit" } else { "chunks-in-pieces" }]).collect()
        }
        Place { stored, .. } => vec![form(stored, "unknown", "prefixed")],
    }
}

#[test]
fn the_archive_has_every_codec_and_every_place() {
    let file = read("archive.romdb");
    let ways = |entry: &Entry<'_>| {
        let ways = entry.place.map_or(vec!["none"], |place| storage(&file, place));
        Vec::from_iter(ways.iter().map(|way| format!("{}:{way}", kind_of(entry))))
    };
    assert_has(
        entries(&file).iter().flat_map(ways),
        "commit:none rom:raw rom:shared rom:compressed rom:erased
         rom:chunks-in-commit rom:chunks-in-pieces rom:raw-chunk rom:compressed-chunk rom:erased-pieces
         event:raw event:compressed event:prefixed event:erased run:raw run:erased",
    );
}

#[test]
fn the_runs_have_every_kind_of_record() {
    let file = read("archive.romdb");
    let places = entries(&file).into_iter().filter(|entry| kind_of(entry) == "run").filter_map(|entry| entry.place);
    let lines =
        places.filter(|place| !is_erased(place)).flat_map(|place| str::from_utf8(place.stored).unwrap().lines());
    let lines = Vec::from_iter(lines.map(|line| line.parse::<Value>().unwrap()));
    assert_eq!(
        BTreeSet::from_iter(lines.iter().filter_map(|header| header["format"].as_u64())),
        BTreeSet::from([1, 2])
    );
    assert_has(
        lines.iter().flat_map(|line| paths("", line)),
        ".decided .clock .pause .settle .recover .resume .fail .cancel.log .succeed.output.from
         .start.clock .start.prompt .start.materials.id .start.environment.provider.probe_output
         .start.capabilities.approval=required .start.capabilities.approval=other .start.capabilities.approval=each
         .start.capabilities.rules.approval_when .start.capabilities.rules.approver=other
         .start.capabilities.rules.approver.named .start.capabilities.rules.gate_timeout
         .start.capabilities.rules.on_error .start.capabilities.rules.retry.codes .start.capabilities.rules.when
         .start.capabilities.served_by.command .start.capabilities.served_by.tool
         .call.effect=once .call.effect=idempotent .call.effect=pure .call.served_by
         .ask.approver .ask.served_by .ask.timeout .retry.error .retry.unknown .doubt.error
         .result.source=capability .result.source=person .result.source=policy .result.source=skipped
         .result.error .result.patch.set .result.patch.unset
         .gate.call .gate.inner .gate.timeout .gate.recap.after .gate.recap.oversight .gate.recap.legs.events.asked
         .decision.verdict=approved .decision.verdict=rejected
         .decision.details.by .decision.details.request .decision.details.unset",
    );
}

#[test]
fn the_remote_has_every_kind_of_object_and_segments_of_format_2() {
    let objects = RELEASE.files().iter().filter_map(|(name, bytes)| Some((name.strip_prefix("remote/")?, bytes)));
    assert_has(objects.clone().map(|(name, _)| before(b"/", name.as_bytes())), "ledger leaves content pieces purged");
    for (name, segment) in objects.filter(|(name, _)| name.starts_with("ledger/")) {
        assert_eq!(serde_json::from_slice::<Value>(segment).unwrap()["format"], 2, "{name}");
    }
}
