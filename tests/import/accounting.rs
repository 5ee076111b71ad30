//! Nothing in a chat is lost in silence: a word that is planted anywhere is shown, or else counted.
//!
//! Each file in `tests/data/chats/shapes` has every shape of one format, with three signs in it:
//!
//! - `§` is a place in a text. A word planted there must be shown.
//! - `¤` is a place in a copy of another text. A word planted there must be shown or counted.
//! - The key `~` is in an object that is bookkeeping, or that is counted as a whole. No key is planted inside it.

use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{Bench, sample};

const SIGNS: [char; 2] = ['§', '¤'];
const WHOLE: &str = "~";

/// One file of shapes, as the list of its objects.
struct Shapes {
    name: String,
    objects: Value,
}

/// What an import kept.
struct Outcome {
    histories: String,
    dropped: u64,
}

fn all_shapes() -> Vec<Shapes> {
    let mut paths: Vec<_> = fs::read_dir(sample("shapes")).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    assert_eq!(paths.len(), 11);
    let read = |path: std::path::PathBuf| {
        let text = fs::read_to_string(&path).unwrap();
        let objects = serde_json::Deserializer::from_str(&text).into_iter::<Value>().map(Result::unwrap).collect();
        Shapes { name: path.file_name().unwrap().to_str().unwrap().into(), objects }
    };
    paths.into_iter().map(read).collect()
}

/// The JSON pointer of each value, with whether the value lies in an object that has the key `~`.
fn places(value: &Value, pointer: String, is_in_whole: bool, found: &mut Vec<(String, bool)>) {
    let is_in_whole = is_in_whole || value.get(WHOLE).is_some();
    let inner: Vec<(String, &Value)> = match value {
        Value::Object(members) => members.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    for (key, value) in inner {
        places(value, format!("{pointer}/{key}"), is_in_whole, found);
    }
    found.push((pointer, is_in_whole));
}

fn import(bench: &Bench, objects: &Value) -> Outcome {
    let lines = objects.as_array().unwrap().iter().map(|object| format!("{object}\n"));
    let text = String::from_iter(lines).replace(SIGNS, "").replace(&format!(",\"{WHOLE}\":1"), "");
    let report = bench.import_text(text);
    report.assert_failed(&[]);
    let markdown = |id| bench.archive.load_history(id).unwrap().markdown().to_owned();
    let outcome = Outcome {
        histories: report.saved.iter().map(|(id, _)| markdown(id)).collect(),
        dropped: report.saved.iter().map(|(_, dropped)| dropped.not_shown + dropped.files + dropped.branches).sum(),
    };
    let is_counted = report.saved.iter().any(|(_, dropped)| dropped.not_shown > 0);
    assert_eq!(outcome.histories.contains("[not shown: "), is_counted, "{}", outcome.histories);
    outcome
}

/// Imports the shapes once for each place, after `plant` has put a new word there.
///
/// `plant` gives `None` to skip a place. Otherwise it gives whether the word may be only counted, rather than shown.
fn plant_everywhere(seed: u64, plant: impl Fn(&mut Value, bool, &str, &mut Rng) -> Option<bool>) {
    let (bench, mut random) = (Bench::new(), Rng::with_seed(seed));
    let mut lost = Vec::new();
    for Shapes { name, objects } in all_shapes() {
        let (before, mut all, mut planted) = (import(&bench, &objects), Vec::new(), 0);
        places(&objects, String::new(), false, &mut all);
        for (pointer, is_in_whole) in all {
            let word: String = std::iter::repeat_with(|| random.lowercase()).take(12).collect();
            let mut changed = objects.clone();
            let place = changed.pointer_mut(&pointer).unwrap();
            let Some(may_be_counted) = plant(place, is_in_whole, &word, &mut random) else { continue };
            let after = import(&bench, &changed);
            if !(after.histories.contains(&word) || may_be_counted && after.dropped > before.dropped) {
                lost.push(format!("{name}: {pointer}"));
            }
            planted += 1;
        }
        assert!(planted > 0, "{name}");
    }
    assert!(lost.is_empty(), "{lost:#?}");
}

/// A value of some type that holds `word`.
fn holding(word: &str, random: &mut Rng) -> Value {
    random.choice([json!(word), json!([word]), json!({"novel": word}), json!([{"novel": [word]}])]).unwrap()
}

#[test]
fn word_in_any_text_is_shown() {
    plant_everywhere(1, |place, _, word, _| {
        let text = place.as_str().filter(|text| text.contains(SIGNS))?;
        let is_copy = text.contains('¤');
        *place = text.replace(SIGNS, word).into();
        Some(is_copy)
    });
}

#[test]
fn word_under_an_unknown_key_of_any_object_is_shown_or_counted() {
    plant_everywhere(2, |place, is_in_whole, word, random| {
        let members = place.as_object_mut().filter(|_| !is_in_whole)?;
        members.insert(format!("key_{}", random.u16(..)), holding(word, random));
        Some(true)
    });
}

#[test]
fn word_in_an_unknown_block_message_or_line_is_shown_or_counted() {
    plant_everywhere(3, |place, is_in_whole, word, random| {
        let items = place.as_array_mut().filter(|items| !is_in_whole && !items.is_empty())?;
        let unknown = json!({"type": format!("type_{}", random.u16(..)), "novel": holding(word, random)});
        // In a file of conversations, each object must be one. The first line or message shows the format.
        match items.as_slice() {
            [only] if only.as_object().is_some_and(is_conversation) => return None,
            _ => items.insert(random.usize(1..=items.len()), unknown),
        }
        Some(true)
    });
}

fn is_conversation(object: &serde_json::Map<String, Value>) -> bool {
    let lists = ["mapping", "chat_messages", "messagesTree", "conversations", "instructions", "messages"];
    lists.iter().any(|key| object.contains_key(*key))
}

#[test]
fn sentence_under_a_bookkeeping_key_is_counted() {
    let bench = Bench::new();
    let import = |status| import(&bench, &json!([{"role": "user", "content": "Hello", "status": status}])).dropped;
    assert_eq!([import("sent"), import("I typed this whole sentence into the wrong field")], [0, 1]);
}

/// A value of the wrong type may cost a conversation its import, but it never crashes the reader.
#[test]
fn value_of_any_type_may_stand_anywhere() {
    let (bench, mut random) = (Bench::new(), Rng::with_seed(4));
    let strangers =
        [json!(null), json!(-1.5), json!(true), json!(""), json!("x"), json!([]), json!([[1], "x"]), json!({})];
    for Shapes { name, objects } in all_shapes() {
        let mut all = Vec::new();
        places(&objects, String::new(), false, &mut all);
        all.pop();
        for _ in 0..25 {
            let mut changed = objects.clone();
            for _ in 0..1 + all.len() / 20 {
                let (pointer, _) = random.choice(&all).unwrap();
                if let Some(place) = changed.pointer_mut(pointer) {
                    *place = random.choice(&strangers).unwrap().clone();
                }
            }
            let text = String::from_iter(changed.as_array().unwrap().iter().map(|object| format!("{object}\n")));
            match bench.try_import(bench.write("chat.json", &text), &crate::options()) {
                Ok(report) => assert!(report.saved.len() + report.skipped.len() + report.failed.len() > 0, "{text}"),
                Err(error) => assert_eq!(error.code(), "UNKNOWN_FORMAT", "{name}: {text}"),
            }
        }
    }
}
