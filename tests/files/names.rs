//! Names of several segments, and prefixes.

use proptest::prelude::*;
use romdb::{Call, ErrorKind, Host, ImportOptions, RomId, RomKind, RomPrefix, limits};

use crate::support::{Bench, files, id, prefix};

#[test]
fn a_name_of_one_piece_is_normalised_as_any_other_kinds_is() {
    for name in [" b /", "b/", "/b", "./b", "b/.", "\\b\\", "b/ /", "b\n"] {
        assert_eq!(id(&format!("material://a/{name}")).as_str(), "material://a/b", "{name:?}");
        assert_eq!(id(&format!("dsl://a/{name}")).as_str(), "dsl://a/b", "{name:?}");
    }
}

#[test]
fn a_longer_name_is_kept_exactly() {
    for name in ["b/c", " b / c ", "b/ /c", "b\\c", "unit/a\\x2db", "é/e\u{301}", ".git/.../..a", "a\"b/*?"] {
        let parsed = id(&format!("material://a/{name}"));
        assert_eq!((parsed.namespace(), parsed.name()), ("a", name));
        assert_eq!(id(&parsed.path()), parsed);
    }
}

#[test]
fn a_longer_name_is_refused_with_its_fault() {
    let cases = [
        ("b//c", "empty segment"),
        ("/b/c", "empty segment"),
        ("b/c/", "empty segment"),
        ("b/./c", "`.`"),
        ("b/../c", "`..`"),
        ("../c", "`..`"),
        ("b/c\\..\\d", "`..`"),
        ("b/c\n", "control character"),
        ("b\0/c", "control character"),
    ];
    for (name, fault) in cases {
        let error = RomId::new(RomKind::Material, "a", name).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.message().contains(fault), "{name:?}: {error}");
    }
    for other in ["dsl://a/b/c", "history://a/b/c", "dump://a/b/c"] {
        assert!(other.parse::<RomId>().unwrap_err().message().contains("more than one path segment"));
    }
}

#[test]
fn names_at_the_limits_are_stored_and_listed() {
    let bench = Bench::new();
    let last = char::MAX.to_string().repeat(limits::SEGMENT_CHARS);
    let deepest = format!("{}nn", "n/".repeat(limits::MATERIAL_NAME_BYTES / 2 - 1));
    let names = ["x".repeat(limits::SEGMENT_CHARS), deepest, format!("{last}/{last}")];
    for name in &names {
        bench.material(&format!("material://a/{name}"), name.as_str());
        assert_eq!(RomId::new(RomKind::Material, "a", &format!("{name}x")).unwrap_err().kind(), ErrorKind::Limit);
    }
    // Enough ROMs follow for the long names to reach the index on disk.
    let mut batch = bench.archive.batch();
    for number in 0..10_000 {
        batch.add_material(&id(&format!("material://a0/{number}")), "").unwrap();
    }
    batch.commit().unwrap();
    bench.material("material://b/x", "");
    for name in &names {
        assert_eq!(bench.archive.load(id(&format!("material://a/{name}"))).unwrap().bytes(), name.as_bytes());
    }
    let namespaces = bench.archive.namespaces(RomKind::Material).take(9).map(Result::unwrap);
    assert_eq!(namespaces.collect::<Vec<_>>(), ["a", "a0", "b"]);
    assert!(bench.archive.verify().unwrap().is_ok());
}

#[test]
fn a_prefix_ends_in_a_slash_and_can_be_followed_by_a_name() {
    for text in ["material://", "material://a/", "material://a/ b /c/", "dsl://a/"] {
        assert_eq!(prefix(text).as_str(), text);
    }
    assert_eq!(prefix("rom/material/a/b/"), prefix("material://a/b/"));
    assert_eq!((prefix("material://a/b/").namespace(), prefix("material://").namespace()), (Some("a"), None));
    let refused = ["", "/", "rom/", "a/b/", "material://a", "material://a/b", "material:///", "material://a//"];
    for text in refused.into_iter().chain(["material://a/./", "material://a/../", "material://a/b//", "dsl://a/b/"]) {
        assert_eq!(text.parse::<RomPrefix>().unwrap_err().kind(), ErrorKind::Invalid, "{text}");
    }
}

#[test]
fn joining_refuses_a_path_that_would_change() {
    for path in [" a", "a ", "\\a", "a/ ", "./a", "", "../a", "a\r"] {
        assert!(prefix("material://n/").join(path).is_err(), "{path:?}");
    }
    assert_eq!(prefix("material://n/v1/").join(" a").unwrap().name(), "v1/ a");
    assert_eq!(prefix("material://n/v1/").strip(&id("material://n/v10/a")), None);
}

proptest! {
    #[test]
    fn every_id_parses_back_from_its_text_and_its_path(name in r#"[a./\\ \n"é]{0,9}"#) {
        if let Ok(made) = RomId::new(RomKind::Material, "n", &name) {
            prop_assert_eq!(&id(made.as_str()), &made);
            prop_assert_eq!(&id(&made.path()), &made);
            prop_assert!(made.name().split('/').all(|segment| !["", ".", ".."].contains(&segment)));
        }
        if let Ok(plan) = RomId::new(RomKind::Plan, "n", &name) {
            let material = RomId::new(RomKind::Material, "n", &name).unwrap();
            prop_assert_eq!(material.name(), plan.name());
        }
    }
}

#[test]
fn nested_names_pass_through_a_rom_tree() {
    let (bench, other) = (Bench::new(), Bench::new());
    let names = ["material://n/a.txt", "material://n/a/b/c.txt", "material://n/a/d", "material://n/z"];
    for name in names {
        bench.material(name, name);
    }
    assert_eq!(bench.archive.export(bench.path("out"), "", |_| Ok(())).unwrap().written, 4);
    assert!(files(&bench.path("out")).contains_key(std::path::Path::new("rom/material/n/a/b/c.txt")));
    assert_eq!(other.archive.import(bench.path("out"), &ImportOptions::new(), |_| Ok(())).unwrap().created, 4);
    assert_eq!(bench.archive.diff_archive(&other.archive).count(), 0);
}

#[test]
fn a_run_that_pins_a_nested_name_is_dumped_and_verified() {
    let bench = Bench::new();
    let name = "material://n/[a](b)/ c\\\"d\" ";
    bench.material(name, "bytes");
    let host = Host::new(&bench.archive)
        .capability("Look", |call: &Call| Ok(call.input().with("saw", call.materials()[0].id().as_str())));
    let plan = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Look"}]}"#;
    host.save_plan(&id("dsl://n/look"), plan).unwrap();
    let run = host.run(id("dsl://n/look")).material(id(name)).start().unwrap();
    assert_eq!(run.output().unwrap().get("saw"), Some(name));
    let dump = bench.archive.dump(run.id()).unwrap();
    let stored = bench.archive.load(dump.id()).unwrap();
    assert_eq!(romdb::Dump::parse(stored.bytes()).unwrap().text().as_bytes(), stored.bytes());
    assert!(bench.archive.verify_with(&romdb::VerifyOptions::new().deep(true)).unwrap().is_ok());
}
