//! Finding what a dump refers to by its digest.

use romdb::{Digest, EraseOptions, EraseTarget, ErrorKind, Host, Key, OpenOptions, Reader, Role};

use crate::support::*;

/// The digest and bytes of each object in a bundle.
pub fn objects(bundle: Vec<u8>) -> Vec<(Digest, Vec<u8>)> {
    let members = unzip(bundle).into_iter().filter(|(name, _)| name.starts_with("objects/"));
    members.map(|(_, bytes)| (Digest::of(&bytes), bytes)).collect()
}

/// The bytes of the ROM with this digest, or else those of a dump's object.
fn resolve(reader: &Reader, digest: Digest) -> romdb::Result<Vec<u8>> {
    match reader.read(digest) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(reader.dump_object(digest)?.into_bytes()),
        read => read,
    }
}

fn digest_in(bench: &Bench, field: &str) -> Digest {
    fields(bench.dump.text())[field].as_str().unwrap().parse().unwrap()
}

fn erase(bench: &Bench, target: impl Into<EraseTarget>) {
    bench.archive.erase([target.into()], &EraseOptions::new("asked to")).unwrap();
}

#[test]
fn every_digest_of_a_dump_resolves_in_its_archive() {
    let bench = Bench::new();
    let objects = objects(bench.bundle());
    assert_eq!(objects.len(), 11);
    for (digest, bytes) in objects {
        assert_eq!(resolve(&bench.archive, digest).unwrap(), bytes);
    }
    assert_eq!(bench.calls(), [""; 0]);
    for absent in [Digest::of("never saved"), digest_in(&bench, "log_hash")] {
        assert_eq!(resolve(&bench.archive, absent).unwrap_err().kind(), ErrorKind::NotFound);
    }
}

#[test]
fn the_digests_of_a_dump_from_the_first_release_resolve() {
    let (data, folder) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1"), tempfile::tempdir().unwrap());
    let read = |name: &str| std::fs::read(format!("{data}/{name}")).unwrap();
    let path = folder.path().join("archive.romdb");
    std::fs::write(&path, read("archive.romdb")).unwrap();
    let trust = String::from_utf8(read("verifier.key")).unwrap().trim().parse().unwrap();
    let reader: Reader = OpenOptions::new().trust(trust).open_reader(path).unwrap();
    let objects = objects(read("succeeded.zip"));
    assert!(objects.len() >= 8);
    for (digest, bytes) in objects {
        assert_eq!(resolve(&reader, digest).unwrap(), bytes);
    }
}

#[test]
fn a_dump_at_a_gate_resolves_after_its_run_goes_on() {
    let bench = Bench::new();
    let run = bench.start("gated", [call("Sample"), suspend(), call("Send")]);
    let early = objects(bench.bundle_of(bench.archive.dump(run.id()).unwrap().id()).unwrap());
    bench.archive.approve(run.gate().unwrap(), "fine").unwrap();
    bench.host.resume(run.id()).unwrap();
    for (digest, bytes) in early {
        assert_eq!(resolve(&bench.archive, digest).unwrap(), bytes);
    }
}

#[test]
fn an_erased_runs_objects_are_erased_unless_another_run_has_them() {
    let bench = Bench::new();
    let other = bench.start("other", [call("Send")]);
    bench.archive.dump_as(other.id(), &id("dump://z/other")).unwrap();
    erase(&bench, bench.run.id().clone());
    for field in ["input_hash", "prompt_hash", "policy_hash", "records_hash", "expression", "material", "orchestration"]
    {
        assert_eq!(resolve(&bench.archive, digest_in(&bench, field)).unwrap_err().kind(), ErrorKind::Erased, "{field}");
    }
    let shared = bench.archive.dump_object(digest_in(&bench, "probe_hash")).unwrap();
    assert_eq!((shared.run(), shared.bytes()), (other.id(), &b"weights 1"[..]));
}

#[test]
fn only_the_expression_needs_the_run_executed_again() {
    let bench = Bench::new();
    erase(&bench, id("dsl://agent/think"));
    assert_eq!(resolve(&bench.archive, digest_in(&bench, "expression")).unwrap_err().kind(), ErrorKind::Erased);
    assert_eq!(resolve(&bench.archive, Digest::of(PROMPT)).unwrap(), PROMPT.as_bytes());
    assert_eq!(resolve(&bench.archive, Digest::of("never saved")).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn what_a_stolen_key_wrote_does_not_resolve() {
    let (bench, key) = (Bench::new(), Key::from_seed(&[2; 32]));
    bench.archive.add_key("bot", key.public_key(), &[Role::Write]).unwrap();
    let since = bench.archive.checkpoint().unwrap().size();
    let bot = OpenOptions::new().trust(bench.archive.verifier_key().clone()).open(bench.archive.path(), key).unwrap();
    let plan = bench.host.save_plan(&id("dsl://a/gate"), plan([suspend()])).unwrap();
    bench.archive.dump(Host::new(&bot).run(plan.id()).prompt("forged").start().unwrap().id()).unwrap();
    assert_eq!(resolve(&bench.archive, Digest::of("forged")).unwrap(), b"forged");
    bench.archive.revoke_key_since("bot", since).unwrap();
    assert_eq!(resolve(&bench.archive, Digest::of("forged")).unwrap_err().kind(), ErrorKind::Untrusted);
}
