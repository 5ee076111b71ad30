//! Makes each kind of hold and each kind of erasure.

use romdb::{AnyId, Archive, EraseOptions, EraseTarget, EventRange, HoldTarget, RomId};

use super::roms::import_chat;
use crate::common::Scratch;
use crate::format_2::contents::*;
use crate::release::{id, open, run};

const SECRET: &str = "material://docs/secret.txt";
const LARGE_SECRET: &str = "material://large/secret";
const SECOND_NAME: &str = "material://odd/second-name";
const VICTIM: &str = "material://odd/victim";

pub fn save_what_is_to_go(builder: &Archive) {
    builder.save_material(&id(SECRET), ERASED_TEXT).unwrap();
    builder.compressing(true).save_from(&id(LARGE_SECRET), &lines("secret", 4 * MIB + 1)[..]).unwrap();
    builder.save_material(&id(SECOND_NAME), RAW.bytes()).unwrap();
    builder.save_material(&id(VICTIM), "A thief erased this.\n").unwrap();
    for (label, chat) in
        [("chat=with-id", chat(Some("barred"), BARRED_WITH_ID)), ("chat=no-id", chat(None, BARRED_LATER))]
    {
        import_chat(&builder.labelling([label.parse().unwrap()]), &chat);
    }
}

/// Places and releases each kind of hold. Two stay in force.
pub fn hold_and_release(root: &Archive) {
    let root = root.acting_as("counsel");
    let [rom, run, stream] =
        [AnyId::from(id(RAW.id)), run("succeeded").into(), stream("state").into()].map(HoldTarget::Id);
    let (label, least_age) =
        (HoldTarget::Label("case=9".parse().unwrap()), HoldTarget::LeastAge("30d".parse().unwrap()));
    for target in [rom, run, stream.clone(), label.clone(), least_age] {
        root.hold(target.clone(), "case 8").unwrap();
        root.release(target, "case 8 is closed").unwrap();
    }
    root.label(id(COMPRESSED.id), &"case=9".parse().unwrap()).unwrap();
    for target in [stream, label] {
        root.hold(target, "case 9").unwrap();
    }
}

pub fn erase(eraser: &Archive) {
    let request = || EraseOptions::new("erasure request 114");
    let erase = |target: EraseTarget, options: EraseOptions| _ = eraser.erase([target], &options).unwrap();
    erase(id(SECRET).into(), request());
    erase(id(LARGE_SECRET).into(), request());
    erase(id(SECOND_NAME).into(), request().this_name(true));
    erase(run("erased").into(), request());
    erase(EventRange::new(&stream("ticket"), PASSWORD..PASSWORD + 1).into(), request());
    erase(history_with(eraser, "chat=with-id").into(), request().all_versions(true));
    // A chat with no id that is barred only after its erasure is barred by its name.
    let chat = history_with(eraser, "chat=no-id");
    erase(chat.clone().into(), request());
    erase(chat.into(), request().all_versions(true));
}

fn history_with(archive: &Archive, label: &str) -> RomId {
    let ids = archive.labelled(&label.parse().unwrap()).unwrap();
    ids.iter().find_map(|id| id.as_str().parse().ok()).unwrap()
}

/// A thief saves one ROM and erases another. The root endorses the first, and acknowledges the erasure.
pub fn recover_from_a_theft(scratch: &Scratch, root: &Archive) {
    let (since, thief, planted) =
        (root.ledger(0).count() as u64, open(scratch, "stolen"), id("material://odd/endorsed"));
    thief.save_material(&planted, "A thief saved this.\n").unwrap();
    let _ = thief.erase([id(VICTIM)], &EraseOptions::new("spite")).unwrap();
    root.revoke_key_since("stolen", since).unwrap();
    root.save_material(&planted, "A thief saved this.\n").unwrap();
    let improper = root.improper_erasures().unwrap();
    root.acknowledge(improper.iter().filter_map(|finding| finding.ledger_index), "nothing was lost").unwrap();
}

pub fn erase_a_late_rom(root: &Archive) {
    let late = root.save_material(&id("material://odd/late"), "Saved and erased after the last fold.\n").unwrap();
    let _ = root.erase([late.id()], &EraseOptions::new("erasure request 115")).unwrap();
}
