//! SIGKILLs among four writing processes and an eraser, while another process verifies.
//!
//! Two writers are commands, killed anywhere between their start and their end. Two are hosts that commit batch after
//! batch, and so are mostly killed inside a commit. The eraser is a command too.

use std::cell::Cell;
use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fastrand::Rng;
use romdb::{Archive, ErrorKind, Host, OpenOptions, Reader, RomId, Status, VerifyOptions};
use serde_json::Value;

use crate::common::Scratch;
use crate::{HANG, Running, romdb, root, scratch_with};

const SIGKILL: Option<i32> = Some(9);
const BUSY: Option<i32> = Some(7);
/// Makes this test binary a host, and gives the prefix of the names that it saves.
const AS_HOST: &str = "FAULTS_HOST";
const QUICK_TEST: &str = "kills::killed_writers_lose_nothing_acknowledged";
const PLAN: (&str, &str) = ("dsl://t/plan", r#"{"type": "Pipeline", "steps": [{"type": "Step", "name": "only"}]}"#);

/// A write that was begun, by name, and whether it was acknowledged.
enum Attempt {
    Roms(Vec<RomId>, bool),
    Run(String, bool),
    /// Of a ROM that was saved.
    Erasure(RomId, bool),
}

/// Content that follows from its name.
fn content(id: &RomId) -> Vec<u8> {
    let mut rng =
        Rng::with_seed(id.as_str().bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(31) ^ u64::from(byte)));
    let mut bytes = vec![0; if rng.u8(..8) == 0 { rng.usize(..100_000) } else { rng.usize(..2000) }];
    rng.fill(&mut bytes);
    bytes
}

fn batch(prefix: &str, number: usize) -> Vec<RomId> {
    ["a", "m", "z"]
        .iter()
        .map(|namespace| format!("material://{namespace}/{prefix}-{number}").parse().unwrap())
        .collect()
}

/// Commits batches until it is killed, or until nobody reads its acknowledgements.
fn be_a_host(prefix: &str) {
    let archive = OpenOptions::new().busy_timeout(HANG).open("archive.romdb", root()).unwrap();
    for number in 0.. {
        let mut pending = archive.batch();
        for id in &batch(prefix, number) {
            pending.add_material(id, content(id)).unwrap();
        }
        pending.commit().unwrap();
        println!("\nacknowledged");
    }
}

fn kill_hosts(scratch: &Scratch, kills: usize, mut rng: Rng) -> Vec<Attempt> {
    let mut attempts = Vec::new();
    for _ in 0..kills {
        let (prefix, mut command) = (format!("host{}", rng.u64(..)), Command::new(std::env::current_exe().unwrap()));
        command.args([QUICK_TEST, "--exact", "--nocapture"]).env(AS_HOST, &prefix).current_dir(scratch.folder());
        let mut host = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(host.stdout.take().unwrap()).lines();
        let mut acknowledgements = lines.map(Result::unwrap).filter(|line| line == "acknowledged");
        // With none awaited, the kill may come while it opens or recovers the file.
        let awaited = acknowledgements.by_ref().take(rng.usize(..4)).count();
        std::thread::sleep(Duration::from_micros(rng.u64(..20_000)));
        host.kill().unwrap();
        assert_eq!(host.wait().unwrap().signal(), SIGKILL, "a host ended by itself");
        let acknowledged = awaited + acknowledgements.count();
        attempts.extend((0..=acknowledged).map(|number| Attempt::Roms(batch(&prefix, number), number < acknowledged)));
        // Now and then no writer has the file open, and the reader is left alone with it.
        std::thread::sleep(Duration::from_millis(rng.u64(..60)));
    }
    attempts
}

fn kill_commands(scratch: &Scratch, mut kills: usize, mut rng: Rng) -> Vec<Attempt> {
    let (mut attempts, mut usual) = (Vec::new(), None::<Duration>);
    while kills > 0 {
        let (name, is_run) = (format!("command{}", rng.u64(..)), rng.bool());
        let id: RomId = format!("material://put/{name}").parse().unwrap();
        let put = ["put", id.as_str(), scratch.write(&name, content(&id))];
        let (started, run) = (Instant::now(), ["run", PLAN.0, "--run-id", &name]);
        let running = Running::start(scratch, if is_run { &run } else { &put });
        let ended = running.end_within(usual.filter(|_| rng.bool()).map_or(HANG, |usual| usual.mul_f64(rng.f64())));
        assert!(started.elapsed() < HANG, "a command hung");
        match ended.status {
            status if status.signal() == SIGKILL => kills -= 1,
            status if status.success() => usual = Some(started.elapsed()),
            status => assert_eq!(status.code(), BUSY, "{}", ended.stderr),
        }
        let acknowledged = ended.status.success();
        attempts.push(if is_run { Attempt::Run(name, acknowledged) } else { Attempt::Roms(vec![id], acknowledged) });
    }
    attempts
}

/// The content of a ROM that is to be erased. Any part of it shows in the file.
fn secret(id: &RomId) -> String {
    format!("<{}>", id.as_str().to_uppercase()).repeat(300)
}

