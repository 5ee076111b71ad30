//! One proof for a whole prefix, and holding files to proofs with no archive.

use std::io::Read;

use romdb::{Digest, EraseOptions, ErrorKind, PrefixProof, ProofKind, VerifierKey};
use serde_json::{Value, json};

use crate::common::{Done, Scratch};
use crate::site::*;

const PREFIX: &str = "material://docs/2026/";
const PATHS: [&str; 4] = ["a.txt", "a/b.txt", "a/日本.txt", "z"];

/// A site with [`PATHS`] under [`PREFIX`], each in a commit of its own and with its path as its content.
fn stocked() -> Site {
    let site = Site::new();
    let writer = site.open(Who::Writer);
    for path in PATHS {
        writer.save_material(&id(&format!("{PREFIX}{path}")), path).unwrap();
        writer.save_material(&id(&format!("material://docs/2026-draft/{path}")), "draft").unwrap();
    }
    site
}

/// A folder with no archive and no key, which has the proof of [`PREFIX`] and the files in `docs`.
fn outsider(site: &Site) -> Scratch {
    let away = Scratch::new();
    away.write("proof", site.ok(&["prove", PREFIX]));
    for path in PATHS {
        away.write(&format!("docs/{path}"), path);
    }
    away
}

fn check(away: &Scratch, args: &[&str]) -> Done {
    away.run_json(&[&["check-proof", "proof", "--trust", &trust().to_string()], args].concat())
}

fn proof_of(site: &Site, prefix: &str) -> romdb::Result<PrefixProof> {
    site.reader().prove_prefix(&prefix.parse().unwrap())
}

