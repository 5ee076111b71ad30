//! Showing stored text as text.
//!
//! The templates escape HTML. This file deals with what is left: characters that are invisible or reorder their
//! neighbours are written out as their code points, and each text is isolated from the direction of the next. No text
//! ever becomes a link.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::Regex;

use super::wording::size;

/// Controls, format characters, and all else that has no shape of its own or only looks like a space.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u{2800}\u{fffc}--[ \n\t]]").expect("the pattern is valid")
});
/// Words of the scripts that are written from right to left, or one number in their digits.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static RIGHT_TO_LEFT: LazyLock<Regex> = LazyLock::new(|| {
    const BLOCKS: &str = r"\u{590}-\u{8ff}\u{fb1d}-\u{fdff}\u{fe70}-\u{feff}\u{10800}-\u{10fff}\u{1e800}-\u{1efff}";
    let word = format!(r"[{BLOCKS}--\p{{N}}]+");
    Regex::new(&format!(r"{word}(?: +{word})*|[{BLOCKS}&&\p{{N}}]+")).expect("the pattern is valid")
});
/// The hidden characters that ordinary writing needs: joiners for emoji and many scripts, an emoji's style, and spaces.
const ORDINARY: [&str; 9] =
    ["\r", "\u{200c}", "\u{200d}", "\u{fe0e}", "\u{fe0f}", "\u{a0}", "\u{2009}", "\u{202f}", "\u{3000}"];
/// A sign takes far more of a page than its character took of the text, so a text with many is cut sooner.
const BYTES_PER_SIGN: usize = 16;
/// How much of a name or a reason is shown in a line.
const LINE_BYTES: usize = 4096;

/// A short text within a line. Even a line break is written out, so that the text cannot pass for two.
pub(super) fn line(text: impl ToString) -> Markup {
    let text = text.to_string();
    let (shown, rest) = split(&text, LINE_BYTES);
    html! {
        bdi.text dir="ltr" {
            @for (number, part) in shown.split('\n').enumerate() {
                @if number > 0 { (sign("\n")) }
                (marked(part, &[]))
            }
            @if !rest.is_empty() { "…" }
        }
    }
}

/// A text that someone may approve or audit, with every hidden character written out. It is cut after `most` bytes.
pub(super) fn exact(text: &str, most: usize) -> Markup {
    block(text, most, &[], "ltr")
}

/// A text that is there to be read, such as a message. It is cut after `most` bytes.
pub(super) fn prose(text: &str, most: usize) -> Markup {
    block(text, most, &ORDINARY, "auto")
}

/// A text for the window's title, which can hold no markup.
pub(super) fn title(text: &str) -> String {
    HIDDEN.replace_all(split(text, 200).0, "\u{fffd}").into_owned()
}

/// JSON in which every hidden character is an escape, for a field that a person edits.
pub(super) fn editable_json(json: &str) -> String {
    let escapes =
        |found: &regex::Captures<'_>| found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>();
    HIDDEN.replace_all(json, escapes).into_owned()
}

fn block(text: &str, most: usize, allowed: &[&str], direction: &str) -> Markup {
    let mut signs = HIDDEN.find_iter(split(text, most).0).filter(|found| !allowed.contains(&found.as_str()));
    let (shown, rest) =
        split(text, signs.nth(most / BYTES_PER_SIGN).map_or(most, |first_left_out| first_left_out.start()));
    html! {
        @if text.is_empty() { span.dim { "(empty)" } }
        @else if text.trim_ascii().is_empty() { span.dim { "(only blank space)" } }
        @else { div.text.block dir=(direction) { (marked(shown, allowed)) } }
        @if !rest.is_empty() { p.cut { "Cut here: " (size(rest.len() as u64)) " more is not shown." } }
    }
}

fn split(text: &str, most: usize) -> (&str, &str) {
    text.split_at(text.floor_char_boundary(most))
}

fn marked(text: &str, allowed: &[&str]) -> Markup {
    let plain = |text: &str| {
        if allowed.is_empty() {
            in_stored_order(text)
        } else {
            html! { (text) }
        }
    };
    let mut done = 0;
    html! {
        @for found in HIDDEN.find_iter(text).filter(|found| !allowed.contains(&found.as_str())) {
            (plain(&text[std::mem::replace(&mut done, found.end())..found.start()])) (sign(found.as_str()))
        }
        (plain(&text[done..]))
    }
}

/// A text whose parts stand from left to right as they are stored. Right-to-left letters would otherwise turn the order of
/// the numbers after them around.
fn in_stored_order(text: &str) -> Markup {
    let mut done = 0;
    html! {
        @for found in RIGHT_TO_LEFT.find_iter(text) {
            (text[std::mem::replace(&mut done, found.end())..found.start()]) bdi { (found.as_str()) }
        }
        (text[done..])
    }
}

fn sign(hidden: &str) -> Markup {
    html! { @for character in hidden.chars() { mark.sign { (format!("U+{:04X}", u32::from(character))) } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_character_that_hides_or_reorders_text_is_left_in_an_exact_text() {
        let hidden = "\0\r\u{1b}\u{85}\u{a0}\u{ad}\u{34f}\u{61c}\u{115f}\u{200b}\u{200d}\u{200f}\u{2028}\u{202e}\u{2066}\u{2800}\u{3164}\u{fe0f}\u{feff}\u{e0041}";
        let shown = exact(&format!("<b>é 日本\n{hidden}"), 999).into_string();
        assert!(shown.contains("&lt;b&gt;é 日本\n") && !shown.contains(|it| hidden.contains(it)), "{shown}");
        assert_eq!(shown.matches("<mark").count(), hidden.chars().count());
        assert!(line("a\nb").into_string().contains("U+000A"));
        let json = serde_json::to_string(hidden).unwrap();
        assert!(editable_json(&json).is_ascii());
        assert_eq!(serde_json::from_str::<String>(&editable_json(&json)).unwrap(), hidden);
    }

    #[test]
    fn right_to_left_words_do_not_reorder_the_numbers_beside_them() {
        assert!(
            exact("חשבון בנק 12 345 ١٢ ٣٤", 999)
                .into_string()
                .contains("<bdi>חשבון בנק</bdi> 12 345 <bdi>١٢</bdi> <bdi>٣٤</bdi>")
        );
    }

    #[test]
    fn prose_keeps_its_emoji_and_loses_its_overrides() {
        let shown = prose("👩\u{200d}💻\r\n\u{202e}", 999).into_string();
        assert!(shown.contains("👩\u{200d}💻\r\n<mark class=\"sign\">U+202E"), "{shown}");
    }

    #[test]
    fn a_text_of_nothing_but_hidden_characters_does_not_swell_the_page() {
        let shown = exact(&"\0".repeat(1 << 16), 1 << 16).into_string();
        assert!(shown.len() < 3 << 16 && shown.contains("Cut here"), "{}", shown.len());
    }

    #[test]
    fn a_cut_is_announced_and_splits_no_character() {
        assert!(exact("aéé", 2).into_string().contains(">a</div><p class=\"cut\">Cut here: 4 B more"));
    }
}
