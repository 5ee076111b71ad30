//! Nothing is lost when a transfer is killed or its server goes away. Repeating the command finishes the work.

use std::process::Child;
use std::time::Instant;

use romdb::ErrorKind;

use crate::common::Done;
use crate::erasures::{SECRET, pushed_secret};
use crate::server::wait_until;
use crate::site::Site;
use crate::{Machine, follower_of, id, noise};

/// A remote and a follower that hold a secret, and a writer that has erased it and saved `mebibytes` more.
fn about_to_push(mebibytes: u64) -> (Site, Machine, Machine) {
    let site = Site::new();
    let (writer, follower) = (pushed_secret(&site), follower_of(&site));
    writer.erase(id("secret"));
    for number in 0..mebibytes {
        writer.save(&format!("m{number}"), noise(number, 1 << 20));
    }
    (site, writer, follower)
}

/// Starts a command and kills it at the given step, unless it ends first. Gives true if there are later steps to try.
type Killer<'a> = &'a dyn Fn(&Site, &dyn Fn() -> Child, u32) -> bool;

fn kill(mut child: Child) -> bool {
    child.kill().unwrap();
    let done = Done::wait(child);
    assert!(done.code == Some(0) || done.stderr.is_empty(), "{}", done.stderr);
    done.code != Some(0)
}

fn kill_pushes_and_pulls(killer: Killer<'_>) {
    let (site, writer, behind) = about_to_push(1);
    let (objects, sizes) = (site.objects(), [behind.size(), writer.size()]);
    for step in 0.. {
        site.restore(&objects);
        let more = killer(&site, &|| writer.spawn(&site, &["push"]), step);
        assert!(sizes.contains(&follower_of(&site).size()));
        writer.push(&site);
        assert!(!site.holds(SECRET));
        follower_of(&site).assert_mirrors(&writer);
        if !more {
            break;
        }
    }
    for start in [&Machine::empty as &dyn Fn() -> Machine, &|| behind.duplicate()] {
        for step in 0.. {
            let follower = start();
            let more = killer(&site, &|| follower.spawn(&site, &["pull"]), step);
            if follower.0.db().exists() {
                let reader = follower.reader();
                assert!(reader.verify().unwrap().is_ok() && reader.is_follower().unwrap());
                assert!(sizes.contains(&follower.size()));
            }
            follower.pull(&site).unwrap();
            follower.assert_mirrors(&writer);
            assert!(!follower.holds(SECRET));
            assert_eq!(
                std::fs::read_dir(follower.0.folder()).unwrap().count(),
                2,
                "the archive and its list of mirrors"
            );
            if !more {
                break;
            }
        }
    }
}

#[test]
fn kills_at_later_and_later_moments_lose_nothing() {
    kill_pushes_and_pulls(&|_, start, step| {
        let (mut child, began) = (start(), Instant::now());
        let delay = 0.002 * 1.4_f64.powi(step as i32);
        wait_until(|| began.elapsed().as_secs_f64() > delay || child.try_wait().unwrap().is_some());
        kill(child)
    });
}

#[test]
#[ignore = "needs MinIO: .ci/checks/s3"]
fn a_kill_in_the_middle_of_each_request_loses_nothing() {
    kill_pushes_and_pulls(&|site, start, step| {
        site.server().hold_after(step as usize);
        let mut child = start();
        wait_until(|| site.server().is_holding() || child.try_wait().unwrap().is_some());
        let killed = kill(child);
        site.server().release();
        assert!(killed || step > 4);
        killed
    });
}

