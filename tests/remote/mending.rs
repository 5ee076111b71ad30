//! A push that succeeds leaves a remote that can be pulled.

use serde_json::json;

use crate::erasures::{SECRET, pushed_secret};
use crate::site::Site;
use crate::{Machine, follower_of, id, noise};

const FOLDERS: [&str; 3] = ["content", "leaves", "ledger"];

/// A remote with three remote segments, and its writer.
fn three_segments() -> (Site, Machine) {
    let (site, writer) = (Site::new(), Machine::writer());
    for name in ["a", "b", "c"] {
        writer.save(name, format!("the content of {name}"));
        writer.push(&site);
    }
    (site, writer)
}

/// Four ways to damage an object: missing, empty, cut short and lengthened.
fn wrong_sizes(good: &[u8]) -> [Option<Vec<u8>>; 4] {
    [None, Some(Vec::new()), Some(good[..good.len() / 2].to_vec()), Some([good, b"x"].concat())]
}

#[test]
fn any_object_that_is_missing_or_has_the_wrong_size_is_mended() {
    let (site, writer) = three_segments();
    let (objects, with_news) = (site.objects(), writer.duplicate());
    with_news.save("new", "new");
    for name in FOLDERS.iter().flat_map(|folder| site.names(folder)).collect::<Vec<_>>() {
        for (version, pusher) in wrong_sizes(&objects[&name]).iter().flat_map(|it| [(it, &writer), (it, &with_news)]) {
            site.restore(&objects);
            site.set(&name, version.as_deref());
            let pushed = pusher.run(&site, &["push"]).exits(0).json();
            follower_of(&site).assert_mirrors(pusher);
            // Without its last remote segment, a remote is merely an earlier state, and is not damaged.
            let was_rolled_back = version.is_none() && name == format!("ledger/{:020}", 6);
            assert_eq!(pushed["mended"], if was_rolled_back { json!([]) } else { json!([name]) });
            assert_eq!(pushed["checked_all"], true);
        }
    }
}

#[test]
fn a_sound_remote_is_checked_whole_and_left_as_it_is() {
    let (site, writer) = three_segments();
    for remote in [site.remote(), site.remote().check_all(true)] {
        let pushed = writer.reader().push(&remote).unwrap();
        assert_eq!((pushed.checked, pushed.checked_all, pushed.bytes, pushed.mended), (9, true, 0, vec![]));
    }
}

#[test]
fn whole_folders_are_mended() {
    let (site, writer) = three_segments();
    let objects = site.objects();
    for lost in [site.names("content"), site.names("leaves"), site.names("ledger")[..2].to_vec()] {
        for name in &lost {
            site.set(name, None);
        }
        writer.run(&site, &["push"]).exits(0);
        follower_of(&site).assert_mirrors(&writer);
        site.restore(&objects);
    }
}

#[test]
fn check_all_mends_a_changed_byte_anywhere() {
    let (site, writer) = three_segments();
    let (objects, mut random) = (site.objects(), fastrand::Rng::with_seed(3));
    for name in FOLDERS.iter().flat_map(|folder| site.names(folder)).collect::<Vec<_>>() {
        for _ in 0..6 {
            let mut bytes = objects[&name].clone();
            let at = random.usize(..bytes.len());
            bytes[at] ^= 0x10;
            site.restore(&objects);
            site.set(&name, Some(&bytes));
            assert_ne!(writer.run(&site, &["push", "--check-all"]).exits(0).json()["mended"], json!([]), "{name} {at}");
            follower_of(&site).assert_mirrors(&writer);
        }
    }
}

#[test]
fn a_segment_with_erased_content_is_mended_without_it() {
    let site = Site::new();
    let writer = pushed_secret(&site);
    writer.erase(id("secret"));
    writer.push(&site);
    let objects = site.objects();
    for name in [site.names("content").remove(0), site.names("ledger").remove(1)] {
        site.restore(&objects);
        site.set(&name, None);
        writer.run(&site, &["push"]).exits(0);
        assert!(!site.holds(SECRET));
        follower_of(&site).assert_mirrors(&writer);
    }
}

