//! The archive's erasures, size, keys and verification.

use romdb::{EraseOptions, EraseTarget, EventRange, Key, Role};
use serde_json::{Value, json};

use crate::support::{User, World, column, id, stream};

/// The answer of an operation of `audit`, once its work has ended.
fn settled(user: &User, operation: &str) -> Value {
    let ask = || user.ok("/ledger", operation, json!({}));
    std::iter::repeat_with(ask).find(|answer| answer.get("progress").is_none()).unwrap()
}

#[test]
fn erasures_are_listed_newest_first_in_plain_words() {
    let world = World::new();
    world.plan("dsl://team/send", &["Send"]);
    let run = world.run("dsl://team/send", "done");
    let digests = ["a", "b", "c", "d", "e"].map(|name| world.material(&format!("material://team/{name}"), "same"));
    world.archive.append_all(&stream("team/log"), ["0", "1", "2"]).unwrap();
    let erase = |target: EraseTarget, options| drop(world.archive.acting_as("dpo").erase([target], &options).unwrap());
    erase(EventRange::new(&stream("team/log"), 0..2).into(), EraseOptions::new("first"));
    erase(run.id().into(), EraseOptions::new("second"));
    erase(digests[0].into(), EraseOptions::new("third").all_names(true));

    let erasures = world.serve("").user("admin").all("/ledger", "audit.erasures", json!({"limit": 1}));
    let names = "material://team/a, material://team/b, material://team/c and 2 more with the same bytes";
    assert_eq!(column(&erasures, "what"), [names, "run done", "events 0 to 1 of stream://team/log"]);
    assert_eq!(column(&erasures, "reason"), ["third", "second", "first"]);
    assert_eq!(column(&erasures, "by"), ["dpo"; 3]);
}

#[test]
fn usage_agrees_with_a_fresh_count_after_saves_and_after_an_erasure() {
    let world = World::new();
    let server = world.serve("");
    let stored_bytes = || {
        let (mut usage, mut stats) =
            (settled(&server.user("admin"), "audit.usage"), json!(world.archive.stats().unwrap()));
        // The file system may allocate blocks at any time.
        for stats in [&mut usage["latest"]["stats"], &mut stats] {
            stats["disk_bytes"].take();
        }
        assert_eq!(usage["latest"]["stats"], stats);
        let last = usage["latest"]["growth"].as_array().unwrap().last().unwrap();
        assert_eq!(last["leaves"], stats["leaves"]["count"]);
        last["stored_bytes"].as_u64().unwrap()
    };

    let empty = stored_bytes();
    world.material("material://team/large", Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(50_000)));
    assert!(stored_bytes() > empty + 50_000);
    world.archive.erase([id("material://team/large")], &EraseOptions::new("asked to")).unwrap();
    assert!(stored_bytes() < empty + 5000);
}

#[test]
fn a_report_stays_until_the_keys_change_and_verify_never_gives_an_old_one() {
    let world = World::new();
    world.material("material://team/a", "a");
    let server = world.serve("");
    let admin = server.user("admin");
    assert_eq!(settled(&admin, "audit.verification"), json!({}));

    admin.ok("/ledger", "audit.begin_verification", json!({"deep": true}));
    let finished = settled(&admin, "audit.verification");
    assert_eq!([&finished["report"]["ok"], &finished["report"]["deep"]], [true, true]);
    world.material("material://team/b", "b");
    assert_eq!(settled(&admin, "audit.verification"), finished);
    assert_eq!(admin.ok("/ledger", "audit.verify", json!({}))["roms"], 2);
    assert_eq!(settled(&admin, "audit.verification")["report"]["roms"], 2);

    world.archive.add_key("service", Key::generate().unwrap().public_key(), &[Role::Write]).unwrap();
    assert_eq!(settled(&admin, "audit.verification"), json!({}));
    assert_eq!(admin.ok("/ledger", "audit.keys", json!({})), json!(world.archive.keys().unwrap()));
}
