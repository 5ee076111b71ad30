//! The *seeds*, which are the inputs that each fuzz target starts from.
//!
//! They are made from the test data and from a small archive. The test below passes each seed through its target, and
//! writes the seeds under `$ROMDB_FUZZ_CORPUS` if that is set.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use super::*;
use crate::{Answer, Archive, Call, CallError, Host, OpenOptions, Role};

type Seeds = Vec<Vec<u8>>;
type Target = fn(&[u8]) -> bool;

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

/// The JSON member `member` of each conformance case in `file`.
fn cases(file: &str, member: &str) -> Seeds {
    let lines = fs::read_to_string(data("conformance").join(file)).unwrap();
    let members = lines.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok()?.get(member).cloned());
    members.map(|member| member.as_str().map_or_else(|| member.to_string(), str::to_owned).into_bytes()).collect()
}

fn chats() -> Seeds {
    let paths = walkdir::WalkDir::new(data("chats")).into_iter().map(|entry| entry.unwrap().into_path());
    let files = paths.filter(|path| path.is_file());
    files.filter(|path| !path.to_string_lossy().contains(".expected.")).map(|path| fs::read(path).unwrap()).collect()
}

fn texts(texts: &[&dyn Display]) -> Seeds {
    texts.iter().map(|text| text.to_string().into_bytes()).collect()
}

/// An archive that two keys wrote, with a run in each state, and its checkpoint from before the runs.
fn archive(path: &Path) -> crate::Result<(Archive, Checkpoint)> {
    let owner = OpenOptions::new().origin(ORIGIN).create(path, root())?;
    owner.add_key("build-bot", *SERVICE, &[Role::Write, Role::Approve])?;
    let archive = OpenOptions::new().trust(trust()).open(path, service())?;
    let host = Host::new(&archive).capability("Pay", |call: &Call| match call.run().as_str() {
        "failed" => Err(CallError::new("DECLINED", "no funds")),
        "doubted" => Err(CallError::unknown("no answer")),
        _ => Ok(call.input().with("paid", call.number().to_string())),
    });
    let plan = host.save_plan(&PLAN.0.parse()?, PLAN.1)?;
    owner.save_material(&MATERIAL.0.parse()?, MATERIAL.1)?;
    for (id, length) in PACKED {
        owner.compressing(true).save_material(&id.parse()?, vec![7; length])?;
    }
    streams::write(&owner)?;
    let old = archive.checkpoint()?;
    for id in ["succeeded", "rejected", "cancelled", "suspended", "failed", "doubted"] {
        let _ = host.run(plan.id()).id(id.parse()?).input(Value::new().with("order", "7")).start()?;
    }
    let _ = archive.approve(&"succeeded:1".parse()?, "fine")?;
    let _ = host.resume(&"succeeded".parse()?)?;
    let _ = archive.reject(&"rejected:1".parse()?, "too much")?;
    let _ = archive.cancel(&"cancelled".parse()?, "withdrawn")?;
    Ok((archive, old))
}

/// A short log that has little but streams, labels and holds.
fn log_of_streams(path: &Path) -> crate::Result<Vec<u8>> {
    streams::write(&OpenOptions::new().origin(ORIGIN).create(path, root())?)?;
    frames::seed(path)
}

fn runs(archive: &Archive) -> crate::Result<Seeds> {
    let mut runs = std::collections::BTreeMap::<RunId, Vec<u8>>::new();
    for entry in archive.ledger(0) {
        let entry = entry?;
        let Leaf::Run(leaf) = &entry.leaf else { continue };
        let bytes = archive.segment_bytes(&archive.segment(&leaf.run, leaf.seq)?.unwrap())?;
        runs.entry(leaf.run.clone()).or_default().extend([entry.json().as_bytes(), b"\n", &bytes, b"\0"].concat());
    }
    Ok(runs.into_values().collect())
}

/// A proof as it is written, and with its `extra` unencoded, after a NUL.
fn both_forms(proof: &impl Display) -> Seeds {
    let text = proof.to_string();
    let (head, rest) = text.split_once("extra ").unwrap();
    let (extra, tail) = rest.split_once('\n').unwrap();
    vec![[format!("{head}{tail}\0").into_bytes(), BASE64_STANDARD.decode(extra).unwrap()].concat(), text.into_bytes()]
}

/// The dumps of three runs, and their bundles both zipped and unzipped.
fn dumps(archive: &Archive) -> crate::Result<(Seeds, Seeds)> {
    let (mut dumps, mut bundles) = (Vec::new(), Vec::new());
    for run in ["succeeded", "suspended", "failed"] {
        let (saved, mut zipped, mut clear) = (archive.dump(&run.parse()?)?, Vec::new(), Vec::new());
        archive.write_bundle(saved.id(), &mut zipped)?;
        let mut zip = zip::ZipArchive::new(Cursor::new(zipped.clone())).unwrap();
        for index in 0..zip.len() {
            let mut member = zip.by_index(index).unwrap();
            clear.extend([member.name_raw(), b"\n"].concat());
            member.read_to_end(&mut clear).unwrap();
            clear.push(0);
        }
        dumps.push(archive.read(saved.id())?);
        bundles.extend([zipped, clear]);
    }
    Ok((dumps, bundles))
}

