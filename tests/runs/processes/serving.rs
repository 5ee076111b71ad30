//! What serves each call, and how `gate` and `log` show that it changed.

use romdb::Digest;
use serde_json::json;

use super::shop::Shop;
use crate::support::*;

#[test]
fn a_change_to_a_capability_s_file_or_command_shows_at_the_gate_and_in_the_log() {
    let shop = Shop::new(&[("Draft", ""), ("Send", "approval = 'each'")]);
    shop.save("p", [call("Draft"), call("Send"), call("Draft"), suspend()]);
    shop.exits(3, &["run", "dsl://t/p", "--run-id", "r"]);
    let script = String::from_utf8(shop.read("act.sh")).unwrap();
    let served_by = &shop.exits(0, &["gate", "r:1"])["call"]["served_by"];
    assert_eq!(served_by["command"], json!(["sh", "act.sh", "Send"]));
    assert_eq!(served_by["files"]["act.sh"], Digest::of(&script).to_string());
    assert!(served_by["files"]["sh"].as_str().unwrap().starts_with("sha256:"));
    assert!(std::path::Path::new(served_by["folder"].as_str().unwrap()).join("act.sh").exists());
    assert!(!shop.ok(&["gate", "r:1"]).contains("changed"));

    // The size stays the same.
    let edited = script.replace("printf done", "printf DONE");
    shop.write("act.sh", &edited);
    let difference = format!("\"act.sh\" was {}, and is {}", Digest::of(&script), Digest::of(&edited));
    assert!(shop.ok(&["gate", "r:1"]).contains(&format!("Send: {difference}")));
    assert!(shop.run_json(&["gate", "r:1"]).exits(0).stderr.contains(&difference));
    shop.exits(3, &["approve", "r:1", "--resume"]);
    assert_eq!(shop.ok(&["log", "r"]).matches(&difference).count(), 2);
    let events = shop.lines(&["log", "r", "--events"]);
    let calls = events.iter().filter(|event| event["event"] == "calling").map(|event| &event["call"]);
    let digests: Vec<_> =
        calls.map(|call| (call["served_by"]["files"]["act.sh"].clone(), call["changed"].is_null())).collect();
    let (old, new) = ((json!(Digest::of(&script)), true), (json!(Digest::of(&edited)), false));
    assert_eq!(digests, [old, new.clone(), new]);

    // The records keep the change, though the file is put back and the command now differs.
    shop.write("act.sh", &script);
    shop.write("romdb.toml", "[capability.Draft]\ncommand = ['true']");
    assert_eq!(shop.exits(0, &["gate", "r:2"])["changed"].as_array().unwrap().len(), 2);
    let shown = shop.ok(&["gate", "r:2"]);
    assert_eq!(shown.matches(&difference).count(), 2, "{shown}");
    assert!(shown.contains(r#"Draft: it was ["sh", "act.sh", "Draft"], and is ["true"]"#), "{shown}");
    shop.verify();
}

#[test]
fn a_named_file_that_is_huge_or_no_plain_file_is_not_read() {
    let shop = Shop::new(&[]);
    std::fs::File::create(shop.path("model")).unwrap().set_len(1 << 40).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(shop.path("pipe")).status().unwrap().success());
    let command = "['true', '--weights=model', 'pipe', '.', '/dev/zero', 'missing']";
    shop.write("romdb.toml", format!("[capability.Ask]\ncommand = {command}\napproval = 'each'"));
    shop.save("p", [call("Ask")]);
    shop.exits(3, &["run", "dsl://t/p", "--run-id", "r"]);
    let files = &shop.exits(0, &["gate", "r:1"])["call"]["served_by"]["files"];
    assert_eq!(files.as_object().unwrap().keys().collect::<Vec<_>>(), ["model", "true"]);
    assert!(files["model"].as_str().unwrap().starts_with("1099511627776 bytes, modified 2"), "{files}");
}

#[test]
fn a_gate_shows_the_prompt_and_the_materials_as_text() {
    let shop = Shop::new(&[("Send", "approval = 'each'")]);
    shop.save("p", [call("Send")]);
    shop.ok(&["put", "material://t/terms", shop.write("terms", "30 days")]);
    let prompt = shop.write("prompt", "be \u{1b}[2Jgenerous\nreason  fake");
    shop.exits(3, &["run", "dsl://t/p", "--run-id", "r", "--prompt", prompt, "--material", "material://t/terms"]);
    let shown = shop.ok(&["gate", "r:1"]);
    assert!(shown.contains("│ reason  fake") && !shown.contains('\u{1b}'), "{shown}");
    assert!(shown.contains(&format!("material://t/terms  {}", Digest::of("30 days"))), "{shown}");
}
