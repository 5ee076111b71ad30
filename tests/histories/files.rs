//! Record files and Markdown as people save them.

use romdb::{History, HistoryOptions, Result};

use crate::{id, time};

const RECORDS: &str =
    "[\n{\"role\": \"user\", \"content\": \"月\", \"timestamp\": \"2026-06-04T09:30:00.1234567Z\"}\n]\n";

fn read(bytes: impl AsRef<[u8]>) -> Result<History> {
    History::from_bytes(&id(), bytes.as_ref(), &HistoryOptions::new())
}

#[test]
fn encodings_and_line_ends_give_the_same_hash() {
    let clean = read(RECORDS).unwrap();
    for text in [RECORDS, clean.markdown()] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [marked.into_bytes(), little, big] {
            assert_eq!(read(bytes).unwrap().rom_hash(), clean.rom_hash());
        }
    }
}

#[test]
fn keys_take_any_case_and_times_any_usual_form() {
    for timestamp in ["1780565400.1234567", "\"1780565400.1234567\"", "\"2026-06-04 18:30:00.1234567+09:00\""] {
        let records = format!(r#"[{{"TIMESTAMP": {timestamp}, "Role": "user", "other": [], "Content": "月"}}]"#);
        assert_eq!(read(records).unwrap().markdown(), read(RECORDS).unwrap().markdown(), "{timestamp}");
    }
    let exponent = read(r#"[{"role": "user", "content": "", "timestamp": 1.7805654e9}]"#).unwrap();
    assert_eq!(exponent.turns().unwrap()[0].timestamp(), time("2026-06-04T09:30:00Z"));
}

#[test]
fn generated_at_stands_in_for_missing_timestamps() {
    let options = HistoryOptions::new().generated_at(time("2026-01-01T00:00:00Z"));
    let history = History::from_bytes(&id(), br#"[{"role": "user", "content": "hi"}]"#, &options).unwrap();
    assert_eq!(history.turns().unwrap()[0].timestamp(), time("2026-01-01T00:00:00Z"));
}

#[test]
fn refusals_name_the_cause() {
    let cases: [(&[u8], &str); 8] = [
        (b"", "JSON array of records, or signed Markdown"),
        (b"[\xff]", "not valid UTF-8"),
        (b"[\n{\"role\": \"user\",}]", "trailing comma at line 2, column 17"),
        (br#"[{"role": "user", "content": "hi"}]"#, "record 1 has no timestamp"),
        (br#"[{"role": "user", "text": "hi", "timestamp": 0}]"#, "record 1 has no content"),
        (br#"[{"role": "user", "Role": "system"}]"#, "`role` twice"),
        (
            br#"[{"role": "a", "content": "", "timestamp": "1/2/24"}]"#,
            "not a timestamp at line 1, column 44 ($[0].timestamp)",
        ),
        (br#"[{"role": "a", "content": "", "timestamp": 1780565400000}]"#, "outside the years"),
    ];
    for (bytes, cause) in cases {
        let message = read(bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn options_are_not_silently_dropped_for_markdown() {
    let history = read(RECORDS).unwrap();
    let error =
        History::from_bytes(&id(), history.markdown().as_bytes(), &HistoryOptions::new().version("2")).unwrap_err();
    assert!(error.message().contains("saved as it is"), "{error}");
}
