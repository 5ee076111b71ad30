//! Proofs that a stranger checks with the verifier key alone.

use std::io::{Cursor, Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use romdb::{ConsistencyProof, Digest, ErrorKind, Proof, Signer, VerifierKey};
use serde_json::{Value, json};

use crate::common::Scratch;
use crate::forger::Forgery;
use crate::site::*;

fn check(proof: &str) -> romdb::Result<romdb::ProvenRom> {
    proof.parse::<Proof>()?.check(&trust(), POLICY_TEXT.as_bytes())
}

fn extra_of(proof: &str) -> (&str, String) {
    let encoded = proof.lines().find_map(|line| line.strip_prefix("extra ")).unwrap();
    (encoded, String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap())
}

/// The proof with each hash and signature damaged in turn, and with each of its lines and leaves left out.
fn damaged(proof: &str) -> Vec<String> {
    let (encoded, extra) = extra_of(proof);
    let with_extra = |extra: String| proof.replace(encoded, &BASE64_STANDARD.encode(extra));
    let flipped = |base64: &str| {
        let mut bytes = BASE64_STANDARD.decode(base64).ok().filter(|bytes| matches!(bytes.len(), 32 | 64 | 68))?;
        bytes[16] ^= 1;
        Some(BASE64_STANDARD.encode(bytes))
    };
    let each_flipped = |text: &str| -> Vec<String> {
        let flip = |word: &str| Some(text.replacen(word, &flipped(word)?, 1));
        text.split(['\n', ' ', '"']).filter_map(flip).collect()
    };
    let each_left_out = |text: &str| -> Vec<String> {
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        (0..lines.len()).map(|at| [&lines[..at], &lines[at + 1..]].concat().concat()).collect()
    };
    let (outer, inner) = (each_flipped(proof), each_flipped(&extra));
    assert!(outer.len() >= 4 && inner.len() >= 6, "{proof}");
    let inner = inner.into_iter().chain(each_left_out(&extra)).map(with_extra);
    outer.into_iter().chain(each_left_out(proof)).chain(inner).collect()
}

#[test]
fn a_proof_of_a_second_keys_rom_checks_with_only_the_roots_verifier_key() {
    let (site, stranger) = (Site::new(), Scratch::new());
    stranger.write("proof", site.ok(&["prove", POLICY]));
    stranger.write("policy", POLICY_TEXT);
    stranger.write("verifier.key", trust().to_string());
    let shown = stranger.json(&["check-proof", "proof", "policy", "--trust", "@verifier.key"]);
    assert_eq!((&shown["id"], &shown["key_name"]), (&json!(POLICY), &json!("build-bot")));
    assert_eq!(shown["as_of"]["checkpoint"], site.ok(&["checkpoint"]));

    stranger.write("other", NOTES_TEXT);
    assert_eq!(
        stranger.error(&["check-proof", "proof", "other", "--trust", "@verifier.key"], 4)["code"],
        "HASH_MISMATCH"
    );
    assert_eq!(stranger.error(&["check-proof", "proof", "policy"], 4)["kind"], "untrusted");
    assert!(!stranger.db().exists() && !stranger.key_path().exists());
}

#[test]
fn a_proof_holds_under_no_other_key_or_origin_not_even_its_signers() {
    let proof = Site::new().reader().prove(id(POLICY)).unwrap();
    for (origin, who) in [(ORIGIN, Who::Stranger), (ORIGIN, Who::Writer), ("example.com/other", Who::Root)] {
        let other = VerifierKey::new(origin, who.key().public_key()).unwrap();
        assert_eq!(kind(proof.check_leaf(&other)), ErrorKind::Untrusted);
    }
}

#[test]
fn every_rom_is_provable_whether_it_is_erased_or_its_key_was_rotated_out() {
    let reader = Site::new();
    let reader = reader.reader();
    let signer = |rom: romdb::Result<romdb::RomInfo>| {
        let rom = rom.unwrap();
        let shown = reader.prove(rom.id()).unwrap().check_leaf(&trust()).unwrap();
        assert_eq!((shown.digest, shown.index, shown.saved_at), (rom.digest(), rom.index(), rom.saved_at()));
        shown.key_name
    };
    let signers: Vec<_> = reader.list("").map(signer).collect();
    assert_eq!(signers, ["build-bot", "build-bot", "root", "retired", "build-bot"]);
}

#[test]
fn a_roms_proof_fails_with_any_one_hash_signature_or_line_damaged() {
    let proof = Site::new().ok(&["prove", POLICY]);
    check(&proof).unwrap();
    for bad in &damaged(&proof) {
        assert!(check(bad).is_err(), "{bad}");
    }
}

#[test]
fn a_proof_cannot_be_made_to_say_something_else() {
    let proof = Site::new().ok(&["prove", POLICY]);
    let (encoded, extra) = extra_of(&proof);
    let first: Value = serde_json::from_str(extra.lines().next().unwrap()).unwrap();
    assert_eq!(first["id"], POLICY);
    for (old, new) in [(POLICY, NOTES), ("build-bot", "reviewer"), ("\"time\":\"20", "\"time\":\"19")] {
        let bad = proof.replace(encoded, &BASE64_STANDARD.encode(extra.replace(old, new)));
        assert_eq!(kind(check(&bad)), ErrorKind::Corrupt, "{old}");
    }
    let index = check(&proof).unwrap().index;
    for other in [0, index + 1, u64::MAX] {
        assert!(check(&proof.replace(&format!("index {index}\n"), &format!("index {other}\n"))).is_err());
    }
}

#[test]
fn a_proof_of_a_later_kind_of_rom_is_a_later_version_only_under_its_signature() {
    let (mut forgery, key) = (Forgery::read(&Site::new().db()), Who::Root.key());
    forgery.0.truncate(2);
    forgery.0.push(forgery.0[0].clone());
    forgery.0[2].leaf = json!({"digest": romdb::Digest::of(""), "id": "skill://t/a", "kind": "rom", "size": 0});
    forgery.0.push(forgery.0[1].clone());
    forgery.0[3].leaf["first"] = 2.into();
    forgery.sign_from(2, &key);

    let signature = |index: usize| forgery.0[index].signature.clone().unwrap();
    let links = json!({"hashes": [], "indexes": [2, 0, 1, 3], "signatures": [BASE64_STANDARD.encode(signature(1))]});
    let extra = [2, 0, 1, 3].map(|index| format!("{}\n", forgery.0[index].leaf)).concat() + &format!("{links}\n");
    let checkpoint = forgery.checkpoint();
    for (extra, expected) in
        [(extra.replace("skill", "other"), ErrorKind::Corrupt), (extra, ErrorKind::UnsupportedVersion)]
    {
        let proof = format!("c2sp.org/tlog-proof@v1\nextra {}\nindex 2\n\n{checkpoint}", BASE64_STANDARD.encode(extra));
        assert_eq!(kind(check(&proof)), expected);
    }
}

#[test]
fn a_consistency_proof_holds_from_each_earlier_checkpoint_and_from_no_other() {
    let site = Site::new();
    let writer = site.open(Who::Writer);
    let save = |number| writer.save_material(&id(&format!("material://t/{number}")), "more").unwrap();
    let kept: Vec<_> = (0..6).map(|number| (save(number), writer.checkpoint().unwrap()).1).collect();
    for old in &kept {
        let proof: ConsistencyProof = writer.prove_since(old).unwrap().to_string().parse().unwrap();
        assert!(kept.iter().all(|other| proof.check(&trust(), other).is_ok() == (other == old)));
    }
    let check = |proof: &str| proof.parse::<ConsistencyProof>()?.check(&trust(), &kept[0]);
    let proof = writer.prove_since(&kept[0]).unwrap().to_string();
    assert_eq!(check(&proof).unwrap().signed_by, "build-bot");
    for bad in &damaged(&proof) {
        assert!(check(bad).is_err(), "{bad}");
    }
}

#[test]
fn a_revoked_key_cannot_extend_a_checkpoint_that_was_kept_after_its_revocation() {
    let site = Site::new();
    let early = site.reader().checkpoint().unwrap();
    let stale = Forgery::read(&site.db()).position(json!({"kind": "keys"}));
    site.open(Who::Root).revoke_key("build-bot").unwrap();
    let kept = site.reader().checkpoint().unwrap();

    // The key extends the real tree under the list that still trusts it, and hides the newer list.
    let (mut forgery, key) = (Forgery::read(&site.db()), Who::Writer.key());
    forgery.commit(&key, json!({"kind": "rom", "id": "material://t/forged"}), Some(b"forged"));
    forgery.find(json!({"kind": "commit"})).leaf["keys_at"] = stale.into();
    forgery.sign_from(kept.size() as usize, &key);
    let mut tables = forgery.tables();
    tables.hide_newest_keys();
    tables.write(&site.db());

    let from_early = site.reader().prove_since(&early).unwrap();
    let (text, path) = (from_early.to_string(), forgery.consistency_path(kept.size() as usize));
    let forged = format!("extra {}\nold {}\n{path}\n{}", extra_of(&text).0, kept.size(), from_early.checkpoint());
    let error = forged.parse::<ConsistencyProof>().unwrap().check(&trust(), &kept).unwrap_err();
    assert!(error.message().contains("leaves out the older checkpoint's commit"), "{error}");
    let error = site.reader().prove_since(&kept).unwrap_err();
    assert!(error.message().contains("leaves out a newer list of keys"), "{error}");
}

#[test]
fn a_consistency_proof_holds_from_a_checkpoint_whose_signer_was_revoked_since() {
    let site = Site::new();
    let (root, kept) = (site.open(Who::Root), site.reader().checkpoint().unwrap());
    root.revoke_key_since("build-bot", 0).unwrap();
    assert_eq!(root.prove_since(&kept).unwrap().check(&trust(), &kept).unwrap().signed_by, "root");
}

#[test]
fn with_only_a_root_key_a_consistency_proof_is_a_plain_witness_request() {
    let scratch = Scratch::new();
    let trust = scratch.json(&["init"])["verifier_key"].as_str().unwrap().to_owned();
    scratch.ok(&["checkpoint", "-o", "kept"]);
    scratch.ok(&["put", POLICY, scratch.write("policy", POLICY_TEXT)]);
    scratch.ok(&["prove", "--since", "kept", "-o", "proof"]);
    assert!(scratch.read("proof").starts_with(b"old 2\n"));
    let shown = scratch.json(&["check-proof", "proof", "kept", "--trust", &trust]);
    assert_eq!((&shown["old_size"], &shown["size"]), (&json!(2), &json!(4)));

    let origin = trust.split_once('+').unwrap().0;
    let other = VerifierKey::new(origin, Who::Stranger.key().public_key()).unwrap().to_string();
    assert_eq!(scratch.error(&["check-proof", "proof", "kept", "--trust", &other], 4)["kind"], "untrusted");
}

/// The line with which `who` signs `text` under `name`.
fn signature_line(name: &str, who: Who, text: &str) -> String {
    let id = Digest::of([name.as_bytes(), b"\n\x01", who.key().public_key().as_bytes()].concat());
    let signature = who.key().sign(text.as_bytes()).unwrap();
    format!("— {name} {}\n", BASE64_STANDARD.encode([&id.as_bytes()[..4], &signature].concat()))
}

/// The exit codes of every command that reads a signed note, when `change` is given the note and its signed text.
fn exits_with_changed_notes(change: impl Fn(&str, &str) -> String) -> [Option<i32>; 6] {
    let site = Site::new();
    site.ok(&["dump", "done", "--id", "dump://t/done"]);
    site.open(Who::Writer).save_material(&id("material://t/last"), "signed by the writer").unwrap();
    let note = site.ok(&["checkpoint"]);
    let changed = change(&note, &note[..=note.find("\n\n").unwrap()]);
    let with_changed = |file: &str| file.replace(&note, &changed);
    let growth = site.ok(&["prove", "--since", site.write("note", &note)]);
    site.write("changed", &changed);
    site.write("proof", with_changed(&site.ok(&["prove", POLICY])));
    site.write("changed-growth", with_changed(&growth));
    site.write("growth", growth);

    site.ok(&["dump", "dump://t/done", "-o", "bundle.zip"]);
    let mut bundle = zip::ZipArchive::new(Cursor::new(site.read("bundle.zip"))).unwrap();
    let mut repacked = zip::ZipWriter::new(std::fs::File::create(site.path("bundle.zip")).unwrap());
    for number in 0..bundle.len() {
        let (mut member, mut text) = (bundle.by_index(number).unwrap(), String::new());
        member.read_to_string(&mut text).unwrap();
        repacked.start_file(member.name().unwrap(), zip::write::SimpleFileOptions::default()).unwrap();
        repacked.write_all(with_changed(&text).as_bytes()).unwrap();
    }
    repacked.finish().unwrap();

    [
        &["verify", "--since", "changed"][..],
        &["prove", "--since", "changed"],
        &["check-proof", "proof", "--no-content"],
        &["check-proof", "changed-growth", "note"],
        &["check-proof", "growth", "changed"],
        &["replay", "bundle.zip", "--offline"],
    ]
    .map(|args| site.run(&[args, &["--trust", &trust().to_string()]].concat()).code)
}

#[test]
fn a_bad_signature_by_a_known_key_spoils_a_note_that_has_a_good_one() {
    for who in [Who::Writer, Who::Root, Who::Approver] {
        let bad = signature_line(ORIGIN, who, "another text\n");
        assert_eq!(exits_with_changed_notes(|note, _| note.to_owned() + &bad), [Some(4); 6], "{who:?}");
    }
}

#[test]
fn signatures_by_unknown_keys_are_ignored_even_if_they_share_a_name_or_an_id() {
    let exits = exits_with_changed_notes(|note, text| {
        let same_id = signature_line(ORIGIN, Who::Writer, "another text\n").replace(ORIGIN, "witness.example");
        let post_quantum = format!("— large.example {}\n", BASE64_STANDARD.encode([7; 5000])).repeat(13);
        let others = same_id + &signature_line(ORIGIN, Who::Stranger, text) + &post_quantum;
        note.replace("\n\n", &format!("\n\n{others}"))
    });
    assert_eq!(exits, [Some(0); 6]);
}

#[test]
fn extension_lines_are_accepted_only_under_the_signature() {
    const LINES: &str = " spaces count \n— this too\n";
    let signed = |text: &str| format!("{text}\n{}", signature_line(ORIGIN, Who::Writer, text));
    assert_eq!(exits_with_changed_notes(|_, text| signed(&format!("{text}{LINES}"))), [Some(0); 6]);
    assert_eq!(exits_with_changed_notes(|note, text| note.replace(text, &format!("{text}{LINES}"))), [Some(4); 6]);
}

#[test]
fn a_note_that_breaks_the_format_is_not_a_checkpoint() {
    let note = Site::new().ok(&["checkpoint"]);
    let line = note.lines().last().unwrap();
    for bad in [
        note.replace("\n\n", "\n\n\n"),
        note.replace("\n\n", "\nbell\u{7}\n\n"),
        format!("{note}{}\n", line.replace(ORIGIN, "a+b")),
        format!("{note}{}\n", line.replace(ORIGIN, "a\u{a0}b")),
        format!("{note}{}\n", line.replace(ORIGIN, "")),
        note.clone() + &format!("{line}\n").repeat(100),
        note.replace(line, ""),
    ] {
        assert_eq!(kind(bad.parse::<romdb::Checkpoint>()), ErrorKind::Invalid, "{bad}");
    }
}
