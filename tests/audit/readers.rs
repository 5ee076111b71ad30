//! An auditor has no secret key, and changes no byte of the file.

use crate::site::*;

/// Runs every command that only reads, with the verifier key alone.
#[track_caller]
fn audit(site: &Site) {
    let (before, auditor) = (site.bytes(), crate::common::Scratch::new());
    let (db, trust) = (site.db().display().to_string(), trust().to_string());
    for command in [
        &["checkpoint", "-o", "kept"][..],
        &["verify", "--deep", "--since", "kept"],
        &["ledger"],
        &["ls", "--long"],
        &["get", POLICY],
        &["runs"],
        &["log", "done"],
        &["prove", PLAN],
        &["prove", "--since", "kept"],
        &["key", "ls"],
        &["key", "show"],
        &["stats"],
        &["backup", "copy.romdb"],
    ] {
        auditor.ok(&[&["--db", &db, "--trust", &trust], command].concat());
        assert!(site.bytes() == before, "{command:?} changed the file");
    }
    assert!(!auditor.key_path().exists());
}

#[test]
fn a_read_only_file_can_be_audited() {
    let site = Site::new();
    let mut permissions = site.db().metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(site.db(), permissions).unwrap();
    audit(&site);
}

/// Permissions do not bind a privileged user, so this looks at how the file was opened.
#[cfg(target_os = "linux")]
#[test]
fn a_reader_never_opens_the_file_for_writing() {
    use std::os::unix::fs::PermissionsExt;
    let site = Site::new();
    let reader = site.reader();
    assert!(reader.verify().unwrap().is_ok());
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    let ours = descriptors.filter(|link| link.read_link().is_ok_and(|file| file == reader.path()));
    let modes: Vec<_> = ours.map(|link| link.symlink_metadata().unwrap().permissions().mode() & 0o600).collect();
    assert!(!modes.is_empty() && modes.iter().all(|mode| *mode == 0o400), "{modes:?}");
}

#[cfg(unix)]
#[test]
fn a_file_can_be_audited_beside_a_live_writer_and_after_it_is_killed() {
    let site = Site::new();
    // The writer notes the program's process group in the file before it sends the request.
    let waits = "command = ['sh', '-c', 'read request; touch called; exec sleep 600']";
    site.write("romdb.toml", format!("[capability.Observe]\n{waits}\n[capability.Refund]\n{waits}\n"));
    let mut writer = site.spawn(&["run", PLAN, "--run-id", "killed"]);
    while !site.path("called").exists() {
        assert!(writer.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let beside = std::panic::catch_unwind(|| audit(&site));
    writer.kill().unwrap();
    writer.wait().unwrap();
    beside.unwrap();

    audit(&site);
    let reader = site.reader();
    assert_eq!(reader.verify().unwrap().runs(), 3);
    site.open(Who::Writer).save_material(&id("material://t/new"), "new").unwrap();
    assert_eq!(reader.read(id("material://t/new")).unwrap(), b"new");
}

#[test]
fn a_handle_that_stays_open_finds_damage_under_the_pages_that_it_has_cached() {
    for exclusive in [false, true] {
        let site = Site::new();
        let archive = romdb::OpenOptions::new().exclusive(exclusive).open(site.db(), Who::Root.key()).unwrap();
        let options = romdb::VerifyOptions::new();
        assert!(archive.load(id(POLICY)).is_ok() && archive.verify_with(&options).unwrap().is_ok());

        let file = std::fs::File::options().write(true).open(site.db()).unwrap();
        for at in memchr::memmem::find_iter(&site.bytes(), POLICY_TEXT) {
            std::os::unix::fs::FileExt::write_all_at(&file, b"X", at as u64).unwrap();
        }
        let report = archive.verify_with(&options).unwrap();
        assert!(!report.is_ok() && affected(report.faults()).contains(&POLICY), "{report:?}");
    }
}

#[test]
fn ids_digests_and_leaves_are_streamed_without_loading_content() {
    let site = Site::new();
    let (leaves, roms) = (site.ok(&["ledger"]), site.lines(&["ls"]));
    crate::forger::Tables::edit(&site.db(), |tables| tables.overwrite(POLICY_TEXT, &POLICY_TEXT.to_uppercase()));
    assert_eq!((site.ok(&["ledger"]), site.lines(&["ls"])), (leaves.clone(), roms));
    assert!(site.ok(&["ledger", "--from", "7"]).lines().eq(leaves.lines().skip(7)));
    assert_eq!(site.ok(&["ledger", "--from", &u64::MAX.to_string()]), "");
}