#[test]
#[ignore = "needs MinIO: .ci/checks/s3"]
fn a_server_that_goes_away_loses_nothing_and_the_transfer_goes_on() {
    let (site, writer, follower) = about_to_push(40);
    let (server, size) = (site.server(), follower.size());
    // Kills the server during a transfer, repeats the transfer, and gives the bytes that the second attempt moved.
    let bytes_after_outage = |machine: &Machine, command: &str, method: &str, arrived: &dyn Fn() -> usize| {
        let before = arrived();
        server.hold_after_those(1, &format!("{method} /fleet/plans/content/"));
        let child = machine.spawn(&site, &[command, "--timeout", "10"]);
        wait_until(|| server.is_holding() && arrived() > before);
        server.kill();
        assert_eq!(Done::wait(child).exits(1).error()["kind"], "io");
        server.revive();
        assert_eq!(follower.size(), size);
        machine.run(&site, &[command]).exits(0).json()["bytes"].as_u64().unwrap()
    };
    assert!(bytes_after_outage(&writer, "push", "PUT", &|| site.names("content").len()) < 35 << 20);
    let spooled = || {
        let files = std::fs::read_dir(follower.0.path("archive.romdb.pull")).into_iter().flatten().flatten();
        let names = files.map(|file| file.file_name().into_string().unwrap());
        names.filter(|name| name.starts_with("romdb-content-") && !name.ends_with(".part")).count()
    };
    assert!(bytes_after_outage(&follower, "pull", "GET", &spooled) < 35 << 20);
    follower.assert_mirrors(&writer);
    assert!(!site.holds(SECRET) && !follower.holds(SECRET));
}

#[test]
fn a_push_keeps_the_uploads_that_are_whole_and_replaces_the_others() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.save("large", noise(1, 100_000));
    writer.push(&site);
    let (objects, segment) = (site.objects(), site.names("ledger").remove(0));
    site.set(&segment, None);
    assert_eq!(writer.push(&site).bytes, objects[&segment].len() as u64);
    site.set(&segment, None);
    for folder in &["content", "leaves"] {
        site.set(&site.names(folder)[0], Some(b"damaged"));
    }
    writer.push(&site);
    assert!(site.objects() == objects);
}

#[test]
fn a_push_deletes_the_content_that_an_interrupted_one_left_and_no_leaves() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.save("a", "a");
    writer.push(&site);
    site.set(&site.names("ledger")[0], None);
    writer.save("b", "b");
    writer.push(&site);
    assert_eq!(["content", "leaves"].map(|folder| site.names(folder).len()), [1, 2]);
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn a_pull_keeps_the_downloads_that_are_whole_and_replaces_the_others() {
    let (site, writer, behind) = about_to_push(1);
    writer.push(&site);
    for damage in [false, true] {
        // Another writer has the write lock, which stops the pull after its downloads.
        let (follower, hasty) = (behind.duplicate(), crate::trusting().busy_timeout(std::time::Duration::ZERO));
        let file =
            redb::backends::FileBackend::new(std::fs::File::options().write(true).open(follower.0.db()).unwrap());
        let write_lock = std::ops::Bound::Included((1 << 61) + 1);
        assert!(redb::StorageBackend::try_lock_range(&file, write_lock, write_lock).unwrap());
        assert_eq!(hasty.pull(follower.0.db(), &site.remote()).unwrap_err().kind(), ErrorKind::Busy);
        redb::StorageBackend::close(&file).unwrap();
        for file in std::fs::read_dir(follower.0.path("archive.romdb.pull")).unwrap().filter(|_| damage) {
            std::fs::write(file.unwrap().path(), "").unwrap();
        }
        assert_eq!(follower.pull(&site).unwrap().bytes > 1 << 20, damage);
        follower.assert_mirrors(&writer);
    }
}

#[test]
fn pulls_into_one_file_take_turns() {
    let (site, writer, _) = about_to_push(1);
    writer.push(&site);
    let follower = Machine::empty();
    let children: Vec<_> = (0..4).map(|_| follower.spawn(&site, &["pull"])).collect();
    let created = children.into_iter().map(Done::wait).filter(|done| done.code != Some(7));
    assert_eq!(created.map(|done| done.exits(0).json()).filter(|pulled| pulled["created"] == true).count(), 1);
    follower.assert_mirrors(&writer);
}
