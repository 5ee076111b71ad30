//! Each kind of altered remote is refused, and leaves the archive as it was.

use romdb::{Digest, ErrorKind, Key, Role};
use serde_json::json;

use crate::format::{append_commit, rom_leaf};
use crate::site::Site;
use crate::{Machine, follower_of, id, root};

/// A remote with three remote segments, its writer, and a follower that has pulled only the first of them.
fn three_segments() -> (Site, Machine, Machine) {
    let (site, writer, follower) = (Site::new(), Machine::writer(), Machine::empty());
    for name in ["a", "b", "c"] {
        writer.save(name, format!("the content of {name}"));
        writer.push(&site);
        if name == "a" {
            follower.pull(&site).unwrap();
        }
    }
    (site, writer, follower)
}

/// Asserts that a first pull and a follower's pull both refuse the remote with `why`, and change nothing.
#[track_caller]
fn assert_refused(site: &Site, follower: &Machine, why: &str) {
    let (fresh, checkpoint) = (Machine::empty(), follower.reader().checkpoint().unwrap());
    for machine in [&fresh, follower] {
        let error = machine.pull(site).expect_err(why);
        assert!(matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Untrusted), "{error:?}");
        assert!(error.message().contains(why), "{error:?} does not say {why:?}");
    }
    assert_eq!([&fresh, follower].map(|machine| std::fs::read_dir(machine.0.folder()).unwrap().count()), [0, 2]);
    assert_eq!(follower.reader().verify().unwrap().into_result().unwrap().checkpoint(), Some(&checkpoint));
}

#[test]
fn a_changed_shortened_lengthened_swapped_or_missing_object_is_refused() {
    let (site, writer, follower) = three_segments();
    let (objects, mut random) = (site.objects(), fastrand::Rng::with_seed(9));
    for folder in ["ledger", "leaves", "content"] {
        let [_, name, next] = &site.names(folder)[..] else { panic!("{objects:?}") };
        let good = &objects[name];
        let mut versions = vec![None, Some(Vec::new()), Some(good[..good.len() - 2].to_vec())];
        versions.extend([Some([good, &b"x"[..]].concat()), Some(good.repeat(2)), Some(objects[next].clone())]);
        for at in [7, 15, good.len() - 1].into_iter().chain((0..8).map(|_| random.usize(..good.len()))) {
            let mut bytes = good.clone();
            bytes[at] ^= 4;
            versions.push(Some(bytes));
        }
        for version in versions {
            site.set(name, version.as_deref());
            assert_refused(&site, &follower, "the remote is damaged or was altered");
        }
        site.set(name, Some(good));
    }
    follower.pull(&site).unwrap();
    follower.assert_mirrors(&writer);
}

#[test]
fn a_change_with_every_digest_made_to_fit_is_refused() {
    let (site, _, follower) = three_segments();
    let (old, new) = (&b"the content of c"[..], &b"the content of X"[..]);
    let swap = |bytes: &[u8], old: &str, new: &str| String::from_utf8_lossy(bytes).replace(old, new).into_bytes();
    let hex = |bytes: &[u8]| Digest::of(bytes).to_hex();
    let ([segment, leaves, content], objects) =
        (["ledger", "leaves", "content"].map(|folder| site.names(folder).remove(2)), site.objects());
    let changed = swap(&objects[&leaves], &hex(old), &hex(new));
    let (before, after) = (hex(&objects[&leaves]), hex(&changed));
    site.set(&content, Some(&[&objects[&content][..16], new].concat()));
    site.set(&leaves.replace(&before, &after), Some(&changed));
    site.set(&segment, Some(&swap(&objects[&segment], &before, &after)));
    assert_refused(&site, &follower, "do not lead to its checkpoint");
}

