//! Odd histories and plans, with AIKernel.Core's answer to each, and the warnings of what is not kept.

use romdb::{ErrorKind, History, HistoryOptions, Plan, Result, RomId, RomKind, Turn};
use serde_json::Value;

use crate::{id, time};

/// The cases on which romdb agrees with AIKernel. `docs/compatibility.md` lists the others.
const SAME: [&str; 4] = ["literal-last", "surrogate-escapes", "timeout-012345678", "timeout-016666667"];

fn rom_hash(id: &RomId, text: &str) -> Result<String> {
    Ok(match id.kind() {
        RomKind::Plan => Plan::parse(text)?.digest().to_hex(),
        _ => History::from_markdown(id, text)?.rom_hash().to_string(),
    })
}

/// Markdown that ends its front matter with `last`, and is signed as if its title were `title`.
fn signed(title: &str, last: &str) -> String {
    let turns = [Turn::new("user", "hi", time("2026-01-01T00:00:00Z"))];
    let history = History::from_turns(&id(), &turns, &HistoryOptions::new().field("title", title)).unwrap();
    let lines = history.markdown().split_inclusive('\n').filter(|line| !line.starts_with("title:"));
    String::from_iter(lines).replacen("\n---\n", &format!("\n{last}\n---\n"), 1)
}

#[test]
fn each_case_is_accepted_as_before_or_refused_with_no_claim_of_damage() {
    for line in include_str!("../data/conformance/differences.jsonl").split_terminator('\n') {
        let case: Value = serde_json::from_str(line).unwrap();
        let [name, id, text] = ["name", "id", "text"].map(|key| case[key].as_str().unwrap());
        let hash = rom_hash(&id.parse().unwrap(), text);
        if SAME.contains(&name) {
            assert_eq!(hash.unwrap(), case["rom_hash"], "{name}");
        } else if case["accepted"] == true {
            assert_eq!(hash.unwrap_err().kind(), ErrorKind::Invalid, "{name}");
        } else {
            assert!(hash.is_ok(), "{name}");
        }
    }
}

#[test]
fn block_scalars_and_escaped_pairs_are_read_as_aikernel_reads_them() {
    for (title, last) in [
        ("é\nb", "title: |\n  é\n  b"),
        ("a b", "title: >\n  a\n  b"),
        ("a", "title: |-\n  a"),
        ("a\n", "title: |\n  a\n# comment"),
        ("é😀 😀", r#"title: "é\ud83d\ude00 \uD83D\uDE00""#),
        (r"\ud83d\ude00", r#"title: "\\ud83d\\ude00""#),
        (r"\ud83d\ude00", r"title: '\ud83d\ude00'"),
        (r#"a "\ud83d\ude00""#, r#"title: a "\ud83d\ude00""#),
        ("😀", "# é \"\n\"title\": \"\\ud83d\\ude00\""),
    ] {
        let history = History::from_markdown(&id(), signed(title, last));
        assert_eq!(history.as_ref().map(History::title).ok(), Some(Some(title)), "{last}: {history:?}");
    }
    assert!(History::from_markdown(&id(), signed("x", r#"title: "\ud83d""#)).is_err());
}

#[test]
fn last_block_scalar_as_the_first_release_read_it_still_loads() {
    let history = History::from_markdown(&id(), signed("a\n", "title: |\n  a")).unwrap();
    assert_eq!(history.title(), Some("a\n"));
    assert_eq!(History::from_markdown(&id(), signed("b", "title: |\n  a")).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn scrapers_file_is_not_called_corrupt() {
    let rom = "---\nrom_id: 'history://t/chat'\nsource_kind: 'chat_history'\nsecurity:\n  tags:\n    - 'scraped'\n\
               signature:\n  hash: 'sha256:00'\n---\n# ROM:ChatHistory\n";
    let error = History::from_markdown(&id(), rom).unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.help().unwrap().contains("import them"), "{error:?}");
}

#[test]
fn line_separator_that_aikernel_misreads_gives_a_warning() {
    let turns = [Turn::new("user", "hi", time("2026-01-01T00:00:00Z"))];
    let warnings = |name: &str, version: &str| {
        let id = format!("history://t/{name}").parse().unwrap();
        let history = History::from_turns(&id, &turns, &HistoryOptions::new().version(version)).unwrap();
        Vec::from_iter(history.warnings().iter().map(|warning| warning.message().to_owned()))
    };
    assert!(warnings("a\u{2028}b", "1\u{2028}2").is_empty());
    assert!(warnings("a \u{2028} b", "1")[0].contains("`rom_id`"));
    assert!(warnings("a", "1\u{2028}--- 2")[0].contains("`version`"));
}