fn kill_erasers(scratch: &Scratch, mut kills: usize, mut rng: Rng) -> Vec<Attempt> {
    let (mut attempts, mut usual) = (Vec::new(), None::<Duration>);
    let archive = OpenOptions::new().busy_timeout(HANG).open(scratch.db(), root()).unwrap();
    while kills > 0 {
        let id: RomId = format!("material://secret/{}", rng.u64(..)).parse().unwrap();
        archive.save_material(&id, secret(&id)).unwrap();
        let (started, running) =
            (Instant::now(), Running::start(scratch, &["erase", id.as_str(), "--reason", "asked"]));
        // An erasure writes only at its end, so that is where the kills are aimed.
        let patience = usual.filter(|_| rng.u8(..4) > 0).map_or(HANG, |usual| usual.mul_f64(rng.f64().sqrt()));
        let status = running.end_within(patience).status;
        match status {
            status if status.signal() == SIGKILL => kills -= 1,
            status if status.success() => usual = Some(started.elapsed()),
            status => assert_eq!(status.code(), BUSY),
        }
        attempts.push(Attempt::Erasure(id, status.success()));
    }
    attempts
}

/// Verifies the file, and that it extends what the last verification saw.
fn verify_since_last(scratch: &Scratch) -> bool {
    let ended = romdb(scratch, &["verify", "--since", "seen"]);
    if ended.status.code() == BUSY {
        return false;
    }
    assert!(ended.status.success(), "{}{}", String::from_utf8_lossy(&ended.stdout), ended.stderr);
    scratch.write("seen", serde_json::from_slice::<Value>(&ended.stdout).unwrap()["checkpoint"].as_str().unwrap());
    true
}

/// Checks that an attempt is there whole, or else is absent and was not acknowledged.
fn check(reader: &Reader, secrets_in_file: &HashSet<String>, attempt: &Attempt) -> bool {
    match attempt {
        Attempt::Erasure(id, acknowledged) => {
            match reader.load(id) {
                Ok(rom) => assert!(!acknowledged && rom.bytes() == secret(id).as_bytes(), "{id} is not erased"),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Erased, "{id}: {error}"),
            }
            assert!(!acknowledged || !secrets_in_file.contains(&id.as_str().to_uppercase()), "{id} is in the file");
            *acknowledged
        }
        Attempt::Roms(ids, acknowledged) => {
            let held = ids.iter().filter(|id| match reader.load(*id) {
                Ok(rom) => (rom.bytes() == content(id)) || panic!("{id} has other bytes"),
                Err(error) => (error.kind() != ErrorKind::NotFound) && panic!("{id}: {error}"),
            });
            let held = held.count();
            assert!(held == ids.len() || (held == 0 && !acknowledged), "{held} of {ids:?} are there");
            *acknowledged
        }
        Attempt::Run(id, acknowledged) => {
            match reader.run(&id.parse().unwrap()).map(|run| run.status().clone()) {
                Ok(Status::Succeeded) => {}
                Ok(Status::Interrupted) if !acknowledged => {}
                Err(error) if error.kind() == ErrorKind::NotFound && !acknowledged => {}
                other => panic!("run {id}: {other:?}"),
            }
            *acknowledged
        }
    }
}

thread_local!(static PANICS: Cell<usize> = const { Cell::new(0) });

fn kill_writers(kills_each: usize) {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.set(PANICS.get() + 1);
        report(panic);
    }));
    let scratch = &scratch_with(&root());
    let archive = Archive::create(scratch.db(), root()).unwrap();
    Host::new(&archive).save_plan(&PLAN.0.parse().unwrap(), PLAN.1).unwrap();
    scratch.write("seen", archive.checkpoint().unwrap().to_string());
    let trust = archive.verifier_key().clone();
    drop(archive);

    let mut verifications = 0;
    let attempts: Vec<_> = std::thread::scope(|scope| {
        let killers = (0..).zip([kill_hosts, kill_hosts, kill_commands, kill_commands, kill_erasers]);
        let writers: Vec<_> =
            killers.map(|(seed, kill)| scope.spawn(move || kill(scratch, kills_each, Rng::with_seed(seed)))).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            verifications += usize::from(verify_since_last(scratch));
        }
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });

    let left = scratch.read("archive.romdb");
    assert!(verify_since_last(scratch));
    let reader = Reader::open(scratch.db(), trust).unwrap();
    let markers = regex::bytes::Regex::new("MATERIAL://SECRET/[0-9]+").unwrap();
    let secrets = markers.find_iter(&left).map(|found| String::from_utf8_lossy(found.as_bytes()).into()).collect();
    let acknowledged = attempts.iter().filter(|attempt| check(&reader, &secrets, attempt)).count();
    assert!(scratch.read("archive.romdb") == left, "reading changed the file");
    assert!(romdb(scratch, &["resume", "--all"]).status.success());
    assert!(romdb(scratch, &["put", "material://put/after", "seen"]).status.success());
    assert!(reader.verify_with(&VerifyOptions::new().deep(true)).unwrap().is_ok());
    println!("{} kills, {acknowledged} acknowledged writes, {verifications} verifications", 5 * kills_each);
    assert!(acknowledged >= kills_each && verifications > 0);
    drop(reader);
    assert_eq!(PANICS.get(), 0, "a panic was caught while reading a whole file");
}

#[test]
fn killed_writers_lose_nothing_acknowledged() {
    std::env::var(AS_HOST).map_or_else(|_| kill_writers(4), |prefix| be_a_host(&prefix));
}

#[test]
#[ignore = "takes a minute"]
fn long_kills() {
    kill_writers(std::env::var("KILLS").map_or(250, |kills| kills.parse().unwrap()) / 5);
}