#[test]
fn a_commit_without_the_right_to_it_is_refused() {
    let (site, writer, follower) = three_segments();
    let [stranger, reviewer, bot, revoked] = [2, 3, 4, 5].map(|seed| Key::from_seed(&[seed; 32]));
    let archive = writer.archive();
    archive.add_key("reviewer", reviewer.public_key(), &[Role::Approve]).unwrap();
    archive.add_key("build-bot", bot.public_key(), &[Role::Write]).unwrap();
    archive
        .add_key("old-bot", revoked.public_key(), &[Role::Write])
        .and_then(|()| archive.revoke_key("old-bot"))
        .unwrap();
    writer.push(&site);

    let (objects, bytes) = (site.objects(), Some(&b"new"[..]));
    let (rom, renamed) = (rom_leaf("new", b"new"), rom_leaf("a", b"new"));
    let erase = json!({"digest": Digest::of("the content of a"), "kind": "erase", "reason": "none"});
    let (hold, salted) = (json!({"kind": "hold", "label": "case=9", "reason": "none"}), Some(&[7; 17][..]));
    let event =
        |seq| json!({"digest": Digest::of([7; 17]), "kind": "event", "seq": seq, "size": 1, "stream": "stream://a/b"});
    let keys =
        json!({"keys": [{"added": 0, "key": stranger.public_key(), "name": "x", "roles": ["write"]}], "kind": "keys"});
    for (leaf, content, claimed, signer, why) in [
        (&rom, bytes, &root(), &stranger, "signature that does not match"),
        (&rom, bytes, &stranger, &stranger, "does not trust the key"),
        (&rom, bytes, &reviewer, &reviewer, "lacks the role `write`"),
        (&rom, bytes, &revoked, &revoked, "is revoked"),
        (&rom, None, &bot, &bot, "no erasure accounts for it"),
        (&renamed, bytes, &bot, &bot, "a second time"),
        (&erase, None, &bot, &bot, "lacks the role `erase`"),
        (&hold, None, &bot, &bot, "only the root key"),
        (&event(0), salted, &reviewer, &reviewer, "lacks the role `write`"),
        (&event(0), None, &bot, &bot, "no erasure accounts for it"),
        (&event(1), salted, &bot, &bot, "does not follow the one before it"),
        (&keys, None, &stranger, &stranger, "without the right to"),
    ] {
        append_commit(&site, leaf, content, claimed, signer);
        assert_refused(&site, &follower, why);
        site.restore(&objects);
    }
    append_commit(&site, &rom, bytes, &bot, &bot);
    follower.pull(&site).unwrap();
    assert_eq!(follower.reader().load(id("a")).unwrap().bytes(), b"the content of a");
}

#[test]
fn a_rolled_back_or_forked_remote_is_refused() {
    let (site, writer, early) = three_segments();
    let (follower, names) = (follower_of(&site), site.names("ledger"));
    for name in names.iter().rev() {
        site.set(name, None);
        assert_eq!(follower.run(&site, &["pull"]).exits(4).error()["code"], "ROLLED_BACK");
    }
    // A push mends a rollback.
    writer.push(&site);
    assert_eq!(follower.pull(&site).unwrap().leaves, 0);

    site.restore(&Default::default());
    early.push(&site);
    for name in ["x", "y", "z"] {
        append_commit(&site, &rom_leaf(name, name.as_bytes()), Some(name.as_bytes()), &root(), &root());
        assert_eq!(follower.run(&site, &["pull"]).exits(4).error()["code"], "FORKED");
    }
    follower.assert_mirrors(&writer);
}

#[test]
fn a_remote_without_its_first_segment_is_refused() {
    let (site, ..) = three_segments();
    site.set(&site.names("ledger")[0], None);
    assert!(Machine::empty().run(&site, &["pull"]).exits(4).stderr.contains("is missing"));
}

#[test]
#[cfg(target_os = "linux")]
fn an_object_of_tiny_lines_is_refused_in_little_memory() {
    let (site, writer, follower) = (Site::in_folder(), Machine::writer(), Machine::empty());
    let checkpoint = writer.push(&site).checkpoint.to_string();
    let (count, first) = (4 << 20, writer.size());
    let object = b"{\n".repeat(count as usize);
    let part = json!({"content": null, "count": count, "leaves": Digest::of(&object)});
    let checkpoint = checkpoint.replace(&format!("\n{first}\n"), &format!("\n{}\n", first + count));
    let segment = json!({"checkpoint": checkpoint, "first": first, "format": 1, "parts": [part]});
    site.set(&format!("leaves/{first:020}-{}", Digest::of(&object).to_hex()), Some(&object));
    site.set(&format!("ledger/{first:020}"), Some(segment.to_string().as_bytes()));

    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", r#"ulimit -d 131072 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_romdb"), "pull", site.url()]);
    limited.args(["--trust", &crate::verifier_key().to_string(), "--db"]).arg(follower.0.db());
    let output = limited.env("XDG_CONFIG_HOME", follower.0.path("config")).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(4) && said.contains("leaf 2: a ledger leaf is malformed"), "{said}");
}

#[test]
fn a_damaged_archive_is_not_pushed() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.save("a", "content that will rot");
    let mut file = writer.0.read("archive.romdb");
    let places: Vec<_> = memchr::memmem::find_iter(&file, b"will rot").collect();
    for at in places {
        file[at] ^= 1;
    }
    writer.0.write("archive.romdb", file);
    assert!(writer.run(&site, &["push"]).exits(4).stderr.contains("do not match their digest"));
    assert!(site.names("le").is_empty() && site.names("content").is_empty());
}
