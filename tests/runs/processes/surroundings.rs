//! Drivers in unusual surroundings: adopting orphans, at a terminal, or in a file with another name.
//!
//! Surroundings belong to a whole process, so a test sets them up in a copy of this binary, which then becomes romdb.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::Value as Json;

use super::shop::*;
use crate::common::Done;
use crate::support::*;

const PROGRAM: &str = "SURROUNDED_PROGRAM";
const RUN: [&str; 5] = ["--json", "run", "dsl://t/p", "--run-id", "r"];

/// A folder whose plan calls this script, which speaks JSON unless `more` says otherwise.
fn acting(script: &str, more: &str) -> Shop {
    let shop = Shop::new(&[]);
    shop.write("romdb.toml", format!("[capability.Act]\ncommand = ['sh', 'act.sh']\ntimeout = '1m'\n{more}"));
    shop.write("act.sh", script);
    shop.save("p", [call("Act")]);
    shop
}

/// In the copy of this binary, does `prepare` and becomes romdb.
fn become_romdb_if_asked(prepare: impl FnOnce()) {
    if let Some(program) = std::env::var_os(PROGRAM) {
        prepare();
        panic!("{}", Command::new(program).args(RUN).exec());
    }
}

/// Runs the plan by way of the current test in a copy of this binary, and gives the run.
fn surrounded_run(shop: &Shop) -> Json {
    let (tests, thread) = (std::env::current_exe().unwrap(), std::thread::current());
    let (romdb, mut copy) = (shop.command(&RUN), Command::new(tests));
    copy.args(["--exact", thread.name().unwrap()]).env(PROGRAM, romdb.get_program()).current_dir(shop.folder());
    for (name, value) in romdb.get_envs() {
        match value {
            Some(value) => copy.env(name, value),
            None => copy.env_remove(name),
        };
    }
    copy.output().unwrap();
    shop.listed("r")
}

#[test]
fn a_command_that_leaves_a_child_to_a_subreaper_has_its_exit_status_count() {
    become_romdb_if_asked(|| rustix::process::set_child_subreaper(Some(rustix::process::getpid())).unwrap());
    for (code, status) in [(0, "succeeded"), (1, "failed")] {
        let shop = acting(&format!("sleep 2 >/dev/null 2>&1 & exit {code}"), "stdout = 'k'");
        assert_eq!(surrounded_run(&shop)["status"], status);
    }
}

#[test]
fn a_command_that_reads_the_terminal_fails_at_once_with_the_cause() {
    become_romdb_if_asked(|| {
        // The terminal stays open across `exec`, and a session's leader takes the first one that it opens.
        let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
        rustix::process::setsid().unwrap();
        let name = ptsname(&terminal, Vec::new()).unwrap().into_string().unwrap();
        std::mem::forget((std::fs::File::options().read(true).write(true).open(name).unwrap(), terminal));
        std::fs::File::open("/dev/tty").unwrap();
    });
    let run = surrounded_run(&acting("read -r password < /dev/tty", "stdout = 'k'"));
    assert_eq!(run["status"], "failed");
    assert_says(&run, "it has no terminal");
}

#[test]
fn a_live_driver_is_seen_under_every_name_of_the_file_and_leaves_nothing_beside_it() {
    let shop = Shop::new(&[("Mail", "")]);
    shop.save("p", [call("Mail")]);
    let driver = shop.held_in("Mail", &RUN[1..]);
    assert!(!shop.path("archive.romdb.locks").exists());
    std::fs::hard_link(shop.db(), shop.path("link.romdb")).unwrap();
    std::fs::rename(shop.db(), shop.path("moved.romdb")).unwrap();
    for db in ["link.romdb", "moved.romdb"] {
        assert_eq!(shop.lines(&["--db", db, "runs"])[0]["status"], "running");
        shop.error(&["--db", db, "resume", "r", "--retry"], 7);
    }
    std::fs::rename(shop.path("moved.romdb"), shop.db()).unwrap();
    shop.release("Mail");
    Done::wait(driver).exits(0);
}
