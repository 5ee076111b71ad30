//! Finding chats in zips, compressed files and folders, and naming the files that are passed over.

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::json;

use crate::chats::{conversation, export, stems};
use crate::{Bench, Report, options, source, zip};

const HELLO: &str = r#"{"role": "user", "content": "Hello"}"#;
const THREAD: &str = "019a0000-0000-7000-8000-000000000001";
const KEPT_THEN_NEW: [&str; 4] =
    ["user: KEPT prompt", "assistant: KEPT answer", "user: NEW prompt", "assistant: NEW answer"];

/// Asserts that the skipped items, in order, end in these names and have these texts in their reasons.
#[track_caller]
fn assert_skipped(report: &Report, expected: &[(&str, &str)]) {
    assert_eq!(report.skipped.len(), expected.len(), "{report:#?}");
    for ((item, reason), (name, cause)) in report.skipped.iter().zip(expected) {
        assert!(item.ends_with(name) && reason.contains(cause), "{item}: {reason}");
    }
}

fn compress(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    compress_to_vec(bytes.as_ref(), CompressionLevel::Fastest)
}

/// The names and contents of two Codex rollouts: a thread's first, and the one that a revert started.
fn reverted_thread() -> [(String, Vec<u8>); 2] {
    let files = walkdir::WalkDir::new(source("codex-revert")).min_depth(1).sort_by_file_name().into_iter().flatten();
    let read =
        |file: walkdir::DirEntry| (file.file_name().to_str().unwrap().into(), std::fs::read(file.path()).unwrap());
    Vec::from_iter(files.map(read)).try_into().unwrap()
}

#[test]
fn zip_stream_and_unzipped_folder_agree() {
    let parts = [export(&["ten"]), export(&["nine"]), export(&["shared"])];
    let members = [
        ("x/conversations-10.json", &*parts[0]),
        ("x/conversations-9.json", &parts[1]),
        ("x/shared_conversations.json", &parts[2]),
    ];
    let bench = Bench::new();
    let zipped = bench.import(bench.write("export.zip", zip(&members)));
    assert_eq!(stems(&zipped), ["nine", "ten"]);
    assert_skipped(&zipped, &[("export.zip: x/shared_conversations.json", "beside an export")]);

    let mut streamed = Report::default();
    _ = bench.archive.import_chats("-", &zip(&members)[..], &options(), |event| streamed.add(event)).unwrap();
    for (name, content) in &members {
        bench.write(&format!("unzipped/{name}"), content);
    }
    let unzipped = bench.import(bench.path("unzipped"));
    assert_eq!((streamed.ids(), unzipped.ids()), (zipped.ids(), zipped.ids()));
    assert_skipped(&unzipped, &[("shared_conversations.json", "beside an export")]);

    bench.write("unzipped/x/conversations.json", export(&["whole"]));
    assert_eq!(stems(&bench.import(bench.path("unzipped"))), ["whole", "nine", "ten"]);
}

#[test]
fn nothing_is_saved_from_a_zip_member_that_fails_its_checksum() {
    let large = json!([conversation("a", "intact"), conversation("b", &"x".repeat(2 << 20))]).to_string();
    let mut bytes = zip(&[("conversations-0.json", &large), ("conversations-1.json", &export(&["c"]))]);
    let at = bytes.windows(6).position(|window| window == b"intact").unwrap();
    bytes[at] = b'I';
    let report = Bench::new().import_text(bytes);
    assert_eq!(stems(&report), ["c"]);
    report.assert_failed(&[("conversations-0.json", "zip cannot be read")]);
}

#[test]
fn export_that_a_zip_member_of_the_same_name_hides_fails_by_name() {
    let (first, second) = (export(&["first"]), export(&["second"]));
    let import = |members: &[(&str, &str)]| {
        // The zip writer refuses a repeated name. So the second name is written with a capital, which is changed
        // afterwards.
        let mut bytes = zip(members);
        for at in memchr::memmem::find_iter(&bytes.clone(), "jsoN") {
            bytes[at + 3] = b'n';
        }
        Bench::new().import_text(bytes)
    };
    let report = import(&[("conversations.json", &first), ("user.json", "{}"), ("conversations.jsoN", &second)]);
    assert_eq!(stems(&report), ["second"]);
    report.assert_failed(&[("conversations.json", "a later member of the same name")]);

    let report = import(&[("user.json", "{}"), ("conversations.json", &first), ("user.jsoN", "{}")]);
    assert_eq!((stems(&report), report.failed.len()), (vec!["first"], 0));
    assert_skipped(&report, &[("user.json", "beside an export"); 2]);
}

/// A zip of one deflated export, whose two headers then get these flags and this method.
fn relabelled_zip(flags: u8, method: u8) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let deflated = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
    zip.start_file("conversations.json", deflated).unwrap();
    std::io::Write::write_all(&mut zip, export(&["one", "two"]).as_bytes()).unwrap();
    let mut bytes = zip.finish().unwrap().into_inner();
    let directory = memchr::memmem::rfind(&bytes, b"PK\x01\x02").unwrap();
    for flags_at in [6, directory + 8] {
        bytes[flags_at] |= flags;
        bytes[flags_at + 2] = method;
    }
    bytes
}

