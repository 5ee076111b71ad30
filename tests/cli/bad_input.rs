//! Bad input gets a clear error and the right exit code, with nothing stored or lost.

use romdb::limits;

use crate::common::Scratch;
use crate::{EMPTY, PLAN, assert_says, ids, stocked};

#[test]
fn a_refused_put_leaves_no_archive_and_no_key() {
    let scratch = Scratch::new();
    let (plan, empty) = (scratch.write("p.json", PLAN), scratch.write("e.json", EMPTY));
    let cases: [(&[&str], _, _); 9] = [
        (&["dsl://t/p", plan], 5, "unknown capability `Observe`"),
        (&["dsl://t/p", scratch.write("bad.json", "{")], 5, "not valid JSON"),
        (&["dsl://t/a/b", empty], 5, "more than one path segment"),
        (&["plan1", empty], 5, "not a ROM id"),
        (&["dsl://t/p", empty, "--tag", "x"], 5, "not a history"),
        (&["dsl://t/p", empty, "--expect", "abc"], 5, "not a SHA-256 hash"),
        (&["history://t/h", scratch.write("none.json", "[]")], 5, "at least one record"),
        (&["material://t/m", "absent"], 6, "cannot read absent"),
        (&["material://t/m", empty, "--db", "absent/a.romdb"], 6, "cannot create absent"),
    ];
    for (args, exit, cause) in cases {
        assert_says(&scratch.error(&[&["put"], args].concat(), exit), cause);
        assert!(!scratch.db().exists() && !scratch.key_path().exists(), "{args:?}");
    }
}