fn targets(archive: &Archive, old: &Checkpoint) -> crate::Result<Vec<(&'static str, Target, Seeds)>> {
    let (material, plan_id): (RomId, RomId) = (MATERIAL.0.parse()?, PLAN.0.parse()?);
    let of_event = both_forms(&archive.prove_event(&streams::LOG.parse()?, 1)?);
    let proofs = [both_forms(&archive.prove(&material)?), both_forms(&archive.prove(&plan_id)?), of_event].concat();
    let of_prefix = archive.prove_prefix(&"material://docs/".parse()?)?;
    let request = archive.gate(&"suspended:1".parse()?)?;
    let signed = request.sign(Answer::approve_with("fine", Value::new().with("limit", "5")), &root())?;
    let decisions = vec![serde_json::to_vec(&request).unwrap(), serde_json::to_vec(&signed).unwrap()];
    let leaves: Seeds = archive.ledger(0).map(|entry| Ok(entry?.json().into())).collect::<crate::Result<_>>()?;
    let leaves = [leaves, texts(&[&streams::ORIGINAL_LEAF, &streams::LINE_LEAF])].concat();
    let (key, time) = (root().public_key(), "2026-06-04T09:30:00.5+09:00");
    let names = texts(&[&material, &plan_id.path(), &"run-1", request.gate(), &old.root(), &key, &trust(), &time]);
    let names = [names, texts(&[&streams::LOG, &"stream://a/b/c d", &"customer = 47=11", &"90d", &"2 Weeks"])].concat();
    let (dumps, bundles) = dumps(archive)?;
    Ok(vec![
        ("plan", plan, [cases("documents.jsonl", "text"), texts(&[&PLAN.1])].concat()),
        ("timeout", timeout, texts(&[&"90", &"0.57", &"1E2", &"24:1:2", &"1.2:3:4.5", &"10675199.02:48:05.4775807"])),
        ("markdown", markdown, cases("markdown.jsonl", "markdown")),
        ("records", records, cases("histories.jsonl", "records")),
        ("chat", chat, chats()),
        ("name", name, names),
        ("note", note, texts(&[old, &archive.checkpoint()?])),
        ("proof", proof, [proofs, texts(&[&archive.prove_since(old)?, &of_prefix])].concat()),
        ("remote", remote, remote::seeds(old.clone(), &leaves)),
        ("leaf", leaf, leaves),
        ("decision", decision, decisions),
        ("segment", segment, runs(archive)?),
        (
            "frames",
            frames,
            vec![frames::seed(archive.path())?, log_of_streams(&archive.path().with_file_name("streams.romdb"))?],
        ),
        ("dump", dump, dumps),
        ("bundle", bundle, bundles),
    ])
}

#[test]
fn every_target_accepts_seeds_and_refuses_garbage() {
    let folder = tempfile::tempdir().unwrap();
    let (archive, old) = archive(&folder.path().join("seeds.romdb")).unwrap();
    for (name, target, seeds) in targets(&archive, &old).unwrap() {
        let accepted = seeds.iter().filter(|seed| target(seed)).count();
        assert!(accepted * 5 >= seeds.len().max(1), "{name} accepts {accepted} of {} seeds", seeds.len());
        println!("{name} accepts {accepted} of {} seeds", seeds.len());
        assert!(!target(b"\xff\x00{"), "{name}");
        let Some(corpus) = env::var_os("ROMDB_FUZZ_CORPUS").map(|corpus| Path::new(&corpus).join(name)) else {
            continue;
        };
        fs::create_dir_all(&corpus).unwrap();
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

/// `seed` with one byte changed, added or taken out, or with a piece of it repeated.
fn mutated(seed: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let (at, byte) = (random.usize(..seed.len()), *random.choice(b"\0\x01\x03\xfd\xff 019a/.=\"\\").unwrap());
    let (before, after) = seed.split_at(at);
    match random.u8(..6) {
        0 => [before, &[byte], after].concat(),
        1 => [before, &after[1..]].concat(),
        2 => [before, &after[..after.len().min(8)], after].concat(),
        3 => [before, &[byte], &after[1..]].concat(),
        _ => [before, &[after[0] ^ 1 << random.u8(..8)], &after[1..]].concat(),
    }
}

/// A short run of what the fuzzer does, on the targets that meet events, labels and holds.
#[test]
fn the_seeds_of_streams_are_accepted_and_their_mutations_break_no_rule() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(19));
    let path = folder.path().join("streams.romdb");
    let log = log_of_streams(&path).unwrap();
    let reader = crate::Reader::open(&path, trust()).unwrap();
    let leaves = reader.ledger(0).map(|entry| entry.unwrap().json().into());
    let leaves = Vec::from_iter(leaves.chain(texts(&[&streams::ORIGINAL_LEAF, &streams::LINE_LEAF])));
    let kinds = std::collections::BTreeSet::from_iter(leaves.iter().map(|leaf| Leaf::decode(leaf).unwrap().kind()));
    assert!(["event", "original", "label", "hold", "release", "erase"].iter().all(|kind| kinds.contains(kind)));
    let cases: [(Target, Seeds, usize); 4] = [
        (leaf, leaves, 100),
        (
            name,
            texts(&[&streams::LOG, &"stream://a/./b", &"stream://a/b/c d", &"customer = 47=11", &"90d", &"2 Weeks"]),
            500,
        ),
        (proof, both_forms(&reader.prove_event(&streams::LOG.parse().unwrap(), 1).unwrap()), 100),
        (frames, vec![log], 100),
    ];
    for (target, seeds, rounds) in cases {
        assert!(seeds.iter().all(|seed| target(seed)));
        let accepted =
            seeds.iter().cycle().take(rounds * seeds.len()).filter(|seed| target(&mutated(seed, &mut random)));
        assert!(accepted.count() < rounds * seeds.len());
    }
}
