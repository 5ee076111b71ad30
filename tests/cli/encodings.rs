//! Files as editors and shells really save them.

use crate::common::Scratch;
use crate::{PLAN, RECORDS};

/// The text with a byte order mark, in UTF-8 and both kinds of UTF-16.
fn marked(text: &str) -> [Vec<u8>; 3] {
    let text = format!("\u{feff}{text}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), text.clone().into_bytes()]
}

#[test]
fn a_plan_is_the_same_rom_in_any_encoding_and_keeps_its_line_ends() {
    let scratch = Scratch::new();
    for (id, text) in [("dsl://t/lf", PLAN), ("dsl://t/crlf", &PLAN.replace('\n', "\r\n"))] {
        for bytes in marked(text) {
            scratch.ok(&["put", id, scratch.write("p.json", bytes), "--capability", "Observe"]);
            scratch.ok(&["check-proof", scratch.write("proof", scratch.ok(&["prove", id])), "p.json"]);
        }
        assert_eq!(scratch.ok(&["get", id]), text);
    }
    assert_eq!(scratch.ok(&["show", "dsl://t/lf", "--mermaid"]), scratch.ok(&["show", "dsl://t/crlf", "--mermaid"]));
}

#[test]
fn a_material_with_a_byte_order_mark_added_is_not_the_one_that_was_proved() {
    let scratch = crate::stocked();
    scratch.write("proof", scratch.ok(&["prove", "material://t/m"]));
    for bytes in marked("first") {
        assert_eq!(scratch.error(&["check-proof", "proof", scratch.write("m", bytes)], 4)["code"], "HASH_MISMATCH");
    }
}

#[test]
fn records_give_the_same_rom_however_they_are_saved_or_spelled() {
    let scratch = Scratch::new();
    let put = |bytes: &[u8]| scratch.json(&["put", "history://t/h", scratch.write("r.json", bytes)])["digest"].take();
    let clean = put(RECORDS.as_bytes());
    let respelled = RECORDS
        .replace("\"role\"", "\"Role\"")
        .replace("\"content\"", "\"CONTENT\"")
        .replace("\"2026-06-04T09:30:00Z\"", "1780565400")
        .replace("2026-06-04T09:31:00Z", "2026-06-04 09:31:00");
    for bytes in marked(&RECORDS.replace('\n', "\r\n")).into_iter().chain([respelled.into_bytes()]) {
        assert_eq!(put(&bytes), clean);
    }
}

#[test]
fn an_error_shows_its_line_with_a_caret_in_any_encoding() {
    let scratch = Scratch::new();
    let text = "{\"type\": \"Pipeline\", \"steps\": [\r\n\t{\"name\": \"計画\", \"type\": \"Stepp\"}\r\n]}";
    let expected = r#"error: unknown node type `Stepp`
 --> p.json:2:25 ($.steps[0].type)
2 |  {"name": "計画", "type": "Stepp"}
  |                           ^
  help: did you mean `Step`?
"#;
    for bytes in marked(text) {
        assert_eq!(scratch.run(&["check", scratch.write("p.json", bytes)]).exits(5).stderr, expected);
    }
}
