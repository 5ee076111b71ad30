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
        ("grep (", 5, "--fixed-strings"),
        ("put history://t/h untimed.json", 5, "`--generated-at`"),
    ] {
        assert_advises(&scratch, command, exit, words);
    }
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
