//! Looking up digests: `has`, and `ls sha256:HEX`.

use romdb::{Digest, EraseOptions, ErrorKind, OpenOptions, Presence};
use serde_json::json;

use crate::forger::Tables;
use crate::site::*;

const FORGED: &str = "material://t/forged";

/// A site where a thief has saved [`FORGED`] and a second name for the notes, with `build-bot`'s key.
pub fn robbed() -> Site {
    let site = Site::new();
    let theft = site.reader().checkpoint().unwrap().size();
    let thief = site.open(Who::Writer);
    thief.save_material(&id(FORGED), "forged").unwrap();
    thief.save_material(&id("material://t/stolen-notes"), NOTES_TEXT).unwrap();
    site.open(Who::Root).revoke_key_since("build-bot", theft).unwrap();
    site
}

fn answer(site: &Site, text: &str) -> (Presence, Vec<String>) {
    let answer = site.reader().look_up([Digest::of(text)]).next().unwrap().unwrap();
    (answer.status(), answer.ids().iter().map(ToString::to_string).collect())
}

#[test]
fn has_answers_each_line_in_order_and_exits_6_unless_all_are_present() {
    let site = Site::new();
    site.open(Who::Root).save_material(&id("material://t/copy"), POLICY_TEXT).unwrap();
    let [policy, gone, other] = [POLICY_TEXT, "gone for good", "other"].map(Digest::of);
    let done = site.pipe(&["has", "--json"], format!("{policy}\n{gone}\n{other}\n{policy}\n")).exits(6);
    let present = json!({"digest": policy, "status": "present", "ids": [POLICY, "material://t/copy"], "trusted": true});
    let erased = json!({"digest": gone, "status": "erased", "ids": ["material://t/gone"], "trusted": true});
    let absent = json!({"digest": other, "status": "absent", "ids": [], "trusted": true});
    assert_eq!(done.lines(), [present.clone(), erased, absent, present]);
    assert_eq!(done.error()["message"], "of 4 digests: 1 erased, 1 absent");
    assert!(site.ok(&["has", site.write("list", policy.to_hex())]).contains(&format!("{POLICY} and 1 more")));
}

#[test]
fn what_only_a_stolen_key_signed_is_not_present_until_it_is_endorsed() {
    let site = robbed();
    assert_eq!(answer(&site, "forged"), (Presence::Untrusted, vec![FORGED.into()]));
    assert_eq!(answer(&site, NOTES_TEXT), (Presence::Present, vec![NOTES.into()]));
    let line = site.pipe(&["has", "--json"], Digest::of("forged").to_hex()).exits(4).json();
    assert_eq!((&line["status"], &line["trusted"]), (&json!("untrusted"), &json!(false)));

    site.open(Who::Root).save_material(&id(FORGED), "forged").unwrap();
    assert_eq!(answer(&site, "forged"), (Presence::Present, vec![FORGED.into()]));
    assert_eq!(site.lines(&["ls", &Digest::of("forged").to_string()]), site.lines(&["ls", FORGED]));
}

#[test]
fn a_forged_rom_counts_as_erased_once_it_is() {
    let site = robbed();
    site.open(Who::Root).erase([id(FORGED)], &EraseOptions::new("theft")).unwrap();
    assert_eq!(answer(&site, "forged"), (Presence::Erased, vec![FORGED.into()]));
}

#[test]
fn bytes_are_present_while_one_of_their_names_is_not_erased() {
    let site = Site::new();
    let (root, names) = (site.open(Who::Root), ["material://t/one", "material://t/two"]);
    for name in names {
        root.save_material(&id(name), "shared").unwrap();
    }
    site.ok(&["erase", names[0], "--this-name", "--reason", "request 2"]);
    assert_eq!(answer(&site, "shared"), (Presence::Present, vec![names[1].into()]));
    site.ok(&["erase", names[1], "--reason", "request 3"]);
    assert_eq!(answer(&site, "shared"), (Presence::Erased, names.map(String::from).into()));
}

#[test]
fn ls_of_a_digest_gives_every_name_with_its_standing() {
    let site = robbed();
    let rows = site.lines(&["ls", &Digest::of(NOTES_TEXT).to_string().to_uppercase()]);
    let rows = Vec::from_iter(rows.iter().map(|row| json!([row["id"], row["signed_by"], row["trusted"]])));
    assert_eq!(rows, [json!([NOTES, "retired", true]), json!(["material://t/stolen-notes", "build-bot", false])]);
    assert_eq!(site.ok(&["ls", &Digest::of("other").to_string()]), "");
    assert_eq!(site.error(&["ls", "sha256:12ab"], 5)["kind"], "invalid");
}

#[test]
fn a_digest_that_only_begins_like_a_stored_one_is_absent() {
    let mut bytes = *Digest::of(POLICY_TEXT).as_bytes();
    bytes[31] ^= 1;
    let answer = Site::new().reader().look_up([Digest::from_bytes(bytes)]).next().unwrap().unwrap();
    assert_eq!(answer.status(), Presence::Absent);
}

#[test]
fn thousands_of_digests_get_their_own_answers_across_pages_and_threads() {
    let site = Site::new();
    let (root, name) = (site.open(Who::Root), |number| id(&format!("material://many/{number}")));
    for hundred in 0..20 {
        let mut batch = root.batch();
        for number in hundred * 100..(hundred + 1) * 100 {
            batch.add_material(&name(number), number.to_string()).unwrap();
        }
        batch.commit().unwrap();
    }
    let asked = Vec::from_iter((0..17_000).map(|place| place * 7 % 3000));
    let answers = Vec::from_iter(site.reader().look_up(asked.iter().map(|number| Digest::of(number.to_string()))));
    assert_eq!(answers.len(), asked.len());
    for (number, answer) in asked.into_iter().zip(answers) {
        assert_eq!(answer.unwrap().ids(), Vec::from_iter((number < 2000).then(|| name(number))), "{number}");
    }
}

#[test]
fn a_leaf_that_was_altered_gives_no_answer_and_hides_no_other() {
    let site = Site::new();
    Tables::edit(&site.db(), |tables| tables.overwrite(POLICY, "material://t/pol1cy"));
    let done =
        site.pipe(&["has", "--json"], format!("{}\n{}", Digest::of(POLICY_TEXT), Digest::of(NOTES_TEXT))).exits(4);
    assert_eq!((&done.json()["ids"], &done.error()["kind"]), (&json!([NOTES]), &json!("corrupt")));
}

#[test]
fn an_unpinned_archive_answers_only_when_asked_to_and_then_is_not_trusted() {
    let (site, digest) = (Site::new(), Digest::of(POLICY_TEXT));
    let reader = OpenOptions::new().open_reader(site.db()).unwrap();
    assert_eq!(kind(reader.look_up([digest]).next().unwrap()), ErrorKind::Untrusted);
    std::fs::remove_file(site.key_path()).unwrap();
    assert_eq!(site.pipe(&["has"], digest.to_hex()).exits(4).text(), "");
    let line = site.pipe(&["has", "--json", "--unpinned"], digest.to_hex()).exits(0).json();
    assert_eq!((&line["status"], &line["trusted"]), (&json!("present"), &json!(false)));
    site.pipe(&["has", "--trust", &trust().to_string()], digest.to_hex()).exits(0);
}
