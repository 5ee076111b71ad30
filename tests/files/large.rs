//! `put` and `get` with large files and ranges, through the real binary.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

use romdb::{Digest, limits};

use crate::common::Scratch;
use crate::support::{LARGE, damage, files, noise};

const ID: &str = "material://n/large";
const MIB: usize = 1 << 20;

#[test]
fn a_file_and_a_pipe_are_saved_only_with_the_expected_digest() {
    let (scratch, bytes) = (Scratch::new(), noise(1, LARGE + 1));
    let (right, wrong) = (Digest::of(&bytes).to_string(), Digest::of("").to_string());
    scratch.write("large", &bytes);
    assert_eq!(scratch.error(&["put", ID, "large", "--expect", &wrong], 4)["code"], "HASH_MISMATCH");
    scratch.pipe(&["put", ID, "-", "--expect", &wrong], &bytes).exits(4);
    assert_eq!(scratch.ok(&["--json", "ls"]), "");

    assert_eq!(scratch.pipe(&["--json", "put", ID, "-", "--expect", &right], &bytes).exits(0).json()["digest"], right);
    assert_eq!(scratch.json(&["put", ID, "large", "--expect", &right])["created"], false);
    assert!(scratch.run(&["get", ID, "--expect", &right]).exits(0).stdout == bytes);
    assert!(scratch.run(&["get", ID, "--expect", &wrong]).exits(4).stdout.is_empty());
}

#[test]
fn a_range_gives_exactly_its_bytes() {
    let scratch = Scratch::new();
    for (id, size) in [("material://n/small", 1000), (ID, LARGE + 1000)] {
        let bytes = noise(2, size);
        scratch.ok(&["put", id, scratch.write("file", &bytes)]);
        let get = |range: &str| scratch.run(&["get", id, "--range", range]);
        let across = if size > MIB { MIB - 5..2 * MIB + 5 } else { 5..995 };
        for range in [0..1, 7..7, size - 1..size, size..size, across] {
            assert!(get(&format!("{range:?}")).exits(0).stdout == bytes[range.clone()], "{range:?}");
        }
        assert!(get("..10").stdout == bytes[..10] && get("990..").stdout == bytes[990..]);
        for past in [format!("0..{}", size + 1), format!("{}..", size + 1)] {
            let done = get(&past).exits(5);
            assert!(done.stdout.is_empty() && done.stderr.contains(&format!("has {size} bytes")), "{}", done.stderr);
        }
        scratch.ok(&["get", id, "--range", "3..9", "-o", "part"]);
        assert_eq!(scratch.read("part"), bytes[3..9]);
    }
    for malformed in ["5", "9..3", "a..b", "1-2", "1..=2"] {
        scratch.error(&["get", ID, "--range", malformed], 2);
    }
}

#[test]
fn damage_near_the_end_stops_every_byte_but_not_a_range_before_it() {
    let (scratch, bytes) = (Scratch::new(), noise(3, 2 * LARGE));
    scratch.ok(&["put", ID, scratch.write("large", &bytes)]);
    damage(&scratch.db(), &bytes[2 * LARGE - 100..][..32]);
    assert!(scratch.run(&["get", ID]).exits(4).stdout.is_empty());
    scratch.write("out/file", "what was there");
    let before = files(&scratch.path("out"));
    scratch.run(&["get", ID, "-o", "out/file"]).exits(4);
    assert_eq!(files(&scratch.path("out")), before);
    assert_eq!(scratch.run(&["get", ID, "--range", "..100"]).exits(0).stdout, bytes[..100]);
}

#[test]
fn a_file_too_large_to_load_goes_in_and_out() {
    let (scratch, size, end) = (Scratch::new(), limits::ROM_BYTES + MIB, noise(4, MIB));
    std::fs::create_dir_all(scratch.path("tree/rom/material/n")).unwrap();
    let mut file = File::create(scratch.path("tree/rom/material/n/large")).unwrap();
    file.seek(SeekFrom::Start(limits::ROM_BYTES as u64)).unwrap();
    file.write_all(&end).unwrap();
    assert_eq!(scratch.lines(&["import", "tree"])[0]["size"], size);
    assert_eq!(scratch.json(&["put", ID, "tree/rom/material/n/large"])["created"], false);
    scratch.ok(&["get", "material://n/", "-o", "out"]);
    scratch.ok(&["diff", "material://n/", "out"]);

    // Output this large cannot be held back, so it ends before the first MiB that does not check.
    damage(&scratch.db(), &end[100..132]);
    let printed = scratch.run(&["get", ID]);
    assert_eq!((printed.code, printed.stdout.len()), (Some(4), limits::ROM_BYTES));
}

#[test]
fn a_file_past_the_limit_is_refused_before_it_is_read() {
    let scratch = Scratch::new();
    File::create(scratch.path("huge")).unwrap().set_len(limits::MATERIAL_BYTES + 1).unwrap();
    assert!(scratch.error(&["put", ID, "huge"], 5)["message"].to_string().contains("1 TiB"));
    assert!(!scratch.db().exists());
}

#[test]
fn a_large_archive_is_not_saved_into_itself() {
    let scratch = Scratch::new();
    scratch.ok(&["put", ID, scratch.write("large", noise(5, LARGE + 1))]);
    let error = scratch.error(&["put", "material://n/itself", "./archive.romdb"], 5);
    assert!(error["message"].to_string().contains("the archive itself"), "{error}");
}

#[test]
fn a_killed_save_leaves_no_rom_and_the_next_write_frees_its_pieces() {
    let (scratch, bytes) = (Scratch::new(), noise(1, 40 * MIB));
    scratch.ok(&["init"]);
    let mut put = scratch.command(&["put", ID, "-"]).stdin(std::process::Stdio::piped()).spawn().unwrap();
    // A third piece is read only once the first is durable.
    put.stdin.as_mut().unwrap().write_all(&bytes).unwrap();
    let has_piece = || memchr::memmem::find(&scratch.read("archive.romdb"), &bytes[..32]).is_some();
    scratch.pipe(&["put", "material://n/beside", "-"], "while it lives").exits(0);
    assert!(has_piece());
    put.kill().and_then(|()| put.wait()).unwrap();
    scratch.ok(&["verify"]);
    scratch.error(&["get", ID], 6);

    scratch.pipe(&["put", "material://n/after", "-"], "once it is dead").exits(0);
    assert!(!has_piece());
    #[cfg(target_os = "linux")]
    assert!(scratch.json(&["stats"])["disk_bytes"].as_u64().unwrap() < MIB as u64);
    assert_eq!(scratch.json(&["verify"])["roms"], 2);
}

#[cfg(unix)]
#[test]
fn an_interrupted_get_leaves_no_part_of_a_file() {
    use std::os::unix::process::ExitStatusExt;
    let scratch = Scratch::new();
    File::create(scratch.path("zeros")).unwrap().set_len(400 * MIB as u64).unwrap();
    scratch.ok(&["put", ID, "zeros", "--compress"]);
    std::fs::create_dir(scratch.path("out")).unwrap();
    for args in [["get", ID, "-o", "out/file"], ["get", "material://n/", "-o", "out"]] {
        let (mut get, entries) = (scratch.spawn(&args), || scratch.path("out").read_dir().unwrap().count());
        while entries() == 0 {
            assert_eq!(get.try_wait().unwrap(), None);
        }
        rustix::process::kill_process(rustix::process::Pid::from_child(&get), rustix::process::Signal::TERM).unwrap();
        assert_eq!((get.wait().unwrap().signal(), entries()), (Some(15), 0));
    }
}
