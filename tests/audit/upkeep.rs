//! Compaction and backups.

use std::sync::atomic::{AtomicBool, Ordering};

use romdb::{Reader, VerifyOptions};

use crate::site::*;

/// All that an outsider can be shown: the checkpoint, the leaves, each ROM's proof and bytes, and the runs.
fn everything(reader: &Reader) -> Vec<String> {
    let mut shown = vec![reader.checkpoint().unwrap().to_string()];
    shown.extend(reader.ledger(0).map(|entry| entry.unwrap().json().to_owned()));
    for rom in reader.list("").map(Result::unwrap) {
        shown.push(format!("{rom:?} {} {:?}", reader.prove(rom.id()).unwrap(), reader.read(rom.digest())));
    }
    shown.extend(reader.runs().map(|run| serde_json::to_string(&run.unwrap()).unwrap()));
    shown
}

#[test]
fn compacting_gives_space_back_and_keeps_every_digest_and_proof() {
    let site = Site::new();
    let writer = site.open(Who::Writer);
    for number in 0..20 {
        writer.save_material(&id(&format!("material://t/{number}")), vec![number % 15; 3000]).unwrap();
    }
    let before = everything(&writer);
    let done = writer.compact().unwrap();
    assert!(done.bytes_after < done.bytes_before, "{done:?}");
    assert_eq!(everything(&site.reader()), before);

    site.open(Who::Approver).approve(&"waiting:1".parse().unwrap(), "fine").unwrap();
    assert!(host(&writer).resume(&run_id("waiting")).unwrap().output().is_some());
    drop(writer);
    assert!(site.json(&["compact"])["bytes_after"].is_u64());
    assert_eq!(site.verified().roms(), 25);
}

#[test]
fn a_backup_needs_no_secret_key_has_every_digest_and_proof_and_replaces_nothing() {
    let site = Site::new();
    std::fs::remove_file(site.key_path()).unwrap();
    site.error(&["backup", "copy.romdb"], 4);
    let (before, trusted) = (site.bytes(), trust().to_string());
    assert_eq!(site.json(&["backup", "copy.romdb", "--trust", &trusted])["roms"], 5);
    assert_eq!(everything(&Reader::open(site.path("copy.romdb"), trust()).unwrap()), everything(&site.reader()));
    for taken in ["copy.romdb", "archive.romdb"] {
        site.error(&["backup", taken, "--trust", &trusted], 5);
    }
    assert!(site.bytes() == before);

    site.restore(&site.read("copy.romdb"));
    start(&site.open(Who::Writer), "after-restoring", POLICY).unwrap();
    assert_eq!(site.verified().runs(), 3);
}

#[test]
fn backups_and_verifications_beside_a_live_writer_are_whole_commits_of_its_ledger() {
    let (site, stop) = (Site::new(), AtomicBool::new(false));
    let (writer, reader) = (site.open(Who::Writer), site.reader());
    let write = || {
        for number in (0..2000).take_while(|_| !stop.load(Ordering::Relaxed)) {
            let mut batch = writer.batch();
            for half in ["a", "b"] {
                batch.add_material(&id(&format!("material://{half}/{number}")), format!("page {number}")).unwrap();
            }
            batch.commit().unwrap();
        }
    };
    let audit = |number: usize| {
        let path = site.path(&format!("{number}.romdb"));
        let copied = reader.backup(&path)?;
        let live = reader.verify_with(&VerifyOptions::new().deep(true).since(copied.checkpoint().unwrap().clone()))?;
        Ok::<_, romdb::Error>([
            live.into_result()?.roms(),
            Reader::open(path, trust())?.verify()?.into_result()?.roms(),
        ])
    };
    let counts: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(write);
        let counts = (0..4).map(audit).collect();
        stop.store(true, Ordering::Relaxed);
        counts
    });
    assert!(counts.into_iter().flat_map(Result::unwrap).all(|roms| (roms - 5) % 2 == 0));
}
