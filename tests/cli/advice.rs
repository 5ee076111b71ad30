//! The command line gives its own advice, in terms of commands and flags, for the library's errors.

use crate::common::Scratch;
use crate::stocked;

/// Checks the exit code, and that the help says `words` both to people and in JSON.
#[track_caller]
fn assert_advises(scratch: &Scratch, command: &str, exit: i32, words: &str) {
    let args: Vec<_> = command.split(' ').collect();
    let error = scratch.error(&args, exit);
    let help = error["help"].as_str().unwrap_or_default();
    assert!(help.contains(words), "{command}: {error}");
    let stderr = scratch.run(&args).exits(exit).stderr;
    assert!(stderr.contains(&format!("  help: {help}\n")), "{command}: {stderr}");
}

#[test]
fn what_is_missing_or_malformed_gets_the_command_that_helps() {
    let scratch = stocked();
    scratch.write("junk", "junk");
    scratch.write("folder/file", "text");
    scratch.ok(&["put", "material://t/folder/", "folder"]);
    scratch.write("untimed.json", r#"[{"role": "user", "content": "Hello"}]"#);
    let absent_digest = format!("get {}", romdb::Digest::of("absent"));
    for (command, exit, words) in [
        ("get material://t/absent", 6, "`romdb ls`"),
        (&absent_digest, 6, "`romdb ls`"),
        ("log absent", 6, "`romdb runs`"),
        ("ls --key absent.pem", 6, "`romdb key new absent.pem`"),
        ("ls --key junk", 5, "`romdb key new FILE`"),
        ("ls --trust nonsense", 5, "`romdb key show`"),
        ("key add nonsense --name bot --role write", 5, "`romdb key show`"),
        ("verify --since junk", 5, "`romdb checkpoint`"),
        ("check-proof junk m", 5, "`romdb prove`"),
        ("approve nonsense", 5, "`romdb runs --status suspended`"),
        ("ls --db absent.romdb", 6, "`--db archive.romdb`"),
        ("show material://t/folder/", 6, "`romdb ls material://t/folder/`"),
        ("put material://t/v2 folder", 5, "material://t/v2/"),
        ("put dsl://t/v2 folder", 5, "material://NAMESPACE/"),
        ("backup junk", 5, "choose a new name"),
        ("grep (", 5, "--fixed-strings"),
        ("put history://t/h untimed.json", 5, "`--generated-at`"),
    ] {
        assert_advises(&scratch, command, exit, words);
    }
}

#[test]
fn an_archive_that_is_given_without_its_flag_gets_the_flag() {
    let said = stocked().run(&["verify", "agent.romdb"]).exits(2).stderr;
    assert!(said.contains("`--db agent.romdb`"), "{said}");
}

#[test]
fn a_stranger_to_the_archive_is_told_which_flag_or_command_gives_trust() {
    let scratch = stocked();
    let trust = scratch.json(&["key", "show"])["verifier_key"].take();
    scratch.write("trust", trust.as_str().unwrap());
    scratch.ok(&["key", "new", "other.pem"]);
    for (command, words) in [
        ("get material://t/m --key other.pem", "--unpinned"),
        ("backup copy.romdb --key other.pem", "`--trust`"),
        ("put material://t/n m --key other.pem", "`--trust`"),
        ("put material://t/n m --key other.pem --trust @trust", "`romdb key add`"),
    ] {
        assert_advises(&scratch, command, 4, words);
    }
}

#[test]
fn an_unknown_capability_is_told_where_to_be_declared() {
    let scratch = stocked();
    scratch.write("plan.json", crate::PLAN);
    assert_advises(&scratch, "check plan.json", 5, "in romdb.toml, or with --capability NAME");
    assert_advises(&scratch, "check plan.json --capability Observer", 5, "did you mean `Observer`?");
    scratch.ok(&["put", "dsl://t/p", "plan.json", "--capability", "Observe"]);
    assert_advises(&scratch, "run dsl://t/p", 5, "declared in romdb.toml)");
}

#[test]
fn json_tells_a_missing_archive_from_a_missing_rom() {
    let scratch = stocked();
    let cause = |args: &[&str]| scratch.error(args, 6)["cause"]["name"].take();
    assert_eq!(cause(&["get", "material://t/absent"]), "rom_not_found");
    assert_eq!(cause(&["get", "material://t/m", "--db", "absent.romdb"]), "file_not_found");
}

#[test]
fn damage_in_the_source_of_an_import_is_laid_to_the_source() {
    let scratch = stocked();
    scratch.write("bad.romdb", crate::with_damaged_rom(&scratch, "material://t/hit"));
    let stderr = scratch.run(&["import", "bad.romdb", "--db", "new.romdb"]).exits(4).stderr;
    let help = stderr.lines().find(|line| line.contains("help:")).unwrap();
    assert!(help.contains("verify the source") && help.contains("bad.romdb"), "{stderr}");
}
