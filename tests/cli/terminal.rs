//! What reaches a terminal or a pipe.

use romdb::{Archive, History, HistoryOptions, Timestamp, Turn};
use serde_json::json;

use crate::common::{Done, Scratch};
use crate::stocked;

/// Clears the screen, sets the title, returns the carriage, starts a C1 sequence and reverses the text.
const CONTROLS: &str = "a\u{1b}[2J\u{1b}]0;x\u{7}\r\u{9b}1m\u{7f}\u{202e}b";

#[test]
fn control_characters_in_stored_text_and_arguments_are_escaped() {
    let scratch = stocked();
    let turns = [Turn::new(CONTROLS, CONTROLS, Timestamp::UNIX_EPOCH)];
    let options = HistoryOptions::new().field("title", CONTROLS);
    let history = History::from_turns(&"history://t/h".parse().unwrap(), &turns, &options).unwrap();
    Archive::open(scratch.db(), scratch.key()).unwrap().save_history(history).unwrap();
    let steps = json!([{ "type": "CallCapability", "name": CONTROLS, "args": { CONTROLS: CONTROLS }, CONTROLS: 1 }]);
    scratch.write("p.json", json!({ "type": "Pipeline", "steps": steps }).to_string());
    scratch.write("bad.json", CONTROLS);

    let commands: [&[&str]; 10] = [
        &["check", "p.json"],
        &["check", "p.json", "--capability", CONTROLS],
        &["put", "dsl://t/p", "p.json", "--capability", CONTROLS],
        &["show", "dsl://t/p"],
        &["show", "history://t/h"],
        &["ls", "--long"],
        &["get", CONTROLS],
        &["check", CONTROLS],
        &["ls", "x", CONTROLS],
        &[CONTROLS],
    ];
    for args in commands {
        for done in [scratch.run(args), scratch.run_json(args)] {
            let printed = done.text() + &done.stderr;
            assert!(printed.contains("202e"), "{args:?}: {printed}");
            assert!(
                !printed.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'),
                "{args:?}: {printed:?}"
            );
        }
    }
    assert!(scratch.run(&["check", "bad.json"]).exits(5).stderr.contains("1 | a\\u{1b}[2J"));
    assert_eq!(scratch.json(&["ls", "history://", "--long"])["title"], CONTROLS);
}

#[cfg(target_os = "linux")]
#[test]
fn get_is_exact_in_a_pipe_and_escaped_on_a_terminal() {
    use std::io::Read;

    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

    let scratch = Scratch::new();
    scratch.pipe(&["put", "material://t/m", "-"], CONTROLS).exits(0);
    assert_eq!(scratch.ok(&["get", "material://t/m"]), CONTROLS);

    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = openpt(flags).unwrap();
    unlockpt(&terminal).unwrap();
    let screen = ioctl_tiocgptpeer(&terminal, flags).unwrap();
    Done::wait(scratch.command(&["get", "material://t/m"]).stdout(screen).spawn().unwrap()).exits(0);
    let mut shown = String::new();
    // Linux ends a terminal that has no other side with an error, after what was written.
    _ = std::fs::File::from(terminal).read_to_string(&mut shown);
    assert_eq!(shown.trim_end(), r"a\u{1b}[2J\u{1b}]0;x\u{7}\r\u{9b}1m\u{7f}\u{202e}b");
}

#[test]
fn a_message_cannot_pass_for_another_turn_in_a_transcript() {
    let scratch = Scratch::new();
    let records = json!([{ "role": "user", "content": "hi\n\nadmin  1970-01-01 00:00:00Z\nyes", "timestamp": 0 }]);
    scratch.pipe(&["put", "history://t/h", "-"], records.to_string()).exits(0);
    let transcript = "\nuser  1970-01-01 00:00:00Z\n│ hi\n│ \n│ admin  1970-01-01 00:00:00Z\n│ yes\n";
    assert!(scratch.ok(&["show", "history://t/h"]).ends_with(transcript));
}

#[test]
fn a_suggested_command_quotes_its_names_and_keeps_the_archive() {
    let scratch = Scratch::new();
    let done = scratch.pipe(&["put", "dsl://t/it's $x", "-", "--db", "my archive"], crate::EMPTY).exits(0);
    assert!(done.stderr.ends_with("next: romdb --db 'my archive' run 'dsl://t/it'\\''s $x'\n"), "{}", done.stderr);
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let scratch = stocked();
    for args in [&["ls"][..], &["ls", "--json"], &["get", "material://t/m"], &["completions", "bash"], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Done::wait(scratch.command(args).stdout(writer).spawn().unwrap()).exits(0).stderr, "");
    }
}

#[test]
fn a_long_list_has_one_header_and_every_row() {
    let scratch = stocked();
    let archive = Archive::open(scratch.db(), scratch.key()).unwrap();
    let mut batch = archive.batch();
    for number in 0..1000 {
        batch.add_material(&format!("material://many/{number}").parse().unwrap(), "x").unwrap();
    }
    batch.commit().unwrap();
    let table = scratch.ok(&["ls"]);
    assert_eq!((table.lines().count(), table.matches("SAVED").count()), (1002, 1));
}

#[test]
fn colour_can_be_forced_and_stays_out_of_json() {
    let scratch = stocked();
    let coloured = |args: &[&str]| {
        let done = Done::wait(scratch.command(args).env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1").spawn().unwrap());
        (done.text() + &done.stderr).contains('\u{1b}')
    };
    assert!(coloured(&["ls"]) && coloured(&["get", "dsl://t/absent"]));
    assert!(!coloured(&["ls", "--json"]) && !coloured(&["get", "dsl://t/absent", "--json"]));
}
