//! Where the key, the trust and the archive come from.

use romdb::{Key, VerifierKey};

use crate::common::{Done, Scratch};
use crate::{assert_says, ids, stocked};

#[test]
fn init_makes_a_private_key_once_and_never_replaces_an_archive() {
    let scratch = Scratch::new();
    assert_says(&scratch.error(&["init", "--origin", "two words"], 5), "cannot be an origin");
    assert!(!scratch.key_path().exists());

    let made = scratch.run_json(&["init", "--origin", "example.com/a"]).exits(0);
    assert!(made.stderr.contains("back it up"));
    let verifier = VerifierKey::new("example.com/a", scratch.key().public_key()).unwrap();
    assert_eq!(made.json(), serde_json::json!({ "origin": "example.com/a", "verifier_key": verifier }));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&scratch.key_path().metadata().unwrap()) & 0o777, 0o600);

    assert_eq!(scratch.error(&["init"], 5)["kind"], "conflict");
    assert_eq!(scratch.run_json(&["init", "--db", "second.romdb"]).exits(0).stderr, "");
    assert_eq!(scratch.key().public_key(), verifier.public_key());
}

#[test]
fn without_the_key_reading_is_unpinned_and_writing_is_refused() {
    let scratch = stocked();
    assert_eq!(scratch.run(&["get", "material://t/m"]).stderr, "");
    std::fs::rename(scratch.key_path(), scratch.path("moved.pem")).unwrap();

    scratch.error(&["get", "material://t/m"], 4);
    let read = scratch.run(&["get", "material://t/m", "--unpinned"]).exits(0);
    assert!(read.text() == "first" && read.stderr.contains("unpinned"));
    assert_says(&scratch.error(&["put", "material://t/n", "m"], 4), "needs your secret key");
    assert_says(&scratch.error(&["put", "material://t/n", "m", "--key", "typo.pem"], 6), "typo.pem");
    assert_says(&scratch.error(&["put", "material://t/n", "m", "--key", "m"], 5), "PKCS#8");
    Key::generate().unwrap().save(scratch.path("stranger.pem")).unwrap();
    assert_eq!(scratch.error(&["put", "material://t/n", "m", "--key", "stranger.pem"], 4)["kind"], "untrusted");
    assert!(!scratch.key_path().exists() && !scratch.path("typo.pem").exists());
    assert_eq!(ids(&scratch, &["ls"]), ["material://t/m"]);

    scratch.ok(&["--key", "moved.pem", "put", "material://t/n", "m"]);
}

#[test]
fn a_trust_key_pins_one_archive_and_creates_none() {
    let scratch = Scratch::new();
    let trust = scratch.json(&["init"])["verifier_key"].as_str().unwrap().to_owned();
    scratch.ok(&["put", "material://t/m", scratch.write("m", "first"), "--db", "other.romdb"]);
    scratch.error(&["put", "material://t/m", "m", "--db", "new.romdb", "--trust", &trust], 6);
    scratch.error(&["init", "--db", "new.romdb", "--trust", &trust], 5);
    assert!(!scratch.path("new.romdb").exists());

    std::fs::remove_file(scratch.key_path()).unwrap();
    scratch.write("trust.txt", format!("\u{feff}{trust}\r\n"));
    for trust in [&trust, "@trust.txt"] {
        assert_eq!(scratch.run_json(&["ls", "--trust", trust]).exits(0).stderr, "");
        assert_eq!(scratch.error(&["ls", "--trust", trust, "--db", "other.romdb"], 4)["kind"], "untrusted");
    }
    assert_says(&scratch.error(&["ls", "--trust", "nonsense"], 5), "--trust: not a verifier key");
}

#[test]
fn an_empty_variable_and_a_forgotten_at_sign_are_named() {
    let scratch = stocked();
    for (name, exit) in [("ROMDB_DB", 2), ("ROMDB_TRUST", 5)] {
        let done = Done::wait(scratch.command(&["ls"]).env(name, "").spawn().unwrap()).exits(exit);
        assert!(done.stderr.contains(&format!("{name} is set, but empty")), "{}", done.stderr);
    }
    assert!(scratch.error(&["ls", "--trust", "m"], 5)["help"].as_str().unwrap().contains("@m"));
}

#[test]
fn grep_warns_of_a_revoked_keys_rom_and_of_a_prefix_that_names_nothing() {
    let scratch = stocked();
    let (key, trust) = (scratch.json(&["key", "new", "bot.pem"]), scratch.json(&["key", "show"]));
    let [key, trust] = [&key["public_key"], &trust["verifier_key"]].map(|text| text.as_str().unwrap());
    scratch.ok(&["key", "add", key, "--name", "bot", "--role", "write"]);
    scratch.ok(&["put", "material://t/n", scratch.write("n", "first\nfirst"), "--key", "bot.pem", "--trust", trust]);
    scratch.ok(&["key", "revoke", "bot", "--since", "0"]);
    let done = scratch.run_json(&["grep", "first"]).exits(0);
    assert_eq!(done.lines().iter().map(|hit| &hit["trusted"]).collect::<Vec<_>>(), [true, false, false]);
    assert_eq!(done.stderr.matches("is not trusted").count(), 1, "{}", done.stderr);
    assert!(scratch.run(&["grep", "first", "material://u/"]).exits(0).stderr.contains("nothing was searched"));
}

#[test]
fn an_option_overrides_its_variable() {
    let scratch = Scratch::new();
    for args in [&["init"][..], &["init", "--db", "option.romdb"]] {
        Done::wait(scratch.command(args).env("ROMDB_DB", "variable.romdb").spawn().unwrap()).exits(0);
    }
    assert!(scratch.path("variable.romdb").exists() && scratch.path("option.romdb").exists() && !scratch.db().exists());
}

#[test]
fn first_puts_that_race_share_one_key_and_one_archive() {
    let scratch = Scratch::new();
    let names = ["material://t/a", "material://t/b", "material://t/c", "material://t/d"];
    scratch.write("m", "x");
    for child in names.map(|id| scratch.spawn(&["put", id, "m"])) {
        Done::wait(child).exits(0);
    }
    assert_eq!(ids(&scratch, &["ls"]), names);
}