fn paths(report: &Value) -> Vec<&str> {
    report["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
}

#[test]
fn an_outsider_checks_a_folder_with_only_the_verifier_key() {
    let away = outsider(&stocked());
    let report = check(&away, &["docs", "--prefix", PREFIX]).exits(0).json();
    assert_eq!(json!([report["ok"], report["prefix"], report["matched"]]), json!([true, PREFIX, 4]));
    assert_eq!((paths(&report), &report["files"][0]["signed_by"]), (PATHS.into(), &json!("build-bot")));

    let report = check(&away, &["--no-content"]).exits(0).json();
    assert_eq!((paths(&report), &report["content_checked"]), (PATHS.into(), &json!(false)));
    check(&away, &["docs", "--prefix", "material://docs/2027/"]).exits(4);
    check(&away, &["docs/z"]).exits(5);
    check(&away, &["nowhere"]).exits(6);
    let other = VerifierKey::new(ORIGIN, Who::Stranger.key().public_key()).unwrap().to_string();
    assert_eq!(away.error(&["check-proof", "proof", "docs", "--trust", &other], 4)["kind"], "untrusted");
}

#[test]
fn every_file_that_is_changed_missing_or_extra_is_named() {
    let away = outsider(&stocked());
    away.write("docs/a.txt", "A.txt");
    away.write("docs/a/.hidden", "");
    std::fs::remove_file(away.path("docs/z")).unwrap();
    let report = check(&away, &["docs"]).exits(4).json();
    let differences = [("a.txt", "changed"), ("a/.hidden", "added"), ("z", "removed")];
    assert_eq!(report["differences"], json!(differences.map(|(path, change)| json!({"path": path, "change": change}))));
    assert_eq!((&report["ok"], &report["matched"]), (&json!(false), &json!(2)));
    let shown = away.run(&["check-proof", "proof", "docs", "--trust", &trust().to_string()]).exits(4).text();
    assert!(shown.starts_with("changed  a.txt\nadded    a/.hidden\nremoved  z\nnot proved"), "{shown}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_link_stands_for_no_file_and_a_name_that_is_not_text_is_an_extra_file() {
    use std::os::unix::ffi::OsStrExt;

    let away = outsider(&stocked());
    std::os::unix::fs::symlink("z", away.path("docs/link")).unwrap();
    assert_eq!(check(&away, &["docs"]).exits(0).json()["skipped"], json!(["link"]));
    std::fs::rename(away.path("docs/z"), away.path("z")).unwrap();
    std::os::unix::fs::symlink("../z", away.path("docs/z")).unwrap();
    std::fs::write(away.path("docs").join(std::ffi::OsStr::from_bytes(b"caf\xe9")), "").unwrap();
    let expected = json!([{"path": "caf\u{fffd}", "change": "added"}, {"path": "z", "change": "removed"}]);
    assert_eq!(check(&away, &["docs"]).exits(4).json()["differences"], expected);
}

#[test]
fn only_a_file_that_the_proof_shows_to_be_erased_may_be_missing() {
    let site = stocked();
    let earlier = outsider(&site);
    site.open(Who::Root).erase([id(&format!("{PREFIX}z"))], &EraseOptions::new("request 2")).unwrap();
    let later = outsider(&site);
    assert_eq!(check(&later, &["docs"]).exits(0).json()["matched"], 4);
    later.write("docs/z", "other");
    check(&later, &["docs"]).exits(4);
    for away in [&earlier, &later] {
        std::fs::remove_file(away.path("docs/z")).unwrap();
    }
    check(&earlier, &["docs"]).exits(4);
    let report = check(&later, &["docs"]).exits(0).json();
    assert_eq!((&report["erased"], &report["files"][3]["erased"]), (&json!(["z"]), &json!(true)));
}

#[test]
fn erasing_one_name_excuses_only_that_file() {
    let site = stocked();
    site.open(Who::Root).save_material(&id(&format!("{PREFIX}copy")), "z").unwrap();
    site.ok(&["erase", &format!("{PREFIX}copy"), "--this-name", "--reason", "request 2"]);
    let away = outsider(&site);
    assert_eq!(check(&away, &["docs"]).exits(0).json()["erased"], json!(["copy"]));
    std::fs::remove_file(away.path("docs/z")).unwrap();
    assert_eq!(check(&away, &["docs"]).exits(4).json()["differences"], json!([{"path": "z", "change": "removed"}]));
}

#[test]
fn another_prefix_cannot_pass_the_roms_off_under_other_paths() {
    let away = outsider(&stocked());
    let proof = String::from_utf8(away.read("proof")).unwrap();
    let claim = |prefix: &str| away.write("proof", proof.replacen(PREFIX, prefix, 1));
    for prefix in ["material://docs/2027/", "material://docs/2026/a/", "dsl://docs/"] {
        claim(prefix);
        assert_eq!(check(&away, &["--no-content"]).exits(4).error()["kind"], "corrupt");
    }
    claim("material://docs/");
    assert_eq!(paths(&check(&away, &["docs"]).exits(4).json()), PATHS.map(|path| format!("2026/{path}")));
}

#[test]
fn no_line_of_a_proof_can_be_dropped_or_changed() {
    let text = proof_of(&stocked(), PREFIX).unwrap().to_string();
    let holds = |text: &str| text.parse::<PrefixProof>().and_then(|proof| proof.check_leaves(&trust())).is_ok();
    assert!(holds(&text));
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    for (number, line) in lines.iter().enumerate() {
        let with = |line: &str| [&lines[..number], &[line], &lines[number + 1..]].concat().concat();
        assert!(!holds(&with("")), "without {line}");
        if let Some(digit) = line.find(|c: char| c.is_ascii_digit()) {
            let other = if &line[digit..=digit] == "1" { "2" } else { "1" };
            assert!(!holds(&with(&[&line[..digit], other, &line[digit + 1..]].concat())), "with a change in {line}");
        }
    }
}

#[test]
fn a_proof_survives_a_windows_editor() {
    let proof = proof_of(&stocked(), PREFIX).unwrap();
    let saved = format!("\u{feff}{proof}\n").replace('\n', "\r\n");
    let utf16 = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(PrefixProof::from_bytes(&utf16).unwrap(), proof);
}

#[test]
fn a_prefix_with_a_forged_rom_is_proved_only_once_that_is_endorsed_or_erased() {
    let site = crate::lookups::robbed();
    assert_eq!(kind(proof_of(&site, "material://t/")), ErrorKind::Untrusted);
    let root = site.open(Who::Root);
    root.save_material(&id("material://t/stolen-notes"), NOTES_TEXT).unwrap();
    root.erase([id("material://t/forged")], &EraseOptions::new("theft")).unwrap();
    let proven = proof_of(&site, "material://t/").unwrap().check_leaves(&trust()).unwrap();
    assert_eq!(Vec::from_iter(proven.files.iter().map(|file| &file.path)), ["gone", "notes", "policy", "stolen-notes"]);
}

#[test]
fn an_id_with_a_slash_after_it_still_means_that_rom_unless_roms_are_under_it() {
    let site = Site::new();
    for name in [POLICY, PLAN] {
        assert_eq!(site.ok(&["prove", &format!("{name}/")]), site.ok(&["prove", name]));
    }
    assert_eq!(
        site.error(&["prove", "material://t/none/"], 6)["message"],
        "the archive has no ROM under material://t/none/"
    );
    site.open(Who::Root).save_material(&id(&format!("{POLICY}/annex")), "annex").unwrap();
    assert_eq!(ProofKind::of(&site.ok(&["prove", &format!("{POLICY}/")])), ProofKind::Prefix);
}

#[test]
fn a_proof_grows_by_little_more_than_each_roms_leaf() {
    let site = Site::new();
    let mut batch = site.open(Who::Writer).batch();
    for number in 0..2000 {
        batch.add_material(&id(&format!("{PREFIX}src/module-{number}.rs")), number.to_string()).unwrap();
    }
    batch.commit().unwrap();
    let proof = proof_of(&site, PREFIX).unwrap();
    assert_eq!(proof.check_leaves(&trust()).unwrap().files.len(), 2000);
    assert!(proof.to_string().len() < 2000 * 170);
}

#[test]
fn a_prefix_with_more_roms_than_the_limit_is_refused() {
    let site = Site::new();
    let mut batch = site.open(Who::Writer).batch();
    for number in 0..=romdb::limits::PROOF_ROMS {
        batch.add_material(&id(&format!("material://many/{number}")), number.to_string()).unwrap();
    }
    batch.commit().unwrap();
    let error = proof_of(&site, "material://many/").unwrap_err();
    assert!(error.kind() == ErrorKind::Limit && error.message().contains("more ROMs than the limit"), "{error}");
}

#[test]
fn one_material_is_checked_as_a_stream_that_is_not_read_past_its_size() {
    let (site, size) = (Site::new(), 1_000_000);
    let saved = site.open(Who::Root).save_material(&id("material://t/large"), vec![7; size as usize]).unwrap();
    let proof = site.reader().prove(saved.id()).unwrap();
    assert_eq!(proof.check_file(&trust(), std::io::repeat(7).take(size)).unwrap().digest, saved.digest());
    assert_eq!(kind(proof.check_file(&trust(), std::io::repeat(7))), ErrorKind::Corrupt);
    assert_eq!(kind(proof.check_file(&trust(), std::io::repeat(7).take(size - 1))), ErrorKind::Corrupt);
    assert_eq!(kind(proof.check_file(&trust(), std::io::repeat(8).take(size))), ErrorKind::Corrupt);

    let (plan, marked) = (site.reader().prove(id(PLAN)).unwrap(), format!("\u{feff}{PLAN_JSON}"));
    assert_eq!(plan.check_file(&trust(), marked.as_bytes()).unwrap().digest, Digest::of(PLAN_JSON));
}
