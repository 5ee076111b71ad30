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
fn both_forms(proof: &Proof) -> Seeds {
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
    let proofs = [both_forms(&archive.prove(&material)?), both_forms(&archive.prove(&plan_id)?)].concat();
    let of_prefix = archive.prove_prefix(&"material://docs/".parse()?)?;
    let request = archive.gate(&"suspended:1".parse()?)?;
    let signed = request.sign(Answer::approve_with("fine", Value::new().with("limit", "5")), &root())?;
    let decisions = vec![serde_json::to_vec(&request).unwrap(), serde_json::to_vec(&signed).unwrap()];
    let leaves: Seeds = archive.ledger(0).map(|entry| Ok(entry?.json().into())).collect::<crate::Result<_>>()?;
    let (key, time) = (root().public_key(), "2026-06-04T09:30:00.5+09:00");
    let names = texts(&[&material, &plan_id.path(), &"run-1", request.gate(), &old.root(), &key, &trust(), &time]);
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
        ("frames", frames, vec![frames::seed(archive.path())?]),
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