#[test]
fn deflate64_is_read_and_another_method_or_encryption_is_named() {
    let bench = Bench::new();
    // A Deflate stream with no match of 258 bytes is a Deflate64 stream too.
    assert_eq!(stems(&bench.import_text(relabelled_zip(0, 9))), ["one", "two"]);
    for (flags, method, cause) in [(0, 12, "Bzip2"), (0, 14, "Lzma"), (1, 8, "encrypted")] {
        let report = bench.import_text(relabelled_zip(flags, method));
        report.assert_failed(&[("conversations.json", cause)]);
        assert!(report.failed[0].1.help().unwrap().starts_with("unzip it"), "{report:?}");
    }
}

#[test]
fn folder_of_sessions_is_read_file_by_file() {
    let bench = Bench::new();
    bench.write("logs/settings.json", "{}");
    assert_eq!(bench.try_import(bench.path("logs"), &options()).unwrap_err().code(), "UNKNOWN_FORMAT");
    bench.write("logs/2025/one.jsonl", r#"{"role": "user", "content": "1"}"#);
    bench.write("logs/2026/two.json", r#"[{"role": "user", "content": "2"}]"#);
    bench.write("logs/broken.json", r#"[{"role": "#);
    let report = bench.import(bench.path("logs"));
    assert_eq!((stems(&report), report.skipped.len()), (vec!["one", "two"], 1));
    report.assert_failed(&[("broken.json", "cut short")]);
}

#[test]
fn export_inside_a_zip_of_zips_is_imported() {
    let report = Bench::new().import(source("chatgpt-zip-of-zips.zip"));
    assert_eq!((report.created, report.failed.len()), (1, 0));
    assert_skipped(&report, &[("report.html", "does not end in .json")]);
}

#[test]
fn zip_of_attachments_beside_an_exports_zips_is_named_and_not_read() {
    let members = [
        ("Activity/Attached.zip", zip(&[("chat.json", HELLO), ("broken.json", "{")])),
        ("Activity/Conversations-1.zip", zip(&[("conversations-000.json", export(&["one"])), ("a.png", "".into())])),
        ("Activity/Conversations-2.zip", zip(&[("conversations-001.json", export(&["two"]))])),
        ("Other/sessions.zip", zip(&[("three.jsonl", HELLO)])),
    ];
    let bench = Bench::new();
    for (name, content) in &members {
        bench.write(&format!("unzipped/{name}"), content);
    }
    for report in [bench.import_text(zip(&members)), bench.import(bench.path("unzipped"))] {
        assert_eq!((stems(&report), report.failed.len()), (vec!["one", "two", "three"], 0));
        assert_skipped(&report, &[("1.zip: a.png", "beside an export"), ("Attached.zip", "beside an export")]);
    }
}

#[test]
fn inner_zip_that_is_damaged_or_too_deep_fails_by_name() {
    let good = zip(&[("conversations.json", export(&["good"]))]);
    let deep = zip(&[("second.zip", zip(&[("third.zip", &good)]))]);
    let report =
        Bench::new().import_text(zip(&[("a/cut.zip", &good[..40]), ("b/first.zip", &deep), ("c/good.zip", &good)]));
    assert_eq!(stems(&report), ["good"]);
    report.assert_failed(&[("cut.zip", "zip cannot be read"), ("second.zip: third.zip", "only 2 deep")]);
}

#[test]
fn export_in_a_folder_does_not_hide_the_sessions_of_another() {
    let bench = Bench::new();
    bench.write("all/chatgpt/conversations.json", export(&["exported"]));
    bench.write("all/chatgpt/conversations (1).json", export(&["downloaded"]));
    bench.write("all/chatgpt/files/attached.json", HELLO);
    bench.write("all/code/session.jsonl", HELLO);
    let report = bench.import(bench.path("all"));
    assert_eq!(stems(&report), ["downloaded", "exported", "session"]);
    assert_skipped(&report, &[("attached.json", "beside an export")]);
}

#[test]
fn compressed_rollouts_are_imported_with_the_others() {
    let bench = Bench::new();
    let report = bench.import(source("codex-sessions-with-zst"));
    assert_eq!((stems(&report), report.skipped.len()), (vec!["new", "old"], 0));
    assert_eq!(bench.transcripts(&report)[1], ["user: Question old", "assistant: Answer old"]);
}

#[test]
fn compressed_file_gives_the_plain_ones_history_however_it_comes() {
    let bench = Bench::new();
    let lines = [HELLO, "\n", r#"{"role": "assistant", "content": "Hi"}"#, "\n"];
    let plain = bench.import(bench.write("chat.jsonl", lines.concat()));
    let frame_to_skip = b"\x50\x2a\x4d\x18\x02\0\0\0ab".to_vec();
    let frames = [frame_to_skip.clone(), lines.map(compress).concat(), frame_to_skip].concat();
    let mut streamed = Report::default();
    _ = bench.archive.import_chats("chat", &frames[..], &options(), |event| streamed.add(event)).unwrap();
    let zipped = bench.import_text(zip(&[("logs/chat.jsonl.zst", &frames)]));
    for report in [bench.import(bench.write("chat.jsonl.zst", &frames)), streamed, zipped] {
        assert_eq!(report.ids(), plain.ids());
    }
}

#[test]
fn damaged_compressed_file_is_refused_or_gives_the_same() {
    let bench = Bench::new();
    let whole = compress(format!("{}\n{}\n", conversation("a", "first"), conversation("b", "second")));
    let intact = bench.import_text(&whole);
    for at in 4..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 4;
        for damaged in [&flipped, &whole[..at]] {
            match bench.try_import(bench.write("chat.json", damaged), &options()) {
                Ok(report) => assert_eq!((report.ids(), damaged.len()), (intact.ids(), whole.len())),
                Err(error) => assert!(error.to_string().contains("Zstandard compression is damaged"), "{error}"),
            }
        }
    }
    assert_eq!(bench.archive.list("").count(), 2);
}

#[test]
fn reverted_thread_is_one_history_in_a_folder_or_a_zip() {
    let bench = Bench::new();
    let [(older, old), (newer, new)] = reverted_thread();
    let zipped = zip(&[(&*format!("1/{older}.zst"), compress(old)), (&format!("2/{newer}"), new)]);
    for report in [bench.import(source("codex-revert")), bench.import_text(zipped)] {
        assert_eq!(bench.transcripts(&report), [KEPT_THEN_NEW]);
        assert_eq!((report.saved[0].1.branches, report.failed.len(), report.skipped.len()), (1, 0, 1));
        assert!(report.skipped[0].1.contains(&newer), "{report:?}");
    }
}

#[test]
fn rollout_finds_its_beginning_beside_it_or_in_its_codex_home_or_says_that_it_is_missing() {
    let bench = Bench::new();
    let [(older, old), (newer, new)] = reverted_thread();
    assert_eq!(bench.transcripts(&bench.import(source("codex-revert").join(&newer))), [KEPT_THEN_NEW]);

    let rollout = bench.write(&format!("home/sessions/2026/12/02/{newer}"), new);
    let report = bench.import(&rollout);
    report.assert_failed(&[("the beginning", THREAD)]);
    assert!(bench.transcripts(&report)[0].ends_with(&KEPT_THEN_NEW.map(String::from)[2..]));

    bench.write(&format!("home/archived_sessions/{older}.zst"), compress(old));
    for path in [&*rollout, rollout.parent().unwrap(), &bench.path("home")] {
        assert_eq!(bench.transcripts(&bench.import(path)), [KEPT_THEN_NEW], "{path:?}");
    }
}

#[cfg(unix)]
#[test]
fn every_file_that_is_passed_over_is_named() {
    let bench = Bench::new();
    let chat = bench.write("logs/chat.JSONL", HELLO);
    std::os::unix::fs::symlink(&chat, bench.path("logs/link.jsonl")).unwrap();
    for name in ["logs/deep/picture.png", "logs/settings.json"] {
        bench.write(name, "{}");
    }
    let report = bench.import(bench.path("logs"));
    assert_eq!(stems(&report), ["chat"]);
    let expected = [("settings.json", "not a chat"), ("picture.png", "does not end in"), ("link.jsonl", "a link")];
    assert_skipped(&report, &expected);

    bench.write("tree/rom/material/n/a", "a");
    bench.write("tree/notes.txt", "");
    assert_skipped(&bench.import(bench.path("tree")), &[("notes.txt", "outside rom/")]);

    let session = bench.import(source("claude-code-subagent-folder/s-1.jsonl"));
    assert_skipped(&session, &[("subagents", "this session's subagents")]);
}

#[test]
fn what_a_desktop_leaves_is_never_saved_and_fails_nothing() {
    let junk = [
        ".DS_Store",
        ".Trash-1000/files/deleted.json",
        ".ipynb_checkpoints/a-checkpoint.json",
        "._a.json",
        "Thumbs.db",
        "__MACOSX/conversations.json",
        "a.json~",
        "desktop.ini",
        "~$a.md",
    ];
    let bench = Bench::new();
    let mut members = Vec::from_iter(junk.map(|name| (name, if name.contains('/') { HELLO } else { "{\0\x05" })));
    members.push(("a.json", r#"{"type": "Pipeline", "steps": []}"#));
    for folder in ["tree/rom/dsl/n", "tree/rom/material/n"] {
        for (name, content) in &members {
            bench.write(&format!("{folder}/{name}"), content);
        }
    }
    *members.last_mut().unwrap() = ("a.json", HELLO);
    for (name, content) in &members {
        bench.write(&format!("chats/{name}"), content);
    }

    let reports =
        [bench.import(bench.path("tree")), bench.import(bench.path("chats")), bench.import_text(zip(&members))];
    for (report, saved) in reports.iter().zip([2, 1, 1]) {
        assert_eq!((report.saved.len(), report.skipped.len(), report.failed.len()), (saved, saved * junk.len(), 0));
        assert!(report.skipped.iter().all(|(_, reason)| reason.contains("a desktop")), "{report:?}");
    }
}
