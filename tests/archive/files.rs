use std::fs;

use redb::{Database, TableDefinition};
use romdb::{Archive, ErrorKind};

use crate::{assert_verifies, fixture, material, noise};

fn put_row(database: &Database, table: &str, key: &[u8], value: &[u8]) {
    let transaction = database.begin_write().unwrap();
    transaction.open_table(TableDefinition::<&[u8], &[u8]>::new(table)).unwrap().insert(key, value).unwrap();
    transaction.commit().unwrap();
}

#[test]
fn other_files_and_later_formats_are_refused_unchanged() {
    let crate::Fixture { archive, key, path, folder } = fixture();
    drop(archive);
    let mut later = fs::read(&path).unwrap();
    for identity in later.chunks_mut(4096).take(2) {
        identity[23] = 3;
        let checksum = xxhash_rust::xxh3::xxh3_64(&identity[..32]);
        identity[32..40].copy_from_slice(&checksum.to_be_bytes());
    }
    fs::write(&path, later).unwrap();
    let file = |name: &str| folder.path().join(name);
    put_row(&Database::create(file("other.redb")).unwrap(), "theirs", b"k", b"v");
    fs::write(file("notes.txt"), "my notes").unwrap();
    fs::write(file("empty"), "").unwrap();
    let invalid = ["other.redb", "notes.txt", "empty"].map(|name| (file(name), ErrorKind::Invalid));
    for (path, kind) in invalid.into_iter().chain([(path, ErrorKind::UnsupportedVersion)]) {
        let before = fs::read(&path).unwrap();
        assert_eq!(Archive::open(&path, key.clone()).unwrap_err().kind(), kind, "{path:?}");
        assert_eq!(Archive::create(&path, key.clone()).unwrap_err().kind(), ErrorKind::Conflict);
        assert!(fs::read(&path).unwrap() == before, "{path:?} changed");
    }
    assert_eq!(Archive::open(file("absent"), key.clone()).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(Archive::open(folder.path(), key).unwrap_err().kind(), ErrorKind::Invalid);
    assert!(!file("absent").exists());
}

#[test]
fn compaction_and_backup_keep_the_checkpoint_and_the_content() {
    let f = fixture();
    for number in 0..40 {
        f.archive.save_material(&material(number), noise(number % 30, 9000)).unwrap();
    }
    // Each change of keys leaves an older version of the index behind.
    f.archive.add_key("bot", romdb::Key::from_seed(&[2; 32]).public_key(), &[romdb::Role::Write]).unwrap();
    let (checkpoint, backup) = (f.archive.checkpoint().unwrap(), f.folder.path().join("backup.romdb"));
    assert_eq!(f.archive.backup(&backup).unwrap().roms(), 40);
    assert_eq!(f.archive.backup(&backup).unwrap_err().kind(), ErrorKind::Conflict);
    let compaction = f.archive.compact().unwrap();
    assert!(compaction.bytes_after < compaction.bytes_before, "{compaction:?}");
    for archive in [f.archive, Archive::open(&backup, f.key).unwrap()] {
        assert_eq!(assert_verifies(&archive).checkpoint(), Some(&checkpoint));
        assert_eq!(archive.read(material(35)).unwrap(), noise(5, 9000));
        assert!(archive.save_material(&material("later"), "more").unwrap().created());
    }
}