#[test]
fn each_limit_is_named_when_it_is_passed() {
    let scratch = stocked();
    let sparse = |name, size: usize| {
        std::fs::File::create(scratch.path(name)).unwrap().set_len(size as u64 + 1).unwrap();
        name
    };
    let long = "n".repeat(limits::NAME_BYTES);
    let deep = format!(r#"{{"type":"Pipeline","steps":[],"x":{}{}}}"#, "[".repeat(64), "]".repeat(64));
    let wide_front = format!("---\nx: {}\n---\n", "y".repeat(limits::FRONT_MATTER_BYTES));
    let deep_front = format!("---\nx: {}{}\n---\n", "[".repeat(65), "]".repeat(65));
    let cases = [
        (&*format!("dsl://t/{long}n"), "m", "240 bytes"),
        (&*format!("material://t/{}", "n".repeat(256)), "m", "255 characters"),
        (&*format!("material://t/{}n", "n/".repeat(2048)), "m", "4096 bytes"),
        (&*format!("material://{long}n/m"), "m", "240 bytes"),
        ("dsl://t/p", sparse("big.json", limits::PLAN_BYTES), "16 MiB"),
        ("dsl://t/p", scratch.write("deep.json", deep), "64 levels"),
        ("history://t/big", sparse("big", limits::ROM_BYTES), "256 MiB"),
        ("history://t/h", scratch.write("wide.md", wide_front), "1 MiB"),
        ("history://t/h", scratch.write("deep.md", deep_front), "64"),
    ];
    for (id, file, limit) in cases {
        let error = scratch.error(&["put", id, file], 5);
        assert_eq!(error["kind"], "limit", "{error}");
        assert_says(&error, limit);
    }
    let piped = scratch.pipe(&["--json", "check", "-"], vec![b' '; limits::PLAN_BYTES + 1]);
    assert_says(&piped.exits(5).error(), "standard input is larger than the limit of 16 MiB");
    assert_eq!(ids(&scratch, &["ls"]), ["material://t/m"]);

    scratch.ok(&["put", &format!("material://{long}/{long}"), "m"]);
}

#[test]
fn another_file_given_as_the_archive_is_refused_with_its_bytes_unchanged() {
    let scratch = stocked();
    let database = redb::Database::create(scratch.path("theirs.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction.open_table(redb::TableDefinition::<u64, u64>::new("theirs")).unwrap().insert(1, 2).unwrap();
    transaction.commit().unwrap();
    drop(database);

    for file in [scratch.write("notes.txt", PLAN.repeat(100)), scratch.write("empty", ""), "theirs.redb"] {
        let before = scratch.read(file);
        for command in [&["put", "material://t/n", "m"][..], &["ls"], &["get", "material://t/m"], &["stats"], &["init"]]
        {
            assert_says(&scratch.error(&[command, &["--db", file]].concat(), 5), file);
            assert!(scratch.read(file) == before, "{command:?} changed {file}");
        }
    }
}

#[test]
fn reading_does_not_create_an_archive() {
    let scratch = Scratch::new();
    for command in [&["ls"][..], &["get", "dsl://t/p"], &["show", "dsl://t/p"], &["stats"]] {
        assert_says(&scratch.error(command, 6), "no archive at archive.romdb");
    }
    assert_eq!(std::fs::read_dir(scratch.folder()).unwrap().count(), 0);
}

#[test]
fn get_writes_over_any_file_but_an_archive_or_a_key() {
    let scratch = stocked();
    scratch.ok(&["key", "new", "spare.pem"]);
    scratch.ok(&["backup", "copy.romdb"]);
    scratch.write("cut.romdb", &scratch.read("copy.romdb")[..5000]);
    for kept in ["./archive.romdb", "config/romdb/key.pem", "spare.pem", "copy.romdb", "cut.romdb"] {
        assert_eq!(scratch.error(&["get", "material://t/m", "-o", kept], 5)["kind"], "conflict");
    }
    for old in ["", "other text"] {
        scratch.ok(&["get", "material://t/m", "-o", scratch.write("out", old)]);
        assert_eq!(scratch.read("out"), b"first");
    }
    scratch.error(&["get", "material://t/m", "-o", "absent/out"], 6);
    assert_says(&scratch.error(&["backup", "-"], 5), "standard output");
    assert!(!scratch.error(&["verify", "--db", "cut.romdb"], 4)["help"].as_str().unwrap().contains("verify"));
    scratch.ok(&["put", "material://t/n", "m"]);
}

#[test]
fn damaged_content_is_never_printed() {
    let scratch = Scratch::new();
    scratch.write("archive.romdb", crate::with_damaged_rom(&scratch, "material://t/m"));
    for command in ["get", "show"] {
        assert_eq!(scratch.run(&[command, "material://t/m"]).exits(4).text(), "");
    }
}

#[cfg(target_os = "linux")]
mod full_disk {
    use std::io::Write;
    use std::process::Stdio;

    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    use super::*;
    use crate::common::Done;

    /// Runs a command that first reads `stdin`, and can then write no file past `bytes`.
    fn limited(scratch: &Scratch, args: &[&str], stdin: &[u8], bytes: u64) -> Done {
        let mut child = scratch.command(args).arg("--json").stdin(Stdio::piped()).spawn().unwrap();
        let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
        prlimit(Some(Pid::from_child(&child)), Resource::Fsize, limit).unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        Done::wait(child)
    }

    #[test]
    fn a_put_fails_whole_and_works_once_there_is_room() {
        let scratch = stocked();
        let size = scratch.db().metadata().unwrap().len();
        let (put, content) = (["put", "material://t/big", "-"], vec![7; size as usize + (1 << 20)]);
        assert_says(&limited(&scratch, &put, &content, size).exits(1).error(), "too large");
        assert_eq!(ids(&scratch, &["ls"]), ["material://t/m"]);
        assert_eq!(scratch.ok(&["get", "material://t/m"]), "first");
        scratch.pipe(&put, &content).exits(0);
    }

    #[test]
    fn no_half_made_archive_is_left() {
        let scratch = Scratch::new();
        assert_eq!(limited(&scratch, &["put", "material://t/m", "-"], b"x", 4096).exits(1).error()["kind"], "io");
        assert!(!scratch.db().exists());
        scratch.pipe(&["put", "material://t/m", "-"], "x").exits(0);
    }

    #[test]
    fn get_leaves_no_partial_file() {
        let scratch = Scratch::new();
        let trust = scratch.json(&["init"])["verifier_key"].take();
        scratch.pipe(&["put", "material://t/m", "-"], vec![7; 100_000]).exits(0);
        let get = ["get", "material://t/m", "--trust", "@-", "-o", scratch.write("out/copy", "older")];
        assert_says(&limited(&scratch, &get, trust.as_str().unwrap().as_bytes(), 4096).exits(1).error(), "out/copy");
        assert_eq!(scratch.read("out/copy"), b"older");
        assert_eq!(std::fs::read_dir(scratch.path("out")).unwrap().count(), 1);
    }
}
