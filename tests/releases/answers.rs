//! The exit codes and JSON that the release gave for its own files. A later one may add fields and reword messages.

use serde_json::Value;

use crate::copy;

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

/// Changes the release's answer to a command as `CHANGELOG.md` says that it has changed.
fn apply_changelog(then: &mut Value) {
    // A stolen key signed one ROM of the archive, so it does not verify.
    let command = then["command"].as_str().unwrap().to_owned();
    if command.starts_with("verify") || command.starts_with("backup") {
        then["prints"][0]["ok"] = false.into();
    }
    if command.starts_with("verify") {
        then["exit"] = 4.into();
        then["prints"].as_array_mut().unwrap().push(serde_json::json!({"error": {"code": "KEY_REVOKED"}}));
    }
}

/// Runs the commands of `file` in order on one copy.
fn repeat(file: &str, exact: bool) {
    let scratch = copy();
    for line in String::from_utf8(scratch.read(file)).unwrap().lines() {
        let mut then: Value = serde_json::from_str(line).unwrap();
        apply_changelog(&mut then);
        let command = format!("--trust @verifier.key {}", then["command"].as_str().unwrap());
        let done = scratch.run_json(&command.split(' ').collect::<Vec<_>>());
        let done = done.exits(then["exit"].as_i64().unwrap() as i32);
        let error = done.stderr.lines().last().filter(|line| line.starts_with(r#"{"error""#));
        let printed = done.text() + error.unwrap_or_default();
        let now = serde_json::Deserializer::from_str(&printed).into_iter::<Value>().map(Result::unwrap).collect();
        assert_eq!(missing(&then["prints"], &now, exact), None, "{command}");
    }
}

#[test]
fn commands_that_read_give_the_same_values() {
    repeat("readings.jsonl", true);
}

#[test]
fn commands_that_write_give_the_same_fields() {
    repeat("writings.jsonl", false);
}

#[test]
fn an_added_field_is_accepted_and_a_lost_or_changed_one_is_named() {
    let then = serde_json::json!([{"id": "a", "message": "old"}]);
    let compare = |now: &str, exact| missing(&then, &now.parse().unwrap(), exact);
    assert_eq!(compare(r#"[{"id": "a", "message": "new", "more": 1}]"#, true), None);
    assert_eq!(compare(r#"[{"id": "b", "message": "new"}]"#, false), None);
    assert_eq!(compare(r#"[{"id": "b", "message": "old"}]"#, true).unwrap(), r#"[0].id was "a" and is "b""#);
    assert_eq!(compare(r#"[{"id": 1, "message": "old"}]"#, false).unwrap(), r#"[0].id was "a" and is 1"#);
    assert_eq!(compare(r#"[{"id": "a"}]"#, false).unwrap(), "[0].message");
    assert!(compare("[]", false).is_some());
}