#[test]
fn pushes_check_a_large_remote_page_after_page_and_its_newest_segment_every_time() {
    let (site, writer) = (Site::new(), Machine::writer());
    // One page of a push's check covers 32 remote segments of this size.
    for number in 0..36 {
        writer.save(&format!("m{number}"), noise(number, 300_000));
        writer.push(&site);
    }
    let content = site.names("content");
    let mut mended = Vec::new();
    for at in &[0, 33] {
        site.set(&content[*at], Some(b""));
    }
    for _ in 0..2 {
        site.set(&content[35], None);
        let mut pushed = writer.push(&site);
        assert_eq!((pushed.checked_all, pushed.mended.pop()), (false, Some(content[35].clone())));
        assert_eq!(pushed.mended.len(), 1);
        mended.append(&mut pushed.mended);
    }
    mended.sort();
    assert_eq!(mended, [&*content[0], &*content[33]]);

    let forgetful = writer.duplicate();
    std::fs::create_dir(forgetful.0.path("archive.romdb.mirrors")).unwrap();
    site.set(&content[34], None);
    assert!((0..200).any(|_| forgetful.push(&site).mended == [&*content[34]]), "pages are also taken at random");
    let pushed = writer.reader().push(&site.remote().check_all(true)).unwrap();
    assert_eq!((pushed.checked, pushed.checked_all, pushed.bytes), (36 * 3, true, 0));
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn a_copy_that_is_behind_reports_damage_and_changes_nothing() {
    let site = Site::new();
    let writer = pushed_secret(&site);
    let stale = writer.duplicate();
    writer.erase(id("secret"));
    for (name, bytes) in [("same-bytes", "kept"), ("later", "later")] {
        writer.save(name, bytes);
    }
    writer.push(&site);
    for args in [&["push"][..], &["push", "--check-all"]] {
        assert_eq!(stale.run(&site, args).exits(0).json()["behind"], true);
    }
    let objects = site.objects();
    for name in [site.names("content"), site.names("leaves"), site.names("ledger")[..2].to_vec()].concat() {
        for version in wrong_sizes(&objects[&name]) {
            site.set(&name, version.as_deref());
            let damaged = site.objects();
            stale.run(&site, &["push"]).exits(4);
            assert!(site.objects() == damaged, "{name}");
        }
        site.restore(&objects);
    }
}

#[test]
fn a_damaged_last_segment_is_left_to_the_copy_that_made_it() {
    let (site, writer) = three_segments();
    let fork = writer.duplicate();
    writer.save("d", "ours");
    fork.save("d", "theirs");
    writer.push(&site);
    site.set(site.names("ledger").last().unwrap(), Some(b""));
    let damaged = site.objects();
    assert!(fork.run(&site, &["push"]).exits(4).stderr.contains("another copy"));
    assert!(site.objects() == damaged);
    writer.push(&site);
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn a_segment_that_starts_inside_a_commit_is_named() {
    let (site, writer) = three_segments();
    let name = format!("ledger/{:020}", 5);
    site.set(&name, Some(b""));
    assert!(writer.run(&site, &["push"]).exits(4).stderr.contains(&name));
    site.set(&name, None);
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn a_damaged_archive_does_not_mend_a_sound_remote() {
    let (site, writer) = three_segments();
    let (objects, mut file) = (site.objects(), writer.0.read("archive.romdb"));
    let places: Vec<_> = memchr::memmem::find_iter(&file, b"content of a").collect();
    for at in places {
        file[at] ^= 1;
    }
    writer.0.write("archive.romdb", file);
    writer.run(&site, &["push"]).exits(0);
    assert!(writer.run(&site, &["push", "--check-all"]).exits(4).stderr.contains("the archive is damaged"));
    assert!(site.objects() == objects);
}
