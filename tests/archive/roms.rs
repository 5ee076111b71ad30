use romdb::{Archive, Digest, ErrorKind, Key, PublicKey, Reader, RomId, Signer};

use crate::{assert_verifies, fixture, material, noise};

#[test]
fn objects_of_every_size_around_a_pack_read_back_after_reopening() {
    let f = fixture();
    let sizes = [0, 1, 32_746, 1, 32_748, 32_749, 0, 65_496, 200_000, 63];
    let contents: Vec<_> = (0..).zip(sizes).map(|(seed, size)| noise(seed, size)).collect();
    for (number, bytes) in contents.iter().enumerate() {
        f.archive.save_material(&material(number), bytes.clone()).unwrap();
    }
    let reader = Reader::open(&f.path, f.archive.verifier_key().clone()).unwrap();
    for (number, bytes) in contents.iter().enumerate() {
        assert_eq!(&reader.read(material(number)).unwrap(), bytes);
        assert_eq!(reader.load(Digest::of(bytes)).unwrap().bytes(), bytes);
    }
    let together = reader.read_many((0..=sizes.len()).map(material)).unwrap();
    assert_eq!(together[sizes.len()].as_ref().unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(together.into_iter().flatten().collect::<Vec<_>>(), contents);
    assert_eq!(assert_verifies(&reader).roms(), 10);
}

#[test]
fn a_name_is_written_once() {
    let f = fixture();
    assert!(f.archive.save_material(&material("a"), "one").unwrap().created());
    let checkpoint = f.archive.checkpoint().unwrap();
    assert!(!f.archive.save_material(&material("a"), "one").unwrap().created());
    assert_eq!(f.archive.save_material(&material("a"), "two").unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(f.archive.checkpoint().unwrap(), checkpoint);
    assert_eq!(f.archive.read(material("a")).unwrap(), b"one");
}

#[test]
fn equal_bytes_are_stored_once_within_and_across_batches() {
    let (f, bytes) = (fixture(), noise(1, 50_000));
    let mut batch = f.archive.batch();
    for name in ["a", "b", "a"] {
        batch.add_material(&material(name), bytes.clone()).unwrap();
    }
    let created: Vec<_> = batch.commit().unwrap().iter().map(romdb::Saved::created).collect();
    assert_eq!(created, [true, true, false]);
    f.archive.save_material(&material("c"), bytes.clone()).unwrap();
    let usage = f.archive.stats().unwrap().materials;
    assert_eq!((usage.count, usage.bytes), (3, 50_000));
    assert_eq!(f.archive.names_of(Digest::of(&bytes)).unwrap(), ["a", "b", "c"].map(material));
    assert_eq!(assert_verifies(&f.archive).bytes(), 50_000);
}

#[test]
fn a_batch_with_one_conflict_saves_nothing() {
    let f = fixture();
    f.archive.save_material(&material("old"), "one").unwrap();
    for clash in ["old", "new"] {
        let mut batch = f.archive.batch();
        batch.add_material(&material("new"), "fresh").unwrap();
        batch.add_material(&material(clash), "two").unwrap();
        assert_eq!(batch.commit().unwrap_err().kind(), ErrorKind::Conflict);
        assert_eq!(f.archive.read(material("new")).unwrap_err().kind(), ErrorKind::NotFound);
    }
}

#[test]
fn an_expected_hash_must_match() {
    let f = fixture();
    let saved = f.archive.save_material(&material("a"), "one").unwrap();
    assert_eq!(f.archive.load_expecting(saved.id(), saved.digest()).unwrap().bytes(), b"one");
    assert_eq!(f.archive.load_expecting(saved.id(), Digest::of("two")).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn listings_are_in_path_order_and_page_by_prefix() {
    let f = fixture();
    let mut batch = f.archive.batch();
    let mut ids: Vec<RomId> = (0..5000).map(|n| format!("material://n{}/{n}", n % 3).parse().unwrap()).collect();
    for id in &ids {
        batch.add_material(id, id.as_str()).unwrap();
    }
    batch.commit().unwrap();
    ids.sort_by_key(RomId::path);
    let listed = |roms: romdb::Roms| roms.map(|rom| rom.unwrap().id().clone()).collect::<Vec<_>>();
    assert_eq!(listed(f.archive.list("")), ids);
    ids.retain(|id| id.namespace() == "n1");
    assert_eq!(listed(f.archive.list("material://n1/")), ids);
    assert_eq!(listed(f.archive.list("rom/material/n1").after(&ids[1500])), ids[1501..]);
    assert_eq!(listed(f.archive.list("dsl")), []);
    assert_eq!(assert_verifies(&f.archive).roms(), 5000);
}

#[test]
fn a_subject_is_recorded_with_what_it_saves() {
    let f = fixture();
    f.archive.acting_as("agent-7").save_material(&material("a"), "one").unwrap();
    f.archive.save_material(&material("b"), "two").unwrap();
    assert_eq!(f.archive.info(material("a")).unwrap().saved_by(), "agent-7");
    assert_eq!(f.archive.info(material("b")).unwrap().saved_by(), "root");
    let refusal = f.archive.acting_as("two\nlines").save_material(&material("c"), "three").unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Invalid);
}

#[test]
fn a_signer_that_fails_lies_or_panics_stores_nothing() {
    struct Faulty(Key, fn() -> romdb::Result<[u8; 64]>);
    impl Signer for Faulty {
        fn public_key(&self) -> PublicKey {
            self.0.public_key()
        }
        fn sign(&self, _: &[u8]) -> romdb::Result<[u8; 64]> {
            self.1()
        }
    }
    let f = fixture();
    let faults: [fn() -> _; 3] =
        [|| Err(romdb::Error::new(ErrorKind::Io, "offline")), || Ok([0; 64]), || panic!("bug")];
    for (number, fault) in faults.into_iter().enumerate() {
        let faulty = Archive::open(&f.path, Faulty(f.key.clone(), fault)).unwrap();
        faulty.save_material(&material("a"), "one").unwrap_err();
        f.archive.save_material(&material(number), "fine").unwrap();
    }
    assert_eq!(assert_verifies(&f.archive).roms(), 3);
}

#[test]
fn each_namespace_of_a_kind_is_listed_once() {
    let f = fixture();
    for id in ["material://b/1", "material://a/1", "material://a/2", "material://a-b/1", "material://b/é"] {
        f.archive.save_material(&id.parse().unwrap(), id).unwrap();
    }
    let namespaces = |kind| f.archive.namespaces(kind).collect::<romdb::Result<Vec<_>>>().unwrap();
    assert_eq!(namespaces(romdb::RomKind::Material), ["a-b", "a", "b"]);
    assert_eq!(namespaces(romdb::RomKind::Plan), [""; 0]);
}
