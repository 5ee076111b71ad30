//! Searching content.

use romdb::{ErrorKind, Search};

use crate::{Bench, id};

/// Each hit as `name:line:text`.
fn hits(bench: &Bench, search: Search) -> Vec<String> {
    let hits = bench.archive.grep(&search).unwrap().map(Result::unwrap);
    hits.map(|hit| format!("{}:{}:{}", hit.id.name(), hit.line, hit.text)).collect()
}

#[test]
fn matches_are_found_line_by_line_in_path_order() {
    let bench = Bench::new();
    bench.archive.save_material(&id("material://n/b"), "one\r\n\r\nÉté a.c\r\n").unwrap();
    bench.archive.save_material(&id("material://m/a"), b"abc\n\xff one".to_vec()).unwrap();
    let utf16: Vec<u8> = "\u{feff}été".encode_utf16().flat_map(u16::to_le_bytes).collect();
    bench.archive.save_material(&id("material://n/c"), utf16).unwrap();

    assert_eq!(hits(&bench, Search::regex("one$")), ["a:2:\u{fffd} one", "b:1:one"]);
    assert_eq!(hits(&bench, Search::regex("one").prefix("material://n/")), ["b:1:one"]);
    assert_eq!(hits(&bench, Search::regex("^$")), ["b:2:"]);
    assert_eq!(hits(&bench, Search::literal("a.c")), ["b:3:Été a.c"]);
    assert_eq!(hits(&bench, Search::regex("^été").ignore_case(true)), ["b:3:Été a.c", "c:1:été"]);
    assert_eq!(bench.archive.grep(&Search::regex("(")).err().unwrap().kind(), ErrorKind::Invalid);
}

#[test]
fn huge_line_gives_only_the_part_around_the_match() {
    let bench = Bench::new();
    bench.archive.save_material(&id("material://n/a"), format!("{0}needle{0}", "月".repeat(50_000))).unwrap();
    let hit = bench.archive.grep(&Search::literal("needle")).unwrap().next().unwrap().unwrap();
    assert!(hit.text.len() < 1000);
    assert_eq!(&hit.text[hit.range], "needle");
}

#[test]
fn a_large_rom_is_searched_to_its_end_in_each_encoding_with_its_line_numbers() {
    let bench = Bench::new();
    // U+0A00 and U+000A have the same two bytes, in different order.
    let line = format!("{}\u{100}\u{a00}\u{100}\n", "x".repeat(10_000));
    let text = format!("first needle\n{0}middle needle\n{0}last needle", line.repeat(900));
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect();
    for (name, bytes) in
        [("a", text.clone().into_bytes()), ("b", utf16(u16::to_le_bytes)), ("c", utf16(u16::to_be_bytes))]
    {
        bench.archive.save_material(&id(&format!("material://n/{name}")), bytes).unwrap();
        let expected = ["1:first", "902:middle", "1803:last"].map(|hit| format!("{name}:{hit} needle"));
        assert_eq!(hits(&bench, Search::regex("^[a-z]+ needle$").prefix(format!("material://n/{name}"))), expected);
    }
}
