//! The exit codes and JSON that a release gave for its own files. A later one may add fields and reword messages.

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::release::Release;

/// Fields whose words are for people.
const PROSE: [&str; 2] = ["help", "message"];

/// The path of the first thing in `then` that `now` lacks. Unless `exact`, a value need only keep its type.
fn missing(then: &Value, now: &Value, exact: bool) -> Option<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().find_map(|(name, then)| {
            let exact = exact && !PROSE.contains(&name.as_str());
            let within = now.get(name).map_or(Some(String::new()), |now| missing(then, now, exact))?;
            Some(format!(".{name}{within}"))
        }),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => (then.iter().zip(now).enumerate())
            .find_map(|(at, (then, now))| Some(format!("[{at}]{}", missing(then, now, exact)?))),
        (Value::String(_), Value::String(_)) | (Value::Number(_), Value::Number(_)) if !exact => None,
        _ => (then != now).then(|| format!(" was {then} and is {now}")),
    }
}

/// Runs `command`, and gives its exit code and what it prints, as a line of `readings.jsonl` or `writings.jsonl` has them.
pub fn answer(scratch: &Scratch, command: &str) -> Value {
    let done = scratch.run_json(&Vec::from_iter(["--trust", "@verifier.key"].into_iter().chain(command.split(' '))));
    let error = done.stderr.lines().last().filter(|line| line.starts_with(r#"{"error""#));
    let printed = done.text() + error.unwrap_or_default();
    let prints: Value = serde_json::Deserializer::from_str(&printed).into_iter::<Value>().map(Result::unwrap).collect();
    json!({"command": command, "exit": done.code, "prints": prints})
}

/// Runs the commands of `file` in order on one copy.
fn repeat(release: &Release, file: &str, exact: bool) {
    let scratch = release.copy();
    for line in String::from_utf8(scratch.read(file)).unwrap().lines() {
        let mut then: Value = serde_json::from_str(line).unwrap();
        (release.apply_changelog)(&mut then);
        let command = then["command"].as_str().unwrap();
        let now = answer(&scratch, command);
        assert_eq!(now["exit"], then["exit"], "{:.2000}", now.to_string());
        assert_eq!(missing(&then["prints"], &now["prints"], exact), None, "{command}");
    }
}

pub fn assert_readings_give_the_same_values(release: &Release) {
    repeat(release, "readings.jsonl", true);
}

pub fn assert_writings_give_the_same_fields(release: &Release) {
    repeat(release, "writings.jsonl", false);
}

#[test]
fn an_added_field_is_accepted_and_a_lost_or_changed_one_is_named() {
    let then = json!([{"id": "a", "message": "old"}]);
    let compare = |now: &str, exact| missing(&then, &now.parse().unwrap(), exact);
    assert_eq!(compare(r#"[{"id": "a", "message": "new", "more": 1}]"#, true), None);
    assert_eq!(compare(r#"[{"id": "b", "message": "new"}]"#, false), None);
    assert_eq!(compare(r#"[{"id": "b", "message": "old"}]"#, true).unwrap(), r#"[0].id was "a" and is "b""#);
    assert_eq!(compare(r#"[{"id": 1, "message": "old"}]"#, false).unwrap(), r#"[0].id was "a" and is 1"#);
    assert_eq!(compare(r#"[{"id": "a"}]"#, false).unwrap(), "[0].message");
    assert!(compare("[]", false).is_some());
}
