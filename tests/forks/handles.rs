//! Handles, and what is made from them.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};

use romdb::{Archive, Digest, EraseOptions, ErrorKind, Host, Reader, Search, StreamId, VerifyOptions};
use rustix::process::{Signal, getpid, kill_process};

use crate::support::*;

fn stream() -> StreamId {
    "stream://t/events".parse().unwrap()
}

/// Writes often enough that closing the handle would change the file.
fn fill(archive: &Archive) {
    for number in 0..40 {
        archive.save_material(&material(number), format!("text {number}")).unwrap();
    }
    archive.append_all(&stream(), ["a", "b", "c", "d"]).unwrap();
    archive.save_material(&material("large"), vec![7; 5 << 20]).unwrap();
}

#[test]
fn every_use_of_an_inherited_handle_is_refused() {
    let site = Site::new();
    let archive = site.open();
    fill(&archive);
    std::fs::create_dir(site.path("folder")).unwrap();
    std::fs::write(site.path("folder/file"), "text").unwrap();
    let (before, prefix) = (site.bytes(), "material://t/".parse().unwrap());
    in_child(|| {
        assert_refused(archive.load(material(1)));
        assert_refused(archive.checkpoint());
        assert_refused(archive.stats());
        assert_refused(archive.prove(material(1)));
        assert_refused(archive.look_up([Digest::of("text 1")]).next().unwrap());
        assert_refused(archive.grep(&Search::literal("text")).and_then(|mut hits| hits.next().unwrap()));
        assert_refused(archive.verify());
        assert_refused(archive.backup(site.path("backup")));
        assert_refused(archive.compact());
        assert_refused(archive.save_material(&material("new"), "new"));
        assert_refused(archive.save_from(&material("new"), std::io::repeat(1).take(20 << 20)));
        assert_refused(archive.save_folder(&prefix, site.path("folder"), |_| Ok(())));
        assert_refused(archive.append(&stream(), "e"));
        assert_refused(archive.erase([material(1)], &EraseOptions::new("request")));
        #[cfg(feature = "s3")]
        assert_refused(
            archive.push(&romdb::Remote::new(&format!("file://{}", site.path("mirror").display())).unwrap()),
        );
    });
    assert!(site.bytes() == before);
    archive.save_material(&material("new"), "the parent's").unwrap();
}

#[test]
fn what_was_made_before_the_fork_is_refused_even_if_it_has_read_ahead() {
    let site = Site::new();
    let archive = site.open();
    fill(&archive);
    let (mut roms, mut leaves, mut events) = (archive.list(""), archive.ledger(0), archive.events(&stream()));
    let (mut rom, mut batch) = (archive.open_rom(material("large")).unwrap(), archive.batch());
    assert!(roms.next().is_some() && leaves.next().is_some() && events.next().is_some());
    rom.read_exact(&mut [0]).unwrap();
    batch.add_material(&material("new"), "new").unwrap();
    in_child(|| {
        assert_refused(rom.next_bytes());
        assert_refused(batch.commit());
        let rest = roms.map(|rom| rom.map(drop)).chain(leaves.map(|leaf| leaf.map(drop)));
        let rest = rest.chain(events.map(|event| event.map(drop))).chain(archive.streams("").map(|it| it.map(drop)));
        assert!(rest.map(assert_refused).count() >= 4);
    });
}

#[test]
fn dropping_inherited_handles_changes_no_byte_and_releases_no_lock() {
    let site = Site::new();
    let archive = site.open();
    fill(&archive);
    let mut held = Some((archive.open_rom(material("large")).unwrap(), archive.list(""), Host::new(&archive), archive));
    let before = site.bytes();
    in_child(|| drop(held.take()));
    assert!(site.bytes() == before);
    assert_eq!(site.open_alone().unwrap_err().kind(), ErrorKind::Busy);
    drop(held);
    assert!(site.bytes() != before, "closing does change the file");
}

