//! An archive that was swapped for one under another root key.

use crate::common::Scratch;
use crate::{RECORDS, stocked};

const GATED: &str = r#"{"type":"Pipeline","steps":[{"type":"Suspend","reason":"forged"}]}"#;

/// A folder whose owner's archive has been replaced by a forger's.
fn swapped() -> Scratch {
    let (owner, forger) = (stocked(), Scratch::new());
    forger.ok(&["put", "material://t/m", forger.write("m", "forged")]);
    forger.ok(&["put", "history://t/h", forger.write("h.json", RECORDS)]);
    forger.ok(&["put", "dsl://t/p", forger.write("p.json", GATED)]);
    forger.run(&["run", "dsl://t/p", "--run-id", "r"]).exits(3);
    forger.ok(&["dump", "r", "--id", "dump://t/d"]);
    std::fs::copy(forger.db(), owner.db()).unwrap();
    owner.write("caller.json", r#"{"type":"Pipeline","steps":[{"type":"CallCapability","name":"dsl://t/p"}]}"#);
    owner
}

#[test]
fn content_is_refused_unless_it_is_asked_for_unpinned() {
    let scratch = swapped();
    let commands = [
        "get material://t/m",
        "get history://t/h --records",
        "show dsl://t/p",
        "grep forged",
        "ls --long",
        "export out",
        "check caller.json",
        "runs",
        "log r",
        "gate r:1",
        "dump dump://t/d -o bundle.zip",
        "verify --deep",
    ];
    for command in commands {
        let args: Vec<_> = command.split(' ').collect();
        let refused = scratch.run_json(&args).exits(4);
        assert!(refused.stdout.is_empty(), "{command}");
        assert!(refused.error()["help"].as_str().unwrap().contains("--unpinned"), "{command}");
        let allowed = scratch.run(&[&["--unpinned"], &args[..]].concat()).exits(0);
        assert!(allowed.stderr.contains("unpinned"), "{command}");
    }
    for command in ["put material://t/n m", "run dsl://t/p", "approve r:1", "replay dump://t/d", "backup copy.romdb"] {
        scratch.error(&[&["--unpinned"], &command.split(' ').collect::<Vec<_>>()[..]].concat(), 4);
    }
}

#[test]
fn nothing_is_listed_as_trusted() {
    let scratch = swapped();
    for command in ["ls", "ls --long --unpinned", "grep forged --unpinned", "show material://t/m --unpinned"] {
        let rows = scratch.lines(&command.split(' ').collect::<Vec<_>>());
        assert!(!rows.is_empty() && rows.iter().all(|row| row["trusted"] == false), "{command}: {rows:?}");
    }
    for command in ["stats", "ledger", "checkpoint"] {
        assert!(scratch.run(&[command]).exits(0).stderr.contains("unpinned"), "{command}");
    }
}

#[test]
fn the_forgers_verifier_key_is_not_handed_out() {
    let scratch = swapped();
    let shown = scratch.json(&["key", "show"]);
    assert!(shown["public_key"].is_string() && shown["verifier_key"].is_null(), "{shown}");
    assert!(scratch.json(&["key", "show", "--unpinned"])["verifier_key"].is_string());
}

#[test]
fn a_key_that_acts_for_the_subject_root_is_shown_beside_it() {
    let (scratch, bot) = (stocked(), romdb::Key::generate().unwrap());
    let root = romdb::Archive::open(scratch.db(), scratch.key()).unwrap();
    root.add_key("bot", bot.public_key(), &[romdb::Role::Write]).unwrap();
    let archive = romdb::OpenOptions::new().trust(root.verifier_key().clone()).open(scratch.db(), bot).unwrap();
    archive.acting_as("root").save_material(&"material://t/posed".parse().unwrap(), "text").unwrap();
    for command in ["ls", "show"] {
        let row = scratch.json(&[command, "material://t/posed"]);
        assert!(row["saved_by"] == "root" && row["signed_by"] == "bot", "{row}");
        assert!(scratch.ok(&[command, "material://t/posed"]).contains("root (key bot)"));
        assert_eq!(scratch.json(&[command, "material://t/m"])["signed_by"], "root");
    }
}