#[test]
fn a_child_and_its_own_child_open_the_archive_anew() {
    let site = Site::new();
    let mut inherited = Some(site.open());
    in_child(|| {
        let archive = site.open();
        drop(inherited.take());
        archive.save_material(&material("child"), "1").unwrap();
        in_child(|| {
            assert_refused(archive.load(material("child")));
            site.open().save_material(&material("grandchild"), "2").unwrap();
        });
        assert_eq!(archive.load(material("grandchild")).unwrap().bytes(), b"2");
    });
    assert_eq!(inherited.unwrap().verify().unwrap().into_result().unwrap().roms(), 2);
}

#[test]
fn an_idle_child_keeps_no_lock_of_its_killed_parent() {
    let site = Site::new();
    let (mut idle_until_closed, open_end) = std::io::pipe().unwrap();
    let (mut has_started, start_end) = std::io::pipe().unwrap();
    let parent = fork();
    let Some(parent) = parent else {
        end_child(|| {
            drop(open_end);
            let archive = site.open_alone().unwrap();
            let _driver = crate::runs::begin(&crate::runs::host(&archive, |call| Ok(call.input().clone())));
            if fork().is_none() {
                drop(start_end);
                end_child(|| _ = idle_until_closed.read(&mut [0]));
            }
            kill_process(getpid(), Signal::KILL).unwrap();
        })
    };
    drop(start_end);
    assert_eq!(wait(parent).terminating_signal(), Some(Signal::KILL.as_raw()));
    assert_eq!(has_started.read(&mut [0]).unwrap(), 0);
    // Compacting needs every lock, also those of runs.
    site.open_alone().unwrap().compact().unwrap();
}

#[test]
fn a_fork_beside_busy_threads_hangs_nobody() {
    let site = Site::new();
    let (archive, is_over) = (site.open(), AtomicBool::new(false));
    archive.save_material(&material(0), "text").unwrap();
    let trust = archive.verifier_key().clone();
    let work = |number| match number % 4 {
        0 => archive.append(&stream(), "event").map(drop),
        1 => archive.load(material(0)).map(drop),
        2 => Reader::open(site.db(), trust.clone()).map(drop),
        _ => archive.hold(material(0), "audit").map(drop),
    };
    let fork_often = || {
        for round in 0..20 {
            in_child(|| {
                for number in [0, 1, 3] {
                    assert_refused(work(number));
                }
                // Threads of the child wait for one another too.
                let own = Archive::create(site.path(&format!("{round}.romdb")), key()).unwrap();
                own.save_material(&material(0), "text").unwrap();
                std::thread::scope(|scope| {
                    for _ in 0..8 {
                        scope.spawn(|| own.hold(material(0), "audit").unwrap());
                    }
                });
                assert!(own.verify_with(&VerifyOptions::new().threads(8)).unwrap().is_ok());
            });
        }
    };
    std::thread::scope(|scope| {
        for number in [0, 1, 2, 3, 3, 3, 3, 3] {
            let (work, is_over) = (&work, &is_over);
            scope.spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    work(number).unwrap();
                }
            });
        }
        let forked = scope.spawn(fork_often).join();
        is_over.store(true, Ordering::Relaxed);
        forked.unwrap();
    });
    assert!(archive.verify().unwrap().is_ok());
}

#[cfg(feature = "server")]
#[test]
fn dropping_an_inherited_server_does_not_wait_for_it() {
    use romdb::{Server, ServerConfig, Subject};

    let site = Site::new();
    let host = Host::new(&site.open());
    let config =
        ServerConfig::new().listen("127.0.0.1:0").subject(Subject::new("agent").unwrap(), Digest::of("token")).unwrap();
    let mut server = Some(Server::start(&host, &config).unwrap());
    in_child(|| {
        drop(server.take());
        assert_refused(Server::start(&host, &config));
    });
}
